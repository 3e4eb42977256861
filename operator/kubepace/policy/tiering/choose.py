"""The tier that one group should hold now, and the move that is due at the period's end."""

from kubepace.api.amounts import format_rate
from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Finding
from kubepace.policy.tiering.by_demand import plan_by_demand
from kubepace.policy.tiering.by_work import plan_by_work
from kubepace.policy.tiering.headroom import cheapest
from kubepace.policy.tiering.learn import learn
from kubepace.policy.tiering.memory import NOTES, Memory, Order, Run
from kubepace.policy.tiering.model import Choice, Move, Situation
from kubepace.policy.tiering.phases import enter_phase
from kubepace.policy.tiering.plan import Plan
from kubepace.policy.tiering.savings import with_saving
from kubepace.policy.tiering.timing import order_time, period_end
from kubepace.policy.tiering.votes import Vote, count_votes

# An upgrade that has not landed by then is decided anew.
UPGRADE_PATIENCE_SECONDS = 30.0


def choose(situation: Situation, memory: Json, now: float) -> Choice:
    known, holding = NOTES.load(memory), situation.holding
    run, past = enter_phase(known, situation.phase, now)
    vote = count_votes(situation, run.began)
    run = learn(run, vote, situation)
    plan = _plan(situation, run, vote, now)
    order = _standing(known.order, situation, vote, plan, now)
    scheduled = None
    if order is None and plan and plan.rate != holding.rate:
        due = order_time(situation, now)
        if plan.at_once or due <= now:
            order = _order(plan, situation, vote, now)
            run = with_saving(run, plan.saves, situation)
        else:
            scheduled = Move(plan.rate, due)
    stored = NOTES.dump(Memory(run, past, order))
    if order:
        return Choice(order.rate, stored, Finding(order.reason, order.message))
    return Choice(holding.rate, stored, plan.why if plan else None, scheduled)


def _plan(situation: Situation, run: Run, vote: Vote | None, now: float) -> Plan | None:
    phase = situation.phase
    if situation.strategy is Strategy.COST and phase and phase.total:
        plan = plan_by_work(situation, phase, run, vote, now) if vote else None
    else:
        plan = plan_by_demand(situation, run, vote)
    if situation.is_on_offer(situation.holding.rate) or (plan and plan.at_once):
        return plan
    return _replacement(situation, plan)


def _replacement(situation: Situation, plan: Plan | None) -> Plan:
    held, offers = situation.holding.rate, situation.offers
    gone = f"{format_rate(held)} is no longer on offer"
    if plan and plan.rate != held:
        return Plan(plan.rate, Finding("NotOnOffer", f"{gone}; {plan.why.message}"))
    best = cheapest(offer for offer in offers if offer.rate > held) or offers[-1]
    return Plan(best.rate, Finding("NotOnOffer", f"{gone}; {format_rate(best.rate)} replaces it"))


def _order(plan: Plan, situation: Situation, vote: Vote | None, now: float) -> Order:
    holding = situation.holding
    # A step down that was chosen in spite of saturation, or that is forced, is not undone by it.
    yields = (
        plan.rate < holding.rate
        and not (vote and vote.is_saturated)
        and situation.is_on_offer(holding.rate)
    )
    until = now + UPGRADE_PATIENCE_SECONDS if plan.at_once else period_end(situation, now)
    replaces = (holding.rate, holding.since)
    return Order(plan.rate, replaces, until, plan.why.reason, plan.why.message, yields)


def _standing(
    order: Order | None, situation: Situation, vote: Vote | None, plan: Plan | None, now: float
) -> Order | None:
    holding = situation.holding
    if order is None or order.replaces != (holding.rate, holding.since) or now >= order.until:
        return None
    is_cancelled = order.yields_to_saturation and vote and vote.is_saturated
    is_overtaken = plan and plan.at_once and order.rate < holding.rate
    if is_cancelled or is_overtaken or not situation.is_on_offer(order.rate):
        return None
    return order
