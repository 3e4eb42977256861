from dataclasses import replace

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import ByRestart, Goal, PacingState, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

GOAL = Goal(start=0, deadline=1000, min_cpu=0.1, max_cpu=2, estimate=500, sample_period=30)
both_policies = pytest.mark.parametrize(
    "policy", [PredictivePolicy(), StepPolicy()], ids=["Predictive", "Step"]
)


def decide(policy, now, allocated, used=None, fraction=None, *, keeps=True, state=None, **goal):
    seen = Snapshot(
        goal=replace(GOAL, resizing=ByRestart(45, keeps), **goal),
        allocated=allocated,
        usage=None if used is None else Usage(now, used),
        progress=None if fraction is None else Progress(now, fraction),
        state=state or PacingState(),
    )
    return policy.decide(seen, now)


def test_a_raise_is_on_time_with_its_restart_counted():
    plan = decide(PredictivePolicy(), 500, 0.3, 150, 0.3)
    expected = plan.forecast
    assert expected.seconds_left(plan.desired) == pytest.approx(45 + 350 / plan.desired, rel=0.02)
    assert expected.seconds_left(plan.desired) < 450
    assert expected.seconds_left(0.3) == pytest.approx(350 / 0.3, rel=0.02)


def test_no_raise_that_would_end_later():
    plan = decide(PredictivePolicy(), 990, 0.5, 485, 0.97)
    assert (plan.desired, plan.reason) == (0.5, "RestartTooCostly")
    assert plan.forecast.seconds_left(2) == plan.forecast.seconds_left(0.5)


@pytest.mark.parametrize(("fraction", "shrinks"), [(0.02, False), (0.3, True), (0.9, False)])
def test_a_shrink_needs_evidence_and_a_clear_saving(fraction, shrinks):
    plan = decide(PredictivePolicy(), 250 * fraction, 2, 500 * fraction, fraction)
    assert (plan.desired < 2) == shrinks
    assert plan.forecast.seconds_left(plan.desired) + 45 < 1000 - 250 * fraction


def test_a_resize_is_followed_by_a_cooldown():
    state = decide(PredictivePolicy(), 100, 1, 100, 0.2).state
    state = decide(PredictivePolicy(), 101, 2, 100, 0.2, state=state).state
    assert decide(PredictivePolicy(), 160, 2, 128, 0.256, state=state, deadline=5000).desired == 2
    assert decide(PredictivePolicy(), 240, 2, 288, 0.576, state=state, deadline=5000).desired < 1


@both_policies
@pytest.mark.parametrize("pause", [45, 120])
def test_the_pause_of_a_restart_is_no_slowdown_or_ceiling(policy, pause):
    state = None
    for now in range(30, 480, 30):
        used = 0.5 * min(now, 120) + max(now - 120 - pause, 0)
        plan = decide(policy, now, 0.5 if now < 120 else 1, used, state=state)
        state = plan.state
        assert (plan.forecast.cpu_efficiency, plan.forecast.usable_cpu) == (1, None)


@both_policies
@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize("now", [0, 200, 400])
def test_missing_metrics_are_not_read_as_no_work(policy, keeps, now):
    allocated = decide(policy, 0, None, keeps=keeps).desired
    assert decide(policy, now, allocated, keeps=keeps).desired == allocated


@both_policies
@pytest.mark.parametrize("estimate", [0, None])
def test_nothing_owed_divides_nothing(policy, estimate):
    assert decide(policy, 200, 1, 0, estimate=estimate).reason == "WorkUnknown"


@both_policies
@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize("now", [500, 1200])
def test_a_late_app_above_the_maximum_is_not_cut(policy, keeps, now):
    plan = decide(policy, now, 3, 3 * now, now / 2000, keeps=keeps, estimate=6000)
    assert plan.desired == 3
    assert plan.forecast.seconds_left(2) == plan.forecast.seconds_left(3)


@both_policies
def test_an_app_on_time_is_brought_within_the_maximum(policy):
    assert decide(policy, 130, 3, 390, 0.78).desired <= 2


@both_policies
@pytest.mark.parametrize("keeps", [True, False])
def test_an_app_taken_over_at_a_millicore_is_raised(policy, keeps):
    assert decide(policy, 130, 0.001, 0.13, keeps=keeps).desired > 0.4


@both_policies
def test_an_app_that_would_lose_its_work_starts_cautiously(policy):
    assert decide(policy, 0, None, keeps=False).desired > 2 * 500 / 1000


@both_policies
@pytest.mark.parametrize(
    ("now", "allocated", "restarts"),
    [(130, 2, False), (200, 0.6, False), (130, 0.2, True), (1050, 0.45, False), (1050, 0.1, True)],
)
def test_work_is_lost_only_when_late_and_starting_again_is_sooner(policy, now, allocated, restarts):
    plan = decide(policy, now, allocated, now * allocated, now * allocated / 500, keeps=False)
    assert plan.desired > allocated if restarts else plan.desired == allocated
    seconds = 45 + 500 / plan.desired if restarts else 500 / allocated - now
    assert plan.forecast.seconds_left(plan.desired) == pytest.approx(seconds, rel=0.05)


@both_policies
def test_an_app_that_cpus_does_not_cap_is_not_restarted_for_nothing(policy):
    state = decide(policy, 100, 0.1, 100, 0.2, keeps=False).state
    assert decide(policy, 130, 0.1, 130, 0.26, keeps=False, state=state).desired == 0.1


def test_work_is_not_put_at_stake_before_the_first_sample_is_due():
    assert decide(PredictivePolicy(), 10, 0.1, keeps=False).desired == 0.1
    assert decide(PredictivePolicy(), 100, 0.1, keeps=False).desired > 1
