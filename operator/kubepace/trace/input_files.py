"""The input files of `kubepace trace` and `kubepace simulate`, as unpacked bytes or as JSON.

xopen unpacks gzip, bzip2, xz and zstd. It has no guard against decompression bombs, so this module
refuses a file in which any 16 MiB were packed more tightly than real data is.
"""

import errno
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, cast

import ijson
from xopen import xopen

from kubepace.common.errors import TerminalError
from kubepace.common.text import decode_stream, printable

CHUNK = 2**16
STRETCH = 16 * 2**20
"""The number of unpacked bytes over which the compression ratio is judged."""
_LONGEST_HOLE = 256 * 2**20
"""A log that was truncated while open begins with NUL bytes, and this many are not judged."""
_HEAD = 4096
MAX_LINE = 1_000_000
_GZIP = b"\x1f\x8b"
# gzip packs zeros by 229 at its fastest, and the other formats by thousands.
_MAX_GZIP_RATIO, _MAX_RATIO = 200, 1000
_UNSUPPORTED = {
    b"\x04\x22\x4d\x18": "is compressed with lz4; pipe it in with `lz4cat FILE`",
    b"PK\x03\x04": (
        "is a zip archive or a workbook; pipe it in with `unzip -p FILE`, or save the sheet as CSV"
    ),
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV",
    b"LPKSHHRH": "is a binary journal; pipe it in with `journalctl --file FILE -o json`",
}
_FILE_TYPES = {
    r"\A\s*\Z": "is empty",
    r"[IWEF]\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+ \w+\.[ch]pp:|Log file created at:": (
        "looks like a Mesos log; give it to `kubepace trace`, without --kubernetes"
    ),
    r"[\x00-\x08]": "is not text, but binary data",
    r'\A\s*\{\s*"(?:format_version|tasks|slaves)"': (
        "looks like a trace already; give it to `kubepace simulate`"
    ),
    r"(?m)\A;|^; *(?:Version|Computer|MaxProcs):|^ {0,20}(?:-?[\d.]{1,20}[ \t]{1,20}){17}-?\d": (
        "looks like Standard Workload Format; give it to `kubepace simulate`"
    ),
    r"(?m)^(?:apiVersion|kind|items):": (
        "looks like YAML; `kubepace trace --kubernetes` reads the output of `kubectl get -o json`"
    ),
    r"\A\s*<": "looks like a web page or XML; if it is a download, fetch the file itself",
}
LARGEST_VALUE = 16 * 2**20
"""The most characters in one value. The API server stores no object above a tenth of this."""
_MAX_DEPTH = 300
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class InputError(TerminalError):
    """A file or an option that cannot be used. Its text names the place, the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__("BadInput", message)


class UnreadableError(Exception):
    """A file that cannot be read. Its text continues a sentence that begins with the name."""


class CutShortError(UnreadableError):
    """JSON that ends before its last value does."""


def file_label(path: str) -> str:
    """Return the name by which messages refer to an input."""
    return "standard input" if path == "-" else printable(path)


def read_chunks(
    path: str,
    on_read: Callable[[int], None] = lambda _: None,
    is_exempt: Callable[[bytes], bool] = lambda _: False,
) -> Iterator[bytes]:
    """Yield the unpacked bytes of a file, or of standard input for `-`.

    `on_read` gets the size of each read from the file. Chunks for which `is_exempt` holds may
    have been packed by any ratio.
    """
    try:
        if path == "-" and not sys.stdin:
            raise OSError(errno.EBADF, "it is closed")
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            yield from _unpack(_CountingReader(stream, on_read), is_exempt)
    except IsADirectoryError as error:
        raise UnreadableError("is a directory; name a file in it") from error
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from error


def read_texts(path: str, on_read: Callable[[int], None] = lambda _: None) -> Iterator[str]:
    try:
        yield from decode_stream(read_chunks(path, on_read))
    except UnreadableError as error:
        raise InputError(f"{file_label(path)} {error}") from error


def read_at_most(
    path: str, mebibytes: int, is_exempt: Callable[[bytes], bool] = lambda _: True
) -> list[bytes]:
    """Read a whole file. A small limit bounds the work, so by default any ratio is allowed."""
    chunks, size = [], 0
    for chunk in read_chunks(path, is_exempt=is_exempt):
        chunks.append(chunk)
        if (size := size + len(chunk)) > mebibytes << 20:
            raise UnreadableError(f"holds over {mebibytes} MiB, which is the limit")
    return chunks


def peek_head(texts: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Return how a text begins after any white space, and the whole text again."""
    start = ""
    while len(start.lstrip()) < _HEAD and len(start) < 2**20 and (text := next(texts, "")):
        start += text
    return start.lstrip()[:_HEAD], chain([start], texts)


def split_lines(texts: Iterable[str], name: str) -> Iterator[str]:
    rest = ""
    for text in map(io.IncrementalNewlineDecoder(None, translate=True).decode, texts):
        *lines, rest = (rest + text).split("\n")
        if len(rest) > MAX_LINE:
            raise InputError(f"{name} has a line of over {MAX_LINE:,} characters")
        yield from lines
    yield rest


def describe_file(head: str, patterns: Mapping[str, str] = _FILE_TYPES) -> str | None:
    """Say what a file that was given in error looks like, in words that follow its name."""
    return next((text for pattern, text in patterns.items() if re.search(pattern, head)), None)


class _CountingReader(io.RawIOBase):
    """A stream that counts its bytes. It has no name, so xopen goes by its content alone."""

    def __init__(self, stream: Any, on_read: Callable[[int], None]) -> None:
        self._stream, self._on_read = stream, on_read
        self._head: bytes = stream.read(8)
        self.count = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int = 0) -> bytes:
        return self._head

    def read1(self, size: int) -> bytes:
        data: bytes = self._head[self.count : self.count + size] or self._stream.read1(size)
        self.count += len(data)
        self._on_read(len(data))
        return data

    def readinto(self, buffer: Any) -> int:
        # Short reads keep an unpacker from reading so far ahead that the ratio would be wrong.
        data = self.read1(min(len(buffer), 4096))
        buffer[: len(data)] = data
        return len(data)


def _unpack(source: _CountingReader, is_exempt: Callable[[bytes], bool]) -> Iterator[bytes]:
    for magic, advice in _UNSUPPORTED.items():
        if source.peek().startswith(magic):
            raise UnreadableError(advice)
    stream: Any = xopen(cast(Any, source), "rb", threads=0)
    if stream is source:
        yield from iter(lambda: source.read1(CHUNK), b"")
        return
    max_ratio = _MAX_GZIP_RATIO if source.peek().startswith(_GZIP) else _MAX_RATIO
    unpacked, packed_before, hole = 0, 0, _LONGEST_HOLE
    while chunk := _read_unpacked(stream):
        yield chunk
        hole = hole - len(chunk) if hole > 0 and not chunk.strip(b"\0") else 0
        if hole <= 0 and not is_exempt(chunk) and (unpacked := unpacked + len(chunk)) >= STRETCH:
            if unpacked > max_ratio * (source.count - packed_before):
                raise UnreadableError(
                    f"unpacks to over {max_ratio:,} times its size, which is the limit; if it is"
                    " what you expect, unpack it first"
                )
            unpacked, packed_before = 0, source.count


def _read_unpacked(stream: io.BufferedIOBase) -> bytes:
    try:
        return stream.read(CHUNK)
    except Exception as error:  # Each of xopen's back ends has error classes of its own.
        if isinstance(error, OSError) and error.strerror:
            raise
        raise UnreadableError(
            "is compressed, but cut short or damaged; to use the part that can be read, pipe it in"
            " with its own tool, such as `zcat FILE`"
        ) from error


class JsonStream:
    """A cursor in JSON documents, which reads a list of any length one value at a time.

    ijson does the parsing. It has no limits and its errors name no line, so this class bounds the
    size and depth of each value, and feeds the parser line by line.
    """

    def __init__(self, texts: Iterator[str]) -> None:
        self._events = self._parse(texts)
        self._peeked: list[tuple[str, Any]] = []
        self._value_size = 0

    def peek(self) -> str:
        """Return ijson's name for the next event, such as `start_map`, or "" at the end."""
        self._peeked = self._peeked or [next(self._events, ("", None))]
        return self._peeked[0][0]

    def value(self) -> Any:
        """Read the next value whole."""
        builder, depth = ijson.ObjectBuilder(), 0
        for event, value in chain([self._take()], self._events):
            builder.event(event, value)
            if not (depth := depth + _NESTING.get(event, 0)):
                break
            if depth > _MAX_DEPTH:
                raise UnreadableError("is nested hundreds of levels deep")
        self._value_size = 0
        return builder.value

    def elements(self) -> Iterator[Any]:
        """Yield the values of the array that comes next."""
        self._take()
        while self.peek() != "end_array":
            yield self.value()
        self._take()

    def members(self) -> Iterator[str]:
        """Yield the keys of the object that comes next. The caller reads the value of each."""
        self._take()
        while self.peek() != "end_map":
            yield self._take()[1]
        self._take()

    def _take(self) -> tuple[str, Any]:
        self.peek()
        return self._peeked.pop()

    def _parse(self, texts: Iterator[str]) -> Iterator[tuple[str, Any]]:
        events, number = ijson.sendable_list(), 1
        parser = ijson.basic_parse_coro(events, use_float=True, multiple_values=True)
        for text in texts:
            try:
                # Files that were joined end to end may each begin with a byte-order mark.
                for line in text.replace("\ufeff", "").encode().splitlines(keepends=True):
                    parser.send(line)
                    number += line.endswith(b"\n")
            except (ijson.JSONError, UnicodeDecodeError):
                yield from events
                raise UnreadableError(f"is not valid JSON at line {number:,}") from None
            self._value_size += len(text)
            yield from events
            events.clear()
            if self._value_size > LARGEST_VALUE:
                raise UnreadableError(f"has a single value of over {LARGEST_VALUE >> 20} MiB")
        try:
            parser.close()
        except ijson.JSONError:
            raise CutShortError("ends in the middle of an object: it was not saved whole") from None
        yield from events
