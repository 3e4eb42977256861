"""Writes a trace as its tasks end, so that none has to be remembered."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import IO

from kubepace.trace.input_files import InputError
from kubepace.trace.model import FORMAT_VERSION, Agent, Task

EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - the format has no zones
_KEYS = {kind: tuple(field.name for field in fields(kind)) for kind in (Task, Agent)}


def _section_of(entry: Task | Agent) -> str:
    """Incomplete tasks are kept apart, since older readers expect every key of a task."""
    if isinstance(entry, Agent):
        return "slaves"
    return "tasks" if entry.is_complete else "incomplete_tasks"


def _line(entry: Task | Agent, position: int) -> str:
    values = {
        key: format_time(value) if key.startswith("time_") else value
        for key in _KEYS[type(entry)]
        if (value := getattr(entry, key)) is not None
    }
    return f"{',' if position else ''}\n{json.dumps(values, allow_nan=False)}"


class _Section:
    def __init__(self, spool: IO[str]) -> None:
        self.spool, self.count = spool, 0


class TraceWriter:
    def __init__(self, output: str, source: str, spools: list[IO[str]]) -> None:
        self._output, self._source = output, source
        self.tasks, self.agents, self.incomplete = sections = [*map(_Section, spools)]
        self._sections = dict(zip(("tasks", "slaves", "incomplete_tasks"), sections, strict=True))
        self.recording_started: float | None = None
        self.earlier: Path | None = None
        """Where the file that checkpoints replace is kept, until the trace is finished."""
        self._is_output_ours = False

    def add(self, entry: Task | Agent) -> None:
        section = self._sections[_section_of(entry)]
        section.spool.write(_line(entry, section.count))
        section.count += 1

    def checkpoint(self, unfinished: Sequence[Task | Agent]) -> int:
        """Replaces the output with a whole trace of all that is known, and gives its size.

        A pipe cannot be replaced, and gets nothing. Raises OSError.
        """
        if not _is_replaceable(self._output):
            return 0
        path = Path(self._output).resolve()
        with _drafting(path) as out:
            self.copy_to(out, unfinished)
            if not self._is_output_ours and path.exists():
                names = (path.with_name(f"{path.name}.earlier-{n}") for n in count(1))
                self.earlier = path.rename(next(name for name in names if not name.exists()))
            self._is_output_ours = True
            return out.tell()

    def copy_to(self, out: IO[str], unfinished: Sequence[Task | Agent] = ()) -> None:
        out.write(f'{{"format_version": {FORMAT_VERSION}, "source": {json.dumps(self._source)}')
        if self.recording_started is not None:
            out.write(f', "time_recording_started": "{format_time(self.recording_started)}"')
        for key, section in self._sections.items():
            out.write(f',\n"{key}": [')
            section.spool.seek(0)
            try:
                shutil.copyfileobj(section.spool, out)
            finally:
                # Entries are still added after a checkpoint, even one that failed.
                section.spool.seek(0, os.SEEK_END)
            more = (entry for entry in unfinished if _section_of(entry) == key)
            out.writelines(_line(entry, at) for at, entry in enumerate(more, section.count))
            out.write("\n]")
        out.write("}\n")
        out.flush()


def format_time(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=seconds)).isoformat(timespec="microseconds")


@contextmanager
def writing_trace(output: str, source: str) -> Iterator[TraceWriter]:
    """Only checkpoints reach `output`, or standard output for `-`, unless the block succeeds."""
    with replacing(output) as out, _spool(output) as a, _spool(output) as b, _spool(output) as c:
        writer = TraceWriter(output, source, [a, b, c])
        yield writer
        writer.copy_to(out)
    if writer.earlier:
        writer.earlier.unlink(missing_ok=True)


def _spool(output: str) -> IO[str]:
    # The temporary folder may be in memory, and the output's is known to have room.
    folder = Path(output).resolve().parent if _is_replaceable(output) else None
    return tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder)


def _is_replaceable(output: str) -> bool:
    return output != "-" and (Path(output).is_file() or not Path(output).exists())


@contextmanager
def replacing(output: str) -> Iterator[IO[str]]:
    """A file that takes the place of `output` once it is whole. A pipe or device is written to."""
    try:
        if output == "-":
            yield sys.stdout
        elif _is_replaceable(output):
            yield from _swap(Path(output).resolve())
        else:
            with Path(output).open("w", encoding="utf-8") as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if output == "-" else output
        raise InputError(f"{name} cannot be written: {error.strerror}") from error


def _swap(path: Path) -> Iterator[IO[str]]:
    # Nameless until it is whole, so that a process that is killed leaves nothing behind.
    with _spool(str(path)) as spool:
        yield spool
        spool.seek(0)
        with _drafting(path) as stream:
            shutil.copyfileobj(spool, stream)


@contextmanager
def _drafting(path: Path) -> Iterator[IO[str]]:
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
