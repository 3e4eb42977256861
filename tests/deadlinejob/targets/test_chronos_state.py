"""Counting Chronos's runs from its counters alone."""

import pytest

from kubepace.api.connections import Connection
from kubepace.clients.chronos import ChronosJob
from kubepace.deadlinejob.pacing.model import Timing
from kubepace.deadlinejob.targets.chronos_state import (
    ChronosRunState,
    with_first_observation,
    with_launch,
    with_observation,
)

SERVER = Connection(type="chronos", url="http://127.0.0.1", period=5, timeout=10, retry_delay=60)


def job(successes=0, last=None, activity="idle", **more):
    fields = {"name": "job", "cpus": 0.5, "success_count": successes, "error_count": 0}
    return ChronosJob(**fields | {"last_success": last, "activity": activity} | more)


def follow(*views, start=None, launched_at=None, report=None, count_earlier=False):
    """Each view is a time and a job."""
    start = start or job()
    state = with_observation(
        with_first_observation(ChronosRunState(), start, count_earlier=count_earlier),
        start,
        100,
        SERVER,
        None,
    )
    state = with_launch(state, launched_at, launched_at)
    for at, seen in views:
        state = with_observation(state, seen, at, SERVER, report)
    return state


@pytest.mark.parametrize(("count_earlier", "done"), [(False, 1), (True, 8)])
def test_earlier_runs_count_only_when_asked(count_earlier, done):
    assert follow((105, job(8, 104)), start=job(7, 50), count_earlier=count_earlier).done == done


@pytest.mark.parametrize(
    ("views", "done"),
    [
        ([(105, job(0))], 0),
        ([(105, job(0)), (110, job(1, 108))], 1),
        ([(105, job(1, 104))], 1),
        ([(105, job(8, 104)), (110, job(7, 50)), (115, job(8, 104))], 1),
        ([(105, job(8, 104)), (110, job(7, 50)), (115, job(8, 114))], 2),
        ([(500, job(10, 480))], 3),
    ],
    ids=["reset", "reset, then a run", "both unseen", "old values", "old, then a run", "several"],
)
def test_counters_that_somebody_resets_or_puts_back(views, done):
    assert follow(*views, start=job(7, 50)).done == done


def test_a_run_is_timed_without_its_wait_for_an_offer():
    queued, running = job(activity="queued"), job(activity="running")
    views = (105, queued), (110, queued), (115, running), (150, running), (155, job(1, 152))
    assert follow(*views, launched_at=101).timings == (Timing(0.5, 42),)


def test_the_jobs_own_report_gives_the_exact_time_only_of_its_run():
    views = (105, job(activity="running")), (155, job(1, 152))
    assert follow(*views, launched_at=101, report=(104, 151)).timings == (Timing(0.5, 47),)
    assert follow(*views, launched_at=101, report=(10, 60)).timings == (Timing(0.5, 51),)


def test_a_run_whose_start_was_not_seen_is_counted_but_not_timed():
    state = follow((400, job(activity="running")), (405, job(1, 403)))
    assert (state.done, state.timings) == (1, ())


def test_activity_read_before_a_result_is_not_taken_for_another_run():
    assert follow((105, job(1, 104, "running")), launched_at=101).attempt is None


@pytest.mark.parametrize(("retries", "still_at", "over_at"), [(0, 120, 125), (2, 180, 185)])
def test_a_start_that_came_to_nothing_is_given_up_only_when_no_retry_can_follow(
    retries, still_at, over_at
):
    idle = job(retries=retries)
    assert follow((still_at, idle), launched_at=101).attempt
    assert follow((over_at, idle), launched_at=101).attempt is None
