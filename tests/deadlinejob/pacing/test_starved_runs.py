"""A run that its node keeps from the CPU is not mistaken for a program that cannot use more."""

from dataclasses import replace

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy

GOAL = Goal(start=0, deadline=3000, min_cpu=0.1, max_cpu=1, estimate=1000, reserve=0)


def plans(goal, allocated, use, stalled_share):
    """Pace a run that gets the same cores whatever it requests."""
    state = PacingState()
    for now in range(15, 600, 15):
        snapshot = Snapshot(
            goal=goal,
            allocated=allocated,
            started_at=0,
            usage=Usage(now, use * now, stalled_share * now),
            progress=Progress(now, use * now / goal.estimate),
            state=state,
        )
        plan = PredictivePolicy().decide(snapshot, now)
        state, allocated = plan.state, plan.desired
        yield plan


@pytest.mark.parametrize(("stalled_share", "is_blamed"), [(0.001, True), (0.75, False)])
def test_a_raise_that_does_not_help_shows_a_ceiling_only_without_pressure(stalled_share, is_blamed):
    seen = list(plans(GOAL, 0.4, 0.25, stalled_share))
    assert any(plan.reason == "CannotUseMore" for plan in seen) == is_blamed
    assert any(plan.forecast.usable_cpu for plan in seen) == is_blamed


@pytest.mark.parametrize(("stalled_share", "is_shrunk"), [(0.001, True), (0.5, False)])
def test_low_use_at_the_maximum_is_idleness_only_without_pressure(stalled_share, is_shrunk):
    seen = plans(replace(GOAL, deadline=2700), 1.0, 0.5, stalled_share)
    assert any(plan.reason == "CannotUseMore" for plan in seen) == is_shrunk


def test_one_thread_has_a_ceiling_on_a_busy_node_too():
    goal = replace(GOAL, max_cpu=8, estimate=4000)
    seen = list(plans(goal, 1.5, 0.8, stalled_share=0.2))
    assert any(plan.reason == "CannotUseMore" for plan in seen)
    assert seen[-1].desired < goal.max_cpu


@pytest.mark.parametrize("missing_at", [15, 45])
def test_one_sample_without_pressure_does_not_shrink_a_starved_run(missing_at):
    goal = replace(GOAL, estimate=None, max_cpu=0.45, original_cpu=0.1)
    state = PacingState()
    for now in range(15, 91, 15):
        # Until its first sample it has all that it requests, and then a tenth of a core.
        stalled = None if now == missing_at else 0.55 * 15 + 0.9 * (now - 15)
        usage = Usage(now, 0.45 * 15 + 0.1 * (now - 15), stalled)
        snapshot = Snapshot(goal=goal, allocated=0.45, started_at=0, usage=usage, state=state)
        plan = PredictivePolicy().decide(snapshot, now)
        state = plan.state
        assert plan.desired == 0.45, now
