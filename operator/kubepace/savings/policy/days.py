"""The days and weeks of SavingsReports, which are those of UTC, and their keys and rounding."""

import hashlib
from datetime import UTC, datetime

from kubepace.api.savingsreport import KEPT_DAYS, Day, SavingsReportStatus

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400


def date_of(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def week_of(at: float) -> str:
    """Returns the date of the Monday on or before that time."""
    return date_of(at - datetime.fromtimestamp(at, UTC).weekday() * DAY)


def has_expired(week: str, now: float) -> bool:
    """Says whether even the last day of a week is too old to be kept."""
    return week < week_of(now - KEPT_DAYS * DAY)


def day_in(status: SavingsReportStatus, at: float) -> Day:
    """Returns the day of that time, which is added to the status if it is new."""
    date = date_of(at)
    if (day := next((each for each in status.days if each.date == date), None)) is None:
        day = Day(date=date)
        status.days = sorted([*status.days, day], key=lambda each: each.date)
    return day


def key_of(uid: str) -> str:
    """Shortens a UID to 48 bits, so that a report has room for thousands."""
    return hashlib.sha256(uid.encode()).hexdigest()[:12]


def add(*amounts: float) -> float:
    """Adds figures, and drops the digits that are only the noise of floating point."""
    return round(sum(amounts), 9)
