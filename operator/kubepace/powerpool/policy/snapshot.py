"""MERGED: What is seen of the cluster and of a pool's machines.

Weighs what the cluster says of a machine against what its BMC says.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powernode import Power, PowerNode, PowerNodeStatus, State
from kubepace.api.resource import Reason
from kubepace.plugins import Identity
from kubepace.powerpool.policy.actions import Outcome
from kubepace.powerpool.policy.autoscaler.model import NodeCapacity, Pod, PodRequirements


@dataclass(frozen=True, slots=True)
class OwnTaints:
    """Our taints on a node."""

    fenced: bool = False
    """`POWER_OFF_TAINT`, with the effect NoSchedule."""
    idle_tainted: bool = False
    """`IDLE_TAINT`, with the effect PreferNoSchedule."""


@dataclass(frozen=True, slots=True)
class NodeView:
    shape: NodeCapacity
    is_ready: bool
    """As its condition says, which lags a loss of power by most of a minute."""
    marks: OwnTaints = OwnTaints()
    is_cordoned: bool = False
    protection: Reason | None = None
    """Why it must never be stopped, being cordoned aside."""
    system_uuid: str | None = None


@dataclass(frozen=True, slots=True)
class ClusterView:
    nodes: Mapping[str, NodeView]
    pods: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """By the node that they are bound or nominated to."""
    pending: tuple[Pod, ...] = ()
    daemons: tuple[PodRequirements, ...] = ()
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
    error: Reason | None = None
    """Why the last read failed."""
    identity: Identity = Identity()
    """The last that it gave."""
    unmarked: Reason | None = None
    """Set if it was read with an inherited Secret, which may wake it but not stop it."""


@dataclass(frozen=True, slots=True)
class PoolMembership:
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
    memberships: tuple[PoolMembership, ...] = ()
    paced: frozenset[str] = frozenset()
    busy: frozenset[str] = frozenset()
    """The machines for which an action is under way."""
    outcomes: tuple[Outcome, ...] = ()
    """Of the actions that have ended, until a status that knows of them has been stored."""
    answered: frozenset[str] = frozenset()
    """The UIDs of the requests that the last look answered."""
    mistake: Reason | None = None
    """In what the pool names: a connection, or its time zone."""


# A kubelet renews its Lease every 10 s.
SILENT_SECONDS = 25.0
# A renewal that was sent just before the power went may still be on its way.
LAST_BREATH_SECONDS = 5.0

IN_TRANSITION = (State.POWERING_ON, State.POWERING_OFF)


@dataclass(frozen=True, slots=True)
class MachineObservation:
    node: NodeView | None
    work: tuple[Pod, ...]
    reading: PowerReading
    heartbeat: Heartbeat

    @property
    def is_ready(self) -> bool:
        return self.node is not None and self.node.is_ready

    @property
    def is_fenced(self) -> bool:
        return self.node is not None and self.node.marks.fenced

    @property
    def system_uuid(self) -> str | None:
        return self.node.system_uuid if self.node else None

    @property
    def is_unread(self) -> bool:
        return self.reading.at is None and self.reading.error is None

    @property
    def is_silent(self) -> bool:
        return self.heartbeat.silent_for >= SILENT_SECONDS

    def power_since(self, time: float | None) -> bool | None:
        """What the BMC says, if it has answered since then."""
        reading = self.reading
        is_current = not reading.error and reading.at is not None and reading.at >= (time or 0)
        return reading.is_on if is_current else None

    def is_up_since(self, time: float | None, margin: float = 0.0) -> bool:
        """Being Ready is not enough, since a node stays so long after it has lost power."""
        alive_after = self.heartbeat.alive_after
        is_alive = alive_after is not None and alive_after >= (time or 0) + margin
        return self.is_ready and is_alive and not self.is_silent

    def is_down_since(self, time: float | None) -> bool:
        if _cannot_tell(self.reading):
            return not self.is_ready and self.is_silent
        return self.power_since(time) is False


def needs_heartbeat(status: PowerNodeStatus, node: NodeView | None, reading: PowerReading) -> bool:
    """Watching every node's Lease would cost a hundred events a second on a thousand nodes."""
    is_thought_off = status.state in (State.OFF, State.OFF_ERROR)
    if status.state in IN_TRANSITION:
        return True
    if node and node.is_ready:
        return is_thought_off or status.power is Power.OFF
    return _cannot_tell(reading) and not is_thought_off


def _cannot_tell(reading: PowerReading) -> bool:
    return reading.at is not None and reading.is_on is None
