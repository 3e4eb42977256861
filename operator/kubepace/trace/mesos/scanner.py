"""The scanner that picks the event lines out of a log, and works out the date and time of each.

Mesos logs no year. The year comes from the first of these that is known: `--year`, a wrapper's
date or the `Log file created at` header, the other files, or else the first year from 2001 in which
every date is valid. Within a file, a step back of over half a year is New Year. Files with no year
are placed as close together as they can be, so undated logs of a year must come as one stream.
"""

import re
from calendar import isleap
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import count

from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.log_files import MAX_LINE, LogFile, Unwrapped, unwrap
from kubepace.trace.mesos.messages import READERS

Row = tuple[object, ...]

SECOND = 1_000_000
_HOUR = 3600 * SECOND
_OPENING = re.compile("|".join(READERS))
_CREATED = "Log file created at: "
_HEADER = re.compile(rf"{_CREATED}([12]\d\d\d)/(\d\d)/(\d\d)")
# Most lines meet only the first of these, which is quick since it begins with fixed text.
_CANDIDATE = re.compile(rf"\] (?:{_OPENING.pattern})")
_CANDIDATE_OR_HEADER = re.compile(f"{_CANDIDATE.pattern}|{_CREATED}")
_PREFIX = re.compile(
    r"[IWEF]([12]\d\d\d)?(\d\d)(\d\d) ([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d{1,9}))?"
    r"\s+\d{1,20} ([\w./-]{1,80}):\d{1,7}\] ",
    re.ASCII,
)
_MASTER_SOURCES = ("master.cpp", "master.hpp", "http.cpp")
_WRAPPER_DATE = re.compile(r"(?<!\d)((?:19|2\d)\d\d)[-/](\d\d)[-/]\d\d[T ]")
# Summer time ends in these months and hours, in one hemisphere or the other.
_AUTUMN_MONTHS, _NIGHT_HOURS = (3, 4, 9, 10, 11), (23, 0, 1, 2, 3)
_LEAP_YEAR, _DAYS, _LEAP_DAY = 2000, 366, 59
_EPOCH = date(1970, 1, 1)
_FIRST_MADE_UP = 2001


class Scanner:
    """A reader of log files that yields their events, and reports lines that make no sense."""

    def __init__(self, on_unknown_line: Callable[[str, str], None]) -> None:
        self.calendar, self._on_unknown_line = Calendar(), on_unknown_line
        self.clock_went_back = False
        self._forget_time()

    def _forget_time(self) -> None:
        self._date: tuple[int, int, int | None] | None = None
        self._day = self._time = 0
        self._repeated_hour: tuple[int, int] | None = None

    def rows(self, file: LogFile) -> Iterator[Row]:
        """Yield each event's day number, sort key, microsecond of the day, and fields."""
        self.calendar.begin_file()
        self._forget_time()
        for number, (stamp, text, _) in _candidate_lines(file):
            try:
                yield from self._read(stamp, text)
            except ValueError:
                prefix = _PREFIX.search(text)
                message = text[prefix.end() :] if prefix else text
                self._on_unknown_line(f"{file.label}:{number}", message.rstrip())

    def _read(self, stamp: str, text: str) -> list[Row]:
        if not (prefix := _PREFIX.search(text)):
            if header := _HEADER.search(text):
                with suppress(ValueError):
                    self.calendar.header(*map(int, header.groups()))
                    self._forget_time()
            elif re.search(r"(?:master\.[ch]pp|^[\w.]*):\d+\] ", text):
                raise ValueError(text)
            return []
        opening = _OPENING.match(text, prefix.end())
        if not opening or not prefix[8].endswith(_MASTER_SOURCES):
            return []
        rest = text[opening.end() :].rstrip()
        if "pp:" in rest and _PREFIX.search(rest):  # The line was cut, and the next joined to it.
            raise ValueError(text)
        events = READERS[opening[0]](rest)
        when = self._when(prefix, stamp or text[: prefix.start()])
        return [when + event for event in events]

    def _when(self, prefix: re.Match[str], wrapper: str) -> tuple[int, int, int]:
        year, month, day, hour, minute, second, fraction, _ = prefix.groups("")
        named = int(year) if year else _wrapper_year(wrapper, int(month)) if wrapper else None
        today = int(month), int(day), named
        time = (int(hour) * 3600 + int(minute) * 60 + int(second)) * SECOND
        time += int(fraction.ljust(6, "0")[:6])
        if today != self._date:
            self._day, self._date = self.calendar.number(*today), today
        elif _is_end_of_summer_time(today[0], self._time, time):
            self._repeated_hour, self.clock_went_back = (self._day, int(hour)), True
        self._time = time
        if self._repeated_hour and self._repeated_hour == (self._day, int(hour)):
            # The second time through an hour comes after all of the first.
            return self._day, (int(hour) + 1) * _HOUR - 1, time
        return self._day, time, time


def _wrapper_year(prefix: str, month: int) -> int | None:
    """Return a line's year. At New Year, a wrapper in another time zone is a year off."""
    found = _WRAPPER_DATE.search(prefix)
    return int(found[1]) + {11: 1, -11: -1}.get(int(found[2]) - month, 0) if found else None


def _is_end_of_summer_time(month: int, before: int, after: int) -> bool:
    is_hour_repeated = before - after > _HOUR // 2 and before // _HOUR == after // _HOUR
    return is_hour_repeated and after // _HOUR in _NIGHT_HOURS and month in _AUTUMN_MONTHS


def _candidate_lines(file: LogFile) -> Iterator[tuple[int, Unwrapped]]:
    """Yield the numbered lines that may be events, and join those that a runtime cut up."""
    begun = ""
    for block in file.blocks():
        is_candidate = (_CANDIDATE_OR_HEADER if _CREATED in block else _CANDIDATE).search
        if not (begun or is_candidate(block)):
            continue
        for number, line in enumerate(block.split("\n"), file.lines + 1):
            if not (begun or is_candidate(line)):
                continue
            piece = unwrap(line)
            if begun:
                piece, begun = piece._replace(text=begun + piece.text), ""
            if len(piece.text) > MAX_LINE:
                file.overlong += 1
            elif piece.is_partial:
                begun = piece.text
            else:
                yield number, piece
    if begun:
        yield file.lines, Unwrapped("", begun)


@dataclass(slots=True)
class _Stretch:
    """A run of consecutive lines, whose days count on through New Year at 366 to a year."""

    first: int
    latest: int
    year: int | None = None
    """The year of day 0."""
    has_header: bool = False
    days: dict[int, int] = field(default_factory=dict)
    """The number given to each of its days."""


class Calendar:
    """The days of the logs, which are numbered as they are read, and dated after the last file."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self._current: _Stretch | None = None
        self._numbers = count()

    def begin_file(self) -> None:
        self._current = None

    def header(self, year: int, month: int, day: int) -> None:
        place = _day_of_year(month, day)
        self._current = _Stretch(place, place, year, has_header=True)

    def number(self, month: int, day: int, year: int | None) -> int:
        """Return the number of this day, or raise ValueError if no year has it."""
        place, stretch = _day_of_year(month, day), self._current
        if stretch:
            place = stretch.latest + _step(stretch, place)
        if not stretch or (year and stretch.year not in (None, year - place // _DAYS)):
            place %= _DAYS
            stretch = self._current = _Stretch(place, place)
        if not stretch.days:
            self._stretches.append(stretch)
        if year:
            stretch.year = year - place // _DAYS
        stretch.latest = place
        if place not in stretch.days:
            stretch.days[place] = next(self._numbers)
        return stretch.days[place]

    def dates(self, first_year: int | None) -> tuple[dict[int, int], str | None]:
        """Return the days since the epoch for each number, and a note if a year was assumed."""
        is_dated = [stretch.year is not None for stretch in self._stretches]
        days = {
            number: divmod(year * _DAYS + place, _DAYS)
            for stretch, year in zip(self._stretches, self._years(), strict=True)
            for place, number in stretch.days.items()
        }
        first = min(days.values())[0]
        shift, note = 0, None
        if first_year is not None:
            shift = first_year - first
        elif not any(is_dated):
            shift = _fitting_year({(year - first, day) for year, day in days.values()}) - first
            note = f"The log names no year, so {first + shift} was assumed; --year sets it."
        elif not all(is_dated):
            note = f"Files that name no year were dated by the others, which begin in {first}."
        return {number: _date(year + shift, day) for number, (year, day) in days.items()}, note

    def _years(self) -> list[int]:
        """Give each undated stretch the year that keeps the logs closest together."""
        known = [s.year * _DAYS + day for s in self._stretches if s.year for day in s.days]
        if known:
            middle = (min(known) + max(known)) / 2
            return [
                s.year or round((middle - (min(s.days) + max(s.days)) / 2) / _DAYS)
                for s in self._stretches
            ]
        spans = {(s.first, max(s.days)) for s in self._stretches}

        def length(start: int) -> int:
            return max(last + _DAYS * (first < start) for first, last in spans) - start

        start = min(sorted({first for first, _ in spans}), key=length)
        return [int(s.first < start) for s in self._stretches]


def _day_of_year(month: int, day: int) -> int:
    return (date(_LEAP_YEAR, month, day) - date(_LEAP_YEAR, 1, 1)).days


def _step(stretch: _Stretch, place: int) -> int:
    step = place - stretch.latest % _DAYS
    # Files may have been joined in any order, but no line is older than its header.
    if step < -_DAYS // 2 or (stretch.has_header and stretch.latest + step < stretch.first - 1):
        return step + _DAYS
    if step >= _DAYS - (1 if stretch.has_header else 31):
        return step - _DAYS
    return step


def _fitting_year(days: set[tuple[int, int]]) -> int:
    """Pick a fixed year, so that a log gives the same trace whenever it is read."""
    leaps = [offset for offset, day in days if day == _LEAP_DAY]
    years = range(_FIRST_MADE_UP, _FIRST_MADE_UP + 4)
    return next((y for y in years if all(isleap(y + leap) for leap in leaps)), _FIRST_MADE_UP)


def _date(year: int, place: int) -> int:
    day = date.fromordinal(date(_LEAP_YEAR, 1, 1).toordinal() + place)
    try:
        return (day.replace(year=year) - _EPOCH).days
    except ValueError as error:
        raise InputError(
            f"the log has {day.day} {day:%B}, which {year} does not; "
            "give the year in which it begins with --year"
        ) from error
