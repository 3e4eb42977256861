"""The window of a savings report: whole days in UTC, chosen with durations or dates."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from kubepace.api.units import parse_duration
from kubepace.common.errors import TerminalError
from kubepace.common.text import plural, quoted

DEFAULT_DAYS = 7
_DAYS_IN = {"d": 1, "w": 7}
_EARLIEST, _LATEST = date(1970, 1, 1), date(2999, 12, 31)


@dataclass(frozen=True, slots=True)
class Window:
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    def __str__(self) -> str:
        days = self.first if self.first == self.last else f"{self.first} to {self.last}"
        return f"{days} ({plural(self.days, 'day')} in UTC)"

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def start(self) -> float:
        return datetime.combine(self.first, time(), UTC).timestamp()

    def end(self, now: float) -> float:
        """Return the end of its last day, or the present if that is sooner."""
        return max(min(self.start + self.days * 86400, now), self.start)

    def mondays(self) -> list[date]:
        """List the weeks that it touches, newest first."""
        newest = self.last - timedelta(self.last.weekday())
        count = (newest - self.first + timedelta(6)).days // 7 + 1
        return [newest - timedelta(weeks=each) for each in range(count)]


def parse_window(since: str | None, until: str | None, now: float, prefix: str = "") -> Window:
    """Read both ends, each a date or a duration before now. Errors name them with `prefix`.

    `7d` starts 6 days before today, so that it has 7 days, and `until=7d` ends the day before that.
    """
    last = _day(until, now, f"{prefix}until", counts_today=False) if until else day_of(now)
    if not since:
        return Window(last - timedelta(DEFAULT_DAYS - 1), last)
    first = _day(since, now, f"{prefix}since", counts_today=True)
    if first > last:
        why = f"The window would start on {first}, after its end on {last}. Days are in UTC"
        raise TerminalError("BadWindow", why)
    return Window(first, last)


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def _day(text: str, now: float, name: str, *, counts_today: bool) -> date:
    with suppress(ValueError, OverflowError, OSError):
        if whole := re.fullmatch("([0-9]{1,5})([dw])", text):
            back = int(whole[1]) * _DAYS_IN[whole[2]] - counts_today
            day = day_of(now) - timedelta(max(back, 0))
        elif re.match("[0-9]{4}-[0-9]{2}-", text):
            moment = datetime.fromisoformat(text)
            day = (moment.astimezone(UTC) if moment.tzinfo else moment).date()
        else:
            day = day_of(now - parse_duration(text))
        if _EARLIEST <= day <= _LATEST:
            return day
    forms = "a duration such as 7d, 4w or 36h, or a date since 1970 such as 2027-01-05"
    raise TerminalError("BadWindow", f"{name}: {quoted(text)} is not {forms}")
