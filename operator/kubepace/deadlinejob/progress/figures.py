"""MERGED: Finds the numbers in a line that could be progress, when the user gave no pattern.

Every repeat in these patterns is bounded, so a search is linear in the length of the line.

Numbers and positions as programs print them. Every repeat is bounded, so matching is linear.

What stands beside a figure and shows that it may cover only a part of the job.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from zlib import crc32

from kubepace.deadlinejob.progress.wording import TIME_UNIT, Form, Wording, names_a_part

NUMBER = r"(?:\d{1,3}(?:[,_']\d{3}){1,5}|\d{1,18})(?:\.\d{1,20})?"
POSITION = r"\d{1,4}:[0-5]\d:[0-5]\d(?:\.\d{1,9})?"

_AMOUNT = re.compile(rf"({NUMBER}(?:[eE][+-]?\d{{1,2}})?) ?([kKMGT]?)")
_CLOCK = re.compile(r"\d{1,4}(?::[0-5]?\d){1,2}(?:\.\d{1,9})?")
_DECIMAL_COMMA = re.compile(r"\d{1,3},\d{1,20}")
_SCALES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def parse_amount(text: str) -> float | None:
    """A count such as `1,000` or `4.2k`, or the seconds of a position such as `1:02:03.5`."""
    text = text.strip()
    if amount := _AMOUNT.fullmatch(text):
        return float(re.sub("[,_']", "", amount[1])) * _SCALES[amount[2]]
    if _CLOCK.fullmatch(text):
        parts = reversed(text.split(":"))
        return sum(float(part) * 60.0**place for place, part in enumerate(parts))
    return None


def parse_percent(text: str) -> float | None:
    """The fraction that a percentage stands for. None has thousands, so a comma is decimal."""
    text = text.strip().removesuffix("%").strip()
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    percent = None if ":" in text else parse_amount(text)
    return None if percent is None else percent / 100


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
class Figure:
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
    sighting: Figure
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
    sighting = Figure(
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


def find_figures(text: str, total: float | None) -> list[Figure]:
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
    by_shape: dict[str, Figure] = {}
    for sighting in sorted(_counters(text, total), key=lambda sighting: -sighting.form):
        by_shape.setdefault(sighting.shape, sighting)
    return found + list(by_shape.values())[:MAX_COUNTERS]


def has_measurement(text: str) -> bool:
    return any(_wording(match).is_measurement for match in _PERCENT.finditer(text))


def find_counts(text: str) -> Iterator[Figure]:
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


def _percents(text: str) -> Iterator[Figure]:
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
) -> Figure:
    is_left = wording.is_left
    return Figure(
        f"{shape} left" if is_left else shape,
        1 - fraction if is_left else fraction,
        form,
        start=match.start(),
        end=match.end(),
        noun="".join(wording.before[-1:]),
        is_left=is_left,
        is_overall=wording.is_overall,
    )


def _positions(text: str, total: float) -> Iterator[Figure]:
    for match in _POSITION.finditer(text):
        seconds, wording = parse_amount(match[1]), _wording(match)
        if seconds is None or _NOT_A_POSITION.search(text[: match.start()][-16:]):
            continue
        form = wording.form(Form.PLAIN if wording.label in _POSITION_WORDS else Form.SENTENCE)
        yield Figure(f"position {wording.label}", seconds / total, form, of_total=True)
        # In `00:01:23 / 00:10:00` the second is the length.
        return


def _counters(text: str, total: float | None) -> Iterator[Figure]:
    if _FFMPEG_FIGURE.match(text) or (total is None and not _LEFT_HINT.search(text)):
        return
    for match in islice(_COUNTER.finditer(_COUNT.sub(",", text)), 2 * MAX_FIGURES):
        done, wording = parse_amount(match[1]), _wording(match)
        if done is None or "." in match[1] or wording.is_measurement:
            continue
        if wording.is_left:
            shape = f"backlog {wording.label}"
            yield Figure(shape, 0.0, Form.SENTENCE, of_total=True, backlog=done)
        elif total is not None and not any(map(TIME_UNIT.fullmatch, wording.after[:1])):
            form = wording.form(Form.BARE if wording.is_step else Form.SENTENCE)
            yield Figure(f"counter {wording.label}", done / total, form, of_total=True)


def _wording(match: re.Match[str]) -> Wording:
    return Wording.around(match.string, match.start(), match.end())


MAX_LABELS = 4

_NUMBERED = re.compile(
    r"(?<![\w./\\-])([^\W\d_]{3,20})[ :=#]{1,3}(\d{1,5})(?=[,:;|)\] ]|$)(?! ?[/%]| of \d|[:,]\d)"
)
_NAMED = re.compile(r"(?i)(?<![a-z])(stage|phase|step|task) ?[=:] ?[\"']?([^\W\d]\w{0,30})")
_NOT_LAYOUT = re.compile(r"[^%/|\[\]():>]")
_NOT_NAME = re.compile(r"\[[^\]]{0,40}/[^\]]{0,40}\]|[\W\d_]")
_NEXT_WORD = re.compile(r"[^\W\d]{0,20}")


def with_neighbours(sighting: Figure, text: str) -> Figure:
    """The sighting with its labels, such as `Fra:1`, and with its place in a table."""
    if sighting.of_total or sighting.is_overall:
        return sighting
    before = text[: sighting.start]
    found = [match for match in _NUMBERED.finditer(before) if names_a_part(match[1].lower())]
    found += _NAMED.finditer(text)
    labels = tuple(_digest(match[0]) for match in found[-MAX_LABELS:])
    word = _NEXT_WORD.match(text[sighting.end :].lstrip())
    layout = f"{_NOT_LAYOUT.sub('', text[: sighting.end])}{word and word[0]}"
    return replace(
        sighting, labels=labels, row=(_digest(layout), _digest(_NOT_NAME.sub("", before)))
    )


def _digest(text: str) -> int:
    return crc32(text.encode(errors="replace")) % 10**4
