"""Finds a pod's veth from its addresses, and refuses any device that may carry more than it."""

from collections.abc import Iterable
from dataclasses import dataclass

from kubepace.bandwidthpool.agent.policy.kernel import Address, Device, Kernel, Route


@dataclass(frozen=True, slots=True)
class NeighbourProbe:
    """Asking a bridge who has an address makes a silent pod show its port."""

    bridge: int
    address: Address
    is_remembered: bool


@dataclass(frozen=True, slots=True)
class Missing:
    why: str
    questions: tuple[NeighbourProbe, ...] = ()


def find_veth(kernel: Kernel, addresses: tuple[Address, ...]) -> Device | Missing:
    answers = [_follow(kernel, address, addresses) for address in addresses]
    devices = {each.index: each for each in answers if isinstance(each, Device)}
    if len(devices) > 1:
        return Missing(f"its addresses lead to different devices, {_names(devices.values())}")
    if devices:
        return devices.popitem()[1]
    misses = [each for each in answers if isinstance(each, Missing)]
    questions = tuple(question for miss in misses for question in miss.questions)
    return Missing("; ".join(miss.why for miss in misses), questions)


def _names(devices: Iterable[Device]) -> str:
    return " and ".join(sorted(device.name for device in devices))


def _follow(kernel: Kernel, address: Address, own: tuple[Address, ...]) -> Device | Missing:
    routes = (each for each in kernel.routes if address in each.network)
    route = max(routes, key=lambda each: each.network.prefixlen, default=None)
    device = kernel.devices.get(route.device) if route else None
    if route is None or device is None:
        return Missing(f"no route leads to {address}")
    if route.gateway:
        return Missing(f"{address} is behind the gateway {route.gateway} on {device.name}")
    if device.kind == "bridge":
        return _behind_bridge(kernel, device, address)
    if any(_serves_others(each, own) for each in kernel.routes if each.device == device.index):
        return Missing(f"{address} is on {device.name}, which leads to other addresses too")
    return _if_veth(device, address)


def _serves_others(route: Route, own: tuple[Address, ...]) -> bool:
    network = route.network
    if network.is_link_local or network.is_multicast:
        return False
    return network.num_addresses > 1 or not (route.is_automatic or network.network_address in own)


def _behind_bridge(kernel: Kernel, bridge: Device, address: Address) -> Device | Missing:
    neighbour = kernel.neighbours.get((bridge.index, address))
    mac = neighbour.mac if neighbour else None
    port = kernel.devices.get(kernel.ports.get((bridge.index, mac or ""), 0))
    if port is None:
        # Asking would replace an entry that somebody has fixed.
        may_ask = not (neighbour and neighbour.is_static)
        questions = (NeighbourProbe(bridge.index, address, mac is not None),) if may_ask else ()
        return Missing(f"{address} does not answer on the bridge {bridge.name}", questions)
    gateways = (
        kernel.neighbours.get((route.device, route.gateway))
        for route in kernel.routes
        if route.gateway and route.network.prefixlen == 0
    )
    is_shared = sum(index == port.index for index in kernel.ports.values()) > 1
    if is_shared or any(gateway and gateway.mac == mac for gateway in gateways):
        return Missing(f"{address} is behind {port.name}, which leads to other machines too")
    return _if_veth(port, address)


def _if_veth(device: Device, address: Address) -> Device | Missing:
    if device.kind == "veth" and device.leaves_namespace:
        return device
    return Missing(f"{address} is on {device.name}, which is not a veth into a pod")
