"""Pacing for runs that keep the size they start with, as on Chronos.

Only the next run can be sized, so both policies fit the wall times of the last runs: a fixed part,
and a part that scales with the cores, up to a ceiling if runs on more cores were no faster. The
declared duration, or else the estimate of the work, is only the first guess.

- **Predictive** gives the next run an even share of the time left, less a margin that is largest
  for the last run. The first run is sized so that a wild guess could still be made up.
- **Step** starts at the job's original size, and moves one step by the predicted finish.

A size above `cpu.max` is brought within it for the next run, unless the job would then be late.
"""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from kubepace.api.units import format_cpu, format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing import model
from kubepace.deadlinejob.pacing.estimate import expected_work, outlier_work
from kubepace.deadlinejob.pacing.model import MILLICORE, BetweenRuns, Forecast, Goal, Plan, Timing
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.pacing.run_profile import usable_cores

# A clock that counts whole seconds can time a run at zero.
_SHORTEST_RUN = 0.1


@dataclass(frozen=True, slots=True)
class _WallTime:
    """A model of one run's wall time: a fixed part, and work that the usable cores share."""

    fixed: float
    work: float
    usable_cpu: float | None = None
    spread: float = PARAMETERS.run_spread
    """The standard deviation of one run, as a share of its time."""
    tried: tuple[float, float] | None = None
    """The smallest and the largest size that were timed. It is None for a guess."""

    def seconds(self, cpu: float) -> float:
        return self.fixed + self.work / min(cpu, self.usable_cpu or cpu)

    def cautious_seconds(self, cpu: float) -> float:
        """Outside the sizes tried, take a cut to cost in full and a raise to gain less."""
        smallest, largest = self.tried or (cpu, cpu)
        if cpu < smallest:
            return self.seconds(smallest) * smallest / cpu
        if cpu > largest:
            share = PARAMETERS.unproven_share + (1 - PARAMETERS.unproven_share) * largest / cpu
            return max(self.seconds(cpu), self.seconds(largest) * share)
        return self.seconds(cpu)

    def least_cpu(self, seconds: float, most: float) -> float | None:
        """Find the least size that ends in time, or None if even `most` is too slow."""
        if self.cautious_seconds(most) > seconds:
            return None
        too_few, enough = 0.0, most
        while enough - too_few > MILLICORE:
            middle = (too_few + enough) / 2
            if self.cautious_seconds(middle) > seconds:
                too_few = middle
            else:
                enough = middle
        return enough


class _RunSeries:
    """A job's series of runs, as both policies see it.

    The floor of each plan is its size, since a run's CPU cannot change once it has begun.
    """

    def __init__(self, goal: Goal, runs: BetweenRuns) -> None:
        self.goal, self.runs_left, self.timed = goal, goal.later_runs + 1, len(runs.timings)
        last_cpu = runs.timings[-1].cpu if runs.timings else runs.original_cpu
        self.present_cpu = max(round(last_cpu, 3), MILLICORE)
        self.gap = PARAMETERS.usual_gap if goal.run_gap is None else goal.run_gap
        self.run = _wall_time(goal, runs)

    def plan(self, cpu: float, reason: str, message: str, *, behind: bool = False) -> Plan:
        """Plan the next run. `behind` means that even `cpu.max` leaves no time to spare."""
        desired, run = self.goal.clamp(cpu), self.run
        if behind and self.present_cpu > self.goal.max_cpu:
            desired = self.present_cpu
            message += f", so the job keeps its {format_cpu(desired)} CPU, above spec.cpu.max"
        if run is None:
            return Plan(desired, desired, reason, message)
        forecast = Forecast(
            work_left=self.runs_left * run.work,
            run_work=run.work,
            idle_seconds=self.runs_left * (self.gap + run.fixed),
            usable_cpu=run.usable_cpu,
        )
        return Plan(desired, desired, reason, message, forecast)

    def plan_while_running(self, allocated: float, now: float) -> Plan:
        message = f"The run keeps the {format_cpu(allocated)} CPU that it started with"
        if (run := self.run) is None:
            return Plan(allocated, allocated, "OnPlan", message)
        expected, elapsed = run.seconds(max(allocated, MILLICORE)), max(now - self.goal.start, 0.0)
        total = max(expected, elapsed + PARAMETERS.overrun_ahead * (elapsed - expected))
        # This run counts as one more among those timed, so it overrules a guess outright.
        later, longer = self.goal.later_runs, 1 + (total / expected - 1) / (self.timed + 1)
        forecast = Forecast(
            work_left=later * run.work * longer,
            run_work=run.work * total / expected,
            # No CPU shortens the run that is under way.
            idle_seconds=total - elapsed + later * (self.gap + run.fixed * longer),
            usable_cpu=run.usable_cpu,
        )
        return Plan(allocated, allocated, "OnPlan", message, forecast)


def plan_predictive(goal: Goal, runs: BetweenRuns, allocated: float | None, now: float) -> Plan:
    series = _RunSeries(goal, runs)
    if allocated is not None:
        return series.plan_while_running(allocated, now)
    run, present, seconds = series.run, series.present_cpu, goal.deadline - now
    if seconds <= 0:
        return series.plan(goal.max_cpu, *model.PAST_DEADLINE, behind=True)
    if run is None:
        return series.plan(goal.max_cpu, *model.WORK_UNKNOWN)

    cpu = run.least_cpu(_seconds_allowed(series, run, seconds), goal.max_cpu)
    behind = series.runs_left * (series.gap + run.seconds(goal.max_cpu)) > seconds
    if cpu is None and run.usable_cpu and run.usable_cpu < goal.max_cpu:
        enough = run.usable_cpu * PARAMETERS.ceiling_headroom
        cpu = max(present, enough) if behind else enough
        message = f"Runs are no faster with more than {format_cpu(run.usable_cpu)} CPU"
        return series.plan(cpu, "CannotUseMore", message, behind=behind)

    cpu = goal.max_cpu if cpu is None else max(cpu, goal.min_cpu)
    if not series.timed:
        reason = "FirstSize"
    elif behind or cpu > present:
        reason = "Behind"
    elif present <= min(cpu * PARAMETERS.close_enough, goal.max_cpu):
        cpu, reason = present, "OnPlan"
    else:
        reason = "Ahead"
    message = (
        f"A run should take about {format_duration(run.seconds(cpu))} on {format_cpu(cpu)} CPU,"
        f" with {plural(series.runs_left, 'run')} to do in {format_duration(seconds)}"
    )
    return series.plan(cpu, reason, message, behind=behind)


def _seconds_allowed(series: _RunSeries, run: _WallTime, seconds: float) -> float:
    """Return how long the next run may be expected to take."""
    count, bad_luck = series.runs_left, PARAMETERS.bad_luck * run.spread
    # One more gap is counted than there are, since gaps vary too.
    working = seconds - (count + 1) * series.gap
    even_share = working / (count + bad_luck * math.sqrt(count))
    sprint = (count - 1) * run.cautious_seconds(series.goal.max_cpu)
    if series.timed:
        return min(even_share, (working - sprint * (1 + run.spread)) / (1 + bad_luck))
    return min(even_share, working / PARAMETERS.wild_guess - sprint)


def plan_step(
    goal: Goal,
    runs: BetweenRuns,
    allocated: float | None,
    now: float,
    step: float,
    tolerance: float,
) -> Plan:
    series = _RunSeries(goal, runs)
    if allocated is not None:
        return series.plan_while_running(allocated, now)
    run, present = series.run, series.present_cpu
    if now >= goal.deadline:
        return series.plan(goal.max_cpu, *model.PAST_DEADLINE, behind=True)
    if run is None:
        return series.plan(present, "FirstSize", "The run starts at the job's own size")

    def finish(run_seconds: float) -> float:
        return now - runs.window_start + series.runs_left * (series.gap + run_seconds)

    window, predicted = goal.deadline - runs.window_start, finish(run.seconds(present))
    behind = finish(run.seconds(min(present, goal.max_cpu))) > PARAMETERS.step_late * window
    message = f"On {format_cpu(present)} CPU the runs should take {format_duration(predicted)}"
    message += f" of the {format_duration(window)} allowed"
    if not series.timed:
        return series.plan(present, "FirstSize", message, behind=behind)
    if behind:
        return series.plan(present + step, "Behind", message, behind=True)
    lower = goal.clamp(present - step)
    ahead = lower < present and predicted * (1 + tolerance) < window
    # A step down must not call for a step up.
    if ahead and finish(run.cautious_seconds(lower)) <= PARAMETERS.step_late * window:
        return series.plan(lower, "Ahead", message)
    return series.plan(present, "OnPlan", message)


def _wall_time(goal: Goal, runs: BetweenRuns) -> _WallTime | None:
    timings = [
        Timing(max(each.cpu, MILLICORE), max(each.seconds, _SHORTEST_RUN))
        for each in runs.timings[-PARAMETERS.runs_considered :]
    ]
    if timings:
        return _best_fit(timings)
    if runs.declared_seconds and runs.original_cpu > 0:
        return _WallTime(0.0, runs.declared_seconds * runs.original_cpu)
    # A run cannot be raised once it proves to be an outlier, so it is planned as one.
    if goal.history.runs and (learnt := outlier_work(goal) or expected_work(goal)):
        usable = usable_cores(goal.history, None)
        return _WallTime(0.0, learnt.median, usable, max(learnt.spread, PARAMETERS.run_spread))
    return _WallTime(0.0, goal.estimate) if goal.estimate else None


def _best_fit(timings: list[Timing]) -> _WallTime:
    smallest, largest = min(each.cpu for each in timings), max(each.cpu for each in timings)
    fits, ceiling = [_fit(timings, None)], smallest
    while ceiling * PARAMETERS.ceiling_proof <= largest:
        fits.append(_fit(timings, ceiling))
        ceiling *= PARAMETERS.ceiling_grid
    _, best = min(fits, key=lambda fit: fit[0])
    errors = sum((best.seconds(each.cpu) / each.seconds - 1) ** 2 for each in timings)
    # The usual spread counts as one more deviation seen.
    usual = PARAMETERS.run_spread
    spread = max(math.sqrt((usual**2 + errors) / len(timings)), usual)
    return replace(best, spread=spread, tried=(smallest, largest))


def _fit(timings: list[Timing], ceiling: float | None) -> tuple[float, _WallTime]:
    """Fit by least squares on the relative errors, and return the cost with the fit."""
    # A run's predicted time over its real time is fixed * x + work * y.
    rows = []
    for age, run in enumerate(reversed(timings)):
        x = 1 / run.seconds
        rows.append((PARAMETERS.timing_fading**age, x, x / min(run.cpu, ceiling or run.cpu)))
    penalty = PARAMETERS.fixed_part_cost / fmean(each.seconds for each in timings) ** 2
    xx = sum(weight * x * x for weight, x, _ in rows) + penalty
    xy = sum(weight * x * y for weight, x, y in rows)
    yy = sum(weight * y * y for weight, _, y in rows)
    x1 = sum(weight * x for weight, x, _ in rows)
    y1 = sum(weight * y for weight, _, y in rows)
    fixed = max((x1 * yy - y1 * xy) / (xx * yy - xy * xy), 0.0)
    work = (y1 - fixed * xy) / yy
    if work <= 0:
        fixed, work = 0.0, y1 / yy
    cost = sum(weight * (fixed * x + work * y - 1) ** 2 for weight, x, y in rows)
    cost += penalty * fixed**2 + (PARAMETERS.ceiling_cost if ceiling else 0.0)
    return cost, _WallTime(fixed, work, ceiling)
