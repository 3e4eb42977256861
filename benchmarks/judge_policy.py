"""The shipped Predictive policy, with `reserve: 0`, in the form that the pacing judge calls."""

from collections.abc import Callable
from typing import Protocol

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy


class Spec(Protocol):
    deadline: float
    estimate: float | None
    uncertainty: float | None
    past_runs: tuple[float, ...]
    min_cpu: float
    max_cpu: float


class Sample(Protocol):
    now: float
    cpu: float
    sampled_at: float | None
    cpu_seconds: float | None
    progress: float | None


def never_waited(work: float, cores: float) -> PastRun:
    """The record of one of the judge's earlier runs, which only compute."""
    return PastRun(cpu_seconds=work, wall_seconds=work / cores, wait_seconds=0.0)


def make_policy(spec: Spec) -> Callable[[Sample], float]:
    policy, state = PredictivePolicy(), PacingState()
    goal = Goal(
        start=0.0,
        deadline=spec.deadline,
        min_cpu=spec.min_cpu,
        max_cpu=spec.max_cpu,
        reserve=0,
        estimate=spec.estimate,
        uncertainty=spec.uncertainty,
        history=History(tuple(never_waited(work, spec.max_cpu) for work in spec.past_runs)),
    )

    def decide(sample: Sample) -> float:
        nonlocal state
        at, used, fraction = sample.sampled_at, sample.cpu_seconds, sample.progress
        snapshot = Snapshot(
            goal=goal,
            allocated=sample.cpu or None,
            usage=None if at is None or used is None else Usage(at, used),
            progress=None if at is None or fraction is None else Progress(at, fraction),
            state=state,
        )
        plan = policy.decide(snapshot, sample.now)
        state = plan.state
        return plan.desired

    return decide
