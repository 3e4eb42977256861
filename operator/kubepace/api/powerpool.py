"""The PowerPool kind: its machines, hooks, spec and status. Each machine's state is a PowerNode."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_snake

from kubepace.api.base import (
    Column,
    ConnectionName,
    Host,
    Json,
    Kind,
    Model,
    Name,
    exactly_one,
    list_map,
    rule,
    rules,
)
from kubepace.api.pod_resources import Quantities
from kubepace.api.resource import Metadata, Spec, Status
from kubepace.api.units import Duration, Time

MAX_MACHINES = 2000

MachineCount = Annotated[int, Field(ge=0, le=MAX_MACHINES)]
Cap = Annotated[int, Field(ge=1, le=MAX_MACHINES)]
Clock = Annotated[str, Field(max_length=5, pattern="^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$")]
Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]

TROUBLES = ("Contested", "DriverFailing", "MachinesFailing", "Blind")
"""The conditions that are true while something is amiss."""
GIVEN_UP = "PodsGivenUp"
"""The condition that names the pending pods for which no more machines are woken."""
DELETED = "Deleted"
RELEASED = "Released"
"""The condition that says how far a pool has got with releasing its machines."""

_HOST = r"([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"

Ipv4 = Annotated[str, Field(max_length=15, pattern=f"^{_BYTE}([.]{_BYTE}){{3}}$")]
Wattage = Annotated[int, Field(ge=0, le=1_000_000)]


class Ipmi(Model):
    """A BMC that is reached over IPMI."""

    address: Annotated[str, Field(max_length=261, pattern=f"^{_HOST}$")]
    """The BMC, as `host` or `host:port`. The port is 623 by default."""
    secret_name: Name
    """A Secret that is marked for BMCs, with the keys `username` and `password`."""


class Redfish(Model):
    """A BMC that is reached over Redfish."""

    address: Annotated[str, Field(max_length=512, pattern=f"^(https?://)?{_HOST}(/[!-~]*)?$")]
    """The BMC, as `https://host`. Where it has several systems, add the path of this one."""
    secret_name: Name
    """A Secret as for IPMI. Its key `ca.crt`, if present, is what signed the BMC's certificate."""
    insecure_skip_tls_verify: bool = False
    """If true, the certificate is not checked, and the password goes to whoever answers."""


class WakeOnLan(Model):
    """A machine that is woken by a packet, and stopped by a command."""

    mac: Annotated[str, Field(max_length=17, pattern="^[0-9A-Fa-f]{2}([-:][0-9A-Fa-f]{2}){5}$")]
    """The MAC address of the network card that wakes the machine."""
    senders: Annotated[list[Name], Field(min_length=1, max_length=8)]
    """Nodes on the machine's network, whose agents send the packet. They are never stopped."""
    broadcast: Ipv4 = "255.255.255.255"
    """The broadcast address for the packet. Set it if a sender has several networks."""
    port: Annotated[int, Field(ge=1, le=65535)] = 9
    """The UDP port for the packet."""
    stop_connection: ConnectionName
    """A connection of type `command` or `webhook` that shuts the machine down."""


class Command(Model):
    """A machine that is switched by a command or a web hook."""

    connection: ConnectionName
    """A connection of type `command` or `webhook` that switches the machine."""
    address: Host | None = None
    """The value of the placeholder `{address}`. The default is the node's name."""
    reports_power: bool = False
    """Whether the connection also answers the action `status`, with `on` or `off`."""


class Plugin(Model):
    """A machine that is switched by a driver from another package."""

    driver: Name
    """The name under which an installed package has registered the driver."""
    options: Annotated[dict[str, Annotated[str, Field(max_length=1024)]], Field(max_length=16)] = {}
    """Options that are handed to the driver as they are."""
    secret_name: Name | None = None
    """A Secret that is marked for BMCs, whose keys are handed to the driver."""


class Watts(Model):
    """The power that a machine draws."""

    idle: Wattage
    """What a machine draws while it is on and idle."""
    standby: Wattage = 0
    """What it draws while it is off."""


class MachineSpec(Model):
    """One machine of a pool, and its driver."""

    model_config = ConfigDict(
        json_schema_extra=rules(exactly_one("ipmi", "redfish", "wakeOnLan", "command", "plugin"))
    )

    name: Name
    """The name of its Node, or the one that its `manager` has, in lower case with `-` for `_`."""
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
    """What this machine draws, in place of the pool's `watts`."""


class HookEvent(StrEnum):
    """An event for which a pool can run a hook."""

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
    """The connection that is called for each event."""

    pre_power_on: ConnectionName | None = None
    """Runs before a machine is switched on. The command waits for it."""
    post_power_on: ConnectionName | None = None
    """Runs after the start command, with whether it succeeded."""
    pre_power_off: ConnectionName | None = None
    """Runs before a machine is stopped. The command waits for it."""
    post_power_off: ConnectionName | None = None
    """Runs after the stop command, with whether it succeeded."""
    powered_on: ConnectionName | None = None
    """Runs when a machine that was switched on has come up."""
    powered_off: ConnectionName | None = None
    """Runs when a machine that was stopped has gone off."""
    unexpected_power_on: ConnectionName | None = None
    """Runs when a machine comes on that the pool did not start."""
    unexpected_power_off: ConnectionName | None = None
    """Runs when a machine goes off that the pool did not stop."""
    on_error: ConnectionName | None = None
    """Runs when a machine has failed to stop."""
    off_error: ConnectionName | None = None
    """Runs when a machine has failed to start."""
    unknown: ConnectionName | None = None
    """Runs when a machine's state becomes `Unknown`."""
    idle: ConnectionName | None = None
    """Runs when a machine becomes idle."""
    used: ConnectionName | None = None
    """Runs when a machine gets work."""
    request: ConnectionName | None = None
    """Runs when a CapacityRequest arrives."""

    def connection_for(self, event: HookEvent) -> str | None:
        connection: str | None = getattr(self, to_snake(event))
        return connection


class PendingHook(Model):
    """A call of a hook that has yet to end."""

    event: HookEvent
    """The event that it reports."""
    at: Time
    """When that happened."""
    details: dict[str, str] = {}
    """The values for its placeholders."""


class OnDelete(StrEnum):
    """What happens to a sleeping machine that its pool releases."""

    POWER_ON = "PowerOn"
    LEAVE = "Leave"


class Window(Model):
    """A time of the week with its own `minOn`."""

    days: Annotated[list[Day], Field(max_length=7)] = []
    """The days on which it begins. The default is every day."""
    start: Clock
    """When it begins, as `"08:00"`."""
    end: Clock
    """When it ends. A time that is not after `start` is on the next day."""
    min_on: MachineCount
    """The pool's `minOn` meanwhile. Where windows overlap, the highest holds."""


class Spare(Model):
    """Capacity that is kept free."""

    nodes: MachineCount = 0
    """How many idle machines are kept on."""
    resources: Quantities = {}
    """How much is kept free on all running machines together, such as `{cpu: 8}`."""


class Drain(Model):
    """The settings for emptying lightly used machines."""

    below_percent: Annotated[int, Field(ge=1, le=100)] = 30
    """A machine is lightly used while its work requests less than this of every resource."""
    timeout: Duration = 600.0
    """How long its pods have to leave, before the machine is put back to use."""
    max_at_once: Cap = 1
    """How many machines are drained at a time."""


class Timeouts(Model):
    """The time limits of starting and stopping."""

    power_on: Duration = 300.0
    """The limit from the start command until the node is Ready."""
    power_off: Duration = 300.0
    """The limit from the stop command until the machine is off."""
    settle: Duration = 10.0
    """The wait between tainting a node and checking it for a stop. It is at least 2 s."""
    recovery: Duration = 30.0
    """The wait after a failure until the machine is tried again."""


class Check(Model):
    """A veto that is asked for before each stop."""

    connection: ConnectionName
    """A connection of type `command` or `webhook`. Anything but success is a veto."""


class Manager(Model):
    """The resource manager that runs a pool's machines."""

    connection: ConnectionName
    """A connection of type `slurm`, `command` or `plugin`."""


class PowerPoolSpec(Spec):
    """What an administrator asks of a pool."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "has(self.manager) ? has(oldSelf.manager) && self.manager == oldSelf.manager"
                " : !has(oldSelf.manager)",
                "manager cannot be changed, since drained machines would be left behind",
            ),
            rule(
                "!(has(self.manager) && has(self.drain))",
                "drain evicts pods, so it cannot go with manager",
            ),
        )
    )

    nodes: Annotated[
        list[MachineSpec], Field(max_length=MAX_MACHINES, json_schema_extra=list_map("name"))
    ]
    """The machines. One that is taken off the list is released as `onDelete` says."""
    manager: Manager | None = None
    """The batch system that runs the machines. The default is Kubernetes."""
    idle_after: Duration = 600.0
    """How long a machine must be idle before it is stopped."""
    min_on: MachineCount = 0
    """How many machines are kept on."""
    windows: Annotated[list[Window], Field(max_length=32)] = []
    """Times of the week with another `minOn`."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The IANA time zone of the windows. The default is UTC."""
    spare: Spare = Spare()
    """Capacity that is kept free, so that new work need not wait for a boot."""
    max_off: Duration | None = None
    """A machine that has been off for this long is woken."""
    max_booting: Cap = 10
    """How many machines may be starting at a time."""
    max_stopping: Cap = 10
    """How many machines may be stopping at a time."""
    pack: bool = True
    """Gives lightly used machines a `PreferNoSchedule` taint, so that they run empty. It has no
    effect with a `manager`."""
    learn: bool = False
    """Shortens or lengthens `idleAfter` by how often work has been arriving."""
    drain: Drain | None = None
    """If present, the pods of a machine that has been lightly used for `idleAfter` are evicted."""
    check: Check | None = None
    """A check before each stop, for machines that also run work that Kubernetes cannot see."""
    allow_hard_off: bool = False
    """Cuts the power of a machine that has ignored a soft stop for `timeouts.powerOff`."""
    timeouts: Timeouts = Timeouts()
    """How long each step may take."""
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """After this many failures in a row, retries slow down, and ignored stops are not retried."""
    hooks: Hooks = Hooks()
    """Connections of type `command` or `webhook` that are told of events."""
    watts: Watts | None = None
    """What each machine draws. Without it, no energy is counted."""
    on_delete: OnDelete = OnDelete.POWER_ON
    """`PowerOn` wakes the machines and removes the taints. `Leave` lets sleeping ones sleep."""

    @model_validator(mode="after")
    def _only_kubernetes_packs(self) -> Self:
        self.pack = self.pack and self.manager is None
        return self


class StateCounts(Model):
    """The number of machines in each state."""

    unknown: int = 0
    """Machines that are neither up nor known to be off."""
    idle: int = 0
    """Machines that are up and have no work."""
    used: int = 0
    """Machines that are up and have work."""
    off: int = 0
    """Machines that are off."""
    powering_on: int = 0
    """Machines that are starting."""
    powering_off: int = 0
    """Machines that are stopping."""
    on_error: int = 0
    """Machines that have failed to stop."""
    off_error: int = 0
    """Machines that have failed to start."""


class PowerPoolStatus(Status):
    """What the operator reports of a pool."""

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
    """How many unschedulable pods wait for machines that are being woken."""
    would_wake: int | None = None
    """How many machines it would wake, while it is suspended or only recommends."""
    would_stop: int | None = None
    """How many machines it would stop, while it is suspended or only recommends."""
    release: str | None = None
    """The request that the condition `Released` answers: the annotation's value, or `Deleted`."""
    hours_off: float = 0.0
    """The time for which its machines have been off, added up."""
    kwh_saved: float = 0.0
    """The energy that the machines which the pool stopped would have used, beyond standby."""
    counted_until: Time | None = None
    """The time up to which `hoursOff` and `kwhSaved` are counted."""
    pending_hooks: list[PendingHook] | None = None
    """The `request` hooks that have yet to end, oldest first."""
    demand_memory: Json = {}
    """The operator's working notes on the pods that machines were woken for."""
    idle_memory: Json = {}
    """The operator's working notes on how often work arrives, for `learn`."""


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
