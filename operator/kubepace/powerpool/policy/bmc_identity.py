"""Tells from system UUIDs and serial numbers whether a BMC is another machine's."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from uuid import UUID

from kubepace.api.powernode import WokenIdentity
from kubepace.api.resource import Reason
from kubepace.plugins import Identity

MAX_SERIAL = 64
_BLANK_SERIALS = {"none", "n/a", "na", "unknown", "not specified", "default string"}
_BLANK_SERIALS |= {"to be filled by o.e.m.", "system serial number"}


def _any_order(uuid: UUID) -> bytes:
    """The same for every byte order: RFC 4122's, SMBIOS's, and IPMI's, which is the reverse."""
    forms = {uuid.bytes}
    for _ in range(4):
        forms |= {other for each in forms for other in (each[::-1], UUID(bytes=each).bytes_le)}
    return min(forms)


# What firmware reports where nobody has set a UUID.
_BLANK_UUIDS = {
    _any_order(UUID(each)) for each in ("0" * 32, "f" * 32, "03000200040005000006000700080009")
}


@lru_cache(maxsize=2**14)
def uuid_key(text: str | None) -> bytes | None:
    """What two UUIDs are compared by. None for one that names no machine."""
    try:
        key = _any_order(UUID((text or "").strip()))
    except ValueError:
        return None
    return None if key in _BLANK_UUIDS else key


def usable(uuid: object, serial: object) -> Identity:
    """Without the parts that are malformed or placeholders."""
    uuid = str(UUID(uuid.strip())) if isinstance(uuid, str) and uuid_key(uuid) else None
    number = serial.strip("\0 \t\r\n")[:MAX_SERIAL] if isinstance(serial, str) else ""
    is_set = number.isprintable() and number.strip("0. ") and number.lower() not in _BLANK_SERIALS
    return Identity(uuid, number.upper() if is_set else None)


def nodes_by_uuid(uuids: Iterable[tuple[str, str | None]]) -> dict[bytes, str]:
    return {key: node for node, uuid in uuids if (key := uuid_key(uuid))}


def mismatch(
    name: str,
    bmc: Identity,
    node_uuid: str | None,
    woken: WokenIdentity | None,
    nodes: Mapping[bytes, str],
) -> Reason | None:
    """`woken` outranks the Node, since some BMCs have a UUID that their host never sees."""
    theirs, ours = uuid_key(bmc.uuid), uuid_key(node_uuid)
    if theirs and theirs == ours:
        return None
    # Two machines whose addresses are swapped can be woken together, and so seem to be right.
    if theirs and (owner := nodes.get(theirs, name)) != name:
        return Reason("Mismatch", f"its BMC has the system UUID of the Node {owner}")
    if woken and (not ours or uuid_key(woken.node_uuid) in (None, ours)):
        if theirs and woken.uuid:
            is_same = theirs == uuid_key(woken.uuid)
            return None if is_same else _changed("system UUID", bmc.uuid, woken.uuid)
        if bmc.serial and woken.serial:
            is_same = bmc.serial == woken.serial
            return None if is_same else _changed("serial number", bmc.serial, woken.serial)
    if theirs and ours:
        return Reason("Mismatch", f"its BMC has the system UUID {bmc.uuid}, its Node {node_uuid}")
    return None


def _changed(what: str, now: str | None, then: str) -> Reason:
    return Reason("Mismatch", f"its BMC has the {what} {now}, but had {then} when it woke it")
