"""Which limit each pod is under: by the pools, or by the kernel where they cannot be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network

from kubepace.api.bandwidthpool.spec import Enforcer
from kubepace.api.base import Json
from kubepace.policy.bandwidthpool.membership import Claim, owner_of_pod
from kubepace.policy.shaping import layout
from kubepace.policy.shaping.kernel import Address, Device, Kernel, Network
from kubepace.policy.shaping.layout import Order


@dataclass(frozen=True, slots=True)
class Worker:
    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    addresses: tuple[Address, ...]
    is_on_host_network: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class View:
    """What the API server last said."""

    workers: Sequence[Worker]
    claims: Sequence[Claim]
    unreadable_pools: frozenset[str] = frozenset()


def worker_from(pod: Json) -> Worker:
    metadata, status = pod["metadata"], pod["status"]
    addresses = [each["ip"] for each in status.get("podIPs") or ()] or [status["podIP"]]
    return Worker(
        metadata["uid"],
        metadata["namespace"],
        metadata["name"],
        metadata.get("labels") or {},
        tuple(map(ip_address, addresses)),
        bool(pod["spec"].get("hostNetwork")),
    )


def networks(cidrs: Sequence[str]) -> frozenset[Network]:
    return frozenset(ip_network(each, strict=False) for each in cidrs)


def order_for(worker: Worker, view: View, standing: Order | None) -> Order | None:
    if standing and standing.pool_uid in view.unreadable_pools:
        return standing
    claim = owner_of_pod(view.claims, worker.namespace, worker.labels)
    if claim is None or claim.rate is None:
        return None
    enforcement = claim.pool.spec.enforcement
    if enforcement.type != Enforcer.AGENT:
        return None
    exceptions = networks(enforcement.except_cidrs)
    return Order(worker.uid, claim.pool.metadata.uid, claim.group.name, claim.rate, exceptions)


def ifbs_by_veth(kernel: Kernel) -> dict[int, Device]:
    return {veth: each for each in kernel.devices.values() if (veth := layout.veth_of(each))}


def standing_orders(kernel: Kernel, remembered: Mapping[int, Order]) -> dict[int, Order]:
    """By veth. What this process remembers comes first, since the kernel may have drifted."""
    ifbs = ifbs_by_veth(kernel)
    return {
        index: order
        for index, device in kernel.devices.items()
        if device.kind == "veth"
        and (order := remembered.get(index) or _left_on(device, ifbs.get(index)))
    }


def _left_on(veth: Device, ifb: Device | None) -> Order | None:
    order = layout.order_in(ifb.alias) if ifb else None
    if order is None and (bucket := veth.classes.get(layout.CLASS)):
        order = Order("", "", "", bucket.bytes_per_second * 8)
    if order is None:
        return None
    to_pod = layout.has_own_root(veth)
    filters = veth.filters if to_pod or ifb is None else ifb.filters
    found = (layout.network_in(each, to_pod=to_pod) for each in filters)
    return replace(order, exceptions=frozenset(filter(None, found)))
