"""The rules that size a job while it runs, and what they are told about it."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.history.policy.measuring import BUSY_SHARE
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.observe import ONE_THREAD, observe
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.policy.goals import WRAP_UP
from kubepace.deadlinejob.policy.recommend import STRIDE
from kubepace.simulate.jobs.model import MILLI, Job, JobKind, JobOptions, Workload

# The means of what a real kubelet does.
FIRST_SAMPLE, SAMPLE_PERIOD = 20.0, 14.0
# The Supervisor's constants, and the `desv_deadline` of its examples.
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
    """For each job, drawn once so that every rule is told the same. None if it is not paced."""
    draw, largest = random.Random(options.seed), max(host.size.cpu for host in workload.hosts)

    # Drawn apart, so that a history does not change the estimates.
    draw_earlier, error = random.Random(f"earlier {options.seed}"), options.estimate_error

    def terms(job: Job) -> DeadlineSpec:
        estimate = job.work / math.exp(draw.gauss(0.0, error))
        most = options.cpu_max.of(job.limit)
        most = min(max(math.ceil(most * MILLI - 1e-6), 1), largest) / MILLI
        return DeadlineSpec(
            due=job.submitted + options.slack * job.run_time,
            least=min(max(round(options.cpu_min, 3), 1 / MILLI), most),
            most=most,
            estimate=estimate,
            earlier_work=tuple(
                estimate * math.exp(draw_earlier.gauss(0.0, error))
                for _ in range(options.earlier_runs)
            ),
        )

    return [terms(job) if job.kind is JobKind.FINISHED else None for job in workload.jobs]


def past_run(job: Job, work: float) -> PastRun:
    """What the operator would record of a run of that much work at the job's written size."""
    written, seconds = job.size.cpu / MILLI, work / job.use
    # From CPU time alone, it takes a run that uses less than one thread could to be waiting.
    runnable = min(work / min(written, ONE_THREAD), seconds)
    return PastRun(
        cpu_seconds=work,
        most_cores=job.use,
        had_spare_cores=job.use < BUSY_SHARE * written,
        start_seconds=job.startup,
        wall_seconds=seconds,
        wait_seconds=seconds - runnable,
    )


class Pacer(Protocol):
    terms: DeadlineSpec

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        """Cores for each task. With none held, its first size."""

    def settle(self, allocated: float, done: float, now: float) -> float:
        """Learns what was granted, and says in how many seconds to ask again."""

    def limit(self, allocated: float) -> float:
        """The most cores that a task with that request may use."""


class KubepacePacer:
    def __init__(self, job: Job, terms: DeadlineSpec, options: JobOptions) -> None:
        self.terms, self._memory = terms, PacingState()
        self._written_limit = job.limit
        self._started_at: float | None = None
        self._reported_work = job.work if options.progress else None
        self._goal = Goal(
            start=job.released,
            deadline=terms.due - WRAP_UP,
            min_cpu=terms.least,
            max_cpu=terms.most,
            original_cpu=job.size.cpu / MILLI,
            reserve=options.reserve,
            estimate=terms.estimate,
            uncertainty=options.estimate_error,
            history=History(tuple(past_run(job, work) for work in terms.earlier_work)),
            expects_progress=options.progress,
        )

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        plan = PredictivePolicy().decide(self._snapshot(allocated, done, now), now)
        self._memory = plan.state
        return plan.desired

    def settle(self, allocated: float, done: float, now: float) -> float:
        if not self._memory.grant or self._memory.grant.cores != allocated:
            self._memory = observe(self._snapshot(allocated, done, now), now)
        left = self._goal.deadline - now
        if left <= 0 and allocated >= self.terms.most:
            return math.inf
        stride = max(SAMPLE_PERIOD if done else FIRST_SAMPLE, STRIDE * abs(left))
        return min(stride, left) if left > 1 else stride

    def limit(self, allocated: float) -> float:
        """As with `cpu.limit: Burst`."""
        return max(allocated, self._written_limit)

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
            state=self._memory,
        )


def supervisor_step(ratio: float) -> float:
    """The cores that it adds, given the CPU time used over that which is due."""
    return STEP * ((ratio < BEHIND) - (ratio > AHEAD))


class SupervisorPacer:
    """Its rule for Marathon apps. Resizes are free here, though each was a restart."""

    def __init__(self, job: Job, terms: DeadlineSpec) -> None:
        self.terms, self._began = terms, job.released

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        terms = self.terms
        if allocated is None:
            # It starts at whatever size was written. The even rate is a fair choice.
            self._began = now
            return terms.bounded(terms.estimate / max(terms.due - now, 1e-9))
        if not done:
            return allocated
        share_due = min((now - self._began) / max(terms.due - self._began, 1e-9), 1.0)
        ratio = done / (terms.estimate * share_due)
        return terms.bounded(allocated + supervisor_step(ratio))

    def settle(self, allocated: float, done: float, now: float) -> float:
        # A job that has outrun its estimate counts as ahead for good, so nothing changes any more.
        is_stuck = done > AHEAD * self.terms.estimate and allocated <= self.terms.least
        return math.inf if is_stuck else PERIOD

    def limit(self, allocated: float) -> float:
        """A task is capped at its size."""
        return allocated
