"""Buys a tier that carries the traffic: `Performance` always, and `Cost` if it is endless."""

from kubepace.api.amounts import format_rate
from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.api.resource import Finding
from kubepace.policy.tiering.headroom import (
    cheapest_with_headroom,
    peak_since,
    recent_peak,
    safe_offers,
)
from kubepace.policy.tiering.memory import Run
from kubepace.policy.tiering.model import SATURATED_SHARE, Offer, Situation
from kubepace.policy.tiering.phases import expected_level
from kubepace.policy.tiering.plan import Plan, at_the_top, format_load, saturation
from kubepace.policy.tiering.surges import is_worth_a_bet
from kubepace.policy.tiering.votes import Vote

# Under `Cost`, a burst of seconds must not forfeit a period of days.
LASTING_SHARE_OF_PERIOD = 0.05
# A period bought early also ends early, often before the burst does. `Cost` makes up for that
# by buying less; `Performance` has to set it aside.
PERIODS_STAKED_AT_THE_TOP = 2


def plan_by_demand(situation: Situation, run: Run, vote: Vote | None) -> Plan | None:
    if vote is None:
        return _as_last_time(situation, run)
    if vote.is_saturated:
        return _up(situation, run, vote)
    if early := _up_early(situation, run, vote):
        return early
    holding = situation.holding
    peak = recent_peak(run, vote, situation.period)
    best = cheapest_with_headroom(safe_offers(situation, run, peak), peak)
    if situation.is_on_offer(holding.rate) and (
        best.rate == holding.rate or best.price >= holding.price
    ):
        return None
    message = (
        f"the load has lately peaked at {format_load(peak)},"
        f" and {format_rate(best.rate)} is the cheapest tier for that"
    )
    return Plan(best.rate, Finding("Underused", message))


def _up(situation: Situation, run: Run, vote: Vote) -> Plan:
    holding, seen = situation.holding, saturation(situation, vote)
    faster = _faster(situation)
    if not faster:
        return at_the_top(situation, vote)
    if situation.strategy is Strategy.PERFORMANCE:
        return Plan(situation.offers[-1].rate, Finding("Saturated", seen), at_once=True)
    since = vote.since if run.saturated_since is None else run.saturated_since
    if vote.at - since < LASTING_SHARE_OF_PERIOD * situation.period:
        message = f"{seen}, but not yet for {LASTING_SHARE_OF_PERIOD:.0%} of a period"
        return Plan(holding.rate, Finding("BriefSaturation", message))
    # Climbing tier by tier forfeits a period at each, so it goes as far as earlier bursts did.
    peak = peak_since(run, 0)
    step = cheapest_with_headroom(faster, peak)
    message = (
        f"{seen}, and {format_rate(step.rate)} is the cheapest faster tier"
        f" for a load that has reached {format_load(peak)}"
    )
    under_the_top = max(float(faster[-1].price - step.price), 0)
    return Plan(step.rate, Finding("Saturated", message), at_once=True, saves=under_the_top)


def _up_early(situation: Situation, run: Run, vote: Vote) -> Plan | None:
    rate, faster = situation.holding.rate, _faster(situation)
    # It gains one sample's time, which is not worth forfeiting a far longer period.
    gains_enough = vote.at - vote.since >= LASTING_SHARE_OF_PERIOD * situation.period
    if not (faster and gains_enough and is_worth_a_bet(run, rate)):
        return None
    step, periods = faster[-1], PERIODS_STAKED_AT_THE_TOP
    if situation.strategy is Strategy.COST:
        step, periods = cheapest_with_headroom(faster, peak_since(run, 0)), 1
    message = (
        f"the load has jumped to {format_load(vote.level)} of {format_rate(rate)},"
        " and the last such jump led to saturation"
    )
    stake = periods * float(step.price)
    return Plan(step.rate, Finding("Surge", message), at_once=True, saves=-stake)


def _faster(situation: Situation) -> list[Offer]:
    return [offer for offer in situation.offers if offer.rate > situation.holding.rate]


def _as_last_time(situation: Situation, run: Run) -> Plan | None:
    level, holding = expected_level(run), situation.holding
    if level is None or level < SATURATED_SHARE * holding.rate or not situation.loads:
        return None
    best = cheapest_with_headroom(situation.offers, level)
    if best.rate <= holding.rate:
        return None
    message = f"phase {run.name} reached {format_load(level)} last time"
    return Plan(best.rate, Finding("KnownPhase", message), at_once=True)
