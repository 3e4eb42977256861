"""The replay of one worker's traffic under a tiering policy, and the baselines for that policy.

A policy sees only the traffic that its tier let through. Gaps give no samples, and are not scored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from kubepace.api.bandwidthpool import BandwidthPoolSpec, BandwidthPoolStatus, GroupStatus, Strategy
from kubepace.api.base import Json
from kubepace.bandwidthpool.policy.billing import affordable_tiers, initial_rate
from kubepace.bandwidthpool.policy.tiering import model
from kubepace.bandwidthpool.policy.tiering.choose import cheapest
from kubepace.simulate.report import OnProgress, Steps, ignore_progress
from kubepace.simulate.series import Point, with_starts

Policy = Callable[[model.TieringInput, Json, float], model.Choice]
SteadyLoads = Callable[[Sequence[model.Tier], model.CurrentTier, float], tuple[float, float]]
"""A function that gives the range of loads, around one, at which a policy is sure to stay."""

_STALE_SECONDS = 50.0
_NO_LOADS = 0.0, 0.0
_ORIGINAL_FILL = 0.8


@dataclass(frozen=True, slots=True)
class PoolSettings:
    """The affordable tiers by rising rate, and the rest of a spec that a policy needs."""

    tiers: tuple[model.Tier, ...]
    first: model.Tier
    period: float
    strategy: Strategy
    quorum_percent: int = 51


def pool_settings(spec: BandwidthPoolSpec, workers: int) -> PoolSettings:
    """Return the settings of one group that has the whole budget."""
    name = spec.groups[0].name
    status = BandwidthPoolStatus(groups=[GroupStatus(name=name)])
    tiers = affordable_tiers(spec, status, {name: workers}, name)
    within = [tier for tier in tiers if tier.rate <= initial_rate(spec)] or [tiers[0]]
    return PoolSettings(tiers, within[-1], spec.billing_period, spec.strategy, spec.quorum_percent)


class SimulatedPool:
    """The controller's part in a replay: it asks the policy, changes tier, and pays per worker."""

    def __init__(self, policy: Policy, settings: PoolSettings) -> None:
        self._policy, self.settings = policy, settings
        self._state: Json = {}
        self.current = model.CurrentTier(
            settings.first.rate, settings.first.price, 0.0, settings.period
        )
        self.paid = settings.first.price
        self.rates: Steps = [(0.0, settings.first.rate)]

    def renew(self, now: float) -> None:
        """Pay for each period that began before `now`."""
        current, period = self.current, self.settings.period
        if now > current.paid_until:
            periods = math.ceil(round((now - current.paid_until) / period, 9))
            self.paid += periods * current.price
            self.current = replace(current, paid_until=current.paid_until + periods * period)

    def ask(
        self, loads: tuple[model.Load | None, ...], now: float, phase: model.Phase | None = None
    ) -> model.Choice:
        self.renew(now)
        pool = self.settings
        inputs = model.TieringInput(
            pool.tiers, pool.period, pool.strategy, pool.quorum_percent, self.current, loads, phase
        )
        choice = self._policy(inputs, self._state, now)
        self._state = choice.memory
        return choice

    def buy(self, rate: int, now: float) -> None:
        self.renew(now)
        price = next(tier.price for tier in self.settings.tiers if tier.rate == rate)
        self.current = model.CurrentTier(rate, price, now, now + self.settings.period)
        self.paid += price
        self.rates.append((now, rate))


@dataclass(frozen=True, slots=True)
class Sampling:
    """The length of a sample and its delay, which by default are like the kubelet's."""

    seconds: float = 14.0
    delay: float = 3.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one worker paid, the bits that it carried, and its tiers over time."""

    paid: float
    carried: float
    throttled_seconds: float
    rates: Steps


class _Link:
    """A worker's link. It asks the policy when a sample arrives, or a scheduled move is due.

    Of a run of samples within the policy's steady loads, it shows only the first and the last.
    """

    def __init__(self, pool: SimulatedPool, sampling: Sampling, steady: SteadyLoads | None) -> None:
        self._pool, self._sampling, self._steady_loads = pool, sampling, steady
        self._steady = _NO_LOADS
        self._unshown: model.Load | None = None
        self.now = self.carried = self.throttled = self.paid_in_gaps = 0.0
        self._carried_at_sample = 0.0
        self._sample_at = sampling.seconds
        self._arrives_at = self._move_at = self._change_at = math.inf
        self._desired = pool.current.rate
        self._read: model.Load | None = None
        self._seen: model.Load | None = None

    def carry(self, demand: float | None, until: float) -> None:
        if demand is None:
            self._sample_at, self._carried_at_sample = until + self._sampling.seconds, self.carried
        while self.now < until:
            then = min(until, self._sample_at, self._arrives_at, self._move_at, self._change_at)
            current, seconds = self._pool.current, then - self.now
            if demand is None:
                self.paid_in_gaps += float(current.price) * seconds / self._pool.settings.period
            else:
                self.carried += min(demand, current.rate) * seconds
                self.throttled += seconds * (demand > current.rate)
            self.now = then
            self._act(then)
            if self._unshown and demand is not None and self._arrives_at == math.inf:
                self._carry_while_steady(demand, until)

    def _carry_while_steady(self, demand: float, until: float) -> None:
        """Take whole samples at a time. The sums are those of `carry`, to the last digit."""
        span, delay, (low, high) = self._sampling.seconds, self._sampling.delay, self._steady
        through, began = min(demand, self._pool.current.rate), self.now
        now, at, carried, before = began, self._sample_at, self.carried, self._carried_at_sample
        last = None
        while at + delay <= until:
            read = carried + through * (at - now)
            if not low <= (rate := (read - before) / span) < high:
                break
            now, before, last = at + delay, read, (at - span, at, rate)
            carried, at = read + through * (now - at), at + span
        if last:
            self.now, self._sample_at = now, at
            self.carried, self._carried_at_sample = carried, before
            self.throttled += (now - began) * (demand > through)
            self._seen = self._unshown = model.Load(*last)

    def _act(self, now: float) -> None:
        pool, span = self._pool, self._sampling.seconds
        if now == self._change_at:
            pool.buy(self._desired, now)
            self._change_at = math.inf
        if now == self._sample_at:
            self._read = model.Load(
                now - span, now, (self.carried - self._carried_at_sample) / span
            )
            self._carried_at_sample = self.carried
            self._sample_at, self._arrives_at = now + span, now + self._sampling.delay
        if now == self._arrives_at:
            self._seen, self._arrives_at = self._read, math.inf
        elif now != self._move_at:
            return
        load = self._seen if self._seen and now - self._seen.at <= _STALE_SECONDS else None
        if load and self._steady[0] <= load.rate < self._steady[1]:
            self._unshown = load
        else:
            self._ask(load, now)

    def _ask(self, load: model.Load | None, now: float) -> None:
        pool = self._pool
        if self._unshown:
            pool.ask((self._unshown,), self._unshown.at + self._sampling.delay)
        choice = pool.ask((load,), now)
        self._move_at = choice.scheduled.at if choice.scheduled else math.inf
        if choice.rate != pool.current.rate and self._change_at == math.inf:
            self._desired, self._change_at = choice.rate, now + model.ENFORCEMENT_DELAY_SECONDS
        self._steady, self._unshown, current = _NO_LOADS, None, pool.current
        is_staying = self._move_at == self._change_at == math.inf
        if self._steady_loads and is_staying and load and load.since >= current.since:
            level = min(load.rate, current.rate)
            self._steady = self._steady_loads(pool.settings.tiers, current, level)


def replay(
    points: Sequence[Point],
    pool: SimulatedPool,
    sampling: Sampling = Sampling(),
    on_progress: OnProgress = ignore_progress,
    steady_loads: SteadyLoads | None = None,
) -> Outcome:
    link = _Link(pool, sampling, steady_loads)
    for index, (start, point) in enumerate(with_starts(points)):
        link.carry(point.demand, start + point.seconds)
        if index % (len(points) // 100 + 1) == 0:
            on_progress(index / len(points))
    pool.renew(link.now)
    paid = float(pool.paid) - link.paid_in_gaps
    return Outcome(paid, link.carried, link.throttled, pool.rates)


def original_rule(inputs: model.TieringInput, state: Json, now: float) -> model.Choice:
    """Choose as the resource manager that BandwidthPool replaces does, for one worker.

    It goes to the top tier at 90% of the current one, and near the end of a period down to the
    smallest that the load fills to under 80%. A pending step down is not checked again.
    """
    current, load, top = inputs.current, inputs.loads[0], inputs.tiers[-1].rate
    pending = state["to"] if state.get("since") == current.since else None
    if load and load.since >= current.since:
        if load.rate >= model.SATURATED_SHARE * current.rate and current.rate < top:
            return model.Choice(top, {})
        fitting = (o.rate for o in inputs.tiers if load.rate < _ORIGINAL_FILL * o.rate)
        if (smallest := next(fitting, top)) < current.rate:
            pending = smallest
    if pending is None:
        return model.Choice(current.rate, {})
    kept = {"to": pending, "since": current.since}
    due = current.paid_until - 0.05 * inputs.period
    if now >= due:
        return model.Choice(pending, kept)
    return model.Choice(current.rate, kept, scheduled=model.ScheduledMove(pending, due))


def original_steady_loads(
    tiers: Sequence[model.Tier], current: model.CurrentTier, _level: float
) -> tuple[float, float]:
    """Return the range of loads at which `original_rule` stays."""
    slower = max((tier.rate for tier in tiers if tier.rate < current.rate), default=0)
    is_top = current.rate == tiers[-1].rate
    return _ORIGINAL_FILL * slower, math.inf if is_top else model.SATURATED_SHARE * current.rate


def in_hindsight(points: Sequence[Point], tiers: Sequence[model.Tier], period: float) -> Outcome:
    """Give each period the cheapest of the tiers that carry its peak, or else the fastest."""
    pieces = list(_pieces(points, period))
    peaks: dict[int, float] = {}
    for index, _, _, demand in pieces:
        peaks[index] = max(peaks.get(index, 0.0), demand)
    chosen = {
        index: cheapest(tier for tier in tiers if tier.rate >= peak) or tiers[-1]
        for index, peak in peaks.items()
    }
    paid = carried = throttled = 0.0
    rates: Steps = []
    for index, start, seconds, demand in pieces:
        tier = chosen[index]
        paid += float(tier.price) * seconds / period
        carried += min(demand, tier.rate) * seconds
        throttled += seconds * (demand > tier.rate)
        rates.append((start, tier.rate))
    # The last period is paid in full, as every rule pays it.
    periods = sum(point.seconds for point in points) / period
    paid += float(chosen[pieces[-1][0]].price) * (math.ceil(round(periods, 9)) - periods)
    changes = [next(run) for _, run in groupby(rates, key=lambda step: step[1])]
    return Outcome(paid, carried, throttled, changes)


def _pieces(points: Sequence[Point], period: float) -> Iterator[tuple[int, float, float, float]]:
    """Yield a period's number, a start, a length and a demand. Whole periods in a row are one."""
    for start, point in with_starts(points):
        if point.demand is None:
            continue
        end = start + point.seconds
        inner = math.ceil(start / period) * period, math.floor(end / period) * period
        cuts = sorted({start, end, *(cut for cut in inner if start + 1e-6 < cut < end - 1e-6)})
        for since, until in pairwise(cuts):
            yield int((since + 1e-6) // period), since, until - since, point.demand
