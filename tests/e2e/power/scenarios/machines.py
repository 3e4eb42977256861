"""Machines that do not do as they are told, and what hooks and checks hear of it."""

from kubepace.api.powerpool import HookEvent
from tests.e2e.power.bay import NEVER
from tests.e2e.power.switchboard import CONNECTION

ALL_HOOKS = {event.value: CONNECTION for event in HookEvent}


def ignores_the_soft_stop(bay, node):
    bay.chassis[node].ignores.add("soft")
    bay.create_pool(timeouts={"powerOff": "5s"}, attempts=1, hooks=ALL_HOOKS)
    failing = bay.wait_condition("powerpools", bay.name, "MachinesFailing", "WouldNotStop")
    assert node in failing["message"]
    assert "spec.allowHardOff is not set" in failing["message"]
    bay.wait_state(node, "OnError")
    bay.wait_condition("powernodes", node, "Stalled")
    bay.wait_call(node, "onError")
    bay.wait_unfenced(node)
    assert bay.commands(node) == ["soft"]


def is_cut_where_that_is_allowed(bay, node):
    bay.chassis[node].ignores.add("soft")
    bay.create_pool(timeouts={"powerOff": "5s"}, allowHardOff=True)
    bay.wait_asleep(node)
    assert bay.commands(node) == ["soft", "off"]
    assert "Cutting" in bay.reasons(node)


def will_not_start(bay, first, second):
    bay.create_pool(attempts=1)
    for node in first, second:
        bay.admit(node)
        bay.chassis[node].ignores.add("on")
    bay.wait_asleep(first, second)
    bay.start_pod("work", nodeSelector={bay.name: "yes"})

    def tried():
        return [node for node, chassis in bay.chassis.items() if "on" in chassis.commands]

    [broken] = bay.wait(tried, "a machine to be switched on")
    [sound] = {first, second} - {broken}
    bay.chassis[sound].ignores.clear()
    bay.wait_state(broken, "PoweringOn", step="Sent")
    # The limit is short for this start alone, so that a slow boot of the other is no failure.
    timeouts = {"powerOn": "1s", "recovery": NEVER}
    with bay.board.holding(sound, "prePowerOn"):
        bay.edit_pool(timeouts=timeouts, hooks={"prePowerOn": CONNECTION})
        bay.wait_state(broken, "OffError")
        bay.edit_pool(timeouts={"powerOn": NEVER})
    assert bay.wait_running("work")["spec"]["nodeName"] == sound
    failing = bay.wait_condition("powerpools", bay.name, "MachinesFailing", "WouldNotStart")
    assert broken in failing["message"]
    bay.wait_condition("powernodes", broken, "Stalled")

    bay.chassis[broken].ignores.clear()
    bay.order(broken, "Reset")
    bay.wait_condition("powerpools", bay.name, "MachinesFailing", truth="False")
    bay.prove_usable(broken)
    assert bay.reasons(broken)[-4:] == ["WouldNotStart", "Reset", "PoweringOn", "PoweredOn"]


def switched_behind_its_back(bay, node):
    bay.create_pool(idleAfter=NEVER, hooks=ALL_HOOKS)
    bay.wait_state(node, "Idle")
    bay.cluster.power_off(node)
    assert not bay.wait_state(node, "Off").get("stoppedByPool")
    bay.wait_call(node, "unexpectedPowerOff")
    bay.cluster.power_on(node)
    bay.wait_call(node, "unexpectedPowerOn")
    bay.wait_state(node, "Idle")
    assert [each for each in bay.reasons(node) if each.startswith("Unexpected")] == [
        "UnexpectedPowerOff",
        "UnexpectedPowerOn",
    ]
    bay.prove_usable(node)
    assert bay.commands(node) == []


def vetoed_by_the_check(bay, node):
    bay.board.failing.add((node, "check"))
    bay.create_pool(check={"connection": CONNECTION}, hooks=ALL_HOOKS)
    veto = bay.wait_decision(node, "StopCalledOff")["message"]
    assert "vetoed" in veto
    assert "503" in veto
    bay.wait_unfenced(node)
    assert bay.commands(node) == []
    assert not bay.board.calls(node=node, kind="prePowerOff")

    bay.board.failing.remove((node, "check"))
    bay.wait_asleep(node)


def hooks_arrive_in_order(bay, node):
    bay.create_pool(check={"connection": CONNECTION}, hooks=ALL_HOOKS)
    bay.wait_call(node, "poweredOff")
    bay.edit_pool(idleAfter=NEVER)
    bay.prove_usable(node)
    bay.wait_call(node, "used")
    calls = bay.board.calls(node=node)
    stop = ["idle", "check", "prePowerOff", "check", "postPowerOff", "poweredOff"]
    start = ["prePowerOn", "postPowerOn", "poweredOn", "idle", "used"]
    assert [call["kind"] for call in calls] == stop + start
    assert {call["pool"] for call in calls} == {bay.name}
    assert [call["ok"] for call in calls if "ok" in call] == ["1", "1"]
