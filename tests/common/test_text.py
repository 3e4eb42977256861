"""Bytes become the text that their author saved, whatever saved them."""

import itertools
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.common.text import decode_stream, decode_text, plural

SHEET = "time;débit (€)\r\n" + "".join(f"{60 * row};1\xa0{row:03},5\r\n" for row in range(40))
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_file_is_read_however_it_was_saved(encoding):
    assert decode_text(SHEET.encode(encoding)) == SHEET


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text(string.printable + "äß€作😀\x1b", max_size=24))
def test_a_short_text_such_as_a_password_is_never_misread(encoding, text):
    assert decode_text(text.encode(encoding), "strict") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_at_the_end_of_a_long_file_counts(encoding):
    text = "1,2\n" * 100_000 + "café\n"
    assert decode_text(text.encode(encoding)) == text


def test_invalid_bytes_are_replaced_or_refused():
    assert decode_text(b"a\x81b") == "a\ufffdb"
    with pytest.raises(UnicodeDecodeError):
        decode_text(b"a\x81b", "strict")


@pytest.mark.parametrize("size", [1, 7, 2**16])
@pytest.mark.parametrize("encoding", UNICODE)
def test_a_stream_may_be_cut_anywhere(encoding, size):
    data = SHEET.encode(encoding)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert "".join(decode_stream(chunks)) == SHEET


@pytest.mark.parametrize(
    ("start", "read"), [(b"\0" * 99, "\0" * 99), (b"\0" * 999, "\0" * 999), (b"\xe9 ", "\ufffd ")]
)
def test_a_damaged_start_does_not_garble_a_stream(start, read):
    assert "".join(decode_stream([start, SHEET.encode()])) == read + SHEET


def test_an_endless_stream_is_decoded_as_it_comes():
    assert next(decode_stream(itertools.repeat(b"line\n"))).startswith("line\n")


def test_counts_agree_with_their_nouns():
    counts = [plural(count, "job") for count in (0, 1, 1.0, 1.5, 1_200_000)]
    assert counts == ["0 jobs", "1 job", "1 job", "1.5 jobs", "1,200,000 jobs"]
    assert plural(2, "pod is", "pods are") == "2 pods are"
