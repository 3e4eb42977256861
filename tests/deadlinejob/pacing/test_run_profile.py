"""What earlier jobs tell of a program's start, its cores and its progress."""

from dataclasses import replace

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy

ONE_THREAD = {"most_cores": 1.0, "had_spare_cores": True}
# Nine tenths of the progress take the first half of the work.
FRONT_LOADED = {"curve": ((0.9, 0.5),)}


def decide(*notes, now=0, allocated=None, used=None, fraction=None, state=None, work=700):
    runs = (PastRun(**{"cpu_seconds": work, "wait_seconds": 0} | note) for note in notes)
    timed = (replace(each, wall_seconds=each.cpu_seconds / (each.most_cores or 8)) for each in runs)
    history = History(tuple(timed))
    snapshot = Snapshot(
        goal=Goal(start=0, deadline=1000, min_cpu=0.1, max_cpu=8, history=history, reserve=0),
        allocated=allocated,
        usage=None if used is None else Usage(now, used),
        progress=None if fraction is None else Progress(now, fraction),
        state=state or PacingState(),
    )
    return PredictivePolicy().decide(snapshot, now)


def test_a_slow_start_makes_the_first_size_larger():
    assert decide({"start_seconds": 400}).desired > 1.6 * decide({}).desired


def test_one_cold_pull_is_not_expected_again():
    assert decide({"start_seconds": 400}, {"start_seconds": 5}).desired == decide({}, {}).desired


def test_a_late_raise_that_could_not_be_used_is_not_counted_on():
    scattered = [{"cpu_seconds": work} for work in (435, 575, 500)]
    single_threaded = decide(*(ONE_THREAD | each for each in scattered))
    assert 1.1 * decide(*scattered).desired < single_threaded.desired <= 1.1
    assert decide(ONE_THREAD).forecast.seconds_left(8) > 700


@pytest.mark.parametrize(
    "notes", [[{"most_cores": 1.0}], [ONE_THREAD, {"most_cores": 3.0}]], ids=["full", "outgrown"]
)
def test_use_is_a_limit_only_beside_idle_cores_and_until_it_is_exceeded(notes):
    assert decide(*notes).forecast.usable_cpu is None


@pytest.mark.parametrize(("work", "idle_runs"), [(2, 1), (2, 4), (700, 1)])
@pytest.mark.parametrize(("spare", "usable"), [(False, None), (True, 2)])
def test_idle_runs_set_no_limit(work, idle_runs, spare, usable):
    busy = {"most_cores": 2, "had_spare_cores": spare}
    idle = {"cpu_seconds": work, "most_cores": 0.02, "had_spare_cores": True}
    assert decide(*[busy] * 8, *[idle] * idle_runs).forecast.usable_cpu == usable


def test_a_new_limit_is_believed_after_three_runs():
    assert decide({"most_cores": 3.0}, *[ONE_THREAD] * 3).forecast.usable_cpu == 1


def test_a_limit_of_earlier_jobs_does_not_cap_this_one():
    first = decide(ONE_THREAD, work=3000, now=20, allocated=3.6, used=60)
    later = decide(ONE_THREAD, work=3000, now=40, allocated=3.6, used=132, state=first.state)
    assert decide(ONE_THREAD, work=3000).desired > 3
    assert later.forecast.usable_cpu is None


def test_idle_cores_are_not_a_slowdown_as_well():
    first = decide(ONE_THREAD, now=20, allocated=2, used=20)
    forecast = decide(ONE_THREAD, now=40, allocated=2, used=40, state=first.state).forecast
    assert forecast.seconds_left(2) == pytest.approx(forecast.work_left)


@pytest.mark.parametrize(("used", "whole"), [(350, 700), (700, 1400)])
def test_the_curve_turns_progress_into_work(used, whole):
    seen = {"now": 400, "allocated": 2, "used": used, "fraction": 0.9}
    assert decide(FRONT_LOADED, **seen).forecast.run_work == pytest.approx(whole, rel=0.1)
    assert decide({}, **seen).forecast.run_work < 0.6 * whole


def test_work_after_the_last_report_is_expected():
    plan = decide({"curve": ((1.0, 0.6),)}, now=400, allocated=1, used=420, fraction=1.0)
    assert plan.forecast.work_left == pytest.approx(280, rel=0.15)


def test_one_odd_curve_is_outvoted():
    seen = {"now": 400, "allocated": 1, "used": 350, "fraction": 0.9}
    plan = decide(FRONT_LOADED, FRONT_LOADED, {"curve": ((0.1, 0.9),)}, **seen)
    assert plan.forecast.run_work == pytest.approx(700, rel=0.05)
