"""What is remembered of one series of reports."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubepace.policy.progress.cpu_time import cpu_at
from kubepace.policy.progress.wording import Form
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
        return json.dumps([*start, *flags, *points], separators=(",", ":"))

    @classmethod
    def unpack(cls, packed: str) -> "Series | None":
        """None for what another version wrote; the series is then learnt again."""
        try:
            key, form, since, first, rises, in_step, trusted, *points = json.loads(packed)
            anchor, mark, peak, fall, step = points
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
            )
        except (ValueError, TypeError):
            return None
