"""Lists of resources: the table with a row for each, and `-o json`, `-o yaml` and `-o name`."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import yaml

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.reader import CachedResource
from kubepace.status.terminal.screen import STYLES, Line, Screen, age, column_widths, padded, span

DOCUMENT_FORMATS = ("json", "yaml", "name")
# On a terminal, a longer name pushes only its own row to the right.
MAX_COLUMN_WIDTH = 40
_HEALTH_WORDS = {
    Health.TROUBLE: "in trouble",
    Health.WARNING: "with a warning",
    Health.FINE: "fine",
    Health.DONE: "done",
}


class Listing:
    """A table of summaries. It keeps its column widths, so that rows added later line up."""

    def __init__(self, screen: Screen, arguments: Arguments) -> None:
        self._screen, self._arguments = screen, arguments
        self._is_wrapped = screen.is_terminal and arguments.output != "wide"
        self._first_column = 0 if arguments.all_namespaces else 1
        self._widths: list[int] = []

    def table(self, summaries: Sequence[Summary], now: float) -> Iterator[Line]:
        """Yield the rows, after a header the first time."""
        rows = [_cells(summary, now)[self._first_column :] for summary in summaries]
        if not self._widths:
            titles = ("NAMESPACE", "NAME", "STATE", "AGE", "DETAILS")
            head = [span(title, "bold") for title in titles[self._first_column :]]
            self._widths = column_widths([head, *rows])
            if self._is_wrapped:
                self._widths = [min(width, MAX_COLUMN_WIDTH) for width in self._widths]
            is_cramped = sum(self._widths) + 2 * len(self._widths) + 7 > self._screen.width
            last = [] if self._is_wrapped and is_cramped else head[-1:]
            yield padded(head, self._widths) + last
        for summary, cells in zip(summaries, rows, strict=True):
            yield from self._row(summary, cells)

    def footer(self, summaries: Sequence[Summary], *, is_current: bool) -> Iterator[Line]:
        """Yield the counts, and the command for the first row, which may have scrolled away."""
        yield from ([], health_counts(summaries, is_current=is_current))
        if (first := summaries[0]).trouble:
            place = ["-n", first.namespace] if first.namespace else []
            words = shlex.join([reference(first), *place, *self._arguments.kubectl_flags])
            yield [span("Next: ", "dim"), span(f"{self._arguments.command} {words}")]

    def _row(self, summary: Summary, cells: Line) -> Iterator[Line]:
        head, why = padded(cells, self._widths), summary.trouble
        trouble = f"{why.reason}: {why.message}".rstrip(": ") if why else ""
        style = STYLES[summary.health].removeprefix("bold ")
        if self._is_wrapped:
            yield from self._screen.wrapped(head, cells[-1])
            if trouble:
                yield from self._screen.wrapped([span("  ! ", style)], span(trouble, style))
        else:
            # Each resource takes one line, so that grep finds all of it.
            marker = "  ! " if summary.details else "! "
            yield [*head, cells[-1], span(trouble and marker + trouble, style)]


def _cells(summary: Summary, now: float) -> Line:
    names = [span(summary.namespace or "-"), span(reference(summary))]
    state = span(summary.state, STYLES[summary.health])
    return [*names, state, span(age(now - summary.created_at)), span(summary.details)]


def reference(summary: Summary) -> str:
    return f"{summary.kind.lower()}/{summary.name}"


def health_counts(summaries: Sequence[Summary], *, is_current: bool) -> Line:
    counts = sorted(Counter(summary.health for summary in summaries).items())
    parts = [span(f"{count:,} {_HEALTH_WORDS[health]}", STYLES[health]) for health, count in counts]
    line = [each for part in parts for each in (span(", "), part)][1:]
    return line if is_current else [span("When an operator last ran: ", "yellow"), *line]


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A YAML writer that also quotes the text that kubectl would read as a number or a boolean."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?([0-9_]+\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$|^[-+]?0o?[0-9_]+$"),
    list("-+.0123456789"),
)


def as_document(resources: Sequence[CachedResource], form: str, *, is_single: bool) -> str:
    if form == "name":
        return "".join(as_stream_item(each, form) for each in resources)
    items = [each.body for each in resources]
    as_list = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}
    return _dump(items[0] if is_single else as_list, form)


def as_stream_item(resource: CachedResource, form: str) -> str:
    if form == "name":
        return f"{resource.summary.kind.lower()}.{GROUP}/{resource.summary.name}\n"
    return ("---\n" if form == "yaml" else "") + _dump(resource.body, form)


def _dump(document: Json, form: str) -> str:
    """Write plain ASCII in either format, so that no escape code can reach a terminal."""
    if form == "yaml":
        return yaml.dump(document, Dumper=_Dumper, width=2**20)
    # The standard library is many times slower when it indents.
    return msgspec.json.format(json.dumps(document), indent=4) + "\n"
