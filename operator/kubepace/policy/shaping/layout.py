"""What a limit looks like in the kernel, and the marks by which the agent knows its own work.

The pod's veth has an htb qdisc for traffic to the pod. Traffic from the pod is redirected to an
ifb device, which has the same. So the kernel holds all the state that a new agent needs.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network

from kubepace.policy.shaping.kernel import ROOT, Bucket, Device, Filter, Key, Network, Queue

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
class Order:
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


def alias_for(order: Order) -> str:
    return (
        f"kubepace pod={order.pod_uid} pool={order.pool_uid} group={order.group} rate={order.rate}"
    )


def order_in(alias: str) -> Order | None:
    found = _ALIAS.fullmatch(alias)
    return Order(found[1], found[2], found[3], int(found[4])) if found else None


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
