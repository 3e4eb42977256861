"""The times of a table's rows: which column holds them, and their values in seconds.

`datetime.fromisoformat` and dateutil parse the dates. dateutil judges each cell alone, and swaps
day and month in silence when one order does not fit. So the order is settled here for the whole
column, and refused if no date shows it. Dates with dots have the day first. Times with no zone are
UTC. A plain number is an epoch time, a spreadsheet's day number, or in the unit of its heading.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise
from statistics import median_low

from dateutil import parser

from kubepace.common.text import plural, quoted
from kubepace.simulate.csvfile import records
from kubepace.simulate.csvfile.table import Table, parse_number
from kubepace.simulate.report import listed
from kubepace.simulate.series import Remarks, SeriesOptions
from kubepace.trace.input_files import InputError

Cells = Sequence[tuple[int, str]]
"""Cells with their line numbers."""

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "d": records.DAY}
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
# Both ranges run from 1990 to 2099.
_EPOCH_YEARS, _SPREADSHEET_YEARS = (6.3e8, 4.1e9), (32_874, 73_050)
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_ORDERS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
_NEAREST = "so each is placed nearest to the one before."
_UNDATED = datetime(2000, 1, 1)  # noqa: DTZ001 - a leap year, for cells that name none
# Only changes of zone within a file matter, so these are the names that come in pairs.
_HOURS_EAST = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_HOURS_EAST |= {"EET": 2, "EEST": 3, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CST": -6}
_HOURS_EAST |= {"CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# dateutil reads GMT+2 as two hours west, and JavaScript and Go add the zone's name to its offset.
_ZONE_NAME_AT_OFFSET = re.compile(r"(UTC|GMT)(?=[-+]\d)| \(.*\)$|\[.*\]$|(?<=[-+]\d{4}) [A-Z]+$")
# An offset from UTC has no space after its sign.
_END_OF_RANGE = re.compile(r"(:\d\d(?: ?[AaPp][Mm])?) (?:[-\u2013]|to) .*\d:\d\d.*")
_DAY_AND_MONTH = re.compile(r"^(\d{1,2})([./-])(\d{1,2})\.?,? +(?=\d{1,2}:\d\d)")
_CLOCK_AND_OFFSET = re.compile(r"\d{1,2}:\d\d[\d:.,]*(?: ?[-+][\d:]{2,5})?")


class NoTimesError(InputError):
    """The refusal of a file that has no times, when no step was given."""


def time_columns(table: Table, given: str | None) -> list[int]:
    """Return the column of times, or a column of dates and one of clock times, or none."""
    dated = table.columns_of(records.CellKind.TIME)
    if given is not None:
        found = [table.find(given, "--time-column")]
    else:
        named = [
            column
            for column, heading in enumerate(table.headings)
            if _TIME_HEADING.match(heading) and table.kinds[column] is not records.CellKind.MISSING
        ]
        found = ([column for column in named if column in dated] or dated or named)[:1]
        first = parse_number(table.rows[0].cell(0), "point")
        if not found and len(table.kinds) > 1 and first and _epoch_unit(first[0]):
            found = [0]
    if found and found[0] in dated and found[0] + 1 in dated:
        row = table.rows[0]
        if not records.CLOCK.search(row.cell(found[0])) and records.CLOCK.match(
            row.cell(found[0] + 1)
        ):
            found.append(found[0] + 1)
    return found


def read_times(
    table: Table, columns: list[int], decimal: str, options: SeriesOptions, remarks: Remarks
) -> list[tuple[float, records.Record]]:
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
    rows = [row for row in table.rows if not records.is_missing(row.cell(columns[0]))]
    if not rows:
        raise InputError(f"{labels} holds no times")
    if timeless := len(table.rows) - len(rows):
        remarks.notes.append(f"Skipped {plural(timeless, 'row')} with no time.")
    cells = [(row.line, " ".join(map(row.cell, columns)).strip()) for row in rows]
    is_compact = not options.time_unit and all(_COMPACT_DATE.fullmatch(c) for _, c in cells)
    if table.kinds[columns[0]] is records.CellKind.NUMBER and not is_compact:
        times = _read_numbers(cells, heading, decimal, options.time_unit, remarks)
    else:
        times = _read_dates(cells, options.date_order, table.date_order, remarks)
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
    remarks.assume("time_unit", unit, f"The unit of the times is {unit}, {why}.", "--time-unit")
    # Times are counted from the first and rounded, since a day's fraction is not exact.
    return [round((x - numbers[0]) * _SECONDS[unit], 0 if unit == "d" else 6) for x in numbers]


def _unit(
    numbers: list[float], stated: str | None, first: tuple[int, str], remarks: Remarks
) -> tuple[str, str]:
    middle = median_low(numbers)
    epoch, interval = _epoch_unit(middle), (max(numbers) - min(numbers)) / max(len(numbers) - 1, 1)
    if stated and not (epoch and epoch != stated and interval * _SECONDS[stated] < 1):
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
    place = f"line {first[0]}: time {quoted(first[1])}"
    raise InputError(f"{place} has no unit; give --time-unit s, ms, us or ns")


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
    fitting = (u for u in ("s", "ms", "us", "ns") if earliest < number * _SECONDS[u] < latest)
    return next(fitting, None)


def _read_dates(
    cells: Cells, given_order: str | None, usual_order: str | None, remarks: Remarks
) -> list[float]:
    """Read dates. `usual_order` is that in which the file's tool writes those with no year."""
    cells = [(line, _END_OF_RANGE.sub(r"\1", cell)) for line, cell in cells]
    is_yearless = all(_DAY_AND_MONTH.match(cell) for _, cell in cells)
    if is_yearless:
        dated = rf"\1\2\3\g<2>{_UNDATED.year} "
        cells = [(line, _DAY_AND_MONTH.sub(dated, cell)) for line, cell in cells]
        given_order = "mdy" if given_order == "ymd" else given_order
    order = _date_order(cells, given_order, usual_order if is_yearless else None, remarks)
    unknown: set[str] = set()
    moments = [_moment(line, cell, order, unknown) for line, cell in cells]
    if len(unknown) > 1:
        zones = listed(sorted(unknown))
        raise InputError(f"the time zones {zones} are not known; export the times in UTC")
    if any(moment.tzinfo is None for moment in moments):
        text = "Times with no zone are taken as UTC, so a change of clocks is a gap or a repeat."
        remarks.assume("time_zone", "UTC", text)
    if is_yearless or all(_lacks_year(cell) for _, cell in cells):
        moments = _in_years(moments)
        remarks.notes.append(f"The dates have no year, {_NEAREST}")
    times = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    if all(records.CLOCK.match(cell) and not _has_date(cell) for _, cell in cells):
        for index in range(1, len(times)):
            times[index] += records.DAY * round((times[index - 1] - times[index]) / records.DAY)
        remarks.notes.append(f"The times have no dates, {_NEAREST}")
    return times


def _lacks_year(cell: str) -> bool:
    """Detect a month's name with only one number besides the time of day."""
    numbers = re.findall(r"\d+", _CLOCK_AND_OFFSET.sub("", cell))
    return len(numbers) == 1 and len(numbers[0]) <= 2 and bool(records.MONTH.search(cell))


def _in_years(moments: list[datetime]) -> list[datetime]:
    """Add years that go on through New Year. One is a leap year only if it has 29 February."""
    years = [0]
    for earlier, later in pairwise(moments):
        years.append(years[-1] + round((earlier.month - later.month) / 12))
    dated = list(zip(years, moments, strict=True))
    leaps = [year for year, moment in dated if (moment.month, moment.day) == (2, 29)]
    first = _UNDATED.year - (leaps[0] if leaps else min(years) - 1)
    try:
        return [moment.replace(year=first + year) for year, moment in dated]
    except ValueError:
        raise InputError("its dates have no year, and fit none; export them with it") from None


def _has_date(cell: str) -> bool:
    return bool(records.NUMERIC_DATE.search(cell) or records.MONTH.search(cell))


def _date_order(cells: Cells, given: str | None, usual: str | None, remarks: Remarks) -> str:
    dates: dict[str, tuple[int, re.Match[str]]] = {}
    for line, cell in cells:
        if (match := records.NUMERIC_DATE.search(cell)) and (given == "ymd" or len(match[1]) < 4):
            dates.setdefault(match[0], (line, match))
    if not dates:
        order, why = "ymd", "as they name the month or begin with the year"
    elif usual and not given:
        order, why = usual, "as the tool that made the file writes them"
    else:
        order, why = (given, "as given") if given else _only_order(list(dates.values()))
    if any(_has_date(cell) for _, cell in cells[:1]):
        how = _ORDERS[order] if dates else "written"
        remarks.assume("date_order", order, f"Dates are read as {how}, {why}.", "--date-order")
    return order


def _only_order(dates: list[tuple[int, re.Match[str]]]) -> tuple[str, str]:
    first_line, first = dates[0]
    orders = ["dmy", "mdy", *(["ymd"] if first[2] == "-" and len(first[4]) < 4 else [])]
    for line, match in dates:
        # A date that fits no order is refused later, with its line.
        orders = [order for order in orders if _date(match, order)] or orders
        if len(orders) == 1:
            return orders[0], f"as {quoted(match[0])} on line {line} shows"
    if first[2] == ".":
        return "dmy", "as is usual with dots"
    if len(dates) == 1:
        return orders[0], "though all rows are of one day, so that the order changes nothing"
    flags = " or ".join(f"--date-order {order}" for order in orders)
    raise InputError(
        f"line {first_line}: {quoted(first[0])} does not show which is the day and which the"
        f" month; say so with {flags}"
    )


def _date(match: re.Match[str], order: str) -> date | None:
    digits = match[1], match[3], match[4]
    parts = dict(zip("ymd" if len(match[1]) == 4 else order, map(int, digits), strict=True))
    with suppress(ValueError):
        return date(parts["y"] + (2000 if parts["y"] < 100 else 0), parts["m"], parts["d"])
    return None


def _moment(line: int, cell: str, order: str, unknown: set[str]) -> datetime:
    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            unknown.update({name} - _HOURS_EAST.keys())
            return 3600 * _HOURS_EAST.get(name, 0)
        return seconds

    text = f"{cell[:8]}T{cell[8:]}" if cell.isdecimal() and cell[8:] else cell
    match = records.NUMERIC_DATE.search(cell)
    if match and (day := _date(match, order)):
        text = f"{cell[: match.start()]}{day}{cell[match.end() :]}"
    elif match:
        text = ""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # With neither a date nor a clock time, dateutil would guess.
    if len(text) <= records.MAX_CELL_LENGTH and (_has_date(text) or records.CLOCK.match(text)):
        with suppress(ValueError, OverflowError):
            text = _ZONE_NAME_AT_OFFSET.sub("", text)
            moment = parser.parse(text, default=_UNDATED, tzinfos=offset)
            moment.utcoffset()  # This refuses an offset of more than a day.
            return moment
    raise InputError(f"line {line}: {quoted(cell)} is not a time such as 2024-03-31 14:05:00")
