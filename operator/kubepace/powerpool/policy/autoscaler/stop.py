"""MERGED: Which machines to stop, to drain, and to keep new pods away from.

How many idle machines are worth keeping, given how work has been arriving.

An arrival is a rise in the number of machines that are wanted. It is spared a boot only if that
many are idle, so a few machines serve all small arrivals, and a large one needs many for itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.autoscaler.drain import plan_drains
from kubepace.powerpool.policy.autoscaler.fleet import utilization_of
from kubepace.powerpool.policy.autoscaler.idle_taint import choose_idle_tainted
from kubepace.powerpool.policy.autoscaler.model import (
    AutoscalerInput,
    Machine,
    Stage,
    StopPlan,
    WakePlan,
)

BRIEF, HOUR, WEEK = 300.0, 3600.0, 604_800.0
# Work comes in bursts, and often follows work of its size that has just ended.
BRIEF_WEIGHT, HOUR_WEIGHT, WEEK_WEIGHT = 0.2, 0.7, 0.1
# Sparing an arrival its wait is worth keeping a mean arrival's machines for so many `idleAfter`.
WORTH = 4.0
ENOUGH_ARRIVALS = 10.0
SIZES = (MAX_MACHINES - 1).bit_length() + 1


class Counts(NamedTuple):
    """Of one size of work. Each fades with its time constant."""

    ended: float = 0.0
    this_hour: float = 0.0
    this_week: float = 0.0


@dataclass(frozen=True, slots=True)
class IdleState:
    """It changes only with the number of machines wanted, so it is blind to the times of looks."""

    wanted: int | None = None
    changed_at: int = 0
    by_size: tuple[Counts, ...] = ()
    """For work of up to 1, 2, 4, 8, ... machines."""
    machines_this_week: float = 0.0
    """The sizes of the arrivals, added up."""


@dataclass(frozen=True, slots=True)
class Forecast:
    per_hour: float
    """Arrivals that the idle machines could serve."""
    keep: int


def learn(memory: IdleState, wanted: int, now: float) -> IdleState:
    if memory.wanted is None:
        return IdleState(wanted, math.floor(now))
    change = wanted - memory.wanted
    if not change:
        return memory
    brief, hour, week = _fading(memory, now)
    size = min((abs(change) - 1).bit_length(), SIZES - 1)
    before = memory.by_size + (Counts(),) * (size + 1 - len(memory.by_size))
    # Rounding keeps the status short, and is too fine to stop the weekly count from fading.
    by_size = tuple(
        Counts(
            round(counts.ended * brief + (index == size and change < 0), 3),
            round(counts.this_hour * hour + (index == size and change > 0), 4),
            round(counts.this_week * week + (index == size and change > 0), 6),
        )
        for index, counts in enumerate(before)
    )
    machines = round(memory.machines_this_week * week + max(change, 0), 6)
    return IdleState(wanted, math.floor(now), by_size, machines)


def forecast(memory: IdleState, idle: int, idle_after: float, now: float) -> Forecast | None:
    """None while too little work has been seen to tell."""
    brief, hour, week = _fading(memory, now)
    arrivals = sum(counts.this_week for counts in memory.by_size)
    if arrivals * week < ENOUGH_ARRIVALS:
        return None
    worth = WORTH * idle_after * memory.machines_this_week / arrivals
    rate, best_gain, keep = 0.0, 0.0, 0
    for index, counts in enumerate(memory.by_size):
        if 2**index >= 2 * idle:
            break
        rate += (
            BRIEF_WEIGHT * counts.ended * brief / BRIEF
            + HOUR_WEIGHT * counts.this_hour * hour / HOUR
            + WEEK_WEIGHT * counts.this_week * week / WEEK
        )
        machines = min(2**index, idle)
        if (gain := rate * worth - machines) > best_gain:
            best_gain, keep = gain, machines
    return Forecast(rate * HOUR, keep)


def _fading(memory: IdleState, now: float) -> tuple[float, float, float]:
    age = max(0, math.floor(now) - memory.changed_at)
    return math.exp(-age / BRIEF), math.exp(-age / HOUR), math.exp(-age / WEEK)


# The bounds of a learnt idle time, in units of `idleAfter`.
SHORTEST, LONGEST = 0.125, 8.0
# A machine that is needed for one of these has no room promised to anybody.
SPARE, MIN_ON = "Spare", "MinOn"


def plan_stops(
    spec: PowerPoolSpec, site: AutoscalerInput, wakes: WakePlan, memory: IdleState, now: float
) -> tuple[StopPlan, IdleState]:
    usages = utilization_of(site.machines)
    memory = learn(memory, len(usages.keys() | wakes.needed), now) if spec.learn else IdleState()
    awake = [each for each in site.machines if each.stage is Stage.AWAKE and not each.is_draining]
    free = [each for each in awake if each.may_stop and each.name not in wakes.needed]
    idle = [each for each in free if each.name not in usages]
    due = _due(spec, idle, memory, now)
    stop = dict(islice(due, max(0, spec.max_stopping - _going(site)))) if idle else {}

    light: frozenset[str] = frozenset()
    drain: dict[str, Reason] = {}
    if spec.drain:
        limit = spec.drain.below_percent / 100
        light = frozenset(name for name, used in usages.items() if used < limit)
        movable = sorted(
            (m for m in free if m.name in light), key=lambda m: (usages[m.name], m.name)
        )
        promised = {name for name, why in wakes.needed.items() if why.reason not in (SPARE, MIN_ON)}
        drain = plan_drains(spec.drain, site, movable, promised, after=spec.idle_after, now=now)

    idle_tainted: frozenset[str] = frozenset()
    if spec.pack:
        # Left open, a spare machine would draw each new pod, and another be woken in its place.
        spare = {name for name, why in wakes.needed.items() if why.reason == SPARE}
        stoppable = {m.name for m in free} | {m.name for m in awake if m.may_stop} & spare
        staying = [each for each in awake if each.name not in stop and each.name not in drain]
        idle_tainted = choose_idle_tainted(staying, stoppable, usages)
        if spec.drain and (drain or any(each.is_draining for each in site.machines)):
            idle_tainted |= stoppable - usages.keys() - stop.keys()

    paced_only = frozenset(
        each.name
        for each in (free if site.paced else ())
        if each.name in usages and all(pod.uid in site.paced for pod in each.work)
    )
    return StopPlan(stop, drain, light, idle_tainted, paced_only), memory


def _due(
    spec: PowerPoolSpec, idle: Sequence[Machine], memory: IdleState, now: float
) -> Iterator[tuple[str, Reason]]:
    """The longest idle first."""
    expected = forecast(memory, len(idle), spec.idle_after, now)
    for place, machine in enumerate(sorted(idle, key=lambda each: (each.since, each.name))):
        share = 1.0
        if expected:
            share = SHORTEST if place < len(idle) - expected.keep else LONGEST
        if now - machine.since < share * spec.idle_after:
            return
        why = f"it has been idle for {format_duration(now - machine.since)}"
        if expected and share == LONGEST:
            why += f", and a learnt idle time is at most {LONGEST:g} times idleAfter"
        elif expected:
            why += (
                f", and work that the idle machines could take is expected {expected.per_hour:.1f}"
                f" times an hour, for which {expected.keep} of {len(idle)} are worth keeping"
            )
        yield machine.name, Reason("Idle", why)


def _going(site: AutoscalerInput) -> int:
    """A drain may take long, and has a cap of its own."""
    return sum(
        each.stage is Stage.STOPPING or (each.stage is Stage.LEAVING and not each.is_draining)
        for each in site.machines
    )
