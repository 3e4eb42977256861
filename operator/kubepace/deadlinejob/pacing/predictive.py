"""The default policy: hold what the remaining work needs, and keep a way to catch up."""

from dataclasses import dataclass, replace

from kubepace.deadlinejob.pacing import between_runs, by_restart
from kubepace.deadlinejob.pacing.estimate import (
    IDLE_AT_MAX,
    RunEstimate,
    estimate_run,
    forecast,
    metrics_stale,
)
from kubepace.deadlinejob.pacing.model import (
    BetweenRuns,
    ByRestart,
    Forecast,
    Goal,
    PacingState,
    Plan,
    Snapshot,
    within_bounds,
)
from kubepace.deadlinejob.pacing.observe import observe
from kubepace.deadlinejob.pacing.parameters import FEEDBACK, scaled
from kubepace.deadlinejob.pacing.required_cpu import (
    STEADY_RAISE,
    STEADY_TOO_MUCH,
    RequiredCpu,
    required_cpu,
)
from kubepace.deadlinejob.pacing.reserve import (
    Minimum,
    follow_use,
    full_speed,
    minimum_for,
    whole_run_seconds,
)
from kubepace.deadlinejob.pacing.work import basis

# A run this many deviations past its estimate has shown the estimate to be worthless.
OUTRUN = 2.0
# After an edit the user expects an answer, so any clear surplus is given back.
SURPLUS_AFTER_EDIT = 1.1
# Held above a ceiling, so that use can show at once when the ceiling lifts.
CEILING_HEADROOM = 1.25
# Holding this many times a ceiling is waste. A trial raise is at most this large.
CEILING_WASTE = 1.5
# A ceiling is tried again after this share of the time allowed, or of the time left.
RETRY_SHARE, RETRY_SHARE_OF_REST = 0.1, 1 / 3


@dataclass(frozen=True, slots=True)
class _Choice:
    desired: float
    floor: float
    reason: str
    message: str


@dataclass(frozen=True)
class PredictivePolicy:
    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal, allocated = snapshot.goal, snapshot.allocated
        if isinstance(goal.resizing, BetweenRuns):
            return between_runs.plan_predictive(goal, goal.resizing, allocated, now)
        if isinstance(goal.resizing, ByRestart):
            return by_restart.plan_predictive(snapshot, goal.resizing, now)
        state = observe(snapshot, now)
        outlook = estimate_run(goal, state, now, snapshot.progress_read_at)
        choice = _choose(goal, state, outlook, allocated, now)
        desired = within_bounds(choice.desired, goal)
        # An edit stays open until any surplus that it left could be seen and is gone.
        answered = allocated is None or (
            desired >= allocated and not metrics_stale(goal, state, now)
        )
        if state.planned_for is None or (answered and state.was_edited(goal)):
            state = replace(state, planned_for=goal.terms)
        expected = _forecast(goal, state, outlook, allocated) if outlook else None
        message = choice.message
        if expected and now < goal.deadline:
            message += _figures(expected, goal.deadline - now) + basis(goal)
        return Plan(
            desired=desired,
            floor=min(within_bounds(choice.floor, goal), desired),
            reason=choice.reason,
            message=message,
            forecast=expected,
            state=state,
        )


def _forecast(
    goal: Goal, state: PacingState, outlook: RunEstimate, allocated: float | None
) -> Forecast:
    expected = forecast(outlook, goal, allocated)
    if not goal.reserve:
        return expected
    usual = whole_run_seconds(goal, state, outlook, (outlook.usual or outlook.run).median)
    return replace(expected, full_speed=full_speed(goal, state), usual_seconds=usual)


def _figures(expected: Forecast, seconds: float) -> str:
    return f": about {expected.work_left:.1f} CPU-seconds are left for {seconds:.0f} s"


def _choose(
    goal: Goal, state: PacingState, outlook: RunEstimate | None, allocated: float | None, now: float
) -> _Choice:
    most = goal.max_cpu
    if now >= goal.deadline:
        return _Choice(most, most, "PastDeadline", "The deadline has passed")
    if outlook is None:
        size = follow_use(goal, state, goal.original_cpu or 0.0, allocated, now)
        message = "Nothing tells how much work there is, so it holds all the CPU that it can use"
        return _Choice(size, size, "WorkUnknown", message)
    least = minimum_for(goal, state, outlook, now)
    if state.milestone is None and outlook.run.surprise(outlook.done) > OUTRUN:
        message = f"The run has used {outlook.done:.1f} CPU-seconds, well over what was expected"
        choice = _Choice(most, most, "EstimateExceeded", message)
    else:
        needed = required_cpu(goal, state, outlook, now)
        if least and not least.is_full_speed and least.cores > needed.cores:
            choice = _follow(needed.at_least(least.cores), goal, state, allocated, now)
            choice = replace(choice, message=f"{choice.message}. {least.message}")
        else:
            choice = _follow(needed, goal, state, allocated, now)
    if allocated is not None and metrics_stale(goal, state, now):
        return _without_metrics(_at_least(choice, least, allocated), allocated)
    if allocated is not None:
        choice = _within_use(choice, goal, state, outlook, allocated, now)
    return _at_least(choice, least, allocated)


def _at_least(choice: _Choice, least: Minimum | None, allocated: float | None) -> _Choice:
    """Low use may be a wait, so it never takes a run under its minimum."""
    if least is None:
        return choice
    floor = max(choice.floor, least.cores)
    if choice.desired > least.cores:
        return replace(choice, floor=floor)
    desired = least.cores
    if not least.is_full_speed:
        # Exactly the minimum would call for another resize with every sample.
        is_enough = (
            allocated is not None and least.cores <= allocated <= least.cores * STEADY_TOO_MUCH
        )
        desired = allocated if allocated and is_enough else least.cores * STEADY_RAISE
    return _Choice(desired, floor, least.reason, least.message)


def _follow(
    needed: RequiredCpu, goal: Goal, state: PacingState, allocated: float | None, now: float
) -> _Choice:
    floor = needed.floor
    if allocated is None:
        return _Choice(needed.settle_at, floor, "FirstSize", "Starting at the planned size")
    if allocated < needed.cores:
        return _Choice(needed.raise_to, floor, "Behind", "The run needs more CPU")
    if _may_give_back(needed, goal, state, allocated, now):
        return _Choice(needed.settle_at, floor, "Ahead", "The run has CPU to spare")
    return _Choice(allocated, floor, "OnPlan", "The CPU held is enough")


def _may_give_back(
    needed: RequiredCpu, goal: Goal, state: PacingState, allocated: float, now: float
) -> bool:
    if state.was_edited(goal):
        return allocated > max(needed.settle_at * SURPLUS_AFTER_EDIT, goal.min_cpu)
    # A shrink waits for the effect of the last resize, and for time in which to undo it.
    grant, feedback = state.grant, scaled(FEEDBACK, goal)
    if grant and grant.before != grant.cores and now - grant.since < feedback:
        return False
    # The minimum blunts a shrink. What it leaves of one must still be worth a resize.
    worthwhile = allocated > max(needed.too_much, goal.min_cpu * SURPLUS_AFTER_EDIT)
    return worthwhile and goal.deadline - now > feedback


def _without_metrics(choice: _Choice, allocated: float) -> _Choice:
    """Never less than is held. The floor too, or a neighbour could borrow down to it."""
    if choice.desired > allocated:
        message = "With no recent CPU sample, the run may be falling behind"
        return _Choice(choice.desired, max(choice.floor, allocated), choice.reason, message)
    return _Choice(allocated, allocated, "NoMetrics", "Holding steady without a recent CPU sample")


def _within_use(
    choice: _Choice,
    goal: Goal,
    state: PacingState,
    outlook: RunEstimate,
    allocated: float,
    now: float,
) -> _Choice:
    """Keep the wish near what the program has shown that it can use."""
    meter, grant = state.meter, state.grant
    if meter is None or meter.use is None or grant is None:
        return choice
    measured = meter.use_of == allocated
    if meter.ceiling is None or meter.ceiling_at is None:
        # A run that began at the maximum has had no raise to show a ceiling. A shrink can.
        idle = (
            measured
            and grant.before == allocated >= goal.max_cpu
            and outlook.cpu_efficiency < IDLE_AT_MAX
        )
        trial = meter.use * CEILING_HEADROOM
        if idle and state.milestone and trial < choice.desired:
            unslowed = required_cpu(goal, state, replace(outlook, cpu_efficiency=1.0), now)
            if unslowed.cores < meter.use:
                return _cannot_use_more(trial, unslowed.floor, meter.use)
        return choice

    enough = meter.ceiling_cores or allocated
    if measured and min(choice.desired, allocated) > enough * CEILING_WASTE:
        return _cannot_use_more(enough * CEILING_HEADROOM, choice.floor, meter.ceiling)
    # A run that needs all that it can use has nothing to spare, whatever it holds.
    needed = choice.floor if choice.desired == allocated else choice.desired
    if needed <= min(meter.ceiling, allocated):
        return choice
    patience = min(
        RETRY_SHARE * (goal.deadline - goal.start), RETRY_SHARE_OF_REST * (goal.deadline - now)
    )
    rested = now - max(meter.ceiling_at, grant.since) > max(patience, scaled(FEEDBACK, goal))
    if measured and rested and choice.floor > meter.ceiling and allocated < goal.max_cpu:
        trial = min(max(choice.desired, allocated * CEILING_HEADROOM), allocated * CEILING_WASTE)
        return _Choice(
            trial, allocated, "Probing", "Trying whether the program can use more CPU by now"
        )
    return _cannot_use_more(allocated, choice.floor, meter.ceiling)


def _cannot_use_more(desired: float, floor: float, use: float) -> _Choice:
    return _Choice(
        desired, floor, "CannotUseMore", f"The program uses no more than {use:.2f} cores"
    )
