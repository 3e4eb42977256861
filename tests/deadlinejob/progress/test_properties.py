import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import parse_log
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from kubepace.deadlinejob.progress.replies import parse_fraction
from tests.deadlinejob.progress.runs import bar, every, samples

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
STORED = TypeAdapter(ReaderState)
TEMPLATES = [
    "{n}%",
    "progress {n}%",
    "covered {n}% so far",
    "Downloading {n}%",
    "accuracy {n}%",
    "{n}/{m}",
    "Epoch {n}/{m}",
    "epoch {m} step {n}/97",
    "processed {n} rows, lot {m}",
    "time=00:{m:02d}:07",
    "{n}%|█| {n}/{m} " + '█"' * 200,
    " " * 40,
    "task {m} of 7, {n}%",
    "[{n}/7] Tile {m}",
    "stage {m} map {n}% reduce {m}%",
    "{m} left, to-chk={n}/100",
    '{{"stage":{m},"done":{n},"total":97}}',
]
texts = st.one_of(
    st.builds(
        lambda template, n, m: template.format(n=n, m=m),
        st.sampled_from(TEMPLATES),
        st.integers(0, 110),
        st.sampled_from([0, 1, 7, 59, 100]),
    ),
    st.builds(bar, st.integers(0, 7), st.sampled_from([7, 9])),
    st.text(max_size=30),
)
rules = st.builds(
    LogRule, st.sampled_from([None, None, r"(\S+)/(\S*)", r"(\d+)?%"]), st.sampled_from([None, 97])
)


@st.composite
def logs(draw):
    """Noise around one series that rises."""
    template = draw(st.sampled_from(TEMPLATES))
    noise = draw(st.lists(st.lists(texts, max_size=3), min_size=5, max_size=25))
    rows = [[template.format(n=3 * n, m=100), *others] for n, others in enumerate(noise)]
    return every(1.37, [text for row in rows for text in row])


@quick
@given(st.lists(st.binary(max_size=40) | texts.map(str.encode), max_size=10), rules)
def test_any_bytes_give_a_fraction_or_none(rows, rule):
    raw = b"".join(b"2027-01-15T08:00:%02dZ %b\n" % row for row in enumerate(rows))
    progress = read_log(ReaderState(), parse_log(raw + b"".join(rows)), rule, samples(30)).progress
    assert progress is None or 0 <= progress.fraction <= 1


@quick
@given(st.binary() | st.text('0123456789.,/%e-{}": ').map(str.encode), st.sampled_from([None, 9]))
def test_any_reply_gives_a_fraction_or_a_value_error(body, total):
    with contextlib.suppress(ValueError):
        assert 0 <= parse_fraction(body, total) <= 1


@quick
@given(logs(), rules, st.integers(1, 9), st.integers(0, 9))
def test_chunks_overlap_and_storage_do_not_change_the_result(lines, rule, size, overlap):
    usage, state = samples(70), ReaderState()
    for begin in range(0, len(lines), size):
        state = read_log(state, lines[max(begin - overlap, 0) : begin + size], rule, usage)
        stored = STORED.dump_json(state, exclude_none=True)
        assert len(stored) <= 1600
        assert len(state.line or "") <= 200
        state = STORED.validate_json(stored)
    assert state == read_log(ReaderState(), lines, rule, usage)


def test_series_stored_in_another_form_are_learnt_again():
    lines = every(2, ["2%", "4%", "6%"])
    rule = read_log(ReaderState(), [], LogRule(), samples(0)).rule
    state = ReaderState(rule=rule, series=("[1]", "{"), leader=1)
    assert read_log(state, lines, LogRule(), samples(6)).progress.fraction == 0.06


def test_notes_of_the_previous_release_carry_on():
    state = STORED.validate_python(
        {
            "read_until": 1800000040.0,
            "rule": 323779,
            "series": [
                "[987183,2,1800000002.0,0.0,0,null,0,[1800000002.0,0.0,2.0],null,[1800000002.0,0.0,2.0],null,null]",
                "[498738,3,1800000002.0,0.0025,19,null,1,[1800000002.0,0.0025,2.0],null,[1800000040.0,0.05,null],null,[0,0.2,false]]",
            ],
            "loop": {"rounds": 4},
            "leader": 498738,
            "report": {"at": 1800000040.0, "fraction": 0.05},
            "text": "Epoch 1/4 step 20/100",
        }
    )
    lines = every(42, ["Epoch 1/4 step 21/100"])
    assert read_log(state, lines, LogRule(), samples(45)).progress.fraction == 21 / 400
