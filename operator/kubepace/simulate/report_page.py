"""The report as one HTML page with SVG charts, which needs no script and no other file.

The markup is in `templates/report.html`. This module works out the geometry and the colours.
"""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined

from kubepace.common.text import printable
from kubepace.simulate.report import Measure, SimulationReport, Steps, Timeline

_COLOURS = 6
"""The style sheet has the classes `s0` to `s5`."""
_TIME_UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


class Axis:
    """A chart's axis from zero or below, with round ticks, between two pixel positions."""

    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        least, most = min(0, *values, 0), max(0, *values, 0)
        span = most - least or 1
        power = math.pow(10, math.floor(math.log10(span / 5)))
        step = next(power * n for n in (1, 2, 5, 10) if span / (power * n) <= 7)
        first, last = math.floor(least / step), math.ceil((least + span) / step)
        self.ticks = [n * step for n in range(first, last + 1)]
        self.start, self.end = start, end

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def report_page(report: SimulationReport) -> str:
    """Render the page, in ASCII so that it survives a pipe in any encoding."""
    environment = Environment(
        loader=PackageLoader("kubepace.simulate"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
    )
    charts = [_LineChart(timeline, report) for timeline in report.timelines]
    page = environment.get_template("report.html").render(
        report=report, charts=charts, change=_change, colours=_COLOURS, version=version("kubepace")
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _change(measure: Measure, value: float | None, base: float | None) -> str:
    """Return the change from the baseline, unless that is a percentage or rounds to nothing."""
    is_share = "%" in measure.style + measure.label
    if value is None or not base or is_share or measure.show(base) == measure.show(0):
        return ""
    return f"{value / base - 1:+,.0%}" if abs(value / base - 1) >= 0.005 else ""


class _LineChart:
    def __init__(self, timeline: Timeline, report: SimulationReport) -> None:
        self.timeline = timeline
        points = [point for steps in timeline.lines.values() for point in steps]
        end = max((at for at, _ in points), default=0.0)
        self._seconds, self.unit = next(
            (u for u in _TIME_UNITS if end >= 3 * u[0]), _TIME_UNITS[-1]
        )
        self.xs = Axis([end / self._seconds], 64, 744)
        self.ys = Axis([value for _, value in points if value is not None], 200, 12)
        # A rule's line has the colour of its bars. Other lines take the rest, from the last.
        rows = {row.label: n for each in report.comparisons for n, row in enumerate(each.rows)}
        taken = {label: rows[label] % _COLOURS for label in timeline.lines if label in rows}
        spare = cycle([n for n in reversed(range(_COLOURS)) if n not in taken.values()] or [0])
        self.colours = {x: taken[x] if x in taken else next(spare) for x in timeline.lines}

    def path(self, steps: Steps) -> Iterator[str]:
        is_drawing = False
        for at, value in steps:
            x = self.xs.at(at / self._seconds)
            if is_drawing:
                yield f"H{x:g}"
            if value is not None:
                yield f"V{self.ys.at(value):g}" if is_drawing else f"M{x:g} {self.ys.at(value):g}"
            is_drawing = value is not None
