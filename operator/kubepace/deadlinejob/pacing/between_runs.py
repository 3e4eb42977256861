"""MERGED: What both policies know of a series of runs that keep the size they start with.

How long a whole run takes with a given number of cores, learnt from the runs so far.

`Predictive` for runs that keep the size they start with.

`Step` for runs that keep the size they start with: one step by the predicted finish.
"""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from kubepace.deadlinejob.pacing.habits import usable_cores
from kubepace.deadlinejob.pacing.history_estimate import RUNS_CONSIDERED
from kubepace.deadlinejob.pacing.model import (
    MILLICORE,
    BetweenRuns,
    Forecast,
    Goal,
    PacingState,
    Plan,
    Timing,
    within_bounds,
)
from kubepace.deadlinejob.pacing.work import RUN_SPREAD, expected_work, outlier_work

# Each run counts this much of the one after it, since load and input change.
FADING = 0.85
# What a fit pays for a fixed part as long as a run. Runs of like size cannot tell one from noise.
FIXED_PART_COST = 0.07
# What a fit pays for a ceiling: about one run that is two deviations off.
CEILING_COST = 0.02
# A ceiling is believed only after a run with this many times as many cores.
TELLING_RAISE = 1.25
# Ceilings are tried at sizes this far apart.
CEILING_GRID = 1.1
# Beyond the largest size tried, this share of a run may turn out not to speed up.
UNPROVEN_SHARE = 0.25
# A clock that counts whole seconds can time a run at zero.
SHORTEST_RUN = 0.1


@dataclass(frozen=True, slots=True)
class WallTime:
    """A fixed part, and work that is shared among the usable cores."""

    fixed: float
    work: float
    usable_cpu: float | None = None
    spread: float = RUN_SPREAD
    """The deviation of one run, as a share of its time."""
    tried: tuple[float, float] | None = None
    """The smallest and the largest size that were timed. None for a guess."""

    def seconds(self, cpu: float) -> float:
        return self.fixed + self.work / min(cpu, self.usable_cpu or cpu)

    def cautious_seconds(self, cpu: float) -> float:
        """Outside the sizes tried, a cut is taken to cost in full and a raise to gain less."""
        if self.tried is None:
            return self.seconds(cpu)
        smallest, largest = self.tried
        if cpu < smallest:
            return self.seconds(smallest) * smallest / cpu
        if cpu > largest:
            share = UNPROVEN_SHARE + (1 - UNPROVEN_SHARE) * largest / cpu
            return max(self.seconds(cpu), self.seconds(largest) * share)
        return self.seconds(cpu)


def wall_time(goal: Goal, runs: BetweenRuns) -> WallTime | None:
    """None with neither a timing nor a guess."""
    timings = [
        Timing(max(each.cpu, MILLICORE), max(each.seconds, SHORTEST_RUN))
        for each in runs.timings[-RUNS_CONSIDERED:]
    ]
    if timings:
        return _best_fit(timings)
    if runs.declared_seconds and runs.original_cpu > 0:
        return WallTime(0.0, runs.declared_seconds * runs.original_cpu)
    # A run cannot be raised once it proves to be of the larger kind.
    if goal.history.runs and (learnt := outlier_work(goal) or expected_work(goal)):
        usable = usable_cores(goal.history, None)
        return WallTime(0.0, learnt.median, usable, max(learnt.spread, RUN_SPREAD))
    return WallTime(0.0, goal.estimate) if goal.estimate else None


def _best_fit(timings: list[Timing]) -> WallTime:
    smallest, largest = min(each.cpu for each in timings), max(each.cpu for each in timings)
    fits, ceiling = [_fit(timings, None)], smallest
    while ceiling * TELLING_RAISE <= largest:
        fits.append(_fit(timings, ceiling))
        ceiling *= CEILING_GRID
    _, best = min(fits, key=lambda fit: fit[0])
    errors = sum((best.seconds(each.cpu) / each.seconds - 1) ** 2 for each in timings)
    # The usual spread counts as one more deviation seen.
    spread = max(math.sqrt((RUN_SPREAD**2 + errors) / len(timings)), RUN_SPREAD)
    return replace(best, spread=spread, tried=(smallest, largest))


def _fit(timings: list[Timing], ceiling: float | None) -> tuple[float, WallTime]:
    """Least squares on relative errors. Returns the cost of the fit too."""
    # A run's predicted time over its real time is fixed * x + work * y.
    rows = [
        (FADING**age, 1 / each.seconds, 1 / each.seconds / min(each.cpu, ceiling or each.cpu))
        for age, each in enumerate(reversed(timings))
    ]
    restraint = FIXED_PART_COST / fmean(each.seconds for each in timings) ** 2
    xx = sum(weight * x * x for weight, x, _ in rows) + restraint
    xy = sum(weight * x * y for weight, x, y in rows)
    yy = sum(weight * y * y for weight, _, y in rows)
    x1 = sum(weight * x for weight, x, _ in rows)
    y1 = sum(weight * y for weight, _, y in rows)
    fixed = max((x1 * yy - y1 * xy) / (xx * yy - xy * xy), 0.0)
    work = (y1 - fixed * xy) / yy
    if work <= 0:
        fixed, work = 0.0, y1 / yy
    cost = sum(weight * (fixed * x + work * y - 1) ** 2 for weight, x, y in rows)
    cost += restraint * fixed**2 + (CEILING_COST if ceiling else 0.0)
    return cost, WallTime(fixed, work, ceiling)


# Until one is measured: noticing that a run has ended, and an offer for the next.
USUAL_GAP = 5.0
# An overdue run is expected to go on for this share of the time by which it is overdue.
OVERRUN_AHEAD = 0.5


@dataclass(frozen=True, slots=True)
class RunSeries:
    goal: Goal
    timed: int
    """How many runs were timed."""
    present_cpu: float
    """The size of the last run, or the written one."""
    gap: float
    run: WallTime | None

    @classmethod
    def of(cls, goal: Goal, runs: BetweenRuns) -> "RunSeries":
        present = runs.timings[-1].cpu if runs.timings else runs.original_cpu
        gap = USUAL_GAP if goal.run_gap is None else goal.run_gap
        present = max(round(present, 3), MILLICORE)
        return cls(goal, len(runs.timings), present, gap, wall_time(goal, runs))

    @property
    def runs_left(self) -> int:
        return self.goal.later_runs + 1

    def plan(self, cpu: float, reason: str, message: str, *, behind: bool = False) -> Plan:
        """For the next run. `behind` means that even the maximum leaves no time to spare."""
        desired = within_bounds(cpu, self.goal)
        if behind and self.present_cpu > self.goal.max_cpu:
            desired = self.present_cpu
            message += f", so the job keeps its {desired:g} cores, above cpu.max"
        return _plan(desired, reason, message, self._before_run())

    def plan_while_running(self, allocated: float, now: float) -> Plan:
        message = f"The run keeps the {allocated:g} cores that it started with"
        return _plan(allocated, "OnPlan", message, self._during_run(allocated, now))

    def _before_run(self) -> Forecast | None:
        if self.run is None:
            return None
        return Forecast(
            work_left=self.runs_left * self.run.work,
            run_work=self.run.work,
            idle_seconds=self.runs_left * (self.gap + self.run.fixed),
            usable_cpu=self.run.usable_cpu,
        )

    def _during_run(self, allocated: float, now: float) -> Forecast | None:
        if self.run is None:
            return None
        run, later = self.run, self.goal.later_runs
        expected, elapsed = run.seconds(max(allocated, MILLICORE)), max(now - self.goal.start, 0.0)
        total = max(expected, elapsed + OVERRUN_AHEAD * (elapsed - expected))
        # This run counts as one more among those timed, so it overrules a guess outright.
        longer = 1 + (total / expected - 1) / (self.timed + 1)
        return Forecast(
            work_left=later * run.work * longer,
            run_work=run.work * total / expected,
            # No CPU shortens the run that is under way.
            idle_seconds=total - elapsed + later * (self.gap + run.fixed * longer),
            usable_cpu=run.usable_cpu,
        )


def _plan(desired: float, reason: str, message: str, forecast: Forecast | None) -> Plan:
    # The floor is the wish, since CPU that is lent cannot come back during a run.
    return Plan(
        desired=desired,
        floor=desired,
        reason=reason,
        message=message,
        forecast=forecast,
        state=PacingState(),
    )


# A first guess may be this many times too low, and the later runs must make that up.
WILD_GUESS = 3.0
# The bad luck that must fit, in deviations. Over many runs it averages out, over the last not.
BAD_LUCK = 3.0
# The last size is kept while it is at most this many times the need: the rest is noise.
CLOSE_ENOUGH = 1.15
# Held above a ceiling, whose place is known only roughly.
CEILING_HEADROOM = 1.25


def plan_predictive(goal: Goal, runs: BetweenRuns, allocated: float | None, now: float) -> Plan:
    series = RunSeries.of(goal, runs)
    if allocated is not None:
        return series.plan_while_running(allocated, now)
    run, present, seconds = series.run, series.present_cpu, goal.deadline - now
    if seconds <= 0:
        return series.plan(goal.max_cpu, "PastDeadline", "The deadline has passed", behind=True)
    if run is None:
        return series.plan(goal.max_cpu, "WorkUnknown", "Nothing tells how long a run takes")

    allowed = _seconds_allowed(series, run, seconds)
    cpu = _least_cpu(run, allowed, goal.max_cpu)
    behind = series.runs_left * (series.gap + run.seconds(goal.max_cpu)) > seconds
    if cpu is None and run.usable_cpu and run.usable_cpu < goal.max_cpu:
        enough = run.usable_cpu * CEILING_HEADROOM
        cpu = max(present, enough) if behind else enough
        message = f"Runs are no faster with more than {run.usable_cpu:.2f} cores"
        return series.plan(cpu, "CannotUseMore", message, behind=behind)

    cpu = goal.max_cpu if cpu is None else max(cpu, goal.min_cpu)
    if not series.timed:
        reason = "FirstSize"
    elif behind or cpu > present:
        reason = "Behind"
    elif present <= min(cpu * CLOSE_ENOUGH, goal.max_cpu):
        cpu, reason = present, "OnPlan"
    else:
        reason = "Ahead"
    left = "1 run is" if series.runs_left == 1 else f"{series.runs_left} runs are"
    message = (
        f"A run should take about {run.seconds(cpu):.0f} s on {cpu:.2f} cores, "
        f"and {left} left for {seconds:.0f} s"
    )
    return series.plan(cpu, reason, message, behind=behind)


def _seconds_allowed(series: RunSeries, run: WallTime, seconds: float) -> float:
    """How long the next run may be expected to take."""
    count = series.runs_left
    # One gap more than there are, since gaps vary too.
    working = seconds - (count + 1) * series.gap
    even_share = working / (count + BAD_LUCK * run.spread * math.sqrt(count))
    sprint = (count - 1) * run.cautious_seconds(series.goal.max_cpu)
    if series.timed:
        recoverable = (working - sprint * (1 + run.spread)) / (1 + BAD_LUCK * run.spread)
    else:
        recoverable = working / WILD_GUESS - sprint
    return min(even_share, recoverable)


def _least_cpu(run: WallTime, seconds: float, most: float) -> float | None:
    """None if even the most is too slow."""
    if run.cautious_seconds(most) > seconds:
        return None
    too_few, enough = 0.0, most
    while enough - too_few > MILLICORE:
        middle = (too_few + enough) / 2
        if run.cautious_seconds(middle) > seconds:
            too_few = middle
        else:
            enough = middle
    return enough


# A finish that is predicted beyond this share of the time allowed calls for a step up.
LATE = 0.95


@dataclass(frozen=True, slots=True)
class WindowRule:
    size: float
    tolerance: float

    def decide(self, goal: Goal, runs: BetweenRuns, allocated: float | None, now: float) -> Plan:
        series = RunSeries.of(goal, runs)
        if allocated is not None:
            return series.plan_while_running(allocated, now)
        run, present = series.run, series.present_cpu
        if now >= goal.deadline:
            return series.plan(goal.max_cpu, "PastDeadline", "The deadline has passed", behind=True)
        if run is None:
            return series.plan(present, "FirstSize", "Starting at the job's own size")

        def finish(run_seconds: float) -> float:
            return now - runs.window_start + series.runs_left * (series.gap + run_seconds)

        window = goal.deadline - runs.window_start
        predicted = finish(run.seconds(present))
        behind = finish(run.seconds(min(present, goal.max_cpu))) > LATE * window
        message = f"On {present:g} cores the runs should end after {predicted:.0f} s"
        message += f" of the {window:.0f} s allowed"
        if not series.timed:
            return series.plan(present, "FirstSize", message, behind=behind)
        if behind:
            return series.plan(present + self.size, "Behind", message, behind=True)
        lower = within_bounds(present - self.size, goal)
        ahead = lower < present and predicted * (1 + self.tolerance) < window
        if ahead and finish(run.cautious_seconds(lower)) <= LATE * window:
            return series.plan(lower, "Ahead", message)
        return series.plan(present, "OnPlan", message)
