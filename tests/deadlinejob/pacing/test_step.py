from dataclasses import replace

import pytest

from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Snapshot
from kubepace.deadlinejob.pacing.step import StepPolicy

GOAL = Goal(start=0, deadline=1000, min_cpu=0.1, max_cpu=4, estimate=1000, reserve=0)


def decide(now, allocated, usage=None, state=None, policy=None, **goal):
    seen = Snapshot(
        goal=replace(GOAL, **goal), allocated=allocated, usage=usage, state=state or PacingState()
    )
    return (policy or StepPolicy()).decide(seen, now)


@pytest.mark.parametrize(
    ("used", "desired", "reason"),
    [(470, 1.4, "Behind"), (480, 1, "OnPlan"), (595, 1, "OnPlan"), (605, 0.6, "Ahead")],
)
def test_steps_by_the_ratio_of_used_to_due(used, desired, reason):
    plan = decide(500, 1, Usage(500, used))
    assert (plan.desired, plan.reason) == (desired, reason)
    assert plan.forecast.work_left > 0


def test_size_and_tolerance_can_be_set():
    assert (
        decide(500, 1, Usage(500, 560), policy=StepPolicy(size=0.25, tolerance=0.1)).desired == 0.75
    )


def test_starts_at_the_even_rate():
    assert decide(0, None).desired == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("usage", [None, Usage(100, 10), Usage(100, 900)])
def test_missing_or_stale_metrics_are_not_read_as_a_number(usage):
    plan = decide(500, 1, usage)
    assert (plan.desired, plan.reason) == (1, "NoMetrics")


def test_a_lagging_sample_is_compared_with_what_was_due_at_its_time():
    assert decide(130, 1, Usage(100, 100)).reason == "OnPlan"


def test_nothing_due_is_no_division_by_zero():
    assert decide(0, 1, Usage(0, 0), policy=StepPolicy(period=0)).desired == 1
    assert decide(500, 1, Usage(500, 5), estimate=0).reason == "WorkUnknown"


def test_steps_do_not_drift():
    assert decide(500, 1.3, Usage(500, 0)).desired == 1.7


def test_one_step_per_period():
    first = decide(200, 1, Usage(200, 100))
    waiting = decide(210, 1, Usage(210, 105), first.state)
    granted = decide(319, 1.4, Usage(319, 150), waiting.state)
    second = decide(320, 1.4, Usage(319, 150), granted.state)
    assert [plan.desired for plan in (first, waiting, granted, second)] == [1.4, 1.4, 1.4, 1.8]


def test_a_refused_step_is_not_booked_as_done():
    first = decide(200, 1, Usage(200, 100))
    assert decide(320, 1, Usage(320, 160), first.state).desired == 1.4


def test_a_late_job_is_never_cut():
    assert decide(500, 3, Usage(500, 100)).desired == 3.4
    assert decide(1100, 3, Usage(1100, 3000)).desired == 4


def test_a_job_past_its_estimate_is_not_taken_for_ahead():
    plan = decide(900, 1, Usage(900, 1300))
    assert (plan.desired, plan.reason) == (1.4, "EstimateExceeded")


def test_an_edit_does_not_wait_for_the_period():
    first = decide(200, 1, Usage(200, 200))
    assert decide(201, 1, Usage(200, 200), first.state, deadline=500).desired == 1.4
