"""The protocol that all power drivers follow, and the helpers that they share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.common.errors import NotSentError
from kubepace.common.fencing import PreSendCheck
from kubepace.plugins import BadSettingsError, Identity, Machine, Power
from kubepace.powerpool.policy.snapshot import Operation


class PowerReadError(NotSentError):
    """A failure to read a machine's power, for a cause that may pass."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.why = Reason(reason, message)


@dataclass(frozen=True, slots=True)
class CallQueue:
    """A named queue of calls. Calls that hang hold up only the others in their queue."""

    name: str
    at_once: int
    max_wait: float | None


class CallQueues:
    """The queues of several drivers or connections, each of which has its own."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, str], asyncio.Semaphore] = {}

    async def acquire(self, owner: str, limit: CallQueue) -> Callable[[], None]:
        """Waits for a slot, and returns the function that releases it."""
        slots = self._slots.setdefault((owner, limit.name), asyncio.Semaphore(limit.at_once))
        try:
            async with asyncio.timeout(limit.max_wait):
                await slots.acquire()
        except TimeoutError:
            raise NotSentError(f"{owner} has too many calls waiting") from None
        return slots.release


@dataclass(frozen=True, slots=True)
class DriverReading:
    """A driver's answer about one machine."""

    power: Power
    identity: Identity = Identity()
    unmarked_secret: Reason | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """The circumstances of one read or command."""

    machine: MachineSpec
    limit: CallQueue
    inherits_secret: bool = False
    """Whether an unmarked Secret may be used, though never for a stop."""
    pool: str = ""
    identity: Identity | None = None
    """What was known of the machine when a stop was decided."""
    pre_send_check: PreSendCheck | None = None
    """A check that runs after the power is read and after any wait, just before the command."""


class Driver(Protocol):
    """A way to read and switch machines."""

    def can_cut(self, machine: MachineSpec) -> bool: ...

    async def read(self, call: Call) -> DriverReading: ...

    async def switch(self, call: Call, operation: Operation) -> None: ...


def should_send(call: Call, operation: Operation, reading: DriverReading) -> bool:
    """Tells whether a command is needed, and raises if it would be wrong.

    A soft stop presses the power button, which would start some machines that are off.
    """
    power, found, known = reading.power, reading.identity, call.identity
    if known and not (found.uuid in (None, known.uuid) and found.serial in (None, known.serial)):
        raise NotSentError("another machine answers at its address than when the stop was decided")
    if operation is Operation.ON and power is Power.STOPPING:
        raise NotSentError("the machine is still going off")
    if operation is Operation.ON:
        return power is not Power.ON
    if operation is Operation.SOFT_OFF:
        return power not in (Power.OFF, Power.STOPPING)
    return power is not Power.OFF


def login_of(machine: Machine) -> tuple[str, str]:
    for key in ("username", "password"):
        if key not in machine.secret:
            raise BadSettingsError(f"its Secret lacks the key {key}")
    return machine.secret["username"], machine.secret["password"]


def address_of(machine: Machine, scheme: str) -> SplitResult:
    address = machine.options["address"]
    has_scheme = address.startswith(("http://", "https://"))
    try:
        parts = urlsplit(address if has_scheme else f"{scheme}://{address}")
        if parts.port == 0:
            raise ValueError("the port is 0")
    except ValueError as error:
        raise BadSettingsError(f"this is not an address ({error})") from None
    return parts
