"""One look at a node: what to change, and how each pod stands."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kubepace.api.resource import Finding
from kubepace.policy.shaping import steps
from kubepace.policy.shaping.finding import Missing, Question, find_veth
from kubepace.policy.shaping.kernel import Device, Kernel
from kubepace.policy.shaping.layout import Order
from kubepace.policy.shaping.orders import View, Worker, ifbs_by_veth, order_for, standing_orders
from kubepace.policy.shaping.tasks import Task, releasing, shaping

SEARCH_SECONDS = 10.0
"""How long a pod's veth may be missing before that is reported."""

_HOST_NETWORK = Finding("HostNetwork", "It uses the node's own network, which is never shaped")


@dataclass(frozen=True, slots=True)
class Memory:
    orders: Mapping[int, Order] = field(default_factory=dict)
    """By veth."""
    missing_since: Mapping[str, float] = field(default_factory=dict)
    """By the pod's UID."""


@dataclass(frozen=True, slots=True)
class Standing:
    """How an ordered pod stands. It is shaped if it has a veth that needs no task."""

    worker: Worker
    order: Order
    veth: Device | None = None
    obstacle: Finding | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    tasks: tuple[Task, ...]
    pods: tuple[Standing, ...]
    questions: tuple[Question, ...]
    is_searching: bool
    memory: Memory


def plan(kernel: Kernel, view: View | None, memory: Memory, now: float) -> Plan:
    """Without a view, the limits that stand are kept in repair and nothing is removed."""
    standing, ifbs = standing_orders(kernel, memory.orders), ifbs_by_veth(kernel)
    if view is None:
        free = {
            index: order
            for index, order in standing.items()
            if not steps.foreign_qdisc(kernel.devices[index], ifbs.get(index))
        }
        return Plan(tuple(shaping(kernel, free, standing, {})), (), (), False, Memory(standing))

    pods, missing_since = [], {}
    questions: list[Question] = []
    for worker, order, place in _placed(kernel, view, standing):
        if place is None:
            pods.append(Standing(worker, order, obstacle=_HOST_NETWORK))
        elif isinstance(place, Missing):
            since = missing_since[worker.uid] = memory.missing_since.get(worker.uid, now)
            lost = Finding("NoInterface", f"Its own veth was not found: {place.why}")
            is_overdue = now - since >= SEARCH_SECONDS
            pods.append(Standing(worker, order, obstacle=lost if is_overdue else None))
            questions += place.questions
        elif foreign := steps.foreign_qdisc(place, ifbs.get(place.index)):
            message = f"The qdisc {foreign} on {place.name} belongs to somebody else"
            pods.append(Standing(worker, order, obstacle=Finding("ForeignQdisc", message)))
        else:
            pods.append(Standing(worker, order, place))

    is_searching = any(now - since < SEARCH_SECONDS for since in missing_since.values())
    # A limit without its label may be that of a pod that is yet to be found, or of such a pool.
    wanted = {
        index: order
        for index, order in standing.items()
        if not order.pod_uid
        and (is_searching or view.unreadable_pools)
        and not steps.foreign_qdisc(kernel.devices[index], ifbs.get(index))
    }
    wanted |= {pod.veth.index: pod.order for pod in pods if pod.veth}
    names = {worker.uid: str(worker) for worker in view.workers}
    tasks = (
        *shaping(kernel, wanted, standing, names),
        *releasing(kernel, wanted, standing, names),
    )
    return Plan(tasks, tuple(pods), tuple(questions), is_searching, Memory(wanted, missing_since))


def _placed(
    kernel: Kernel, view: View, standing: Mapping[int, Order]
) -> Iterator[tuple[Worker, Order, Device | Missing | None]]:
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
