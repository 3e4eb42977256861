"""The writer of traces, which spools entries to disk so that none has to be kept in memory.

The output is only ever replaced by a whole trace, so a kill leaves the last good file. The file
that a live recording's first checkpoint replaces is kept as `NAME.earlier-N` until it ends well.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import IO

from kubepace.trace.input_files import InputError
from kubepace.trace.model import FORMAT_VERSION, KEYS, Agent, Task

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - the format has no zones
_SECTIONS = ("tasks", "slaves", "incomplete_tasks")


class TraceWriter:
    """A trace that is being written, with one temporary file for each of its sections."""

    def __init__(self, output: str, source: str, spools: dict[str, IO[str]]) -> None:
        self._output, self._source, self._spools = output, source, spools
        self.counts = Counter[str]()
        self.recording_started: float | None = None
        self.earlier_file: Path | None = None
        self._has_checkpoint = False

    def add(self, entry: Task | Agent) -> None:
        section = _section_of(entry)
        self._spools[section].write(_line(entry, self.counts[section]))
        self.counts[section] += 1

    def checkpoint(self, unfinished: Sequence[Task | Agent]) -> int:
        """Replace the output, unless it is a pipe, with all that is known, and return its size."""
        if not _is_replaceable(self._output):
            return 0
        path = Path(self._output).resolve()
        with _atomic_write(path) as out:
            self.copy_to(out, unfinished)
            if not self._has_checkpoint and path.exists():
                names = (path.with_name(f"{path.name}.earlier-{n}") for n in count(1))
                self.earlier_file = path.rename(next(name for name in names if not name.exists()))
            self._has_checkpoint = True
            return out.tell()

    def copy_to(self, out: IO[str], unfinished: Sequence[Task | Agent] = ()) -> None:
        out.write(f'{{"format_version": {FORMAT_VERSION}, "source": {json.dumps(self._source)}')
        if self.recording_started is not None:
            out.write(f', "time_recording_started": "{_format_time(self.recording_started)}"')
        for section, spool in self._spools.items():
            out.write(f',\n"{section}": [')
            spool.seek(0)
            try:
                shutil.copyfileobj(spool, out)
            finally:
                # Entries are still added after a checkpoint, even one that failed.
                spool.seek(0, os.SEEK_END)
            more = (entry for entry in unfinished if _section_of(entry) == section)
            out.writelines(_line(entry, at) for at, entry in enumerate(more, self.counts[section]))
            out.write("\n]")
        out.write("}\n")
        out.flush()


@contextmanager
def writing_trace(output: str, source: str) -> Iterator[TraceWriter]:
    """Write a trace to `output`, or to standard output for `-`, if the block succeeds."""
    with replacing(output) as out, ExitStack() as stack:
        spools = {section: stack.enter_context(_spool(output)) for section in _SECTIONS}
        writer = TraceWriter(output, source, spools)
        yield writer
        writer.copy_to(out)
    if writer.earlier_file:
        writer.earlier_file.unlink(missing_ok=True)


@contextmanager
def replacing(output: str) -> Iterator[IO[str]]:
    """Open a file that replaces `output` once it is whole. A pipe or a device is written to."""
    try:
        if output == "-":
            yield sys.stdout
        elif _is_replaceable(output):
            # The spool has no name, so a process that is killed leaves nothing behind.
            with _spool(output) as spool:
                yield spool
                spool.seek(0)
                with _atomic_write(Path(output).resolve()) as stream:
                    shutil.copyfileobj(spool, stream)
        else:
            with Path(output).open("w", encoding="utf-8") as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if output == "-" else output
        raise InputError(f"{name} cannot be written: {error.strerror}") from error


def _section_of(entry: Task | Agent) -> str:
    if isinstance(entry, Agent):
        return "slaves"
    # Incomplete tasks are kept apart, since the readers of mesos-trace expect every key of a task.
    return "tasks" if entry.is_complete else "incomplete_tasks"


def _line(entry: Task | Agent, position: int) -> str:
    values = {
        key: _format_time(value) if key.startswith("time_") else value
        for key in KEYS[type(entry)]
        if (value := getattr(entry, key)) is not None
    }
    return f"{',' if position else ''}\n{json.dumps(values, allow_nan=False)}"


def _format_time(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(timespec="microseconds")


def _spool(output: str) -> IO[str]:
    # The temporary folder may be in memory, and the output's is known to have room.
    folder = Path(output).resolve().parent if _is_replaceable(output) else None
    return tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder)


def _is_replaceable(output: str) -> bool:
    return output != "-" and (Path(output).is_file() or not Path(output).exists())


@contextmanager
def _atomic_write(path: Path) -> Iterator[IO[str]]:
    draft = path.with_name(f".{path.name[:100]}.{os.getpid()}.part")
    try:
        with draft.open("w", encoding="utf-8") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
