"""A queue that admits jobs first in, first out, in front of machines that a rule switches."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from kubepace.policy.power.model import Stage
from kubepace.replay.jobs.contention import Contention
from kubepace.replay.jobs.gauge import Gauge
from kubepace.replay.jobs.model import MILLI, Size, Workload
from kubepace.replay.jobs.pacers import Pacer
from kubepace.replay.jobs.rack import Gang, Rack, Timings
from kubepace.replay.jobs.rules import Rule
from kubepace.replay.jobs.running import PacedRun

Pacing = Callable[[int], Pacer | None]
"""Makes the pacer of the job with that number."""


@dataclass(frozen=True)
class Outcome:
    began: float
    ended: float
    waits: list[float]
    """For each job, from its release until it had all its room."""
    ends: list[float]
    cpu: Gauge
    memory: Gauge
    on: Gauge
    boots: int


class _Queue:
    def __init__(self, workload: Workload, rack: Rack, rule: Rule, pacing: Pacing | None) -> None:
        self.jobs, self.rack, self.rule, self.pacing = workload.jobs, rack, rule, pacing
        self.waits, self.ends = [0.0] * len(self.jobs), [0.0] * len(self.jobs)
        self.ended = 0
        self._queued: deque[int] = deque()
        self._head: Gang | None = None
        self._pacers: dict[Gang, Pacer] = {}
        self._runs: dict[Gang, PacedRun] = {}
        self._contention = Contention(self._update_speed)

    def release(self, number: int) -> None:
        self._queued.append(number)
        self.rack.is_stirred = True

    def prod(self) -> None:
        while self.rack.prodded:
            if run := self._runs.get(self.rack.prodded.popitem()[0]):
                run.prod()

    def admit(self) -> bool:
        """A job is admitted once the pool has room for it, on machines that are on or off."""
        before = len(self.rack.waiting)
        while self._head or self._queued:
            gang = self._head = self._head or self._sized(self._queued.popleft())
            if not self._has_room(gang):
                break
            self._head, gang.admitted = None, self.rack.now
            self.rack.waiting.append(gang)
            self.rack.stop_watching()
        return len(self.rack.waiting) > before

    def place(self) -> None:
        rack = self.rack
        for (size, home), alike in groupby(rack.waiting, lambda each: (each.size, each.job.home)):
            gangs = list(alike)
            node = rack.homes.get(home or "")
            for gang in gangs if node and node.stage is Stage.AWAKE else ():
                if node and node.holds(size):
                    rack.place(gang, node)
            places = self.rule.places(rack, size, sum(gang.unplaced for gang in gangs))
            for gang in gangs:
                while gang.unplaced and (node := next(places, None)):
                    rack.place(gang, node)
                if not gang.unplaced:
                    self._start(gang)
        rack.waiting = [gang for gang in rack.waiting if gang.unplaced]

    def _sized(self, number: int) -> Gang:
        job = self.jobs[number]
        gang = Gang(job, number, job.size, job.width)
        if pacer := self.pacing and self.pacing(number):
            self._pacers[gang], gang.is_paced = pacer, True
            gang.size = Size(round(pacer.wish(None, 0.0, self.rack.now) * MILLI), job.size.memory)
            # More than it had as it ran may never come free.
            if gang.size.cpu > job.size.cpu and not self._has_room(gang):
                gang.size = job.size
        return gang

    def _has_room(self, gang: Gang) -> bool:
        """Wherever the tasks that are admitted already may go, so that no two gangs lock."""
        size, spare = gang.size, self.rack.vacancies(gang.size) - gang.unplaced
        for other in self.rack.waiting if spare >= 0 else ():
            displaced = math.ceil(other.size.cpu / size.cpu)
            if size.memory and other.size.memory and self.rack.has_memory:
                displaced = max(displaced, math.ceil(other.size.memory / size.memory))
            spare -= other.unplaced * displaced
        return spare >= 0

    def _start(self, gang: Gang) -> None:
        rack, job, end = self.rack, gang.job, partial(self._end, gang)
        self.waits[gang.number] = rack.now - job.released
        if pacer := self._pacers.pop(gang, None):
            self._runs[gang] = PacedRun(rack, self._contention, gang, pacer, end)
            return
        rack.at(rack.now + job.startup + job.run_time, end)
        if self.pacing:
            # It takes as long as it did, but paced jobs cannot have the CPU that it uses.
            self._contention.claim(gang, job.use)

    def _update_speed(self, gang: Gang) -> None:
        if run := self._runs.get(gang):
            run.update_speed()

    def _end(self, gang: Gang) -> None:
        self.rack.remove(gang)
        self._runs.pop(gang, None)
        self._contention.release(gang)
        self.ends[gang.number] = self.rack.now
        self.ended += 1


def replay(
    workload: Workload,
    rule: Rule,
    timings: Timings,
    pacing: Pacing | None = None,
    *,
    until: float = -math.inf,
    on_progress: Callable[[float], None] | None = None,
) -> Outcome:
    """Runs until the last job has ended, and at least to `until`."""
    jobs, period = workload.jobs, timings.period
    rack = Rack(workload.hosts, timings, jobs[0].released)
    queue = _Queue(workload, rack, rule, pacing)
    for number, job in enumerate(jobs):
        rack.at(job.released, partial(queue.release, number))
    look, told = math.inf, 0
    while queue.ended < len(jobs) or min(look, rack.next_event) < until:
        if (event := rack.next_event) == look == math.inf:
            raise AssertionError(f"Nothing was woken for job {rack.waiting[0].job.name}")
        if is_event := event <= look:
            rack.advance(event)
        else:
            rack.advance(look)
            wanted = rule.look(rack)
            steps = wanted if wanted == math.inf else math.ceil(wanted / period)
            look = max(steps * period, look + period)
            queue.prod()
        is_new = queue.admit()
        if rack.waiting:
            queue.place()
        if is_event and (rack.is_stirred or is_new):
            look = min(look, math.ceil(rack.now / period) * period)
        elif is_new:
            look = min(look, rack.now + period)
        rack.is_stirred = False
        if on_progress and (percent := 100 * queue.ended // len(jobs)) > told:
            on_progress((told := percent) / 100)
    began, ended = jobs[0].released, max(rack.now, until)
    gauges = rack.cpu, rack.memory, rack.on
    return Outcome(began, ended, queue.waits, queue.ends, *gauges, rack.boots)
