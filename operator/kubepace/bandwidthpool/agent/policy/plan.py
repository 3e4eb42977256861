"""MERGED: One look at a node: what to change, and how each pod stands.

Which limit each pod is under: by the pools, or by the kernel where they cannot be read.

Gathers the steps for each device, with the reason for them.

What the agent tells the operator.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import ip_address, ip_network

from kubepace.api.bandwidthpool import Enforcer
from kubepace.api.bandwidthreport import PodReport
from kubepace.api.base import Json
from kubepace.api.resource import MAX_MESSAGE, Reason
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.agent.policy import traffic_control
from kubepace.bandwidthpool.agent.policy.kernel import Address, Device, Kernel, Network
from kubepace.bandwidthpool.agent.policy.traffic_control import KernelChange, Limit
from kubepace.bandwidthpool.agent.policy.veth_lookup import Missing, NeighbourProbe, find_veth
from kubepace.bandwidthpool.policy.membership import PoolGroup, owner_of_pod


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
class ClusterView:
    """What the API server last said."""

    workers: Sequence[Worker]
    claims: Sequence[PoolGroup]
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


def order_for(worker: Worker, view: ClusterView, standing: Limit | None) -> Limit | None:
    if standing and standing.pool_uid in view.unreadable_pools:
        return standing
    claim = owner_of_pod(view.claims, worker.namespace, worker.labels)
    if claim is None or claim.rate is None:
        return None
    enforcement = claim.pool.spec.enforcement
    if enforcement.type != Enforcer.AGENT:
        return None
    exceptions = networks(enforcement.except_cidrs)
    return Limit(worker.uid, claim.pool.metadata.uid, claim.group.name, claim.rate, exceptions)


def ifbs_by_veth(kernel: Kernel) -> dict[int, Device]:
    return {
        veth: each for each in kernel.devices.values() if (veth := traffic_control.veth_of(each))
    }


def standing_orders(kernel: Kernel, remembered: Mapping[int, Limit]) -> dict[int, Limit]:
    """By veth. What this process remembers comes first, since the kernel may have drifted."""
    ifbs = ifbs_by_veth(kernel)
    return {
        index: order
        for index, device in kernel.devices.items()
        if device.kind == "veth"
        and (order := remembered.get(index) or _left_on(device, ifbs.get(index)))
    }


def _left_on(veth: Device, ifb: Device | None) -> Limit | None:
    order = traffic_control.order_in(ifb.alias) if ifb else None
    if order is None and (bucket := veth.classes.get(traffic_control.CLASS)):
        order = Limit("", "", "", bucket.bytes_per_second * 8)
    if order is None:
        return None
    to_pod = traffic_control.has_own_root(veth)
    filters = veth.filters if to_pod or ifb is None else ifb.filters
    found = (traffic_control.network_in(each, to_pod=to_pod) for each in filters)
    return replace(order, exceptions=frozenset(filter(None, found)))


@dataclass(frozen=True, slots=True)
class Task:
    """Steps that depend on each other."""

    device: str
    why: str
    steps: tuple[KernelChange, ...]


def shaping(
    kernel: Kernel,
    wanted: Mapping[int, Limit],
    standing: Mapping[int, Limit],
    names: Mapping[str, str],
) -> Iterator[Task]:
    ifbs = ifbs_by_veth(kernel)
    for index, order in wanted.items():
        veth, before = kernel.devices[index], standing.get(index)
        if needed := tuple(traffic_control.to_shape(veth, ifbs.get(index), order)):
            pod, rate = names.get(order.pod_uid, "a pod"), format_rate(order.rate)
            why = (
                f"Restoring the limit of {rate} on {pod}: the kernel differs from it"
                if before == order
                else f"Limiting {pod} to {rate}: the order for its group {order.group}"
                + (" has changed" if before else " applies to it")
            )
            yield Task(veth.name, why, needed)


def releasing(
    kernel: Kernel,
    wanted: Mapping[int, Limit],
    standing: Mapping[int, Limit],
    names: Mapping[str, str],
) -> Iterator[Task]:
    """Removes all of the agent's own that is not wanted."""
    ifbs = ifbs_by_veth(kernel)
    for index, device in kernel.devices.items():
        if device.kind == "veth" and index not in wanted:
            if needed := tuple(traffic_control.to_release(device, ifbs.get(index))):
                pod = names.get(standing[index].pod_uid, "a pod") if index in standing else "a pod"
                foreign = traffic_control.foreign_qdisc(device, ifbs.get(index))
                cause = f"{foreign} is somebody else's" if foreign else "no order applies to it"
                yield Task(device.name, f"Releasing {pod}: {cause}", needed)
        elif traffic_control.is_own_ifb(device):
            veth = kernel.devices.get(traffic_control.veth_of(device) or 0)
            if veth is None or veth.kind != "veth":
                why = "Removing an ifb device: its veth is gone"
                yield Task(device.name, why, (traffic_control.DeleteIfb(device.name),))


SEARCH_SECONDS = 10.0
"""How long a pod's veth may be missing before that is reported."""

_HOST_NETWORK = Reason("HostNetwork", "It uses the node's own network, which is never shaped")


@dataclass(frozen=True, slots=True)
class ShapingState:
    orders: Mapping[int, Limit] = field(default_factory=dict)
    """By veth."""
    missing_since: Mapping[str, float] = field(default_factory=dict)
    """By the pod's UID."""


@dataclass(frozen=True, slots=True)
class PodLimit:
    """How an ordered pod stands. It is shaped if it has a veth that needs no task."""

    worker: Worker
    order: Limit
    veth: Device | None = None
    obstacle: Reason | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    tasks: tuple[Task, ...]
    pods: tuple[PodLimit, ...]
    questions: tuple[NeighbourProbe, ...]
    is_searching: bool
    memory: ShapingState


def plan(kernel: Kernel, view: ClusterView | None, memory: ShapingState, now: float) -> Plan:
    """Without a view, the limits that stand are kept in repair and nothing is removed."""
    standing, ifbs = standing_orders(kernel, memory.orders), ifbs_by_veth(kernel)
    if view is None:
        free = {
            index: order
            for index, order in standing.items()
            if not traffic_control.foreign_qdisc(kernel.devices[index], ifbs.get(index))
        }
        return Plan(
            tuple(shaping(kernel, free, standing, {})), (), (), False, ShapingState(standing)
        )

    pods, missing_since = [], {}
    questions: list[NeighbourProbe] = []
    for worker, order, place in _placed(kernel, view, standing):
        if place is None:
            pods.append(PodLimit(worker, order, obstacle=_HOST_NETWORK))
        elif isinstance(place, Missing):
            since = missing_since[worker.uid] = memory.missing_since.get(worker.uid, now)
            lost = Reason("NoInterface", f"Its own veth was not found: {place.why}")
            is_overdue = now - since >= SEARCH_SECONDS
            pods.append(PodLimit(worker, order, obstacle=lost if is_overdue else None))
            questions += place.questions
        elif foreign := traffic_control.foreign_qdisc(place, ifbs.get(place.index)):
            message = f"The qdisc {foreign} on {place.name} belongs to somebody else"
            pods.append(PodLimit(worker, order, obstacle=Reason("ForeignQdisc", message)))
        else:
            pods.append(PodLimit(worker, order, place))

    is_searching = any(now - since < SEARCH_SECONDS for since in missing_since.values())
    # A limit without its label may be that of a pod that is yet to be found, or of such a pool.
    wanted = {
        index: order
        for index, order in standing.items()
        if not order.pod_uid
        and (is_searching or view.unreadable_pools)
        and not traffic_control.foreign_qdisc(kernel.devices[index], ifbs.get(index))
    }
    wanted |= {pod.veth.index: pod.order for pod in pods if pod.veth}
    names = {worker.uid: str(worker) for worker in view.workers}
    tasks = (
        *shaping(kernel, wanted, standing, names),
        *releasing(kernel, wanted, standing, names),
    )
    return Plan(
        tasks, tuple(pods), tuple(questions), is_searching, ShapingState(wanted, missing_since)
    )


def _placed(
    kernel: Kernel, view: ClusterView, standing: Mapping[int, Limit]
) -> Iterator[tuple[Worker, Limit, Device | Missing | None]]:
    known = {order.pod_uid: index for index, order in standing.items()}
    places: dict[str, Device | Missing] = {
        # A bridge forgets a silent pod, and a pod can mislead it. So a known veth is kept.
        worker.uid: kernel.devices[known[worker.uid]]
        if worker.uid in known
        else find_veth(kernel, worker.addresses)
        for worker in view.workers
        if not worker.is_on_host_network
    }
    users = Counter(place.index for place in places.values() if isinstance(place, Device))
    for worker in view.workers:
        if order := order_for(worker, view, standing.get(known.get(worker.uid, 0))):
            place = places.get(worker.uid)
            if isinstance(place, Device) and users[place.index] > 1 and worker.uid not in known:
                place = Missing(f"{place.name} leads to another pod too")
            yield worker, order, place


def pod_reports(plan: Plan, failures: Mapping[str, str], now: float) -> list[PodReport]:
    """The plan must be of a kernel that was read after the last change. `failures` is by device."""
    unfinished = {task.device for task in plan.tasks}
    reports = []
    for pod in sorted(plan.pods, key=lambda each: str(each.worker)):
        obstacle = pod.obstacle
        if pod.veth and pod.veth.name in unfinished:
            cause = failures.get(pod.veth.name, "the kernel does not keep the settings")
            obstacle = Reason("ShapingFailed", f"{pod.veth.name} cannot be shaped: {cause}")
        is_shaped = pod.veth is not None and obstacle is None
        reports.append(
            PodReport(
                uid=pod.worker.uid,
                namespace=pod.worker.namespace,
                name=pod.worker.name,
                pool_uid=pod.order.pool_uid,
                group=pod.order.group,
                rate=pod.order.rate if is_shaped else None,
                since=int(now) if is_shaped else None,
                reason=obstacle.reason if obstacle else None,
                message=obstacle.message[:MAX_MESSAGE] if obstacle else None,
            )
        )
    return reports


def keeping_since(reports: Iterable[PodReport], earlier: Iterable[PodReport]) -> list[PodReport]:
    """A limit that has not changed keeps the time at which it took effect."""
    began = {_limit(each): each.since for each in earlier if each.since is not None}
    return [
        each.model_copy(update={"since": began.get(_limit(each), each.since)}) for each in reports
    ]


def _limit(report: PodReport) -> tuple[str, str, str, int | None]:
    return report.uid, report.pool_uid, report.group, report.rate
