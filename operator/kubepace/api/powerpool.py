"""MERGED: The PowerPool kind.

How each machine of a pool is switched.

The connections that are told of what happens to a pool's machines.

What an administrator asks of a PowerPool.

What the operator reports of a PowerPool. What it knows of one machine is in its PowerNode.
"""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_snake

from kubepace.api.base import (
    Column,
    ConnectionName,
    Json,
    Kind,
    Model,
    Name,
    exactly_one,
    list_map,
    rules,
)
from kubepace.api.pod_resources import Quantities
from kubepace.api.resource import Metadata, Spec, Status
from kubepace.api.units import Duration, Time

_HOST = r"([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"

Wattage = Annotated[int, Field(ge=0, le=1_000_000)]


class Ipmi(Model):
    address: Annotated[str, Field(max_length=261, pattern=f"^{_HOST}$")]
    """The BMC, as `host` or `host:port`. The port is 623 by default."""
    secret_name: Name
    """A Secret that is marked for BMCs, with the keys `username` and `password`."""


class Redfish(Model):
    address: Annotated[str, Field(max_length=512, pattern=f"^(https?://)?{_HOST}(/[!-~]*)?$")]
    """The BMC, as `https://host`. Where it has several systems, add the path of this one."""
    secret_name: Name
    """The same. Its key `ca.crt`, if present, is what signed the BMC's certificate."""
    insecure_skip_tls_verify: bool = False
    """True sends the password to whoever answers."""


class WakeOnLan(Model):
    mac: Annotated[str, Field(max_length=17, pattern="^[0-9A-Fa-f]{2}([-:][0-9A-Fa-f]{2}){5}$")]
    """Of the network card that wakes the machine."""
    senders: Annotated[list[Name], Field(min_length=1, max_length=8)]
    """Nodes on the machine's network, whose agents send the packet. They are never stopped."""
    broadcast: Annotated[str, Field(max_length=15, pattern=f"^{_BYTE}([.]{_BYTE}){{3}}$")] = (
        "255.255.255.255"
    )
    """Where the packet is sent. On a sender with several networks, that of the right one."""
    port: Annotated[int, Field(ge=1, le=65535)] = 9
    """Its UDP port."""
    stop_connection: ConnectionName
    """A connection of type `command` or `webhook` that shuts the machine down."""


class Command(Model):
    connection: ConnectionName
    """A connection of type `command` or `webhook` that switches the machine."""
    address: Annotated[str, Field(max_length=253, pattern="^[A-Za-z0-9:][-A-Za-z0-9_.:]*$")] | (
        None
    ) = None
    """What it is given as `{address}`. By default the node's name."""
    reports_power: bool = False
    """True if it also answers the action `status`, with `on` or `off`."""


class Plugin(Model):
    driver: Name
    """The name under which an installed package has registered the driver."""
    options: Annotated[dict[str, Annotated[str, Field(max_length=1024)]], Field(max_length=16)] = {}
    """Handed to the driver as they are."""
    secret_name: Name | None = None
    """A Secret that is marked for BMCs, whose keys are handed to the driver."""


class Watts(Model):
    idle: Wattage
    """What a machine draws while it is on and idle."""
    standby: Wattage = 0
    """What it draws while it is off."""


class MachineSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(exactly_one("ipmi", "redfish", "wakeOnLan", "command", "plugin"))
    )

    name: Name
    """The name of its Node."""
    ipmi: Ipmi | None = None
    """Switch it over IPMI."""
    redfish: Redfish | None = None
    """Switch it over Redfish."""
    wake_on_lan: WakeOnLan | None = None
    """Wake it with a packet, and stop it with a command."""
    command: Command | None = None
    """Switch it with a command or a web hook."""
    plugin: Plugin | None = None
    """Switch it with a driver of your own."""
    watts: Watts | None = None
    """In place of the pool's."""


class HookEvent(StrEnum):
    PRE_POWER_ON = "prePowerOn"
    POST_POWER_ON = "postPowerOn"
    PRE_POWER_OFF = "prePowerOff"
    POST_POWER_OFF = "postPowerOff"
    POWERED_ON = "poweredOn"
    POWERED_OFF = "poweredOff"
    UNEXPECTED_POWER_ON = "unexpectedPowerOn"
    UNEXPECTED_POWER_OFF = "unexpectedPowerOff"
    ON_ERROR = "onError"
    OFF_ERROR = "offError"
    UNKNOWN = "unknown"
    IDLE = "idle"
    USED = "used"
    REQUEST = "request"


class Hooks(Model):
    pre_power_on: ConnectionName | None = None
    """Before a machine is switched on, which waits for it."""
    post_power_on: ConnectionName | None = None
    """After that command, with whether it succeeded."""
    pre_power_off: ConnectionName | None = None
    """Before a machine is stopped, which waits for it."""
    post_power_off: ConnectionName | None = None
    """After that command, with whether it succeeded."""
    powered_on: ConnectionName | None = None
    """A machine that was switched on has come up."""
    powered_off: ConnectionName | None = None
    """A machine that was stopped has gone off."""
    unexpected_power_on: ConnectionName | None = None
    """A machine has gone on by itself."""
    unexpected_power_off: ConnectionName | None = None
    """A machine has gone off by itself."""
    on_error: ConnectionName | None = None
    """A machine would not stop."""
    off_error: ConnectionName | None = None
    """A machine would not start."""
    unknown: ConnectionName | None = None
    """A machine's state can no longer be told."""
    idle: ConnectionName | None = None
    """A machine has become idle."""
    used: ConnectionName | None = None
    """A machine has got work."""
    request: ConnectionName | None = None
    """A CapacityRequest has arrived."""

    def connection_for(self, event: HookEvent) -> str | None:
        connection: str | None = getattr(self, to_snake(event))
        return connection


MAX_MACHINES = 2000

MachineCount = Annotated[int, Field(ge=0, le=MAX_MACHINES)]
Cap = Annotated[int, Field(ge=1, le=MAX_MACHINES)]
Clock = Annotated[str, Field(max_length=5, pattern="^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$")]
Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


class OnDelete(StrEnum):
    POWER_ON = "PowerOn"
    LEAVE = "Leave"


class Window(Model):
    days: Annotated[list[Day], Field(max_length=7)] = []
    """The days on which it begins. By default all."""
    start: Clock
    """When it begins, as `"08:00"`."""
    end: Clock
    """When it ends. One that is not after `start` is on the next day."""
    min_on: MachineCount
    """The pool's `minOn` meanwhile. Where windows overlap, the highest holds."""


class Spare(Model):
    nodes: MachineCount = 0
    """How many idle machines are kept on."""
    resources: Quantities = {}
    """How much is kept free on all running machines together, such as `{cpu: 8}`."""


class Drain(Model):
    below_percent: Annotated[int, Field(ge=1, le=100)] = 30
    """A machine is lightly used while its work requests less than this of every resource."""
    timeout: Duration = 600.0
    """How long its pods have to leave, before the machine is put back to use."""
    max_at_once: Cap = 1
    """How many machines are drained at a time."""


class Timeouts(Model):
    power_on: Duration = 300.0
    """From the command until the node is Ready."""
    power_off: Duration = 300.0
    """From the command until the machine is off."""
    settle: Duration = 10.0
    """From the taint until the last look before a stop. At least 2 s are waited."""
    recovery: Duration = 30.0
    """From a failure until the machine is tried again."""


class Check(Model):
    connection: ConnectionName
    """A connection of type `command` or `webhook`. Anything but success is a veto."""


class PowerPoolSpec(Spec):
    nodes: Annotated[
        list[MachineSpec], Field(max_length=MAX_MACHINES, json_schema_extra=list_map("name"))
    ]
    """The machines. One that is taken off the list is let go as `onDelete` says."""
    idle_after: Duration = 600.0
    """How long a machine must be idle before it is stopped."""
    min_on: MachineCount = 0
    """How many machines are kept on."""
    windows: Annotated[list[Window], Field(max_length=32)] = []
    """Times of the week with another `minOn`."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The IANA zone of the windows. By default UTC."""
    spare: Spare = Spare()
    """Capacity that is kept free, so that new work need not wait for a boot."""
    max_off: Duration | None = None
    """A machine that has been off for this long is woken."""
    max_booting: Cap = 10
    """How many machines may be starting at a time."""
    max_stopping: Cap = 10
    """How many may be on their way off."""
    pack: bool = True
    """Steers new pods to machines that are in use, so that idle ones stay idle."""
    learn: bool = False
    """Lets the idle time follow when work has returned, in place of a fixed `idleAfter`."""
    drain: Drain | None = None
    """If present, the pods of a machine that has been lightly used for `idleAfter` are evicted."""
    check: Check | None = None
    """Is asked before each stop, for machines that also run work that Kubernetes cannot see."""
    allow_hard_off: bool = False
    """Cuts the power of a machine that has ignored a soft stop for `timeouts.powerOff`."""
    timeouts: Timeouts = Timeouts()
    """How long each step may take."""
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """After this many failures in a row, retries slow down, and those of ignored stops end."""
    hooks: Hooks = Hooks()
    """Connections of type `command` or `webhook` that are told of events."""
    watts: Watts | None = None
    """What each machine draws. Without it, no energy is counted."""
    on_delete: OnDelete = OnDelete.POWER_ON
    """`PowerOn` wakes the machines and removes the taints. `Leave` lets sleeping ones sleep."""


TROUBLES = ("Contested", "DriverFailing", "MachinesFailing", "Blind")
"""The conditions that are true while something is amiss."""
GIVEN_UP = "PodsGivenUp"
"""The condition that names the pods for which nothing more is woken."""
DELETED = "Deleted"
RELEASED = "Released"
"""The condition that says how far a pool has got with letting its machines go."""


class StateCounts(Model):
    unknown: int = 0
    """Neither up, nor known to be off."""
    idle: int = 0
    """Up, with no work."""
    used: int = 0
    """Up, with work."""
    off: int = 0
    """Off."""
    powering_on: int = 0
    """Starting."""
    powering_off: int = 0
    """Stopping."""
    on_error: int = 0
    """Would not stop."""
    off_error: int = 0
    """Would not start."""


class PowerPoolStatus(Status):
    machines: int | None = None
    """How many machines the pool has."""
    states: StateCounts | None = None
    """How many of them are in each state."""
    problem: str | None = None
    """The reason of the most urgent condition that says something is amiss."""
    shutting_down: list[str] | None = None
    """The machines that a stop may take off at any moment. The scheduler binds no pod to them."""
    min_on: int | None = None
    """The `minOn` that holds now."""
    waiting_pods: int | None = None
    """Unschedulable pods for which machines are being woken."""
    would_wake: int | None = None
    """How many machines it would wake, while it is suspended or only recommends."""
    would_stop: int | None = None
    """How many it would stop."""
    release: str | None = None
    """The request to let the machines go that `Released` answers: an annotation, or `Deleted`."""
    hours_off: float = 0.0
    """The time for which its machines have been off, added up."""
    kwh_saved: float = 0.0
    """What those that the pool stopped would have drawn meanwhile, beyond their standby."""
    counted_until: Time | None = None
    """The end of the time that those two cover."""
    demand_memory: Json = {}
    """Which pods a machine has been woken for, as the policy keeps it."""
    idle_memory: Json = {}
    """When work has returned, as the policy keeps it."""


class PowerPool(Model):
    """Switches idle machines off, and on again when work needs them."""

    metadata: Metadata
    spec: PowerPoolSpec
    """The machines, and when they are to be on."""
    status: PowerPoolStatus = PowerPoolStatus()
    """How many are in each state, and what has been saved."""


POWER_POOL = Kind(
    model=PowerPool,
    plural="powerpools",
    short_name="pwp",
    is_namespaced=False,
    columns=(
        Column("Machines", ".status.machines", type="integer"),
        Column("Used", ".status.states.used", type="integer"),
        Column("Idle", ".status.states.idle", type="integer"),
        Column("Off", ".status.states.off", type="integer"),
        Column("kWh", ".status.kwhSaved", type="number"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Problem", ".status.problem"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
