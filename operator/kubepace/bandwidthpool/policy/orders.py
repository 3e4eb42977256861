"""Turns the tiering policy's choice for a group into an order or a recommendation.

A change is ordered (`desiredRate`), then confirmed, and only then bought (`rate`). An order that
is no longer called for before anything confirms it is withdrawn. A pool that only recommends plays
its purchases in `shadow`, so that the policy sees what it would have seen.
"""

import math
from dataclasses import dataclass

from kubepace.api import bandwidthpool as api
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate, format_time
from kubepace.bandwidthpool.policy.billing import GRACE_SECONDS, initial_rate, is_running
from kubepace.bandwidthpool.policy.tiering import model
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier

_WITHDRAWN = Reason("Withdrawn", "the change was not confirmed in time, or is not needed")


@dataclass(frozen=True, slots=True)
class GroupOrders:
    """One group's orders, during one reconcile. `tiers` are those that it can afford."""

    spec: api.BandwidthPoolSpec
    status: api.BandwidthPoolStatus
    group: api.GroupStatus
    tiers: tuple[model.Tier, ...]
    loads: tuple[model.Load | None, ...]
    phase: model.Phase | None
    now: float

    def order(self) -> None:
        group, current = self.group, self._paid_tier()
        group.recommended_rate = group.shadow = None
        if current is None:
            self._place(*self._first_order())
        elif not (self.loads and is_running(group.meter, self.now)):
            # A gap between two pods ends no phase: the next ones start where these left off.
            rate, group.scheduled = self._nearest(group.desired_rate or current.rate).rate, None
            self._place(rate, Reason("NotOnOffer", "the tiers or the budget no longer allow it"))
        elif not self._awaits_confirmation():
            choice = self._choose(current)
            self._record_plan(choice, current.rate)
            why = choice.why if choice.rate != current.rate else None
            self._place(choice.rate, why or _WITHDRAWN)

    def recommend(self) -> None:
        group, current = self.group, self._paid_tier() or self._shadow_tier()
        group.scheduled = None
        if not self.loads:
            group.recommended_rate = group.recommended_rate or current.rate
            return
        choice = self._choose(current)
        if group.shadow and choice.rate != group.shadow.rate:
            group.shadow = api.Shadow(rate=choice.rate, since=int(self.now))
        rate = choice.scheduled.rate if choice.scheduled else choice.rate
        if rate != group.recommended_rate and choice.why:
            self._record("Recommended", f"would hold {format_rate(rate)}: {choice.why.message}")
        group.recommended_rate = rate

    def _choose(self, current: model.CurrentTier) -> model.Choice:
        settings = self.spec.billing_period, self.spec.strategy, self.spec.quorum_percent
        inputs = model.TieringInput(self.tiers, *settings, current, self.loads, self.phase)
        choice = choose_tier(inputs, self.group.memory, self.now)
        self.group.memory = choice.memory
        return choice

    def _is_affordable(self, rate: int | None) -> bool:
        return any(tier.rate == rate for tier in self.tiers)

    def _nearest(self, rate: int) -> model.Tier:
        return next((tier for tier in self.tiers if tier.rate >= rate), self.tiers[-1])

    def _paid_tier(self) -> model.CurrentTier | None:
        group, meter = self.group, self.group.meter
        if not (group.rate and meter and group.purchased_at) or group.price is None:
            return None
        return model.CurrentTier(group.rate, group.price, group.purchased_at, meter.paid_until)

    def _shadow_tier(self) -> model.CurrentTier:
        group, period = self.group, self.spec.billing_period
        if not (group.shadow and self._is_affordable(group.shadow.rate)):
            group.shadow = api.Shadow(rate=self._first_order()[0], since=int(self.now))
        tier, since = self._nearest(group.shadow.rate), group.shadow.since
        paid_until = since + max(math.ceil((self.now - since) / period), 1) * period
        return model.CurrentTier(tier.rate, tier.price, since, paid_until)

    def _first_order(self) -> tuple[int, Reason]:
        wanted = initial_rate(self.spec)
        if not self._is_affordable(wanted):
            below = [tier for tier in self.tiers if tier.rate < wanted] or self.tiers[:1]
            return below[-1].rate, Reason("Started", "the budget allows no more to start with")
        cause = "spec.initialRate" if self.spec.initial_rate else "the top tier"
        return wanted, Reason("Started", f"a group starts at {cause}")

    def _awaits_confirmation(self) -> bool:
        """Give an order time to be confirmed, or a slow agent would flap and never arrive."""
        group, meter, desired = self.group, self.group.meter, self.group.desired_rate
        if group.retry or not self._is_affordable(desired):
            return False
        if not (desired and meter and group.ordered_at and group.rate):
            return False
        waited = self.now - group.ordered_at
        if desired >= group.rate:
            # The first workers at a faster tier already look unsaturated.
            return desired > group.rate and waited < GRACE_SECONDS
        # Until its period ends, saturation may still call a step down off.
        is_late = meter.paid_from > group.ordered_at or self.now >= meter.paid_until
        return is_late and waited < model.lead_time(self.spec.billing_period) + GRACE_SECONDS

    def _place(self, rate: int, why: Reason) -> None:
        group = self.group
        if rate != group.desired_rate:
            before = f"{format_rate(group.desired_rate)} to " if group.desired_rate else ""
            self._record(why.reason, f"{before}{format_rate(rate)}: {why.message}")
            group.desired_rate, group.ordered_at, group.retry = rate, int(self.now), None

    def _record_plan(self, choice: model.Choice, held: int) -> None:
        """Record a scheduled move, its cancellation, or a cause for staying, each once."""
        group, old, move, why = self.group, self.group.scheduled, choice.scheduled, choice.why
        group.scheduled = api.Scheduled(rate=move.rate, at=move.at) if move else None
        last_cause, group.cause = group.cause, why.reason if why else None
        if choice.rate != held:
            return
        cause = f": {why.message}" if why else ""
        if move and (not old or old.rate != move.rate):
            when = format_time(move.at)
            self._record("Scheduled", f"will move to {format_rate(move.rate)} at {when}{cause}")
        elif old and not move:
            cause = cause or ": the samples no longer call for it"
            self._record("Cancelled", f"the move to {format_rate(old.rate)} is cancelled{cause}")
        elif why and why.reason != last_cause and not move:
            self._record(why.reason, f"stays at {format_rate(held)}{cause}")

    def _record(self, reason: str, message: str) -> None:
        self.status.record(Reason(reason, f"{self.group.name}: {message}"), self.now)
