"""An administrator's orders, and letting machines go."""

import pytest

from kubepace.api.names import RELEASE_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_time
from kubepace.powerpool.policy.snapshot import OwnTaints, PoolMembership
from tests.support.power_world import START, World, pod


def test_an_order_skips_the_idle_time_and_holds_the_machine_off():
    world = World(1, idleAfter="1h").run(4)
    world.order("n1", power="Off")
    assert world.until("n1", "Off") < 40
    world.pending = [pod("work")]
    assert world.run(300)["n1"].state == "Off"
    world.order("n1", power="On")
    world.until("n1", "Used")
    world.boxes["n1"].pods = []
    assert world.run(4000)["n1"].state == "Idle"


def test_an_order_given_once_is_not_carried_out_later():
    world = World(1, idleAfter="1h").run(4)
    world.boxes["n1"].pods = [pod("work")]
    world.order("n1", once={"action": "PowerOff", "id": "1"})
    assert "ns/work" in world.run(4)["n1"].condition("OrderRefused").message
    world.boxes["n1"].pods = []
    assert world.run(300)["n1"].state == "Idle"
    world.order("n1", once={"action": "PowerOff", "id": "2"})
    world.until("n1", "Off", limit=40)
    assert not world["n1"].holds("OrderRefused")
    world.pending = [pod("more")]
    world.until("n1", "Used")


def test_a_disabled_machine_is_switched_only_by_order():
    world = World(1).run(4)
    world.order("n1", enabled=False)
    assert world.run(300)["n1"].state == "Idle"
    world.order("n1", once={"action": "PowerOff"})
    world.until("n1", "Off")
    world.pending = [pod("work")]
    assert world.run(300)["n1"].state == "Off"
    world.order("n1", once={"action": "PowerOn"})
    world.until("n1", "Used")


def test_orders_respect_the_cap_on_booting():
    world = World(4, maxBooting=1).run(200)
    for name in world.boxes:
        world.order(name, once={"action": "PowerOn"})
    assert world.run(10).status.states.powering_on == 1
    assert all(box.commands[:2] == ["soft", "on"] for box in world.run(200).boxes.values())


def delete(world):
    world.meta = world.meta.model_copy(update={"deletion_timestamp": world.now})


@pytest.mark.parametrize(
    ("state", "step"),
    [("Idle", "Settling"), ("PoweringOff", "Ordered"), ("PoweringOff", "Sent"), ("Off", None)],
)
@pytest.mark.parametrize("has_bmc", [True, False])
def test_deleting_the_pool_leaves_the_machine_on_and_untainted(state, step, has_bmc):
    world = World(1)
    box = world.boxes["n1"]
    box.has_bmc = has_bmc
    world.until("n1", state, step)
    delete(world)
    for _ in range(100):
        world.tick()
        if world.status.holds("Released"):
            break
    assert (box.is_on, box.down_at, box.view.own_taints, world.records) == (
        True,
        None,
        OwnTaints(),
        {},
    )


def test_a_pool_may_let_its_machines_sleep():
    world = World(1, onDelete="Leave")
    world.until("n1", "Off")
    delete(world)
    assert world.run(4).boxes["n1"].view.own_taints.power_off, "it still counts as Ready"
    assert world.run(60).status.holds("Released")
    assert (world.boxes["n1"].is_on, world.boxes["n1"].view.own_taints) == (False, OwnTaints())


def test_a_dead_bmc_delays_a_release_only_so_long_and_is_named():
    world = World(2).run(200)
    world.boxes["n1"].bmc_error = Reason("Unreachable", "no answer")
    world.meta.annotations = {RELEASE_ANNOTATION: format_time(world.now + 600)}
    assert not world.run(200).status.holds("Released")
    assert world["n2"].state == "Idle"
    released = world.run(120).status.condition("Released")
    assert (released.status, released.reason) == ("True", "LeftBehind")
    assert released.message == "n1: no answer"
    assert world.run(400).status.condition("Released") is None
    assert world["n2"].state == "Off"


def test_a_machine_that_is_taken_off_the_list_is_woken_and_forgotten():
    world = World(2).run(200)
    del world.spec["nodes"][0]
    world.run(20)
    assert (world.boxes["n1"].is_on, world.boxes["n1"].view.own_taints) == (True, OwnTaints())
    assert (list(world.records), world["n2"].state) == (["n2"], "Off")


def test_a_machine_in_two_pools_goes_to_the_older_and_the_others_carry_on():
    world = World(2)
    world.other_pools = (PoolMembership("older", START - 1, frozenset(["n1"])),)
    world.until("n2", "Off")
    assert "n1" not in world.records
    assert "n1: pool older" in world.status.condition("Contested").message


def test_a_machine_whose_record_was_deleted_in_its_sleep_is_not_lost():
    world = World(1).run(200)
    world.records.clear()
    world.crash()
    assert (world.run(10)["n1"].state, world["n1"].stopped_by_pool) == ("Off", True)
    world.pending = [pod("work")]
    world.until("n1", "Used")


def test_a_deletion_that_takes_long_wakes_no_disabled_machine_and_ends():
    world = World(3).run(200)
    world.order("n1", enabled=False)
    world.boxes["n2"].bmc_error = Reason("Unreachable", "no answer")
    world.boxes["n3"].ignores = {"on"}
    delete(world)
    world.run(1100)
    assert (world.status.holds("Released"), world.records) == (True, {})
    assert [box.commands.count("on") for box in world.boxes.values()] == [0, 0, 3]


def test_a_release_does_not_take_a_machine_that_was_lost_in_its_stop_for_running():
    world = World(1)
    world.until("n1", "PoweringOff", "Sent")
    world.boxes["n1"].bmc_error = Reason("Unreachable", "no answer")
    world.until("n1", "OnError")
    world.meta.annotations = {RELEASE_ANNOTATION: format_time(world.now + 600)}
    assert world.run(310).status.condition("Released").reason == "LeftBehind"


def test_an_unknown_time_zone_stalls_a_pool_and_does_not_hold_up_its_deletion():
    world = World(1, windows=[{"start": "08:00", "end": "09:00", "minOn": 0}]).run(200)
    world.spec["timeZone"] = "Mars/Olympus"
    assert world.run(4).status.condition("Stalled").reason == "UnknownTimeZone"
    delete(world)
    assert world.run(20).boxes["n1"].is_on


def test_an_order_that_is_withdrawn_is_not_carried_out():
    world = World(1, idleAfter="1h").run(4)
    world.order("n1", power="Off")
    world.until("n1", "Idle", "Settling")
    world.order("n1", power="Auto")
    assert world.run(100).boxes["n1"].commands == []
    assert not world["n1"].holds("OrderRefused")


def test_an_order_to_stop_does_not_wait_for_the_grace_of_an_order_to_start():
    world = World(1, idleAfter="1h").run(4)
    world.order("n1", once={"action": "PowerOn"})
    world.run(4).order("n1", power="Off")
    world.until("n1", "Off", limit=40)


def test_a_start_that_a_crash_has_put_off_heeds_what_was_ordered_meanwhile():
    world = World(1).run(200)
    world.pending = [pod("work")]
    world.until("n1", "PoweringOn", "Ordered")
    world.crash()
    world.order("n1", enabled=False)
    assert (world.run(100)["n1"].state, world.boxes["n1"].commands) == ("Off", ["soft"])


def test_a_machine_that_is_started_by_hand_is_used_although_its_bmc_is_dead():
    world = World(1, attempts=1).run(200)
    box = world.boxes["n1"]
    box.ignores, world.pending = {"on"}, [pod("work")]
    world.until("n1", "OffError")
    box.bmc_error = Reason("Unreachable", "no answer")
    world.order("n1", once={"action": "Reset"})
    world.until("n1", "Unknown")
    box.is_on = True
    world.until("n1", "Used", limit=60)


def test_a_second_release_tries_a_machine_that_the_first_gave_up():
    world = World(1, attempts=1).run(200)
    box = world.boxes["n1"]
    box.ignores = {"on"}
    world.meta.annotations = {RELEASE_ANNOTATION: format_time(world.now + 900)}
    assert world.run(320).status.condition("Released").reason == "LeftBehind"
    box.ignores = set()
    world.meta.annotations = {RELEASE_ANNOTATION: format_time(world.now + 900)}
    assert not world.run(2).status.holds("Released")
    assert (world.run(60).status.condition("Released").reason, box.is_on) == ("Released", True)
