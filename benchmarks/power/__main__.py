"""python -m benchmarks.power FILE_OR_FOLDER [--plots FOLDER]"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.power.curves import CLUES, POOLS, Point, Setup, hours_at, measure
from benchmarks.power.logs import Log, read_logs
from benchmarks.power.plot import draw
from kubepace.api.units import format_duration, parse_duration
from kubepace.trace.input_files import InputError

HEADINGS = ("idle time", "busy", "on", "idle hours", "wait", "task wait", "boots")
COMPARISONS = ("at equal wait", "at task wait")


def report(log: Log, options: argparse.Namespace) -> list[Point]:
    print(f"\n{log.name}: {len(log.jobs)} jobs, {log.processors} processors")
    print(_row("rule", *HEADINGS, *COMPARISONS))
    setup = Setup(cores=options.cores, boot=options.boot, seed=options.seed)
    points: list[Point] = []
    for point in measure(log, setup, options.pools, options.idle):
        points.append(point)
        rival = [each for each in points if each.rule == CLUES != point.rule]
        equal = (
            hours_at(point.wait, [(each.wait, each.idle_hours) for each in rival]),
            hours_at(point.task_wait, [(each.task_wait, each.idle_hours) for each in rival]),
        )
        cells = (
            format_duration(point.idle_time),
            f"{point.share_busy:.1%}",
            f"{point.share_on:.1%}",
            f"{point.idle_hours:.0f}",
            f"{point.wait:.1f}",
            f"{point.task_wait:.1f}",
            str(point.boots),
            *(f"{point.idle_hours / hours - 1:+.1%}" if hours else "-" for hours in equal),
        )
        print(_row(point.rule, *cells), flush=True)
    return points


def _row(rule: str, *cells: str) -> str:
    return f"{rule:9}" + "".join(f"{cell:>14}" for cell in cells)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.power")
    add = parser.add_argument
    add("path", type=Path, help="a log in the Standard Workload Format, or a folder of them")
    add("--half", choices=("first", "second"), help="replay only this half of the jobs")
    add("--idle", nargs="+", type=parse_duration, default=[300, 600, 1800], help="idleAfter")
    add("--pools", nargs="*", choices=POOLS, default=["fixed", "learning"], help="our settings")
    add("--cores", type=count, default=Setup.cores, help="processors in each machine")
    add("--boot", type=parse_duration, default=Setup.boot, help="how long a boot takes")
    add("--seed", type=int, default=Setup.seed, help="for the scheduler's choice among equals")
    add("--plots", type=Path, help="a folder in which to draw each log")
    options = parser.parse_args(arguments)
    if options.plots and not options.plots.is_dir():
        parser.exit(1, f"{options.plots} is not a folder\n")
    try:
        logs = [log.half(options.half) if options.half else log for log in read_logs(options.path)]
    except InputError as error:
        parser.exit(1, f"{error}\n")
    for log in logs:
        points = report(log, options)
        if options.plots:
            name = log.name.split("-")[0].lower()
            (options.plots / f"power-{name}.svg").write_text(draw(log.name, points), "utf-8")


if __name__ == "__main__":
    main()
