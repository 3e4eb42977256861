"""What every source of traffic answers, and how two counters become a load."""

from collections.abc import Mapping
from dataclasses import dataclass

from kubepace.policy.tiering.model import Load


@dataclass(frozen=True, slots=True)
class Traffic:
    loads: Mapping[str, Load]
    """By a pod's UID or a host's name. A worker with no current sample is left out."""
    error: str | None = None
    """Why a source is failing."""


@dataclass(frozen=True, slots=True)
class Round:
    """Both directions of one device at one time."""

    at: float
    received: float
    sent: float


def load_between(old: Round, new: Round) -> Load | None:
    """Of counters in bytes. One that fell was reset, and says nothing of the time between."""
    received, sent = new.received - old.received, new.sent - old.sent
    if new.at <= old.at or not (received >= 0 and sent >= 0):
        return None
    return Load(old.at, new.at, 8 * max(received, sent) / (new.at - old.at))
