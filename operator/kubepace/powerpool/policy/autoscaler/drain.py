"""Which lightly used machines can be emptied onto others that are on anyway."""

from collections import Counter
from collections.abc import Collection, Sequence

from kubepace.api.powerpool import Drain
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.autoscaler.model import (
    AutoscalerInput,
    Machine,
    PodRequirements,
    Stage,
)
from kubepace.powerpool.policy.scheduling.fit import FreeCapacity, node_allows

# Each try may read every node, so their number is bounded. Other machines get their turn later.
FAILED_TRIES = 8
TURN_SECONDS = 60.0


def plan_drains(
    drain: Drain,
    site: AutoscalerInput,
    light: Sequence[Machine],
    promised: Collection[str],
    *,
    after: float,
    now: float,
) -> dict[str, Reason]:
    """`light` may stop, and has the least used first. Room on the `promised` is spoken for."""
    under_way = [machine for machine in site.machines if machine.is_draining]
    places = drain.max_at_once - len(under_way)
    due = [
        machine
        for machine in light
        if machine.light_since is not None
        and now - machine.light_since >= after
        and not any(pod.pinned for pod in machine.work)
        and _leavers(machine)
    ]
    if places <= 0 or not due:
        return {}
    moves = _Moves(site, {machine.name for machine in due}, promised)
    for machine in under_way:
        moves.count_disruptions(machine)
        if not moves.rehouse(machine):
            return {}
    drains: dict[str, Reason] = {}
    failures = 0
    for machine in _in_turn([machine for machine in due if moves.budgets_allow(machine)], now):
        if len(drains) == places or failures == FAILED_TRIES:
            break
        if machine.name in moves.receivers or not moves.budgets_allow(machine):
            continue
        if _would_churn(machine, site) or not moves.rehouse(machine):
            failures += 1
            continue
        moves.count_disruptions(machine)
        drains[machine.name] = Reason(
            "LightlyUsed",
            f"its work has requested under {drain.below_percent}% of it for"
            f" {format_duration(after)}, and fits on machines that are in use",
        )
    return drains


def _in_turn(machines: list[Machine], now: float) -> list[Machine]:
    turns = max(1, -(-len(machines) // FAILED_TRIES))
    first = int(now // TURN_SECONDS) % turns * FAILED_TRIES
    return machines[first:] + machines[:first]


def _would_churn(machine: Machine, site: AutoscalerInput) -> bool:
    """The scheduler would pick an open idle machine, which would be drained in its turn."""
    kinds = _leavers(machine)
    return any(
        other.shape and node_allows(needs, other.name, other.shape)
        for other in site.machines
        if other.stage in (Stage.AWAKE, Stage.BOOTING)
        and (other.may_stop or other.stage is Stage.BOOTING)
        and not (other.has_idle_taint or other.work)
        for needs in kinds
    )


def _leavers(machine: Machine) -> Counter[PodRequirements]:
    """A terminating pod is replaced at once, by one that is bound or pending by now."""
    return Counter(pod.needs for pod in machine.work if not pod.is_terminating)


def _disruptions(machine: Machine) -> Counter[str]:
    return Counter(name for pod in machine.work if not pod.is_terminating for name in pod.budgets)


class _Moves:
    """The room and the budgets that are left, once the drains so far are done."""

    def __init__(
        self, site: AutoscalerInput, due: Collection[str], promised: Collection[str]
    ) -> None:
        self._site = site
        in_use = [
            machine
            for machine in (*site.others, *site.machines)
            if machine.stage is Stage.AWAKE
            and not machine.is_draining
            and machine.name not in promised
            and any(not pod.is_terminating for pod in machine.work)
        ]
        # One that takes pods is not drained, so those that could be come last.
        self._homes = sorted(in_use, key=lambda machine: (machine.name in due, machine.name))
        self._rooms: dict[str, FreeCapacity] = {}
        self._emptied: set[str] = set()
        self._disrupted: Counter[str] = Counter()
        self.receivers: set[str] = set()

    def budgets_allow(self, machine: Machine) -> bool:
        """A drain evicts one pod after another, as a budget recovers. It must allow the first."""
        allowed = self._site.budgets
        return all(allowed.get(name, 0) > self._disrupted[name] for name in _disruptions(machine))

    def count_disruptions(self, machine: Machine) -> None:
        self._disrupted += _disruptions(machine)

    def rehouse(self, machine: Machine) -> bool:
        """Takes room for all its pods, or for none."""
        taken: dict[str, FreeCapacity] = {}
        largest_first = sorted(
            _leavers(machine).items(), key=lambda each: each[0].requests, reverse=True
        )
        if not all(self._place(needs, n, machine.name, taken) for needs, n in largest_first):
            return False
        self._rooms |= taken
        self.receivers.update(taken)
        self._emptied.add(machine.name)
        return True

    def _place(
        self, needs: PodRequirements, count: int, source: str, taken: dict[str, FreeCapacity]
    ) -> bool:
        for home in self._homes:
            if home.name == source or home.name in self._emptied or home.shape is None:
                continue
            room = taken.get(home.name) or self._room(home)
            fitting = min(count, room.holds(needs))
            if fitting and node_allows(needs, home.name, home.shape):
                taken[home.name] = room.copy()
                taken[home.name].take(needs, fitting)
                count -= fitting
                if not count:
                    return True
        return False

    def _room(self, home: Machine) -> FreeCapacity:
        if home.name not in self._rooms:
            self._rooms[home.name] = FreeCapacity.of(home, self._site.daemons)
        return self._rooms[home.name]
