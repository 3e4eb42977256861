"""Reads values as people type them. Each function raises ValueError with what it would take."""

import math
import re
from collections.abc import Callable
from functools import cache
from zoneinfo import available_timezones

from kubepace.api.deadline import is_duration, resolve_deadline
from kubepace.api.units import MAX_CORES, format_cpu, parse_cpu, parse_duration

_UNITS = {
    "d": "days?",
    "h": "hours?|hrs?",
    "m": "minutes?|mins?",
    "s": "seconds?|secs?",
}
_SCALES = "kmgtp"
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def plain(text: str) -> str:
    """Without the spaces and quotes that shells and templates leave around a value."""
    return text.strip().strip("\"'").strip()


def _compact(text: str) -> str:
    # Between digits, a space may only part thousands. Anywhere else there, it stays as a mistake.
    joined = re.sub(r"(?<!\d) | (?!\d)| (?=\d{3}(\D|$))", "", " ".join(plain(text).lower().split()))
    # Before three digits, a comma may as well part thousands, so there it is not a decimal point.
    return re.sub(r",(?=\d{1,2}(\D|$))", ".", joined)


def truth(text: str) -> bool:
    if (answer := _TRUTHS.get(_compact(text))) is None:
        raise ValueError('"true" or "false"')
    return answer


def one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        for choice in choices:
            if choice.lower() == _compact(text):
                return choice
        raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")

    return choose


def cpu(text: str) -> str:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+m?)(cores?|v?cpus?)?", _compact(text))
    # To Kubernetes, a capital M is a million.
    if not match or "M" in text or not 0 < (cores := parse_cpu(match[1])) <= MAX_CORES:
        raise ValueError(f"an amount of CPU from 1m to {MAX_CORES}, such as 2, 1.5 or 1500m")
    return format_cpu(cores)


def number(text: str) -> float:
    digits = re.sub(r"(?<=\d),(?=\d{3}(\D|$))", "", _compact(text))
    try:
        if math.isfinite(value := float(digits)) and not re.match(r"0,", _compact(text)):
            return value
    except ValueError:
        pass
    raise ValueError("a number")


def port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", plain(text)):
        raise ValueError("the number of a port")
    return int(plain(text))


def size(text: str) -> float:
    """`5m` is five million, since nobody counts rows in thousandths."""
    amount, scale, binary = _compact(text), 0, False
    if match := re.fullmatch(f"(.*[0-9])(?:([{_SCALES}])(i)?)?b?", amount):
        amount, binary = match[1], bool(match[3])
        scale = _SCALES.index(match[2]) + 1 if match[2] else 0
    try:
        return number(amount) * float(1024 if binary else 1000) ** scale
    except ValueError:
        raise ValueError("a number such as 250000, 2.5M or 10Gi") from None


def duration(text: str) -> str:
    short = _compact(text)
    for unit, words in _UNITS.items():
        short = re.sub(rf"(?<=\d)({words})(?![a-z])", unit, short)
    if not short or not is_duration(short):
        raise ValueError("a duration such as 90s or 1h30m")
    return short


def seconds(text: str) -> float:
    for read in (number, lambda each: parse_duration(duration(each))):
        try:
            return read(text)
        except ValueError:
            continue
    raise ValueError("a number of seconds, or a duration such as 20m")


def deadline(text: str) -> str:
    for read in (duration, _twelve_hour_clock, plain):
        try:
            written = read(text)
            if resolve_deadline(written, None, created=0, since=0) > 0:
                return written
        except ValueError:
            continue
    raise ValueError(
        "a duration above zero (45m), a clock time (06:00) or an instant (2026-12-26T06:00:00Z)"
    )


def _twelve_hour_clock(text: str) -> str:
    match = re.fullmatch("(0?[1-9]|1[0-2])(:[0-5][0-9])?([ap])m", _compact(text))
    if not match:
        raise ValueError(text)
    return f"{int(match[1]) % 12 + 12 * (match[3] == 'p'):02}{match[2] or ':00'}"


def zone(text: str) -> str:
    if known := _zones().get(name(text).replace(" ", "_")):
        return known
    raise ValueError("an IANA zone such as Europe/Berlin")


@cache
def _zones() -> dict[str, str]:
    return {each.lower(): each for each in available_timezones()}


def name(text: str) -> str:
    return plain(text).lower()


def path(text: str) -> str:
    return "/" + plain(text).removeprefix("/")


def pairs(text: str) -> dict[str, str]:
    parts = [each.partition("=") for each in plain(text).split(",")]
    if not all(key.strip() and value.strip() for key, _, value in parts):
        raise ValueError("pairs such as service=etl,stage=load")
    return {key.strip(): value.strip() for key, _, value in parts}
