"""The units of traffic and of utilisation, as headings, cells and `--unit` spell them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kubepace.api.units import parse_duration


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit, with the factor that turns it into bits, a share of the request, or cores."""

    name: str
    factor: float
    basis: Literal["second", "row", "counter", "share", "cores"]


@dataclass(frozen=True, slots=True)
class Units:
    """The units of one quantity. `parse` reads a unit by itself, and `search` one in a heading."""

    parse: Callable[[str], Unit | None]
    search: Callable[[str], Unit | None]
    choices: str
    may_be_mirrored: bool = False
    """Whether charts draw it below the axis. If not, a negative value marks missing data."""


_PREFIXES = {"k": 1, "m": 2, "g": 3, "t": 4}
_RATE = re.compile(
    r"(?P<prefix>kilo|mega|giga|tera|[kmgt]i?)?(?P<what>bits?|bytes?|octets?|b)"
    r"(?:ps|(?:\s*/\s*|[ _]per[ _])(?P<per>s|sec|second|row|counter|min|minute|h|hour"
    r"|[1-9]\d{0,5} ?(?:s|min|m|h)))(?![a-z])",
    re.IGNORECASE,
)
_PROMETHEUS_RATE = re.compile(r"[\w (]*\bi?rate\(\w+_bytes_total(\{[^}]*\})?\[\w+\]\)+")
_SHARES = {
    "%|percent|percentage|pct": Unit("percent", 0.01, "share"),
    "fraction|ratio": Unit("fraction", 1, "share"),
    "millicores?|mcpu": Unit("millicores", 0.001, "cores"),
    "cores?": Unit("cores", 1, "cores"),
}


def _rate(match: re.Match[str] | None) -> Unit | None:
    if match is None:
        return None
    prefix, what, per = match["prefix"] or "", match["what"], (match["per"] or "s").lower()
    # With the case of its other letters lost, a lone b may be bits or bytes.
    if (match[0].isupper() and what == "B") or (prefix == "m" and what == "b" and match["per"]):
        return None
    is_bits = what == "b" or what.lower().startswith("bit")
    is_binary = prefix[1:].lower() == "i"
    power = _PREFIXES.get(prefix[:1].lower(), 0)
    factor = (1 if is_bits else 8) * (1024 if is_binary else 1000) ** power
    name = f"{' KMGT'[power]}i" if is_binary else " kMGT"[power].strip()
    name += "bit" if is_bits else "B"
    if per in ("row", "counter"):
        return Unit(f"{name}/{per}", factor, "row" if per == "row" else "counter")
    count = per.rstrip("abcdefghijklmnopqrstuvwxyz ")
    letter = per[len(count) :].strip()[0]
    shown = f"{count}{'min' if letter == 'm' else letter}"
    return Unit(f"{name}/{shown}", factor / parse_duration(f"{count or 1}{letter}"), "second")


def _rate_in_heading(heading: str) -> Unit | None:
    if _PROMETHEUS_RATE.fullmatch(heading):
        return Unit("B/s", 8, "second")
    if re.search(r"\b[rt]xkB/s", heading):
        # sar's kilobyte has 1,024 bytes.
        return Unit("KiB/s", 8 * 1024, "second")
    # A unit may be joined to a word, as in rxMB/s and NetworkInMbps.
    starts = re.finditer(r"(?<![A-Za-z])|(?<=[rt]x)|(?<=[A-Za-z][a-z])(?=[A-Z])", heading)
    match = next(filter(None, (_RATE.match(heading, each.start()) for each in starts)), None)
    if match and heading.islower() and match["what"] == "b" and match["per"]:
        return None
    return _rate(match)


def _share(text: str) -> Unit | None:
    text = "millicores" if text == "m" else text.lower()
    return next((unit for form, unit in _SHARES.items() if re.fullmatch(form, text)), None)


def _share_in_heading(heading: str) -> Unit | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading)
    found = {_share(word) for word in re.findall(r"%|[A-Za-z]{2,}", spaced)}
    return next((unit for unit in _SHARES.values() if unit in found), None)


TRAFFIC = Units(
    lambda text: _rate(_RATE.fullmatch(text)),
    _rate_in_heading,
    "bit/s, kbit/s, Mbit/s, Gbit/s, B/s, kB/s, MB/s, KiB/s or MiB/s; B/row for the bytes of each"
    " row's time, or B/counter for a running total",
    may_be_mirrored=True,
)
UTILISATION = Units(
    _share,
    _share_in_heading,
    "percent or fraction, of what the replicas request; cores or millicores, of all together",
)
