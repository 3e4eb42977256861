"""The three ways to write a deadline, and the instant that each one means."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from kubepace.api.base import Schema, rule, rules
from kubepace.api.units import DURATION, parse_duration

_CLOCK = "([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?"
_INSTANT = (
    "2[0-9]{3}-[0-9]{2}-[0-9]{2}[Tt ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
    " ?([Zz]|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)?"
)

Deadline = Annotated[
    str,
    Schema(
        {"type": "string", "maxLength": 40}
        | rules(
            rule(
                f"(self.matches('^{DURATION}$') && self.matches('[1-9]'))"
                f" || self.matches('^{_CLOCK}$')"
                f" || (self.matches('^{_INSTANT}$')"
                " && !format.date().validate(self.substring(0, 10)).hasValue())",
                "must be a duration above zero (45m), a clock time (06:00)"
                " or an instant (2026-12-26T06:00:00Z)",
            )
        )
    ),
]


class UnknownTimeZoneError(ValueError):
    """A time zone name that the IANA database does not have."""


def is_duration(text: str) -> bool:
    return re.fullmatch(DURATION, text) is not None


def resolve_deadline(text: str, zone_name: str | None, *, created: float, since: float) -> float:
    """Return the instant. A duration counts from `created`, and a clock time follows `since`."""
    zone = zone_named(zone_name)
    if re.fullmatch(_CLOCK, text):
        clock = time(*map(int, text.split(":")))  # type: ignore[arg-type]
        today = datetime.fromtimestamp(since, zone).date()
        days = (today + timedelta(days=ahead) for ahead in range(3))
        return next(at for day in days for at in instants_of(day, clock, zone) if at > since)
    if re.fullmatch(_INSTANT, text):
        moment = datetime.fromisoformat(text[:11].upper() + text[11:].upper().replace(" ", ""))
        if moment.tzinfo is None:
            return instants_of(moment.date(), moment.time(), zone)[0]
        return int(moment.timestamp())
    return int(created + parse_duration(text))


def zone_named(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UnknownTimeZoneError(
            f"spec.timeZone: {name!r} is not a known zone; use an IANA name such as Europe/Berlin"
        ) from None


def instants_of(day: date, clock: time, zone: tzinfo) -> list[int]:
    """Return when the clocks show that time, which is twice if they go back over it.

    If they jump over it, the answer is the moment of the jump, since that is when it has passed.
    """
    wall = datetime.combine(day, clock.replace(microsecond=0))
    first, second = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if first <= second:
        return [first, second]
    candidates = range(second, first + 1)
    return [
        next(t for t in candidates if datetime.fromtimestamp(t, zone).replace(tzinfo=None) > wall)
    ]
