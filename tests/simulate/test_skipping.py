"""The replays of traffic and load skip decisions that cannot differ, which changes no result."""

import random
from decimal import Decimal

import pytest

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier, steady_loads
from kubepace.bandwidthpool.policy.tiering.model import Tier
from kubepace.simulate.bandwidth import replay as bandwidth
from kubepace.simulate.load import replay as load
from kubepace.simulate.series import Point


def rows(seed: int, levels: list[float]) -> list[Point]:
    """Draw rows of many lengths, with gaps, repeats, and loads that are exactly at a threshold."""
    draw, points, level = random.Random(seed), [], levels[0]
    for _ in range(40):
        level = draw.choice([level, draw.choice(levels), level * draw.uniform(0.8, 1.2)])
        demand = None if draw.random() < 0.05 else level
        points.append(Point(draw.choice([7, 60, 300, 300, 900.5]), demand))
    return points


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("policy", "steady"),
    [(choose_tier, steady_loads), (bandwidth.original_rule, bandwidth.original_steady_loads)],
)
def test_skipping_steady_traffic_changes_no_outcome(policy, steady, seed):
    prices = (1, 4, 7) if seed % 3 else (2, 1, 7)
    tiers = tuple(Tier(r, Decimal(p)) for r, p in zip((100, 500, 1000), prices, strict=True))
    strategy = Strategy.COST if seed % 2 else Strategy.PERFORMANCE
    settings = bandwidth.PoolSettings(tiers, tiers[-1], (60, 600, 20)[seed // 2], strategy)
    points, asked = rows(seed, [3.3, 80, 85, 90, 300, 440, 870, 1500]), []

    def counted(inputs, state, now):
        asked.append(now)
        return policy(inputs, state, now)

    slow = bandwidth.replay(points, bandwidth.SimulatedPool(counted, settings))
    every = len(asked)
    quick = bandwidth.replay(
        points, bandwidth.SimulatedPool(counted, settings), steady_loads=steady
    )
    assert quick == slow
    assert len(slow.rates) > 1
    assert len(asked) - every < every


class Counted:
    """A rule that counts its decisions, and may be kept from resting."""

    def __init__(self, rule, *, may_rest):
        self.rule, self.may_rest, self.decisions = rule, may_rest, 0

    @property
    def is_at_rest(self):
        return self.may_rest and self.rule.is_at_rest

    def decide(self, seen):
        self.decisions += 1
        return self.rule.decide(seen)


def load_scaler(step: str, **down: str) -> load.LoadScalerRule:
    spec = {
        "replicas": {"min": 1, "max": 5},
        "scaleUp": {"cpuPercent": 75},
        "scaleDown": {"cpuPercent": 50, **down},
        "step": step,
    }
    return load.LoadScalerRule(LoadScalerSpec.model_validate(spec))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "make",
    [
        lambda: load_scaler("One"),
        lambda: load_scaler("Proportional", lookBack="10m"),
        lambda: load.HpaModel(60),
        load.OriginalRule,
        lambda: load.OriginalRule(resets=False),
    ],
)
def test_skipping_a_steady_load_changes_no_score(make, seed):
    points, fleet = rows(seed, [0.02, 0.9, 2.0, 3.75, 9.0]), load.FleetSettings(3, 1, 5, 60.0)
    quick, slow = Counted(make(), may_rest=True), Counted(make(), may_rest=False)
    score = load.replay(points, slow, fleet)
    assert load.replay(points, quick, fleet) == score
    assert score.actions
    assert quick.decisions < slow.decisions
