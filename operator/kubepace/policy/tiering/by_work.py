"""Buys the tier at which the rest of a phase of known size costs least."""

from dataclasses import replace
from decimal import Decimal

from kubepace.api.amounts import format_money, format_rate
from kubepace.api.resource import Finding
from kubepace.policy.tiering.memory import Run, Throughput
from kubepace.policy.tiering.model import Phase, Situation
from kubepace.policy.tiering.plan import Plan, at_the_top, format_load, saturation
from kubepace.policy.tiering.throughput import estimate
from kubepace.policy.tiering.votes import Vote
from kubepace.policy.tiering.work_costs import (
    WORTHWHILE_SHARE,
    better_value,
    bits_left,
    price_of_a_bit,
    remaining_costs,
)

TRIALS_IN_THE_REST = 20


def plan_by_work(
    situation: Situation, phase: Phase, run: Run, vote: Vote, now: float
) -> Plan | None:
    holding = situation.holding
    held = next(
        (each for each in run.throughputs if each.rate == holding.rate),
        Throughput(holding.rate, vote.level, 0, vote.at),
    )
    # The mean lags behind a load that has just risen.
    risen = replace(held, mean=max(held.mean, vote.level))
    bits = bits_left(phase, run, len(situation.loads))
    if not vote.is_saturated:
        return _back_up(situation, run, risen, bits, now) or _down(situation, run, risen)
    up = _up(situation, run, vote, held, bits, now)
    return up if up.at_once else _down(situation, run, risen) or up


def _up(
    situation: Situation, run: Run, vote: Vote, held: Throughput, bits: float, now: float
) -> Plan:
    if situation.offers[-1].rate <= held.rate:
        return at_the_top(situation, vote)
    staying, costs = remaining_costs(situation, run, held, bits, now)
    seen = f"{saturation(situation, vote)}; {_rest(staying)}"
    if not costs:
        return Plan(
            held.rate, Finding("UpgradeNotCheaper", f"{seen}, and no less at a faster tier")
        )
    # The demand may not fill a faster tier, so a costly one is tried only after a cheaper one.
    affordable = max(staying / TRIALS_IN_THE_REST, min(offer.price for offer in costs))
    best = min((offer for offer in costs if offer.price <= affordable), key=costs.__getitem__)
    message = f"{seen}, and {format_money(costs[best])} at {format_rate(best.rate)}"
    return Plan(best.rate, Finding("CheaperFaster", message), at_once=True)


def _back_up(
    situation: Situation, run: Run, held: Throughput, bits: float, now: float
) -> Plan | None:
    """A slow link also holds back tasks that never fill it, as a faster tier may have shown."""
    staying, costs = remaining_costs(situation, run, held, bits, now)
    measured = {each.rate for each in run.throughputs}
    tried = (offer for offer in costs if offer.rate in measured)
    best = min(tried, key=costs.__getitem__, default=None)
    if best is None:
        return None
    message = f"{_rest(staying)}, and {format_money(costs[best])} at {format_rate(best.rate)}"
    return Plan(best.rate, Finding("CheaperFaster", message))


def _rest(staying: Decimal) -> str:
    return f"the rest of the phase costs about {format_money(staying)} a worker here"


def _down(situation: Situation, run: Run, held: Throughput) -> Plan | None:
    holding = situation.holding
    offers = list(situation.offers)
    if situation.is_on_offer(holding.rate):
        offers = [each for each in better_value(situation, run, held) if each.price < holding.price]
    if not offers:
        return None
    least = min(price_of_a_bit(offer, run, held) for offer in offers)
    # Of tiers that cost about the same, the fastest finishes first.
    best = [each for each in offers if WORTHWHILE_SHARE * price_of_a_bit(each, run, held) <= least][
        -1
    ]
    expected = estimate(best.rate, held, run.throughputs)
    message = (
        f"the work is cheapest at {format_rate(best.rate)}: about {format_load(expected)} a worker"
        f" for {format_money(best.price)}, against {format_load(held.mean)}"
        f" for {format_money(holding.price)} now"
    )
    return Plan(best.rate, Finding("CheaperPerWork", message))
