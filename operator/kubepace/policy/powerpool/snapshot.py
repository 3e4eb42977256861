"""What is seen of the cluster and of a pool's machines."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powernode import PowerNode
from kubepace.api.resource import Finding
from kubepace.plugins import Identity
from kubepace.policy.power.model import Needs, Pod, Shape
from kubepace.policy.powerpool.actions import Outcome


@dataclass(frozen=True, slots=True)
class Marks:
    """Our taints on a node."""

    fenced: bool = False
    """`POWER_OFF_TAINT`, with the effect NoSchedule."""
    shunned: bool = False
    """`IDLE_TAINT`, with the effect PreferNoSchedule."""


@dataclass(frozen=True, slots=True)
class NodeView:
    shape: Shape
    is_ready: bool
    """As its condition says, which lags a loss of power by most of a minute."""
    marks: Marks = Marks()
    is_cordoned: bool = False
    protection: Finding | None = None
    """Why it must never be stopped, being cordoned aside."""
    system_uuid: str | None = None


@dataclass(frozen=True, slots=True)
class ClusterView:
    nodes: Mapping[str, NodeView]
    pods: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """By the node that they are bound or nominated to."""
    pending: tuple[Pod, ...] = ()
    daemons: tuple[Needs, ...] = ()
    rollouts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By node, as `Machine.rollouts`."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    blind_spot: str | None = None
    """Why the view may be stale or incomplete."""


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a node's Lease has shown, by the operator's own clock."""

    alive_after: float | None = None
    """The kubelet has been seen to renew it at some time after this."""
    silent_for: float = 0.0
    """For how long it has been seen not to."""


@dataclass(frozen=True, slots=True)
class PowerReading:
    at: float | None = None
    """When the last read that succeeded began. None until there is one."""
    is_on: bool | None = None
    """None from a driver that cannot tell."""
    error: Finding | None = None
    """Why the last read failed."""
    identity: Identity = Identity()
    """The last that it gave."""
    unmarked: Finding | None = None
    """Set if it was read with an inherited Secret, which may wake it but not stop it."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Another pool, and the machines that it lists."""

    pool: str
    created_at: float
    nodes: frozenset[str]
    senders: frozenset[str] = frozenset()
    """The nodes that send its Wake-on-LAN packets."""
    switches: tuple[tuple[str, str], ...] = ()
    """What the commands for each of its nodes reach, and that node."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    cluster: ClusterView
    records: Mapping[str, PowerNode]
    """Every PowerNode, of any pool."""
    readings: Mapping[str, PowerReading] = field(default_factory=dict)
    heartbeats: Mapping[str, Heartbeat] = field(default_factory=dict)
    """Only of machines whose condition may be out of date."""
    requests: tuple[CapacityRequest, ...] = ()
    claims: tuple[Claim, ...] = ()
    paced: frozenset[str] = frozenset()
    busy: frozenset[str] = frozenset()
    """The machines for which an action is under way."""
    outcomes: tuple[Outcome, ...] = ()
    """Of the actions that have ended, until a status that knows of them has been stored."""
    answered: frozenset[str] = frozenset()
    """The UIDs of the requests that the last look answered."""
    mistake: Finding | None = None
    """In what the pool names: a connection, or its time zone."""
