"""The Prometheus metrics of BandwidthPools, which are summed from their statuses."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from prometheus_client import Counter
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.bandwidthpool import BANDWIDTH_POOL, TROUBLES
from kubepace.api.base import Json
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_rate
from kubepace.common.metrics import labelled_gauge
from kubepace.common.troubles import Subject, Trouble, trouble_from, true_conditions

COST = Counter("kubepace_bandwidth_cost", "What the pools have billed, in their own prices.")
TOP_TIER_COST = Counter("kubepace_bandwidth_top_tier_cost", "What the top tiers would have cost.")
PURCHASES = Counter("kubepace_bandwidth_purchases", "Tiers that were bought.", ["direction"])
for _direction in ("first", "up", "down"):
    PURCHASES.labels(_direction)

_ADVICE = {
    "BudgetCapped": "raise spec.budget if its workers need a higher tier",
    "Contested": "change the selectors, so that each worker is in one pool",
    "NoMetrics": "run `kubepace doctor` to see why its traffic cannot be read",
    "HookFailed": "check the hook's connection and the system behind it",
}


def collect_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    pools = list(statuses)
    groups = [group for status in pools for group in status.get("groups", ())]

    def count(kind: str, truth: str = "True") -> int:
        return sum(condition_of(each, kind).get("status", "Unknown") == truth for each in pools)

    def total(field: str) -> int:
        return sum(group.get(field, 0) for group in groups)

    by_enforced = {truth: count("Enforced", truth) for truth in ("True", "False", "Unknown")}
    yield labelled_gauge("kubepace_bandwidthpools", "BandwidthPools.", "enforced", by_enforced)
    yield GaugeMetricFamily("kubepace_bandwidthpools_stalled", "Those stalled.", count("Stalled"))
    troubles = {kind: count(kind) for kind in TROUBLES}
    yield labelled_gauge(
        "kubepace_bandwidthpools_troubled", "Those in trouble.", "condition", troubles
    )
    states = {"confirmed": total("confirmed"), "unconfirmed": total("workers") - total("confirmed")}
    yield labelled_gauge("kubepace_bandwidth_workers", "The workers of all pools.", "state", states)
    yield GaugeMetricFamily(
        "kubepace_bandwidth_workers_saturated", "Those that fill their tier.", total("saturated")
    )
    yield GaugeMetricFamily(
        "kubepace_bandwidth_bought_bits_per_second",
        "The rates of all workers together.",
        sum(parse_rate(group.get("rate", 0)) * group.get("workers", 0) for group in groups),
    )


def bandwidth_pool_troubles(body: Json) -> Iterator[Trouble]:
    yield from true_conditions(BANDWIDTH_POOL.name, body, _ADVICE)
    if (enforced := condition_of(body["status"], "Enforced")).get("status") == "False":
        advice = "remove the obstacle that the cause names. `kubepace doctor` checks the agents"
        subject = Subject.of(BANDWIDTH_POOL.name, body)
        yield trouble_from(subject, body, "NotEnforced", enforced, advice)


def count_written(old: Json, new: Json) -> None:
    """Count from what was stored, so that a failed write or a new leader counts nothing twice."""
    for field, counter in (("cost", COST), ("topTierCost", TOP_TIER_COST)):
        counter.inc(max(0.0, float(Decimal(new.get(field, 0)) - Decimal(old.get(field, 0)))))
    before = {group["name"]: group for group in old.get("groups", ())}
    for group in new.get("groups", ()):
        earlier = before.get(group["name"], {})
        was, now = (parse_rate(each.get("rate", 0)) for each in (earlier, group))
        if was != now or earlier.get("purchasedAt") != group.get("purchasedAt"):
            direction = "first" if was in (0, now) else "up" if now > was else "down"
            PURCHASES.labels(direction).inc()
