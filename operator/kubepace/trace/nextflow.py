"""The parser of Nextflow's trace file, as `-with-trace` writes it, with or without `trace.raw`.

A file is one workflow, and files that are joined end to end are several. The file does not say
which task needs which. Nextflow submits a task as soon as its inputs are there, so a task is taken
to wait for the one that ended last before that. It also waits for the earlier tasks of that one's
process which nothing else has waited for, as a step that gathers many inputs does.
"""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby

from kubepace.trace.input_files import InputError
from kubepace.trace.task_table import Row, TableTask, TaskTable, read_rows

HEADINGS = re.compile(
    r'(?im)(?:^|[,;\t|])[ "]*(?:realtime|native_id|peak_rss|%cpu)[ "]*(?:[,;\t|]|\r?$)'
)
_UNKNOWN = ("", "-")
_STATUSES = ("COMPLETED", "CACHED", "FAILED", "ABORTED", "NEW", "SUBMITTED", "RUNNING")
_AMOUNT = r"\d{1,18}(?:\.\d{1,18})?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART_OF_DURATION = re.compile(rf"({_AMOUNT}) ?(ms|s|m|h|d) ?")
# Nextflow's units are powers of 1024.
_MEBIBYTES = {unit: 1024.0 ** (at - 2) for at, unit in enumerate(("B", "KB", "MB", "GB", "TB"))}
_MEMORY = re.compile(rf"({_AMOUNT}) ?({'|'.join(_MEBIBYTES)})?")
# Without `trace.raw`, a duration is rounded to seconds.
_ROUNDING = 1.0
# Of the tasks that ended this shortly before a submission, one with the same tag is its cause.
_SAME_TAG_SECONDS, _SAME_TAG_TASKS = 60.0, 50
_ASSUMED = "Tasks taken to request {} that they used, since the trace does not give `{}`"


@dataclass(frozen=True, slots=True, eq=False)
class _Record:
    task: TableTask
    tag: str
    completed: float


def parse_nextflow(texts: Iterable[str], name: str) -> TaskTable:
    notes: Counter[str] = Counter()
    tasks: list[TableTask] = []
    for _, rows in groupby(read_rows(texts, name, HEADINGS), lambda row: row.part):
        records = [record for row in rows if (record := _record(row, name, notes))]
        tasks += _with_dependencies(sorted(records, key=lambda r: r.task.submitted), len(tasks))
    if not tasks:
        why = "".join(f" {what}: {count:,}." for what, count in notes.items())
        raise InputError(f"{name} holds no task that ran.{why}")
    notes["Tasks whose dependencies are inferred from their times"] = sum(
        bool(task.after) for task in tasks
    )
    return TaskTable(name, tuple(tasks), notes)


def _record(row: Row, name: str, notes: Counter[str]) -> _Record | None:
    if missing := [field for field in ("submit", "realtime") if field not in row.cells]:
        raise InputError(f"{name} has no field {missing[0]}; add it to Nextflow's trace.fields")
    if (status := row["status"].upper()) not in ("", *_STATUSES):
        raise row.refusal("status", f"one of {', '.join(_STATUSES)}")
    if status == "CACHED":
        notes["Tasks left out, since they were cached from an earlier run"] += 1
        return None
    submitted, run_time = _time(row, "submit"), _duration(row, "realtime")
    if submitted is None or not run_time:
        notes["Tasks left out, since they did not run or took no time"] += 1
        return None
    percent, cores = _number(row, "%cpu"), _number(row, "cpus")
    memory, peak = _memory(row, "memory"), _memory(row, "peak_rss")
    if not cores:
        notes[_ASSUMED.format("the whole cores", "cpus")] += 1
    if peak and not memory:
        notes[_ASSUMED.format("the memory", "memory")] += 1
    process, _, tag = " ".join(row["name"].split()).removesuffix(")").partition(" (")
    task = TableTask(
        name=row["name"] or row["process"] or row.where,
        workflow=str(row.part),
        key=row["process"] or process,
        submitted=submitted,
        run_time=run_time,
        cpu=cores or max(math.ceil((percent or 0.0) / 100), 1),
        memory=memory or peak,
        use=(percent / 100,) if percent else (),
        peak_memory=peak,
        has_failed=status not in ("", "COMPLETED"),
    )
    completed = _time(row, "complete") or submitted + (_duration(row, "duration") or run_time)
    return _Record(task, tag if row["tag"] in _UNKNOWN else row["tag"], completed)


def _with_dependencies(records: Sequence[_Record], offset: int) -> Iterator[TableTask]:
    """Yield one workflow's tasks, given in order of submission. The first has that position."""
    positions = {record: offset + at for at, record in enumerate(records)}
    by_end, seen = sorted(records, key=lambda each: each.completed), 0
    unfollowed: defaultdict[str, list[_Record]] = defaultdict(list)
    followed: set[_Record] = set()
    for record in records:
        submitted = record.task.submitted
        ended = bisect_right(by_end, submitted + _ROUNDING, key=lambda each: each.completed)
        for each in by_end[seen:ended]:
            unfollowed[each.task.key].append(each)
        seen = ended
        recent = by_end[max(ended - _SAME_TAG_TASKS, 0) : ended]
        if not (recent := [each for each in recent if each.task.submitted < submitted]):
            yield record.task
            continue
        alike = (r for r in recent if r.tag == record.tag)
        last = [recent[-1], *(r for r in alike if r.completed > submitted - _SAME_TAG_SECONDS)][-1]
        gathered = (r for r in unfollowed.pop(last.task.key, ()) if r not in followed)
        # A task that ended just now may be the input of one that is about to be submitted.
        parents, later = {last}, unfollowed[last.task.key]
        for each in gathered:
            is_input = each.tag == last.tag or each.completed < submitted - _SAME_TAG_SECONDS
            if is_input and each.task.submitted < submitted:
                parents.add(each)
            else:
                later.append(each)
        followed |= parents
        after = tuple(sorted(positions[each] for each in parents))
        yield replace(record.task, submitted=records[0].task.submitted, after=after)


def _time(row: Row, field: str) -> float | None:
    if (text := row[field]) in _UNKNOWN:
        return None
    if re.fullmatch(r"[0-9]{12,13}", text):
        return int(text) / 1000
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d", text):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise row.refusal(field, "a time such as 2026-03-04 09:00:00.000, or milliseconds since 1970")


def _duration(row: Row, field: str) -> float | None:
    if (text := row[field]) in _UNKNOWN:
        return None
    if re.fullmatch(r"[0-9]{1,15}", text):
        return int(text) / 1000
    if _PART_OF_DURATION.sub("", text):
        raise row.refusal(field, "a duration such as 1h 5m 3s, or milliseconds")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _PART_OF_DURATION.findall(text))


def _memory(row: Row, field: str) -> float | None:
    """Return MiB. Nextflow writes 0 for a task that ended before it was measured."""
    if (text := row[field]) in _UNKNOWN:
        return None
    match = _MEMORY.fullmatch(text)
    if not match or not (match[2] or match[1].isdecimal()):
        raise row.refusal(field, "a size such as 1.5 GB, or bytes")
    return float(match[1]) * _MEBIBYTES[match[2] or "B"] or None


def _number(row: Row, field: str) -> float | None:
    if (text := row[field]) in _UNKNOWN:
        return None
    if not re.fullmatch(_AMOUNT, text := text.removesuffix("%").rstrip()):
        raise row.refusal(field, "a number with a decimal point")
    return float(text)
