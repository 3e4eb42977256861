"""What a run keeps in hand by default: time for its waits, for a retry, and for a kill timer."""

from dataclasses import replace

import pytest

from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing.model import (
    Goal,
    History,
    KillTimer,
    PacingState,
    PastRun,
    Snapshot,
)
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

GOAL = Goal(start=0, deadline=8000, min_cpu=0.01, max_cpu=1, original_cpu=1)


def earlier(work=1000, wait=0.0, at=1.0, cores=1):
    times = {"wall_seconds": work / cores + wait, "wait_seconds": wait, "waits": ((at, 1.0),)}
    return History((PastRun(cpu_seconds=work, **times),) * 5)


def first_plan(policy=None, **terms):
    return (policy or PredictivePolicy()).decide(Snapshot(goal=replace(GOAL, **terms)), 0)


def follow(goal, use, until, stalled=None, allocated=None):
    """Pace a program that uses `use(time, allocated)` cores, and return the last plan."""
    state, used, allocated = PacingState(), 0.0, allocated or goal.max_cpu
    for now in range(0, until + 1, 15):
        usage = Usage(now, used, stalled and stalled * now) if now else None
        snapshot = Snapshot(goal=goal, allocated=allocated, started_at=0, usage=usage, state=state)
        plan = PredictivePolicy().decide(snapshot, now)
        state, allocated = plan.state, plan.desired
        used += 15 * use(now, allocated)
    return plan


@pytest.mark.parametrize("reserve", [1, 2, 3.5])
def test_the_reserve_fits_after_the_run(reserve):
    plan = first_plan(history=earlier(), reserve=reserve)
    assert 1000 / plan.floor + reserve * 1000 <= 8000
    assert plan.desired < 0.2 * (1 + reserve)


def test_no_reserve_is_just_in_time():
    assert first_plan(history=earlier(), reserve=0).desired < 1.4 * 1000 / 8000


def test_the_reserve_and_the_padding_for_uncertainty_do_not_add_up():
    unsure = {"estimate": 1000, "uncertainty": 1.0, "deadline": 20_000}
    padded, sure = first_plan(**unsure, reserve=0), first_plan(**unsure | {"uncertainty": 0.1})
    assert first_plan(**unsure).desired == pytest.approx(
        max(padded.desired, sure.desired), rel=0.05
    )


def test_the_reserve_is_counted_at_the_cores_that_the_program_can_use():
    terms = {"max_cpu": 8, "original_cpu": 8, "deadline": 1900}
    assert first_plan(history=earlier(cores=8), **terms).desired < 2
    assert first_plan(history=earlier(cores=1), **terms).floor >= 1


@pytest.mark.parametrize("reserve", [0, 1])
def test_a_closing_wait_is_planned_apart_from_the_work(reserve):
    plan = first_plan(history=earlier(6, wait=80), deadline=400, reserve=reserve)
    assert 6 / plan.desired + 80 + reserve * 86 <= 400
    assert plan.desired < 0.2


def test_records_with_no_wall_time_are_not_taken_for_runs_that_never_wait():
    untimed = History((PastRun(cpu_seconds=60),) * 5)
    plan = first_plan(history=untimed, deadline=400, reserve=0)
    assert 60 / plan.desired + 4 * 60 <= 400


def test_a_run_is_not_shrunk_after_a_miss_that_pacing_caused():
    plan = first_plan(history=replace(earlier(), was_late_after_shrink=True))
    assert (plan.desired, plan.reason) == (1, "LateLastTime")


def test_with_no_room_for_the_reserve_only_idle_cpu_is_given_up():
    goal = replace(GOAL, max_cpu=4, original_cpu=4, deadline=1500, history=earlier())
    plan = follow(goal, lambda now, allocated: min(allocated, 1), until=300)
    assert 1.2 <= plan.desired <= 2


def test_an_opening_wait_is_not_taken_for_idle_cpu():
    goal = replace(GOAL, max_cpu=4, original_cpu=4, deadline=600, estimate=1000)
    assert follow(goal, lambda now, allocated: 0.01, until=120).desired == 4


@pytest.mark.parametrize("policy", [PredictivePolicy(), StepPolicy()])
def test_a_kill_timer_is_kept_far_off_whatever_the_reserve(policy):
    timer = KillTimer(name="activeDeadlineSeconds", since=0, at=8000)
    terms = {"history": earlier(), "estimate": 1000, "deadline": 80_000, "reserve": 0}
    plan = first_plan(policy, timer=timer, **terms)
    assert 1000 / plan.desired + 1000 <= 8000 / 2
    assert "activeDeadlineSeconds" in plan.message


@pytest.mark.parametrize(("use", "least", "most"), [(0.2, 0.5, 0.5), (1.0, 1.2, 1.8), (9, 4, 4)])
def test_unknown_work_follows_its_use_within_a_minute(use, least, most):
    goal = replace(GOAL, max_cpu=4, original_cpu=0.5)
    assert (
        least <= follow(goal, lambda now, allocated: min(use, allocated), until=60).desired <= most
    )


def test_unknown_work_is_raised_again_when_it_fills_its_request():
    goal = replace(GOAL, max_cpu=4, original_cpu=0.5)
    plan = follow(goal, lambda now, allocated: 0.2 if now < 90 else allocated, until=150)
    assert plan.desired == 4


def test_pressure_tells_a_run_that_is_held_back_from_one_that_waits():
    goal = replace(GOAL, original_cpu=1, estimate=10_000, deadline=600)
    waiting, stalled = (
        follow(goal, lambda now, allocated: 0.2, until=150, stalled=share).state.activity
        for share in (1e-9, 0.8)
    )
    assert waiting.seconds_waited == pytest.approx(0.8 * 150, abs=1)
    assert (stalled.seconds_waited, stalled.is_saturated) == (0, True)


def test_short_waits_between_the_work_do_not_count_twice():
    in_turn = replace(earlier(500, wait=500).runs[0], most_cores=0.5, had_spare_cores=True)
    forecast = first_plan(history=History((in_turn,) * 5)).forecast
    assert forecast.seconds_left(1) == pytest.approx(1000, rel=0.05)


def test_a_program_that_has_lost_its_threads_is_not_counted_on_to_catch_up():
    serial = replace(earlier().runs[0], most_cores=1, had_spare_cores=True)
    history = History((*earlier(cores=8).runs, *[serial] * 3))
    assert first_plan(history=history, max_cpu=8).forecast.full_speed == 1
