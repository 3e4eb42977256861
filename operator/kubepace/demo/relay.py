"""A relay that leads a browser to the status page, which listens in the sandbox's own network."""

import logging
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kubepace.sandbox import Cluster, Sandbox, host_network

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 5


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
