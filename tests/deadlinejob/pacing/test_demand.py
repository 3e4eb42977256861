"""The floor that the planner is given for a run that must not be slowed."""

from dataclasses import replace

import pytest

from kubepace.deadlinejob.pacing.demand import demand_of, latest_start
from kubepace.deadlinejob.pacing.model import Goal, History, PastRun, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy


def goal(seconds, *, had_spare_cores=True, **history):
    """A program that asks for 8 cores, and has used 2 of them for 1,000 s."""
    used = {"cpu_seconds": 2000, "most_cores": 2, "wall_seconds": 1000, "wait_seconds": 0}
    runs = (PastRun(had_spare_cores=had_spare_cores, **used),) * 5
    sizes = {"min_cpu": 0.1, "max_cpu": 8, "original_cpu": 8}
    return Goal(start=0, deadline=seconds, history=History(runs, **history), **sizes)


def demand(of, **more):
    return demand_of(of, PredictivePolicy().decide(Snapshot(goal=of), 0), 8, 0, **more)


def test_a_run_with_no_time_for_its_reserve_keeps_only_what_it_can_use():
    found = demand(goal(2000))
    assert (found.floor, found.use, found.desired) == (2.1, 2, 8)
    assert found.seconds == pytest.approx(1000, rel=0.05)


def test_it_keeps_all_if_it_is_tight_or_capped_or_may_use_more():
    assert demand(goal(1200)).floor == 8
    assert demand(goal(2000), is_capped=True).floor == 8
    assert demand(goal(2000, had_spare_cores=False)).floor == 8


def test_a_busy_node_may_give_it_what_its_own_pacing_asks_for_beyond_its_written_request():
    written = replace(goal(1500), original_cpu=0.5)
    assert demand(written).most == 8
    assert demand(written, is_capped=True).use == 8


def test_a_job_that_pacing_made_late_is_not_held_the_next_time():
    assert latest_start(goal(9000), 0, 0) == pytest.approx(9000 - 2400, abs=150)
    assert latest_start(goal(9000, was_late_after_shrink=True), 0, 0) == 0
