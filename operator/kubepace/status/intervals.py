"""Intervals of time, from which the plan and a run's timeline are drawn."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple


class Interval(NamedTuple):
    """The time from `start` to `end`, in seconds since the epoch."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def percent(self, at: float) -> float:
        """Return how far into it a time lies. One that is outside gets the nearest edge."""
        return round(100 * (min(max(at, self.start), self.end) - self.start) / self.seconds, 2)


def divided(whole: Interval, parts: int) -> list[Interval]:
    """Cut an interval into that many equal parts."""
    edges = [whole.start + whole.seconds * index / parts for index in range(parts)]
    return [Interval(*pair) for pair in pairwise([*edges, whole.end])]


def merged(intervals: Iterable[Interval], longest_gap: float = 0.0) -> list[Interval]:
    """Join the intervals that overlap, or that have at most `longest_gap` between them.

    They must come in the order of their starts.
    """
    result: list[Interval] = []
    for each in intervals:
        if result and each.start - result[-1].end <= longest_gap:
            result[-1] = Interval(result[-1].start, max(result[-1].end, each.end))
        else:
            result.append(each)
    return result
