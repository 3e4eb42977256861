import pytest

from kubepace.api.deadline import UnknownTimeZoneError, resolve_deadline
from kubepace.api.units import format_time, parse_time


def resolve(text, zone=None, created="2026-12-25T12:00:00Z"):
    start = parse_time(created)
    return format_time(resolve_deadline(text, zone, created=start, since=start))


@pytest.mark.parametrize(
    ("text", "zone", "expected"),
    [
        ("90s", None, "2026-12-25T12:01:30Z"),
        ("1h30m", "Asia/Tokyo", "2026-12-25T13:30:00Z"),
        ("1.5d", None, "2026-12-27T00:00:00Z"),
        ("2026-12-26T06:00:00Z", "Asia/Tokyo", "2026-12-26T06:00:00Z"),
        ("2026-12-26 06:00:00+00:00", None, "2026-12-26T06:00:00Z"),
        ("2026-12-26t06:00:00.999999999z", None, "2026-12-26T06:00:00Z"),
        ("2026-12-26 06:00:00 -0330", None, "2026-12-26T09:30:00Z"),
        ("2026-12-26 06:00+01", None, "2026-12-26T05:00:00Z"),
        ("2026-12-26 06:00", "Europe/Berlin", "2026-12-26T05:00:00Z"),
        ("13:00", None, "2026-12-25T13:00:00Z"),
        ("12:00", None, "2026-12-26T12:00:00Z"),
        ("6:00:30", None, "2026-12-26T06:00:30Z"),
        ("06:00", "Pacific/Kiritimati", "2026-12-25T16:00:00Z"),
        ("06:00", "America/Los_Angeles", "2026-12-25T14:00:00Z"),
    ],
)
def test_each_form(text, zone, expected):
    assert resolve(text, zone) == expected


@pytest.mark.parametrize(
    ("text", "created", "expected"),
    [
        # Berlin's clocks jump from 02:00 to 03:00 at 01:00 UTC on 28 March 2027.
        ("06:00", "2027-03-27T21:00:00Z", "2027-03-28T04:00:00Z"),
        ("02:30", "2027-03-27T21:00:00Z", "2027-03-28T01:00:00Z"),
        ("02:00", "2027-03-27T21:00:00Z", "2027-03-28T01:00:00Z"),
        ("8h", "2027-03-27T21:00:00Z", "2027-03-28T05:00:00Z"),
        # They go back from 03:00 to 02:00 at 01:00 UTC on 31 October 2027.
        ("06:00", "2027-10-30T20:00:00Z", "2027-10-31T05:00:00Z"),
        ("02:30", "2027-10-30T20:00:00Z", "2027-10-31T00:30:00Z"),
        ("02:30", "2027-10-31T00:45:00Z", "2027-10-31T01:30:00Z"),
    ],
)
def test_across_daylight_saving_changes(text, created, expected):
    assert resolve(text, "Europe/Berlin", created) == expected


@pytest.mark.parametrize(
    "zone", ["Mars/Olympus", "../etc/passwd", "/etc/localtime", "Europe", "a\0"]
)
def test_an_unknown_zone_is_named(zone):
    with pytest.raises(UnknownTimeZoneError, match=r"spec\.timeZone"):
        resolve("06:00", zone)
