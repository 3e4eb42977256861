"""The geometry of the plan's page: one time axis, in percent, for the nodes and the held jobs."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from kubepace.status.intervals import Interval, divided, merged
from kubepace.status.plan import Lane, Plan, Stay
from kubepace.status.summary import Summary, Wait

# A lane with more rows than the first has thin bars with no names, and none has more than the rest.
MAX_NAMED_ROWS, MAX_ROWS, MAX_BARS = 5, 16, 60
# The count of nodes is drawn in this many parts on each side of the present, however large it is.
CHART_PARTS = 200
MAX_TICKS, MIN_WIDTH = 7, 0.3
_TICK_SECONDS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


class Box(NamedTuple):
    """The left edge and the width of something on the axis."""

    x: float
    width: float


class Bar(NamedTuple):
    """One stay in a lane. `past` is the percentage of the bar that lies before the present."""

    stay: Stay
    row: int
    box: Box
    past: float
    has_end: bool


class LaneChart(NamedTuple):
    """A node's bars. `busy` also covers the stays that are `left_out` for want of room."""

    bars: list[Bar]
    rows: int
    is_named: bool
    left_out: int
    busy: list[Box]


class PlanChart:
    """The plan within one window, with the nodes and held jobs that match a search."""

    def __init__(self, plan: Plan, reach: float | None, search: str) -> None:
        self.plan, self.window = plan, plan.window(reach)
        self._words = set(search.lower().split())
        self.lanes = [lane for lane in plan.lanes_in(self.window) if self._lane_matches(lane)]
        self.held: Sequence[tuple[Summary, Wait]] = [
            each for each in plan.held if self._matches(each[0], "")
        ]
        sides = Interval(self.window.start, plan.now), Interval(plan.now, self.window.end)
        self._sides = [(side, plan.peaks(side, CHART_PARTS)) for side in sides]
        self.peak = max(max(peaks) for _, peaks in self._sides)

    def x(self, at: float) -> float:
        return self.window.percent(at)

    def box(self, since: float, until: float) -> Box:
        left = self.x(since)
        return Box(left, round(max(self.x(until) - left, MIN_WIDTH), 2))

    def ticks(self) -> list[tuple[float, int]]:
        """Return the place of each tick, and its distance from the present in seconds."""
        before, after = (edge - self.plan.now for edge in self.window)
        least = (after - before) / MAX_TICKS
        step = next((s for s in _TICK_SECONDS if s >= least), 86400 * math.ceil(least / 86400))
        offsets = range(math.ceil(before / step) * step, math.floor(after) + 1, step)
        return [(self.x(self.plan.now + offset), offset) for offset in offsets]

    def outlines(self) -> list[str]:
        """Return the count of nodes as two SVG polylines: the past, and the forecast."""
        outlines = []
        for side, peaks in self._sides:
            points, parts = [(side.start, 0)], zip(divided(side, CHART_PARTS), peaks, strict=True)
            for count, equal in groupby(parts, key=lambda part: part[1]):
                spans = [span for span, _ in equal]
                points += [(spans[0].start, count), (spans[-1].end, count)]
            points.append((side.end, 0))
            top = self.peak or 1
            outlines.append(" ".join(f"{self.x(at)},{100 - 100 * n / top:.1f}" for at, n in points))
        return outlines

    def lane(self, lane: Lane) -> LaneChart:
        """Pack the stays into rows from the right, so that the oldest are the ones left out."""
        stays = [stay for stay in lane.stays if stay.until > self.window.start]
        bars: list[Bar] = []
        row_starts: list[float] = []
        for stay in sorted(stays, key=lambda each: (-each.until, each.job.uid))[:MAX_BARS]:
            row = next((n for n, at in enumerate(row_starts) if stay.until <= at), len(row_starts))
            if row < MAX_ROWS:
                row_starts[row : row + 1] = [stay.since]
                box = self.box(stay.since, stay.until)
                past = min(100 * (self.x(self.plan.now) - box.x) / box.width, 100)
                bars.append(Bar(stay, row, box, round(past, 1), stay.until < math.inf))
        # Closing the gaps that are too narrow to see bounds the number of boxes.
        shown = (span for span in lane.busy if span.end > self.window.start)
        busy = [self.box(*span) for span in merged(shown, self.window.seconds * MIN_WIDTH / 100)]
        rows = len(row_starts)
        return LaneChart(bars, rows, rows <= MAX_NAMED_ROWS, len(stays) - len(bars), busy)

    def _lane_matches(self, lane: Lane) -> bool:
        shown = (stay for stay in lane.stays if stay.until > self.window.start)
        return any(self._matches(stay.job, lane.node) for stay in shown)

    def _matches(self, job: Summary, node: str) -> bool:
        return all(word in f"{job.namespace}/{job.name} {node}".lower() for word in self._words)
