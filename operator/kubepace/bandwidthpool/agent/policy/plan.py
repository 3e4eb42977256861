"""Plans one pass of the agent over its node: what to change in the kernel, and what to report.

A pod's limit is the `desiredRate` of its group, also while the pool is suspended. Missing data
never lifts a limit. Until the API server has answered, and for the pods of a pool that cannot be
read, the limits in the kernel are kept and repaired. A veth with another program's qdisc is shaped
in neither direction.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from kubepace.api.bandwidthpool import Enforcer
from kubepace.api.bandwidthreport import PodReport
from kubepace.api.base import Json
from kubepace.api.resource import MAX_MESSAGE, Reason
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.agent.policy import traffic_control as tc
from kubepace.bandwidthpool.agent.policy.kernel import (
    Address,
    Device,
    Kernel,
    NeighbourProbe,
    Network,
    NotFound,
    find_veth,
)
from kubepace.bandwidthpool.policy.groups import PoolGroup, owner_of_pod

SEARCH_SECONDS = 10.0
"""How long a pod's veth may be missing before that is reported."""

_HOST_NETWORK = Reason("HostNetwork", "It uses the node's own network, which is never shaped")
_Limits = Mapping[int, tc.Limit]
"""The limits by the index of their veth."""


@dataclass(frozen=True, slots=True)
class NodePod:
    """A pod of this node that has an address."""

    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    addresses: tuple[Address, ...]
    is_on_host_network: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class ClusterView:
    """The node's pods and the pools' groups, as the API server last gave them."""

    pods: Sequence[NodePod]
    groups: Sequence[PoolGroup]
    unreadable_pools: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class ShapingState:
    """What the agent keeps between passes: limits by veth, and failed lookups by pod UID."""

    limits: _Limits = field(default_factory=dict)
    missing_since: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class DeviceUpdate:
    """The changes to one device, each of which depends on those before it."""

    device: str
    why: str
    changes: tuple[tc.KernelChange, ...]


@dataclass(frozen=True, slots=True)
class PodLimit:
    """A pod that should have a limit. It has it once its veth needs no update."""

    pod: NodePod
    limit: tc.Limit
    veth: Device | None = None
    obstacle: Reason | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """The outcome of planning. `is_searching` means that a veth is expected to turn up soon."""

    updates: Sequence[DeviceUpdate]
    state: ShapingState
    pods: Sequence[PodLimit] = ()
    probes: Sequence[NeighbourProbe] = ()
    is_searching: bool = False


def read_pod(pod: Json) -> NodePod:
    metadata, status = pod["metadata"], pod["status"]
    addresses = [each["ip"] for each in status.get("podIPs") or ()] or [status["podIP"]]
    return NodePod(
        metadata["uid"],
        metadata["namespace"],
        metadata["name"],
        metadata.get("labels") or {},
        tuple(map(ip_address, addresses)),
        bool(pod["spec"].get("hostNetwork")),
    )


def parse_networks(cidrs: Sequence[str]) -> frozenset[Network]:
    return frozenset(ip_network(each, strict=False) for each in cidrs)


def plan(kernel: Kernel, view: ClusterView | None, state: ShapingState, now: float) -> Plan:
    """Compare the kernel with the pools' orders. Without a view, nothing is removed."""
    ifbs = _ifbs_by_veth(kernel)
    veths = {index: each for index, each in kernel.devices.items() if each.kind == "veth"}
    foreign = {index: tc.foreign_qdisc(veth, ifbs.get(index)) for index, veth in veths.items()}
    # What this process remembers comes first, since the kernel may have drifted.
    existing = {
        index: limit
        for index, veth in veths.items()
        if (limit := state.limits.get(index) or tc.limit_in_kernel(veth, ifbs.get(index)))
    }
    repairable = {index: limit for index, limit in existing.items() if not foreign[index]}
    if view is None:
        return Plan(list(_shape(kernel, repairable, existing, {})), ShapingState(existing))

    pods, missing_since = [], {}
    probes: list[NeighbourProbe] = []
    for pod, limit, veth in _pods_to_limit(kernel, view, existing):
        if veth is None:
            pods.append(PodLimit(pod, limit, obstacle=_HOST_NETWORK))
        elif isinstance(veth, NotFound):
            since = missing_since[pod.uid] = state.missing_since.get(pod.uid, now)
            lost = Reason("NoInterface", f"Its own veth was not found: {veth.why}")
            is_overdue = now - since >= SEARCH_SECONDS
            pods.append(PodLimit(pod, limit, obstacle=lost if is_overdue else None))
            probes += veth.probes
        elif qdisc := foreign[veth.index]:
            message = f"The qdisc {qdisc} on {veth.name} belongs to another program"
            pods.append(PodLimit(pod, limit, obstacle=Reason("ForeignQdisc", message)))
        else:
            pods.append(PodLimit(pod, limit, veth))

    is_searching = any(now - since < SEARCH_SECONDS for since in missing_since.values())
    wanted = {}
    if is_searching or view.unreadable_pools:
        # A nameless limit may belong to a pod that is yet to be found, or to an unreadable pool.
        wanted = {index: limit for index, limit in repairable.items() if not limit.pod_uid}
    wanted |= {each.veth.index: each.limit for each in pods if each.veth}
    names = {pod.uid: str(pod) for pod in view.pods}
    updates = [*_shape(kernel, wanted, existing, names), *_release(kernel, wanted, existing, names)]
    return Plan(updates, ShapingState(wanted, missing_since), pods, probes, is_searching)


def plan_clean_up(kernel: Kernel) -> list[DeviceUpdate]:
    """Plan the removal of every qdisc and device that an agent has made."""
    return list(_release(kernel, {}, {}, {}))


def pod_reports(plan: Plan, failures: Mapping[str, str], now: float) -> list[PodReport]:
    """Report on each pod, from a plan made after the last change. `failures` is by device."""
    unfinished = {update.device for update in plan.updates}
    reports = []
    for each in sorted(plan.pods, key=lambda each: str(each.pod)):
        obstacle = each.obstacle
        if each.veth and each.veth.name in unfinished:
            cause = failures.get(each.veth.name, "the kernel does not keep the settings")
            obstacle = Reason("ShapingFailed", f"{each.veth.name} cannot be shaped: {cause}")
        is_shaped = each.veth is not None and obstacle is None
        reports.append(
            PodReport(
                uid=each.pod.uid,
                namespace=each.pod.namespace,
                name=each.pod.name,
                pool_uid=each.limit.pool_uid,
                group=each.limit.group,
                rate=each.limit.rate if is_shaped else None,
                since=int(now) if is_shaped else None,
                reason=obstacle.reason if obstacle else None,
                message=obstacle.message[:MAX_MESSAGE] if obstacle else None,
            )
        )
    return reports


def keeping_since(reports: Iterable[PodReport], earlier: Iterable[PodReport]) -> list[PodReport]:
    """Give each limit that has not changed the time at which it first took effect."""

    def key(report: PodReport) -> object:
        return report.uid, report.pool_uid, report.group, report.rate

    began = {key(each): each.since for each in earlier if each.since is not None}
    return [each.model_copy(update={"since": began.get(key(each), each.since)}) for each in reports]


def _ifbs_by_veth(kernel: Kernel) -> dict[int, Device]:
    return {veth: each for each in kernel.devices.values() if (veth := tc.veth_of(each))}


def _pods_to_limit(
    kernel: Kernel, view: ClusterView, existing: _Limits
) -> Iterator[tuple[NodePod, tc.Limit, Device | NotFound | None]]:
    """Yield each pod that should have a limit, with its veth. A host-network pod has none."""
    # A bridge forgets a silent pod, and a pod can mislead it, so a known veth is kept.
    known = {limit.pod_uid: kernel.devices[index] for index, limit in existing.items()}
    veths = {
        pod.uid: known.get(pod.uid) or find_veth(kernel, pod.addresses)
        for pod in view.pods
        if not pod.is_on_host_network
    }
    users = Counter(veth.index for veth in veths.values() if isinstance(veth, Device))
    for pod in view.pods:
        old = existing[known[pod.uid].index] if pod.uid in known else None
        limit = old if old and old.pool_uid in view.unreadable_pools else _ordered_limit(pod, view)
        if limit:
            veth = veths.get(pod.uid)
            if isinstance(veth, Device) and users[veth.index] > 1 and not old:
                veth = NotFound(f"{veth.name} leads to another pod too")
            yield pod, limit, veth


def _ordered_limit(pod: NodePod, view: ClusterView) -> tc.Limit | None:
    owner = owner_of_pod(view.groups, pod.namespace, pod.labels)
    if owner is None or owner.rate is None or owner.pool.spec.enforcement.type != Enforcer.AGENT:
        return None
    exceptions = parse_networks(owner.pool.spec.enforcement.except_cidrs)
    return tc.Limit(pod.uid, owner.pool.metadata.uid, owner.group.name, owner.rate, exceptions)


def _shape(
    kernel: Kernel, wanted: _Limits, existing: _Limits, names: Mapping[str, str]
) -> Iterator[DeviceUpdate]:
    ifbs = _ifbs_by_veth(kernel)
    for index, limit in wanted.items():
        veth = kernel.devices[index]
        if changes := tuple(tc.changes_to_shape(veth, ifbs.get(index), limit)):
            pod, rate = names.get(limit.pod_uid, "a pod"), format_rate(limit.rate)
            why = f"Limiting {pod} to {rate}, the rate of its group {limit.group}"
            if existing.get(index) == limit:
                why = f"Restoring the limit of {rate} on {pod}: the kernel differs from it"
            yield DeviceUpdate(veth.name, why, changes)


def _release(
    kernel: Kernel, wanted: _Limits, existing: _Limits, names: Mapping[str, str]
) -> Iterator[DeviceUpdate]:
    ifbs = _ifbs_by_veth(kernel)
    for index, device in kernel.devices.items():
        if device.kind == "veth" and index not in wanted:
            if changes := tuple(tc.changes_to_release(device, ifbs.get(index))):
                pod = names.get(existing[index].pod_uid, "a pod") if index in existing else "a pod"
                foreign = tc.foreign_qdisc(device, ifbs.get(index))
                cause = f"{foreign} belongs to another program" if foreign else "no pool limits it"
                yield DeviceUpdate(device.name, f"Releasing {pod}: {cause}", changes)
        elif tc.is_own_ifb(device):
            veth = kernel.devices.get(tc.veth_of(device) or 0)
            if veth is None or veth.kind != "veth":
                why = "Removing an ifb device: its veth is gone"
                yield DeviceUpdate(device.name, why, (tc.DeleteIfb(device.name),))
