"""Scores a policy on one machine's rows, under several ways of turning rows into periods."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.bandwidth.prices import ORIGINAL_TIERS, PERIOD
from kubepace.api.bandwidthpool import Strategy
from kubepace.bandwidthpool.policy.tiering.model import Load, lead_time
from kubepace.simulate.bandwidth.replay import (
    Policy,
    PoolSettings,
    Sampling,
    SimulatedPool,
    in_hindsight,
    replay,
)
from kubepace.simulate.series import Point


@dataclass(frozen=True, slots=True)
class Timing:
    periods_a_row: int
    sampling: Sampling | None
    """None is one sample a period, with every change made between two periods."""


TIMINGS = {
    "row-a-period": Timing(1, Sampling()),
    "row-a-period-fine": Timing(1, Sampling(5.0, 0.0)),
    "row-a-period-once": Timing(1, None),
    "real-time": Timing(5, Sampling()),
    "real-time-once": Timing(5, None),
}


@dataclass(frozen=True, slots=True)
class Score:
    paid: float
    optimum: float
    carried: float
    carried_at_top: float

    @property
    def cost(self) -> float:
        return self.paid / self.optimum

    @property
    def unserved(self) -> float:
        return max(1 - self.carried / self.carried_at_top, 0) if self.carried_at_top else 0.0


def pooled(scores: Sequence[Score]) -> Score:
    return Score(
        sum(score.paid for score in scores),
        sum(score.optimum for score in scores),
        sum(score.carried for score in scores),
        sum(score.carried_at_top for score in scores),
    )


def score(rows: Sequence[float], timing: Timing, policy: Policy, strategy: Strategy) -> Score:
    points = [Point(timing.periods_a_row * PERIOD, demand) for demand in rows]
    pool = SimulatedPool(policy, PoolSettings(ORIGINAL_TIERS, ORIGINAL_TIERS[-1], PERIOD, strategy))
    if timing.sampling:
        carried = replay(points, pool, timing.sampling).carried
    else:
        carried = _in_lockstep([row for row in rows for _ in range(timing.periods_a_row)], pool)
    best = in_hindsight(points, ORIGINAL_TIERS, PERIOD)
    return Score(float(pool.paid), best.paid, carried, best.carried)


def _in_lockstep(demands: Sequence[float], pool: SimulatedPool) -> float:
    """No cluster is timed like this, so the simulator has no such mode."""
    carried, rate = 0.0, pool.current.rate
    for index, demand in enumerate(demands):
        start = index * PERIOD
        if rate != pool.current.rate:
            pool.buy(rate, start)
        through, asked_at = min(demand, rate), start + PERIOD - lead_time(PERIOD)
        carried += through * PERIOD
        rate = pool.ask((Load(start, asked_at, through),), asked_at).rate
    pool.renew(len(demands) * PERIOD)
    return carried
