import json

import pytest

from kubepace.bandwidthpool.policy.tiering.model import Phase
from tests.bandwidthpool.policy.tiering.groups import Group, M


def working(rate, done, total, workers=1, **options):
    """A saturated group under Cost, whose first `done` tasks end with its next sample."""
    group = Group(rate, "Cost", **options)
    group.change(phase=Phase("map", "1", 0, total))
    group.see(5, *[rate] * workers, span=5)
    group.change(phase=Phase("map", "1", done, total))
    return group


@pytest.mark.parametrize("workers", [1, 3])
def test_cost_upgrades_when_the_rest_is_cheaper_there(workers):
    # 47 tasks of 10 s are left for each worker, of which 50 s are paid for.
    choice = working(50, workers, 48 * workers, workers).see(10, *[50] * workers, span=5)
    assert choice.rate == 400 * M
    assert choice.why.message.endswith("costs about 70 a worker here, and 50 at 400M")


def test_the_forfeited_rest_of_the_period_counts_against_an_upgrade():
    # 340 s of work are 6 periods at 10 against one at 50, but 50 s of them are paid for.
    choice = working(50, 1, 35).see(10, 50, span=5)
    assert (choice.rate, choice.why.reason) == (50 * M, "UpgradeNotCheaper")
    assert working(50, 1, 37).see(10, 50, span=5).rate == 400 * M


def test_cost_stays_saturated_where_speed_costs_in_proportion():
    group = working(50, 1, 1000, tiers={50: 10, 400: 80})
    assert group.run(600, 400).why.reason == "UpgradeNotCheaper"
    assert group.moves == []


def test_cost_steps_down_to_a_saturated_tier_that_is_cheaper_for_the_work():
    group = working(400, 1, 1000, tiers={50: 10, 400: 200})
    assert group.see(57, 400).rate == group.see(58, 400).rate == 50 * M


def test_a_faster_tier_that_the_work_did_not_fill_is_not_tried_again_soon():
    group = working(50, 1, 10_000)
    group.run(3600, 130)
    assert group.moves == [400, 100]


def test_a_phase_of_one_task_is_upgraded_once_it_has_run_long_enough():
    group = working(50, 0, 1)
    group.run(120, 400)
    assert group.moves == []
    group.run(600, 400)
    assert group.moves == [400]


def test_a_phase_that_wakes_up_is_not_held_to_its_idle_measurements():
    group = Group(strategy="Cost")
    group.change(phase=Phase("map", "1", 0, 1000))
    group.run(120, 0)
    group.run(600, 400)
    assert group.moves == [50, 400]


def test_a_phase_that_falls_idle_is_not_sent_back_to_a_tier_that_it_once_filled():
    group = working(400, 1, 1000)
    group.run(300, 400)
    group.run(1800, 5)
    assert group.moves[-1] == 50
    assert group.moves == sorted(group.moves, reverse=True)


@pytest.mark.parametrize("following", [Phase("reduce", "1"), Phase("map", "2"), None])
def test_a_new_phase_or_run_discards_earlier_loads(following):
    group = Group()
    group.change(phase=Phase("map", "1"))
    assert group.see(10, 1).scheduled
    group.change(phase=following)
    assert group.ask(12).scheduled is None


def after_map_and_rest():
    group = Group()
    for name, demand in (("map", 70), ("rest", 1)):
        group.change(phase=Phase(name, "1"))
        group.run(180, demand)
    assert group.moves == [100, 50]
    return group


def test_a_phase_starts_at_the_tier_that_it_needed_last_time():
    group = after_map_and_rest()
    group.change(phase=Phase("map", "2"))
    assert group.ask(361).why.reason == "KnownPhase"
    group.run(100, lambda at: 1 if at < 425 else 70)
    assert group.moves == [100, 50, 100]


def test_only_the_last_phases_are_remembered():
    group = after_map_and_rest()
    for index in range(200):
        group.change(phase=Phase(f"other-{index}", "1"))
        group.run(20, 1)
    assert len(json.dumps(group.memory)) < 2000
    group.change(phase=Phase("map", "2"))
    assert group.ask(group.now + 1).rate == 50 * M
