"""The formats of times and durations in the terminal."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from kubepace.api.units import format_duration
from kubepace.status.summary import with_times

_MINUTE, _HOUR, _DAY = 60, 3600, 86400


def age(seconds: float) -> str:
    """Format a duration in one unit, for a narrow column."""
    for unit, size in (("d", _DAY), ("h", _HOUR), ("m", _MINUTE)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def roughly(seconds: float) -> str:
    """Format a duration to the second if it is short, and otherwise to the minute or the day."""
    if seconds >= 3 * _DAY:
        return age(seconds)
    return format_duration(seconds if seconds < 10 * _MINUTE else round(seconds / 60) * 60)


def early_or_late(spare: float | None) -> str:
    return "" if spare is None else f"{roughly(abs(spare))} {'early' if spare >= 0 else 'late'}"


@dataclass(frozen=True)
class TimeFormatter:
    """Formats times in one zone, relative to the present."""

    now: float
    zone: tzinfo = UTC

    def short(self, at: float) -> str:
        """Format a time, with the date only if it is not today."""
        moment, today = (datetime.fromtimestamp(each, self.zone) for each in (at, self.now))
        return f"{moment:%H:%M:%S}" if moment.date() == today.date() else f"{moment:%b %d %H:%M}"

    def zoned(self, at: float) -> str:
        return f"{self.short(at)} {datetime.fromtimestamp(at, self.zone):%Z}"

    def within(self, message: str) -> str:
        """Rewrite the times in a message. One that is far away needs its year."""

        def show(at: float) -> str:
            far = f"{datetime.fromtimestamp(at, self.zone):%Y-%m-%d %H:%M %Z}"
            return far if abs(at - self.now) > 180 * _DAY else self.zoned(at)

        return with_times(message, show)

    def full(self, at: float) -> str:
        distance = roughly(abs(at - self.now))
        return f"{self.zoned(at)}, {f'in {distance}' if at > self.now else f'{distance} ago'}"
