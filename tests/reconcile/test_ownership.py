"""Which of two instances serves a resource that both can see."""

import itertools

import pytest

from kubepace.reconcile.ownership import (
    ANSWER_SECONDS,
    ASK_EVERY_SECONDS,
    Scope,
    decide_ownership,
    served_by_of,
)

LAPTOP = Scope(lease="zebra/kubepace", namespaced=True, namespaces=["a"], selector="x=1")
WIDE = Scope(lease="system/kubepace", account="system/kubepace")
SELECTIVE = Scope(lease="b/kubepace", account="b/kubepace", selector="y=1")
NARROW = Scope(lease="a/kubepace", account="a/kubepace", namespaced=True, namespaces=["a"])
PAIRS = list(itertools.combinations([LAPTOP, WIDE, SELECTIVE, NARROW], 2))


def acting(instances, mark, seconds):
    """Who acts in each second, and the mark that they leave."""
    acted = []
    for now, own in itertools.product(seconds, instances):
        turn = decide_ownership(own, mark, now)
        mark = turn.write or mark
        acted += [own.lease] * turn.serves
    return acted, mark


@pytest.mark.parametrize(("second", "first"), PAIRS)
def test_the_first_takes_over_at_once_and_keeps_it_until_it_is_gone(second, first):
    acted, mark = acting([first, second], served_by_of(second), range(600))
    assert acted == [first.lease] * 600
    longest = int(ASK_EVERY_SECONDS + ANSWER_SECONDS)
    acted, mark = acting([second], mark, range(600, 601 + longest))
    assert 0 < len(acted) <= longest - ANSWER_SECONDS + 1
    assert mark.lease == second.lease


def test_a_resource_that_was_relabelled_is_taken_without_asking():
    other = Scope(lease="a/b", selector="y=2")
    assert decide_ownership(other, served_by_of(SELECTIVE), 0).serves


@pytest.mark.parametrize(
    ("one", "other", "overlaps"),
    [
        ("shard=a", "shard==b", False),
        ("shard=a", "shard!=a", False),
        ("shard in (a, b), tier", "shard notin (a,b,c)", False),
        ("shard", "!shard", False),
        ("shard!=a", "shard!=b", True),
        ("shard!=a", "!shard", True),
        ("shard in (a, b)", "shard=b", True),
        ("shard=a", "tier=gold", True),
        ("shard=a", None, True),
    ],
)
def test_selectors_overlap_if_some_labels_match_both(one, other, overlaps):
    assert Scope(lease="a/a", selector=one).overlaps(Scope(lease="a/b", selector=other)) == overlaps


def test_only_a_scope_that_holds_all_of_another_covers_it():
    assert WIDE.covers(LAPTOP)
    assert NARROW.covers(LAPTOP)
    assert not NARROW.covers(WIDE)
    assert not SELECTIVE.covers(LAPTOP)
    assert not NARROW.overlaps(Scope(lease="a/b", namespaces=["b"]))
