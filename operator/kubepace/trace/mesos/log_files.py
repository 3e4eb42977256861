"""The reading of log files: their lines, and the wrappers that log collectors put around those.

The wrappers are Docker's `json-file`, CRI, and journald's JSON formats. A prefix of plain text, as
from syslog, DC/OS or Compose, stays on the line, since the master's own prefix is searched for.
"""

import io
import json
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubepace.trace.input_files import InputError, describe_file, file_label, read_texts

MAX_LINE = 1_000_000
"""A longer line is skipped and counted."""
_MAX_SKIPPED_LINE = 256_000_000
"""A longer line is refused, since it may never end."""
_HEAD = 65_536
_DOCKER_PIECE = 16_000
_CRI = re.compile(r"(\d{4}-\S{10,40}) std(?:out|err) ([PF]) ")
_PRETTY_MESSAGE = re.compile(r'[ \t]{1,20}("(?:MESSAGE|log|message)") ?:')
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_MALFORMED = ValueError, KeyError, TypeError, AttributeError, OverflowError, OSError, RecursionError
KUBECTL_JSON = r'\A\s*\{\s*"(?:apiVersion"\s*:|kind"\s*:\s*"\w*(?:List|Pod|Job|Node)")'
_OTHER_LOGS = {
    r" (?:master|hierarchical|registrar)\.[ch]pp:\d+\]": (
        "looks like a Mesos master's log in which no task or agent comes or goes; "
        "use the INFO log of the master that was leading"
    ),
    r" (?:slave|containerizer|(?:task_)?status_update_manager)\.cpp:\d+\]|mesos-(?:slave|agent)": (
        "looks like a Mesos agent's log; use the master's, such as mesos-master.INFO"
    ),
    r" (?:sched|exec|executor|fetcher)\.cpp:\d+\]": (
        "looks like the log of a Mesos framework or task; use the master's"
    ),
    KUBECTL_JSON: "looks like the output of kubectl; add --kubernetes",
    r"[IWEF]\d{4,8} \d\d:\d\d:\d\d": "looks like another program's log, not a Mesos master's",
    "Log file created at:": "looks like a log with a header and no events",
}


class LogFile:
    """A log file or pipe, which is read without ever holding much of it in memory."""

    def __init__(self, path: str, on_read: Callable[[int], None]) -> None:
        self._path, self._on_read, self._head = path, on_read, ""
        self.label = file_label(path)
        self.lines = self.overlong = 0

    def blocks(self) -> Iterator[str]:
        """Yield blocks of whole lines. An overlong line is left empty, so line numbers hold."""
        rest, is_overlong, length = "", False, 0
        for text in self._texts():
            self._head += text[: _HEAD - len(self._head)]
            first, newline, others = text.partition("\n")
            if (length := length + len(first)) > _MAX_SKIPPED_LINE:
                raise InputError(
                    f"{self.label} has a line of over {_MAX_SKIPPED_LINE:,} characters, which is"
                    " the limit; if it is a log with a hole, pipe it in through `tr -d '\\0'`"
                )
            is_overlong = length > MAX_LINE
            rest = "" if is_overlong else rest + first
            if newline:
                block, _, rest = f"{rest}\n{others}".rpartition("\n")
                self.overlong += is_overlong
                is_overlong, length = False, len(rest)
                yield block
                self.lines += text.count("\n")
        if rest or is_overlong:
            self.overlong += is_overlong
            yield rest
            self.lines += 1

    def describe(self) -> str:
        """Say what the file looks like, once it has been found to hold no events of a master."""
        looks = describe_file(self._head, _OTHER_LOGS) or describe_file(self._head)
        kind = "JSON" if re.match(r'\s*(?:\{|\[\s*[{"\]])', self._head) else "text"
        looks = looks or f"looks like {kind} with no lines of a Mesos master's log in it"
        overlong = f" (lines over {MAX_LINE:,} characters were skipped)" if self.overlong else ""
        return f"{self.label} {looks}{overlong}"

    def _texts(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        yield from map(newlines.decode, read_texts(self._path, self._on_read))
        yield newlines.decode("", final=True)


class Unwrapped(NamedTuple):
    """A line without its wrapper, and the wrapper's timestamp if it kept one apart."""

    stamp: str
    text: str
    is_partial: bool = False
    """Whether the container runtime cut the line here, so that the next one continues it."""


def unwrap(line: str) -> Unwrapped:
    """Take off the wrapper of a line, and any colour codes."""
    if line.startswith(("\x1e{", "data: {")):  # These are journald's json-seq and json-sse.
        line = line[line.index("{") :]
    if field := _PRETTY_MESSAGE.match(line):
        line = f"{{{line[field.start(1) :].rstrip(', ')}}}"
    stamp, is_partial = "", False
    if line.startswith("{") and (record := _from_json(line)):
        stamp, line, is_partial = record
    elif cri := _CRI.match(line):
        stamp, line, is_partial = cri[1], line[cri.end() :], cri[2] == "P"
    return Unwrapped(stamp, _COLOUR.sub("", line) if "\x1b" in line else line, is_partial)


def _from_json(line: str) -> Unwrapped | None:
    try:
        record = json.loads(line)
        text = record.get("log") or record.get("MESSAGE") or record["message"]
        stamp = str(record.get("time") or record.get("@timestamp") or "")
        if micros := record.get("__REALTIME_TIMESTAMP"):
            stamp = time.strftime("%Y-%m-%dT", time.gmtime(int(micros) // 1_000_000))
        data = text.encode(errors="replace")  # JSON can spell half a character.
    except _MALFORMED:
        return None
    is_partial = "log" in record and len(data) > _DOCKER_PIECE and not text.endswith("\n")
    return Unwrapped(stamp, data.decode(), is_partial)
