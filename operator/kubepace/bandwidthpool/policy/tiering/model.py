"""MERGED: What the choice of a tier is made from. Rates are bits a second; times are epoch seconds.

When a move has to be ordered so that it lands just before the paid period ends.

Turns the loads of a group's workers into what a quorum of them says.

A move that a strategy asks for, and the words that its reasons share.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate

SATURATED_SHARE = 0.9


@dataclass(frozen=True, slots=True)
class Tier:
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
class CurrentTier:
    """The tier that is paid for. After an edit or under a budget it may not be on offer."""

    rate: int
    price: Decimal
    since: float
    paid_until: float


@dataclass(frozen=True, slots=True)
class TieringInput:
    tiers: tuple[Tier, ...]
    """What may be bought, by rising rate. Never empty; prices need not rise."""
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
class ScheduledMove:
    rate: int
    at: float


@dataclass(frozen=True, slots=True)
class Choice:
    rate: int
    """The tier to be at now."""
    memory: Json
    why: Reason | None = None
    """The cause of a change or of a scheduled move, or of staying although saturated."""
    scheduled: ScheduledMove | None = None


ENFORCEMENT_DELAY_SECONDS = 1.0


def lead_time(period: float) -> float:
    """How long before the end of a period a step down is ordered."""
    return min(max(0.05 * period, 3.0), 60.0, period / 2)


def period_end(inputs: TieringInput, now: float) -> float:
    """The end of the period that is running. Without workers none may be, and then it is now."""
    paid_until, period = inputs.current.paid_until, inputs.period
    if now < paid_until:
        return paid_until
    if not inputs.loads:
        return now
    return paid_until + (math.floor((now - paid_until) / period) + 1) * period


def order_time(inputs: TieringInput, now: float) -> float:
    """When to order a move that forfeits nothing. It is not after `now` if the move is due."""
    end, period = period_end(inputs, now), inputs.period
    # An order that landed after the end would pay for one more period at the old price.
    if 0 < end - now < min(ENFORCEMENT_DELAY_SECONDS, lead_time(period) / 2):
        end += period
    return end - lead_time(period)


@dataclass(frozen=True, slots=True)
class QuorumLoad:
    level: float
    """The load that stands for the group. It is at most the tier's rate."""
    since: float
    at: float
    """The span of the newest load."""
    saturated_workers: int
    is_saturated: bool


def quorum_load(inputs: TieringInput, phase_began: float) -> QuorumLoad | None:
    """None if too few workers have a load that tells of this tier and this phase."""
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
    # than half would vote the group down and up in turn. Silent workers count as above.
    must_fit = max(quorum, workers - quorum + 1)
    if saturated < quorum and len(rates) < must_fit:
        return None
    newest = max(loads, key=lambda load: (load.at, load.since))
    level = rates[min(must_fit, len(rates)) - 1]
    return QuorumLoad(level, newest.since, newest.at, saturated, saturated >= quorum)


@dataclass(frozen=True, slots=True)
class Plan:
    rate: int
    why: Reason
    at_once: bool = False
    """Otherwise it waits for the end of the paid period."""


def format_load(level: float) -> str:
    """To three digits, with the suffixes of a tier's rate."""
    rounded = float(f"{level:.3g}")
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:.0f}"


def saturation(inputs: TieringInput, vote: QuorumLoad) -> str:
    workers, rate = len(inputs.loads), format_rate(inputs.current.rate)
    return f"{vote.saturated_workers} of {workers} workers are saturated at {rate}"


def at_the_top(inputs: TieringInput, vote: QuorumLoad) -> Plan:
    message = f"{saturation(inputs, vote)}, and no faster tier is on offer"
    return Plan(inputs.current.rate, Reason("NoFasterTier", message))
