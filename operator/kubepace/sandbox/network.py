"""The sandbox's network: a bridge with the control plane on it, and a veth pair to each node.

Nothing connects it to the machine's own network, so every sandbox uses the same addresses. Its
network namespaces have no names, so they end with the last process that uses them.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kubepace.sandbox.commands import run

CLONE_NEWNET = 0x40000000

# Where this process lived before any of its threads entered a sandbox.
_host: int | None = None

CONTROL_PLANE_ADDRESS = "10.70.0.1"
API_SERVER_URL = f"https://{CONTROL_PLANE_ADDRESS}:443"
SERVICE_RANGE = "10.96.0.0/16"
KUBERNETES_SERVICE_ADDRESS = "10.96.0.1"
MAX_NODES = 200


class NetworkNamespace:
    """A new, empty network namespace."""

    def __init__(self) -> None:
        with _restoring_namespace():
            _call_libc("unshare", CLONE_NEWNET)
            self._descriptor = _open_current()

    @property
    def path(self) -> str:
        """A file by which other programs can refer to this namespace."""
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move the calling thread here. Threads, children and sockets made inside stay here."""
        with _restoring_namespace():
            _call_libc("setns", self._descriptor, CLONE_NEWNET)
            yield

    def close(self) -> None:
        os.close(self._descriptor)
        self._descriptor = -1


@contextmanager
def host_network() -> Iterator[None]:
    """Move the calling thread back to the machine's own network, for a download."""
    if _host is None:
        yield
        return
    with _restoring_namespace():
        _call_libc("setns", _host, CLONE_NEWNET)
        yield


@contextmanager
def network_of(process: int) -> Iterator[None]:
    """Move the calling thread into the network namespace of a process."""
    with Path(f"/proc/{process}/ns/net").open() as namespace, _restoring_namespace():
        _call_libc("setns", namespace.fileno(), CLONE_NEWNET)
        yield


@contextmanager
def _restoring_namespace() -> Iterator[None]:
    global _host
    if _host is None:
        _host = _open_current()
    origin = _open_current()
    try:
        yield
    finally:
        _call_libc("setns", origin, CLONE_NEWNET)
        os.close(origin)


def _open_current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _call_libc(function: str, *arguments: int) -> None:
    # os.setns and os.unshare need Python 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")


@dataclass(frozen=True)
class Port:
    """A node's port on the bridge, which gives it its addresses."""

    number: int

    @property
    def address(self) -> str:
        return f"10.70.0.{10 + self.number}"

    @property
    def pod_range(self) -> str:
        return f"10.71.{self.number}.0/24"

    @property
    def mac(self) -> str:
        """The MAC address, which is fixed so that the neighbours' ARP caches stay right."""
        return f"02:70:00:00:01:{self.number:02x}"

    @property
    def device(self) -> str:
        return f"port{self.number}"


class Switch:
    """The bridge that joins the nodes, in the control plane's network namespace."""

    def __init__(self) -> None:
        self.namespace = NetworkNamespace()
        _configure(
            self.namespace,
            # There is no kube-proxy: the API server itself listens at its Service's address.
            f"address add {KUBERNETES_SERVICE_ADDRESS}/32 dev lo",
            "link add switch address 02:70:00:00:00:01 type bridge",
            f"address add {CONTROL_PLANE_ADDRESS}/24 dev switch",
            "link set switch up",
        )

    def plug(self, port: Port, node: NetworkNamespace) -> None:
        self._attach(port, f"link add {port.device} type veth peer name eth0 netns {node.path}")
        _configure(
            node,
            f"link set eth0 address {port.mac} up",
            f"address add {port.address}/24 dev eth0",
            f"route add default via {CONTROL_PLANE_ADDRESS}",
        )

    def plug_tap(self, port: Port) -> None:
        """Make the port a tap device, for a virtual machine that sets its own address."""
        self._attach(port, f"tuntap add {port.device} mode tap")

    def _attach(self, port: Port, add_device: str) -> None:
        _configure(
            self.namespace,
            add_device,
            f"link set {port.device} master switch up",
            f"route replace {port.pod_range} via {port.address}",
        )

    def unplug(self, port: Port) -> None:
        with self.namespace.entered():
            run("ip", "link", "delete", port.device)


def _configure(namespace: NetworkNamespace, *commands: str) -> None:
    with namespace.entered():
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        run("ip", "-batch", "-", input="\n".join(["link set lo up", *commands, ""]))
