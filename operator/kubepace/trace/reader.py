"""MERGED: Reads a trace of any kind, which is told by its content.

Reads our traces, and the original tracer's, which have no version.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from kubepace.trace.input_files import InputError, UnreadableError, decoded, read_at_most
from kubepace.trace.json_stream import BrokenJsonError, CutShortError, JsonStream
from kubepace.trace.model import FORMAT_VERSION, Agent, Task
from kubepace.trace.swf import SwfLog, parse_swf

MAX_AMOUNT = 1e15
MAX_KEYS = 1000
_AMOUNTS = {"cpus", "mem", "cpu_limit", "cpu_seconds", "cpu_seconds_held"}
_AMOUNTS |= {"cpus_reserved", "mem_reserved"}
_KEYS = {kind: tuple(field.name for field in fields(kind)) for kind in (Task, Agent)}


@dataclass(frozen=True, slots=True)
class Trace:
    name: str
    tasks: tuple[Task, ...]
    """With the incomplete ones."""
    agents: tuple[Agent, ...]
    time_recording_started: float | None = None


def parse_trace(texts: Iterator[str], name: str) -> Trace:
    """Entry by entry, so that only what is kept takes memory."""
    stream = JsonStream(texts)
    try:
        found = _document(stream, name) if stream.peek() == "{" else {}
        if found and stream.peek():
            raise BrokenJsonError("is not valid JSON: more follows its first object")
    except CutShortError as error:
        raise InputError(f"{name} is not whole JSON: it {error}") from error
    except BrokenJsonError as error:
        raise InputError(
            f"{name} {error}. If it is a log, turn it into a trace with `kubepace trace` first."
        ) from error
    if not {"tasks", "format_version"} & found.keys():
        raise InputError(f"{name} is JSON, but has no `tasks` as a trace from `kubepace trace` has")
    tasks = (*found.get("tasks", ()), *found.get("incomplete_tasks", ()))
    agents = tuple(found.get("slaves", ()))
    if found.get("format_version") is None:
        tasks, agents = tuple(map(_without_zeros, tasks)), tuple(map(_without_zeros, agents))
    return Trace(name, tasks, agents, **_values(found, ("time_recording_started",), name))


def _document(stream: JsonStream, name: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for count, key in enumerate(stream.keys()):
        if count > MAX_KEYS:
            raise InputError(f"{name} has over {MAX_KEYS:,} keys, so it is no trace")
        if key in ("apiVersion", "items"):
            raise InputError(
                f"{name} looks like the output of kubectl. Turn it into a trace with"
                " `kubepace trace --kubernetes` first."
            )
        if key in ("tasks", "incomplete_tasks", "slaves"):
            found[key] = list(_entries(stream, key, f"{name}: {key}"))
        elif key == "format_version":
            found[key] = _version(stream.value(), name)
        elif key == "time_recording_started":
            found[key] = stream.value()
        else:
            stream.value()
    return found


def _version(version: Any, name: str) -> Any:
    if version is not None and (type(version) is not int or version < 1):
        raise InputError(f"{name} has format_version {version!r:.20}, which is no version")
    if version is not None and version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, and this kubepace reads up to"
            f" {FORMAT_VERSION}. Upgrade kubepace."
        )
    return version


def _entries(stream: JsonStream, section: str, where: str) -> Iterator[Task | Agent]:
    if stream.peek() != "[":
        if stream.value():
            raise InputError(f"{where} must be a list")
        return
    for index, entry in enumerate(stream.elements()):
        values = _values(entry, _KEYS[Agent if section == "slaves" else Task], f"{where}[{index}]")
        if not entry:
            raise InputError(f"{where}[{index}] is empty")
        if section != "slaves":
            yield Task(**{"task_id": "unnamed", "framework_id": "", **values})
        elif "time_started" in values:
            yield Agent(**{"slave_id": "", **values})


def _without_zeros(entry: Any) -> Any:
    """The original writes 0 for an amount that it could not read."""
    return replace(entry, **{key: None for key in _AMOUNTS if getattr(entry, key, None) == 0})


def _values(entry: object, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be an object")
    values: dict[str, Any] = {}
    for key in keys:
        if (value := entry.get(key)) is None:
            continue
        try:
            read = _time if key.startswith("time_") else _amount if key in _AMOUNTS else _text
            values[key] = read(value)
        except (TypeError, ValueError, OverflowError) as error:
            wanted = "a number from 0 up" if key in _AMOUNTS else "a time like 2026-03-04T09:00:00"
            raise InputError(f"{where}.{key} is {value!r:.40}, and must be {wanted}") from error
    return values


def _text(value: Any) -> str:
    # Most names are repeated in many entries.
    return sys.intern(str(value))


def _time(value: Any) -> float:
    time = datetime.fromisoformat(value)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _amount(value: Any) -> float:
    if isinstance(value, bool) or not 0 <= float(value) <= MAX_AMOUNT:
        raise ValueError(value)
    return float(value)


MAX_MIB = 256
MAX_ENTRIES = 2_000_000
_SWF = re.compile(r";|([-+.0-9eE]+[ \t]+){9}")
_JSON = re.compile(r'\{|\[\s*["{\[\]]')
_WRONG_FILES = {
    r"[IWEF]\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+ \w+\.[ch]pp:|Log file created at:": (
        "a Mesos log. Turn it into a trace with `kubepace trace` first"
    ),
    r"\x00": "a binary file. A trace is JSON or SWF, plain or packed by gzip, bzip2 or xz",
    r"\A<": "a web page or XML. If it is a download, fetch the log itself",
    r"(?m)^apiVersion:": "Kubernetes YAML. Record a cluster with `kubepace trace --kubernetes`",
    r"(?m)^.*\d\"?[,;\t]\s*\"?-?\d": (
        "CSV. A time series is replayed against a BandwidthPool or LoadScaler manifest:"
        " see `kubepace simulate --help`"
    ),
}
_HEAD = 4096


def read_trace(path: str) -> Trace | SwfLog:
    """`-` is standard input."""
    name = "standard input" if path == "-" else path
    try:
        chunks = deque(read_at_most(path, MAX_MIB, _holds_tasks))
    except UnreadableError as error:
        raise InputError(f"{name} {error}") from error
    # Counting takes a moment, where parsing too many would take minutes and all the memory.
    objects, *lines = (sum(each.count(mark) for each in chunks) for mark in (b"{", b"\n", b"\r"))
    # Each chunk is let go once it has been parsed.
    texts = decoded(chunks.popleft() for _ in range(len(chunks)))
    start = ""
    while len(start.lstrip()) < _HEAD and len(start) < 2**20 and (text := next(texts, "")):
        start += text
    head, texts = start.lstrip()[:_HEAD], chain([start], texts)
    if not head:
        raise InputError(f"{name} is empty")
    if _SWF.match(head):
        _check_count(max(lines), "lines", name)
        return parse_swf(texts, name)
    looks = next((what for sign, what in _WRONG_FILES.items() if re.search(sign, head)), None)
    # Docker wraps each line of a log in JSON.
    if _JSON.match(head) and not (looks and head.startswith('{"log"')):
        _check_count(objects, "entries", name)
        return parse_trace(texts, name)
    if looks:
        raise InputError(f"{name} looks like {looks}.")
    raise InputError(
        f"{name} is neither a trace from `kubepace trace` nor in the Standard Workload Format"
    )


def _holds_tasks(chunk: bytes) -> bool:
    """The tasks of a wide Job are alike and pack very well, but unlike filler they have times."""
    return 2 * chunk.count(b'"time_') > chunk.count(b"{") + chunk.count(b"[")


def _check_count(count: int, what: str, name: str) -> None:
    if count > MAX_ENTRIES:
        raise InputError(
            f"{name} holds over {MAX_ENTRIES:,} {what}, the limit. Replay a shorter period."
        )
