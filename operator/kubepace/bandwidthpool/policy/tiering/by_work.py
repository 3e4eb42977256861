"""MERGED: Buys the tier at which the rest of a phase of known size costs least.

What a bit, and the rest of a phase, cost at each tier.

Measures how fast a phase's work goes at each tier, and estimates it for the others.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from kubepace.api.resource import Reason
from kubepace.api.units import format_money, format_rate
from kubepace.bandwidthpool.policy.tiering.model import (
    SATURATED_SHARE,
    Phase,
    Plan,
    QuorumLoad,
    Tier,
    TieringInput,
    at_the_top,
    format_load,
    period_end,
    saturation,
)
from kubepace.bandwidthpool.policy.tiering.state import PhaseRun, Throughput

MAX_MEASURED_TIERS = 8
MIN_MEAN_SECONDS = 60.0
# Trying a tier again costs a period there, so it waits until this many times that was spent.
SPEND_BEFORE_RETRY = 40
PLAUSIBLE_SHARE = 0.8


def with_measurement(
    known: Sequence[Throughput], quorum: QuorumLoad, seconds: float, inputs: TieringInput
) -> tuple[Throughput, ...]:
    current = inputs.current
    mean, weight = quorum.level, seconds
    for old in known:
        if old.rate == current.rate and old.at >= current.since and old.seconds:
            horizon = max(inputs.period, MIN_MEAN_SECONDS, seconds)
            weight = min(old.seconds + seconds, horizon)
            mean = old.mean + (quorum.level - old.mean) * seconds / weight
    new = Throughput(current.rate, round(mean), round(weight, 3), quorum.at)
    others = (old for old in known if old.rate != new.rate and _still_holds(old, new, inputs))
    return (*others, new)[-MAX_MEASURED_TIERS:]


def _still_holds(old: Throughput, new: Throughput, inputs: TieringInput) -> bool:
    if old.rate > new.rate and _demand_has_changed(old, new):
        return False
    if old.rate < new.rate and not _demand_has_changed(new, old):
        return True
    held = float(inputs.current.price)
    price = next((float(tier.price) for tier in inputs.tiers if tier.rate == old.rate), 0)
    spent = (new.at - old.at) / inputs.period * held
    return spent <= SPEND_BEFORE_RETRY * max(price, held)


def _demand_has_changed(faster: Throughput, slower: Throughput) -> bool:
    """Whether the same work cannot explain both measurements."""
    if faster.mean < SATURATED_SHARE * slower.mean:
        return True
    # At worst, all the extra time that a bit spends on the slower link is added to the task's.
    least = 1 / (1 / max(faster.mean, 1) + 1 / slower.rate - 1 / faster.rate)
    return slower.mean < PLAUSIBLE_SHARE * least


def estimate(rate: int, held: Throughput, known: Sequence[Throughput]) -> float:
    """A worker's throughput at `rate`, given that at the tier it holds. It is never zero."""
    measured = {each.rate: each.mean for each in known} | {held.rate: held.mean}
    fill = held.mean / held.rate
    full = rate * fill if fill >= SATURATED_SHARE else rate
    if faster := [each for each in measured if each >= rate]:
        guess = min(full, measured[min(faster)])
    else:
        # Above a saturated tier the demand is unknown. Only hoping for the best finds it out.
        top = max(measured)
        guess = full if measured[top] >= SATURATED_SHARE * top else measured[top]
    return max(min(guess, held.mean) if rate < held.rate else max(guess, held.mean), 1.0)


# A smaller saving may be noise in the measurements, and following it would flap.
WORTHWHILE_SHARE = 0.97


def bits_left(phase: Phase, run: PhaseRun, workers: int) -> float:
    """For each worker."""
    done = phase.done or 0
    left = max((phase.total or 0) - done, 0)
    finished = done - (run.done_before or 0)
    # Until a task ends, those that are running are taken to need as much again as they have had.
    bits_a_task = run.moved / (finished if finished > 0 else workers)
    return left * bits_a_task / workers


def price_of_a_bit(tier: Tier, run: PhaseRun, held: Throughput) -> float:
    return float(tier.price) / estimate(tier.rate, held, run.throughputs)


def better_value(inputs: TieringInput, run: PhaseRun, held: Throughput) -> list[Tier]:
    paid = price_of_a_bit(Tier(held.rate, inputs.current.price), run, held)
    return [
        tier
        for tier in inputs.tiers
        if tier.rate != held.rate and price_of_a_bit(tier, run, held) <= WORTHWHILE_SHARE * paid
    ]


def remaining_costs(
    inputs: TieringInput, run: PhaseRun, held: Throughput, bits: float, now: float
) -> tuple[Decimal, dict[Tier, Decimal]]:
    """What the rest costs a worker here, and at each faster tier where that is less."""

    def periods(rate: int, paid_seconds: float = 0) -> int:
        seconds = bits / estimate(rate, held, run.throughputs) - paid_seconds
        return max(math.ceil(seconds / inputs.period), 0)

    # Staying uses what is left of the paid period; a move forfeits it.
    staying = inputs.current.price * periods(held.rate, period_end(inputs, now) - now)
    faster = (tier for tier in better_value(inputs, run, held) if tier.rate > held.rate)
    costs = {tier: tier.price * max(periods(tier.rate), 1) for tier in faster}
    return staying, {tier: cost for tier, cost in costs.items() if cost < staying}


TRIALS_IN_THE_REST = 20


def plan_by_work(
    inputs: TieringInput, phase: Phase, run: PhaseRun, quorum: QuorumLoad, now: float
) -> Plan | None:
    current = inputs.current
    held = next(
        (each for each in run.throughputs if each.rate == current.rate),
        Throughput(current.rate, quorum.level, 0, quorum.at),
    )
    # The mean lags behind a load that has just risen.
    risen = replace(held, mean=max(held.mean, quorum.level))
    bits = bits_left(phase, run, len(inputs.loads))
    if not quorum.is_saturated:
        return _back_up(inputs, run, risen, bits, now) or _down(inputs, run, risen)
    up = _up(inputs, run, quorum, held, bits, now)
    return up if up.at_once else _down(inputs, run, risen) or up


def _up(
    inputs: TieringInput,
    run: PhaseRun,
    quorum: QuorumLoad,
    held: Throughput,
    bits: float,
    now: float,
) -> Plan:
    if inputs.tiers[-1].rate <= held.rate:
        return at_the_top(inputs, quorum)
    staying, costs = remaining_costs(inputs, run, held, bits, now)
    seen = f"{saturation(inputs, quorum)}; {_rest(staying)}"
    if not costs:
        return Plan(held.rate, Reason("UpgradeNotCheaper", f"{seen}, and no less at a faster tier"))
    # The demand may not fill a faster tier, so a costly one is tried only after a cheaper one.
    affordable = max(staying / TRIALS_IN_THE_REST, min(tier.price for tier in costs))
    best = min((tier for tier in costs if tier.price <= affordable), key=costs.__getitem__)
    message = f"{seen}, and {format_money(costs[best])} at {format_rate(best.rate)}"
    return Plan(best.rate, Reason("CheaperFaster", message), at_once=True)


def _back_up(
    inputs: TieringInput, run: PhaseRun, held: Throughput, bits: float, now: float
) -> Plan | None:
    """A slow link also holds back tasks that never fill it, as a faster tier may have shown."""
    staying, costs = remaining_costs(inputs, run, held, bits, now)
    measured = {each.rate for each in run.throughputs}
    tried = (tier for tier in costs if tier.rate in measured)
    best = min(tried, key=costs.__getitem__, default=None)
    if best is None:
        return None
    message = f"{_rest(staying)}, and {format_money(costs[best])} at {format_rate(best.rate)}"
    return Plan(best.rate, Reason("CheaperFaster", message))


def _rest(staying: Decimal) -> str:
    return f"the rest of the phase costs about {format_money(staying)} a worker here"


def _down(inputs: TieringInput, run: PhaseRun, held: Throughput) -> Plan | None:
    current = inputs.current
    tiers = list(inputs.tiers)
    if inputs.is_on_offer(current.rate):
        tiers = [each for each in better_value(inputs, run, held) if each.price < current.price]
    if not tiers:
        return None
    least = min(price_of_a_bit(tier, run, held) for tier in tiers)
    # Of tiers that cost about the same, the fastest finishes first.
    best = [each for each in tiers if WORTHWHILE_SHARE * price_of_a_bit(each, run, held) <= least][
        -1
    ]
    expected = estimate(best.rate, held, run.throughputs)
    message = (
        f"the work is cheapest at {format_rate(best.rate)}: about {format_load(expected)} a worker"
        f" for {format_money(best.price)}, against {format_load(held.mean)}"
        f" for {format_money(current.price)} now"
    )
    return Plan(best.rate, Reason("CheaperPerWork", message))
