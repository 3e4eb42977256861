"""MERGED: One row for each resource.

The resources themselves, as `kubectl get -o` writes them.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import yaml
from rich.segment import Segment

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.reader import CachedResource
from kubepace.status.terminal.screen import STYLES, Line, Screen, age, column_widths, padded, span

# Longer names push their own row to the right, and not every other row with it.
WIDEST_ON_A_TERMINAL = 40

_STANDINGS = {
    Health.TROUBLE: "in trouble",
    Health.WARNING: "with a warning",
    Health.FINE: "fine",
    Health.DONE: "done",
}


def reference(entry: Summary) -> str:
    """As this command and kubectl both take it."""
    return f"{entry.kind.lower()}/{entry.name}"


class Listing:
    """It remembers its columns, so that the rows which a watch appends line up."""

    def __init__(self, screen: Screen, arguments: Arguments) -> None:
        self._screen, self._request = screen, arguments
        self._is_wrapped = screen.is_terminal and arguments.output != "wide"
        self._widths: list[int] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._widths)

    def table(self, summaries: Sequence[Summary], now: float) -> Iterator[Line]:
        titles = ("NAMESPACE", "NAME", "STATE", "AGE", "DETAILS")
        head = [span(title, "bold") for title in titles[0 if self._request.all_namespaces else 1 :]]
        rows = [self._cells(entry, now) for entry in summaries]
        self._widths = column_widths([head, *rows])
        if self._is_wrapped:
            self._widths = [min(width, WIDEST_ON_A_TERMINAL) for width in self._widths]
        is_cramped = sum(self._widths) + 2 * len(self._widths) + 7 > self._screen.width
        yield padded(head, self._widths) + ([] if self._is_wrapped and is_cramped else head[-1:])
        for entry, cells in zip(summaries, rows, strict=True):
            yield from self._lines(entry, cells)

    def row(self, entry: Summary, now: float) -> Iterator[Line]:
        return self._lines(entry, self._cells(entry, now))

    def footer(self, summaries: Sequence[Summary], *, is_current: bool) -> Iterator[Line]:
        """A long list scrolls its first rows out of sight, so the last line points back."""
        yield []
        yield tally(summaries, is_current=is_current)
        if (first := summaries[0]).trouble:
            place = ["-n", first.namespace] if first.namespace else []
            words = shlex.join([reference(first), *place, *self._request.cluster_flags])
            yield [span("Next: ", "dim"), span(f"{self._request.command} {words}")]

    def _cells(self, entry: Summary, now: float) -> list[Segment]:
        cells = [
            span(reference(entry)),
            span(entry.state, STYLES[entry.health]),
            span(age(now - entry.created_at)),
            span(entry.summary),
        ]
        return [span(entry.namespace or "-"), *cells] if self._request.all_namespaces else cells

    def _lines(self, entry: Summary, cells: list[Segment]) -> Iterator[Line]:
        head, why = padded(cells, self._widths), entry.trouble
        trouble = f"{why.reason}: {why.message}".rstrip(": ") if why else ""
        style = STYLES[entry.health].removeprefix("bold ")
        if self._is_wrapped:
            yield from self._screen.wrapped(head, cells[-1])
            if trouble:
                yield from self._screen.wrapped([span("  ! ", style)], span(trouble, style))
        else:
            # One line each, for grep.
            marker = "  ! " if entry.summary else "! "
            yield [*head, cells[-1], span(trouble and marker + trouble, style)]


def tally(summaries: Sequence[Summary], *, is_current: bool) -> Line:
    counts = Counter(entry.health for entry in summaries)
    parts = [
        span(f"{counts[health]:,} {words}", STYLES[health])
        for health, words in _STANDINGS.items()
        if counts[health]
    ]
    line = [each for part in parts for each in (span(", "), part)][1:]
    return line if is_current else [span("When an operator last ran: ", "yellow"), *line]


DOCUMENT_FORMATS = ("json", "yaml", "name")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes the text that kubectl would read back as a number or a truth."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?([0-9_]+\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$|^[-+]?0o?[0-9_]+$"),
    list("-+.0123456789"),
)


def as_document(found: Sequence[CachedResource], form: str, *, is_single: bool) -> str:
    if form == "name":
        return "".join(as_stream_item(cached, form) for cached in found)
    items = [cached.body for cached in found]
    listed = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}
    return _dumped(items[0] if is_single else listed, form)


def as_stream_item(cached: CachedResource, form: str) -> str:
    if form == "name":
        return f"{cached.entry.kind.lower()}.{GROUP}/{cached.entry.name}\n"
    return ("---\n" if form == "yaml" else "") + _dumped(cached.body, form)


def _dumped(document: Json, form: str) -> str:
    """Both escape all that is not plain ASCII, so no text can steer a terminal."""
    if form == "yaml":
        return yaml.dump(document, Dumper=_Dumper, width=2**20)
    # The standard library is many times slower when it indents.
    return msgspec.json.format(json.dumps(document), indent=4) + "\n"
