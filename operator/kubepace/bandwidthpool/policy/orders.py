"""Asks the tiering policy, and turns its choice into an order or a recommendation."""

import math
from dataclasses import dataclass

from kubepace.api.bandwidthpool import (
    BandwidthPoolSpec,
    BandwidthPoolStatus,
    GroupStatus,
    Scheduled,
    Shadow,
)
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate, format_time
from kubepace.bandwidthpool.policy.billing import GRACE_SECONDS, initial_rate, is_running
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.bandwidthpool.policy.tiering.model import (
    Choice,
    CurrentTier,
    Load,
    Phase,
    Tier,
    TieringInput,
    lead_time,
)


@dataclass(frozen=True, slots=True)
class Market:
    """One group's side of a choice."""

    spec: BandwidthPoolSpec
    tiers: tuple[Tier, ...]
    loads: tuple[Load | None, ...]
    phase: Phase | None

    def offer_of(self, rate: int | None) -> Tier | None:
        return next((offer for offer in self.tiers if offer.rate == rate), None)

    def nearest(self, rate: int) -> Tier:
        return next((offer for offer in self.tiers if offer.rate >= rate), self.tiers[-1])

    def ask(self, group: GroupStatus, current: CurrentTier, now: float) -> Choice:
        spec = self.spec
        inputs = TieringInput(
            self.tiers,
            spec.billing_period,
            spec.strategy,
            spec.quorum_percent,
            current,
            self.loads,
            self.phase,
        )
        choice = choose_tier(inputs, group.memory, now)
        group.memory = choice.memory
        return choice


def _holding(group: GroupStatus) -> CurrentTier | None:
    if not (group.rate and group.meter and group.purchased_at) or group.price is None:
        return None
    return CurrentTier(group.rate, group.price, group.purchased_at, group.meter.paid_until)


def steer(market: Market, status: BandwidthPoolStatus, group: GroupStatus, now: float) -> None:
    group.recommended_rate = group.shadow = None
    current = _holding(group)
    if current is None:
        _place(status, group, *_first_order(market), now)
    elif not (market.loads and is_running(group.meter, now)):
        # A gap between two pods ends no phase: the next ones start where these left off.
        rate = market.nearest(group.desired_rate or current.rate).rate
        group.scheduled = None
        _place(status, group, rate, Reason("NotOnOffer", "the tiers or the budget ask for it"), now)
    elif not _is_under_way(market, group, now):
        choice = market.ask(group, current, now)
        _note(status, group, choice, current, now)
        why = choice.why if choice.rate != current.rate else None
        withdrawn = Reason("Withdrawn", "the change was not enforced while it was called for")
        _place(status, group, choice.rate, why or withdrawn, now)


def recommend(market: Market, status: BandwidthPoolStatus, group: GroupStatus, now: float) -> None:
    group.scheduled = None
    current = _holding(group) or _shadow_holding(market, group, now)
    if not market.loads:
        group.recommended_rate = group.recommended_rate or current.rate
        return
    choice = market.ask(group, current, now)
    if group.shadow and choice.rate != group.shadow.rate:
        group.shadow = Shadow(rate=choice.rate, since=int(now))
    rate = choice.scheduled.rate if choice.scheduled else choice.rate
    if rate != group.recommended_rate and choice.why:
        message = f"{group.name}: would hold {format_rate(rate)}: {choice.why.message}"
        status.record(Reason("Recommended", message), now)
    group.recommended_rate = rate


def _first_order(market: Market) -> tuple[int, Reason]:
    wanted = initial_rate(market.spec)
    if not market.offer_of(wanted):
        below = [offer for offer in market.tiers if offer.rate < wanted] or market.tiers[:1]
        return below[-1].rate, Reason("Started", "the budget allows no more to start with")
    cause = "initialRate names it" if market.spec.initial_rate else "a group starts at the top"
    return wanted, Reason("Started", cause)


def _shadow_holding(market: Market, group: GroupStatus, now: float) -> CurrentTier:
    """Plays the purchases that are not made, so that the policy sees what it would have seen."""
    offer = market.offer_of(group.shadow.rate if group.shadow else None)
    if not (offer and group.shadow):
        offer = market.nearest(_first_order(market)[0])
        group.shadow = Shadow(rate=offer.rate, since=int(now))
    since, period = group.shadow.since, market.spec.billing_period
    paid_until = since + max(math.ceil((now - since) / period), 1) * period
    return CurrentTier(offer.rate, offer.price, since, paid_until)


def _is_under_way(market: Market, group: GroupStatus, now: float) -> bool:
    """An order gets time to be confirmed, or a slow agent would flap and never arrive."""
    offer, meter, ordered_at = market.offer_of(group.desired_rate), group.meter, group.ordered_at
    if not (offer and meter and ordered_at and group.rate) or group.retry:
        return False
    if offer.rate >= group.rate:
        # The first workers at a faster tier already look unsaturated.
        return offer.rate > group.rate and now < ordered_at + GRACE_SECONDS
    # Until its period ends, saturation may still call a step down off.
    is_late = meter.paid_from > ordered_at or now >= meter.paid_until
    return is_late and now < ordered_at + lead_time(market.spec.billing_period) + GRACE_SECONDS


def _place(
    status: BandwidthPoolStatus, group: GroupStatus, rate: int, why: Reason, now: float
) -> None:
    if rate == group.desired_rate:
        return
    before = f"{format_rate(group.desired_rate)} to " if group.desired_rate else ""
    message = f"{group.name}: {before}{format_rate(rate)}: {why.message}"
    status.record(Reason(why.reason, message), now)
    group.desired_rate, group.ordered_at, group.retry = rate, int(now), None


def _note(
    status: BandwidthPoolStatus,
    group: GroupStatus,
    choice: Choice,
    current: CurrentTier,
    now: float,
) -> None:
    """Records a schedule, its end, or a cause for staying, each once."""
    old, move, why = group.scheduled, choice.scheduled, choice.why
    group.scheduled = Scheduled(rate=move.rate, at=move.at) if move else None
    last_cause, group.cause = group.cause, why.reason if why else None
    if choice.rate != current.rate:
        return
    cause = f": {why.message}" if why else ""
    if move and (not old or old.rate != move.rate):
        plan = f"{group.name}: {format_rate(move.rate)} at {format_time(move.at)}{cause}"
        status.record(Reason("Scheduled", plan), now)
    elif old and not move:
        cause = cause or ": the samples no longer call for it"
        message = f"{group.name}: the move to {format_rate(old.rate)} is off{cause}"
        status.record(Reason("Cancelled", message), now)
    elif why and why.reason != last_cause and not move:
        message = f"{group.name}: stays at {format_rate(current.rate)}{cause}"
        status.record(Reason(why.reason, message), now)
