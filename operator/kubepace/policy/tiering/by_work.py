"""Buys the tier at which the rest of a phase of known size costs least."""

import math
from dataclasses import replace

from kubepace.api.amounts import format_money, format_rate
from kubepace.api.resource import Finding
from kubepace.policy.tiering.memory import Run, Throughput
from kubepace.policy.tiering.model import Offer, Phase, Situation
from kubepace.policy.tiering.plan import Plan, at_the_top, format_load, saturation
from kubepace.policy.tiering.throughput import estimate
from kubepace.policy.tiering.timing import period_end
from kubepace.policy.tiering.votes import Vote

# A smaller saving may be noise in the measurements, and following it would flap.
WORTHWHILE_SHARE = 0.97


def plan_by_work(
    situation: Situation, phase: Phase, run: Run, vote: Vote, now: float
) -> Plan | None:
    holding = situation.holding
    held = next(
        (each for each in run.throughputs if each.rate == holding.rate),
        Throughput(holding.rate, vote.level, 0, vote.at),
    )
    up = None
    if vote.is_saturated:
        up = _up(situation, run, vote, held, _bits_left(phase, run, len(situation.loads)), now)
        if up.at_once:
            return up
    # The mean lags behind a load that has just risen.
    return _down(situation, run, replace(held, mean=max(held.mean, vote.level))) or up


def _bits_left(phase: Phase, run: Run, workers: int) -> float:
    """For each worker."""
    done = phase.done or 0
    left = max((phase.total or 0) - done, 0)
    finished = done - (run.done_before or 0)
    # Until a task ends, those that are running are taken to need as much again as they have had.
    bits_a_task = run.moved / (finished if finished > 0 else workers)
    return left * bits_a_task / workers


def _price_of_a_bit(offer: Offer, run: Run, held: Throughput) -> float:
    return float(offer.price) / estimate(offer.rate, held, run.throughputs)


def _better_value(situation: Situation, run: Run, held: Throughput) -> list[Offer]:
    paid = _price_of_a_bit(Offer(held.rate, situation.holding.price), run, held)
    return [
        offer
        for offer in situation.offers
        if offer.rate != held.rate and _price_of_a_bit(offer, run, held) <= WORTHWHILE_SHARE * paid
    ]


def _up(
    situation: Situation, run: Run, vote: Vote, held: Throughput, bits: float, now: float
) -> Plan:
    holding = situation.holding
    if situation.offers[-1].rate <= holding.rate:
        return at_the_top(situation, vote)

    def periods(rate: int, paid_seconds: float = 0) -> int:
        seconds = bits / estimate(rate, held, run.throughputs) - paid_seconds
        return max(math.ceil(seconds / situation.period), 0)

    # Staying uses what is left of the paid period; a move forfeits it.
    staying = holding.price * periods(holding.rate, period_end(situation, now) - now)
    costs = {
        offer.rate: offer.price * max(periods(offer.rate), 1)
        for offer in _better_value(situation, run, held)
        if offer.rate > holding.rate
    }
    best = min(costs, key=lambda rate: (costs[rate], -rate), default=None)
    seen = f"{saturation(situation, vote)}; the rest of the phase costs about"
    seen += f" {format_money(staying)} a worker here"
    if best is None or costs[best] >= staying:
        message = f"{seen}, and no less at a faster tier"
        return Plan(holding.rate, Finding("UpgradeNotCheaper", message))
    message = f"{seen}, and {format_money(costs[best])} at {format_rate(best)}"
    return Plan(best, Finding("CheaperFaster", message), at_once=True)


def _down(situation: Situation, run: Run, held: Throughput) -> Plan | None:
    holding = situation.holding
    offers = list(situation.offers)
    if any(offer.rate == holding.rate for offer in offers):
        offers = [
            each for each in _better_value(situation, run, held) if each.price < holding.price
        ]
    if not offers:
        return None
    least = min(_price_of_a_bit(offer, run, held) for offer in offers)
    # Of tiers that cost about the same, the fastest finishes first.
    best = [
        each for each in offers if WORTHWHILE_SHARE * _price_of_a_bit(each, run, held) <= least
    ][-1]
    expected = estimate(best.rate, held, run.throughputs)
    message = (
        f"the work is cheapest at {format_rate(best.rate)}: about {format_load(expected)} a worker"
        f" for {format_money(best.price)}, against {format_load(held.mean)}"
        f" for {format_money(holding.price)} now"
    )
    return Plan(best.rate, Finding("CheaperPerWork", message))
