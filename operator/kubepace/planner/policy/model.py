"""The inputs and outputs of the planner: a `Snapshot` goes in, and a `Plan` comes out.

Times are seconds since the epoch. A `Demand` and an `Order` give CPU in cores, for the pod's paced
container alone. Nodes and `PodRequirements` give it in millicores, for whole pods.
"""

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto

from kubepace.api.resource import Reason
from kubepace.scheduling.fit import NodeCapacity, Pod
from kubepace.scheduling.spread import Labels, Preferences


@dataclass(frozen=True, slots=True, kw_only=True)
class Demand:
    """What pacing knows of one pod."""

    request: float
    """The CPU that it has now."""
    floor: float
    """The least CPU with which it is on time and keeps its reserve."""
    desired: float
    """The CPU that it asks for on a node that it need not share."""
    use: float
    """The cores that it uses when nothing slows it."""
    most: float
    """The most CPU that it is given beyond its floor."""
    seconds: float | None
    """The time that it will likely still run if nothing slows it, or None if that is unknown."""
    due: float
    latest_start: float | None = None
    """The time until which it may be held. None if it may not be held at all."""
    takes_leftover: bool = False
    """Whether it gets what a busy node has left, up to `desired`: it is hurried, or a first run."""
    other_cpu: float = 0.0
    """The cores that the pod reserves beside its paced container's."""
    memory_saved: int = 0
    """The bytes by which its memory request falls when it is released."""
    peak_memory: int | None = None
    """The most bytes that this run or an earlier one was seen to use."""
    lacks_room: bool = False
    """Whether no node has its CPU free, so that its job shrinks it once it has no order."""


class Stage(Enum):
    """How far a pod is on its way to a node."""

    GATED = auto()
    RELEASED = auto()
    """The scheduler has it, or has bound it."""
    UNSCHEDULABLE = auto()


@dataclass(frozen=True, slots=True)
class PodSnapshot:
    """A pod that has not finished, whether or not it is paced."""

    pod: Pod
    namespace: str
    node: str = ""
    stage: Stage = Stage.RELEASED
    is_service: bool = False
    """Whether it runs until it is deleted."""
    is_marked: bool = False
    """Whether it has kubepace's eviction marks."""
    labels: Labels = ()
    preferences: Preferences = Preferences()


@dataclass(frozen=True, slots=True)
class NodeSnapshot:
    """A node, whether or not it can take pods."""

    name: str
    capacity: NodeCapacity
    is_open: bool = True
    """Whether it is Ready, and is not cordoned, draining or due for replacement."""
    stays_on: bool = False
    """Whether no autoscaler would remove it."""
    has_idle_taint: bool = False
    """Whether its PowerPool is about to switch it off, so that an equal node is better."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """All that the planner is told for one plan."""

    nodes: Sequence[NodeSnapshot]
    pods: Sequence[PodSnapshot]
    demands: Mapping[str, Demand]
    """The demands of the paced pods, by their UIDs."""
    settled: Set[str] = frozenset()
    """The nodes whose pods are left out, to save time. Each runs one pod, which has no marks, and
    no waiting pod could fit beside it. There are none while a pod may be held."""
    short_of_quota: Set[str] = frozenset()
    """The namespaces whose quotas are nearly used up, or unknown."""
    can_grow: bool = True
    """Whether a pod that fits nowhere gets a new node."""
    node_start: float = 0.0
    """The seconds that a new node takes to be Ready."""


@dataclass(frozen=True, slots=True)
class Order:
    """What the planner wants for one paced pod. A pod with no order follows its own pacing."""

    cpu: float | None
    """The request to give it. None for a pod that is held."""
    why: Reason
    nodes: tuple[str, ...] = ()
    """The node to steer a gated pod to, and then fallbacks. It is empty for a new node."""
    awaits_room: bool = False
    """Whether other pods must give up CPU before it fits on that node."""
    releases: bool = False
    """Whether it lets a gated pod start."""
    is_short: bool = False
    """Whether its node has no room for its floor."""


@dataclass(frozen=True, slots=True)
class HeldPod:
    """A held pod, with the requests that it would be released with."""

    pod: Pod
    latest_start: float
    lasts: bool = False
    """Whether its room is kept after that time too, as a batch system's reservation needs."""
    margin: float = 0.0
    """How much sooner its node must be up."""

    @property
    def needed_at(self) -> float:
        return self.latest_start - self.margin


@dataclass(frozen=True, slots=True)
class NodePool:
    """The open nodes of one size and with the same taints."""

    nodes: Set[str]
    since: float
    """When a node last joined or left."""
    stays_on: bool = False
    """Whether one has been left empty since then, so that no autoscaler seems to remove any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    """What the planner carries from one plan to the next. A new leader starts without it."""

    released: Mapping[str, tuple[Order, float]] = field(default_factory=dict)
    """The order and its time, for each pod that was told to start and has no node yet."""
    room_made_at: Mapping[str, float] = field(default_factory=dict)
    """When room was made for each pod that still cannot be scheduled."""
    busy: Set[str] = frozenset()
    """The nodes whose CPU is being divided."""
    pinned_since: Mapping[str, float] = field(default_factory=dict)
    """Since when each node has had a pod with our eviction marks, without a break."""
    empty_since: Mapping[str, float] = field(default_factory=dict)
    pools: Mapping[Hashable, NodePool] = field(default_factory=dict)
    node_size: Mapping[str, int] = field(default_factory=dict)
    """What the largest node offered when there last was one."""


@dataclass(frozen=True, slots=True)
class Plan:
    """The planner's decision."""

    orders: Mapping[str, Order] = field(default_factory=dict)
    """The orders, by the UIDs of their pods."""
    held: Sequence[HeldPod] = ()
    state: State = State()


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannerView:
    """What a job is told of the planner and its last plan."""

    why_off: Reason | None = None
    orders: Mapping[str, Order] = field(default_factory=dict)
    ordered_at: Mapping[str, float] = field(default_factory=dict)
    """Since when each order has stood unchanged."""
    hostnames: Mapping[str, str] = field(default_factory=dict)
    """The hostname label of each node that pods are steered to."""
    is_failing: bool = False
    since: float = 0.0
    """When this replica began to plan."""
    is_taking_over: bool = False
    """Whether the last plan may lack this job, or others that were running before `since`."""
    node_start: float = 0.0
    gates_own_jobs: bool = False
    """Whether the Job of a `spec.job` gets the gate in its template, for lack of a webhook."""


NO_PLANNER = PlannerView(why_off=Reason("NotPlanned", "No planner is running"))
