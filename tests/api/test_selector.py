"""A selector picks the same labels in each of its three forms."""

import pytest

from kubepace.api.selector import (
    LabelRequirement,
    LabelSelector,
    matches_labels,
    parse_selector,
    requirements_of,
)

SELECTOR = {
    "matchLabels": {"app": "etl"},
    "matchExpressions": [
        {"key": "tier", "operator": "NotIn", "values": ["a", "b"]},
        {"key": "team", "operator": "Exists"},
        {"key": "skip", "operator": "DoesNotExist"},
    ],
}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"app": "etl", "team": ""}, True),
        ({"app": "etl", "team": "x", "tier": "c"}, True),
        ({"app": "etl", "team": "x", "tier": "b"}, False),
        ({"app": "etl", "team": "x", "skip": ""}, False),
        ({"app": "etl"}, False),
        ({"app": "web", "team": "x"}, False),
    ],
)
def test_the_model_its_json_and_its_text_agree(labels, expected):
    model = LabelSelector.model_validate(SELECTOR)
    assert model.matches(labels) is expected
    assert matches_labels(requirements_of(SELECTOR), labels) is expected
    assert matches_labels(parse_selector(model.to_text()), labels) is expected


def test_gt_and_lt_compare_only_integers():
    more = LabelRequirement("cores", "Gt", frozenset(["8"]))
    assert [each for each in ("16", "8", "x", "9" * 5000, None) if more.accepts(each)] == ["16"]


def test_an_empty_text_selects_all_and_a_bad_one_is_quoted():
    assert parse_selector(" ") == ()
    with pytest.raises(ValueError, match="'a b' is not a test"):
        parse_selector("x=1, a b")
