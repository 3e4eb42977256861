"""The load of each node as a plan is made, and which nodes may get pods.

A node's CPU is counted twice: by its pods' floors, which must fit, and by their use, which says
whether one more pod would slow them. A pod that is not paced counts at its request in both.

Packing must not run a node out of memory that spreading would have spared. So a paced pod counts
at its measured peak if it requests less, and with neither, at its CPU's share of a node's memory.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.planner.policy.model import (
    Demand,
    NodePool,
    NodeSnapshot,
    PodSnapshot,
    Snapshot,
    State,
)
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.scheduling.fit import DEFAULT_POD_SLOTS, FreeCapacity, PodRequirements, PodRole


@dataclass(slots=True, eq=False)
class PacedPod:
    """A pod with its demand."""

    seen: PodSnapshot
    demand: Demand
    seconds: float
    """The time that it is expected to run on."""
    is_new: bool = False
    """Whether it has no node yet, and so holds no CPU."""
    memory_per_core: float = 0.0
    uid: str = field(init=False)
    wanted: float = field(init=False)
    """The request at which it is not slowed on a busy node."""
    amounts: dict[str, float] = field(init=False)
    """What it takes of a node at full speed, in the units of `PodRequirements`."""

    _at_floor: PodRequirements | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        demand, self.uid = self.demand, self.seen.pod.uid
        self.wanted = max(demand.floor, min(demand.use * PARAMETERS.use_headroom, demand.most))
        self.amounts = dict(self.seen.pod.requirements.requests)
        self.amounts[CPU] = (demand.use + demand.other_cpu) * 1000
        requested = self.amounts.get(MEMORY, 0) - (demand.memory_saved if self.is_new else 0)
        memory = max(requested, demand.peak_memory or 0) or demand.use * self.memory_per_core
        self.amounts[MEMORY] = int(memory)

    @property
    def at_floor(self) -> PodRequirements:
        self._at_floor = self._at_floor or self.requirements(self.demand.floor)
        return self._at_floor

    def can_await_node(self, snapshot: Snapshot, now: float) -> bool:
        """Tell whether a node that is asked for now would come in time for it."""
        return snapshot.can_grow and now + snapshot.node_start + self.seconds < self.demand.due

    def requirements(self, cores: float) -> PodRequirements:
        """Return what the pod asks of a node if its paced container requests that many cores."""
        written = self.seen.pod.requirements
        amounts = self.amounts | {CPU: to_millicores(cores + self.demand.other_cpu)}
        requests = tuple(sorted((name, int(size)) for name, size in amounts.items() if size > 0))
        return PodRequirements(
            requests, written.node_selectors, written.tolerations, written.exclusive
        )


@dataclass(slots=True, eq=False)
class NodeLoad:
    """One node, with the pods that it has or is about to get."""

    node: NodeSnapshot
    free: FreeCapacity
    """What the scheduler finds left of each resource. A new pod's CPU is counted once promised."""
    cores: float
    """The CPU that is there for paced containers."""
    paced: list[PacedPod] = field(default_factory=list)
    floor: float = 0.0
    desired: float = 0.0
    use: float = 0.0
    raises: float = 0.0
    """The CPU that its pods would need beyond their floors to run at full speed."""
    seconds: float = 0.0
    """The time until its last pod ends. It is infinite for a node that stays on anyway."""
    is_marked: bool = False
    is_empty: bool = True
    is_open: bool = True
    yielding: frozenset[str] = frozenset()
    """The namespaces that have a pod which cannot be scheduled without their spare CPU here."""

    @classmethod
    def of(cls, node: NodeSnapshot) -> "NodeLoad":
        allocatable = node.capacity.allocatable
        free = FreeCapacity({POD_SLOTS: DEFAULT_POD_SLOTS, **allocatable})
        seconds = math.inf if node.stays_on else 0.0
        return cls(node, free, allocatable.get(CPU, 0) / 1000, seconds=seconds)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def unrequested(self) -> float:
        return self.free.amounts.get(CPU, 0) / 1000

    def promise(self, cores: float) -> bool:
        """Count the request of a new pod's paced container, and tell whether it is free already."""
        self.free.amounts[CPU] = self.free.amounts.get(CPU, 0) - to_millicores(cores)
        return self.free.amounts[CPU] >= 0

    def reserve(self, pod: PodRequirements) -> None:
        self.free.reserve(pod)
        self.cores -= dict(pod.requests).get(CPU, 0) / 1000

    def spare_of(self, namespace: str) -> float:
        """Return the CPU that a namespace's pods hold beyond what their own pacing asks for."""
        own = (pod.demand for pod in self.paced if pod.seen.namespace == namespace)
        return sum(max(demand.request - demand.desired, 0.0) for demand in own)

    def add_unpaced(self, seen: PodSnapshot, now: float) -> None:
        pod = seen.pod
        self.reserve(pod.requirements)
        if pod.role is PodRole.WORK and not pod.is_terminating:
            self.is_empty, self.is_marked = False, self.is_marked or seen.is_marked
            seconds = math.inf if seen.is_service else guess_seconds(seen, now)
            self.seconds = max(self.seconds, seconds)

    def add(self, pod: PacedPod) -> None:
        demand = pod.demand
        self.paced.append(pod)
        left, written = self.free.amounts, pod.seen.pod.requirements
        memory = left.get(MEMORY, 0) - int(pod.amounts[MEMORY])
        self.free.reserve(pod.requirements(0) if pod.is_new else written)
        left[MEMORY] = memory
        self.cores -= demand.other_cpu
        self.floor += demand.floor
        self.desired += demand.desired
        self.use += demand.use
        self.raises += raise_of(demand)
        self.seconds = max(self.seconds, pod.seconds)
        self.is_empty, self.is_marked = False, self.is_marked or pod.seen.is_marked

    def takes_floor(self, pod: PacedPod) -> bool:
        """Tell whether the pod's floor fits, with room left for an average pod's raise.

        By default a floor covers twice the work, so few pods need a raise at one time. Only the
        pods of its own namespace are shrunk for it.
        """
        demand, namespace = pod.demand, pod.seen.namespace
        free = self.cores - demand.other_cpu - demand.floor - self.floor + 1e-6
        if self.paced and free < (self.raises + raise_of(demand)) / (len(self.paced) + 1):
            return False
        others = (each for each in self.paced if each.seen.namespace != namespace)
        return free >= sum(max(each.demand.request - each.demand.floor, 0.0) for each in others)


def to_millicores(cores: float) -> int:
    return round(cores * 1000)


def raise_of(demand: Demand) -> float:
    return max(min(demand.use, demand.most) - demand.floor, 0.0)


def guess_seconds(seen: PodSnapshot, now: float) -> float:
    return max(now - seen.pod.created_at, PARAMETERS.unknown_seconds)


def review_nodes(loads: Sequence[NodeLoad], state: State, snapshot: Snapshot, now: float) -> State:
    """Close the nodes that must not get pods, and mark those that stay on even if empty."""
    pinned = {n.name: state.pinned_since.get(n.name, now) for n in loads if n.is_marked}
    # A PowerPool that has tainted a node means to switch it off, however long it waits first.
    unused = (n for n in loads if n.is_empty and n.node.is_open and not n.node.has_idle_taint)
    empty = {n.name: state.empty_since.get(n.name, now) for n in unused}
    pools, can_grow = _review_pools(snapshot.nodes, state.pools, empty, now), snapshot.can_grow
    staying = {key for key, pool in pools.items() if pool.stays_on}
    for load in loads:
        is_pinned = now - pinned.get(load.name, now) > PARAMETERS.longest_pinned
        # The marks keep nothing from a node that no autoscaler would remove or replace.
        is_pinned = is_pinned and can_grow and not load.node.stays_on
        load.is_open = load.node.is_open and not is_pinned
        if not can_grow or (staying and _pool_key(load.node) in staying):
            load.seconds = math.inf
    size = largest_size(snapshot.nodes) or state.node_size
    return replace(state, pinned_since=pinned, empty_since=empty, pools=pools, node_size=size)


def _review_pools(
    nodes: Sequence[NodeSnapshot],
    before: Mapping[Hashable, NodePool],
    empty_since: Mapping[str, float],
    now: float,
) -> dict[Hashable, NodePool]:
    """Recognise the pools that are fixed or at their least size, which no setting may say.

    If a node is left empty while no node like it comes or goes, the busy ones would be left too.
    To hold or crowd pods for their sake would save nothing, and take room from later pods.
    """
    members: defaultdict[Hashable, set[str]] = defaultdict(set)
    for node in nodes:
        if node.is_open:
            members[_pool_key(node)].add(node.name)
    pools = {}
    for key, names in members.items():
        pool = before[key] if key in before and before[key].nodes == names else NodePool(names, now)
        earliest = min(map(empty_since.__getitem__, names & empty_since.keys()), default=now)
        longest = now - max(earliest, pool.since)
        pools[key] = (
            replace(pool, stays_on=True) if longest > PARAMETERS.autoscaler_patience else pool
        )
    return pools


def _pool_key(node: NodeSnapshot) -> Hashable:
    return node.capacity.allocatable.get(CPU), node.capacity.taints, node.stays_on


def largest_size(nodes: Iterable[NodeSnapshot]) -> Mapping[str, int]:
    sizes = (node.capacity.allocatable for node in nodes)
    return max(sizes, key=lambda size: size.get(CPU, 0), default={})
