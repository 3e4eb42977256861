from dataclasses import replace

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy

GOAL = Goal(start=0, deadline=1000, min_cpu=0.1, max_cpu=8, estimate=1000, reserve=0)


def decide(now, allocated=None, used=None, fraction=None, state=None, age=0, **goal):
    snapshot = Snapshot(
        goal=replace(GOAL, **goal),
        allocated=allocated,
        usage=None if used is None else Usage(now - age, used),
        progress=None if fraction is None else Progress(now - age, fraction),
        state=state or PacingState(),
    )
    return PredictivePolicy().decide(snapshot, now)


@pytest.mark.parametrize(
    ("seen", "reason", "least", "most"),
    [
        ({"now": 0}, "FirstSize", 1.0, 1.3),
        ({"now": 0, "estimate": None}, "WorkUnknown", 8, 8),
        ({"now": 0, "estimate": None, "past_runs": (2000, 2050, 1950)}, "FirstSize", 2.0, 2.5),
        ({"now": 0, "estimate": 100, "later_runs": 9, "run_gap": 50}, "FirstSize", 2.0, 3.0),
        ({"now": 1001, "allocated": 1, "used": 990}, "PastDeadline", 8, 8),
        ({"now": 500, "allocated": 4, "used": 1800}, "EstimateExceeded", 8, 8),
        ({"now": 300, "allocated": 1.3, "used": 390, "fraction": 0.39}, "OnPlan", 1.3, 1.3),
        ({"now": 300, "allocated": 1, "used": 300, "fraction": 0.1}, "Behind", 3.5, 6),
        ({"now": 200, "allocated": 1, "used": 200, "fraction": 0.7}, "Ahead", 0.1, 0.3),
        ({"now": 300, "allocated": 1, "used": 200, "fraction": 0.7, "age": 100}, "NoMetrics", 1, 1),
        ({"now": 500, "allocated": 1.2}, "Behind", 2, 8),
    ],
)
def test_decisions(seen, reason, least, most):
    plan = decide(**seen)
    assert plan.reason == reason
    assert least <= plan.desired <= most


@pytest.mark.parametrize(
    ("estimate", "words"), [(2500.4, "about 2,500 CPU-seconds"), (0.04, "under 1 CPU-second")]
)
def test_the_message_gives_round_figures(estimate, words):
    assert decide(0, estimate=estimate).message.endswith(f"{words} of work to do in 16m40s")


def test_one_odd_run_hardly_moves_the_size():
    usual = decide(0, estimate=None, past_runs=(1000, 1020, 980, 1010, 990)).desired
    odd = decide(0, estimate=None, past_runs=(1000, 1020, 9000, 1010, 990)).desired
    assert odd == pytest.approx(usual, rel=0.08)


def test_few_or_scattered_runs_are_padded_more():
    def size(*runs):
        return decide(0, estimate=None, past_runs=runs).desired

    steady = size(*[1000] * 10)
    assert size(1000) > steady
    assert size(*[900, 1110] * 5) > steady


def test_past_runs_overrule_a_wrong_estimate():
    forecast = decide(0, past_runs=(3000, 3000)).forecast
    assert forecast.run_work == pytest.approx(3000, rel=0.03)


def test_progress_informs_the_later_runs():
    plan = decide(100, allocated=2, used=200, fraction=0.8, estimate=100, later_runs=3)
    assert plan.forecast.work_left == pytest.approx(50 + 3 * 250, rel=0.05)


def test_progress_without_a_cpu_sample_raises():
    first = decide(20, allocated=1.2, fraction=0.01, expects_progress=True)
    second = decide(140, allocated=1.2, fraction=0.05, state=first.state)
    assert first.desired == 1.2
    assert second.desired > 3


def test_an_old_report_is_paired_with_the_cpu_time_of_its_moment():
    seen = Snapshot(goal=GOAL, allocated=1, usage=Usage(590, 590), progress=Progress(500, 0.5))
    assert PredictivePolicy().decide(seen, 600).forecast.run_work == pytest.approx(1000, rel=0.02)


def test_progress_that_loses_trust_is_forgotten():
    misled = decide(100, allocated=1.2, used=120, fraction=0.97)
    plan = decide(115, allocated=1.2, used=138, state=misled.state)
    assert misled.forecast.run_work < 200
    assert plan.forecast.run_work == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize(
    ("edit", "least", "most"),
    [
        ({"deadline": 600}, 2, 8),
        ({"deadline": 1300}, 0.7, 1.0),
        ({"max_cpu": 0.5}, 0.5, 0.5),
        ({"min_cpu": 3}, 3, 3),
    ],
)
def test_an_edit_replans_at_once(edit, least, most):
    seen = {"now": 300, "allocated": 1.3, "used": 390, "fraction": 0.39}
    before = decide(**seen)
    assert before.desired == 1.3
    assert least <= decide(**seen, state=before.state, **edit).desired <= most


def test_a_raise_is_asked_for_until_it_is_granted():
    first = decide(300, allocated=1, used=300, fraction=0.1)
    later = decide(360, allocated=1, used=360, fraction=0.12, state=first.state)
    assert later.desired >= first.desired > 1


def test_idle_cores_at_the_maximum_show_in_the_forecast():
    first = decide(20, allocated=8, used=20, estimate=20_000)
    forecast = decide(35, allocated=8, used=35, estimate=20_000, state=first.state).forecast
    assert forecast.usable_cpu == pytest.approx(1)
    assert forecast.seconds_left(8) == pytest.approx(20_000, rel=0.01)
