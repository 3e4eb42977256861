"""Typed access to a job's JSON fields, with errors and notes that name the field."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kubepace.api.base import Json


class ConversionError(Exception):
    """A job file or a flag is wrong. The message is one line that names the field."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)


def child_path(parent: str, key: str) -> str:
    name = key if re.fullmatch(r"[\w./-]{1,80}", key) else quoted(key)
    return f"{parent}.{name}" if parent else name


def quoted(value: object) -> str:
    """Quote a value for a message: as JSON, printable and short."""
    text = json.dumps(value, ensure_ascii=False)
    if not text.isprintable():
        text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


class Fields:
    """One JSON object, which remembers the fields that were read. Null or empty means absent."""

    def __init__(self, values: Json, path: str = "", notes: list[str] | None = None) -> None:
        self.values, self.path = values, path
        self.notes = [] if notes is None else notes
        self._read: set[str] = set()
        self._children: dict[str, Fields] = {}

    def has(self, key: str) -> bool:
        return self.values.get(key) not in (None, "", [], {})

    def error(self, key: str, problem: str) -> ConversionError:
        return ConversionError(child_path(self.path, key), problem)

    def note(self, key: str, remark: str) -> None:
        self.notes.append(f"{child_path(self.path, key)}: {remark}")

    def drop(self, key: str, why: str) -> None:
        """Note that a field is left out, and why."""
        self._read.add(key)
        if self.has(key):
            self.note(key, f"not carried over: {why}")

    def drop_whole(self, why: str) -> None:
        self._read.update(self.values)
        self._children.clear()
        self.notes.append(f"{self.path}: not carried over: {why}")

    def unread(self) -> Iterator[str]:
        for key in self.values:
            if key not in self._read and self.has(key):
                yield child_path(self.path, key)
        for child in self._children.values():
            yield from child.unread()

    def text(self, key: str) -> str:
        """Read text. A number or a boolean is spelt out, as Chronos and Marathon do."""
        value = self._typed_value(key, (str, int, float), "text")
        return "" if value is None else _as_text(value)

    def number(self, key: str, most: float = 2**31 - 1) -> float | None:
        value = self._typed_value(key, (int, float), "a number")
        if value is not None and (isinstance(value, bool) or not 0 <= value <= most):
            raise self.error(key, f"must be a number from 0 to {most:.0f}, not {quoted(value)}")
        return None if value is None else float(value)

    def count(self, key: str, most: int = 2**31 - 1) -> int | None:
        value = self.number(key, most)
        if value is not None and not value.is_integer():
            raise self.error(key, f"must be a whole number, not {value}")
        return None if value is None else int(value)

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self._typed_value(key, (bool,), "true or false")
        return default if value is None else bool(value)

    def items(self, key: str) -> list[Any]:
        return list(self._typed_value(key, (list,), "a list") or ())

    def texts(self, key: str) -> list[str]:
        items = self.items(key)
        if not all(isinstance(item, str | int | float) for item in items):
            raise self.error(key, f"must be a list of strings, not {quoted(items)}")
        return [_as_text(item) for item in items]

    def section(self, key: str) -> "Fields":
        return self._child(
            child_path(self.path, key), self._typed_value(key, (dict,), "an object") or {}
        )

    def sections(self, key: str) -> list["Fields"]:
        path = child_path(self.path, key)
        return [self._child(f"{path}[{n}]", item) for n, item in enumerate(self.items(key))]

    def _child(self, path: str, values: object) -> "Fields":
        if not isinstance(values, dict):
            raise ConversionError(path, f"must be an object, not {quoted(values)}")
        return self._children.setdefault(path, Fields(values, path, self.notes))

    def _typed_value(self, key: str, types: tuple[type, ...], wanted: str) -> Any:
        self._read.add(key)
        if not self.has(key):
            return None
        if not isinstance(self.values[key], types):
            raise self.error(key, f"must be {wanted}, not {quoted(self.values[key])}")
        return self.values[key]


def _as_text(value: str | float) -> str:
    return value if isinstance(value, str) else json.dumps(value)
