import random
from dataclasses import replace

import pytest

from tests.powerpool.policy.autoscaler.idling import idle, stops, used


def test_new_work_is_steered_to_the_room_on_used_machines():
    assert stops(used("a", 1), used("b", 2), idle("c", 5)).idle_tainted == {"c"}


def test_once_those_are_full_the_machines_that_became_idle_last_are_open():
    pool = used("full", 4), *(idle(f"i{age}", age) for age in (10, 20, 30, 40))
    assert stops(*pool).idle_tainted == {"i30", "i40"}


def test_the_least_used_machine_is_left_to_run_empty():
    assert stops(used("a", 2), used("b", 2), used("c", 2), used("d", 0.1)).idle_tainted == {"d"}


def test_a_taint_stays_until_little_room_is_open():
    def has_idle_taint(cpu, before):
        return "b" in stops(used("a", cpu), idle("b", 5, has_idle_taint=before)).idle_tainted

    assert (has_idle_taint(2, before=True), has_idle_taint(2, before=False)) == (True, False)
    assert not has_idle_taint(3.5, before=True)


def test_of_the_machines_that_stay_on_only_a_spare_one_is_tainted():
    needed = {"booked": "Booked", "floor": "MinOn", "awaited": "PendingPods", "spare": "Spare"}
    pool = *(idle(name, has_idle_taint=True) for name in needed), idle("own", may_stop=False)
    assert stops(*pool, needed=needed).idle_tainted == {"spare"}


def test_without_packing_nothing_is_tainted():
    assert not stops(used("a", 1), used("b", 2), idle("c", 5), rules={"pack": False}).idle_tainted


@pytest.mark.parametrize("seed", range(50))
def test_the_taints_come_to_rest_whatever_they_were(seed):
    draw = random.Random(seed)
    pool = [
        used(f"n{index}", cpu)
        if (cpu := draw.choice([0, 0, 0.1, 0.5, 1, 2, 3, 4]))
        else idle(f"n{index}", index)
        for index in range(draw.randint(1, 30))
    ]
    idle_tainted = frozenset(each.name for each in pool if draw.random() < 0.5)
    seen = []
    for _ in range(4):
        idle_tainted = stops(
            *(replace(m, has_idle_taint=m.name in idle_tainted) for m in pool)
        ).idle_tainted
        seen.append(idle_tainted)
    assert seen[-1] == seen[-2]
    assert len(idle_tainted) < len(pool)
