"""What is seen of a pool's workers, and what can be done to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.bandwidthpool.spec import Hook
from kubepace.api.bandwidthreport import PodReport
from kubepace.policy.bandwidthpool.messages import Message
from kubepace.policy.tiering.model import Load, Phase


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
    message: Message
    digest: str
    joined_by: float | None


@dataclass(frozen=True, slots=True)
class Announce:
    hook: Hook
    message: Message


Action = Annotate | SetRate | Announce

# Actions in one lane follow each other. A group's lane is its name, which these cannot be.
HOOKS_LANE, STRAYS_LANE = "/hooks", "/strays"


def lane_of(action: Action) -> str:
    match action:
        case Announce():
            return HOOKS_LANE
        case SetRate():
            return action.message.groups[0].name
        case Annotate():
            return action.group or STRAYS_LANE
