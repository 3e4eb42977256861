"""The demo from start to end: it starts the cluster, follows the runs, and prints the result."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rich.console import Console
from rich.live import Live

from kubepace.demo import view
from kubepace.demo.batch import NODE_CPU, POOL_NODES
from kubepace.demo.comparison import Comparison
from kubepace.demo.operator_process import running_operator
from kubepace.demo.relay import LOOPBACK, free_port, relayed
from kubepace.demo.verdict import signs_of_busy_machine, why_claim_fails
from kubepace.sandbox import throwaway_cluster

REFRESH_SECONDS = 1
LOG_LINE_SECONDS = 10


def run_demo(console: Console, keep_open: bool = False) -> bool:
    """Run the demo, and tell whether its claim holds."""
    with throwaway_cluster(2 * POOL_NODES, node_cpu=NODE_CPU) as cluster:
        console.print("Starting the operator")
        port = free_port(cluster)
        with running_operator(cluster, port) as check_operator, relayed(cluster, port) as outer:
            address = f"http://{LOOPBACK}:{outer}/"
            console.print(f"\n{view.INTRODUCTION}\n\nStatus page: {address}\n", width=80)
            comparison = Comparison(cluster)
            follow = _follow_live if console.is_interactive else _follow_in_lines
            follow(console, comparison, _refreshes(comparison, check_operator))
            claim_holds = _report(console, comparison)
            if keep_open:
                _wait_for_ctrl_c(console, address, check_operator)
    return claim_holds


def _refreshes(comparison: Comparison, check_operator: Callable[[], None]) -> Iterator[None]:
    while not comparison.is_over:
        check_operator()
        comparison.advance()
        yield
        time.sleep(REFRESH_SECONDS - (time.time() - comparison.began) % REFRESH_SECONDS)


def _follow_live(console: Console, comparison: Comparison, refreshes: Iterator[None]) -> None:
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for _ in refreshes:
            shown = view.live_view(comparison.runs, comparison.began, comparison.events)
            live.update(shown, refresh=True)


def _follow_in_lines(console: Console, comparison: Comparison, refreshes: Iterator[None]) -> None:
    due, printed = float(LOG_LINE_SECONDS), 0
    for _ in refreshes:
        for event in comparison.events[printed:]:
            console.out(event)
        printed = len(comparison.events)
        if comparison.elapsed >= due:
            console.out(view.log_line(comparison.runs, comparison.began))
            due += LOG_LINE_SECONDS
    console.print()


def _report(console: Console, comparison: Comparison) -> bool:
    runs = comparison.runs
    failures = why_claim_fails(*runs)
    busy_signs = signs_of_busy_machine(*runs, comparison.load_per_core)
    console.print(
        view.node_chart(runs, comparison.began),
        view.job_table(*runs),
        view.results(*runs),
        "",
        view.conclusion(*runs, failures, busy_signs),
        width=80,
    )
    return not failures and not busy_signs


def _wait_for_ctrl_c(console: Console, address: str, check_operator: Callable[[], None]) -> None:
    with suppress(KeyboardInterrupt):
        console.print(f"\nThe status page stays at {address} until you press Ctrl-C.")
        while True:
            time.sleep(REFRESH_SECONDS)
            check_operator()
