"""The gain, checked against the same simulated program run unpaced, or really paced."""

import math
from itertools import pairwise

import pytest
from prometheus_client import REGISTRY

from kubepace.api.deadlinejob.status import Size
from kubepace.api.resource import Reason
from kubepace.deadlinejob.metrics import count_status_change
from kubepace.deadlinejob.policy.workload import CpuBounds, PodRequest, RunState
from tests.support.snapshots import START, Life, run

GIB = 2**30


def live(
    cpu,
    work,
    *,
    threads=math.inf,
    capped=True,
    memory=GIB,
    statuses=None,
    view=None,
    told_at=0,
    pod_cpu=None,
    ending=RunState.SUCCEEDED,
    **spec,
):
    """Returns the job after its end, and the core-seconds and seconds that its pod really took.

    The job is given its estimate at `told_at`, and runs at `cpu.max` until then.
    """
    life = Life(jobRef={"name": "theirs"}, reserve=0, **spec)
    at = done = held = 0.0

    def pod(**more):
        limit, more = cpu if capped else None, more | {"pod_cpu": pod_cpu or PodRequest()}
        return run(cpu, limit=limit, capped=capped, limit_follows=capped, memory=memory, **more)

    while True:
        if at == told_at:
            life.edit(work={"cpuSeconds": work})
        for resize in life.see(at, pod(used=(at, done) if at else None), **view or {}):
            cpu = resize.cpu
            life.see(at, pod(used=(at, done) if at else None), **view or {})
        if statuses is not None:
            statuses.append(life.status)
        speed = min(cpu, threads) if capped else threads
        step = min(15, (work - done) / speed)
        at, done, held = at + step, done + step * speed, held + step * cpu
        if step < 15:
            ended = pod(state=ending, end=at)
            life.see(at, ended, state=ending, ended_at=START + at, **view or {})
            return life, held, at


def seconds(hours):
    return [each * 3600 for each in hours.to_json().values()]


def test_a_slowed_job_shows_the_memory_that_it_held_for_longer():
    life, held, taken = live(2.0, 400)
    gain = life.status.gain
    assert taken > 700
    assert seconds(gain.core_hours) == pytest.approx([held, 400], rel=0.03)
    assert seconds(gain.memory_gib_hours) == pytest.approx([taken, 200], rel=0.03)
    more = gain.memory_gib_hours.held / gain.memory_gib_hours.as_written - 1
    assert gain.summary == f"same CPU, {more:.0%} more memory (estimated)"


def test_a_job_with_no_limit_saves_its_idle_request_and_takes_as_long():
    life, held, taken = live(2.0, 400, threads=1, capped=False)
    gain = life.status.gain
    assert held < 400
    assert seconds(gain.core_hours) == pytest.approx([held, 2 * taken], rel=0.01)
    assert gain.summary.endswith("% less CPU, same memory (estimated)")


def test_cores_that_the_program_showed_it_cannot_use_do_not_shorten_the_baseline():
    life, _, taken = live(2.0, 400, threads=1, told_at=60)
    assert taken > 600
    assert seconds(life.status.gain.core_hours)[1] == pytest.approx(2 * 400, rel=0.03)


def test_a_raised_job_shows_that_it_cost_more():
    life, held, taken = live(0.1, 400, threads=1, told_at=None)
    gain = life.status.gain
    assert seconds(gain.core_hours) == pytest.approx([held, 400], rel=0.03)
    assert held > 1.9 * 400
    assert seconds(gain.memory_gib_hours) == pytest.approx([taken, 4000], rel=0.03)


def test_a_job_that_the_operator_started_is_compared_with_its_template():
    life, *_ = live(0.5, 400, threads=1, capped=False, view={"original": Size(cpu=4)})
    assert seconds(life.status.gain.core_hours)[1] == pytest.approx(4 * 400, rel=0.01)


def test_what_is_unknown_is_absent():
    assert live(2.0, 400, memory=None)[0].status.gain.memory_gib_hours is None


def test_a_run_that_was_never_sampled_saves_nothing():
    life, held, _ = live(2.0, 0.1)
    assert life.status.phase == "Succeeded"
    assert seconds(life.status.gain.core_hours) == pytest.approx([held, held], rel=0.01)
    advised, held, _ = live(2.0, 1, mode="Recommend")
    assert seconds(advised.status.gain.core_hours) == pytest.approx([held] * 3, rel=0.01)


def test_a_sidecar_is_held_for_as_long_as_the_slowed_job():
    life, held, taken = live(1.0, 400, threads=1, pod_cpu=PodRequest(beside=0.5))
    expected = [held + 0.5 * taken, 1.5 * 400]
    assert seconds(life.status.gain.core_hours) == pytest.approx(expected, rel=0.03)
    assert "% more CPU" in life.status.gain.summary


@pytest.mark.parametrize("mode", ["Enforce", "Recommend"])
def test_shrinking_under_a_larger_init_container_saves_nothing(mode):
    life, *_ = live(2.0, 400, threads=1, capped=False, pod_cpu=PodRequest(least=3), mode=mode)
    assert life.status.resizes or life.status.recommended_cpu < 2
    hours = seconds(life.status.gain.core_hours)
    assert hours == pytest.approx([3 * 400] * len(hours), rel=0.02)


def test_time_at_the_gate_holds_nothing():
    life = Life(work={"cpuSeconds": 30})
    life.see(500, run(state=RunState.WAITING, placed_at=None, memory=GIB))
    life.see(615, run(start=600, used=(615, 15), memory=GIB))
    ended = run(start=600, state=RunState.SUCCEEDED, end=630, memory=GIB)
    life.see(630, ended, state=RunState.SUCCEEDED, ended_at=START + 630)
    assert seconds(life.status.gain.memory_gib_hours) == pytest.approx([30, 30], rel=0.01)


@pytest.mark.parametrize("ending", [RunState.FAILED, RunState.STOPPED])
def test_a_job_that_did_not_succeed_saves_nothing_but_keeps_its_loss(ending):
    life, held, taken = live(2.0, 400, threads=1, told_at=60, ending=ending)
    gain = life.status.gain
    assert held < 0.7 * 2 * 400
    assert seconds(gain.core_hours) == pytest.approx([held, held], rel=0.01)
    assert seconds(gain.memory_gib_hours) == pytest.approx([taken, 400], rel=0.03)
    assert gain.summary.startswith("no saving, since it did not succeed, ")
    assert "% more memory" in gain.summary


def test_a_deleted_job_keeps_what_it_held_and_saves_nothing():
    life = Life(work={"cpuSeconds": 100})
    life.see(100, run(0.5, used=(100, 10), original=Size(cpu=2), capped=False))
    life.see(101, state=RunState.LOST, ended_at=START + 101)
    assert seconds(life.status.gain.core_hours)[0] == pytest.approx(50, rel=0.01)
    assert life.status.gain.core_hours.as_written <= life.status.gain.core_hours.held


@pytest.mark.parametrize(
    ("cpu", "program"),
    [(2.0, {}), (2.0, {"threads": 1}), (2.0, {"threads": 1, "capped": False}), (0.1, {})],
    ids=["large", "one-thread", "no-limit", "too-small"],
)
def test_recommend_foretells_what_enforce_holds(cpu, program):
    advised, real, real_seconds = live(cpu, 400, mode="Recommend", **program)
    _, paced, paced_seconds = live(cpu, 400, **program)
    gain = advised.status.gain
    assert real == pytest.approx(cpu * real_seconds)
    assert seconds(gain.core_hours) == pytest.approx([real, real, paced], rel=0.1)
    assert seconds(gain.memory_gib_hours)[2] == pytest.approx(paced_seconds, rel=0.1)
    assert gain.summary.endswith(" if paced")


def test_what_it_would_hold_now_does_not_fall_as_the_real_pod_gets_ahead():
    advised, paced = [], []
    live(2.0, 400, mode="Recommend", statuses=advised)
    live(2.0, 400, statuses=paced)
    last = advised[-1]
    assert last.cpu_if_paced == pytest.approx(paced[len(advised) - 1].cpu, rel=0.1)
    assert last.recommended_cpu < 0.7 * last.cpu_if_paced
    assert last.gain.core_hours.if_paced is None


def test_a_pod_that_could_not_be_resized_is_promised_nothing():
    life = Life(mode="Recommend", work={"cpuSeconds": 10})
    fixed = CpuBounds(2, 2, why_fixed=Reason("Fixed", ""))
    life.see(15, run(2.0, used=(15, 5), bounds=fixed))
    ended = run(2.0, bounds=fixed, state=RunState.SUCCEEDED, end=30)
    life.see(30, ended, state=RunState.SUCCEEDED, ended_at=START + 30)
    assert seconds(life.status.gain.core_hours) == pytest.approx([60, 60, 60], rel=0.001)


@pytest.mark.parametrize("mode", ["Enforce", "Recommend"])
def test_the_counters_move_only_with_the_write_that_ends_the_job(mode):
    def counted():
        labels = {"mode": mode, "size": "written"}
        return REGISTRY.get_sample_value("kubepace_gain_cpu_seconds_total", labels)

    statuses, before = [], counted()
    life, *_ = live(2.0, 400, mode=mode, statuses=statuses)
    writes = [{}, *(each.to_json() for each in (*statuses, life.status, life.status))]
    for old, new in pairwise(writes):
        count_status_change(old, new)
    assert counted() - before == pytest.approx(400, rel=0.03)
