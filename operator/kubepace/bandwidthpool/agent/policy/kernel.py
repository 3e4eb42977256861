"""A snapshot of a node's network devices, routes and qdiscs, and the lookup of a pod's veth in it.

The lookup starts from the pod's addresses. It follows a host route or, on a bridge, the neighbour
table and the forwarding database. It refuses a device that is not a veth into another namespace,
or that also leads to other addresses, because a limit there could throttle the whole node. So
macvlan, ipvlan, SR-IOV and Open vSwitch are not supported.

A pod on a bridge that sends from several MAC addresses before it is found is refused too, because
its veth looks like a link to other machines.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import NamedTuple

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

# These are the two parents that a device offers to a qdisc.
ROOT, INGRESS = 0xFFFFFFFF, 0xFFFFFFF1
INGRESS_HANDLE = 0xFFFF0000


@dataclass(frozen=True, slots=True)
class HtbClass:
    """The settings of an htb class."""

    bytes_per_second: int
    ceiling: int
    burst_ticks: int
    ceiling_burst_ticks: int


@dataclass(frozen=True, slots=True)
class Tbf:
    """The settings of a tbf qdisc. The kernel does not give `largest_packet` back."""

    bytes_per_second: int
    limit_bytes: int
    largest_packet: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Qdisc:
    """A queueing discipline. Only an htb has a default class."""

    kind: str
    handle: int
    default_class: int | None = None
    tbf: Tbf | None = None


class U32Key(NamedTuple):
    """A test of 32 bits of the IP header."""

    mask: int
    value: int
    offset: int


@dataclass(frozen=True, slots=True)
class Filter:
    """A tc filter, which gives the packets that match its keys to the class `target`."""

    kind: str
    priority: int
    protocol: int
    keys: tuple[U32Key, ...] = ()
    target: int = 0
    redirect: int | None = None
    """The device that gets the packets. 0 stands for any other action, or a device that is gone."""
    handle: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Device:
    """A network device. Classes and filters are read only from the agent's own root qdisc."""

    index: int
    name: str
    kind: str = ""
    mtu: int = 1500
    is_up: bool = True
    alias: str = ""
    leaves_namespace: bool = False
    """Whether its other end is in another network namespace."""
    qdiscs: Mapping[int, Qdisc] = field(default_factory=dict)
    """Its qdiscs by parent, without those that the kernel attaches by default."""
    classes: Mapping[int, HtbClass] = field(default_factory=dict)
    filters: tuple[Filter, ...] = ()
    ingress_filters: tuple[Filter, ...] = ()


@dataclass(frozen=True, slots=True)
class Route:
    """A unicast route. It is automatic if the kernel made it for an address of the device."""

    network: Network
    device: int
    gateway: Address | None = None
    is_automatic: bool = False


@dataclass(frozen=True, slots=True)
class Neighbour:
    """An entry of the ARP or IPv6 neighbour table."""

    mac: str | None
    is_static: bool = False


@dataclass(frozen=True, slots=True)
class Kernel:
    """All that the agent reads from the kernel in one pass."""

    devices: Mapping[int, Device]
    routes: tuple[Route, ...] = ()
    neighbours: Mapping[tuple[int, Address], Neighbour] = field(default_factory=dict)
    """The neighbours, by device and address."""
    ports: Mapping[tuple[int, str], int] = field(default_factory=dict)
    """The port behind which each MAC address was seen, by bridge and MAC address."""


@dataclass(frozen=True, slots=True)
class NeighbourProbe:
    """An ARP request or neighbour solicitation, which makes a silent pod show its bridge port."""

    bridge: int
    address: Address
    is_cached: bool


@dataclass(frozen=True, slots=True)
class NotFound:
    """A failed lookup of a veth, with the probes that may help the next one."""

    why: str
    probes: tuple[NeighbourProbe, ...] = ()


def find_veth(kernel: Kernel, addresses: tuple[Address, ...]) -> Device | NotFound:
    """Find the node's end of the veth of the pod with these addresses."""
    answers = [_follow_route(kernel, address, addresses) for address in addresses]
    devices = {each.name: each for each in answers if isinstance(each, Device)}
    if len(devices) > 1:
        return NotFound(f"its addresses lead to different devices, {' and '.join(sorted(devices))}")
    if devices:
        return devices.popitem()[1]
    misses = [each for each in answers if isinstance(each, NotFound)]
    probes = tuple(probe for miss in misses for probe in miss.probes)
    return NotFound("; ".join(miss.why for miss in misses), probes)


def _follow_route(kernel: Kernel, address: Address, own: tuple[Address, ...]) -> Device | NotFound:
    routes = (each for each in kernel.routes if address in each.network)
    route = max(routes, key=lambda each: each.network.prefixlen, default=None)
    device = kernel.devices.get(route.device) if route else None
    if route is None or device is None:
        return NotFound(f"no route leads to {address}")
    if route.gateway:
        return NotFound(f"{address} is behind the gateway {route.gateway} on {device.name}")
    if device.kind == "bridge":
        return _behind_bridge(kernel, device, address)
    if any(_serves_others(each, own) for each in kernel.routes if each.device == device.index):
        return NotFound(f"{address} is on {device.name}, which leads to other addresses too")
    return _if_veth(device, address)


def _serves_others(route: Route, own: tuple[Address, ...]) -> bool:
    network = route.network
    if network.is_link_local or network.is_multicast:
        return False
    return network.num_addresses > 1 or not (route.is_automatic or network.network_address in own)


def _behind_bridge(kernel: Kernel, bridge: Device, address: Address) -> Device | NotFound:
    neighbour = kernel.neighbours.get((bridge.index, address))
    mac = neighbour.mac if neighbour else None
    port = kernel.devices.get(kernel.ports.get((bridge.index, mac or ""), 0))
    if port is None:
        # A probe would replace a static entry, which somebody has set on purpose.
        may_probe = not (neighbour and neighbour.is_static)
        probes = (NeighbourProbe(bridge.index, address, mac is not None),) if may_probe else ()
        return NotFound(f"{address} does not answer on the bridge {bridge.name}", probes)
    gateways = (
        kernel.neighbours.get((route.device, route.gateway))
        for route in kernel.routes
        if route.gateway and route.network.prefixlen == 0
    )
    is_shared = sum(index == port.index for index in kernel.ports.values()) > 1
    if is_shared or any(gateway and gateway.mac == mac for gateway in gateways):
        return NotFound(f"{address} is behind {port.name}, which leads to other machines too")
    return _if_veth(port, address)


def _if_veth(device: Device, address: Address) -> Device | NotFound:
    if device.kind == "veth" and device.leaves_namespace:
        return device
    return NotFound(f"{address} is on {device.name}, which is not a veth into a pod")
