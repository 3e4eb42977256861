"""MERGED: A fleet of equal replicas that share a demand, and the score of a rule that sizes it.

A model of the HorizontalPodAutoscaler, from the algorithm in Kubernetes' documentation.

The monitor that LoadScaler replaces: one more after 60 s over 75%, one fewer after 120 s
under 5%.

Drives the operator's own rule.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.loadscaler.policy.replica_calculator import propose_replicas
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Replica, Sample
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling
from kubepace.simulate.series import OnProgress, Point, Steps, ignore_progress, with_starts

PERIOD = 15.0
"""Between samples, and between decisions."""
FIRST_SAMPLE = 2 * PERIOD
"""After a replica becomes ready. A rate takes two readings."""


@dataclass(frozen=True, slots=True)
class FleetSettings:
    first: int
    fewest: int
    most: int
    start_up: float
    ceiling: float = 1.0
    """The most CPU that a replica can use, as a share of its request."""


@dataclass(frozen=True, slots=True)
class Observation:
    """Of the period that ends at `now`."""

    now: float
    count: int
    ready: int
    utilisation: float
    """Of each ready replica's CPU."""
    unsampled: int = 0
    """The ready replicas that serve, but have no sample yet."""
    memory: float | None = None


class ScalingRule(Protocol):
    def decide(self, seen: Observation) -> int: ...

    @property
    def is_at_rest(self) -> bool:
        """Seeing the same again would not change its answer, now or later."""


@dataclass(slots=True)
class Score:
    replica_seconds: float = 0.0
    overloaded_seconds: float = 0.0
    counts: Steps = field(default_factory=list)

    @property
    def replica_hours(self) -> float:
        return self.replica_seconds / 3600

    @property
    def overloaded_minutes(self) -> float:
        return self.overloaded_seconds / 60

    @property
    def actions(self) -> int:
        return len(self.counts) - 1

    @property
    def peak(self) -> float:
        return max(count or 0 for _, count in self.counts)

    def hold(self, count: int, since: float) -> None:
        if not self.counts or self.counts[-1][1] != count:
            self.counts.append((since, count))

    def add(self, seconds: float, count: int, is_overloaded: bool) -> None:
        self.replica_seconds += count * seconds
        self.overloaded_seconds += is_overloaded * seconds


def replay(
    points: Sequence[Point],
    rule: ScalingRule,
    setup: FleetSettings,
    on_progress: OnProgress = ignore_progress,
) -> Score:
    ready, score = setup.first, Score(counts=[(0.0, setup.first)])
    starting: list[float] = []  # when each will be ready
    unsampled: list[float] = []  # when each will have its first sample
    for index, (now, end, demand, memory) in enumerate(_stretches(points)):
        is_quiet, need = False, max(demand, memory or 0)
        while now < end:
            while starting and starting[0] <= now:
                unsampled.append(starting.pop(0) + FIRST_SAMPLE)
                ready += 1
            count = ready + len(starting)
            # A rule may remember when it last saw a load, so it is shown the end of each.
            seconds = end - now if is_quiet else PERIOD
            now += seconds
            score.add(seconds, count, need > ready)
            unsampled = [at for at in unsampled if at > now]
            used = min(setup.ceiling, demand / ready)
            seen = Observation(now, count, ready, used, len(unsampled), memory and memory / ready)
            wanted = max(setup.fewest, min(rule.decide(seen), setup.most))
            score.hold(wanted, now)
            # Those that are not ready yet are removed first, then the newest, as a ReplicaSet does.
            starting += [now + setup.start_up] * (wanted - count)
            del starting[max(0, wanted - ready) :]
            del unsampled[max(0, wanted - ready + len(unsampled)) :]
            ready = min(ready, wanted)
            is_quiet = wanted == count and not starting and not unsampled and rule.is_at_rest
        if index % (len(points) // 100 + 1) == 0:
            on_progress(index / len(points))
    return score


def foreseen(points: Sequence[Point], count_for: Callable[[float], int]) -> Score:
    """The score of a count that follows from the demand alone, and is ready at once."""
    score = Score()
    for start, end, demand, memory in _stretches(points):
        need = max(demand, memory or 0)
        count = count_for(need)
        score.hold(count, start)
        score.add(end - start, count, need > count)
    return score


def _stretches(points: Sequence[Point]) -> Iterator[tuple[float, float, float, float | None]]:
    """The start, end, CPU and memory of each stretch of whole periods. Gaps are passed over.

    Rows that are shorter than a period are averaged, as a sample would average them.
    """
    for is_gap, run in groupby(with_starts(points), key=lambda each: each[1].demand is None):
        if is_gap:
            continue
        since, seconds, mean = None, 0.0, 0.0
        for start, point in run:
            since = _on_the_grid(start) if since is None else since
            seconds += point.seconds
            mean += ((point.demand or 0) - mean) * (point.seconds / seconds)
            end = _on_the_grid(start + point.seconds)
            if seconds >= PERIOD and end > since:
                yield since, end, mean, point.memory
                since, seconds, mean = end, 0.0, 0.0
        if since is not None and end > since:
            yield since, end, mean, point.memory


def _on_the_grid(seconds: float) -> float:
    return PERIOD * math.ceil(round(seconds / PERIOD, 6))


HPA_TARGET = 70
TOLERANCE = 0.1


class HpaModel:
    is_at_rest = False

    def __init__(self, target_percent: float, window: float = 300.0) -> None:
        self._target = target_percent / 100
        self._window = window
        # Times and counts, the counts falling, so that the first is the window's highest.
        self._advised: deque[tuple[float, int]] = deque()

    def decide(self, seen: Observation) -> int:
        if not self._advised:
            self._advised.append((seen.now, seen.count))
        wanted = self._wanted(seen)
        while self._advised and self._advised[-1][1] <= wanted:
            self._advised.pop()
        self._advised.append((seen.now, wanted))
        while self._advised[0][0] < seen.now - self._window:
            self._advised.popleft()
        if wanted > seen.count:
            return min(wanted, seen.count + max(4, seen.count))
        return min(seen.count, self._advised[0][1])

    def _wanted(self, seen: Observation) -> int:
        ratio = seen.utilisation / self._target
        load = ratio * (seen.ready - seen.unsampled)
        if ratio > 1:
            # Going up, pods that are not ready or have no metrics count as idle.
            is_due = load / seen.count > 1 + TOLERANCE
        else:
            # Going down, pods without metrics count as being at the target.
            load += seen.unsampled
            is_due = load / seen.ready < 1 - TOLERANCE
        return math.ceil(round(load, 6)) if is_due else seen.count


class OriginalRule:
    def __init__(self, *, resets: bool = True) -> None:
        """The monitor means to reset a streak when it acts, and fails to."""
        self._resets = resets
        self._high_samples = self._low_samples = 0

    @property
    def is_at_rest(self) -> bool:
        return False

    def decide(self, seen: Observation) -> int:
        busiest = max(seen.utilisation, seen.memory or 0)
        self._high_samples = self._high_samples + 1 if busiest > 0.75 else 0
        self._low_samples = self._low_samples + 1 if busiest < 0.05 else 0
        step = (self._high_samples * PERIOD > 60) - (self._low_samples * PERIOD > 120)
        if step and self._resets:
            self._high_samples = self._low_samples = 0
        return seen.count + step


WHOLE_REQUEST = Amounts(cores=1.0, memory_bytes=1.0)


def without_memory(spec: LoadScalerSpec) -> LoadScalerSpec:
    """For data that has none. With its thresholds, the rule would wait for samples for ever."""
    blind = {"memory_percent": None}
    up, down = spec.scale_up.model_copy(update=blind), spec.scale_down.model_copy(update=blind)
    return spec.model_copy(update={"scale_up": up, "scale_down": down})


class LoadScalerRule:
    def __init__(self, spec: LoadScalerSpec) -> None:
        self._spec, self._memory = spec, ScalingState()

    @property
    def is_at_rest(self) -> bool:
        return not self._memory.high and not self._memory.low

    def decide(self, seen: Observation) -> int:
        sample = Sample(seen.now - PERIOD, seen.now, Amounts(seen.utilisation, seen.memory))
        sampled = (Replica("sampled", WHOLE_REQUEST, sample),) * (seen.ready - seen.unsampled)
        fleet = Fleet(
            count=seen.count,
            replicas=sampled + (Replica("new", WHOLE_REQUEST),) * seen.unsampled,
            stale_after=4 * PERIOD,
            expendable=seen.count - seen.ready,
        )
        advice, self._memory = propose_replicas(self._spec, fleet, self._memory, seen.now)
        if advice.count != seen.count:
            self._memory = after_scaling(self._memory, seen.now)
        return advice.count
