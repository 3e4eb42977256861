"""Finds the year of each day in logs whose lines name none."""

from calendar import isleap
from dataclasses import dataclass, field
from datetime import date
from itertools import count

from kubepace.trace.input_files import InputError

_LEAP_YEAR = 2000
_DAYS = 366
_LEAP_DAY = 59
_EPOCH = date(1970, 1, 1)
_FIRST_MADE_UP = 2001


@dataclass(slots=True)
class _Stretch:
    """Lines that follow one another. Its days count on through New Year, 366 to a year."""

    first: int
    latest: int
    year: int | None = None
    """Of day 0."""
    has_header: bool = False
    days: dict[int, int] = field(default_factory=dict)
    """The number given to each of its days."""


class Calendar:
    """Numbers the days as they are read, and dates them once all files have been seen."""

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
        """Raises ValueError for a day that no year has."""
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
        """Days since the epoch by each day's number, and a note if a year was assumed."""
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
        """Each undated stretch goes where it keeps the logs closest together."""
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
    """A fixed year, so that a log gives the same trace whenever it is read."""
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
