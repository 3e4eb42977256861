"""The plan for all paced pods: the request of each, and for each gated one whether and where to go.

`plan` counts the pods on each node (`nodes`), chooses nodes for those that wait (`placement`), and
then divides each busy node's CPU (`divide`). It changes none of its arguments.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.resource import Reason
from kubepace.planner.policy.divide import divide, is_busy
from kubepace.planner.policy.model import HeldPod, Order, Plan, PodSnapshot, Snapshot, Stage, State
from kubepace.planner.policy.nodes import (
    NodeLoad,
    PacedPod,
    guess_seconds,
    largest_size,
    review_nodes,
)
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.planner.policy.placement import Placements, Placer

HELD = Reason("Held", "No node that stays on has room for it yet")
NEEDS_NODE = Reason("NeedsNode", "No node has room for it, so it asks for a new one")
NOT_STEERED = Reason("NotSteered", "Other rules than the planner's choose its node")
NODE_BUSY = Reason(
    "NodeBusy", "Its node is busy, so it requests the CPU that it is expected to use"
)
SHARING = Reason("Sharing", "Its node is full, so the paced pods there divide its CPU")


@dataclass(slots=True)
class _Waiting:
    """The pods that have no node, by what they wait for."""

    urgent: list[PacedPod] = field(default_factory=list)
    holdable: list[PacedPod] = field(default_factory=list)
    pending: list[PacedPod] = field(default_factory=list)
    """Those that have asked for a new node, which may yet come."""
    stuck: list[tuple[PodSnapshot, PacedPod | None]] = field(default_factory=list)
    """Those that the scheduler has no room for, paced or not."""
    released: dict[str, tuple[Order, float]] = field(default_factory=dict)
    """The orders that still stand, with their times."""


def plan(snapshot: Snapshot, state: State, now: float) -> Plan:
    """Plan from a snapshot of the cluster, and the state that the last plan returned."""
    loads = {n.name: NodeLoad.of(n) for n in snapshot.nodes if n.name not in snapshot.settled}
    waiting = _count_pods(snapshot, loads, state, now)
    state = review_nodes(list(loads.values()), state, snapshot, now)

    placed, room_made_at = Placements(), {}
    if waiting.urgent or waiting.holdable or waiting.stuck:
        placer = Placer(snapshot, loads.values(), now)
        room_made_at = _make_room(placer, waiting, state, now)
        placed = placer.place(waiting.urgent, waiting.holdable, waiting.pending, state)

    busy = {name for name, load in loads.items() if is_busy(load, was_busy=name in state.busy)}
    orders = {pod.uid: Order(pod.wanted, NEEDS_NODE, releases=True) for pod in placed.for_new_nodes}
    for name, load in loads.items():
        if load.paced:
            orders.update(_orders_on(load, placed, name in busy, now))
    starting = (pod.uid for pod in (*placed.steered, *placed.for_new_nodes))
    released = waiting.released | {uid: (orders[uid], now) for uid in starting}
    orders |= {uid: order for uid, (order, _) in waiting.released.items()}
    orders |= {pod.uid: Order(None, HELD) for pod in placed.held}
    held = [
        HeldPod(replace(pod.seen.pod, requirements=pod.requirements(pod.wanted)), start)
        for pod in placed.held
        if (start := pod.demand.latest_start) is not None
    ]
    return Plan(
        orders, held, replace(state, released=released, room_made_at=room_made_at, busy=busy)
    )


def _make_room(placer: Placer, waiting: _Waiting, state: State, now: float) -> dict[str, float]:
    """Make room for the pods that lack only CPU, and return when that was first done for each."""
    kept_for, again_after = PARAMETERS.room_seconds
    times = {}
    for seen, paced in waiting.stuck:
        made_at = state.room_made_at.get(seen.pod.uid, -math.inf)
        if now - made_at < again_after:
            times[seen.pod.uid] = made_at
            if now - made_at < kept_for:
                placer.make_room(seen, paced)
        elif not placer.fits_already(seen) and placer.make_room(seen, paced):
            times[seen.pod.uid] = now
    return times


def _count_pods(
    snapshot: Snapshot, loads: Mapping[str, NodeLoad], state: State, now: float
) -> _Waiting:
    """Add each pod to the load of its node, and sort those that have none."""
    waiting, size = _Waiting(), largest_size(snapshot.nodes)
    memory_per_core = 1000 * size.get(MEMORY, 0) / (size.get(CPU) or math.inf)
    # Bound pods come first, since whether a steered pod has room depends on all of them.
    for seen in sorted(snapshot.pods, key=lambda each: not each.node):
        demand, load = snapshot.demands.get(seen.pod.uid), loads.get(seen.node)
        if demand is None or seen.pod.is_terminating:
            if load:
                load.add_unpaced(seen, now)
            elif seen.stage is Stage.UNSCHEDULABLE:
                waiting.stuck.append((seen, None))
            continue
        seconds = guess_seconds(seen, now) if demand.seconds is None else demand.seconds
        pod = PacedPod(seen, demand, seconds, not seen.node, memory_per_core)
        if load:
            load.add(pod)
        elif pod.is_new:
            _sort_unbound(pod, waiting, snapshot, loads, state, now)
    return waiting


def _sort_unbound(
    pod: PacedPod,
    waiting: _Waiting,
    snapshot: Snapshot,
    loads: Mapping[str, NodeLoad],
    state: State,
    now: float,
) -> None:
    seen, demand = pod.seen, pod.demand
    is_refused = seen.stage is Stage.UNSCHEDULABLE
    # An order stands until the pod is bound, or every plan would move it before it got there.
    order, since = state.released.get(pod.uid) or (None, now)
    load = loads.get(order.nodes[0]) if order and order.nodes else None
    if order and load and load.node.is_open and now - since < PARAMETERS.binding_seconds:
        load.add(pod)
        has_room = load.promise(order.cpu or 0.0)
        awaits_room = order.awaits_room and not has_room
        waiting.released[pod.uid] = replace(order, awaits_room=awaits_room), since
    elif seen.stage is Stage.GATED and (order is None or order.nodes):
        may_wait = seen.namespace not in snapshot.short_of_quota
        if seen.preferences.is_unknown:
            waiting.released[pod.uid] = Order(demand.desired, NOT_STEERED, releases=True), now
        elif may_wait and (demand.latest_start or 0.0) - PARAMETERS.release_lead > now:
            waiting.holdable.append(pod)
        else:
            waiting.urgent.append(pod)
    elif order and (not is_refused or _may_get_node(pod, snapshot, state, since, now)):
        waiting.released[pod.uid] = replace(order, awaits_room=False), since
        waiting.pending.append(pod)
    elif is_refused:
        waiting.stuck.append((seen, pod))


def _may_get_node(
    pod: PacedPod, snapshot: Snapshot, state: State, asked_at: float, now: float
) -> bool:
    # Many nodes come a few at a time, so the wait starts again whenever one has come.
    since = max([asked_at, *(pool.since for pool in state.pools.values())])
    return pod.can_await_node(snapshot, since) and now < since + snapshot.node_start


def _orders_on(
    load: NodeLoad, placed: Placements, is_divided: bool, now: float
) -> Iterator[tuple[str, Order]]:
    if is_divided:
        sizes = divide(load, now)
    else:
        # Only a pod that is alone can find less room on a quiet node than it asks for.
        new = (pod for pod in load.paced if pod.is_new)
        sizes = {pod: max(min(pod.demand.desired, load.cores), pod.demand.floor) for pod in new}
    for pod, size in sizes.items():
        if nodes := placed.steered.get(pod):
            # It starts with what is free now, if that is enough, and is raised once it is bound.
            first = min(size, load.unrequested) if load.unrequested >= pod.demand.floor else size
            why = _why_steered(load, pod)
            yield pod.uid, Order(first, why, nodes, not load.promise(first), releases=True)
        else:
            least = min(pod.wanted, max(pod.demand.request, pod.wanted / PARAMETERS.tolerance))
            why = SHARING if size < least - 0.001 else NODE_BUSY
            yield pod.uid, Order(size, why, is_short=size < pod.demand.floor - 0.001)


def _why_steered(load: NodeLoad, pod: PacedPod) -> Reason:
    if load.seconds == math.inf:
        return Reason("Steered", f"Node {load.name} has room, and stays on anyway")
    if len(load.paced) > 1 or load.seconds > pod.seconds:
        return Reason("Steered", f"Node {load.name} has room, and is on for other pods")
    return Reason("Steered", f"No node that is in use has room, and {load.name} is empty")
