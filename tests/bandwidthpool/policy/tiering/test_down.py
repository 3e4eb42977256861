import pytest

from kubepace.bandwidthpool.policy.tiering.model import ScheduledMove, lead_time
from tests.bandwidthpool.policy.tiering.groups import START, Group, M, tiers_of


@pytest.mark.parametrize(("period", "seconds"), [(2, 1), (20, 3), (600, 30), (86400, 60)])
def test_the_lead_fits_the_period(period, seconds):
    assert lead_time(period) == seconds


@pytest.mark.parametrize("strategy", ["Cost", "Performance"])
def test_an_idle_group_steps_down_at_the_end_of_its_first_period(strategy):
    group = Group(strategy=strategy)
    assert group.see(15, 0).scheduled == ScheduledMove(50 * M, START + 57)
    assert group.ask(56.9).rate == 400 * M
    assert group.ask(57).rate == 50 * M


@pytest.mark.parametrize(("load", "rate"), [(42, 50), (43, 100), (84, 100), (160, 200)])
def test_the_cheapest_tier_with_headroom_is_chosen(load, rate):
    assert Group().see(10, load).scheduled.rate == rate * M


def test_a_load_that_nearly_fills_the_lower_tier_is_not_called_underuse():
    choice = Group(100).see(10, 47)
    assert (choice.scheduled, choice.why) == (None, None)


def test_a_step_down_too_late_to_land_waits_for_the_next_period():
    choice = Group().see(59.5, 1)
    assert (choice.rate, choice.scheduled) == (400 * M, ScheduledMove(50 * M, START + 117))


def test_a_step_down_is_checked_again_when_it_is_due():
    group = Group()
    group.see(10, 1)
    assert group.see(57, 70).rate == 100 * M


def test_an_order_stands_until_the_period_ends_and_no_longer():
    group = Group()
    assert group.see(57, 1).rate == 50 * M
    assert group.see(58, 70).rate == group.see(59.9, None).rate == 50 * M
    assert group.see(60, 1).rate == 400 * M


@pytest.mark.parametrize("at", [30, 58])
def test_saturation_cancels_a_step_down(at):
    group = Group()
    group.see(at - 1, 1)
    choice = group.see(at, 390)
    assert (choice.rate, choice.scheduled, choice.why.reason) == (400 * M, None, "NoFasterTier")


def test_a_move_that_landed_leaves_no_schedule_behind():
    group = Group()
    group.see(57, 1)
    group.land(50, 58)
    choice = group.ask(59)
    assert (choice.rate, choice.scheduled, choice.why) == (50 * M, None, None)


def test_a_long_period_is_judged_by_its_peak_and_not_by_its_last_minute():
    group = Group(period=86400)
    group.see(40000, 70)
    assert group.see(86340, 1).rate == 100 * M


def test_a_faster_tier_is_chosen_if_it_is_cheaper():
    assert Group(50, tiers={50: 10, 100: 5, 400: 50}).see(10, 1).scheduled.rate == 100 * M


@pytest.mark.parametrize("tiers", [{400: 50}, {50: 0, 400: 0}])
def test_a_group_stays_where_nothing_is_cheaper(tiers):
    group = Group(tiers=tiers)
    group.run(200, 1)
    assert group.moves == []


@pytest.mark.parametrize(("load", "rate"), [(None, 200), (1, 50), (400, 200)])
def test_a_capped_tier_is_left_at_the_end_of_its_period(load, rate):
    group = Group()
    group.change(tiers=tiers_of({50: 10, 200: 40}))
    choice = group.see(10, load)
    assert (choice.scheduled, choice.why.reason) == (
        ScheduledMove(rate * M, START + 57),
        "NotOnOffer",
    )
    assert group.ask(57).rate == group.see(58, 400).rate == rate * M


def test_without_samples_a_removed_tier_is_replaced_by_a_faster_one():
    assert Group(150).see(10, None).scheduled.rate == 200 * M


def test_without_workers_a_removed_tier_is_left_at_once():
    assert Group(150).ask(500).rate == 200 * M
