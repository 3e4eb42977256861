"""MERGED: In `Recommend` mode, what pacing would have made of each run.

The run as it would have gone under `Enforce`, played through the same policy.

Advice for the real pod is no measure of that: at its own size it gets ahead or falls behind, and
the advice follows.
"""

import math
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Mode
from kubepace.common.samples import Progress, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Policy, Snapshot
from kubepace.deadlinejob.policy.accounting import Tracked, newest_usage
from kubepace.deadlinejob.policy.baseline import THROTTLED
from kubepace.deadlinejob.policy.goals import choose_policy, goals_for
from kubepace.deadlinejob.policy.resize import within
from kubepace.deadlinejob.policy.workload import CpuBounds, Run, Workload

# A replay decides again after this share of the time that the run has left, which bounds its cost.
STRIDE = 0.05


@dataclass(frozen=True, slots=True, kw_only=True)
class ShadowRun:
    at: float = 0.0
    cpu: float | None = None
    work: float = 0.0
    held: float = 0.0
    memory: PacingState = field(default_factory=PacingState)


@dataclass(frozen=True, slots=True, kw_only=True)
class Setting:
    policy: Policy
    goal: Goal
    bounds: CpuBounds
    usable: float = math.inf
    """The most cores that the program can use."""
    unbound: float = 0.0
    """The cores that it uses whatever it holds, where no limit would follow the request."""
    reported_work: float | None = None
    """The whole work, if the program reports its progress through it."""

    def speed(self, cpu: float) -> float:
        return max(min(cpu, self.usable), self.unbound, 0.001)


def play(twin: ShadowRun, setting: Setting, until: float) -> ShadowRun:
    """Works at its size until then, and decides again."""
    seconds, cpu = max(0.0, until - twin.at), twin.cpu
    work = twin.work + (setting.speed(cpu) * seconds if cpu else 0.0)
    total = setting.reported_work
    snapshot = Snapshot(
        goal=setting.goal,
        allocated=cpu,
        usage=Usage(until, work) if work else None,
        progress=Progress(until, min(work / total, 0.99)) if total and work else None,
        state=twin.memory,
    )
    plan = setting.policy.decide(snapshot, until)
    return ShadowRun(
        at=until,
        cpu=within(setting.bounds, plan.desired),
        work=work,
        held=twin.held + (cpu or 0.0) * seconds,
        memory=plan.state,
    )


def replay(setting: Setting, placed_at: float, started_at: float, work: float) -> ShadowRun:
    """Returns the twin at its end, having done the work that the real run turned out to have."""
    first = play(ShadowRun(), setting, placed_at).cpu or 0.0
    twin = ShadowRun(at=started_at, cpu=first, held=first * (started_at - placed_at))
    twin = play(twin, setting, started_at)
    goal = setting.goal
    while True:
        cpu, time_left = twin.cpu or 0.0, goal.deadline - twin.at
        needed = (work - twin.work) / setting.speed(cpu)
        stride = max(goal.sample_period, STRIDE * min(time_left, needed))
        if needed <= stride or time_left <= 0:
            return ShadowRun(at=twin.at + needed, cpu=cpu, work=work, held=twin.held + cpu * needed)
        twin = play(twin, setting, twin.at + stride)


SHADOW_RUN_CODEC = StateCodec(ShadowRun)


def is_only_advised(job: DeadlineJob, run: Run, record: RunStatus) -> bool:
    is_untouched = job.spec.mode is Mode.RECOMMEND and record.requested_at is None
    return is_untouched and run.bounds.why_fixed is None


def follow_twins(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, tracked: Tracked, now: float
) -> None:
    """Sets `cpuIfPaced`, and keeps each twin in its run's record."""
    sizes = []
    for run, record in tracked:
        twin = None
        if is_only_advised(job, run, record) and run.started_at is not None:
            usage = newest_usage(record)
            setting = _setting(job, status, workload, run, usage, record.expected_work)
            twin = SHADOW_RUN_CODEC.load(record.twin or {})
            if twin.cpu is None:
                twin = play(twin, setting, run.started_at)
            # Until the real run is measured, nothing says how fast its twin would work.
            twin = play(twin, setting, now) if usage else twin
            sizes.append(twin.cpu or 0.0)
        record.twin = SHADOW_RUN_CODEC.dump(twin) if twin else None
    status.cpu_if_paced = round(sum(sizes), 3) if sizes else None


def if_paced(job: DeadlineJob, workload: Workload, run: Run, end: Usage) -> ShadowRun:
    """Goes by the status from before the run ended, which has not yet learnt from it."""
    before = replace(workload, succeeded=max(0, workload.succeeded - 1))
    setting = _setting(job, job.status, before, run, end, end.cpu_seconds)
    started_at = run.started_at or end.at
    return replay(
        setting, min(run.placed_at or started_at, started_at), started_at, end.cpu_seconds
    )


def _setting(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run,
    usage: Usage | None,
    work: float | None,
) -> Setting:
    spec, started_at = job.spec, run.started_at or run.created_at
    # Had the earlier runs been paced too, they would have left this one less time.
    deadline = (status.deadline_at or started_at) - (status.ledger.delay_if_paced or 0.0)
    [aim] = goals_for(spec, status, workload, [run], deadline, started_at)
    rate = usage.cpu_seconds / max(usage.at - started_at, 1.0) if usage else 0.0
    is_throttled = usage is None or rate >= THROTTLED * (run.limit or math.inf)
    reports = spec.progress is not None and status.progress is not None
    return Setting(
        policy=choose_policy(spec.policy),
        goal=aim.within(run.bounds),
        bounds=run.bounds,
        usable=math.inf if is_throttled else rate,
        unbound=0.0 if run.limit_follows else rate,
        reported_work=work if reports else None,
    )
