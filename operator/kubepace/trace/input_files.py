"""MERGED: Opens a file or standard input for every reader, unpacks it, and refuses decompression bombs.

How a replay refuses its input.

A file or standard input, as text.
"""

import bz2
import codecs
import errno
import gzip
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from kubepace.common.errors import TerminalError

CHUNK = 2**16
STRETCH = 16 * 2**20
"""The ratio of packing is judged over each stretch of so many unpacked bytes."""
LONGEST_HOLE = 256 * 2**20
"""A log that was truncated while open begins with NUL, and so many of them are not judged."""
_PACKED_CHUNK = 4096
"""Small, so that what an unpacker reads ahead hardly changes a stretch's ratio."""
# gzip packs zeros by 229 at its fastest, and the others by thousands.
_PACKINGS: dict[bytes, tuple[Callable[[Any], Any], int]] = {
    b"\x1f\x8b": (gzip.open, 200),
    b"BZh": (bz2.open, 1000),
    b"\xfd7zXZ": (lzma.open, 1000),
}
_OTHER_PACKINGS = {
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; pipe it in with `zstdcat FILE`",
    b"\x04\x22\x4d\x18": "is compressed with lz4; pipe it in with `lz4cat FILE`",
    b"PK\x03\x04": (
        "is a zip archive or a workbook; pipe it in with `unzip -p FILE`, or save the sheet as CSV"
    ),
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV",
    b"LPKSHHRH": "is a binary journal; pipe it in with `journalctl --file FILE -o json`",
}
Exempt = Callable[[bytes], bool]
"""Whether a piece of the unpacked input may have been packed by any ratio."""


class UnreadableError(Exception):
    """The input cannot be read. Its text continues a sentence that begins with the file's name."""


class _Source:
    """A stream that counts the bytes taken from it, and whose first bytes can be looked at."""

    def __init__(self, stream: Any, advance: Callable[[int], None]) -> None:
        self._stream, self._advance = stream, advance
        self.head: bytes = stream.read(8)
        self.taken = 0

    def take(self, count: int) -> bytes:
        data: bytes = self.head[self.taken : self.taken + count] or self._stream.read1(count)
        self.taken += len(data)
        self._advance(len(data))
        return data

    def read(self, count: int) -> bytes:
        """For an unpacker, which may need a few bytes of a header in one piece."""
        data, wanted = b"", min(count, _PACKED_CHUNK)
        while len(data) < wanted and (more := self.take(wanted - len(data))):
            data += more
        return data


def read_chunks(
    path: str, advance: Callable[[int], None] = lambda _: None, is_exempt: Exempt = lambda _: False
) -> Iterator[bytes]:
    """The unpacked bytes, piece by piece. `-` is standard input. `advance` gets the bytes taken."""
    try:
        with ExitStack() as opened:
            if path == "-" and not sys.stdin:
                raise OSError(errno.EBADF, "it is closed")
            stream = (
                sys.stdin.buffer if path == "-" else opened.enter_context(Path(path).open("rb"))
            )
            yield from _unpacked(_Source(stream, advance), is_exempt)
    except IsADirectoryError as error:
        raise UnreadableError("is a directory; name a file in it") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise UnreadableError(f"cannot be read: {cause}") from error
        raise UnreadableError(
            "is compressed, but cut short or damaged; to use the part that can be read, pipe it in"
            " with its own tool, such as `zcat FILE`"
        ) from error


def read_at_most(path: str, mebibytes: int, is_exempt: Exempt = lambda _: True) -> list[bytes]:
    """A small limit bounds the work by itself, so by default any ratio of packing will do."""
    chunks, size = [], 0
    for chunk in read_chunks(path, is_exempt=is_exempt):
        chunks.append(chunk)
        if (size := size + len(chunk)) > mebibytes << 20:
            raise UnreadableError(f"holds over {mebibytes} MiB, which is the limit")
    return chunks


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8 or UTF-16. Only names and comments hold more than ASCII, so errors change no figure."""
    rest = iter(chunks)
    head = b""
    while len(head) < 4 and (chunk := next(rest, b"")):
        head += chunk
    # A log that was truncated while open begins with NUL, which would pass for UTF-32.
    encoding = json.detect_encoding(head) if head[:2].strip(b"\0") else "utf-8"
    return codecs.iterdecode(chain([head], rest), encoding, errors="replace")


def _unpacked(source: _Source, is_exempt: Exempt) -> Iterator[bytes]:
    for magic, advice in _OTHER_PACKINGS.items():
        if source.head.startswith(magic):
            raise UnreadableError(advice)
    packing = next((how for magic, how in _PACKINGS.items() if source.head.startswith(magic)), None)
    if packing is None:
        yield from iter(lambda: source.take(CHUNK), b"")
        return
    unpack, most = packing
    size = taken_before = 0
    hole = LONGEST_HOLE
    with unpack(source) as stream:
        while chunk := stream.read(CHUNK):
            yield chunk
            hole = hole - len(chunk) if hole > 0 and not chunk.strip(b"\0") else 0
            if hole <= 0 and not is_exempt(chunk) and (size := size + len(chunk)) >= STRETCH:
                if size > most * (source.taken - taken_before):
                    raise UnreadableError(
                        f"unpacks to over {most:,} times its size, which is the limit; if it is"
                        " what you expect, unpack it first"
                    )
                size, taken_before = 0, source.taken


class InputError(TerminalError):
    """A file or an option cannot be used. The text names the place, the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__("BadInput", message)


def name_of(path: str) -> str:
    return "standard input" if path == "-" else Path(path).name


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Puts the file's name before each complaint about it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{'standard input' if path == '-' else path}: {error}") from None


def read_text(path: str, most_mib: int) -> str:
    try:
        raw = b"".join(read_at_most(path, most_mib))
    except UnreadableError as error:
        raise InputError(f"it {error}") from None
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise InputError("it is not text")
    return text
