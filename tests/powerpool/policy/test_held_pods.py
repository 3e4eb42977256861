"""What a pool does for the pods that the planner holds or has just steered."""

from dataclasses import replace

import pytest

from kubepace.api.selector import LabelRequirement
from kubepace.planner.policy.model import Demand
from kubepace.powerpool.policy.snapshot import ActionStatus
from kubepace.scheduling.fit import NodeCapacity
from tests.support.power_world import BOOT, World, pod

QUICK = {"powerOn": "2m", "powerOff": "1m"}


def asleep(count=1, boots=BOOT):
    """Each machine has been woken once, so the pool knows how long that takes."""
    world = World(count, timeouts=QUICK | {"settle": "2s"}, idleAfter="2s")
    for box in world.boxes.values():
        box.boot = boots
    for name in world.boxes:
        world.until(name, "Off")
    for name in world.boxes:
        world.order(name, once={"action": "PowerOn"})
    world.run(2)
    for name in world.boxes:
        world.until(name, "Off")
        world.boxes[name].commands.clear()
    world.spec["idleAfter"] = "1m"
    return world


def woken(world):
    return [name for name, box in world.boxes.items() if "on" in box.commands]


def busy(cpu=3500):
    """n1 is asleep, and n2 runs a pod."""
    world = asleep(2)
    world.boxes["n2"].pods = [pod("resident", cpu)]
    world.until("n2", "Used")
    world.boxes["n2"].commands.clear()
    return world


@pytest.mark.parametrize("boot", [20, 100])
def test_a_machine_is_up_just_before_the_latest_start_and_says_why(boot):
    world = asleep(boots=boot)
    latest_start = world.hold(pod("report"), 600)

    world.until("n1", "PoweringOn")
    assert boot < latest_start - world.now < boot + 25
    assert world["n1"].cause.reason == "HeldPod"
    message = world.status.decisions[-1].message
    assert message.startswith("Waking n1: the held pod ns/report starts by 2027-")
    assert "a boot last took" in message

    world.until("n1", "Idle")
    assert 5 < latest_start - world.now < 20
    world.until("n1", "Used")
    assert world.now <= latest_start


def test_a_machine_that_has_never_been_woken_gets_its_whole_timeout_and_then_waits():
    world = World(1, idleAfter="2s", timeouts={"powerOff": "30s"})
    world.until("n1", "Off")
    latest_start = world.hold(pod("report"), 600)
    world.until("n1", "PoweringOn")
    assert 300 < latest_start - world.now < 320
    world.until("n1", "Used")
    assert world.boxes["n1"].commands == ["soft", "on"]
    assert BOOT <= world["n1"].boot_seconds <= BOOT + 6


def test_a_start_by_hand_is_not_timed():
    world = World(1)
    world.until("n1", "Off")
    world.run(100).boxes["n1"].is_on = True
    world.until("n1", "Idle")
    assert world["n1"].boot_seconds is None


def test_an_idle_machine_sleeps_until_then_unless_there_is_no_time_to():
    far, near = World(2, timeouts=QUICK), World(2, timeouts=QUICK)
    far.hold(pod("report"), 400)
    near.hold(pod("report"), 200)

    assert far.run(150).status.states.off == 2
    assert near.run(150).status.states.off == 1
    assert "the held pod ns/report" in near["n1"].condition("Ready").message
    near.until("n1", "Used")
    assert near.boxes["n1"].commands == []


def test_a_stop_that_has_begun_is_called_off():
    world = World(1)
    world.until("n1", "Idle", "Settling")
    world.hold(pod("report"), 60)
    world.until("n1", "Used")
    assert world.boxes["n1"].commands == []
    assert world.reasons("n1") == ["Stopping", "StopCalledOff"]


@pytest.mark.parametrize(("cpu", "wakes"), [(3000, []), (3500, ["n1"])])
def test_nothing_is_woken_for_a_pod_that_fits_on_a_running_machine(cpu, wakes):
    world = busy(cpu)
    world.hold(pod("report"), 100)
    assert woken(world.run(90)) == wakes


@pytest.mark.parametrize(("namespace", "wakes"), [("ns", []), ("other", ["n1"])])
def test_cpu_above_the_floors_of_its_own_namespace_is_room(namespace, wakes):
    world = busy()
    world.demands["resident"] = Demand(
        request=3.5, floor=1, desired=3.5, use=3.5, most=4, seconds=900, due=world.now + 9000
    )
    world.hold(replace(pod("report"), name=f"{namespace}/report"), 100)
    assert woken(world.run(90)) == wakes


def test_the_room_on_a_running_machine_goes_to_the_pod_that_starts_first():
    world = busy(1000)
    later = world.hold(pod("large", 3000), 200)
    world.hold(pod("small", 1000), 100)
    world.until("n1", "PoweringOn")
    assert later - world.now < BOOT + 25


def test_as_few_machines_as_will_do_are_woken_each_in_its_time():
    world = asleep(4)
    for index in range(6):
        world.hold(pod(f"part-{index}"), 100 if index < 4 else 180)
    assert len(woken(world.run(110))) == 1
    assert len(woken(world.run(66))) == 2
    assert len(woken(world.run(40))) == 2
    assert sum(len(box.pods) for box in world.boxes.values()) == 6


def test_one_large_machine_is_woken_for_pods_that_start_one_after_another():
    world = asleep(4)
    world.change_node("n3", capacity=NodeCapacity({"cpu": 12000, "pods": 100}))
    for index in range(3):
        world.hold(pod(f"part-{index}", 4000), 200 + 20 * index)
    assert woken(world.run(230)) == ["n3"]


def test_only_a_machine_that_would_take_the_pod_is_woken():
    world = asleep(2)
    on_n2 = (((LabelRequirement("metadata.name", "In", frozenset({"n2"})),),),)
    picky = pod("picky")
    world.hold(replace(picky, requirements=replace(picky.requirements, node_selectors=on_n2)), 100)
    world.hold(pod("giant", 9000), 100)
    assert woken(world.run(90)) == ["n2"]


def test_another_machine_is_woken_if_the_first_fails():
    world = asleep(2)
    world.hold(pod("report"), 100)
    world.boxes["n1"].fails_with = ActionStatus.NOT_SENT
    world.run(70)
    assert (world["n1"].start_failures, world["n2"].state) == (1, "PoweringOn")


def test_a_spare_machine_is_not_replaced_before_the_pod_takes_it():
    world = World(2, spare={"nodes": 1}).run(100)
    world.hold(pod("report"), 100)
    assert woken(world.run(90)) == []


def test_a_stale_plan_wakes_nothing_for_a_pod_that_runs_and_soon_keeps_nothing_on():
    world = busy()
    world.releases_held = False
    world.hold(world.boxes["n2"].pods[0], 30)
    assert woken(world.run(20)) == []
    world.boxes["n2"].pods = []
    assert world.until("n2", "Off") < 120


def test_a_pool_that_recommends_only_says_so():
    world = asleep()
    world.spec["mode"] = "Recommend"
    world.hold(pod("report"), 60)
    assert woken(world.run(40)) == []
    assert "Would wake n1: the held pod ns/report" in world.status.decisions[-1].message


@pytest.mark.parametrize("spare", [0, 2])
def test_a_machine_that_a_pod_is_steered_to_loses_the_idle_taint_and_stays_on(spare):
    world = World(2, spare={"nodes": spare}).run(10)
    [name] = [name for name, box in world.boxes.items() if box.view.own_taints.idle]
    world.steered = frozenset({name})
    assert not world.run(2).boxes[name].view.own_taints.idle
    assert world.run(100).boxes[name].commands == []


def test_paced_jobs_go_on_hurrying_while_more_paced_pods_are_on_their_way():
    world = busy(1000)
    world.paced = frozenset({"resident"})
    world.hold(pod("report"), 100)
    assert world.run(10).result.paced_only == {"n2"}
    world.steered = frozenset({"n2"})
    assert world.run(2).result.paced_only == {"n2"}
    world.spec["minOn"] = 1
    assert not world.run(2).result.paced_only
