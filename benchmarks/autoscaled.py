"""The planner's node-hours on an autoscaled cluster, for each task table in a folder.

python -m benchmarks.autoscaled FOLDER [--deadlines 2x,4x,06:00] [FLAGS OF kubepace simulate]

Each case is one run of `kubepace simulate`, and the last row is the mean of the cases.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

HEADINGS = (
    "Trace",
    "Deadline",
    "On time",
    "Node-hours",
    "Against right-sized and packed",
    "Peak nodes",
    "Turnaround",
)


class Case(NamedTuple):
    """The share of deadlines that kubepace meets, and then its changes as shares."""

    on_time: float
    node_hours: float
    against_right_sized: float
    peak_nodes: float
    turnaround: float

    def row(self, *names: str) -> str:
        cells = (*names, f"{self.on_time:.1%}", *(f"{each:+.1%}" for each in self[1:]))
        return f"| {' | '.join(cells)} |"


def measure(trace: Path, deadline: str, flags: Sequence[str]) -> Case:
    command = [sys.executable, "-m", "kubepace", "simulate", str(trace), "--json"]
    command += ["--table", "autoscaled", "--deadline", deadline, *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False, timeout=6 * 3600)
    if done.returncode:
        sys.exit(done.returncode)
    rows = json.loads(done.stdout)["comparisons"]["autoscaled"]["rows"]

    def change(measure: str, baseline: str = "as_ran") -> float:
        return float(rows["kubepace"][measure] / rows[baseline][measure] - 1)

    return Case(
        rows["kubepace"]["deadlines_met_percent"] / 100,
        change("node_hours"),
        change("node_hours", "right_sized"),
        change("peak_nodes"),
        change("turnaround_seconds"),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.autoscaled", allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="a folder of task tables named jobs-*.csv")
    parser.add_argument("--jobs", default="*", help="the tables to replay, as in jobs-*.csv")
    parser.add_argument("--deadlines", default="2x,4x,06:00", help="values of --deadline")
    options, flags = parser.parse_known_args(arguments)
    if not (traces := sorted(options.folder.glob(f"jobs-{options.jobs}.csv"))):
        parser.exit(1, f"{options.folder} holds no file named jobs-{options.jobs}.csv\n")
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    cases = []
    for trace in traces:
        for deadline in options.deadlines.split(","):
            cases.append(measure(trace, deadline, flags))
            print(cases[-1].row(trace.stem.removeprefix("jobs-"), deadline), flush=True)
    print(Case(*map(fmean, zip(*cases, strict=True))).row("Mean", "All"))


if __name__ == "__main__":
    main()
