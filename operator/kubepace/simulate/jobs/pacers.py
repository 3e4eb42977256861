"""The rules that size a job while it runs: the operator's pacing policy, and a simple baseline.

kubepace decides at each sample, or after 5% of the time left if that is more. Resizes are instant.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.observe import ONE_THREAD, observe
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.simulate.jobs.model import MILLI, Job, JobKind, JobOptions, Workload

# These are the means of what a real kubelet does.
FIRST_SAMPLE, SAMPLE_PERIOD = 20.0, 14.0
# These are the Supervisor's constants, and the `desv_deadline` of its examples.
PERIOD, STEP, BEHIND, AHEAD = 120.0, 0.4, 0.95, 1.1


@dataclass(frozen=True, slots=True)
class DeadlineSpec:
    """What a user would have written in the DeadlineJob."""

    due: float
    least: float
    most: float
    estimate: float
    earlier_work: tuple[float, ...] = ()
    """The work of each earlier run in its history."""

    def bounded(self, cores: float) -> float:
        return min(max(cores, self.least), self.most)


def deadline_specs(workload: Workload, options: JobOptions) -> Sequence[DeadlineSpec | None]:
    """Draw each job's spec once, so that every rule gets the same. An unpaced job has None."""
    draw, largest = random.Random(options.seed), max(host.size.cpu for host in workload.hosts)
    # Histories have their own generator, so that adding one does not change the estimates.
    draw_earlier, error = random.Random(f"earlier {options.seed}"), options.estimate_error

    def spec(job: Job) -> DeadlineSpec:
        estimate = job.work / math.exp(draw.gauss(0.0, error))
        most = options.cpu_max.amount * (job.limit if options.cpu_max.is_relative else 1)
        most = min(max(math.ceil(most * MILLI - 1e-6), 1), largest) / MILLI
        least = min(max(round(options.cpu_min, 3), 1 / MILLI), most)
        errors = (draw_earlier.gauss(0.0, error) for _ in range(options.earlier_runs))
        earlier = tuple(estimate * math.exp(each) for each in errors)
        due = job.submitted + options.slack * job.run_time
        return DeadlineSpec(due, least, most, estimate, earlier)

    return [spec(job) if job.kind is JobKind.FINISHED else None for job in workload.jobs]


def _past_run(job: Job, work: float) -> PastRun:
    """Return what the operator would record of that much work at the job's original size."""
    original, seconds = job.size.cpu / MILLI, work / job.use
    # Knowing only CPU time, the operator assumes that a run which uses under one thread waits.
    runnable = min(work / min(original, ONE_THREAD), seconds)
    return PastRun(
        cpu_seconds=work,
        most_cores=job.use,
        had_spare_cores=job.use < PACING.busy_share * original,
        start_seconds=job.startup,
        wall_seconds=seconds,
        wait_seconds=seconds - runnable,
    )


class KubepacePacer:
    """The operator's own policy, with the limit of `cpu.limit: Burst`."""

    def __init__(self, job: Job, spec: DeadlineSpec, options: JobOptions) -> None:
        self.spec, self._state = spec, PacingState()
        self._original_limit = job.limit
        self._started_at: float | None = None
        self._reported_work = job.work if options.progress else None
        self._goal = Goal(
            start=job.released,
            deadline=spec.due - PARAMETERS.wrap_up_seconds,
            min_cpu=spec.least,
            max_cpu=spec.most,
            original_cpu=job.size.cpu / MILLI,
            reserve=options.reserve,
            estimate=spec.estimate,
            uncertainty=options.estimate_error,
            history=History(tuple(_past_run(job, work) for work in spec.earlier_work)),
            expects_progress=options.progress,
        )

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        """Return the cores for each task. With none allocated, this is the first size."""
        plan = PredictivePolicy().decide(self._snapshot(allocated, done, now), now)
        self._state = plan.state
        return plan.desired

    def settle(self, allocated: float, done: float, now: float) -> float:
        """Learn what was allocated, and return the seconds until the next decision."""
        if not self._state.allocation or self._state.allocation.cores != allocated:
            self._state = observe(self._snapshot(allocated, done, now), now)
        left = self._goal.deadline - now
        if left <= 0 and allocated >= self.spec.most:
            return math.inf
        stride = max(SAMPLE_PERIOD if done else FIRST_SAMPLE, PARAMETERS.replay_stride * abs(left))
        return min(stride, left) if left > 1 else stride

    def limit(self, allocated: float) -> float:
        """Return the most cores that a task with that request may use."""
        return max(allocated, self._original_limit)

    def _snapshot(self, allocated: float | None, done: float, now: float) -> Snapshot:
        if allocated is not None and self._started_at is None:
            self._started_at = now
        percent = min(int(100 * done / self._reported_work), 99) if self._reported_work else 0
        return Snapshot(
            goal=self._goal,
            allocated=allocated,
            started_at=self._started_at,
            usage=Usage(now, done) if done else None,
            progress=Progress(now, percent / 100) if percent else None,
            state=self._state,
        )


def supervisor_step(ratio: float) -> float:
    """Return the cores that the Supervisor adds, given the CPU time used over that due."""
    return STEP * ((ratio < BEHIND) - (ratio > AHEAD))


class SupervisorPacer:
    """The Supervisor's fixed steps, which also cap a task. Its restarts are free here."""

    def __init__(self, job: Job, spec: DeadlineSpec) -> None:
        self.spec, self._began = spec, job.released

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        spec = self.spec
        if allocated is None:
            # It starts at whatever size was written. The even rate is a fair choice.
            self._began = now
            return spec.bounded(spec.estimate / max(spec.due - now, 1e-9))
        if not done:
            return allocated
        share_due = min((now - self._began) / max(spec.due - self._began, 1e-9), 1.0)
        ratio = done / (spec.estimate * share_due)
        return spec.bounded(allocated + supervisor_step(ratio))

    def settle(self, allocated: float, done: float, now: float) -> float:
        # A job that has outrun its estimate counts as ahead for good, so nothing changes any more.
        is_stuck = done > AHEAD * self.spec.estimate and allocated <= self.spec.least
        return math.inf if is_stuck else PERIOD

    def limit(self, allocated: float) -> float:
        return allocated


Pacer = KubepacePacer | SupervisorPacer
"""A rule that chooses the CPU request of one job's tasks."""
