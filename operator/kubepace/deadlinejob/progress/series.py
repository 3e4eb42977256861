"""MERGED: What is remembered of one series of reports.

A report's moment, and the run's CPU time at moments between its samples.

Weighs a job's stages by their CPU time, since the second pass may cost ten times the first.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kubepace.common.samples import Usage
from kubepace.deadlinejob.progress.wording import Form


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


LEAST_STRETCH = 0.02
"""The share of a stage from which its cost is first estimated."""


class Costs(NamedTuple):
    """Its points count every stage as an equal share of the job."""

    anchor: Point
    """The first point of the stretch whose cost is being measured."""
    mark: Point | None = None
    """A later point, which waits here for a CPU sample."""
    costliest: float = 0.0
    """The CPU time of the costliest stage that has ended."""
    discount: float | None = None
    """Turns equal shares into shares of the job's CPU time. None while that is unknown."""

    def measured(self, usage: Sequence[Usage]) -> "Costs":
        mark = self.mark and self.mark.measured(usage)
        return self._replace(anchor=self.anchor.measured(usage), mark=mark)


def weigh(
    costs: Costs | None, point: Point, stages: int, is_foreseeable: bool, usage: Sequence[Usage]
) -> Costs:
    """The costs after one more report. Each stage to come is taken to be as dear as the dearest."""
    if costs is None:
        return Costs(point)
    anchor, waiting, costliest, discount = costs.measured(usage)
    mark = waiting or point
    if anchor.cpu is None or mark.cpu is None:
        return Costs(anchor, mark, costliest, discount)
    following = None if mark is point else point
    begin, end = anchor.fraction * stages, mark.fraction * stages
    first, current = (min(int(position + 1e-4), stages - 1) for position in (begin, end))
    if end - begin >= LEAST_STRETCH and mark.cpu > anchor.cpu:
        cost = (mark.cpu - anchor.cpu) / (end - begin)
        if current > first and end - begin >= 0.5:
            costliest = round(max(costliest, cost), 2)
        if is_foreseeable or first == stages - 1:
            dearest = max(cost, costliest)
            left = (current + 1 - end) * (cost if current == first else dearest)
            left += (stages - current - 1) * dearest
            discount = round(min(mark.cpu / (mark.cpu + left) / mark.fraction, 1.0), 4)
    return Costs(mark if current > first else anchor, following, costliest, discount)


class Fall(NamedTuple):
    """What a series had reached before it last fell."""

    times: int
    peak: float
    pass_seconds: int
    """How long a whole pass from 0 to 100% took, or would have taken."""


class LoopPosition(NamedTuple):
    """The last report as it was printed, inside an outer loop."""

    round: int
    fraction: float
    overall: bool
    """It ran on from one round into the next, so it counts the whole job."""


class Row(NamedTuple):
    """The last report as a row of a table. Rows have one layout and different names."""

    layout: int
    name: int
    at: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    key: int
    form: Form
    anchor: Point
    """Where the stretch begins that is next compared with CPU time."""
    mark: Point | None = None
    """Where that stretch ends. It waits here for a CPU sample."""
    peak: Point
    """The last rise."""
    rises: int = 0
    in_step: bool | None = None
    """The outcome of the last comparison with CPU time."""
    trusted: bool = False
    fall: Fall | None = None
    step: LoopPosition | None = None
    since: float
    first: float
    """The fraction at `since`, when this pass was first seen."""
    burst: float = 0.0
    """How far it rose in its first second, as when each thread begins an item."""
    lag: float | None = None
    """How far the recent reports were below the peak, on average. None while they are in order."""
    labels: tuple[int, ...] = ()
    """The labels that have stood beside every report of this pass."""
    row: Row | None = None
    outran: bool = False
    """Another row of its table was slower."""
    costs: Costs | None = None
    backlog: float | None = None
    """What a countdown with no total began at."""

    @property
    def fraction(self) -> float:
        """The peak, less the items that were begun or overtaken and have not ended."""
        unfinished = 0.0 if self.lag is None else max(self.lag, self.burst) + self.lag / 2
        return max(min(self.peak.fraction, 1.0) - unfinished, 0.0)

    @property
    def pass_seconds(self) -> float | None:
        """The time from 0 to 100% at the pace seen so far."""
        gained = self.peak.fraction - self.first
        return (self.peak.at - self.since) / gained if gained > 0 else None

    def pack(self) -> str:
        """One short string: with their field names, a few series would crowd a status."""
        flags = [None if self.in_step is None else int(self.in_step), int(self.trusted)]
        start = [self.key, self.form, self.since, self.first, self.rises]
        points = [self.anchor, self.mark, self.peak, self.fall, self.step]
        rest = [self.row, self.labels, self.burst, self.lag, self.outran, self.costs, self.backlog]
        while rest and rest[-1] in (None, (), 0):
            rest.pop()
        return json.dumps([*start, *flags, *points, *rest], separators=(",", ":"))

    @classmethod
    def unpack(cls, packed: str) -> "Series | None":
        """None for what another version wrote; the series is then learnt again."""
        try:
            key, form, since, first, rises, in_step, trusted, *points = json.loads(packed)
            anchor, mark, peak, fall, step, *rest = points
            row, labels, burst, lag, outran, costs, backlog = rest + [None] * (7 - len(rest))
            return cls(
                key=key,
                form=Form(form),
                since=since,
                first=first,
                rises=rises,
                in_step=None if in_step is None else bool(in_step),
                trusted=bool(trusted),
                anchor=Point(*anchor),
                mark=mark and Point(*mark),
                peak=Point(*peak),
                fall=fall and Fall(*fall),
                step=step and LoopPosition(*step),
                row=row and Row(*row),
                labels=tuple(labels or ()),
                burst=burst or 0.0,
                lag=lag,
                outran=bool(outran),
                costs=costs and Costs(Point(*costs[0]), costs[1] and Point(*costs[1]), *costs[2:]),
                backlog=backlog,
            )
        except (ValueError, TypeError, LookupError):
            return None
