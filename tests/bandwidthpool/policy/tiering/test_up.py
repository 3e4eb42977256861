import pytest

from tests.bandwidthpool.policy.tiering.groups import Group, M


def test_performance_orders_the_top_on_the_first_saturated_quorum():
    group = Group(50)
    group.run(300, 20)
    choice = group.see(310, 49, 47, 3)
    assert (choice.rate, choice.why.message) == (400 * M, "2 of 3 workers are saturated at 50M")


def test_an_upgrade_is_repeated_while_it_lands_but_not_for_ever():
    group = Group(50)
    group.see(10, 50)
    assert group.see(12, 1).rate == 400 * M
    assert group.see(45, 1).rate == 50 * M


def test_a_removed_tier_is_upgraded_at_once():
    assert Group(150).see(10, 150).rate == 400 * M


@pytest.mark.parametrize(("demand", "moves"), [(44, []), (70, [100]), (300, [100, 200, 400])])
def test_cost_climbs_to_the_cheapest_tier_that_endless_traffic_does_not_saturate(demand, moves):
    group = Group(50, "Cost")
    group.run(900, demand)
    assert group.moves == moves


def test_cost_goes_straight_to_the_tier_that_an_earlier_burst_needed():
    group = Group(strategy="Cost")
    for demand in (150, 1, 150):
        group.run(300, demand)
    assert group.moves == [200, 50, 200]


def test_cost_does_not_forfeit_a_day_for_a_burst():
    group = Group(50, "Cost", period=86400)
    assert group.see(100, 50).why.reason == "BriefSaturation"
    group.see(200, 1)
    assert group.see(4500, 50).rate == 50 * M
    assert group.see(9000, 50).rate == 100 * M


@pytest.mark.parametrize("strategy", ["Cost", "Performance"])
@pytest.mark.parametrize("cycle", [60, 150])
def test_bursts_that_keep_undoing_a_step_down_stop_it(strategy, cycle):
    group = Group(strategy=strategy)
    group.run(3600, lambda at: 300 if at % cycle < 30 else 1)
    assert len(group.moves) <= 14
    assert group.moves[-1] == 400
    group.run(400, 1)
    assert group.moves[-1] == 50
