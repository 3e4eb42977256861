"""What no rule can beat, even one that knows every job's arrival and work beforehand.

Each figure is a limit by itself. No one schedule need reach them all.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from kubepace.replay.jobs.model import HOUR, MILLI
from kubepace.replay.jobs.rack import Timings
from kubepace.replay.jobs.scores import KIB_PER_GIB, ON_THE_DOT, Score, Scorer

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
