"""Turns the bytes of a pod's log into plain lines of text, as a terminal would show them.

Of a line that redraws itself, the last drawing counts. The fields of a JSON or `key=value` line are
rewritten as text, so that one set of rules reads both: `{"rows_done": 420, "rows_total": 1000}`
becomes `row done 420/1000`. Lengths and depths are bounded, since any program may write the log.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from types import MappingProxyType

from kubepace.deadlinejob.progress.figures import LEFT, OVERALL, RESOURCE, TIME_UNIT, UNIT

MAX_LINES = 2000
MAX_LINE_LENGTH = 1000
MAX_JSON_LENGTH = 8000
MAX_FIELDS = 64
MAX_DEPTH = 3

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)(?: |\r?$)")
_REDRAW = re.compile(r"[\r\b]|\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b]{0,256}|[()].|[0-~])")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\ufeff]")
_SPACE = re.compile(r"\s")

_OBJECT = re.compile(r'\{ ?"')
_PAIR = re.compile(r"(?<!\S)([A-Za-z][\w.]{0,40})=(\d{1,18}(?:\.\d{1,20})?)(?=,? |$)")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]{1,20}|[A-Z]{1,20}(?![a-z])")
_FIGURE_IN_TEXT = re.compile(r"\d(?: ?%| ?/ ?\d| of \d)")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_FIELD_NUMBER = re.compile(r"\d{1,18}(?:\.\d{1,20})?(?:[eE]-\d{1,2})?")

# These are the words that give a field its role.
_TOTAL = {"total", "max", "num", "expected"}
_DONE = {"done", "complete", "completed", "finished", "processed", "progress", "transferred"}
_CURRENT = {"current", "global", "index", "n", "number"}
_FILLER = {"count", "of"}
_PERCENT = {"percent", "percentage", "pct"}
_SHARE = {"progress", "fraction"}
_MESSAGE = {"event", "log", "message", "msg", "text"}
_STAGE = {"stage", "phase", "step", "task"}

# This environment brings progress bars into a log. The container runtime holds a line back until
# its newline, and a bar that redraws has none.
VISIBLE_PROGRESS_ENV = MappingProxyType(
    {
        "PYTHONUNBUFFERED": "1",
        # This is tqdm's own format and a newline, so that each update arrives at once.
        "TQDM_BAR_FORMAT": "{l_bar}{bar}{r_bar}\n",
        # For a bar with its own format, a newline before each update releases the one before.
        "TQDM_POSITION": "-1",
        # At the default of ten updates a second, one bar would fill the tail that is read.
        "TQDM_MININTERVAL": "1",
    }
)


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line of a log, with the time at which the container runtime received it."""

    at: float
    text: str


def parse_log(raw: bytes) -> list[LogLine]:
    """Parse a reply of the pod log API with `timestamps=true`.

    Lines without a stamp are dropped, and so is a last line without its newline: `420/1000`
    cut short by `limitBytes` would read as `420/100`. Only the last MAX_LINES are kept.
    """
    rows = raw.decode(errors="replace").split("\n")[:-1]
    return [line for row in rows[-MAX_LINES:] if (line := _parse_row(row))]


def _parse_row(row: str) -> LogLine | None:
    stamp = _STAMP.match(row)
    if stamp is None:
        return None
    try:
        whole_seconds = datetime.fromisoformat(stamp[1] + stamp[3]).timestamp()
    except ValueError:
        return None
    return LogLine(whole_seconds + float(stamp[2] or 0), visible_text(row[stamp.end() :]))


def visible_text(text: str) -> str:
    """Return the last drawing of a line, without escapes, or its middle if it is very long."""
    for drawing in reversed(_REDRAW.split(text)):
        if shown := _INVISIBLE.sub("", _ESCAPE.sub("", drawing)):
            shown = _SPACE.sub(" ", shown)
            # JSON cannot be parsed without its middle.
            is_json = len(shown) <= MAX_JSON_LENGTH and shown.endswith("}")
            return shown if is_json else without_middle(shown)
    return ""


def without_middle(text: str) -> str:
    if len(text) <= MAX_LINE_LENGTH:
        return text
    half = MAX_LINE_LENGTH // 2 - 3
    # Cut between words, since a part of a number is another number.
    return f"{text[:half].rpartition(' ')[0]} ... {text[-half:].partition(' ')[2]}"


def excerpt(text: str, max_bytes: int) -> str:
    """Shorten a text to one line that fits in a status."""
    encoded = " ".join(text.split()).encode(errors="replace")
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max_bytes - 3].decode(errors="ignore") + "..."


@dataclass(frozen=True, slots=True)
class _Field:
    """One key and value of a structured line, with the key split into words."""

    parent: tuple[str, ...]
    words: tuple[str, ...]
    value: str

    @property
    def noun(self) -> str:
        """What is counted, in the singular."""
        roles = _TOTAL | _DONE | _CURRENT | _FILLER
        nouns = (word for word in self.words if word not in roles and not LEFT.fullmatch(word))
        return " ".join(re.sub(r"(?<=ss|ch)es$|(?<!s)s$", "", noun) for noun in nouns)

    @property
    def part(self) -> str:
        """The part of the job that its object describes, as in `{"stage": {"percent": 42}}`."""
        return next((word for word in self.parent if UNIT.fullmatch(word) and word != "job"), "")

    @property
    def is_total(self) -> bool:
        return self.has(_TOTAL) and not self.has(_DONE | _PERCENT)

    @property
    def is_left(self) -> bool:
        return any(map(LEFT.fullmatch, self.words))

    @property
    def is_amount(self) -> bool:
        words = self.parent + self.words
        is_gauge = any(RESOURCE.fullmatch(word) or TIME_UNIT.fullmatch(word) for word in words)
        return not is_gauge and bool(_FIELD_NUMBER.fullmatch(self.value))

    def has(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.words)


def fields_as_text(line: str, has_total: bool) -> str:
    """Spell out a line's fields. With the user's total, a bare `progress` is a count."""
    opening = _OBJECT.search(line)
    if opening is None:
        pairs = islice(_PAIR.finditer(line), MAX_FIELDS) if "=" in line else ()
        figures = _figures([_Field((), _words(pair[1]), pair[2]) for pair in pairs], has_total)
        return ", ".join([*figures, _PAIR.sub(_if_named, line)]) if figures else line
    try:
        document, _ = _DECODER.raw_decode(line, opening.start())
    except (ValueError, RecursionError):
        return line
    fields = list(islice(_flatten(document, (), MAX_DEPTH), MAX_FIELDS))
    figures = _figures(fields, has_total)
    return ", ".join([line[: opening.start()], *_remarks(fields), *figures])


def _if_named(pair: re.Match[str]) -> str:
    return pair[0] if UNIT.fullmatch(pair[1]) or pair[1] == "epoch" else ""


def _words(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _KEY_WORD.findall(key[:60]))


def _flatten(document: dict[str, object], parent: tuple[str, ...], depth: int) -> Iterator[_Field]:
    """Yield the fields. Lists are passed over, since they hold only the items in hand."""
    for key, value in document.items():
        if isinstance(value, str):
            yield _Field(parent, _words(key), value)
        elif isinstance(value, dict) and depth > 1:
            yield from _flatten(value, parent + _words(key), depth - 1)


def _figures(fields: list[_Field], has_total: bool) -> list[str]:
    amounts = [field for field in fields if field.is_amount]
    totals = {(field.parent, field.noun): field.value for field in amounts if field.is_total}
    shares, counts = [], []
    for field in amounts:
        total = totals.get((field.parent, field.noun))
        if field.has(_DONE) or field.is_left:
            total = total or totals.get((field.parent, ""))
        is_of_part = field.part and (field.noun or field.has(_DONE | _PERCENT) or field.is_left)
        if field.is_total or not field.words or is_of_part:
            continue
        if total and not field.has(_PERCENT) and not _is_share(field):
            counts.append(_count(field, total))
        elif not (has_total and field.words == ("progress",)) and (share := _share(field)):
            shares.append(share)
    return shares + counts


def _count(field: _Field, total: str) -> str:
    if field.is_left:
        return f"{field.value}/{total} left"
    if field.part and not field.noun and not field.has(_DONE):
        return f"{field.part} {field.value}/{total}"
    if field.has(_DONE) or not field.noun:
        return f"{field.noun} done {field.value}/{total}"
    # A key in the plural tells how many are done, and one in the singular which is in hand.
    return f"{field.noun if field.noun in field.words else 'done'} {field.value}/{total}"


def _is_share(field: _Field) -> bool:
    # restic and Transmission give `percent_done` from 0 to 1. A whole 1 is one percent.
    is_named = field.has(_SHARE) and not field.has(_PERCENT)
    is_small = float(field.value) <= 1 and not field.value.isdigit()
    return is_small and (is_named or field.words == ("percent", "done"))


def _share(field: _Field) -> str | None:
    others = set(field.words) - _PERCENT - _SHARE - _DONE
    if not field.has(_PERCENT | _SHARE) or not all(map(OVERALL.fullmatch, others)):
        return None
    percent = float(field.value) * (100 if _is_share(field) else 1)
    return f"{'overall ' if others else ''}progress {percent:.4f}%"


def _remarks(fields: list[_Field]) -> Iterator[str]:
    """Yield the fields that may tell of progress or of a stage with no total beside them."""
    counted = {field.noun for field in fields if field.is_total}
    for field in fields:
        key = " ".join(field.words)
        if field.is_amount:
            is_telling = UNIT.fullmatch(field.noun) or field.noun in ("epoch", "row", "record")
            is_count = field.has(_DONE) or field.is_left or is_telling
            if is_count and not field.part and not field.is_total and field.noun not in counted:
                yield f"{key} {field.value}"
        elif field.has(_MESSAGE):
            yield field.value
        elif _FIGURE_IN_TEXT.search(field.value) or (
            field.noun in _STAGE and field.noun not in counted
        ):
            yield f"{key}={field.value}"
