"""The table of `kubepace status`, with one row for each resource or run, and its footer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments, reference
from kubepace.status.terminal.plan_view import plan_hint
from kubepace.status.terminal.screen import STYLES, Line, Screen, column_widths, padded, span
from kubepace.status.terminal.times import age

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

    def footer(
        self, summaries: Sequence[Summary], jobs: Sequence[Summary], now: float, *, is_current: bool
    ) -> Iterator[Line]:
        """Yield the counts, and the command for the first row, which may have scrolled away."""
        yield []
        yield from plan_line(jobs, self._screen, now)
        yield health_counts(summaries, is_current=is_current)
        if (first := summaries[0]).trouble:
            yield [span("Next: ", "dim"), span(self._arguments.command_for(first))]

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


def plan_line(summaries: Sequence[Summary], screen: Screen, now: float) -> Iterable[Line]:
    hint = plan_hint(summaries, now)
    return screen.wrapped([], span(hint)) if hint else ()


def health_counts(summaries: Sequence[Summary], *, is_current: bool) -> Line:
    counts = sorted(Counter(summary.health for summary in summaries).items())
    parts = [span(f"{count:,} {_HEALTH_WORDS[health]}", STYLES[health]) for health, count in counts]
    line = [each for part in parts for each in (span(", "), part)][1:]
    return line if is_current else [span("When an operator last ran: ", "yellow"), *line]
