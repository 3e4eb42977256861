"""MERGED: The geometry of a job's charts, in a square of 100 that the page stretches.

The states that machines have been in, over a common stretch of time.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.units import parse_time
from kubepace.status.job_progress import JobProgress, job_progress
from kubepace.status.web.snapshot import Item

# A forecast further out than this many times the time allowed would squeeze the rest flat.
FURTHEST = 2.0


@dataclass(frozen=True, slots=True)
class JobChart:
    course: JobProgress
    until: float
    cpu_top: float

    def x(self, at: float) -> float:
        return round(100 * (at - self.course.start) / max(self.until - self.course.start, 1.0), 2)

    @property
    def planned(self) -> float | None:
        return self.course.planned(self.course.end)

    @property
    def plan(self) -> str:
        start, aim = self.course.start, self.course.aim
        return self._line([(start, 0), (aim, 1), (self.until, 1)]) if aim and aim > start else ""

    @property
    def progress(self) -> str:
        return self._line((p.at, p.done) for p in self.course.points if p.done is not None)

    @property
    def forecast(self) -> str:
        course = self.course
        if course.has_ended or course.done is None or course.predicted_finish is None:
            return ""
        return self._line([(course.end, course.done), (course.predicted_finish, 1)])

    @property
    def cpu(self) -> str:
        """A closed outline, in steps."""
        points = self.course.points
        if not points:
            return ""
        steps = [(at, a.cpu / self.cpu_top) for a, b in pairwise(points) for at in (a.at, b.at)]
        return self._line([(points[0].at, 0), *steps, (points[-1].at, 0)])

    def _line(self, shares: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(at)},{100 - 100 * share:.1f}" for at, share in shares)


def chart_of(body: Json, now: float) -> JobChart | None:
    try:
        course = job_progress(body, now)
    except ValidationError:
        return None
    until = max(course.end, course.deadline or 0.0)
    if course.predicted_finish and not course.has_ended:
        furthest = course.start + FURTHEST * (until - course.start)
        until = max(until, min(course.predicted_finish, furthest))
    return JobChart(course, until, max([course.cpu_max, *(each.cpu for each in course.points)]))


WINDOWS = {"1h": 3600.0, "24h": 86400.0, "7d": 7 * 86400.0}
USUAL_WINDOW = "24h"
SHORTEST = 60.0


class StateInterval(NamedTuple):
    state: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Timeline:
    start: float
    end: float

    def x(self, at: float) -> float:
        return round(100 * (at - self.start) / (self.end - self.start), 2)

    def stretches(self, status: Json) -> list[StateInterval]:
        """Oldest first. The time before the oldest state that is remembered is left out."""
        states = _states(status)
        starts = [parse_time(each["since"]) for each in states]
        return [
            StateInterval(each["state"], max(start, self.start), end)
            for each, start, end in zip(states, starts, [*starts[1:], self.end], strict=False)
            if end > self.start and end >= start
        ]


def timeline_of(machines: Sequence[Item], window: str, now: float) -> Timeline:
    """It goes back no further than anything is known."""
    known = [parse_time(states[0]["since"]) for m in machines if (states := _states(m.status))]
    start = max(min(known, default=now), now - WINDOWS.get(window, WINDOWS[USUAL_WINDOW]))
    return Timeline(min(start, now - SHORTEST), now)


def seconds_by_state(stretches: Iterable[StateInterval]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for each in stretches:
        seconds[each.state] += each.end - each.start
    return dict(seconds)


def _states(status: Json) -> list[Json]:
    return [*status.get("history", ()), *([status] if "since" in status else [])]
