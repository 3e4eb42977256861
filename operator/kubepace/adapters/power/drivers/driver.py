"""What all drivers have in common."""

from dataclasses import dataclass
from typing import Protocol

from kubepace.adapters.errors import NotSentError
from kubepace.adapters.fence import LastLook
from kubepace.adapters.power.lanes import Lane
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.api.resource import Finding
from kubepace.plugins import Identity, Power
from kubepace.policy.powerpool.calls import Operation


class UnreadError(NotSentError):
    """The power could not be read, for a cause that may pass."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.finding = Finding(reason, message)


@dataclass(frozen=True, slots=True)
class Answer:
    power: Power
    identity: Identity = Identity()
    unmarked: Finding | None = None
    """Set if its Secret is not marked for BMCs."""


@dataclass(frozen=True, slots=True)
class Call:
    """One read or command."""

    machine: MachineSpec
    lane: Lane
    inherits_secret: bool = False
    """Its Secret may be used without a mark, though not for a stop."""
    identity: Identity | None = None
    """What was known of the machine when a stop was decided on."""


class Driver(Protocol):
    def can_cut(self, machine: MachineSpec) -> bool: ...

    async def read(self, call: Call) -> Answer: ...

    async def switch(
        self, pool: str, call: Call, operation: Operation, last_look: LastLook | None
    ) -> None: ...


def is_needed(call: Call, operation: Operation, answer: Answer) -> bool:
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
