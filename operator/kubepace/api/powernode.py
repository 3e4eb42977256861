"""The PowerNode kind: one machine of a pool, its state, and an administrator's orders for it."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.pod_resources import NodeTaint
from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Metadata, Status
from kubepace.api.units import Time

MAX_HISTORY = 48

TROUBLES = ("Contested", "DriverFailing", "OrderRefused", "TaintFailed")
"""The conditions that are true while something is amiss."""


class State(StrEnum):
    UNKNOWN = "Unknown"
    IDLE = "Idle"
    USED = "Used"
    OFF = "Off"
    POWERING_ON = "PoweringOn"
    POWERING_OFF = "PoweringOff"
    ON_ERROR = "OnError"
    OFF_ERROR = "OffError"


class Step(StrEnum):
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
    AUTO = "Auto"
    ON = "On"
    OFF = "Off"


class OnceAction(StrEnum):
    POWER_ON = "PowerOn"
    POWER_OFF = "PowerOff"
    RESET = "Reset"


class Once(Model):
    action: OnceAction
    """`Reset` forgets the machine's failures, and has its state told afresh."""
    id: Annotated[str, Field(max_length=64)] = ""
    """Any text. Change it to have the same action done again."""


class PowerNodeSpec(Model):
    enabled: bool = True
    """While false, the machine is switched only by an order."""
    power: Power = Power.AUTO
    """`"On"` or `"Off"`, in quotes, holds the machine there. A busy one is not stopped."""
    once: Once | None = None
    """An order that is carried out or refused once, after which the pool's rules apply again."""


class RememberedNode(Model):
    allocatable: dict[str, int] = {}
    """What pods may request: `cpu` in millicores, and the rest in whole units."""
    labels: dict[str, str] = {}
    """The node's labels."""
    taints: list[NodeTaint] = []
    """Its taints, but for those that come and go with its power."""


class PastState(Model):
    state: State
    """The state."""
    since: Time
    """When it began."""


class Cause(Model):
    reason: str
    """As one token."""
    message: str
    """In plain words."""


class WokenIdentity(Model):
    uuid: str | None = None
    """The system UUID that the BMC gave."""
    serial: str | None = None
    """The serial number that it gave."""
    node_uuid: str | None = None
    """The system UUID that the Node had."""


class PowerNodeStatus(Status):
    pool: str | None = None
    """The PowerPool that switches it."""
    machine: MachineSpec | None = None
    """Its entry in that pool, kept so that it can be woken after the entry has gone."""
    state: State = State.UNKNOWN
    """`OnError` would not stop, and `OffError` would not start."""
    since: Time | None = None
    """When that state began."""
    previous: PastState | None = None
    """The state before."""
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
    """Since when it has said so."""
    woken_identity: WokenIdentity | None = None
    """Which machine its BMC said it was, at the last wake that worked."""
    stopped_by_pool: bool = False
    """It is off, or going off, because the pool stopped it."""
    fenced_until: Time | None = None
    """Until when a stop that was sent may still take effect, so that the taint stays."""
    stop_not_before: Time | None = None
    """When a stop is next tried, after one was called off or the machine was ordered on."""
    light_since: Time | None = None
    """Since when it has been lightly used, where the pool drains."""
    releasing_since: Time | None = None
    """Since when the pool has been letting it go."""
    powered_on_at: Time | None = None
    """When it last came up."""
    powered_off_at: Time | None = None
    """When it last went off."""
    start_failures: int = 0
    """How many starts in a row have failed."""
    stop_failures: int = 0
    """How many stops in a row have failed."""
    stop_command_failed: bool | None = None
    """True if the last of those failed in its command, and was not ignored by the machine."""
    boots: int = 0
    """How often it has come up."""
    seconds_off: int = 0
    """For how long it has been off in all, the present stretch aside."""
    remembered: RememberedNode | None = None
    """The node as it was when it was last up."""
    requested: dict[str, int] = {}
    """What its work requests, in the same units. It is refreshed within a budget."""
    handled: Once | None = None
    """The last `spec.once` that has been taken up or refused."""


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
