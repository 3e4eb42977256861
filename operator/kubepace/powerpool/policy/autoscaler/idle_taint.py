"""Steers new pods to few machines, with the one bit by which the scheduler can be steered.

It prefers untainted nodes, and spreads among equals. So some free room is left open, on the fullest
machines and then on those that became idle last, and the rest are left alone to run empty.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from kubepace.powerpool.policy.autoscaler.model import Machine

# How much room is open: a share of all that is free, and at least so many machines' worth.
# Between the two bounds a machine stays as it is, since each change is a write to its Node.
OPEN_SHARE, OPEN_MACHINES = 0.25, 0.25
SHUN_SHARE, SHUN_MACHINES = 0.5, 1.0
# Machines in one band of usage count as equally full, so that one pod does not reorder them.
BANDS = 4


def choose_idle_tainted(
    awake: Sequence[Machine], stoppable: Collection[str], usages: Mapping[str, float]
) -> frozenset[str]:
    """`usages` has the machines with work. Room on a machine that must stay on is used first."""

    def preference(machine: Machine) -> tuple[bool, int, bool, float, str]:
        used = usages.get(machine.name)
        band = -1 if used is None else math.floor(used * BANDS)
        is_emptying = used is not None and machine.has_idle_taint
        return machine.name in stoppable, -band, is_emptying, -machine.since, machine.name

    with_room = [machine for machine in awake if usages.get(machine.name, 0.0) < 1]
    free = len(awake) - math.fsum(usages.get(machine.name, 0.0) for machine in awake)
    open_below = max(OPEN_MACHINES, OPEN_SHARE * free)
    shun_from = max(SHUN_MACHINES, SHUN_SHARE * free)
    idle_tainted, room = set(), 0.0
    for machine in sorted(with_room, key=preference):
        if machine.name in stoppable and room >= (
            open_below if machine.has_idle_taint else shun_from
        ):
            idle_tainted.add(machine.name)
        room += 1 - usages.get(machine.name, 0.0)
    return frozenset(idle_tainted)
