"""The snapshot that goes into a PowerPool's decision, and the actions that come out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powernode import Power, PowerNode, PowerNodeStatus, State
from kubepace.api.powerpool import MachineSpec, PendingHook
from kubepace.api.resource import Reason
from kubepace.planner.policy.model import Demand, HeldPod
from kubepace.plugins import Identity
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements

# A kubelet renews its Lease every 10 s.
SILENT_SECONDS = 25.0
# A renewal that was sent just before the power went may still be on its way.
LATE_RENEWAL_SECONDS = 5.0
IN_TRANSITION = (State.POWERING_ON, State.POWERING_OFF)
NO_NODE = ""
"""The node of an action that is about the whole pool."""


@dataclass(frozen=True, slots=True)
class OwnTaints:
    """Which of `kubepace.io/power-off` and `kubepace.io/idle` a node has."""

    power_off: bool = False
    idle: bool = False


@dataclass(frozen=True, slots=True)
class SetTaints:
    """The action that gives a node exactly these of kubepace's taints."""

    taints: OwnTaints = OwnTaints()


@dataclass(frozen=True, slots=True)
class Start:
    """The action that runs the `prePowerOn` hook, and switches a machine on."""

    machine: MachineSpec


@dataclass(frozen=True, slots=True)
class Evict:
    """The action that asks the pool's check, and evicts a node's work."""


@dataclass(frozen=True, slots=True)
class Prepare:
    """The action that asks the pool's check, and runs the `prePowerOff` hook."""


@dataclass(frozen=True, slots=True)
class Stop:
    """The action that switches a machine off, if a fresh read of its node and pods allows that."""

    machine: MachineSpec
    is_hard: bool = False
    identity: Identity = Identity()
    """What the decision knew of the BMC. A BMC that now gives another identity is sent nothing."""


@dataclass(frozen=True, slots=True)
class RunHook:
    """The action that runs a hook which nothing waits for."""

    hook: PendingHook


Action = SetTaints | Start | Evict | Prepare | Stop | RunHook


class ActionStatus(Enum):
    """How an action ended."""

    DONE = auto()
    CALLED_OFF = auto()
    """A check or a newer decision was against it, and nothing was done."""
    BLOCKED = auto()
    """It is worth trying again soon."""
    NOT_SENT = auto()
    IN_DOUBT = auto()
    """It failed, and may take effect all the same."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """An action that has ended."""

    node: str
    action: Action
    status: ActionStatus = ActionStatus.DONE
    cause: str = ""
    ended_at: float | None = None


class Operation(StrEnum):
    """A command to a power driver."""

    ON = "on"
    SOFT_OFF = "soft"
    HARD_OFF = "off"


@dataclass(frozen=True, slots=True)
class NodeView:
    """What a decision needs of a Node."""

    capacity: NodeCapacity
    is_ready: bool
    """Its Ready condition, which stays true for most of a minute after a loss of power."""
    own_taints: OwnTaints = OwnTaints()
    is_cordoned: bool = False
    protection: Reason | None = None
    """Why it must never be stopped, apart from being cordoned."""
    system_uuid: str | None = None
    is_taintable: bool = True
    """This is false where kubepace's mark would replace somebody else's."""
    must_boot_tainted: bool = False
    """Whether it would be taken for faulty if it booted without the power-off taint."""


@dataclass(frozen=True, slots=True)
class ClusterView:
    """All nodes and unfinished pods. Some fields go on to `AutoscalerInput` under the same name."""

    nodes: Mapping[str, NodeView]
    pods: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """The pods by the node that they are bound or nominated to."""
    pending: tuple[Pod, ...] = ()
    daemons: tuple[PodRequirements, ...] = ()
    rollouts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The DaemonSet updates that wait for each node."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    stale_reason: str | None = None
    """Why the view may be out of date or incomplete. No machine is stopped meanwhile."""


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a node's Lease has shown, by the operator's own clock."""

    alive_after: float | None = None
    """A time after which the kubelet was seen to renew the Lease."""
    silent_for: float = 0.0


@dataclass(frozen=True, slots=True)
class PowerReading:
    """What a machine's driver last said."""

    at: float | None = None
    """When the last read that succeeded began."""
    is_on: bool | None = None
    """This is None from a driver that cannot tell."""
    error: Reason | None = None
    """Why the last read failed. The other fields are then those of an earlier read."""
    identity: Identity = Identity()
    unmarked_secret: Reason | None = None
    """A warning that the read used an inherited Secret, which may wake but not stop the machine."""

    @property
    def cannot_tell(self) -> bool:
        return self.at is not None and self.is_on is None


@dataclass(frozen=True, slots=True)
class PoolMembership:
    """The machines that one pool lists."""

    pool: str
    created_at: float
    nodes: frozenset[str]
    senders: frozenset[str] = frozenset()
    """The nodes that send its Wake-on-LAN packets."""
    addresses: tuple[tuple[str, str], ...] = ()
    """Pairs of the address that a node's power commands go to, and that node."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything that one decision of a pool is made from."""

    cluster: ClusterView
    power_nodes: Mapping[str, PowerNode]
    """The PowerNodes of all pools."""
    readings: Mapping[str, PowerReading] = field(default_factory=dict)
    heartbeats: Mapping[str, Heartbeat] = field(default_factory=dict)
    """The heartbeats of the machines for which `needs_heartbeat` is true."""
    requests: tuple[CapacityRequest, ...] = ()
    other_pools: tuple[PoolMembership, ...] = ()
    paced: frozenset[str] = frozenset()
    """The UIDs of the pods whose CPU a DeadlineJob sets."""
    held: Sequence[HeldPod] = ()
    demands: Mapping[str, Demand] = field(default_factory=dict)
    steered: frozenset[str] = frozenset()
    """These three are the planner's, and go on to `AutoscalerInput`."""
    busy: frozenset[str] = frozenset()
    """The machines for which an action is under way."""
    outcomes: tuple[Outcome, ...] = ()
    """The actions that have ended, and that no stored status reflects yet."""
    answered: frozenset[str] = frozenset()
    """The UIDs of the requests that the last reconcile answered."""
    spec_error: Reason | None = None
    """A connection or time zone that does not exist. Machines are still woken, but not stopped."""


@dataclass(frozen=True, slots=True)
class MachineObservation:
    """What the cluster and the BMC say of one machine, and what follows from both together."""

    node: NodeView | None
    work: tuple[Pod, ...]
    reading: PowerReading
    heartbeat: Heartbeat

    @property
    def is_ready(self) -> bool:
        return self.node is not None and self.node.is_ready

    @property
    def taints(self) -> OwnTaints:
        return self.node.own_taints if self.node else OwnTaints()

    @property
    def system_uuid(self) -> str | None:
        return self.node.system_uuid if self.node else None

    @property
    def awaits_first_reading(self) -> bool:
        return self.reading.at is None and self.reading.error is None

    @property
    def is_silent(self) -> bool:
        return self.heartbeat.silent_for >= SILENT_SECONDS

    def power_since(self, time: float | None) -> bool | None:
        """Returns whether the BMC says on, or None if it has not answered since then."""
        reading = self.reading
        is_current = not reading.error and reading.at is not None and reading.at >= (time or 0)
        return reading.is_on if is_current else None

    def is_up_since(self, time: float | None, margin: float = 0.0) -> bool:
        """Asks for a renewed Lease too, since a node stays Ready long after it has lost power."""
        alive_after = self.heartbeat.alive_after
        is_alive = alive_after is not None and alive_after >= (time or 0) + margin
        return self.is_ready and is_alive and not self.is_silent

    def is_down_since(self, time: float | None) -> bool:
        if self.reading.cannot_tell:
            return not self.is_ready and self.is_silent
        return self.power_since(time) is False


def needs_heartbeat(status: PowerNodeStatus, node: NodeView | None, reading: PowerReading) -> bool:
    """Tells whether the machine's Ready condition may be out of date.

    Watching every node's Lease would cost a hundred events a second on a thousand nodes.
    """
    is_thought_off = status.state in (State.OFF, State.OFF_ERROR)
    if status.state in IN_TRANSITION:
        return True
    if node and node.is_ready:
        return is_thought_off or status.power is Power.OFF
    return reading.cannot_tell and not is_thought_off
