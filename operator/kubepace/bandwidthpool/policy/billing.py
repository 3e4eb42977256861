"""MERGED: Keeps the bill: started periods x price x workers, as running totals of a fixed size.

A meter holds what its next period will cost. So periods that began while the operator was away are
billed as the group was last seen, and no edit or change of workers reaches back.

Shares a pool's budget: each group keeps what it holds, and the first to ask gets the rest.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kubepace.api.bandwidthpool import BandwidthPoolSpec, BandwidthPoolStatus, GroupStatus, Meter
from kubepace.api.resource import Reason
from kubepace.api.units import format_money, format_rate, format_time
from kubepace.bandwidthpool.policy.snapshot import WorkerLimit
from kubepace.bandwidthpool.policy.tiering.model import Tier

# How long a purchase waits for the other workers, once the first is confirmed.
GRACE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Landing:
    """A tier that has taken effect and is not yet on the bill."""

    rate: int
    at: int
    workers: int
    is_complete: bool
    unreached: tuple[int, ...]
    """The rate of each worker that still has another."""


def is_running(meter: Meter | None, now: float) -> bool:
    """A meter stops at the end of a period that leaves it no worker."""
    return meter is not None and (meter.renewal is not None or int(now) <= meter.paid_until)


def prices_of(spec: BandwidthPoolSpec, group: GroupStatus) -> dict[int, Decimal]:
    """A tier that was edited away keeps its last price for as long as it is held."""
    held = {group.rate: group.price} if group.rate and group.price is not None else {}
    return held | {tier.rate: tier.price for tier in spec.tiers}


def find_landing(
    spec: BandwidthPoolSpec,
    group: GroupStatus,
    standings: Sequence[WorkerLimit],
    offered: Collection[int],
    now: float,
) -> Landing | None:
    if is_running(group.meter, now):
        is_change = group.desired_rate != group.rate and group.desired_rate in prices_of(
            spec, group
        )
        rates = [group.desired_rate] if is_change else []
    else:
        # New workers meet a standing order before the budget has been asked about them.
        rates = [rate for rate in (group.desired_rate, group.rate) if rate in offered]
    for rate in rates:
        if rate and any(each.confirms(rate) for each in standings):
            return _landing(group, standings, rate, int(now))
    return None


def _landing(group: GroupStatus, standings: Sequence[WorkerLimit], rate: int, now: int) -> Landing:
    # An agent's clock may be off, and a period that is on the bill stays there.
    earliest, meter = group.ordered_at or 0, group.meter
    if meter:
        earliest = max(earliest, meter.paid_from if is_running(meter, now) else meter.paid_until)
    times = [min(int(max(each.since, earliest)), now) for each in standings if each.confirms(rate)]
    first = min(times)
    others = [each for each in standings if not each.confirms(rate)]
    is_awaited = any(each.answers_alone and not each.obstacle for each in others)
    in_time = sum(at <= first + GRACE_SECONDS for at in times)
    is_complete = not is_awaited or now >= first + GRACE_SECONDS
    return Landing(rate, first, in_time, is_complete, tuple(o.rate for o in others if o.rate))


def settle(
    spec: BandwidthPoolSpec,
    status: BandwidthPoolStatus,
    group: GroupStatus,
    standings: Sequence[WorkerLimit],
    landing: Landing | None,
    now: float,
) -> None:
    if landing:
        accrue(status, group, landing.at)
        if not landing.is_complete:
            return
        _buy(spec, status, group, landing, now)
    accrue(status, group, now)
    _price_the_next_period(spec, status, group, standings, now)


def accrue(status: BandwidthPoolStatus, group: GroupStatus, until: float) -> None:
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


def _start(spec: BandwidthPoolSpec, at: int, charge: Decimal) -> Meter:
    period = int(spec.billing_period)
    return Meter(paid_from=at, paid_until=at + period, period_seconds=period, renewal=charge)


def _buy(
    spec: BandwidthPoolSpec,
    status: BandwidthPoolStatus,
    group: GroupStatus,
    landing: Landing,
    now: float,
) -> None:
    prices = prices_of(spec, group)
    price = prices[landing.rate]
    rest = sum((prices.get(rate, price) for rate in landing.unreached), Decimal(0))
    charge, workers = price * landing.workers + rest, landing.workers + len(landing.unreached)
    group.rate, group.price, group.purchased_at = landing.rate, price, landing.at
    group.meter = _start(spec, landing.at, charge)
    group.cost += charge
    status.cost += charge
    _keep_top_meter_running(spec, status, group, workers, landing.at)
    others = f" + {format_money(rest)} for those not reached" if landing.unreached else ""
    message = (
        f"{group.name}: bought {format_rate(landing.rate)} at {format_time(landing.at)}:"
        f" {landing.workers} x {format_money(price)}{others} = {format_money(charge)} a period"
    )
    status.record(Reason("Purchased", message), now)


def _top_price(spec: BandwidthPoolSpec) -> Decimal:
    return max(spec.tiers, key=lambda tier: tier.rate).price


def _keep_top_meter_running(
    spec: BandwidthPoolSpec, status: BandwidthPoolStatus, group: GroupStatus, workers: int, at: int
) -> None:
    if workers and not is_running(group.top_meter, at):
        group.top_meter = _start(spec, at, _top_price(spec) * workers)
        status.top_tier_cost += _top_price(spec) * workers


def _price_the_next_period(
    spec: BandwidthPoolSpec,
    status: BandwidthPoolStatus,
    group: GroupStatus,
    standings: Sequence[WorkerLimit],
    now: float,
) -> None:
    if group.rate is None:
        return
    prices = prices_of(spec, group)
    group.price = prices[group.rate]
    # A worker that a change has not reached pays for the tier that it still has.
    charges = [prices.get(each.rate, group.price) for each in standings if each.rate]
    if is_running(group.meter, now):
        _keep_top_meter_running(spec, status, group, len(charges), int(now))
    renewals = sum(charges, Decimal(0)), _top_price(spec) * len(charges)
    for meter, renewal in zip((group.meter, group.top_meter), renewals, strict=True):
        if meter and is_running(meter, now):
            meter.renewal = renewal if charges else None
            meter.period_seconds = int(spec.billing_period)


def initial_rate(spec: BandwidthPoolSpec) -> int:
    return spec.initial_rate or max(tier.rate for tier in spec.tiers)


def least_cost(spec: BandwidthPoolSpec, workers: Mapping[str, int]) -> Decimal:
    return min(tier.price for tier in spec.tiers) * sum(workers.values())


def affordable_tiers(
    spec: BandwidthPoolSpec, status: BandwidthPoolStatus, workers: Mapping[str, int], name: str
) -> tuple[Tier, ...]:
    """By rising rate. The cheapest tier is always among them, since no tier at all is no option."""
    tiers = sorted((Tier(tier.rate, tier.price) for tier in spec.tiers), key=lambda o: o.rate)
    if spec.budget is None:
        return tuple(tiers)
    counts = {**workers, name: max(workers[name], 1)}
    committed = {group.name: _committed_price(spec, group) for group in status.groups}
    allowed = _fit(spec, committed, counts, spec.budget)
    # Another group's excess is still being paid for, until its period ends.
    others = sum(counts[each] * price for each, price in committed.items() if each != name)
    least = max(allowed[name], min(offer.price for offer in tiers))
    return tuple(
        offer
        for offer in tiers
        if offer.price <= least or others + offer.price * counts[name] <= spec.budget
    )


def _committed_price(spec: BandwidthPoolSpec, group: GroupStatus) -> Decimal:
    prices = prices_of(spec, group)
    if group.rate is None:
        return prices.get(group.shadow.rate if group.shadow else 0, prices[initial_rate(spec)])
    return max(prices[group.rate], prices.get(group.desired_rate or 0, Decimal(0)))


def _fit(
    spec: BandwidthPoolSpec,
    committed: Mapping[str, Decimal],
    workers: Mapping[str, int],
    budget: Decimal,
) -> dict[str, Decimal]:
    """Lowers the dearest group a tier at a time, the youngest first among equals."""
    levels, prices = dict(committed), {tier.price for tier in spec.tiers}
    while sum(workers[name] * level for name, level in levels.items()) > budget:
        lowerable = [
            name for name in reversed(levels) if workers[name] and levels[name] > min(prices)
        ]
        if not lowerable:
            break
        dearest = max(lowerable, key=levels.__getitem__)
        levels[dearest] = max(price for price in prices if price < levels[dearest])
    return levels
