"""MERGED: What is seen of a pool's workers, and what can be done to them.

What each worker is really held to, whichever way it is enforced.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.bandwidthpool import Hook
from kubepace.api.bandwidthreport import PodReport
from kubepace.api.resource import Reason
from kubepace.bandwidthpool.policy.tiering.model import SATURATED_SHARE, Load, Phase
from kubepace.common.hook_message import HookMessage


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    uid: str
    version: str
    node: str
    is_on_host_network: bool = False
    marked_by: str | None = None
    """The UID of the pool that wrote its annotations."""
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Worker:
    address: str
    load: Load | None = None
    pod: Pod | None = None
    """None for a host."""
    joined_at: float = 0.0

    @property
    def is_on_host_network(self) -> bool:
        return self.pod is not None and self.pod.is_on_host_network

    @property
    def label(self) -> str:
        return f"pod {self.pod.name}" if self.pod else f"host {self.address}"


@dataclass(frozen=True, slots=True)
class GroupView:
    workers: tuple[Worker, ...] = ()
    phase: Phase | None = None
    lost: tuple[str, ...] = ()
    """For each worker that it names but an older group has, which and whose."""
    traffic_error: str | None = None


@dataclass(frozen=True, slots=True)
class NodeReport:
    heartbeat_at: float
    pods: Mapping[str, PodReport]
    """By UID."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    groups: Mapping[str, GroupView]
    reports: Mapping[str, NodeReport] = field(default_factory=dict)
    """By node."""
    marked: tuple[Pod, ...] = ()
    """The pods that carry this pool's annotations, workers or not."""
    busy: frozenset[str] = frozenset()
    """The lanes in which an action is still under way."""


@dataclass(frozen=True, slots=True)
class PodEdit:
    pod: Pod
    marked_by: str | None
    annotations: Mapping[str, str | None]
    """None removes one."""


@dataclass(frozen=True, slots=True)
class Annotate:
    edits: tuple[PodEdit, ...]
    group: str | None = None
    """None where the pods are being let go."""


@dataclass(frozen=True, slots=True)
class SetRate:
    connection: str
    message: HookMessage
    digest: str
    joined_by: float | None


@dataclass(frozen=True, slots=True)
class Announce:
    hook: Hook
    message: HookMessage


Action = Annotate | SetRate | Announce

# Actions in one lane follow each other. A group's lane is its name, which these cannot be.
HOOKS_LANE, STRAYS_LANE = "/hooks", "/strays"


def task_key(action: Action) -> str:
    match action:
        case Announce():
            return HOOKS_LANE
        case SetRate():
            return action.message.groups[0].name
        case Annotate():
            return action.group or STRAYS_LANE


@dataclass(frozen=True, slots=True)
class WorkerLimit:
    worker: Worker
    rate: int | None = None
    """The last limit that it was known to have. It is billed for that until more is known."""
    since: float = 0.0
    is_current: bool = True
    obstacle: Reason | None = None
    answers_alone: bool = True
    """False where one answer stands for the whole group, so that none is worth waiting for."""
    is_verified: bool = True
    """False where the rate has been asked for, and nothing reports that it is applied."""

    def confirms(self, rate: int | None) -> bool:
        return rate is not None and self.rate == rate and self.is_current

    def load_at(self, tier: int | None) -> Load | None:
        """A worker that is still pressed against a slower tier tells nothing of this one."""
        load, rate = self.worker.load, self.rate
        is_held_back = (
            load and rate and tier and rate < tier and load.rate >= SATURATED_SHARE * rate
        )
        return None if is_held_back else load

    @property
    def is_beyond_reach(self) -> bool:
        """No tier limits it, so its traffic is no reason to buy one."""
        return self.rate is None and self.obstacle is not None


ON_HOST_NETWORK = Reason("HostNetwork", "it is on the host's network, which is never limited")
