"""The choice of the lightly used machines to drain onto others that are on anyway.

The least used machine goes first, if it has been lightly used for `spec.idleAfter` and:

- Each of its pods may be evicted, and each of their disruption budgets allows an eviction.
- All its pods fit on nodes that have work and are not booked, in the pool or outside it. The pods
  of other drains are counted first, and a machine that is to take pods is not drained.
- No untainted idle machine of the pool would draw its pods, only to be drained in its turn.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from kubepace.api.powerpool import Drain
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.autoscaler.fleet import (
    MIN_ON,
    SPARE,
    AutoscalerInput,
    Machine,
    Stage,
    WakePlan,
)
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.scheduling.fit import FreeCapacity, PodRequirements, node_allows


def plan_drains(
    drain: Drain,
    cluster: AutoscalerInput,
    light: Sequence[Machine],
    wakes: WakePlan,
    *,
    after: float,
    now: float,
) -> dict[str, Reason]:
    """Chooses among `light`, which has the machines that may stop, least used first."""
    under_way = [machine for machine in cluster.machines if machine.is_draining]
    slots = drain.max_at_once - len(under_way)
    due = [
        machine
        for machine in light
        if machine.light_since is not None
        and now - machine.light_since >= after
        and not any(pod.eviction_blocker for pod in machine.work)
        and _pods_to_move(machine)
    ]
    if slots <= 0 or not due:
        return {}
    simulation = _DrainSimulation(cluster, {machine.name for machine in due}, wakes)
    if not all(simulation.try_drain(machine) for machine in under_way):
        return {}
    why = Reason(
        "LightlyUsed",
        f"its pods have requested under {drain.below_percent}% of its capacity for"
        f" {format_duration(after)}, and fit on machines that are in use",
    )
    drains: dict[str, Reason] = {}
    failures = 0
    for machine in _rotated([each for each in due if simulation.budgets_allow(each)], now):
        if len(drains) == slots or failures == PARAMETERS.max_failed_drain_fits:
            break
        if machine.name in simulation.receivers or not simulation.budgets_allow(machine):
            continue
        if _would_go_to_idle_machine(machine, cluster) or not simulation.try_drain(machine):
            failures += 1
        else:
            drains[machine.name] = why
    return drains


def _rotated(machines: list[Machine], now: float) -> list[Machine]:
    step = PARAMETERS.max_failed_drain_fits
    turns = max(1, -(-len(machines) // step))
    first = int(now // PARAMETERS.drain_rotation) % turns * step
    return machines[first:] + machines[:first]


def _would_go_to_idle_machine(machine: Machine, cluster: AutoscalerInput) -> bool:
    pods = _pods_to_move(machine)
    return any(
        other.capacity and node_allows(pod, other.name, other.capacity)
        for other in cluster.machines
        if (other.stage is Stage.BOOTING or (other.stage is Stage.AWAKE and other.may_stop))
        and not (other.has_idle_taint or other.work)
        for pod in pods
    )


def _pods_to_move(machine: Machine) -> Counter[PodRequirements]:
    """A terminating pod is left out, since its replacement is already bound or pending."""
    return Counter(pod.requirements for pod in machine.work if not pod.is_terminating)


def _disruptions(machine: Machine) -> Counter[str]:
    return Counter(name for pod in machine.work if not pod.is_terminating for name in pod.budgets)


class _DrainSimulation:
    """The room and the disruption budgets that are left once the drains so far are done."""

    def __init__(self, cluster: AutoscalerInput, due: Collection[str], wakes: WakePlan) -> None:
        self._cluster = cluster
        promised = {name for name, why in wakes.needed.items() if why.reason not in (SPARE, MIN_ON)}
        in_use = [
            machine
            for machine in (*cluster.others, *cluster.machines)
            if machine.stage is Stage.AWAKE
            and not machine.is_draining
            and machine.name not in promised
            and any(not pod.is_terminating for pod in machine.work)
        ]
        # A machine that takes pods is not drained, so those that could be drained come last.
        self._targets = sorted(in_use, key=lambda machine: (machine.name in due, machine.name))
        self._free: dict[str, FreeCapacity] = {}
        self._drained: set[str] = set()
        self._disrupted: Counter[str] = Counter()
        self.receivers: set[str] = set()

    def budgets_allow(self, machine: Machine) -> bool:
        """A drain evicts one pod after another as a budget recovers, so one eviction is enough."""
        allowed = self._cluster.budgets
        return all(allowed.get(name, 0) > self._disrupted[name] for name in _disruptions(machine))

    def try_drain(self, machine: Machine) -> bool:
        """Reserves room for all of the machine's pods, largest first, or for none of them."""
        taken: dict[str, FreeCapacity] = {}
        pods = sorted(_pods_to_move(machine).items(), key=lambda p: p[0].requests, reverse=True)
        if not all(self._place(pod, count, machine.name, taken) for pod, count in pods):
            return False
        self._free |= taken
        self.receivers.update(taken)
        self._drained.add(machine.name)
        self._disrupted += _disruptions(machine)
        return True

    def _place(
        self, pod: PodRequirements, count: int, source: str, taken: dict[str, FreeCapacity]
    ) -> bool:
        for target in self._targets:
            name = target.name
            if name == source or name in self._drained or target.capacity is None:
                continue
            if name not in self._free:
                self._free[name] = target.free(self._cluster.daemons)
            free = taken.get(name) or self._free[name]
            fitting = min(count, free.fits(pod))
            if fitting and node_allows(pod, name, target.capacity):
                taken[name] = free.copy()
                taken[name].reserve(pod, fitting)
                count -= fitting
                if not count:
                    return True
        return False
