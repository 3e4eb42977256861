"""What a job leaves for later ones, from the samples that it had."""

from dataclasses import replace

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.history.policy.learning import after_writing, prepare_record
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.workload import Readings, RunState, Workload
from tests.support.snapshots import START, Life, run

KEY = {"historyKey": "nightly"}


def watch(life, cores, until, allocated=2.0, start=0, shape=None, **more):
    """Shows it a sample every 15 s of a run that uses that many cores."""
    for at in range(start + 15, until + 1, 15):
        seen = run(allocated, used=(at, cores * (at - start)), start=start, **more)
        life.see(at, seen, **shape or {})


def end(life, at, *runs, state=RunState.SUCCEEDED, **workload):
    life.see(at, *runs, state=state, ended_at=START + at, **{"succeeded": len(runs)} | workload)
    if life.status.finished:
        prepare_record(life.job, life.status, START + at)
        life.store(life.status)
    return life.status.history.owed


def done(at, allocated=2.0, **more):
    return run(allocated, end=at, state=RunState.SUCCEEDED, **more)


@pytest.mark.parametrize("mode", ["Enforce", "Recommend"])
def test_one_thread_on_two_cores(mode):
    life = Life(work=KEY | {"size": 5000}, mode=mode)
    watch(life, 1.0, until=90, created_at=START - 4)
    left = end(life, 100, done(100, created_at=START - 4))
    assert 100 <= left.cpu_seconds <= 102
    assert (left.most_cores, left.had_spare_cores) == (1.0, True)
    assert (left.size, left.start_seconds, left.heaviest_cpu_seconds) == (5000, 4, None)
    assert life.status.owes_record


def test_a_run_that_used_all_it_held_may_be_able_to_use_more():
    life = Life(work=KEY)
    watch(life, 1.95, until=90)
    left = end(life, 100, done(100))
    assert (left.most_cores, left.had_spare_cores) == (1.95, False)


@pytest.mark.parametrize(("stalled_share", "had_spare_cores"), [(0.01, True), (0.5, False)])
def test_a_run_that_queued_for_the_cpu_had_none_to_spare(stalled_share, had_spare_cores):
    life = Life(work=KEY)
    for at in range(15, 91, 15):
        usage = Usage(START + at, 0.5 * at, stalled_share * at)
        life.see(at, replace(run(2.0), readings=Readings(usage=usage)))
    assert end(life, 100, done(100)).had_spare_cores == had_spare_cores


def test_an_idle_phase_is_not_taken_for_the_programs_limit():
    life = Life(work=KEY)
    for at, used in [(15, 3), (30, 6), (45, 36), (60, 66)]:
        life.see(at, run(2.0, used=(at, used)))
    assert not end(life, 65, done(65)).had_spare_cores


def test_a_span_that_began_before_a_raise_shows_no_spare_cores():
    life = Life(work=KEY, mode="Recommend")
    watch(life, 0.5, until=45, allocated=0.5)
    life.see(58, run(2.0, used=(45, 22.5)))
    life.see(60, run(2.0, used=(60, 33)))
    left = end(life, 70, done(70))
    assert not left.had_spare_cores
    assert left.cpu_seconds >= 33 + 2.0 * 10


@pytest.mark.parametrize(("first", "last", "at"), [(0.25, 2.0, 57), (2.0, 0.25, 48)])
def test_a_capped_run_that_is_resized_at_the_end_used_no_more_than_it_held(first, last, at):
    life = Life(work=KEY, mode="Recommend")
    watch(life, first, until=45, allocated=first, capped=True)
    life.see(at, run(last, used=(45, 45 * first), capped=True))
    left = end(life, 60, done(60, last, capped=True))
    assert left.cpu_seconds == pytest.approx(first * at + last * (61 - at))


@pytest.mark.parametrize(("capped", "allocated", "cores"), [(True, 1.0, 1.0), (False, 0.1, 2.0)])
def test_a_short_run_whose_one_sample_caught_its_start_is_not_recorded_low(
    capped, allocated, cores
):
    life = Life(work=KEY, mode="Recommend")
    life.see(3, run(allocated, used=(2, 0.02), capped=capped))
    left = end(life, 16, done(16, allocated, capped=capped))
    assert left.cpu_seconds >= 14 * cores
    assert (left.most_cores, left.had_spare_cores) == (None, False)


def test_a_pause_before_the_last_sample_does_not_make_the_end_free():
    life = Life(work=KEY)
    for at, used in [(15, 30), (30, 60), (45, 60.1)]:
        life.see(at, run(2.0, used=(at, used)))
    assert end(life, 59, done(59)).cpu_seconds > 75


@pytest.mark.parametrize("sampled_until", [0, 30])
def test_a_run_that_was_mostly_unmeasured_leaves_nothing(sampled_until):
    life = Life(work=KEY)
    life.see(1, run(2.0))
    watch(life, 1.0, until=sampled_until)
    assert end(life, 300, done(300)) is None
    assert life.status.decisions[-1].reason == "NotRecorded"


@pytest.mark.parametrize("state", [RunState.FAILED, RunState.STOPPED, RunState.LOST])
def test_a_job_that_did_not_succeed_leaves_nothing_of_its_good_iterations(state):
    life = Life(work=KEY | {"iterations": 2})
    watch(life, 1.0, until=60)
    end(life, 60, done(60))
    assert end(life, 70, state=state) is None
    assert life.status.phase == "Failed"


def test_a_failed_attempt_is_left_out():
    life = Life(work=KEY)
    watch(life, 2.0, until=300, name="first")
    failed = run(2.0, name="first", end=300, state=RunState.FAILED)
    life.see(301, failed)
    watch(life, 1.0, until=370, start=310, name="second")
    left = end(life, 370, failed, done(370, name="second", start=310), succeeded=1)
    assert (left.cpu_seconds, left.most_cores) == (pytest.approx(60, abs=1), 1.0)


def test_many_iterations_leave_one_typical_run():
    life = Life(work=KEY | {"iterations": 30}, deadline="2h")
    for number in range(30):
        start, cores = number * 70, 2.0 if number == 3 else 1.0
        watch(life, cores, until=start + 60, start=start, name=f"pod-{number}")
        finished = done(start + 60, name=f"pod-{number}", start=start)
        # A run that has ended stays in view.
        life.see(start + 61, finished)
        left = end(life, start + 62, finished)
    assert left.cpu_seconds == pytest.approx(61 * 31 / 30, abs=0.01)
    assert left.heaviest_cpu_seconds == 122


def test_the_jobs_completion_may_be_seen_before_that_of_its_pod():
    life = Life(work=KEY)
    watch(life, 1.0, until=60)
    assert end(life, 65, run(2.0)).cpu_seconds == pytest.approx(65, abs=1)


def test_a_task_on_mesos_may_be_out_of_sight_before_its_success_is_known():
    life = Life(work=KEY, marathon={"connection": "marathon", "id": "/app"})
    watch(life, 1.0, until=60)
    life.see(63)
    life.see(64)
    left = end(life, 65, done(65))
    assert (left.cpu_seconds, left.start_seconds) == (pytest.approx(65, abs=1), None)


def reporting(life, fraction_at, until):
    for at in range(5, until + 1, 5):
        sampled = at // 15 * 15
        usage = Usage(START + sampled, sampled) if sampled else None
        value = Progress(START + at, fraction_at(at))
        life.see(at, run(1.0, readings=Readings(usage=usage, value=value)))


def test_the_curve_tells_that_the_last_percent_are_the_dearest():
    life = Life(work=KEY, progress={"http": {"port": 80}})
    reporting(life, lambda at: (at / 600) ** 0.7, until=595)
    curve = end(life, 600, done(600, 1.0)).curve
    assert 6 <= len(curve) <= 10
    assert [used for _, used in curve] == pytest.approx(
        [p ** (1 / 0.7) for p, _ in curve], abs=0.01
    )


def test_progress_that_lost_its_trust_leaves_no_curve():
    life = Life(work=KEY, progress={"http": {"port": 80}})
    reporting(life, lambda at: at / 200, until=150)
    assert life.status.runs[0].measures["curve"]
    life = Life(work=KEY, progress={"http": {"port": 80}})
    reporting(life, lambda at: min(at / 200, 1.0), until=595)
    assert end(life, 600, done(600, 1.0)).curve == []


def test_only_a_job_with_a_key_is_reconciled_more_often_or_keeps_measures():
    delays = {}
    for name, work in {"plain": {}, "keyed": KEY}.items():
        life = Life(work=work, deadline="8h")
        watch(life, 2.0, until=105)
        workload = Workload(state=RunState.RUNNING, runs=(run(2.0, used=(120, 240)),))
        delays[name] = decide(life.job, workload, START + 120).requeue_after
        stored = life.status.to_json()
        assert ("history" in stored, "measures" in stored["runs"][0]) == (bool(work),) * 2
    assert delays == {"plain": 300, "keyed": 24}


def test_a_record_that_cannot_be_written_is_tried_for_an_hour():
    life = Life(work=KEY)
    watch(life, 1.0, until=60)
    end(life, 60, done(60))
    now, tries = START + 60, 1
    while wait := after_writing(life.status, "forbidden", now):
        assert (life.status.owes_record, life.reason("HistoryUnavailable")) == (True, "CannotWrite")
        now, tries = now + wait, tries + 1
    assert (now - START - 60, tries < 30) == (3600, True)
    assert (life.status.owes_record, life.reason("HistoryUnavailable")) == (False, "NotRecorded")
    assert life.status.holds("Ready")


@pytest.mark.parametrize("state", [RunState.SUCCEEDED, RunState.FAILED])
def test_an_entry_has_what_the_status_command_needs_once_the_job_is_gone(state):
    life = Life(work=KEY, mode="Recommend")
    life.job.metadata.annotations["kubepace.io/workload"] = "cronjob/backup"
    watch(life, 1.0, until=90)
    end(life, 100, run(2.0, end=100, state=state), state=state)
    [entry] = life.status.history.entries_owed
    report = entry.report
    assert (report.workload, report.mode) == ("cronjob/backup", "Recommend")
    assert (report.started_at, report.deadline_at) == (START, START + 1000)
    assert report.gain == life.status.gain
