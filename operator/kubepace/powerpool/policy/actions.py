"""MERGED: What can be done to a machine, and how that turned out.

What a driver or a hook can be asked.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from kubepace.api.powerpool import HookEvent, MachineSpec
from kubepace.plugins import Identity


@dataclass(frozen=True, slots=True)
class SetTaints:
    fenced: bool = False
    idle_tainted: bool = False


@dataclass(frozen=True, slots=True)
class Start:
    machine: MachineSpec


@dataclass(frozen=True, slots=True)
class Evict:
    """After the pool's check."""


@dataclass(frozen=True, slots=True)
class Prepare:
    """Asks the pool's check, and runs the hook that precedes a stop."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Sent only if a fresh read of the node and its pods has nothing against it."""

    machine: MachineSpec
    is_hard: bool = False
    identity: Identity = Identity()
    """What the decision knew of the BMC. One that now gives another is sent nothing."""


Action = SetTaints | Start | Evict | Prepare | Stop


class ActionStatus(Enum):
    DONE = auto()
    CALLED_OFF = auto()
    """Something spoke against it, and nothing was done."""
    BLOCKED = auto()
    """It is worth trying again soon."""
    NOT_SENT = auto()
    IN_DOUBT = auto()
    """It failed, and may take effect all the same."""


@dataclass(frozen=True, slots=True)
class Outcome:
    node: str
    action: Action
    result: ActionStatus = ActionStatus.DONE
    cause: str = ""


class Operation(StrEnum):
    ON = "on"
    SOFT_OFF = "soft"
    HARD_OFF = "off"


@dataclass(frozen=True, slots=True)
class HookCall:
    event: HookEvent
    details: Mapping[str, str]
    """`node`, with `ok` (0 or 1) after a command and `failures` for an error. For a request:
    `id`, `cpu`, `memory`, `tasks`, `maxPerNode` and `selector`."""
