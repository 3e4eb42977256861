import pytest

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.scheduling.fit import NODE_NAME, Taint
from tests.powerpool.policy.autoscaler.inputs import (
    capacity,
    machine,
    machines,
    needs,
    plan,
    pod,
    pods,
    where,
)


def test_the_fewest_machines_are_woken_and_the_last_is_the_smallest_that_does():
    small = [machine(f"small{index}", of=capacity(2)) for index in range(6)]
    large = [machine(f"large{index}", of=capacity(8)) for index in range(2)]
    answer = plan(*small, *large, pending=pods(10))
    assert set(answer.wake) == {"large0", "small0"}
    assert answer.waiting_pods == 10
    assert "pod shop/web-0 and 7 like it" in answer.wake["large0"].message


def test_large_pods_are_placed_first_and_small_ones_fill_the_gaps():
    pending = pods(3, needs(1)) + pods(3, needs(3), "db")
    assert len(plan(*machines(6), pending=pending).wake) == 3


def test_pods_with_different_choices_share_the_machine_that_suits_both():
    pending = tuple(
        pod(each, needs(node_selectors=where(NODE_NAME, "In", each, "n00")))
        for each in ("n01", "n02")
    )
    assert list(plan(*machines(3), pending=pending).wake) == ["n00"]


def test_a_gpu_machine_is_kept_for_pods_that_need_it():
    pool = (machine("gpu", of=capacity(8, gpu=1)), *machines(2))
    assert set(plan(*pool, pending=pods(8)).wake) == {"n00", "n01"}
    assert set(plan(*pool, pending=(*pods(7), pod("train", needs(gpu=1)))).wake) == {"gpu"}
    assert "gpu" in plan(*pool, pending=pods(9)).wake


def test_the_only_machine_of_a_volume_is_left_to_its_pod():
    db = pod("db", needs(2, node_selectors=where(NODE_NAME, "In", "n01")))
    assert plan(*machines(2), pending=(pod("web", needs(4)), db)).waiting_pods == 2


def test_daemon_sets_take_their_share():
    assert len(plan(*machines(3), pending=pods(4), daemons=(needs(0.5),)).wake) == 2


@pytest.mark.parametrize(
    "wants", [needs(5), needs(gpu=1), needs(node_selectors=where("disk", "Exists"))]
)
def test_nothing_is_woken_for_a_pod_that_fits_nowhere(wants):
    tainted = capacity(8, gpu=1, labels={"disk": "ssd"}, taints=(Taint("a", "", "NoSchedule"),))
    pool = (machine("a"), machine("b", of=tainted), machine("unseen", capacity=None))
    answer = plan(*pool, pending=(pod(wants=wants),))
    assert (answer.wake, answer.needed, answer.waiting_pods) == ({}, {}, 0)


ORDER = [Stage.AWAKE, Stage.BOOTING, Stage.LEAVING, Stage.ASLEEP, Stage.STOPPING]


@pytest.mark.parametrize("count", range(1, 7))
def test_machines_are_used_by_their_stage(count):
    answer = plan(*(machine(each.name, each) for each in Stage), pending=pods(count, needs(4)))
    assert set(answer.needed) == {each.name for each in ORDER[:count]}
    assert list(answer.wake) == ["ASLEEP"] * (count >= 4)


@pytest.mark.parametrize(
    ("stage", "woken"), [(Stage.AWAKE, []), (Stage.BOOTING, []), (Stage.ASLEEP, ["a"])]
)
def test_room_outside_the_pool_counts_while_it_is_on(stage, woken):
    answer = plan(machine("a"), others=(machine("other", stage),), pending=(pod(),))
    assert list(answer.wake) == list(answer.needed) == woken


def test_the_cap_counts_what_boots_already_and_goes_to_the_most_urgent():
    pool = (
        machine("up", Stage.BOOTING, capacity=None),
        machine("gpu", of=capacity(gpu=1)),
        *machines(3),
    )
    pending = (pod("urgent", needs(4)), pod("train", needs(4, gpu=1)))
    assert list(plan(*pool, pending=pending, rules={"maxBooting": 2}).wake) == ["n00"]


def test_a_machine_that_failed_to_start_comes_last():
    pool = (machine("a", of=capacity(1), start_failures=1), machine("b"))
    assert list(plan(*pool, pending=(pod(),)).wake) == ["b"]
