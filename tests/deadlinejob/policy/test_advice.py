"""The advice for a job at risk saves it, and its timeline spans its life."""

import pytest

from kubepace.api.deadlinejob.status import MAX_TIMELINE
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_time
from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.policy.advice import ceiling_for
from kubepace.deadlinejob.policy.decide import decide, with_cpu_ceiling
from kubepace.deadlinejob.policy.workload import (
    BoundPod,
    CpuBounds,
    PodRequest,
    Readings,
    Resize,
    RiskReason,
    RunState,
    Workload,
)
from tests.support.snapshots import START, Life, run

STEP = 15


class Program:
    """Does its work at whatever size it is given."""

    def __init__(self, work, *, reports=True, threads=100, **spec):
        told = {"progress": {"http": {"port": 80}}} if reports else {"work": {"cpuSeconds": work}}
        self.life, self.work, self.threads = Life(**told | spec), work, threads
        self.at, self.done, self.held = 0, 0.0, self.life.job.spec.cpu.max

    def play(self, until=lambda: False):
        while self.done < self.work and not until():
            self.at += STEP
            self.done += min(self.held, self.threads) * STEP
            now, share = START + self.at, min(self.done / self.work, 0.999)
            readings = Readings(usage=Usage(now, self.done), value=Progress(now, share))
            for action in self.life.see(self.at, run(self.held, readings=readings)):
                assert isinstance(action, Resize)
                self.held = action.cpu

    def advice(self):
        self.play(until=lambda: self.life.status.advice)
        return self.life.status.advice

    def ends_on_time(self):
        self.play()
        return START + self.at <= self.life.status.deadline_at


@pytest.mark.parametrize("reports", [True, False])
@pytest.mark.parametrize("work", [2100, 3000, 9000])
@pytest.mark.parametrize("change", ["cpu", "deadline"])
def test_either_change_saves_the_job_and_neither_is_lavish(change, work, reports):
    program = Program(work, reports=reports, margin="30s")
    advice = program.advice()
    assert advice.cpu_max < 1.8 * work / 1000
    assert advice.deadline - START < 1.45 * work / 2
    applied_at = program.at + 90
    program.play(until=lambda: program.at >= applied_at)
    edits = {"cpu": {"max": format_cpu(advice.cpu_max)}, "deadline": format_time(advice.deadline)}
    program.life.edit(**{change: edits[change]})
    assert program.ends_on_time()
    assert program.life.status.advice is None


def test_without_the_advice_the_job_is_late_and_then_only_a_deadline_helps():
    program = Program(2100)
    assert not program.ends_on_time()
    advice = program.life.status.advice
    assert advice.cpu_max is None
    assert advice.message.startswith("move the deadline to ")


def test_the_advice_writes_times_and_cpu_as_the_rest_of_the_status_does():
    advice = Program(3000, timeZone="Asia/Tokyo").advice()
    assert advice.message == (
        "raise spec.cpu.max to 3700m, or move the deadline to 2027-01-15T08:28:00Z"
    )


@pytest.mark.parametrize(
    ("nodes", "max_cpu", "pod", "cpu", "says"),
    [
        ({"a": 4, "b": 2}, 8, {"pod": BoundPod("1", "a")}, 3.7, "to 3700m, or move"),
        ({"a": 2, "b": 2}, None, {}, None, "no node has more than 2 CPU"),
        ({"a": 2, "b": 16}, None, {"pod": BoundPod("1", "a")}, None, "its node has only 2 CPU"),
        (
            {"a": 4},
            None,
            {"pod": BoundPod("1", "a"), "pod_cpu": PodRequest(beside=0.5)},
            None,
            "only 4 CPU",
        ),
        ({"a": 16}, 3, {}, None, "the administrator allows at most 3 CPU"),
        ({}, 3, {}, None, "the administrator allows at most 3 CPU"),
        ({}, None, {}, 3.7, "to 3700m if its node has that much"),
    ],
)
def test_no_size_is_advised_above_the_node_or_the_ceiling(nodes, max_cpu, pod, cpu, says):
    program = Program(3000)
    program.advice()
    job, now = program.life.job, START + program.at
    readings = Readings(usage=Usage(now, program.done), value=Progress(now, program.done / 3000))
    runs = (run(2, readings=readings, **pod),)
    workload = Workload(state=RunState.RUNNING, ref=job.status.workload, runs=runs)
    ceiling = ceiling_for(workload, nodes, max_cpu)
    advice = with_cpu_ceiling(job, decide(job, workload, now), ceiling, now).status.advice
    assert (advice.cpu_max, "raise" in advice.message) == (cpu, cpu is not None)
    assert says in advice.message
    assert advice.deadline


@pytest.mark.parametrize(
    ("state", "at", "shortage", "begins"),
    [
        (RunState.FAILED, 100, None, "find the cause in the logs of job-1, and run it again. "),
        (RunState.FAILED, 100, "was evicted", "give it more memory, since its pod was evicted"),
        (RunState.LOST, 100, None, "check whether its work was done"),
        (RunState.FAILED, 1100, None, "find the cause"),
        (RunState.STOPPED, 1001, None, "give its next run a later deadline"),
    ],
)
def test_a_failed_job_is_told_what_to_do_and_how_much_time_was_left(state, at, shortage, begins):
    life, last = Life(), run(end=at, state=RunState.FAILED, shortage=shortage)
    life.see(at, last, state=state, ended_at=START + at)
    message = life.status.advice.message
    assert message.startswith(begins)
    left = "It ended 15m before its deadline of 2027-01-15T08:16:40Z"
    assert message.endswith(left) == (at == 100)


def test_more_cpu_is_not_advised_for_a_program_that_cannot_use_it():
    program = Program(1500, threads=1, cpu={"max": "4"})
    program.held = 1.5
    program.play(until=lambda: program.life.status.condition("AtRisk") and program.at > 300)
    assert program.life.reason("AtRisk") == "CannotUseMoreCpu"
    assert program.life.status.advice.cpu_max is None
    program.life.edit(deadline=format_time(program.life.status.advice.deadline))
    assert program.ends_on_time()


@pytest.mark.parametrize(
    ("highest", "begins"), [(1.0, "raise the container's limit"), (2.2, "move the deadline")]
)
def test_a_size_beyond_a_limit_is_not_advised(highest, begins):
    life = Life(work={"cpuSeconds": 3000})
    bounds = CpuBounds(
        highest=highest, why_highest=Reason(RiskReason.LIMIT_TOO_LOW, "the limit is low")
    )
    for at in (15, 30, 45):
        life.see(at, run(1, used=(at, at), bounds=bounds))
    assert life.status.advice.cpu_max is None
    assert life.status.advice.message.startswith(begins)


def test_a_kill_timer_is_not_escaped_by_moving_the_deadline():
    life = Life(work={"cpuSeconds": 600}, deadline="2h")
    for at in (15, 30, 45):
        life.see(at, run(2, used=(at, 2 * at)), kill_at=START + 200)
    assert life.status.advice.deadline is None
    assert "activeDeadlineSeconds" in life.status.advice.message


def test_no_figure_is_promised_for_a_job_that_cannot_be_measured():
    life = Life(work={"cpuSeconds": 3000})
    life.see(200, run(readings=Readings(usage_error="the kubelet did not answer")))
    advice = life.status.advice
    assert (advice.cpu_max, advice.deadline) == (None, None)
    assert "kubepace doctor" in advice.message


def test_the_timeline_stays_short_and_keeps_the_start_the_resize_and_the_end():
    life = Life(mode="Recommend", work={"cpuSeconds": 5000})
    for at in range(20, 6000, 20):
        life.see(at, run(0.5 if at < 300 else 1, used=(at, at / 2)))
    life.see(
        6010,
        run(1, end=6000, state=RunState.SUCCEEDED),
        state=RunState.SUCCEEDED,
        ended_at=START + 6000,
    )
    points = [(at - START, *rest) for at, *rest in life.status.timeline]
    assert len(points) == MAX_TIMELINE
    assert (points[0][:2], points[-1]) == ((20, 0.5), (6000, 0, 1))
    assert (300, 1) in [point[:2] for point in points]
