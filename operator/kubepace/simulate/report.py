"""MERGED: What a simulation found, in a form that every kind of output can show.

A study as JSON. Its keys are public.

A study as tables and text.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kubepace.common.text import printable


@dataclass(frozen=True, slots=True)
class Assumption:
    key: str
    """For JSON, in snake_case."""
    value: str | float | bool | None
    text: str
    """A whole sentence that includes the value."""
    option: str | None = None
    """The flag that changes it."""


@dataclass(frozen=True, slots=True)
class Measure:
    key: str
    label: str
    """With its unit."""
    style: str = ",.1f"
    """A format specification."""

    def show(self, value: float | None) -> str:
        return "-" if value is None else format(value, self.style)


@dataclass(frozen=True, slots=True)
class Row:
    key: str
    label: str
    values: Mapping[str, float | None]
    """By each measure's key. None where the trace cannot tell."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """Several rules on one workload. The first row is what the others are set against."""

    key: str
    title: str
    measures: Sequence[Measure]
    rows: Sequence[Row]
    charted: Sequence[str] = ()
    """The keys of the measures that a report draws as bars."""


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    points: Sequence[tuple[float, float | None]]
    """Seconds from the start, and the value from then on. None is a gap."""


@dataclass(frozen=True, slots=True)
class Timeline:
    title: str
    unit: str
    lines: Sequence[Line]
    """Each of a few hundred points at most."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulationReport:
    kind: str
    """`jobs`, `bandwidth` or `load`."""
    subject: str
    """What was replayed, in one line."""
    findings: Sequence[str]
    """The answer in a few sentences, losses as well as gains."""
    comparisons: Sequence[Comparison]
    assumptions: Sequence[Assumption]
    notes: Sequence[str] = ()
    """What was left out of the input, or filled in."""
    timelines: Sequence[Timeline] = ()


FORMAT_VERSION = 1


def report_json(study: SimulationReport) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "kind": study.kind,
        "subject": study.subject,
        "findings": list(study.findings),
        "comparisons": {each.key: _comparison(each) for each in study.comparisons},
        "assumptions": {
            each.key: {"value": each.value, "text": each.text, "option": each.option}
            for each in study.assumptions
        },
        "notes": list(study.notes),
    }
    return json.dumps(document, indent=2, allow_nan=False)


def _comparison(comparison: Comparison) -> dict[str, object]:
    return {
        "title": comparison.title,
        "measures": {each.key: each.label for each in comparison.measures},
        "rows": {
            row.key: {"label": row.label}
            | {each.key: _rounded(row.values.get(each.key)) for each in comparison.measures}
            for row in comparison.rows
        },
    }


def _rounded(value: float | None) -> float | None:
    """The last digits differ from one processor to another."""
    return float(f"{value:.9g}") if isinstance(value, float) else value


# In a pipe the output must not depend on the window that it was started from.
PIPED_WIDTH = 100


def print_report(study: SimulationReport) -> None:
    console = Console()
    console.width = min(console.width, 120) if console.is_terminal else PIPED_WIDTH
    console.print(_text(study.subject, "bold"))
    _print_list(console, "", study.findings)
    for comparison in study.comparisons:
        console.print()
        console.print(_text(comparison.title, "bold"))
        console.print(_table(comparison))
    assumed = (f"{a.text} ({a.option})" if a.option else a.text for a in study.assumptions)
    _print_list(console, "Assumptions", assumed)
    _print_list(console, "Notes", study.notes)


def _table(comparison: Comparison) -> Table:
    """The rules are the columns, since there are fewer of them."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(overflow="fold")
    for row in comparison.rows:
        table.add_column(_text(row.label), justify="right", overflow="fold")
    for measure in comparison.measures:
        cells = (measure.show(row.values.get(measure.key)) for row in comparison.rows)
        table.add_row(*map(_text, (measure.label, *cells)))
    return table


def _print_list(console: Console, title: str, items: Iterable[str]) -> None:
    if not (lines := list(items)):
        return
    console.print()
    if title:
        console.print(_text(title, "bold"))
    for line in lines:
        wrapped = _text(line).wrap(console, max(console.width - 2, 10))
        for index, part in enumerate(wrapped):
            console.print(Text(("  " if index else "- ") + part.plain.rstrip()))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
