"""What a BandwidthPool sees of its workers, and the actions that it can take on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.bandwidthpool import Hook
from kubepace.api.bandwidthreport import PodReport
from kubepace.api.resource import Reason
from kubepace.bandwidthpool.policy.tiering.model import SATURATED_SHARE, Load, Phase
from kubepace.common.hook_message import HookMessage

# A group's task key is its name, which cannot begin with a slash.
HOOKS_KEY, CLEAN_UP_KEY = "/hooks", "/clean-up"


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod, with only its bandwidth annotations. `marked_by` is the pool that wrote them."""

    name: str
    uid: str
    version: str
    node: str
    is_on_host_network: bool = False
    marked_by: str | None = None
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Worker:
    """A pod, or a host outside the cluster, with its newest load."""

    address: str
    load: Load | None = None
    pod: Pod | None = None
    joined_at: float = 0.0

    @property
    def is_on_host_network(self) -> bool:
        return self.pod is not None and self.pod.is_on_host_network

    @property
    def label(self) -> str:
        return f"pod {self.pod.name}" if self.pod else f"host {self.address}"


@dataclass(frozen=True, slots=True)
class WorkerLimit:
    """The limit that a worker really has, whichever way it is enforced."""

    worker: Worker
    rate: int | None = None
    """The last limit that it was known to have. It is billed for that until more is known."""
    since: float = 0.0
    is_current: bool = True
    """False once the limit may have changed unseen, as when its agent is silent."""
    obstacle: Reason | None = None
    confirms_separately: bool = True
    """False where one answer stands for the whole group, so that none is worth waiting for."""
    is_verified: bool = True
    """False where the rate has been asked for, and nothing reports that it is applied."""

    def confirms(self, rate: int | None) -> bool:
        return rate is not None and self.rate == rate and self.is_current

    def load_at(self, tier: int | None) -> Load | None:
        """Return its load, unless a slower tier still holds it back and so hides its demand."""
        load, rate = self.worker.load, self.rate
        if load and rate and tier and rate < tier and load.rate >= SATURATED_SHARE * rate:
            return None
        return load


@dataclass(frozen=True, slots=True)
class GroupView:
    """One group's workers and phase, and the error of a source of traffic that fails."""

    workers: tuple[Worker, ...] = ()
    phase: Phase | None = None
    lost: tuple[str, ...] = ()
    """A message for each worker that it names but an older group has."""
    traffic_error: str | None = None


@dataclass(frozen=True, slots=True)
class NodeReport:
    """What a node's agent last reported, by pod UID."""

    heartbeat_at: float
    pods: Mapping[str, PodReport]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that one reconcile has observed: groups by name, and reports by node."""

    groups: Mapping[str, GroupView]
    reports: Mapping[str, NodeReport] = field(default_factory=dict)
    marked: tuple[Pod, ...] = ()
    """The pods that carry this pool's annotations, workers or not."""
    busy: frozenset[str] = frozenset()
    """The `task_key` of each action that is still under way."""


@dataclass(frozen=True, slots=True)
class PodEdit:
    """A change to one pod's annotations, in which None removes one."""

    pod: Pod
    marked_by: str | None
    annotations: Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Annotate:
    """An action that annotates a group's pods or, with no group, removes annotations."""

    edits: tuple[PodEdit, ...]
    group: str | None = None


@dataclass(frozen=True, slots=True)
class SetRate:
    """An action that has `enforcement.connection` set the rate of a group."""

    connection: str
    message: HookMessage
    digest: str
    joined_by: float | None


@dataclass(frozen=True, slots=True)
class CallHook:
    """An action that calls `onStart`, `onChange` or `onEnd`."""

    hook: Hook
    message: HookMessage


Action = Annotate | SetRate | CallHook


def task_key(action: Action) -> str:
    """Name the background task of an action. Actions with one key never run at once."""
    match action:
        case CallHook():
            return HOOKS_KEY
        case SetRate():
            return action.message.groups[0].name
        case Annotate():
            return action.group or CLEAN_UP_KEY
