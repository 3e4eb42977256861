"""The PowerNode kind: one machine of a pool, its state, and an administrator's orders for it."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.pod_resources import NodeTaint
from kubepace.api.powerpool import MachineSpec, PendingHook
from kubepace.api.resource import Metadata, Status
from kubepace.api.units import Time

MAX_HISTORY = 48

TROUBLES = ("Contested", "DriverFailing", "OrderRefused", "TaintFailed")
"""The conditions that are true while something is amiss."""


class State(StrEnum):
    """The power state of a machine."""

    UNKNOWN = "Unknown"
    IDLE = "Idle"
    USED = "Used"
    OFF = "Off"
    POWERING_ON = "PoweringOn"
    POWERING_OFF = "PoweringOff"
    ON_ERROR = "OnError"
    OFF_ERROR = "OffError"


class Step(StrEnum):
    """How far a start, a drain or a stop has got."""

    DRAINING = "Draining"
    TAINTING = "Tainting"
    SETTLING = "Settling"
    CHECKING = "Checking"
    CLEARED = "Cleared"
    ORDERED = "Ordered"
    SENT = "Sent"
    CUT_ORDERED = "CutOrdered"
    CUT_SENT = "CutSent"


class Power(StrEnum):
    """A power state that is ordered, or that a BMC reports."""

    AUTO = "Auto"
    ON = "On"
    OFF = "Off"


class OnceAction(StrEnum):
    """An action that an administrator can order once."""

    POWER_ON = "PowerOn"
    POWER_OFF = "PowerOff"
    RESET = "Reset"


class Once(Model):
    """An order that is carried out once."""

    action: OnceAction
    """What to do. `Reset` clears the machine's failures, and has its state determined anew."""
    id: Annotated[str, Field(max_length=64)] = ""
    """Any text. Change it to have the same action done again."""


class PowerNodeSpec(Model):
    """An administrator's orders for one machine."""

    enabled: bool = True
    """While false, the machine is switched only by an order."""
    power: Power = Power.AUTO
    """`"On"` or `"Off"`, in quotes, holds the machine there. A busy one is not stopped."""
    once: Once | None = None
    """An order that is carried out or refused once, after which the pool's rules apply again."""


class RememberedNode(Model):
    """What a node offered when it was last up."""

    allocatable: dict[str, int] = {}
    """What pods may request: `cpu` in millicores, and the rest in whole units."""
    labels: dict[str, str] = {}
    """The node's labels."""
    taints: list[NodeTaint] = []
    """The node's taints, without those that come and go with its power."""


class PastState(Model):
    """An earlier state of a machine."""

    state: State
    """The state."""
    since: Time
    """When it began."""


class Cause(Model):
    """The reason for a machine's state or step."""

    reason: str
    """The cause as one CamelCase word."""
    message: str
    """The cause in plain words."""


class WokenIdentity(Model):
    """The identity that a BMC gave at a wake that worked."""

    uuid: str | None = None
    """The system UUID that the BMC gave."""
    serial: str | None = None
    """The serial number that it gave."""
    node_uuid: str | None = None
    """The system UUID that the Node had."""


class PowerNodeStatus(Status):
    """What the operator knows of one machine."""

    pool: str | None = None
    """The PowerPool that switches it."""
    machine: MachineSpec | None = None
    """Its entry in that pool, kept so that it can be woken after the entry has gone."""
    state: State = State.UNKNOWN
    """Its state. In `OnError` it has failed to stop, and in `OffError` to start."""
    since: Time | None = None
    """When that state began."""
    previous: PastState | None = None
    """The state before this one."""
    history: Annotated[list[PastState], Field(max_length=MAX_HISTORY)] = []
    """The last 48 states before this one, oldest first."""
    step: Step | None = None
    """How far a start or a stop has got."""
    step_since: Time | None = None
    """When that step began."""
    cause: Cause | None = None
    """Why it is being started or stopped, or is in its present state."""
    power: Power | None = None
    """What its BMC last said."""
    power_since: Time | None = None
    """Since when its BMC has said that."""
    woken_identity: WokenIdentity | None = None
    """Which machine its BMC said it was, at the last wake that worked."""
    stopped_by_pool: bool = False
    """Whether it is off because the pool stopped it."""
    fenced_until: Time | None = None
    """Until when a stop that was sent may still take effect. The node stays tainted meanwhile."""
    stop_not_before: Time | None = None
    """When a stop is next tried, after one was called off or the machine was ordered on."""
    light_since: Time | None = None
    """Since when it has been lightly used, where the pool drains."""
    releasing_since: Time | None = None
    """Since when the pool has been releasing it."""
    powered_on_at: Time | None = None
    """When it last came up."""
    powered_off_at: Time | None = None
    """When it last went off."""
    start_failures: int = 0
    """How many starts in a row have failed."""
    stop_failures: int = 0
    """How many stops in a row have failed."""
    stop_command_failed: bool | None = None
    """True if the last stop failed in its command, as opposed to being ignored by the machine."""
    boots: int = 0
    """How often it has come up."""
    boot_seconds: int | None = None
    """How long the last start took, from the decision to wake it until it was up."""
    seconds_off: int = 0
    """How long it has been off in total, not counting the present state."""
    remembered: RememberedNode | None = None
    """The node as it was when it was last up."""
    requested: dict[str, int] = {}
    """What its pods request, in the units of `remembered.allocatable`. It may lag a little."""
    handled: Once | None = None
    """The last `spec.once` that has been carried out or refused."""
    pending_hooks: list[PendingHook] | None = None
    """The hooks about it that have yet to end, oldest first."""


class PowerNode(Model):
    """One machine of a PowerPool. The operator makes it, and an administrator may edit its spec."""

    metadata: Metadata
    spec: PowerNodeSpec = PowerNodeSpec()
    """An administrator's orders."""
    status: PowerNodeStatus = PowerNodeStatus()
    """The machine's state, and all that must be remembered of it."""


POWER_NODE = Kind(
    model=PowerNode,
    plural="powernodes",
    short_name="pwn",
    is_namespaced=False,
    selectable=(".status.pool", ".status.state"),
    columns=(
        Column("Pool", ".status.pool"),
        Column("State", ".status.state"),
        Column("Since", ".status.since", type="date"),
        Column("BMC", ".status.power"),
        Column("Enabled", ".spec.enabled", type="boolean"),
        Column("Order", ".spec.power"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
