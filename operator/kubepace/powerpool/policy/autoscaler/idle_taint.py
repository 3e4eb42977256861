"""The choice of the machines that get the idle taint, `kubepace.io/idle:PreferNoSchedule`.

The default scheduler spreads pods, so no node stays idle for long. It does prefer untainted nodes,
and so `spec.pack` taints some machines to let them run empty. No pod has to wait for that.

The machines are ranked: those that stay on anyway, then the fullest, then those that became idle
last. One is tainted when the machines ahead of it have plenty of free room, and untainted when they
have little. Between the two thresholds of `parameters` it stays as it is, since each change is a
write to its Node. A machine that is full, booked, protected or kept for `minOn` is never tainted.
One to which the planner steers a pod loses the taint, and the pod's release waits for that.

`policy.decide._desired_taints` leaves the taint off a machine that is stopping or released, and in
a pool that may not act. `actor.NodeActor.set_taints` writes it to the Node.
"""

import math
from collections.abc import Mapping, Sequence

from kubepace.api.names import IDLE_TAINT
from kubepace.powerpool.policy.autoscaler.fleet import SPARE, Machine, WakePlan
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.scheduling.fit import Taint

IDLE = Taint(IDLE_TAINT, "", "PreferNoSchedule")


def choose_idle_tainted(
    awake: Sequence[Machine],
    wakes: WakePlan,
    utilization: Mapping[str, float],
    *,
    during_drain: bool,
) -> frozenset[str]:
    """Returns the machines that should have the taint. `utilization` has those with work."""
    # An untainted spare machine would draw each new pod, and another be woken in its place.
    promised = {name for name, why in wakes.needed.items() if why.reason != SPARE}
    taintable = {machine.name for machine in awake if machine.may_stop} - promised

    def preference(machine: Machine) -> tuple[bool, int, bool, float, str]:
        used = utilization.get(machine.name)
        band = -1 if used is None else math.floor(used * PARAMETERS.utilization_bands)
        is_emptying = used is not None and machine.has_idle_taint
        return machine.name in taintable, -band, is_emptying, -machine.since, machine.name

    with_room = [machine for machine in awake if utilization.get(machine.name, 0.0) < 1]
    free = len(awake) - math.fsum(utilization.get(machine.name, 0.0) for machine in awake)
    untaint_below = max(PARAMETERS.untaint_below_machines, PARAMETERS.untaint_below_share * free)
    taint_from = max(PARAMETERS.taint_from_machines, PARAMETERS.taint_from_share * free)
    # During a drain every idle machine is tainted, or it would draw the evicted pods.
    tainted, room_ahead = taintable - utilization.keys() if during_drain else set(), 0.0
    for machine in sorted(with_room, key=preference):
        threshold = untaint_below if machine.has_idle_taint else taint_from
        if machine.name in taintable and room_ahead >= threshold:
            tainted.add(machine.name)
        room_ahead += 1 - utilization.get(machine.name, 0.0)
    return frozenset(tainted)
