"""The conversion of Mesos logs to a trace, which rebuilds each task and agent from its events.

The input is read once. Its events are sorted in a temporary SQLite file, and come back one task id
at a time. So files may come in any order and overlap, and memory grows only with the agents.

A task starts at its first TASK_RUNNING, and ends at its first terminal state, whoever reports it.
So a finished task stays finished when a teardown later calls it killed, and TASK_UNREACHABLE ends
nothing. Frameworks share and reuse ids, so each launch is a new task. A task that was launched
before the log begins is incomplete. Tasks and agents go on across a failover of the master.
"""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from stat import S_ISREG
from typing import Any

from kubepace.common.text import plural, printable
from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.log_files import LogFile
from kubepace.trace.mesos.messages import ADDED, JOINED, LAUNCHED, LEFT, REFUSED, REMOVED, Event
from kubepace.trace.mesos.scanner import SECOND, Row, Scanner
from kubepace.trace.model import FINISHED, KEYS, Agent, Task
from kubepace.trace.writer import TraceWriter, writing_trace

EventHistory = Iterator[tuple[float, Event]]
"""All that happened under one id, in order, with seconds since the epoch."""

_ENDINGS = ("FINISHED", "FAILED", "KILLED", "LOST", "ERROR", "DROPPED", "GONE", "GONE_BY_OPERATOR")
_TERMINAL = frozenset(f"TASK_{ending}" for ending in _ENDINGS)
_DISORDER = 1.0
"""The seconds by which a line's time may come before that of its cause."""
_REMEMBERED = 1_000
"""The number of ended tasks of one id whose repeated updates are still recognised."""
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
class _Run:
    """One launch of a task id by one framework."""

    task: str
    framework: str
    first_seen: float
    agent: str | None = None
    cpus: float | None = None
    mem: float | None = None
    launched: float | None = None
    was_starting: bool = False
    started: float | None = None
    ended: float | None = None
    state: str | None = None

    def matches(self, event: Event) -> bool:
        is_elsewhere = self.agent and event.agent and self.agent != event.agent
        return not is_elsewhere and event.framework in (None, self.framework)

    def awaits_launch(self, time: float) -> bool:
        return self.launched is None and self.state is None and time - self.first_seen < _DISORDER

    def fill_from(self, event: Event | None) -> None:
        if event and self.matches(event):
            self.agent = self.agent or event.agent
            if self.cpus is None:
                self.cpus, self.mem = event.cpus, event.mem

    def update(self, time: float, state: str | None) -> None:
        if self.state is None:
            self.state, self.ended = (state, time) if state in _TERMINAL else (None, None)
        if self.started is not None:
            return
        if state in ("TASK_STAGING", "TASK_STARTING"):
            self.was_starting = True
        elif state == "TASK_RUNNING":
            # The master can learn of the end while earlier updates still wait their turn.
            if self.ended is None:
                self.started = time
            elif self.state == FINISHED or time - self.ended < _DISORDER:
                self.started = self.ended

    def as_task(self) -> Task:
        # Health checks repeat RUNNING, so the first in a log need not be the start.
        started = self.started if self.launched is not None or self.was_starting else None
        launched, ended = self.launched, self.ended
        if started is not None:
            launched = None if launched is None else min(launched, started)
            ended = None if ended is None else max(ended, started)
        return Task(
            task_id=self.task,
            framework_id=self.framework,
            cpus=self.cpus,
            mem=self.mem,
            time_submitted=launched,
            time_started=started,
            time_ended=ended,
            terminated=self.state,
            slave_id=self.agent,
        )


class _Runs:
    """The launches of one task id, among which each event finds its own."""

    def __init__(self) -> None:
        self.current: dict[str, _Run] = {}
        """The latest run of each framework, ordered by their last events."""
        self.done: list[_Run] = []
        self._ended: deque[_Run] = deque()
        self._added: Event | None = None

    def apply(self, time: float, event: Event) -> None:
        if event.kind == ADDED or event.framework is None:
            self._apply_resources(time, event)
            return
        run = self.current.pop(event.framework, None)
        if run and event.kind == LAUNCHED and not run.awaits_launch(time):
            self.done.append(run)
            run = None
        run = self.current[event.framework] = run or _Run(event.subject, event.framework, time)
        if event.kind == REFUSED:
            self._refuse(run, time, event)
        elif run.matches(event):  # Otherwise it is about an earlier run, on an agent that returned.
            run.fill_from(event)
            run.fill_from(self._added)
            self._added = None if event.kind == LAUNCHED else self._added
            if event.kind == LAUNCHED:
                run.launched = time
            elif event.kind != REMOVED:
                self._update(run, time, event.detail)

    def _apply_resources(self, time: float, event: Event) -> None:
        """Apply `Adding task` or `Removing task`, which in most versions name no framework."""
        recent = islice(reversed(self.current.values()), _REMEMBERED)
        run = next((run for run in recent if run.matches(event)), None)
        if event.kind == ADDED:
            self._added = event
        if run and (event.kind == REMOVED or run.state is None):
            run.fill_from(event)
            if event.kind == REMOVED and run.state is None:
                run.ended = time  # Until 0.20, removing a framework logs no terminal state.

    def _refuse(self, run: _Run, time: float, event: Event) -> None:
        """Record a launch that the master refused, and leave a running task of that id alone."""
        if run.first_seen == time:
            self._update(run, time, event.detail)
        else:
            self.done.append(_Run(run.task, run.framework, time, ended=time, state=event.detail))

    def _update(self, run: _Run, time: float, state: str | None) -> None:
        if run.state is None and state in _TERMINAL:
            self._ended.append(run)
        run.update(time, state)
        if len(self._ended) > _REMEMBERED:
            oldest = self._ended.popleft()
            if self.current.get(oldest.framework) is oldest:
                self.done.append(self.current.pop(oldest.framework))


def tasks_of(history: EventHistory) -> Iterator[Task]:
    """Yield the tasks that ran under one id."""
    runs = _Runs()
    for time, event in history:
        runs.apply(time, event)
        while runs.done:
            yield runs.done.pop().as_task()
    for run in runs.current.values():
        yield run.as_task()


def stays_of(history: EventHistory) -> Iterator[Agent]:
    """Yield an agent's stays. Registering again continues one, unless the size has changed."""
    stay: Agent | None = None
    for time, event in history:
        is_sized = stay and None not in (stay.cpus, event.cpus)
        is_resized = stay and is_sized and (stay.cpus, stay.mem) != (event.cpus, event.mem)
        if stay and (event.kind == LEFT or is_resized):
            yield replace(stay, time_ended=max(time, stay.time_started))
            stay = None
        if event.kind != LEFT:
            stay = stay or Agent(slave_id=event.subject, time_started=time, hostname=event.detail)
            if event.cpus is not None:
                stay = replace(stay, cpus=event.cpus, mem=event.mem)
    if stay:
        yield stay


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
