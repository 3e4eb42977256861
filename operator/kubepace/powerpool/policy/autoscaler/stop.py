"""The choice of the idle machines to stop, and the forecast behind `spec.learn`.

A machine stops once it has had no work for `spec.idleAfter`, if nothing needs or protects it. The
longest idle go first, `spec.maxStopping` at a time.

With `spec.learn`, the pool works out how many idle machines are worth keeping. An arrival is a rise
in the number of machines that have work or are needed, and is counted by its size: up to 1, 2, 4,
8, ... machines. It avoids a boot only if that many are idle. The expected rate of each size blends
three fading counts: work that ended in about the last five minutes, and arrivals in about the last
hour and week. The pool keeps the number of machines at which the avoided boots most outweigh the
idle time. Those get a long idle time, and the rest a short one.

The forecast treats all machines alike, knows no time of day, and wakes nothing. What happens while
the operator is down counts as one change.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.autoscaler.drain import plan_drains
from kubepace.powerpool.policy.autoscaler.fleet import (
    HELD_POD,
    STEERED,
    AutoscalerInput,
    Machine,
    Stage,
    StopPlan,
    WakePlan,
    utilization_of,
)
from kubepace.powerpool.policy.autoscaler.idle_taint import choose_idle_tainted
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS

FIVE_MINUTES, HOUR, WEEK = 300.0, 3600.0, 604_800.0
_LARGEST_SIZE = (MAX_MACHINES - 1).bit_length()


class ArrivalCounts(NamedTuple):
    """The fading counts for one size of work."""

    ended: float = 0.0
    this_hour: float = 0.0
    this_week: float = 0.0


@dataclass(frozen=True, slots=True)
class IdleState:
    """The state in `status.idleMemory`, which takes under 600 bytes.

    It changes only when `wanted` does, so it does not depend on how often the pool is reconciled.
    """

    wanted: int | None = None
    """How many machines have work or are needed."""
    changed_at: int = 0
    by_size: tuple[ArrivalCounts, ...] = ()
    machines_this_week: float = 0.0
    """The fading sum of the arrivals' sizes."""


@dataclass(frozen=True, slots=True)
class Forecast:
    """How many arrivals an hour the idle machines could serve, and how many machines to keep."""

    per_hour: float
    keep: int


def plan_stops(
    spec: PowerPoolSpec, cluster: AutoscalerInput, wakes: WakePlan, state: IdleState, now: float
) -> tuple[StopPlan, IdleState]:
    utilization = utilization_of(cluster.machines)
    state = learn(state, len(utilization.keys() | wakes.needed), now) if spec.learn else IdleState()
    awake = [m for m in cluster.machines if m.stage is Stage.AWAKE and not m.is_draining]
    unneeded = [m for m in awake if m.may_stop and m.name not in wakes.needed]
    idle = [m for m in unneeded if m.name not in utilization]
    due = _due_to_stop(spec, idle, state, now)
    stop = dict(islice(due, max(0, spec.max_stopping - _count_stopping(cluster)))) if idle else {}

    light: frozenset[str] = frozenset()
    drain: Mapping[str, Reason] = {}
    if spec.drain:
        limit = spec.drain.below_percent / 100
        light = frozenset(name for name, share in utilization.items() if share < limit)
        movable = [m for m in unneeded if m.name in light]
        movable.sort(key=lambda m: (utilization[m.name], m.name))
        drain = plan_drains(spec.drain, cluster, movable, wakes, after=spec.idle_after, now=now)

    tainted: frozenset[str] = frozenset()
    if spec.pack:
        staying = [m for m in awake if m.name not in stop and m.name not in drain]
        drains = bool(spec.drain and (drain or any(m.is_draining for m in cluster.machines)))
        tainted = choose_idle_tainted(staying, wakes, utilization, during_drain=drains)
        # The scheduler gives the taint more weight than the planner's affinity.
        tainted -= cluster.steered

    kept = {name for name, why in wakes.needed.items() if why.reason not in (HELD_POD, STEERED)}
    paced_only = frozenset(
        m.name
        for m in (awake if cluster.paced else ())
        if m.may_stop and m.name in utilization and m.name not in kept
        if cluster.paced.issuperset([pod.uid for pod in m.work])
    )
    return StopPlan(stop, drain, light, tainted, paced_only), state


def _due_to_stop(
    spec: PowerPoolSpec, idle: Sequence[Machine], state: IdleState, now: float
) -> Iterator[tuple[str, Reason]]:
    expected, longest = forecast(state, len(idle), spec.idle_after, now), PARAMETERS.longest_idle
    for rank, machine in enumerate(sorted(idle, key=lambda each: (each.since, each.name))):
        factor = 1.0
        if expected:
            factor = PARAMETERS.shortest_idle if rank < len(idle) - expected.keep else longest
        if now - machine.since < factor * spec.idle_after:
            return
        why = f"it has been idle for {format_duration(now - machine.since)}"
        if expected and factor == longest:
            why += f", and learn keeps a machine for at most {longest:g} times idleAfter"
        elif expected:
            why += (
                f", and work that the idle machines could take is expected {expected.per_hour:.1f}"
                f" times an hour, for which {expected.keep} of {len(idle)} are worth keeping"
            )
        yield machine.name, Reason("Idle", why)


def _count_stopping(cluster: AutoscalerInput) -> int:
    """A drain does not count, since it may take long and has a limit of its own."""
    stages = [m.stage for m in cluster.machines if not (m.is_draining and m.stage is Stage.LEAVING)]
    return stages.count(Stage.STOPPING) + stages.count(Stage.LEAVING)


def learn(state: IdleState, wanted: int, now: float) -> IdleState:
    """Counts a rise in `wanted` as an arrival, and a fall as work that has ended."""
    if state.wanted is None:
        return IdleState(wanted, math.floor(now))
    change = wanted - state.wanted
    if not change:
        return state
    brief, hour, week = _fading(state, now)
    size = min((abs(change) - 1).bit_length(), _LARGEST_SIZE)
    before = state.by_size + (ArrivalCounts(),) * (size + 1 - len(state.by_size))
    # Rounding keeps the status short, and is too fine to stop the weekly count from fading.
    by_size = tuple(
        ArrivalCounts(
            round(counts.ended * brief + (index == size and change < 0), 3),
            round(counts.this_hour * hour + (index == size and change > 0), 4),
            round(counts.this_week * week + (index == size and change > 0), 6),
        )
        for index, counts in enumerate(before)
    )
    machines = round(state.machines_this_week * week + max(change, 0), 6)
    return IdleState(wanted, math.floor(now), by_size, machines)


def forecast(state: IdleState, idle: int, idle_after: float, now: float) -> Forecast | None:
    """Returns None while too little work has been seen."""
    brief, hour, week = _fading(state, now)
    arrivals = sum(counts.this_week for counts in state.by_size)
    if arrivals * week < PARAMETERS.min_arrivals:
        return None
    value = PARAMETERS.avoided_boot_value * idle_after * state.machines_this_week / arrivals
    rate, best_gain, keep = 0.0, 0.0, 0
    for index, counts in enumerate(state.by_size):
        if 2**index >= 2 * idle:
            break
        rate += (
            PARAMETERS.ended_weight * counts.ended * brief / FIVE_MINUTES
            + PARAMETERS.hour_weight * counts.this_hour * hour / HOUR
            + PARAMETERS.week_weight * counts.this_week * week / WEEK
        )
        machines = min(2**index, idle)
        if (gain := rate * value - machines) > best_gain:
            best_gain, keep = gain, machines
    return Forecast(rate * HOUR, keep)


def _fading(state: IdleState, now: float) -> tuple[float, float, float]:
    age = max(0, math.floor(now) - state.changed_at)
    return math.exp(-age / FIVE_MINUTES), math.exp(-age / HOUR), math.exp(-age / WEEK)
