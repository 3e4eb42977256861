"""python -m benchmarks.scaling [compare | sweep | search] FILE_OR_FOLDER..."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.scaling.experiment import Conditions, Trace, misses, read_trace, score
from benchmarks.scaling.search import search
from benchmarks.scaling.settings import Settings, shipped_rule
from benchmarks.series_files import csv_files
from kubepace.simulate.load.replay import HPA_TARGET, HpaModel, OriginalRule, ScalingRule, Score
from kubepace.trace.input_files import InputError

DOCUMENTED = Settings(
    up_percent=84, up_after=0, down_percent=70, down_after=60, target_percent=78, look_back=3600
)
IN_HINDSIGHT = replace(DOCUMENTED, up_percent=87, down_percent=62)
"""Picked on the whole traces, so nothing is held out from it."""
COLUMNS = f"{'replica-h':>11}{'overload-min':>14}{'actions':>9}"


def cells(result: Score) -> str:
    return f"{result.replica_hours:11.1f}{result.overloaded_minutes:14.2f}{result.actions:9}"


def verdict(ours: Score, hpa: Score) -> str:
    missed = misses(ours, hpa)
    return f"misses {', '.join(missed)}" if missed else "meets the goal"


def compare(traces: Sequence[Trace]) -> None:
    setup = Conditions()
    print(
        f"Peak of {setup.size} replicas, start-up {setup.start_up:.0f}s; documented: {DOCUMENTED}"
    )
    for trace in traces:
        print(f"\n{trace.name:44}{COLUMNS}")
        rivals: dict[str, ScalingRule] = {
            "original, as intended": OriginalRule(),
            "original, never resetting": OriginalRule(resets=False),
            "LoadScaler, defaults": shipped_rule(setup),
            "LoadScaler, in hindsight": shipped_rule(setup, IN_HINDSIGHT),
            f"HPA model {HPA_TARGET}%, 15m window": HpaModel(HPA_TARGET, window=900),
        }
        for name, rule in rivals.items():
            print(f"{name:44}{cells(score(trace, rule, setup))}", flush=True)
        halves = {f", {which} half": trace.half(which) for which in ("first", "second")}
        for label, part in ({"": trace} | halves).items():
            hpa = score(part, HpaModel(HPA_TARGET), setup)
            ours = score(part, shipped_rule(setup, DOCUMENTED), setup)
            print(f"{f'HPA model {HPA_TARGET}%{label}':44}{cells(hpa)}")
            print(f"{f'LoadScaler, documented{label}':44}{cells(ours)}  {verdict(ours, hpa)}")


def sweep(traces: Sequence[Trace]) -> None:
    """Changes one thing at a time. Our thresholds move in proportion to HPA's target."""
    cases = [
        *((HPA_TARGET, Conditions(size=size)) for size in (5, 10, 20, 40)),
        *((HPA_TARGET, Conditions(start_up=start_up)) for start_up in (15, 180, 300)),
        *((target, Conditions()) for target in (50, 60, 80)),
    ]
    for trace in traces:
        print(f"\n{trace.name}: the HPA model, then LoadScaler")
        print(f"{'target':>6}{'peak':>6}{'start-up':>10}{COLUMNS}{COLUMNS}")
        for target, setup in cases:
            hpa = score(trace, HpaModel(target), setup)
            ours = score(trace, shipped_rule(setup, DOCUMENTED.scaled(target / HPA_TARGET)), setup)
            print(
                f"{target:6}{setup.size:6}{setup.start_up:10.0f}{cells(hpa)}{cells(ours)}"
                f"  {verdict(ours, hpa)}",
                flush=True,
            )


def main(arguments: Sequence[str] | None = None) -> None:
    reports = {"compare": compare, "sweep": sweep, "search": search}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling")
    parser.add_argument(
        "report",
        nargs="?",
        choices=reports,
        default="compare",
        help="compare the rules (default), sweep the conditions, or search for settings",
    )
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        help="CSV files of CPU load, or folders of them",
    )
    options = parser.parse_args(arguments)
    try:
        traces = [read_trace(file) for file in csv_files(options.paths)]
    except InputError as error:
        parser.exit(1, f"{error}\n")
    reports[options.report](traces)


if __name__ == "__main__":
    main()
