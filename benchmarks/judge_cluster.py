"""The shipped planner and pacing, in the form that the cluster judge calls.

Every setting has its default, but for `start: Planned` and `memory: Learn`. The environment
variables `KUBEPACE_START` and `KUBEPACE_MEMORY` choose other values of those two. The
setting `planner.nodeStart` is the judge's boot time.

Each job is a Burstable pod whose original request, limit and `cpu.max` are what it asked for. The
judge's guesses of its work and its cores stand for the record of one earlier run. Each step of a
workflow has the deadline that the judge gives it.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from kubepace.api.deadlinejob.spec import CpuSpec
from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing.demand import demand_of, latest_start, learnt_memory
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.policy.parameters import PARAMETERS as DECISION
from kubepace.planner.policy import model
from kubepace.planner.policy.plan import plan
from kubepace.scheduling import fit

GIB = 2**30
# The operator acts within seconds, but the judge may not call for this long.
LONGEST_STEP = 300.0


class Pod(Protocol):
    id: int
    key: str
    asked_cpu: float
    asked_memory: float
    work_guess: float
    cores_guess: float
    due: float
    request: float
    memory: float
    age: float
    used: float


class Node(Protocol):
    id: int
    pods: Sequence[Pod]


class View(Protocol):
    now: float
    waiting: Sequence[Pod]
    nodes: Sequence[Node]
    cores: float
    memory: float
    boot: float
    error: float
    peaks: Mapping[str, Sequence[float]]


class Order(NamedTuple):
    request: float
    limit: float
    memory: float | None = None
    node: int | None = None


@dataclass
class Job:
    """What a DeadlineJob keeps of one pod."""

    goal: Goal
    latest_start: float | None
    seen: model.PodSnapshot
    request: float
    pacing: PacingState = PacingState()
    held: tuple[model.Demand, float] | None = None
    """The demand of a held pod, and when its job is reconciled again."""


class Operator:
    """The operator's loop: each job's pacing, and then one plan for all."""

    def __init__(self, start: str, memory: str) -> None:
        self._holds, self._learns = start == "Planned", memory == "Learn"
        self._pacing, self._state = PredictivePolicy(), model.State()
        self._jobs: dict[int, Job] = {}

    def __call__(self, view: View) -> dict[int, Order]:
        nodes = {pod.id: str(node.id) for node in view.nodes for pod in node.pods}
        pods = {pod.id: pod for node in view.nodes for pod in node.pods}
        pods |= {pod.id: pod for pod in view.waiting}
        self._jobs = {
            number: self._job(pod, nodes.get(number, ""), view) for number, pod in pods.items()
        }
        demands = {str(number): self._demand(pod, view) for number, pod in pods.items()}
        size = fit.NodeCapacity({CPU: round(view.cores * 1000), MEMORY: int(view.memory * GIB)})
        snapshot = model.Snapshot(
            nodes=[model.NodeSnapshot(str(node.id), size) for node in view.nodes],
            pods=[job.seen for job in self._jobs.values()],
            demands=demands,
            node_start=view.boot,
        )
        planned = plan(snapshot, self._state, view.now)
        self._state = planned.state

        orders = {}
        for number, pod in pods.items():
            order, demand = planned.orders.get(str(number)), demands[str(number)]
            if order is None:
                orders[number] = Order(demand.desired, pod.asked_cpu)
            elif order.cpu is not None:
                memory = pod.asked_memory - demand.memory_saved / GIB
                node = int(order.nodes[0]) if order.nodes else None
                orders[number] = Order(order.cpu, pod.asked_cpu, memory, node)
        # Pods with an affinity are bound at once, and the others only when a node has come.
        return dict(sorted(orders.items(), key=lambda each: each[1].node is None))

    def _job(self, pod: Pod, node: str, view: View) -> Job:
        job = self._jobs.get(pod.id)
        # A pod that waits again has run out of memory, and starts afresh.
        if job is None or (job.seen.node and not node):
            goal = _goal(pod, view)
            start = _latest_start(goal, view) if self._holds else None
            return Job(goal, start, _snapshot(pod, node, view.now), pod.request)
        if node != job.seen.node or pod.request != job.request:
            job.request = pod.request
            job.seen = _snapshot(pod, node, view.now)
        return job

    def _demand(self, pod: Pod, view: View) -> model.Demand:
        job, has_run = self._jobs[pod.id], pod.age > 0
        if job.held and not job.seen.node and view.now < job.held[1]:
            return job.held[0]
        snapshot = Snapshot(
            goal=job.goal,
            allocated=pod.request if has_run else None,
            started_at=view.now - pod.age if has_run else None,
            usage=Usage(view.now, pod.used) if has_run else None,
            state=job.pacing,
        )
        paced = self._pacing.decide(snapshot, view.now)
        job.pacing = paced.state
        demand = demand_of(job.goal, paced, pod.request, view.now)
        if job.seen.node:
            return demand
        peaks = view.peaks.get(pod.key, ())[-PACING.runs_considered :] if self._learns else ()
        history = History(tuple(PastRun(cpu_seconds=1, peak_memory=each * GIB) for each in peaks))
        written = pod.asked_memory * GIB
        saved = int(written - learnt_memory(history, written))
        demand = replace(demand, latest_start=job.latest_start, memory_saved=saved)
        job.held = demand, view.now + DECISION.steady_wait_share * (pod.due - view.now)
        return demand


def _goal(pod: Pod, view: View) -> Goal:
    earlier = PastRun(
        cpu_seconds=pod.work_guess,
        most_cores=pod.cores_guess,
        had_spare_cores=pod.cores_guess < PACING.busy_share * pod.asked_cpu,
        wall_seconds=pod.work_guess / pod.cores_guess,
        wait_seconds=0.0,
    )
    return Goal(
        start=view.now,
        deadline=pod.due,
        min_cpu=CpuSpec(max=pod.asked_cpu).least,
        max_cpu=pod.asked_cpu,
        original_cpu=pod.asked_cpu,
        uncertainty=view.error,
        history=History((earlier,), is_kept=True),
    )


def _latest_start(goal: Goal, view: View) -> float | None:
    """A late call may eat into the reserve, but not into the time for the run itself."""
    start = latest_start(goal, view.boot, view.now)
    last = latest_start(replace(goal, reserve=0), view.boot + LONGEST_STEP, view.now)
    return None if start is None or last is None else min(start, last)


def _snapshot(pod: Pod, node: str, now: float) -> model.PodSnapshot:
    requests = (CPU, round(pod.request * 1000)), (MEMORY, int(pod.memory * GIB)), (POD_SLOTS, 1)
    requirements = fit.PodRequirements(tuple(each for each in requests if each[1]))
    stage = model.Stage.RELEASED if node else model.Stage.GATED
    seen = fit.Pod(str(pod.id), str(pod.id), requirements, now)
    return model.PodSnapshot(seen, "batch", node, stage, is_marked=pod.request < pod.asked_cpu)


def make_policy() -> Callable[[View], dict[int, Order]]:
    start = os.environ.get("KUBEPACE_START", "Planned")
    return Operator(start, os.environ.get("KUBEPACE_MEMORY", "Learn"))
