"""How a machine is woken, and what is made of one that goes on or off by itself."""

from dataclasses import replace

import pytest

from kubepace.api.resource import Reason
from kubepace.powerpool.policy.snapshot import ActionStatus
from kubepace.scheduling.fit import NodeCapacity, PodRequirements, Taint
from tests.support.power_world import ALL_HOOKS, BOOT, CAPACITY, World, pod


def asleep(count=1, has_bmc=True, **spec):
    world = World(count, **spec)
    for box in world.boxes.values():
        box.has_bmc = has_bmc
    for name in world.boxes:
        world.until(name, "Off")
    return world


def commands(world):
    return sorted(command for box in world.boxes.values() for command in box.commands[1:])


@pytest.mark.parametrize("has_bmc", [True, False])
def test_it_can_be_woken_at_once_and_is_not_up_until_its_kubelet_is(has_bmc):
    world = asleep(has_bmc=has_bmc, hooks=ALL_HOOKS)
    world.pending = [pod("work")]
    assert world.until("n1", "PoweringOn") == 2
    assert BOOT <= world.until("n1", "Used") <= BOOT + 10
    assert world.run(10).hooks("n1")[3:] == ["postPowerOn", "poweredOn", "idle", "used"]
    assert world["n1"].boots == 1


def test_one_machine_is_woken_for_one_pod():
    world = asleep(3)
    world.pending = [pod("work")]
    assert commands(world.run(100)) == ["on"]


@pytest.mark.parametrize("fault", ["command", "boot"])
def test_another_is_tried_when_one_fails(fault):
    world = asleep(2)
    world.pending = [pod("work")]
    world.tick()
    [first] = (name for name in world.boxes if world[name].state == "PoweringOn")
    if fault == "command":
        world.boxes[first].fails_with = ActionStatus.NOT_SENT
    else:
        world.boxes[first].ignores = {"on"}
    world.run(400)
    assert not world.pending
    assert world[first].start_failures == 1


def test_after_three_failures_it_is_stalled_until_it_is_seen_up():
    world = asleep()
    box = world.boxes["n1"]
    box.ignores, world.pending = {"on"}, [pod("work")]
    world.run(1000)
    assert (world["n1"].state, commands(world)) == ("OffError", ["on"] * 3)
    assert world["n1"].holds("Stalled")
    box.is_on = True
    world.until("n1", "Used", limit=30)
    assert world["n1"].start_failures == 0


def test_a_dead_bmc_is_named_and_another_machine_is_woken():
    world = asleep(2)
    world.boxes["n1"].bmc_error = Reason("Unreachable", "no answer")
    world.pending = [pod("work")]
    world.until("n2", "Used")
    assert world["n1"].state == "Off"
    assert world.status.condition("DriverFailing").message == "n1: no answer"


def test_a_sleeping_machine_whose_node_was_deleted_is_still_woken():
    world = asleep()
    box = world.boxes["n1"]
    box.view, world.pending = None, [pod("work")]
    world.until("n1", "PoweringOn", limit=10)


def test_gpus_that_are_not_offered_yet_wake_no_second_machine():
    world, gpus = World(2), NodeCapacity({**CAPACITY.allocatable, "gpu": 1})
    for name in world.boxes:
        world.change_node(name, capacity=gpus)
    world.run(400)
    booting = NodeCapacity(
        {**CAPACITY.allocatable, "gpu": 0}, {}, (Taint("cni/not-ready", "", "NoSchedule"),)
    )
    for name in world.boxes:
        world.change_node(name, capacity=booting)
    world._schedule = lambda: None
    world.pending = [replace(pod("work"), requirements=PodRequirements((("gpu", 1), ("pods", 1))))]
    assert commands(world.run(BOOT + 50)) == ["on"]


@pytest.mark.parametrize("has_bmc", [True, False])
def test_going_off_and_on_by_itself_is_reported(has_bmc):
    world = World(1, idleAfter="1h", hooks=ALL_HOOKS)
    box = world.boxes["n1"]
    box.has_bmc = has_bmc
    world.run(20)
    box.is_on = False
    world.until("n1", "Off", limit=100)
    assert not world.run(100)["n1"].stopped_by_pool
    box.is_on = True
    world.until("n1", "Idle", limit=100)
    assert {"UnexpectedPowerOff", "UnexpectedPowerOn"} <= set(world.reasons("n1"))
    assert {"unexpectedPowerOff", "unexpectedPowerOn"} <= set(world.run(10).hooks("n1"))
    assert box.commands == []


def test_a_node_that_is_not_ready_is_not_taken_for_off():
    world = World(1, hooks=ALL_HOOKS).run(10)
    box = world.boxes["n1"]
    box.up_at = world.now + 900
    assert (world.run(800)["n1"].state, box.commands) == ("Unknown", [])
    assert world.hooks("n1") == ["idle", "unknown"]
    assert world.until("n1", "Off") > 100 + 60


def test_a_bmc_that_says_off_for_a_running_node_is_not_obeyed():
    world = World(1)
    world.boxes["n1"].bmc_says = False
    assert (world.run(900)["n1"].state, world.boxes["n1"].commands) == ("Idle", [])
    assert world.status.condition("DriverFailing").reason == "Mismatch"


def test_an_answer_from_before_a_start_by_hand_is_no_mismatch():
    world = asleep(idleAfter="10m")
    box = world.boxes["n1"]
    box.answered_at, box.bmc_says, box.is_on = world.now, False, True
    world.until("n1", "Idle", limit=100)
    assert not world.run(20).status.holds("DriverFailing")


def test_a_booking_wakes_a_machine_and_holds_it_even_against_an_order():
    world = asleep(hooks=ALL_HOOKS)
    request = world.request("job", resources={"cpu": "1"}, hold_for=600)
    assert world.run(4).requests["job"].status.phase == "Attended"
    world.until("n1", "Idle")
    world.run(4).order("n1", power="Off")
    assert request.status.phase == "Served"
    assert world.run(500)["n1"].condition("OrderRefused").reason == "Booked"
    assert 90 < world.until("n1", "Off") < 140
    assert [call.details["id"] for call in world.calls if call.event == "request"] == ["ns/job"]


def test_a_booking_calls_off_a_stop():
    world = World(1)
    world.until("n1", "Idle", "Settling")
    request = world.request("job")
    world.run(100)
    assert (request.status.phase, world.boxes["n1"].commands) == ("Served", [])


def test_a_suspended_pool_does_not_claim_to_attend_to_a_request():
    world = asleep()
    world.spec["suspend"] = True
    request = world.request("job", expires_after=60)
    world.run(10)
    assert (request.status.phase, commands(world)) == ("Blocked", [])
    world.run(60)
    assert (request.status.phase, request.status.condition("Stalled").reason) == (
        "NotServed",
        "Expired",
    )


def test_a_pod_that_the_scheduler_keeps_refusing_wakes_one_machine_once():
    world = asleep(2)
    world._schedule = lambda: None
    world.pending = [pod("odd", created_at=world.now)]
    world.run(600)
    assert "ns/odd" in world.status.condition("PodsGivenUp").message
    waiting, world.pending, world.stale_reason = world.pending, [], "still listing pods"
    world.run(10)
    world.pending, world.stale_reason = waiting, None
    assert commands(world.run(600)) == ["on", "soft"]


def test_a_machine_is_kept_for_a_pod_while_its_device_plug_in_starts():
    world, gpus = World(2), NodeCapacity({**CAPACITY.allocatable, "gpu": 1})
    for name in world.boxes:
        world.change_node(name, capacity=gpus)
    world.run(200)
    for name in world.boxes:
        world.change_node(name, capacity=NodeCapacity({**CAPACITY.allocatable, "gpu": 0}))
    world._schedule = lambda: None
    needs = PodRequirements((("gpu", 1), ("pods", 1)))
    world.pending = [replace(pod("work", created_at=world.now), requirements=needs)]
    assert commands(world.run(500)) == ["on"]
    assert not world.status.holds("PodsGivenUp")
