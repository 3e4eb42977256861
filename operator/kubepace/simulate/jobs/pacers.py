"""The rules that size a job while it runs: the operator's pacing policy, and two baselines.

kubepace decides at each sample at first, and then less often, as it does for a steady job. Resizes
are instant.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.demand import demand_of, latest_start, learnt_memory
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.observe import ONE_THREAD, observe
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.planner.policy.model import Demand
from kubepace.simulate.jobs.deadlines import DeadlineSpec
from kubepace.simulate.jobs.model import KIB, MILLI, Job, JobOptions

# These are the means of what a real kubelet does.
FIRST_SAMPLE, SAMPLE_PERIOD = 20.0, 14.0
# These are the Supervisor's constants, and the `desv_deadline` of its examples.
PERIOD, STEP, BEHIND, AHEAD = 120.0, 0.4, 0.95, 1.1
RIGHT_SIZE_HEADROOM = 1.1
# A job that has run for hours decides again after this share of its age, which bounds its cost.
_AGE_STRIDE = 0.1


class Pacer(ABC):
    """A rule that chooses the CPU request of one job's tasks."""

    spec: DeadlineSpec
    demand: Demand | None = None
    """What its last decision would tell the planner. Only kubepace has one."""

    @abstractmethod
    def desired(self, allocated: float | None, done: float, now: float) -> float:
        """Return the cores for each task. With none allocated, this is the first size."""

    @abstractmethod
    def settle(self, allocated: float, done: float, now: float) -> float:
        """Learn what was allocated, and return the seconds until the next decision."""

    @abstractmethod
    def limit(self, allocated: float) -> float:
        """Return the most cores that a task with that request may use."""


def past_run(job: Job, work: float) -> PastRun:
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


def goal_for(job: Job, spec: DeadlineSpec, options: JobOptions, now: float) -> Goal:
    """Return the goal of a job that arrives now."""
    goal = Goal(
        start=now,
        deadline=spec.due - PARAMETERS.wrap_up_seconds,
        min_cpu=spec.least,
        max_cpu=spec.most,
        original_cpu=job.size.cpu / MILLI,
        reserve=options.reserve,
        estimate=spec.estimate,
        uncertainty=options.estimate_error,
        history=History(tuple(past_run(job, work) for work in spec.earlier_work)),
        expects_progress=options.progress,
    )
    if (step := spec.step) is None:
        return goal
    finish_by = step.finish_by(now, spec.due, options.reserve)
    return replace(goal, deadline=goal.deadline - step.tail + step.rarely_needed).for_step(
        finish_by
    )


class KubepacePacer(Pacer):
    """The operator's own policy, with the limit of `cpu.limit: Burst`."""

    def __init__(self, job: Job, spec: DeadlineSpec, options: JobOptions, goal: Goal) -> None:
        self.spec, self._goal, self._state = spec, goal, PacingState()
        self._original_limit = job.limit
        self._started_at: float | None = None
        self._reported_work = job.work if options.progress else None
        may_wait = options.start == "Planned" and not options.no_planner
        self._latest_start = (
            latest_start(goal, options.node_start, goal.start) if may_wait else None
        )

    def unpaced_seconds(self, ended_at: float) -> float:
        """Return how long the operator would say that the job took, but for its hold and pacing."""
        activity = self._state.activity
        return ended_at - self._goal.start - (activity.seconds_slowed if activity else 0.0)

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        if allocated is None:
            # A pod's time counts from its release, and it has no state before it runs.
            self._goal, self._state = replace(self._goal, start=now), PacingState()
        plan = PredictivePolicy().decide(self._snapshot(allocated, done, now), now)
        self._state, self.demand = plan.state, demand_of(self._goal, plan, allocated or 0.0, now)
        if allocated is None:
            self.demand = replace(self.demand, latest_start=self._latest_start)
        return plan.desired

    def settle(self, allocated: float, done: float, now: float) -> float:
        if not self._state.allocation or self._state.allocation.cores != allocated:
            self._state = observe(self._snapshot(allocated, done, now), now)
        if not done:
            return FIRST_SAMPLE
        left, age = self._goal.deadline - now, now - (self._started_at or 0.0)
        longest = max(PARAMETERS.steady_wait_seconds, _AGE_STRIDE * age)
        if left <= 0 and allocated >= self.spec.most:
            return longest
        stride = max(SAMPLE_PERIOD, min(PARAMETERS.replay_stride * abs(left), longest))
        return min(stride, left) if left > 1 else stride

    def limit(self, allocated: float) -> float:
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


class RightSizer(Pacer):
    """A request that follows the job's use, and is never below its mean. It needs no deadline."""

    def __init__(self, job: Job, spec: DeadlineSpec) -> None:
        self.spec, self._job, self._sample = spec, job, Usage(0.0, 0.0)

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        before, self._sample = self._sample, Usage(now, done)
        rate = (done - before.cpu_seconds) / (now - before.at) if now > before.at else 0.0
        return min(RIGHT_SIZE_HEADROOM * max(rate, self._job.use), self._job.size.cpu / MILLI)

    def settle(self, allocated: float, done: float, now: float) -> float:
        return PARAMETERS.steady_wait_seconds if self._job.phases else math.inf

    def limit(self, allocated: float) -> float:
        return self._job.limit


def supervisor_step(ratio: float) -> float:
    """Return the cores that the Supervisor adds, given the CPU time used over that due."""
    return STEP * ((ratio < BEHIND) - (ratio > AHEAD))


class SupervisorPacer(Pacer):
    """The Supervisor's fixed steps, which also cap a task. Its restarts are free here."""

    def __init__(self, spec: DeadlineSpec, now: float) -> None:
        self.spec, self._began, self._due = spec, now, spec.step_due(now)

    def desired(self, allocated: float | None, done: float, now: float) -> float:
        spec = self.spec
        if allocated is None:
            # It starts at whatever size was written. The even rate is a fair choice.
            self._began = now
            return spec.bounded(spec.estimate / max(self._due - now, 1e-9))
        if not done:
            return allocated
        share_due = min((now - self._began) / max(self._due - self._began, 1e-9), 1.0)
        ratio = done / (spec.estimate * share_due)
        return spec.bounded(allocated + supervisor_step(ratio))

    def settle(self, allocated: float, done: float, now: float) -> float:
        # A job that has outrun its estimate counts as ahead for good, so nothing changes any more.
        is_stuck = done > AHEAD * self.spec.estimate and allocated <= self.spec.least
        return math.inf if is_stuck else PERIOD

    def limit(self, allocated: float) -> float:
        return allocated


class MemoryPeaks:
    """The peaks of each recurring step's runs, from which `memory: Learn` sets requests."""

    def __init__(self) -> None:
        self._histories: dict[str, History] = {}

    def request(self, job: Job) -> int | None:
        history, written = self._histories.get(job.key), job.size.memory
        if history is None or written is None:
            return written
        return math.ceil(learnt_memory(history, written * KIB) / KIB)

    def record(self, job: Job, *, was_killed: bool) -> None:
        if not (job.key and job.peak_memory):
            return
        runs = self._histories.get(job.key, History()).runs
        if not was_killed:
            runs = (*runs, PastRun(cpu_seconds=job.work, peak_memory=job.peak_memory * KIB))
        kept = runs[-PACING.runs_considered :]
        self._histories[job.key] = History(kept, ran_out_of_memory=was_killed)
