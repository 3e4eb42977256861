"""A file or standard input, as text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubepace.replay.errors import InputError
from kubepace.replay.input_bytes import UnreadableError, read_at_most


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
