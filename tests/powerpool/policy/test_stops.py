"""When a machine is stopped, and what prevents that."""

import pytest

from kubepace.api.resource import Reason
from kubepace.powerpool.policy.snapshot import ActionStatus, OwnTaints, PoolMembership
from kubepace.scheduling.fit import PodRole
from tests.support.power_world import ALL_HOOKS, START, World, pod


def test_by_default_it_stops_within_a_minute_of_the_idle_time():
    world = World(1, idleAfter="10m", hooks=ALL_HOOKS)
    world.boxes["n1"].pods = [pod("agent", role=PodRole.DAEMON), pod("static", role=PodRole.MIRROR)]
    assert 600 < world.until("n1", "Off") < 660
    assert world.boxes["n1"].commands == ["soft"]
    assert world.run(10).hooks("n1") == ["idle", "postPowerOff", "poweredOff"]


def test_the_taint_stands_for_the_settle_time_before_anything_is_sent():
    world = World(1, timeouts={"settle": "30s"})
    world.until("n1", "Idle", "Tainting")
    assert world.boxes["n1"].view.own_taints.power_off
    assert world.until("n1", "PoweringOff") >= 30


def test_its_history_holds_the_states_before_the_present_one_up_to_a_bound():
    world = World(1)
    for _ in range(30):
        world.run(2).boxes["n1"].pods = [pod("brief")]
        world.run(2).boxes["n1"].pods = []
    world.until("n1", "Off")
    history = world["n1"].history
    assert len(history) == 48
    assert [each.state for each in history[-3:]] == ["Used", "Idle", "PoweringOff"]
    assert [each.since for each in history] == sorted(each.since for each in history)


def test_work_restarts_the_idle_time():
    world = World(1).run(50)
    world.boxes["n1"].pods = [pod("brief")]
    world.run(2).boxes["n1"].pods = []
    assert world.until("n1", "Idle", "Tainting") >= 60


@pytest.mark.parametrize(
    ("state", "step"),
    [("Idle", "Tainting"), ("Idle", "Settling"), ("Idle", "Checking"), ("PoweringOff", "Ordered")],
)
def test_a_pod_that_slips_in_calls_it_off(state, step):
    world = World(1)
    world.until("n1", state, step)
    box = world.boxes["n1"]
    box.pods = [pod("late")]
    world.run(600)
    assert (world["n1"].state, box.commands, box.view.own_taints.power_off) == ("Used", [], False)
    assert world.reasons("n1") == ["Stopping", "StopCalledOff"]


@pytest.mark.parametrize(("delay", "commands"), [(4, ["soft"]), (20, [])])
def test_an_answer_of_the_check_that_is_stored_late_is_not_relied_on(delay, commands):
    world = World(1, check={"connection": "chat"})
    world.until("n1", "Idle", "Checking")
    world.stall(delay)
    world.veto = "a backup has begun"
    assert world.run(60).boxes["n1"].commands == commands


def test_a_failure_to_taint_ends_once_the_taint_is_no_longer_wanted():
    world = World(1)
    world.until("n1", "Idle", "Tainting")
    world.change_node("n1", own_taints=OwnTaints())
    world["n1"].set_trouble("TaintFailed", Reason("TaintFailed", "refused"), "", world.now)
    assert world.run(2).status.holds("MachinesFailing")
    world.change_node("n1", own_taints=OwnTaints())
    world.boxes["n1"].pods = [pod("late")]
    assert not world.run(2).status.holds("MachinesFailing")


def test_a_pod_that_is_bound_after_the_command_wakes_it():
    world = World(1)
    world.until("n1", "PoweringOff", "Sent")
    world.boxes["n1"].pods = [pod("late")]
    world.until("n1", "Used")
    assert world.boxes["n1"].commands == ["soft", "on"]


def test_it_is_listed_as_shutting_down_from_before_the_command_until_it_is_off():
    world = World(1)
    world.until("n1", "Idle", "Settling")
    assert world.status.shutting_down is None
    world.until("n1", "PoweringOff", "Ordered")
    assert world.boxes["n1"].commands == []
    while world["n1"].state != "Off":
        assert world.status.shutting_down == ["n1"]
        world.tick()
    assert world.status.shutting_down is None


@pytest.mark.parametrize("hangs", [False, True])
@pytest.mark.parametrize("step", ["Sent", "CutOrdered"])
def test_a_pod_that_lands_during_a_shutdown_cancels_the_cut(step, hangs):
    world = World(1, allowHardOff=True)
    box = world.boxes["n1"]
    box.ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    box.up_at = float("inf") if hangs else 0
    world.until("n1", "PoweringOff", step)
    box.pods = [pod("late")]
    assert (world.run(900).boxes["n1"].commands, world.status.shutting_down) == (["soft"], None)


def protect(world):
    world.change_node("n1", protection=Reason("ControlPlane", "it is a control-plane node"))


GUARDS = {
    "ControlPlane": protect,
    "Cordoned": lambda world: world.change_node("n1", is_cordoned=True),
    "Blind": lambda world: setattr(world, "stale_reason", "cannot watch pods"),
    "Busy": lambda world: world.boxes["n1"].pods.append(pod("last", is_terminating=True)),
    "Unreachable": lambda world: setattr(world.boxes["n1"], "bmc_error", Reason("Unreachable", "")),
    "Contested": lambda world: setattr(
        world, "other_pools", (PoolMembership("b", START + 1, frozenset(["n1"])),)
    ),
    "Sender": lambda world: setattr(
        world, "other_pools", (PoolMembership("b", START, frozenset(), frozenset(["n1"])),)
    ),
    "Suspended": lambda world: world.spec.update(suspend=True),
    "Recommending": lambda world: world.spec.update(mode="Recommend"),
}


@pytest.mark.parametrize("reason", GUARDS)
@pytest.mark.parametrize("when", ["before", "settling"])
def test_it_is_never_stopped_against_a_rule_not_even_by_order(reason, when):
    world = World(1).run(10)
    if when == "settling":
        world.until("n1", "Idle", "Settling")
    GUARDS[reason](world)
    world.run(600).order("n1", power="Off")
    world.run(600)
    assert world.boxes["n1"].commands == []
    assert not world.boxes["n1"].view.own_taints.power_off
    refusal = world["n1"].condition("OrderRefused")
    assert (refusal.status, refusal.reason) == ("True", reason)


def test_a_veto_holds_for_another_idle_time():
    world = World(1)
    world.veto = "Slurm has a job there"
    world.run(100)
    assert "Slurm has a job there" in world["n1"].decisions[-1].message
    assert not world.boxes["n1"].view.own_taints.power_off
    world.veto = None
    assert world.until("n1", "Idle", "Tainting") > 20
    world.until("n1", "Off")


def test_a_connection_that_does_not_exist_stalls_the_stops_but_not_the_wakes():
    world = World(2)
    world.boxes["n1"].pods = [pod("a", 4000)]
    world.until("n2", "Off")
    world.spec_error, world.pending = Reason("NoSuchConnection", "no such"), [pod("b")]
    world.until("n2", "Used")
    world.boxes["n1"].pods = []
    assert world.run(300)["n1"].state == "Idle"
    assert world.status.holds("Stalled")


def test_only_so_many_stop_at_a_time():
    world, most = World(7, maxStopping=2), 0
    for _ in range(200):
        world.tick()
        most = max(most, sum(bool(world[name].step) for name in world.boxes))
    assert (most, world.status.states.off) == (2, 7)


def test_an_ignored_stop_is_tried_three_times_and_never_forced():
    world = World(1, hooks=ALL_HOOKS)
    box = world.boxes["n1"]
    box.ignores = {"soft"}
    world.run(3000)
    assert (world["n1"].state, box.commands) == ("OnError", ["soft"] * 3)
    assert world["n1"].holds("Stalled")
    assert not box.view.own_taints.power_off
    assert "n1 would not stop" in world.status.condition("MachinesFailing").message
    errors = [call.details["failures"] for call in world.calls if call.event == "onError"]
    assert errors == ["1", "2", "3"]
    box.ignores = set()
    world.order("n1", once={"action": "Reset"})
    world.until("n1", "Off")


def test_power_is_cut_only_after_the_time_out():
    world = World(1, allowHardOff=True)
    world.boxes["n1"].ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    assert world.until("n1", "Off") >= 300
    assert world.boxes["n1"].commands == ["soft", "off"]


@pytest.mark.parametrize("reason", ["Busy", "Cordoned", "Blind", "Suspended", "veto"])
def test_the_rules_hold_for_a_cut_too(reason):
    world = World(1, allowHardOff=True)
    world.boxes["n1"].ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    GUARDS.get(reason, lambda _: setattr(world, "veto", "no"))(world)
    assert world.run(900).boxes["n1"].commands == ["soft"]


def test_a_command_that_fails_as_the_machine_hangs_up_keeps_pods_away():
    world = World(1)
    box = world.boxes["n1"]
    box.fails_with = ActionStatus.IN_DOUBT
    world.until("n1", "OnError")
    assert box.view.own_taints.power_off
    world.until("n1", "Off", limit=20)
    assert (world["n1"].stop_failures, world["n1"].stopped_by_pool) == (0, True)


def test_a_taint_left_by_a_crash_is_cleared_in_and_outside_the_pool():
    world = World(2, idleAfter="1h", pack=False)
    del world.spec["nodes"][1]
    for name in world.boxes:
        world.change_node(name, own_taints=OwnTaints(power_off=True, idle=True))
    assert [box.view.own_taints for box in world.run(4).boxes.values()] == [
        OwnTaints(),
        OwnTaints(),
    ]


def test_a_drain_moves_the_work_and_then_stops_the_machine():
    world = World(2, drain={})
    world.boxes["n1"].pods, world.boxes["n2"].pods = [pod("big", 3000)], [pod("small", 500)]
    assert world.until("n2", "Off") < 120
    assert [each.uid for each in world.boxes["n1"].pods] == ["big", "small"]


def test_a_drain_is_called_off_by_a_pod_that_may_not_be_evicted():
    world = World(2, drain={})
    world.boxes["n1"].pods, world.boxes["n2"].pods = [pod("big", 3000)], [pod("small", 500)]
    world.until("n2", "Used", "Draining")
    world.boxes["n2"].pods.append(
        pod("precious", 10, eviction_blocker="it is marked do-not-disrupt")
    )
    world.run(300)
    assert len(world.boxes["n2"].pods) == 2
    assert "do-not-disrupt" in world["n2"].decisions[-1].message


def test_recommending_says_what_it_would_do_and_touches_nothing():
    world = World(2, mode="Recommend", minOn=1, hooks=ALL_HOOKS).run(600)
    assert (world.status.would_stop, world.status.would_wake) == (1, 0)
    assert [each.reason for each in world.status.decisions] == ["Recommended"]
    assert not world.calls
    assert all(
        not box.commands and box.view.own_taints == OwnTaints() for box in world.boxes.values()
    )


def test_savings_count_only_what_the_pool_has_stopped():
    world = World(2, watts={"idle": 110, "standby": 10})
    world.boxes["n2"].is_on = False
    world.until("n1", "Off")
    before = world.status.hours_off
    world.run(1800).crash()
    world.run(1800)
    assert world.status.hours_off - before == pytest.approx(2, abs=0.04)
    assert world.status.kwh_saved == pytest.approx(0.1, abs=0.002)


def test_two_entries_with_one_bmc_are_both_left_alone():
    world = World(3)
    for index, address in enumerate(["bmc1", "BMC1:623", "bmc3"]):
        ipmi = {"address": address, "secretName": "bmc"}
        world.spec["nodes"][index] = {"name": f"n{index + 1}", "ipmi": ipmi}
    assert [box.commands for box in world.run(200).boxes.values()] == [[], [], ["soft"]]
    assert world.status.condition("DriverFailing").reason == "SharedBmc"


def test_an_address_that_another_pool_has_for_another_machine_is_not_used():
    world = World(1)
    world.other_pools = (
        PoolMembership("b", START, frozenset(["n9"]), addresses=(("bmc n1", "n9"),)),
    )
    assert world.run(200).boxes["n1"].commands == []
    assert "n9" in world.status.condition("DriverFailing").message


def test_a_machine_that_hangs_in_its_shutdown_is_cut_and_woken_for_a_pod():
    world = World(1, allowHardOff=True)
    box = world.boxes["n1"]
    box.ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    box.up_at, world.pending = float("inf"), [pod("work")]
    world.until("n1", "Used")
    assert box.commands == ["soft", "off", "on"]


def test_no_cut_follows_a_stop_of_long_ago():
    world = World(1, allowHardOff=True)
    box = world.boxes["n1"]
    box.ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    world.crash()
    world.now += 3600
    assert (world.run(10)["n1"].state, box.commands) == ("OnError", ["soft"])


def test_drained_machines_take_their_turn_to_stop():
    world, most = World(5, drain={}, maxStopping=1), 0
    for name, box in world.boxes.items():
        box.pods, box.ignores = [pod(name, 100 if name != "n1" else 2000)], {"soft"}
    for _ in range(120):
        most = max(most, world.run(2).status.states.powering_off)
    assert most == 1


def test_an_action_under_way_learns_that_its_stop_was_called_off():
    world = World(1)
    world.until("n1", "Idle", "Checking")
    world.is_slow, world.spec["suspend"] = True, True
    assert world.run(6).result.machines["n1"].abort_reason


@pytest.mark.parametrize("trouble", ["recommending", "stalled"])
def test_a_pool_that_cannot_act_does_not_rewrite_its_machines(trouble):
    world = World(1, mode="Recommend" if trouble == "recommending" else "Enforce").run(4)
    if trouble == "stalled":
        world.spec_error = Reason("NoSuchConnection", "no such")
        world.order("n1", power="Off")
    before = world.run(100)["n1"]
    assert world.run(100)["n1"] == before
