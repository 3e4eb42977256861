"""Keeps a pool's bill, and shares its budget among its groups.

The bill is started periods x price x workers, kept as running totals of a fixed size. A purchase
dates from the second at which its first worker was confirmed. It starts a new period, and forfeits
the rest of the old one. A meter holds what its next period will cost, so periods that began while
the operator was away are billed as the group was last seen, and no edit reaches back.

Under a budget, each group keeps what it holds, and the first to ask gets what is left.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kubepace.api.bandwidthpool import BandwidthPoolSpec, BandwidthPoolStatus, GroupStatus, Meter
from kubepace.api.resource import Reason
from kubepace.api.units import format_money, format_rate, format_time
from kubepace.bandwidthpool.policy.snapshot import WorkerLimit
from kubepace.bandwidthpool.policy.tiering.model import Tier

# A purchase waits this long for the other workers, once the first is confirmed.
GRACE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class GroupBill:
    """One group's part of the bill, during one reconcile."""

    spec: BandwidthPoolSpec
    status: BandwidthPoolStatus
    group: GroupStatus
    limits: Sequence[WorkerLimit]
    now: float

    def update(self, affordable: Collection[Tier]) -> bool:
        """Bill all that is due. Return False while a purchase waits for more workers."""
        if rate := self._unbilled_rate(affordable):
            times = self._confirmation_times(rate)
            first, others = min(times), [each for each in self.limits if not each.confirms(rate)]
            accrue(self.status, self.group, first)
            is_awaited = any(each.confirms_separately and not each.obstacle for each in others)
            if is_awaited and self.now < first + GRACE_SECONDS:
                return False
            in_time = sum(at <= first + GRACE_SECONDS for at in times)
            self._buy(rate, first, in_time, [each.rate for each in others if each.rate])
        accrue(self.status, self.group, self.now)
        self._price_next_period()
        return True

    def _unbilled_rate(self, affordable: Collection[Tier]) -> int | None:
        """Find a tier that has taken effect and is not yet on the bill."""
        desired, held = self.group.desired_rate, self.group.rate
        if is_running(self.group.meter, self.now):
            is_change = desired != held and desired in _prices(self.spec, self.group)
            rates = [desired] if is_change else []
        else:
            # New workers meet an existing order before the budget has been asked about them.
            rates = [rate for rate in (desired, held) if any(t.rate == rate for t in affordable)]
        return next((r for r in rates if any(each.confirms(r) for each in self.limits)), None)

    def _confirmation_times(self, rate: int) -> list[int]:
        # An agent's clock may be off, and a period that is on the bill stays there.
        earliest, meter, now = self.group.ordered_at or 0, self.group.meter, int(self.now)
        if meter:
            billed = meter.paid_from if is_running(meter, now) else meter.paid_until
            earliest = max(earliest, billed)
        confirmed = (each for each in self.limits if each.confirms(rate))
        return [min(int(max(each.since, earliest)), now) for each in confirmed]

    def _buy(self, rate: int, at: int, workers: int, other_rates: Sequence[int]) -> None:
        group, prices = self.group, _prices(self.spec, self.group)
        price = prices[rate]
        rest = sum((prices.get(each, price) for each in other_rates), Decimal(0))
        charge = price * workers + rest
        group.rate, group.price, group.purchased_at = rate, price, at
        group.meter = self._new_meter(at, charge)
        group.cost += charge
        self.status.cost += charge
        self._keep_top_meter_running(workers + len(other_rates), at)
        others = f" + {format_money(rest)} for workers still at another tier" if other_rates else ""
        message = (
            f"{group.name}: bought {format_rate(rate)} at {format_time(at)}:"
            f" {workers} x {format_money(price)}{others} = {format_money(charge)} a period"
        )
        self.status.record(Reason("Purchased", message), self.now)

    def _price_next_period(self) -> None:
        group, prices = self.group, _prices(self.spec, self.group)
        if group.rate is None:
            return
        group.price = prices[group.rate]
        # A worker that a change has not reached pays for the tier that it still has.
        charges = [prices.get(each.rate, group.price) for each in self.limits if each.rate]
        if is_running(group.meter, self.now):
            self._keep_top_meter_running(len(charges), int(self.now))
        renewals = sum(charges, Decimal(0)), self.spec.top_tier.price * len(charges)
        for meter, renewal in zip((group.meter, group.top_meter), renewals, strict=True):
            if meter and is_running(meter, self.now):
                meter.renewal = renewal if charges else None
                meter.period_seconds = int(self.spec.billing_period)

    def _keep_top_meter_running(self, workers: int, at: int) -> None:
        if workers and not is_running(self.group.top_meter, at):
            charge = self.spec.top_tier.price * workers
            self.group.top_meter = self._new_meter(at, charge)
            self.status.top_tier_cost += charge

    def _new_meter(self, at: int, charge: Decimal) -> Meter:
        period = int(self.spec.billing_period)
        return Meter(paid_from=at, paid_until=at + period, period_seconds=period, renewal=charge)


def is_running(meter: Meter | None, now: float) -> bool:
    """Tell whether a meter runs. It stops at the end of a period that leaves it no worker."""
    return meter is not None and (meter.renewal is not None or int(now) <= meter.paid_until)


def accrue(status: BandwidthPoolStatus, group: GroupStatus, until: float) -> None:
    """Bill every period that has begun by this time."""
    charge = _advance(group.meter, int(until))
    group.cost += charge
    status.cost += charge
    status.top_tier_cost += _advance(group.top_meter, int(until))


def _advance(meter: Meter | None, until: int) -> Decimal:
    if meter is None or meter.renewal is None or until <= meter.paid_until:
        return Decimal(0)
    started = -((int(meter.paid_until) - until) // meter.period_seconds)
    meter.paid_until += started * meter.period_seconds
    meter.paid_from = meter.paid_until - meter.period_seconds
    return started * meter.renewal


def _prices(spec: BandwidthPoolSpec, group: GroupStatus) -> dict[int, Decimal]:
    """Map rates to prices. A tier that was edited away keeps its last price while it is held."""
    held = {group.rate: group.price} if group.rate and group.price is not None else {}
    return held | {tier.rate: tier.price for tier in spec.tiers}


def initial_rate(spec: BandwidthPoolSpec) -> int:
    return spec.initial_rate or spec.top_tier.rate


def affordable_tiers(
    spec: BandwidthPoolSpec, status: BandwidthPoolStatus, workers: Mapping[str, int], name: str
) -> tuple[Tier, ...]:
    """List the tiers that a group may buy, by rising rate. The cheapest is always among them."""
    tiers = sorted((Tier(tier.rate, tier.price) for tier in spec.tiers), key=lambda t: t.rate)
    if spec.budget is None:
        return tuple(tiers)
    counts = {**workers, name: max(workers[name], 1)}
    committed = {group.name: _committed_price(spec, group) for group in status.groups}
    prices = {tier.price for tier in tiers}
    least = max(_fit(committed, counts, prices, spec.budget)[name], min(prices))
    # Another group's excess is still being paid for, until its period ends.
    left = spec.budget - sum(counts[n] * price for n, price in committed.items() if n != name)
    return tuple(tier for tier in tiers if tier.price <= least or tier.price * counts[name] <= left)


def _committed_price(spec: BandwidthPoolSpec, group: GroupStatus) -> Decimal:
    prices = _prices(spec, group)
    if group.rate is None:
        return prices.get(group.shadow.rate if group.shadow else 0, prices[initial_rate(spec)])
    return max(prices[group.rate], prices.get(group.desired_rate or 0, Decimal(0)))


def _fit(
    committed: dict[str, Decimal], workers: dict[str, int], prices: set[Decimal], budget: Decimal
) -> dict[str, Decimal]:
    """Lower the dearest group a tier at a time, the youngest among equals, until all fit."""
    levels = dict(committed)
    while sum(workers[name] * level for name, level in levels.items()) > budget:
        lowerable = [n for n in reversed(levels) if workers[n] and levels[n] > min(prices)]
        if not lowerable:
            break
        dearest = max(lowerable, key=levels.__getitem__)
        levels[dearest] = max(price for price in prices if price < levels[dearest])
    return levels
