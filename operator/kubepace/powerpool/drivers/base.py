"""MERGED: What all drivers have in common.

What IPMI and Redfish both need from a machine's entry.

Bounds how many calls run at once, so that those that hang hold up only their like.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.common.errors import NotSentError
from kubepace.common.fencing import PreSendCheck
from kubepace.plugins import BadSettingsError, Identity, Machine, Power
from kubepace.powerpool.policy.actions import Operation


@dataclass(frozen=True, slots=True)
class ConcurrencyLimit:
    name: str
    width: int
    patience: float | None
    """How long a call waits for its turn."""


class ConcurrencyLimiter:
    """Each owner, a driver or a connection, has every lane to itself."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, str], asyncio.Semaphore] = {}

    async def enter(self, owner: str, lane: ConcurrencyLimit) -> Callable[[], None]:
        """Returns what ends the turn."""
        slots = self._slots.setdefault((owner, lane.name), asyncio.Semaphore(lane.width))
        try:
            async with asyncio.timeout(lane.patience):
                await slots.acquire()
        except TimeoutError:
            raise NotSentError(f"{owner} has too many calls waiting") from None
        return slots.release

    @asynccontextmanager
    async def turn(self, owner: str, lane: ConcurrencyLimit) -> AsyncIterator[None]:
        leave = await self.enter(owner, lane)
        try:
            yield
        finally:
            leave()


class UnreadError(NotSentError):
    """The power could not be read, for a cause that may pass."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.why = Reason(reason, message)


@dataclass(frozen=True, slots=True)
class DriverReading:
    power: Power
    identity: Identity = Identity()
    unmarked: Reason | None = None
    """Set if its Secret is not marked for BMCs."""


@dataclass(frozen=True, slots=True)
class Call:
    """One read or command."""

    machine: MachineSpec
    lane: ConcurrencyLimit
    inherits_secret: bool = False
    """Its Secret may be used without a mark, though not for a stop."""
    identity: Identity | None = None
    """What was known of the machine when a stop was decided on."""


class Driver(Protocol):
    def can_cut(self, machine: MachineSpec) -> bool: ...

    async def read(self, call: Call) -> DriverReading: ...

    async def switch(
        self, pool: str, call: Call, operation: Operation, pre_send_check: PreSendCheck | None
    ) -> None: ...


def is_needed(call: Call, operation: Operation, answer: DriverReading) -> bool:
    """A soft stop presses the power button, which starts some machines that are off."""
    power, found, known = answer.power, answer.identity, call.identity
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
