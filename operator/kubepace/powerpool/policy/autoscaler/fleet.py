"""The autoscaler's input and plans, and the `Fleet` from which the rules for waking take machines.

Every rule uses running machines first, then booting ones, then calls off a stop, then wakes a
machine, and last waits for one that is shutting down. Of the sleeping machines it takes those with
the fewest failed starts, and leaves those whose GPUs or other devices it would not use. Times are
seconds since the epoch.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache

from kubepace.api.capacityrequest import CapacityRequest, Phase
from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.api.resource import Reason
from kubepace.planner.policy.model import Demand, HeldPod
from kubepace.powerpool.policy.autoscaler.packing import Bins
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.scheduling.fit import (
    DEFAULT_POD_SLOTS,
    FreeCapacity,
    FreeCapacityIndex,
    Mask,
    NodeCapacity,
    NodeSelectorIndex,
    Pod,
    PodRequirements,
    PodRole,
    mask_of,
    members,
    node_allows,
)

SPARE, MIN_ON = "Spare", "MinOn"
"""The reasons for keeping a machine on that promise its room to no pod or request."""
HELD_POD, STEERED = "HeldPod", "Steered"
"""The reasons for keeping a machine on for paced pods that have yet to start."""
_COMMON = (CPU, MEMORY, POD_SLOTS, "ephemeral-storage", "hugepages-", "attachable-volumes-")


class Stage(Enum):
    """How soon a machine could take pods."""

    AWAKE = auto()
    BOOTING = auto()
    LEAVING = auto()
    """It is tainted for a stop that can still be called off at no cost."""
    STOPPING = auto()
    """It can be woken once it is off."""
    ASLEEP = auto()
    UNAVAILABLE = auto()
    """It takes no pods, and cannot be woken."""


@dataclass(frozen=True)
class Machine:
    """A node as the autoscaler sees it."""

    name: str
    stage: Stage
    capacity: NodeCapacity | None
    """This is None if the machine has never been seen up. No pod fits it then."""
    since: float = 0.0
    """When it became idle or used, began to boot, or went off."""
    pods: tuple[Pod, ...] = ()
    may_stop: bool = False
    """Whether it belongs to the pool, and no guard forbids stopping it once it is empty."""
    is_draining: bool = False
    light_since: float | None = None
    """Since when its utilization has been under `spec.drain.belowPercent`."""
    up_since: float | None = None
    is_warming_up: bool = False
    """Whether it is up, but does not offer its devices or its network yet."""
    start_failures: int = 0
    boot_seconds: float | None = None
    """How long its last start took, or None if the pool has never started it."""
    rollouts: tuple[str, ...] = ()
    """The DaemonSets whose update waits for it, each as `namespace/name@generation`."""
    has_idle_taint: bool = False

    @cached_property
    def work(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if pod.role is PodRole.WORK)

    @cached_property
    def utilization(self) -> float:
        return _utilization(self.work, self.capacity)

    def free(self, daemons: Iterable[PodRequirements], *, if_empty: bool = False) -> FreeCapacity:
        if self.capacity is None:
            return FreeCapacity()
        pods = [p for p in self.pods if p.role is not PodRole.WORK] if if_empty else self.pods
        return FreeCapacity.of(self.name, self.capacity, pods, daemons)


@dataclass(frozen=True, slots=True)
class AutoscalerInput:
    """A pool's machines, and the demand for them."""

    machines: tuple[Machine, ...]
    others: tuple[Machine, ...] = ()
    """Every other node of the cluster. Those of other pools may be booting or asleep."""
    pending: tuple[Pod, ...] = ()
    """The unschedulable pods, most urgent first."""
    daemons: tuple[PodRequirements, ...] = ()
    """The pod of each DaemonSet."""
    requests: tuple[CapacityRequest, ...] = ()
    """The pool's requests in any phase, oldest first."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    """How many disruptions each PodDisruptionBudget allows."""
    paced: frozenset[str] = frozenset()
    """The UIDs of the pods whose CPU a DeadlineJob sets."""
    held: Sequence[HeldPod] = ()
    """The pods that the planner holds."""
    demands: Mapping[str, Demand] = field(default_factory=dict)
    """What the planner knows of each paced pod, by its UID. This matters only with `held`."""
    steered: frozenset[str] = frozenset()
    """The nodes to which the planner has steered a pod that is not bound yet."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The pool's answer to a CapacityRequest, with the number of tasks booked on each machine."""

    phase: Phase
    why: Reason
    bookings: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class WakePlan:
    """The machines to wake and to keep on, by name."""

    wake: Mapping[str, Reason] = field(default_factory=dict)
    """The sleeping machines to switch on now, within `spec.maxBooting`."""
    needed: Mapping[str, Reason] = field(default_factory=dict)
    """The machines that must be on. A stop that has not been sent yet is called off."""
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """The answer to each waiting request, by its UID."""
    min_on: int = 0
    waiting_pods: int = 0
    """How many pending pods wait for one of the pool's machines to come up."""
    given_up: Reason | None = None
    """A message that names the pending pods for which no more machines are woken."""


@dataclass(frozen=True, slots=True)
class StopPlan:
    """The machines to stop, to drain and to taint as idle, by name."""

    stop: Mapping[str, Reason] = field(default_factory=dict)
    drain: Mapping[str, Reason] = field(default_factory=dict)
    light: frozenset[str] = frozenset()
    """All lightly used machines, so that their PowerNodes can record since when."""
    idle_tainted: frozenset[str] = frozenset()
    paced_only: frozenset[str] = frozenset()
    """The machines that only paced jobs keep on. Those jobs then run at their `cpu.max`."""


def utilization_of(machines: Iterable[Machine]) -> dict[str, float]:
    """Returns, for each machine with work, the largest share of any resource that it requests."""
    return {each.name: each.utilization for each in machines if each.pods and each.work}


def _utilization(work: Iterable[Pod], capacity: NodeCapacity | None) -> float:
    """A machine counts as full if its capacity is unknown."""
    if capacity is None:
        return 1.0
    most = 0.0
    for name, amount in requested_by(work).items():
        offered = capacity.allocatable.get(name, DEFAULT_POD_SLOTS if name == POD_SLOTS else 0)
        if amount >= offered:
            return 1.0
        most = max(most, amount / offered)
    return most


def requested_by(pods: Iterable[Pod]) -> dict[str, int]:
    requested: dict[str, int] = {}
    for pod in pods:
        for name, amount in pod.requirements.requests:
            requested[name] = requested.get(name, 0) + amount
    return requested


@lru_cache(maxsize=256)
def is_device(resource: str) -> bool:
    return "/" in resource or not resource.startswith(_COMMON)


class Fleet:
    """The machines during one `plan_wakes`. Those with lower indexes are used first."""

    def __init__(self, cluster: AutoscalerInput, max_booting: int, now: float) -> None:
        self._daemons, self._now = cluster.daemons, now
        others = [each for each in cluster.others if each.stage in (Stage.AWAKE, Stage.BOOTING)]
        self.machines = [*sorted(others, key=lambda each: each.name), *_ranked(cluster.machines)]
        self._asleep_elsewhere = [each for each in cluster.others if each.stage is Stage.ASLEEP]
        self.index_of = {each.name: index for index, each in enumerate(self.machines)}
        self.in_pool: Mask = (1 << len(self.machines)) - (1 << len(others))
        self.at: defaultdict[Stage, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            is_draining = each.is_draining and each.stage is Stage.AWAKE
            self.at[Stage.LEAVING if is_draining else each.stage] |= 1 << index
        self.in_service = self.at[Stage.AWAKE] | mask_of(
            index for index in members(self.at[Stage.LEAVING]) if self.machines[index].is_draining
        )
        """The machines that are awake or draining, and so are no fresh start for a pod."""
        self._on_tiers = [self.at[Stage.AWAKE], self.at[Stage.BOOTING], self.at[Stage.LEAVING]]
        self._off_tiers = [self.at[Stage.ASLEEP], self.at[Stage.STOPPING]]
        self._boots_left = max_booting - (self.at[Stage.BOOTING] & self.in_pool).bit_count()
        self.wake: dict[str, Reason] = {}
        self.needed: dict[str, Reason] = {}
        self.needed_mask: Mask = 0

    def require(self, index: int, why: Reason) -> None:
        """Keeps a machine of the pool on, and wakes it if `spec.maxBooting` allows.

        The first reason stands. Its message is a clause that can follow "Waking node2: ".
        """
        if not (self.in_pool & ~self.needed_mask) >> index & 1:
            return
        machine = self.machines[index]
        if machine.stage is Stage.ASLEEP and self._boots_left > 0:
            self._boots_left -= 1
            self.wake[machine.name] = why
        self.needed[machine.name] = why
        self.needed_mask |= 1 << index

    def must_wait(self, index: int) -> bool:
        """Tells whether `require` would leave the machine off for now."""
        machine = self.machines[index]
        if machine.stage is Stage.ASLEEP:
            return self._boots_left <= 0 and machine.name not in self.wake
        return machine.stage is Stage.STOPPING

    def tiers(self, resources: Collection[str]) -> Iterator[Mask]:
        """Yields the machines in the order in which they are used for these resources."""
        yield from self._on_tiers
        for off in self._off_tiers:
            yield off & self.needed_mask
            for tier in self._by_preference(off, resources):
                yield tier & ~self.needed_mask

    def bins(self) -> Bins:
        on, off = self._on_tiers, self._off_tiers
        return Bins(self.free, lambda: self.free_if_empty, on, off, self._by_preference)

    def fits_if_empty(self, index: int, pod: PodRequirements) -> bool:
        machine = self.machines[index]
        if machine.capacity is None or not node_allows(pod, machine.name, machine.capacity):
            return False
        return machine.free(self._daemons, if_empty=True).fits(pod) > 0

    def room_now(self, pod: PodRequirements) -> int:
        """Returns how many such pods the running machines have room for."""
        fitting = self.free.fitting(pod, self.selectors.allowing(pod) & self.in_service)
        return sum(self.free[index].fits(pod) for index in members(fitting))

    def room_at_most(self, pod: PodRequirements) -> int:
        """Returns how many would fit if all pools woke all their machines, and those were empty."""
        usable = self.selectors.allowing(pod) & ~self.at[Stage.UNAVAILABLE]
        return sum(self.free_if_empty[index].fits(pod) for index in members(usable)) + sum(
            each.free(self._daemons, if_empty=True).fits(pod)
            for each in self._asleep_elsewhere
            if each.capacity and node_allows(pod, each.name, each.capacity)
        )

    @cached_property
    def selectors(self) -> NodeSelectorIndex:
        return NodeSelectorIndex((each.name, each.capacity) for each in self.machines)

    @cached_property
    def free(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(each.free(self._daemons) for each in self.machines)

    @cached_property
    def free_if_empty(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(each.free(self._daemons, if_empty=True) for each in self.machines)

    @cached_property
    def just_up(self) -> Mask:
        return self.at[Stage.AWAKE] & mask_of(
            index
            for index, each in enumerate(self.machines)
            if each.up_since is not None and self._now < each.up_since + PARAMETERS.scheduler_grace
        )

    def _by_preference(self, among: Mask, resources: Collection[str]) -> Iterator[Mask]:
        wasteful = 0
        for name, mask in self._by_device.items():
            if name not in resources:
                wasteful |= mask
        for alike in self._by_failures:
            yield among & alike & ~wasteful
            yield among & alike & wasteful

    @cached_property
    def _by_device(self) -> dict[str, Mask]:
        found: defaultdict[str, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            for name, amount in each.capacity.allocatable.items() if each.capacity else ():
                if amount and is_device(name):
                    found[name] |= 1 << index
        return found

    @cached_property
    def _by_failures(self) -> list[Mask]:
        found: defaultdict[int, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            found[each.start_failures] |= 1 << index
        return [found[failures] for failures in sorted(found)]


def _ranked(machines: tuple[Machine, ...]) -> list[Machine]:
    """Puts first the machines that will stay on, and of the rest the smallest and longest off."""
    known = [each.capacity.allocatable for each in machines if each.capacity]
    cpu, memory = (max([1, *[each.get(name, 0) for each in known]]) for name in (CPU, MEMORY))
    running = Stage.AWAKE, Stage.LEAVING

    def rank(each: Machine) -> tuple[float, float, float, float, str]:
        if each.stage in running:
            return (0, each.may_stop, not each.work, -each.since, each.name)
        amounts = each.capacity.allocatable if each.capacity else {}
        devices = sum([amount for name, amount in amounts.items() if is_device(name)])
        size = amounts.get(CPU, 0) / cpu + amounts.get(MEMORY, 0) / memory
        return (1, devices, size, each.since, each.name)

    return sorted(machines, key=rank)
