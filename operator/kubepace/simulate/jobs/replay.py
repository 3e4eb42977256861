"""The event loop that runs a workload on the simulated cluster, under a power rule and pacers.

A job arrives when it did in the trace, once the jobs that it waits for have ended. On a cluster
that cannot grow, jobs are admitted first in, first out, with no backfilling. A job that is not
paced takes as long as it did in the trace.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.simulate.jobs.cluster import Cluster, Contention, Gang, Gauge, Held, Timings
from kubepace.simulate.jobs.model import Size, Workload
from kubepace.simulate.jobs.paced_run import PacedRun
from kubepace.simulate.jobs.pacers import MemoryPeaks, Pacer
from kubepace.simulate.jobs.planner import Planner, PlannerSettings
from kubepace.simulate.jobs.power_rules import Autoscaler, PowerRule
from kubepace.simulate.report import OnProgress, ignore_progress


@dataclass(frozen=True)
class Pacing:
    """How jobs are sized, and whether they are planned together."""

    pacer_for: Callable[[int, float], Pacer | None]
    """A function that makes the pacer of the job with that number, which arrives at that time."""
    planner: PlannerSettings | None = None
    learns_memory: bool = False


@dataclass(frozen=True)
class Outcome:
    """The result of a replay: each job's wait for its start and its end, and the gauges."""

    began: float
    ended: float
    waits: list[float]
    ends: list[float]
    cpu: Gauge
    memory: Gauge
    on: Gauge
    boots: int
    memory_kills: int
    held: Mapping[int, Held]


class _Queue:
    """The jobs on their way from arrival, through admission and placement, to their end."""

    def __init__(
        self, workload: Workload, cluster: Cluster, rule: PowerRule, pacing: Pacing | None
    ) -> None:
        self.jobs, self.cluster, self.rule, self.pacing = workload.jobs, cluster, rule, pacing
        self.waits, self.ends = [0.0] * len(self.jobs), [0.0] * len(self.jobs)
        self.ended, self.killed = 0, set[int]()
        self._queued: deque[Gang] = deque()
        self._head: Gang | None = None
        self._runs: dict[Gang, PacedRun] = {}
        self._contention = Contention(self._update_speed)
        self._peaks = MemoryPeaks() if pacing and pacing.learns_memory else None
        settings = pacing and pacing.planner
        self._planner = Planner(cluster, settings, self._enqueue) if settings else None
        self._blockers = [1 + len(job.after) for job in self.jobs]
        """How many of each job's parents have not ended, and one more until its time has come."""
        self._children: dict[int, list[int]] = {}
        for number, job in enumerate(self.jobs):
            cluster.at(job.released, partial(self._unblock, number))
            for parent in job.after:
                self._children.setdefault(parent, []).append(number)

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
                self._mark_pending(gang)
                break
            self._head, gang.admitted = None, self.cluster.now
            self.cluster.waiting.append(gang)
            self.cluster.stop_watching()
        return len(self.cluster.waiting) > before

    def place(self) -> None:
        def kind(gang: Gang) -> tuple[Size, str | None, Gang | None]:
            return gang.size, gang.job.home, gang if gang.steered else None

        cluster = self.cluster
        for (size, home, _), alike in groupby(cluster.waiting, kind):
            gangs = list(alike)
            node = cluster.homes.get(home or "")
            for gang in gangs:
                if node and node.stage is Stage.AWAKE and node.holds(size):
                    cluster.place(gang, node)
            wanted = sum(gang.unplaced for gang in gangs)
            places = self.rule.places(cluster, size, wanted, gangs[0].steered)
            for gang in gangs:
                while gang.unplaced and (node := next(places, None)):
                    cluster.place(gang, node)
                self._mark_pending(gang) if gang.unplaced else self._start(gang)
        cluster.waiting = [gang for gang in cluster.waiting if gang.unplaced]

    def _unblock(self, number: int) -> None:
        self._blockers[number] -= 1
        if not self._blockers[number]:
            self._arrive(number)

    def _arrive(self, number: int) -> None:
        job, now = self.jobs[number], self.cluster.now
        gang, run = Gang(job, number, job.size, job.width, arrived=now), None
        if pacer := self.pacing and self.pacing.pacer_for(number, now):
            end, gang.is_paced = partial(self._end, gang), True
            run = self._runs[gang] = PacedRun(self.cluster, self._contention, gang, pacer, end)
            if self._peaks and number not in self.killed:
                gang.size = Size(job.size.cpu, self._peaks.request(job))
        self._planner.add(gang, run) if self._planner else self._enqueue(gang)

    def _enqueue(self, gang: Gang) -> None:
        self._queued.append(gang)
        self.cluster.needs_reconcile = True

    def _sized(self, gang: Gang) -> Gang:
        if run := self._runs.get(gang):
            run.size_again()
            gang.size = Size(run.size, gang.size.memory)
            # Room for more than the job had in the trace may never come free.
            if gang.size.cpu > gang.job.size.cpu and not self._has_room(gang):
                gang.size = Size(gang.job.size.cpu, gang.size.memory)
        return gang

    def _has_room(self, gang: Gang) -> bool:
        """Test for room wherever the admitted tasks may go, so that no two jobs deadlock."""
        if self.cluster.new_node:
            return True
        size, spare = gang.size, self.cluster.vacancies(gang.size) - gang.unplaced
        for other in self.cluster.waiting if spare >= 0 else ():
            displaced = math.ceil(other.size.cpu / size.cpu)
            if size.memory and other.size.memory and self.cluster.has_memory:
                displaced = max(displaced, math.ceil(other.size.memory / size.memory))
            spare -= other.unplaced * displaced
        return spare >= 0

    def _mark_pending(self, gang: Gang) -> None:
        if gang.was_pending:
            return
        gang.was_pending = True
        if self._planner:
            self._planner.on_unschedulable(gang)
        if run := self._runs.get(gang):
            run.shrink_while_pending()

    def _start(self, gang: Gang) -> None:
        cluster, job = self.cluster, gang.job
        self.waits[gang.number] += cluster.now - gang.arrived
        if self._planner:
            self._planner.on_start(gang)
        if run := self._runs.get(gang):
            run.start()
            return
        cluster.at(cluster.now + job.startup + job.run_time, partial(self._end, gang))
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
        if self._planner:
            self._planner.on_end(gang)
        if self._peaks and gang.is_paced:
            self._peaks.record(gang.job, was_killed=gang.lacks_memory)
        if gang.lacks_memory:
            self.killed.add(gang.number)
            self._arrive(gang.number)
            return
        self.ends[gang.number] = self.cluster.now
        self.ended += 1
        for child in self._children.get(gang.number, ()):
            self._unblock(child)


def replay(
    workload: Workload,
    rule: PowerRule,
    timings: Timings,
    pacing: Pacing | None = None,
    *,
    until: float = -math.inf,
    on_progress: OnProgress = ignore_progress,
) -> Outcome:
    """Run until the last job has ended and an autoscaler's last node has gone, or to `until`."""
    jobs, period, began = workload.jobs, timings.period, workload.jobs[0].released
    if isinstance(rule, Autoscaler):
        cluster = Cluster((), timings, began, new_node=workload.largest_node)
    else:
        cluster = Cluster(workload.hosts, timings, began)
    queue = _Queue(workload, cluster, rule, pacing)
    reconcile_at, reported = math.inf, 0
    while (
        queue.ended < len(jobs)
        or (cluster.new_node and cluster.on.value)
        or min(reconcile_at, cluster.next_event) < until
    ):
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
        if cluster.waiting and (is_new or cluster.needs_reconcile or not is_event):
            queue.place()
        if is_event and (cluster.needs_reconcile or is_new):
            reconcile_at = min(reconcile_at, math.ceil(cluster.now / period) * period)
        elif is_new:
            reconcile_at = min(reconcile_at, cluster.now + period)
        cluster.needs_reconcile = False
        if (percent := 100 * queue.ended // len(jobs)) > reported:
            on_progress((reported := percent) / 100)
    ended, gauges = max(cluster.now, until), (cluster.cpu, cluster.memory, cluster.on)
    counts = cluster.boots, len(queue.killed)
    return Outcome(began, ended, queue.waits, queue.ends, *gauges, *counts, cluster.requested)
