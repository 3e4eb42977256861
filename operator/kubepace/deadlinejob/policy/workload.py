"""MERGED: A frozen view of the work behind a DeadlineJob, in terms that every target shares.

A node that only paced jobs keep awake can sleep sooner if they are not paced.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import Size, WorkloadRef
from kubepace.api.resource import Mode, Reason
from kubepace.common.samples import Progress, Rate, Usage
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.pacing.model import Goal, InPlace, Plan, Resizing
from kubepace.deadlinejob.policy.pod_changes import PodGoal, PodView
from kubepace.deadlinejob.progress.candidates import ReaderState


class RiskReason(StrEnum):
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


class RunState(Enum):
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
class CpuBounds:
    """The sizes that the surroundings allow, whatever `spec.cpu` says."""

    lowest: float = 0.0
    highest: float = math.inf
    why_highest: Reason | None = None
    why_fixed: Reason | None = None
    """Set if the size can never change."""
    why_lowest: Reason | None = None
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
    log: ReaderState | None = None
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
    state: RunState
    created_at: float
    placed_at: float | None
    """Since when it holds CPU. None until it has a node."""
    pod: BoundPod | None = None
    started_at: float | None = None
    ended_at: float | None = None
    kill_at: float | None = None
    """When it will be killed."""
    requested: float
    allocated: float
    original: Size | None = None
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
    bounds: CpuBounds = CpuBounds()
    obstacle: Obstacle | None = None
    """Why `requested` has not been granted."""
    waiting_for: str | None = None
    """Set when something has gone wrong with its start."""
    readings: Readings = Readings()

    @property
    def active(self) -> bool:
        return self.state in (RunState.WAITING, RunState.RUNNING)


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """One iteration: `completions` runs that must succeed, `parallelism` at a time."""

    state: RunState
    ref: WorkloadRef | None = None
    spec_hash: str | None = None
    """Of the definition that it was started from, if the operator started it."""
    original: Size | None = None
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
    kill_at: float | None = None
    """When it will be killed."""
    kill_timer_name: str = "the Job's activeDeadlineSeconds"
    """The timer that sets `cutoff`."""
    notices: tuple[Reason, ...] = ()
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
    bounds: CpuBounds = CpuBounds()
    """Of a run that does not exist yet."""
    obstacle: Obstacle | None = None
    """Why it has fewer runs than it should."""
    stall: Reason | None = None
    """A mistake that only the user can mend."""
    history_snapshot: HistorySnapshot | None = None
    """Set while the job has a history key, and has yet to take its history for good."""

    @property
    def is_wrapping_up(self) -> bool:
        """All its work is done, though it has not been declared complete."""
        return self.succeeded >= self.completions and not any(run.active for run in self.runs)


@dataclass(frozen=True, slots=True)
class Launch:
    cpu: float | None
    """None starts it as written."""
    why: Reason


@dataclass(frozen=True, slots=True)
class Resize:
    run: Run
    cpu: float
    why: Reason | None
    """None for a retry, which is not a new decision."""
    restarts: bool = False
    protects: bool = False
    """A pod that this leaves smaller than written is first marked against eviction."""


@dataclass(frozen=True, slots=True)
class UpdatePod:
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


Action = Launch | Resize | UpdatePod | Stop | Release


def starts_something(action: Action) -> bool:
    """Such an action is recorded before it is tried, since its answer may be lost."""
    return isinstance(action, Launch) or (isinstance(action, Resize) and action.restarts)


def is_paced(spec: DeadlineJobSpec, run: Run) -> bool:
    is_steered = spec.mode is Mode.ENFORCE and not spec.suspend
    return is_steered and run.active and not run.bounds.why_fixed


def paced_pods(spec: DeadlineJobSpec, workload: Workload) -> dict[str, str]:
    """The node of each, by its UID."""
    return {run.pod.uid: run.pod.node for run in workload.runs if run.pod and is_paced(spec, run)}


def run_at_max(
    spec: DeadlineJobSpec, run: Run, goal: Goal, plan: Plan, nodes: frozenset[str]
) -> Plan:
    if not (run.pod and run.pod.node in nodes and is_paced(spec, run)):
        return plan
    message = f"Only paced jobs keep the node {run.pod.node} awake, and it can sleep once they end"
    return replace(plan, desired=goal.max_cpu, reason="Hurried", message=message)
