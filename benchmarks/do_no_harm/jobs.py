"""Generates recurring jobs, and the ways in which one of their runs can go."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

# Ordinary runs of one job differ by this deviation, and people's estimates by the second.
SCATTER, ESTIMATE_ERROR = 0.05, 0.25
MOST_WAITING = 0.8
HISTORY, ESTIMATE, PROGRESS, NOTHING = "five earlier runs", "an estimate", "progress", "nothing"


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """The truth about one run, and what its manifest says."""

    work: float
    """In CPU-seconds."""
    threads: int
    original: float
    cpu_max: float
    deadline: float
    """In seconds from its creation, as is `timer`."""
    knows: str
    estimate: float | None = None
    reserve: float | None = None
    wait: float = 0.0
    wait_at: float = 1.0
    """The share of the work that comes before the wait."""
    pauses: float = 0.0
    """Seconds of waits that are too short to show in a sample, for each CPU-second."""
    first_stage: float | None = None
    """If it reports progress, the share of the work over which the first bar runs."""
    fails_at: float | None = None
    """The share of the work at which its first pod is lost."""
    timer: float | None = None

    @property
    def seconds_as_written(self) -> float:
        return self.work / self.speed_with(self.original) + self.wait

    def speed_with(self, cores: float) -> float:
        return 1 / (1 / min(self.threads, cores) + self.pauses)

    def shown(self, done: float) -> float | None:
        """Its progress bar, which starts again with a second stage and names neither."""
        if self.first_stage is None:
            return None
        share, first = done / self.work, self.first_stage
        within = share / first if share <= first else (share - first) / (1 - first)
        return math.floor(min(within, 1.0) * 100) / 100

    def another_run(self, rng: random.Random) -> "Job":
        work, wait = (each * rng.lognormvariate(0, SCATTER) for each in (self.work, self.wait))
        return replace(self, work=work, wait=wait)


Change = Callable[[Job, random.Random], Job]


def unchanged(job: Job, rng: random.Random) -> Job:
    return job


@dataclass(frozen=True, slots=True)
class Suite:
    usual: Change = unchanged
    """Shapes every run of a job."""
    today: Change = unchanged
    """What happens only to the run that is judged."""
    loses_freed_cpu: bool = False


def cpu_bound(rng: random.Random) -> Job:
    """Two to twenty minutes on up to four threads. Most have no more than was written."""
    threads, seconds = rng.choice((1, 1, 2, 4)), 120 * 10 ** rng.random()
    original = threads * rng.choice((0.5, 1, 1, 2))
    work = seconds * min(threads, original)
    knows = rng.choices((HISTORY, ESTIMATE, PROGRESS, NOTHING), (5, 2, 2, 1))[0]
    return Job(
        work=work,
        threads=threads,
        original=original,
        cpu_max=original * rng.choice((1, 1, 2)),
        deadline=seconds * 1.1 * 12 ** rng.random(),
        knows=knows,
        first_stage=1.0 if knows == PROGRESS else None,
    )


def with_estimate(job: Job, rng: random.Random) -> Job:
    if job.knows != ESTIMATE:
        return job
    return replace(job, estimate=job.work * rng.lognormvariate(0, ESTIMATE_ERROR))


def waiting(position: float) -> Change:
    def change(job: Job, rng: random.Random) -> Job:
        share = rng.uniform(0, MOST_WAITING)
        wait = share * job.seconds_as_written
        return replace(job, work=job.work * (1 - share), wait=wait, wait_at=position)

    return change


def in_turns(job: Job, rng: random.Random) -> Job:
    share = rng.uniform(0, MOST_WAITING)
    work = job.work * (1 - share)
    return replace(job, work=work, pauses=share * job.seconds_as_written / work)


def twice_the_work(job: Job, rng: random.Random) -> Job:
    return replace(job, work=2 * job.work)


def one_retry(job: Job, rng: random.Random) -> Job:
    return replace(job, fails_at=rng.random())


def two_stages(job: Job, rng: random.Random) -> Job:
    return replace(job, first_stage=rng.uniform(0.2, 0.8))


def with_timer(job: Job, rng: random.Random) -> Job:
    """The timer is the nearer limit, and half of the owners ask for no reserve."""
    job = rng.choice((unchanged, two_stages, waiting(1.0)))(job, rng)
    return replace(job, timer=job.deadline, deadline=86_400, reserve=rng.choice((None, 0.0)))


def far_deadline(job: Job, rng: random.Random) -> Job:
    """Written with what it uses, and due in eight times its run."""
    seconds, cores = job.work / job.threads, float(job.threads)
    known = replace(job, knows=HISTORY, first_stage=None)
    return replace(known, original=cores, cpu_max=cores, deadline=8 * seconds)


def any_of(*changes: Change) -> Change:
    return lambda job, rng: rng.choice(changes)(job, rng)


SUITES = {
    "cpu-bound": Suite(),
    "wait-at-start": Suite(waiting(0.0)),
    "wait-in-middle": Suite(waiting(0.5)),
    "wait-at-end": Suite(waiting(1.0)),
    "waits-throughout": Suite(in_turns),
    "twice-the-work": Suite(today=twice_the_work),
    "one-retry": Suite(today=one_retry),
    "two-stages": Suite(two_stages),
    "kill-timer": Suite(with_timer, any_of(unchanged, twice_the_work, one_retry)),
    "eight-times": Suite(far_deadline),
    "cpu-taken": Suite(
        any_of(unchanged, waiting(0.0), waiting(0.5), waiting(1.0), two_stages),
        loses_freed_cpu=True,
    ),
    "cpu-taken-twice-the-work": Suite(today=twice_the_work, loses_freed_cpu=True),
}
