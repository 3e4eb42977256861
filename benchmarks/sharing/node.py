"""Runs jobs on one simulated node, through the operator's own decision and index of claims."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks import pacing_simulator
from benchmarks.sharing.kubelet import Kubelet, Pod
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Decision
from kubepace.common.samples import Progress, Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.lending.claim_index import ClaimIndex
from kubepace.deadlinejob.lending.policy.lend import ALONE
from kubepace.deadlinejob.policy.action_results import after_success
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.requeue import has_overrun, usage_has_changed
from kubepace.deadlinejob.policy.workload import (
    BoundPod,
    Launch,
    Readings,
    Resize,
    Run,
    RunState,
    Workload,
)

START = 1_800_000_000
NODE = "node"
# Pods of other owners that wait for room: their size, and the range of their lifetimes.
WAITING_CPU, WAITING_SECONDS = 0.25, (120.0, 600.0)


@dataclass(eq=False)
class Job:
    resource: DeadlineJob
    truth: pacing_simulator.Run
    rng: random.Random
    pod: Pod = field(init=False)
    subscriber: Subscriber = field(init=False)
    done: float = 0.0
    finish: float | None = None
    warned_at: float | None = None
    """Since when it has been AtRisk."""
    decisions: list[Decision] = field(default_factory=list)
    reconciles: int = 0
    reconcile_at: float = 0.0
    readings: Readings = field(default_factory=Readings)

    def __post_init__(self) -> None:
        [launch] = decide(self.resource, Workload(state=RunState.ABSENT), START).actions
        assert isinstance(launch, Launch)
        self.pod = Pod(launch.cpu or 0.0, launch.cpu or 0.0)
        self.subscriber = Subscriber(self.wake)
        self._sample_at = self.truth.startup + self.rng.uniform(*pacing_simulator.FIRST_SAMPLE)
        self._cores = self.pod.allocated

    @property
    def is_late(self) -> bool:
        return self.finish is None or self.finish > self.truth.goal.deadline

    def decided(self, reason: str) -> int:
        return sum(each.reason == reason for each in self.decisions)

    def wake(self) -> None:
        self.reconcile_at = 0.0

    def work(self, now: float) -> None:
        if now >= self._sample_at:
            self._sample_at = now + self.rng.uniform(*pacing_simulator.SAMPLE_INTERVAL)
            self.take_sample(Usage(START + now, self.done))
        self.done += self.truth.speed(now, self.pod.allocated)

    def take_sample(self, usage: Usage) -> None:
        before, progress = self.readings.usage, self.readings.value
        fraction = self.truth.reported(self.done) if self.truth.phases else 0.0
        if fraction > (progress.fraction if progress else 0.0):
            progress = Progress(usage.at, fraction)
        self.readings = Readings(usage=usage, value=progress, progress_read_at=usage.at)
        if not isinstance(before, Usage):
            self.wake()
        elif (
            not self.subscriber.is_resting
            or has_overrun(self.resource.status.runs[0].expected_work, usage)
            or usage_has_changed(self._cores, self.pod.allocated, before, usage)
        ):
            self._cores = (usage.cpu_seconds - before.cpu_seconds) / (usage.at - before.at)
            self.wake()

    def workload(self) -> Workload:
        name = self.resource.metadata.name
        run = Run(
            id=name,
            name=name,
            state=RunState.RUNNING,
            created_at=START,
            placed_at=START,
            started_at=START + self.truth.startup,
            pod=BoundPod(name, NODE),
            requested=self.pod.requested,
            allocated=self.pod.allocated,
            capped=True,
            obstacle=self.pod.obstacle,
            readings=self.readings,
        )
        ref = WorkloadRef(name=name, uid=name)
        return Workload(state=RunState.RUNNING, ref=ref, created_at=START, runs=(run,))


@dataclass
class Node:
    """All its jobs start together, at the sizes that the operator gives them."""

    jobs: list[Job]
    room: float
    """The share of their first sizes that is free beside them."""
    shares: bool = True
    waiting: random.Random | None = None
    """If set, pods of other owners take any room that appears."""
    hurried: bool = False

    def __post_init__(self) -> None:
        pods = [job.pod for job in self.jobs]
        self.kubelet = Kubelet(round((1 + self.room) * sum(pod.allocated for pod in pods), 3), pods)
        self._claims = ClaimIndex()
        self._leaving: dict[Pod, float] = {}

    def restart_operator(self) -> None:
        self._claims = ClaimIndex()
        for job in self.jobs:
            job.subscriber = Subscriber(job.wake)
            job.wake()

    def seconds(self) -> Iterator[int]:
        """Until every job has ended or is past its deadline."""
        now = 0
        while any(job.finish is None and now <= job.truth.goal.deadline for job in self.jobs):
            changed = self.kubelet.sync(now)
            self._let_others_in(now)
            for job in self.jobs:
                if job.finish is None:
                    self._advance(job, now, has_changed=job.pod in changed)
            yield now
            now += 1

    def _advance(self, job: Job, now: int, *, has_changed: bool) -> None:
        job.work(now)
        if job.done >= job.truth.work:
            job.finish = now + 1
            self.kubelet.pods.remove(job.pod)
            job.subscriber.close()
        elif now >= job.truth.startup and (has_changed or now >= job.reconcile_at):
            self._reconcile(job, now)

    def _let_others_in(self, now: int) -> None:
        for pod in [pod for pod, at in self._leaving.items() if now >= at]:
            self.kubelet.pods.remove(pod)
            del self._leaving[pod]
        while self.waiting and (placed := self.kubelet.place(WAITING_CPU)):
            self._leaving[placed] = now + self.waiting.uniform(*WAITING_SECONDS)

    def _reconcile(self, job: Job, now: int) -> None:
        at, resource, subscriber = START + now, job.resource, job.subscriber
        neighbours = ALONE
        if self.shares:
            neighbours = self._claims.read(subscriber, resource.metadata.namespace, [NODE], at)
        subscriber.drop_unread()
        hurried = frozenset([NODE] * self.hurried)
        result = decide(resource, job.workload(), at, hurried, neighbours=neighbours)
        rest = 0.0 if result.actions else result.requeue_after or 0.0
        job.reconcile_at, job.reconciles = now + rest, job.reconciles + 1
        subscriber.is_resting = rest > PARAMETERS.idle_seconds
        self._claims.post(subscriber, result.claims or (), at)
        status = result.status
        for action in result.actions:
            assert isinstance(action, Resize)
            self.kubelet.resize(job.pod, action.cpu, now)
            status = after_success(status, action, at)
        job.decisions += [each for each in status.decisions if each.at == at]
        job.warned_at = (job.warned_at or now) if status.holds("AtRisk") else None
        resource.status = status
