"""Weighs a job's stages by their CPU time, since the second pass may cost ten times the first."""

from collections.abc import Sequence
from typing import NamedTuple

from kubepace.policy.progress.points import Point
from kubepace.policy.readings import Usage

LEAST_STRETCH = 0.02
"""The share of a stage from which its cost is first estimated."""


class Costs(NamedTuple):
    """Its points count every stage as an equal share of the job."""

    anchor: Point
    """The first point of the stretch whose cost is being measured."""
    mark: Point | None = None
    """A later point, which waits here for a CPU sample."""
    costliest: float = 0.0
    """The CPU time of the costliest stage that has ended."""
    discount: float | None = None
    """Turns equal shares into shares of the job's CPU time. None while that is unknown."""

    def measured(self, usage: Sequence[Usage]) -> "Costs":
        mark = self.mark and self.mark.measured(usage)
        return self._replace(anchor=self.anchor.measured(usage), mark=mark)


def weigh(
    costs: Costs | None, point: Point, stages: int, is_foreseeable: bool, usage: Sequence[Usage]
) -> Costs:
    """The costs after one more report. Each stage to come is taken to be as dear as the dearest."""
    if costs is None:
        return Costs(point)
    anchor, waiting, costliest, discount = costs.measured(usage)
    mark = waiting or point
    if anchor.cpu is None or mark.cpu is None:
        return Costs(anchor, mark, costliest, discount)
    following = None if mark is point else point
    begin, end = anchor.fraction * stages, mark.fraction * stages
    first, current = (min(int(position + 1e-4), stages - 1) for position in (begin, end))
    if end - begin >= LEAST_STRETCH and mark.cpu > anchor.cpu:
        cost = (mark.cpu - anchor.cpu) / (end - begin)
        if current > first and end - begin >= 0.5:
            costliest = round(max(costliest, cost), 2)
        if is_foreseeable or first == stages - 1:
            dearest = max(cost, costliest)
            left = (current + 1 - end) * (cost if current == first else dearest)
            left += (stages - current - 1) * dearest
            discount = round(min(mark.cpu / (mark.cpu + left) / mark.fraction, 1.0), 4)
    return Costs(mark if current > first else anchor, following, costliest, discount)
