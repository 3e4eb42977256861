import pytest

from tests.bandwidthpool.policy.tiering.groups import Group, M


@pytest.mark.parametrize(("load", "rate"), [(89.9, 100), (90, 400), (250, 400)])
def test_a_worker_is_saturated_from_ninety_percent(load, rate):
    assert Group(100).see(10, load).rate == rate * M


def test_one_outlier_neither_raises_nor_holds_a_group():
    choice = Group(100).see(10, 100, 1, 1)
    assert (choice.rate, choice.scheduled.rate) == (100 * M, 50 * M)


def test_workers_without_samples_count_towards_the_quorum():
    assert Group(100).see(10, 100, 100, None, None).rate == 100 * M
    assert Group(100).see(10, 100, 100, 100, None).rate == 400 * M


@pytest.mark.parametrize("loads", [(), (None,), (1, None), (1, 300, None), (float("nan"),)])
def test_missing_samples_never_lower_a_tier(loads):
    group = Group(tiers={50: 10, 400: 50})
    assert group.see(10, *loads).scheduled is None
    assert group.ask(57).rate == 400 * M


def test_a_small_quorum_does_not_lower_a_group_that_it_would_raise_again():
    assert Group(quorum=25).see(10, 1, 1, 1, 300).scheduled is None


def test_a_load_that_began_at_the_old_tier_does_not_count():
    group = Group(50)
    group.land(400, 15)
    assert group.see(20, 1).scheduled is None
    assert group.see(30, 1).scheduled.rate == 50 * M


def test_one_worker_that_repeats_itself_is_no_quorum():
    group = Group(100)
    assert {group.see(at, 100, 70, 70).rate for at in range(10, 200, 10)} == {100 * M}


def test_a_load_that_is_seen_again_leaves_the_memory_alone():
    group = Group()
    first = group.see(10, 70, 60)
    assert [group.ask(at) for at in (11, 15, 20)] == [first] * 3


def test_a_short_sample_counts_at_its_full_rate():
    assert Group(100).see(2, 95, span=1).rate == 400 * M
