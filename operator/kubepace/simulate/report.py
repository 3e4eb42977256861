"""The report of a simulation: its model, its common phrases, and its text, JSON and HTML.

The HTML is one page with SVG charts, which needs no script and no other file. Its markup is in
`templates/report.html`, and this module works out the geometry and the colours.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kubepace.common.text import printable

OnProgress = Callable[[float], None]
"""A callback that takes the share of a simulation that is done."""
Steps = list[tuple[float, float | None]]
"""Pairs of the seconds from the start and the value from then on. None is a gap."""
Sentences = Mapping[tuple[str, str | float], str]
"""The texts of assumptions that no flag changes, by their JSON key and value."""

FORMAT_VERSION = 1
_PRINTED_WORKLOADS = 15
_COLOURS = 6
"""The style sheet has the classes `s0` to `s5`."""
_TIME_UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


@dataclass(frozen=True, slots=True)
class Assumption:
    """Something that the figures rest on: its JSON key, its value, a sentence, and its flag."""

    key: str
    value: str | float | bool | None
    text: str
    option: str | None = None


@dataclass(frozen=True, slots=True)
class Measure:
    """A quantity that is compared: its JSON key, its label with the unit, and its number format."""

    key: str
    label: str
    style: str = ",.1f"

    def show(self, value: float | None) -> str:
        return "-" if value is None else format(value, self.style)


@dataclass(frozen=True, slots=True)
class Row:
    """The figures of one rule, by each measure's key. None means that the input cannot tell."""

    key: str
    label: str
    values: Mapping[str, float | None]


@dataclass(frozen=True, slots=True)
class Comparison:
    """Several rules on one workload. The first row is the baseline of the others."""

    key: str
    title: str
    measures: Sequence[Measure]
    rows: Sequence[Row]
    charted: Sequence[str] = ()
    """The keys of the measures that the HTML page draws as bars."""


@dataclass(frozen=True, slots=True)
class Timeline:
    """A chart over time, with its lines by their labels. Each has a few hundred points at most."""

    title: str
    unit: str
    lines: Mapping[str, Steps]


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulationReport:
    """What a simulation found, in a form that every kind of output can show."""

    kind: str
    """One of `jobs`, `bandwidth` and `load`."""
    subject: str
    findings: Sequence[str]
    """The answer in a few sentences, with losses as well as gains."""
    comparisons: Sequence[Comparison]
    assumptions: Sequence[Assumption]
    notes: Sequence[str] = ()
    """What was left out of the input, or filled in."""
    timelines: Sequence[Timeline] = ()
    breakdown: Comparison | None = None
    """A table whose rows are workloads, and not rules."""


def ignore_progress(share: float) -> None:
    """Do nothing, for callers that show no progress."""


def progress_between(on_progress: OnProgress, start: float, end: float) -> OnProgress:
    """Return the callback for a stage that covers `start` to `end` of the whole simulation."""
    return lambda share: on_progress(start + share * (end - start))


def listed(items: Sequence[str]) -> str:
    """Join items as "a, b and c", naming twelve at most."""
    if len(items) > 12:
        items = [*items[:12], f"{len(items) - 12:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def rough_duration(seconds: float) -> str:
    for size, unit in _TIME_UNITS[:-1]:
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{round(seconds, 3):g} s"


def saving_percent(amount: float, baseline: float) -> float | None:
    return 100 * (1 - amount / baseline) if baseline else None


def compared(amount: float, baseline: float) -> str:
    """Return a phrase such as "12.5% less than"."""
    if (saved := saving_percent(amount, baseline)) is None:
        return "more than" if amount else "the same as"
    if abs(saved) < 0.05:
        return "about the same as"
    return f"{abs(saved):,.1f}% {'less' if saved > 0 else 'more'} than"


def report_json(report: SimulationReport) -> str:
    """Return the output of `--json`, whose keys are public."""
    document: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "kind": report.kind,
        "subject": report.subject,
        "findings": list(report.findings),
        "comparisons": {each.key: _comparison_json(each) for each in report.comparisons},
        "assumptions": {
            each.key: {"value": each.value, "text": each.text, "option": each.option}
            for each in report.assumptions
        },
        "notes": list(report.notes),
    }
    if report.breakdown:
        document["workloads"] = _comparison_json(report.breakdown)
    return json.dumps(document, indent=2, allow_nan=False)


def _comparison_json(comparison: Comparison) -> dict[str, object]:
    measures = {each.key: each.label for each in comparison.measures}
    rows = {
        row.key: {"label": row.label} | {key: _rounded(row.values.get(key)) for key in measures}
        for row in comparison.rows
    }
    return {"title": comparison.title, "measures": measures, "rows": rows}


def _rounded(value: float | None) -> float | None:
    # The last digits differ from one processor to another.
    return float(f"{value:.9g}") if isinstance(value, float) else value


def print_report(report: SimulationReport) -> None:
    """Print the report as text, with a table for each comparison and a column for each rule."""
    console = Console()
    # In a pipe, the output must not depend on the window that it was started from.
    console.width = min(console.width, 120) if console.is_terminal else 100
    _print_list(console, f"{printable(report.subject)}\n", report.findings)
    for comparison in report.comparisons:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.add_column(overflow="fold")
        for row in comparison.rows:
            table.add_column(Text(printable(row.label)), justify="right", overflow="fold")
        for measure in comparison.measures:
            cells = (measure.show(row.values.get(measure.key)) for row in comparison.rows)
            table.add_row(Text(printable(measure.label)), *cells)
        console.print(Text(f"\n{printable(comparison.title)}", "bold"), table)
    if report.breakdown:
        _print_breakdown(console, report.breakdown)
    assumed = [f"{a.text} ({a.option})" if a.option else a.text for a in report.assumptions]
    _print_list(console, "\nAssumptions", assumed)
    if report.notes:
        _print_list(console, "\nNotes", report.notes)


def _print_breakdown(console: Console, breakdown: Comparison) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column(overflow="fold")
    for measure in breakdown.measures:
        table.add_column(measure.label, justify="right", overflow="fold", max_width=10)
    for row in breakdown.rows[:_PRINTED_WORKLOADS]:
        cells = (measure.show(row.values.get(measure.key)) for measure in breakdown.measures)
        table.add_row(Text(printable(row.label)), *cells)
    console.print(Text(f"\n{breakdown.title}", "bold"), table)
    if (more := len(breakdown.rows) - _PRINTED_WORKLOADS) > 0:
        console.print(Text(f"--report and --json have {more:,} more."))


def _print_list(console: Console, title: str, items: Sequence[str]) -> None:
    console.print(Text(title, "bold"))
    for item in items:
        wrapped = Text(printable(item)).wrap(console, max(console.width - 2, 10))
        console.print(Text("- " + "\n  ".join(line.plain.rstrip() for line in wrapped)))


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
        fitting = (each for each in _TIME_UNITS if end >= 3 * each[0])
        self._seconds, self.unit = next(fitting, _TIME_UNITS[-1])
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
