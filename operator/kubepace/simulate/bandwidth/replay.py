"""MERGED: Plays one worker's traffic to a policy, which sees only what its tier let through.

The controller's side of a replay: it asks a policy, lands its orders and pays.

The rule of the resource manager that BandwidthPool replaces, as a baseline.

What knowing the traffic in advance would have cost.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from kubepace.api.bandwidthpool import BandwidthPoolSpec, BandwidthPoolStatus, GroupStatus, Strategy
from kubepace.api.base import Json
from kubepace.bandwidthpool.policy.billing import affordable_tiers, initial_rate
from kubepace.bandwidthpool.policy.tiering.by_demand import cheapest
from kubepace.bandwidthpool.policy.tiering.model import (
    ENFORCEMENT_DELAY_SECONDS,
    SATURATED_SHARE,
    Choice,
    CurrentTier,
    Load,
    Phase,
    ScheduledMove,
    Tier,
    TieringInput,
)
from kubepace.simulate.series import OnProgress, Point, Steps, ignore_progress, with_starts

Policy = Callable[[TieringInput, Json, float], Choice]


@dataclass(frozen=True, slots=True)
class PoolSettings:
    tiers: tuple[Tier, ...]
    """By rising rate."""
    first: Tier
    period: float
    strategy: Strategy
    quorum_percent: int = 51


def pool_settings(spec: BandwidthPoolSpec, workers: int) -> PoolSettings:
    """For one group that has the whole budget."""
    name = spec.groups[0].name
    status = BandwidthPoolStatus(groups=[GroupStatus(name=name)])
    tiers = affordable_tiers(spec, status, {name: workers}, name)
    within = [offer for offer in tiers if offer.rate <= initial_rate(spec)] or [tiers[0]]
    return PoolSettings(tiers, within[-1], spec.billing_period, spec.strategy, spec.quorum_percent)


class SimulatedPool:
    def __init__(self, policy: Policy, terms: PoolSettings) -> None:
        self._policy, self.terms = policy, terms
        self._memory: Json = {}
        self.current = CurrentTier(terms.first.rate, terms.first.price, 0.0, terms.period)
        self.paid = terms.first.price
        """For one worker."""
        self.rates: Steps = [(0.0, terms.first.rate)]

    @property
    def changes(self) -> int:
        return len(self.rates) - 1

    def renew(self, now: float) -> None:
        """Pays for each period that began before `now`."""
        current, period = self.current, self.terms.period
        if now > current.paid_until:
            periods = math.ceil(round((now - current.paid_until) / period, 9))
            self.paid += periods * current.price
            self.current = replace(current, paid_until=current.paid_until + periods * period)

    def ask(self, loads: tuple[Load | None, ...], now: float, phase: Phase | None = None) -> Choice:
        self.renew(now)
        terms = self.terms
        inputs = TieringInput(
            terms.tiers,
            terms.period,
            terms.strategy,
            terms.quorum_percent,
            self.current,
            loads,
            phase,
        )
        choice = self._policy(inputs, self._memory, now)
        self._memory = choice.memory
        return choice

    def buy(self, rate: int, now: float) -> None:
        self.renew(now)
        price = next(offer.price for offer in self.terms.tiers if offer.rate == rate)
        self.current = CurrentTier(rate, price, now, now + self.terms.period)
        self.paid += price
        self.rates.append((now, rate))


STALE_SECONDS = 50.0


@dataclass(frozen=True, slots=True)
class Sampling:
    """By default like the kubelet's."""

    seconds: float = 14.0
    delay: float = 3.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """For one worker, without the gaps."""

    paid: float
    carried: float
    """In bits."""
    throttled_seconds: float
    rates: Steps

    @property
    def changes(self) -> int:
        return len(self.rates) - 1


class _Link:
    """The policy is asked when a sample arrives and when a scheduled move is due."""

    def __init__(self, pool: SimulatedPool, sampling: Sampling) -> None:
        self._market, self._sampling = pool, sampling
        self.now = self.carried = self.throttled = self.paid_in_gaps = 0.0
        self._carried_at_reading = 0.0
        self._reading = sampling.seconds
        self._arrival = self._due = self._landing = math.inf
        self._ordered = pool.current.rate
        self._read: Load | None = None
        self._seen: Load | None = None

    def carry(self, demand: float | None, until: float) -> None:
        if demand is None:
            self._reading, self._carried_at_reading = until + self._sampling.seconds, self.carried
        while self.now < until:
            then = min(until, self._reading, self._arrival, self._due, self._landing)
            current, seconds = self._market.current, then - self.now
            if demand is None:
                self.paid_in_gaps += float(current.price) * seconds / self._market.terms.period
            else:
                self.carried += min(demand, current.rate) * seconds
                self.throttled += seconds * (demand > current.rate)
            self.now = then
            self._act(then)

    def _act(self, now: float) -> None:
        pool, span = self._market, self._sampling.seconds
        if now == self._landing:
            pool.buy(self._ordered, now)
            self._landing = math.inf
        if now == self._reading:
            self._read = Load(now - span, now, (self.carried - self._carried_at_reading) / span)
            self._carried_at_reading = self.carried
            self._reading, self._arrival = now + span, now + self._sampling.delay
        if now == self._arrival:
            self._seen, self._arrival = self._read, math.inf
        elif now != self._due:
            return
        is_current = self._seen and now - self._seen.at <= STALE_SECONDS
        choice = pool.ask((self._seen if is_current else None,), now)
        self._due = choice.scheduled.at if choice.scheduled else math.inf
        if choice.rate != pool.current.rate and self._landing == math.inf:
            self._ordered, self._landing = choice.rate, now + ENFORCEMENT_DELAY_SECONDS


def replay(
    points: Sequence[Point],
    pool: SimulatedPool,
    sampling: Sampling = Sampling(),
    on_progress: OnProgress = ignore_progress,
) -> Outcome:
    link = _Link(pool, sampling)
    for index, (start, point) in enumerate(with_starts(points)):
        link.carry(point.demand, start + point.seconds)
        if index % (len(points) // 100 + 1) == 0:
            on_progress(index / len(points))
    pool.renew(link.now)
    paid = float(pool.paid) - link.paid_in_gaps
    return Outcome(paid, link.carried, link.throttled, pool.rates)


HEADROOM_SHARE = 0.8
LEAD_SHARE = 0.05


def original_rule(inputs: TieringInput, memory: Json, now: float) -> Choice:
    """For one worker, under `Performance`: its `Cost` could never upgrade.

    A pending step down is replaced by a newer one and cancelled by an upgrade, but not rechecked.
    """
    current, load, top = inputs.current, inputs.loads[0], inputs.tiers[-1].rate
    pending = memory["to"] if memory.get("since") == current.since else None
    if load and load.since >= current.since:
        if load.rate >= SATURATED_SHARE * current.rate and current.rate < top:
            return Choice(top, {})
        fitting = (o.rate for o in inputs.tiers if load.rate < HEADROOM_SHARE * o.rate)
        if (smallest := next(fitting, top)) < current.rate:
            pending = smallest
    if pending is None:
        return Choice(current.rate, {})
    kept = {"to": pending, "since": current.since}
    due = current.paid_until - LEAD_SHARE * inputs.period
    if now >= due:
        return Choice(pending, kept)
    return Choice(current.rate, kept, scheduled=ScheduledMove(pending, due))


def in_hindsight(points: Sequence[Point], tiers: Sequence[Tier], period: float) -> Outcome:
    """Each period has the cheapest tier that carries its peak, or else the fastest.

    With one offer, this is what holding that tier throughout costs.
    """
    pieces = list(_pieces(points, period))
    peaks: dict[int, float] = {}
    for index, _, _, demand in pieces:
        peaks[index] = max(peaks.get(index, 0.0), demand)
    chosen = {
        index: cheapest(offer for offer in tiers if offer.rate >= peak) or tiers[-1]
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
    """A period's number, a start, a length and a demand. Whole periods in a row are one piece."""
    for start, point in with_starts(points):
        if point.demand is None:
            continue
        end = start + point.seconds
        inner = math.ceil(start / period) * period, math.floor(end / period) * period
        cuts = sorted({start, end, *(cut for cut in inner if start + 1e-6 < cut < end - 1e-6)})
        for since, until in pairwise(cuts):
            yield int((since + 1e-6) // period), since, until - since, point.demand
