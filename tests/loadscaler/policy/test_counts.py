import pytest

from kubepace.loadscaler.policy.replica_calculator import idlest
from tests.loadscaler.policy.fleets import Run, fleet, replica, spec

BAND = {"scaleUp": {"cpuPercent": 80}, "scaleDown": {"cpuPercent": 60}}


def test_one_is_added_however_many_are_unready():
    assert Run().hold(0, 60, cpu=500, count=6).count == 7


@pytest.mark.parametrize(
    ("load", "count"),
    [
        ({"cpu": 105, "ready": 4}, 6),
        ({"cpu": 105, "ready": 4, "count": 5}, 6),
        ({"cpu": 105, "ready": 4, "count": 7}, 7),
        ({"cpu": 105, "ready": 2, "silent": 6}, 9),
        ({"cpu": 900, "ready": 2}, 6),
        ({"cpu": 900, "ready": 10}, 20),
        ({"cpu": 900, "ready": 40}, 50),
        ({"cpu": 49, "ready": 10}, 7),
        ({"cpu": 1, "ready": 10}, 5),
    ],
)
def test_proportional_sizes_for_the_middle_of_the_band(load, count):
    assert Run(step="Proportional", **BAND).hold(0, 120, **load).count == count


def test_proportional_does_not_aim_for_the_middle_of_a_very_wide_band():
    assert Run(step="Proportional").hold(0, 60, cpu=90, ready=4).count == 6


@pytest.mark.parametrize(("cpu", "count"), [(900, 12), (1, 7)])
def test_max_step_caps_a_step(cpu, count):
    up, down = {"cpuPercent": 80, "maxStep": 2}, {"cpuPercent": 60, "maxStep": 3}
    run = Run(step="Proportional", scaleUp=up, scaleDown=down)
    assert run.hold(0, 120, cpu, ready=10).count == count


def test_it_holds_where_one_fewer_would_call_for_one_more():
    proposal = Run(**BAND).hold(0, 120, cpu=50)
    assert (proposal.count, proposal.why.reason) == (2, "WouldOverload")
    assert "CPU would be at 100% of requests, above the 80%" in proposal.why.message


def test_memory_limits_a_step_down_that_looks_only_at_cpu():
    run = Run(step="Proportional", scaleDown={"cpuPercent": 20})
    assert run.hold(0, 120, cpu=1, memory=60, ready=10).count == 8


@pytest.mark.parametrize(("ready", "cpu"), [(2, 50), (1, 1)])
@pytest.mark.parametrize(("expendable", "count"), [(0, 3), (1, 2)])
def test_an_unready_replica_helps_only_if_it_is_the_one_to_go(ready, cpu, expendable, count):
    assert Run(**BAND).hold(0, 120, cpu, ready=ready, count=3, expendable=expendable).count == count


@pytest.mark.parametrize(
    ("fields", "load", "count", "reason"),
    [
        ({}, {"ready": 0}, 0, "ScaledToZero"),
        ({}, {"ready": 1}, 3, "BelowMinimum"),
        ({}, {"ready": 8}, 5, "AboveMaximum"),
        ({}, {"ready": 7, "silent": 1}, 8, "NoMetrics"),
        ({}, {"ready": 0, "count": 8}, 8, "NoReadyReplicas"),
        ({"scaleUp": {"enabled": False}}, {"ready": 1}, 1, "Steady"),
        ({"scaleDown": {"enabled": False}}, {"ready": 8}, 8, "Steady"),
    ],
)
def test_a_count_outside_the_bounds_needs_no_streak(fields, load, count, reason):
    proposal = Run(replicas={"min": 3, "max": 5}, **fields).hold(0, 0, cpu=40, **load)
    assert (proposal.count, proposal.why.reason) == (count, reason)


def test_it_says_when_a_bound_holds_it():
    run = Run(replicas={"min": 2, "max": 2})
    assert run.hold(0, 45, cpu=90).why.reason == "HighLoad"
    proposal = run.hold(60, 60, cpu=90)
    assert (proposal.count, proposal.why.reason) == (2, "AtMaximum")
    assert run.hold(75, 300, cpu=1).why.reason == "AtMinimum"


def test_the_idlest_go_by_rank_then_load_then_name():
    replicas = fleet(
        replica(0, 0, name="kept", deletion_cost=1),
        replica(None, None, name="unknown"),
        replica(0, 3, 50, name="b"),
        replica(0, 3, 50, name="a"),
        replica(0, 2, 50, name="large", cores=8),
        replica(0, 99, name="unwanted", deletion_cost=-1),
    )
    assert idlest(spec(), replicas, 9) == ("unwanted", "large", "a", "b", "unknown", "kept")
    assert idlest(spec(), replicas, 1) == ("unwanted",)


def test_the_idlest_is_judged_on_what_the_rule_looks_at():
    replicas = fleet(replica(0, 1, 90, name="cache"), replica(0, 9, 1, name="worker"))
    assert idlest(spec(**BAND), replicas, 1) == ("cache",)
    assert idlest(spec(), replicas, 1) == ("worker",)
