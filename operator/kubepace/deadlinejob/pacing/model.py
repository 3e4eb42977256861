"""MERGED: What a pacing policy is told, and what it answers.

A policy paces one run: one container, from its start to its end. Times are seconds since the
epoch, CPU is in cores, and work is in CPU-seconds.

What earlier jobs with the same key have left to learn from.

Sizes that Kubernetes can express.
"""

import math
from dataclasses import dataclass, field
from typing import Protocol

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.common.samples import Progress, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class PastRun:
    """A typical run of one job that succeeded. What was not measured is None."""

    cpu_seconds: float
    size: float | None = None
    """The user's hint of how large its input was."""
    most_cores: float | None = None
    """The most that it was seen to use."""
    had_spare_cores: bool = False
    """It then held clearly more, so `most_cores` is all that the program can use."""
    start_seconds: float | None = None
    """From being asked for until its container ran."""
    curve: tuple[tuple[float, float], ...] = ()
    """Reported progress, and the share of the whole CPU time that was used by then. Both rise."""
    wall_seconds: float | None = None
    wait_seconds: float | None = None
    """The part of `wall_seconds` in which it was not runnable."""
    waits: tuple[tuple[float, float], ...] = ()
    """Pairs of the share of its work that was done, and the share of its waiting at that point."""


@dataclass(frozen=True, slots=True)
class History:
    runs: tuple[PastRun, ...] = ()
    """Oldest first."""
    size: float | None = None
    """The hint for the job that is being paced."""
    was_late_after_shrink: bool = False
    """The last job missed its deadline or failed, and pacing had slowed it."""
    is_kept: bool = False
    """The job has a key, so later ones will learn from this one."""


@dataclass(frozen=True, slots=True)
class InPlace:
    """A run can be resized at any time, at no cost."""


@dataclass(frozen=True, slots=True)
class ByRestart:
    """A resize replaces the running task."""

    seconds: float
    """The working time that it costs."""
    keeps_work: bool


@dataclass(frozen=True, slots=True)
class Timing:
    """How long a whole run took with that many cores."""

    cpu: float
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class BetweenRuns:
    """A run keeps the size that it starts with, and only its wall time is sure to be known."""

    window_start: float
    """When the time allowed for all the runs began."""
    original_cpu: float
    """The size that the job had before it was paced."""
    declared_seconds: float | None = None
    """The user's guess of one run's wall time at `written_cpu`."""
    timings: tuple[Timing, ...] = ()
    """Of the last successful runs, oldest first."""


Resizing = InPlace | ByRestart | BetweenRuns


@dataclass(frozen=True, slots=True, kw_only=True)
class KillTimer:
    """Something that ends the run by force, such as `activeDeadlineSeconds`."""

    name: str
    since: float
    at: float
    later_runs: int = 0
    """The runs that must follow this one before it fires."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """What the user asked for, as it bears on this run."""

    start: float
    """When this run was asked for. Its container starts some time later."""
    deadline: float
    """When this run and all later ones must be done, with the user's margin taken off."""
    min_cpu: float
    max_cpu: float
    original_cpu: float | None = None
    """The request that the run would have without pacing, if that is known."""
    reserve: float = DEFAULT_RESERVE
    """How many more whole runs at full speed must still fit before the deadline."""
    timer: KillTimer | None = None
    estimate: float | None = None
    """The user's guess of the work of one run."""
    uncertainty: float | None = None
    """The user's guess of the deviation of ln(work / estimate)."""
    past_runs: tuple[float, ...] = ()
    """The work of finished runs like this one, oldest first."""
    history: History = History()
    """Of earlier jobs. `past_runs` are this job's own, and came after them."""
    later_runs: int = 0
    """Runs like this one that must follow it, one after another, before the deadline."""
    runs_in_turn: int = 1
    """How many runs, one after another, make up one iteration."""
    run_wait: float | None = None
    """The seconds for which the last of `past_runs` was not runnable, if that was measured."""
    run_gap: float | None = None
    """Measured seconds from the end of one run to the start of the next."""
    expects_progress: bool = False
    """A source of progress is configured, though it may not have spoken yet."""
    resizing: Resizing = InPlace()
    sample_period: float = 15.0
    """The usual seconds between two CPU samples."""

    @property
    def terms(self) -> tuple[float, float, float]:
        """What a user may edit while the run is under way."""
        return self.deadline, self.min_cpu, self.max_cpu


@dataclass(frozen=True, slots=True)
class Allocation:
    """The cores that the run holds, and enough of their past to bridge a late sample."""

    cores: float
    since: float
    before: float
    """The cores held until `since`, on average from the sample that was newest then."""
    core_seconds: float
    """All that was held until `since`."""
    resumes_at: float | None = None
    """When work should go on, if getting these cores took a restart."""


@dataclass(frozen=True, slots=True)
class UsageMeter:
    """What the CPU samples have shown."""

    at: float
    cpu_seconds: float
    use: float | None = None
    """Cores in use lately. None until two samples fall within one grant."""
    use_of: float | None = None
    """The cores that were held while `use` was measured."""
    slow_since: float | None = None
    """Since when use has stayed well under the held cores."""
    ceiling: float | None = None
    """The use that did not move when the held cores did."""
    ceiling_at: float | None = None
    ceiling_cores: float | None = None
    """The least cores known to reach the ceiling. More than it, for a run that is also slowed."""
    steady: bool = True
    """The last sample agreed with `use`. Otherwise use is moving, with or without a resize."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """How a run has spent its time, up to its newest sample."""

    at: float
    cpu_seconds: float
    stalled_seconds: float | None = None
    rate: float | None = None
    """The cores in use between the last two samples."""
    is_saturated: bool = False
    """It could then have used more than its request."""
    waiting_share: float = 0.0
    """The share of that time in which it was not runnable."""
    peak: float = 0.0
    """The highest `rate` so far."""
    peak_was_saturated: bool = False
    waits: tuple[tuple[float, float], ...] = ()
    """Pairs of the CPU-seconds done, and the seconds for which it was then not runnable."""
    unshrunk_rate: float | None = None
    """The last `rate` with its whole written request."""
    was_slowed: bool = False
    """Its rate fell after a shrink, so it may work in bursts that no sample shows."""
    held_back: tuple[float, float] = (0.0, 0.0)
    """The seconds for which a shrink has set its speed, and the work that it did in them."""
    seconds_slowed: float = 0.0
    """How much further it would be by now with its written request."""

    @property
    def seconds_waited(self) -> float:
        return sum(seconds for _, seconds in self.waits)


@dataclass(frozen=True, slots=True)
class ProgressSample:
    """The newest progress, and the CPU time that it took."""

    at: float
    fraction: float
    cpu_seconds: float
    stride: float
    """How far it is from the report before it."""
    trailing_fraction: float = 0.0
    """With `trailing_cpu_seconds`, a point some way behind, from which recent cost is taken."""
    trailing_cpu_seconds: float = 0.0
    first_report: tuple[float, float] | None = None
    """Its fraction and the core-seconds held by then. Kept only while there is no CPU sample."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PacingState:
    """What a policy carries from one decision to the next.

    It is stored in the resource's status, so every field is JSON and has a default.
    """

    grant: Allocation | None = None
    meter: UsageMeter | None = None
    activity: Activity | None = None
    milestone: ProgressSample | None = None
    planned_for: tuple[float, float, float] | None = None
    """The deadline and bounds for which the held cores were chosen."""
    stepped_at: float | None = None
    """When `Step` last compared the CPU time used with the CPU time due."""
    stepped_to: float | None = None
    """The size that `Step` then asked for."""
    restarting_until: float | None = None
    """Samples until then may span a restart, so they tell nothing of the program's speed."""

    def was_edited(self, goal: Goal) -> bool:
        return self.planned_for is not None and self.planned_for != goal.terms


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    goal: Goal
    allocated: float | None = None
    """Cores granted now. None before the run has any, when the answer is its first size."""
    started_at: float | None = None
    """When its container started, and so when its CPU time was zero."""
    usage: Usage | None = None
    """The newest sample, however old. None before the first."""
    progress: Progress | None = None
    """The newest trusted report. It turns None again when the source loses that trust."""
    progress_read_at: float | None = None
    """When the source was last asked, if not just now. Only until then is its silence news."""
    state: PacingState = field(default_factory=PacingState)


@dataclass(frozen=True, slots=True, kw_only=True)
class Restart:
    """The price of leaving the held size."""

    allocated: float
    planned: float
    """The size that the plan asks for."""
    seconds: float
    lost_work: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """The likeliest course of this run and the later ones."""

    work_left: float
    """From the time of the decision."""
    run_work: float
    """The whole work of this run, done and left."""
    idle_seconds: float = 0.0
    """Time still to be spent starting runs and waiting, which no CPU shortens."""
    full_speed: float | None = None
    """The cores that it can be counted on to use. Set only where a run keeps a reserve."""
    usual_seconds: float | None = None
    """The wall time of a usual iteration at that speed."""
    cpu_efficiency: float = 1.0
    """The share of the held CPU that turns into work."""
    usable_cpu: float | None = None
    """Set once the program has shown that it cannot use more than this."""
    uncapped_cpu: float = 0.0
    """What the program uses whatever it holds, where that is more than it holds."""
    restart: Restart | None = None

    def seconds_left(self, cpu: float) -> float:
        """With that size on offer. A restart counts if it is planned, or would end sooner."""
        restart = self.restart
        if restart is None:
            return self._seconds(self.work_left, cpu)
        staying = self._seconds(self.work_left, restart.allocated)
        if cpu == restart.allocated or cpu < restart.allocated <= restart.planned:
            return staying
        moving = self.seconds_after_resize(cpu)
        return moving if cpu <= restart.planned or cpu < restart.allocated else min(moving, staying)

    def seconds_after_resize(self, cpu: float) -> float:
        pause, lost = (self.restart.seconds, self.restart.lost_work) if self.restart else (0, 0)
        return pause + self._seconds(self.work_left + lost, cpu)

    def _seconds(self, work: float, cpu: float) -> float:
        usable = cpu if self.usable_cpu is None else min(cpu, self.usable_cpu)
        return self.idle_seconds + work / max(usable * self.cpu_efficiency, self.uncapped_cpu)

    def cpu_for(self, seconds: float) -> float | None:
        """The cores that finish in that time, if the program could use any number of them."""
        work, working, restart = self.work_left, seconds - self.idle_seconds, self.restart
        if restart and work > restart.allocated * self.cpu_efficiency * working:
            work, working = work + restart.lost_work, working - restart.seconds
        return work / (working * self.cpu_efficiency) if working > 0 else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    desired: float
    """The cores to hold. Equal to the held cores when no resize is called for."""
    floor: float
    """The least CPU that is still on time. Never above the wish."""
    reason: str
    """One CamelCase token."""
    message: str
    """The same in plain words, with the figures that led to it."""
    forecast: Forecast | None
    """None while nothing is known about the amount of work."""
    state: PacingState


class Policy(Protocol):
    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        """Plan the run. Asking again with the returned memory gives the same plan."""


MILLICORE = 0.001


def within_bounds(cores: float, goal: Goal) -> float:
    """Whole millicores between the goal's bounds. Rounds up, since too little is late."""
    bounded = min(max(cores, goal.min_cpu, MILLICORE), goal.max_cpu)
    # Binary fractions must not tip a whole number of millicores over to the next.
    return math.ceil(bounded * 1000 - 1e-6) / 1000
