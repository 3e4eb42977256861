"""python -m benchmarks.bandwidth traces FILE_OR_FOLDER... | phases"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from benchmarks.bandwidth.phases import PERIODS, PRICE_LISTS, cases, simulate
from benchmarks.bandwidth.timings import TIMINGS, pooled, score
from benchmarks.series_files import csv_files
from kubepace.api.bandwidthpool import Strategy
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.simulate.bandwidth.replay import Policy, original_rule
from kubepace.simulate.bandwidth.simulation import read_traffic
from kubepace.simulate.series import Series, SeriesOptions
from kubepace.trace.input_files import InputError

RULES: dict[str, tuple[Policy, Strategy]] = {
    "original": (original_rule, Strategy.PERFORMANCE),
    "Performance": (choose_tier, Strategy.PERFORMANCE),
    "Cost": (choose_tier, Strategy.COST),
}


def report_traces(
    traces: Sequence[Series], timings: Sequence[str], scale: float, each: bool
) -> None:
    print(f"{'timing':20}{'rule':13}{'machines':24}{'cost':>7}{'unserved':>10}")
    rows = [[scale * demand for demand in trace.demands] for trace in traces]
    for timing in timings:
        for rule, (policy, strategy) in RULES.items():
            scores = [score(row, TIMINGS[timing], policy, strategy) for row in rows]
            lines = [
                (Path(t.name).stem, s.cost, s.unserved)
                for t, s in zip(traces, scores, strict=True)
                if each
            ]
            total = pooled(scores)
            lines.append((f"sum of {len(scores)}", total.cost, total.unserved))
            lines.append(
                (
                    f"mean of {len(scores)}",
                    mean(s.cost for s in scores),
                    mean(s.unserved for s in scores),
                )
            )
            for name, cost, unserved in lines:
                print(f"{timing:20}{rule:13}{name:24}{cost:7.4f}{unserved:10.3%}", flush=True)


def report_phases(periods: int) -> None:
    print(
        f"{'tasks':10}{'start':8}{'prices':15}{'phases':>6}{'mean':>7}{'worst':>7}"
        f"{'over 1.10':>11}{'given the start':>17}{'most changes':>14}"
    )
    for tasks, overlaps in (("overlap", True), ("in turn", False)):
        for start, index in (("top", -1), ("bottom", 0)):
            for name, tiers in PRICE_LISTS.items():
                outcomes = [
                    simulate(case) for case in cases(tiers, tiers[index], overlaps, periods)
                ]
                costs = [outcome.cost for outcome in outcomes]
                print(
                    f"{tasks:10}{start:8}{name:15}{len(costs):6}{mean(costs):7.3f}{max(costs):7.3f}"
                    f"{sum(cost > 1.1 for cost in costs):11}"
                    f"{max(outcome.avoidable for outcome in outcomes):17.3f}"
                    f"{max(outcome.changes for outcome in outcomes):14}",
                    flush=True,
                )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bandwidth")
    commands = parser.add_subparsers(dest="command", required=True)
    phases = commands.add_parser("phases", help="simulate phases of known size under Cost")
    phases.add_argument("--periods", type=int, default=PERIODS, help="the length of a phase")
    traces = commands.add_parser("traces", help="replay recorded traffic")
    traces.add_argument(
        "paths",
        nargs="+",
        type=Path,
        help="CSV files of traffic, or folders of them",
    )
    traces.add_argument("--timing", action="append", choices=TIMINGS, help="by default all")
    traces.add_argument("--scale", type=float, default=1.0, help="multiplies the traffic")
    traces.add_argument("--each", action="store_true", help="also print each machine's figures")
    options = parser.parse_args(arguments)
    if options.command == "phases":
        if options.periods < 2:
            parser.error("--periods must be at least 2")
        report_phases(options.periods)
        return
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a positive number")
    try:
        read = [read_traffic(file, SeriesOptions()) for file in csv_files(options.paths)]
    except InputError as error:
        parser.exit(1, f"{error}\n")
    report_traces(read, options.timing or list(TIMINGS), options.scale, options.each)


if __name__ == "__main__":
    main()
