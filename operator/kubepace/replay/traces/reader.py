"""Reads a trace of any kind, which is told by its content."""

import re
from collections import deque
from itertools import chain

from kubepace.replay.errors import InputError
from kubepace.replay.input_bytes import UnreadableError, decoded, read_at_most
from kubepace.replay.traces.reader_json import Trace, parse_trace
from kubepace.replay.traces.swf import SwfLog, parse_swf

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
