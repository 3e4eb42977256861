"""One labelled Job on a node whose neighbours take all idle CPU, so a pod gets only its request.

The operator's own decision holds, releases and paces it, and writes the records that later runs
learn from.
"""

import math
import random
from dataclasses import dataclass, field, replace

from benchmarks.do_no_harm.cluster import NODE, PlannedCluster
from benchmarks.do_no_harm.jobs import HISTORY, Job
from benchmarks.pacing_simulator import FIRST_SAMPLE, SAMPLE_INTERVAL
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import Size, WorkloadRef
from kubepace.api.workhistory import Record
from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.history.policy.learning import prepare_record
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.policy.action_results import after_success
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.pod_changes import PodView
from kubepace.deadlinejob.policy.workload import (
    Action,
    BoundPod,
    Gate,
    HoldPod,
    Obstacle,
    Readings,
    ReleasePod,
    Resize,
    RiskReason,
    Run,
    RunState,
    Workload,
)

START = 1_800_000_000
# Seconds until a pod's container runs, and until the Job controller replaces a pod that failed.
POD_START, BACK_OFF = 3.0, 10.0
# Seconds, as measured on a real node.
RESIZE_SECONDS, PLAN_SECONDS, PENDING_PLAN_SECONDS = 2.0, 0.5, 3.05


@dataclass(frozen=True, slots=True)
class Outcome:
    seconds: float
    was_killed: bool
    is_on_time: bool
    mean_request: float
    """Over the time for which it had a node."""
    was_held: bool
    resource: DeadlineJob
    """As the operator left it."""

    @property
    def record(self) -> Record | None:
        history = self.resource.status.history
        return history.owed if history else None


@dataclass
class _Pod:
    job: Job
    name: str
    created_at: float
    last_work: float
    """The work after which it ends or is lost."""
    allocated: float
    requested: float
    gate: Gate | None = None
    placed_at: float = math.inf
    done: float = 0.0
    waited: float = 0.0
    granted_at: float = math.inf
    readings: Readings = field(default_factory=Readings)

    def advance(self, now: float, until: float) -> float | None:
        """Works and waits until then. Returns the time of its end, if that comes first."""
        job, now = self.job, max(now, self.placed_at + POD_START)
        speed, pause = job.speed_with(self.allocated), job.wait_at * job.work
        while now < until:
            if self.done >= pause and self.waited < job.wait:
                step = min(job.wait - self.waited, until - now)
                self.waited = job.wait if step < until - now else self.waited + step
            elif self.done >= self.last_work:
                return now
            else:
                stop = min(pause, self.last_work) if self.done < pause else self.last_work
                step = min((stop - self.done) / speed, until - now)
                self.done = stop if step < until - now else self.done + speed * step
            now += step
        return None

    def sample(self, now: float) -> None:
        progress, shown = self.readings.value, self.job.shown(self.done)
        if shown and shown != (progress and progress.fraction):
            progress = Progress(START + now, shown)
        usage = Usage(START + now, self.done)
        self.readings = Readings(usage=usage, value=progress, progress_read_at=START + now)

    def view(self, now: float) -> Run:
        is_placed, has_started = now >= self.placed_at, now >= self.placed_at + POD_START
        obstacle = None
        if not (is_placed or self.gate):
            obstacle = Obstacle(RiskReason.POD_PENDING, "Unschedulable")
        elif self.requested > self.allocated and self.granted_at == math.inf:
            obstacle = Obstacle(RiskReason.NODE_FULL, "Deferred", self.allocated, True)
        return Run(
            id=self.name,
            name=self.name,
            state=RunState.RUNNING if has_started else RunState.WAITING,
            created_at=START + self.created_at,
            placed_at=START + self.placed_at if is_placed else None,
            pod=BoundPod(self.name, NODE.name) if is_placed else None,
            gate=self.gate,
            view=PodView(
                name=self.name,
                container="main",
                requested=Size(cpu=self.requested),
                allocated=Size(cpu=self.allocated),
                annotations={},
            ),
            started_at=START + self.placed_at + POD_START if has_started else None,
            requested=self.requested,
            allocated=self.allocated,
            original=Size(cpu=self.job.original, limit=self.job.original),
            obstacle=obstacle,
            readings=self.readings,
        )


@dataclass
class Trial:
    """One run of a job, paced unless `is_paced` is false."""

    job: Job
    rng: random.Random
    is_paced: bool = True
    records: tuple[Record, ...] = ()
    """Of its earlier runs, newest first."""
    loses_freed_cpu: bool = False
    """Pending pods take for good all that it gives back, and there is no other room."""
    start: str = "Now"

    def run(self) -> Outcome:
        job, self._resource = self.job, _resource(self.job, f"run-{len(self.records)}", self.start)
        self._now = self._core_seconds = self._placed_seconds = 0.0
        self._cluster, self._was_held = PlannedCluster(), False
        self._ended: list[Run] = []
        if job.fails_at is not None and self._run_pod(job.fails_at * job.work, RunState.FAILED):
            self._now += BACK_OFF
        has_succeeded = self._run_pod(job.work, RunState.SUCCEEDED)
        state = RunState.SUCCEEDED if has_succeeded else RunState.FAILED
        self._decide(None, state=state, ended_at=START + self._now, succeeded=int(has_succeeded))
        prepare_record(self._resource, self._resource.status, START + self._now)
        is_on_time = has_succeeded and self._now <= job.deadline
        mean = self._core_seconds / (self._placed_seconds or 1.0)
        return Outcome(
            self._now, not has_succeeded, is_on_time, mean, self._was_held, self._resource
        )

    def _run_pod(self, last_work: float, ending: RunState) -> bool:
        """Returns false if the timer kills it."""
        job, timer = self.job, self.job.timer or math.inf
        pod = _Pod(job, f"pod-{len(self._ended)}", self._now, last_work, job.original, job.original)
        self._await_node(pod, timer)
        started_at = self._now + POD_START
        sample_at = started_at + self.rng.uniform(*FIRST_SAMPLE)
        while self._now < timer:
            until = min(sample_at, pod.granted_at, timer)
            until = min(until, started_at) if self._now < started_at else until
            ended_at = pod.advance(self._now, until)
            self._core_seconds += pod.allocated * ((ended_at or until) - self._now)
            self._placed_seconds += (ended_at or until) - self._now
            self._now = ended_at or until
            if ended_at:
                self._ended.append(
                    replace(pod.view(ended_at), state=ending, ended_at=START + ended_at)
                )
                return True
            if until == sample_at:
                pod.sample(until)
                sample_at += self.rng.uniform(*SAMPLE_INTERVAL)
            elif until == pod.granted_at:
                pod.allocated, pod.granted_at = pod.requested, math.inf
            self._decide(pod, state=RunState.RUNNING)
        return False

    def _await_node(self, pod: _Pod, timer: float) -> None:
        pod.gate = Gate() if self.is_paced else None
        while self._now < timer and (pod.gate or START + self._now < self._cluster.node_at):
            was_gated, wait = pod.gate is not None, self._decide(pod, state=RunState.RUNNING)
            # The planner keeps its own period, and here it runs only with a decision.
            wait = wait if was_gated else min(wait, PENDING_PLAN_SECONDS)
            until_node = math.inf if pod.gate else self._cluster.node_at - START - self._now
            self._now = min(self._now + max(min(wait, until_node + 0.001), 0.0), timer)
        pod.placed_at = self._now

    def _decide(self, pod: _Pod | None, **fields: object) -> float:
        """Returns the seconds until the operator would decide again."""
        if not self.is_paced:
            return math.inf
        now, timer = START + self._now, self.job.timer
        run = pod.view(self._now) if pod else None
        workload = Workload(
            ref=WorkloadRef(name="job", uid="job"),
            created_at=START,
            kill_at=timer and START + timer,
            runs=(*self._ended, *([run] if run else [])),
            history_snapshot=HistorySnapshot(self.records),
            **fields,  # type: ignore[arg-type]
        )
        result = decide(self._resource, workload, now, planner=self._cluster.plan(run, now))
        if result.planning:
            self._cluster.demands = result.planning.demands
        status = result.status
        for action in result.actions:
            if pod and self._perform(pod, action):
                status = after_success(status, action, now)
        self._resource.status = status
        needs_plan = result.planning and result.planning.needs_plan
        return min(result.requeue_after or math.inf, PLAN_SECONDS if needs_plan else math.inf)

    def _perform(self, pod: _Pod, action: Action) -> bool:
        match action:
            case Resize(cpu=cpu) if pod.placed_at == math.inf:
                pod.requested = pod.allocated = cpu
            case Resize(cpu=cpu):
                is_granted = cpu <= pod.allocated or not self.loses_freed_cpu
                pod.requested = cpu
                pod.granted_at = self._now + RESIZE_SECONDS if is_granted else math.inf
            case HoldPod(until=until):
                pod.gate, self._was_held = Gate(until, is_held=True), True
                self._cluster.remove_node()
            case ReleasePod():
                pod.gate, pod.created_at = None, self._now
                self._cluster.ask_for_node(START + self._now)
            case _:
                return False
        return True


def _resource(job: Job, name: str, start: str) -> DeadlineJob:
    key = "nightly" if job.knows == HISTORY else None
    spec = {
        "deadline": f"{math.floor(job.deadline)}s",
        "cpu": {"max": f"{round(job.cpu_max * 1000)}m"},
        "work": {"cpuSeconds": job.estimate, "historyKey": key},
        "progress": None if job.first_stage is None else {"http": {"port": 80}},
        "start": start,
        "jobRef": {"name": "job"},
    } | ({} if job.reserve is None else {"reserve": job.reserve})
    metadata = {"name": name, "namespace": "team", "uid": name, "creationTimestamp": START}
    return DeadlineJob.model_validate({"metadata": metadata, "spec": spec})
