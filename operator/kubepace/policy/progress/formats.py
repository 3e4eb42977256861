"""Finds the numbers in a line that could be progress, when the user gave no pattern.

Every repeat in these patterns is bounded, so a search is linear in the length of the line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from kubepace.policy.progress.amounts import NUMBER, POSITION, parse_amount, parse_percent
from kubepace.policy.progress.wording import TIME_UNIT, Form, Wording

MAX_FIGURES = 8
MAX_COUNTERS = 3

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
_BYTE_RATE = re.compile(r"\d ?[kMG]?i?B/s|\?B/s")
_SIZE = re.compile(r"(?<=[MG])| ?[kKMGT]i?B\b")
_LEFT_HINT = re.compile(r"(?i)left|remain|outstanding|pending|to ?[dg]o")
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
    start: int = 0
    end: int = 0
    noun: str = ""
    """The word before it."""
    count: tuple[float, float] | None = None
    """The two numbers of a count, as they were printed."""
    steps: float | None = None
    """The length of a bar."""
    backlog: float | None = None
    """What is left of an unknown total. The fraction is then not known from the line alone."""
    is_left: bool = False
    is_overall: bool = False
    is_restated: bool = False
    """A percentage beside the count says the same."""
    is_unordered: bool = False
    """Threads may print such reports out of order."""
    labels: tuple[int, ...] = ()
    row: tuple[int, int] | None = None

    @property
    def is_bar(self) -> bool:
        return self.steps is not None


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
    wording = Wording.around(text, match.start(), len(text))
    form = Form.CHORE if wording.is_chore or _BYTE_RATE.search(text) else Form.PLAIN
    # Programs rewrite the description as they go, so it is no part of the shape.
    sighting = Sighting(
        f"bar {match[3]} {form}",
        done / total,
        form,
        start=match.start(),
        end=match.end(1),
        steps=total,
        is_overall=wording.is_overall,
    )
    return Bar(sighting, description, done, total)


def without_stamps(text: str) -> str:
    return _URL.sub(" ", _STAMP.sub(" ", text))


def find_figures(text: str, total: float | None) -> list[Sighting]:
    """The reports in a line that is no bar and has no stamps."""
    found = sorted([*find_counts(text), *_percents(text)], key=lambda sighting: sighting.start)
    if len(found) == 1 and found[0].form is not Form.PLAIN and _BYTE_RATE.search(text):
        found = [replace(found[0], form=Form.CHORE)]
    # A count beside a position is its pass.
    is_unsaid = all(each.form < (Form.PLAIN if each.count else Form.BARE) for each in found)
    if total is not None and is_unsaid and (positions := list(_positions(text, total))):
        return found + positions
    if any(sighting.form >= Form.BARE for sighting in found):
        return found
    by_shape: dict[str, Sighting] = {}
    for sighting in sorted(_counters(text, total), key=lambda sighting: -sighting.form):
        by_shape.setdefault(sighting.shape, sighting)
    return found + list(by_shape.values())[:MAX_COUNTERS]


def has_measurement(text: str) -> bool:
    return any(_wording(match).is_measurement for match in _PERCENT.finditer(text))


def find_counts(text: str) -> Iterator[Sighting]:
    for match in islice(_COUNT.finditer(text), MAX_FIGURES):
        done, total, wording = parse_amount(match[1]), parse_amount(match[2]), _wording(match)
        if done is None or not total or done > total or wording.is_measurement:
            continue
        # A size that nothing names, such as `680M / 692M`, is most often memory in use.
        is_named = wording.before or wording.progress_word or _BYTE_RATE.search(text)
        if _SIZE.match(text, match.end()) and not is_named:
            continue
        # A count to three or four is more often tries or stages than even steps of work.
        form = wording.form(Form.BARE if total >= 5 else Form.SENTENCE)
        sighting = _sighting(f"count {total} {form}", done / total, form, match, wording)
        yield replace(sighting, count=(done, total), is_unordered=True)


def _percents(text: str) -> Iterator[Sighting]:
    for match in islice(_PERCENT.finditer(text), MAX_FIGURES):
        fraction, wording = parse_percent(match[1]), _wording(match)
        if fraction is None or fraction > 1 or wording.is_measurement:
            continue
        form = wording.form(Form.SENTENCE if wording.label else Form.BARE)
        # After `[ 42%]` a build tool names its target, which is no label of the figure.
        is_tag = not wording.before and text.startswith("]", match.end())
        form, label = (Form.BARE, "") if is_tag and form is Form.SENTENCE else (form, wording.label)
        sighting = _sighting(f"percent {label} {form}", fraction, form, match, wording)
        yield replace(sighting, is_unordered=is_tag)


def _sighting(
    shape: str, fraction: float, form: Form, match: re.Match[str], wording: Wording
) -> Sighting:
    is_left = wording.is_left
    return Sighting(
        f"{shape} left" if is_left else shape,
        1 - fraction if is_left else fraction,
        form,
        start=match.start(),
        end=match.end(),
        noun="".join(wording.before[-1:]),
        is_left=is_left,
        is_overall=wording.is_overall,
    )


def _positions(text: str, total: float) -> Iterator[Sighting]:
    for match in _POSITION.finditer(text):
        seconds, wording = parse_amount(match[1]), _wording(match)
        if seconds is None or _NOT_A_POSITION.search(text[: match.start()][-16:]):
            continue
        form = wording.form(Form.PLAIN if wording.label in _POSITION_WORDS else Form.SENTENCE)
        yield Sighting(f"position {wording.label}", seconds / total, form, of_total=True)
        # In `00:01:23 / 00:10:00` the second is the length.
        return


def _counters(text: str, total: float | None) -> Iterator[Sighting]:
    if _FFMPEG_FIGURE.match(text) or (total is None and not _LEFT_HINT.search(text)):
        return
    for match in islice(_COUNTER.finditer(_COUNT.sub(",", text)), 2 * MAX_FIGURES):
        done, wording = parse_amount(match[1]), _wording(match)
        if done is None or "." in match[1] or wording.is_measurement:
            continue
        if wording.is_left:
            shape = f"backlog {wording.label}"
            yield Sighting(shape, 0.0, Form.SENTENCE, of_total=True, backlog=done)
        elif total is not None and not any(map(TIME_UNIT.fullmatch, wording.after[:1])):
            form = wording.form(Form.BARE if wording.is_step else Form.SENTENCE)
            yield Sighting(f"counter {wording.label}", done / total, form, of_total=True)


def _wording(match: re.Match[str]) -> Wording:
    return Wording.around(match.string, match.start(), match.end())
