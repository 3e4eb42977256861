"""MERGED: What forbids stopping or starting a machine, whoever asks for it.

Lets a machine from before Secrets had to be marked go on using its own, so that it still wakes.

The right belongs to the entry that an earlier release stored in the PowerNode, and so to an address
that has had the Secret already. Every PowerNode that is written now says whether it has that right,
and one that says nothing is an earlier release's. That is kept in a condition, since a CRD that has
not been upgraded would drop a new field, and so make every machine look old.
"""

from kubepace.api.powernode import Power, PowerNodeStatus
from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.machine import ManagedMachine


def against_stopping(track: ManagedMachine, *, draining: bool = False) -> Reason | None:
    if lasting := protection(track) or track.mistake:
        return lasting
    if track.blind_spot:
        return Reason("Blind", f"the view of the cluster is in doubt: {track.blind_spot}")
    if track.booked_for:
        return Reason("Booked", f"it is booked for CapacityRequest {track.booked_for}")
    for pod in track.seen.work:
        if not draining:
            return Reason("Busy", f"pod {pod.name} is on it")
        if pod.pinned and not pod.is_terminating:
            return Reason("Busy", f"pod {pod.name} may not be evicted: {pod.pinned}")
    return None


def protection(track: ManagedMachine) -> Reason | None:
    """What holds however idle the machine is."""
    node = track.seen.node
    if node is None:
        return Reason("NoNode", "it has no Node in the cluster")
    if node.protection:
        return node.protection
    if node.is_cordoned:
        return Reason("Cordoned", "somebody has cordoned it")
    if track.is_sender:
        return Reason("Sender", "it sends the packets that wake other machines")
    if track.rival:
        return Reason("Contested", f"pool {track.rival} lists it too")
    if failure := against_starting(track):
        return Reason(failure.reason, f"it might not be woken again: {failure.message}")
    if doubt := track.mismatch or track.seen.reading.unmarked:
        return doubt
    if track.status.power is Power.OFF:
        return Reason("Mismatch", "its BMC says that it is off already")
    return None


def against_starting(track: ManagedMachine) -> Reason | None:
    if track.twin:
        return Reason("SharedBmc", f"it is switched at the same address as {track.twin}")
    return track.seen.reading.error


def against_orders_to_stop(track: ManagedMachine) -> Reason | None:
    if track.is_releasing:
        return Reason("Releasing", "the pool is letting it go")
    return Reason("HeldOn", "it is ordered to stay on") if track.orders.power is Power.ON else None


def against_automation(track: ManagedMachine) -> Reason | None:
    """What forbids a stop that nobody has ordered."""
    disabled = None if track.orders.enabled else Reason("Disabled", "it is disabled")
    return against_orders_to_stop(track) or disabled


def against_acting(track: ManagedMachine) -> Reason | None:
    if track.pool.suspend:
        return Reason("Suspended", "the pool is suspended")
    return None if track.pool.may_act else Reason("Recommending", "the pool only recommends")


INHERITED = "InheritedSecret"
_KEPT = Reason("BeforeMarks", "Its entry is from before Secrets had to be marked for BMCs")
_ENDED = Reason("MarkRequired", "Its Secret is used only while it is marked for BMCs")


def inherits_secret(stored: PowerNodeStatus, machine: MachineSpec) -> bool:
    was_refused = stored.condition(INHERITED) is not None and not stored.holds(INHERITED)
    if was_refused or stored.machine is None or not _names_a_secret(machine):
        return False
    return _entries(stored.machine) == _entries(machine)


def note_inheritance(track: ManagedMachine, stored: PowerNodeStatus) -> None:
    """It ends for good once the Secret is seen marked, so that removing the mark withdraws it."""
    if not _names_a_secret(track.machine):
        track.status.drop_condition(INHERITED)
        return
    reading = track.seen.reading
    is_marked = reading.at is not None and not reading.unmarked
    holds = inherits_secret(stored, track.machine) and not is_marked
    track.status.set_condition(INHERITED, holds, _KEPT if holds else _ENDED, track.now)


def _names_a_secret(machine: MachineSpec) -> bool:
    return bool(machine.ipmi or machine.redfish or (machine.plugin and machine.plugin.secret_name))


def _entries(machine: MachineSpec) -> tuple[object, ...]:
    return machine.ipmi, machine.redfish, machine.plugin
