"""The checks that a machine's BMC is its own, and that its Secret may be sent there.

A wrong address must not stop another machine. So each poll asks the BMC for its system UUID and
serial number, and `mismatch` compares them with the Nodes and with the last wake that worked. A
machine with a mismatch is woken, but never stopped. What cannot be compared is taken as right.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from uuid import UUID

from kubepace.api.powernode import PowerNodeStatus, WokenIdentity
from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.plugins import Identity
from kubepace.powerpool.policy.machine import ManagedMachine
from kubepace.powerpool.policy.snapshot import PoolMembership

INHERITED = "InheritedSecret"
_KEPT = Reason("BeforeMarks", "Its entry is from before Secrets had to be marked for BMCs")
_ENDED = Reason("MarkRequired", "Its Secret is used only while it is marked for BMCs")

_MAX_SERIAL = 64
# Firmware reports these where nobody has set a value.
_BLANK_UUIDS = ("0" * 32, "f" * 32, "03000200040005000006000700080009")
_BLANK_SERIALS = {"none", "n/a", "na", "unknown", "not specified", "default string"}
_BLANK_SERIALS |= {"to be filled by o.e.m.", "system serial number"}


@lru_cache(maxsize=2**14)
def uuid_key(text: str | None) -> bytes | None:
    """Returns what two UUIDs are compared by, or None for one that names no machine.

    The key is the same in every byte order: RFC 4122's, SMBIOS's, and IPMI's, which is the reverse.
    """
    try:
        forms = {UUID((text or "").strip()).bytes}
    except ValueError:
        return None
    for _ in range(4):
        forms |= {other for each in forms for other in (each[::-1], UUID(bytes=each).bytes_le)}
    return None if any(each.hex() in _BLANK_UUIDS for each in forms) else min(forms)


def clean_identity(uuid: object, serial: object) -> Identity:
    """Returns an identity without the parts that are malformed or placeholders."""
    uuid = str(UUID(uuid.strip())) if isinstance(uuid, str) and uuid_key(uuid) else None
    number = serial.strip("\0 \t\r\n")[:_MAX_SERIAL] if isinstance(serial, str) else ""
    is_set = number.isprintable() and number.strip("0. ") and number.lower() not in _BLANK_SERIALS
    return Identity(uuid, number.upper() if is_set else None)


def mismatch(
    name: str,
    bmc: Identity,
    node_uuid: str | None,
    woken: WokenIdentity | None,
    nodes_by_uuid: Mapping[bytes, str],
) -> Reason | None:
    """Returns why the BMC seems to be another machine's.

    The last wake outranks the Node, since some BMCs have a UUID that their host never sees.
    """
    theirs, ours = uuid_key(bmc.uuid), uuid_key(node_uuid)
    if theirs and theirs == ours:
        return None
    # Two machines whose addresses are swapped can be woken together, and so seem to be right.
    if theirs and (owner := nodes_by_uuid.get(theirs, name)) != name:
        return Reason("Mismatch", f"its BMC has the system UUID of the Node {owner}")
    if woken and (not ours or uuid_key(woken.node_uuid) in (None, ours)):
        if theirs and woken.uuid:
            is_same = theirs == uuid_key(woken.uuid)
            return None if is_same else _changed("system UUID", bmc.uuid, woken.uuid)
        if bmc.serial and woken.serial:
            is_same = bmc.serial == woken.serial
            return None if is_same else _changed("serial number", bmc.serial, woken.serial)
    if theirs and ours:
        message = f"its BMC has the system UUID {bmc.uuid}, but its Node has {node_uuid}"
        return Reason("Mismatch", message)
    return None


def _changed(what: str, now: str | None, then: str) -> Reason:
    return Reason("Mismatch", f"its BMC has the {what} {now}, but had {then} at the last wake")


def power_address(machine: MachineSpec) -> str | None:
    """Returns the address that the machine's power commands go to, in one spelling."""
    if bmc := machine.ipmi or machine.redfish:
        return bmc.address.lower().removeprefix("https://").removesuffix(":623").rstrip("/")
    if machine.wake_on_lan:
        return machine.wake_on_lan.mac.lower().replace("-", ":")
    command = machine.command
    return f"{command.connection} {command.address or machine.name}" if command else None


def shared_addresses(
    machines: Iterable[MachineSpec], other_pools: Iterable[PoolMembership]
) -> dict[str, str]:
    """Pairs the machines that have one address, as an entry that was copied and not edited has."""
    first = {address: node for pool in other_pools for address, node in pool.addresses}
    pairs: dict[str, str] = {}
    for machine in machines:
        address = power_address(machine)
        if address and (other := first.setdefault(address, machine.name)) != machine.name:
            pairs |= {machine.name: other, other: machine.name}
    return pairs


def inherits_secret(previous: PowerNodeStatus, entry: MachineSpec) -> bool:
    """Tells whether a machine may be polled and woken with a Secret that is not marked for BMCs.

    Only the entry that an earlier release stored in the PowerNode may, since its address has had
    the Secret already. Such a PowerNode lacks the condition `InheritedSecret`. A new field would
    not do: a CRD that has not been upgraded would drop it, and make every machine look old.
    """
    was_refused = previous.condition(INHERITED) is not None and not previous.holds(INHERITED)
    old = previous.machine
    if was_refused or old is None or not _names_a_secret(entry):
        return False
    return (old.ipmi, old.redfish, old.plugin) == (entry.ipmi, entry.redfish, entry.plugin)


def update_inherited_secret(machine: ManagedMachine, previous: PowerNodeStatus) -> None:
    """Ends the right for good once the Secret is marked, so that removing the mark withdraws it."""
    if not _names_a_secret(machine.entry):
        machine.status.drop_condition(INHERITED)
        return
    reading = machine.seen.reading
    is_marked = reading.at is not None and not reading.unmarked_secret
    holds = inherits_secret(previous, machine.entry) and not is_marked
    machine.status.set_condition(INHERITED, holds, _KEPT if holds else _ENDED, machine.now)


def _names_a_secret(entry: MachineSpec) -> bool:
    return bool(entry.ipmi or entry.redfish or (entry.plugin and entry.plugin.secret_name))
