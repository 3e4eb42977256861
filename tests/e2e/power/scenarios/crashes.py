"""The operator is killed at the first `yield`, and is back after the second."""

from kubepace.api.names import IDLE_TAINT, POWER_OFF_TAINT
from tests.e2e.power.scenario_rack import NEVER
from tests.e2e.power.switchboard import CONNECTION


def is_at(rack, node, state, step=None):
    status = rack.status("powernodes", node)
    assert (status["state"], status.get("step")) == (state, step)


def sleeps_and_can_be_woken(rack, node):
    rack.wait_asleep(node)
    rack.prove_usable(node)
    assert rack.commands(node) == ["soft", "on"]


def while_it_settles(rack, node):
    rack.create_pool(timeouts={"settle": NEVER})
    rack.wait_state(node, "Idle", step="Settling")
    yield
    assert POWER_OFF_TAINT in rack.taints(node)
    rack.edit_pool(timeouts={"settle": "2s"})
    yield
    sleeps_and_can_be_woken(rack, node)


def while_it_checks(rack, node):
    with rack.board.holding(node, "check"):
        rack.create_pool(check={"connection": CONNECTION})
        rack.wait_call(node, "check")
        yield
        is_at(rack, node, "Idle", "Checking")
    rack.start_pod("late", nodeName=node)
    yield
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    rack.wait_running("late")
    assert rack.commands(node) == []


def before_the_stop_is_sent(rack, node):
    with rack.board.holding(node, "status"):
        rack.create_pool(nodes=[rack.by_web_hook(node)])
        rack.wait_call(node, "status")
        yield
        is_at(rack, node, "PoweringOff", "Ordered")
    yield
    sleeps_and_can_be_woken(rack, node)


def before_the_stop_is_answered(rack, node):
    with rack.board.holding(node, "soft"):
        rack.create_pool(nodes=[rack.by_web_hook(node)])
        rack.wait_call(node, "soft")
        yield
        is_at(rack, node, "PoweringOff", "Ordered")
    rack.wait(lambda: not rack.cluster.is_powered(node), "the machine to go off")
    yield
    sleeps_and_can_be_woken(rack, node)
    assert "StopCalledOff" not in rack.reasons(node)


def while_it_goes_off(rack, node):
    rack.chassis[node].ignores.add("soft")
    rack.create_pool()
    rack.wait_state(node, "PoweringOff", step="Sent")
    yield
    is_at(rack, node, "PoweringOff", "Sent")
    rack.cluster.power_off(node)
    yield
    sleeps_and_can_be_woken(rack, node)


def before_the_cut_is_sent(rack, node):
    """The pod that comes meanwhile must not be cut off with its machine."""
    rack.chassis[node].ignores.add("soft")
    timeouts = {"powerOff": "30s", "recovery": "1s"}
    rack.create_pool(check={"connection": CONNECTION}, allowHardOff=True, timeouts=timeouts)
    rack.wait_state(node, "PoweringOff", step="Sent")
    with rack.board.holding(node, "check"):
        rack.wait_state(node, "PoweringOff", step="CutOrdered")
        yield
    rack.start_pod("late", nodeName=node)
    yield
    assert f"{rack.space.name}/late" in rack.wait_decision(node, "WouldNotStop")["message"]
    rack.wait_running("late")
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    assert rack.commands(node) == ["soft"]


def while_it_is_off(rack, node):
    rack.create_pool()
    rack.wait_asleep(node)
    yield
    yield
    sleeps_and_can_be_woken(rack, node)


def while_its_hooks_wait(rack, node):
    events = ["idle", "postPowerOff", "poweredOff"]
    with rack.board.holding(node, "idle"):
        rack.create_pool(hooks=dict.fromkeys(events, CONNECTION))
        rack.wait_asleep(node)
        rack.wait_call(node, "idle")
        yield
    yield
    rack.wait(lambda: "pendingHooks" not in rack.status("powernodes", node), "the hooks to end")
    assert [call["kind"] for call in rack.board.calls(node=node)] == ["idle", *events]


def before_the_start_is_sent(rack, node):
    rack.create_pool(hooks={"prePowerOn": CONNECTION})
    rack.wait_asleep(node)
    with rack.board.holding(node, "prePowerOn"):
        rack.start_pod("work", only_on=node)
        rack.wait_call(node, "prePowerOn")
        yield
        is_at(rack, node, "PoweringOn", "Ordered")
    yield
    rack.wait_running("work")
    rack.wait_untainted(node)
    assert rack.commands(node) == ["soft", "on"]


def while_it_boots(rack, node):
    rack.chassis[node].ignores.add("on")
    rack.create_pool()
    rack.wait_asleep(node)
    rack.start_pod("work", only_on=node)
    rack.wait_state(node, "PoweringOn", step="Sent")
    yield
    is_at(rack, node, "PoweringOn", "Sent")
    rack.cluster.power_on(node)
    yield
    rack.wait_running("work")
    rack.wait_untainted(node)
    assert rack.commands(node) == ["soft", "on"]


def after_it_would_not_stop(rack, node):
    rack.chassis[node].ignores.add("soft")
    rack.create_pool(timeouts={"powerOff": "5s", "recovery": NEVER})
    rack.wait_state(node, "OnError")
    yield
    is_at(rack, node, "OnError")
    rack.edit_pool(timeouts={"recovery": "1s"}, idleAfter=NEVER)
    yield
    rack.prove_usable(node)
    assert rack.commands(node) == ["soft"]


def after_it_would_not_start(rack, node):
    rack.chassis[node].ignores.add("on")
    rack.create_pool(timeouts={"powerOn": "2s", "recovery": NEVER})
    rack.wait_asleep(node)
    rack.start_pod("work", only_on=node)
    rack.wait_state(node, "OffError")
    yield
    is_at(rack, node, "OffError")
    rack.chassis[node].ignores.clear()
    rack.edit_pool(timeouts={"powerOn": NEVER, "recovery": "1s"})
    yield
    rack.wait_running("work")
    rack.wait_untainted(node)
    assert rack.reasons(node)[-3:] == ["WouldNotStart", "PoweringOn", "PoweredOn"]


def while_its_pool_is_deleted(rack, node):
    rack.create_pool(hooks={"prePowerOn": CONNECTION})
    rack.wait_asleep(node)
    with rack.board.holding(node, "prePowerOn"):
        rack.api.call("DELETE", "powerpools", name=rack.name)
        rack.wait_call(node, "prePowerOn")
        yield
        assert rack.find("powerpools", rack.name)
    yield
    rack.wait(lambda: not rack.find("powerpools", rack.name), "the pool to go")
    assert rack.cluster.is_powered(node)
    assert rack.taints(node) == set()
    assert rack.find("powernodes", node) is None


def with_taints_set_by_hand(rack, node):
    """On a machine of the pool, and on node1, which no pool has."""
    rack.create_pool(idleAfter=NEVER, pack=False)
    rack.wait_state(node, "Idle")
    yield
    theirs = {"key": "example.com/theirs", "effect": "PreferNoSchedule"}
    power_off = {"key": POWER_OFF_TAINT, "effect": "NoSchedule"}
    idle = {"key": IDLE_TAINT, "effect": "PreferNoSchedule"}
    for each in node, "node1":
        rack.patch_node(each, spec={"taints": [power_off, theirs, idle]})
    yield
    rack.wait(lambda: not rack.taints(node) | rack.taints("node1"), "our taints to go")
    for each in node, "node1":
        assert rack.find("nodes", each)["spec"]["taints"] == [theirs]
    assert rack.commands(node) == []
