"""The operator is killed at the first `yield`, and is back after the second."""

from kubepace.api.names import IDLE_TAINT, POWER_OFF_TAINT
from tests.e2e.power.bay import NEVER
from tests.e2e.power.switchboard import CONNECTION


def _is_at(bay, node, state, step=None):
    status = bay.status("powernodes", node)
    assert (status["state"], status.get("step")) == (state, step)


def _sleeps_and_can_be_woken(bay, node):
    bay.wait_asleep(node)
    bay.prove_usable(node)
    assert bay.commands(node) == ["soft", "on"]


def while_it_settles(bay, node):
    bay.create_pool(timeouts={"settle": NEVER})
    bay.wait_state(node, "Idle", step="Settling")
    yield
    assert POWER_OFF_TAINT in bay.taints(node)
    bay.edit_pool(timeouts={"settle": "2s"})
    yield
    _sleeps_and_can_be_woken(bay, node)


def while_it_checks(bay, node):
    with bay.board.holding(node, "check"):
        bay.create_pool(check={"connection": CONNECTION})
        bay.wait_call(node, "check")
        yield
        _is_at(bay, node, "Idle", "Checking")
    bay.start_pod("late", nodeName=node)
    yield
    bay.wait_state(node, "Used")
    bay.wait_unfenced(node)
    bay.wait_running("late")
    assert bay.commands(node) == []


def before_the_stop_is_sent(bay, node):
    with bay.board.holding(node, "status"):
        bay.create_pool(nodes=[bay.by_web_hook(node)])
        bay.wait_call(node, "status")
        yield
        _is_at(bay, node, "PoweringOff", "Ordered")
    yield
    _sleeps_and_can_be_woken(bay, node)


def before_the_stop_is_answered(bay, node):
    with bay.board.holding(node, "soft"):
        bay.create_pool(nodes=[bay.by_web_hook(node)])
        bay.wait_call(node, "soft")
        yield
        _is_at(bay, node, "PoweringOff", "Ordered")
    bay.wait(lambda: not bay.cluster.is_powered(node), "the machine to go off")
    yield
    _sleeps_and_can_be_woken(bay, node)
    assert "StopCalledOff" not in bay.reasons(node)


def while_it_goes_off(bay, node):
    bay.chassis[node].ignores.add("soft")
    bay.create_pool()
    bay.wait_state(node, "PoweringOff", step="Sent")
    yield
    _is_at(bay, node, "PoweringOff", "Sent")
    bay.cluster.power_off(node)
    yield
    _sleeps_and_can_be_woken(bay, node)


def before_the_cut_is_sent(bay, node):
    """The pod that comes meanwhile must not be cut off with its machine."""
    bay.chassis[node].ignores.add("soft")
    timeouts = {"powerOff": "30s", "recovery": "1s"}
    bay.create_pool(check={"connection": CONNECTION}, allowHardOff=True, timeouts=timeouts)
    bay.wait_state(node, "PoweringOff", step="Sent")
    with bay.board.holding(node, "check"):
        bay.wait_state(node, "PoweringOff", step="CutOrdered")
        yield
    bay.start_pod("late", nodeName=node)
    yield
    assert f"{bay.space.name}/late" in bay.wait_decision(node, "WouldNotStop")["message"]
    bay.wait_running("late")
    bay.wait_state(node, "Used")
    bay.wait_unfenced(node)
    assert bay.commands(node) == ["soft"]


def while_it_is_off(bay, node):
    bay.create_pool()
    bay.wait_asleep(node)
    yield
    yield
    _sleeps_and_can_be_woken(bay, node)


def before_the_start_is_sent(bay, node):
    bay.create_pool(hooks={"prePowerOn": CONNECTION})
    bay.wait_asleep(node)
    with bay.board.holding(node, "prePowerOn"):
        bay.start_pod("work", only_on=node)
        bay.wait_call(node, "prePowerOn")
        yield
        _is_at(bay, node, "PoweringOn", "Ordered")
    yield
    bay.wait_running("work")
    bay.wait_unfenced(node)
    assert bay.commands(node) == ["soft", "on"]


def while_it_boots(bay, node):
    bay.chassis[node].ignores.add("on")
    bay.create_pool()
    bay.wait_asleep(node)
    bay.start_pod("work", only_on=node)
    bay.wait_state(node, "PoweringOn", step="Sent")
    yield
    _is_at(bay, node, "PoweringOn", "Sent")
    bay.cluster.power_on(node)
    yield
    bay.wait_running("work")
    bay.wait_unfenced(node)
    assert bay.commands(node) == ["soft", "on"]


def after_it_would_not_stop(bay, node):
    bay.chassis[node].ignores.add("soft")
    bay.create_pool(timeouts={"powerOff": "5s", "recovery": NEVER})
    bay.wait_state(node, "OnError")
    yield
    _is_at(bay, node, "OnError")
    bay.edit_pool(timeouts={"recovery": "1s"}, idleAfter=NEVER)
    yield
    bay.prove_usable(node)
    assert bay.commands(node) == ["soft"]


def after_it_would_not_start(bay, node):
    bay.chassis[node].ignores.add("on")
    bay.create_pool(timeouts={"powerOn": "2s", "recovery": NEVER})
    bay.wait_asleep(node)
    bay.start_pod("work", only_on=node)
    bay.wait_state(node, "OffError")
    yield
    _is_at(bay, node, "OffError")
    bay.chassis[node].ignores.clear()
    bay.edit_pool(timeouts={"powerOn": NEVER, "recovery": "1s"})
    yield
    bay.wait_running("work")
    bay.wait_unfenced(node)
    assert bay.reasons(node)[-3:] == ["WouldNotStart", "PoweringOn", "PoweredOn"]


def while_its_pool_is_deleted(bay, node):
    bay.create_pool(hooks={"prePowerOn": CONNECTION})
    bay.wait_asleep(node)
    with bay.board.holding(node, "prePowerOn"):
        bay.api.call("DELETE", "powerpools", name=bay.name)
        bay.wait_call(node, "prePowerOn")
        yield
        assert bay.find("powerpools", bay.name)
    yield
    bay.wait(lambda: not bay.find("powerpools", bay.name), "the pool to go")
    assert bay.cluster.is_powered(node)
    assert bay.taints(node) == set()
    assert bay.find("powernodes", node) is None


def with_taints_set_by_hand(bay, node):
    """On a machine of the pool, and on node1, which no pool has."""
    bay.create_pool(idleAfter=NEVER, pack=False)
    bay.wait_state(node, "Idle")
    yield
    theirs = {"key": "example.com/theirs", "effect": "PreferNoSchedule"}
    power_off = {"key": POWER_OFF_TAINT, "effect": "NoSchedule"}
    idle = {"key": IDLE_TAINT, "effect": "PreferNoSchedule"}
    for each in node, "node1":
        bay.patch_node(each, spec={"taints": [power_off, theirs, idle]})
    yield
    bay.wait(lambda: not bay.taints(node) | bay.taints("node1"), "our taints to go")
    for each in node, "node1":
        assert bay.find("nodes", each)["spec"]["taints"] == [theirs]
    assert bay.commands(node) == []
