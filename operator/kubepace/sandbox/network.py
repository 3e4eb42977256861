"""The sandbox's network: a switch with the control plane on it, and a cable to each node.

Nothing connects it to the machine's own network, so every sandbox uses the same addresses.
"""

from dataclasses import dataclass
from pathlib import Path

from kubepace.sandbox.commands import run
from kubepace.sandbox.namespaces import NetworkNamespace

CONTROL_PLANE_ADDRESS = "10.70.0.1"
API_SERVER_URL = f"https://{CONTROL_PLANE_ADDRESS}:443"
SERVICE_RANGE = "10.96.0.0/16"
KUBERNETES_SERVICE_ADDRESS = "10.96.0.1"
MAX_NODES = 200


@dataclass(frozen=True)
class Port:
    """A node's place on the switch."""

    number: int

    @property
    def address(self) -> str:
        return f"10.70.0.{10 + self.number}"

    @property
    def pod_range(self) -> str:
        return f"10.71.{self.number}.0/24"

    @property
    def mac(self) -> str:
        """The same after every boot, so that the neighbours' ARP caches stay right."""
        return f"02:70:00:00:01:{self.number:02x}"

    @property
    def device(self) -> str:
        return f"port{self.number}"


class Switch:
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
        _configure(
            self.namespace,
            f"link add {port.device} type veth peer name eth0 netns {node.path}",
            f"link set {port.device} master switch up",
            f"route replace {port.pod_range} via {port.address}",
        )
        _configure(
            node,
            f"link set eth0 address {port.mac} up",
            f"address add {port.address}/24 dev eth0",
            f"route add default via {CONTROL_PLANE_ADDRESS}",
        )

    def unplug(self, port: Port) -> None:
        with self.namespace.entered():
            run("ip", "link", "delete", port.device)


def _configure(namespace: NetworkNamespace, *commands: str) -> None:
    with namespace.entered():
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        run("ip", "-batch", "-", input="\n".join(["link set lo up", *commands, ""]))
