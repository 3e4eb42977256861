"""The baseline of seeded jobs on virtual time, beside the same jobs run unpaced."""

import random
from dataclasses import dataclass, replace

import pytest

from benchmarks.pacing_simulator import FIRST_SAMPLE, SAMPLE_INTERVAL
from kubepace.api.deadlinejob.status import Size, WorkloadRef
from kubepace.common.samples import Usage
from kubepace.deadlinejob.history.policy.learning import prepare_record
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.policy.action_results import after_success
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.workload import Readings, Resize, RunState, Workload
from tests.support.snapshots import START, resource, run

WAITS = ("none", "at-start", "in-middle", "at-end", "every-minute", "throughout")
NODES = ("limit-follows", "busy", "idle")
# Ordinary runs of one job differ by this deviation in their work and in their waits.
SCATTER = 0.05
KEY = {"historyKey": "key"}


@dataclass(frozen=True, kw_only=True)
class Program:
    work: float
    wait: float
    waits: str
    threads: int
    written: float
    node: str
    """Busy neighbours leave it only its request. On an idle node it has its written limit."""
    shows_pressure: bool = False

    def cores(self, request):
        return min(self.threads, self.written if self.node == "idle" else request)

    @property
    def unpaced_seconds(self):
        return self.work / self.cores(self.written) + self.wait

    def stretches(self):
        """Returns pairs of CPU-seconds and the seconds of waiting that are spread over them."""
        work, wait = (self.work, 0.0), (0.0, self.wait)
        if self.waits in ("none", "throughout"):
            return [(self.work, self.wait)]
        if self.waits == "every-minute":
            turns = round(self.unpaced_seconds / 60)
            return [(self.work / turns, 0.0), (0.0, self.wait / turns)] * turns
        half = (self.work / 2, 0.0)
        return {"at-start": [wait, work], "at-end": [work, wait]}.get(
            self.waits, [half, wait, half]
        )

    def another_run(self, rng):
        work, wait = (each * rng.lognormvariate(0, SCATTER) for each in (self.work, self.wait))
        return replace(self, work=work, wait=wait)


def seeded(rng, waits, node, **more):
    """Two to ten minutes on up to four threads, of which up to 80% is waiting."""
    threads, seconds = rng.choice((1, 1, 2, 4)), 120 * 5 ** rng.random()
    written = threads * rng.choice((0.25, 0.5, 1, 1, 2))
    wait = 0.0 if waits == "none" else seconds * rng.uniform(0.1, 0.8)
    work = (seconds - wait) * min(threads, written)
    sizes = {"work": work, "wait": wait, "threads": threads, "written": written}
    return Program(waits=waits, node=node, **sizes | more)


def play(program, rng, records=(), estimate=None, start=START):
    """Runs the program under the operator's decision, and returns the job's last status."""
    written, follows = program.written, program.node == "limit-follows"
    job = resource(
        jobRef={"name": "job"},
        deadline=f"{round(4 * program.unpaced_seconds)}s",
        cpu={"max": f"{round(1000 * written)}m"},
        **{"work": {"cpuSeconds": estimate}, "reserve": 0} if estimate else {"work": KEY},
    )
    job.metadata.uid, job.metadata.creation_timestamp = f"job-{start}", start
    request, at, done, stalled, left = written, 0.0, 0.0, 0.0, program.stretches()

    def see(usage=None, **ended):
        pod = run(
            request,
            start=start - START,
            original=Size(cpu=written, limit=written),
            limit=request if follows else written,
            capped=follows or request == written,
            limit_follows=follows,
            memory=2**30,
            readings=Readings(usage=usage),
            **ended,
        )
        workload = Workload(
            ref=WorkloadRef(name="job", uid="job"),
            created_at=start,
            runs=(pod,),
            history_snapshot=HistorySnapshot(tuple(records)),
            **{"state": RunState.RUNNING} | ended,
        )
        result = decide(job, workload, start + at)
        job.status = result.status
        for action in result.actions:
            job.status = after_success(job.status, action, start + at)
        return next((each.cpu for each in result.actions if isinstance(each, Resize)), request)

    usage, sample_at = None, rng.uniform(*FIRST_SAMPLE)
    while left:
        if (size := see(usage)) != request:
            request = size
            see(usage)
        while left and at < sample_at:
            (work, wait), cores = left.pop(0), program.cores(request)
            share = min((sample_at - at) / (work / cores + wait), 1.0)
            at = sample_at if share < 1 else at + work / cores + wait
            done += share * work
            stalled += share * work / cores * (1 - cores / program.threads)
            left[:0] = [((1 - share) * work, (1 - share) * wait)] if share < 1 else []
        usage = Usage(start + at, done, stalled if program.shows_pressure else None)
        sample_at += rng.uniform(*SAMPLE_INTERVAL)
    see(state=RunState.SUCCEEDED, ended_at=start + at)
    prepare_record(job, job.status, start + at)
    return job.status


def error_of(status, program):
    return status.gain.memory_gib_hours.as_written * 3600 / program.unpaced_seconds - 1


def third_run(seed, waits, node, **more):
    """Returns the status and the truth of a job's third run. Its first one is not slowed."""
    rng, records = random.Random(f"{seed} {waits} {node}"), []
    usual = seeded(rng, waits, node, **more)
    for _ in range(3):
        program = usual.another_run(rng)
        status = play(program, rng, records, start=START + 3600 * len(records))
        records.insert(0, status.history.owed)
    return status, program


@pytest.mark.parametrize(("waits", "node"), [*zip(WAITS, 2 * NODES, strict=True)])
def test_with_a_history_the_baseline_is_within_a_tenth(waits, node):
    status, program = third_run(0, waits, node)
    assert status.resizes
    assert abs(error_of(status, program)) < 0.1, program
    assert not status.gain.is_estimated


@pytest.mark.e2e
@pytest.mark.parametrize("node", NODES)
def test_so_it_is_for_nearly_all_of_many_jobs(node):
    errors = sorted(
        abs(error_of(*third_run(seed, waits, node))) for waits in WAITS for seed in range(15)
    )
    print(f"{node}: median {errors[45]:.1%}, worst {errors[-1]:.1%}")
    assert sum(each < 0.1 for each in errors) >= 0.95 * len(errors), errors[-10:]


IN_TURNS = Program(work=40, wait=100, waits="throughout", threads=1, written=0.5, node="idle")


def test_under_a_lowered_limit_a_run_shows_its_own_waits():
    program = replace(IN_TURNS, node="limit-follows")
    status = play(program, random.Random(0), estimate=program.work)
    assert status.gain.memory_gib_hours.held * 3600 > 1.3 * program.unpaced_seconds
    assert abs(error_of(status, program)) < 0.03
    assert not status.gain.is_estimated


def test_with_nothing_to_go_by_the_gain_errs_low_and_is_marked():
    program = replace(IN_TURNS, threads=4, written=4, work=400, node="busy")
    status = play(program, random.Random(0), estimate=program.work / 2)
    assert error_of(status, program) < 0.01
    assert status.gain.is_estimated
    assert status.gain.summary.endswith(" (estimated)")


def test_cpu_pressure_shows_that_a_smaller_request_cost_nothing():
    program = replace(IN_TURNS, written=2, shows_pressure=True)
    status = play(program, random.Random(0), estimate=program.work)
    assert status.resizes
    assert abs(error_of(status, program)) < 0.03
    assert not status.gain.is_estimated


def test_the_unpaced_run_is_handed_on_until_it_is_old_or_the_job_is_rewritten():
    rng, program = random.Random(0), replace(IN_TURNS, node="busy")
    first = play(program, rng).history.owed
    second = play(program, rng, [first], start=START + 3600).history.owed
    assert second.unpaced_run == first.unpaced_run
    assert first.unpaced_run.mean_cores == pytest.approx(40 / 180, rel=0.01)
    records = [second, first.model_copy(update={"unpaced_run": None})]
    third = play(program, rng, records, start=START + 7200)
    assert third.resizes
    assert not third.gain.is_estimated
    assert play(program, rng, records, start=START + 40 * 86400).gain.is_estimated
    assert play(replace(program, written=2), rng, records, start=START + 7200).gain.is_estimated
