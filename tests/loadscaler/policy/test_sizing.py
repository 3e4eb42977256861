import pytest

from tests.loadscaler.policy.fleets import Run, replica

UP = {"cpuPercent": 80, "after": "0s"}


def proportional(**fields):
    return Run(step="Proportional", **{"scaleUp": UP, "scaleDown": {"cpuPercent": 60}} | fields)


def test_replicas_that_are_ready_but_not_yet_sampled_are_not_ordered_again():
    run = proportional()
    assert run.hold(0, 0, cpu=105, ready=4).count == 6
    run.act(0)
    assert run.hold(15, 45, cpu=105, ready=4, count=6).count == 6
    proposal = run.hold(60, 90, cpu=105, ready=4, silent=2)
    assert (proposal.count, proposal.why.reason) == (6, "AwaitingReplicas")


def test_replicas_that_never_report_are_not_awaited_for_ever():
    run = proportional()
    run.act(0)
    assert run.hold(15, 360, cpu=105, ready=4, silent=2).count == 6
    assert run.hold(375, 375, cpu=105, ready=4, silent=2).count == 8


def test_a_replica_that_fell_silent_is_not_on_its_way():
    run = proportional()
    run.act(0)
    assert run.see(100, replica(100, 105), replica(10, 105)).count == 3


@pytest.mark.parametrize(("cpu", "count"), [(50, 4), (90, 5)])
def test_a_step_is_not_sized_on_samples_from_before_the_last(cpu, count):
    run = proportional()
    run.act(10)
    assert run.see(15, replica(15, cpu), *[replica(5, 200)] * 3).count == count


@pytest.mark.parametrize(("cpu", "count"), [(90, 12), (45, 6)])
def test_a_target_replaces_the_middle_of_the_band(cpu, count):
    assert proportional(targetCpuPercent=78).hold(0, 120, cpu, ready=10).count == count


def test_a_target_for_cpu_does_not_apply_to_memory():
    run = Run(step="Proportional", targetCpuPercent=30)
    assert run.hold(0, 60, cpu=1, memory=90, ready=4).count == 6


def test_a_step_down_is_sized_for_the_highest_load_of_its_streak():
    run = proportional()
    run.hold(0, 30, cpu=10, ready=10)
    run.hold(45, 45, cpu=55, ready=10)
    assert run.hold(60, 120, cpu=10, ready=10).count == 8
    run.act(120)
    assert run.hold(135, 255, cpu=10, ready=8).count == 4


@pytest.mark.parametrize(
    ("up", "load", "count"),
    [
        ({}, {"cpu": 94}, 14),
        ({}, {"cpu": 95}, 20),
        ({}, {"cpu": 95, "count": 20}, 20),
        ({"maxStep": 7}, {"cpu": 95}, 17),
        ({"maxStep": 7}, {"cpu": 95, "count": 17}, 17),
        ({"saturatedCpuPercent": None}, {"cpu": 100}, 15),
    ],
)
def test_saturated_replicas_get_one_whole_step(up, load, count):
    run = proportional(scaleUp=UP | {"saturatedCpuPercent": 95} | up)
    assert run.hold(0, 0, ready=10, **load).count == count
