"""A snapshot of a node's devices, routes and traffic control."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import NamedTuple

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

ROOT = 0xFFFFFFFF
INGRESS = 0xFFFFFFF1
"""The two parents that a device offers to a qdisc."""
INGRESS_HANDLE = 0xFFFF0000


@dataclass(frozen=True, slots=True)
class Bucket:
    """The settings of an htb class."""

    bytes_per_second: int
    ceiling: int
    burst_ticks: int
    ceiling_burst_ticks: int


@dataclass(frozen=True, slots=True)
class Queue:
    """The settings of a tbf qdisc."""

    bytes_per_second: int
    limit_bytes: int
    largest_packet: int = field(default=0, compare=False)
    """The kernel does not give it back."""


@dataclass(frozen=True, slots=True)
class Qdisc:
    kind: str
    handle: int
    default_class: int | None = None
    queue: Queue | None = None


class Key(NamedTuple):
    """Tests 32 bits of the IP header."""

    mask: int
    value: int
    offset: int


@dataclass(frozen=True, slots=True)
class Filter:
    kind: str
    priority: int
    protocol: int
    keys: tuple[Key, ...] = ()
    target: int = 0
    redirect: int | None = None
    """The device that gets the packets. 0 stands for any other action, or a device that is gone."""
    handle: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    kind: str = ""
    mtu: int = 1500
    is_up: bool = True
    alias: str = ""
    leaves_namespace: bool = False
    """Its other end is in another network namespace."""
    qdiscs: Mapping[int, Qdisc] = field(default_factory=dict)
    """By parent, without those that the kernel attaches by default."""
    classes: Mapping[int, Bucket] = field(default_factory=dict)
    filters: tuple[Filter, ...] = ()
    """Classes and filters are read only from the agent's own root qdisc."""
    ingress_filters: tuple[Filter, ...] = ()


@dataclass(frozen=True, slots=True)
class Route:
    network: Network
    device: int
    gateway: Address | None = None
    is_automatic: bool = False
    """The kernel made it, for an address of the device."""


@dataclass(frozen=True, slots=True)
class Neighbour:
    mac: str | None
    is_static: bool = False


@dataclass(frozen=True, slots=True)
class Kernel:
    devices: Mapping[int, Device]
    routes: tuple[Route, ...] = ()
    neighbours: Mapping[tuple[int, Address], Neighbour] = field(default_factory=dict)
    """By device and address."""
    ports: Mapping[tuple[int, str], int] = field(default_factory=dict)
    """By bridge and MAC address, the port behind which that address was seen."""
