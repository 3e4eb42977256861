"""Score the policies on simulated Chronos jobs and Marathon apps, beside the Supervisor's rules.

python -m benchmarks.pacing_mesos [--jobs N] [--seed N] [--suite NAME]
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from benchmarks import pacing_restarts as restarts
from benchmarks import pacing_series as series
from benchmarks.pacing_simulator import Outcome
from kubepace.deadlinejob.pacing.model import Policy
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

Job = series.Job | restarts.App
# None stands for the Supervisor's rule.
POLICIES: dict[str, Policy | None] = {
    "Predictive": PredictivePolicy(),
    "Step": StepPolicy(),
    "Supervisor": None,
}
SUITES: dict[str, Callable[[random.Random], Job]] = {
    "chronos": series.site_job,
    "chronos-uncapped": series.uncapped_job,
    "chronos-short": series.short_job,
    "marathon": partial(restarts.site_app, reports=False),
    "marathon-progress": partial(restarts.site_app, reports=True),
    "marathon-loses-work": partial(restarts.site_app, reports=True, keeps_work=False),
    "marathon-short": partial(restarts.short_app, reports=False),
    "marathon-short-progress": partial(restarts.short_app, reports=True),
}
# Only jobs that the maximum would finish within this share of their time are scored.
FEASIBLE_WITHIN = 0.8


@dataclass(frozen=True)
class Score:
    on_time: float
    mean_cores: float
    resizes: float


def _simulate(job: Job, policy: Policy | None, rng: random.Random) -> Outcome:
    if isinstance(job, series.Job):
        return series.simulate(job, policy, rng)
    return restarts.simulate(job, policy, rng)


def score(suite: str, policy: Policy | None, jobs: int, seed: int) -> Score:
    draws, rows = random.Random(f"{suite} {seed}"), list[tuple[bool, float, int]]()
    while len(rows) < jobs:
        job = SUITES[suite](draws)
        if job.fastest() <= FEASIBLE_WITHIN * job.goal.deadline:
            outcome = _simulate(job, policy, random.Random(draws.random()))
            mean = outcome.core_seconds / outcome.finish
            rows.append((outcome.finish <= job.goal.deadline, mean, len(outcome.sizes) - 1))
    return Score(*map(fmean, zip(*rows, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--suite", choices=SUITES, action="append")
    options = parser.parse_args()
    print(f"| Suite | {' | '.join(POLICIES)} |\n|---|---|---|---|")
    for suite in options.suite or SUITES:
        scores = [score(suite, each, options.jobs, options.seed) for each in POLICIES.values()]
        cells = [f"{got.on_time:.1%} / {got.mean_cores:.2f} / {got.resizes:.1f}" for got in scores]
        print(f"| {suite} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
