import random
from dataclasses import replace

import pytest

from benchmarks.pacing_history import SUITES
from benchmarks.pacing_simulator import Run, simulate
from benchmarks.pacing_variants import score
from kubepace.deadlinejob.pacing.model import Goal, History, PastRun
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy


@pytest.mark.parametrize("seed", range(10))
def test_a_short_recurring_job_is_on_time_and_soon_holds_under_half(seed):
    rng, goal, peaks = (
        random.Random(seed),
        Goal(start=0, deadline=60, min_cpu=0.1, max_cpu=2, reserve=0),
        [],
    )
    for _ in range(3):
        outcome = simulate(Run(goal=goal, work=20), PredictivePolicy(), rng)
        assert outcome.finish <= goal.deadline
        peaks.append(max(outcome.sizes))
        # The last seconds of a short run are never sampled.
        measured = PastRun(
            cpu_seconds=20 * rng.uniform(0.95, 1.2),
            start_seconds=3,
            wall_seconds=12,
            wait_seconds=0,
        )
        goal = replace(goal, history=History((*goal.history.runs, measured)))
    assert peaks[0] == 2
    assert peaks[2] < 1


def test_jobs_that_grow_by_8_percent_meet_the_goals():
    got = score("grows-8", 200, seed=1, suites=SUITES)
    assert got.on_time >= 0.99
    assert got.mean <= 1.17
    assert got.peak <= 1.85


def test_jobs_that_grow_by_15_percent_are_on_time():
    assert score("grows-15", 100, seed=1, suites=SUITES).on_time >= 0.99


@pytest.mark.parametrize(
    ("suite", "most"),
    [
        ("after-weekend", 1.3),
        ("after-two-empty", 1.3),
        ("doubled-run-2", 1.35),
        ("size-hint", 1.22),
    ],
)
def test_changing_jobs_are_on_time_on_little_cpu(suite, most):
    got = score(suite, 25, seed=1, suites=SUITES)
    assert got.on_time >= 0.95
    assert got.mean <= most
