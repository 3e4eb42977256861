"""Finds the numbers in a log line that could be progress, when the user gave no pattern.

It knows percentages, counts such as `420/1000`, countdowns and tqdm bars. With the user's total,
it also knows counters and positions such as ffmpeg's. The words around a number rule out gauges
and scores, and set its `Clarity`, which is how much proof it needs. The known words are English.

Every repeat in these patterns is bounded, so a search is linear in the length of the line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from zlib import crc32

NUMBER = r"(?:\d{1,3}(?:[,_']\d{3}){1,5}|\d{1,18})(?:\.\d{1,20})?"
POSITION = r"\d{1,4}:[0-5]\d:[0-5]\d(?:\.\d{1,9})?"

_AMOUNT = re.compile(rf"({NUMBER}(?:[eE][+-]?\d{{1,2}})?) ?([kKMGT]?)")
_CLOCK = re.compile(r"\d{1,4}(?::[0-5]?\d){1,2}(?:\.\d{1,9})?")
_DECIMAL_COMMA = re.compile(r"\d{1,3},\d{1,20}")
_SCALES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}

# These bound the cost of one line.
MAX_FIGURES = 8
MAX_COUNTERS = 3
MAX_LABELS = 4

# A number that continues a word, a path, a date or another number is no progress.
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

# These find a figure's labels, and its place in a table.
_NUMBERED = re.compile(
    r"(?<![\w./\\-])([^\W\d_]{3,20})[ :=#]{1,3}(\d{1,5})(?=[,:;|)\] ]|$)(?! ?[/%]| of \d|[:,]\d)"
)
_NAMED = re.compile(r"(?i)(?<![a-z])(stage|phase|step|task) ?[=:] ?[\"']?([^\W\d]\w{0,30})")
_NOT_LAYOUT = re.compile(r"[^%/|\[\]():>]")
_NOT_NAME = re.compile(r"\[[^\]]{0,40}/[^\]]{0,40}\]|[\W\d_]")
_NEXT_WORD = re.compile(r"[^\W\d]{0,20}")

# These are the words that say what a number beside them is.
_QUALITY = re.compile(
    r"acc|accuracy|auc|bleu|confidence|correct|coverage|efficiency|err|errors?|loss|m?iou"
    r"|precision|rate|ratio|recall|score|top|usage|util|utili[sz]ation|wer"
)
RESOURCE = re.compile(
    r"battery|budget|buffers?|cache|connections?|cores?|cpus?|disk|gpus?|heap|mem|memory|pool"
    r"|queue|quota|ram|rss|space|swap|vram"
)
_GAUGE = re.compile(
    r"attempts?|chk|failed|failures?|free|hits?|id|invalid|load|peak|pid|port|rank"
    r"|reconnect(ing)?|retr(y|ies|ying)|seed|skipped|thread|try|used|using|version|worker"
)
_GAUGE_AFTER = re.compile(
    r"accuracy|accurate|attempts|correct|cpu|errors|failed|faster|free|full|idle|retries|slower"
    r"|tries|used"
)
LEFT = re.compile(r"left|outstanding|pending|remaining|remain|todo")
OVERALL = re.compile(r"overall|total")
TIME_UNIT = re.compile(r"days?|elapsed|eta|hours?|hrs?|min(ute)?s?|ms|sec(ond)?s?|time")
# These name one part of a job, which is then numbered.
UNIT = re.compile(
    r"batch|chunk|file|fold|frame|job|part|partition|pass|phase|round|stage|step|table|task|video"
)
_IDENTITY = re.compile(
    r"and|app|build|code|device|executor|for|from|host|job|level|line|main|node|pod|process"
    r"|python|replica|run|shard|size|status|the|total|with"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_PROGRESS = re.compile(
    r"completed?|completion|converted|done|encoded|finished|handled|indexed|overall|processed"
    r"|progress|rendered|scanned|written|wrote"
)
_SETUP = re.compile(
    r"(down|pre)?load(ing|ed)|(download|extract|fetch|install|pull|unpack)(ing|ed)?"
    r"|initiali[sz]ing|preparing|receiving|resolving|sanity|setting|setup|warm(ing|up)?"
)
STEP_WORDS = {"batch", "frame", "item", "iter", "iteration", "record", "row", "step"}
_LEVEL = re.compile(r"debug|eta|info|notice|trace|utc|warn|warning")
_CLAUSE_END = re.compile(r"[,;|%]|\. ")
_FILE_OR_THREAD = re.compile(r"\S{0,80}[a-z][./\\][a-z]\S{0,80}|\[\w{1,20}-[\w-]{1,40}\]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_REACH = 60


class Clarity(IntEnum):
    """How clearly a figure says that it is the job's progress. The numbers are stored."""

    SETUP = 0
    """It is worded like a download or other set-up."""
    SENTENCE = 1
    """It stands among words that say nothing either way."""
    EPOCH = 2
    """It counts whole rounds of an outer loop, and so is coarse."""
    BARE = 3
    """It is a lone percentage, or a count."""
    PLAIN = 4
    """It is a bar, or a number that is called progress."""
    CONFIGURED = 5
    """It comes from the user's own pattern, endpoint or query."""


@dataclass(frozen=True, slots=True)
class Figure:
    """One number in a line that could be progress, as a fraction."""

    shape: str
    """A text that is the same for every report of one series."""
    fraction: float
    clarity: Clarity
    of_total: bool = False
    """Whether it is measured against the user's total, which spans the whole job."""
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
    """Whether a percentage beside the count says the same."""
    is_unordered: bool = False
    """Whether threads may print such reports out of order."""
    labels: tuple[int, ...] = ()
    row: tuple[int, int] | None = None

    @property
    def is_bar(self) -> bool:
        return self.steps is not None


@dataclass(frozen=True, slots=True)
class Bar:
    """A tqdm progress bar."""

    figure: Figure
    description: str
    done: float
    total: float


@dataclass(frozen=True, slots=True)
class Wording:
    """The nearest words on either side of a number, within its clause."""

    before: tuple[str, ...]
    after: tuple[str, ...]

    @classmethod
    def around(cls, text: str, start: int, end: int) -> "Wording":
        before = _CLAUSE_END.split(text[max(start - _REACH, 0) : start])[-1]
        after = _CLAUSE_END.split(text[end : end + _REACH])[0]
        # In `42% loss=0.3` the word belongs to the next number.
        after = re.split(r"\w{0,20}(?:[=:] ?| )[(\[]?\d", after)[0]
        return cls(_words(before)[-5:], _words(after)[:2])

    @property
    def progress_word(self) -> str | None:
        return next(filter(_PROGRESS.fullmatch, self.before[-1:] + self.after), None)

    @property
    def is_measurement(self) -> bool:
        if any(map(_GAUGE_AFTER.fullmatch, self.after[:1])):
            return True
        if self.progress_word or self.is_step:
            return False
        if any(map(RESOURCE.fullmatch, self.before[-2:] + self.after)) and not self.is_setup:
            return not any(map(UNIT.fullmatch, self.before[-1:]))
        return any(map(_QUALITY.fullmatch, self.before)) or (
            any(map(_GAUGE.fullmatch, self.before[-1:])) and not self.is_left
        )

    @property
    def is_left(self) -> bool:
        """Whether the number counts what is still to do."""
        phrases = {" ".join(self.before[-2:]), " ".join(self.after)}
        if phrases & {"to go", "to do", "to chk", "to check"}:
            return True
        is_time = any(map(TIME_UNIT.fullmatch, self.before[-2:] + self.after))
        near = self.before[-1:] + self.after
        return any(map(LEFT.fullmatch, near)) and not is_time and not self.progress_word

    @property
    def is_overall(self) -> bool:
        return any(map(OVERALL.fullmatch, self.before[-2:])) or "overall" in self.after

    @property
    def is_step(self) -> bool:
        return self.label in STEP_WORDS

    @property
    def is_setup(self) -> bool:
        return any(map(_SETUP.fullmatch, self.before + self.after))

    @property
    def label(self) -> str:
        """What stays the same from one report of a series to the next."""
        return self.progress_word or " ".join(self.before[-1:] or self.after[:1])

    def clarity(self, otherwise: Clarity) -> Clarity:
        if self.is_setup:
            return Clarity.SETUP
        return Clarity.PLAIN if self.progress_word else otherwise


def parse_amount(text: str) -> float | None:
    """Parse a count such as `1,000` or `4.2k`, or a position such as `1:02:03.5` in seconds."""
    text = text.strip()
    if amount := _AMOUNT.fullmatch(text):
        return float(re.sub("[,_']", "", amount[1])) * _SCALES[amount[2]]
    if _CLOCK.fullmatch(text):
        parts = reversed(text.split(":"))
        return sum(float(part) * 60.0**place for place, part in enumerate(parts))
    return None


def parse_percent(text: str) -> float | None:
    """Parse a percentage as a fraction. It never has thousands, so a comma is a decimal mark."""
    text = text.strip().removesuffix("%").strip()
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    percent = None if ":" in text else parse_amount(text)
    return None if percent is None else percent / 100


def without_timestamps(text: str) -> str:
    return _URL.sub(" ", _STAMP.sub(" ", text))


def find_bar(text: str) -> Bar | None:
    """Find a tqdm bar. What follows it on the line is its postfix, and never progress."""
    match = _BAR.search(text)
    if match is None:
        return None
    done, total = parse_amount(match[2] or ""), parse_amount(match[3] or "")
    # Scaled counts are rounded, and a unit may be 1,024; the percentage is then more exact.
    if done is None or not total or abs(done / total - int(match[1]) / 100) > 0.01:
        done, total = float(match[1]), 100.0
    description = text[: match.start()]
    wording = Wording.around(text, match.start(), len(text))
    clarity = Clarity.SETUP if wording.is_setup or _BYTE_RATE.search(text) else Clarity.PLAIN
    # Programs rewrite the description as they go, so it is no part of the shape.
    figure = Figure(
        f"bar {match[3]} {clarity}",
        done / total,
        clarity,
        start=match.start(),
        end=match.end(1),
        steps=total,
        is_overall=wording.is_overall,
    )
    return Bar(figure, description, done, total)


def find_figures(text: str, total: float | None) -> list[Figure]:
    """Find the figures in a line that has no bar and no timestamps."""
    found = sorted([*find_counts(text), *_percents(text)], key=lambda figure: figure.start)
    if len(found) == 1 and found[0].clarity is not Clarity.PLAIN and _BYTE_RATE.search(text):
        found = [replace(found[0], clarity=Clarity.SETUP)]
    # A count beside a position numbers the pass, so the position is still wanted.
    is_unclear = all(
        each.clarity < (Clarity.PLAIN if each.count else Clarity.BARE) for each in found
    )
    if total is not None and is_unclear and (positions := list(_positions(text, total))):
        return found + positions
    if any(figure.clarity >= Clarity.BARE for figure in found):
        return found
    by_shape: dict[str, Figure] = {}
    for figure in sorted(_counters(text, total), key=lambda figure: -figure.clarity):
        by_shape.setdefault(figure.shape, figure)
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
        clarity = wording.clarity(Clarity.BARE if total >= 5 else Clarity.SENTENCE)
        figure = _figure(f"count {total} {clarity}", done / total, clarity, match, wording)
        yield replace(figure, count=(done, total), is_unordered=True)


def _percents(text: str) -> Iterator[Figure]:
    for match in islice(_PERCENT.finditer(text), MAX_FIGURES):
        fraction, wording = parse_percent(match[1]), _wording(match)
        if fraction is None or fraction > 1 or wording.is_measurement:
            continue
        clarity = wording.clarity(Clarity.SENTENCE if wording.label else Clarity.BARE)
        # After `[ 42%]` a build tool names its target, which is no label of the figure.
        is_tag = not wording.before and text.startswith("]", match.end())
        label = wording.label
        if is_tag and clarity is Clarity.SENTENCE:
            clarity, label = Clarity.BARE, ""
        figure = _figure(f"percent {label} {clarity}", fraction, clarity, match, wording)
        yield replace(figure, is_unordered=is_tag)


def _figure(
    shape: str, fraction: float, clarity: Clarity, match: re.Match[str], wording: Wording
) -> Figure:
    is_left = wording.is_left
    return Figure(
        f"{shape} left" if is_left else shape,
        1 - fraction if is_left else fraction,
        clarity,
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
        clarity = wording.clarity(
            Clarity.PLAIN if wording.label in _POSITION_WORDS else Clarity.SENTENCE
        )
        yield Figure(f"position {wording.label}", seconds / total, clarity, of_total=True)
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
            yield Figure(shape, 0.0, Clarity.SENTENCE, of_total=True, backlog=done)
        elif total is not None and not any(map(TIME_UNIT.fullmatch, wording.after[:1])):
            clarity = wording.clarity(Clarity.BARE if wording.is_step else Clarity.SENTENCE)
            yield Figure(f"counter {wording.label}", done / total, clarity, of_total=True)


def with_labels(figure: Figure, text: str) -> Figure:
    """Add what shows that a figure may be only a part: a label such as `Fra:1`, or a table row."""
    if figure.of_total or figure.is_overall:
        return figure
    before = text[: figure.start]
    found = [match for match in _NUMBERED.finditer(before) if names_a_part(match[1].lower())]
    found += _NAMED.finditer(text)
    labels = tuple(key_of(match[0], 4) for match in found[-MAX_LABELS:])
    word = _NEXT_WORD.match(text[figure.end :].lstrip())
    layout = f"{_NOT_LAYOUT.sub('', text[: figure.end])}{word and word[0]}"
    row = key_of(layout, 4), key_of(_NOT_NAME.sub("", before), 4)
    return replace(figure, labels=labels, row=row)


def key_of(text: str, digits: int = 6) -> int:
    """Hash a text to a number that is short enough to store in a status."""
    return int(crc32(text.encode(errors="replace")) % 10**digits)


def _wording(match: re.Match[str]) -> Wording:
    return Wording.around(match.string, match.start(), match.end())


def names_a_part(word: str) -> bool:
    """Tell whether `word 3` may be the third part of a job, and no tally, gauge or identifier."""
    is_tally = word.endswith(("ed", "s")) and not word.endswith("ss")
    kinds = (_IDENTITY, _GAUGE, _QUALITY, _PROGRESS, _LEVEL, RESOURCE, LEFT, TIME_UNIT)
    return not is_tally and not any(kind.fullmatch(word) for kind in kinds)


def _words(text: str) -> tuple[str, ...]:
    words = _WORD.findall(_FILE_OR_THREAD.sub(" ", text.lower()))
    return tuple(word for word in words if not _LEVEL.fullmatch(word))
