"""MERGED: What the planning is given. Times are seconds since the epoch.

What the planning answers. Machines are given by name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from kubepace.api.capacityrequest import CapacityRequest, Phase
from kubepace.api.resource import Reason

Resources = Mapping[str, int]
"""CPU in millicores, and all else in whole units."""


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    value: str | None = None
    """None for any value."""
    effect: str = ""
    """Empty for any effect."""


NODE_NAME = "metadata.name"


@dataclass(frozen=True, slots=True)
class LabelRequirement:
    key: str
    """A label, or `NODE_NAME`."""
    operator: str
    """In, NotIn, Exists, DoesNotExist, Gt or Lt."""
    values: frozenset[str] = frozenset()


Term = tuple[LabelRequirement, ...]
"""A node must pass all of its tests."""


@dataclass(frozen=True, slots=True)
class PodRequirements:
    """What a pod asks of a node. The pods of one workload have equal ones."""

    requests: tuple[tuple[str, int], ...]
    """Sorted, with no zero, and with one of the resource `pods`."""
    choices: tuple[tuple[Term, ...], ...] = ()
    """A node must match one term of each: the selector, the affinity, and each volume's."""
    tolerations: tuple[Toleration, ...] = ()
    exclusive: frozenset[str] = frozenset()
    """Pods that share one of these, such as a host port, cannot share a node."""


class PodRole(Enum):
    WORK = auto()
    DAEMON = auto()
    MIRROR = auto()


@dataclass(frozen=True, slots=True)
class Pod:
    """One that has not finished."""

    uid: str
    name: str
    """As `namespace/name`."""
    needs: PodRequirements
    created_at: float = 0.0
    role: PodRole = PodRole.WORK
    is_terminating: bool = False
    pinned: str | None = None
    """Why it may not be evicted, in plain words."""
    budgets: tuple[str, ...] = ()
    """The disruption budgets that cover it. Known only where the pool drains."""


@dataclass(frozen=True, slots=True)
class NodeCapacity:
    allocatable: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    """Without ours, and without those that come and go with a node's power."""


class Stage(Enum):
    AWAKE = auto()
    """It takes pods."""
    BOOTING = auto()
    LEAVING = auto()
    """It is tainted for a stop that can still be called off, at no cost."""
    STOPPING = auto()
    """It can be woken once it is off."""
    ASLEEP = auto()
    """It can be woken now."""
    UNAVAILABLE = auto()
    """It takes no pods, and cannot be woken."""


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    stage: Stage
    shape: NodeCapacity | None
    """None if it has never been seen up."""
    since: float = 0.0
    """When it became idle or used, began to boot, or went off."""
    pods: tuple[Pod, ...] = ()
    may_stop: bool = False
    """No rule forbids stopping it, once it is empty. False for one that is in no pool of ours."""
    is_draining: bool = False
    light_since: float | None = None
    up_since: float | None = None
    is_warming_up: bool = False
    """It is up, but does not offer its devices or its network yet."""
    start_failures: int = 0
    rollouts: tuple[str, ...] = ()
    """The DaemonSets whose update waits for it, each as `namespace/name@generation`."""
    has_idle_taint: bool = False
    """Its node has our PreferNoSchedule taint."""

    @property
    def work(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if pod.role is PodRole.WORK)


@dataclass(frozen=True, slots=True)
class AutoscalerInput:
    machines: tuple[Machine, ...]
    """The pool's."""
    others: tuple[Machine, ...] = ()
    """Every other node of the cluster. Those of other pools may be booting."""
    pending: tuple[Pod, ...] = ()
    """The pods that the scheduler has found no node for, most urgent first."""
    daemons: tuple[PodRequirements, ...] = ()
    """The pod of each DaemonSet."""
    requests: tuple[CapacityRequest, ...] = ()
    """The pool's, oldest first, whatever their phase."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    """How many disruptions each budget allows now."""
    paced: frozenset[str] = frozenset()
    """The UIDs of the pods whose CPU a DeadlineJob sets."""


@dataclass(frozen=True, slots=True)
class Answer:
    """To a CapacityRequest that is neither served nor given up yet."""

    phase: Phase
    why: Reason
    bookings: Mapping[str, int] = field(default_factory=dict)
    """Tasks by machine."""


@dataclass(frozen=True, slots=True)
class WakePlan:
    wake: Mapping[str, Reason] = field(default_factory=dict)
    """Sleeping machines to switch on now, within the cap."""
    needed: Mapping[str, Reason] = field(default_factory=dict)
    """Machines that must stay on. A stop that has not been sent yet is called off."""
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """By the request's UID."""
    min_on: int = 0
    waiting_pods: int = 0
    """The pending pods that wait for one of the pool's machines to come up."""
    given_up: Reason | None = None
    """Names the pending pods for which nothing more is woken."""


@dataclass(frozen=True, slots=True)
class StopPlan:
    stop: Mapping[str, Reason] = field(default_factory=dict)
    """Idle machines whose stop begins now, within the cap."""
    drain: Mapping[str, Reason] = field(default_factory=dict)
    """Lightly used machines whose drain begins now."""
    light: frozenset[str] = frozenset()
    """All that are lightly used, so that it is remembered since when."""
    idle_tainted: frozenset[str] = frozenset()
    """Those that the scheduler is asked to use last."""
    paced_only: frozenset[str] = frozenset()
    """Those that paced jobs alone keep awake."""
