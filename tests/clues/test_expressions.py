"""Expressions, as the submit wrappers and people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.powernode import PowerNode
from kubepace.clues import DeclinedError
from kubepace.clues.expressions import evaluate, keywords_of, matching, parse

LABELS = {
    "kubernetes.io/os": "linux",
    "zone": "a",
    "rack": "07",
    "ssd": "true",
    "queues/batch": "",
    "queues/all.q": "",
    "properties/fast": "",
    "hostgroups": "big",
}


def keywords(**status):
    metadata = {"name": "n1", "uid": "u", "creationTimestamp": 0}
    return keywords_of(PowerNode.model_validate({"metadata": metadata, "status": status}))


KEYWORDS = keywords(
    remembered={"allocatable": {"cpu": 8000, "nvidia.com/gpu": 2}, "labels": LABELS}
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ", True),
        ('"batch" in queues', True),
        ('"bat" in queues', False),
        ('hostname=="n1" && ["batch"] subset queues && ["fast"] subset properties', True),
        ('["batch" , "long"] subset queues', False),
        ("ppn>=8 && gpus>=2", True),
        ("ppn>=9", False),
        ('("long" in queues || "all.q" in queues) ', True),
        (' && hostname in ["n1", "n2"] ', True),
        ('("batch" in queues) hostname in ["n1"] ("big" in hostgroups) ', True),
        ('("batch" in queues) hostname in ["n2"] ', False),
        ('"bi" in hostgroups', False),
        ('kubernetes.io/os == "linux"', True),
        ('zone != "a"', False),
        ('rack == 7 and rack == "07" AND rack != "7"', True),
        ("rack in [1, 7]", True),
        ("ssd && ssd == true", True),
        ("true || false && false", True),
        ("!false && false", True),
        ("(not false) && false", False),
        ("2 + 3 * 4 == 14 && 8 - 2 - 1 == 5 && -ppn / 2 == -4 && 1.5kb == 1536", True),
        ('"n" + "1" == hostname && [1] + [2] subset [2, 1]', True),
        ("true || absent == 1", False),
        ("!(absent == 1)", False),
        ("zone > 1", False),
        ("1 / 0 == 1", False),
        ('"a" * 99999999999 == "a"', False),
        ("ppn", False),
        ("1" + "+1" * 1000 + "==1001", True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_expression_is_matched_against_keywords(text, expected):
    assert evaluate(parse(text), KEYWORDS) is expected


def test_a_machine_that_was_never_seen_has_only_its_name():
    assert evaluate(parse('hostname == "n1"'), keywords())
    assert not evaluate(parse("gpus == 0"), keywords())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('__import__("os").getpid()', "unexpected '(' at character 11"),
        ("zone = 1", "unexpected '=' at character 6"),
        ('zone "a"', "at character 6"),
        ('zone == "a', "at character 9"),
        ("(true))", "unexpected ')'"),
        ("zone ==", "ends too early"),
        ("[1,", "ends too early"),
        ("(" * 1000, "nested at most 32"),
        ("[" * 1000, "nested at most 32"),
        ("!" * 1000, "nested at most 32"),
        ("-" * 1000, "nested at most 32"),
        ("1||1&&1==1<1+1*(" * 100, "nested at most 32"),
        ("a" * 2049, "at most 2048 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_expression_is_refused_with_its_cause(text, cause):
    with pytest.raises(DeclinedError) as refusal:
        parse(text)
    assert cause in str(refusal.value)


def test_matching_has_a_budget(monkeypatch):
    monkeypatch.setattr("kubepace.clues.expressions.MAX_CPU_SECONDS", 0.05)
    costly = parse(f"[{'1,' * 490}1] subset [{'0,' * 490}1]")
    with pytest.raises(DeclinedError, match="to match"):
        matching(costly, {f"n{n}": KEYWORDS for n in range(2000)})


PIECES = '( ) [ ] , ! - + * / == < && || in subset 0 1e999 "a" true zone queues ppn é'


@given(st.lists(st.sampled_from(PIECES.split()), max_size=8).map(" ".join) | st.text())
def test_any_text_is_refused_or_has_an_answer(text):
    try:
        steps = parse(text)
    except DeclinedError:
        return
    assert evaluate(steps, KEYWORDS) in (True, False)
