import pytest

from kubepace.loadscaler.policy.utilization import Resource
from tests.loadscaler.policy.fleets import Run, replica


def test_one_is_added_after_a_minute_of_high_cpu():
    run = Run()
    assert run.hold(0, 45, cpu=92).count == 2
    proposal = run.hold(60, 60, cpu=92)
    assert (proposal.count, run.high_since, proposal.why.reason) == (3, 0, "HighLoad")
    assert proposal.why.message == "CPU has been at 92% of requests, above 75%, for 1m"


def test_one_is_removed_after_two_minutes_of_low_cpu_and_memory():
    run = Run()
    assert run.hold(0, 105, cpu=2).count == 2
    proposal = run.hold(120, 120, cpu=2)
    assert (proposal.count, run.state.low.since, proposal.why.reason) == (1, 0, "LowLoad")


@pytest.mark.parametrize(
    ("fields", "cpu", "memory", "count"),
    [
        ({}, 1, 80, 3),
        ({}, 1, 30, 2),
        ({}, 75, 75, 2),
        ({}, 5, 1, 2),
        ({"scaleUp": {"cpuPercent": 75}}, 30, 99, 2),
        ({"scaleDown": {"cpuPercent": 5}}, 1, 30, 1),
        ({"scaleUp": {"enabled": False, "cpuPercent": 75}}, 99, 1, 2),
        ({"scaleDown": {"enabled": False}}, 1, 1, 2),
        ({"scaleUp": {"enabled": False}, "scaleDown": {"enabled": False}}, 99, 1, 2),
    ],
)
def test_only_the_thresholds_in_force_count(fields, cpu, memory, count):
    assert Run(**fields).hold(0, 300, cpu, memory).count == count


def test_utilisation_weighs_replicas_by_their_allocation():
    proposal = Run().see(0, replica(0, 100, cores=3), replica(0, 20))
    assert (len(proposal.load.samples), proposal.load.percent(Resource.CPU)) == (2, 80)


@pytest.mark.parametrize(("cpu", "after"), [(90, 60), (1, 120)])
def test_a_sample_outside_the_band_resets_the_streak(cpu, after):
    run = Run()
    run.hold(0, 30, cpu)
    run.hold(45, 45, cpu=40)
    assert run.hold(60, 45 + after, cpu).count == 2
    assert run.hold(60 + after, 60 + after, cpu).count != 2


def test_advice_stands_until_it_is_acted_on_and_then_takes_a_new_streak():
    run = Run()
    assert run.hold(0, 120, cpu=90).count == 3
    run.act(122)
    run.see(125, replica(120, 90), count=3)
    assert run.high_since is None
    assert run.hold(135, 180, cpu=90, count=3).count == 3
    assert run.hold(195, 195, cpu=90, count=3).count == 4


def test_a_sample_from_a_fast_clock_is_not_acted_on_twice():
    run = Run(scaleUp={"cpuPercent": 75, "after": "0s"})
    assert run.see(0, replica(20, 90)).count == 2
    run.act(1)
    assert run.see(5, replica(20, 90), count=2).count == 2


def test_waiting_on_one_sample_completes_nothing():
    run = Run(scaleUp={"cpuPercent": 75, "after": "20s"})
    assert {run.see(now, replica(0, 90)).count for now in range(0, 90, 5)} == {1}


def test_a_silent_replica_does_not_delay_going_up_and_forbids_going_down():
    assert Run().hold(0, 60, cpu=90, silent=1).count == 4
    proposal = Run().hold(0, 600, cpu=1, silent=1)
    assert (proposal.count, proposal.why.reason) == (3, "NoMetrics")


def test_going_down_waits_for_the_slowest_replica():
    run = Run()
    run.hold(0, 105, cpu=1)
    assert run.see(120, replica(120, 1), replica(105, 1)).count == 2
    assert run.see(135, replica(135, 1), replica(105, 1)).count == 2
    assert run.see(136, replica(135, 1), replica(120, 1)).count == 1


@pytest.mark.parametrize(("cpu", "after"), [(90, 60), (1, 120)])
def test_many_replicas_that_sample_at_different_moments_complete_a_streak(cpu, after):
    run = Run()
    periods = [10 + n % 9 for n in range(30)]

    def count_at(now):
        replicas = [replica(now - (now + n) % p, cpu, window=p) for n, p in enumerate(periods)]
        return run.see(now, *replicas).count

    assert after <= next(now for now in range(0, 600, 5) if count_at(now) != 30) <= after + 20


@pytest.mark.parametrize(("cpu", "after"), [(90, 60), (1, 120)])
def test_an_outage_pauses_a_streak_and_is_not_credited(cpu, after):
    run = Run()
    run.hold(0, 30, cpu)
    assert run.hold(45, 180, cpu=None).why.reason == "NoMetrics"
    assert run.hold(195, 135 + after, cpu).count == 2
    assert run.hold(150 + after, 150 + after, cpu).count != 2


def test_a_complete_streak_advises_nothing_without_samples():
    run = Run()
    run.hold(0, 60, cpu=90)
    assert run.see(125, replica(60, 90)).count == 1


def test_a_streak_is_dropped_after_a_long_outage():
    run = Run()
    run.hold(0, 45, cpu=90)
    proposal = run.hold(600, 600, cpu=90)
    assert (proposal.count, run.high_since) == (2, 600)


def test_a_sample_far_in_the_future_neither_completes_nor_blocks_a_streak():
    run = Run()
    run.hold(0, 15, cpu=90)
    assert run.see(20, replica(3600, 90, window=3585), replica(15, 90)).count == 2
    assert run.hold(30, 60, cpu=90).count == 3


def test_it_scales_again_after_every_clock_was_set_back():
    run = Run()
    run.act(9000)
    run.hold(9015, 9045, cpu=90)
    assert run.hold(0, 60, cpu=90).count == 2
    assert run.hold(75, 75, cpu=90).count == 3


@pytest.mark.parametrize("cpu", [float("nan"), float("inf"), -1])
def test_an_impossible_reading_is_missing(cpu):
    assert Run().hold(0, 300, cpu).why.reason == "NoMetrics"


@pytest.mark.parametrize(("gap", "is_in_time"), [(1, True), (5, False)])
def test_small_gaps_between_samples_do_not_slow_a_large_fleet_going_down(gap, is_in_time):
    run = Run()
    for now in range(0, 136, 15):
        proposal = run.see(now, *(replica(now - n / 4, 1, window=15 - gap) for n in range(50)))
    assert (proposal.count == 49) is is_in_time


def test_the_last_low_sample_of_a_silent_replica_does_not_dilute_a_high_load():
    run = Run()
    run.see(30, replica(30, 90), replica(0, 1))
    assert run.high_since is None
    run.see(35, replica(35, 90), replica(0, 1))
    assert run.high_since == 35


def test_one_fast_clock_does_not_leave_out_the_other_replicas():
    run = Run()
    run.see(10, replica(39, 90), replica(0, 1))
    assert run.high_since is None
