"""When a move has to be ordered so that it lands just before the paid period ends."""

import math

from kubepace.policy.tiering.model import Situation

LANDING_SECONDS = 1.0


def lead(period: float) -> float:
    """How long before the end of a period a step down is ordered."""
    return min(max(0.05 * period, 3.0), 60.0, period / 2)


def period_end(situation: Situation, now: float) -> float:
    """The end of the period that is running. Without workers none may be, and then it is now."""
    paid_until, period = situation.holding.paid_until, situation.period
    if now < paid_until:
        return paid_until
    if not situation.loads:
        return now
    return paid_until + (math.floor((now - paid_until) / period) + 1) * period


def order_time(situation: Situation, now: float) -> float:
    """When to order a move that forfeits nothing. It is not after `now` if the move is due."""
    end, period = period_end(situation, now), situation.period
    # An order that landed after the end would pay for one more period at the old price.
    if 0 < end - now < min(LANDING_SECONDS, lead(period) / 2):
        end += period
    return end - lead(period)
