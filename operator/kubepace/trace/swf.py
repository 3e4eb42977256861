"""The parser of the Standard Workload Format (SWF), as in the Parallel Workloads Archive."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from kubepace.trace.input_files import InputError, split_lines

COLUMNS = 18
MAX_NUMBER = 1e12
MAX_PROCESSORS = 200_000
SHORTEST_RUN = 0.001
# The columns are counted from 0.
SUBMITTED, WAIT, RUN_TIME, PROCESSORS, CPU_TIME, USED_KB, ASKED_PROCESSORS = range(1, 8)
ASKED_KB, STATUS = 9, 10
FAILED, CANCELLED = 0, 5
# A job that was swapped out has a line for each part, beside the one for the whole.
PARTS = (2, 3, 4)
_SIZE = re.compile(r";\s*Max(Procs|Nodes)\s*:\s*([1-9][0-9]{0,7})\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SwfJob:
    """One job of the log. Its CPU time and memory are those of each processor."""

    number: str
    submitted: float
    run_time: float
    processors: int
    wait: float | None
    cpu_seconds: float | None
    kilobytes: float | None
    has_failed: bool


@dataclass(frozen=True, slots=True)
class SwfLog:
    """A log: the size that its header states, and its jobs in order of submission."""

    name: str
    processors: int | None
    nodes: int | None
    jobs: tuple[SwfJob, ...]
    left_out: int
    """The number of lines for jobs that never ran, or whose size or times are unknown."""


def parse_swf(texts: Iterable[str], name: str) -> SwfLog:
    sizes: dict[str, int] = {}
    rows: list[SwfJob | None] = []
    for number, raw in enumerate(split_lines(texts, name), 1):
        line = raw.strip(" \t\x1a\ufeff\xa0")
        if size := _SIZE.match(line):
            sizes.setdefault(size[1].lower(), int(size[2]))
        elif line and not line.startswith(";"):
            rows.append(_job(line, sizes.get("procs"), f"{name}, line {number}"))
    jobs = sorted(filter(None, rows), key=lambda job: job.submitted)
    if not jobs:
        raise InputError(f"{name} holds no job that ran")
    return SwfLog(name, sizes.get("procs"), sizes.get("nodes"), tuple(jobs), len(rows) - len(jobs))


def _job(line: str, size: int | None, where: str) -> SwfJob | None:
    cells = line.partition(";")[0].split()
    if len(cells) != COLUMNS:
        raise InputError(f"{where} has {len(cells)} columns, and a job in SWF has {COLUMNS}")
    row = [_number(cell, where) for cell in cells[: STATUS + 1]]
    processors = row[PROCESSORS] if row[PROCESSORS] >= 0 else row[ASKED_PROCESSORS]
    has_run = row[SUBMITTED] >= 0 and row[RUN_TIME] >= SHORTEST_RUN and processors > 0
    if not has_run or row[STATUS] in PARTS:
        return None
    if processors > MAX_PROCESSORS:
        raise InputError(f"{where} asks for over {MAX_PROCESSORS:,} processors, which is the limit")
    if processors > (size or math.inf) or not processors.is_integer():
        raise InputError(f"{where} asks for {processors:g} processors, of {size or 'whole ones'}")
    return SwfJob(
        number=cells[0],
        submitted=row[SUBMITTED],
        run_time=row[RUN_TIME],
        processors=int(processors),
        wait=row[WAIT] if row[WAIT] >= 0 else None,
        # Logs write 0 where their accounting missed a job's processes.
        cpu_seconds=row[CPU_TIME] if row[CPU_TIME] > 0 else None,
        kilobytes=next((row[at] for at in (ASKED_KB, USED_KB) if row[at] > 0), None),
        has_failed=row[STATUS] in (FAILED, CANCELLED),
    )


def _number(cell: str, where: str) -> float:
    with suppress(ValueError):
        if abs(number := float(cell)) <= MAX_NUMBER:
            return number
    raise InputError(f"{where} has {cell[:20]!r} in place of a number")
