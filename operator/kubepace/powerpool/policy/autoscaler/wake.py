"""MERGED: Which machines to wake, and which must stay on.

Claims the machines that make up `spare` and `minOn`, and prefers those that stay on anyway.

The `minOn` that holds at a moment.

Wakes machines for their own sake: for the update of a DaemonSet, and after `maxOff`.
"""

import math
from collections.abc import Iterator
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
from kubepace.powerpool.policy.autoscaler.fleet import Fleet, is_in_use, is_scarce, utilization_of
from kubepace.powerpool.policy.autoscaler.model import AutoscalerInput, Machine, Stage, WakePlan
from kubepace.powerpool.policy.autoscaler.pending_pods import (
    MAX_ROLLOUTS,
    DemandState,
    Rollout,
    attend_pods,
    digest,
)
from kubepace.powerpool.policy.scheduling.index import Mask, first, mask_of, members


class _MinCapacity:
    def __init__(self, fleet: Fleet, paced: frozenset[str]) -> None:
        self._fleet, self._paced = fleet, paced
        self._promised = fleet.claimed
        """To pods and requests."""
        self._off = fleet.at[Stage.ASLEEP] | fleet.at[Stage.STOPPING]

    def keep_spare(self, spare: Spare) -> None:
        if spare.nodes:
            self._keep_idle(spare.nodes)
        amounts = parse_resources(spare.resources)
        # A machine that is kept for its GPUs brings CPU along, and so those go first.
        for name in sorted(amounts, key=lambda name: (not is_scarce(name), name)):
            message = f"spare.resources keeps {spare.resources[name]} of {name} free"
            self._keep_free(name, amounts[name], Reason("Spare", message))

    def keep_on(self, min_on: int, window: Window | None) -> None:
        when = f" from {window.start} to {window.end}" if window else ""
        why = Reason("MinOn", f"minOn is {min_on}{when}")
        for place in list(islice(self._in_order(self._fleet.ours), min_on)):
            self._fleet.claim(place, why)

    def _keep_idle(self, count: int) -> None:
        # The pods that a machine had when it went off say nothing until it is up.
        down = self._off | self._fleet.at[Stage.BOOTING]
        idle = mask_of(
            place
            for place, each in enumerate(self._fleet.machines)
            if each.shape and (down >> place & 1 or not is_in_use(each))
        )
        why = Reason("Spare", f"spare.nodes keeps {count} idle")
        for place in list(islice(self._in_order(idle & ~self._promised), count)):
            self._fleet.claim(place, why)

    def _keep_free(self, name: str, short: int, why: Reason) -> None:
        fleet = self._fleet
        for tier in list(fleet.tiers([name])):
            places = self._staying_first(fleet.rooms.with_free(name, 1, tier & fleet.ours))
            is_new = tier & self._off & ~fleet.claimed
            if is_new:
                places.sort(key=lambda place: -fleet.rooms[place].free[name])
            for place in places:
                if short <= 0:
                    return
                if is_new and (enough := fleet.rooms.with_free(name, short, tier & ~fleet.claimed)):
                    place = first(enough)
                fleet.claim(place, why)
                short -= fleet.rooms[place].free[name]

    def _in_order(self, among: Mask) -> Iterator[int]:
        for tier in self._fleet.tiers(()):
            yield from self._staying_first(tier & among & self._fleet.ours)

    def _staying_first(self, machines: Mask) -> list[int]:
        def rank(place: int) -> tuple[bool, bool, float, bool]:
            machine = self._fleet.machines[place]
            has_own_work, use = self._uses.get(place, (False, 0.0))
            stays = self._fleet.claimed >> place & 1 or (
                place in self._uses and not machine.may_stop
            )
            return not stays, not has_own_work, -use, machine.shape is None

        # Ties are left in the fleet's order, which has the most recently idle first.
        return sorted(members(machines), key=rank)

    @cached_property
    def _uses(self) -> dict[int, tuple[bool, float]]:
        """Of each running machine: whether it has work that is not paced, and how full it is."""
        fleet = self._fleet
        places = members(fleet.ours & (fleet.at[Stage.AWAKE] | fleet.at[Stage.LEAVING]))
        running = {place: fleet.machines[place] for place in places}
        usages = utilization_of(running.values())
        return {
            place: (self._has_own_work(each), usages.get(each.name, 0.0))
            for place, each in running.items()
        }

    def _has_own_work(self, machine: Machine) -> bool:
        return any(not (pod.is_terminating or pod.uid in self._paced) for pod in machine.work)


_DAYS = get_args(Day)
_MINUTES_A_DAY = 24 * 60


def min_on_at(spec: PowerPoolSpec, now: float) -> tuple[int, Window | None]:
    """And the window that sets it."""
    zone = zone_named(spec.time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    days = (today, today - timedelta(days=1))
    current = [each for each in spec.windows if any(_covers(each, day, zone, now) for day in days)]
    window = max(current, key=lambda each: each.min_on, default=None)
    return (window.min_on if window else spec.min_on), window


def _covers(window: Window, day: date, zone: tzinfo, now: float) -> bool:
    """If the clocks go back over its start or its end, it lasts as long as it can."""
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


ROLLOUT_HOLD = 900.0
"""How long a machine is kept on for an update that does not get to it."""


def attend_rollouts(fleet: Fleet, known: tuple[Rollout, ...], now: float) -> tuple[Rollout, ...]:
    waiting = [
        (place, fleet.machines[place])
        for place in members(fleet.ours)
        if fleet.machines[place].rollouts
    ]
    keys = {token: digest(token) for token in {t for _, each in waiting for t in each.rollouts}}
    # A rollout wakes what went off before it was noted, so the note waits for stops under way.
    early = {keys[t] for _, each in waiting if each.stage is Stage.STOPPING for t in each.rollouts}
    noted = _noted(known, set(keys.values()), early, now)
    seen = dict(noted)
    for place, machine in waiting:
        for token in machine.rollouts:
            seen_at = seen.get(keys[token])
            if seen_at is None:
                is_due = keys[token] in early and machine.stage in (Stage.AWAKE, Stage.LEAVING)
            else:
                is_due = _is_due(machine, seen_at, now)
            if is_due and not fleet.must_wait(place):
                name = token.rpartition("@")[0] or token
                message = f"the update of DaemonSet {name} waits for it"
                fleet.claim(place, Reason("DaemonSetRollout", message))
    return noted


def _noted(
    known: tuple[Rollout, ...], present: set[str], early: set[str], now: float
) -> tuple[Rollout, ...]:
    """One that is gone is remembered while there is space, since it may show again."""
    new = sorted(present - early - {each.token for each in known})
    noted = [*known, *(Rollout(key, math.ceil(now)) for key in new)]
    gone = [each for each in noted if each.token not in present]
    dropped = set(gone[: max(0, len(noted) - MAX_ROLLOUTS)])
    return tuple(each for each in noted if each not in dropped)[:MAX_ROLLOUTS]


def _is_due(machine: Machine, seen_at: int, now: float) -> bool:
    if machine.stage is Stage.ASLEEP:
        return machine.since <= seen_at and machine.shape is not None
    if machine.stage in (Stage.AWAKE, Stage.LEAVING):
        return now < max(seen_at, machine.up_since or 0) + ROLLOUT_HOLD
    return machine.stage is Stage.BOOTING


def wake_overslept(fleet: Fleet, max_off: float, now: float) -> None:
    why = Reason("MaxOff", f"it has been off for maxOff, {format_duration(max_off)}")
    asleep = sorted(members(fleet.at[Stage.ASLEEP]), key=lambda at: fleet.machines[at].since)
    for place in asleep:
        if now >= fleet.machines[place].since + max_off and not fleet.must_wait(place):
            fleet.claim(place, why)


def plan_wakes(
    spec: PowerPoolSpec, site: AutoscalerInput, memory: DemandState, now: float
) -> tuple[WakePlan, DemandState]:
    """Each rule gets the room and the boots that those before it leave.

    Pods come before requests, since the scheduler gives them any room, booked or not.
    """
    min_on, window = min_on_at(spec, now)
    fleet = Fleet(site, spec.max_booting, now)
    pods = attend_pods(fleet, site.pending, memory, now)
    answers = answer_requests(fleet, site.requests, now)
    floors = _MinCapacity(fleet, site.paced)
    floors.keep_spare(spec.spare)
    floors.keep_on(min_on, window)
    rollouts = attend_rollouts(fleet, memory.rollouts, now)
    if spec.max_off is not None:
        wake_overslept(fleet, spec.max_off, now)
    plan = WakePlan(fleet.wake, fleet.needed, answers, min_on, pods.waiting, pods.given_up)
    return plan, replace(pods.memory, rollouts=rollouts)
