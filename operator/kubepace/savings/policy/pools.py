"""How the running totals of BandwidthPools and PowerPools become daily ones.

A report keeps each pool's counters as they were last counted, and the same write adds their rise to
the day. A pool's first reading of a week is compared with the newest earlier report that has it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.savingsreport import (
    OTHER_WORKLOADS,
    BandwidthTotals,
    Day,
    PowerTotals,
    SavingsReportStatus,
)
from kubepace.api.units import parse_time
from kubepace.savings.policy.days import DAY, add, day_in, key_of

MAX_POOLS_A_WEEK = 2000
MAX_POOLS_A_DAY = 50
"""Of each kind. The rest are added up as `other`."""


@dataclass(frozen=True, slots=True)
class Reading:
    """The two counters of one pool."""

    key: str
    name: str
    created_at: float
    counters: tuple[float, float]
    """`cost` and `topTierCost`, or `hoursOff` and `kwhSaved`."""
    is_power: bool = False
    has_watts: bool = False


def read_bandwidth_pool(pool: Json) -> Reading:
    return Reading(*_identity(pool), _counters(pool, "cost", "topTierCost"))


def read_power_pool(pool: Json) -> Reading:
    counters = _counters(pool, "hoursOff", "kwhSaved")
    has_watts = "watts" in pool["spec"] or counters[1] > 0
    return Reading(*_identity(pool), counters, is_power=True, has_watts=has_watts)


def add_readings(
    status: SavingsReportStatus,
    readings: Iterable[Reading],
    earlier: Mapping[str, list[float]],
    now: float,
) -> None:
    """Adds what the counters have risen by. `earlier` has those of the weeks before."""
    for reading in readings:
        if reading.key not in status.counters and len(status.counters) >= MAX_POOLS_A_WEEK:
            continue
        # What an old pool had run up before it was first read belongs to days that are unknown.
        at_first = (0.0, 0.0) if now - reading.created_at < DAY else reading.counters
        before = status.counters.get(reading.key) or earlier.get(reading.key) or at_first
        # After a restart, a pool's counters can be behind what was read of them.
        after = list(map(max, before, reading.counters))
        status.counters[reading.key] = after
        first, second = (add(new, -old) for new, old in zip(after, before, strict=True))
        if first or second:
            add_to_day = _add_power if reading.is_power else _add_bandwidth
            add_to_day(day_in(status, now), reading, first, second)


def _identity(pool: Json) -> tuple[str, str, float]:
    meta = pool["metadata"]
    return key_of(meta["uid"]), meta["name"], parse_time(meta["creationTimestamp"])


def _counters(pool: Json, first: str, second: str) -> tuple[float, float]:
    status = pool.get("status", {})
    return float(status.get(first, 0)), float(status.get(second, 0))


def _row_name(name: str, present: list[str]) -> str:
    return name if name in present or len(present) < MAX_POOLS_A_DAY else OTHER_WORKLOADS


def _add_bandwidth(day: Day, reading: Reading, cost: float, top_tier_cost: float) -> None:
    rows = {row.pool: row for row in day.bandwidth}
    name = _row_name(reading.name, list(rows))
    row = rows.setdefault(name, BandwidthTotals(pool=name))
    row.cost, row.top_tier_cost = add(row.cost, cost), add(row.top_tier_cost, top_tier_cost)
    day.bandwidth = list(rows.values())


def _add_power(day: Day, reading: Reading, hours_off: float, kwh: float) -> None:
    rows = {row.pool: row for row in day.power}
    name = _row_name(reading.name, list(rows))
    row = rows.setdefault(name, PowerTotals(pool=name))
    row.hours_off = add(row.hours_off, hours_off)
    row.kwh_saved = add(row.kwh_saved or 0.0, kwh) if reading.has_watts else row.kwh_saved
    day.power = list(rows.values())
