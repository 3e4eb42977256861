"""Chooses the tier that a group should hold now, and the move that is due when its period ends.

A move needs `quorumPercent` of all the group's workers, so missing samples never lower a tier. An
upgrade for saturation is ordered at once. Any other move is scheduled, then checked again and
ordered just before the paid period ends, and saturation cancels it. A tier that an edit or the
budget has removed is left at the end of its period, whatever the samples say.

For `Performance`, and for work of unknown size, the tier is one that carries the traffic:

- A saturated group moves up at once. `Performance` buys the top tier. `Cost` waits until the
  saturation has lasted, and buys the cheapest faster tier with headroom for its earlier peaks.
- Any other group moves to the cheapest tier with headroom for its recent peak, which is that of the
  last period less a minute. When steps down keep being undone, as by a burst every two minutes,
  the peak is taken over more periods.
- A phase that would saturate the tier, by its last run, moves up before its first sample.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.policy.tiering.by_work import plan_by_work, with_measurement
from kubepace.bandwidthpool.policy.tiering.model import (
    SATURATED_SHARE,
    Choice,
    CurrentTier,
    Phase,
    Plan,
    QuorumLoad,
    ScheduledMove,
    Tier,
    TieringInput,
    at_the_top,
    describe_saturation,
    format_load,
    order_time,
    period_end,
    quorum_load,
)
from kubepace.bandwidthpool.policy.tiering.parameters import PARAMETERS
from kubepace.bandwidthpool.policy.tiering.state import (
    TIERING_CODEC,
    Order,
    Peak,
    PhaseRun,
    TieringState,
    enter_phase,
)


def plan_by_demand(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad | None) -> Plan | None:
    if quorum is None:
        return _as_last_time(inputs, run)
    if quorum.is_saturated:
        return _up(inputs, run, quorum)
    current = inputs.current
    peak = _recent_peak(run, quorum, inputs.period)
    best = _cheapest_with_headroom(inputs.tiers, peak)
    saves_nothing = best.rate == current.rate or best.price >= current.price
    if saves_nothing and inputs.is_on_offer(current.rate):
        return None
    message = (
        f"the load has lately peaked at {format_load(peak)},"
        f" and {format_rate(best.rate)} is the cheapest tier for that"
    )
    return Plan(best.rate, Reason("Underused", message))


def steady_loads(tiers: Sequence[Tier], current: CurrentTier, level: float) -> tuple[float, float]:
    """Return the range of loads like this one, if they keep a tier on offer whatever came before.

    Without phases, each load in that range replaces what was learnt from the one before it. So a
    replay need show only the first and the last.
    """
    saturated = SATURATED_SHARE * current.rate
    if level >= saturated:
        is_kept = current.rate == tiers[-1].rate
    else:
        is_kept = _cheapest_with_headroom(tiers, level).price >= current.price
    edges = [0.0, saturated, math.inf, *(PARAMETERS.headroom_share * tier.rate for tier in tiers)]
    low, high = max(e for e in edges if e <= level), min(e for e in edges if e > level)
    return (low, high) if is_kept else (0.0, 0.0)


def cheapest(tiers: Iterable[Tier]) -> Tier | None:
    """Return the cheapest tier, and the faster of two at one price."""
    return min(tiers, key=lambda tier: (tier.price, -tier.rate), default=None)


def with_peak(peaks: Sequence[Peak], quorum: QuorumLoad, inputs: TieringInput) -> tuple[Peak, ...]:
    """Add a load to the peaks. It replaces those that need no faster tier than it does."""

    def tiers_outgrown(level: float) -> int:
        return sum(level >= PARAMETERS.headroom_share * tier.rate for tier in inputs.tiers)

    oldest = quorum.at - PARAMETERS.peak_periods * inputs.period
    size = tiers_outgrown(quorum.level)
    higher = (peak for peak in peaks if peak.at > oldest and tiers_outgrown(peak.level) > size)
    return (*higher, Peak(int(quorum.level), quorum.at))


def _up(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad) -> Plan:
    current, seen = inputs.current, describe_saturation(inputs, quorum)
    faster = [tier for tier in inputs.tiers if tier.rate > current.rate]
    if not faster:
        return at_the_top(inputs, quorum)
    if inputs.strategy is Strategy.PERFORMANCE:
        return Plan(inputs.tiers[-1].rate, Reason("Saturated", seen), at_once=True)
    since = quorum.since if run.saturated_since is None else run.saturated_since
    if quorum.at - since < PARAMETERS.lasting_share * inputs.period:
        message = f"{seen}, but not yet for {PARAMETERS.lasting_share:.0%} of a period"
        return Plan(current.rate, Reason("BriefSaturation", message))
    # Climbing tier by tier forfeits a period at each, so it buys for the earlier bursts too.
    peak = _peak_since(run, 0)
    step = _cheapest_with_headroom(faster, peak)
    message = (
        f"{seen}, and {format_rate(step.rate)} is the cheapest faster tier"
        f" for a load that has reached {format_load(peak)}"
    )
    return Plan(step.rate, Reason("Saturated", message), at_once=True)


def _as_last_time(inputs: TieringInput, run: PhaseRun) -> Plan | None:
    """Go by what the phase needed last time, until this run has a load of its own."""
    level, current = run.peaks[0].level if run.peaks and not run.seen else 0, inputs.current
    if level < SATURATED_SHARE * current.rate or not inputs.loads:
        return None
    best = _cheapest_with_headroom(inputs.tiers, level)
    if best.rate <= current.rate:
        return None
    message = f"phase {run.name} reached {format_load(level)} last time"
    return Plan(best.rate, Reason("KnownPhase", message), at_once=True)


def _cheapest_with_headroom(tiers: Sequence[Tier], level: float) -> Tier:
    """Return the cheapest tier with headroom, or the fastest if none has any."""
    roomy = (tier for tier in tiers if level < PARAMETERS.headroom_share * tier.rate)
    return cheapest(roomy) or tiers[-1]


def _peak_since(run: PhaseRun, since: float) -> float:
    return max((peak.level for peak in run.peaks if peak.at >= since), default=0)


def _recent_peak(run: PhaseRun, quorum: QuorumLoad, period: float) -> float:
    """Find the recent peak. Peaks age by the samples' clock, so silence does not age them."""
    unit = max(period, PARAMETERS.short_period)
    extra_periods = max(run.regrets - PARAMETERS.forgiven_regrets, 0)
    look_back = unit - PARAMETERS.short_period + extra_periods * unit
    if run.began and run.seen - run.began < period:
        look_back += period  # A young run is also held to what its phase needed last time.
    return max(quorum.level, _peak_since(run, run.seen - look_back))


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
