"""Keeps events on disk until all files are read, and gives them back task by task.

So files may come in any order and overlap, and no task has to be held in memory.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.messages import JOINED, Event
from kubepace.trace.mesos.scanner import SECOND
from kubepace.trace.model import Task

EventHistory = Iterator[tuple[float, Event]]
"""All that happened under one id, in order, with seconds since the epoch."""

_TASK_KEYS = (
    "task_id",
    "framework_id",
    "cpus",
    "mem",
    "time_submitted",
    "time_started",
    "time_ended",
    "terminated",
    "slave_id",
)
_SCHEMA = f"""
    PRAGMA temp_store = FILE;
    PRAGMA journal_mode = OFF;
    CREATE TABLE events (day INTEGER, place, time, {", ".join(Event._fields)});
    CREATE TABLE days (day INTEGER PRIMARY KEY, date);
    CREATE TABLE tasks ({", ".join(_TASK_KEYS)});
"""


class EventStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, rows: Iterable[tuple[object, ...]]) -> int:
        return self._insert("events", 3 + len(Event._fields), rows)

    def set_dates(self, dates: dict[int, int]) -> None:
        self._insert("days", 2, dates.items())

    def stories(self, *, of_agents: bool) -> Iterator[EventHistory]:
        rows = self._database.execute(
            f"SELECT date * 86400 * {SECOND} + time, {', '.join(Event._fields)} "
            f"FROM events CROSS JOIN days USING (day) WHERE (kind >= {JOINED}) = ? "
            "ORDER BY subject, date, place, time, events.rowid",
            (of_agents,),
        )
        return (_once_each(story) for _, story in groupby(rows, key=lambda row: row[2]))

    def by_time(self, tasks: Iterable[Task]) -> Iterator[Task]:
        rows = (tuple(getattr(task, key) for key in _TASK_KEYS) for task in tasks)
        self._insert("tasks", len(_TASK_KEYS), rows)
        order = "coalesce(time_submitted, time_started, time_ended), rowid"
        ordered = self._database.execute(f"SELECT * FROM tasks ORDER BY {order}")
        return (Task(**dict(zip(_TASK_KEYS, row, strict=True))) for row in ordered)

    def _insert(self, table: str, width: int, rows: Iterable[tuple[object, ...]]) -> int:
        statement = f"INSERT INTO {table} VALUES ({', '.join('?' * width)})"
        return max(0, self._database.executemany(statement, rows).rowcount)


def _once_each(rows: Iterable[Any]) -> EventHistory:
    """A line that is in two files has the same time in both."""
    now, seen = None, set[object]()
    for row in rows:
        if row[0] != now:
            now = row[0]
            seen.clear()
        if row not in seen:
            seen.add(row)
            yield row[0] / SECOND, Event._make(row[1:])


@contextmanager
def event_store() -> Iterator[EventStore]:
    try:
        # With no name, SQLite uses a file that it has already unlinked.
        with closing(sqlite3.connect("")) as database:
            yield EventStore(database)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"the log's events cannot be kept in the temporary folder: {error}; "
            "set TMPDIR to one with more room"
        ) from error
