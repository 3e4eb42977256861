"""Turns the records of earlier jobs into runs of the shape that this job has."""

import math
from itertools import takewhile

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.workhistory import Record
from kubepace.deadlinejob.pacing.model import History, PastRun
from kubepace.deadlinejob.policy.workload import Workload


def history_for(spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload) -> History:
    if status.history is None:
        return History()
    records, completions, size = status.history.records, workload.completions, spec.work.size

    def is_comparable(record: Record) -> bool:
        return record.completions == completions or None not in (size, record.size)

    # Guesses about jobs of another shape would pass for a trend beside exact records.
    records = list(takewhile(is_comparable, records)) or records
    in_turn = spec.work.iterations * math.ceil(completions / max(1, workload.parallelism))
    runs = [_past_run(each, completions, in_turn, size) for each in reversed(records)]
    was_late = bool(status.history.was_late_after_shrink)
    return History(tuple(runs), _per_run(size, completions), was_late, is_kept=True)


def _past_run(record: Record, completions: int, in_turn: int, size: float | None) -> PastRun:
    # The job ends with the line of runs that the heaviest one falls in.
    excess = max(0.0, (record.heaviest_cpu_seconds or 0.0) - record.cpu_seconds)
    work = record.cpu_seconds + excess / in_turn
    if None in (size, record.size):
        # Nothing says whether more pods share the same work or bring more, so the dearer is taken.
        work *= max(1.0, record.completions / completions)
    waited = record.wait_seconds
    if record.wall_seconds is None or waited is None:
        wall = None
    else:
        # More work takes longer at the speed that was measured.
        wall = waited + max(record.wall_seconds - waited, 0.0) * work / record.cpu_seconds
    return PastRun(
        cpu_seconds=work,
        size=_per_run(record.size, record.completions),
        most_cores=record.most_cores,
        had_spare_cores=record.had_spare_cores and record.most_cores is not None,
        start_seconds=record.start_seconds,
        curve=_rising(record.curve),
        wall_seconds=wall,
        wait_seconds=waited,
        waits=tuple((at, share) for at, share in record.waits or ()),
    )


def _per_run(size: float | None, completions: int) -> float | None:
    return None if size is None else size / completions


def _rising(points: list[list[float]]) -> tuple[tuple[float, float], ...]:
    kept = [(0.0, 0.0)]
    for done, used in points:
        if done > kept[-1][0] and used > kept[-1][1]:
            kept.append((done, used))
    return tuple(kept[1:])
