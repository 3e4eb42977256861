"""The default policy: hold what the remaining work needs, and keep a way to catch up."""

from dataclasses import dataclass, replace

from kubepace.policy.pacing import next_run, restart_sizing
from kubepace.policy.pacing.cadence import FEEDBACK, scaled
from kubepace.policy.pacing.cores import within_bounds
from kubepace.policy.pacing.model import (
    BetweenRuns,
    ByRestart,
    Forecast,
    Goal,
    Memory,
    Plan,
    Snapshot,
)
from kubepace.policy.pacing.need import STEADY_RAISE, STEADY_TOO_MUCH, Need, need
from kubepace.policy.pacing.observe import observe
from kubepace.policy.pacing.outlook import IDLE_AT_MAX, Outlook, forecast, is_blind, look_ahead
from kubepace.policy.pacing.reserve import (
    Minimum,
    follow_use,
    full_speed,
    minimum_for,
    whole_run_seconds,
)
from kubepace.policy.pacing.work import basis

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
    wish: float
    floor: float
    reason: str
    message: str


@dataclass(frozen=True)
class Predictive:
    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal, held = snapshot.goal, snapshot.held
        if isinstance(goal.resizing, BetweenRuns):
            return next_run.decide(goal, goal.resizing, held, now)
        if isinstance(goal.resizing, ByRestart):
            return restart_sizing.decide(snapshot, goal.resizing, now)
        memory = observe(snapshot, now)
        outlook = look_ahead(goal, memory, now, snapshot.progress_read_at)
        choice = _choose(goal, memory, outlook, held, now)
        wish = within_bounds(choice.wish, goal)
        # An edit stays open until any surplus that it left could be seen and is gone.
        answered = held is None or (wish >= held and not is_blind(goal, memory, now))
        if memory.planned_for is None or (answered and memory.was_edited(goal)):
            memory = replace(memory, planned_for=goal.terms)
        expected = _forecast(goal, memory, outlook, held) if outlook else None
        message = choice.message
        if expected and now < goal.deadline:
            message += _figures(expected, goal.deadline - now) + basis(goal)
        return Plan(
            wish=wish,
            floor=min(within_bounds(choice.floor, goal), wish),
            reason=choice.reason,
            message=message,
            forecast=expected,
            memory=memory,
        )


def _forecast(goal: Goal, memory: Memory, outlook: Outlook, held: float | None) -> Forecast:
    expected = forecast(outlook, goal, held)
    if not goal.reserve:
        return expected
    usual = whole_run_seconds(goal, memory, outlook, (outlook.usual or outlook.run).median)
    return replace(expected, full_speed=full_speed(goal, memory), usual_seconds=usual)


def _figures(expected: Forecast, seconds: float) -> str:
    return f": about {expected.work_left:.1f} CPU-seconds are left for {seconds:.0f} s"


def _choose(
    goal: Goal, memory: Memory, outlook: Outlook | None, held: float | None, now: float
) -> _Choice:
    most = goal.max_cpu
    if now >= goal.deadline:
        return _Choice(most, most, "PastDeadline", "The deadline has passed")
    if outlook is None:
        size = follow_use(goal, memory, goal.written_cpu or 0.0, held, now)
        message = "Nothing tells how much work there is, so it holds all the CPU that it can use"
        return _Choice(size, size, "WorkUnknown", message)
    least = minimum_for(goal, memory, outlook, now)
    if memory.milestone is None and outlook.run.surprise(outlook.done) > OUTRUN:
        message = f"The run has used {outlook.done:.1f} CPU-seconds, well over what was expected"
        choice = _Choice(most, most, "EstimateExceeded", message)
    else:
        needed = need(goal, memory, outlook, now)
        if least and not least.is_full_speed and least.cores > needed.cores:
            choice = _follow(needed.at_least(least.cores), goal, memory, held, now)
            choice = replace(choice, message=f"{choice.message}. {least.message}")
        else:
            choice = _follow(needed, goal, memory, held, now)
    if held is not None and is_blind(goal, memory, now):
        return _without_metrics(_at_least(choice, least, held), held)
    if held is not None:
        choice = _within_use(choice, goal, memory, outlook, held, now)
    return _at_least(choice, least, held)


def _at_least(choice: _Choice, least: Minimum | None, held: float | None) -> _Choice:
    """Low use may be a wait, so it never takes a run under its minimum."""
    if least is None:
        return choice
    floor = max(choice.floor, least.cores)
    if choice.wish > least.cores:
        return replace(choice, floor=floor)
    wish = least.cores
    if not least.is_full_speed:
        # Exactly the minimum would call for another resize with every sample.
        is_enough = held is not None and least.cores <= held <= least.cores * STEADY_TOO_MUCH
        wish = held if held and is_enough else least.cores * STEADY_RAISE
    return _Choice(wish, floor, least.reason, least.message)


def _follow(needed: Need, goal: Goal, memory: Memory, held: float | None, now: float) -> _Choice:
    floor = needed.floor
    if held is None:
        return _Choice(needed.settle_at, floor, "FirstSize", "Starting at the planned size")
    if held < needed.cores:
        return _Choice(needed.raise_to, floor, "Behind", "The run needs more CPU")
    if _may_give_back(needed, goal, memory, held, now):
        return _Choice(needed.settle_at, floor, "Ahead", "The run has CPU to spare")
    return _Choice(held, floor, "OnPlan", "The CPU held is enough")


def _may_give_back(needed: Need, goal: Goal, memory: Memory, held: float, now: float) -> bool:
    if memory.was_edited(goal):
        return held > max(needed.settle_at * SURPLUS_AFTER_EDIT, goal.min_cpu)
    # A shrink waits for the effect of the last resize, and for time in which to undo it.
    grant, feedback = memory.grant, scaled(FEEDBACK, goal)
    if grant and grant.before != grant.cores and now - grant.since < feedback:
        return False
    # The minimum blunts a shrink. What it leaves of one must still be worth a resize.
    worthwhile = held > max(needed.too_much, goal.min_cpu * SURPLUS_AFTER_EDIT)
    return worthwhile and goal.deadline - now > feedback


def _without_metrics(choice: _Choice, held: float) -> _Choice:
    """Never less than is held. The floor too, or a neighbour could borrow down to it."""
    if choice.wish > held:
        message = "With no recent CPU sample, the run may be falling behind"
        return _Choice(choice.wish, max(choice.floor, held), choice.reason, message)
    return _Choice(held, held, "NoMetrics", "Holding steady without a recent CPU sample")


def _within_use(
    choice: _Choice, goal: Goal, memory: Memory, outlook: Outlook, held: float, now: float
) -> _Choice:
    """Keep the wish near what the program has shown that it can use."""
    meter, grant = memory.meter, memory.grant
    if meter is None or meter.use is None or grant is None:
        return choice
    measured = meter.use_of == held
    if meter.ceiling is None or meter.ceiling_at is None:
        # A run that began at the maximum has had no raise to show a ceiling. A shrink can.
        idle = measured and grant.before == held >= goal.max_cpu and outlook.delivery < IDLE_AT_MAX
        trial = meter.use * CEILING_HEADROOM
        if idle and memory.milestone and trial < choice.wish:
            unslowed = need(goal, memory, replace(outlook, delivery=1.0), now)
            if unslowed.cores < meter.use:
                return _cannot_use_more(trial, unslowed.floor, meter.use)
        return choice

    enough = meter.ceiling_cores or held
    if measured and min(choice.wish, held) > enough * CEILING_WASTE:
        return _cannot_use_more(enough * CEILING_HEADROOM, choice.floor, meter.ceiling)
    # A run that needs all that it can use has nothing to spare, whatever it holds.
    needed = choice.floor if choice.wish == held else choice.wish
    if needed <= min(meter.ceiling, held):
        return choice
    patience = min(
        RETRY_SHARE * (goal.deadline - goal.start), RETRY_SHARE_OF_REST * (goal.deadline - now)
    )
    rested = now - max(meter.ceiling_at, grant.since) > max(patience, scaled(FEEDBACK, goal))
    if measured and rested and choice.floor > meter.ceiling and held < goal.max_cpu:
        trial = min(max(choice.wish, held * CEILING_HEADROOM), held * CEILING_WASTE)
        return _Choice(trial, held, "Probing", "Trying whether the program can use more CPU by now")
    return _cannot_use_more(held, choice.floor, meter.ceiling)


def _cannot_use_more(wish: float, floor: float, use: float) -> _Choice:
    return _Choice(wish, floor, "CannotUseMore", f"The program uses no more than {use:.2f} cores")
