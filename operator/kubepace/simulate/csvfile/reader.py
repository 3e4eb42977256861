"""The reader that picks columns of a CSV file, and gives their values as spans of time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kubepace.common.text import quoted
from kubepace.simulate.csvfile.records import CellKind, Record, is_missing
from kubepace.simulate.csvfile.spans import IDENTIFIER, Reading, Span, check_one_series, spans_of
from kubepace.simulate.csvfile.table import (
    Table,
    Unit,
    Units,
    find_decimal,
    parse_number,
    read_table,
)
from kubepace.simulate.csvfile.times import read_times, time_columns
from kubepace.simulate.report import listed
from kubepace.simulate.series import Point, Remarks, Series, SeriesOptions
from kubepace.trace.input_files import InputError

MAX_MIB = 32
_Values = list[float | None]


@dataclass(frozen=True, slots=True)
class Column:
    """A column to read, the unit that the user gave for it, and the key that reports its unit."""

    index: int
    units: Units
    given: str | None
    key: str = "unit"


class CsvReader:
    """A parsed CSV file, and the remarks on how it is being read."""

    def __init__(self, text: str, options: SeriesOptions) -> None:
        self.remarks, self._options = Remarks(), options
        self.table = table = read_table(text, self.remarks)
        self._time_columns = time_columns(table, options.time_column)
        numeric = [c for c in table.columns_of(CellKind.NUMBER) if c not in self._time_columns]
        # A data frame is saved with its row numbers, under no heading.
        self.numeric = [column for column in numeric if table.headings[column]] or numeric
        self.steps: list[float] = []
        """The step of each column that was read."""

    def assume_columns(self, columns: list[int], text: str) -> None:
        names = ", ".join(self.table.headings[column] or str(column + 1) for column in columns)
        self.remarks.assume("columns", names, text, "--column")

    def series(self, path: str, points: list[Point]) -> Series:
        return Series("standard input" if path == "-" else Path(path).name, points, self.remarks)

    def choose(
        self, what: str, pick: Callable[[Table, list[int]], list[int]], unlikely: re.Pattern[str]
    ) -> tuple[list[int], str]:
        """Return the columns that hold `what`, and how that is known.

        `pick` chooses by the headings. A column whose heading matches `unlikely` is not taken,
        even if it is the only one.
        """
        if self._options.columns:
            named = []
            for name in self._options.columns:
                # A name such as eth0 stands for all the columns of that device.
                found = self.table.matching(name)
                picked = found[1:] and pick(self.table, [c for c in found if c in self.numeric])
                named += picked or [self.table.find(name, "--column")]
            return list(dict.fromkeys(named)), "as given"
        if likely := pick(self.table, self.numeric):
            return likely, "going by the headings"
        headings = [self.table.headings[column].lower() for column in self.numeric]
        if len(headings) == 1 and not (unlikely.search(headings[0]) or self._is_identifier()):
            return self.numeric, "the only column of numbers"
        if not self.numeric:
            raise InputError(f"it has no column of numbers for the {what}")
        choices = self.table.choices(self.numeric)
        raise InputError(f"say which column holds the {what} with --column: {choices}")

    def _is_identifier(self) -> bool:
        """Test the only column of numbers. A series may be headed `node` too, but it varies."""
        [column] = self.numeric
        cells = self.table.cells(column)
        is_few = len(cells) < len(self.table.rows) / 2 and all(map(str.isdecimal, cells))
        return is_few and bool(IDENTIFIER.fullmatch(self.table.headings[column]))

    def read(self, columns: Sequence[Column]) -> tuple[list[Span], list[str]]:
        """Return the spans, in bits a second, shares or cores, and each column's `Unit.basis`."""
        table, options = self.table, self._options
        timed = [c for c in self._time_columns if table.kinds[c] is CellKind.NUMBER]
        decimal, why = find_decimal(table, [c.index for c in columns] + timed, options.decimal)
        rows = read_times(table, self._time_columns, decimal, options, self.remarks)
        unread = sorted({*self.numeric} - {c.index for c in columns})
        check_one_series(table, rows, unread)
        text = f"The decimal mark is a {decimal}, {why}."
        self.remarks.assume("decimal", decimal, text, "--decimal")
        read = [self._read(column, [row for _, row in rows], decimal) for column in columns]
        for key in dict.fromkeys(column.key for column in columns):
            self._assume_units(key, [(c, *r[1:]) for c, r in zip(columns, read, strict=True)])
        readings = []
        for (at, row), *values in zip(rows, *(each[0] for each in read), strict=True):
            is_blank = {*values} == {None} and all(is_missing(row.cell(c)) for c in unread)
            readings.append(Reading(at, row.line, tuple(values), is_blank))
        bases: list[str] = [each[1].basis for each in read]
        spans, self.steps = spans_of(readings, bases, options.step, self.remarks)
        self._check_own_times(columns, rows, decimal)
        return spans, bases

    def _check_own_times(
        self, columns: Sequence[Column], rows: list[tuple[float, Record]], decimal: str
    ) -> None:
        """Refuse series that stand side by side, each after its own times, and drift apart."""
        table, ours = self.table, self._time_columns
        if len(ours) != 1 or self._options.time_column is not None:
            return
        names = [heading.rstrip(" 0123456789") for heading in table.headings]
        for other in range(ours[0] + 2, max(column.index for column in columns)):
            if names[other] == names[ours[0]] and table.kinds[other] is table.kinds[ours[0]]:
                theirs = read_times(table, [other], decimal, self._options, Remarks())
                pairs = zip(rows, theirs, strict=False)
                if any(abs(a[0] - b[0]) > max(self.steps) for a, b in pairs):
                    raise InputError(
                        f"column {other + 1} holds other times for the series after it; join the"
                        " series by time, or pick one with --time-column and --column"
                    )

    def _assume_units(self, key: str, found: list[tuple[Column, Unit, str]]) -> None:
        ours = [
            (self.table.label(c.index), unit.name, why) for c, unit, why in found if c.key == key
        ]
        text = "; ".join(f"{label} is in {name}, {why}" for label, name, why in ours)
        names = ", ".join(dict.fromkeys(name for _, name, _ in ours))
        self.remarks.assume(key, names, f"{text[0].upper()}{text[1:]}.", "--unit")

    def _read(self, column: Column, rows: list[Record], decimal: str) -> tuple[_Values, Unit, str]:
        """Return a column's values, its unit, and how that is known."""
        label, parse = self.table.label(column.index), cache(column.units.parse)
        usual, why = self._usual_unit(column)
        headings = [heading.lower() for heading in self.table.headings]
        beside = headings.index("unit") if "unit" in headings and not usual else None
        values: _Values = []
        units: dict[Unit, None] = {}
        for row in rows:
            if is_missing(cell := row.cell(column.index)):
                values.append(None)
                continue
            place = f"line {row.line}: {quoted(cell)} in {label}"
            if not (number := parse_number(cell, decimal)):
                raise InputError(f"{place} is not a number with a decimal {decimal} (--decimal)")
            if number[0] < 0 and not column.units.may_be_mirrored:
                values.append(None)
                continue
            if number[1] and not parse(number[1]):
                raise InputError(f"{place} is in none of these units: {column.units.choices}")
            unit = parse(number[1] or ("" if beside is None else row.cell(beside))) or usual
            if unit is None:
                raise InputError(
                    f"the unit of {label} is not stated, or not clearly;"
                    f" give --unit: {column.units.choices}"
                )
            units[unit] = None
            values.append(number[0] * unit.factor)
        if not units:
            raise InputError(f"{label} holds no values: each cell is empty, or marks missing data")
        first = next(iter(units))
        if any(unit.basis != first.basis for unit in units):
            raise InputError(f"{label} mixes {listed([unit.name for unit in units])}")
        if list(units) != [usual]:
            names = " or ".join(unit.name for unit in units)
            first, why = Unit(names, first.factor, first.basis), "as its rows say"
        return self._unmirrored(values, rows, label), first, why

    def _usual_unit(self, column: Column) -> tuple[Unit | None, str]:
        stated = column.units.search(self.table.headings[column.index])
        if column.given is None:
            return stated, "as its heading says"
        if not (given := column.units.parse(column.given.strip())):
            raise InputError(f"--unit {quoted(column.given)} is none of {column.units.choices}")
        differs = f", though its heading says {stated.name}" if stated and stated != given else ""
        return given, f"as given{differs}"

    def _unmirrored(self, values: _Values, rows: list[Record], label: str) -> _Values:
        pairs = zip(values, rows, strict=True)
        line = next((row.line for value, row in pairs if value and value < 0), None)
        if line is None:
            return values
        if any(value and value > 0 for value in values):
            raise InputError(f"line {line}: {label} is negative; leave an unknown value empty")
        self.remarks.notes.append(f"{label} is mirrored, as in a chart, so its sign was dropped.")
        return [value and -value for value in values]
