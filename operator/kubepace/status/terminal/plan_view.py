"""The view of `kubepace status --plan`: nodes over time and held jobs, as text or as a document."""

import math
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from kubepace.api.base import Json
from kubepace.api.units import format_time
from kubepace.common.text import printable
from kubepace.status.intervals import Interval, divided
from kubepace.status.plan import SCOPE, Lane, Plan, Stay
from kubepace.status.summary import Summary
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.screen import GAP, STYLES, DetailView, Line, Screen, shortened, span
from kubepace.status.terminal.times import TimeFormatter, roughly

MAX_ROWS, MAX_JOBS_NAMED = 20, 3
CHART_ROWS, MIN_LANE_WIDTH, MAX_LANE_WIDTH = 4, 12, 60
# These columns are kept for when a node is free, and for the names of its jobs.
FREE_WIDTH, JOBS_WIDTH = 13, 18


class PlanView:
    """The plan as lines of text, with at most `most` nodes and as many held jobs, unless wide."""

    def __init__(
        self, plan: Plan, screen: Screen, arguments: Arguments, most: int = MAX_ROWS
    ) -> None:
        self._plan, self._screen, self._times = plan, screen, TimeFormatter(plan.now)
        self._is_wide, self._has_namespaces = arguments.output == "wide", arguments.all_namespaces
        self._most = None if self._is_wide else most
        self._window = start, end = plan.window()
        self._lanes = plan.lanes_in(self._window)
        longest = max((len(printable(lane.node)) for lane in self._lanes[: self._most]), default=0)
        self._margin = max(longest if self._is_wide else min(longest, screen.width // 3), 5)
        room = screen.width - self._margin - 3 * len(GAP) - FREE_WIDTH - JOBS_WIDTH - 1
        width = MAX_LANE_WIDTH if self._is_wide else min(max(room, MIN_LANE_WIDTH), MAX_LANE_WIDTH)
        past = min(max(round(width * (plan.now - start) / (end - start)), 1), width - 1)
        self._sides = (Interval(start, plan.now), past), (Interval(plan.now, end), width - past)
        glyphs = "#=?|" if screen.is_ascii else "█░?│"
        self._past, self._forecast, self._unknown, self._now = tuple(glyphs)

    def lines(self) -> Iterator[Line]:
        screen, view = self._screen, DetailView(self._screen, self._times)
        yield from screen.wrapped([], span(f"{self._plan.headline()}.", "bold"))
        if self._lanes:
            view.section("Nodes in use", self._chart())
            view.section("", self._node_rows())
        self._add_held(view)
        key = f"{self._past} past, {self._forecast} forecast, {self._unknown} no forecast. "
        note = f"{key if self._lanes else ''}Times are in UTC. {SCOPE}"
        view.section("", screen.wrapped([], span(note, "dim")))
        yield from view.lines

    def _chart(self) -> Iterator[Line]:
        past, ahead = (self._plan.peaks(*side) for side in self._sides)
        top = max(*past, *ahead, 1)
        rows = min(top, CHART_ROWS)
        for row in range(rows, 0, -1):
            # A row is filled from the count on its label, and the lowest by any node at all.
            least = 1 + math.ceil((top - 1) * (row - 1) / max(rows - 1, 1))
            before = "".join(self._past if count >= least else " " for count in past)
            after = "".join(self._forecast if count >= least else " " for count in ahead)
            yield [span(f"{least:>{self._margin},}{GAP}", "dim"), *self._strip(before, after)]
        first, last = map(self._times.short, self._window)
        left, right = len(past) - 1, len(ahead) - 1
        # The first time reaches into the margin if the past is too short for it.
        left += self._margin + len(GAP)
        first = f"{'':{min(self._margin + len(GAP), max(left - len(first) - 1, 0))}}{first}"
        first = first if len(first) < left else ""
        yield [span(f"{first:{left}}now {last:>{max(right - 1, 1)}}", "dim")]

    def _node_rows(self) -> Iterator[Line]:
        shown, width = self._lanes[: self._most], sum(parts for _, parts in self._sides) + 1
        frees = [self._free(lane) for lane in shown]
        free_width = max(map(len, [*frees, "FREE"]))
        head = f"{'NODE':{self._margin}}{GAP}{'':{width}}{GAP}{'FREE':{free_width}}{GAP}"
        has_room = self._is_wide or len(head) + len("JOBS NOW") <= self._screen.width
        yield [span(head + "JOBS NOW" * has_room, "dim")]
        for lane, free in zip(shown, frees, strict=True):
            style = "" if lane.running else "dim"
            name = span(f"{shortened(lane.node, self._margin):{self._margin}}{GAP}", style)
            row = [name, *self._lane(lane), span(f"{GAP}{free:{free_width}}{GAP}", style)]
            yield from self._row(row, self._job_names(lane, self._screen.width - len(head)))
        yield from self._rest(len(self._lanes))

    def _lane(self, lane: Lane) -> Line:
        past, ahead = (divided(*side) for side in self._sides)
        used = (any(a < end and b > start for a, b in lane.busy) for start, end in past)
        known = max((each.until for each in lane.running if each.until < math.inf), default=0.0)
        later = self._unknown if lane.free_at == math.inf else " "
        after = "".join(self._forecast if start < known else later for start, _ in ahead)
        return self._strip("".join(self._past if each else " " for each in used), after)

    def _strip(self, before: str, after: str) -> Line:
        return [span(before, "cyan"), span(self._now, "dim"), span(after, "cyan")]

    def _free(self, lane: Lane) -> str:
        if not lane.running:
            return "now"
        return "unknown" if lane.free_at == math.inf else f"~{self._times.short(lane.free_at)}"

    def _job_names(self, lane: Lane, room: int) -> str:
        """Name as many as fit, from the one that keeps the node in use for longest."""
        stays = sorted(lane.running, key=lambda stay: -stay.until)
        names = [self._name(stay.job) for stay in stays]
        if self._is_wide or not names:
            return ", ".join(names)
        for count in range(min(len(names), MAX_JOBS_NAMED), 0, -1):
            rest = len(names) - count
            text = ", ".join(names[:count]) + (f" +{rest:,}" if rest else "")
            if cell_len(text) <= room:
                break
        return text

    def _add_held(self, view: DetailView) -> None:
        """Add a table for each cause, with the next job to start first."""
        head = [span(each, "dim") for each in ("NAME", "PODS", "STARTS BY", "IN", "DEADLINE", "")]
        tables: dict[str, list[Line]] = {}
        for job, hold in self._plan.held[: self._most]:
            left, short = hold.latest_start - self._plan.now, self._times.short
            start = short(hold.latest_start), roughly(left) if left > 0 else "-"
            cells = (
                self._name(job),
                f"{hold.pods:,}",
                *start,
                short(job.due_at) if job.due_at else "-",
            )
            trouble = span(f"! {job.trouble.message}" if job.trouble else "", STYLES[job.health])
            tables.setdefault(hold.message, [head]).append([*map(span, cells), trouble])
        for why, rows in tables.items():
            view.section(f"Held: {why}", self._screen.table(rows, wraps=not self._is_wide))
        view.lines += self._rest(len(self._plan.held))

    def _row(self, head: Line, text: str) -> Iterator[Line]:
        if self._is_wide:
            return iter([[*head, span(text)]])
        return self._screen.wrapped(head, span(text))

    def _rest(self, total: int) -> Iterator[Line]:
        if self._most and total > self._most:
            yield [span(f"... and {total - self._most:,} more, which -o wide shows", "dim")]

    def _name(self, job: Summary) -> str:
        return f"{job.namespace}/{job.name}" if self._has_namespaces else job.name


def plan_hint(summaries: Sequence[Summary], now: float) -> str | None:
    """Return the line about the plan that goes with a listing, unless nothing runs or waits."""
    plan = Plan(summaries, now)
    return f"{plan.headline()}. Add --plan to see when." if plan.is_active else None


def plan_document(plan: Plan) -> Json:
    """Return the whole plan. A forecast that is not known is null."""
    return {
        "asOf": format_time(plan.now),
        "nodesInUse": [
            {"from": format_time(at), "nodes": nodes, "forecast": at > plan.now}
            for at, nodes in plan.steps
        ],
        "nodes": [
            {"name": lane.node}
            | _end("freeSince", "expectedFree", lane.free_at, is_over=not lane.running)
            | {"jobs": [_stay(stay) for stay in lane.stays]}
            for lane in plan.lanes
        ],
        "held": [
            {
                "namespace": job.namespace,
                "name": job.name,
                "state": job.state,
                "pods": hold.pods,
                "reason": hold.reason,
                "message": hold.message,
                "latestStart": format_time(hold.latest_start),
                "deadline": job.due_at and format_time(job.due_at),
            }
            for job, hold in plan.held
        ],
    }


def _stay(stay: Stay) -> Json:
    job = {"namespace": stay.job.namespace, "name": stay.job.name, "since": format_time(stay.since)}
    return job | _end("until", "expectedUntil", stay.until, is_over=stay.is_over)


def _end(past_key: str, forecast_key: str, at: float, *, is_over: bool) -> Json:
    return {past_key if is_over else forecast_key: format_time(at) if at < math.inf else None}
