"""The shipped Predictive policy, with its defaults, in the form that the cluster judge calls.

Each job is a Burstable pod whose original request, limit and `cpu.max` are what it asked for.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from kubepace.api.deadlinejob.spec import CpuSpec
from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy


class Pod(Protocol):
    id: int
    asked_cpu: float
    work_guess: float
    due: float
    request: float
    age: float
    used: float


class Node(Protocol):
    pods: Sequence[Pod]


class View(Protocol):
    now: float
    waiting: Sequence[Pod]
    nodes: Sequence[Node]
    error: float


class Order(NamedTuple):
    request: float
    limit: float
    memory: float | None = None
    node: int | None = None


def make_policy() -> Callable[[View], dict[int, Order]]:
    policy = PredictivePolicy()
    goals: dict[int, Goal] = {}
    states: dict[int, PacingState] = {}

    def size(pod: Pod, view: View) -> Order:
        if pod.id not in goals:
            goals[pod.id] = Goal(
                start=view.now,
                deadline=pod.due,
                min_cpu=CpuSpec(max=pod.asked_cpu).least,
                max_cpu=pod.asked_cpu,
                original_cpu=pod.asked_cpu,
                estimate=pod.work_guess,
                uncertainty=view.error,
            )
        has_run = pod.age > 0
        snapshot = Snapshot(
            goal=goals[pod.id],
            allocated=pod.request if has_run else None,
            started_at=view.now - pod.age if has_run else None,
            usage=Usage(view.now, pod.used) if has_run else None,
            state=states.get(pod.id, PacingState()),
        )
        plan = policy.decide(snapshot, view.now)
        states[pod.id] = plan.state
        return Order(plan.desired, limit=pod.asked_cpu)

    def decide(view: View) -> dict[int, Order]:
        placed = [pod for node in view.nodes for pod in node.pods]
        return {pod.id: size(pod, view) for pod in (*placed, *view.waiting)}

    return decide
