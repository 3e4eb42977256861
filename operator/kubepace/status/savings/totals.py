"""The sum of SavingsReports over a window, which `kubepace savings` and the status page both show.

Start at `Savings.add`, which does no I/O and reads no clock. It keeps only sums, so reports can
pass through it a page at a time. What no report measured stays None, and money is kept by currency.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.savingsreport import (
    OTHER_WORKLOADS,
    Day,
    NodeHours,
    Saving,
    SavingsReportStatus,
    WorkloadTotals,
)
from kubepace.kube.objects import full_name, namespace_of
from kubepace.status.savings.window import Window


@dataclass(slots=True)
class Freed:
    """The requests that some runs held, and those that they would have held without pacing."""

    runs: int = 0
    estimated_runs: int = 0
    core_hours: float = 0.0
    core_hours_unpaced: float = 0.0
    gib_hours: float = 0.0
    gib_hours_unpaced: float = 0.0
    money: dict[str, float] = field(default_factory=dict)
    """The worth of the difference, by currency. A loss is negative."""

    @property
    def core_hours_freed(self) -> float:
        return self.core_hours_unpaced - self.core_hours

    @property
    def gib_hours_freed(self) -> float:
        return self.gib_hours_unpaced - self.gib_hours

    def add(self, saving: Saving, currency: str) -> None:
        self.runs += saving.runs
        self.estimated_runs += saving.estimated_runs
        self.core_hours += saving.core_hours
        self.core_hours_unpaced += saving.core_hours_unpaced
        self.gib_hours += saving.gib_hours
        self.gib_hours_unpaced += saving.gib_hours_unpaced
        self.money[currency] = self.money.get(currency, 0.0) + saving.money


@dataclass(slots=True)
class Totals:
    """The runs of a workload, a namespace, a day or the whole window."""

    runs: int = 0
    deadlines_met: int = 0
    failed: int = 0
    saved: Freed | None = None
    forecast: Freed | None = None
    """What runs under `Recommend` would have freed. It is never part of `saved`."""

    def add(self, workload: WorkloadTotals, currency: str) -> None:
        self.runs += workload.runs
        self.deadlines_met += workload.deadlines_met
        self.failed += workload.failed
        if workload.saved:
            self.saved = self.saved or Freed()
            self.saved.add(workload.saved, currency)
        if workload.forecast:
            self.forecast = self.forecast or Freed()
            self.forecast.add(workload.forecast, currency)


class WorkloadKey(NamedTuple):
    """A workload, which has one row for each currency in which it was priced."""

    namespace: str
    workload: str
    currency: str


Key = TypeVar("Key", str, WorkloadKey)


@dataclass(slots=True)
class Bill:
    """What a BandwidthPool paid. Each pool has its own unit, so bills are never added up."""

    cost: float = 0.0
    top_tier_cost: float = 0.0

    @property
    def saved(self) -> float:
        return self.top_tier_cost - self.cost


@dataclass(slots=True)
class PowerSaved:
    """The time for which machines were off, and the energy saved where their draw is known."""

    hours_off: float = 0.0
    kwh_saved: float | None = None

    def add(self, hours_off: float, kwh_saved: float | None) -> None:
        self.hours_off += hours_off
        if kwh_saved is not None:
            self.kwh_saved = (self.kwh_saved or 0.0) + kwh_saved


class NodeEstimate(NamedTuple):
    """The node-hours without kubepace, beside those used on the days that have an estimate."""

    without_kubepace: float
    used: float


class NodeTotals(NamedTuple):
    """The cluster's node-hours, in the part of the window that an operator observed."""

    used: float
    hours_observed: float
    hours_in_window: float
    estimate: NodeEstimate | None


class Savings:
    """The totals of the reports that were added so far.

    With `max_workloads`, the workloads that come after that many are counted under their
    namespace's `other`. Every named row is still whole, and so is every total. With `only`, the
    runs of all other workloads are left out.
    """

    def __init__(
        self, window: Window, max_workloads: int | None = None, only: str | None = None
    ) -> None:
        self.window, self._max_workloads, self._only = window, max_workloads, only
        self.total: Totals | None = None
        self.namespaces: dict[str, Totals] = defaultdict(Totals)
        self.workloads: dict[WorkloadKey, Totals] = defaultdict(Totals)
        self.days: dict[str, Totals] = defaultdict(Totals)
        self.bandwidth: dict[tuple[str, str], Bill] = defaultdict(Bill)
        """The bills by namespace and pool."""
        self.power: dict[str, PowerSaved] = defaultdict(PowerSaved)
        self.unreadable: list[str] = []
        self.has_unnamed_workloads = False
        self._node_days: dict[str, NodeHours] = {}

    def add(self, reports: Iterable[Json]) -> None:
        first, last = str(self.window.first), str(self.window.last)
        weeks = set(map(str, self.window.mondays()))
        for report in reports:
            if report.get("spec", {}).get("weekOf") not in weeks:
                continue
            try:
                status = SavingsReportStatus.model_validate(report.get("status", {}))
            except ValidationError:
                self.unreadable.append(full_name(report))
                continue
            for day in status.days:
                if first <= day.date <= last:
                    self._add_day(namespace_of(report), status.currency, day)

    @property
    def is_empty(self) -> bool:
        return not (self.total or self.bandwidth or self.power or self._node_days)

    def all_power(self) -> PowerSaved | None:
        total = PowerSaved()
        for each in self.power.values():
            total.add(each.hours_off, each.kwh_saved)
        return total if self.power else None

    def nodes(self, now: float) -> NodeTotals | None:
        if not (days := list(self._node_days.values())):
            return None
        pairs = [(d.without_kubepace, d.used) for d in days if d.without_kubepace is not None]
        estimate = NodeEstimate(*map(sum, zip(*pairs, strict=True))) if pairs else None
        observed = sum(each.hours_observed for each in days)
        # The operator's clock may be ahead of the reader's.
        whole = max((self.window.end(now) - self.window.start) / 3600, observed)
        return NodeTotals(sum(each.used for each in days), observed, whole, estimate)

    def _add_day(self, namespace: str, currency: str, day: Day) -> None:
        for workload in (each for each in day.workloads if self._only in (None, each.workload)):
            self.total = self.total or Totals()
            own = self._row(WorkloadKey(namespace, workload.workload, currency))
            for totals in (self.total, self.namespaces[namespace], self.days[day.date], own):
                totals.add(workload, currency)
        for paid in day.bandwidth:
            bill = self.bandwidth[namespace, paid.pool]
            bill.cost += paid.cost
            bill.top_tier_cost += paid.top_tier_cost
        for pool in day.power:
            self.power[pool.pool].add(pool.hours_off, pool.kwh_saved)
        # Two operators count the same nodes, so only the one that saw more of a day is taken.
        known = self._node_days.get(day.date)
        if day.nodes and day.nodes.hours_observed > (known.hours_observed if known else 0):
            self._node_days[day.date] = day.nodes

    def _row(self, key: WorkloadKey) -> Totals:
        is_full = self._max_workloads is not None and len(self.workloads) >= self._max_workloads
        if is_full and key not in self.workloads:
            key, self.has_unnamed_workloads = key._replace(workload=OTHER_WORKLOADS), True
        return self.workloads[key]


def ranked(rows: Mapping[Key, Totals], part: str = "saved") -> list[tuple[Key, Totals]]:
    """Order rows by the size of their `saved` or `forecast`, so that a large loss is seen."""

    def size(row: tuple[Key, Totals]) -> tuple[float, Key]:
        freed: Freed | None = getattr(row[1], part)
        return -max(map(abs, freed.money.values())) if freed else 1.0, row[0]

    return sorted(rows.items(), key=size)


def forecasts(rows: Mapping[Key, Totals]) -> list[tuple[Key, Totals]]:
    return [row for row in ranked(rows, "forecast") if row[1].forecast]
