"""The choice of a node for each pod that waits: which are steered, which ask for one, which wait.

A pod *fits* a node if its other requests do, and its floor does once its neighbours are at theirs.
Of those nodes it takes the one that it keeps on for the least extra time: by outlasting the pods
there, or by slowing them. So pods that end together share a node, and other nodes run empty.

- A pod that must start takes any node that it fits. If there is none, it asks for a new one by
  being released with no affinity. With `start: Now` it also does so rather than be slowed much.
- A held pod needs idle CPU too. It takes only a node that `capacity` keeps, or that outlasts it.
  If no node outlasts it, it may keep one on for as long as its share of a new node would cost.
- If the held pods need more nodes than are on, the most urgent are released to ask for them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from kubepace.api.pod_resources import CPU
from kubepace.planner.policy.capacity import Capacity, Group, group_pods, needed_capacity
from kubepace.planner.policy.model import PodSnapshot, Snapshot, State
from kubepace.planner.policy.nodes import NodeLoad, PacedPod, to_millicores
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.scheduling.fit import (
    FreeCapacity,
    FreeCapacityIndex,
    Mask,
    NodeSelectorIndex,
    PodRequirements,
    Toleration,
    mask_of,
    members,
)
from kubepace.scheduling.spread import Spread, SpreadIndex

# The index counts these beside real resources. Its CPU is what the floors leave.
_IDLE_CPU, _UNREQUESTED, _SECONDS = "idle cpu", "unrequested cpu", "seconds on"
_BEFORE_OVERLOAD = "cpu before overload"
_FOR_EVER = 2**24


@dataclass(slots=True)
class Placements:
    """Where each pod that waited for the planner goes."""

    steered: dict[PacedPod, tuple[str, ...]] = field(default_factory=dict)
    """The chosen node of each pod, and then its fallbacks."""
    for_new_nodes: list[PacedPod] = field(default_factory=list)
    held: list[PacedPod] = field(default_factory=list)


class Placer:
    """The open nodes, indexed by what they have left, as pods are added to them one by one."""

    def __init__(self, snapshot: Snapshot, loads: Iterable[NodeLoad], now: float) -> None:
        self._snapshot, self._now = snapshot, now
        self._loads = sorted(loads, key=_keeping_order)
        self._open = mask_of(index for index, load in enumerate(self._loads) if load.is_open)
        self._selectors = NodeSelectorIndex((n.name, n.node.capacity) for n in self._loads)
        self._free = FreeCapacityIndex(map(_free_on, self._loads))
        self._allowed: dict[PodRequirements, Mask] = {}
        self._spreads: SpreadIndex | None = None

    def fits_already(self, seen: PodSnapshot) -> bool:
        """Tell whether some node has the CPU for a pod, so that it waits for something else."""
        pod = seen.pod.requirements
        fitting = self._free.fitting(pod, self._allowing(pod))
        return bool(self._free.with_free(_UNREQUESTED, dict(pod.requests).get(CPU, 0), fitting))

    def make_room(self, seen: PodSnapshot, paced: PacedPod | None) -> bool:
        """Have its namespace make room for a pod that cannot be scheduled. Tell whether it can.

        A paced pod may have them shrink to their floors, and any other to their own pacing.
        """
        pod = paced.at_floor if paced else seen.pod.requirements
        fitting = self._free.fitting(pod, self._allowing(pod))
        if paced and (nodes := self._ranked(paced, fitting)):
            self._add(paced, nodes[0])
            return True
        cores = dict(pod.requests).get(CPU, 0) / 1000
        for index in islice(members(fitting), PARAMETERS.candidates):
            load = self._loads[index]
            if load.unrequested + load.spare_of(seen.namespace) >= cores:
                load.yielding |= {seen.namespace}
                load.reserve(pod)
                self._free.put(index, _free_on(load))
                return True
        return False

    def place(
        self,
        urgent: Sequence[PacedPod],
        holdable: Sequence[PacedPod],
        pending: Sequence[PacedPod],
        state: State,
    ) -> Placements:
        """`pending` are the pods that already wait for a new node."""
        done = Placements()
        for pod in sorted(urgent, key=lambda pod: (-pod.seconds, pod.uid)):
            fitting = self._fitting(pod, self._open)
            is_now, nodes = pod.demand.latest_start is None, []
            if is_now:
                nodes = self._ranked(
                    pod, self._free.with_free(_BEFORE_OVERLOAD, _use(pod, 1.0), fitting)
                )
            if not (nodes or (is_now and pod.can_await_node(self._snapshot, self._now))):
                nodes = self._ranked(pod, fitting)
            if nodes:
                done.steered[pod] = self._steer(pod, nodes)
            else:
                done.for_new_nodes.append(pod)

        if not holdable:
            return done
        empty = FreeCapacityIndex(NodeLoad.of(load.node).free for load in self._loads)

        def with_nodes(pods: Iterable[PacedPod]) -> Iterator[tuple[PacedPod, Mask]]:
            for pod in pods:
                allowed = self._allowing(pod.seen.pod.requirements)
                yield pod, empty.fitting(pod.at_floor, allowed)

        for group in group_pods(with_nodes(holdable), with_nodes([*pending, *done.for_new_nodes])):
            self._place_held(
                group, needed_capacity(group, self._loads, state.node_size, self._now), done
            )
        return done

    def _place_held(self, group: Group, capacity: Capacity, done: Placements) -> None:
        # One pod is enough to ask for the last node. The others choose once it is there.
        to_ask = capacity.missing - 1.0 if self._snapshot.can_grow else -1.0
        for pod in sorted(group.held, key=lambda pod: (pod.demand.latest_start, pod.uid)):
            share = capacity.share_of_node(pod)
            idle = self._free.with_free(_IDLE_CPU, _use(pod, PARAMETERS.idle_share), group.nodes)
            lasting = self._lasting(pod.seconds, group.nodes)
            # If no node would be on for it anyway, it will cost its share of one whenever it runs.
            extra = share * (pod.seconds + self._snapshot.node_start)
            worth_it = idle & (
                capacity.kept | (lasting or self._lasting(pod.seconds - extra, idle))
            )
            if worth_it and (nodes := self._ranked(pod, self._fitting(pod, worth_it))):
                done.steered[pod] = self._steer(pod, nodes)
            elif to_ask >= 0:
                to_ask -= share
                done.for_new_nodes.append(pod)
            else:
                done.held.append(pod)

    def _allowing(self, pod: PodRequirements) -> Mask:
        if (found := self._allowed.get(pod)) is None:
            found = self._allowed[pod] = self._selectors.allowing(pod) & self._open
        return found

    def _fitting(self, pod: PacedPod, among: Mask) -> Mask:
        """Return those of the nodes that the scheduler would accept for the pod at its floor."""
        seen = pod.seen
        nodes = among & self._allowing(seen.pod.requirements)
        for spread in seen.preferences.spreads:
            nodes &= self._within_skew(seen, spread) if spread.is_required else nodes
        return self._free.fitting(pod.at_floor, nodes)

    def _lasting(self, seconds: float, among: Mask) -> Mask:
        return self._free.with_free(_SECONDS, min(max(int(seconds), 0), _FOR_EVER), among)

    def _ranked(self, pod: PacedPod, among: Mask) -> list[int]:
        """Return the best of those nodes that takes the pod's floor, and then the next best."""
        for _ in range(PARAMETERS.candidate_rounds):
            if not among:
                break
            ranked = self._candidates(pod, among)
            for position, index in enumerate(ranked):
                if self._loads[index].takes_floor(pod):
                    return ranked[position:]
            among &= ~mask_of(ranked)
        return []

    def _candidates(self, pod: PacedPod, among: Mask) -> list[int]:
        """Return some of those nodes, best first. The pod's own preferences outrank ours."""
        seen, loads = pod.seen, self._loads
        for term in seen.preferences.preferred:
            preferring = PodRequirements((), ((term,),), seen.pod.requirements.tolerations)
            among = among & self._allowing(preferring) or among
        for spread in seen.preferences.spreads:
            among = among & self._within_skew(seen, spread) or among
        lasting = self._lasting(pod.seconds, among)
        idle = self._free.with_free(_IDLE_CPU, _use(pod, 1.0), among)
        tiers = lasting & idle, lasting & ~idle, idle & ~lasting, among & ~(lasting | idle)
        each_sort = (islice(members(tier), PARAMETERS.candidates // 2) for tier in tiers)
        looked_at = islice(chain.from_iterable(each_sort), PARAMETERS.candidates)
        return sorted(looked_at, key=lambda index: _extra_seconds(pod, loads[index]))

    def _steer(self, pod: PacedPod, nodes: Sequence[int]) -> tuple[str, ...]:
        self._add(pod, nodes[0])
        is_sampled = len(self._snapshot.nodes) > PARAMETERS.sampled_above
        fallbacks = [each for each in nodes[1:] if is_sampled and not self._loads[each].is_empty]
        return tuple(self._loads[index].name for index in (nodes[0], *fallbacks))

    def _add(self, pod: PacedPod, index: int) -> None:
        self._loads[index].add(pod)
        self._free.put(index, _free_on(self._loads[index]))
        if self._spreads:
            self._spreads.add(pod.seen.namespace, pod.seen.labels, index)

    def _within_skew(self, seen: PodSnapshot, spread: Spread) -> Mask:
        # By default the scheduler counts every node that the pod selects, whatever its taints.
        selecting = PodRequirements((), seen.pod.requirements.node_selectors, (Toleration(),))
        eligible = self._selectors.allowing(selecting)
        self._spreads = self._spreads or self._count_spreads()
        return self._spreads.allowing(seen.namespace, seen.labels, spread, eligible)

    def _count_spreads(self) -> SpreadIndex:
        indexes = {load.name: index for index, load in enumerate(self._loads)}
        bound = (p for p in self._snapshot.pods if p.node in indexes and not p.pod.is_terminating)
        pods = [(each.namespace, each.labels, indexes[each.node]) for each in bound]
        for index, load in enumerate(self._loads):
            new = (pod.seen for pod in load.paced if pod.is_new)
            pods += ((seen.namespace, seen.labels, index) for seen in new)
        return SpreadIndex([load.node.capacity.labels for load in self._loads], pods)


def _keeping_order(load: NodeLoad) -> tuple[float, float, bool, str]:
    return -load.seconds, -load.use, load.node.has_idle_taint, load.name


def _use(pod: PacedPod, share: float) -> int:
    return max(to_millicores(share * pod.demand.use + pod.demand.other_cpu), 1)


def _extra_seconds(pod: PacedPod, load: NodeLoad) -> float:
    """Return how much longer the node stays on for the pod, with a little for CPU left idle."""
    cores, use = max(load.cores, 0.001), pod.demand.use
    idle = cores - load.use - use
    overload = min(max(-idle, 0.0), use) / cores
    extra = (
        max(pod.seconds - load.seconds, 0.0) + PARAMETERS.overload_weight * overload * pod.seconds
    )
    # Of nodes that cost nothing, one that stays on anyway comes first, and then the fullest.
    tie = max(idle, 0.0) / cores + (load.seconds != math.inf)
    return extra + PARAMETERS.tie_weight * tie * pod.seconds


def _free_on(load: NodeLoad) -> FreeCapacity:
    amounts = load.free.amounts | {
        CPU: to_millicores(load.cores - load.floor),
        _IDLE_CPU: to_millicores(load.cores - load.use),
        _BEFORE_OVERLOAD: to_millicores(PARAMETERS.most_overload * load.cores - load.use),
        _UNREQUESTED: to_millicores(load.unrequested),
        _SECONDS: int(min(load.seconds, _FOR_EVER)),
    }
    return FreeCapacity(amounts, load.free.exclusive)
