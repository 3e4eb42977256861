"""Turns the bytes of a pod's log into the lines that a terminal would show."""

import re
from dataclasses import dataclass
from datetime import datetime

MAX_LINES = 2000
MAX_LINE_LENGTH = 1000
MAX_JSON_LENGTH = 8000

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)(?: |\r?$)")
_REDRAW = re.compile(r"[\r\b]|\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b]{0,256}|[()].|[0-~])")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\ufeff]")
_SPACE = re.compile(r"\s")


@dataclass(frozen=True, slots=True)
class LogLine:
    at: float
    text: str


def parse_log(raw: bytes) -> list[LogLine]:
    """Parse a reply of the pod log API with `timestamps=true`.

    Lines without a stamp are dropped, and so is a last line without its newline: `420/1000`
    cut short by `limitBytes` would read as `420/100`. Only the last MAX_LINES are kept.
    """
    rows = raw.decode("utf-8-sig", errors="replace").split("\n")[:-1]
    return [line for row in rows[-MAX_LINES:] if (line := _parse_row(row))]


def visible_text(text: str) -> str:
    """The last redraw of a line, without escapes, and without the middle if it is very long."""
    for drawing in reversed(_REDRAW.split(text)):
        if shown := _INVISIBLE.sub("", _ESCAPE.sub("", drawing)):
            shown = _SPACE.sub(" ", shown)
            # JSON cannot be parsed without its middle.
            is_json = len(shown) <= MAX_JSON_LENGTH and shown.endswith("}")
            return shown if is_json else without_middle(shown)
    return ""


def excerpt(text: str, max_bytes: int) -> str:
    """The text as it goes into a status."""
    encoded = " ".join(text.split()).encode(errors="replace")
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max_bytes - 3].decode(errors="ignore") + "..."


def _parse_row(row: str) -> LogLine | None:
    stamp = _STAMP.match(row)
    if stamp is None:
        return None
    try:
        whole_seconds = datetime.fromisoformat(stamp[1] + stamp[3]).timestamp()
    except ValueError:
        return None
    return LogLine(whole_seconds + float(stamp[2] or 0), visible_text(row[stamp.end() :]))


def without_middle(text: str) -> str:
    if len(text) <= MAX_LINE_LENGTH:
        return text
    half = MAX_LINE_LENGTH // 2 - 3
    # Cut between words, since a part of a number is another number.
    return f"{text[:half].rpartition(' ')[0]} ... {text[-half:].partition(' ')[2]}"
