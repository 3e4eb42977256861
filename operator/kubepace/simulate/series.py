"""MERGED: A load over time, and what had to be assumed to read it.

What a CSV file does not say, and the user may.

The limit and the assumptions that both replays have.

A generated day of load, for trying a manifest with no data at hand.

Thins a long series to a line that a chart can show, and keeps its peaks.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

from kubepace.api.loadscaler import MAX_REPLICAS
from kubepace.api.resource import Spec
from kubepace.simulate.report import Assumption, Line
from kubepace.simulate.wording import lasting
from kubepace.trace.input_files import InputError

OnProgress = Callable[[float], None]
Steps = list[tuple[float, float | None]]
"""Seconds from the start, and a value from then on."""


def ignore_progress(share: float) -> None:
    """For callers that show none."""


@dataclass(frozen=True, slots=True)
class Point:
    seconds: float
    """How long it lasts."""
    demand: float | None
    """Bits a second, or replicas' worth of CPU. None is a gap."""
    memory: float | None = None
    """In replicas' worth, if it is replayed."""


@dataclass(slots=True)
class Remarks:
    assumptions: list[Assumption] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def assume(
        self, key: str, value: str | float | bool | None, text: str, option: str | None = None
    ) -> None:
        self.assumptions.append(Assumption(key, value, text, option))


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    points: Sequence[Point]
    remarks: Remarks

    @property
    def seconds(self) -> float:
        return sum(point.seconds for point in self.points)

    @property
    def measured_seconds(self) -> float:
        return sum(point.seconds for point in self.points if point.demand is not None)

    @property
    def demands(self) -> list[float]:
        return [point.demand for point in self.points if point.demand is not None]


def with_starts(points: Iterable[Point]) -> Iterator[tuple[float, Point]]:
    start = 0.0
    for point in points:
        yield start, point
        start += point.seconds


@dataclass(frozen=True, slots=True, kw_only=True)
class SeriesOptions:
    columns: tuple[str, ...] = ()
    """Headings, or numbers from 1, of the traffic or the CPU use."""
    memory_column: str | None = None
    time_column: str | None = None
    unit: str | None = None
    """Of `columns`, such as Mbit/s, KB/s or percent."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """Of times that are plain numbers."""
    step: float | None = None
    """Seconds from row to row. A file with no times needs it; in others it sets what a gap is."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    scale: float = 1.0
    """Multiplies the load."""
    workers: int = 1
    """How many workers each carry the traffic."""
    replicas: int | None = None
    """How many replicas the utilisation was measured on."""
    start_up: float = 60.0
    """Seconds until a new replica is ready."""

    def check(self) -> None:
        ranges = {
            "--step": (self.step, 0.001, 10_000_000),
            "--scale": (self.scale, 0.000_000_001, 1_000_000_000),
            "--workers": (self.workers, 1, 1_000_000),
            "--replicas": (self.replicas, 1, MAX_REPLICAS),
            "--start-up": (self.start_up, 0, 86_400),
        }
        for flag, (value, least, most) in ranges.items():
            if value is not None and not least <= value <= most:
                raise InputError(f"{flag} must be from {least:g} to {most:,}, not {value:g}")


MAX_DAYS = 100


def check_length(series: Series) -> None:
    if not series.measured_seconds:
        raise InputError(f"{series.name}: no row has a value in every column that is replayed")
    if series.measured_seconds > MAX_DAYS * 86_400:
        raise InputError(
            f"{series.name}: it covers {lasting(series.measured_seconds)}, and the limit is"
            f" {MAX_DAYS}. Replay a part of it, or check --time-unit and --step"
        )


def assume_basics(remarks: Remarks, spec: Spec, scale: float) -> None:
    remarks.assume("scale", scale, f"The load is multiplied by {scale:g}.", "--scale")
    if not spec.may_act:
        remarks.assume(
            "mode",
            "Enforce",
            "The manifest is suspended or only recommends. It is replayed as if it enforced.",
        )


def note_ignored(remarks: Remarks, kind: str, flags: dict[str, bool]) -> None:
    remarks.notes += [
        f"{flag} does not apply to a {kind}, and was ignored."
        for flag, is_given in flags.items()
        if is_given
    ]


STEP = 300
ROWS = 288
BURST_CHANCE = 0.02


def generated_day(peak: float) -> Series:
    """Quiet at night and busy after noon, with noise and a few bursts. Always the same."""
    noise, shares = random.Random(1), []
    for row in range(ROWS):
        daylight = max(0.0, -math.cos(2 * math.pi * (row / ROWS - 1 / 12)))
        burst = 0.3 if noise.random() < BURST_CHANCE else 0.0
        shares.append((0.04 + 0.7 * daylight) * noise.uniform(0.9, 1.1) + burst)
    remarks = Remarks()
    remarks.assume(
        "generated",
        True,
        "The load is a generated day that is quiet at night, and says nothing about yours."
        " Name a CSV file to replay your own.",
    )
    highest = max(shares)
    points = [Point(STEP, peak * share / highest) for share in shares]
    return Series("a generated example", points, remarks)


BUCKETS = 300


def steps_of(points: Iterable[Point]) -> Steps:
    return [(start, point.demand) for start, point in with_starts(points)]


def line_of(label: str, steps: Steps, end: float, unit: float = 1.0) -> Line:
    """The highest value in each of `BUCKETS` equal spans."""
    width = end / BUCKETS
    peaks: list[float | None] = [None] * BUCKETS
    for (start, value), (stop, _) in pairwise([*steps, (end, None)]):
        if value is not None and stop > start:
            first, last = int(round(start / width, 6)), math.ceil(round(stop / width, 6))
            for index in range(first, min(last, BUCKETS)):
                peaks[index] = max(peaks[index] or 0, value / unit)
    runs = (next(run) for _, run in groupby(enumerate(peaks), key=lambda each: each[1]))
    return Line(label, [*((index * width, peak) for index, peak in runs), (end, peaks[-1])])
