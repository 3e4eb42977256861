"""The choice of the machines to wake and to keep on.

The rules run in a fixed order, and each gets the room and the boots that the earlier ones leave:
pending pods, CapacityRequests, `spec.spare`, `spec.minOn`, held pods, DaemonSet updates and
`spec.maxOff`. Pods come before requests because the scheduler gives them any room, whether it is
booked or not. Held pods come after the spare, or it would be replaced before they had taken it.
"""

import math
from dataclasses import replace
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import islice
from typing import get_args

from kubepace.api.deadline import instants_of, zone_named
from kubepace.api.pod_resources import parse_resources
from kubepace.api.powerpool import Day, PowerPoolSpec, Spare, Window
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.autoscaler.capacity_requests import answer_requests
from kubepace.powerpool.policy.autoscaler.fleet import (
    MIN_ON,
    SPARE,
    AutoscalerInput,
    Fleet,
    Machine,
    Stage,
    WakePlan,
    is_device,
    utilization_of,
)
from kubepace.powerpool.policy.autoscaler.held_pods import keep_steered, wake_for_held_pods
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.powerpool.policy.autoscaler.pending_pods import (
    DemandState,
    Rollout,
    digest,
    wake_for_pods,
)
from kubepace.scheduling.fit import Mask, first, mask_of, members

_DAYS = get_args(Day)
_MINUTES_A_DAY = 24 * 60


def plan_wakes(
    spec: PowerPoolSpec, cluster: AutoscalerInput, state: DemandState, now: float
) -> tuple[WakePlan, DemandState]:
    window = _current_window(spec, now)
    min_on = window.min_on if window else spec.min_on
    fleet = Fleet(cluster, spec.max_booting, now)
    pods = wake_for_pods(fleet, cluster.pending, state, now)
    answers = answer_requests(fleet, cluster.requests, now)
    minimum = _MinCapacity(fleet, cluster.paced)
    minimum.keep_spare(spec.spare)
    minimum.keep_on(min_on, window)
    keep_steered(fleet, cluster.steered)
    wake_for_held_pods(fleet, spec, cluster, now)
    rollouts = _wake_for_rollouts(fleet, state.rollouts, now)
    if spec.max_off is not None:
        _wake_after_max_off(fleet, spec.max_off, now)
    plan = WakePlan(fleet.wake, fleet.needed, answers, min_on, pods.waiting, pods.given_up)
    return plan, replace(pods.state, rollouts=rollouts)


def _current_window(spec: PowerPoolSpec, now: float) -> Window | None:
    zone = zone_named(spec.time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    days = (today, today - timedelta(days=1))
    current = [each for each in spec.windows if any(_covers(each, day, zone, now) for day in days)]
    return max(current, key=lambda each: each.min_on, default=None)


def _covers(window: Window, day: date, zone: tzinfo, now: float) -> bool:
    """If the clocks go back over a window's start or end, it lasts as long as it can."""
    if window.days and _DAYS[day.weekday()] not in window.days:
        return False
    start, end = _minutes(window.start), _minutes(window.end)
    if end <= start:
        end += _MINUTES_A_DAY
    return _instants(day, start, zone)[0] <= now < _instants(day, end, zone)[-1]


def _minutes(clock: str) -> int:
    hours, minutes = clock.split(":")
    return int(hours) * 60 + int(minutes)


def _instants(day: date, minutes: int, zone: tzinfo) -> list[int]:
    days, minutes = divmod(minutes, _MINUTES_A_DAY)
    return instants_of(day + timedelta(days=days), time(*divmod(minutes, 60)), zone)


class _MinCapacity:
    """The rules for `spec.spare` and `spec.minOn`, which prefer machines that stay on anyway.

    A machine that a pod or a request needs counts towards `minOn`, but is not a spare node.
    """

    def __init__(self, fleet: Fleet, paced: frozenset[str]) -> None:
        self._fleet, self._paced = fleet, paced
        self._promised = fleet.needed_mask
        self._off = fleet.at[Stage.ASLEEP] | fleet.at[Stage.STOPPING]

    def keep_spare(self, spare: Spare) -> None:
        if spare.nodes:
            self._keep_idle(spare.nodes)
        amounts = parse_resources(spare.resources)
        # A machine that is kept for its GPUs brings CPU along, so devices go first.
        for name in sorted(amounts, key=lambda name: (not is_device(name), name)):
            message = f"spare.resources keeps {spare.resources[name]} of {name} free"
            self._keep_free(name, amounts[name], Reason(SPARE, message))

    def keep_on(self, min_on: int, window: Window | None) -> None:
        when = f" from {window.start} to {window.end}" if window else ""
        self._keep(min_on, self._fleet.in_pool, Reason(MIN_ON, f"minOn is {min_on}{when}"))

    def _keep_idle(self, count: int) -> None:
        # The pods that a machine had when it went off mean nothing until it is up again.
        down = self._off | self._fleet.at[Stage.BOOTING]
        idle = mask_of(
            index
            for index, each in enumerate(self._fleet.machines)
            if each.capacity and (down >> index & 1 or not each.work)
        )
        self._keep(count, idle & ~self._promised, Reason(SPARE, f"spare.nodes is {count}"))

    def _keep(self, count: int, among: Mask, why: Reason) -> None:
        tiers = (tier & among & self._fleet.in_pool for tier in self._fleet.tiers(()))
        in_order = (index for tier in tiers for index in self._staying_first(tier))
        for index in list(islice(in_order, count)):
            self._fleet.require(index, why)

    def _keep_free(self, name: str, missing: int, why: Reason) -> None:
        fleet, free = self._fleet, self._fleet.free
        for tier in list(fleet.tiers([name])):
            indexes = self._staying_first(free.with_free(name, 1, tier & fleet.in_pool))
            # As few machines are woken as can be, and the last is the smallest that is enough.
            wakes = tier & self._off & ~fleet.needed_mask
            if wakes:
                indexes.sort(key=lambda index: -free[index].amounts[name])
            for index in indexes:
                if missing <= 0:
                    return
                if wakes and (enough := free.with_free(name, missing, tier & ~fleet.needed_mask)):
                    index = first(enough)
                fleet.require(index, why)
                missing -= free[index].amounts[name]

    def _staying_first(self, machines: Mask) -> list[int]:
        def rank(index: int) -> tuple[bool, bool, float, bool]:
            machine = self._fleet.machines[index]
            has_unpaced_work, utilization = self._running.get(index, (False, 0.0))
            is_protected = index in self._running and not machine.may_stop
            stays = self._fleet.needed_mask >> index & 1 or is_protected
            return not stays, not has_unpaced_work, -utilization, machine.capacity is None

        # Ties are left in the fleet's order, which has the most recently idle first.
        return sorted(members(machines), key=rank)

    @cached_property
    def _running(self) -> dict[int, tuple[bool, float]]:
        """Whether each running machine has work that is not paced, and its utilization."""
        fleet = self._fleet
        indexes = members(fleet.in_pool & (fleet.at[Stage.AWAKE] | fleet.at[Stage.LEAVING]))
        running = {index: fleet.machines[index] for index in indexes}
        utilization = utilization_of(running.values())
        return {
            index: (self._has_unpaced_work(each), utilization.get(each.name, 0.0))
            for index, each in running.items()
        }

    def _has_unpaced_work(self, machine: Machine) -> bool:
        return any(not (pod.is_terminating or pod.uid in self._paced) for pod in machine.work)


def _wake_for_rollouts(fleet: Fleet, known: tuple[Rollout, ...], now: float) -> tuple[Rollout, ...]:
    """Wakes each machine once for a DaemonSet update that waits for it, and holds it a while."""
    waiting = [
        (i, m) for i, m in enumerate(fleet.machines) if m.rollouts and fleet.in_pool >> i & 1
    ]
    keys = {name: digest(name) for name in {r for _, each in waiting for r in each.rollouts}}
    # A rollout wakes what went off before it was recorded, so the record waits for stops under way.
    early = {keys[r] for _, each in waiting if each.stage is Stage.STOPPING for r in each.rollouts}
    recorded = _record_rollouts(known, set(keys.values()), early, now)
    seen = dict(recorded)
    for index, machine in waiting:
        for rollout in machine.rollouts:
            seen_at = seen.get(keys[rollout])
            if seen_at is None:
                is_due = keys[rollout] in early and machine.stage in (Stage.AWAKE, Stage.LEAVING)
            else:
                is_due = _is_due_for_rollout(machine, seen_at, now)
            if is_due and not fleet.must_wait(index):
                name = rollout.rpartition("@")[0] or rollout
                message = f"the update of DaemonSet {name} waits for it"
                fleet.require(index, Reason("DaemonSetRollout", message))
    return recorded


def _record_rollouts(
    known: tuple[Rollout, ...], present: set[str], early: set[str], now: float
) -> tuple[Rollout, ...]:
    """A rollout that has gone is kept while there is space, since it may show again."""
    new = sorted(present - early - {each.key for each in known})
    recorded = [*known, *(Rollout(key, math.ceil(now)) for key in new)]
    gone = [each for each in recorded if each.key not in present]
    dropped = set(gone[: max(0, len(recorded) - PARAMETERS.max_rollouts)])
    return tuple(each for each in recorded if each not in dropped)[: PARAMETERS.max_rollouts]


def _is_due_for_rollout(machine: Machine, seen_at: int, now: float) -> bool:
    if machine.stage is Stage.ASLEEP:
        return machine.since <= seen_at and machine.capacity is not None
    if machine.stage in (Stage.AWAKE, Stage.LEAVING):
        return now < max(seen_at, machine.up_since or 0) + PARAMETERS.rollout_hold
    return machine.stage is Stage.BOOTING


def _wake_after_max_off(fleet: Fleet, max_off: float, now: float) -> None:
    why = Reason("MaxOff", f"it has been off for maxOff, which is {format_duration(max_off)}")
    for index in sorted(members(fleet.at[Stage.ASLEEP]), key=lambda i: fleet.machines[i].since):
        if now >= fleet.machines[index].since + max_off and not fleet.must_wait(index):
            fleet.require(index, why)
