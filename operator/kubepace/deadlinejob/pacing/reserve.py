"""The least CPU that leaves a run no worse off than it would be as written.

Time that is lost to a small request cannot be made up by a job that was written at full speed. So
a run is slowed only by time that would still be spare after a retry, a larger input or a wait
that nobody has measured yet.
"""

import math
from dataclasses import dataclass

from kubepace.deadlinejob.pacing.estimate import EVEN_ODDS, RunEstimate, metrics_stale
from kubepace.deadlinejob.pacing.habits import top_speed, usable_cores
from kubepace.deadlinejob.pacing.model import Goal, PacingState
from kubepace.deadlinejob.pacing.observe import ONE_THREAD
from kubepace.deadlinejob.pacing.parameters import STALE_AFTER, scaled
from kubepace.deadlinejob.pacing.run_profile import best_speed

# The run and its reserve must both fit if they come out this many deviations long. Wider doubt
# than that between ordinary runs is left to the padding for uncertainty.
DEVIATIONS, WIDEST_SPREAD = 3.0, 0.1
# Until a run has been timed, it may wait for this many times its CPU time at full speed.
UNMEASURED_WAITS = 20.0
# A job that runs only once is never timed. It would save nothing if it kept more time than this
# multiple, or these seconds.
ONE_OFF_WAITS, LONGEST_ONE_OFF_WAIT = 4.0, 3600.0
# A run aims to use at most this share of a kill timer, with a whole run in reserve even then.
TIMER_SHARE, TIMER_RESERVE = 0.5, 1.0
# A request that follows use is this many times the use, and is lowered from this many times it.
USE_HEADROOM, USE_SURPLUS = 1.4, 1.75
# What is kept of the written request, as a multiple of the most that the program was seen to use.
PEAK_HEADROOM = 1.25
# A run's own peak counts once it has done this share of its work, and so is past any opening wait.
SHARE_OBSERVED = 0.1
# Progress that nothing else confirms may cover one stage, with this many like it to follow.
UNSEEN_STAGES = 2.0


@dataclass(frozen=True, slots=True)
class Minimum:
    """A lower bound on a run's request, with its cause."""

    cores: float
    reason: str
    message: str
    is_full_speed: bool = False
    """There is no time to spare, so the run is not slowed at all."""


def minimum_for(goal: Goal, state: PacingState, outlook: RunEstimate, now: float) -> Minimum | None:
    """None for a run that may finish just in time."""
    allocated = state.grant.cores if state.grant else None
    written = goal.original_cpu or 0.0
    if goal.history.was_late_after_shrink:
        message = "The last run was late or failed after it had been shrunk, so this one is not"
        return Minimum(
            follow_use(goal, state, written, allocated, now), "LateLastTime", message, True
        )
    minima = [for_timer(goal, state, outlook, now)]
    # Records that lack a wall time say nothing of waiting, even for a job with no reserve.
    if goal.reserve > 0 or (goal.history.runs and outlook.wait_seconds is None):
        cores = _cores(goal, state, outlook, goal.deadline - now, goal.reserve, goal.later_runs)
        if cores is None:
            kept = min(written, _most_used(goal, state, outlook))
            size = follow_use(goal, state, kept, allocated, now)
            message = "The deadline leaves no time to spare beyond the reserve, so it is not slowed"
            minima.append(Minimum(size, "FullSpeed", message, True))
        else:
            minima.append(Minimum(cores, "KeepingReserve", _why_early(goal, outlook)))
    return max(filter(None, minima), key=lambda each: each.cores, default=None)


def for_timer(goal: Goal, state: PacingState, outlook: RunEstimate, now: float) -> Minimum | None:
    """The minimum that keeps a run far clear of its kill timer, if it has one."""
    if (timer := goal.timer) is None:
        return None
    seconds = timer.since + TIMER_SHARE * (timer.at - timer.since) - now
    reserve = max(goal.reserve, TIMER_RESERVE)
    cores = _cores(goal, state, outlook, seconds, reserve, timer.later_runs)
    message = f"It stays far clear of {timer.name}, which would kill it in {timer.at - now:.0f} s"
    if cores is not None:
        return Minimum(cores, "KillTimer", message)
    allocated = state.grant.cores if state.grant else None
    size = follow_use(goal, state, goal.original_cpu or 0.0, allocated, now)
    return Minimum(size, "KillTimer", message, True)


def follow_use(
    goal: Goal, state: PacingState, least: float, allocated: float | None, now: float
) -> float:
    """The request that does not slow a run: `cpu.max`, less what it is measured to leave idle."""
    activity = state.activity
    if allocated is None or activity is None or activity.rate is None or goal.original_cpu is None:
        return goal.max_cpu
    if metrics_stale(goal, state, now):
        return goal.max_cpu
    grant = state.grant
    if grant and grant.before != grant.cores and activity.at <= grant.since:
        # No sample shows the present size yet.
        return max(allocated, least)
    if activity.is_saturated:
        return goal.max_cpu
    use = max(activity.rate, (state.meter and state.meter.use) or 0.0)
    wanted = max(use * USE_HEADROOM, least)
    return wanted if allocated * USE_HEADROOM > wanted * USE_SURPLUS else max(allocated, least)


def full_speed(goal: Goal, state: PacingState) -> float:
    """The cores that the run can be counted on to use while it is runnable."""
    seen = best_speed(goal.history)
    if seen is None:
        seen = max(ONE_THREAD, state.activity.peak if state.activity else 0.0)
    return min(seen, top_speed(goal.history, state.meter) or math.inf, goal.max_cpu)


def whole_run_seconds(goal: Goal, state: PacingState, outlook: RunEstimate, work: float) -> float:
    """The wall time of one iteration at full speed, if each of its runs has that much work."""
    one_run = outlook.start_seconds + work / full_speed(goal, state)
    return goal.runs_in_turn * (one_run + (outlook.wait_seconds or 0.0))


def _cores(
    goal: Goal,
    state: PacingState,
    outlook: RunEstimate,
    seconds: float,
    reserve: float,
    later_runs: int,
) -> float | None:
    """The cores that end the work within `seconds`, less the reserve. None if no size would."""
    run, speed = outlook.run, full_speed(goal, state)
    if outlook.usual and outlook.usual.median > run.median:
        # Progress that promises less work than was expected may cover only one stage.
        run = outlook.usual
    left = run.left(outlook.done, EVEN_ODDS)
    whole = whole_run_seconds(goal, state, outlook, outlook.done + left)
    long_run = math.exp(DEVIATIONS * min(run.spread, WIDEST_SPREAD))
    kept = whole * ((1 + reserve) * long_run - 1)
    if outlook.wait_seconds is None:
        working = (1 + later_runs) * (outlook.done + left) / speed
        kept = max(kept, working * (long_run - 1) + _unmeasured_waits(goal, working * long_run))
    # Trouble shows only in the next sample, and a retry's pod takes time to start.
    seconds -= outlook.idle_seconds
    early = seconds - kept - scaled(STALE_AFTER, goal)
    work = left + later_runs * outlook.later_run.median
    if work >= speed * early:
        return None
    # CPU that is given back may go to another pod for good, so a larger input must fit as it is.
    more = reserve if outlook.usual else max(reserve, UNSEEN_STAGES)
    larger = work + more * goal.runs_in_turn * (outlook.done + left)
    return min(max(work / early, larger / seconds), speed)


def _unmeasured_waits(goal: Goal, working_seconds: float) -> float:
    if goal.history.is_kept or goal.history.runs or goal.timer:
        return UNMEASURED_WAITS * working_seconds
    return min(ONE_OFF_WAITS * working_seconds, LONGEST_ONE_OFF_WAIT)


def _most_used(goal: Goal, state: PacingState, outlook: RunEstimate) -> float:
    """The request above which the program is known to leave CPU idle."""
    activity, known = state.activity, usable_cores(goal.history, state.meter)
    if activity and activity.was_slowed:
        return math.inf
    if activity and activity.peak_was_saturated and activity.peak > (known or 0.0):
        return math.inf
    if known is None and not (activity and outlook.done >= SHARE_OBSERVED * outlook.run.median):
        return math.inf
    peak = max(known or 0.0, activity.peak if activity else 0.0)
    # A mean under one core is one thread that often waits, and that wants the whole core between.
    return max(peak * PEAK_HEADROOM, ONE_THREAD)


def _why_early(goal: Goal, outlook: RunEstimate) -> str:
    if outlook.wait_seconds is None:
        return "No earlier run was timed, so it keeps time for waits that are still unknown"
    runs = "1 more run" if goal.reserve == 1 else f"{goal.reserve:g} more runs"
    return f"It keeps time for {runs} at full speed"
