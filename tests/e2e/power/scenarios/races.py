"""A pod is bound to a machine after the decision to stop it."""

from tests.e2e.power.scenario_rack import NEVER
from tests.e2e.power.switchboard import CONNECTION


def _survives(rack, node):
    """Returns why the stop was called off."""
    why = rack.wait_decision(node, "StopCalledOff")["message"]
    assert f"pod {rack.space.name}/late is on it" in why
    rack.wait_running("late")
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    assert rack.commands(node) == []
    return why


def bound_while_it_settles(rack, node):
    rack.create_pool(timeouts={"settle": NEVER})
    rack.wait_state(node, "Idle", step="Settling")
    rack.start_pod("late", nodeName=node)
    rack.edit_pool(timeouts={"settle": "2s"})
    _survives(rack, node)


def bound_while_the_hook_runs(rack, node):
    with rack.board.holding(node, "prePowerOff"):
        rack.create_pool(hooks={"prePowerOff": CONNECTION})
        rack.wait_call(node, "prePowerOff")
        rack.start_pod("late", nodeName=node)
    _survives(rack, node)


def bound_just_before_the_command(rack, node):
    with rack.board.holding(node, "status"):
        rack.create_pool(nodes=[rack.by_web_hook(node)])
        rack.wait_call(node, "status")
        rack.wait_state(node, "PoweringOff", step="Ordered")
        rack.start_pod("late", nodeName=node)
    # These are the words of the fresh read, and not those of a decision from the watch.
    assert "the pod" in _survives(rack, node)


def bound_after_the_command(rack, node):
    rack.chassis[node].ignores.add("soft")
    rack.create_pool(nodes=[rack.by_web_hook(node)])
    rack.wait_state(node, "PoweringOff", step="Sent")
    # The machine goes off only now, and the pod is bound before the pool can see that.
    with rack.board.holding(node, "poll"):
        rack.cluster.power_off(node)
        rack.start_pod("late", nodeName=node)
    rack.wait_running("late")
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    assert f"{rack.space.name}/late" in rack.wait_decision(node, "PoweringOn")["message"]
    assert rack.commands(node) == ["soft", "on"]
