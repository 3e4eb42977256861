"""Objects of every kind in mid-life, with the statuses that the real decisions gave them."""

import yaml

from kubepace.api.bandwidthreport import BandwidthReport, BandwidthReportStatus
from kubepace.api.pacingpolicy import PacingPolicy
from kubepace.api.powerpool import PowerPool
from kubepace.api.savingsreport import SavingsReport
from kubepace.api.workflowhistory import WorkflowHistory
from kubepace.api.workhistory import WorkHistory
from kubepace.clients.marathon import App, Task
from kubepace.common.samples import Usage
from kubepace.deadlinejob.history.policy.learning import prepare_record
from kubepace.deadlinejob.history.policy.records import HistorySnapshot, with_record
from kubepace.deadlinejob.pacing.model import BetweenRuns, ByRestart
from kubepace.deadlinejob.policy.workload import Obstacle, Readings, RunState
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from kubepace.deadlinejob.targets import chronos, marathon
from kubepace.deadlinejob.targets import marathon_state as apps
from kubepace.powerpool.policy.snapshot import ActionStatus
from kubepace.savings.policy.runs import add_runs
from tests.deadlinejob.targets import test_chronos_state as tallies
from tests.deadlinejob.workflow.runs import CHAIN, Workflow
from tests.loadscaler.policy.test_decide import World as ScalerWorld
from tests.savings import jobs as ended
from tests.support import pool_world, power_world
from tests.support.helm import ROOT
from tests.support.snapshots import START, Life, run

WORK = {"cpuSeconds": 400, "historyKey": "nightly"}


def _work(life, cpu_seconds, until, start=0, cores=None, name="pod", run_has=None, **workload):
    """A program that prints its progress, and is granted what is asked. Returns its last run."""
    used, held = 0.0, cores or 0.5
    log, samples = ReaderState(), [Usage(START + start, 0.0)]
    for at in range(start + 15, until + 1, 15):
        used += 15 * held
        line = LogLine(START + at, f"frame {int(used * 25)}, {100 * used / cpu_seconds:.0f}%")
        usage = Usage(START + at, used)
        samples.append(usage)
        log = read_log(log, [line], LogRule(), samples)
        readings = Readings(usage=usage, log=log, progress_read_at=START + at)
        seen = {"name": name, "start": start, "readings": readings, "memory": 2.0**30}
        for action in life.see(at, run(held, **seen | (run_has or {})), **workload):
            held = cores or getattr(action, "cpu", held)
        if used + 15 * held >= cpu_seconds:
            break
    end = at + round((cpu_seconds - used) / held)
    return run(held, name=name, start=start, end=end, state=RunState.SUCCEEDED)


def _finished(cpu_seconds):
    life = Life(work=WORK, progress={"log": {}})
    last = _work(life, cpu_seconds, 2000, history_snapshot=HistorySnapshot())
    ended = {"state": RunState.SUCCEEDED, "ended_at": last.ended_at, "succeeded": 1}
    life.see(last.ended_at - START, last, **ended)
    prepare_record(life.job, life.status, last.ended_at)
    life.store(life.status)
    return life.job, last.ended_at


def _jobs():
    records = []
    for night, cpu_seconds in enumerate((380, 450, 410)):
        job, ended_at = _finished(cpu_seconds)
        names = {"uid": f"night-{night}", "finished_at": ended_at - (3 - night) * 86400}
        records = with_record(records, job.status.history.owed.model_copy(update=names))
    yield "succeeded", job, ended_at
    status = {"count": len(records), "records": records}
    metadata = power_world.meta("nightly", namespace="team")
    yield "nightly", WorkHistory(metadata=metadata, spec={"key": "nightly"}, status=status), START

    life = Life(work=WORK, progress={"log": {}}, deadline="30m", margin="2m")
    shape = {"completions": 2, "history_snapshot": HistorySnapshot(tuple(records))}
    first = _work(life, 420, 2000, **shape)
    start = int(first.ended_at - START)
    life.see(start, first, succeeded=1, **shape)
    _work(life, 420, start + 240, start, name="second", succeeded=1, **shape)
    yield "second-run", life.job, START + start + 240

    life = Life(work={"cpuSeconds": 900}, progress={"log": {}}, cpu={"max": "1"})
    _work(life, 1500, 420)
    yield "at-risk", life.job, START + 420

    life = Life(work={"cpuSeconds": 900}, progress={"log": {}})
    full = Obstacle("NodeFull", "the node has 600m free", fits=0.6)
    _work(life, 1500, 180, cores=0.5, run_has={"obstacle": full, "requested": 1.5})
    yield "refused", life.job, START + 180

    life = Life(work={"cpuSeconds": 800}, progress={"log": {}}, mode="Recommend")
    _work(life, 900, 300, cores=2.0)
    yield "recommended", life.job, START + 300


def _mesos_jobs():
    life = Life(chronos={"connection": "chronos", "name": "job"}, work={"iterations": 3})
    states = ((110, 0, "running"), (170, 1, "idle"), (190, 1, "running"))
    views = [(START + at, tallies.job(n, n and START + 168, state)) for at, n, state in states]
    notes = chronos.STATE_CODEC.dump(tallies.follow(*views))
    life.see(
        205,
        run(0.5, start=190),
        notes=notes,
        resizing=BetweenRuns(window_start=START, original_cpu=0.5),
        spec_hash=None,
    )
    yield "chronos", life.job, START + 205

    life = Life(marathon={"connection": "marathon", "id": "/render"}, work={"cpuSeconds": 400})
    task = Task(id="render.1", slave_id="agent-1", started_at=START + 2)
    app = App(id="/render", cpus=0.5, instances=1, tasks=[task], deployments=[])
    history = apps.with_observation(
        apps.MarathonAppState(name="render"), app, START + 5, keeps_work=False
    )
    notes = marathon.STATE_CODEC.dump(history)
    _work(life, 400, 120, cores=0.5, notes=notes, resizing=ByRestart(45, False), spec_hash=None)
    yield "marathon", life.job, START + 120


def _bandwidth():
    world = pool_world.World(groups=("map", "reduce"), billingPeriod="60s")
    world.add(3, "map", 30 * pool_world.M)
    world.add(1, "reduce", 5 * pool_world.M)
    world.add(1, "reduce", refusal="ShapingFailed")
    world.run_until(130).demand(300 * pool_world.M, "map")
    world.run_until(400).demand(20 * pool_world.M, "map")
    yield "two-groups", world.run_until(430).pool, world.now
    pods = list(world._snapshot().reports["node"].pods.values())
    shaped = sum(pod.rate is not None for pod in pods)
    status = BandwidthReportStatus(heartbeat_at=world.now, shaped=shaped, can_wake=True, pods=pods)
    yield "node", BandwidthReport(metadata=power_world.meta("node"), status=status), world.now


def _scaler():
    world = ScalerWorld(replicas={"max": 5}).run(200)
    world.cores = 0.01
    yield "up-then-down", world.run(190).scaler, world.now


def _power():
    example = yaml.safe_load((ROOT / "examples" / "powerpool.yaml").read_text())["spec"]
    world = power_world.World(5, learn=True, **{k: example[k] for k in ("watts", "timeZone")})
    world.boxes["n1"].pods.append(power_world.pod("database", 3500))
    world.run(200).pending.append(power_world.pod("report", 3000))
    world.run(100).boxes["n2"].pods.clear()
    world.boxes["n4"].fails_with = ActionStatus.NOT_SENT
    world.run(200).request("nightly", count=2, resources={"cpu": "3"}, holdFor="10m")
    world.run(60).pending += [power_world.pod(f"late-{n}", 3800) for n in range(3)]
    world.run(4).request("backfill", count=1, resources={"cpu": "3"})
    world.run(10)
    yield "rack", PowerPool(metadata=world.meta, spec=world.spec, status=world.status), world.now
    for name, each in (world.records | world.requests).items():
        yield name, each, world.now


def _recurring():
    spec = {"selector": {"matchLabels": {"tier": "batch"}}, "defaults": {"deadline": "06:00"}}
    skip = {"reason": "Hook", "count": 1, "message": "It is a hook", "example": "team/job/migrate"}
    status = {"matched": 3, "paced": 2, "skipped": 1, "skips": [skip]}
    yield (
        "nightly",
        PacingPolicy(metadata=power_world.meta("nightly"), spec=spec, status=status),
        START,
    )

    workflow = Workflow(CHAIN, allowed=700).start()
    workflow.see(300, CHAIN[0])
    meta, spec = power_world.meta("etl"), {"workflow": "etl"}
    yield "etl", WorkflowHistory(metadata=meta, spec=spec, status=workflow.status), START + 300

    week = SavingsReport(metadata=power_world.meta("2026-03-02"), spec={"weekOf": "2026-03-02"})
    recommended = {"spec": {"mode": "Recommend"}, "gain": ended.gain((4, 4, 1), (2, 2, 3))}
    add_runs(week.status, [ended.run("a"), ended.run("b", **recommended)], ended.PRICES)
    yield "week", week, ended.MONDAY + 60


def scenes():
    """Each is a name, an object, and the time at which it was stored."""
    for some in (_jobs, _mesos_jobs, _bandwidth, _scaler, _power, _recurring):
        yield from some()
