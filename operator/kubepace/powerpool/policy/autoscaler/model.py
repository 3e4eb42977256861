"""The autoscaler's input, and the plans that it returns. Times are seconds since the epoch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from kubepace.api.capacityrequest import CapacityRequest, Phase
from kubepace.api.pod_resources import POD_SLOTS
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.scheduling.fit import (
    DEFAULT_POD_SLOTS,
    FreeCapacity,
    NodeCapacity,
    Pod,
    PodRequirements,
    PodRole,
)

SPARE, MIN_ON = "Spare", "MinOn"
"""The reasons for keeping a machine on that promise its room to no pod or request."""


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


@dataclass(frozen=True, slots=True)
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
    rollouts: tuple[str, ...] = ()
    """The DaemonSets whose update waits for it, each as `namespace/name@generation`."""
    has_idle_taint: bool = False

    @property
    def work(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if pod.role is PodRole.WORK)

    def free(self, daemons: Iterable[PodRequirements], *, if_empty: bool = False) -> FreeCapacity:
        if self.capacity is None:
            return FreeCapacity()
        pods = (p for p in self.pods if p.role is not PodRole.WORK) if if_empty else self.pods
        return FreeCapacity.of(self.name, self.capacity, pods, daemons)


@dataclass(frozen=True, slots=True)
class AutoscalerInput:
    """A pool's machines, and the demand for them."""

    machines: tuple[Machine, ...]
    others: tuple[Machine, ...] = ()
    """Every other node of the cluster. Those of other pools may be booting."""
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
    return {
        machine.name: _utilization(work, machine.capacity)
        for machine in machines
        if machine.pods and (work := machine.work)
    }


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
