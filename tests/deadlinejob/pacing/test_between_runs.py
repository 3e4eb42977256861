from dataclasses import replace

import pytest

from kubepace.deadlinejob.pacing.model import BetweenRuns, Goal, Snapshot, Timing
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

GOAL = Goal(start=0, deadline=1000, min_cpu=0.1, max_cpu=2, run_gap=0)
both_policies = pytest.mark.parametrize(
    "policy", [PredictivePolicy(), StepPolicy()], ids=["Predictive", "Step"]
)


def decide(policy, now, timings=(), *, allocated=None, original=1.0, declared=100, **goal):
    runs = BetweenRuns(
        window_start=0,
        original_cpu=original,
        declared_seconds=declared,
        timings=tuple(Timing(*each) for each in timings),
    )
    return policy.decide(
        Snapshot(goal=replace(GOAL, resizing=runs, **goal), allocated=allocated), now
    )


@both_policies
@pytest.mark.parametrize(
    ("declared", "measured", "reason"), [(10, 300, "Behind"), (900, 30, "Ahead")]
)
def test_measured_times_overrule_the_declared_one(policy, declared, measured, reason):
    plan = decide(policy, 300, [(1, measured)], declared=declared, later_runs=2)
    assert plan.reason == reason
    assert plan.forecast.seconds_left(1) == pytest.approx(3 * measured)


@both_policies
def test_the_prediction_follows_the_cores(policy):
    forecast = decide(policy, 400, [(0.5, 200), (1, 100)]).forecast
    assert forecast.seconds_left(2) == pytest.approx(50)


def test_a_fixed_part_is_learnt():
    timings = [(cpu, 60 + 40 / cpu) for cpu in (0.25, 2, 0.5, 1, 2, 0.25)]
    forecast = decide(PredictivePolicy(), 800, timings).forecast
    assert forecast.seconds_left(2) == pytest.approx(80, rel=0.1)
    assert forecast.seconds_left(0.25) == pytest.approx(220, rel=0.1)


def test_raising_stops_where_runs_get_no_faster():
    plan = decide(PredictivePolicy(), 700, [(0.25, 400), (0.5, 200), (1, 200)], later_runs=1)
    assert (plan.desired, plan.reason) == (1, "CannotUseMore")
    assert plan.forecast.usable_cpu == pytest.approx(0.5, rel=0.1)


def test_an_untried_cut_is_on_time_even_if_it_costs_in_full():
    plan = decide(PredictivePolicy(), 200, [(2, 100), (1, 100)], later_runs=3)
    assert 4 * 100 / 800 < plan.desired < 1


def test_a_first_guess_three_times_too_low_can_be_made_up():
    desired = decide(PredictivePolicy(), 0, later_runs=3).desired
    assert desired < 2
    assert 300 / desired + 3 * 300 / 2 <= 1000


def test_the_last_run_keeps_more_in_hand():
    early, last = (
        decide(PredictivePolicy(), 900 - n * 100, [(2, 50)], later_runs=n) for n in (8, 0)
    )
    assert 1 < early.desired < last.desired


@pytest.mark.parametrize(("estimate", "desired"), [(None, 2), (100, 0.3)])
def test_without_a_declared_time_the_estimate_or_the_maximum_serves(estimate, desired):
    plan = decide(PredictivePolicy(), 0, declared=None, estimate=estimate)
    assert plan.desired == pytest.approx(desired, abs=0.002)


@both_policies
@pytest.mark.parametrize("now", [150, 400, 1500])
def test_a_live_run_keeps_its_size_and_no_cpu_shortens_it(policy, now):
    plan = decide(policy, now, [(3, 100)], allocated=3, start=100)
    assert plan.desired == 3
    assert plan.forecast.seconds_left(0.1) == plan.forecast.seconds_left(2) > 0


def test_an_overrun_lengthens_the_later_runs():
    usual, overdue = (
        decide(PredictivePolicy(), now, allocated=1, later_runs=2) for now in (50, 300)
    )
    assert usual.forecast.work_left == 200
    assert overdue.forecast.work_left > 600


@pytest.mark.parametrize(("tolerance", "desired"), [(0, 1.6), (0.2, 1.6), (0.6, 1.6), (0.7, 2)])
def test_a_larger_tolerance_shrinks_later(tolerance, desired):
    assert decide(StepPolicy(tolerance=tolerance), 200, [(2, 200)], later_runs=1).desired == desired


@pytest.mark.parametrize(("seconds", "desired"), [(440, 1), (460, 1.4)])
def test_step_grows_beyond_95_percent_of_the_window(seconds, desired):
    assert decide(StepPolicy(), 500, [(1, seconds)]).desired == desired


def test_step_starts_at_the_original_size():
    assert decide(StepPolicy(), 0, original=0.5, declared=5000).desired == 0.5


def test_no_step_down_calls_for_a_step_up():
    assert decide(StepPolicy(), 200, [(0.5, 200)], later_runs=1).desired == 0.5


@pytest.mark.parametrize(("cpu", "desired"), [(0.1, 0.5), (0.9, 1.3), (1.3, 1.7), (1.7, 2)])
def test_steps_do_not_drift(cpu, desired):
    assert decide(StepPolicy(), 600, [(cpu, 600)]).desired == desired


@both_policies
@pytest.mark.parametrize("now", [900, 1100])
def test_a_late_job_above_the_maximum_is_not_cut(policy, now):
    assert decide(policy, now, [(3, 200)]).desired == 3


@both_policies
def test_a_job_on_time_is_brought_within_the_maximum(policy):
    assert decide(policy, 200, [(3, 200)]).desired <= 2


@both_policies
def test_runs_timed_at_zero_are_planned_for(policy):
    assert decide(policy, 10, [(0.5, 0), (0.2, 0)], original=0, declared=0).desired == 0.1
