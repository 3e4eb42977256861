"""MERGED: MERGED: Every resource in the order of a listing, and the answer to "will it be done in time?".

All that the page may ask of the operator.

What has been saved, over the resources that still exist. None where nothing was measured.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import median
from typing import NamedTuple, Protocol

from kubepace.api.base import Json
from kubepace.api.units import parse_time
from kubepace.powerpool.status_watch import WaitingPod
from kubepace.status.summary import (
    OUT_OF_DATE,
    Health,
    Summary,
    as_of,
    condition,
    summarize,
    trouble_first,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    bodies: Mapping[str, Sequence[Json]]
    """By kind. A spec or a status is replaced and never changed, so a thread may read them."""
    pods: Sequence[WaitingPod] = ()
    stale_reason: str | None = None
    """Why this may be stale or incomplete."""
    is_standby: bool = False
    namespaces: Sequence[str] = ()
    selector: str | None = None


class SnapshotSource(Protocol):
    async def read(self) -> Snapshot: ...


JOB, BANDWIDTH, SCALER = "DeadlineJob", "BandwidthPool", "LoadScaler"
POOL, MACHINE, REQUEST = "PowerPool", "PowerNode", "CapacityRequest"

AT_RISK, NO_FORECAST, ON_TRACK, MISSED, FINISHED = (
    "at-risk",
    "unsure",
    "on-course",
    "missed",
    "done",
)
JOB_GROUPS = {
    AT_RISK: "At risk",
    NO_FORECAST: "No firm forecast",
    ON_TRACK: "On course",
    MISSED: "Late or failed",
    FINISHED: "Done",
}


@dataclass(frozen=True, slots=True)
class Item:
    entry: Summary
    body: Json
    group: str
    """What a listing filters by: a job's outlook, or else the state."""
    words: str
    """What a search looks through."""
    order: tuple[object, ...]

    @property
    def spec(self) -> Json:
        return self.body.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.body.get("status") or {}


class Headline(NamedTuple):
    tone: str
    text: str


@dataclass(frozen=True, slots=True)
class Index:
    reading: Snapshot
    items: Mapping[str, Sequence[Item]]
    counts: Mapping[str, Counter[str]]
    """By kind, and then by group."""
    troubles: Sequence[Item]
    """Jobs first."""

    def find(self, kind: str, namespace: str, name: str) -> Item | None:
        named = (each for each in self.items[kind] if each.entry.name == name)
        return next((each for each in named if each.entry.namespace == namespace), None)

    @property
    def headline(self) -> Headline:
        jobs = self.counts[JOB]
        at_risk, unsure, on_course = jobs[AT_RISK], jobs[NO_FORECAST], jobs[ON_TRACK]
        if at_risk:
            is_late = any(each.entry.state in ("Overdue", OUT_OF_DATE) for each in self.troubles)
            plight = "late or at risk" if is_late else "at risk of ending late"
            return Headline("bad", f"{_jobs(at_risk, 'is', 'are')} {plight}")
        if self.reading.stale_reason:
            return Headline("warn", "Cannot tell whether everything is on time")
        if unsure:
            rest = f", {on_course:,} on course" if on_course else ""
            return Headline("warn", f"{_jobs(unsure, 'has', 'have')} no firm forecast{rest}")
        if self.troubles:
            jobs_are = "Every job is on course" if on_course else "No job is running"
            return Headline("warn", f"{jobs_are}, but something else needs attention")
        if on_course:
            return Headline("good", "Every job is on course for its deadline")
        if jobs[MISSED]:
            return Headline("warn", f"No job is running, and {jobs[MISSED]:,} ended late or failed")
        return Headline("good", "Nothing needs attention")


class Indexer:
    """Looks again only at what has changed since the last survey."""

    def __init__(self) -> None:
        self._known: dict[str, Item] = {}

    def survey(self, reading: Snapshot, now: float) -> Index:
        bodies = reading.bodies
        items = {
            kind: sorted((self._item(kind, b, now) for b in bodies.get(kind, ())), key=_order)
            for kind in (JOB, BANDWIDTH, SCALER, POOL, MACHINE, REQUEST)
        }
        every = [each for kind in items.values() for each in kind]
        self._known = {each.entry.uid: each for each in every}
        return Index(
            reading,
            items,
            {kind: Counter(each.group for each in found) for kind, found in items.items()},
            [each for each in every if each.entry.health is Health.TROUBLE],
        )

    def _item(self, kind: str, body: Json, now: float) -> Item:
        old = self._known.get(body["metadata"]["uid"])
        is_same = old and old.body["status"] is body["status"] and old.body["spec"] is body["spec"]
        if old and is_same and as_of(old.entry, now) is old.entry:
            return old
        entry = as_of(summarize(kind, body), now)
        group = _outlook(entry, body["status"]) if kind == JOB else entry.state
        reason = entry.trouble.reason if entry.trouble else ""
        words = f"{entry.namespace}/{entry.name} {entry.state} {reason}".lower()
        # Jobs that ended badly are history, and must not push running ones off the first page.
        rank = list(JOB_GROUPS).index(group) if kind == JOB else 0
        return Item(entry, body, group, words, (rank, *trouble_first(entry)))


def _order(item: Item) -> tuple[object, ...]:
    return item.order


def _outlook(entry: Summary, status: Json) -> str:
    if status.get("phase") in ("Succeeded", "Failed"):
        return MISSED if entry.trouble or status["phase"] == "Failed" else FINISHED
    if entry.health is Health.TROUBLE:
        return AT_RISK
    is_cleared = (condition(status, "AtRisk") or {}).get("status") == "False"
    # AtRisk waits for a late forecast to last, and meanwhile the job is not on course.
    finish = status.get("predictedFinish")
    is_in_time = finish and entry.due_at and parse_time(finish) <= entry.due_at
    return ON_TRACK if is_cleared and is_in_time else NO_FORECAST


def _jobs(count: int, one: str, many: str) -> str:
    return f"1 job {one}" if count == 1 else f"{count:,} jobs {many}"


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
