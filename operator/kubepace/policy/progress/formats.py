"""Finds the numbers in a line that could be progress, when the user gave no pattern.

Every repeat in these patterns is bounded, so a search is linear in the length of the line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubepace.policy.progress.amounts import NUMBER, POSITION, parse_amount, parse_percent
from kubepace.policy.progress.wording import Form, Wording

MAX_SIGHTINGS = 3

# A number that continues a word, a path, a date or another number is none of ours.
_START = r"(?<![\w/\\+-])(?<!\d[.,:])(?<!\w\.)"
_END = r"(?![\w/%-]|[.,:]\d|\.[a-z])"
_SCALED = rf"{NUMBER}[kMGT]?"
_BAR = re.compile(rf"{_START}(\d{{1,3}})%\|[^|]{{0,300}}\|(?: ({_SCALED})/({_SCALED}))?")
_COUNT = re.compile(rf"{_START}({_SCALED})(?: {{0,4}}/ {{0,8}}| (?:out )?of )({_SCALED}){_END}")
_PERCENT = re.compile(rf"{_START}(\d{{1,3}}(?:[.,]\d{{1,20}})?) ?(?:%(?!\w)|percent\b)")
_POSITION = re.compile(rf"{_START}({POSITION}){_END}")
_UNIT = r" ?(?:%|ms\b|s\b|sec|min|[kKMG]i?B|\w{1,8}/s)"
_COUNTER = re.compile(rf"{_START}({NUMBER}){_END}(?!{_UNIT})")
_STAMP = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
    r"|^\W{0,2}(?:[A-Z]{4,7}\W{1,3}|[IWE]\d{4} |(?:[A-Z][a-z]{2} ){1,2} ?\d{1,2} |[\d/.-]{5,10} )?"
    r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?"
)
_URL = re.compile(r"://\S{1,1000}")
_BYTE_RATE = re.compile(r"\d[kMG]?i?B/s|\?B/s")
_NOT_A_POSITION = re.compile(r"(?i)(?:duration|elapsed|eta|left|remaining|total|uptime)\W{0,3}$")
_POSITION_WORDS = {"time", "position", "pos"}
# ffmpeg's other figures rise with its position, and would pass for a count of its seconds.
_FFMPEG_FIGURE = re.compile(
    r"(?:frame|fps|\w{1,4}_frames|out_time_[mu]s|total_size|stream_\w{1,9})="
)


@dataclass(frozen=True, slots=True)
class Sighting:
    shape: str
    """The same for every report of one series."""
    fraction: float
    form: Form
    of_total: bool = False
    """Measured against the user's total, which spans the whole job."""


@dataclass(frozen=True, slots=True)
class Bar:
    sighting: Sighting
    description: str
    done: float
    total: float


def find_bar(text: str) -> Bar | None:
    """A tqdm bar. What follows it on the line is its postfix, and never progress."""
    match = _BAR.search(text)
    if match is None:
        return None
    done, total = parse_amount(match[2] or ""), parse_amount(match[3] or "")
    # Scaled counts are rounded, and a unit may be 1,024; the percentage is then more exact.
    if done is None or not total or abs(done / total - int(match[1]) / 100) > 0.01:
        done, total = float(match[1]), 100.0
    description = text[: match.start()]
    is_chore = Wording.around(text, match.start(), len(text)).is_chore or _BYTE_RATE.search(text)
    form = Form.CHORE if is_chore else Form.PLAIN
    # Programs rewrite the description as they go, so it is no part of the shape.
    return Bar(Sighting(f"bar {match[3]} {form}", done / total, form), description, done, total)


def find_sightings(text: str, total: float | None) -> list[Sighting]:
    """The likeliest reports in a line that is no bar, each of a different shape."""
    text = _URL.sub(" ", _STAMP.sub(" ", text))
    found = list(_counts(text))
    found += [
        percent
        for percent in _percents(text)
        if not any(_restates(percent, count) for count in found)
    ]
    if total is not None and not any(sighting.form >= Form.BARE for sighting in found):
        found += list(_positions(text, total)) or _counters(text, total)
    by_shape: dict[str, Sighting] = {}
    for sighting in sorted(found, key=lambda sighting: -sighting.form):
        by_shape.setdefault(sighting.shape, sighting)
    return list(by_shape.values())[:MAX_SIGHTINGS]


def has_measurement(text: str) -> bool:
    return any(_wording(match).is_measurement for match in _PERCENT.finditer(text))


def _restates(percent: Sighting, count: Sighting) -> bool:
    # A bare percentage beside a count is that count again, or the share of something else.
    return percent.form <= Form.BARE <= count.form and abs(percent.fraction - count.fraction) < 0.01


def _counts(text: str) -> Iterator[Sighting]:
    for match in _COUNT.finditer(text):
        done, total, wording = parse_amount(match[1]), parse_amount(match[2]), _wording(match)
        if done is None or total is None or total < 2 or done > total or wording.is_measurement:
            continue
        # A count to three or four is more often tries or stages than even steps of work.
        form = wording.form(Form.BARE if total >= 5 else Form.SENTENCE)
        yield Sighting(f"count {total} {form}", done / total, form)


def _percents(text: str) -> Iterator[Sighting]:
    for match in _PERCENT.finditer(text):
        fraction, wording = parse_percent(match[1]), _wording(match)
        if fraction is None or fraction > 1 or wording.is_measurement:
            continue
        form = wording.form(Form.SENTENCE if wording.label else Form.BARE)
        yield Sighting(f"percent {wording.label} {form}", fraction, form)


def _positions(text: str, total: float) -> Iterator[Sighting]:
    for match in _POSITION.finditer(text):
        seconds, wording = parse_amount(match[1]), _wording(match)
        if seconds is None or _NOT_A_POSITION.search(text[: match.start()][-16:]):
            continue
        form = wording.form(Form.PLAIN if wording.label in _POSITION_WORDS else Form.SENTENCE)
        yield Sighting(f"position {wording.label}", seconds / total, form, of_total=True)
        # In `00:01:23 / 00:10:00` the second is the length.
        return


def _counters(text: str, total: float) -> Iterator[Sighting]:
    if _FFMPEG_FIGURE.match(text):
        return
    for match in _COUNTER.finditer(_COUNT.sub(",", text)):
        done, wording = parse_amount(match[1]), _wording(match)
        if done is None or "." in match[1] or wording.is_measurement:
            continue
        form = wording.form(Form.BARE if wording.is_step else Form.SENTENCE)
        yield Sighting(f"counter {wording.label}", done / total, form, of_total=True)


def _wording(match: re.Match[str]) -> Wording:
    return Wording.around(match.string, match.start(), match.end())
