"""The conversion of Mesos logs from end to end: read the files, sort the events, write the trace.

The input is read once. Its events are sorted in a temporary SQLite file, and come back one task id
at a time. So files may come in any order and overlap, and memory grows only with the agents.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from stat import S_ISREG
from typing import Any

from kubepace.common.text import plural, printable
from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.lifecycles import EventHistory, stays_of, tasks_of
from kubepace.trace.mesos.log_files import LogFile
from kubepace.trace.mesos.messages import JOINED, Event
from kubepace.trace.mesos.scanner import SECOND, Row, Scanner
from kubepace.trace.model import KEYS, Task
from kubepace.trace.writer import TraceWriter, writing_trace

OnProgress = Callable[[str, int, int | None], None]
"""A callback that takes the stage, how much of it is done, and the total if that is known."""

_MAX_NAMED_FILES = 5
_REPEATS_AMONG, _FEWEST_DISTINCT = 20_000, 1000
_SCHEMA = f"""
    PRAGMA temp_store = FILE;
    PRAGMA journal_mode = OFF;
    CREATE TABLE events (day INTEGER, place, time, {", ".join(Event._fields)});
    CREATE TABLE days (day INTEGER PRIMARY KEY, date);
    CREATE TABLE tasks ({", ".join(KEYS[Task])});
"""


@dataclass(slots=True)
class Summary:
    """The account that the command gives of what it read, wrote and left out."""

    files: int = 0
    lines: int = 0
    overlong: int = 0
    tasks: int = 0
    incomplete: int = 0
    stays: int = 0
    not_understood: int = 0
    examples: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_unknown_line(self, place: str, message: str) -> None:
        self.not_understood += 1
        if len(self.examples) < 3:
            self.examples.append(f"{place}: {printable(message[:300])}{message[300:] and '...'}")

    def describe(self, output: str) -> str:
        skipped = f", and skipped {plural(self.overlong, 'overlong line')}" if self.overlong else ""
        target = "standard output" if output == "-" else printable(output)
        unknown = f"{plural(self.not_understood, 'event line')} not understood"
        lines = [
            f"Read {plural(self.lines, 'line')} from {plural(self.files, 'file')}{skipped}.",
            f"Wrote {plural(self.tasks, 'task')}, {plural(self.incomplete, 'incomplete task')}"
            f" and {plural(self.stays, 'agent')} to {target}.",
            f"{unknown}, such as:" if self.examples else f"{unknown}.",
        ]
        return "\n".join([*lines, *(f"  {example}" for example in self.examples), *self.notes])


def trace_logs(
    paths: list[str], output: str, year: int | None = None, show: OnProgress = lambda *_: None
) -> Summary:
    """Write the trace of these logs to `output`. `year` is the one in which they begin."""
    summary, files = Summary(), _log_files(paths, show)
    scanner, events, skipped = Scanner(summary.add_unknown_line), 0, list[str]()
    with writing_trace(output, "mesos") as writer, _temporary_database() as database:
        for file in files:
            unknown_before = summary.not_understood
            found = _insert(database, "events", _refuse_repeats(scanner.rows(file), file))
            events += found
            summary.files += 1
            summary.lines += file.lines
            summary.overlong += file.overlong
            if not found and unknown_before == summary.not_understood:
                skipped.append(file.describe())
        if more := len(skipped[_MAX_NAMED_FILES:]):
            skipped[_MAX_NAMED_FILES:] = [f"{plural(more, 'more file')} held no events"]
        if events:
            dates, note = scanner.calendar.dates(year)
            _insert(database, "days", dates.items())
            summary.notes += filter(None, [note])
            show("Sorting", 0, None)
            _write(database, writer, summary)
        if not writer.counts:
            if summary.examples:
                lines = plural(summary.not_understood, "event line")
                skipped.append(f"{lines} not understood, such as {summary.examples[0]}")
            raise InputError(". ".join(skipped) or "the log holds no task, and no agent that joins")
        if scanner.clock_went_back:
            summary.notes.append("The log's clock went back an hour, so some tasks seem too short.")
        summary.notes += [f"Skipped: {description}." for description in skipped]
        show("Writing", 0, None)
    return summary


def _log_files(paths: list[str], show: OnProgress) -> Iterator[LogFile]:
    """Check that the files exist, and give each once, though glog links to its newest."""
    files: dict[object, tuple[str, int | None]] = {}
    for path in paths:
        if path == "-":
            files[path] = path, None
            continue
        try:
            stat = Path(path).stat()
        except OSError as error:
            raise InputError(f"{printable(path)} cannot be read: {error.strerror}") from error
        size = stat.st_size if S_ISREG(stat.st_mode) else None
        files.setdefault((stat.st_dev, stat.st_ino or path), (path, size))
    sizes = [size for _, size in files.values()]
    done, total = 0, None if None in sizes else sum(filter(None, sizes))

    def on_read(count: int) -> None:
        nonlocal done
        show("Reading", done := done + count, total)

    return (LogFile(path, on_read) for path, _ in files.values())


def _refuse_repeats(rows: Iterator[Row], file: LogFile) -> Iterator[Row]:
    """Refuse a few lines that repeat for gigabytes, which can pass the limit on compression."""
    distinct = set()
    for count, row in enumerate(rows, 1):
        distinct.add(row[1:])
        if count % _REPEATS_AMONG == 0:
            if len(distinct) < _FEWEST_DISTINCT:
                raise InputError(
                    f"{file.label} repeats the same events: under {_FEWEST_DISTINCT:,} of"
                    f" {_REPEATS_AMONG:,} in a row differ, even in their times"
                )
            distinct.clear()
        yield row


def _write(database: sqlite3.Connection, writer: TraceWriter, summary: Summary) -> None:
    joined, used = set[str](), set[str | None]()
    for history in _histories(database, of_agents=True):
        for stay in stays_of(history):
            writer.add(stay)
            joined.add(stay.slave_id)
    tasks = (task for each in _histories(database, of_agents=False) for task in tasks_of(each))
    _insert(database, "tasks", (tuple(getattr(task, key) for key in KEYS[Task]) for task in tasks))
    order = "coalesce(time_submitted, time_started, time_ended), rowid"
    for row in database.execute(f"SELECT * FROM tasks ORDER BY {order}"):
        writer.add(task := Task(**dict(zip(KEYS[Task], row, strict=True))))
        used.add(task.slave_id)
    summary.tasks, summary.stays = writer.counts["tasks"], writer.counts["slaves"]
    summary.incomplete = writer.counts["incomplete_tasks"]
    if summary.incomplete:
        summary.notes.append("Incomplete tasks never ran, or began or ended outside the log.")
    if unseen := len(used - joined - {None}):
        agents = plural(unseen, "agent")
        summary.notes.append(f"Not listed: {agents} that ran tasks but joined before the log.")


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        # With no name, SQLite uses a file that it has already unlinked.
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(
            f"the log's events cannot be kept in the temporary folder: {error}; "
            "set TMPDIR to one with more room"
        ) from error


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Row]) -> int:
    marks = ", ".join("?" for _ in database.execute(f"PRAGMA table_info({table})"))
    return max(0, database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows).rowcount)


def _histories(database: sqlite3.Connection, *, of_agents: bool) -> Iterator[EventHistory]:
    rows = database.execute(
        f"SELECT date * 86400 * {SECOND} + time, {', '.join(Event._fields)} "
        f"FROM events CROSS JOIN days USING (day) WHERE (kind >= {JOINED}) = ? "
        "ORDER BY subject, date, place, time, events.rowid",
        (of_agents,),
    )
    return (_distinct(history) for _, history in groupby(rows, key=lambda row: row[2]))


def _distinct(rows: Iterable[Any]) -> EventHistory:
    """Drop the copies of a line that is in several files, which all have the same time."""
    for time, simultaneous in groupby(rows, key=lambda row: row[0]):
        for row in dict.fromkeys(simultaneous):
            yield time / SECOND, Event._make(row[1:])
