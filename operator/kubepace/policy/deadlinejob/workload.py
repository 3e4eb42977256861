"""A frozen view of the work behind a DeadlineJob, in terms that every target shares."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from kubepace.api.base import Json
from kubepace.api.deadlinejob.gain import Size
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Finding
from kubepace.policy.deadlinejob.pod_changes import PodGoal, PodView
from kubepace.policy.pacing import InPlace, Resizing
from kubepace.policy.progress import Memory
from kubepace.policy.readings import Progress, Rate, Usage
from kubepace.policy.workhistory.recall import Recall


class Cause(StrEnum):
    """Why a job is at risk."""

    CPU_MAX_TOO_LOW = "CpuMaxTooLow"
    LIMIT_TOO_LOW = "LimitTooLow"
    NODE_FULL = "NodeFull"
    OTHERS_GO_FIRST = "OthersGoFirst"
    KUEUE = "ManagedByKueue"
    VPA = "ManagedByVpa"
    QUOTA = "QuotaExceeded"
    POD_PENDING = "PodPending"
    CANNOT_USE_MORE = "CannotUseMoreCpu"
    NO_METRICS = "NoMetrics"
    RESIZE_REFUSED = "ResizeRefused"
    APP_LOCKED = "AppLocked"
    UNREACHABLE = "TargetUnreachable"
    RESERVE_SPENT = "ReserveSpent"
    SHRUNK = "ShrunkTooFar"
    STARTED_LATE = "StartedLate"


class State(Enum):
    ABSENT = auto()
    WAITING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()
    """Ended by the operator."""
    LOST = auto()
    """Gone, with its outcome unknown."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What stands between a run and the CPU that was asked for it."""

    reason: str
    message: str
    fits: float | None = None
    """The most CPU that would be granted, where the refusal says."""
    is_queued: bool = False
    """The request stands, and is granted as soon as there is room."""


@dataclass(frozen=True, slots=True)
class Bounds:
    """The sizes that the surroundings allow, whatever `spec.cpu` says."""

    lowest: float = 0.0
    highest: float = math.inf
    why_highest: Finding | None = None
    why_fixed: Finding | None = None
    """Set if the size can never change."""
    why_lowest: Finding | None = None
    """Set if the owner should be told why the run is not given less than `lowest`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Readings:
    is_waiting: bool = False
    """A source has been asked for the first time, and has yet to answer."""
    usage: Usage | Rate | None = None
    usage_error: str | None = None
    stale_after: float = 60.0
    """The age at which a sample from this source is overdue."""
    sample_period: float = 15.0
    log: Memory | None = None
    """What the log has said so far. Its poll reads it, since that can take long."""
    value: Progress | None = None
    """A polled report."""
    of_whole: bool = False
    """`value` is about the whole iteration, not this run."""
    progress_read_at: float | None = None
    """When `log` or `value` was fetched."""
    progress_error: str | None = None


@dataclass(frozen=True, slots=True)
class BoundPod:
    uid: str
    node: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One start of one container."""

    id: str
    name: str
    state: State
    created_at: float
    placed_at: float | None
    """Since when it holds CPU. None until it has a node."""
    pod: BoundPod | None = None
    started_at: float | None = None
    ended_at: float | None = None
    cutoff: float | None = None
    """When it will be killed."""
    requested: float
    held: float
    written: Size | None = None
    """What its pod asked for before anybody paced it. None for a task on Mesos."""
    view: PodView | None = None
    """Its pod's record and marks. Only the newest run of a pod has one."""
    capped: bool = False
    """It cannot use more than it holds."""
    limit: float | None = None
    limit_follows: bool = False
    """A resize would move its limit too."""
    limit_is_low: bool = False
    """Any resize, even to the same request, would put its limit back up to the written one."""
    memory: float | None = None
    """The bytes that its whole pod requests."""
    locked: bool = False
    """It cannot be resized just now, and that is no fault."""
    bounds: Bounds = Bounds()
    obstacle: Obstacle | None = None
    """Why `requested` has not been granted."""
    waiting_for: str | None = None
    """Set when something has gone wrong with its start."""
    readings: Readings = Readings()

    @property
    def active(self) -> bool:
        return self.state in (State.WAITING, State.RUNNING)


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """One iteration: `completions` runs that must succeed, `parallelism` at a time."""

    state: State
    ref: WorkloadRef | None = None
    spec_hash: str | None = None
    """Of the definition that it was started from, if the operator started it."""
    written: Size | None = None
    """The size in that definition: before the first run, and where its runs start at another."""
    is_under_kueue: bool = False
    needs_release: bool = False
    """Something is left to do once its outcome is recorded."""
    to_undo: WorkloadRef | None = None
    """What must be released when the DeadlineJob ends, or is deleted."""
    notes: Json | None = None
    """What the target must be told again next time."""
    resizing: Resizing = InPlace()
    resizes: int | None = None
    """Set by a target that counts confirmed resizes itself."""
    clock_start: float | None = None
    """What a deadline that is a duration counts from, if not from creation."""
    created_at: float | None = None
    ended_at: float | None = None
    cutoff: float | None = None
    """When it will be killed."""
    cutoff_name: str = "the Job's activeDeadlineSeconds"
    """The timer that sets `cutoff`."""
    notices: tuple[Finding, ...] = ()
    """What its owner should be told once, though nothing is wrong."""
    message: str = ""
    """Why it ended as it did."""
    completions: int = 1
    parallelism: int = 1
    succeeded: int = 0
    wrap_up: float = 0.0
    """The extra seconds that may pass after a run has ended, before it counts."""
    runs: tuple[Run, ...] = ()
    """Oldest first."""
    bounds: Bounds = Bounds()
    """Of a run that does not exist yet."""
    obstacle: Obstacle | None = None
    """Why it has fewer runs than it should."""
    stall: Finding | None = None
    """A mistake that only the user can mend."""
    recall: Recall | None = None
    """Set while the job has a history key, and has yet to take its history for good."""

    @property
    def is_wrapping_up(self) -> bool:
        """All its work is done, though it has not been declared complete."""
        return self.succeeded >= self.completions and not any(run.active for run in self.runs)


@dataclass(frozen=True, slots=True)
class Launch:
    cpu: float | None
    """None starts it as written."""
    why: Finding


@dataclass(frozen=True, slots=True)
class Resize:
    run: Run
    cpu: float
    why: Finding | None
    """None for a retry, which is not a new decision."""
    restarts: bool = False
    protects: bool = False
    """A pod that this leaves smaller than written is first marked against eviction."""


@dataclass(frozen=True, slots=True)
class Amend:
    """Brings a pod's record and eviction marks up to date, or takes a step of its restore."""

    run: Run
    goal: PodGoal


@dataclass(frozen=True, slots=True)
class Stop:
    workload: WorkloadRef


@dataclass(frozen=True, slots=True)
class Release:
    workload: WorkloadRef
    abandoned: bool = False
    """The DeadlineJob is being deleted before its end."""


Action = Launch | Resize | Amend | Stop | Release


def starts_something(action: Action) -> bool:
    """Such an action is recorded before it is tried, since its answer may be lost."""
    return isinstance(action, Launch) or (isinstance(action, Resize) and action.restarts)
