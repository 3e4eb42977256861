"""The figures of a replay, and the hindsight limits for a rule that knows the future.

Core-hours count requests, so a task that bursts uses more. Node-hours count machines that are on,
booting or stopping. The report's own text, in `assumptions`, says what the limits mean.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from statistics import fmean

from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.deadlines import DeadlineSpec
from kubepace.simulate.jobs.model import HOUR, KIB_PER_MIB, MILLI, JobKind, JobOptions, Workload
from kubepace.simulate.jobs.replay import Outcome
from kubepace.simulate.report import Measure

_KIB_PER_GIB = KIB_PER_MIB * 1024
# Rounding must not make a job late that ends on the dot.
TOLERANCE = 1e-3
_Demand = tuple[float, float, float]
"""A release, a deadline, and the core-seconds that are due between them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """The figures of one rule. The field names are the keys of `--json`."""

    deadlines_met_percent: float | None
    core_hours: float
    peak_cores: float
    memory_gib_hours: float | None
    node_hours: float
    peak_nodes: int
    kwh: float
    added_wait_seconds: float
    turnaround_seconds: float


def measures_for(as_ran: Score, *, is_autoscaled: bool) -> list[Measure]:
    """Return the measures, with more decimals for a trace of minutes than for one of months."""

    def style(value: float | None) -> str:
        return f",.{min(max(2 - math.floor(math.log10(value or 1)), 0), 6)}f"

    nodes = Measure("node_hours", "Node-hours", style(as_ran.node_hours))
    met = Measure("deadlines_met_percent", "Deadlines met (%)")
    cores = Measure("core_hours", "Core-hours", style(as_ran.core_hours))
    memory = Measure("memory_gib_hours", "Memory (GiB-hours)", style(as_ran.memory_gib_hours))
    wait = Measure("added_wait_seconds", "Added wait (s)")
    turnaround = Measure("turnaround_seconds", "Turnaround (s)", style(as_ran.turnaround_seconds))
    if is_autoscaled:
        peak = Measure("peak_nodes", "Peak nodes", ",.0f")
        return [nodes, peak, met, turnaround, wait, cores, memory]
    peak = Measure("peak_cores", "Peak cores", style(as_ran.peak_cores))
    energy = Measure("kwh", "kWh", style(as_ran.kwh))
    return [met, cores, peak, memory, nodes, energy, wait, turnaround]


@dataclass(frozen=True)
class Scorer:
    """A workload and its replay as it ran, against which other outcomes are scored."""

    workload: Workload
    specs: Sequence[DeadlineSpec | None]
    options: JobOptions
    as_ran: Outcome

    def score(self, outcome: Outcome) -> Score:
        end = outcome.ended
        node_hours = outcome.on.total(end) / HOUR
        return Score(
            deadlines_met_percent=self.met(outcome.ends),
            core_hours=outcome.cpu.total(end) / MILLI / HOUR,
            peak_cores=outcome.cpu.peak / MILLI,
            memory_gib_hours=outcome.memory.total(end) / _KIB_PER_GIB / HOUR or None,
            node_hours=node_hours,
            peak_nodes=outcome.on.peak,
            kwh=self.kwh(node_hours, end),
            added_wait_seconds=self.mean(outcome.waits) - self.mean(self.as_ran.waits),
            turnaround_seconds=self.turnaround(outcome.ends),
        )

    def with_node_hours(self, score: Score, hours: float) -> Score:
        return replace(score, node_hours=hours, kwh=self.kwh(hours, self.as_ran.ended))

    @cached_property
    def workflows(self) -> list[list[int]]:
        jobs, every = self.workload.jobs, self.workload.workflows()
        return [numbers for numbers in every if jobs[numbers[0]].kind is not JobKind.LONG_RUNNING]

    def met(self, ends: Sequence[float]) -> float | None:
        """Return the percentage that are on time. A workflow is on time only if every step is."""
        steps = (
            [ends[at] <= spec.due + TOLERANCE for at in numbers if (spec := self.specs[at])]
            for numbers in self.workflows
        )
        on_time = [all(each) for each in steps if each]
        return 100 * fmean(on_time) if on_time else None

    def mean(self, values: Sequence[float]) -> float:
        """Average a value of each job over the jobs that end."""
        pairs = zip(self.workload.jobs, values, strict=True)
        return fmean(value for job, value in pairs if job.kind is not JobKind.LONG_RUNNING)

    def turnaround(self, ends: Sequence[float]) -> float:
        jobs = self.workload.jobs
        return fmean(
            max(ends[at] for at in numbers) - min(jobs[at].submitted for at in numbers)
            for numbers in self.workflows
        )

    def kwh(self, node_hours: float, end: float) -> float:
        """Return the energy. The work is the same under every rule, and so is what it adds."""
        options, hosts = self.options, self.workload.hosts
        cores = fmean(host.size.cpu for host in hosts) / MILLI
        busy = math.fsum(job.work * job.width for job in self.workload.jobs) / cores / HOUR
        off = len(hosts) * (end - self.as_ran.began) / HOUR - node_hours
        work = busy * (options.busy_watts - options.idle_watts)
        return (node_hours * options.idle_watts + off * options.off_watts + work) / 1000


def hindsight_limit(table: str, scorer: Scorer, timings: Timings) -> Score:
    """Return one comparison's limits. A rule that delays jobs can go below those for power."""
    if table == "power":
        return _power_limit(scorer, timings)
    pacing = _pacing_limit(scorer)
    return pacing if table == "pacing" else _joint_limit(scorer, pacing)


def _pacing_limit(scorer: Scorer) -> Score:
    """Score jobs that never wait, request just what they use, and run at full speed."""
    ends, held, memory = [], 0.0, 0.0
    demands: list[_Demand] = []
    for job, spec in zip(scorer.workload.jobs, scorer.specs, strict=True):
        speed = job.speed(max(spec.most, job.limit), job.use) if spec else job.use
        seconds = job.startup + job.work / speed
        amount = job.width * (job.work if spec else job.size.cpu / MILLI * seconds)
        ends.append(end := job.released + seconds)
        held += amount
        memory += job.width * (job.peak_memory or job.size.memory or 0) * seconds
        if not spec or end <= spec.due + TOLERANCE:
            demands.append((job.released, max(end, spec.due) if spec else end, amount))
    return replace(
        scorer.score(scorer.as_ran),
        deadlines_met_percent=scorer.met(ends),
        core_hours=held / HOUR,
        peak_cores=least_peak(demands),
        memory_gib_hours=memory / _KIB_PER_GIB / HOUR or None,
        added_wait_seconds=0.0 - scorer.mean(scorer.as_ran.waits),
        turnaround_seconds=scorer.turnaround(ends),
    )


def _power_limit(scorer: Scorer, timings: Timings) -> Score:
    """Score the jobs as they ran, perfectly packed on machines that are up just in time."""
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
    return scorer.with_node_hours(scorer.score(as_ran), seconds / HOUR)


def _joint_limit(scorer: Scorer, pacing: Score) -> Score:
    """Score machines that are on only while full, of work or of requests that nothing lowers."""
    jobs, node = scorer.workload.jobs, scorer.workload.largest_node
    used = requested = 0.0
    for job, spec in zip(jobs, scorer.specs, strict=True):
        held = job.width * job.size.cpu / MILLI * job.run_time
        used += job.width * job.work if spec else min(job.width * job.work, held)
        requested += 0.0 if spec else held
    hours = max(used, requested) / HOUR / (node.cpu / MILLI)
    if node.memory and pacing.memory_gib_hours:
        hours = max(hours, pacing.memory_gib_hours * _KIB_PER_GIB / node.memory)
    peak = max(math.ceil(pacing.peak_cores * MILLI / node.cpu - TOLERANCE), 1)
    return replace(scorer.with_node_hours(pacing, hours), peak_nodes=peak)


def least_peak(demands: Sequence[_Demand]) -> float:
    """Return the fewest cores that serve these in time, given them in order of release."""
    low = max((amount / max(due - since, TOLERANCE) for since, due, amount in demands), default=0)
    if not low or _is_enough(low, demands):
        return low
    while not _is_enough(2 * low, demands):
        low *= 2
    high = 2 * low
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (low, middle) if _is_enough(middle, demands) else (middle, high)
    return low


def _is_enough(cores: float, demands: Sequence[_Demand]) -> bool:
    """Try earliest deadline first, which succeeds if any order does."""
    begun: list[tuple[float, float]] = []
    now = demands[0][0]
    for since, due, amount in [*demands, (math.inf, math.inf, 0.0)]:
        while begun and now < since:
            first_due, left = heapq.heappop(begun)
            end = now + left / cores
            if end > first_due + TOLERANCE:
                return False
            if end > since:
                heapq.heappush(begun, (first_due, (end - since) * cores))
            now = end
        now = since
        heapq.heappush(begun, (due, amount))
    return True
