"""What the work of earlier jobs makes a policy expect."""

import random
from dataclasses import replace

import pytest

from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing import history_estimate
from kubepace.deadlinejob.pacing.estimate import expected_work, outlier_work
from kubepace.deadlinejob.pacing.model import (
    BetweenRuns,
    ByRestart,
    Goal,
    History,
    PastRun,
    Snapshot,
)
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

STEADY = [1000, 1020, 980, 1010, 990]


def goal_after(works, sizes=None, size=None, **terms):
    pairs = zip(works, sizes or [None] * len(works), strict=True)
    history = History(
        tuple(
            PastRun(cpu_seconds=work, size=hint, wall_seconds=work / 16, wait_seconds=0)
            for work, hint in pairs
        ),
        size,
    )
    return Goal(
        start=0, deadline=1000, min_cpu=0.1, max_cpu=16, history=history, reserve=0, **terms
    )


def expected(*args, **terms):
    return expected_work(goal_after(*args, **terms))


def first_plan(*args, **terms):
    return PredictivePolicy().decide(Snapshot(goal=goal_after(*args, **terms)), 0)


def series(growth, count):
    return [1000 * growth**index for index in range(count)]


@pytest.mark.parametrize("works", [[], [0]])
def test_the_first_job_goes_at_the_maximum(works):
    plan = first_plan(works)
    assert (plan.reason, plan.desired) == ("WorkUnknown", 16)


def test_one_run_is_enough_to_pace_the_next():
    plan = first_plan([1000])
    assert 1.0 < plan.desired < 1.4
    assert plan.message.endswith("(learnt from 1 earlier run)")


@pytest.mark.parametrize(
    ("growth", "count", "words"),
    [(1.08, 5, "growing 8%"), (1.15, 8, "growing 15%"), (0.9, 10, "shrinking 10%")],
)
def test_a_trend_is_followed_and_named(growth, count, words):
    *earlier, coming = series(growth, count + 1)
    assert expected(earlier).median == pytest.approx(coming, rel=0.02)
    assert f"{count} earlier runs, {words} a run" in first_plan(earlier).message


def test_steady_runs_show_no_trend():
    assert expected(STEADY).median == pytest.approx(1000, rel=0.01)
    assert first_plan(STEADY).message.endswith("(learnt from 5 earlier runs)")


def test_growth_that_begins_late_is_noticed():
    *earlier, coming = [1000] * 15 + series(1.08, 5)
    assert expected(earlier).median == pytest.approx(coming, rel=0.04)


def test_few_or_scattered_runs_widen_the_uncertainty():
    one, two, five = (expected(STEADY[:count]).spread for count in (1, 2, 5))
    assert one > two > five
    assert expected([1000, 1250, 800, 1100, 900]).spread > 3 * five


@pytest.mark.parametrize("odd", [10, 500, 2000, 90_000])
@pytest.mark.parametrize("place", range(6))
def test_one_odd_run_does_not_move_the_estimate(odd, place):
    work = expected([*STEADY[:place], odd, *STEADY[place:]])
    assert work.median == pytest.approx(1000, rel=0.06)
    assert work.spread < 0.11


@pytest.mark.parametrize("factor", [0.2, 0.6, 1.5, 5])
def test_two_runs_confirm_a_jump(factor):
    goal = goal_after([*STEADY, 1010 * factor, 990 * factor])
    assert expected_work(goal).median == pytest.approx(1000 * factor, rel=0.04)
    assert (outlier_work(goal) is None) == (factor > 1)


@pytest.mark.parametrize("light", [100, 2])
@pytest.mark.parametrize("days", range(2, 6))
def test_after_a_drop_room_is_kept_for_the_earlier_level(light, days):
    goal = goal_after([*STEADY, *[light] * days])
    assert outlier_work(goal).median == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    "resizing", [ByRestart(30, True), BetweenRuns(window_start=0, original_cpu=1)]
)
def test_where_a_raise_is_not_free_the_earlier_level_is_planned_for(resizing):
    plan = first_plan([*STEADY, 100, 100], resizing=resizing)
    assert plan.forecast.run_work == pytest.approx(1000, rel=0.05)


def test_a_drop_that_lasts_is_trusted():
    assert outlier_work(goal_after([*STEADY, *[100] * 6])) is None


def test_a_job_that_began_just_before_a_weekend_keeps_room_for_its_first_run():
    assert outlier_work(goal_after([1000, 100, 100])).median == pytest.approx(1000, rel=0.15)


@pytest.mark.parametrize("odd", [0.02, 0.3, 2, 10])
@pytest.mark.parametrize("count", range(3, 7))
def test_one_odd_run_does_not_spoil_a_young_history(odd, count):
    for place in range(count):
        works = [*STEADY, 1000][:count]
        works[place] *= odd
        assert expected(works).median == pytest.approx(1000, rel=0.12)
        assert expected(works).spread < 0.25


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_unlike_runs_the_larger_gets_room_unless_the_smaller_was_empty(order):
    goal = goal_after([1000, 10_000][::order])
    assert outlier_work(goal).median == pytest.approx(10_000, rel=0.1)
    for work in (expected_work(goal), expected([1000, 20][::order])):
        assert work.median == pytest.approx(1000, rel=0.1)
        assert work.spread < 0.35


@pytest.mark.parametrize(("count", "last"), [(19, 1250), (19, 1120), (5, 1250)])
def test_one_run_is_no_trend(count, last):
    works = [*[1000] * count, last]
    assert expected(works).median == pytest.approx(1000, rel=0.03)
    assert "growing" not in first_plan(works).message


@pytest.mark.parametrize(("size", "work"), [(10, 1000), (0, 40)])
def test_empty_inputs_tell_only_of_empty_inputs(size, work):
    goal = goal_after([*STEADY, 40, 40], [10] * 5 + [0, 0], size)
    assert expected_work(goal).median == pytest.approx(work, rel=0.1)
    assert outlier_work(goal) is None


def test_the_first_empty_input_is_light_and_the_first_real_one_unknown():
    assert expected([1000, 500, 2000], [10, 5, 20], 0).median < 100
    assert first_plan([40, 40], [0, 0], 10).reason == "WorkUnknown"


def test_a_trend_outlasts_a_jump():
    works = series(1.1, 9)
    *earlier, coming = works[:6] + [3 * work for work in works[6:]]
    assert expected(earlier).median == pytest.approx(coming, rel=0.03)


def test_a_large_last_run_gets_room_but_not_its_cores():
    plan = first_plan([*STEADY, 5000])
    assert 1.3 * first_plan(STEADY).desired < plan.desired < 3
    assert "with room for a larger one" in plan.message
    assert outlier_work(goal_after([*STEADY, 5000, 1000])) is None


def test_past_the_usual_work_a_run_is_paced_as_the_larger_kind():
    seen = Snapshot(goal=goal_after([*STEADY, 5000]), allocated=2.5, usage=Usage(520, 1300))
    plan = PredictivePolicy().decide(seen, 520)
    assert plan.reason == "Behind"
    assert plan.forecast.run_work == pytest.approx(5000, rel=0.05)


def test_a_large_run_that_recurs_always_gets_room():
    week = [4000, *STEADY, 1000]
    assert outlier_work(goal_after(week * 2)).median == pytest.approx(4000, rel=0.05)


@pytest.mark.parametrize("fixed", [0, 200, 600])
@pytest.mark.parametrize("size", [7, 30])
def test_the_hint_scales_what_is_not_fixed(fixed, size):
    sizes = [10, 5, 20, 8, 15, 12]
    works = [fixed + 80 * each for each in sizes]
    assert expected(works, sizes, size).median == pytest.approx(fixed + 80 * size, rel=0.07)
    assert "scaled by size" in first_plan(works, sizes, size).message


def test_a_hint_scales_a_single_run():
    assert 2400 < expected([1000], [10], 30).median < 3200


def test_growth_that_the_hint_explains_is_not_counted_twice():
    sizes = series(1.1, 7)
    assert expected(sizes[:-1], sizes[:-1], sizes[-1]).median == pytest.approx(sizes[-1], rel=0.03)


def test_a_hint_far_from_those_seen_is_less_sure():
    sizes = [10, 5, 20, 8, 15]
    near, far = (expected([100 * each for each in sizes], sizes, size) for size in (12, 2000))
    assert far.median == pytest.approx(200_000, rel=0.1)
    assert far.spread > 5 * near.spread


def test_a_hint_that_says_nothing_is_ignored():
    sizes = [10, 3, 40, 8, 25]
    assert expected(STEADY, sizes, 35).median == pytest.approx(1000, rel=0.05)
    assert "scaled" not in first_plan(STEADY, sizes, 35).message


def test_hints_count_only_where_both_sides_have_one():
    assert expected(STEADY, size=99) == expected(STEADY, [1, 2, 3, 4, 5]) == expected(STEADY)
    mixed = expected([500, 7000, 2000, 90, 1000], [5, None, 20, None, 10], 15)
    assert mixed.median == pytest.approx(1500, rel=0.08)


def test_an_estimate_counts_until_runs_contradict_it():
    assert expected([1000], estimate=900, uncertainty=0.05).median < 0.98 * expected([1000]).median
    assert expected(STEADY, estimate=100).median == pytest.approx(1000, rel=0.02)


def test_a_jobs_own_runs_overrule_earlier_jobs():
    assert expected(STEADY, past_runs=(3000,)).median == pytest.approx(3000, rel=0.02)
    assert 1000 < expected(STEADY, past_runs=(1040,)).median < 1040


@pytest.mark.parametrize("policy", [PredictivePolicy(), StepPolicy()])
@pytest.mark.parametrize(
    "resizing", [None, ByRestart(30, True), BetweenRuns(window_start=0, original_cpu=1)]
)
def test_every_policy_expects_the_learnt_work(policy, resizing):
    goal = goal_after(STEADY, estimate=100)
    goal = replace(goal, resizing=resizing or goal.resizing)
    assert policy.decide(Snapshot(goal=goal), 0).forecast.run_work == pytest.approx(1000, rel=0.02)


def test_a_history_is_fitted_once_however_often_it_is_rebuilt(monkeypatch):
    fits, fit_levels = [], history_estimate._fit_levels
    monkeypatch.setattr(
        history_estimate, "_fit_levels", lambda *args: fits.append(args) or fit_levels(*args)
    )
    rng = random.Random(1)
    histories = [[rng.uniform(900, 1100)] for _ in range(10_000)]
    for works in histories * 2:
        expected(works)
    assert len(fits) == len(histories)
