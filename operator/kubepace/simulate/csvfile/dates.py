"""Reads dates and times of day, in the spellings that exports and spreadsheets use."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise

from dateutil import parser

from kubepace.simulate.csvfile.cells import CLOCK, MAX_LENGTH, MONTH, NUMERIC_DATE
from kubepace.simulate.series import Remarks
from kubepace.simulate.wording import listed, quoted
from kubepace.trace.input_files import InputError

Cells = Sequence[tuple[int, str]]
"""Each with its line."""

DAY = 86_400
_ORDERS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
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


def read_dates(
    cells: Cells, given_order: str | None, usual_order: str | None, remarks: Remarks
) -> list[float]:
    """`usual_order` is that in which the file's tool writes dates that have no year."""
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
        remarks.notes.append("The dates have no year, so each is taken as nearest to the last.")
    times = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    if all(CLOCK.match(cell) and not _has_date(cell) for _, cell in cells):
        for index in range(1, len(times)):
            times[index] += DAY * round((times[index - 1] - times[index]) / DAY)
        remarks.notes.append("The times have no dates, so each is taken as nearest to the last.")
    return times


def _lacks_year(cell: str) -> bool:
    """A month's name, and only one number besides the time of day."""
    if not MONTH.search(cell):
        return False
    numbers = re.findall(r"\d+", _CLOCK_AND_OFFSET.sub("", cell))
    return len(numbers) == 1 and len(numbers[0]) <= 2


def _in_years(moments: list[datetime]) -> list[datetime]:
    """Goes on through New Year. A year is a leap year only if a row is of 29 February."""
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
    return bool(NUMERIC_DATE.search(cell) or MONTH.search(cell))


def _date_order(cells: Cells, given: str | None, usual: str | None, remarks: Remarks) -> str:
    dates: dict[str, tuple[int, re.Match[str]]] = {}
    for line, cell in cells:
        if (match := NUMERIC_DATE.search(cell)) and (given == "ymd" or len(match[1]) < 4):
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
    try:
        return date(parts["y"] + (2000 if parts["y"] < 100 else 0), parts["m"], parts["d"])
    except ValueError:
        return None


def _moment(line: int, cell: str, order: str, unknown: set[str]) -> datetime:
    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            unknown.update({name} - _HOURS_EAST.keys())
            return 3600 * _HOURS_EAST.get(name, 0)
        return seconds

    text = f"{cell[:8]}T{cell[8:]}" if cell.isdecimal() and cell[8:] else cell
    match = NUMERIC_DATE.search(cell)
    if match and (day := _date(match, order)):
        text = f"{cell[: match.start()]}{day}{cell[match.end() :]}"
    elif match:
        text = ""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # Anything less would leave dateutil to guess.
    if len(text) <= MAX_LENGTH and (_has_date(text) or CLOCK.match(text)):
        with suppress(ValueError, OverflowError):
            moment = parser.parse(
                _ZONE_NAME_AT_OFFSET.sub("", text), default=_UNDATED, tzinfos=offset
            )
            moment.utcoffset()  # Refuses one of more than a day.
            return moment
    raise InputError(f"line {line}: {quoted(cell)} is not a time such as 2024-03-31 14:05:00")
