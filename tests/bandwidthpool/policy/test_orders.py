"""What a pool orders: at its start, under a budget, and when it may change nothing."""

import pytest

from tests.support.pool_world import START, M, World
from tests.support.pools import TIERS


def rates(world):
    return [group.rate // M for group in world.status.groups]


def test_a_group_starts_at_the_top_of_unsorted_tiers_unless_another_is_named():
    for spec, first in [({}, 400), ({"initialRate": "100M"}, 100)]:
        world = World(tiers=[TIERS[1], TIERS[3], TIERS[0]], **spec)
        world.add(1)
        assert rates(world.run_until(1)) == [first]


def test_a_step_down_is_shown_and_lands_before_the_period_ends():
    world = World()
    world.add(2)
    scheduled = world.run_until(50).group.scheduled
    assert (rates(world), scheduled.rate, scheduled.at) == ([400], 50 * M, START + 57)
    assert world.status.summary == "a 400M to 50M"
    assert (rates(world.run_until(59)), world.group.scheduled) == ([50], None)
    assert [each.reason for each in world.decisions].count("Scheduled") == 1


def test_saturation_cancels_it_and_says_so():
    world = World()
    world.add(2)
    assert world.run_until(39).group.scheduled
    world.demand(500 * M)
    assert (rates(world.run_until(70)), world.group.scheduled) == ([400], None)
    assert world.decisions[-1].reason == "Cancelled"


def test_a_step_down_that_missed_its_moment_waits_for_the_next_end():
    world = World()
    world.add(1)
    world.run_until(50).agent_is_up = False
    world.run_until(80).agent_is_up = True
    assert world.run_until(110).group.desired_rate == 400 * M
    assert (world.run_until(130).group.purchased_at, world.status.cost) == (START + 117, 110)


def test_a_step_down_that_is_confirmed_a_little_late_still_lands():
    world = World()
    world.add(1)
    world.run_until(50).agent_is_up = False
    world.run_until(65).agent_is_up = True
    assert (world.run_until(100).group.purchased_at, world.status.cost) == (START + 66, 110)


def test_workers_that_an_upgrade_did_not_reach_do_not_undo_it():
    world = World(strategy="Performance", initialRate="50M")
    _, *stuck = world.add(3, demand=300 * M)
    world.run_until(1)
    for machine in stuck:
        machine.obeys = False
    assert rates(world.run_until(400)) == [400]


def test_without_samples_a_group_keeps_its_tier_and_says_so():
    world = World()
    world.add(1), world.add(2, demand=None)
    assert world.run_until(100).condition("NoMetrics")[0] == "False"
    assert rates(world.run_until(600)) == [400]
    assert world.condition("NoMetrics") == ("True", "NoMetrics")


def test_a_budget_caps_the_first_tier_and_every_upgrade():
    world = World(strategy="Performance", budget="65")
    world.add(3, demand=500 * M)
    assert (rates(world.run_until(290)), world.status.cost) == ([100], 5 * 60)
    assert world.condition("BudgetCapped") == ("True", "BudgetReached")
    assert "65 a period caps a at 100M" in world.status.condition("BudgetCapped").message
    world.edit(budget="150")
    assert rates(world.run_until(320)) == [400]
    assert world.condition("BudgetCapped")[0] == "False"


def test_workers_that_come_after_the_pool_are_not_billed_over_the_budget():
    world = World(budget="65")
    assert world.run_until(10).group.desired_rate == 400 * M
    world.add(3)
    assert (rates(world.run_until(20)), world.status.cost) == ([100], 60)


def test_a_group_that_outgrows_the_budget_steps_down_before_it_pays_again():
    world = World(strategy="Performance", budget="100")
    world.add(2, demand=500 * M)
    world.run_until(19).add(3, demand=500 * M)
    assert rates(world.run_until(50)) == [400]
    assert (rates(world.run_until(70)), world.status.cost) == ([100], 100 + 100)


@pytest.mark.parametrize("initial", [None, "50M"])
def test_two_groups_never_spend_the_same_money(initial):
    world = World(("a", "b"), strategy="Performance", budget="70", initialRate=initial)
    world.add(1, "a", 500 * M), world.add(1, "b", 500 * M)
    for second in range(1, 300):
        assert sum(group.price for group in world.run_until(second).status.groups) <= 70
    assert sorted(rates(world)) == [100, 400]


def test_a_budget_below_the_cheapest_tier_holds_that_tier():
    world = World(budget="5")
    world.add(1, demand=500 * M)
    assert rates(world.run_until(100)) == [50]
    assert world.condition("BudgetCapped") == ("True", "BudgetTooSmall")


def test_recommend_orders_and_bills_nothing_and_follows_the_traffic():
    world = World(mode="Recommend", strategy="Performance")
    world.add(2, demand=60 * M)
    assert world.run_until(50).group.recommended_rate == 100 * M
    world.run_until(100).demand(900 * M)
    assert world.run_until(150).group.recommended_rate == 400 * M
    assert (world.group.desired_rate, world.group.rate, world.status.cost) == (None, None, 0)
    assert world.condition("Enforced") == ("Unknown", "Recommending")


def test_a_suspended_pool_keeps_its_tier_and_its_bill():
    world = World()
    world.add(1)
    world.run_until(5).edit(suspend=True)
    assert (rates(world.run_until(170)), world.status.cost) == ([400], 150)
    assert (world.group.recommended_rate, world.group.scheduled) == (50 * M, None)
    world.edit(suspend=False)
    assert (rates(world.run_until(240)), world.group.recommended_rate) == ([50], None)
