"""Scales a trace to a fleet, replays it, and sets a score against the goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kubepace.simulate.csvfile.times import NoTimesError
from kubepace.simulate.load.replay import FleetSettings, ScalingRule, Score, replay
from kubepace.simulate.load.utilisation import read_utilisation
from kubepace.simulate.series import Point, SeriesOptions
from kubepace.trace.input_files import InputError

UNTIMED_PERIOD = 30.0
FIRST_UTILISATION = 0.7


@dataclass(frozen=True)
class Trace:
    name: str
    rows: Sequence[tuple[float, float]]
    """Seconds, and the load as a fraction of the trace's peak."""

    def half(self, which: str) -> "Trace":
        middle = len(self.rows) // 2
        return Trace(self.name, self.rows[:middle] if which == "first" else self.rows[middle:])


@dataclass(frozen=True)
class Conditions:
    size: int = 20
    """How many replicas the trace's peak would fill."""
    start_up: float = 60.0

    @property
    def most(self) -> int:
        return 3 * self.size


def read_trace(path: str) -> Trace:
    """The load before a gap lasts through it. The unit is of no account, as the peak is 1."""
    options = SeriesOptions(unit="fraction")
    try:
        series = read_utilisation(path, options)
    except NoTimesError:
        series = read_utilisation(path, replace(options, step=UNTIMED_PERIOD))
    if len(series.demands) < 2 or not (peak := max(series.demands)):
        raise InputError(f"{path}: needs at least two rows, and some load")
    rows: list[tuple[float, float]] = []
    for point in series.points:
        if point.demand is not None:
            rows.append((point.seconds, point.demand / peak))
        elif rows:
            rows[-1] = rows[-1][0] + point.seconds, rows[-1][1]
    return Trace(Path(path).stem, rows)


def score(trace: Trace, rule: ScalingRule, conditions: Conditions) -> Score:
    size = conditions.size
    first = max(1, math.ceil(trace.rows[0][1] * size / FIRST_UTILISATION))
    points = [Point(seconds, share * size) for seconds, share in trace.rows]
    return replay(points, rule, FleetSettings(first, 1, conditions.most, conditions.start_up))


def misses(ours: Score, other: Score) -> list[str]:
    """The parts of the goal that `ours` does not reach."""
    reached = {
        "overload": ours.overloaded_minutes <= other.overloaded_minutes,
        "hours": ours.replica_hours <= other.replica_hours,
        "actions": 2 * ours.actions <= other.actions,
    }
    return [part for part, is_reached in reached.items() if not is_reached]
