"""The guards that forbid stopping or starting a machine. Each returns the reason, or None."""

from kubepace.api.powernode import Power
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.machine import ManagedMachine

RELEASING = Reason("Releasing", "the pool is releasing it")
HELD_OFF = Reason("HeldOff", "its PowerNode has spec.power: Off")
DISABLED = Reason("Disabled", "it is disabled in its PowerNode")


def why_not_stop(machine: ManagedMachine, *, draining: bool = False) -> Reason | None:
    """Returns what forbids a stop or a drain, whoever asks for it."""
    if lasting := why_protected(machine) or machine.spec_error:
        return lasting
    if machine.stale_reason:
        return Reason("Blind", f"the view of the cluster may be stale: {machine.stale_reason}")
    if machine.booked_for:
        return Reason("Booked", f"it is booked for CapacityRequest {machine.booked_for}")
    for pod in machine.seen.work:
        if not draining:
            return Reason("Busy", f"{pod.title} is on it")
        if pod.eviction_blocker and not pod.is_terminating:
            return Reason("Busy", f"{pod.title} may not be evicted: {pod.eviction_blocker}")
    return None


def why_protected(machine: ManagedMachine) -> Reason | None:
    """Returns what keeps a machine on, however idle it is."""
    node = machine.seen.node
    if node is None:
        return Reason("NoNode", "it is not a node of the cluster")
    if node.protection:
        return node.protection
    if node.is_cordoned:
        return Reason("Cordoned", "somebody has cordoned it")
    if machine.is_wake_on_lan_sender:
        return Reason("Sender", "it sends the Wake-on-LAN packets for other machines")
    if machine.other_pool:
        return Reason("Contested", f"pool {machine.other_pool} lists it too")
    if failure := why_not_start(machine):
        return Reason(failure.reason, f"it might not be woken again: {failure.message}")
    if suspicion := machine.mismatch or machine.seen.reading.unmarked_secret:
        return suspicion
    if machine.status.power is Power.OFF:
        return Reason("Mismatch", "its BMC says that it is off already")
    return None


def why_not_start(machine: ManagedMachine) -> Reason | None:
    if other := machine.shares_address_with:
        return Reason("SharedBmc", f"its power commands go to the same address as those of {other}")
    return machine.seen.reading.error


def why_held_on(machine: ManagedMachine) -> Reason | None:
    """Returns a release or an order that keeps the machine on, even against an order to stop."""
    if machine.is_releasing:
        return RELEASING
    is_held = machine.orders.power is Power.ON
    return Reason("HeldOn", "its PowerNode has spec.power: On") if is_held else None


def why_not_autoscale(machine: ManagedMachine) -> Reason | None:
    """Returns what forbids a stop that nobody has ordered."""
    return why_held_on(machine) or (None if machine.orders.enabled else DISABLED)


def why_not_act(machine: ManagedMachine) -> Reason | None:
    if machine.pool.suspend:
        return Reason("Suspended", "the pool is suspended")
    return None if machine.pool.may_act else Reason("Recommending", "the pool only recommends")
