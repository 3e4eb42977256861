"""Whole jobs on a contended node, through the operator's own decisions."""

import random
from dataclasses import replace

import pytest

from benchmarks.do_no_harm.jobs import ESTIMATE, HISTORY, SUITES, Job
from benchmarks.do_no_harm.node import Trial
from benchmarks.do_no_harm.score import Score, pairs_of
from kubepace.api.deadlinejob.status import Size
from kubepace.api.workhistory import Outcome
from kubepace.deadlinejob.history.policy.learning import prepare_record
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.policy.workload import RunState
from tests.support.histories import record
from tests.support.snapshots import START, Life, run

ETL = Job(work=60, wait=80, threads=1, original=1, cpu_max=1, deadline=900, knows=HISTORY)
CPU_BOUND = replace(ETL, work=120, wait=0)


def series(*jobs, **more):
    """The outcome of each run, which learns from those before it."""
    outcomes, records = [], ()
    for job in jobs:
        outcomes.append(Trial(job, random.Random(1), records=records, **more).run())
        records = (outcomes[-1].record, *records)
    return outcomes


@pytest.mark.parametrize("suite", [name for name in SUITES if not SUITES[name].loses_freed_cpu])
def test_a_job_that_is_on_time_unpaced_is_on_time_paced(suite):
    score = Score.of(list(pairs_of(suite, 10, seed=7)))
    assert (score.late, score.killed) == (0, 0)
    assert score.request <= (0.3 if suite == "eight-times" else 2)


@pytest.mark.parametrize(
    "today", [{"work": 240}, {"fails_at": 0.99}, {"fails_at": 0.99, "timer": 2400}]
)
def test_a_job_that_is_held_for_as_long_as_it_may_be_still_has_its_reserve(today):
    usual = replace(CPU_BOUND, deadline=3000 if "timer" in today else 1200)
    first, held = series(usual, replace(usual, **today), start="Planned")
    assert (first.was_held, held.was_held, held.is_on_time) == (False, True, True)


@pytest.mark.parametrize("position", [0.0, 0.5, 1.0])
def test_a_record_has_the_wall_time_the_waiting_and_its_place(position):
    for outcome in series(*[replace(ETL, wait_at=position)] * 2):
        left = outcome.record
        assert left.wall_seconds == pytest.approx(outcome.seconds, abs=5)
        assert left.wait_seconds == pytest.approx(80, abs=15)
        assert sum(at * share for at, share in left.waits) == pytest.approx(position, abs=0.15)
        assert left.outcome is Outcome.ON_TIME


def test_a_miss_that_shrinking_caused_is_owned_and_the_next_run_is_not_shrunk():
    usual = replace(CPU_BOUND, reserve=0)
    _, late, after = series(usual, replace(usual, work=700), usual)
    assert late.record.outcome is Outcome.LATE_AFTER_SHRINK
    met = late.resource.status.condition("DeadlineMet")
    assert "Holding less CPU than it asked for has cost it" in met.message
    reasons = [each.reason for each in late.resource.status.decisions]
    assert "CpuMaxTooLow" not in reasons
    assert after.mean_request == pytest.approx(1)


def test_a_miss_that_would_have_come_anyway_is_not_blamed_on_pacing():
    _, late = series(CPU_BOUND, replace(CPU_BOUND, work=3000))
    assert late.record.outcome is Outcome.LATE
    assert "Holding less" not in late.resource.status.condition("DeadlineMet").message


def history(*records):
    return {"history_snapshot": HistorySnapshot(records)}


def test_a_spent_reserve_is_reported_long_before_the_deadline():
    life, timed = Life(work={"historyKey": "k"}), record(300, wall_seconds=300, wait_seconds=0)
    life.see(15, run(used=(15, 15)), **history(timed))
    assert life.reason("AtRisk") == "OnTrack"
    for at in range(30, 750, 15):
        life.see(at, run(used=(at, at)), **history(timed))
    assert (life.status.holds("AtRisk"), life.reason("AtRisk")) == (True, "ReserveSpent")


def test_a_job_that_fails_after_a_shrink_leaves_word_of_it():
    life = Life(work={"historyKey": "k"})
    for at in range(15, 200, 15):
        life.see(at, run(0.2, used=(at, 0.2 * at)), **history(), original=Size(cpu=1))
    life.see(
        200, run(0.2, end=200, state=RunState.FAILED), state=RunState.FAILED, ended_at=START + 200
    )
    prepare_record(life.job, life.status, START + 200)
    assert life.status.history.owed_failure.outcome is Outcome.FAILED_AFTER_SHRINK


@pytest.mark.parametrize("replaces", [False, True])
def test_a_run_aims_for_the_next_one_but_is_judged_by_its_own_deadline(replaces):
    next_run = {"at": "2027-01-15T08:01:00Z", "replaces": replaces}
    life = Life(deadline="45m", onMiss="Stop", work={"cpuSeconds": 100}, nextRun=next_run)
    [raised] = life.see(15, run(0.1, used=(15, 1.5)))
    assert raised.cpu == 2
    assert life.see(90, run(2.0, used=(90, 60))) == ()
    life.see(
        130, run(end=130, state=RunState.SUCCEEDED), state=RunState.SUCCEEDED, ended_at=START + 130
    )
    assert life.reason("DeadlineMet") == "OnTime"


def test_a_job_that_is_created_after_its_deadline_does_not_blame_the_maximum():
    life = Life(deadline="2027-01-15T07:59:00Z", work={"cpuSeconds": 100})
    life.see(15, run(2.0, used=(15, 30)))
    assert life.reason("AtRisk") == "StartedLate"


def test_threads_that_work_and_wait_in_turn_are_not_taken_for_idle_cpu():
    bursts = Job(
        work=600, pauses=0.75, threads=4, original=4, cpu_max=4, deadline=700, knows=HISTORY
    )
    assert [outcome.is_on_time for outcome in series(*[bursts] * 3)] == [True] * 3


@pytest.mark.parametrize(
    "terms",
    [
        {"work": 60, "wait": 800, "deadline": 1200},
        {"work": 2160, "wait": 8640, "deadline": 14_400},
        {"work": 60, "wait": 1500, "deadline": 86_400, "timer": 1800, "knows": ESTIMATE},
    ],
)
def test_a_first_run_with_an_estimate_and_a_long_closing_wait_is_on_time(terms):
    [outcome] = series(replace(ETL, estimate=terms["work"], **terms))
    assert outcome.is_on_time


def test_threads_that_showed_only_after_a_raise_count_towards_the_blame():
    job = Job(work=7600, threads=4, original=4, cpu_max=4, deadline=2000, knows=ESTIMATE)
    [late] = series(replace(job, estimate=250))
    assert not late.is_on_time
    assert "Holding less CPU" in late.resource.status.condition("DeadlineMet").message
