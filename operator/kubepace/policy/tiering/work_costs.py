"""What a bit, and the rest of a phase, cost at each tier."""

import math
from decimal import Decimal

from kubepace.policy.tiering.memory import Run, Throughput
from kubepace.policy.tiering.model import Offer, Phase, Situation
from kubepace.policy.tiering.throughput import estimate
from kubepace.policy.tiering.timing import period_end

# A smaller saving may be noise in the measurements, and following it would flap.
WORTHWHILE_SHARE = 0.97


def bits_left(phase: Phase, run: Run, workers: int) -> float:
    """For each worker."""
    done = phase.done or 0
    left = max((phase.total or 0) - done, 0)
    finished = done - (run.done_before or 0)
    # Until a task ends, those that are running are taken to need as much again as they have had.
    bits_a_task = run.moved / (finished if finished > 0 else workers)
    return left * bits_a_task / workers


def price_of_a_bit(offer: Offer, run: Run, held: Throughput) -> float:
    return float(offer.price) / estimate(offer.rate, held, run.throughputs)


def better_value(situation: Situation, run: Run, held: Throughput) -> list[Offer]:
    paid = price_of_a_bit(Offer(held.rate, situation.holding.price), run, held)
    return [
        offer
        for offer in situation.offers
        if offer.rate != held.rate and price_of_a_bit(offer, run, held) <= WORTHWHILE_SHARE * paid
    ]


def remaining_costs(
    situation: Situation, run: Run, held: Throughput, bits: float, now: float
) -> tuple[Decimal, dict[Offer, Decimal]]:
    """What the rest costs a worker here, and at each faster tier where that is less."""

    def periods(rate: int, paid_seconds: float = 0) -> int:
        seconds = bits / estimate(rate, held, run.throughputs) - paid_seconds
        return max(math.ceil(seconds / situation.period), 0)

    # Staying uses what is left of the paid period; a move forfeits it.
    staying = situation.holding.price * periods(held.rate, period_end(situation, now) - now)
    faster = (offer for offer in better_value(situation, run, held) if offer.rate > held.rate)
    costs = {offer: offer.price * max(periods(offer.rate), 1) for offer in faster}
    return staying, {offer: cost for offer, cost in costs.items() if cost < staying}
