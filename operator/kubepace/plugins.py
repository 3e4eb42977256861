"""The interface for a package that adds a power driver. It is kubepace's only public module.

Write a class that satisfies `PowerDriver`, and register it in your `pyproject.toml`:

    [project.entry-points."kubepace.power_drivers"]
    my-pdu = "my_package:PduDriver"

A machine then names it as `plugin: {driver: my-pdu}`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Protocol

__all__ = [
    "POWER_DRIVERS",
    "BadSettingsError",
    "DriverError",
    "IdentifyingDriver",
    "Identity",
    "Machine",
    "Power",
    "PowerDriver",
    "RefusedError",
    "UnreachableError",
    "UntrustedCertificateError",
    "WrongPasswordError",
]

POWER_DRIVERS = "kubepace.power_drivers"
"""The entry point group."""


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
