"""Runs the operator as a child process, as a user would, and exposes its status page.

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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kubepace.demo.jobs import deadline_job
from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.commands import ClusterError, run, wait_until
from kubepace.sandbox.native import Sandbox
from kubepace.sandbox.network import host_network

logger = logging.getLogger(__name__)

_KUBEPACE = (sys.executable, "-m", "kubepace")
LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 5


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
