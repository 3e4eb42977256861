"""Reads one worker's traffic from CSV."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from kubepace.simulate.csvfile.cells import NUMBER
from kubepace.simulate.csvfile.reader import Column, CsvReader
from kubepace.simulate.csvfile.several import IDENTIFIER
from kubepace.simulate.csvfile.spans import Span
from kubepace.simulate.csvfile.table import Table
from kubepace.simulate.csvfile.units import TRAFFIC
from kubepace.simulate.series import Point, Series, SeriesOptions
from kubepace.simulate.wording import listed
from kubepace.trace.input_files import name_of, naming

_IN = re.compile(r"receiv|recv|ingress|inbound|incoming|download|\b(rx|(net|network)?in\b)")
_OUT = re.compile(
    r"transmit|sent|egress|outbound|outgoing|upload|\b(tx|send|trans\b|(net|network)?out\b)"
)
_EITHER = re.compile(r"\bnet|traffic|bandwidth")
_OTHER = re.compile(r"disk|packet|pck|pkt|err|drop|cpu|mem|swap|paging|cmp|mcst|limit|capacity")
_NOT_TRAFFIC = re.compile(r"(?<![a-z])(disk|packets?|errors?|cpu|memory)(?![a-z])")
RISING_ROWS = 10


def read_traffic(path: str, options: SeriesOptions) -> Series:
    """In bits a second: the largest of the chosen columns, such as in and out."""
    with naming(path):
        sheet = CsvReader(path, options)
        chosen, why = sheet.choose("traffic", _likely, _NOT_TRAFFIC)
        labels = listed([sheet.table.label(column) for column in chosen])
        sheet.remarks.assume(
            "columns",
            ", ".join(sheet.table.headings[column] or str(column + 1) for column in chosen),
            f"The traffic is {'the largest of ' if chosen[1:] else ''}{labels}, {why}.",
            "--column",
        )
        spans, bases = sheet.read([Column(column, TRAFFIC, options.unit) for column in chosen])
    points = [
        Point(span.seconds, rate and options.scale * rate)
        for span, rate in zip(spans, _largest(spans), strict=True)
    ]
    # One direction may outlast the other by a moment, which must not start a billing period.
    while points and points[-1].demand is None and any(spans[len(points) - 1].values):
        points.pop()
    series = Series(name_of(path), points, sheet.remarks)
    demands = series.demands
    rises = sum(later > earlier for earlier, later in pairwise(demands))
    if "counter" not in bases and rises >= max(RISING_ROWS, 0.95 * len(demands) - 1):
        sheet.remarks.notes.append(
            "The traffic rises from row to row. If it is a running total, give --unit B/counter."
        )
    return series


def _likely(table: Table, columns: list[int]) -> list[int]:
    """One column, or one for each direction. Empty if it is unclear."""
    words = {
        column: re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", table.headings[column]).lower()
        for column in columns
        if not IDENTIFIER.fullmatch(table.headings[column])
    }
    incoming, outgoing, either = (
        [c for c, text in words.items() if pattern.search(text) and not _OTHER.search(text)]
        for pattern in (_IN, _OUT, _EITHER)
    )
    if len(pair := _narrowed(table, incoming, outgoing)) == 2:
        return pair
    found = {*incoming, *outgoing, *either}
    if len(incoming) == len(outgoing) == 1 or len(found) == 1 == len(words):
        return sorted({*incoming, *outgoing} or found)
    return [c for c in found if not _is_label(table, c)] if found == {*either[:1]} else []


def _is_label(table: Table, column: int) -> bool:
    """One whole number throughout, with no unit, names a network or gives its speed."""
    first, *others = {row.cell(column) for row in table.rows} - {""}
    return first.isdecimal() and not others and not TRAFFIC.search(table.headings[column])


def _narrowed(table: Table, incoming: list[int], outgoing: list[int]) -> list[int]:
    """Passes over amounts beside rates, rounded copies of raw values, loopback and idle devices."""

    def numbers(column: int) -> Iterator[re.Match[str]]:
        return filter(None, (NUMBER.fullmatch(row.cell(column)) for row in table.rows))

    def is_rate(column: int) -> bool:
        first = next(numbers(column), None)
        return bool(
            TRAFFIC.search(table.headings[column]) or TRAFFIC.parse((first and first[3]) or "")
        )

    tests: list[Callable[[int], object]] = [
        is_rate,
        lambda column: "(RAW)" in table.headings[column],
        lambda column: not re.search(r"\blo\b", table.headings[column]),
        lambda column: any(re.search("[1-9]", number[1]) for number in numbers(column)),
    ]
    for test in tests:
        incoming, outgoing = ([*filter(test, each)] or each for each in (incoming, outgoing))
    return sorted({*incoming, *outgoing}) if len(incoming) == len(outgoing) == 1 else []


def _largest(spans: list[Span]) -> Iterator[float | None]:
    """Where a column is unknown, another counts only if it is above that one's nearest values.

    So a peak is never dropped, and a quiet direction never stands in for a busy one.
    """

    def latest(earlier: float | None, later: float | None) -> float | None:
        return earlier if later is None else later

    nearest = []
    for column in zip(*(span.values for span in spans), strict=True):
        nearest += [[*accumulate(column, latest)], [*accumulate(column[::-1], latest)][::-1]]
    for span, around in zip(spans, zip(*nearest, strict=True), strict=True):
        known = max((value for value in span.values if value is not None), default=None)
        yield known if known is not None and known >= max(x or 0 for x in around) else None
