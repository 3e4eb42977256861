"""Chooses the tier that a group should hold now, and the move that is due when its period ends.

A move needs `quorumPercent` of all the group's workers, so missing samples never lower a tier. An
upgrade for saturation is ordered at once. Any other move is scheduled, then checked again and
ordered just before the paid period ends, and saturation cancels it. A tier that an edit or the
budget has removed is left at the end of its period, whatever the samples say.
"""

from dataclasses import replace

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.policy.tiering.by_demand import cheapest, plan_by_demand, with_peak
from kubepace.bandwidthpool.policy.tiering.by_work import plan_by_work, with_measurement
from kubepace.bandwidthpool.policy.tiering.model import (
    Choice,
    Phase,
    Plan,
    QuorumLoad,
    ScheduledMove,
    TieringInput,
    order_time,
    period_end,
    quorum_load,
)
from kubepace.bandwidthpool.policy.tiering.parameters import PARAMETERS
from kubepace.bandwidthpool.policy.tiering.state import (
    TIERING_CODEC,
    Order,
    PhaseRun,
    TieringState,
    enter_phase,
)


def choose_tier(inputs: TieringInput, memory: Json, now: float) -> Choice:
    """Choose for one group. `memory` is the state that the last choice returned."""
    state, current = TIERING_CODEC.load(memory), inputs.current
    run, past = enter_phase(state, inputs.phase, now)
    quorum = quorum_load(inputs, run.began)
    run = _learn(run, quorum, inputs)
    plan = _plan(inputs, run, quorum, now)
    order = _pending_order(state.order, inputs, quorum, plan, now)
    scheduled = None
    if order is None and plan and plan.rate != current.rate:
        due = order_time(inputs, now)
        if plan.at_once or due <= now:
            order = _order(plan, inputs, quorum, now)
        else:
            scheduled = ScheduledMove(plan.rate, due)
    memory = TIERING_CODEC.dump(TieringState(run, past, order))
    if order:
        return Choice(order.rate, memory, Reason(order.reason, order.message))
    return Choice(current.rate, memory, plan.why if plan else None, scheduled)


def _learn(run: PhaseRun, quorum: QuorumLoad | None, inputs: TieringInput) -> PhaseRun:
    """Add the group's load to what is known of the run, unless it was counted before."""
    if quorum is None or quorum.at <= run.seen:
        return run
    if inputs.phase and inputs.phase.total:
        run = _with_work(run, quorum, inputs.phase, inputs)
    current = inputs.current
    came_down = run.came_down if run.held == current.rate else current.rate < (run.held or 0)
    regrets, saturated_since = run.regrets, None
    if quorum.is_saturated:
        goes_on = run.saturated_since is not None and run.saturated_since >= current.since
        saturated_since = run.saturated_since if goes_on else quorum.since
        if came_down:
            # A period may be shorter than a sample.
            soon = PARAMETERS.regret_periods * max(inputs.period, PARAMETERS.short_period)
            is_soon = quorum.at - current.since < soon
            regrets = min(regrets + 1, PARAMETERS.max_regrets) if is_soon else 0
    return replace(
        run,
        seen=quorum.at,
        peaks=with_peak(run.peaks, quorum, inputs),
        highest=max(run.highest, int(quorum.level)),
        saturated_since=saturated_since,
        held=current.rate,
        came_down=came_down and not quorum.is_saturated,
        regrets=regrets,
    )


def _with_work(run: PhaseRun, quorum: QuorumLoad, phase: Phase, inputs: TieringInput) -> PhaseRun:
    sampled = quorum.at - max(quorum.since, run.seen)
    run = replace(run, throughputs=with_measurement(run.throughputs, quorum, sampled, inputs))
    done, bits_a_second = phase.done or 0, quorum.level * len(inputs.loads)
    if run.done_before is None or done < run.done_before:
        return replace(run, done_before=done, moved=round(bits_a_second * sampled))
    # Tasks also finish between samples, so the gaps count too.
    return replace(run, moved=round(run.moved + bits_a_second * (quorum.at - run.seen)))


def _plan(
    inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad | None, now: float
) -> Plan | None:
    phase = inputs.phase
    if inputs.strategy is Strategy.COST and phase and phase.total:
        plan = plan_by_work(inputs, phase, run, quorum, now) if quorum else None
    else:
        plan = plan_by_demand(inputs, run, quorum)
    if inputs.is_on_offer(inputs.current.rate) or (plan and plan.at_once):
        return plan
    return _replacement(inputs, plan)


def _replacement(inputs: TieringInput, plan: Plan | None) -> Plan:
    held, tiers = inputs.current.rate, inputs.tiers
    gone = f"{format_rate(held)} is no longer on offer"
    if plan and plan.rate != held:
        return Plan(plan.rate, Reason("NotOnOffer", f"{gone}; {plan.why.message}"))
    best = cheapest(tier for tier in tiers if tier.rate > held) or tiers[-1]
    return Plan(best.rate, Reason("NotOnOffer", f"{gone}; {format_rate(best.rate)} replaces it"))


def _order(plan: Plan, inputs: TieringInput, quorum: QuorumLoad | None, now: float) -> Order:
    current = inputs.current
    # A step down that was chosen in spite of saturation, or that is forced, is not undone by it.
    yields = (
        plan.rate < current.rate
        and not (quorum and quorum.is_saturated)
        and inputs.is_on_offer(current.rate)
    )
    until = now + PARAMETERS.upgrade_patience if plan.at_once else period_end(inputs, now)
    replaces = (current.rate, current.since)
    return Order(plan.rate, replaces, until, plan.why.reason, plan.why.message, yields)


def _pending_order(
    order: Order | None,
    inputs: TieringInput,
    quorum: QuorumLoad | None,
    plan: Plan | None,
    now: float,
) -> Order | None:
    """Return the last order, while it has not taken effect and nothing has overtaken it."""
    current = inputs.current
    if order is None or order.replaces != (current.rate, current.since) or now >= order.until:
        return None
    is_cancelled = order.yields_to_saturation and quorum and quorum.is_saturated
    is_overtaken = plan and plan.at_once and order.rate < current.rate
    if is_cancelled or is_overtaken or not inputs.is_on_offer(order.rate):
        return None
    return order
