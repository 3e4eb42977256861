"""What has been saved, over the resources that still exist. None where nothing was measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import median

from kubepace.api.units import parse_time
from kubepace.status.web.snapshot import BANDWIDTH, JOB, POOL, Index, Item


@dataclass(frozen=True, slots=True)
class Total:
    saved: float | Decimal | None
    covers: int
    """How many resources it is the sum of."""
    baseline: float | Decimal | None = None


@dataclass(frozen=True, slots=True)
class Totals:
    core_hours: Total
    money: Total
    node_hours: Total
    kwh: Total


def totals_of(survey: Index) -> Totals:
    gains = [gain for job in survey.items[JOB] if (gain := job.status.get("gain"))]
    hours = [each["coreHours"] for each in gains if "coreHours" in each]
    as_written = sum(each.get("asWritten", 0.0) for each in hours)
    held = sum(each.get("held", 0.0) for each in hours)
    bills = [each.status for each in survey.items[BANDWIDTH] if "startedAt" in each.status]
    at_top = sum(Decimal(each.get("topTierCost", 0)) for each in bills)
    paid = sum(Decimal(each.get("cost", 0)) for each in bills)
    pools = [each for each in survey.items[POOL] if "hoursOff" in each.status]
    metered = [each for each in pools if "watts" in each.spec or each.status.get("kwhSaved")]
    return Totals(
        core_hours=Total(as_written - held if hours else None, len(hours), as_written),
        money=Total(at_top - paid if bills else None, len(bills), at_top),
        node_hours=_sum_of(pools, "hoursOff"),
        kwh=_sum_of(metered, "kwhSaved"),
    )


def median_wait(requests: Sequence[Item]) -> float | None:
    waits = [
        parse_time(served_at) - each.entry.created_at
        for each in requests
        if (served_at := each.status.get("servedAt"))
    ]
    return median(waits) if waits else None


def _sum_of(pools: Sequence[Item], field: str) -> Total:
    return Total(sum(each.status.get(field, 0.0) for each in pools) if pools else None, len(pools))
