"""The geometry of a job's chart and of the machines' timeline.

Both are measured in percent of a box that the templates stretch.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.units import (
    parse_time,
)
from kubepace.status.job_progress import JobProgress
from kubepace.status.web.snapshot import Item

# A forecast is drawn up to this multiple of the time allowed, or it would squeeze the rest flat.
MAX_FORECAST_FACTOR = 2.0
MIN_WINDOW_SECONDS = 60.0


class JobChart(JobProgress):
    """A job's progress and CPU from `start` to `until`, as the points of SVG polylines."""

    def __init__(self, job: DeadlineJob, now: float) -> None:
        super().__init__(job, now)
        self._forecast = None if job.status.finished else job.status.predicted_finish
        due = max(self.end, job.status.deadline_at or 0.0)
        furthest = self.start + MAX_FORECAST_FACTOR * (due - self.start)
        self.until = max(due, min(self._forecast or 0.0, furthest))

    def x(self, at: float) -> float:
        return round(100 * (at - self.start) / max(self.until - self.start, 1.0), 2)

    def plan_line(self) -> str:
        if not self.planned_finish or self.planned_finish <= self.start:
            return ""
        return self._line([(self.start, 0), (self.planned_finish, 1), (self.until, 1)])

    def done_line(self) -> str:
        return self._line((each.at, each.done) for each in self.points if each.done is not None)

    def forecast_line(self) -> str:
        if self.done is None or self._forecast is None:
            return ""
        return self._line([(self.end, self.done), (self._forecast, 1)])

    def cpu_outline(self) -> str:
        points = self.points
        steps = [(at, a.cpu / self.cpu_top) for a, b in pairwise(points) for at in (a.at, b.at)]
        return self._line([(points[0].at, 0), *steps, (points[-1].at, 0)] if points else [])

    def _line(self, shares: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(at)},{100 - 100 * share:.1f}" for at, share in shares)


def job_chart(body: Json, now: float) -> JobChart | None:
    """Return None for a job that this version cannot parse."""
    try:
        return JobChart(DeadlineJob.model_validate(body), now)
    except ValidationError:
        return None


class StateInterval(NamedTuple):
    """A span of time that a machine spent in one state."""

    state: str
    start: float
    end: float


class Timeline:
    """The time axis that machines share. It goes back no further than any state is known."""

    def __init__(self, machines: Sequence[Item], start: float, end: float) -> None:
        known = [parse_time(state["since"]) for m in machines for state in _states(m.status)[:1]]
        earliest = min(known, default=math.inf)
        self.is_known = max(earliest, start) < end
        self.start, self.end = min(max(earliest, start), end - MIN_WINDOW_SECONDS), end

    def x(self, at: float) -> float:
        return round(100 * (at - self.start) / (self.end - self.start), 2)

    def intervals(self, status: Json) -> list[StateInterval]:
        """List the states in a PowerNode's status that fall on this axis, oldest first."""
        states = _states(status)
        starts = [parse_time(each["since"]) for each in states]
        return [
            StateInterval(each["state"], max(start, self.start), min(end, self.end))
            for each, start, end in zip(states, starts, [*starts[1:], self.end], strict=False)
            if end > self.start and min(end, self.end) >= start
        ]


def seconds_by_state(intervals: Iterable[StateInterval]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for each in intervals:
        seconds[each.state] += each.end - each.start
    return dict(seconds)


def _states(status: Json) -> list[Json]:
    return [*status.get("history", ()), *([status] if "since" in status else [])]
