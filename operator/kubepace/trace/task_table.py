"""The task table, which is a CSV file with a row for each task, and the splitting of such files.

Unlike the JSON trace, a table can give workflows, dependencies, CPU use over time and peak memory.
It names no machines. `docs/traces.md` describes its columns, and `nextflow` builds the same model.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from kubepace.common.text import plural, quoted
from kubepace.trace.input_files import InputError, split_lines

MAX_NUMBER = 1e12
SHORTEST_RUN = 0.001
HEADINGS = re.compile(r'(?im)(?:^|[,;\t|])[ "\']*(?:submit_s|run_s)[ "\']*(?:[,;\t|]|\r?$)')
_REQUIRED = ("submit_s", "run_s", "cpu")
_COLUMNS = (
    *_REQUIRED,
    "id",
    "unit",
    "key",
    "memory_gib",
    "cpu_used",
    "memory_peak_gib",
    "after",
    "deadline_s",
)
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_MIB_PER_GIB = 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class TableTask:
    """One task. Times are in seconds, CPU is in cores and memory is in MiB."""

    name: str
    workflow: str | None
    key: str
    """What the runs of one recurring step share. It is empty if that is unknown."""
    submitted: float
    run_time: float
    cpu: float
    memory: float | None
    use: tuple[float, ...]
    """The cores that it used in equal parts of its run. It is empty if they are unknown."""
    peak_memory: float | None
    after: tuple[int, ...] = ()
    """The positions of the tasks that must end before it starts."""
    has_failed: bool = False
    due: float | None = None


@dataclass(frozen=True, slots=True)
class TaskTable:
    """The tasks of a file, each after those that it waits for."""

    name: str
    tasks: tuple[TableTask, ...]
    notes: Mapping[str, int] = field(default_factory=dict)
    """What was left out or filled in, and for how many tasks."""


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells by their headings, with its place for messages."""

    where: str
    cells: Mapping[str, str]
    part: int
    """How many rows of headings came before it, since files may be joined end to end."""

    def __getitem__(self, heading: str) -> str:
        return self.cells.get(heading, "")

    def refusal(self, heading: str, wanted: str) -> InputError:
        found = quoted(self[heading]) if self[heading] else "empty"
        return InputError(f"{self.where}: {heading} is {found}, and must be {wanted}")


def read_rows(texts: Iterable[str], name: str, is_headings: re.Pattern[str]) -> Iterator[Row]:
    """Yield the rows below the headings, which also show the separator."""
    headings: list[str] = []
    separator, part = ",", 0
    for number, raw in enumerate(split_lines(texts, name), 1):
        line, where = raw.strip("\x1a\ufeff"), f"{name}, line {number:,}"
        if line.lstrip(' "').startswith("#") or not line.strip(' ,;|\t"\xa0'):
            continue
        if is_headings.search(line):
            separator, part = max("\t,;|", key=line.count), part + 1
            headings = ["_".join(cell.lower().split()) for cell in _cells(line, separator, where)]
            if twice := next((x for x in headings if x and headings.count(x) > 1), None):
                raise InputError(f"{where} has the heading {quoted(twice)} twice")
        elif headings:
            cells = _cells(line, separator, where)
            if any(cells[len(headings) :]) or any(headings[len(cells) :]):
                raise InputError(
                    f"{where} has {plural(len(cells), 'cell')}, and there are {len(headings)}"
                    " headings."
                    " Is the line cut short, or does a value hold the separator or a line break?"
                )
            yield Row(where, dict(zip(headings, cells, strict=False)), part)


def _cells(line: str, separator: str, where: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{where} cannot be split into cells: {error}") from error
    return [cell.strip() for cell in cells]


def parse_task_table(texts: Iterable[str], name: str) -> TaskTable:
    tasks: dict[str, TableTask] = {}
    parents: dict[str, list[str]] = {}
    places: dict[str, str] = {}
    for row in read_rows(texts, name, HEADINGS):
        if missing := [heading for heading in _REQUIRED if heading not in row.cells]:
            raise InputError(f"{name} is a task table with no column {', '.join(missing)}")
        task_id = row["id"] if "id" in row.cells else str(len(tasks))
        if not task_id or task_id in tasks:
            raise row.refusal("id", "a name that no other row has")
        if task_id.lower() in ("total", "sum"):
            raise InputError(f"{row.where} looks like a row of totals; remove it")
        tasks[task_id], parents[task_id] = _task(row, task_id), row["after"].split()
        places[task_id] = row.where
    if not tasks:
        raise InputError(f"{name} has headings, but no task")
    for task_id, its in parents.items():
        if unknown := next((each for each in its if each not in tasks), None):
            raise InputError(f"{places[task_id]}: after names {quoted(unknown)}, which is no id")
    try:
        order = {key: at for at, key in enumerate(TopologicalSorter(parents).static_order())}
    except CycleError as error:
        raise InputError(f"{places[error.args[1][0]]}: the task waits for itself") from None
    ordered = (replace(tasks[key], after=tuple(order[x] for x in parents[key])) for key in order)
    # A misspelt heading would otherwise change the result in silence.
    unread = (heading for heading in row.cells if heading and heading not in _COLUMNS)
    notes = {f"Rows whose column {quoted(each)} is not read": len(tasks) for each in unread}
    return TaskTable(name, tuple(ordered), notes)


def _task(row: Row, task_id: str) -> TableTask:
    def number(heading: str, text: str, least: float = 0.0) -> float:
        if _NUMBER.fullmatch(text) and least <= float(text) <= MAX_NUMBER:
            return float(text)
        raise row.refusal(heading, f"from {least:g} up, with a decimal point and no unit")

    def mebibytes(heading: str) -> float | None:
        return number(heading, row[heading] or "0") * _MIB_PER_GIB or None

    return TableTask(
        name=task_id,
        workflow=row["unit"] or None,
        key=row["key"],
        submitted=number("submit_s", row["submit_s"]),
        run_time=number("run_s", row["run_s"], SHORTEST_RUN),
        cpu=number("cpu", row["cpu"], 0.001),
        memory=mebibytes("memory_gib"),
        use=tuple(number("cpu_used", each) for each in row["cpu_used"].split()),
        peak_memory=mebibytes("memory_peak_gib"),
        due=number("deadline_s", row["deadline_s"]) if row["deadline_s"] else None,
    )
