"""The reserve: a lower bound on a run's request that leaves it no worse off than without pacing.

Time that is lost to a small request cannot be made up by a job whose original request was its full
speed. So a run is slowed only by time that would still be spare after `spec.reserve` more whole
runs, each with its waits, at the CPU that the program was seen to use. That covers a retry from
scratch, or twice the usual input. The larger of this bound and the required CPU applies.

- Until a run has been timed, time is also kept for waits that nobody has measured.
- A raise may be refused, so the work of the reserve must also fit at the chosen size.
- If the deadline has no room for the reserve, the run gives up only CPU that it leaves idle.
- A run and one more must end within half of a kill timer, whatever the reserve is.
- If the last job was late or failed after it was shrunk, this one is not shrunk.
- A step of a workflow has no reserve of its own, but must end within its share of the run's time.
"""

import math
from dataclasses import dataclass

from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.estimate import EVEN_ODDS, RunEstimate, metrics_stale
from kubepace.deadlinejob.pacing.model import Goal, KillTimer, PacingState
from kubepace.deadlinejob.pacing.observe import ONE_THREAD
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.pacing.run_profile import best_speed, top_speed, usable_cores


@dataclass(frozen=True, slots=True)
class Minimum:
    """A lower bound on a run's request, with its cause."""

    cores: float
    reason: str
    message: str
    is_full_speed: bool = False
    """Whether there is no time to spare, so that the run is not slowed at all."""


def minimum_for(
    goal: Goal, state: PacingState, estimate: RunEstimate, now: float
) -> Minimum | None:
    """Return the highest bound that applies, or None for a run that may finish just in time."""
    if goal.history.was_late_after_shrink:
        message = "The last run was late or failed after it was shrunk, so this one keeps its CPU"
        return Minimum(follow_use(goal, state, now), "LateLastTime", message, True)
    if goal.keeps_cpu:
        return Minimum(follow_use(goal, state, now), *goal.keeps_cpu, is_full_speed=True)
    minima = [kill_timer_minimum(goal, state, estimate, now)]
    is_untimed = estimate.wait_seconds is None
    # Records that lack a wall time say nothing of waiting, even for a job with no reserve.
    if goal.reserve > 0 or goal.finish_by is not None or (goal.history.runs and is_untimed):
        cores = _cores(goal, state, estimate, goal.aim - now, goal.reserve, goal.later_runs)
        if cores is None:
            size = follow_use(goal, state, now, _most_used(goal, state, estimate))
            message = "The deadline leaves no time beyond the reserve, so the run is not slowed"
            minima.append(Minimum(size, "FullSpeed", message, True))
        else:
            message = f"The run keeps time for {plural(goal.reserve, 'more run')} at full speed"
            if goal.finish_by is not None:
                message = "The step keeps time for the rest of its workflow, and for the reserve"
            if is_untimed:
                message = "No earlier run was timed, so this one keeps time in case it waits on I/O"
            minima.append(Minimum(cores, "KeepingReserve", message))
    return max(filter(None, minima), key=lambda each: each.cores, default=None)


def kill_timer_minimum(
    goal: Goal, state: PacingState, estimate: RunEstimate, now: float
) -> Minimum | None:
    if (timer := goal.timer) is None:
        return None
    seconds, reserve = _timer_end(timer) - now, _timer_reserve(goal)
    cores = _cores(goal, state, estimate, seconds, reserve, timer.later_runs)
    fires_in = format_duration(timer.at - now)
    message = f"The run must end well before {timer.name}, which would kill it in {fires_in}"
    if cores is None:
        return Minimum(follow_use(goal, state, now), "KillTimer", message, True)
    return Minimum(cores, "KillTimer", message)


def follow_use(goal: Goal, state: PacingState, now: float, most_used: float = math.inf) -> float:
    """Return a request that does not slow the run: `cpu.max`, less what it leaves idle.

    The request stays at or above the original one, or `most_used` if that is less.
    """
    activity, allocation, original = state.activity, state.allocation, goal.original_cpu
    if allocation is None or activity is None or activity.rate is None or original is None:
        return goal.max_cpu
    if metrics_stale(goal, state, now):
        return goal.max_cpu
    allocated, least = allocation.cores, min(original, most_used)
    if allocation.before != allocated and activity.at <= allocation.since:
        # No sample shows the present size yet.
        return max(allocated, least)
    if activity.is_saturated:
        return goal.max_cpu
    use = max(activity.rate, (state.meter and state.meter.use) or 0.0)
    wanted = max(use * PARAMETERS.use_headroom, least)
    has_surplus = allocated * PARAMETERS.use_headroom > wanted * PARAMETERS.use_surplus
    return wanted if has_surplus else max(allocated, least)


def full_speed(goal: Goal, state: PacingState) -> float:
    """Return the cores that the run can be counted on to use while it is runnable."""
    seen = best_speed(goal.history.runs)
    if seen is None:
        seen = max(ONE_THREAD, state.activity.peak if state.activity else 0.0)
    return min(seen, top_speed(goal.history, state.meter) or math.inf, goal.max_cpu)


def iteration_seconds(goal: Goal, estimate: RunEstimate, work: float, speed: float) -> float:
    """Return the wall time of one iteration at that speed, if each of its runs has that work."""
    one_run = estimate.start_seconds + work / speed
    return goal.runs_in_turn * (one_run + (estimate.wait_seconds or 0.0))


def latest_start(goal: Goal, estimate: RunEstimate) -> float:
    """Return the last time at which a run can start at full speed, and have all its reserve."""
    speed, bounds = (
        full_speed(goal, PacingState()),
        [(goal.aim, goal.reserve, goal.later_runs)],
    )
    if timer := goal.timer:
        bounds.append((_timer_end(timer), _timer_reserve(goal), timer.later_runs))
    starts = []
    for end, reserve, later in bounds:
        work, _, kept = _work_and_reserve(goal, estimate, speed, reserve, later)
        starts.append(end - estimate.idle_seconds - kept - work / speed)
    return min(starts)


def _timer_end(timer: KillTimer) -> float:
    return timer.since + PARAMETERS.timer_share * (timer.at - timer.since)


def _timer_reserve(goal: Goal) -> float:
    return max(goal.reserve, PARAMETERS.timer_reserve)


def _cores(
    goal: Goal,
    state: PacingState,
    estimate: RunEstimate,
    seconds: float,
    reserve: float,
    later: int,
) -> float | None:
    """Return the cores that end this and `later` runs in `seconds`, less the reserve, if any do."""
    speed = full_speed(goal, state)
    work, whole, kept = _work_and_reserve(goal, estimate, speed, reserve, later)
    seconds -= estimate.idle_seconds
    if work >= speed * (seconds - kept):
        return None
    # CPU that is given back may go to another pod for good, so a larger input must fit as it is.
    more = reserve if estimate.usual else max(reserve, PARAMETERS.unseen_stages)
    larger = work + more * goal.runs_in_turn * whole
    return min(max(work / (seconds - kept), larger / seconds), speed)


def _work_and_reserve(
    goal: Goal, estimate: RunEstimate, speed: float, reserve: float, later: int
) -> tuple[float, float, float]:
    """Return the work left with `later` runs, the work of one whole run, and the seconds kept."""
    run = estimate.run
    if estimate.usual and estimate.usual.median > run.median:
        # Progress that promises less work than was expected may cover only one stage.
        run = estimate.usual
    left = run.left(estimate.done, EVEN_ODDS)
    whole = estimate.done + left
    spread = min(run.spread, PARAMETERS.reserve_widest_spread)
    long_run = math.exp(PARAMETERS.reserve_deviations * spread)
    kept = iteration_seconds(goal, estimate, whole, speed) * ((1 + reserve) * long_run - 1)
    if estimate.wait_seconds is None:
        working = (1 + later) * whole / speed
        kept = max(kept, working * (long_run - 1) + _unmeasured_waits(goal, working * long_run))
    # Trouble shows only in the next sample, and a retry's pod takes time to start.
    return left + later * estimate.later_run.median, whole, kept + goal.stale_after


def _unmeasured_waits(goal: Goal, working_seconds: float) -> float:
    if goal.history.is_kept or goal.history.runs or goal.timer:
        return PARAMETERS.unmeasured_waits * working_seconds
    return min(PARAMETERS.one_off_waits * working_seconds, PARAMETERS.longest_one_off_wait)


def _most_used(goal: Goal, state: PacingState, estimate: RunEstimate) -> float:
    """Return the request above which the program is known to leave CPU idle."""
    activity, known = state.activity, usable_cores(goal.history, state.meter)
    if activity and activity.was_slowed:
        return math.inf
    if activity and activity.peak_was_saturated and activity.peak > (known or 0.0):
        return math.inf
    is_under_way = activity and estimate.done >= PARAMETERS.peak_counts_after * estimate.run.median
    if known is None and not is_under_way:
        return math.inf
    peak = max(known or 0.0, activity.peak if activity else 0.0)
    # A mean under one core is one thread that often waits, and that wants the whole core between.
    return max(peak * PARAMETERS.peak_headroom, ONE_THREAD)
