"""The list of records in a WorkHistory: which are valid, how one is added, and when it expires.

A record that was edited into nonsense, or is dated far ahead, is ignored and goes with the next
write. A record holds its job's UID, so a crash or a lost answer cannot add it twice.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.units import parse_time
from kubepace.api.workhistory import (
    MAX_RECORDS,
    Entry,
    Failure,
    MemoryShortage,
    Outcome,
    Record,
    WorkHistoryStatus,
)

# No wrong clock explains a date further ahead. Its record would stay the newest, and never expire.
FURTHEST_AHEAD = 86400.0


@dataclass(frozen=True, slots=True)
class HistorySnapshot:
    """A job's WorkHistory as one reconcile sees it, with the newest record first."""

    records: tuple[Record, ...] = ()
    last_failure: Failure | None = None
    is_waiting: bool = False
    """Whether the first list of WorkHistories was asked for a moment ago, and has yet to come."""
    error: str | None = None
    """Why it cannot be read."""


def records_in(history: Json, now: float) -> list[Record]:
    """Return the valid records, newest first."""
    records = []
    for entry in history.get("status", {}).get("records", ()):
        with suppress(ValidationError):
            records.append(Record.model_validate(entry))
    return _in_order(each for each in records if 0 < each.finished_at < now + FURTHEST_AHEAD)


def failures_in(history: Json, now: float) -> list[Failure]:
    """Return the valid failures, newest first."""
    status, failures = history.get("status", {}), []
    for entry in filter(None, [status.get("lastFailure"), *status.get("earlierFailures", ())]):
        with suppress(ValidationError):
            failures.append(Failure.model_validate(entry))
    return _newest_failures(each for each in failures if each.finished_at < now + FURTHEST_AHEAD)


def failure_in(history: Json, now: float) -> Failure | None:
    return next(iter(failures_in(history, now)), None)


def _newest_failures(failures: Iterable[Failure]) -> list[Failure]:
    # A stored time is cut to the second.
    once = {(int(each.finished_at), each.job): each for each in failures}
    return [once[key] for key in sorted(once, reverse=True)[:MAX_RECORDS]]


def shortage_in(history: Json, now: float) -> MemoryShortage | None:
    with suppress(ValidationError):
        if entry := history.get("status", {}).get("lastMemoryShortage"):
            shortage = MemoryShortage.model_validate(entry)
            return shortage if shortage.at < now + FURTHEST_AHEAD else None
    return None


def newest_shortage(*shortages: MemoryShortage | None) -> MemoryShortage | None:
    return max(filter(None, shortages), key=lambda each: each.at, default=None)


def with_entry(history: Json, new: Entry, now: float) -> WorkHistoryStatus | None:
    """Return the status with that entry in it, or None if that changes nothing."""
    records, failures = records_in(history, now), failures_in(history, now)
    shortage = shortage_in(history, now)
    before = records, failures, shortage
    if isinstance(new, Record):
        records = with_record(records, new)
    elif isinstance(new, MemoryShortage):
        shortage = newest_shortage(shortage, new)
    else:
        failures = _newest_failures([new, *failures])
    if (records, failures, shortage) == before:
        return None
    return WorkHistoryStatus(
        count=len(records),
        records=records,
        last_failure=next(iter(failures), None),
        earlier_failures=failures[1:] or None,
        last_memory_shortage=shortage,
    )


def with_record(records: list[Record], new: Record) -> list[Record]:
    """Add a record. Adding it again changes nothing, even once later ones have pushed it out."""
    return records if any(each.uid == new.uid for each in records) else _in_order([new, *records])


def _in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda each: (each.finished_at, each.uid))[::-1][:MAX_RECORDS]


def was_late_after_shrink(records: list[Record], failure: Failure | None) -> bool:
    """Tell whether the newest job was late or failed after pacing had slowed it."""
    ends: list[Record | Failure] = [*records[:1], *([failure] if failure else [])]
    newest = max(ends, key=lambda each: each.finished_at, default=None)
    after_shrink = (Outcome.LATE_AFTER_SHRINK, Outcome.FAILED_AFTER_SHRINK)
    return newest is not None and newest.outcome in after_shrink


def last_written(history: Json, now: float) -> float:
    created_at = parse_time(history["metadata"]["creationTimestamp"])
    return max([created_at, *(each.finished_at for each in records_in(history, now))])


def keys_in_use(job: Json, since: float) -> set[str]:
    """Return the history keys of a job that is unfinished, or ended after `since`."""
    status = job.get("status", {})
    if "finishedAt" in status and parse_time(status["finishedAt"]) < since:
        return set()
    keys = job["spec"].get("work", {}).get("historyKey"), status.get("history", {}).get("key")
    return set(filter(None, keys))
