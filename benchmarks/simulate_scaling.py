"""How the time of a whole simulation grows with the number of jobs.

python -m benchmarks.simulate_scaling [--days N]
"""

import argparse
import time
from collections.abc import Sequence

from kubepace.simulate.jobs.model import JobOptions
from kubepace.simulate.jobs.simulation import JOBS_PER_DAY, example, simulate_workload
from kubepace.simulate.jobs.workload import workload_of

GOAL = 12
SETTINGS = {
    "with room to spare": JobOptions(),
    "on one machine, so that the queue only grows": JobOptions(nodes=1, node_cores=4),
}


def cpu_seconds(days: int, options: JobOptions) -> float:
    trace, began = example(days), time.process_time()
    simulate_workload(workload_of(trace, options), options)
    return time.process_time() - began


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulate_scaling")
    parser.add_argument("--days", type=int, default=6, help="of the smaller generated workload")
    days = parser.parse_args(arguments).days
    ratios = []
    for name, options in SETTINGS.items():
        # The small one runs before and after, so that a change in the machine's speed cancels out.
        before, large, after = (cpu_seconds(n, options) for n in (days, 10 * days, days))
        ratios.append(2 * large / (before + after))
        jobs = days * JOBS_PER_DAY
        print(f"{10 * jobs} jobs take {ratios[-1]:.1f} times as long as {jobs}, {name}", flush=True)
    if max(ratios) > GOAL:
        parser.exit(1, f"The goal is at most {GOAL} times\n")


if __name__ == "__main__":
    main()
