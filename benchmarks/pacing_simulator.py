"""One simulated run under a policy, observed the way the operator observes a pod."""

import math
import random
from collections import deque
from dataclasses import dataclass, field

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Plan, Policy, Snapshot

# Seconds, as measured on a real node.
SAMPLE_INTERVAL = (10.0, 18.0)
FIRST_SAMPLE = (10.0, 30.0)
DECISION_INTERVAL = (5.0, 15.0)
RESIZE_LATENCY = 1.0
# A run that takes this many times the time allowed is abandoned.
PATIENCE = 4


@dataclass(frozen=True, kw_only=True)
class Run:
    """The truth about a run, of which the policy is told only the goal. Times count from 0."""

    goal: Goal
    work: float
    startup: float = 3.0
    usable_cpu: float = math.inf
    slow_from: float = math.inf
    slow_until: float = math.inf
    slow_share: float = 1.0
    phases: tuple[float, ...] = ()
    """The relative work of equal stretches of progress. Empty if the run reports none."""
    report_every: float = 0.01

    def speed(self, now: float, cores: float) -> float:
        share = self.slow_share if self.slow_from <= now < self.slow_until else 1.0
        return min(cores, self.usable_cpu) * share if now >= self.startup else 0.0

    def reported(self, done: float) -> float:
        rest, stretches = done / self.work * sum(self.phases), 0.0
        for phase in self.phases:
            stretches += min(max(rest / phase, 0.0), 1.0)
            rest -= phase
        return stretches / len(self.phases) // self.report_every * self.report_every

    def least_cpu(self, finish: float) -> float:
        """The constant cores that end the run at that time, if it could use any number."""
        slowed = max(min(self.slow_until, finish) - max(self.slow_from, self.startup), 0.0)
        working = finish - self.startup - slowed * (1 - self.slow_share)
        return self.work / working if working > 0 else math.inf


@dataclass
class Outcome:
    finish: float = 0.0
    core_seconds: float = 0.0
    sizes: list[float] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)


def simulate(
    run: Run, policy: Policy, rng: random.Random, *, tick: float = 1.0, repeats: int = 1
) -> Outcome:
    """Run to the end, asking the policy `repeats` times for every decision."""
    outcome, state = Outcome(), PacingState()
    now, done = run.goal.start, 0.0
    allocated: float | None = None
    usage: Usage | None = None
    progress: Progress | None = None
    resizes: deque[tuple[float, float]] = deque()
    next_decision, next_sample = now, run.startup + rng.uniform(*FIRST_SAMPLE)
    while done < run.work and now < PATIENCE * run.goal.deadline:
        if now >= next_sample:
            usage, next_sample = Usage(now, done), now + rng.uniform(*SAMPLE_INTERVAL)
        if run.phases and (fraction := run.reported(done)) > (progress.fraction if progress else 0):
            progress = Progress(now, fraction)
        # A granted resize is a watch event, which brings a decision of its own.
        granted = bool(resizes) and now >= resizes[0][0]
        if granted:
            allocated = resizes.popleft()[1]
            outcome.sizes.append(allocated)
        if granted or now >= next_decision:
            for _ in range(repeats):
                seen = Snapshot(
                    goal=run.goal, allocated=allocated, usage=usage, progress=progress, state=state
                )
                plan = policy.decide(seen, now)
                state = plan.state
            outcome.plans.append(plan)
            if plan.desired != allocated and not resizes:
                resizes.append((now + RESIZE_LATENCY, plan.desired))
            next_decision = now + rng.uniform(*DECISION_INTERVAL)
        done += run.speed(now, allocated or 0.0) * tick
        outcome.core_seconds += (allocated or 0.0) * tick
        now += tick
    outcome.finish = now
    return outcome
