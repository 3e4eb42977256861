"""The input and output of the tiering policy. Rates are bits a second, times epoch seconds."""

import math
from dataclasses import dataclass
from decimal import Decimal

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate

SATURATED_SHARE = 0.9
"""A worker at this share of its tier is saturated, so its true demand is unknown."""
ENFORCEMENT_DELAY_SECONDS = 1.0
"""How long an order is expected to take until it is enforced."""


@dataclass(frozen=True, slots=True)
class Tier:
    """A rate, and what it costs for one worker and one period."""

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
    """A stretch of work with its own traffic. A later `run` of it has the same `name`."""

    name: str
    run: str
    done: int | None = None
    total: int | None = None
    """How many tasks the phase has. Without that, its traffic counts as endless."""


@dataclass(frozen=True, slots=True)
class CurrentTier:
    """The tier that is paid for. After an edit or under a budget it may not be on offer."""

    rate: int
    price: Decimal
    since: float
    paid_until: float


@dataclass(frozen=True, slots=True)
class TieringInput:
    """All that one group's tier is chosen from."""

    tiers: tuple[Tier, ...]
    """The tiers that may be bought, by rising rate. There is at least one. Prices need not rise."""
    period: float
    strategy: Strategy
    quorum_percent: int
    current: CurrentTier
    loads: tuple[Load | None, ...]
    """Each worker's newest load, or None where it has no current one."""
    phase: Phase | None = None

    def is_on_offer(self, rate: int) -> bool:
        return any(tier.rate == rate for tier in self.tiers)


@dataclass(frozen=True, slots=True)
class QuorumLoad:
    """The load that a quorum of a group's workers agree on, with the span of the newest one."""

    level: float
    """The load that stands for the group. It is at most the tier's rate."""
    since: float
    at: float
    saturated_workers: int
    is_saturated: bool


@dataclass(frozen=True, slots=True)
class Plan:
    """The tier that a strategy asks for, either at once or when the paid period ends."""

    rate: int
    why: Reason
    at_once: bool = False


@dataclass(frozen=True, slots=True)
class ScheduledMove:
    """A move that will be checked again and ordered just before the paid period ends."""

    rate: int
    at: float


@dataclass(frozen=True, slots=True)
class Choice:
    """The rate to hold now, and the state to keep in the group's `memory`."""

    rate: int
    memory: Json
    why: Reason | None = None
    """The cause of a change or of a scheduled move, or of staying although saturated."""
    scheduled: ScheduledMove | None = None


def quorum_load(inputs: TieringInput, phase_began: float) -> QuorumLoad | None:
    """Find the group's load, if enough workers have one from this tier and this phase."""
    current, workers = inputs.current, len(inputs.loads)
    loads = [
        load
        for load in inputs.loads
        if load
        and current.since <= load.since < load.at
        and load.at > phase_began
        and load.rate >= 0
    ]
    if not loads:
        return None
    quorum = math.ceil(workers * inputs.quorum_percent / 100)
    rates = sorted(min(load.rate, current.rate) for load in loads)
    saturated = sum(rate >= SATURATED_SHARE * current.rate for rate in rates)
    # A quorum must fit under the level, and no quorum may be left above it, or a quorum of less
    # than half would move the group down and up in turn. Silent workers count as above.
    must_fit = max(quorum, workers - quorum + 1)
    if saturated < quorum and len(rates) < must_fit:
        return None
    newest = max(loads, key=lambda load: (load.at, load.since))
    level = rates[min(must_fit, len(rates)) - 1]
    return QuorumLoad(level, newest.since, newest.at, saturated, saturated >= quorum)


def lead_time(period: float) -> float:
    """Return how long before the end of a period a step down is ordered."""
    return min(max(0.05 * period, 3.0), 60.0, period / 2)


def period_end(inputs: TieringInput, now: float) -> float:
    """Return when the running period ends. Without workers none may run, and then it is now."""
    paid_until, period = inputs.current.paid_until, inputs.period
    if now < paid_until:
        return paid_until
    if not inputs.loads:
        return now
    return paid_until + (math.floor((now - paid_until) / period) + 1) * period


def order_time(inputs: TieringInput, now: float) -> float:
    """Return when to order a move that forfeits nothing. It is due unless that is after `now`."""
    end, period = period_end(inputs, now), inputs.period
    # An order that took effect after the end would pay for one more period at the old price.
    if 0 < end - now < min(ENFORCEMENT_DELAY_SECONDS, lead_time(period) / 2):
        end += period
    return end - lead_time(period)


def format_load(level: float) -> str:
    """Write a load to three digits, with the suffixes of a tier's rate."""
    rounded = float(f"{level:.3g}")
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:.0f}"


def describe_saturation(inputs: TieringInput, quorum: QuorumLoad) -> str:
    workers, rate = len(inputs.loads), format_rate(inputs.current.rate)
    return f"{quorum.saturated_workers} of {workers} workers are saturated at {rate}"


def at_the_top(inputs: TieringInput, quorum: QuorumLoad) -> Plan:
    message = f"{describe_saturation(inputs, quorum)}, and no faster tier is on offer"
    return Plan(inputs.current.rate, Reason("NoFasterTier", message))
