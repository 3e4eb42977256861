"""A pod is bound to a machine after the decision to stop it."""

from tests.e2e.power.bay import NEVER
from tests.e2e.power.switchboard import CONNECTION


def _survives(bay, node):
    """Returns why the stop was called off."""
    why = bay.wait_decision(node, "StopCalledOff")["message"]
    assert f"pod {bay.space.name}/late is on it" in why
    bay.wait_running("late")
    bay.wait_state(node, "Used")
    bay.wait_unfenced(node)
    assert bay.commands(node) == []
    return why


def bound_while_it_settles(bay, node):
    bay.create_pool(timeouts={"settle": NEVER})
    bay.wait_state(node, "Idle", step="Settling")
    bay.start_pod("late", nodeName=node)
    bay.edit_pool(timeouts={"settle": "2s"})
    _survives(bay, node)


def bound_while_the_hook_runs(bay, node):
    with bay.board.holding(node, "prePowerOff"):
        bay.create_pool(hooks={"prePowerOff": CONNECTION})
        bay.wait_call(node, "prePowerOff")
        bay.start_pod("late", nodeName=node)
    _survives(bay, node)


def bound_just_before_the_command(bay, node):
    with bay.board.holding(node, "status"):
        bay.create_pool(nodes=[bay.by_web_hook(node)])
        bay.wait_call(node, "status")
        bay.wait_state(node, "PoweringOff", step="Ordered")
        bay.start_pod("late", nodeName=node)
    # These are the words of the fresh read, and not those of a decision from the watch.
    assert "the pod" in _survives(bay, node)


def bound_after_the_command(bay, node):
    bay.chassis[node].ignores.add("soft")
    bay.create_pool(nodes=[bay.by_web_hook(node)])
    bay.wait_state(node, "PoweringOff", step="Sent")
    # The machine goes off only now, and the pod is bound before the pool can see that.
    with bay.board.holding(node, "poll"):
        bay.cluster.power_off(node)
        bay.start_pod("late", nodeName=node)
    bay.wait_running("late")
    bay.wait_state(node, "Used")
    bay.wait_unfenced(node)
    assert f"{bay.space.name}/late" in bay.wait_decision(node, "PoweringOn")["message"]
    assert bay.commands(node) == ["soft", "on"]
