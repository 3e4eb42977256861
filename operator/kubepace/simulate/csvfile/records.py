"""Finds the separator, and splits the text into cells."""

import csv
import re
from typing import NamedTuple

from kubepace.simulate.csvfile.cells import CLOCK, NUMBER, NUMERIC_DATE
from kubepace.trace.input_files import InputError

MAX_LINES = 500_000
MAX_LINE_LENGTH = 100_000
MAX_COLUMNS = 10_000
MAX_CELLS = 8_000_000
SAMPLE = 400
SEPARATORS = ";\t|,"
"""The comma is last, since it is also a decimal mark."""
_NO_SEPARATOR = "\0"
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[;,|])[ \t]+')

SAR_HEADINGS = re.compile(r"\d\d:\d\d:\d\d(?=.*(?:[ a-z]%|/s|kb|-))(?: +[%A-Za-z][\w%/-]*){2,} *")
"""sar starts its headings with a time, as it does its rows."""
_SPACED_COMMAS = re.compile(r"(?:[^,]*:\d\d(?: [AP]M)?|\d{4,}) +\d{1,3},\d")


class Record(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def split_records(text: str) -> tuple[str, list[Record]]:
    """The separator, and the rows that are not empty."""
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
    for separator in SEPARATORS:
        if 2 * sum(separator in line for line in sample) > len(sample):
            if separator == "," and 2 * sum(map(_is_spaced_with_commas, sample)) > len(sample):
                return " "
            is_mark = separator == "," and _is_one_column(filled, sample)
            return _NO_SEPARATOR if is_mark else separator
    spaced = sum(bool(re.search(r"\S +[\d.]+$", line)) for line in sample)
    return " " if 2 * spaced > len(sample) else _NO_SEPARATOR


def _is_spaced_with_commas(line: str) -> bool:
    """Such as `14:05 12,5`, where what comes before the comma is neither a time nor a number."""
    return bool(_SPACED_COMMAS.match(line))


def _is_one_column(lines: list[str], sample: list[str]) -> bool:
    """Numbers with decimal commas, under a heading with no comma."""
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
            if separator == " " and len(cells) > 2 and _is_date_and_clock(*cells[:2]):
                cells[:2] = [" ".join(cells[:2])]
            if separator == " " and len(cells) > 2 and cells[1].upper() in ("AM", "PM"):
                cells[:2] = [" ".join(cells[:2])]
            if any(cells):
                records.append(Record(line, cells))
            line = reader.line_num + 1
    except (csv.Error, ValueError):
        raise InputError(f"line {line}: a quotation mark is not closed") from None
    return records


def _is_date_and_clock(first: str, second: str) -> bool:
    return bool(NUMERIC_DATE.fullmatch(first) and CLOCK.match(second))
