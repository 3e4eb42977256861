"""A report's moment, and the run's CPU time at moments between its samples."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from kubepace.policy.readings import Usage


class Point(NamedTuple):
    """One report. Its CPU time is filled in when a later sample arrives."""

    at: float
    fraction: float
    cpu: float | None = None

    def measured(self, usage: Sequence[Usage]) -> "Point":
        if self.cpu is not None or (cpu := cpu_at(usage, self.at)) is None:
            return self
        return self._replace(cpu=round(cpu, 2))


def cpu_at(usage: Sequence[Usage], at: float) -> float | None:
    """None beyond the newest sample: the pod may have been resized since, so no rate holds."""
    for earlier, later in pairwise(usage):
        if at <= later.at and earlier.at < later.at:
            share = max(at - earlier.at, 0.0) / (later.at - earlier.at)
            return earlier.cpu_seconds + share * (later.cpu_seconds - earlier.cpu_seconds)
    return None
