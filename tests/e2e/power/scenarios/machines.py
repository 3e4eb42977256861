"""Machines that do not do as they are told, and what hooks and checks hear of it."""

from kubepace.api.powerpool import HookEvent
from tests.e2e.power.scenario_rack import NEVER
from tests.e2e.power.switchboard import CONNECTION

ALL_HOOKS = {event.value: CONNECTION for event in HookEvent}


def ignores_the_soft_stop(rack, node):
    rack.chassis[node].ignores.add("soft")
    rack.create_pool(timeouts={"powerOff": "5s"}, attempts=1, hooks=ALL_HOOKS)
    failing = rack.wait_condition("powerpools", rack.name, "MachinesFailing", "WouldNotStop")
    assert node in failing["message"]
    assert "spec.allowHardOff is not set" in failing["message"]
    rack.wait_state(node, "OnError")
    rack.wait_condition("powernodes", node, "Stalled")
    rack.wait_call(node, "onError")
    rack.wait_untainted(node)
    assert rack.commands(node) == ["soft"]


def is_cut_where_that_is_allowed(rack, node):
    rack.chassis[node].ignores.add("soft")
    rack.create_pool(timeouts={"powerOff": "5s"}, allowHardOff=True)
    rack.wait_asleep(node)
    assert rack.commands(node) == ["soft", "off"]
    assert "Cutting" in rack.reasons(node)


def will_not_start(rack, first, second):
    rack.create_pool(attempts=1)
    for node in first, second:
        rack.admit(node)
        rack.chassis[node].ignores.add("on")
    rack.wait_asleep(first, second)
    rack.start_pod("work", nodeSelector={rack.name: "yes"})

    def tried():
        return [node for node, chassis in rack.chassis.items() if "on" in chassis.commands]

    [broken] = rack.wait(tried, "a machine to be switched on")
    [sound] = {first, second} - {broken}
    rack.chassis[sound].ignores.clear()
    rack.wait_state(broken, "PoweringOn", step="Sent")
    # The limit is short for this start alone, so that a slow boot of the other is no failure.
    timeouts = {"powerOn": "1s", "recovery": NEVER}
    with rack.board.holding(sound, "prePowerOn"):
        rack.edit_pool(timeouts=timeouts, hooks={"prePowerOn": CONNECTION})
        rack.wait_state(broken, "OffError")
        rack.edit_pool(timeouts={"powerOn": NEVER})
    assert rack.wait_running("work")["spec"]["nodeName"] == sound
    failing = rack.wait_condition("powerpools", rack.name, "MachinesFailing", "WouldNotStart")
    assert broken in failing["message"]
    rack.wait_condition("powernodes", broken, "Stalled")

    rack.chassis[broken].ignores.clear()
    rack.order(broken, "Reset")
    rack.wait_condition("powerpools", rack.name, "MachinesFailing", truth="False")
    rack.prove_usable(broken)
    assert rack.reasons(broken)[-4:] == ["WouldNotStart", "Reset", "PoweringOn", "PoweredOn"]


def switched_behind_its_back(rack, node):
    rack.create_pool(idleAfter=NEVER, hooks=ALL_HOOKS)
    rack.wait_state(node, "Idle")
    rack.cluster.power_off(node)
    assert not rack.wait_state(node, "Off").get("stoppedByPool")
    rack.wait_call(node, "unexpectedPowerOff")
    rack.cluster.power_on(node)
    rack.wait_call(node, "unexpectedPowerOn")
    rack.wait_state(node, "Idle")
    assert [each for each in rack.reasons(node) if each.startswith("Unexpected")] == [
        "UnexpectedPowerOff",
        "UnexpectedPowerOn",
    ]
    rack.prove_usable(node)
    assert rack.commands(node) == []


def vetoed_by_the_check(rack, node):
    rack.board.failing.add((node, "check"))
    rack.create_pool(check={"connection": CONNECTION}, hooks=ALL_HOOKS)
    veto = rack.wait_decision(node, "StopCalledOff")["message"]
    assert "vetoed" in veto
    assert "503" in veto
    rack.wait_untainted(node)
    assert rack.commands(node) == []
    assert not rack.board.calls(node=node, kind="prePowerOff")

    rack.board.failing.remove((node, "check"))
    rack.wait_asleep(node)


def hooks_arrive_in_order(rack, node):
    rack.create_pool(check={"connection": CONNECTION}, hooks=ALL_HOOKS)
    rack.wait_call(node, "poweredOff")
    rack.edit_pool(idleAfter=NEVER)
    rack.prove_usable(node)
    rack.wait_call(node, "used")
    calls = rack.board.calls(node=node)
    stop = ["idle", "check", "prePowerOff", "check", "postPowerOff", "poweredOff"]
    start = ["prePowerOn", "postPowerOn", "poweredOn", "idle", "used"]
    assert [call["kind"] for call in calls] == stop + start
    assert {call["pool"] for call in calls} == {rack.name}
    assert [call["ok"] for call in calls if "ok" in call] == ["1", "1"]
