"""Finds the column of times, and reads it as seconds."""

import re
from datetime import UTC, datetime
from statistics import median_low

from kubepace.simulate.csvfile.cells import CLOCK, CellKind, is_missing
from kubepace.simulate.csvfile.dates import DAY, Cells, read_dates
from kubepace.simulate.csvfile.records import Record
from kubepace.simulate.csvfile.table import Table, parse_number
from kubepace.simulate.series import Remarks, SeriesOptions
from kubepace.simulate.wording import counted, listed, quoted
from kubepace.trace.input_files import InputError

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "d": DAY}
_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|millis|milliseconds?",
    "us": "[u\u00b5]s|microseconds?",
    "ns": "ns|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hours?",
    "d": "days?",
}
_TIME_HEADING = re.compile(
    r"[\W_]*(time|date|epoch|unix|elapsed|zeit|datum|(ts?|seconds?|minutes?|hours?)(\W|$))"
    r"|.*timestamp",
    re.IGNORECASE,
)
_EPOCH_YEARS = 6.3e8, 4.1e9
"""From 1990 to 2099."""
_SPREADSHEET_YEARS = 32_874, 73_050
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")


class NoTimesError(InputError):
    """The file has no times, and no step was given."""


def time_columns(table: Table, given: str | None) -> list[int]:
    """None, one, or a date and its time of day."""
    dated = table.columns_of(CellKind.TIME)
    if given is not None:
        found = [table.find(given, "--time-column")]
    else:
        named = [
            column
            for column, heading in enumerate(table.headings)
            if _TIME_HEADING.match(heading) and table.kinds[column] is not CellKind.MISSING
        ]
        found = ([column for column in named if column in dated] or dated or named)[:1]
        first = parse_number(table.rows[0].cell(0), "point")
        if not found and len(table.kinds) > 1 and first and _epoch_unit(first[0]):
            found = [0]
    if found and found[0] in dated and found[0] + 1 in dated:
        row = table.rows[0]
        if not CLOCK.search(row.cell(found[0])) and CLOCK.match(row.cell(found[0] + 1)):
            found.append(found[0] + 1)
    return found


def read_times(
    table: Table, columns: list[int], decimal: str, options: SeriesOptions, remarks: Remarks
) -> list[tuple[float, Record]]:
    if not columns:
        if options.step is None:
            raise NoTimesError(
                "no column holds times; give the seconds from row to row with --step,"
                f" or pick --time-column from {table.choices()}"
            )
        return [(index * options.step, row) for index, row in enumerate(table.rows)]
    labels = listed([table.label(column) for column in columns])
    heading = table.headings[columns[0]]
    remarks.assume("time_column", heading, f"Times are read from {labels}.", "--time-column")
    rows = [row for row in table.rows if not is_missing(row.cell(columns[0]))]
    if not rows:
        raise InputError(f"{labels} holds no times")
    if timeless := len(table.rows) - len(rows):
        remarks.notes.append(f"Skipped {counted(timeless, 'row')} with no time.")
    cells = [(row.line, " ".join(map(row.cell, columns)).strip()) for row in rows]
    is_compact = not options.time_unit and all(_COMPACT_DATE.fullmatch(c) for _, c in cells)
    if table.kinds[columns[0]] is CellKind.NUMBER and not is_compact:
        times = _read_numbers(cells, heading, decimal, options.time_unit, remarks)
    else:
        times = read_dates(cells, options.date_order, table.date_order, remarks)
    return list(zip(times, rows, strict=True))


def _read_numbers(
    cells: Cells, heading: str, decimal: str, given: str | None, remarks: Remarks
) -> list[float]:
    numbers, units = [], set()
    for line, cell in cells:
        found = parse_number(cell, decimal)
        units.add(found[1] if found else "")
        if found is None or len(units) > 1:
            raise InputError(f"line {line}: {quoted(cell)} is not a time like those before it")
        numbers.append(found[0])
    stated = _stated_unit(units.pop() or heading)
    if not (given or stated) and _are_day_numbers(numbers, heading):
        unit, why = "d", "since they look like a spreadsheet's day numbers"
    else:
        unit, why = (given, "as given") if given else _unit(numbers, stated, cells[0], remarks)
    remarks.assume(
        "time_unit", unit, f"Times are numbers in the unit {unit}, {why}.", "--time-unit"
    )
    # Counted from the first and rounded, since a day's fraction is not exact.
    return [
        round((each - numbers[0]) * _SECONDS[unit], 0 if unit == "d" else 6) for each in numbers
    ]


def _unit(
    numbers: list[float], stated: str | None, first: tuple[int, str], remarks: Remarks
) -> tuple[str, str]:
    middle = median_low(numbers)
    epoch, pace = _epoch_unit(middle), (max(numbers) - min(numbers)) / max(len(numbers) - 1, 1)
    if stated and not (epoch and epoch != stated and pace * _SECONDS[stated] < 1):
        return stated, "as the file says"
    if epoch:
        year = datetime.fromtimestamp(middle * _SECONDS[epoch], UTC).year
        if stated:
            remarks.notes.append(
                f"The file says that its times are in {stated}, which would put its rows in 1970"
                f" and under a second apart. They were read in {epoch};"
                f" --time-unit {stated} overrules that."
            )
        return epoch, f"since only that gives a likely year, {year}"
    raise InputError(
        f"line {first[0]}: the time {quoted(first[1])} has no unit;"
        " give --time-unit s, ms, us or ns"
    )


def _are_day_numbers(numbers: list[float], heading: str) -> bool:
    first, last = min(numbers), max(numbers)
    is_dated = re.search("date|stamp", heading.lower()) and last - first <= len(numbers)
    is_dense = last - first < len(numbers) / 10
    return _SPREADSHEET_YEARS[0] < first < _SPREADSHEET_YEARS[1] and bool(is_dated or is_dense)


def _stated_unit(text: str) -> str | None:
    words = re.findall(r"[^\W\d_]+", text.lower())
    found = (u for u, form in _SPELLINGS.items() if any(re.fullmatch(form, w) for w in words))
    return next(found, None)


def _epoch_unit(number: float) -> str | None:
    earliest, latest = _EPOCH_YEARS
    return next(
        (u for u in ("s", "ms", "us", "ns") if earliest < number * _SECONDS[u] < latest), None
    )
