"""Reads the logs once, and writes the trace."""

from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISREG

from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.event_store import EventStore, event_store
from kubepace.trace.mesos.lifecycles import stays_of, tasks_of
from kubepace.trace.mesos.log_files import MAX_LINE, LogFile, describe_wrong_file
from kubepace.trace.mesos.scanner import Scanner
from kubepace.trace.mesos.summary import Summary, counted, printable
from kubepace.trace.mesos.years import Calendar
from kubepace.trace.writer import TraceWriter, writing_trace

Show = Callable[[str, int, int | None], None]
"""Takes the stage, how much of it is done, and out of how much if that is known."""

_NAMED_STRANGERS = 5
REPEATS_AMONG, FEWEST_DISTINCT = 20_000, 1000


def trace_logs(
    names: list[str], output: str, year: int | None = None, show: Show = lambda *_: None
) -> Summary:
    summary, calendar = Summary(), Calendar()
    sizes = _sizes(names)
    with writing_trace(output, "mesos") as writer, event_store() as spool:
        scanner = Scanner(calendar, summary)
        events, strangers = 0, list[str]()
        for file in _files(sizes, show):
            puzzles = summary.not_understood
            found = spool.add(_unless_repeated(scanner.rows(file), file))
            events += found
            summary.files += 1
            summary.lines += file.lines
            summary.overlong += file.overlong
            if not found and puzzles == summary.not_understood:
                strangers.append(_stranger(file))
        if len(strangers) > _NAMED_STRANGERS:
            more = counted(len(strangers) - _NAMED_STRANGERS, "more file")
            strangers[_NAMED_STRANGERS:] = [f"{more} held no events"]
        if events:
            dates, note = calendar.dates(year)
            spool.set_dates(dates)
            summary.notes += filter(None, [note])
            _write(spool, writer, summary, show)
        if not summary.tasks + summary.incomplete + summary.stays:
            raise InputError(_why_nothing(summary, strangers))
        if scanner.clock_went_back:
            summary.notes.append("The log's clock went back an hour; tasks across that are short.")
        summary.notes += [f"Skipped: {stranger}." for stranger in strangers]
        show("Writing", 0, None)
    return summary


def _sizes(names: list[str]) -> dict[str, int | None]:
    """Each file once, though glog links to its newest. A pipe has no size."""
    files: dict[object, tuple[str, int | None]] = {}
    for name in names:
        if name == "-":
            files[name] = name, None
            continue
        try:
            stat = Path(name).stat()
        except OSError as error:
            raise InputError(f"{printable(name)} cannot be read: {error.strerror}") from error
        size = stat.st_size if S_ISREG(stat.st_mode) else None
        files.setdefault((stat.st_dev, stat.st_ino or name), (name, size))
    return dict(files.values())


def _files(sizes: dict[str, int | None], show: Show) -> Iterator[LogFile]:
    total = None if None in sizes.values() else sum(filter(None, sizes.values()))
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        show("Reading", done, total)

    return (LogFile(name, advance) for name in sizes)


def _unless_repeated(
    rows: Iterator[tuple[object, ...]], file: LogFile
) -> Iterator[tuple[object, ...]]:
    """A few lines that are repeated for gigabytes can pack less tightly than other bombs."""
    distinct = set()
    for count, row in enumerate(rows, 1):
        distinct.add(row[1:])
        if count % REPEATS_AMONG == 0:
            if len(distinct) < FEWEST_DISTINCT:
                raise InputError(
                    f"{file.label} repeats the same events: under {FEWEST_DISTINCT:,} of"
                    f" {REPEATS_AMONG:,} in a row differ, even in their times"
                )
            distinct.clear()
        yield row


def _stranger(file: LogFile) -> str:
    overlong = f" (lines over {MAX_LINE:,} characters were skipped)" if file.overlong else ""
    return f"{file.label} {describe_wrong_file(file.head)}{overlong}"


def _write(spool: EventStore, writer: TraceWriter, summary: Summary, show: Show) -> None:
    joined, used = set[str](), set[str | None]()
    for story in spool.stories(of_agents=True):
        for stay in stays_of(story):
            writer.add(stay)
            joined.add(stay.slave_id)
    show("Sorting", 0, None)
    stories = spool.stories(of_agents=False)
    for task in spool.by_time(task for story in stories for task in tasks_of(story)):
        writer.add(task)
        used.add(task.slave_id)
    summary.tasks, summary.incomplete = writer.tasks.count, writer.incomplete.count
    summary.stays = writer.agents.count
    if summary.incomplete:
        summary.notes.append("Incomplete tasks never ran, or began or ended outside the log.")
    if unseen := len(used - joined - {None}):
        agents = counted(unseen, "agent")
        summary.notes.append(f"Not listed: {agents} that ran tasks but joined before the log.")


def _why_nothing(summary: Summary, strangers: list[str]) -> str:
    causes = list(strangers)
    if summary.examples:
        lines = counted(summary.not_understood, "event line")
        causes.append(f"{lines} not understood, such as {summary.examples[0]}")
    return ". ".join(causes) or "the log holds no task, and no agent that joins"
