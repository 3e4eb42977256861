import pytest

from kubepace.common.samples import Rate
from kubepace.deadlinejob.policy.workload import Readings, RunState
from tests.support.snapshots import START, Life, run


def test_no_sample_is_not_zero_use():
    life = Life()
    life.see(100, run())
    assert life.status.cpu_seconds_used is None
    assert life.status.cpu_seconds_held == 100


def test_held_cpu_follows_each_size_and_stops_at_the_end_of_the_run():
    life = Life()
    life.see(100, run(1.0))
    life.see(110, run(2.0))
    life.see(205, run(2.0))
    life.see(210, run(2.0, state=RunState.SUCCEEDED, end=200))
    assert life.status.cpu_seconds_held == 110 + 2 * 90


def test_the_last_seconds_are_extrapolated_and_counted_once():
    life = Life(cpu={"max": "1"})
    life.see(60, run(used=(50, 25)))
    life.see(110, run(used=(100, 50)))
    for at in (120, 130):
        life.see(at, run(state=RunState.SUCCEEDED, end=112))
    assert life.status.cpu_seconds_used == 56
    assert life.status.ledger.past_runs == [56]


def test_a_failed_run_adds_to_the_use_but_not_to_the_progress():
    life = Life(work={"cpuSeconds": 400})
    life.see(200, run(used=(200, 200)))
    assert life.status.progress_summary.startswith(("~4", "~5"))
    failed = run(state=RunState.FAILED, end=200)
    life.see(220, failed, run(name="again", start=210, used=(220, 10)))
    assert life.status.cpu_seconds_used == 210
    assert life.status.progress_summary in ("~1%", "~2%")
    assert life.status.ledger.past_runs == []


def test_a_guess_of_the_progress_is_kept_as_a_number():
    life = Life(work={"cpuSeconds": 400})
    life.see(200, run(used=(200, 200)))
    guess = life.status.progress_guess
    assert (life.status.progress, life.status.progress_summary) == (None, f"~{guess:.0%}")
    life.status.progress_summary = "about half"
    assert life.status.share_done == life.status.timeline[-1][2] == guess


def test_a_pod_that_vanished_keeps_its_cpu_time():
    life = Life()
    life.see(60, run(used=(50, 25)))
    life.see(120)
    assert (life.status.cpu_seconds_used, life.status.runs) == (25, [])


def test_a_run_that_came_and_went_unseen_is_counted():
    life = Life()
    life.see(5, run(0.5, name="first"), completions=3)
    ended = [
        run(0.5, name="first", state=RunState.SUCCEEDED, end=10),
        run(0.5, name="second", state=RunState.SUCCEEDED, start=12, end=32),
    ]
    life.see(40, *ended, completions=3, succeeded=2)
    assert life.status.ledger.past_runs == [5, 10]


def test_an_unmeasured_run_without_a_limit_may_have_used_the_maximum():
    life = Life()
    life.see(
        20, run(0.1, state=RunState.SUCCEEDED, end=10, capped=False), completions=2, succeeded=1
    )
    assert life.status.ledger.past_runs == [20]


@pytest.mark.parametrize("stray", [(90, 500), (160, 1)], ids=["older", "lower"])
def test_a_reading_of_another_start_is_ignored(stray):
    life = Life()
    life.see(150, run(start=100, used=(150, 20)))
    life.see(160, run(start=100, used=stray))
    assert life.status.cpu_seconds_used == 20


def test_rates_are_added_up_by_their_own_times():
    life = Life()
    for now, at, cores in ((70, 60, 0.5), (80, 60, 0.5), (130, 120, 1.0)):
        life.see(now, run(readings=Readings(usage=Rate(START + at, cores))))
    assert life.status.cpu_seconds_used == 90


def test_a_rate_is_not_stretched_over_a_gap_in_the_samples():
    life = Life()
    for at, cores in ((20, 0.1), (500, 1.0)):
        life.see(at, run(readings=Readings(usage=Rate(START + at, cores, window=60))))
    assert life.status.cpu_seconds_used == 2 + 42 + 60


def test_what_a_failed_run_taught_gives_way_to_a_new_estimate():
    life = Life(work={"cpuSeconds": 1500})
    life.see(100, run(used=(100, 100)))
    life.see(110, run(state=RunState.FAILED, end=105))
    assert life.status.ledger.lost_work > 1000
    life.edit(work={"cpuSeconds": 100})
    life.see(111)
    assert life.status.ledger.lost_work is None


def test_a_resize_after_the_last_sample_counts_only_from_then_on():
    life = Life()
    life.see(100, run(0.5, used=(80, 40)))
    life.see(111, run(2.0, state=RunState.SUCCEEDED, end=110))
    assert life.status.cpu_seconds_used == 40 + 10 + 20
