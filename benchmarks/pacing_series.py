"""A simulated Chronos job: runs in turn, each of which keeps the size that it starts with."""

import math
import random
from dataclasses import dataclass, replace
from statistics import fmean

from benchmarks.pacing_simulator import Outcome
from kubepace.deadlinejob.pacing.model import BetweenRuns, Goal, Policy, Snapshot, Timing

# The deviation of ln(wall time) between runs of one size.
SCATTER = 0.07
# The Supervisor's constants, and the `desv_deadline` of its examples.
ALLOWANCE, STEP, LATE, EARLY = 45.0, 0.4, 0.95, 0.2


@dataclass(frozen=True, kw_only=True)
class Job:
    goal: Goal
    runs: int
    work: float
    fixed: float
    gaps: tuple[float, float]
    original_cpu: float
    declared_seconds: float
    usable_cpu: float = math.inf
    capped: bool = True

    def seconds(self, cpu: float) -> float:
        cores = min(cpu, self.usable_cpu) if self.capped else self.usable_cpu
        return self.fixed + self.work / cores

    def fastest(self) -> float:
        return self.runs * (self.seconds(self.goal.max_cpu) + fmean(self.gaps))


def site_job(rng: random.Random) -> Job:
    """The declared time is out by up to a factor of two, and half the jobs use one core at most."""
    runs, original = rng.randint(4, 14), rng.choice([0.5, 1.0])
    declared = rng.uniform(0.6, 0.9) * 1800 / runs
    seconds, fixed_share = declared * 2 ** rng.uniform(-1, 1), rng.uniform(0, 0.3)
    return Job(
        goal=Goal(start=0, deadline=1800, min_cpu=0.1, max_cpu=2, reserve=0),
        runs=runs,
        work=seconds * (1 - fixed_share) * original,
        fixed=seconds * fixed_share,
        gaps=(5, 25),
        original_cpu=original,
        declared_seconds=declared,
        usable_cpu=rng.choice([1.0, math.inf]),
    )


def uncapped_job(rng: random.Random) -> Job:
    return replace(site_job(rng), capped=False, usable_cpu=1.0)


def short_job(rng: random.Random) -> Job:
    work, original = rng.uniform(3, 5), rng.choice([0.1, 0.2, 0.3, 0.5])
    return Job(
        goal=Goal(start=0, deadline=rng.uniform(90, 130), min_cpu=0.1, max_cpu=0.6, reserve=0),
        runs=rng.randint(5, 6),
        work=work,
        fixed=1.0,
        gaps=(3, 5),
        original_cpu=original,
        declared_seconds=work / original * rng.uniform(2, 3) ** rng.choice([-1, 1]),
    )


def _supervisor_size(job: Job, timings: list[Timing], now: float) -> float:
    if not timings:
        return job.original_cpu
    finish = now + (job.runs - len(timings)) * (job.declared_seconds + ALLOWANCE)
    direction = (finish > LATE * job.goal.deadline) - (finish < EARLY * job.goal.deadline)
    return min(max(timings[-1].cpu + direction * STEP, job.goal.min_cpu), job.goal.max_cpu)


def simulate(job: Job, policy: Policy | None, rng: random.Random) -> Outcome:
    """With no policy, the Supervisor's rule decides."""
    outcome, now = Outcome(), 0.0
    timings: list[Timing] = []
    gaps: list[float] = []
    for later_runs in reversed(range(job.runs)):
        if policy is None:
            cpu = _supervisor_size(job, timings, now)
        else:
            resizing = BetweenRuns(
                window_start=0,
                original_cpu=job.original_cpu,
                declared_seconds=job.declared_seconds,
                timings=tuple(timings),
            )
            gap = fmean(gaps[1:]) if gaps[1:] else None
            goal = replace(job.goal, start=now, later_runs=later_runs, run_gap=gap)
            plan = policy.decide(Snapshot(goal=replace(goal, resizing=resizing)), now)
            outcome.plans.append(plan)
            cpu = plan.desired
        if not timings or cpu != timings[-1].cpu:
            outcome.sizes.append(cpu)
        gaps.append(rng.uniform(*job.gaps))
        timings.append(Timing(cpu, job.seconds(cpu) * rng.lognormvariate(0, SCATTER)))
        now += gaps[-1] + timings[-1].seconds
        outcome.core_seconds += cpu * (gaps[-1] + timings[-1].seconds)
    outcome.finish = now
    return outcome
