"""Scores each rule at several idle times, and compares them at equal wait."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from benchmarks.power.logs import Log
from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.model import HOUR
from kubepace.simulate.jobs.power_rules import CluesRule, PowerPoolRule, PowerRule
from kubepace.simulate.jobs.replay import replay

CLUES = "CLUES"
CLUES_IDLE_TIMES = (30.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 7200.0)
# By default CLUES starts and stops any number of machines at a time.
_UNCAPPED: dict[str, object] = {"max_booting": MAX_MACHINES, "max_stopping": MAX_MACHINES}
POOLS: dict[str, dict[str, object]] = {
    "fixed": _UNCAPPED,
    "learning": _UNCAPPED | {"learn": True},
    "unpacked": _UNCAPPED | {"pack": False},
    "capped": {},
}


@dataclass(frozen=True)
class Setup:
    cores: int = 1
    """Processors in each machine."""
    boot: float = Timings.boot
    seed: int = 1


@dataclass(frozen=True)
class Score:
    hours: float
    """Machine-hours from the first job's arrival to the last one's end."""
    hours_on: float
    hours_of_work: float
    """Processor-hours over the processors of a machine, so that bad packing counts as idle."""
    wait: float
    """A job's mean, in seconds."""
    task_wait: float
    """The same, with each job weighted by its processors."""
    boots: int

    @property
    def idle_hours(self) -> float:
        return self.hours_on - self.hours_of_work


def score_of(log: Log, rule: PowerRule, setup: Setup) -> Score:
    workload = log.on_machines_of(setup.cores)
    outcome = replay(workload, rule, Timings(boot=setup.boot))
    return Score(
        hours=(outcome.ended - outcome.began) * len(workload.hosts) / HOUR,
        hours_on=outcome.on.total(outcome.ended) / HOUR,
        hours_of_work=sum(job.run_time * job.width for job in log.jobs) / setup.cores / HOUR,
        wait=fmean(outcome.waits),
        task_wait=fmean(outcome.waits, [job.width for job in log.jobs]),
        boots=outcome.boots,
    )


@dataclass(frozen=True)
class Point:
    rule: str
    idle_time: float
    share_busy: float
    share_on: float
    idle_hours: float
    wait: float
    """Beyond that with every machine always on."""
    task_wait: float
    boots: int


def measure(
    log: Log, setup: Setup, pools: Sequence[str], idle_times: Sequence[float]
) -> Iterator[Point]:
    """CLUES comes first."""
    base = score_of(log, PowerRule(), setup)

    def point(name: str, idle_time: float, rule: PowerRule) -> Point:
        score = score_of(log, rule, setup)
        return Point(
            name,
            idle_time,
            share_busy=score.hours_of_work / score.hours,
            share_on=score.hours_on / score.hours,
            idle_hours=score.idle_hours,
            wait=score.wait - base.wait,
            task_wait=score.task_wait - base.task_wait,
            boots=score.boots,
        )

    for idle_time in sorted({*CLUES_IDLE_TIMES, *idle_times}):
        yield point(CLUES, idle_time, CluesRule(idle_time))
    for idle_time in idle_times:
        for name in pools:
            spec = PowerPoolSpec(nodes=[], idle_after=idle_time).model_copy(update=POOLS[name])
            yield point(name, idle_time, PowerPoolRule(spec, setup.seed))


def hours_at(wait: float, curve: Sequence[tuple[float, float]]) -> float | None:
    """The least idle hours with which a curve of (wait, hours) waits no longer. None beyond it."""
    frontier: list[tuple[float, float]] = []
    for each in sorted(curve):
        if not frontier or 0 < each[1] < frontier[-1][1]:
            frontier.append(each)
    for (short, more), (long, fewer) in pairwise(frontier):
        if short <= wait <= long:
            # The curve is convex, so a straight line would flatter whatever is compared with it.
            return more * math.pow(fewer / more, (wait - short) / (long - short))
    return None
