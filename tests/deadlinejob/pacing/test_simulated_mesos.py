import random
from dataclasses import replace

import pytest

from benchmarks import pacing_restarts
from benchmarks.pacing_mesos import score
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy


@pytest.mark.parametrize(
    ("suite", "most_cores", "most_resizes"),
    [
        ("chronos", 0.75, 5),
        ("chronos-uncapped", 0.45, 5),
        ("chronos-short", 0.38, 4),
        ("marathon", 1.85, 1),
        ("marathon-progress", 1.55, 1.5),
        ("marathon-loses-work", 1.95, 0.2),
        ("marathon-short", 0.3, 1.5),
        ("marathon-short-progress", 0.3, 2),
    ],
)
def test_jobs_are_on_time_on_little_cpu(suite, most_cores, most_resizes):
    got = score(suite, PredictivePolicy(), jobs=30, seed=2)
    assert got.on_time == 1
    assert got.mean_cores < most_cores
    assert got.resizes < most_resizes


def test_step_between_runs_needs_less_cpu_than_the_supervisors():
    ours, theirs = (score("chronos", policy, jobs=30, seed=2) for policy in (StepPolicy(), None))
    assert ours.on_time > 0.9
    assert ours.mean_cores < 0.8 * theirs.mean_cores


class AskedTwice:
    def __init__(self, policy):
        self.policy = policy

    def decide(self, snapshot, now):
        plan = self.policy.decide(snapshot, now)
        assert self.policy.decide(replace(snapshot, state=plan.state), now).desired == plan.desired
        return plan


@pytest.mark.parametrize(
    "policy", [PredictivePolicy(), StepPolicy(period=20)], ids=["Predictive", "Step"]
)
@pytest.mark.parametrize("reports", [True, False])
def test_asking_again_gives_the_same_size(policy, reports):
    rng = random.Random(3)
    for draw in (pacing_restarts.short_app, pacing_restarts.site_app) * 3:
        app = draw(rng, reports=reports)
        assert pacing_restarts.simulate(app, AskedTwice(policy), rng).plans
