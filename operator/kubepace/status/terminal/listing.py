"""One row for each resource."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.segment import Segment

from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments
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

    def __init__(self, screen: Screen, request: Arguments) -> None:
        self._screen, self._request = screen, request
        self._is_wrapped = screen.is_terminal and request.output != "wide"
        self._widths: list[int] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._widths)

    def table(self, entries: Sequence[Summary], now: float) -> Iterator[Line]:
        titles = ("NAMESPACE", "NAME", "STATE", "AGE", "DETAILS")
        head = [span(title, "bold") for title in titles[0 if self._request.all_namespaces else 1 :]]
        rows = [self._cells(entry, now) for entry in entries]
        self._widths = column_widths([head, *rows])
        if self._is_wrapped:
            self._widths = [min(width, WIDEST_ON_A_TERMINAL) for width in self._widths]
        is_cramped = sum(self._widths) + 2 * len(self._widths) + 7 > self._screen.width
        yield padded(head, self._widths) + ([] if self._is_wrapped and is_cramped else head[-1:])
        for entry, cells in zip(entries, rows, strict=True):
            yield from self._lines(entry, cells)

    def row(self, entry: Summary, now: float) -> Iterator[Line]:
        return self._lines(entry, self._cells(entry, now))

    def footer(self, entries: Sequence[Summary], *, is_current: bool) -> Iterator[Line]:
        """A long list scrolls its first rows out of sight, so the last line points back."""
        yield []
        yield tally(entries, is_current=is_current)
        if (first := entries[0]).trouble:
            place = ["-n", first.namespace] if first.namespace else []
            words = shlex.join([reference(first), *place, *self._request.cluster_flags])
            yield [span("Next: ", "dim"), span(f"{self._request.command} {words}")]

    def _cells(self, entry: Summary, now: float) -> list[Segment]:
        cells = [
            span(reference(entry)),
            span(entry.state, STYLES[entry.standing]),
            span(age(now - entry.created_at)),
            span(entry.summary),
        ]
        return [span(entry.namespace or "-"), *cells] if self._request.all_namespaces else cells

    def _lines(self, entry: Summary, cells: list[Segment]) -> Iterator[Line]:
        head, why = padded(cells, self._widths), entry.trouble
        trouble = f"{why.reason}: {why.message}".rstrip(": ") if why else ""
        style = STYLES[entry.standing].removeprefix("bold ")
        if self._is_wrapped:
            yield from self._screen.wrapped(head, cells[-1])
            if trouble:
                yield from self._screen.wrapped([span("  ! ", style)], span(trouble, style))
        else:
            # One line each, for grep.
            marker = "  ! " if entry.summary else "! "
            yield [*head, cells[-1], span(trouble and marker + trouble, style)]


def tally(entries: Sequence[Summary], *, is_current: bool) -> Line:
    counts = Counter(entry.standing for entry in entries)
    parts = [
        span(f"{counts[standing]:,} {words}", STYLES[standing])
        for standing, words in _STANDINGS.items()
        if counts[standing]
    ]
    line = [each for part in parts for each in (span(", "), part)][1:]
    return line if is_current else [span("When an operator last ran: ", "yellow"), *line]
