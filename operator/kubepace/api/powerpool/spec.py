"""What an administrator asks of a PowerPool."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from kubepace.api.base import ConnectionName, Model, list_map
from kubepace.api.powerpool.hooks import Hooks
from kubepace.api.powerpool.machines import MachineSpec, Watts
from kubepace.api.resource import Spec
from kubepace.api.resources import Quantities
from kubepace.api.units import Duration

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
