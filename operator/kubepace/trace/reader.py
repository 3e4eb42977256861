"""The reader of the job traces that `kubepace simulate` replays.

The format is recognised by its content: our JSON, the JSON of mesos-trace (which has no
`format_version`), the Standard Workload Format (`swf`), our CSV (`task_table`), or Nextflow's trace
file (`nextflow`).
"""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from kubepace.common.text import decode_stream
from kubepace.trace import nextflow, task_table
from kubepace.trace.input_files import (
    InputError,
    JsonStream,
    UnreadableError,
    describe_file,
    file_label,
    peek_head,
    read_at_most,
)
from kubepace.trace.model import FORMAT_VERSION, KEYS, Agent, Task
from kubepace.trace.swf import SwfLog, parse_swf
from kubepace.trace.task_table import TaskTable

MAX_MIB = 256
MAX_ENTRIES = 2_000_000
_MAX_AMOUNT = 1e15
_MAX_KEYS = 1000
_AMOUNTS = {"cpus", "mem", "cpu_limit", "cpu_seconds", "cpu_seconds_held"}
_AMOUNTS |= {"cpus_reserved", "mem_reserved"}
_SWF = re.compile(r";|([-+.0-9eE]+[ \t]+){9}")
# Docker wraps each line of a log in JSON that begins with the key `log`.
_JSON = re.compile(r'\{(?!"log")|\[\s*["{\[\]]')
_OTHER_FILES = {
    r"(?m)^.*\d\"?[,;\t]\s*\"?-?\d": (
        "looks like CSV, but has neither a task table's headings (submit_s, run_s and cpu) nor"
        " Nextflow's (submit and realtime). To replay traffic or load, name a BandwidthPool or"
        " LoadScaler with --manifest"
    ),
    "": "is neither a trace from `kubepace trace` or Nextflow, nor a task table, nor in the"
    " Standard Workload Format",
}


@dataclass(frozen=True, slots=True)
class Trace:
    """A JSON trace in memory. Its `tasks` include the incomplete ones."""

    name: str
    tasks: tuple[Task, ...]
    agents: tuple[Agent, ...]
    time_recording_started: float | None = None


def read_trace(path: str) -> Trace | SwfLog | TaskTable:
    """Read a trace in any of the formats. `-` is standard input."""
    name = file_label(path)
    try:
        chunks = deque(read_at_most(path, MAX_MIB, _holds_tasks))
        # Counting takes a moment, where parsing too many would take minutes and all the memory.
        objects, *lines = (sum(x.count(mark) for x in chunks) for mark in (b"{", b"\n", b"\r"))
        # Each chunk is let go once it has been parsed.
        head, texts = peek_head(decode_stream(chunks.popleft() for _ in range(len(chunks))))
        parse = None if _JSON.match(head) else _line_parser(head)
        count, what = (max(lines), "lines") if parse else (objects, "entries")
        if count > MAX_ENTRIES:
            raise UnreadableError(f"holds over {MAX_ENTRIES:,} {what}; replay a shorter period")
        return parse(texts, name) if parse else _parse_trace(JsonStream(texts), name)
    except UnreadableError as error:
        raise InputError(f"{name} {error}") from error


def _line_parser(head: str) -> Callable[[Iterator[str], str], SwfLog | TaskTable]:
    if task_table.HEADINGS.search(head):
        return task_table.parse_task_table
    if nextflow.HEADINGS.search(head):
        return nextflow.parse_nextflow
    if _SWF.match(head):
        return parse_swf
    raise UnreadableError(describe_file(head) or describe_file(head, _OTHER_FILES))


def _holds_tasks(chunk: bytes) -> bool:
    """Tell the tasks of a wide Job, which are alike and pack very well, from a bomb's filler."""
    return 2 * chunk.count(b'"time_') > chunk.count(b"{") + chunk.count(b"[")


def _parse_trace(stream: JsonStream, name: str) -> Trace:
    found = dict(_sections(stream, name)) if stream.peek() == "start_map" else {}
    if not {"tasks", "format_version"} & found.keys():
        raise UnreadableError("is JSON with no `tasks`; make a trace with `kubepace trace` first")
    if stream.peek():
        raise UnreadableError("is not valid JSON: more follows its first object")
    tasks = (*found.get("tasks", ()), *found.get("incomplete_tasks", ()))
    agents = tuple(found.get("slaves", ()))
    if found.get("format_version") is None:
        tasks, agents = tuple(map(_without_zeros, tasks)), tuple(map(_without_zeros, agents))
    return Trace(name, tasks, agents, **_values(found, ("time_recording_started",), name))


def _sections(stream: JsonStream, name: str) -> Iterator[tuple[str, Any]]:
    for count, key in enumerate(stream.members()):
        if count > _MAX_KEYS:
            raise UnreadableError(f"has over {_MAX_KEYS:,} keys, so it is not a trace")
        if key in ("apiVersion", "items"):
            raise UnreadableError("looks like kubectl's; give it to `kubepace trace --kubernetes`")
        if key in ("tasks", "incomplete_tasks", "slaves"):
            yield key, list(_entries(stream, key, f"{name}: {key}"))
        elif key == "format_version":
            yield key, _version(stream.value())
        elif key == "time_recording_started":
            yield key, stream.value()
        else:
            stream.value()


def _version(version: Any) -> Any:
    if version is not None and (type(version) is not int or version < 1):
        raise UnreadableError(f"has format_version {version!r:.20}, which is not a version")
    if version is not None and version > FORMAT_VERSION:
        raise UnreadableError(
            f"has format version {version}, and this kubepace reads up to {FORMAT_VERSION}."
            " Upgrade kubepace."
        )
    return version


def _entries(stream: JsonStream, section: str, where: str) -> Iterator[Task | Agent]:
    if stream.peek() != "start_array":
        if stream.value():
            raise InputError(f"{where} must be a list")
        return
    for index, entry in enumerate(stream.elements()):
        values = _values(entry, KEYS[Agent if section == "slaves" else Task], f"{where}[{index}]")
        if not entry:
            raise InputError(f"{where}[{index}] is empty")
        if section != "slaves":
            yield Task(**{"task_id": "unnamed", "framework_id": "", **values})
        elif "time_started" in values:
            yield Agent(**{"slave_id": "", **values})


def _without_zeros(entry: Any) -> Any:
    """Mark zero amounts as unknown, since mesos-trace writes 0 for what it could not read."""
    return replace(entry, **{key: None for key in _AMOUNTS if getattr(entry, key, None) == 0})


def _values(entry: object, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be an object")
    values = {}
    for key in keys:
        try:
            if (value := entry.get(key)) is not None:
                values[key] = _parse_value(key, value)
        except (TypeError, ValueError, OverflowError) as error:
            wanted = "a number from 0 up" if key in _AMOUNTS else "a time like 2026-03-04T09:00:00"
            raise InputError(f"{where}.{key} is {value!r:.40}, and must be {wanted}") from error
    return values


def _parse_value(key: str, value: Any) -> float | str:
    if key.startswith("time_"):
        time = datetime.fromisoformat(value)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    if key not in _AMOUNTS:
        return sys.intern(str(value))  # Most names are repeated in many entries.
    if isinstance(value, bool) or not 0 <= float(value) <= _MAX_AMOUNT:
        raise ValueError(value)
    return float(value)
