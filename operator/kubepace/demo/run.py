"""The demo from start to end, and its output: live in a terminal, or as lines in a log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from kubepace.api.units import format_cpu
from kubepace.demo.jobs import (
    DEADLINE_SECONDS,
    GENEROUS_CPU,
    GUESSED_CPU_SECONDS,
    REAL_CPU_SECONDS,
    Comparison,
    JobRecord,
)
from kubepace.demo.operator_process import LOOPBACK, free_port, relayed, running_operator
from kubepace.sandbox import throwaway_cluster

INTRODUCTION = (
    f"One program, run three ways. It must be done in {DEADLINE_SECONDS} s.\n"
    f"Its owner guesses that it needs {GUESSED_CPU_SECONDS} CPU-seconds; "
    f"it really needs {REAL_CPU_SECONDS}."
)

_COLOURS = {"running": "cyan", "on time": "green", "late": "red", "failed": "red"}
_HEIGHTS = " ▁▂▃▄▅▆▇█"
_SECONDS_PER_CELL = 4
_CELLS = 23
REFRESH_SECONDS = 1
LOG_LINE_SECONDS = 10


def run_demo(console: Console, keep_open: bool = False) -> None:
    with throwaway_cluster() as cluster:
        console.print("Starting the operator")
        port = free_port(cluster)
        with running_operator(cluster, port) as check_operator, relayed(cluster, port) as outer:
            address = f"http://{LOOPBACK}:{outer}/"
            console.print(f"\n{INTRODUCTION}\n\nStatus page: {address}\n")
            comparison = Comparison(cluster)
            follow = _follow_live if console.is_interactive else _follow_in_lines
            follow(console, comparison, _refreshes(comparison, check_operator))
            console.print(results(comparison.records))
            if keep_open:
                _wait_for_ctrl_c(console, address, check_operator)


def _wait_for_ctrl_c(console: Console, address: str, check_operator: Callable[[], None]) -> None:
    with suppress(KeyboardInterrupt):
        console.print(f"\nThe status page stays at {address} until you press Ctrl-C.")
        while True:
            time.sleep(REFRESH_SECONDS)
            check_operator()


def _refreshes(comparison: Comparison, check_operator: Callable[[], None]) -> Iterator[None]:
    while not comparison.is_over:
        time.sleep(REFRESH_SECONDS - time.time() % REFRESH_SECONDS)
        check_operator()
        comparison.refresh()
        yield


def _follow_live(console: Console, comparison: Comparison, refreshes: Iterator[None]) -> None:
    with Live(console=console, auto_refresh=False) as live:
        for _ in refreshes:
            live.update(live_view(comparison.records, comparison.decisions), refresh=True)


def _follow_in_lines(console: Console, comparison: Comparison, refreshes: Iterator[None]) -> None:
    due = LOG_LINE_SECONDS
    for _ in refreshes:
        if comparison.elapsed >= due:
            console.print(log_line(comparison.records))
            due += LOG_LINE_SECONDS
    console.print("", decision_list(comparison.decisions))


def live_view(records: Sequence[JobRecord], decisions: Sequence[str]) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0))
    for heading in ("", "Progress", "", "Request; │ is deadline", "Now", ""):
        table.add_column(heading, no_wrap=True)
    for record in records:
        colour = _COLOURS[record.result]
        cpu = record.cpu_at(record.now)
        table.add_row(
            record.variant.title,
            ProgressBar(
                100, record.percent, width=12, complete_style=colour, finished_style=colour
            ),
            f"{record.percent:3}%",
            _history(record),
            f"{cpu:.2f}" if cpu else "    ",
            Text(record.result.ljust(7), colour),
        )
    clock = Text(f"{max(records[0].now, 0):.0f} s of {DEADLINE_SECONDS} s", "bold")
    return Group(clock, table, "", decision_list(decisions[-3:]))


def decision_list(decisions: Sequence[str]) -> RenderableType:
    heading = [Text("What kubepace decided", "dim")] if decisions else []
    return Group(*heading, *map(Text, decisions))


def log_line(records: Sequence[JobRecord]) -> str:
    states = (
        f"{r.variant.name} {r.percent:3}% at {format_cpu(r.cpu_at(r.now)):>4}" for r in records
    )
    return f"{records[0].now:3.0f} s  " + " | ".join(states)


def results(records: Sequence[JobRecord]) -> Table:
    table = Table(
        "Run",
        "Result",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        caption="CPU is the request in each pod's status, in cores, while the pod ran.",
        caption_justify="left",
    )
    for heading in ("Finished", "Peak CPU", "Mean CPU", "Resizes"):
        table.add_column(heading, justify="right")
    for record in records:
        unfinished = f"{record.percent}% at {record.now:.0f} s"
        table.add_row(
            record.variant.title,
            Text(record.result, _COLOURS[record.result]),
            unfinished if record.ended is None else f"{record.ended:.0f} s",
            f"{record.peak_cpu:.2f}",
            f"{record.mean_cpu:.2f}",
            str(record.resizes),
        )
    return table


def _history(record: JobRecord) -> Text:
    chart = Text()
    for start in range(0, _CELLS * _SECONDS_PER_CELL, _SECONDS_PER_CELL):
        if start == DEADLINE_SECONDS:
            chart.append("│")
        share = record.cpu_at(start + _SECONDS_PER_CELL / 2) / GENEROUS_CPU
        height = _HEIGHTS[round(min(share, 1) * (len(_HEIGHTS) - 1))]
        chart.append(height, "cyan" if start < DEADLINE_SECONDS else "red")
    return chart
