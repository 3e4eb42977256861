"""Tells by its looks whether a cell is a number, a time, text or nothing."""

import re
from enum import Enum

MAX_LENGTH = 80
NUMBER = re.compile(
    r"(?:< ?)?([-+\u2212]?[.,]?\d(?:[\d.,]|[ '\u2019\u00a0\u202f](?=\d{3}))*)([eE][-+]?\d+)?"
    r"\s*((?:%|[A-Za-z])[\w/ ]*)?",
    re.ASCII,
)
"""The digits, the exponent and the unit. `< 1`, for a value too small to show, is read as 1."""
NUMERIC_DATE = re.compile(r"(?<![\d.:])(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d|\.\d)")
CLOCK = re.compile(r"(?<![\d.])\d{1,2}:\d\d(?!\d)")
MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_BEGINS_AS_A_TIME = re.compile(rf"\d|mon|tue|wed|thu|fri|sat|sun|{MONTH.pattern}", re.IGNORECASE)
_COMPACT_TIME = re.compile(r"\d{8}T\d{4}")
_NOTHING = {"", "-", "--", "\u2013", "\u2014", "?", "\\n", "#n/a", "#div/0!", "no data"}
_NOTHING |= {"na", "n/a", "nan", "-nan", "null", "nil", "none", "undefined"}


class CellKind(Enum):
    MISSING = "missing"
    NUMBER = "number"
    TIME = "time"
    TEXT = "text"


def is_missing(cell: str) -> bool:
    return cell.lower() in _NOTHING


def kind_of(cell: str) -> CellKind:
    if is_missing(cell):
        return CellKind.MISSING
    if len(cell) > MAX_LENGTH:
        return CellKind.TEXT
    if _BEGINS_AS_A_TIME.match(cell) and (
        NUMERIC_DATE.search(cell)
        or CLOCK.search(cell)
        or _COMPACT_TIME.match(cell)
        or (MONTH.search(cell) and len(re.findall(r"\d+", cell)) == 2)
    ):
        return CellKind.TIME
    return CellKind.NUMBER if NUMBER.fullmatch(cell) else CellKind.TEXT
