"""MERGED: Gives the lines of a file or pipe, compressed or not, without ever holding much of it.

Takes off what Docker, a container runtime or journald put around a line.

Says what a file looks like, when it holds none of a master's events.
"""

import io
import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from kubepace.trace.input_files import InputError, UnreadableError, decoded, read_chunks
from kubepace.trace.mesos.summary import printable

MAX_LINE = 1_000_000
MAX_SKIPPED_LINE = 256_000_000
"""A longer line is not skipped but refused, since it may never end."""
HEAD = 65_536


class LogFile:
    def __init__(self, name: str, advance: Callable[[int], None]) -> None:
        self._name, self._advance = name, advance
        self.label = "standard input" if name == "-" else printable(name)
        self.head = ""
        """Its beginning, by which to tell what it is."""
        self.lines = 0
        self.overlong = 0

    def blocks(self) -> Iterator[str]:
        """Whole lines joined by newlines. An overlong line is left empty, so numbers hold."""
        rest, is_overlong, length = "", False, 0
        for text in self._texts():
            self.head += text[: HEAD - len(self.head)]
            first, newline, others = text.partition("\n")
            if (length := length + len(first)) > MAX_SKIPPED_LINE:
                raise InputError(
                    f"{self.label} has a line of over {MAX_SKIPPED_LINE:,} characters, which is the"
                    " limit; if it is a log with a hole, pipe it in through `tr -d '\\0'`"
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

    def _texts(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            yield from map(newlines.decode, decoded(read_chunks(self._name, self._advance)))
        except UnreadableError as error:
            raise InputError(f"{self.label} {error}") from error
        yield newlines.decode("", final=True)


_DOCKER_PIECE = 16_000
_CRI = re.compile(r"(\d{4}-\S{10,40}) std(?:out|err) ([PF]) ")
_PRETTY_MESSAGE = re.compile(r'[ \t]{1,20}("(?:MESSAGE|log|message)") ?:')
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_DATE = re.compile(r"(?<!\d)((?:19|2\d)\d\d)[-/](\d\d)[-/]\d\d[T ]")


class Unwrapped(NamedTuple):
    stamp: str
    """The wrapper's time, if it was kept apart from the text."""
    text: str
    is_partial: bool = False
    """The next line goes on with it."""


def unwrap(line: str) -> Unwrapped:
    """A prefix of plain text, such as syslog's, stays: the master's own is searched for."""
    if line.startswith(("\x1e{", "data: {")):  # journald's json-seq and json-sse
        line = line[line.index("{") :]
    if field := _PRETTY_MESSAGE.match(line):
        line = f"{{{line[field.start(1) :].rstrip(', ')}}}"
    if line.startswith("{") and (record := _from_json(line)):
        stamp, line, is_partial = record
    elif cri := _CRI.match(line):
        stamp, line, is_partial = cri[1], line[cri.end() :], cri[2] == "P"
    else:
        stamp, is_partial = "", False
    return Unwrapped(stamp, _COLOUR.sub("", line) if "\x1b" in line else line, is_partial)


def _from_json(line: str) -> Unwrapped | None:
    try:
        record = json.loads(line)
        text = record.get("log") or record.get("MESSAGE") or record["message"]
        stamp = str(record.get("time") or record.get("@timestamp") or "")
        if micros := record.get("__REALTIME_TIMESTAMP"):
            stamp = time.strftime("%Y-%m-%dT", time.gmtime(int(micros) // 1_000_000))
        data = text.encode(errors="replace")  # JSON can spell half a character
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError):
        return None
    except RecursionError:
        return None
    is_partial = "log" in record and len(data) > _DOCKER_PIECE and not text.endswith("\n")
    return Unwrapped(stamp, data.decode(), is_partial)


def year_beside(prefix: str, month: int) -> int | None:
    """The year of a line of `month`. At New Year, a wrapper in another zone is a year off."""
    if not (date := _DATE.search(prefix)):
        return None
    return int(date[1]) + {11: 1, -11: -1}.get(int(date[2]) - month, 0)


_KUBECTL = re.compile(r'\A\s*\{\s*"(?:apiVersion"\s*:|kind"\s*:\s*"\w*(?:List|Pod|Job|Node)")')
_LOOKS = {
    r"\A\s*\Z": "is empty",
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
    _KUBECTL.pattern: "looks like the output of kubectl; add --kubernetes",
    r"(?m)^apiVersion: ": "looks like Kubernetes YAML; use `kubectl get -o json` and --kubernetes",
    r'\A\s*\{\s*"(?:format_version|tasks|slaves)"': (
        "looks like a trace already; give it to `kubepace simulate`"
    ),
    r"(?m)^; *(?:Version|Computer|MaxProcs):|^ {0,20}(?:-?[\d.]{1,20}[ \t]{1,20}){17}-?\d": (
        "looks like Standard Workload Format; give it to `kubepace simulate`"
    ),
    r"\x00": "looks like binary data, not a Mesos master's log",
    r"[IWEF]\d{4,8} \d\d:\d\d:\d\d": "looks like another program's log, not a Mesos master's",
    r"\A\s*(?:\{|\[\s*[{\"\]])": "looks like JSON, with no lines of a Mesos master's log in it",
    r"\A\s*<": "looks like HTML or XML, not a Mesos master's log",
}


def describe_wrong_file(head: str) -> str:
    """A predicate, to follow the file's name."""
    looks = (text for pattern, text in _LOOKS.items() if re.search(pattern, head))
    return next(looks, "looks like text with no lines of a Mesos master's log in it")


def is_kubectl_file(path: Path) -> bool:
    try:
        if not path.is_file():  # a look into a pipe would use it up
            return False
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return bool(_KUBECTL.match(stream.read(1024)))
    except OSError:
        return False
