"""The demo from start to end."""

import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live

from kubepace.demo import view
from kubepace.demo.operator_process import running_operator
from kubepace.demo.race import Race
from kubepace.sandbox import throwaway_cluster

REFRESH_SECONDS = 1
LOG_LINE_SECONDS = 10


def show(console: Console) -> None:
    with throwaway_cluster() as cluster:
        console.print("Starting the operator")
        with running_operator(cluster) as check_operator:
            console.print(f"\n{view.INTRODUCTION}\n")
            race = Race(cluster)
            follow = _follow_live if console.is_interactive else _follow_in_lines
            follow(console, race, _refreshes(race, check_operator))
        console.print(view.results(race.records))


def _refreshes(race: Race, check_operator: Callable[[], None]) -> Iterator[None]:
    while not race.is_over:
        time.sleep(REFRESH_SECONDS - time.time() % REFRESH_SECONDS)
        check_operator()
        race.refresh()
        yield


def _follow_live(console: Console, race: Race, refreshes: Iterator[None]) -> None:
    with Live(console=console, auto_refresh=False) as live:
        for _ in refreshes:
            live.update(view.live_view(race.records, race.decisions), refresh=True)


def _follow_in_lines(console: Console, race: Race, refreshes: Iterator[None]) -> None:
    due = LOG_LINE_SECONDS
    for _ in refreshes:
        if race.elapsed >= due:
            console.print(view.log_line(race.records))
            due += LOG_LINE_SECONDS
    console.print("", view.decision_list(race.decisions))
