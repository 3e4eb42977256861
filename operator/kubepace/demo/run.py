"""The demo from start to end, which runs the operator as a child process and prints the result.

In the sandbox the page listens inside a private network, so a relay leads a browser to it.
"""

import json
import logging
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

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
    deadline_job,
)
from kubepace.sandbox import throwaway_cluster
from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.commands import ClusterError, run, wait_until
from kubepace.sandbox.native import Sandbox
from kubepace.sandbox.network import host_network

logger = logging.getLogger(__name__)

_KUBEPACE = (sys.executable, "-m", "kubepace")
LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 5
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


@contextmanager
def running_operator(cluster: Cluster, page_port: int) -> Iterator[Callable[[], None]]:
    """Yield, once the operator is serving, a check that raises if it has stopped."""
    cluster.kubectl("apply", "--filename=-", input=run(*_KUBEPACE, "crds").stdout)
    wait_until(lambda: _succeeds(cluster, "get", "deadlinejobs"), "the CRDs")
    log = cluster.folder / "operator.log"
    # Where it can, the kernel ends the operator if the demo is killed.
    wrapper = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []
    with cluster.network(), log.open("wb") as output:
        process = subprocess.Popen(
            [*wrapper, *_KUBEPACE, "run"],
            env=cluster.env | cluster.operator_env | {"KUBEPACE_STATUS_PAGE__PORT": str(page_port)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def check_alive() -> None:
        if process.poll() is not None:
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
            raise ClusterError(f"The operator stopped. Its log ends:\n{tail}")

    try:
        _wait_until_serving(cluster, check_alive)
        yield check_alive
    finally:
        # Its cluster is about to go, so there is nothing to stop cleanly for.
        process.kill()
        process.wait(timeout=30)


def _wait_until_serving(cluster: Cluster, check_alive: Callable[[], None]) -> None:
    """Wait for the operator to answer a suspended job, so that its start is not measured."""
    probe = json.dumps(deadline_job("probe", suspend=True))
    cluster.kubectl("create", "--filename=-", input=probe)

    def answered() -> bool:
        check_alive()
        seen = "--for=jsonpath={.status.observedGeneration}=1"
        return _succeeds(cluster, "wait", "deadlinejob/probe", seen, "--timeout=2s")

    wait_until(answered, "the operator", timeout=60)
    cluster.kubectl("delete", "deadlinejob/probe")


def _succeeds(cluster: Cluster, *args: str) -> bool:
    return cluster.kubectl(*args, check=False).returncode == 0


def free_port(cluster: Cluster) -> int:
    """Find a free port on the loopback that a process beside the cluster sees."""
    with cluster.network(), socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def relayed(cluster: Cluster, port: int) -> Iterator[int]:
    """Yield a port of the machine's own loopback that leads to `port` on the cluster's.

    Only that port is reached, and only inwards: the sandbox still has no route out.
    """
    if not isinstance(cluster, Sandbox):
        yield port
        return
    with host_network():
        relay = _Relay(cluster, port)
    with relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


class _Relay(socketserver.ThreadingTCPServer):
    # A connection ends with the server behind it, so none is waited for.
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, cluster: Cluster, port: int) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self._cluster, self._port = cluster, port

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        try:
            with self._cluster.network():
                inside = socket.create_connection((LOOPBACK, self._port), CONNECT_SECONDS)
        except OSError as error:
            logger.debug("Nothing answers at port %d of the sandbox: %s", self._port, error)
            return
        with inside:
            inside.settimeout(None)  # how long a connection may be silent is up to the server
            threading.Thread(target=_copy, args=(request, inside), daemon=True).start()
            _copy(inside, request)
            with suppress(OSError):
                request.shutdown(socket.SHUT_RD)  # ends the other direction


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(2**16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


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
