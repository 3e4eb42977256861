"""Shares each machine's cores among its tasks in proportion to their requests, as Linux does."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kubepace.replay.jobs.model import MILLI
from kubepace.replay.jobs.rack import Gang, Node

# Rounding must not slow the tasks of a machine that is exactly full.
ROUNDING = 1e-9


class Claim(NamedTuple):
    """The cores that some tasks request, and those that they would use on an idle machine."""

    request: float
    demand: float


def cores_per_request(cores: float, claims: Iterable[Claim]) -> float:
    """The most that a task gets for each core that it requests. Infinite if all get their demand.

    What one task leaves of its share goes to the others.
    """
    ordered = sorted(claims, key=lambda claim: claim.demand / claim.request)
    requested = sum(claim.request for claim in ordered)
    for claim in ordered:
        if claim.demand / claim.request * requested > cores + ROUNDING:
            return cores / requested
        cores, requested = cores - claim.demand, requested - claim.request
    return math.inf


class Contention:
    """How fast each running job works, beside the others on its machines."""

    def __init__(self, on_change: Callable[[Gang], None]) -> None:
        """`on_change` is called with each job whose speed another job may have changed."""
        self._on_change = on_change
        self._demands: dict[Gang, float] = {}
        self._shares: dict[Node, float] = {}

    def claim(self, gang: Gang, demand: float) -> None:
        """Notes the cores that each task would use. Call it again after a resize."""
        self._demands[gang] = demand
        self._share_out(gang)

    def release(self, gang: Gang) -> None:
        if self._demands.pop(gang, None) is not None:
            self._share_out(gang)

    def speed(self, gang: Gang) -> float:
        """The cores that each task uses. They keep step, so the busiest machine decides."""
        share = min(self._shares[node] for node in gang.places)
        return min(self._demands[gang], share * gang.size.cpu / MILLI)

    def _share_out(self, changed: Gang) -> None:
        affected: dict[Gang, int] = {}
        for node in changed.places:
            running = {gang: tasks for gang, tasks in node.gangs.items() if gang in self._demands}
            claims = (
                Claim(tasks * gang.size.cpu / MILLI, tasks * self._demands[gang])
                for gang, tasks in running.items()
            )
            share = cores_per_request(node.size.cpu / MILLI, claims)
            if share != self._shares.get(node):
                self._shares[node] = share
                affected |= running
        for gang in affected:
            if gang is not changed:
                self._on_change(gang)
