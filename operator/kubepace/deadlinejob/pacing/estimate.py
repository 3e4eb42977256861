"""Where a run stands now, and what lies ahead of it and the runs that follow."""

import math
from dataclasses import dataclass

from kubepace.deadlinejob.pacing.habits import linearise_progress, top_speed, usual_start
from kubepace.deadlinejob.pacing.model import Forecast, Goal, InPlace, PacingState
from kubepace.deadlinejob.pacing.observe import core_seconds_held, cpu_seconds_between
from kubepace.deadlinejob.pacing.parameters import STALE_AFTER, scaled
from kubepace.deadlinejob.pacing.run_profile import Waits, expected_waits
from kubepace.deadlinejob.pacing.work import (
    WorkEstimate,
    expected_work,
    is_last_report,
    outlier_work,
    reported_work,
)

# A pod whose image is on the node starts in about this time.
USUAL_START = 5.0
# A program that waits on something else must not make forecasts infinite.
LEAST_DELIVERY = 0.05
# Holding the maximum and using less than this share of it, a program has no use for more.
IDLE_AT_MAX = 0.75
EVEN_ODDS = 0.5
# This many deviations past the usual work, a run is taken to be of the larger kind that was feared.
FEAR_CONFIRMED = 1.8
# Low use is taken for the usual waiting until a run has waited this many times as long.
USUAL_WAITING = 1.5


@dataclass(slots=True)
class RunEstimate:
    run: WorkEstimate
    later_run: WorkEstimate
    later_runs: int
    done: float
    """CPU-seconds used until now, counting none that a stale sample leaves in doubt."""
    idle_seconds: float
    cpu_efficiency: float
    slowed_for: float
    """Seconds for which delivery has been poor."""
    ceiling: float | None
    delivery_of: float | None = None
    """The cores that were held while `delivery` was measured."""
    usable_before: float | None = None
    """All the cores that the program could use in earlier jobs."""
    no_more_reports: bool = False
    feared: WorkEstimate | None = None
    """What the run may turn out to be instead, once it has passed the usual amount."""
    usual: WorkEstimate | None = None
    """What was expected before the run started."""
    start_seconds: float = 0.0
    wait_seconds: float | None = None
    """For how long a whole run is not runnable. None until one has been timed."""

    def work_left(self, risk: float) -> float:
        """The work of this run and the later ones that is exceeded only with this chance."""
        left = self.run.left(self.done, risk)
        if self.later_runs:
            left += self.later_runs * self.later_run.left(0.0, risk)
        return left


def metrics_stale(goal: Goal, state: PacingState, now: float) -> bool:
    return state.meter is None or now - state.meter.at > scaled(STALE_AFTER, goal)


def estimate_run(
    goal: Goal, state: PacingState, now: float, read_at: float | None = None
) -> RunEstimate | None:
    """None while nothing is known about the amount of work."""
    done = work_done(goal, state, now)
    run = expected = expected_work(goal)
    no_more_reports, feared = False, outlier_work(goal)
    if state.milestone and state.milestone.cpu_seconds > 0:
        milestone = linearise_progress(state.milestone, goal.history)
        no_more_reports = is_last_report(milestone)
        unreported = done if read_at is None else _done_by(goal, state, read_at)
        reported = reported_work(milestone, unreported)
        run = expected.combined(reported) if expected else reported
    elif run and feared and _is_settled(goal, run, done):
        run, feared = feared, None
    if run is None:
        return None

    gap = (usual_start(goal.history) or USUAL_START) if goal.run_gap is None else goal.run_gap
    idle_seconds = goal.later_runs * gap
    if state.grant is None:
        idle_seconds += gap
    elif state.grant.resumes_at is not None:
        idle_seconds += max(state.grant.resumes_at - now, 0.0)
    waits = _waits(goal, run.median)
    waited = state.activity.seconds_waited if state.activity else 0.0
    if waits:
        idle_seconds += waits.left(done / run.median, waited) + goal.later_runs * waits.seconds
    meter, cpu_efficiency, ceiling = state.meter, 1.0, None
    # The usual waiting is in `idle_seconds`, and must not count again as a slowdown.
    waits_as_usual = waits is not None and 0 < waited < USUAL_WAITING * waits.seconds
    if meter and meter.ceiling is not None and not waits_as_usual:
        ceiling = meter.ceiling
    elif meter and meter.use is not None and meter.use_of and not waits_as_usual:
        cpu_efficiency = min(max(meter.use / meter.use_of, LEAST_DELIVERY), 1.0)
    slowed_for = max(now - meter.slow_since, 0.0) if meter and meter.slow_since is not None else 0.0
    later_run = _later_run(goal, expected, run, done) if goal.later_runs else run
    return RunEstimate(
        run,
        later_run,
        goal.later_runs,
        done,
        idle_seconds,
        cpu_efficiency,
        slowed_for,
        ceiling,
        meter.use_of if meter else None,
        top_speed(goal.history, meter),
        no_more_reports,
        feared,
        expected,
        gap,
        waits.seconds if waits else None,
    )


def _waits(goal: Goal, work: float) -> Waits | None:
    if not isinstance(goal.resizing, InPlace):
        return None
    earlier = expected_waits(goal.history, work)
    if goal.run_wait is None or (earlier and earlier.seconds >= goal.run_wait):
        return earlier
    return Waits(goal.run_wait)


def _is_settled(goal: Goal, usual: WorkEstimate, done: float) -> bool:
    """Whether to plan for the feared work. Waiting to see pays only where a raise is free."""
    return not isinstance(goal.resizing, InPlace) or usual.surprise(done) > FEAR_CONFIRMED


def work_done(goal: Goal, state: PacingState, now: float) -> float:
    grant, meter, milestone = state.grant, state.meter, state.milestone
    stale_after = scaled(STALE_AFTER, goal)
    reported = milestone.cpu_seconds if milestone else 0.0
    if grant is None:
        return meter.cpu_seconds if meter else reported
    if meter is None:
        if milestone and reported:
            until = min(max(now, milestone.at), milestone.at + stale_after)
            since = core_seconds_held(grant, until) - core_seconds_held(grant, milestone.at)
            return reported + since
        # The first sample takes a while. Beyond that, the run may not even have started.
        return min(core_seconds_held(grant, now), min(grant.cores, grant.before) * stale_after)
    until = min(max(now, meter.at), meter.at + stale_after)
    return max(meter.cpu_seconds + cpu_seconds_between(grant, meter, until, bursts=False), reported)


def _done_by(goal: Goal, state: PacingState, at: float) -> float:
    """Also for a time before the newest sample."""
    meter, milestone = state.meter, state.milestone
    if meter is None or milestone is None or at >= meter.at:
        return work_done(goal, state, at)
    if at <= milestone.at:
        return milestone.cpu_seconds
    share = (at - milestone.at) / (meter.at - milestone.at)
    return milestone.cpu_seconds + share * (meter.cpu_seconds - milestone.cpu_seconds)


def _later_run(
    goal: Goal, expected: WorkEstimate | None, run: WorkEstimate, done: float
) -> WorkEstimate:
    """The average later run: this one counts as one more among those already measured."""
    this_run = done + run.left(done, EVEN_ODDS)
    if expected is None or not goal.past_runs:
        return WorkEstimate(this_run, run.spread)
    seen = len(goal.past_runs) + 1
    typical = expected.median + (this_run - expected.median) / seen
    averaging = math.sqrt(min(1 / seen + 1 / goal.later_runs, 1.0))
    return WorkEstimate(typical, expected.spread * averaging)


def forecast(outlook: RunEstimate, goal: Goal, allocated: float | None) -> Forecast:
    cpu_efficiency, usable = outlook.cpu_efficiency, outlook.ceiling
    if (
        allocated
        and allocated == outlook.delivery_of
        and allocated >= goal.max_cpu
        and cpu_efficiency < IDLE_AT_MAX
    ):
        cpu_efficiency, usable = 1.0, allocated * cpu_efficiency
    if usable is None and outlook.usable_before:
        usable = outlook.usable_before
        # Cores above it were idle, which is no slowdown as well.
        cpu_efficiency = min(cpu_efficiency * max((outlook.delivery_of or 0.0) / usable, 1.0), 1.0)
    left = outlook.run.left(outlook.done, EVEN_ODDS)
    return Forecast(
        work_left=left + outlook.later_runs * outlook.later_run.median,
        run_work=outlook.done + left,
        idle_seconds=outlook.idle_seconds,
        cpu_efficiency=cpu_efficiency,
        usable_cpu=usable,
    )
