"""The replay of a load on a fleet of equal replicas, and the rules that size the fleet."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.loadscaler.policy.replica_calculator import propose_replicas
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Replica, Sample
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling
from kubepace.simulate.report import OnProgress, Steps, ignore_progress
from kubepace.simulate.series import Point, with_starts

PERIOD = 15.0
"""The seconds between samples, and between decisions."""
FIRST_SAMPLE = 2 * PERIOD
"""The seconds from a replica being ready to its first sample, since a rate takes two readings."""
HPA_TARGET, _TOLERANCE = 70, 0.1
_WHOLE_REQUEST = Amounts(cores=1.0, memory_bytes=1.0)
# These reasons to keep a count last as long as the load does.
_LASTING = ("AtMaximum", "AtMinimum", "WouldOverload")


@dataclass(frozen=True, slots=True)
class FleetSettings:
    """The first count of replicas, its bounds, and the seconds that a new one takes to be ready."""

    first: int
    fewest: int
    most: int
    start_up: float
    ceiling: float = 1.0
    """The most CPU that a replica can use, as a share of its request."""

    def bounded(self, count: int) -> int:
        return max(self.fewest, min(count, self.most))


@dataclass(slots=True)
class Observation:
    """What a rule sees of the time that ends at `now`. Utilisation is that of a ready replica."""

    now: float
    count: int
    ready: int
    utilisation: float
    unsampled: int = 0
    """The ready replicas that serve, but have no sample yet."""
    memory: float | None = None
    seconds: float = PERIOD
    """How long that time was. It spans many periods if the rule was at rest."""


@dataclass(slots=True)
class Score:
    """What a rule's replicas cost, for how long they were overloaded, and their count over time."""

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
    rule: "ScalingRule",
    fleet: FleetSettings,
    on_progress: OnProgress = ignore_progress,
) -> Score:
    ready, score = fleet.first, Score(counts=[(0.0, fleet.first)])
    starting: list[float] = []  # These are the times at which each will be ready,
    unsampled: list[float] = []  # and at which each will have its first sample.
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
            used = min(fleet.ceiling, demand / ready)
            held = memory and memory / ready
            seen = Observation(now, count, ready, used, len(unsampled), held, seconds)
            wanted = fleet.bounded(rule.decide(seen))
            score.hold(wanted, now)
            # Those that are not ready yet are removed first, then the newest, as a ReplicaSet does.
            starting += [now + fleet.start_up] * (wanted - count)
            del starting[max(0, wanted - ready) :]
            del unsampled[max(0, wanted - ready + len(unsampled)) :]
            ready = min(ready, wanted)
            is_quiet = wanted == count and not starting and not unsampled and rule.is_at_rest
        if index % (len(points) // 100 + 1) == 0:
            on_progress(index / len(points))
    return score


def in_hindsight(points: Sequence[Point], count_for: Callable[[float], int]) -> Score:
    """Score a count that follows from the demand alone, and is ready at once."""
    score = Score()
    for start, end, demand, memory in _stretches(points):
        need = max(demand, memory or 0)
        count = count_for(need)
        score.hold(count, start)
        score.add(end - start, count, need > count)
    return score


def _stretches(points: Sequence[Point]) -> Iterator[tuple[float, float, float, float | None]]:
    """Yield the start, end, CPU and memory of each stretch of whole periods, skipping gaps.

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


class HpaModel:
    """A model of the HorizontalPodAutoscaler, from the algorithm in Kubernetes' documentation."""

    is_at_rest = False
    """Whether the same observation would keep the count from now on, if it did this time."""

    def __init__(self, target_percent: float, window: float = 300.0) -> None:
        self._target, self._window = target_percent / 100, window
        # The counts in these pairs of time and count fall, so the first is the window's highest.
        self._proposals: deque[tuple[float, int]] = deque()

    def decide(self, seen: Observation) -> int:
        if not self._proposals:
            self._proposals.append((seen.now, seen.count))
        wanted = self._wanted(seen)
        while self._proposals and self._proposals[-1][1] <= wanted:
            self._proposals.pop()
        self._proposals.append((seen.now, wanted))
        while self._proposals[0][0] < seen.now - self._window:
            self._proposals.popleft()
        self.is_at_rest = wanted >= seen.count or len(self._proposals) == 1
        if wanted > seen.count:
            return min(wanted, seen.count + max(4, seen.count))
        return min(seen.count, self._proposals[0][1])

    def _wanted(self, seen: Observation) -> int:
        ratio = seen.utilisation / self._target
        load = ratio * (seen.ready - seen.unsampled)
        if ratio > 1:
            # Going up, pods that are not ready or have no metrics count as idle.
            is_due = load / seen.count > 1 + _TOLERANCE
        else:
            # Going down, pods without metrics count as being at the target.
            load += seen.unsampled
            is_due = load / seen.ready < 1 - _TOLERANCE
        return math.ceil(round(load, 6)) if is_due else seen.count


class OriginalRule:
    """The monitor that LoadScaler replaces, which adds or removes one replica at a threshold."""

    is_at_rest = False

    def __init__(self, *, resets: bool = True) -> None:
        # The real monitor means to reset a streak when it acts, and fails to.
        self._resets = resets
        self._high = self._low = 0.0
        """The seconds for which the load has been high, and low."""

    def decide(self, seen: Observation) -> int:
        busiest = max(seen.utilisation, seen.memory or 0)
        self._high = self._high + seen.seconds if busiest > 0.75 else 0.0
        self._low = self._low + seen.seconds if busiest < 0.05 else 0.0
        step = (self._high > 60) - (self._low > 120)
        self.is_at_rest = bool(step) or not (self._high or self._low)
        if self._resets:
            self._high, self._low = self._high % (60 + PERIOD), self._low % (120 + PERIOD)
        return seen.count + step


def without_memory(spec: LoadScalerSpec) -> LoadScalerSpec:
    """Drop the memory thresholds, with which the policy would wait for ever for samples."""
    unset = {"memory_percent": None}
    up, down = spec.scale_up.model_copy(update=unset), spec.scale_down.model_copy(update=unset)
    return spec.model_copy(update={"scale_up": up, "scale_down": down})


class LoadScalerRule:
    """The operator's own scaling policy."""

    is_at_rest = True

    def __init__(self, spec: LoadScalerSpec) -> None:
        self._spec, self._state = spec, ScalingState()

    def decide(self, seen: Observation) -> int:
        sample = Sample(seen.now - seen.seconds, seen.now, Amounts(seen.utilisation, seen.memory))
        sampled = (Replica("sampled", _WHOLE_REQUEST, sample),) * (seen.ready - seen.unsampled)
        fleet = Fleet(
            count=seen.count,
            replicas=sampled + (Replica("new", _WHOLE_REQUEST),) * seen.unsampled,
            stale_after=4 * seen.seconds,
            expendable=seen.count - seen.ready,
        )
        proposal, self._state = propose_replicas(self._spec, fleet, self._state, seen.now)
        if proposal.count != seen.count:
            self._state = after_scaling(self._state, seen.now)
        has_streak = self._state.high or self._state.low
        self.is_at_rest = not has_streak or proposal.why.reason in _LASTING
        return proposal.count


ScalingRule = HpaModel | OriginalRule | LoadScalerRule
