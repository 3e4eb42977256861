"""Score the Predictive policy on simulated jobs that report progress, each awkward in one way.

python -m benchmarks.pacing_variants [--jobs N] [--seed N] [--suite NAME]
"""

import argparse
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from benchmarks.pacing_simulator import Run, simulate
from kubepace.deadlinejob.pacing.model import Goal
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy

# Only jobs that the maximum would finish within this share of their time are scored.
FEASIBLE_WITHIN = 0.8
SHORT_DEADLINES = (20, 30, 45, 60, 90, 120, 180, 300)

Suite = Callable[[random.Random], Run]


def ordinary(rng: random.Random, deadline: float | None = None, cores: int | None = None) -> Run:
    """Ten minutes to two hours, a poor estimate, uneven progress, and often a slow spell."""
    deadline = deadline or 600 * 12 ** rng.random()
    cores = cores or rng.randint(2, 8)
    estimate = rng.uniform(0.1, 0.5) * cores * deadline
    slow_from = rng.random() * deadline
    return Run(
        goal=Goal(
            start=0, deadline=deadline, min_cpu=0.1, max_cpu=cores, estimate=estimate, reserve=0
        ),
        work=estimate * math.exp(rng.gauss(0, 0.4)),
        startup=rng.uniform(2, 45),
        usable_cpu=cores * min(rng.uniform(0.5, 2.0), 1.0),
        slow_from=slow_from,
        slow_until=slow_from + rng.uniform(0.05, 0.3) * deadline,
        slow_share=rng.choice([1.0, rng.uniform(0.4, 0.8)]),
        phases=tuple(math.exp(rng.gauss(0, 0.25)) for _ in range(rng.randint(3, 10))),
    )


def many_cores(rng: random.Random) -> Run:
    return ordinary(rng, cores=rng.randint(32, 128))


def slow_pull(rng: random.Random) -> Run:
    return replace(ordinary(rng), startup=rng.uniform(60, 300))


def lasting_slowdown(rng: random.Random) -> Run:
    return replace(ordinary(rng), slow_until=math.inf, slow_share=rng.uniform(0.4, 0.8))


def sparse_reports(rng: random.Random) -> Run:
    return replace(ordinary(rng), report_every=0.1)


def short(deadline: float, rng: random.Random) -> Run:
    """The image is on the node, and nothing slows the run."""
    run = ordinary(rng, deadline)
    goal = replace(run.goal, expects_progress=True)
    return replace(run, goal=goal, startup=rng.uniform(2, 5), slow_share=1.0)


SUITES: dict[str, Suite] = {
    "many-cores": many_cores,
    "slow-pull": slow_pull,
    "lasting-slowdown": lasting_slowdown,
    "sparse-reports": sparse_reports,
    **{f"short-{seconds}s": partial(short, seconds) for seconds in SHORT_DEADLINES},
}


@dataclass(frozen=True)
class Score:
    """CPU is a multiple of the least constant allocation that is on time."""

    on_time: float
    mean: float
    peak: float
    resizes: float


def feasible_run(suite: Suite, rng: random.Random) -> Run:
    while True:
        run = suite(rng)
        if run.least_cpu(FEASIBLE_WITHIN * run.goal.deadline) <= run.usable_cpu:
            return run


def score(name: str, jobs: int, seed: int, suites: dict[str, Suite] = SUITES) -> Score:
    rng = random.Random(f"{name} {seed}")
    rows = []
    for _ in range(jobs):
        run = feasible_run(suites[name], rng)
        deadline = run.goal.deadline
        outcome = simulate(run, PredictivePolicy(), rng, tick=min(deadline / 200, 3.0))
        least = run.least_cpu(deadline)
        mean = outcome.core_seconds / outcome.finish / least
        resizes = len(outcome.sizes) - 1
        rows.append((outcome.finish <= deadline, mean, max(outcome.sizes) / least, resizes))
    return Score(*map(fmean, zip(*rows, strict=True)))


def print_table(suites: dict[str, Suite], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--suite", choices=suites, action="append")
    options = parser.parse_args()
    print("| Suite | On time | Mean CPU | Peak | Resizes |\n|---|---|---|---|---|")
    for name in options.suite or suites:
        got = score(name, options.jobs, options.seed, suites)
        cells = f"{got.on_time:.1%} | {got.mean:.2f} | {got.peak:.2f} | {got.resizes:.1f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    print_table(SUITES, __doc__)
