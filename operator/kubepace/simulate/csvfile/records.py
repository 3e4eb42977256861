"""The splitting of text into rows of cells, and the test of what kind of value a cell holds.

The `csv` module splits the lines, but the separator is chosen here by a vote of the lines that have
digits. `csv.Sniffer` fails on files with title rows, and CleverCSV can take the space inside a
timestamp for the separator.
"""

import csv
import re
from enum import Enum
from typing import NamedTuple

from kubepace.trace.input_files import InputError

MAX_LINES, MAX_LINE_LENGTH = 500_000, 100_000
MAX_COLUMNS, MAX_CELLS = 10_000, 8_000_000
SAMPLE = 400
"""The number of rows by which the shape of a file is judged."""
DAY = 86_400
MAX_CELL_LENGTH = 80
NUMBER = re.compile(
    r"(?:< ?)?([-+\u2212]?[.,]?\d(?:[\d.,]|[ '\u2019\u00a0\u202f](?=\d{3}))*)([eE][-+]?\d+)?"
    r"\s*((?:%|[A-Za-z])[\w/ ]*)?",
    re.ASCII,
)
"""The groups are the digits, the exponent and the unit. PRTG's `< 1` is read as 1."""
NUMERIC_DATE = re.compile(r"(?<![\d.:])(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d|\.\d)")
CLOCK = re.compile(r"(?<![\d.])\d{1,2}:\d\d(?!\d)")
MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_BEGINS_AS_A_TIME = re.compile(rf"\d|mon|tue|wed|thu|fri|sat|sun|{MONTH.pattern}", re.IGNORECASE)
_COMPACT_TIME = re.compile(r"\d{8}T\d{4}")
_NOTHING = {"", "-", "--", "\u2013", "\u2014", "?", "\\n", "#n/a", "#div/0!", "no data"}
_NOTHING |= {"na", "n/a", "nan", "-nan", "null", "nil", "none", "undefined"}
_SEPARATORS = ";\t|,"
"""The comma is last, since it is also a decimal mark."""
_NO_SEPARATOR = "\0"
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[;,|])[ \t]+')

SAR_HEADINGS = re.compile(r"\d\d:\d\d:\d\d(?=.*(?:[ a-z]%|/s|kb|-))(?: +[%A-Za-z][\w%/-]*){2,} *")
"""sar starts its headings with a time, as it does its rows."""
_SPACED_COMMAS = re.compile(r"(?:[^,]*:\d\d(?: [AP]M)?|\d{4,}) +\d{1,3},\d")
"""In a line such as `14:05 12,5`, the comma is a decimal mark."""


class CellKind(Enum):
    """What a cell holds, going by its looks."""

    MISSING = "missing"
    NUMBER = "number"
    TIME = "time"
    TEXT = "text"


def is_missing(cell: str) -> bool:
    return cell.lower() in _NOTHING


def kind_of(cell: str) -> CellKind:
    if is_missing(cell):
        return CellKind.MISSING
    if len(cell) > MAX_CELL_LENGTH:
        return CellKind.TEXT
    if _BEGINS_AS_A_TIME.match(cell) and (
        NUMERIC_DATE.search(cell)
        or CLOCK.search(cell)
        or _COMPACT_TIME.match(cell)
        or (MONTH.search(cell) and len(re.findall(r"\d+", cell)) == 2)
    ):
        return CellKind.TIME
    return CellKind.NUMBER if NUMBER.fullmatch(cell) else CellKind.TEXT


class Record(NamedTuple):
    """A row of the file, with the number of its first line."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def split_records(text: str) -> tuple[str, list[Record]]:
    """Return the separator, and the rows that are not empty."""
    if text.lstrip()[:1] in ("{", "<") or re.match(r"\s*\[\s*[\[{]", text):
        raise InputError("it looks like JSON or markup, and a manifest is replayed with CSV")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=MAX_LINES + 1)
    if len(lines) > MAX_LINES + 1:
        raise InputError(f"it has more than {MAX_LINES:,} lines; export it with a longer step")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"it has a line of more than {MAX_LINE_LENGTH:,} characters")
    if declared := re.match(r'"?sep=(.)', lines[0], re.IGNORECASE):
        lines[0] = ""
    separator = declared[1] if declared else _separator(lines)
    if separator != "\t" and "\t" in text:
        lines = [line.replace("\t", " ") for line in lines]
    return separator, _records(lines, separator)


def check_size(columns: int, cells: int) -> None:
    if columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise InputError(
            f"it has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells; export fewer series"
        )


def _separator(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    if any(SAR_HEADINGS.fullmatch(line) for line in filled[:4]):
        return " "
    sample = [
        _QUOTED_OR_PADDING.sub("", line).strip(" ")
        for line in filled[:: len(filled) // SAMPLE + 1]
        if re.search(r"\d", line)
    ]
    for separator in _SEPARATORS:
        if 2 * sum(separator in line for line in sample) > len(sample):
            spaced = sum(bool(_SPACED_COMMAS.match(line)) for line in sample)
            if separator == "," and 2 * spaced > len(sample):
                return " "
            is_mark = separator == "," and _is_one_column(filled, sample)
            return _NO_SEPARATOR if is_mark else separator
    spaced = sum(bool(re.search(r"\S +[\d.]+$", line)) for line in sample)
    return " " if 2 * spaced > len(sample) else _NO_SEPARATOR


def _is_one_column(lines: list[str], sample: list[str]) -> bool:
    """Detect numbers with decimal commas under a heading that has no comma."""
    first = next((index for index, line in enumerate(lines) if NUMBER.fullmatch(line)), 0)
    numbers = sum(bool(re.fullmatch(r"\d+(,\d+)?", line)) for line in sample)
    return first > 0 and "," not in lines[first - 1] and 2 * numbers > len(sample)


def _records(lines: list[str], separator: str) -> list[Record]:
    records, line, count = [], 1, 0
    try:
        reader = csv.reader((f"{x}\n" for x in lines), delimiter=separator, skipinitialspace=True)
        for cells in reader:
            if reader.line_num > line and any(
                each[:1].isdigit() and separator in each for each in lines[line : reader.line_num]
            ):
                raise InputError(f"line {line}: a quotation mark is not closed")
            check_size(len(cells), count := count + len(cells))
            cells = [cell.strip() for cell in cells]
            while separator == " " and len(cells) > 2 and _continues_time(*cells[:2]):
                cells[:2] = [" ".join(cells[:2])]
            if any(cells):
                records.append(Record(line, cells))
            line = reader.line_num + 1
    except (csv.Error, ValueError):
        raise InputError(f"line {line}: a quotation mark is not closed") from None
    return records


def _continues_time(first: str, second: str) -> bool:
    is_clock = bool(NUMERIC_DATE.fullmatch(first) and CLOCK.match(second))
    return is_clock or second.upper() in ("AM", "PM")
