"""Picks the events out of a log's lines, and notes when each happened."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kubepace.trace.mesos.log_files import MAX_LINE, LogFile, Unwrapped, unwrap, year_beside
from kubepace.trace.mesos.messages import READERS
from kubepace.trace.mesos.summary import Summary
from kubepace.trace.mesos.years import Calendar

SECOND = 1_000_000
_HOUR = 3600 * SECOND
_OPENING = re.compile("|".join(READERS))
_CREATED = "Log file created at: "
_HEADER = re.compile(rf"{_CREATED}([12]\d\d\d)/(\d\d)/(\d\d)")
# Most lines meet only the first of these, which is quick since it begins with fixed text.
_PROMISING = re.compile(rf"\] (?:{_OPENING.pattern})")
_PROMISING_OR_HEADER = re.compile(f"{_PROMISING.pattern}|{_CREATED}")
_PREFIX = re.compile(
    r"[IWEF]([12]\d\d\d)?(\d\d)(\d\d) ([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d{1,9}))?"
    r"\s+\d{1,20} ([\w./-]{1,80}):\d{1,7}\] ",
    re.ASCII,
)
_MASTER_SOURCES = ("master.cpp", "master.hpp", "http.cpp")
# When summer time ends, in either hemisphere.
_AUTUMN_MONTHS, _NIGHT_HOURS = (3, 4, 9, 10, 11), (23, 0, 1, 2, 3)


class Scanner:
    def __init__(self, calendar: Calendar, summary: Summary) -> None:
        self._calendar, self._summary = calendar, summary
        self.clock_went_back = False
        self._forget_time()

    def _forget_time(self) -> None:
        self._date: tuple[int, int, int | None] | None = None
        self._day = self._time = 0
        self._repeated_hour: tuple[int, int] | None = None

    def rows(self, file: LogFile) -> Iterator[tuple[object, ...]]:
        """Day number, place in the day's order, microsecond of the day, and an Event's fields."""
        self._calendar.begin_file()
        self._forget_time()
        for number, (stamp, text, _) in _promising_lines(file):
            try:
                yield from self._read(stamp, text)
            except ValueError:
                prefix = _PREFIX.search(text)
                message = text[prefix.end() :] if prefix else text
                self._summary.puzzle(f"{file.label}:{number}", message.rstrip())

    def _read(self, stamp: str, text: str) -> list[tuple[object, ...]]:
        if not (prefix := _PREFIX.search(text)):
            if header := _HEADER.search(text):
                with suppress(ValueError):
                    self._calendar.header(*map(int, header.groups()))
                    self._forget_time()
            elif re.search(r"(?:master\.[ch]pp|^[\w.]*):\d+\] ", text):
                raise ValueError(text)
            return []
        opening = _OPENING.match(text, prefix.end())
        if not opening or not prefix[8].endswith(_MASTER_SOURCES):
            return []
        rest = text[opening.end() :].rstrip()
        if "pp:" in rest and _PREFIX.search(rest):  # cut off, with the next line joined to it
            raise ValueError(text)
        events = READERS[opening[0]](rest)
        when = self._when(prefix, stamp or text[: prefix.start()])
        return [when + event for event in events]

    def _when(self, prefix: re.Match[str], wrapper: str) -> tuple[int, int, int]:
        year, month, day, hour, minute, second, fraction, _ = prefix.groups("")
        named = int(year) if year else year_beside(wrapper, int(month)) if wrapper else None
        date = int(month), int(day), named
        time = (int(hour) * 3600 + int(minute) * 60 + int(second)) * SECOND
        time += int(fraction.ljust(6, "0")[:6])
        if date != self._date:
            self._day, self._date = self._calendar.number(*date), date
        elif _is_end_of_summer_time(date[0], self._time, time):
            self._repeated_hour, self.clock_went_back = (self._day, int(hour)), True
        self._time = time
        if self._repeated_hour and self._repeated_hour == (self._day, int(hour)):
            # The second time through an hour comes after all of the first.
            return self._day, (int(hour) + 1) * _HOUR - 1, time
        return self._day, time, time


def _is_end_of_summer_time(month: int, before: int, after: int) -> bool:
    return (
        before - after > _HOUR // 2
        and before // _HOUR == after // _HOUR
        and after // _HOUR in _NIGHT_HOURS
        and month in _AUTUMN_MONTHS
    )


def _promising_lines(file: LogFile) -> Iterator[tuple[int, Unwrapped]]:
    """With their numbers. Container runtimes cut long lines into pieces, which are joined."""
    begun = ""
    for block in file.blocks():
        is_promising = (_PROMISING_OR_HEADER if _CREATED in block else _PROMISING).search
        if not (begun or is_promising(block)):
            continue
        for number, line in enumerate(block.split("\n"), file.lines + 1):
            if not (begun or is_promising(line)):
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
