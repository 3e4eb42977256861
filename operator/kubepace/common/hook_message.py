"""What a pool tells a command or a web hook."""

from dataclasses import dataclass
from typing import Literal

Event = Literal["SetRate", "Start", "Change", "End"]


@dataclass(frozen=True, slots=True)
class GroupRate:
    name: str
    rate: int
    """Bits a second, for each worker."""
    addresses: tuple[str, ...]
    are_hosts: bool
    """The addresses are the tenant's own words, and not those of its pods."""


@dataclass(frozen=True, slots=True)
class HookMessage:
    event: Event
    namespace: str
    pool: str
    groups: tuple[GroupRate, ...]
    """Exactly one for `SetRate`."""
