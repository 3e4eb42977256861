"""What is remembered of one series of reports."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from kubepace.policy.progress.points import Point
from kubepace.policy.progress.stage_costs import Costs
from kubepace.policy.progress.wording import Form


class Fall(NamedTuple):
    """What a series had reached before it last fell."""

    times: int
    peak: float
    pass_seconds: int
    """How long a whole pass from 0 to 100% took, or would have taken."""


class Step(NamedTuple):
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
    step: Step | None = None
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
                step=step and Step(*step),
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
