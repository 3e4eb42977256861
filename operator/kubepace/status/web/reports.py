"""The savings on the status page: their sums, which are kept for a while, and their daily chart.

No SavingsReport is cached, since 58 weeks of many namespaces would not fit in memory. The reports
are listed a page at a time while somebody looks, and only the sums of a few windows are kept. Sums
that took long to make are kept for longer, so that an open page costs the operator little.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

from kubepace.api.savingsreport import KEPT_DAYS
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.listener import HttpError
from kubepace.status.savings import text
from kubepace.status.savings.reader import ReportLister
from kubepace.status.savings.totals import Freed, Savings, forecasts, ranked
from kubepace.status.savings.window import DEFAULT_DAYS, Window, parse_window
from kubepace.status.terminal.arguments import valid_name
from kubepace.status.web.snapshot import REQUEST, Index

PRESETS = {"1d": "Today", "7d": "7 days", "30d": "30 days", "90d": "90 days", "400d": "400 days"}
QUERY_KEYS = ("since", "until", "namespace", "namespaces", "forecasts", "pools", "machines")
MAX_WORKLOADS = 5_000
MAX_WINDOWS_KEPT = 6
MIN_AGE_SECONDS = 2.0
# Sums are kept for this many times as long as they took to make.
AGE_FACTOR = 20
PATIENCE_SECONDS = 2.0
TIMEOUT_SECONDS = 300.0


@dataclass(frozen=True)
class Report:
    """What a page shows of one window. `savings` is None until the reports have been read."""

    window: Window
    namespace: str | None
    savings: Savings | None = None
    summed_at: float | None = None
    problem: str | None = None


@dataclass
class _Kept:
    report: Report
    task: asyncio.Task[None] | None = None
    started_at: float = 0.0
    expires_at: float = 0.0


class ReportCache:
    """The sums of the windows that were last asked for. One is made at a time."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Window, str | None], _Kept] = {}
        self._summing = asyncio.Lock()

    async def read(
        self, lister: ReportLister | None, query: Mapping[str, str], now: float
    ) -> Report:
        """Return the report that a URL asks for, or what there is of it after a short wait."""
        key = _chosen(query, now)
        if lister is None:
            return Report(*key, problem="This page has no source of SavingsReports")
        kept = self._kept.pop(key, _Kept(Report(*key)))
        self._kept[key] = kept
        if len(self._kept) > MAX_WINDOWS_KEPT:
            oldest = self._kept.pop(next(iter(self._kept)))
            if oldest.task:
                oldest.task.cancel()
        if kept.task is None or (kept.task.done() and time.monotonic() >= kept.expires_at):
            kept.started_at = time.monotonic()
            kept.task = asyncio.create_task(self._refresh(kept, lister, now))
        patience = max(kept.started_at + PATIENCE_SECONDS - time.monotonic(), 0)
        await asyncio.wait([kept.task], timeout=patience)
        return kept.report

    async def _refresh(self, kept: _Kept, lister: ReportLister, now: float) -> None:
        report = kept.report
        async with self._summing:
            savings, began = Savings(report.window, MAX_WORKLOADS), time.monotonic()
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    async for page in lister(report.window, report.namespace):
                        await asyncio.to_thread(savings.add, page)
            except (TerminalError, TransientError, TimeoutError) as error:
                problem = str(error) or "Reading the SavingsReports took too long"
                kept.report = replace(report, problem=problem)
                kept.expires_at = time.monotonic() + MIN_AGE_SECONDS
                return
            kept.report = replace(report, savings=savings, summed_at=now, problem=None)
            ended = time.monotonic()
            kept.expires_at = ended + max(MIN_AGE_SECONDS, AGE_FACTOR * (ended - began))


def _chosen(query: Mapping[str, str], now: float) -> tuple[Window, str | None]:
    try:
        namespace = valid_name(query["namespace"]) if query.get("namespace") else None
        return parse_window(query.get("since"), query.get("until"), now), namespace
    except TerminalError as error:
        raise HttpError(400, str(error)) from None


def is_preset(preset: str, window: Window, now: float) -> bool:
    return parse_window(preset, None, now) == window


class Bar(NamedTuple):
    """One day of the chart, in percent of its box."""

    day: date
    amount: float
    freed: Freed
    x: float
    y: float
    height: float


class DailyChart:
    """The money saved on each day in one currency. A loss hangs below the line at `zero`."""

    def __init__(self, savings: Savings, currency: str) -> None:
        self.last = savings.window.last
        count = min(savings.window.days, KEPT_DAYS + DEFAULT_DAYS)
        days = [self.last - timedelta(back) for back in reversed(range(count))]
        self.first, slot = days[0], 100 / count
        totals = (savings.days.get(str(day)) for day in days)
        known = {
            place: each.saved
            for place, each in enumerate(totals)
            if each and each.saved and currency in each.saved.money
        }
        amounts = [each.money[currency] for each in known.values()]
        self.top, self.bottom = max([0.0, *amounts]), min([0.0, *amounts])
        scale = 100 / (self.top - self.bottom or 1)
        self.zero = 100 + self.bottom * scale
        self.width = 0.8 * slot
        self.bars = [
            Bar(
                days[place],
                amount,
                freed,
                x=(place + 0.1) * slot,
                y=self.zero - max(amount, 0) * scale,
                height=abs(amount) * scale,
            )
            for (place, freed), amount in zip(known.items(), amounts, strict=True)
        ]


def requests_in(index: Index, window: Window, now: float) -> tuple[Counter[str], float | None]:
    """Count the window's CapacityRequests by phase, and give their median wait until served."""
    start, end = window.start, window.end(now)
    made = [each for each in index.items[REQUEST] if start <= each.summary.created_at <= end]
    served = [each for each in made if each.status.get("servedAt")]
    waits = [parse_time(each.status["servedAt"]) - each.summary.created_at for each in served]
    return Counter(each.group for each in made), median(waits) if waits else None


TEMPLATE_GLOBALS = {
    "PRESETS": PRESETS,
    "DailyChart": DailyChart,
    "forecasts": forecasts,
    "is_preset": is_preset,
    "ranked": ranked,
    "requests_in": requests_in,
    "wording": text,
}
