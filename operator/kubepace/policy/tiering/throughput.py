"""Measures how fast a phase's work goes at each tier, and estimates it for the others."""

from collections.abc import Sequence

from kubepace.policy.tiering.memory import Throughput
from kubepace.policy.tiering.model import SATURATED_SHARE, Situation
from kubepace.policy.tiering.votes import Vote

MAX_MEASURED_TIERS = 8
MIN_MEAN_SECONDS = 60.0
# Trying a tier again costs a period there, so it waits until this many times that was spent.
SPEND_BEFORE_RETRY = 40
PLAUSIBLE_SHARE = 0.8


def with_measurement(
    known: Sequence[Throughput], vote: Vote, seconds: float, situation: Situation
) -> tuple[Throughput, ...]:
    holding = situation.holding
    mean, weight = vote.level, seconds
    for old in known:
        if old.rate == holding.rate and old.at >= holding.since and old.seconds:
            horizon = max(situation.period, MIN_MEAN_SECONDS, seconds)
            weight = min(old.seconds + seconds, horizon)
            mean = old.mean + (vote.level - old.mean) * seconds / weight
    new = Throughput(holding.rate, round(mean), round(weight, 3), vote.at)
    others = (old for old in known if old.rate != new.rate and _still_holds(old, new, situation))
    return (*others, new)[-MAX_MEASURED_TIERS:]


def _still_holds(old: Throughput, new: Throughput, situation: Situation) -> bool:
    if old.rate > new.rate and _demand_has_changed(old, new):
        return False
    if old.rate < new.rate and not _demand_has_changed(new, old):
        return True
    held = float(situation.holding.price)
    price = next((float(offer.price) for offer in situation.offers if offer.rate == old.rate), 0)
    spent = (new.at - old.at) / situation.period * held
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
