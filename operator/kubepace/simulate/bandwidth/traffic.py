"""The reader of one worker's traffic from CSV, which finds its columns by their headings."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from kubepace.simulate.csvfile.reader import MAX_MIB, Column, CsvReader
from kubepace.simulate.csvfile.records import NUMBER
from kubepace.simulate.csvfile.spans import IDENTIFIER, Span
from kubepace.simulate.csvfile.table import Table
from kubepace.simulate.csvfile.units import TRAFFIC
from kubepace.simulate.report import listed
from kubepace.simulate.series import Point, Series, SeriesOptions, reading

_IN = re.compile(r"receiv|recv|ingress|inbound|incoming|download|\b(rx|(net|network)?in\b)")
_OUT = re.compile(
    r"transmit|sent|egress|outbound|outgoing|upload|\b(tx|send|trans\b|(net|network)?out\b)"
)
_EITHER = re.compile(r"\bnet|traffic|bandwidth")
_OTHER = re.compile(r"disk|packet|pck|pkt|err|drop|cpu|mem|swap|paging|cmp|mcst|limit|capacity")
_NOT_TRAFFIC = re.compile(r"(?<![a-z])(disk|packets?|errors?|cpu|memory)(?![a-z])")


def read_traffic(path: str, options: SeriesOptions) -> Series:
    """Read the largest of the chosen columns, such as in and out, in bits a second."""
    with reading(path, MAX_MIB) as text:
        reader = CsvReader(text, options)
        chosen, why = reader.choose("traffic", _likely_columns, _NOT_TRAFFIC)
        labels = listed([reader.table.label(column) for column in chosen])
        largest = "the largest of " if chosen[1:] else ""
        reader.assume_columns(chosen, f"The traffic is {largest}{labels}, {why}.")
        spans, bases = reader.read([Column(column, TRAFFIC, options.unit) for column in chosen])
    points = [
        Point(span.seconds, rate and options.scale * rate)
        for span, rate in zip(spans, _largest(spans), strict=True)
    ]
    # One direction may outlast the other by a moment, which must not start a billing period.
    while points and points[-1].demand is None and any(spans[len(points) - 1].values):
        points.pop()
    series = reader.series(path, points)
    demands = series.demands
    rises = sum(later > earlier for earlier, later in pairwise(demands))
    if "counter" not in bases and rises >= max(10, 0.95 * len(demands) - 1):
        reader.remarks.notes.append(
            "The traffic rises from row to row. If it is a running total, give --unit B/counter."
        )
    return series


def _likely_columns(table: Table, columns: list[int]) -> list[int]:
    """Return one column, or one for each direction, or none if the headings are unclear."""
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
    """Detect one whole number throughout, with no unit, which names a network or its speed."""
    first, *others = table.cells(column) - {""}
    return first.isdecimal() and not others and not TRAFFIC.search(table.headings[column])


def _narrowed(table: Table, incoming: list[int], outgoing: list[int]) -> list[int]:
    """Pass over amounts beside rates, rounded copies of raw values, loopback and idle devices."""

    def numbers(column: int) -> Iterator[re.Match[str]]:
        return filter(None, (NUMBER.fullmatch(row.cell(column)) for row in table.rows))

    def is_rate(column: int) -> bool:
        first = next(numbers(column), None)
        unit = (first and first[3]) or ""
        return bool(TRAFFIC.search(table.headings[column]) or TRAFFIC.parse(unit))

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
    """Yield the largest value of each span.

    Where a column is unknown, another counts only if it is above that one's nearest values.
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
