"""What the status page shows: a snapshot of the operator's cache, sorted and counted."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from kubepace.api.base import Json
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_time
from kubepace.api.workflowhistory import WorkflowHistory
from kubepace.common.text import plural
from kubepace.powerpool.status_watch import WaitingPod
from kubepace.status.kinds import FAILED, HELD
from kubepace.status.plan import Plan
from kubepace.status.runs import Run, Workflows
from kubepace.status.savings.reader import ReportLister
from kubepace.status.summary import OUT_OF_DATE, Health, Summary, as_of, summarize, trouble_first

JOB, BANDWIDTH, SCALER = "DeadlineJob", "BandwidthPool", "LoadScaler"
POOL, MACHINE, REQUEST = "PowerPool", "PowerNode", "CapacityRequest"
POLICY = "PacingPolicy"
JOB_GROUPS = {
    "at-risk": "At risk",
    "unsure": "No firm forecast",
    "on-course": "On course",
    "held": "Waiting by plan",
    "missed": "Late or failed",
    "done": "Done",
}
"""The label of each value of `?show=` in the list of jobs, in the order of that list."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """Everything that the page reads from the operator."""

    bodies: Mapping[str, Sequence[Json]]
    """The resources by kind. No spec or status is changed in place, so a thread may read them."""
    pods: Sequence[WaitingPod] = ()
    workflows: Sequence[WorkflowHistory] = ()
    reports: ReportLister | None = None
    stale_reason: str | None = None
    is_loading: bool = False
    """Whether a resource that exists may still be missing from it."""
    is_standby: bool = False
    namespaces: Sequence[str] = ()
    selector: str | None = None


class SnapshotSource(Protocol):
    """The operator's side of the status page."""

    async def read(self) -> Snapshot: ...


class Item:
    """One resource in a list, with what the list filters, searches and sorts by."""

    def __init__(self, kind: str, body: Json, now: float) -> None:
        self.body, self.spec, self.status = body, body["spec"], body["status"]
        self.summary = summary = as_of(summarize(kind, body), now)
        self.group = _job_group(summary, self.status) if kind == JOB else summary.state
        reason = summary.trouble.reason if summary.trouble else ""
        self.search_text = f"{summary.namespace}/{summary.name} {summary.state} {reason}".lower()
        self.sort_key = (_rank(summary, self.group) if kind == JOB else 0, *trouble_first(summary))

    def is_current(self, body: Json, now: float) -> bool:
        is_same = self.status is body["status"] and self.spec is body["spec"]
        return is_same and as_of(self.summary, now) is self.summary


class RunItem:
    """One run of a workflow, which the list of jobs shows in place of its steps."""

    def __init__(self, run: Run) -> None:
        self.run, self.summary, self.group = run, run.summary, _run_group(run)
        summary, names = run.summary, " ".join(job.name for job in run.jobs)
        reason = summary.trouble.reason if summary.trouble else ""
        words = f"{summary.namespace}/{summary.name}", run.record.run, summary.state, reason, names
        self.search_text = " ".join(words).lower()
        self.sort_key = (_rank(summary, self.group), *trouble_first(summary))


Row = Item | RunItem


class Index:
    """A snapshot's resources by kind, in order. Unchanged items are taken from `previous`."""

    def __init__(self, snapshot: Snapshot, now: float, previous: "Index | None") -> None:
        known = previous._by_uid if previous else {}

        def item(kind: str, body: Json) -> Item:
            old = known.get(body["metadata"]["uid"])
            return old if old and old.is_current(body, now) else Item(kind, body, now)

        self.snapshot, self._now = snapshot, now
        self.items: dict[str, list[Item]] = {}
        for kind in (JOB, BANDWIDTH, SCALER, POOL, MACHINE, REQUEST, POLICY):
            items = (item(kind, body) for body in snapshot.bodies.get(kind, ()))
            self.items[kind] = sorted(items, key=lambda each: each.sort_key)
        every = [each for items in self.items.values() for each in items]
        self._by_uid: dict[str, Item] = {each.summary.uid: each for each in every}
        self.workflows = Workflows(snapshot.workflows, (e.summary for e in self.items[JOB]), now)
        # With a selector, a run with none of its jobs here may be another operator's.
        runs = (RunItem(run) for run in self.workflows.listed if run.jobs or not snapshot.selector)
        jobs: list[Row] = [*runs, *self.items_of(self.workflows.others)]
        self.jobs = sorted(jobs, key=lambda each: each.sort_key)
        """The rows of the list of jobs, in which a run counts once."""
        rows: dict[str, Sequence[Row]] = {**self.items, JOB: self.jobs}
        self.counts = {kind: Counter(e.group for e in listed) for kind, listed in rows.items()}
        listed = (each for of_kind in rows.values() for each in of_kind)
        self.troubles = [each for each in listed if each.summary.health is Health.TROUBLE]
        self.jobs_in_trouble = [e for e in self.jobs if e.summary.health is Health.TROUBLE]
        """The rows that need a person, with those that can still be saved first."""

    def items_of(self, summaries: Sequence[Summary]) -> list[Item]:
        return [self._by_uid[each.uid] for each in summaries]

    @cached_property
    def plan(self) -> Plan:
        return Plan((each.summary for each in self.items[JOB]), self._now)

    def find(self, kind: str, name: str, namespace: str = "") -> Item | None:
        named = (each for each in self.items[kind] if each.summary.name == name)
        return next((each for each in named if each.summary.namespace == namespace), None)

    def headline(self) -> tuple[str, str]:
        """Say whether every job will be on time, as a CSS class and a sentence."""
        _, unsure, on_course, held, missed, _ = (self.counts[JOB][e] for e in JOB_GROUPS)
        on_course += held
        if self.jobs_in_trouble:
            return "bad", _describe_trouble(self.jobs_in_trouble)
        if self.snapshot.stale_reason:
            return "warn", "Cannot tell whether everything is on time"
        if unsure:
            rest = f", {on_course:,} on course" if on_course else ""
            have = "has" if unsure == 1 else "have"
            rows = [each for each in self.jobs if each.group == "unsure"]
            return "warn", f"{_count(rows)} {have} no firm forecast{rest}"
        if self.troubles:
            jobs_are = "Every job is on course" if on_course else "No job is running"
            return "warn", f"{jobs_are}, but something else needs attention"
        if on_course:
            return "good", "Every job is on course for its deadline"
        if missed:
            return "warn", f"No job is running, and {missed:,} ended late or failed"
        return "good", "Nothing needs attention"


def newest_first(row: Row) -> tuple[float, float]:
    """Sort by the end. What is still running comes first, by the deadline that it missed."""
    return -(row.summary.ended_at or math.inf), -(row.summary.due_at or 0.0)


def _rank(summary: Summary, group: str) -> int:
    # Jobs that ended badly must not push the running ones off the first page.
    return 0 if summary.health is Health.TROUBLE else list(JOB_GROUPS).index(group)


def _describe_trouble(rows: Sequence[Row]) -> str:
    failed = [each for each in rows if each.summary.state == FAILED]
    running = [each for each in rows if each.summary.state != FAILED]
    crash = f"{_count(failed)} {'has' if len(failed) == 1 else 'have'} failed"
    if not running:
        return f"{crash}, with time left to run {'it' if len(failed) == 1 else 'them'} again"
    problem = "at risk of ending late"
    if all(each.group == "missed" for each in running):
        problem = "late"
    elif any(each.group == "missed" or each.summary.state == OUT_OF_DATE for each in running):
        problem = "late or at risk"
    risk = f"{_count(running)} {'is' if len(running) == 1 else 'are'} {problem}"
    return f"{crash}, and {risk}" if failed else risk


def _count(rows: Sequence[Row]) -> str:
    runs = sum(isinstance(each, RunItem) for each in rows)
    counts = {"job": len(rows) - runs, "workflow run": runs}
    return " and ".join(plural(count, noun) for noun, count in counts.items() if count)


def _trouble_group(summary: Summary) -> str:
    # A job whose status is out of date may well have ended in time.
    return "missed" if summary.is_past_due and summary.state != OUT_OF_DATE else "at-risk"


def _job_group(summary: Summary, status: Json) -> str:
    if status.get("phase") in ("Succeeded", "Failed"):
        return "missed" if summary.trouble or status["phase"] == "Failed" else "done"
    if summary.health is Health.TROUBLE:
        return _trouble_group(summary)
    if summary.state == HELD:
        return "held"
    is_cleared = condition_of(status, "AtRisk").get("status") == "False"
    # AtRisk is set only once a late forecast has lasted. Until then the job is not on course.
    finish = status.get("predictedFinish")
    is_in_time = finish and summary.due_at and parse_time(finish) <= summary.due_at
    return "on-course" if is_cleared and is_in_time else "unsure"


def _run_group(run: Run) -> str:
    if run.is_over:
        return "missed" if run.summary.trouble else "done"
    if run.summary.health is Health.TROUBLE:
        return _trouble_group(run.summary)
    if run.summary.state == HELD:
        return "held"
    is_in_time = run.spare is not None and run.spare >= 0
    return "on-course" if is_in_time and not run.failed_steps else "unsure"
