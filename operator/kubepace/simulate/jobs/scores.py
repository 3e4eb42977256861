"""MERGED: The figures of one replay.

What no rule can beat, even one that knows every job's arrival and work beforehand.

Each figure is a limit by itself. No one schedule need reach them all.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import fmean

from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.model import HOUR, KIB_PER_MIB, MILLI, JobKind, JobOptions, Workload
from kubepace.simulate.jobs.pacers import DeadlineSpec
from kubepace.simulate.jobs.replay import Outcome
from kubepace.simulate.report import Measure

KIB_PER_GIB = KIB_PER_MIB * 1024
# Rounding must not make a job late that ends on the dot.
ON_THE_DOT = 1e-3


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    deadlines_met_percent: float | None
    core_hours: float
    peak_cores: float
    memory_gib_hours: float | None
    node_hours: float
    kwh: float
    added_wait_seconds: float
    turnaround_seconds: float


def measures_for(as_ran: Score) -> list[Measure]:
    """A trace of a few minutes needs more decimals than one of months."""

    def style(value: float | None) -> str:
        return f",.{min(max(2 - math.floor(math.log10(value or 1)), 0), 6)}f"

    return [
        Measure("deadlines_met_percent", "Deadlines met (%)"),
        Measure("core_hours", "Core-hours", style(as_ran.core_hours)),
        Measure("peak_cores", "Peak cores", style(as_ran.peak_cores)),
        Measure("memory_gib_hours", "Memory (GiB-hours)", style(as_ran.memory_gib_hours)),
        Measure("node_hours", "Node-hours", style(as_ran.node_hours)),
        Measure("kwh", "kWh", style(as_ran.kwh)),
        Measure("added_wait_seconds", "Added wait (s)"),
        Measure("turnaround_seconds", "Turnaround (s)", style(as_ran.turnaround_seconds)),
    ]


@dataclass(frozen=True)
class Scorer:
    workload: Workload
    terms: Sequence[DeadlineSpec | None]
    options: JobOptions
    as_ran: Outcome

    def score(self, outcome: Outcome) -> Score:
        end = outcome.ended
        node_hours = outcome.on.total(end) / HOUR
        return Score(
            deadlines_met_percent=self.met(outcome.ends),
            core_hours=outcome.cpu.total(end) / MILLI / HOUR,
            peak_cores=outcome.cpu.peak / MILLI,
            memory_gib_hours=outcome.memory.total(end) / KIB_PER_GIB / HOUR or None,
            node_hours=node_hours,
            kwh=self.kwh(node_hours, end),
            added_wait_seconds=self.mean(outcome.waits) - self.mean(self.as_ran.waits),
            turnaround_seconds=self.turnaround(outcome.ends),
        )

    def met(self, ends: Sequence[float]) -> float | None:
        pairs = zip(self.terms, ends, strict=True)
        on_time = [end <= terms.due + ON_THE_DOT for terms, end in pairs if terms]
        return 100 * fmean(on_time) if on_time else None

    def mean(self, values: Sequence[float]) -> float:
        """Over the jobs that end."""
        pairs = zip(self.workload.jobs, values, strict=True)
        return fmean(value for job, value in pairs if job.kind is not JobKind.STANDING)

    def turnaround(self, ends: Sequence[float]) -> float:
        pairs = zip(self.workload.jobs, ends, strict=True)
        return self.mean([end - job.submitted for job, end in pairs])

    def kwh(self, node_hours: float, end: float) -> float:
        """The work is the same under every rule, and so is the energy that it adds to idling."""
        options, hosts = self.options, self.workload.hosts
        cores = fmean(host.size.cpu for host in hosts) / MILLI
        busy = math.fsum(job.work * job.width for job in self.workload.jobs) / cores / HOUR
        off = len(hosts) * (end - self.as_ran.began) / HOUR - node_hours
        work = busy * (options.busy_watts - options.idle_watts)
        return (node_hours * options.idle_watts + off * options.off_watts + work) / 1000


HALVINGS = 14
Demand = tuple[float, float, float]
"""From when, by when, and how many core-seconds."""


def pacing_limit(scorer: Scorer) -> Score:
    """No job waits. It holds just what it uses, and where time counts it runs at full speed."""
    ends, held, memory = [], 0.0, 0.0
    demands: list[Demand] = []
    for job, terms in zip(scorer.workload.jobs, scorer.terms, strict=True):
        speed = job.speed(max(terms.most, job.limit)) if terms else job.use
        seconds = job.startup + job.work / speed
        amount = job.width * (job.work if terms else job.size.cpu / MILLI * seconds)
        ends.append(end := job.released + seconds)
        held += amount
        memory += job.width * (job.size.memory or 0) * seconds
        if not terms or end <= terms.due + ON_THE_DOT:
            demands.append((job.released, max(end, terms.due) if terms else end, amount))
    return replace(
        scorer.score(scorer.as_ran),
        deadlines_met_percent=scorer.met(ends),
        core_hours=held / HOUR,
        peak_cores=least_peak(demands),
        memory_gib_hours=memory / KIB_PER_GIB / HOUR or None,
        added_wait_seconds=0.0 - scorer.mean(scorer.as_ran.waits),
        turnaround_seconds=scorer.turnaround(ends),
    )


def power_limit(scorer: Scorer, timings: Timings) -> Score:
    """The jobs run as they did, on as few machines as hold them, which are up just in time."""
    as_ran = scorer.as_ran
    sizes = sorted((host.size.cpu for host in scorer.workload.hosts), reverse=True)
    offered = [0, *accumulate(sizes)]
    # The machine that is needed nth idles through a gap, unless a stop and a boot take less.
    freed: dict[int, float] = {}
    seconds, before = 0.0, 0
    for since, until, held in as_ran.cpu.spans(as_ran.ended):
        needed = bisect_left(offered, held)
        freed |= dict.fromkeys(range(needed, before), since)
        gaps = (since - freed.get(nth, since) for nth in range(before, needed))
        seconds += sum(min(gap, timings.shutdown + timings.boot) for gap in gaps)
        seconds += needed * (until - since)
        before = needed
    return _with_node_hours(scorer.score(as_ran), seconds / HOUR, scorer)


def joint_limit(scorer: Scorer, pacing: Score) -> Score:
    """A machine is on only while it is full, of work or of the requests that nothing lowers."""
    jobs, largest = scorer.workload.jobs, max(host.size.cpu for host in scorer.workload.hosts)
    used = requested = 0.0
    for job, terms in zip(jobs, scorer.terms, strict=True):
        held = job.width * job.size.cpu / MILLI * job.run_time
        used += job.width * job.work if terms else min(job.width * job.work, held)
        requested += 0.0 if terms else held
    return _with_node_hours(pacing, max(used, requested) / HOUR / (largest / MILLI), scorer)


def _with_node_hours(score: Score, hours: float, scorer: Scorer) -> Score:
    return replace(score, node_hours=hours, kwh=scorer.kwh(hours, scorer.as_ran.ended))


def least_peak(demands: Sequence[Demand]) -> float:
    """The fewest cores that serve these in time, if any can use them all. In order of release."""
    low = max((amount / max(due - since, ON_THE_DOT) for since, due, amount in demands), default=0)
    if not low or _is_enough(low, demands):
        return low
    while not _is_enough(2 * low, demands):
        low *= 2
    high = 2 * low
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if _is_enough(middle, demands) else (middle, high)
    return low


def _is_enough(cores: float, demands: Sequence[Demand]) -> bool:
    """Earliest deadline first succeeds if any order does."""
    begun: list[tuple[float, float]] = []
    now = demands[0][0]
    for since, due, amount in [*demands, (math.inf, math.inf, 0.0)]:
        while begun and now < since:
            first_due, left = heapq.heappop(begun)
            end = now + left / cores
            if end > first_due + ON_THE_DOT:
                return False
            if end > since:
                heapq.heappush(begun, (first_due, (end - since) * cores))
            now = end
        now = since
        heapq.heappush(begun, (due, amount))
    return True
