"""The snapshot that goes into a decision (`Workload`), and the actions that come out of it.

Every target describes its work in these terms, so the decision does not know whether it has a
Job, a pod, a Chronos job or a Marathon app. CPU is in cores, and times are seconds since the epoch.
"""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import Size, WorkloadRef
from kubepace.api.resource import Reason
from kubepace.api.workhistory import MemoryShortage
from kubepace.common.samples import MemoryPeak, Progress, Rate, Usage
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.pacing.model import InPlace, Resizing
from kubepace.deadlinejob.policy.pod_changes import PodGoal, PodView
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.workflow.policy.step import WorkflowSnapshot


class RiskReason(StrEnum):
    """The reasons of the AtRisk condition."""

    CPU_MAX_TOO_LOW = "CpuMaxTooLow"
    LIMIT_TOO_LOW = "LimitTooLow"
    NODE_FULL = "NodeFull"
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
    """The state of a run, or of a whole workload."""

    ABSENT = auto()
    WAITING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()
    """The operator ended it, under `onMiss: Stop`."""
    LOST = auto()
    """It is gone, and its outcome is unknown."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """The reason why an action was refused, or why a run lacks the CPU that it has requested."""

    reason: str
    message: str
    fits: float | None = None
    """The most CPU that would be granted, where the refusal says."""
    is_queued: bool = False
    """The request stands, and is granted as soon as there is room."""


@dataclass(frozen=True, slots=True)
class CpuBounds:
    """The sizes that the pod and its namespace allow, whatever `spec.cpu` says."""

    lowest: float = 0.0
    highest: float = math.inf
    why_highest: Reason | None = None
    why_fixed: Reason | None = None
    """Why the size can never change, if it cannot."""
    why_lowest: Reason | None = None
    """Why the run is not given less than `lowest`, if its owner should be told."""

    def clamp(self, cpu: float) -> float:
        return round(min(max(cpu, self.lowest), self.highest), 3)


@dataclass(frozen=True, slots=True)
class MemoryBounds:
    """How far the paced container's memory request may be lowered, in bytes."""

    lowest: int = 0
    why_fixed: str | None = None
    """Why it cannot be lowered at all."""


@dataclass(frozen=True, slots=True)
class PodRequest:
    """What a pod reserves of one resource, apart from its paced container."""

    beside: float = 0.0
    """The sum for its other containers, its sidecars and its overhead."""
    least: float = 0.0
    """What an init container or the pod's own request reserves in any case, with the overhead."""

    def total(self, paced: float) -> float:
        """Return what the scheduler counts for the pod, if the paced container requests this."""
        return max(self.beside + paced, self.least)


@dataclass(frozen=True, slots=True, kw_only=True)
class Readings:
    """The newest CPU usage and progress that the background polls have for one run."""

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
    """The progress that an HTTP endpoint or a query has reported."""
    of_whole: bool = False
    """`value` is about the whole iteration, not this run."""
    progress_read_at: float | None = None
    """When `log` or `value` was fetched."""
    progress_error: str | None = None


@dataclass(frozen=True, slots=True)
class BoundPod:
    """A pod that has been scheduled to a node."""

    uid: str
    node: str


@dataclass(frozen=True, slots=True)
class Gate:
    """The planner's scheduling gate on a pod."""

    release_by: float | None = None
    """The time that the pod carries."""
    is_held: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One start of one container."""

    id: str
    name: str
    state: RunState
    created_at: float
    """When it was asked for. For a pod that was gated, that is when it was released."""
    placed_at: float | None
    """When it was given a node, from which time it holds CPU."""
    pod: BoundPod | None = None
    gate: Gate | None = None
    started_at: float | None = None
    ended_at: float | None = None
    kill_at: float | None = None
    """When it will be killed."""
    requested: float
    allocated: float
    original: Size | None = None
    """What its pod asked for before anybody paced it. None for a task on Mesos."""
    is_resized: bool = False
    """The operator has resized its pod. `with_original_sizes` sets this, not the target."""
    view: PodView | None = None
    """Its pod's sizes and annotations. Only the newest run of a pod has them."""
    capped: bool = False
    """It cannot use more CPU than it is allocated."""
    limit: float | None = None
    limit_follows: bool = False
    """A resize would move its limit too."""
    limit_is_low: bool = False
    """Any resize, even to the same request, would put its limit back up to the original one."""
    memory: float | None = None
    """The bytes that its whole pod requests, as written."""
    memory_saved: int = 0
    """The bytes by which the pod holds less than that."""
    memory_bounds: MemoryBounds = MemoryBounds()
    shortage: str | None = None
    """What shows that its pod ran short of memory, such as `was evicted`."""
    pod_cpu: PodRequest = PodRequest()
    locked: bool = False
    """It cannot be resized just now, and that is no fault."""
    bounds: CpuBounds = CpuBounds()
    obstacle: Obstacle | None = None
    """Why `requested` has not been granted."""
    waiting_for: str | None = None
    """What has gone wrong with its start, if anything."""
    readings: Readings = Readings()

    @property
    def active(self) -> bool:
        return self.state in (RunState.WAITING, RunState.RUNNING)

    @property
    def other_cpu(self) -> float:
        """The cores that its pod reserves beyond its request."""
        return round(self.pod_cpu.total(self.requested) - self.requested, 3)

    @property
    def peak_memory(self) -> MemoryPeak | None:
        return self.readings.usage.memory if self.readings.usage else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """One iteration: `completions` runs that must succeed, `parallelism` at a time."""

    state: RunState
    ref: WorkloadRef | None = None
    spec_hash: str | None = None
    """The hash of the definition that it was started from, if the operator started it."""
    original: Size | None = None
    """The size in that definition, if no run exists yet or the runs start at another size."""
    is_under_kueue: bool = False
    needs_release: bool = False
    """Something is left to do once its outcome is recorded."""
    to_undo: WorkloadRef | None = None
    """What must be released when the DeadlineJob ends, or is deleted."""
    notes: Json | None = None
    """The target's own state, which is kept for it in `status.target`."""
    resizing: Resizing = InPlace()
    resizes: int | None = None
    """The number of confirmed resizes, if the target counts them itself."""
    clock_start: float | None = None
    """The time that a duration deadline counts from, if not the DeadlineJob's creation."""
    created_at: float | None = None
    ended_at: float | None = None
    kill_at: float | None = None
    """When it will be killed."""
    kill_timer_name: str = "the Job's activeDeadlineSeconds"
    """The timer that sets `kill_at`."""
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
    """Its runs, oldest first."""
    bounds: CpuBounds = CpuBounds()
    """The bounds of a run that does not exist yet."""
    obstacle: Obstacle | None = None
    """Why it has fewer runs than it should."""
    stall: Reason | None = None
    """An error that only the user can fix."""
    history_snapshot: HistorySnapshot | None = None
    """The job's WorkHistory, for as long as the job has yet to learn from it."""
    recorded_shortage: MemoryShortage | None = None
    """The newest OOM kill or eviction in that WorkHistory."""
    workflow: WorkflowSnapshot | None = None
    """The WorkflowHistory of a job that shares its run's deadline."""

    @property
    def width(self) -> int:
        """The number of runs that go side by side."""
        return max(1, min(self.parallelism, self.completions))

    @property
    def is_wrapping_up(self) -> bool:
        """Whether all its work is done, though it has not been declared complete."""
        return self.succeeded >= self.completions and not any(run.active for run in self.runs)


@dataclass(frozen=True, slots=True)
class Launch:
    """The action that starts the next iteration."""

    cpu: float | None
    """None starts it at its original size."""
    why: Reason
    gated: bool = False
    """Its pods are to wait for the planner."""


@dataclass(frozen=True, slots=True)
class Resize:
    """The action that changes a run's CPU request."""

    run: Run
    cpu: float
    why: Reason | None
    """None for a retry, which is not a new decision."""
    restarts: bool = False
    protects: bool = False
    """A pod that this leaves below its original size first gets the eviction annotations."""


@dataclass(frozen=True, slots=True)
class UpdatePod:
    """The action that updates a pod's annotations, or takes a step of its restore."""

    run: Run
    goal: PodGoal


@dataclass(frozen=True, slots=True)
class HoldPod:
    """The action that notes on a gated pod why it waits, and until when at most."""

    run: Run
    until: float
    why: Reason


@dataclass(frozen=True, slots=True)
class LowerMemory:
    """The action that gives a gated pod its learnt memory request, in bytes."""

    run: Run
    request: int


@dataclass(frozen=True, slots=True)
class ReleasePod:
    """The action that lifts a pod's gate, and steers it to the first of `hostnames`."""

    run: Run
    hostnames: tuple[str, ...]
    why: Reason | None
    """None for a pod of which the planner has no say."""


@dataclass(frozen=True, slots=True)
class Stop:
    """The action that ends a late workload. `on_miss.py` decides when."""

    workload: WorkloadRef


@dataclass(frozen=True, slots=True)
class Release:
    """The action that cleans up after a workload, once its outcome is recorded."""

    workload: WorkloadRef
    abandoned: bool = False
    """The DeadlineJob is being deleted before its end."""


PodAction = UpdatePod | HoldPod | LowerMemory | ReleasePod
Action = Launch | Resize | PodAction | Stop | Release


def starts_something(action: Action) -> bool:
    """Tell whether the action must be recorded before it is tried, as its answer may be lost."""
    return isinstance(action, Launch) or (isinstance(action, Resize) and action.restarts)


def is_paced(spec: DeadlineJobSpec, run: Run) -> bool:
    return spec.may_act and run.active and not run.bounds.why_fixed


def paced_pods(spec: DeadlineJobSpec, workload: Workload) -> dict[str, str]:
    """Return the node of each paced pod, by the pod's UID."""
    return {run.pod.uid: run.pod.node for run in workload.runs if run.pod and is_paced(spec, run)}
