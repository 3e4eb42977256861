"""Rewrites the fields of a JSON or `key=value` line as text, so that one set of rules reads both.

`{"rows_done": 420, "rows_total": 1000}` becomes `row done 420/1000`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from kubepace.policy.progress.wording import LEFT, OVERALL, RESOURCE, TIME_UNIT, UNIT

MAX_FIELDS = 64
MAX_DEPTH = 3

_OBJECT = re.compile(r'\{ ?"')
_PAIR = re.compile(r"(?<!\S)([A-Za-z][\w.]{0,40})=(\d{1,18}(?:\.\d{1,20})?)(?=,? |$)")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]{1,20}|[A-Z]{1,20}(?![a-z])")
_FIGURE = re.compile(r"\d(?: ?%| ?/ ?\d| of \d)")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_NUMBER = re.compile(r"\d{1,18}(?:\.\d{1,20})?(?:[eE]-\d{1,2})?")

_TOTAL = {"total", "max", "num", "expected"}
_DONE = {"done", "complete", "completed", "finished", "processed", "progress", "transferred"}
_CURRENT = {"current", "global", "index", "n", "number"}
_FILLER = {"count", "of"}
_PERCENT = {"percent", "percentage", "pct"}
_SHARE = {"progress", "fraction"}
_MESSAGE = {"event", "log", "message", "msg", "text"}
_STAGE = {"stage", "phase", "step", "task"}


@dataclass(frozen=True, slots=True)
class _Field:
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
        return not is_gauge and bool(_NUMBER.fullmatch(self.value))

    def has(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.words)


def as_text(line: str, has_total: bool) -> str:
    """The line with its fields spelt out. With the user's total, a bare `progress` is a count."""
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
    """Lists are passed over: they hold the items in hand, and not the job."""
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
    """restic and Transmission give `percent_done` from 0 to 1. A whole 1 is one percent."""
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
    """The fields that may tell of progress or of a stage with no total beside them."""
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
        elif _FIGURE.search(field.value) or (field.noun in _STAGE and field.noun not in counted):
            yield f"{key}={field.value}"
