"""The actions that a decision can ask for on a machine, and their outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from kubepace.api.powerpool import HookEvent, MachineSpec
from kubepace.plugins import Identity


@dataclass(frozen=True, slots=True)
class OwnTaints:
    """Which of `kubepace.io/power-off` and `kubepace.io/idle` a node has."""

    power_off: bool = False
    idle: bool = False


@dataclass(frozen=True, slots=True)
class SetTaints:
    """The action that gives a node exactly these of kubepace's taints."""

    taints: OwnTaints = OwnTaints()


@dataclass(frozen=True, slots=True)
class Start:
    """The action that runs the `prePowerOn` hook, and switches a machine on."""

    machine: MachineSpec


@dataclass(frozen=True, slots=True)
class Evict:
    """The action that asks the pool's check, and evicts a node's work."""


@dataclass(frozen=True, slots=True)
class Prepare:
    """The action that asks the pool's check, and runs the `prePowerOff` hook."""


@dataclass(frozen=True, slots=True)
class Stop:
    """The action that switches a machine off, if a fresh read of its node and pods allows that."""

    machine: MachineSpec
    is_hard: bool = False
    identity: Identity = Identity()
    """What the decision knew of the BMC. A BMC that now gives another identity is sent nothing."""


Action = SetTaints | Start | Evict | Prepare | Stop


class ActionStatus(Enum):
    """How an action ended."""

    DONE = auto()
    CALLED_OFF = auto()
    """A check or a newer decision was against it, and nothing was done."""
    BLOCKED = auto()
    """It is worth trying again soon."""
    NOT_SENT = auto()
    IN_DOUBT = auto()
    """It failed, and may take effect all the same."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """An action that has ended."""

    node: str
    action: Action
    status: ActionStatus = ActionStatus.DONE
    cause: str = ""


class Operation(StrEnum):
    """A command to a power driver."""

    ON = "on"
    SOFT_OFF = "soft"
    HARD_OFF = "off"


@dataclass(frozen=True, slots=True)
class HookCall:
    """A call of one of the pool's hooks, with the values for its placeholders."""

    event: HookEvent
    details: Mapping[str, str]
