"""MERGED: What a limit looks like in the kernel, and the marks by which the agent knows its own work.

The pod's veth has an htb qdisc for traffic to the pod. Traffic from the pod is redirected to an
ifb device, which has the same. So the kernel holds all the state that a new agent needs.

The steps by which the agent changes the kernel. Devices go by name, as some are yet to come.

The least that turns what one veth has into what it should have. No steps means it is right.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network

from kubepace.bandwidthpool.agent.policy.kernel import (
    INGRESS,
    INGRESS_HANDLE,
    ROOT,
    Bucket,
    Device,
    Filter,
    Key,
    Network,
    Qdisc,
    Queue,
)

MARK = 0x6B70  # "kp"
HANDLE = MARK << 16
CLASS = HANDLE | 1
QUEUE_HANDLE = (MARK + 1) << 16

BURST_SECONDS = 0.02
# With half of this, TCP at 20M lost packets, and now and then stalled.
QUEUE_SECONDS = 0.1
PACKET_SECONDS = 0.005

_TICKS_A_SECOND = 1e9 / 64
_ETHERNET_HEADER = 18
_FEWEST_FRAMES = 10
_LONGEST_QUEUE = 64 * 2**20
_LARGEST_PACKET = 2**20
_NO_LIMIT = 2**40

_EVERY_PROTOCOL = 0x0003
_PROTOCOLS = {4: 0x0800, 6: 0x86DD}
_SOURCE_OFFSETS = {4: 12, 6: 8}
_DESTINATION_OFFSETS = {4: 16, 6: 24}

_IFB_NAME = re.compile(r"kpace([1-9][0-9]*)")
_ALIAS = re.compile(r"kubepace pod=(\S*) pool=(\S*) group=(\S*) rate=([1-9][0-9]*)")


@dataclass(frozen=True, slots=True)
class Limit:
    """The names are empty for a limit that was found in the kernel without its label."""

    pod_uid: str
    pool_uid: str
    group: str
    rate: int
    exceptions: frozenset[Network] = frozenset()


def ifb_name(veth: int) -> str:
    return f"kpace{veth}"


def veth_of(ifb: Device) -> int | None:
    named = _IFB_NAME.fullmatch(ifb.name)
    return int(named[1]) if named and ifb.kind == "ifb" else None


def alias_for(order: Limit) -> str:
    return (
        f"kubepace pod={order.pod_uid} pool={order.pool_uid} group={order.group} rate={order.rate}"
    )


def order_in(alias: str) -> Limit | None:
    found = _ALIAS.fullmatch(alias)
    return Limit(found[1], found[2], found[3], int(found[4])) if found else None


def is_own_ifb(device: Device) -> bool:
    return device.kind == "ifb" and bool(veth_of(device) or order_in(device.alias))


def has_own_root(device: Device) -> bool:
    root = device.qdiscs.get(ROOT)
    return root is not None and (root.kind, root.handle) == ("htb", HANDLE)


def bucket_for(rate: int) -> Bucket:
    burst = round(BURST_SECONDS * _TICKS_A_SECOND)
    return Bucket(rate // 8, rate // 8, burst, burst)


def queue_for(rate: int, mtu: int) -> Queue:
    """A tbf that limits no rate. It is the one queue that cuts up the sender's 64 kB packets,
    each of which would take half a second at 1M."""
    frame = mtu + _ETHERNET_HEADER
    limit = min(int(rate / 8 * QUEUE_SECONDS), _LONGEST_QUEUE)
    packet = min(int(rate / 8 * PACKET_SECONDS), _LARGEST_PACKET)
    return Queue(_NO_LIMIT, max(limit, _FEWEST_FRAMES * frame), max(packet, frame))


def redirect_to(ifb: int) -> Filter:
    return Filter("u32", MARK, _EVERY_PROTOCOL, (Key(0, 0, 0),), CLASS, redirect=ifb)


def exception_for(network: Network, *, to_pod: bool) -> Filter:
    """htb sends a packet at once if a filter gives it to the qdisc itself."""
    start = (_SOURCE_OFFSETS if to_pod else _DESTINATION_OFFSETS)[network.version]
    mask, value = network.netmask.packed, network.network_address.packed
    keys = tuple(
        Key(int.from_bytes(mask[at : at + 4]), int.from_bytes(value[at : at + 4]), start + at)
        for at in range(0, len(mask), 4)
    )
    return Filter("u32", network.version, _PROTOCOLS[network.version], keys, HANDLE)


def network_in(found: Filter, *, to_pod: bool) -> Network | None:
    """The reverse of `exception_for`."""
    value = b"".join(key.value.to_bytes(4) for key in found.keys)
    length = sum(key.mask.bit_count() for key in found.keys)
    if len(value) not in (4, 16):
        return None
    network = (IPv4Network if len(value) == 4 else IPv6Network)((value, length), strict=False)
    return network if exception_for(network, to_pod=to_pod) == found else None


@dataclass(frozen=True, slots=True)
class KernelChange:
    device: str


@dataclass(frozen=True, slots=True)
class AddIfb(KernelChange):
    pass


@dataclass(frozen=True, slots=True)
class RaiseIfb(KernelChange):
    alias: str


@dataclass(frozen=True, slots=True)
class DeleteIfb(KernelChange):
    pass


@dataclass(frozen=True, slots=True)
class AddRoot(KernelChange):
    pass


@dataclass(frozen=True, slots=True)
class AddIngress(KernelChange):
    pass


@dataclass(frozen=True, slots=True)
class DeleteQdisc(KernelChange):
    parent: int
    handle: int


@dataclass(frozen=True, slots=True)
class SetClass(KernelChange):
    bucket: Bucket


@dataclass(frozen=True, slots=True)
class SetQueue(KernelChange):
    queue: Queue


@dataclass(frozen=True, slots=True)
class AddException(KernelChange):
    filter: Filter


@dataclass(frozen=True, slots=True)
class AddRedirect(KernelChange):
    ifb: str


@dataclass(frozen=True, slots=True)
class DeleteFilter(KernelChange):
    parent: int
    filter: Filter
    """With the handle 0, all of its priority."""


def is_marked(veth: Device, ifb: Device | None) -> bool:
    """The agent has worked on it."""
    has_own_filter = any(each.priority == MARK for each in veth.ingress_filters)
    return ifb is not None or has_own_filter or has_own_root(veth)


def foreign_qdisc(veth: Device, ifb: Device | None) -> str | None:
    """Names the qdisc that is in the way."""
    root, ingress = veth.qdiscs.get(ROOT), veth.qdiscs.get(INGRESS)
    if root and not has_own_root(veth):
        return _name(root)
    return _name(ingress) if ingress and not _has_own_ingress(veth, ifb) else None


def to_shape(veth: Device, ifb: Device | None, order: Limit) -> Iterator[KernelChange]:
    # The ifb comes first and goes last: a redirect to a missing device would drop every packet.
    if ifb is None:
        ifb = Device(-1, ifb_name(veth.index), is_up=False)
        yield AddIfb(ifb.name)
    if not ifb.is_up or ifb.alias != alias_for(order):
        yield RaiseIfb(ifb.name, alias_for(order))
    yield from _to_limit(ifb, order, veth.mtu, to_pod=False)
    yield from _to_limit(veth, order, veth.mtu, to_pod=True)
    if INGRESS not in veth.qdiscs:
        yield AddIngress(veth.name)
    if veth.ingress_filters != (redirect_to(ifb.index),):
        yield from _to_end_redirect(veth)
        yield AddRedirect(veth.name, ifb.name)


def to_release(veth: Device, ifb: Device | None) -> Iterator[KernelChange]:
    if _has_own_ingress(veth, ifb):
        yield DeleteQdisc(veth.name, INGRESS, INGRESS_HANDLE)
    else:
        yield from _to_end_redirect(veth)
    if has_own_root(veth):
        yield DeleteQdisc(veth.name, ROOT, HANDLE)
    if ifb:
        yield DeleteIfb(ifb.name)


def _name(qdisc: Qdisc) -> str:
    return f"{qdisc.kind} {qdisc.handle >> 16:x}:"


def _has_own_ingress(veth: Device, ifb: Device | None) -> bool:
    """Every ingress qdisc has the same handle, so it is known by what is in and around it."""
    ingress = veth.qdiscs.get(INGRESS)
    return (
        ingress is not None
        and ingress.kind == "ingress"
        and is_marked(veth, ifb)
        and all(each.priority == MARK for each in veth.ingress_filters)
    )


def _to_end_redirect(veth: Device) -> Iterator[KernelChange]:
    if own := next((each for each in veth.ingress_filters if each.priority == MARK), None):
        yield DeleteFilter(veth.name, INGRESS_HANDLE, replace(own, handle=0))


def _to_limit(device: Device, order: Limit, mtu: int, *, to_pod: bool) -> Iterator[KernelChange]:
    root = device.qdiscs.get(ROOT)
    if root != Qdisc("htb", HANDLE, default_class=1) or device.classes.keys() - {CLASS}:
        # The kernel cannot change an htb qdisc, only its classes.
        if root:
            yield DeleteQdisc(device.name, ROOT, root.handle)
        yield AddRoot(device.name)
        device = Device(device.index, device.name)
    yield from _to_except(device, order, to_pod=to_pod)
    if device.classes.get(CLASS) != (bucket := bucket_for(order.rate)):
        yield SetClass(device.name, bucket)
    leaf, queue = device.qdiscs.get(CLASS), queue_for(order.rate, mtu)
    if leaf and (leaf.kind, leaf.handle) != ("tbf", QUEUE_HANDLE):
        yield DeleteQdisc(device.name, CLASS, leaf.handle)
    if leaf != Qdisc("tbf", QUEUE_HANDLE, queue=queue):
        yield SetQueue(device.name, queue)


def _to_except(device: Device, order: Limit, *, to_pod: bool) -> Iterator[KernelChange]:
    wanted = [exception_for(each, to_pod=to_pod) for each in order.exceptions]
    in_use = {(each.kind, each.priority, each.protocol) for each in wanted}
    emptied = set()
    for found in device.filters:
        if (found.kind, found.priority, found.protocol) in in_use:
            if found not in wanted:
                yield DeleteFilter(device.name, HANDLE, found)
        elif found.priority not in emptied:
            emptied.add(found.priority)
            yield DeleteFilter(device.name, HANDLE, replace(found, handle=0))
    for each in wanted:
        if each not in device.filters:
            yield AddException(device.name, each)
