"""Pairs each paced run with the same run unpaced."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from benchmarks.do_no_harm.jobs import HISTORY, SUITES, Job, cpu_bound, with_estimate
from benchmarks.do_no_harm.node import Outcome, Trial
from kubepace.api.workhistory import Record

EARLIER_RUNS = 5
# Earlier runs cost more to simulate than the one that is judged, so this many share them.
RUNS_PER_HISTORY = 5


@dataclass(frozen=True, slots=True)
class Pair:
    job: Job
    as_written: Outcome
    paced: Outcome


@dataclass(frozen=True, slots=True)
class Score:
    """What pacing did to the jobs that are on time unpaced."""

    jobs: int
    late: int
    killed: int
    held: int
    request: float
    """The mean request, as a share of the original one."""

    @classmethod
    def of(cls, pairs: list[Pair]) -> "Score":
        fair = [pair for pair in pairs if pair.as_written.is_on_time]
        return cls(
            jobs=len(fair),
            late=sum(not pair.paced.is_on_time for pair in fair),
            killed=sum(pair.paced.was_killed for pair in fair),
            held=sum(pair.paced.was_held for pair in fair),
            request=fmean(pair.paced.mean_request / pair.job.original for pair in fair),
        )


def pairs_of(name: str, count: int, seed: int, start: str = "Now") -> Iterator[Pair]:
    suite = SUITES[name]
    for index in range(count // RUNS_PER_HISTORY):
        rng = random.Random(f"{seed} {name} {index}")
        usual = with_estimate(suite.usual(cpu_bound(rng), rng), rng)
        records = _earlier_runs(usual, rng) if usual.knows == HISTORY else ()
        for _ in range(RUNS_PER_HISTORY):
            job = suite.today(usual.another_run(rng), rng)
            paced = Trial(job, rng, True, records, suite.loses_freed_cpu, start).run()
            yield Pair(job, Trial(job, rng, is_paced=False).run(), paced)


def _earlier_runs(usual: Job, rng: random.Random) -> tuple[Record, ...]:
    """They are paced too, so only the first shows the job at full speed."""
    records: tuple[Record, ...] = ()
    for _ in range(EARLIER_RUNS):
        if record := Trial(usual.another_run(rng), rng, records=records).run().record:
            records = (record, *records)
    return records
