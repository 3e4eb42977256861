"""`Predictive` for runs that keep the size they start with."""

import math

from kubepace.policy.pacing.cores import MILLICORE
from kubepace.policy.pacing.model import BetweenRuns, Goal, Plan
from kubepace.policy.pacing.series import Series
from kubepace.policy.pacing.wall_time import WallTime

# A first guess may be this many times too low, and the later runs must make that up.
WILD_GUESS = 3.0
# The bad luck that must fit, in deviations. Over many runs it averages out, over the last not.
BAD_LUCK = 3.0
# The last size is kept while it is at most this many times the need: the rest is noise.
CLOSE_ENOUGH = 1.15
# Held above a ceiling, whose place is known only roughly.
CEILING_HEADROOM = 1.25


def decide(goal: Goal, runs: BetweenRuns, held: float | None, now: float) -> Plan:
    series = Series.of(goal, runs)
    if held is not None:
        return series.plan_while_running(held, now)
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


def _seconds_allowed(series: Series, run: WallTime, seconds: float) -> float:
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
