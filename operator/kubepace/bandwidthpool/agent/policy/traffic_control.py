"""The qdiscs, classes and filters that make up one pod's limit, and the changes that create them.

- The node's end of the pod's veth has the root qdisc `htb 6b70:`, whose class `6b70:1` limits
  traffic to the pod. The rate counts Ethernet frames.
- An ingress filter of priority 0x6b70 redirects traffic from the pod to an ifb device, which has
  the same root qdisc. The ifb is named after the veth's index, and its alias records the limit.
- Under each class, `tbf 6b71:` is the queue. It limits no rate, but it is the one qdisc that
  splits the sender's 64 kB packets, each of which would take half a second at 1M.
- In each htb, one u32 filter for each of `exceptCIDRs` sends packets past the class.

The agent recognises its own work by these names and numbers. It keeps no file, because the kernel
holds all that a restarted agent needs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network

from kubepace.bandwidthpool.agent.policy.kernel import (
    INGRESS,
    INGRESS_HANDLE,
    ROOT,
    Device,
    Filter,
    HtbClass,
    Network,
    Qdisc,
    Tbf,
    U32Key,
)

MARK = 0x6B70  # "kp"
HANDLE = MARK << 16
CLASS = HANDLE | 1
TBF_HANDLE = (MARK + 1) << 16

BURST_SECONDS = 0.02
# With half of this, TCP at 20M loses packets, and now and then stalls.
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
    """The limit of one pod. The names are empty if it was found in the kernel without its ifb."""

    pod_uid: str
    pool_uid: str
    group: str
    rate: int
    exceptions: frozenset[Network] = frozenset()


@dataclass(frozen=True, slots=True)
class KernelChange:
    """One netlink request. It names its device, because a new ifb has no index yet."""

    device: str


class AddIfb(KernelChange):
    """The creation of an ifb device."""


class DeleteIfb(KernelChange):
    """The removal of an ifb device."""


@dataclass(frozen=True, slots=True)
class RaiseIfb(KernelChange):
    """A change that sets an ifb's alias and brings it up."""

    alias: str


@dataclass(frozen=True, slots=True)
class SetQdisc(KernelChange):
    """The creation of a qdisc, or new settings for a tbf."""

    parent: int
    qdisc: Qdisc


@dataclass(frozen=True, slots=True)
class DeleteQdisc(KernelChange):
    """The removal of a qdisc, with its classes and filters."""

    parent: int
    handle: int


@dataclass(frozen=True, slots=True)
class SetClass(KernelChange):
    """The creation of the htb class, or a new rate for it."""

    settings: HtbClass


@dataclass(frozen=True, slots=True)
class AddException(KernelChange):
    """The creation of a filter that leaves one network unshaped."""

    filter: Filter


@dataclass(frozen=True, slots=True)
class AddRedirect(KernelChange):
    """The creation of the ingress filter that sends a pod's traffic to its ifb."""

    ifb: str


@dataclass(frozen=True, slots=True)
class DeleteFilter(KernelChange):
    """The removal of a filter or, if its handle is 0, of all filters of its priority."""

    parent: int
    filter: Filter


def changes_to_shape(veth: Device, ifb: Device | None, limit: Limit) -> Iterator[KernelChange]:
    """Yield the fewest changes that give a veth this limit. A veth that has it needs none."""
    # The ifb comes first and goes last: a redirect to a missing device would drop every packet.
    if ifb is None:
        ifb = Device(-1, f"kpace{veth.index}", is_up=False)
        yield AddIfb(ifb.name)
    alias = (
        f"kubepace pod={limit.pod_uid} pool={limit.pool_uid} group={limit.group} rate={limit.rate}"
    )
    if not ifb.is_up or ifb.alias != alias:
        yield RaiseIfb(ifb.name, alias)
    yield from _limit_device(ifb, limit, veth.mtu, to_pod=False)
    yield from _limit_device(veth, limit, veth.mtu, to_pod=True)
    if INGRESS not in veth.qdiscs:
        yield SetQdisc(veth.name, INGRESS, Qdisc("ingress", INGRESS_HANDLE))
    if veth.ingress_filters != (redirect_to(ifb.index),):
        yield from _end_redirect(veth)
        yield AddRedirect(veth.name, ifb.name)


def changes_to_release(veth: Device, ifb: Device | None) -> Iterator[KernelChange]:
    """Yield the changes that remove the agent's own work from a veth, and nobody else's."""
    if _has_own_ingress(veth, ifb):
        yield DeleteQdisc(veth.name, INGRESS, INGRESS_HANDLE)
    else:
        yield from _end_redirect(veth)
    if has_own_root(veth):
        yield DeleteQdisc(veth.name, ROOT, HANDLE)
    if ifb:
        yield DeleteIfb(ifb.name)


def limit_in_kernel(veth: Device, ifb: Device | None) -> Limit | None:
    """Read back the limit that an earlier agent left on a veth."""
    if ifb and (found := _ALIAS.fullmatch(ifb.alias)):
        limit = Limit(found[1], found[2], found[3], int(found[4]))
    elif settings := veth.classes.get(CLASS):
        limit = Limit("", "", "", settings.bytes_per_second * 8)
    else:
        return None
    to_pod = has_own_root(veth)
    filters = veth.filters if to_pod or ifb is None else ifb.filters
    networks = (_excepted_network(each, to_pod) for each in filters)
    return replace(limit, exceptions=frozenset(filter(None, networks)))


def foreign_qdisc(veth: Device, ifb: Device | None) -> str | None:
    """Name another program's qdisc that is in the way, as tc shows it."""
    for parent, is_own in ((ROOT, has_own_root(veth)), (INGRESS, _has_own_ingress(veth, ifb))):
        if (qdisc := veth.qdiscs.get(parent)) and not is_own:
            return f"{qdisc.kind} {qdisc.handle >> 16:x}:"
    return None


def veth_of(ifb: Device) -> int | None:
    """Return the index of the veth that one of the agent's ifb devices serves."""
    named = _IFB_NAME.fullmatch(ifb.name)
    return int(named[1]) if named and ifb.kind == "ifb" else None


def is_own_ifb(device: Device) -> bool:
    return device.kind == "ifb" and bool(veth_of(device) or _ALIAS.fullmatch(device.alias))


def has_own_root(device: Device) -> bool:
    root = device.qdiscs.get(ROOT)
    return root is not None and (root.kind, root.handle) == ("htb", HANDLE)


def redirect_to(ifb: int) -> Filter:
    return Filter("u32", MARK, _EVERY_PROTOCOL, (U32Key(0, 0, 0),), CLASS, redirect=ifb)


def _has_own_ingress(veth: Device, ifb: Device | None) -> bool:
    """Every ingress qdisc has the same handle, so ours is known by what is in and around it."""
    ingress = veth.qdiscs.get(INGRESS)
    if ingress is None or ingress.kind != "ingress":
        return False
    if veth.ingress_filters:
        return all(each.priority == MARK for each in veth.ingress_filters)
    return ifb is not None or has_own_root(veth)


def _end_redirect(veth: Device) -> Iterator[KernelChange]:
    if own := next((each for each in veth.ingress_filters if each.priority == MARK), None):
        yield DeleteFilter(veth.name, INGRESS_HANDLE, replace(own, handle=0))


def _limit_device(device: Device, limit: Limit, mtu: int, to_pod: bool) -> Iterator[KernelChange]:
    root, htb = device.qdiscs.get(ROOT), Qdisc("htb", HANDLE, default_class=CLASS - HANDLE)
    if root != htb or device.classes.keys() - {CLASS}:
        # The kernel cannot change an htb qdisc, only its classes.
        if root:
            yield DeleteQdisc(device.name, ROOT, root.handle)
        yield SetQdisc(device.name, ROOT, htb)
        device = Device(device.index, device.name)
    yield from _match_filters(device, [_exception(each, to_pod) for each in limit.exceptions])
    burst = round(BURST_SECONDS * _TICKS_A_SECOND)
    settings = HtbClass(limit.rate // 8, limit.rate // 8, burst, burst)
    if device.classes.get(CLASS) != settings:
        yield SetClass(device.name, settings)
    leaf, queue = device.qdiscs.get(CLASS), _queue(limit.rate, mtu)
    if leaf and (leaf.kind, leaf.handle) != (queue.kind, queue.handle):
        yield DeleteQdisc(device.name, CLASS, leaf.handle)
    if leaf != queue:
        yield SetQdisc(device.name, CLASS, queue)


def _queue(rate: int, mtu: int) -> Qdisc:
    frame = mtu + _ETHERNET_HEADER
    length = max(min(int(rate / 8 * QUEUE_SECONDS), _LONGEST_QUEUE), _FEWEST_FRAMES * frame)
    packet = max(min(int(rate / 8 * PACKET_SECONDS), _LARGEST_PACKET), frame)
    return Qdisc("tbf", TBF_HANDLE, tbf=Tbf(_NO_LIMIT, length, packet))


def _match_filters(device: Device, wanted: list[Filter]) -> Iterator[KernelChange]:
    in_use = {(each.kind, each.priority, each.protocol) for each in wanted}
    emptied = set()
    for found in device.filters:
        if (found.kind, found.priority, found.protocol) in in_use:
            if found not in wanted:
                yield DeleteFilter(device.name, HANDLE, found)
        elif found.priority not in emptied:
            emptied.add(found.priority)
            yield DeleteFilter(device.name, HANDLE, replace(found, handle=0))
    yield from (AddException(device.name, each) for each in wanted if each not in device.filters)


def _exception(network: Network, to_pod: bool) -> Filter:
    """Build a filter that gives packets to the htb qdisc itself, which sends them at once."""
    start = (_SOURCE_OFFSETS if to_pod else _DESTINATION_OFFSETS)[network.version]
    mask, value = network.netmask.packed, network.network_address.packed
    keys = tuple(
        U32Key(int.from_bytes(mask[at : at + 4]), int.from_bytes(value[at : at + 4]), start + at)
        for at in range(0, len(mask), 4)
    )
    return Filter("u32", network.version, _PROTOCOLS[network.version], keys, HANDLE)


def _excepted_network(found: Filter, to_pod: bool) -> Network | None:
    value = b"".join(key.value.to_bytes(4) for key in found.keys)
    length = sum(key.mask.bit_count() for key in found.keys)
    if len(value) not in (4, 16):
        return None
    network = (IPv4Network if len(value) == 4 else IPv6Network)((value, length), strict=False)
    return network if _exception(network, to_pod) == found else None
