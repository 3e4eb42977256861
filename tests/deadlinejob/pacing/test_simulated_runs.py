"""Whole runs, with the kubelet's slow sampling and irregular decisions."""

import random
from dataclasses import replace
from itertools import pairwise
from statistics import median

import pytest

from benchmarks.pacing_simulator import Run, simulate
from benchmarks.pacing_variants import score
from kubepace.deadlinejob.pacing.model import Goal
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

SEEDS = range(40)
EVEN = (1.0,)


def short_runs(deadline, factor, room, *, progress):
    """Runs of `factor` times the estimate, with a maximum of `room` times the estimated rate."""
    for seed in SEEDS:
        rng = random.Random(seed)
        goal = Goal(
            start=0,
            deadline=deadline,
            min_cpu=0.05,
            max_cpu=1.0,
            estimate=deadline / room,
            expects_progress=progress,
            reserve=0,
        )
        run = Run(
            goal=goal,
            work=factor * goal.estimate,
            startup=rng.uniform(2, 5),
            phases=EVEN if progress else (),
        )
        yield simulate(run, PredictivePolicy(), rng, tick=0.5)


def long_run(**truth):
    goal = Goal(start=0, deadline=3600, min_cpu=0.1, max_cpu=8, estimate=1800, reserve=0)
    return Run(**{"goal": goal, "work": 1800, "phases": EVEN} | truth)


@pytest.mark.parametrize("room", [5, 6, 10, 15])
@pytest.mark.parametrize("deadline", [80, 120, 180])
def test_three_times_the_work_is_on_time_but_not_rushed(deadline, room):
    finishes = [run.finish / deadline for run in short_runs(deadline, 3, room, progress=True)]
    assert min(finishes) > 0.6
    assert median(finishes) > 0.68
    assert max(finishes) < 0.97


@pytest.mark.parametrize("room", [6, 8, 10])
@pytest.mark.parametrize("deadline", [80, 120, 180])
def test_three_times_the_work_is_on_time_without_progress(deadline, room):
    assert max(run.finish for run in short_runs(deadline, 3, room, progress=False)) < deadline - 3


@pytest.mark.parametrize("room", [2, 4])
@pytest.mark.parametrize("deadline", [140, 180])
def test_a_third_of_the_work_gives_cpu_back(deadline, room):
    for run in short_runs(deadline, 1 / 3, room, progress=True):
        assert min(run.sizes) < 0.6 * run.sizes[0]
        assert run.finish < deadline


def test_a_single_thread_is_not_given_the_maximum():
    outcome = simulate(long_run(work=4000, usable_cpu=1), PredictivePolicy(), random.Random(1))
    in_time = [plan.desired for plan in outcome.plans if plan.reason != "PastDeadline"]
    assert median(in_time) < 2
    assert max(in_time) < 4
    assert {"CannotUseMore", "Probing"} <= {plan.reason for plan in outcome.plans}
    assert outcome.plans[len(outcome.plans) // 2].forecast.usable_cpu == pytest.approx(1)


def test_a_single_thread_with_no_estimate_comes_down_from_the_maximum():
    run = long_run(usable_cpu=1)
    run = replace(run, goal=replace(run.goal, estimate=None))
    outcome = simulate(run, PredictivePolicy(), random.Random(1))
    assert outcome.sizes[0] == 8
    assert outcome.core_seconds / outcome.finish < 1
    assert outcome.finish <= 3600


def test_a_ceiling_that_was_only_a_phase_is_left_behind():
    class SerialAtFirst(Run):
        def speed(self, now, cores):
            return super().speed(now, min(cores, 1) if now < 1200 else cores)

    run = SerialAtFirst(goal=long_run().goal, work=9000, phases=EVEN)
    outcome = simulate(run, PredictivePolicy(), random.Random(1))
    assert "CannotUseMore" in {plan.reason for plan in outcome.plans}
    assert outcome.finish <= 3600


def test_known_work_survives_a_program_that_uses_part_of_its_cores():
    run = long_run(phases=(), slow_from=0, slow_share=0.6)
    run = replace(run, goal=replace(run.goal, uncertainty=0.05))
    assert simulate(run, PredictivePolicy(), random.Random(1)).finish <= 3600


def test_bursts_are_not_counted_on():
    class QuietNodeAtFirst(Run):
        def speed(self, now, cores):
            return super().speed(now, 2 if now < 400 else cores)

    run = QuietNodeAtFirst(goal=long_run().goal, work=1800, phases=EVEN)
    outcome = simulate(run, PredictivePolicy(), random.Random(1))
    assert outcome.finish <= 3600
    assert all(plan.forecast.cpu_efficiency <= 1 for plan in outcome.plans)


def test_a_run_with_no_limit_keeps_the_request_that_it_needs():
    class AlwaysBursting(Run):
        def speed(self, now, cores):
            return super().speed(now, 1.0)

    goal = replace(long_run().goal, estimate=600, expects_progress=False)
    outcome = simulate(AlwaysBursting(goal=goal, work=2500), PredictivePolicy(), random.Random(1))
    held_back = [plan for plan in outcome.plans if plan.reason == "CannotUseMore"]
    assert held_back
    assert min(plan.desired for plan in held_back) >= 0.99


def test_hundreds_of_short_runs_share_the_time():
    rng, now, past, count = random.Random(1), 0.0, (), 200
    for index in range(count):
        goal = Goal(
            start=now,
            deadline=7200,
            min_cpu=0.05,
            max_cpu=4,
            estimate=10,
            reserve=0,
            past_runs=past,
            later_runs=count - 1 - index,
            run_gap=4.0 if past else None,
        )
        run = Run(goal=goal, work=rng.gauss(20, 1), startup=now + 4)
        now, past = simulate(run, PredictivePolicy(), rng).finish, (*past, run.work)
    assert 0.85 * 7200 < now <= 7200


@pytest.mark.parametrize("policy", [PredictivePolicy(), StepPolicy()])
@pytest.mark.parametrize("work", [900, 3000])
def test_asking_repeatedly_changes_nothing(policy, work):
    run = long_run(work=work, slow_from=1000, slow_until=1500, slow_share=0.5)
    once = simulate(run, policy, random.Random(1))
    often = simulate(run, policy, random.Random(1), repeats=4)
    assert len(once.sizes) > 1
    assert often.sizes == once.sizes


def test_a_run_that_goes_as_estimated_is_seldom_resized():
    outcome = simulate(long_run(), PredictivePolicy(), random.Random(1))
    assert sum(later > earlier for earlier, later in pairwise(outcome.sizes)) <= 3
    assert len(outcome.sizes) <= 8


@pytest.mark.parametrize("suite", ["many-cores", "slow-pull", "lasting-slowdown"])
def test_awkward_jobs_are_on_time_on_little_cpu(suite):
    got = score(suite, jobs=60, seed=7)
    assert got.on_time >= 0.95
    assert got.mean <= 1.2
    assert got.peak <= 2.35
