"""What the planner is told of a run: its floor, its speed, and how long it can wait.

A run may be held only if its work is known. Its latest start leaves the time that `reserve` keeps
before the deadline and before any kill timer, so a pod that starts then runs at full speed with its
whole reserve. A job that was late after pacing slowed it is not held the next time.
"""

import math

from kubepace.deadlinejob.pacing import reserve
from kubepace.deadlinejob.pacing.estimate import estimate_run, metrics_stale
from kubepace.deadlinejob.pacing.model import Forecast, Goal, History, PacingState, Plan
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.pacing.run_profile import best_speed, top_speed
from kubepace.planner.policy.model import Demand


def demand_of(
    goal: Goal, plan: Plan, request: float, now: float, *, is_capped: bool = False
) -> Demand:
    """Describe a run that has that request. `is_capped` says that it can use no more than that."""
    state, forecast = plan.state, plan.forecast
    is_running = state.allocation is not None
    is_stale = is_running and metrics_stale(goal, state, now)
    rate = state.activity.rate if state.activity and not is_stale else None
    original = min(goal.original_cpu or goal.max_cpu, goal.max_cpu)
    usual = best_speed(goal.history.runs)
    if rate is None or is_capped:
        # A limit hides what the run would use, but its own pacing has asked for this much.
        use = max(usual or original, plan.desired if is_capped else 0.0)
    else:
        # On a busy node, the last rate shows only the share that the run was given.
        use = max(rate, usual or (state.activity.peak if state.activity else 0.0))
    use = min(max(use, goal.min_cpu), max(goal.max_cpu, rate or 0.0))

    # A floor that only just holds would be raised again with the next sample.
    floor = min(plan.floor * PARAMETERS.steady_settle, plan.desired)
    if forecast is None and not is_capped:
        # It is offered `cpu.max`, but only its use shows that others should make room for that.
        floor = min(floor, goal.clamp(max(original, (rate or 0.0) * PARAMETERS.steady_raise)))
    seconds = _seconds_left(goal, state, forecast, use) if forecast else None
    has_slack = seconds is not None and goal.deadline - now > PARAMETERS.tight_slack * seconds
    if (
        has_slack
        and (top := top_speed(goal.history, None))
        and not (is_capped or is_stale or goal.keeps_cpu)
    ):
        # Earlier runs left CPU idle, so more than this would not make it any faster.
        floor = min(floor, goal.clamp(max(top, use) * PARAMETERS.speed_headroom))
    return Demand(
        request=request,
        floor=floor,
        desired=plan.desired,
        use=use,
        most=max(original, plan.desired),
        seconds=seconds,
        due=goal.deadline,
        takes_leftover=forecast is None,
        peak_memory=int(max((run.peak_memory or 0 for run in goal.history.runs), default=0))
        or None,
    )


def latest_start(goal: Goal, node_start: float, now: float) -> float | None:
    """Return until when a run that has not started may wait, or None if its work is unknown."""
    state = PacingState()
    if (estimate := estimate_run(goal, state, now)) is None:
        return None
    if goal.history.was_late_after_shrink or goal.keeps_cpu:
        return now
    # The reserve covers only a narrow spread, and leaves a wide one to a raise that cannot come.
    spread = max(estimate.run.spread, goal.uncertainty or 0.0)
    longest = (1 + goal.later_runs) * estimate.run.median / reserve.full_speed(goal, state)
    longest *= math.exp(PARAMETERS.reserve_deviations * spread)
    start = goal.deadline - estimate.idle_seconds - longest
    return min(start, reserve.latest_start(goal, estimate)) - node_start


def learnt_memory(history: History, written: float) -> float:
    """Return the memory request for `memory: Learn`, in bytes, and at most the written one."""
    peaks = [run.peak_memory for run in history.runs if run.peak_memory]
    if len(peaks) < PARAMETERS.memory_runs or history.ran_out_of_memory:
        return written
    return min(max(peaks) * PARAMETERS.memory_headroom + PARAMETERS.memory_margin, written)


def _seconds_left(goal: Goal, state: PacingState, forecast: Forecast, use: float) -> float:
    done = state.meter.cpu_seconds if state.meter else 0.0
    work = max(forecast.run_work - done, 0.0) if goal.later_runs else forecast.work_left
    if not state.has_progress:
        work = max(work, PARAMETERS.least_share_left * done)
    return work / use + forecast.idle_seconds / (1 + goal.later_runs)
