"""The event loop that runs a workload on the simulated cluster, under a power rule and pacers.

Jobs are admitted first in, first out, with no backfilling. A job that is not paced takes as long as
it did in the trace. A paced job runs at `cpu.max` while only paced jobs keep its machine on.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.simulate.jobs.cluster import Cluster, Contention, Gang, Gauge, Timings
from kubepace.simulate.jobs.model import MILLI, Size, Workload
from kubepace.simulate.jobs.pacers import Pacer
from kubepace.simulate.jobs.power_rules import PowerRule
from kubepace.simulate.report import OnProgress, ignore_progress

Pacing = Callable[[int], Pacer | None]
"""A function that makes the pacer of the job with that number."""


class _PacedRun:
    """A paced job, from the moment that all its tasks have a place."""

    def __init__(
        self,
        cluster: Cluster,
        contention: Contention,
        gang: Gang,
        pacer: Pacer,
        end: Callable[[], None],
    ) -> None:
        self._cluster, self._contention = cluster, contention
        self._gang, self._pacer, self._end = gang, pacer, end
        self._began = self._counted_at = self._next_decision = cluster.now + gang.job.startup
        self._done = self._speed = 0.0
        self._shared_request: int | None = None
        """The request that its share of its machines was last worked out for."""
        self._generation = 0
        """A count of the plans made, by which an event of an earlier plan is ignored."""
        cluster.at(self._began, partial(self._decide, self._generation))

    def repace(self) -> None:
        if self._cluster.now >= self._began:
            self._decide(self._generation)

    def update_speed(self) -> None:
        """Go on at the speed that its neighbours now leave it."""
        if (speed := self._contention.speed(self._gang)) != self._speed:
            self._count_work()
            self._speed = speed
            self._plan()

    def _decide(self, generation: int) -> None:
        if generation != self._generation:
            return
        gang, pacer, now = self._gang, self._pacer, self._cluster.now
        self._count_work()
        allocated = gang.size.cpu / MILLI
        at_max = any(node.runs_at_max for node in gang.places)
        desired = pacer.spec.most if at_max else pacer.desired(allocated, self._done, now)
        self._cluster.resize(gang, round(desired * MILLI))
        allocated = gang.size.cpu / MILLI
        if gang.size.cpu != self._shared_request:
            self._shared_request = gang.size.cpu
            self._contention.set_demand(gang, gang.job.speed(pacer.limit(allocated)))
            self._speed = self._contention.speed(gang)
        pause = pacer.settle(allocated, self._done, now)
        self._next_decision = math.inf if at_max and allocated >= desired else now + pause
        self._plan()

    def _count_work(self) -> None:
        self._done += self._speed * (self._cluster.now - self._counted_at)
        self._counted_at = self._cluster.now

    def _plan(self) -> None:
        self._generation += 1
        end = self._counted_at + max(self._gang.job.work - self._done, 0.0) / self._speed
        event = self._finish if end <= self._next_decision else self._decide
        self._cluster.at(min(end, self._next_decision), partial(event, self._generation))

    def _finish(self, generation: int) -> None:
        if generation == self._generation:
            self._end()


@dataclass(frozen=True)
class Outcome:
    """The result of a replay: each job's wait for room and its end, and the cluster's gauges."""

    began: float
    ended: float
    waits: list[float]
    ends: list[float]
    cpu: Gauge
    memory: Gauge
    on: Gauge
    boots: int


class _Queue:
    """The jobs on their way from release, through admission and placement, to their end."""

    def __init__(
        self, workload: Workload, cluster: Cluster, rule: PowerRule, pacing: Pacing | None
    ) -> None:
        self.jobs, self.cluster, self.rule, self.pacing = workload.jobs, cluster, rule, pacing
        self.waits, self.ends = [0.0] * len(self.jobs), [0.0] * len(self.jobs)
        self.ended = 0
        self._queued: deque[int] = deque()
        self._head: Gang | None = None
        self._pacers: dict[Gang, Pacer] = {}
        self._runs: dict[Gang, _PacedRun] = {}
        self._contention = Contention(self._update_speed)

    def release(self, number: int) -> None:
        self._queued.append(number)
        self.cluster.needs_reconcile = True

    def repace(self) -> None:
        while self.cluster.to_repace:
            if run := self._runs.get(self.cluster.to_repace.popitem()[0]):
                run.repace()

    def admit(self) -> bool:
        """Admit the jobs that fit on machines that are on or off, and say if there were any."""
        before = len(self.cluster.waiting)
        while self._head or self._queued:
            gang = self._head = self._head or self._sized(self._queued.popleft())
            if not self._has_room(gang):
                break
            self._head, gang.admitted = None, self.cluster.now
            self.cluster.waiting.append(gang)
            self.cluster.stop_watching()
        return len(self.cluster.waiting) > before

    def place(self) -> None:
        cluster = self.cluster
        for (size, home), alike in groupby(cluster.waiting, attrgetter("size", "job.home")):
            gangs = list(alike)
            node = cluster.homes.get(home or "")
            for gang in gangs:
                if node and node.stage is Stage.AWAKE and node.holds(size):
                    cluster.place(gang, node)
            places = self.rule.places(cluster, size, sum(gang.unplaced for gang in gangs))
            for gang in gangs:
                while gang.unplaced and (node := next(places, None)):
                    cluster.place(gang, node)
                if not gang.unplaced:
                    self._start(gang)
        cluster.waiting = [gang for gang in cluster.waiting if gang.unplaced]

    def _sized(self, number: int) -> Gang:
        job = self.jobs[number]
        gang = Gang(job, number, job.size, job.width)
        if pacer := self.pacing and self.pacing(number):
            self._pacers[gang], gang.is_paced = pacer, True
            cores = pacer.desired(None, 0.0, self.cluster.now)
            gang.size = Size(round(cores * MILLI), job.size.memory)
            # Room for more than the job had in the trace may never come free.
            if gang.size.cpu > job.size.cpu and not self._has_room(gang):
                gang.size = job.size
        return gang

    def _has_room(self, gang: Gang) -> bool:
        """Test for room wherever the admitted tasks may go, so that no two jobs deadlock."""
        size, spare = gang.size, self.cluster.vacancies(gang.size) - gang.unplaced
        for other in self.cluster.waiting if spare >= 0 else ():
            displaced = math.ceil(other.size.cpu / size.cpu)
            if size.memory and other.size.memory and self.cluster.has_memory:
                displaced = max(displaced, math.ceil(other.size.memory / size.memory))
            spare -= other.unplaced * displaced
        return spare >= 0

    def _start(self, gang: Gang) -> None:
        cluster, job, end = self.cluster, gang.job, partial(self._end, gang)
        self.waits[gang.number] = cluster.now - job.released
        if pacer := self._pacers.pop(gang, None):
            self._runs[gang] = _PacedRun(cluster, self._contention, gang, pacer, end)
            return
        cluster.at(cluster.now + job.startup + job.run_time, end)
        if self.pacing:
            # It takes as long as it did, but paced jobs cannot have the CPU that it uses.
            self._contention.set_demand(gang, job.use)

    def _update_speed(self, gang: Gang) -> None:
        if run := self._runs.get(gang):
            run.update_speed()

    def _end(self, gang: Gang) -> None:
        self.cluster.remove(gang)
        self._runs.pop(gang, None)
        self._contention.release(gang)
        self.ends[gang.number] = self.cluster.now
        self.ended += 1


def replay(
    workload: Workload,
    rule: PowerRule,
    timings: Timings,
    pacing: Pacing | None = None,
    *,
    until: float = -math.inf,
    on_progress: OnProgress = ignore_progress,
) -> Outcome:
    """Run until the last job has ended, and at least to `until`."""
    jobs, period = workload.jobs, timings.period
    cluster = Cluster(workload.hosts, timings, jobs[0].released)
    queue = _Queue(workload, cluster, rule, pacing)
    for number, job in enumerate(jobs):
        cluster.at(job.released, partial(queue.release, number))
    reconcile_at, reported = math.inf, 0
    while queue.ended < len(jobs) or min(reconcile_at, cluster.next_event) < until:
        if (event := cluster.next_event) == reconcile_at == math.inf:
            raise AssertionError(f"Nothing was woken for job {cluster.waiting[0].job.name}")
        if is_event := event <= reconcile_at:
            cluster.advance(event)
        else:
            cluster.advance(reconcile_at)
            wanted = rule.reconcile(cluster)
            steps = wanted if wanted == math.inf else math.ceil(wanted / period)
            reconcile_at = max(steps * period, reconcile_at + period)
            queue.repace()
        is_new = queue.admit()
        if cluster.waiting:
            queue.place()
        if is_event and (cluster.needs_reconcile or is_new):
            reconcile_at = min(reconcile_at, math.ceil(cluster.now / period) * period)
        elif is_new:
            reconcile_at = min(reconcile_at, cluster.now + period)
        cluster.needs_reconcile = False
        if (percent := 100 * queue.ended // len(jobs)) > reported:
            on_progress((reported := percent) / 100)
    began, ended = jobs[0].released, max(cluster.now, until)
    gauges = cluster.cpu, cluster.memory, cluster.on
    return Outcome(began, ended, queue.waits, queue.ends, *gauges, cluster.boots)
