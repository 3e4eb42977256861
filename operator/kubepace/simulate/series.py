"""A load over time, and what the simulations of a BandwidthPool and a LoadScaler share."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

from kubepace.api.resource import Spec
from kubepace.common.text import decode_text
from kubepace.simulate.report import Assumption, Steps, Timeline, rough_duration
from kubepace.trace.input_files import InputError, UnreadableError, file_label, read_at_most

MAX_DAYS = 100
_CHART_POINTS = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class SeriesOptions:
    """The flags for a CSV file, which `cli.simulate` describes. Durations are in seconds."""

    columns: tuple[str, ...] = ()
    memory_column: str | None = None
    time_column: str | None = None
    unit: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    step: float | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    scale: float = 1.0
    workers: int = 1
    replicas: int | None = None
    start_up: float = 60.0


@dataclass(frozen=True, slots=True)
class Point:
    """A load that lasts for some seconds, in bits a second or in replicas' worth. None is a gap."""

    seconds: float
    demand: float | None
    memory: float | None = None


@dataclass(slots=True)
class Remarks:
    """The assumptions and notes that gather for the report while a series is read and replayed."""

    assumptions: list[Assumption] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def assume(
        self, key: str, value: str | float | bool | None, text: str, option: str | None = None
    ) -> None:
        self.assumptions.append(Assumption(key, value, text, option))

    def assume_scale_and_mode(self, scale: float, spec: Spec) -> None:
        self.assume("scale", scale, f"The load is multiplied by {scale:g}.", "--scale")
        if not spec.may_act:
            text = "The manifest is suspended or only recommends. It is replayed as if it enforced."
            self.assume("mode", "Enforce", text)

    def note_ignored(self, kind: str, options: SeriesOptions, *names: str) -> None:
        for name in names:
            if getattr(options, name) != getattr(SeriesOptions(), name):
                flag = f"--{name.replace('_', '-')}"
                self.notes.append(f"{flag} does not apply to a {kind}, and was ignored.")


@dataclass(frozen=True, slots=True)
class Series:
    """A load over time, with the name of its source."""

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

    def check_length(self) -> None:
        if not self.measured_seconds:
            raise InputError(f"{self.name}: no row has a value in every column that is replayed")
        if self.measured_seconds > MAX_DAYS * 86_400:
            raise InputError(
                f"{self.name}: it covers {rough_duration(self.measured_seconds)}, and the limit is"
                f" {MAX_DAYS} days. Replay a part of it, or check --time-unit and --step"
            )

    def timeline(self, title: str, unit: str, lines: Mapping[str, Steps], per: int = 1) -> Timeline:
        """Chart these lines, divided by `per`, and thinned to their peaks."""
        thinned = {label: _peaks(steps, self.seconds, per) for label, steps in lines.items()}
        return Timeline(f"{title}, at their highest in each span", unit, thinned)


def with_starts(points: Iterable[Point]) -> Iterator[tuple[float, Point]]:
    start = 0.0
    for point in points:
        yield start, point
        start += point.seconds


def _peaks(steps: Steps, end: float, per: int) -> Steps:
    width = end / _CHART_POINTS
    peaks: list[float | None] = [None] * _CHART_POINTS
    for (start, value), (stop, _) in pairwise([*steps, (end, None)]):
        if value is not None and stop > start:
            first, last = int(round(start / width, 6)), math.ceil(round(stop / width, 6))
            for index in range(first, min(last, _CHART_POINTS)):
                peaks[index] = max(peaks[index] or 0, value / per)
    runs = (next(run) for _, run in groupby(enumerate(peaks), key=lambda each: each[1]))
    return [*((index * width, peak) for index, peak in runs), (end, peaks[-1])]


def generated_day(peak: float) -> Series:
    """Make up a day that is quiet at night and busy after noon, with noise and a few bursts."""
    noise, shares, rows = random.Random(1), [], 288
    for row in range(rows):
        daylight = max(0.0, -math.cos(2 * math.pi * (row / rows - 1 / 12)))
        burst = 0.3 if noise.random() < 0.02 else 0.0
        shares.append((0.04 + 0.7 * daylight) * noise.uniform(0.9, 1.1) + burst)
    points = [Point(86_400 // rows, peak * share / max(shares)) for share in shares]
    text = "The load is a generated day, which says nothing about yours. Name a CSV file instead."
    return Series("a generated example", points, Remarks([Assumption("generated", True, text)]))


@contextmanager
def reading(path: str, max_mebibytes: int) -> Iterator[str]:
    """Give the text of a file, and put its name before each complaint that the block raises."""
    try:
        # Old tools pad a file with NUL, or end it with Ctrl-Z.
        text = decode_text(b"".join(read_at_most(path, max_mebibytes))).rstrip("\0\x1a")
        if "\0" in text:
            raise UnreadableError("is not text")
        yield text
    except UnreadableError as error:
        raise InputError(f"{file_label(path)}: it {error}") from None
    except InputError as error:
        raise type(error)(f"{file_label(path)}: {error}") from None
