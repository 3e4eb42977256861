"""Score the Predictive policy on simulated jobs that have no estimate, only earlier runs.

python -m benchmarks.pacing_history [--jobs N] [--seed N] [--suite NAME]
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import mul

from benchmarks.pacing_simulator import Run
from benchmarks.pacing_variants import Suite, ordinary, print_table
from kubepace.deadlinejob.pacing.model import History, PastRun

# The deviation of one run from the job's typical work at the time.
SCATTER = 0.05
EARLIER_RUNS = 5


def following(
    typical: Sequence[float],
    rng: random.Random,
    scatter: float = SCATTER,
    sizes: Sequence[float | None] | None = None,
) -> Run:
    """The last of a series whose typical work has these proportions. It reports no progress."""
    run = ordinary(rng)
    unit = (run.goal.estimate or 0.0) / typical[-1]
    *earlier, work = (unit * each * rng.lognormvariate(0, scatter) for each in typical)
    *earlier_sizes, size = [None] * len(typical) if sizes is None else sizes
    runs = (
        PastRun(cpu_seconds=each, size=hint, wall_seconds=each / run.goal.max_cpu, wait_seconds=0)
        for each, hint in zip(earlier, earlier_sizes, strict=True)
    )
    goal = replace(run.goal, estimate=None, history=History(tuple(runs), size))
    return replace(run, goal=goal, work=work, phases=())


def growing(percent: float, earlier: int, rng: random.Random, scatter: float = SCATTER) -> Run:
    return following([(1 + percent / 100) ** index for index in range(earlier + 1)], rng, scatter)


def growing_unevenly(least: float, most: float, rng: random.Random) -> Run:
    """The rate is drawn anew for each run, between these percentages."""
    rates = (1 + rng.uniform(least, most) / 100 for _ in range(EARLIER_RUNS))
    return following(list(accumulate(rates, mul, initial=1.0)), rng)


def young_with_odd_run(rng: random.Random) -> Run:
    """One of two to six earlier runs was nearly empty, or ten times the usual."""
    earlier = [1.0] * rng.randint(2, 6)
    earlier[rng.randrange(len(earlier))] = rng.choice([0.02, 10.0])
    return following([*earlier, 1.0], rng)


def changed(since: Sequence[float], rng: random.Random) -> Run:
    """Five steady runs, and then these multiples of them."""
    return following([*[1.0] * EARLIER_RUNS, *since], rng)


def starts_growing(runs: int, rng: random.Random) -> Run:
    return following([*[1.0] * 15, *(1.08 ** (index + 1) for index in range(runs))], rng)


def scattered(rng: random.Random) -> Run:
    return following([1.0] * (EARLIER_RUNS + 1), rng, scatter=0.25)


def sized(rng: random.Random, *, hinted: bool = True) -> Run:
    """Inputs differ by up to four times, and up to half of a usual run is a fixed cost."""
    sizes = [2 ** rng.uniform(-1, 1) for _ in range(EARLIER_RUNS + 1)]
    fixed = rng.uniform(0, 0.5)
    typical = [fixed + (1 - fixed) * size for size in sizes]
    return following(typical, rng, sizes=sizes if hinted else None)


def doubled_with_progress(rng: random.Random) -> Run:
    return replace(changed([2.0], rng), phases=ordinary(rng).phases)


def remembering(run: Run, note: Callable[[PastRun], PastRun]) -> Run:
    history = History(tuple(map(note, run.goal.history.runs)))
    return replace(run, goal=replace(run.goal, history=history))


def few_threads(rng: random.Random, *, known: bool) -> Run:
    """The program can use a quarter to a half of the maximum."""
    run = growing(0, EARLIER_RUNS, rng)
    usable = run.goal.max_cpu * rng.uniform(0.25, 0.5)
    run = replace(run, usable_cpu=usable)

    def note(past: PastRun) -> PastRun:
        seconds = past.cpu_seconds / usable
        return replace(past, most_cores=usable, had_spare_cores=known, wall_seconds=seconds)

    return remembering(run, note)


def slow_start(rng: random.Random, *, known: bool) -> Run:
    run, usual = growing(0, EARLIER_RUNS, rng), rng.uniform(60, 300)

    def start() -> float:
        return usual * rng.uniform(0.8, 1.2)

    run = replace(run, startup=start())
    return remembering(run, lambda past: replace(past, start_seconds=start())) if known else run


def uneven_progress(rng: random.Random, *, known: bool) -> Run:
    """Scattered work, in five phases whose costs differ widely but much alike in every run."""
    run, usual = scattered(rng), [rng.lognormvariate(0, 0.8) for _ in range(5)]

    def phases() -> tuple[float, ...]:
        return tuple(phase * rng.lognormvariate(0, 0.1) for phase in usual)

    def with_curve(past: PastRun) -> PastRun:
        used = list(accumulate(phases()))
        curve = tuple(((n + 1) / len(used), each / used[-1]) for n, each in enumerate(used))
        return replace(past, curve=curve)

    run = replace(run, phases=phases())
    return remembering(run, with_curve) if known else run


SUITES: dict[str, Suite] = {
    **{f"grows-{p}": partial(growing, p, EARLIER_RUNS) for p in (5, 8, 12, 15)},
    **{
        f"grows-8-scatter-{p}": partial(growing, 8, EARLIER_RUNS, scatter=p / 100) for p in (10, 20)
    },
    "grows-5-to-15": partial(growing_unevenly, 5, 15),
    "grows-0-to-30": partial(growing_unevenly, 0, 30),
    "grows-15-after-1": partial(growing, 15, 1),
    "starts-growing": partial(starts_growing, 3),
    "scattered": scattered,
    **{f"doubled-run-{n}": partial(changed, [2.0] * n) for n in (1, 2, 3)},
    "doubled-run-1-progress": doubled_with_progress,
    "halved-run-3": partial(changed, [0.5] * 3),
    "after-weekend": partial(changed, [0.1, 0.1, 1.0]),
    "after-two-empty": partial(changed, [*[1.0] * 5, 0.02, 0.02, 1.0]),
    "after-one-tripled": partial(changed, [3.0, 1.0]),
    "after-one-quarter-more": partial(changed, [*[1.0] * 14, 1.25, 1.0]),
    "young-with-odd-run": young_with_odd_run,
    "size-hint": sized,
    "size-hint-withheld": partial(sized, hinted=False),
    **{
        f"{habit.__name__.replace('_', '-')}{suffix}": partial(habit, known=not suffix)
        for habit in (few_threads, slow_start, uneven_progress)
        for suffix in ("", "-withheld")
    },
}


if __name__ == "__main__":
    print_table(SUITES, __doc__)
