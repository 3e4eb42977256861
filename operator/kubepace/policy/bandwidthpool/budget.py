"""Shares a pool's budget: each group keeps what it holds, and the first to ask gets the rest."""

from collections.abc import Mapping
from decimal import Decimal

from kubepace.api.bandwidthpool.spec import BandwidthPoolSpec
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus, GroupStatus
from kubepace.policy.bandwidthpool.bill import prices_of
from kubepace.policy.tiering.model import Offer


def initial_rate(spec: BandwidthPoolSpec) -> int:
    return spec.initial_rate or max(tier.rate for tier in spec.tiers)


def least_cost(spec: BandwidthPoolSpec, workers: Mapping[str, int]) -> Decimal:
    return min(tier.price for tier in spec.tiers) * sum(workers.values())


def offers_for(
    spec: BandwidthPoolSpec, status: BandwidthPoolStatus, workers: Mapping[str, int], name: str
) -> tuple[Offer, ...]:
    """By rising rate. The cheapest tier is always among them, since no tier at all is no option."""
    offers = sorted((Offer(tier.rate, tier.price) for tier in spec.tiers), key=lambda o: o.rate)
    if spec.budget is None:
        return tuple(offers)
    counts = {**workers, name: max(workers[name], 1)}
    committed = {group.name: _committed_price(spec, group) for group in status.groups}
    allowed = _fit(spec, committed, counts, spec.budget)
    # Another group's excess is still being paid for, until its period ends.
    others = sum(counts[each] * price for each, price in committed.items() if each != name)
    least = max(allowed[name], min(offer.price for offer in offers))
    return tuple(
        offer
        for offer in offers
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
