"""The table in a file: its headings, its rows among titles and totals, its numbers and units.

Numbers may have either decimal mark, and marks between the thousands. The decimal mark is taken
from the first number that can be read only one way. Failing that, it is a point if commas separate
the columns and every number has a point. Otherwise `1.234` is refused as ambiguous. `TRAFFIC` and
`UTILISATION` read units as headings, cells and `--unit` spell them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from kubepace.api.units import parse_duration
from kubepace.common.text import plural, quoted
from kubepace.simulate.csvfile.exports import rearranged
from kubepace.simulate.csvfile.records import (
    MAX_CELL_LENGTH,
    NUMBER,
    SAMPLE,
    CellKind,
    Record,
    check_size,
    is_missing,
    kind_of,
    split_records,
)
from kubepace.simulate.report import listed
from kubepace.simulate.series import Remarks
from kubepace.trace.input_files import InputError

_UNIT = re.compile(r"[\[(].*[\])]|%|percent|\w*(/s|ps)|m?s|utc|", re.IGNORECASE)
_LARGEST = 1e20
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_FORMS = {
    name: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?"
    )
    for name, (mark, group) in _MARKS.items()
}
_PLAIN = str.maketrans("\u2212", "-", " '\u2019\u00a0\u202f")
_PREFIXES = {"k": 1, "m": 2, "g": 3, "t": 4}
_RATE = re.compile(
    r"(?P<prefix>kilo|mega|giga|tera|[kmgt]i?)?(?P<what>bits?|bytes?|octets?|b)"
    r"(?:ps|(?:\s*/\s*|[ _]per[ _])(?P<per>s|sec|second|row|counter|min|minute|h|hour"
    r"|[1-9]\d{0,5} ?(?:s|min|m|h)))(?![a-z])",
    re.IGNORECASE,
)
_PROMETHEUS_RATE = re.compile(r"[\w (]*\bi?rate\(\w+_bytes_total(\{[^}]*\})?\[\w+\]\)+")


@dataclass(frozen=True, slots=True)
class Table:
    """The rows of data, with each column's heading and the kind of cell that it mostly holds."""

    separator: str
    headings: list[str]
    kinds: list[CellKind]
    rows: list[Record]
    date_order: str | None
    """The order in which the tool that made the file writes dates, if that is known."""

    def columns_of(self, kind: CellKind) -> list[int]:
        return [column for column, each in enumerate(self.kinds) if each is kind]

    def cells(self, column: int) -> set[str]:
        return {row.cell(column) for row in self.rows}

    def label(self, column: int) -> str:
        heading = self.headings[column]
        return quoted(heading) if heading else f"column {column + 1}"

    def choices(self, columns: list[int] | None = None) -> str:
        every = range(len(self.headings))
        return listed([f"{c + 1} {quoted(self.headings[c])}" for c in columns or every])

    def matching(self, name: str) -> list[int]:
        """Find columns by heading, by number from 1, or else by a word or a part of the heading."""
        wanted = name.strip().casefold()
        headings = [heading.casefold() for heading in self.headings]
        found = [column for column, heading in enumerate(headings) if heading == wanted]
        if not found and wanted.isdecimal():
            return [column for column in range(len(headings)) if str(column + 1) == wanted]
        word = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
        return (
            found
            or [column for column, heading in enumerate(headings) if word.search(heading)]
            or [column for column, heading in enumerate(headings) if wanted in heading]
        )

    def find(self, name: str, flag: str) -> int:
        found = self.matching(name)
        if len(found) != 1:
            raise InputError(
                f"{flag} {quoted(name)} names {plural(len(found), 'column')};"
                f" give a heading or a number from {self.choices(found)}"
            )
        return found[0]


def read_table(text: str, remarks: Remarks) -> Table:
    separator, records = split_records(text)
    records, dropped, date_order = rearranged(records)
    kinds = _kinds(records)
    # A row of data is recognised by the kind of its cell in this column.
    anchor = kinds.index(CellKind.TIME if CellKind.TIME in kinds else CellKind.NUMBER)
    first = next((i for i, each in enumerate(records) if _is_data(each, kinds, anchor)), 0)
    top, start, headings = _header(records[:first], kinds)
    rows, skipped = _rows(records[start:], kinds[anchor], anchor, headings)
    _check_widths(rows, len(headings) or len(kinds), separator)
    if skipped := sorted(dropped + records[:top] + skipped):
        examples = [f"line {each.line} {quoted(' '.join(each.cells).strip())}" for each in skipped]
        remarks.notes.append(
            f"Skipped {plural(len(skipped), 'row')} of titles, comments or totals:"
            f" {', '.join(examples[:3])}{', ...' if examples[3:] else '.'}"
        )
    width = max(len(headings), len(kinds))
    check_size(width, width * len(rows))
    headings += [""] * (width - len(headings))
    kinds += [CellKind.MISSING] * (width - len(kinds))
    for column in (column for column, kind in enumerate(kinds) if kind is CellKind.MISSING):
        # The sample can miss every value of a series that has a step of its own.
        cells = (cell for row in rows if not is_missing(cell := row.cell(column)))
        found = Counter(map(kind_of, islice(cells, SAMPLE)))
        kinds[column] = max(found, key=found.__getitem__, default=CellKind.MISSING)
    return Table(separator, headings, kinds, rows, date_order)


def _kinds(records: list[Record]) -> list[CellKind]:
    sample = ([*map(kind_of, each.cells)] for each in records[:: len(records) // SAMPLE + 1])
    shapes = [shape for shape in sample if CellKind.NUMBER in shape]
    if not shapes:
        raise InputError("it has no rows of numbers")
    # Ties go to the later rows, since titles come first.
    shapes.reverse()
    width = Counter(map(len, shapes)).most_common(1)[0][0]
    kinds = []
    for column in zip(*(shape for shape in shapes if len(shape) == width), strict=True):
        counts = Counter(kind for kind in column if kind is not CellKind.MISSING)
        kinds.append(counts.most_common(1)[0][0] if counts else CellKind.MISSING)
    if CellKind.NUMBER not in kinds:
        raise InputError("it has no column of numbers")
    return kinds


def _is_data(record: Record, kinds: list[CellKind], anchor: int) -> bool:
    pairs = zip(map(kind_of, record.cells), kinds, strict=False)
    return kind_of(record.cell(anchor)) is kinds[anchor] and (CellKind.NUMBER,) * 2 in pairs


def _header(above: list[Record], kinds: list[CellKind]) -> tuple[int, int, list[str]]:
    """Return where the header begins, where the data begins, and the headings."""
    needed = min(2, len(kinds) - kinds.count(CellKind.MISSING))

    def is_header(record: Record) -> bool:
        found = [*map(kind_of, record.cells)]
        is_over_numbers = (CellKind.TEXT, CellKind.NUMBER) in zip(found, kinds, strict=False)
        return len(found) >= needed and CellKind.TIME not in found and is_over_numbers

    candidates = [index for index, each in enumerate(above) if is_header(each)]
    if not candidates:
        return 0, 0, []
    at = candidates[-1]
    cells = list(above[at].cells)
    if at - 1 in candidates and all(_UNIT.fullmatch(cell) for cell in cells):
        names = above[at - 1].cells
        return at - 1, at + 1, [f"{x} {above[at].cell(i)}".strip() for i, x in enumerate(names)]
    cells[0] = cells[0].lstrip("# ")
    return at, at + 1, cells


def _rows(
    records: list[Record], kind: CellKind, anchor: int, headings: list[str]
) -> tuple[list[Record], list[Record]]:
    """Split the data from other rows. A damaged row counts as data, so that it is refused."""
    found = [kind_of(each.cell(anchor)) for each in records]
    fitting = [index for index, each in enumerate(found) if each is kind] or [0]
    rows: list[Record] = []
    skipped: list[Record] = []
    for index, (record, each) in enumerate(zip(records, found, strict=True)):
        is_inside = fitting[0] < index < fitting[-1]
        is_remark = record.cells[0].startswith("#") and each is not CellKind.MISSING
        is_label = each is CellKind.TEXT and not record.cell(anchor)[:1].isdigit()
        is_data = each is kind or (is_inside and not is_label and record.cells != headings)
        (rows if is_data and not is_remark else skipped).append(record)
    return rows, skipped


def _check_widths(rows: list[Record], width: int, separator: str) -> None:
    for row in rows:
        if any(row.cells[width:]):
            hint = "; quote numbers that have commas" if separator == "," else ""
            raise InputError(
                f"line {row.line} has {len(row.cells)} values for {plural(width, 'column')}{hint}"
            )


def parse_number(cell: str, decimal: str) -> tuple[float, str] | None:
    """Return a cell's value and unit, or None if it is not a number with this decimal mark."""
    match = NUMBER.fullmatch(cell) if len(cell) <= MAX_CELL_LENGTH else None
    if not match or not _FORMS[decimal].fullmatch(digits := match[1].translate(_PLAIN)):
        return None
    mark, group = _MARKS[decimal]
    value = float(digits.replace(group, "").replace(mark, ".") + (match[2] or ""))
    return (value, match[3] or "") if abs(value) <= _LARGEST else None


def find_decimal(table: Table, columns: list[int], given: str | None) -> tuple[str, str]:
    """Return the decimal mark, and how that is known."""
    if given:
        return given, "as given"
    doubtful = None
    for line, cell in _cells(table, columns):
        if len(readings := _readings(cell)) == 1:
            return next(iter(readings)), f"as {quoted(cell)} on line {line} shows"
        if len(set(readings.values())) > 1:
            doubtful = doubtful or (line, cell)
    if doubtful is None:
        return "point", "though no number has one"
    stride = len(table.rows) // SAMPLE + 1
    for line, cell in _cells(table, table.columns_of(CellKind.NUMBER), stride):
        if len(readings := _readings(cell)) == 1:
            return next(iter(readings)), f"as {quoted(cell)} on line {line} shows"
    if table.separator == "," and all("." in cell for _, cell in _cells(table, columns)):
        return "point", "since commas separate the columns and every number has a point"
    line, cell = doubtful
    readings = _readings(cell)
    raise InputError(
        f"line {line}: {quoted(cell)} may be {readings['point']:g} or {readings['comma']:g};"
        " say which with --decimal point or --decimal comma"
    )


def _readings(cell: str) -> dict[str, float]:
    return {name: found[0] for name in _MARKS if (found := parse_number(cell, name))}


def _cells(table: Table, columns: list[int], stride: int = 1) -> Iterator[tuple[int, str]]:
    for row in table.rows[::stride]:
        yield from ((row.line, cell) for column in columns if (cell := row.cell(column)))


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit, with the factor that turns it into bits, a share of the request, or cores."""

    name: str
    factor: float
    basis: Literal["second", "row", "counter", "share", "cores"]


@dataclass(frozen=True, slots=True)
class Units:
    """The units of one quantity. `parse` reads a unit by itself, and `search` one in a heading."""

    parse: Callable[[str], Unit | None]
    search: Callable[[str], Unit | None]
    choices: str
    may_be_mirrored: bool = False
    """Whether charts draw it below the axis. If not, a negative value marks missing data."""


_SHARES = {
    "%|percent|percentage|pct": Unit("percent", 0.01, "share"),
    "fraction|ratio": Unit("fraction", 1, "share"),
    "millicores?|mcpu": Unit("millicores", 0.001, "cores"),
    "cores?": Unit("cores", 1, "cores"),
}


def _rate(match: re.Match[str] | None) -> Unit | None:
    if match is None:
        return None
    prefix, what, per = match["prefix"] or "", match["what"], (match["per"] or "s").lower()
    # With the case of its other letters lost, a lone b may be bits or bytes.
    if (match[0].isupper() and what == "B") or (prefix == "m" and what == "b" and match["per"]):
        return None
    is_bits = what == "b" or what.lower().startswith("bit")
    is_binary = prefix[1:].lower() == "i"
    power = _PREFIXES.get(prefix[:1].lower(), 0)
    factor = (1 if is_bits else 8) * (1024 if is_binary else 1000) ** power
    name = f"{' KMGT'[power]}i" if is_binary else " kMGT"[power].strip()
    name += "bit" if is_bits else "B"
    if per in ("row", "counter"):
        return Unit(f"{name}/{per}", factor, "row" if per == "row" else "counter")
    count = per.rstrip("abcdefghijklmnopqrstuvwxyz ")
    letter = per[len(count) :].strip()[0]
    shown = f"{count}{'min' if letter == 'm' else letter}"
    return Unit(f"{name}/{shown}", factor / parse_duration(f"{count or 1}{letter}"), "second")


def _rate_in_heading(heading: str) -> Unit | None:
    if _PROMETHEUS_RATE.fullmatch(heading):
        return Unit("B/s", 8, "second")
    if re.search(r"\b[rt]xkB/s", heading):
        # sar's kilobyte has 1,024 bytes.
        return Unit("KiB/s", 8 * 1024, "second")
    # A unit may be joined to a word, as in rxMB/s and NetworkInMbps.
    starts = re.finditer(r"(?<![A-Za-z])|(?<=[rt]x)|(?<=[A-Za-z][a-z])(?=[A-Z])", heading)
    match = next(filter(None, (_RATE.match(heading, each.start()) for each in starts)), None)
    if match and heading.islower() and match["what"] == "b" and match["per"]:
        return None
    return _rate(match)


def _share(text: str) -> Unit | None:
    text = "millicores" if text == "m" else text.lower()
    return next((unit for form, unit in _SHARES.items() if re.fullmatch(form, text)), None)


def _share_in_heading(heading: str) -> Unit | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading)
    found = {_share(word) for word in re.findall(r"%|[A-Za-z]{2,}", spaced)}
    return next((unit for unit in _SHARES.values() if unit in found), None)


TRAFFIC = Units(
    lambda text: _rate(_RATE.fullmatch(text)),
    _rate_in_heading,
    "bit/s, kbit/s, Mbit/s, Gbit/s, B/s, kB/s, MB/s, KiB/s or MiB/s; B/row for the bytes of each"
    " row's time, or B/counter for a running total",
    may_be_mirrored=True,
)
UTILISATION = Units(
    _share,
    _share_in_heading,
    "percent or fraction, of what the replicas request; cores or millicores, of all together",
)
