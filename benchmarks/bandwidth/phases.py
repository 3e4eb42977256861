"""Runs simulated phases of known size under `Cost`, and compares with every fixed tier."""

import itertools
import math
import random
from dataclasses import dataclass
from decimal import Decimal

from benchmarks.bandwidth.prices import MBIT, ORIGINAL_TIERS, PERIOD, price_list
from kubepace.api.bandwidthpool import Strategy
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.bandwidthpool.policy.tiering.model import Load, Phase, Tier
from kubepace.simulate.bandwidth.replay import PoolSettings, SimulatedPool

PRICE_LISTS = {
    "original": ORIGINAL_TIERS,
    "linear": price_list({50: 10, 100: 20, 200: 40, 400: 80}),
    "bulk discount": price_list({50: 10, 100: 15, 200: 22, 400: 33}),
    "premium": price_list({50: 10, 100: 24, 200: 50, 400: 110}),
    "sweet spot": price_list({25: 8, 50: 12, 100: 14, 250: 45, 1000: 90}),
}
DEMANDS_MBIT = (20, 48, 70, 130, 230, 300, 1200)
WORKERS_AND_TASKS = ((1, 1), (4, 40), (25, 1000))
PERIODS = 50
SAMPLE_SECONDS = 14
DELAY_SECONDS = 3
NOISE = 0.1
GOODPUT = 0.96
"""The share of a tier's rate that a saturated worker is seen to reach."""


@dataclass(frozen=True, slots=True)
class Case:
    tiers: tuple[Tier, ...]
    demand: float
    workers: int
    tasks: int
    first: Tier
    overlaps: bool = True
    """Whether a task computes while it transfers. If not, every tier slows it somewhat."""
    periods: int = PERIODS
    """How long the phase lasts at its cheapest fixed tier."""

    def speed(self, rate: int) -> float:
        link = GOODPUT * rate
        return min(self.demand, link) if self.overlaps else 1 / (1 / self.demand + 1 / link)

    @property
    def bits(self) -> float:
        """For each worker."""
        best = min(
            self.tiers, key=lambda o: (round(float(o.price) / self.speed(o.rate), 15), -o.rate)
        )
        return self.speed(best.rate) * self.periods * PERIOD


@dataclass(frozen=True, slots=True)
class Outcome:
    cost: float
    """As a multiple of the cheapest fixed tier's."""
    avoidable: float
    """As a multiple of the first period, which no policy chooses, and the best tier after it."""
    changes: int


def cases(tiers: tuple[Tier, ...], first: Tier, overlaps: bool, periods: int) -> list[Case]:
    return [
        Case(tiers, demand * MBIT, workers, tasks, first, overlaps, periods)
        for demand, (workers, tasks) in itertools.product(DEMANDS_MBIT, WORKERS_AND_TASKS)
    ]


def simulate(case: Case) -> Outcome:
    pool = SimulatedPool(choose_tier, PoolSettings(case.tiers, case.first, PERIOD, Strategy.COST))
    noise, bits = random.Random(f"{case.demand} {case.workers}"), case.bits
    read = seen = tuple[Load | None, ...]([None] * case.workers)
    now, moved, moved_at_reading = 0, 0.0, 0.0
    ordered, due = case.first.rate, math.inf
    while True:
        now += 1
        moved += case.speed(pool.current.rate)
        if moved >= bits * (1 - 1e-9):
            break
        if ordered != pool.current.rate:
            pool.buy(ordered, now)
        if now % SAMPLE_SECONDS == 0:
            mean, moved_at_reading = (moved - moved_at_reading) / SAMPLE_SECONDS, moved
            # A shaper evens out what fills it.
            spread = NOISE if mean < 0.9 * pool.current.rate else NOISE / 10
            rates = (mean * noise.uniform(1 - spread, 1 + spread) for _ in range(case.workers))
            read = tuple(Load(now - SAMPLE_SECONDS, now, rate) for rate in rates)
        if now % SAMPLE_SECONDS == DELAY_SECONDS or now >= due:
            seen = read if now % SAMPLE_SECONDS == DELAY_SECONDS else seen
            done = int(moved / bits * case.tasks / case.workers) * case.workers
            choice = pool.ask(seen, now, Phase("work", "1", done, case.tasks))
            ordered, due = choice.rate, choice.scheduled.at if choice.scheduled else math.inf
    pool.renew(now)
    rest = bits - case.speed(case.first.rate) * PERIOD
    least = case.first.price + _cheapest_fixed(case, rest)
    changes = len(pool.rates) - 1
    return Outcome(
        float(pool.paid / _cheapest_fixed(case, bits)), float(pool.paid / least), changes
    )


def _cheapest_fixed(case: Case, bits: float) -> Decimal:
    return min(
        offer.price * math.ceil(round(bits / case.speed(offer.rate) / PERIOD, 6))
        for offer in case.tiers
    )
