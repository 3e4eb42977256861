"""A move that a strategy asks for, and the words that its reasons share."""

from dataclasses import dataclass

from kubepace.api.amounts import format_rate
from kubepace.api.resource import Finding
from kubepace.policy.tiering.model import Situation
from kubepace.policy.tiering.votes import Vote


@dataclass(frozen=True, slots=True)
class Plan:
    rate: int
    why: Finding
    at_once: bool = False
    """Otherwise it waits for the end of the paid period."""
    saves: float = 0
    """What ordering it adds to the run's savings."""


def format_load(level: float) -> str:
    """To three digits, with the suffixes of a tier's rate."""
    rounded = float(f"{level:.3g}")
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:.0f}"


def saturation(situation: Situation, vote: Vote) -> str:
    workers, rate = len(situation.loads), format_rate(situation.holding.rate)
    return f"{vote.saturated_workers} of {workers} workers are saturated at {rate}"


def at_the_top(situation: Situation, vote: Vote) -> Plan:
    message = f"{saturation(situation, vote)}, and no faster tier is on offer"
    return Plan(situation.holding.rate, Finding("NoFasterTier", message))
