"""The inputs and outputs of a pacing policy: a `Snapshot` goes in, and a `Plan` comes out.

A policy paces one run: one container, from its start to its end. Times are seconds since the
epoch, CPU is in cores, and work is in CPU-seconds. A run's *original* CPU is its request without
pacing, its *allocated* CPU is what it has now, and its *desired* CPU is the policy's answer.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Protocol

from pydantic import Field, with_config

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.parameters import PARAMETERS

MILLICORE = 0.001

# These are the reasons, with their messages, that every policy gives.
PAST_DEADLINE = "PastDeadline", "The deadline has passed"
WORK_UNKNOWN = "WorkUnknown", "There is no estimate, earlier run or progress to size the run by"
NO_METRICS = "NoMetrics", "The run keeps its CPU, since there is no recent CPU sample"

Pairs = tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True)
class InPlace:
    """A way of resizing that works at any time and costs nothing, as for a pod."""


@dataclass(frozen=True, slots=True)
class ByRestart:
    """A way of resizing that replaces the running task, and so costs `seconds` of working time."""

    seconds: float
    keeps_work: bool


@dataclass(frozen=True, slots=True)
class Timing:
    """The wall time of a whole run, and the cores that it had."""

    cpu: float
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class BetweenRuns:
    """A way of resizing that affects only the next run. Only wall times are sure to be known."""

    window_start: float
    """When the time allowed for all the runs began."""
    original_cpu: float
    declared_seconds: float | None = None
    """The user's guess of one run's wall time at `original_cpu`."""
    timings: tuple[Timing, ...] = ()
    """The last successful runs, oldest first."""


Resizing = InPlace | ByRestart | BetweenRuns


@dataclass(frozen=True, slots=True, kw_only=True)
class KillTimer:
    """A timeout that ends the run by force, such as `activeDeadlineSeconds`."""

    name: str
    since: float
    at: float
    later_runs: int = 0
    """The runs that must follow this one before it fires."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PastRun:
    """A typical run of one earlier job that succeeded. What was not measured is None."""

    cpu_seconds: float
    size: float | None = None
    """The user's hint of how large its input was."""
    most_cores: float | None = None
    had_spare_cores: bool = False
    """Whether it had clearly more than `most_cores`, which is then all that it can use."""
    start_seconds: float | None = None
    """The time from its being asked for until its container ran."""
    curve: Pairs = ()
    """Pairs of reported progress and the share of the CPU time used by then. Both rise."""
    wall_seconds: float | None = None
    wait_seconds: float | None = None
    """The part of `wall_seconds` in which it was not runnable."""
    waits: Pairs = ()
    """Pairs of the share of its work that was done and the share of its waiting at that point."""
    peak_memory: float | None = None
    """The most bytes that its container was seen to use."""


@dataclass(frozen=True, slots=True)
class History:
    """The earlier jobs that have the same history key, oldest first."""

    runs: tuple[PastRun, ...] = ()
    size: float | None = None
    """The size hint of the job that is being paced."""
    was_late_after_shrink: bool = False
    """Whether the last job was late or failed after pacing had slowed it."""
    is_kept: bool = False
    """Whether the job has a key, so that later ones will learn from it."""
    ran_out_of_memory: bool = False
    """Whether a pod has been evicted or killed for its memory since those peaks were learnt."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """The deadline, the bounds and the expectations that apply to one run."""

    start: float
    """When this run was asked for. Its container starts some time later."""
    deadline: float
    """When this run and all later ones must be done, with the user's margin taken off."""
    min_cpu: float
    max_cpu: float
    original_cpu: float | None = None
    reserve: float = DEFAULT_RESERVE
    """How many more whole runs at full speed must still fit before the deadline."""
    finish_by: float | None = None
    """For a step of a workflow, the end of its share of the time. The run keeps the reserve."""
    keeps_cpu: tuple[str, str] | None = None
    """The reason and the message, if it may be neither shrunk nor held."""
    timer: KillTimer | None = None
    estimate: float | None = None
    """The user's guess of the work of one run."""
    uncertainty: float | None = None
    """The user's guess of the standard deviation of ln(work / estimate)."""
    past_runs: tuple[float, ...] = ()
    """The work of this job's own finished runs, oldest first."""
    history: History = History()
    later_runs: int = 0
    """How many runs like this one must follow it, one after another, before the deadline."""
    runs_in_turn: int = 1
    """How many runs, one after another, make up one iteration."""
    run_wait: float | None = None
    """The seconds for which the last of `past_runs` was not runnable, if that was measured."""
    run_gap: float | None = None
    """The measured seconds from the end of one run to the start of the next."""
    expects_progress: bool = False
    """Whether a source of progress is configured, though it may not have reported yet."""
    resizing: Resizing = InPlace()
    sample_period: float = PARAMETERS.usual_period
    """The usual seconds between two CPU samples."""

    @property
    def aim(self) -> float:
        """The time by which the run and its own reserve are planned to be done."""
        return self.deadline if self.finish_by is None else min(self.finish_by, self.deadline)

    def for_step(self, finish_by: float | None, keeps_cpu: tuple[str, str] | None = None) -> "Goal":
        """Return the goal of a workflow's step, which has no time to spare without `finish_by`."""
        return replace(self, reserve=0.0, finish_by=finish_by or self.start, keeps_cpu=keeps_cpu)

    @property
    def terms(self) -> tuple[float, float, float]:
        """The settings that a user may edit while the run is under way."""
        return self.deadline, self.min_cpu, self.max_cpu

    @property
    def stale_after(self) -> float:
        """The age from which a CPU sample is stale: two later ones have been missed."""
        return self.scaled(PARAMETERS.stale_after)

    @property
    def feedback_delay(self) -> float:
        """The seconds until a sample shows the effect of a resize."""
        return self.scaled(PARAMETERS.feedback_delay)

    @property
    def blind_spot(self) -> float:
        """The last seconds before the deadline, in which no sample can show a problem."""
        return self.scaled(PARAMETERS.blind_spot)

    @property
    def reaction_delay(self) -> float:
        """The seconds from one decision until the next one has taken effect."""
        return self.scaled(PARAMETERS.reaction_delay)

    def scaled(self, delay: float) -> float:
        """Scale a delay from the usual sample period to this run's."""
        period = max(self.sample_period, PARAMETERS.shortest_period)
        return delay * (period / PARAMETERS.usual_period)

    def clamp(self, cores: float) -> float:
        """Bring a size within the bounds, and round it up to millicores: too little is late."""
        bounded = min(max(cores, self.min_cpu, MILLICORE), self.max_cpu)
        # Binary fractions must not tip a whole number of millicores over to the next.
        return math.ceil(bounded * 1000 - 1e-6) / 1000


@dataclass(frozen=True, slots=True)
class Allocation:
    """The cores that the run has, with enough of their past to bridge a late sample."""

    cores: float
    since: float
    before: float
    """The cores that it had until `since`, on average from the sample that was newest then."""
    core_seconds: float
    """The core-seconds that were allocated until `since`."""
    resumes_at: float | None = None
    """When work should go on, if getting these cores took a restart."""

    def core_seconds_until(self, until: float) -> float:
        cores = self.cores if until >= self.since else self.before
        return max(self.core_seconds + cores * (until - self.since), 0.0)


@dataclass(frozen=True, slots=True)
class UsageMeter:
    """The newest CPU sample, and what the samples have shown of the program's use."""

    at: float
    cpu_seconds: float
    use: float | None = None
    """The cores in use lately. It is None until two samples fall within one allocation."""
    use_of: float | None = None
    """The cores that were allocated while `use` was measured."""
    slow_since: float | None = None
    """Since when use has stayed well under the allocated cores."""
    ceiling: float | None = None
    """The use that did not move when the allocated cores did."""
    ceiling_at: float | None = None
    ceiling_cores: float | None = None
    """The least cores known to reach the ceiling. They exceed it for a run that is also slowed."""
    steady: bool = True
    """Whether the last sample agreed with `use`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """A run's wall time up to its newest sample, split into working, waiting and being slowed."""

    at: float
    cpu_seconds: float
    stalled_seconds: float | None = None
    rate: float | None = None
    """The cores in use between the last two samples."""
    is_saturated: bool = False
    """Whether it could have used more than its request in that interval."""
    waiting_share: float = 0.0
    """The share of that interval in which it was not runnable."""
    stalled_share: float = 0.0
    """The share of that interval in which CPU pressure shows it runnable, but not running."""
    peak: float = 0.0
    """The highest `rate` so far."""
    peak_was_saturated: bool = False
    waits: Pairs = ()
    """Pairs of the CPU-seconds done and the seconds for which it was then not runnable."""
    unshrunk_rate: float | None = None
    """The last `rate` with its whole original request."""
    was_slowed: bool = False
    """Whether its rate fell after a shrink, so that it may work in bursts that no sample shows."""
    held_back: tuple[float, float] = (0.0, 0.0)
    """The seconds for which a shrink has set its speed, and the work that it did in them."""
    seconds_slowed: float = 0.0
    """How much further it would be by now with its original request."""

    @property
    def seconds_waited(self) -> float:
        return sum(seconds for _, seconds in self.waits)


@dataclass(frozen=True, slots=True)
class ProgressSample:
    """The newest progress report, paired with the CPU time that it took."""

    at: float
    fraction: float
    cpu_seconds: float
    stride: float
    """How far it is from the report before it."""
    trailing_fraction: float = 0.0
    """With `trailing_cpu_seconds`, a point some way behind, from which recent cost is taken."""
    trailing_cpu_seconds: float = 0.0
    first_report: tuple[float, float] | None = None
    """The first fraction and the core-seconds allocated by then, while there is no CPU sample."""


@with_config(serialize_by_alias=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class PacingState:
    """The state that a policy carries from one decision to the next.

    It is stored in the DeadlineJob's status. So every field has a default, and the field names
    or aliases here and in the classes that it contains are a storage format.
    """

    allocation: Annotated[Allocation | None, Field(alias="grant")] = None
    meter: UsageMeter | None = None
    activity: Activity | None = None
    progress: Annotated[ProgressSample | None, Field(alias="milestone")] = None
    planned_for: tuple[float, float, float] | None = None
    """The `Goal.terms` for which the allocated cores were chosen."""
    stepped_at: float | None = None
    """When `StepPolicy` last compared the CPU time used with the CPU time due."""
    stepped_to: float | None = None
    """The size that it then asked for."""
    restarting_until: float | None = None
    """The time until which samples may span a restart, and so say nothing of the run's speed."""

    @property
    def has_progress(self) -> bool:
        return self.progress is not None and self.progress.cpu_seconds > 0

    def was_edited(self, goal: Goal) -> bool:
        return self.planned_for is not None and self.planned_for != goal.terms


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """All that a policy is told about one run for one decision."""

    goal: Goal
    allocated: float | None = None
    """The run's cores. It is None before the run has any, and the plan is then its first size."""
    started_at: float | None = None
    """When its container started, and so when its CPU time was zero."""
    usage: Usage | None = None
    """The newest CPU sample, however old."""
    progress: Progress | None = None
    """The newest trusted report. It turns None again when the source loses that trust."""
    progress_read_at: float | None = None
    """When the source was last read, if not just now. Its silence counts only until then."""
    state: PacingState = PacingState()


@dataclass(frozen=True, slots=True, kw_only=True)
class Restart:
    """The cost of leaving the allocated size, and the size that the plan asks for."""

    allocated: float
    planned: float
    seconds: float
    lost_work: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """The likeliest work and time that this run and the later ones still need."""

    work_left: float
    run_work: float
    """The whole work of this run, done and left."""
    idle_seconds: float = 0.0
    """The time still to be spent starting runs and waiting, which no CPU shortens."""
    full_speed: float | None = None
    """The cores that the run can be counted on to use. It is set only if there is a reserve."""
    usual_seconds: float | None = None
    """The wall time of a usual iteration at that speed."""
    cpu_efficiency: float = 1.0
    """The share of the allocated CPU that turns into work."""
    usable_cpu: float | None = None
    """The most cores that the program can use, once it has shown such a limit."""
    uncapped_cpu: float = 0.0
    """The cores that the program uses whatever it is allocated, where that is more."""
    restart: Restart | None = None

    def seconds_left(self, cpu: float) -> float:
        """Return the time left with `cpu` on offer. A restart counts if planned, or if sooner."""
        restart = self.restart
        if restart is None:
            return self._seconds(self.work_left, cpu)
        allocated = restart.allocated
        staying = self._seconds(self.work_left, allocated)
        if cpu == allocated or cpu < allocated <= restart.planned:
            return staying
        moving = self.seconds_after_resize(cpu)
        return moving if cpu <= restart.planned or cpu < allocated else min(moving, staying)

    def seconds_after_resize(self, cpu: float) -> float:
        pause, lost = (self.restart.seconds, self.restart.lost_work) if self.restart else (0, 0)
        return pause + self._seconds(self.work_left + lost, cpu)

    def cpu_for(self, seconds: float) -> float | None:
        """Return the cores that finish in that time, if the program could use any number."""
        work, working, restart = self.work_left, seconds - self.idle_seconds, self.restart
        if restart and work > restart.allocated * self.cpu_efficiency * working:
            work, working = work + restart.lost_work, working - restart.seconds
        return work / (working * self.cpu_efficiency) if working > 0 else None

    def _seconds(self, work: float, cpu: float) -> float:
        usable = cpu if self.usable_cpu is None else min(cpu, self.usable_cpu)
        return self.idle_seconds + work / max(usable * self.cpu_efficiency, self.uncapped_cpu)


@dataclass(frozen=True, slots=True)
class Plan:
    """A policy's decision for one run, with a CamelCase reason and a message for the user."""

    desired: float
    """The cores that the run should have. They equal the allocated ones if no resize is due."""
    floor: float
    """The least CPU that is still on time. It is never above `desired`."""
    reason: str
    message: str
    forecast: Forecast | None = None
    """The forecast, unless nothing is known about the amount of work."""
    state: PacingState = PacingState()


class Policy(Protocol):
    """A rule that sizes one run."""

    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        """Plan the run. Asking again with the returned state gives the same plan."""
