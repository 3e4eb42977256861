"""The message that a BandwidthPool sends to a command or a web hook. `clients.hooks` sends it."""

from dataclasses import dataclass
from typing import Literal

Event = Literal["SetRate", "Start", "Change", "End"]


@dataclass(frozen=True, slots=True)
class GroupRate:
    """The rate of one group of workers."""

    name: str
    rate: int
    """The rate of each worker, in bits a second."""
    addresses: tuple[str, ...]
    are_hosts: bool
    """Whether the tenant wrote the addresses as `hosts`, which need a grant, unlike pods."""


@dataclass(frozen=True, slots=True)
class HookMessage:
    """One event of a pool, with the rates of its groups."""

    event: Event
    namespace: str
    pool: str
    groups: tuple[GroupRate, ...]
    """The groups concerned. `SetRate` has exactly one."""
