"""Of the jobs that are on time as written, count those that pacing makes late or kills.

python -m benchmarks.do_no_harm [--jobs N] [--seed N] [--suite NAME] [--start Planned]
"""

import argparse

from benchmarks.do_no_harm.jobs import SUITES
from benchmarks.do_no_harm.score import Score, pairs_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="for each suite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--suite", choices=SUITES, action="append")
    parser.add_argument("--start", choices=("Now", "Planned"), default="Now")
    options = parser.parse_args()
    print("| Suite | On time as written | Of those, on time paced | Killed | Held | Mean request |")
    print("|---" * 6 + "|")
    for name in options.suite or SUITES:
        score = Score.of(list(pairs_of(name, options.jobs, options.seed, options.start)))
        on_time = f"{1 - score.late / score.jobs:.2%}"
        cells = name, score.jobs, on_time, score.killed, score.held, f"{score.request:.0%}"
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
