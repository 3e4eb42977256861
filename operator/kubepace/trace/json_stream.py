"""Reads JSON values one by one, so that a list of any length takes the memory of one item."""

import json
import re
from collections.abc import Iterator
from typing import Any

LARGEST_VALUE = 16 * 2**20
"""In characters. The API server stores no object above a tenth of this."""
_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder()
# A value that is cut inside a word such as `false`, or an escape, fails this near to the end.
_LONGEST_TOKEN = 16


class BrokenJsonError(Exception):
    """Its text continues a sentence that begins with the file's name."""


class CutShortError(BrokenJsonError):
    def __init__(self) -> None:
        super().__init__("ends in the middle of an object, so it was not saved whole")


class JsonStream:
    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text, self._at, self._lines_before = "", 0, 0

    def peek(self, count: int = 1) -> str:
        """What follows any white space. Empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if len(self._text) - self._at >= count or not self._read_more():
                return self._text[self._at : self._at + count]

    def value(self) -> Any:
        self.peek(_LONGEST_TOKEN * 2)
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_at_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                if not is_at_end and not error.msg.startswith("Unterminated"):
                    raise self._invalid(error.pos) from None
            except RecursionError:
                raise BrokenJsonError("is nested hundreds of levels deep") from None
            except MemoryError:
                raise BrokenJsonError("has a single value that does not fit in memory") from None
            except ValueError:
                raise BrokenJsonError("has a number with thousands of digits") from None
            else:
                return value
            if len(self._text) - self._at > LARGEST_VALUE:
                raise BrokenJsonError(f"has a single value of over {LARGEST_VALUE >> 20} MiB")
            if not self._read_more():
                raise CutShortError

    def elements(self) -> Iterator[Any]:
        for _ in self._members("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """Of an object. The caller reads the value of each."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                self._expect('"')
            key = self.value()
            self._expect(":")
            yield key

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        is_first = True
        while self.peek() != closing:
            if not is_first:
                self._expect(",")
            is_first = False
            yield
        self._expect(closing)

    def _expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self._invalid(self._at) if found else CutShortError()
        self._at += 1

    def _invalid(self, position: int) -> BrokenJsonError:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return BrokenJsonError(f"is not valid JSON at line {line:,}")

    def _read_more(self) -> bool:
        """Doubles what is unread, so that a long value is not parsed over and over."""
        rest, more, size = self._text[self._at :], [], 0
        for chunk in self._chunks:
            more.append(chunk)
            if (size := size + len(chunk)) > min(len(rest), LARGEST_VALUE - len(rest)):
                break
        self._lines_before += self._text.count("\n", 0, self._at)
        self._text, self._at = rest + "".join(more), 0
        return size > 0
