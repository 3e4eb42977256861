"""What stands beside a figure and shows that it may cover only a part of the job."""

import re
from dataclasses import replace
from zlib import crc32

from kubepace.policy.progress.formats import Sighting
from kubepace.policy.progress.wording import names_a_part

MAX_LABELS = 4

_NUMBERED = re.compile(
    r"(?<![\w./\\-])([^\W\d_]{3,20})[ :=#]{1,3}(\d{1,5})(?=[,:;|)\] ]|$)(?! ?[/%]| of \d|[:,]\d)"
)
_NAMED = re.compile(r"(?i)(?<![a-z])(stage|phase|step|task) ?[=:] ?[\"']?([^\W\d]\w{0,30})")
_NOT_LAYOUT = re.compile(r"[^%/|\[\]():>]")
_NOT_NAME = re.compile(r"\[[^\]]{0,40}/[^\]]{0,40}\]|[\W\d_]")
_NEXT_WORD = re.compile(r"[^\W\d]{0,20}")


def with_neighbours(sighting: Sighting, text: str) -> Sighting:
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
