"""Plays one machine's trace to a policy, which sees only what its tier let through."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.bandwidth.market import ORIGINAL_TIERS, PERIOD, Market, Policy
from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.policy.tiering.model import Load
from kubepace.policy.tiering.timing import lead

TOP = ORIGINAL_TIERS[-1]
LANDING_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Timing:
    """How a trace's rows become billing periods, and how they are sampled."""

    periods_a_row: int
    sample_seconds: float | None
    """None is one sample a period, with every change made between two periods."""
    delay_seconds: float = 0.0


TIMINGS = {
    "row-a-period": Timing(1, 14.0, 3.0),
    "row-a-period-fine": Timing(1, 5.0),
    "row-a-period-once": Timing(1, None),
    "real-time": Timing(5, 14.0, 3.0),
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


def replay(rows: Sequence[float], timing: Timing, policy: Policy, strategy: Strategy) -> Score:
    demands = [demand for demand in rows for _ in range(timing.periods_a_row)]
    market = Market(policy, strategy, ORIGINAL_TIERS, TOP)
    if timing.sample_seconds is None:
        carried = _play_stepped(demands, market)
    else:
        carried = _play_sampled(demands, market, timing.sample_seconds, timing.delay_seconds)
    market.renew(len(demands) * PERIOD)
    optimum = sum(
        min((offer.price for offer in ORIGINAL_TIERS if offer.rate >= demand), default=TOP.price)
        for demand in demands
    )
    at_top = PERIOD * sum(min(demand, TOP.rate) for demand in demands)
    return Score(float(market.paid), float(optimum), carried, at_top)


def _play_stepped(demands: Sequence[float], market: Market) -> float:
    carried, rate = 0.0, market.holding.rate
    for index, demand in enumerate(demands):
        start = index * PERIOD
        if rate != market.holding.rate:
            market.buy(rate, start)
        through, asked_at = min(demand, rate), start + PERIOD - lead(PERIOD)
        carried += through * PERIOD
        rate = market.ask((Load(start, asked_at, through),), asked_at).rate
    return carried


def _play_sampled(demands: Sequence[float], market: Market, span: float, delay: float) -> float:
    """The policy is asked when a sample arrives and when a scheduled move is due."""
    now = carried = carried_at_reading = 0.0
    index, reading = 0, span
    arrival = due = landing = math.inf
    ordered = market.holding.rate
    read: Load | None = None
    seen: Load | None = None
    while index < len(demands):
        boundary = (index + 1) * PERIOD
        then = min(boundary, reading, arrival, due, landing)
        carried += min(demands[index], market.holding.rate) * (then - now)
        now = then
        index += now == boundary
        if now == landing:
            market.buy(ordered, now)
            landing = math.inf
        if now == reading:
            read = Load(now - span, now, (carried - carried_at_reading) / span)
            carried_at_reading, reading, arrival = carried, now + span, now + delay
        if now in (arrival, due):
            if now == arrival:
                seen, arrival = read, math.inf
            choice = market.ask((seen,), now)
            due = choice.scheduled.at if choice.scheduled else math.inf
            if choice.rate != market.holding.rate and landing == math.inf:
                ordered, landing = choice.rate, now + LANDING_SECONDS
    return carried
