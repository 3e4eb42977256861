"""MERGED: The demo from start to end.

How the race looks: live in a terminal, as lines in a log, and as the final table.
"""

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
from kubepace.demo.jobs import DEADLINE_SECONDS, GENEROUS_CPU, GUESSED_CPU_SECONDS, REAL_CPU_SECONDS
from kubepace.demo.operator_process import running_operator
from kubepace.demo.tracking import Race, Record
from kubepace.sandbox import throwaway_cluster
from kubepace.sandbox.relay import LOOPBACK, free_port, relayed

INTRODUCTION = (
    f"One program, run three ways. It must be done in {DEADLINE_SECONDS} s.\n"
    f"Its owner guesses that it needs {GUESSED_CPU_SECONDS} CPU-seconds; "
    f"it really needs {REAL_CPU_SECONDS}."
)

_COLOURS = {"running": "cyan", "on time": "green", "late": "red", "failed": "red"}
_HEIGHTS = " ▁▂▃▄▅▆▇█"
_SECONDS_PER_CELL = 4
_CELLS = 23


def live_view(records: Sequence[Record], decisions: Sequence[str]) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0))
    for heading in ("", "Progress", "", "CPU held; │ is deadline", "Now", ""):
        table.add_column(heading, no_wrap=True)
    for record in records:
        colour = _COLOURS[record.verdict]
        cpu = record.cpu_at(record.now)
        table.add_row(
            record.contestant.title,
            ProgressBar(
                100, record.percent, width=12, complete_style=colour, finished_style=colour
            ),
            f"{record.percent:3}%",
            _history(record),
            f"{cpu:.2f}" if cpu else "    ",
            Text(record.verdict.ljust(7), colour),
        )
    clock = Text(f"{max(records[0].now, 0):.0f} s of {DEADLINE_SECONDS} s", "bold")
    return Group(clock, table, "", decision_list(decisions[-3:]))


def decision_list(decisions: Sequence[str]) -> RenderableType:
    heading = [Text("What kubepace decided", "dim")] if decisions else []
    return Group(*heading, *map(Text, decisions))


def log_line(records: Sequence[Record]) -> str:
    states = (
        f"{r.contestant.name} {r.percent:3}% at {format_cpu(r.cpu_at(r.now)):>4}" for r in records
    )
    return f"{records[0].now:3.0f} s  " + " | ".join(states)


def results(records: Sequence[Record]) -> Table:
    table = Table(
        "Run",
        "Result",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        caption="CPU held is the request in each pod's status, in cores, while the pod ran.",
        caption_justify="left",
    )
    for heading in ("Finished", "Peak CPU", "Mean CPU", "Resizes"):
        table.add_column(heading, justify="right")
    for record in records:
        unfinished = f"{record.percent}% at {record.now:.0f} s"
        table.add_row(
            record.contestant.title,
            Text(record.verdict, _COLOURS[record.verdict]),
            unfinished if record.ended is None else f"{record.ended:.0f} s",
            f"{record.peak_cpu:.2f}",
            f"{record.mean_cpu:.2f}",
            str(record.resizes),
        )
    return table


def _history(record: Record) -> Text:
    chart = Text()
    for start in range(0, _CELLS * _SECONDS_PER_CELL, _SECONDS_PER_CELL):
        if start == DEADLINE_SECONDS:
            chart.append("│")
        share = record.cpu_at(start + _SECONDS_PER_CELL / 2) / GENEROUS_CPU
        height = _HEIGHTS[round(min(share, 1) * (len(_HEIGHTS) - 1))]
        chart.append(height, "cyan" if start < DEADLINE_SECONDS else "red")
    return chart


REFRESH_SECONDS = 1
LOG_LINE_SECONDS = 10


def run_demo(console: Console, keep_open: bool = False) -> None:
    with throwaway_cluster() as cluster:
        console.print("Starting the operator")
        port = free_port(cluster)
        with running_operator(cluster, port) as check_operator, relayed(cluster, port) as outer:
            address = f"http://{LOOPBACK}:{outer}/"
            console.print(f"\n{INTRODUCTION}\n\nStatus page: {address}\n")
            race = Race(cluster)
            follow = _follow_live if console.is_interactive else _follow_in_lines
            follow(console, race, _refreshes(race, check_operator))
            console.print(results(race.records))
            if keep_open:
                _wait_for_ctrl_c(console, address, check_operator)


def _wait_for_ctrl_c(console: Console, address: str, check_operator: Callable[[], None]) -> None:
    with suppress(KeyboardInterrupt):
        console.print(f"\nThe status page stays at {address} until you press Ctrl-C.")
        while True:
            time.sleep(REFRESH_SECONDS)
            check_operator()


def _refreshes(race: Race, check_operator: Callable[[], None]) -> Iterator[None]:
    while not race.is_over:
        time.sleep(REFRESH_SECONDS - time.time() % REFRESH_SECONDS)
        check_operator()
        race.refresh()
        yield


def _follow_live(console: Console, race: Race, refreshes: Iterator[None]) -> None:
    with Live(console=console, auto_refresh=False) as live:
        for _ in refreshes:
            live.update(live_view(race.records, race.decisions), refresh=True)


def _follow_in_lines(console: Console, race: Race, refreshes: Iterator[None]) -> None:
    due = LOG_LINE_SECONDS
    for _ in refreshes:
        if race.elapsed >= due:
            console.print(log_line(race.records))
            due += LOG_LINE_SECONDS
    console.print("", decision_list(race.decisions))
