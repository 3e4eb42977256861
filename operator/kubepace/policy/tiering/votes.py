"""Turns the loads of a group's workers into what a quorum of them says."""

import math
from dataclasses import dataclass

from kubepace.policy.tiering.model import SATURATED_SHARE, Situation


@dataclass(frozen=True, slots=True)
class Vote:
    level: float
    """The load that stands for the group. It is at most the tier's rate."""
    since: float
    at: float
    """The span of the newest load."""
    saturated_workers: int
    is_saturated: bool


def count_votes(situation: Situation, phase_began: float) -> Vote | None:
    """None if too few workers have a load that tells of this tier and this phase."""
    holding, workers = situation.holding, len(situation.loads)
    loads = [
        load
        for load in situation.loads
        if load
        and holding.since <= load.since < load.at
        and load.at > phase_began
        and load.rate >= 0
    ]
    if not loads:
        return None
    quorum = math.ceil(workers * situation.quorum_percent / 100)
    rates = sorted(min(load.rate, holding.rate) for load in loads)
    saturated = sum(rate >= SATURATED_SHARE * holding.rate for rate in rates)
    # A quorum must fit under the level, and no quorum may be left above it, or a quorum of less
    # than half would vote the group down and up in turn. Silent workers count as above.
    must_fit = max(quorum, workers - quorum + 1)
    if saturated < quorum and len(rates) < must_fit:
        return None
    newest = max(loads, key=lambda load: (load.at, load.since))
    level = rates[min(must_fit, len(rates)) - 1]
    return Vote(level, newest.since, newest.at, saturated, saturated >= quorum)
