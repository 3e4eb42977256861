"""Numbers and positions as programs print them. Every repeat is bounded, so matching is linear."""

import re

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
