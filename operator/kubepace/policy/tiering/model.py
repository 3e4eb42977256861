"""What the choice of a tier is made from. Rates are bits a second; times are epoch seconds."""

from dataclasses import dataclass
from decimal import Decimal

from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Finding

SATURATED_SHARE = 0.9


@dataclass(frozen=True, slots=True)
class Offer:
    rate: int
    price: Decimal


@dataclass(frozen=True, slots=True)
class Load:
    """One worker's mean rate between two readings: the larger of in and out."""

    since: float
    at: float
    rate: float


@dataclass(frozen=True, slots=True)
class Phase:
    name: str
    """What a later run of the same work is recognised by."""
    run: str
    """Tells this run from others of that name."""
    done: int | None = None
    total: int | None = None
    """In tasks. Without them the traffic is endless."""


@dataclass(frozen=True, slots=True)
class Holding:
    """The tier that is paid for. After an edit or under a budget it may not be on offer."""

    rate: int
    price: Decimal
    since: float
    paid_until: float


@dataclass(frozen=True, slots=True)
class Situation:
    offers: tuple[Offer, ...]
    """What may be bought, by rising rate. Never empty; prices need not rise."""
    period: float
    strategy: Strategy
    quorum_percent: int
    holding: Holding
    loads: tuple[Load | None, ...]
    """Each worker's newest load, or None where it has no current one."""
    phase: Phase | None = None

    def is_on_offer(self, rate: int) -> bool:
        return any(offer.rate == rate for offer in self.offers)


@dataclass(frozen=True, slots=True)
class Move:
    rate: int
    at: float


@dataclass(frozen=True, slots=True)
class Choice:
    rate: int
    """The tier to be at now."""
    memory: Json
    why: Finding | None = None
    """The cause of a change or of a scheduled move, or of staying although saturated."""
    scheduled: Move | None = None
