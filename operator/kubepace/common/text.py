"""Text helpers: turning bytes into text, making text safe to show, and counting in words.

Every file, Secret and reply that a person may have saved is decoded here, with its encoding named
by chardet. The candidates are limited to what editors, spreadsheets and PowerShell write, so that
valid UTF-8 is never taken for anything else.
"""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# UTF-16 without a byte-order mark cannot be recognised from the first few bytes.
_STREAM_HEAD_BYTES = 256


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, and drop a leading byte-order mark.

    `errors` is as for `bytes.decode`.
    """
    return data.decode(_encoding(data, ("cp1252", "ascii", *_UNICODE)), errors)


def decode_stream(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode UTF-8 or UTF-16 piece by piece, for input that is too large to hold.

    Invalid bytes become U+FFFD, as do the accented letters of Windows-1252. That encoding is not
    a candidate here, since one stray byte at the start would garble all the UTF-8 after it.
    """
    rest, head = iter(chunks), b""
    while len(head) < _STREAM_HEAD_BYTES and (chunk := next(rest, None)) is not None:
        head += chunk
    encoding = _encoding(head[:_STREAM_HEAD_BYTES], _UNICODE)
    return codecs.iterdecode(chain([head], rest), encoding, "replace")


def _encoding(data: bytes, candidates: tuple[str, ...]) -> str:
    # Imported here, since most commands decode nothing and should start quickly.
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=candidates, no_match_encoding=candidates[0]
    )
    # chardet names no encoding for data that is rich in control characters, such as colour codes.
    return found["encoding"] or "utf-8"


def printable(text: str) -> str:
    """Escape whatever could move a terminal's cursor, reorder the line or fail to be encoded."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else " " if char.isspace() else ascii(char)[1:-1]
        for char in text
    )


def quoted(text: str) -> str:
    """Quote a user's text, shortened and with no control characters."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def plural(count: float, one: str, many: str | None = None) -> str:
    """Put a count before its noun: "1 job", "1,200 jobs", or with `many`, "2 pods are"."""
    number = f"{int(count):,}" if count == int(count) else f"{count:,g}"
    return f"{number} {one if count == 1 else many or one + 's'}"


def joined(*parts: object) -> str:
    """Join the parts with commas, leaving out those that are empty or false."""
    return ", ".join(str(part) for part in parts if part)
