"""A JSON reader that takes one value at a time, so that a list of any length fits in memory.

ijson does the parsing. It has no limits and its errors name no line, so this module bounds the
size and depth of each value, and feeds the parser line by line.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import ijson  # type: ignore[import-untyped]

from kubepace.trace.input_files import UnreadableError

LARGEST_VALUE = 16 * 2**20
"""The most characters in one value. The API server stores no object above a tenth of this."""
_MAX_DEPTH = 300
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class CutShortError(UnreadableError):
    """JSON that ends before its last value does."""


class JsonStream:
    """A cursor in one or more JSON documents."""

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
