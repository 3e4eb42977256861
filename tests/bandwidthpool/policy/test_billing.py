"""The bill: started periods x price x workers at that time, for what was enforced."""

import json
import math
from decimal import Decimal
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pool_world import START, M, World
from tests.support.pools import TIERS, group

ONE_TIER = [{"rate": "100M", "price": "0.1"}]


def test_the_worked_example_of_the_manual():
    world = World(strategy="Performance")
    world.add(2)
    world.run_until(100)
    assert (world.group.rate, world.group.purchased_at - START) == (50 * M, 57)
    assert world.status.cost == 100 + 20
    world.add(1)
    world.run_until(119).demand(500 * M)
    world.run_until(200)
    assert (world.group.rate, world.group.purchased_at - START) == (400 * M, 131)
    assert world.status.cost == 100 + 20 + 30 + 2 * 150
    assert world.status.top_tier_cost == 100 + 100 + 150 + 150


def test_money_is_exact():
    world = World(tiers=ONE_TIER)
    world.add(3)
    assert world.run_until(590).status.to_json()["cost"] == "3"


def test_the_longest_price_loses_no_digit_over_years():
    world = World(tiers=[{"rate": "1G", "price": "999999999999.999999999999"}], billingPeriod="1s")
    world.add(7)
    world.run_until(0).now = START + 10**9
    world.run_until(10**9)
    assert world.status.cost == Decimal(f"{(10**24 - 1) * 7 * 10**9}e-12")


def test_a_period_is_billed_only_once_it_has_started():
    world = World(tiers=ONE_TIER)
    world.add(1)
    assert [str(world.run_until(at).status.cost) for at in (60, 61)] == ["0.1", "0.2"]


def test_workers_that_come_or_go_do_not_change_the_past():
    world = World(tiers=ONE_TIER)
    world.add(1)
    world.run_until(130).add(9)
    assert world.run_until(170).status.cost == Decimal("0.3")
    assert world.run_until(190).status.cost == Decimal("1.3")
    world.machines.clear()
    assert world.run_until(1000).status.cost == Decimal("1.3")


def test_workers_that_return_to_an_empty_group_start_a_new_purchase():
    world = World(tiers=ONE_TIER)
    world.add(1)
    world.run_until(10).machines.clear()
    world.run_until(499).add(2)
    world.run_until(510).machines.clear()
    world.run_until(900)
    assert world.group.purchased_at == START + 500
    assert world.status.cost == world.status.top_tier_cost == Decimal("0.3")


def test_edits_of_price_and_period_apply_from_the_next_period():
    world = World(tiers=ONE_TIER)
    world.add(1)
    world.run_until(70).edit(tiers=[{"rate": "100M", "price": "5"}], billingPeriod="100s")
    assert world.run_until(120).status.cost == Decimal("0.2")
    assert world.run_until(220).status.cost == Decimal("5.2")
    assert world.run_until(221).status.cost == Decimal("10.2")


def test_a_tier_that_is_edited_away_is_left_when_its_period_ends():
    world = World(initialRate="100M")
    world.add(1, demand=None)
    world.run_until(10).edit(tiers=[TIERS[0], TIERS[2]], initialRate=None)
    assert (world.run_until(50).group.rate, world.status.cost) == (100 * M, 20)
    assert (world.run_until(70).group.rate, world.status.cost) == (200 * M, 20 + 40)


def test_a_removed_group_stays_on_the_bill():
    world = World(groups=("a", "b"), tiers=ONE_TIER)
    world.add(1), world.add(2, "b")
    world.run_until(70).edit(groups=[group("a")])
    assert world.run_until(130).status.cost == Decimal("0.7")
    assert [each.name for each in world.status.groups] == ["a"]


def test_a_change_that_landed_while_the_operator_was_away_is_billed_from_then():
    world = World()
    [machine] = world.add(1)
    world.run_until(50)
    machine.obeys = False
    world.run_until(57).operator_is_up = False
    machine.obeys = True
    world.run_until(400).operator_is_up = True
    world.run_until(401)
    assert (world.group.rate, world.group.purchased_at) == (50 * M, START + 58)
    assert (world.status.cost, world.status.top_tier_cost) == (50 + 6 * 10, 7 * 50)


def test_nothing_is_billed_while_nothing_is_enforced():
    world = World()
    world.add(2, obeys=False)
    world.run_until(200)
    assert (world.group.rate, world.status.cost, world.status.top_tier_cost) == (None, 0, 0)
    assert world.condition("Enforced") == ("False", "NotConfirmed")


def test_a_change_that_is_not_enforced_is_not_billed():
    world = World(strategy="Performance", initialRate="50M")
    [machine] = world.add(1)
    world.run_until(5)
    machine.obeys, machine.demand = False, 500 * M
    world.run_until(170)
    assert (world.group.rate, world.group.desired_rate, world.status.cost) == (50 * M, 400 * M, 30)
    assert world.condition("Enforced")[0] == "False"


def test_a_worker_that_a_change_did_not_reach_pays_for_what_it_has():
    world = World()
    stuck, *_ = world.add(3)
    world.run_until(5)
    stuck.obeys = False
    world.run_until(130)
    assert world.group.purchased_at == START + 57
    assert world.status.cost == 3 * 50 + 2 * (2 * 10 + 50)


def test_a_refused_worker_is_named_and_neither_billed_nor_heard():
    world = World()
    world.add(1), world.add(2, demand=900 * M, refusal="ForeignQdisc")
    world.run_until(70)
    assert (world.group.rate, world.status.cost) == (50 * M, 50 + 10)
    assert world.condition("Enforced") == ("False", "ForeignQdisc")


def test_a_silent_agent_confirms_nothing_and_its_limits_are_still_billed():
    world = World(tiers=ONE_TIER)
    world.add(1)
    world.run_until(5).agent_is_up = False
    assert world.run_until(80).condition("Enforced") == ("True", "Confirmed")
    assert world.run_until(200).condition("Enforced") == ("False", "AgentSilent")
    assert world.status.cost == Decimal("0.4")


def test_the_status_does_not_grow_with_the_purchases():
    world, sizes = World(strategy="Performance", billingPeriod="30s"), []
    world.add(2)
    for cycle in range(1, 41):
        world.demand(500 * M if cycle % 2 else 1 * M)
        sizes.append(len(json.dumps(world.run_until(cycle * 400).status.to_json())))
    assert sum(each.reason == "Purchased" for each in world.decisions) >= 40
    assert max(sizes[20:]) < 1.2 * max(sizes[:20])


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 70, 150, 500]), st.integers(1, 150), st.booleans()),
        max_size=8,
    ),
    st.sampled_from(["Cost", "Performance"]),
)
def test_the_bill_is_the_sum_over_what_the_agent_really_did(steps, strategy):
    world, second, held = World(strategy=strategy), 0, []
    machine, _ = world.add(2)
    for demand, seconds, is_up in [(1, 1, True), *steps, (1, 6, True)]:
        world.demand(demand * M)
        world.operator_is_up = is_up
        for second in range(second, second + seconds):  # noqa: B020
            world.run_until(second)
            if (machine.since, machine.limit) not in held:
                held.append((machine.since, machine.limit))
    world.edit()
    end = world.now
    world.run_until(end - START)
    if (machine.since, machine.limit) not in held:
        held.append((machine.since, machine.limit))
    prices = {int(tier["rate"][:-1]) * M: int(tier["price"]) for tier in TIERS}
    assert world.status.cost == sum(
        max(math.ceil((until - since) / 60), 1) * prices[rate] * 2
        for (since, rate), (until, _) in pairwise([*held, (end, None)])
    )
