"""Reads network traces in the format of Bitbrains' GWA-T-12."""

import csv
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

COLUMNS = ("network received throughput", "network transmitted throughput")
BITS_IN_A_KILOBYTE = 8000


class TraceError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Trace:
    name: str
    demands: tuple[float, ...]
    """For each row, the larger of in and out, in bits a second."""


def read_traces(paths: Iterable[Path]) -> list[Trace]:
    traces = []
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(file for file in path.iterdir() if file.suffix.lower() == ".csv")
        if not files:
            raise TraceError(f"{path}: holds no .csv file")
        traces += [read_trace(file) for file in files]
    return traces


def read_trace(path: Path) -> Trace:
    try:
        # Only the numbers and two English headings matter, so other bytes may be anything.
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        demands = tuple(_demands(lines))
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror}") from error
    except (TraceError, csv.Error) as error:
        raise TraceError(f"{path}: {error}") from error
    if not demands:
        raise TraceError(f"{path}: has no rows under its header")
    return Trace(path.stem, demands)


def _demands(lines: list[str]) -> Iterator[float]:
    start = next((i for i, line in enumerate(lines) if COLUMNS[0] in line.lower()), None)
    if start is None:
        raise TraceError(f"no header names the column '{COLUMNS[0]} [KB/s]'; is it UTF-8 text?")
    separator = next((each for each in ";,\t|" if each in lines[start]), ";")
    rows = csv.reader(
        (
            line.replace(f"{separator}\t", separator) if separator != "\t" else line
            for line in lines[start:]
        ),
        delimiter=separator,
        skipinitialspace=True,
    )
    header = [cell.strip().lower() for cell in next(rows)]
    columns = [_column(header, name) for name in COLUMNS]
    for number, row in enumerate(rows, start + 2):
        if not "".join(row).strip():
            continue
        if len(row) <= max(columns) or "".join(row[len(header) :]).strip():
            raise TraceError(f"line {number} has {len(row)} values for {len(header)} columns")
        yield BITS_IN_A_KILOBYTE * max(_number(row[column], number) for column in columns)


def _column(header: list[str], name: str) -> int:
    for index, heading in enumerate(header):
        if heading in (name, f"{name} [kb/s]"):
            return index
    raise TraceError(f"the header lacks the column '{name} [KB/s]'")


def _number(cell: str, line: int) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise TraceError(f"line {line}: {cell.strip()!r} is not a rate in KB/s, such as 1234.5")
    return value
