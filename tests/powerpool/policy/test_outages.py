"""An outage of the power command ends by itself, however long it has lasted."""

import pytest

from kubepace.powerpool.policy.snapshot import ActionStatus
from tests.support.power_world import BOOT, World, pod

DEMANDS = {
    "pod": lambda world: world.pending.append(pod("work", created_at=world.now)),
    "minOn": lambda world: world.spec.update(minOn=1),
    "request": lambda world: world.request("job", expires_after=9000, hold_for=9000),
    "order": lambda world: world.order("n1", power="On"),
}


def in_outage(has_bmc=True):
    world = World(2)
    for box in world.boxes.values():
        box.has_bmc = has_bmc
    world.run(200)
    for box in world.boxes.values():
        assert not box.is_on
        box.fails_with = ActionStatus.NOT_SENT
    return world


def mend(world):
    for box in world.boxes.values():
        box.fails_with = None


@pytest.mark.parametrize("demand", DEMANDS)
@pytest.mark.parametrize(("seconds", "has_bmc"), [(100, False), (100, True), (1500, False)])
def test_a_machine_is_woken_once_the_outage_is_over(demand, seconds, has_bmc):
    world = in_outage(has_bmc)
    DEMANDS[demand](world)
    world.run(seconds)
    assert world.status.problem == "WouldNotStart"
    assert "would not start" in world.status.condition("Ready").message
    mend(world)
    world.run(240 + BOOT + 20)
    assert world.status.states.used + world.status.states.idle == 1
    assert (world.pending, world.status.problem) == ([], None)


def test_the_tries_slow_down_and_end_with_the_demand():
    world = in_outage()
    world.pending = [pod("work")]
    assert 8 <= world.run(1200)["n1"].start_failures <= 10
    world.pending = []
    failures = world.run(10)["n1"].start_failures
    assert (world.run(1200)["n1"].start_failures, world["n1"].state) == (failures, "Off")


def test_a_pod_that_was_given_up_gets_another_attempt_on_another_machine():
    world = World(2).run(200)
    world._schedule = lambda: None
    world.pending = [pod("work", created_at=world.now)]
    assert world.run(3000).status.problem == "StillUnschedulable"
    assert sorted(box.commands.count("on") for box in world.boxes.values()) == [0, 1]
    del world._schedule
    assert not world.run(900).pending
    assert [box.commands.count("on") for box in world.boxes.values()] == [1, 1]


def test_a_pool_that_is_deleted_in_an_outage_still_wakes_its_machines():
    world = in_outage()
    world.meta.deletion_timestamp = world.now
    mend(world.run(100))
    while not world.status.holds("Released"):
        world.tick()
    assert all(box.is_on for box in world.boxes.values())


@pytest.mark.parametrize("result", [ActionStatus.NOT_SENT, ActionStatus.IN_DOUBT])
def test_a_machine_is_stopped_once_the_outage_is_over(result):
    world = World(1)
    box = world.boxes["n1"]
    box.fails_with, box.ignores = result, {"soft"}
    assert world.run(2000)["n1"].stop_failures > 3
    box.fails_with, box.ignores = None, set()
    world.until("n1", "Off", limit=500)
