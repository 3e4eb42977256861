"""What a package needs to add a power driver. This is kubepace's only public module.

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
    name: str
    """The name of its Node."""
    options: Mapping[str, str]
    """From its entry in the pool."""
    secret: Mapping[str, str] = field(repr=False)
    """The keys of the Secret that the entry names, without their last newline."""


class Power(Enum):
    ON = "on"
    """Also while it is starting."""
    OFF = "off"
    STOPPING = "stopping"
    """Still on, but known to be going off."""
    UNKNOWN = "unknown"
    """The driver has no way to tell. A read that fails raises an error instead."""


class PowerDriver(Protocol):
    """One short conversation with whatever switches a machine.

    It is made, asked for `power`, given at most one command, and closed, all in one thread. Many
    run at once. Methods block, and should give up within 30 s, after which nobody waits for them.
    A command returns once it has been accepted, and must not be repeated by the driver.
    """

    can_cut: ClassVar[bool]
    """False if `power_off` must never be called."""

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
    """Which machine a driver has reached. None for what it cannot tell."""

    uuid: str | None = None
    """The system UUID, in any byte order."""
    serial: str | None = None


class IdentifyingDriver(PowerDriver, Protocol):
    """A driver that can also tell which machine it reaches, so that no other is stopped."""

    def system_identity(self) -> Identity:
        """Is asked after `power`, in each poll and before each stop."""


class DriverError(Exception):
    """Its text is shown in a status. A command that raises it may have taken effect."""


class UnreachableError(DriverError):
    """Nothing answered. A command may have arrived all the same."""


class RefusedError(DriverError):
    """The command surely changed nothing. So did one that raises any of the errors below."""


class WrongPasswordError(RefusedError):
    """The same Secret is then not tried again for a while, since devices lock accounts."""


class UntrustedCertificateError(RefusedError):
    """The device could not prove who it is."""


class BadSettingsError(RefusedError):
    """The machine's options or its Secret cannot be used."""
