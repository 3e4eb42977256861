"""The interfaces for a package that adds a power driver or a resource manager.

This is kubepace's only public module. Write a class that satisfies `PowerDriver` or
`ResourceManager`, and register it in your `pyproject.toml`:

    [project.entry-points."kubepace.power_drivers"]
    my-pdu = "my_package:PduDriver"

    [project.entry-points."kubepace.resource_managers"]
    my-pbs = "my_package:Pbs"

A machine names a driver as `plugin: {driver: my-pdu}`, and a connection names a manager as
`{type: plugin, plugin: my-pbs}`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Protocol

__all__ = [
    "POWER_DRIVERS",
    "RESOURCE_MANAGERS",
    "BadSettingsError",
    "BatchNode",
    "DriverError",
    "IdentifyingDriver",
    "Identity",
    "Machine",
    "ManagerError",
    "Power",
    "PowerDriver",
    "RefusedError",
    "ResourceManager",
    "Run",
    "UnreachableError",
    "UntrustedCertificateError",
    "WaitingWork",
    "WrongPasswordError",
]

POWER_DRIVERS = "kubepace.power_drivers"
RESOURCE_MANAGERS = "kubepace.resource_managers"
"""The entry point groups."""


@dataclass(frozen=True, slots=True)
class Machine:
    """The machine that a driver is made for."""

    name: str
    """The name of its Node."""
    options: Mapping[str, str]
    """The `options` of its entry in the pool."""
    secret: Mapping[str, str] = field(repr=False)
    """The keys of the Secret that the entry names, without their last newline."""


class Power(Enum):
    """The power state that a driver reports."""

    ON = "on"
    """The machine is running or starting."""
    OFF = "off"
    STOPPING = "stopping"
    """The machine is still on, but known to be going off."""
    UNKNOWN = "unknown"
    """The driver has no way to tell. A read that fails raises an error instead."""


class PowerDriver(Protocol):
    """One short session with whatever switches a machine.

    It is made, asked for `power`, given at most one command, and closed, all in one thread. Many
    run at once. Methods block, and should give up within 30 s, after which nobody waits for them.
    A command returns once it has been accepted, and must not be repeated by the driver.
    """

    can_cut: ClassVar[bool]
    """Whether `power_off` may be called."""

    def __init__(self, machine: Machine) -> None:
        """Logs in here or in `power`, so that a command leaves without delay."""

    def power(self) -> Power: ...

    def power_on(self) -> None: ...

    def shut_down(self) -> None:
        """Asks the operating system to stop."""

    def power_off(self) -> None:
        """Cuts the power."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Identity:
    """The machine that a driver has reached. A part that the driver cannot tell is None."""

    uuid: str | None = None
    """The system UUID, in any byte order."""
    serial: str | None = None


class IdentifyingDriver(PowerDriver, Protocol):
    """A driver that can also tell which machine it reaches, so that no other is stopped."""

    def system_identity(self) -> Identity:
        """Returns the identity. It is called after `power`, in each poll and before each stop."""


class DriverError(Exception):
    """A failure whose text is shown in a status. A command that raises it may have taken effect."""


class UnreachableError(DriverError):
    """A failure to get any answer. A command may have arrived all the same."""


class RefusedError(DriverError):
    """A failure after which the command surely changed nothing. So are all its subclasses."""


class WrongPasswordError(RefusedError):
    """A refused log-in. The same Secret is not tried for a while, since devices lock accounts."""


class UntrustedCertificateError(RefusedError):
    """A certificate that does not prove who the device is."""


class BadSettingsError(RefusedError):
    """A mistake in the machine's options or in its Secret."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchNode:
    """A machine as its resource manager sees it. Times are seconds since the epoch."""

    name: str
    """The manager's name for it. A pool writes that in lower case, with `-` for `_`."""
    resources: Mapping[str, float]
    """What it offers: `cpu` in cores, `memory` in bytes, and any others in whole units."""
    jobs: Sequence[str]
    """The jobs that would be lost with it, suspended ones too. List them after `is_drained`."""
    alive_at: float | None
    """The latest time at which it is known to have run, or None if it does not respond. A manager
    that is slow to notice a dead machine must go back by that long, or to the machine's boot."""
    is_drained: bool
    """Whether it is drained by `ResourceManager.drain`, and by nobody else."""
    used: Mapping[str, float] = field(default_factory=dict)
    """What its jobs hold of `resources`."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What a CapacityRequest may select it by."""
    out_of_service: str | None = None
    """Why somebody else has drained it. It is not drained, resumed, stopped or woken for work."""
    stays_on: str | None = None
    """Why it must never be stopped, although it takes work."""
    refusal: str | None = None
    """Why no pool may list it, such as that something else switches it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingWork:
    """A job that waits for nothing but machines or its start time, or a reservation."""

    name: str
    resources: Mapping[str, float]
    """What each task needs, in the units of `BatchNode.resources`."""
    waiting_since: float
    kind: str = "job"
    """What messages call it."""
    tasks: int = 1
    """How many tasks must start together."""
    copies: int = 1
    """How many such jobs wait, as in an array."""
    one_per_node: bool = False
    """Whether each task needs another machine."""
    is_exclusive: bool = False
    """Whether each task needs an empty machine to itself."""
    nodes: frozenset[str] | None = None
    """The machines that may run it, or None for any."""
    starts_at: float | None = None
    """When its machines must be up, if that is not now. They then stay on while it is listed."""

    def __post_init__(self) -> None:
        if self.tasks < 1 or self.copies < 1:
            raise ValueError("tasks and copies must be at least 1")


class Run(Protocol):
    """The way by which a resource manager runs programs."""

    async def __call__(self, command: Sequence[str]) -> bytes:
        """Runs a program behind the connection's `command`, and returns its output.

        It raises if the program fails or times out, and refuses a word that a shell needs quoted.
        """


class ResourceManager(Protocol):
    """One short session with the batch system that runs a pool's machines.

    Its class is called with a `Run`. It is then asked for `machines` and next for `waiting_work`,
    or given one command. Methods must not block, and are cancelled after 180 s. While a list
    raises, no machine is stopped.
    """

    async def machines(self) -> Sequence[BatchNode]:
        """Returns all machines, with those that are off if the manager knows them."""

    async def waiting_work(self) -> Sequence[WaitingWork]:
        """Returns the most urgent first, and nothing that is held or waits for other work."""

    async def drain(self, node: str) -> None:
        """Keeps new work off a machine, with a mark that outlasts its boot. Its jobs go on."""

    async def resume(self, node: str) -> None:
        """Undoes `drain`."""


class ManagerError(Exception):
    """A failure of a resource manager, whose text is shown in a status."""
