"""Recommend mode's estimate of what pacing would have held, from a simulated shadow of each run.

The real pod keeps its size, so it gets ahead of the plan or falls behind, and the size recommended
for it says little of what pacing would have held. Its *shadow run* is therefore played through the
same policy, with the same estimate, history and deadline.

A shadow run uses all the CPU that it holds, up to what the real run used where no limit held that
back. It works at an even pace, reports true progress if the job reports any, and always finds room
on its node. So the estimate is too low for a job with long waits, and for one that sits at its
limit but could not use more.
"""

import math
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Mode
from kubepace.common.samples import Progress, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Policy, Snapshot
from kubepace.deadlinejob.policy.accounting import active_runs, newest_usage
from kubepace.deadlinejob.policy.goals import choose_policy, goals_for
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import CpuBounds, PodRequest, Run, Workload


@dataclass(frozen=True, slots=True, kw_only=True)
class ShadowRun:
    """A simulated run at the time `at`. It is stored in `status.runs[].twin` by these names."""

    at: float = 0.0
    cpu: float | None = None
    work: float = 0.0
    held: float = 0.0
    """The core-seconds that its pod has reserved."""
    memory: PacingState = field(default_factory=PacingState)


SHADOW_RUN_CODEC = StateCodec(ShadowRun)


@dataclass(frozen=True, slots=True, kw_only=True)
class _Simulation:
    policy: Policy
    goal: Goal
    bounds: CpuBounds
    pod: PodRequest
    usable: float
    """The most cores that the program can use."""
    unbound: float
    """The cores that it uses whatever it holds, where no limit would follow the request."""
    reported_work: float | None
    """The whole work, if the program reports its progress through it."""

    def speed(self, cpu: float) -> float:
        return max(min(cpu, self.usable), self.unbound, 0.001)

    def play(self, shadow: ShadowRun, until: float) -> ShadowRun:
        """Let the shadow run work at its size until then, and size it again."""
        seconds, cpu, total = max(0.0, until - shadow.at), shadow.cpu, self.reported_work
        work = shadow.work + (self.speed(cpu) * seconds if cpu else 0.0)
        snapshot = Snapshot(
            goal=self.goal,
            allocated=cpu,
            usage=Usage(until, work) if work else None,
            progress=Progress(until, min(work / total, 0.99)) if total and work else None,
            state=shadow.memory,
        )
        plan = self.policy.decide(snapshot, until)
        size = self.bounds.clamp(plan.desired)
        held = shadow.held + (self.pod.total(cpu) * seconds if cpu else 0.0)
        return ShadowRun(at=until, cpu=size, work=work, held=held, memory=plan.state)


def has_shadow_run(job: DeadlineJob, run: Run, record: RunStatus) -> bool:
    """Tell whether the run could have been paced, and has only been watched."""
    is_untouched = job.spec.mode is Mode.RECOMMEND and record.requested_at is None
    return is_untouched and run.bounds.why_fixed is None and not job.spec.mesos


def with_shadow_runs(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Play each record's shadow run until now, and set `cpuIfPaced` to the CPU that they hold."""
    records, sizes = [], []
    for run, record in active_runs(workload, status.runs):
        state = None
        if has_shadow_run(job, run, record) and run.started_at is not None:
            usage = newest_usage(record)
            simulation = _simulation(job, status, workload, run, usage, record.expected_work)
            shadow = SHADOW_RUN_CODEC.load(record.twin or {})
            if shadow.cpu is None:
                shadow = simulation.play(shadow, run.started_at)
            # Until the real run is measured, nothing says how fast its shadow would work.
            shadow = simulation.play(shadow, now) if usage else shadow
            sizes.append(shadow.cpu or 0.0)
            state = SHADOW_RUN_CODEC.dump(shadow)
        records.append(record.model_copy(update={"twin": state}))
    cpu = round(sum(sizes), 3) if sizes else None
    return status.model_copy(update={"runs": records, "cpu_if_paced": cpu})


def replay_shadow_run(job: DeadlineJob, workload: Workload, run: Run, end: Usage) -> ShadowRun:
    """Play a shadow run from start to end, with the work that the real run turned out to have."""
    # The job's last status has not yet learnt from this run, and neither must its shadow.
    before, work = replace(workload, succeeded=max(0, workload.succeeded - 1)), end.cpu_seconds
    simulation = _simulation(job, job.status, before, run, end, work)
    started_at = run.started_at or end.at
    placed_at, goal = min(run.placed_at or started_at, started_at), simulation.goal
    first = simulation.play(ShadowRun(), placed_at).cpu or 0.0
    held = run.pod_cpu.total(first) * (started_at - placed_at)
    shadow = ShadowRun(at=started_at, cpu=first, held=held)
    shadow = simulation.play(shadow, started_at)
    while True:
        cpu, time_left = shadow.cpu or 0.0, goal.deadline - shadow.at
        needed = (work - shadow.work) / simulation.speed(cpu)
        stride = max(goal.sample_period, PARAMETERS.replay_stride * min(time_left, needed))
        if needed <= stride or time_left <= 0:
            held = shadow.held + run.pod_cpu.total(cpu) * needed
            return ShadowRun(at=shadow.at + needed, work=work, held=held)
        shadow = simulation.play(shadow, shadow.at + stride)


def _simulation(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run,
    usage: Usage | None,
    work: float | None,
) -> _Simulation:
    spec, started_at = job.spec, run.started_at or run.created_at
    # Had the earlier runs been paced too, they would have left this one less time.
    deadline = (status.deadline_at or started_at) - (status.ledger.delay_if_paced or 0.0)
    [goal] = goals_for(spec, status, workload, [run], deadline, started_at)
    rate = usage.cpu_seconds / max(usage.at - started_at, 1.0) if usage else 0.0
    is_throttled = usage is None or rate >= PARAMETERS.throttled_share * (run.limit or math.inf)
    reports = spec.progress is not None and status.progress is not None
    return _Simulation(
        policy=choose_policy(spec.policy),
        goal=goal.within(run.bounds),
        bounds=run.bounds,
        pod=run.pod_cpu,
        usable=math.inf if is_throttled else rate,
        unbound=0.0 if run.limit_follows else rate,
        reported_work=work if reports else None,
    )
