"""Gives the lines of a file or pipe, compressed or not, without ever holding much of it."""

import io
from collections.abc import Callable, Iterator

from kubepace.replay.errors import InputError
from kubepace.replay.input_bytes import UnreadableError, decoded, read_chunks
from kubepace.replay.mesos.summary import printable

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
