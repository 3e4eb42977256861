import pytest

from kubepace.deadlinejob.progress.log_lines import LogLine, parse_log
from kubepace.deadlinejob.progress.reader import LogRule, check_rule
from kubepace.deadlinejob.progress.replies import parse_fraction
from tests.deadlinejob.progress.runs import START, every, last, play

STAMP = b"2027-01-15T08:00:00.250000000Z "


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"42%\n", "42%"),
        (b"42%\r\n", "42%"),
        (b"\xef\xbb\xbf42%\n", "42%"),
        (b"\xff 42%\n", "\ufffd 42%"),
        (b"\r41%\r42%\x1b[A\n", "42%"),
        (b"41%\b\b\b42%\n", "42%"),
        (b"41%\x1b[2K\x1b[1G\x1b[1;32m42\x1b[0m%\r\x1b[K\n", "42%"),
        (b"\x1b]0;title 7%\x0742%\n", "42%"),
        ("42\u00a0%\n".encode(), "42 %"),
        (b"\n", ""),
        (b"42% " + b"7" * 100_000 + b" end\n", "42% ... end"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_line_reads_as_a_terminal_shows_it(raw, text):
    assert parse_log(STAMP + raw) == [LogLine(START + 0.25, text)]


def test_a_cut_off_line_and_lines_without_a_stamp_are_dropped():
    raw = b"junk\n2027-13-45T08:00:00Z 1%\n2027-01-15T09:00:00+01:00 2%\n" + STAMP + b"42/100"
    assert parse_log(raw) == [LogLine(START, "2%")]


@pytest.mark.parametrize(
    ("pattern", "total", "text"),
    [
        (r"at (?P<percent>[\d.]+)", None, "at 42.0"),
        (r"(?P<total>\S+) wanted, (?P<done>\d+)", None, "1,000 wanted, 420"),
        (r"(row|item) (?P<done>\d+)", 1000, "row 420"),
        (r"accuracy (\d+)", None, "accuracy 42"),
        (r"row (\d+)", 1000, "row 420"),
        (r"(\d+)%", 1000, "é 42%"),
        (r"at (\S+)", 200, "at 00:01:24.00"),
        (r"(\S+) from (\S+)", None, "4.2k from 10k"),
    ],
)
def test_a_line_that_matches_the_pattern_is_trusted_at_once(pattern, total, text):
    state = last(play(every(1, [text, "progress 7/9"]), LogRule(pattern, total)))
    assert (state.progress.fraction, state.line) == (0.42, text)


def test_a_match_that_falls_is_distrusted():
    state = last(play(every(1, ["at 42", "at 3"]), LogRule(r"at (\d+)")))
    assert state.progress is None
    assert "it fell" in state.note


def test_a_pattern_that_would_backtrack_is_harmless():
    state = last(play(every(1, ["a" * 900]), LogRule(r"(?:a+)+b(\d+)")))
    assert state.note == "No progress line was seen yet."


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (LogRule("(unclosed"), "missing )"),
        (LogRule(r"(?<=a)(\d+)"), "no lookaround"),
        (LogRule(r"\d+%"), "needs a group"),
        (LogRule("(a)(b)(c)"), "needs a group"),
        (LogRule(r"(?P<pct>\d+)"), "needs a group"),
        (LogRule(r"(?P<done>\d+)"), "or a total"),
        (LogRule("(a)" + "b" * 1000), "longer than"),
        (LogRule(total=0), "above 0"),
    ],
)
def test_a_bad_rule_is_explained_and_nothing_is_logged(rule, message, capfd):
    assert message in check_rule(rule)
    assert message in last(play(every(1, ["42%"]), rule)).note
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("body", "total"),
    [
        (b"0.42", None),
        (b"4.2e-1", None),
        (b"\xef\xbb\xbf 42 %\r\n", None),
        ("42%".encode("utf-16"), None),
        (b"420/1000", None),
        (b"420 of 1,000", 5),
        (b"420", 1000),
        (b'"42%"', None),
        (b'{"progress": 0.42, "done": false}', None),
        (b'{"progress": "42%"}', None),
        (b'{"percent": 42}', 1000),
        (b'{"done": 420, "total": 1000}', None),
        (b'{"done": 420}', 1000),
    ],
)
def test_replies(body, total):
    assert parse_fraction(body, total) == pytest.approx(0.42)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" ", "empty"),
        (b"42", "percentage or a count"),
        (b'{"progress": 42}', "percentage or a count"),
        (b"NaN", "not a number"),
        (b'{"progress": NaN}', "not a number"),
        (b'{"progress": true}', "not a number"),
        (b"<html>", "not a number"),
        (b"-0.1", "negative"),
        (b"142%", "more than the whole"),
        (b"0/0", "above 0"),
        (b'{"done": 420}', 'no "total"'),
        (b'{"state": 1}', "none of the keys"),
        (b'{"progress": ', "not valid JSON"),
        (b"0" * 5000, "longer than"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refused_replies(body, cause):
    with pytest.raises(ValueError, match=cause):
        parse_fraction(body, None)
