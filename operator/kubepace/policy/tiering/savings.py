"""Counts what thrift has saved a worker, so that early upgrades spend no more than that."""

from dataclasses import replace

from kubepace.policy.tiering.headroom import cheapest
from kubepace.policy.tiering.memory import MAX_AMOUNT, Run
from kubepace.policy.tiering.model import Situation
from kubepace.policy.tiering.votes import Vote

# A more cautious rule would not have stepped down to a tier that the load fills this far.
TIGHT_SHARE = 0.8
# A long calm must not pay for a long run of bets.
MAX_SAVED_PERIODS = 20


def with_tight_fit(run: Run, vote: Vote, situation: Situation) -> Run:
    """A step down to a tight fit saves the price of the next tier for as long as it stays tight."""
    holding = situation.holding
    is_tight = run.is_tight
    if run.held != holding.rate:
        is_tight = holding.rate < (run.held or 0) and run.level >= TIGHT_SHARE * holding.rate
    run = replace(run, is_tight=is_tight and vote.level >= TIGHT_SHARE * holding.rate)
    roomier = cheapest(offer for offer in situation.offers if offer.rate > holding.rate)
    if not run.is_tight or vote.is_saturated or roomier is None:
        return run
    periods = (vote.at - max(vote.since, run.seen)) / situation.period
    return with_saving(run, periods * max(float(roomier.price - holding.price), 0), situation)


def with_saving(run: Run, amount: float, situation: Situation) -> Run:
    """A negative amount is spent."""
    most = min(MAX_SAVED_PERIODS * float(max(o.price for o in situation.offers)), MAX_AMOUNT)
    return replace(run, saved=max(min(run.saved + amount, most), -most))
