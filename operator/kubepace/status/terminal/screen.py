"""Terminal output for `kubepace status`: styled lines, wrapping, tables and detailed views."""

import io
import locale
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from kubepace.api.resource import Reason
from kubepace.common.text import printable
from kubepace.status.summary import Health
from kubepace.status.terminal.times import TimeFormatter

# In a pipe, the output must not depend on the width of the window.
PIPED_WIDTH = 80
MIN_COLUMN_WIDTH = 24
GAP = "  "

STYLES = {
    Health.TROUBLE: "bold red",
    Health.WARNING: "yellow",
    Health.FINE: "green",
    Health.DONE: "dim",
}

Line = list[Segment]


def span(text: str, style: str = "") -> Segment:
    """Make a piece of a line. All text goes through here, and none is read as markup."""
    return Segment(printable(text), Style.parse(style) if style else None)


def column_widths(rows: Sequence[Sequence[Segment]]) -> list[int]:
    """Measure all columns but the last, which takes the rest of the line."""
    return [max(cell_len(cell.text) for cell in cells) for cells in zip(*rows, strict=True)][:-1]


def padded(cells: Sequence[Segment], widths: Sequence[int]) -> Line:
    return [
        Segment(cell.text + " " * (width - cell_len(cell.text)) + GAP, cell.style)
        for cell, width in zip(cells, widths, strict=False)
    ]


class Screen:
    """The terminal or pipe that lines are written to."""

    def __init__(self, console: Console, *, is_terminal: bool, is_ascii: bool) -> None:
        self.console, self.is_terminal, self.is_ascii = console, is_terminal, is_ascii
        self._drawn: object = None

    @property
    def width(self) -> int:
        return self.console.width if self.is_terminal else PIPED_WIDTH

    @property
    def can_redraw(self) -> bool:
        return self.is_terminal and not self.console.is_dumb_terminal

    def wrapped(self, head: Line, text: Segment) -> Iterator[Line]:
        """Wrap `text` with a hanging indent, or start it below `head` if there is no room."""
        indent = Segment.get_line_length(head)
        if indent + cell_len(text.text) <= self.width or not text.text:
            yield [*head, text]
            return
        if self.width - indent < MIN_COLUMN_WIDTH and indent > 2 * len(GAP):
            yield head
            head, indent = [Segment(2 * GAP)], 2 * len(GAP)
        for part in Text(text.text).wrap(self.console, max(self.width - indent, 1)):
            yield [*head, Segment(part.plain.rstrip(), text.style)]
            head = [Segment(" " * indent)]

    def headline(
        self, title: str, state: str, health: Health, *troubles: Reason | None
    ) -> Iterator[Line]:
        """Begin a detailed view with its subject's state, and with each trouble once."""
        style = STYLES[health]
        if cell_len(printable(title)) <= self.width:
            yield from self.wrapped([span(title, "bold")], span(state, style))
        else:
            yield from self.wrapped([], span(title + state, "bold"))
        for why in dict.fromkeys(filter(None, troubles)):
            text = span(f"{why.reason}: {why.message}".rstrip(": "), style.removeprefix("bold "))
            yield from self.wrapped([span("  ! ", style)], text)

    def rule(self) -> list[Line]:
        """Return the lines that part one detailed view from the next."""
        return [[], [span("-" * min(self.width, 80), "dim")]]

    def table(
        self, rows: Sequence[Sequence[Segment]], indent: str = "", *, wraps: bool = True
    ) -> Iterator[Line]:
        widths = column_widths(rows)
        for row in rows:
            head = [Segment(indent), *padded(row, widths)]
            yield from self.wrapped(head, row[-1]) if wraps else [[*head, row[-1]]]

    def write(self, lines: Iterable[Line]) -> None:
        segments = (each for line in lines for each in (*_trimmed(line), Segment.line()))
        self.console.print(Segments(segments), crop=False)

    def write_data(self, text: str) -> None:
        self.console.print(Segments([Segment(text)]), crop=False)

    def note(self, *sentences: str | None) -> None:
        """Print to standard error, so that a script does not read it."""
        for sentence in filter(None, sentences if sys.stderr else ()):
            print(f"{printable(sentence)}.", file=sys.stderr, flush=True)

    def draw(self, top: list[Line], lines: Iterable[Line]) -> None:
        """Show as much as fits. An unchanged screen is left alone, so text can be selected."""
        shown, room = [], self.console.height - 2
        for line in (each for part in (top, lines) for each in part):
            room -= max(-(-Segment.get_line_length(_trimmed(line)) // self.width), 1)
            if room < 0:
                shown.append([span("... run it without --watch to see the rest", "dim")])
                break
            shown.append(line)
        if self._drawn != (frame := (shown, self.console.size)):
            self._drawn = frame
            with self.console:
                self.console.clear()
                self.write(shown)


def _trimmed(line: Line) -> Line:
    if line and not line[-1].text.strip():
        return _trimmed(line[:-1])
    return [*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style)] if line else line


def standard_output() -> Screen:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console()
    if console.no_color:
        console = Console(color_system=None)
    # Python writes UTF-8 even where the locale says that the terminal cannot show it.
    is_ascii = console.options.ascii_only or "utf" not in locale.getencoding().lower()
    return Screen(console, is_terminal=console.file.isatty(), is_ascii=is_ascii)


def shortened(name: str, width: int) -> str:
    """Cut out the middle, since some names differ at their start and others at their end."""
    if len(name := printable(name)) <= width:
        return name
    tail = (width - 2) // 2
    return f"{name[: width - 2 - tail]}..{name[-tail:]}"


class DetailView:
    """Collects the sections of the detailed view of one resource."""

    def __init__(self, screen: Screen, times: TimeFormatter) -> None:
        self.screen, self.times = screen, times
        self.lines: list[Line] = []

    def section(self, title: str, lines: Iterable[Line]) -> None:
        """Add a section, unless it has no lines."""
        if body := list(lines):
            heading = self.screen.wrapped([], span(title, "bold")) if title else ()
            self.lines += [[], *heading, *body]

    def facts(self, facts: Mapping[str, object]) -> None:
        """Add labelled values. One that is None or empty is left out, and never shown as zero."""
        known = {label: value for label, value in facts.items() if value not in (None, "")}
        rows = [[span(label, "dim"), span(str(value))] for label, value in known.items()]
        self.section("", self.screen.table(rows))

    def table(self, title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [[span("-" if each is None else str(each)) for each in row] for row in rows]
        heads = [[span(each, "dim") for each in head]] if head and cells else []
        self.section(title, self.screen.table(heads + cells, GAP))
