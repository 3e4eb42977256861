"""The sandbox: a cluster of Kubernetes's own programs, in private namespaces of this machine.

It runs etcd, the API server, the controller manager and the scheduler, and a kubelet and containerd
for each node. It needs Linux and root, but no Docker. It has no route out and no kube-proxy.
"""

import os
import shutil
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from kubepace.sandbox import images, network, tools
from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.commands import ClusterError, wait_until
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.machine import Machine
from kubepace.sandbox.network import Port, Switch
from kubepace.sandbox.node import Node
from kubepace.sandbox.pki import Authority

ETCD_URL = "http://127.0.0.1:2379"
ETCD_VARIABLE = "KUBEPACE_SANDBOX_ETCD"
"""The path of another etcd, to run in place of the one that comes with the sandbox."""


class Sandbox(Cluster):
    """A cluster without Docker. Its parts write their logs to `folder / "logs"`."""

    def __init__(
        self, folder: Path, nodes: int, node_cpu: float | None, cleanup: ExitStack, machine: Machine
    ) -> None:
        self._programs = tools.install_kubernetes() / "bin"
        names = [f"node{number}" for number in range(1, nodes + 1)]
        super().__init__(folder, self._programs / "kubectl", names)
        self._machine, self._boot_seconds = machine, machine.boot_seconds
        (folder / "logs").mkdir()
        (folder / "images").mkdir()
        authority = Authority(folder / "pki")
        self._commands = _control_plane_commands(self._programs, folder, authority)
        self._daemons: dict[str, Daemon] = {}
        self._switch = Switch()
        self._nodes = {
            name: Node(name, Port(number), self._switch, folder, authority, node_cpu)
            for number, name in enumerate(names, start=1)
        }
        cleanup.callback(self._stop)

    def start(self) -> None:
        self._launch("etcd")
        self._launch("kube-apiserver")
        images.write_busybox_archive(self.folder / "images" / "000.tar")
        self._wait_for_api_server()
        self._launch("kube-controller-manager")
        self._launch("kube-scheduler")
        for name in self.nodes:
            self.power_on(name)
        self._wait_until_usable()

    def network(self) -> AbstractContextManager[None]:
        return self._switch.namespace.entered()

    def node_network(self, node: str) -> AbstractContextManager[None]:
        """Like `network`, but into a node's own network namespace, where its pods' veths end."""
        return self._node(node).network()

    def load_image(self, archive: Path) -> None:
        for node in self._nodes.values():
            node.import_image(archive.absolute())
        # A node that is off finds it here when it boots.
        kept = self.folder / "images"
        partial = Path(shutil.copyfile(archive, kept / "partial"))
        partial.rename(kept / f"{len(list(kept.glob('*.tar'))):03}.tar")

    def power_off(self, node: str) -> None:
        """Cut a node's power. Kubernetes takes most of a minute to notice."""
        self._node(node).power_off()

    def power_on(self, node: str) -> None:
        """Switch a node on and return while it boots; see `wait_for_node`."""
        self._node(node).power_on(self._programs / "kubelet", self._machine)

    def is_powered(self, node: str) -> bool:
        return self._node(node).is_on

    def stop_api_server(self) -> None:
        """Kill the API server. Its data, and the pods, stay."""
        if daemon := self._daemons.pop("kube-apiserver", None):
            daemon.kill()

    def start_api_server(self) -> None:
        """Start the API server again, and wait until it is ready."""
        self._launch("kube-apiserver")
        self._wait_for_api_server()

    def stop_controllers(self) -> None:
        """Kill the controller manager and the scheduler, for good."""
        for name in ("kube-controller-manager", "kube-scheduler"):
            self._daemons.pop(name).kill()

    def _node(self, name: str) -> Node:
        if name not in self._nodes:
            raise ClusterError(f"there is no node {name!r}; the nodes are {self.nodes}")
        return self._nodes[name]

    def _launch(self, name: str) -> None:
        if name not in self._daemons:
            with self.network():
                log = self.folder / "logs" / f"{name}.log"
                self._daemons[name] = Daemon(self._commands[name], log)

    def _wait_for_api_server(self) -> None:
        wait_until(lambda: self._answers("get", "--raw=/readyz"), "the API server")

    def _check_alive(self) -> None:
        for daemon in self._daemons.values():
            daemon.check_alive()
        for node in self._nodes.values():
            node.check_alive()

    def _python_archive(self) -> Path:
        return images.python_archive()

    def _stop(self) -> None:
        for node in self._nodes.values():
            node.kill()
        for daemon in self._daemons.values():
            daemon.kill()
        self._switch.namespace.close()


def _control_plane_commands(
    programs: Path, folder: Path, authority: Authority
) -> dict[str, list[str]]:
    """Issue the control plane's credentials and the administrator's, and say how to start it."""
    ca = authority.own
    admin = authority.issue("admin", "system:masters")
    tokens = authority.issue("service-accounts")
    serving = authority.issue(
        "kube-apiserver",
        names=["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost"],
        addresses=[network.CONTROL_PLANE_ADDRESS, network.KUBERNETES_SERVICE_ADDRESS, "127.0.0.1"],
    )
    authority.write_kubeconfig(folder / "kubeconfig", network.API_SERVER_URL, admin)
    client: dict[str, object] = {
        "kubeconfig": folder / "kubeconfig",
        "leader-elect": "false",
        "secure-port": 0,
    }
    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": ETCD_URL,
            "advertise-client-urls": ETCD_URL,
            "unsafe-no-fsync": "true",
            # This etcd is too old to be asked for progress, so it must volunteer it.
            "experimental-watch-progress-notify-interval": "2s",
        },
        "kube-apiserver": {
            "etcd-servers": ETCD_URL,
            "advertise-address": network.CONTROL_PLANE_ADDRESS,
            "secure-port": 443,
            "service-cluster-ip-range": network.SERVICE_RANGE,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "client-ca-file": ca.certificate,
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "allow-privileged": "true",
            # With no kube-proxy, it must call a webhook at the address of a pod.
            "enable-aggregator-routing": "true",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": tokens.certificate,
            "service-account-signing-key-file": tokens.key,
            "kubelet-certificate-authority": ca.certificate,
            "kubelet-client-certificate": admin.certificate,
            "kubelet-client-key": admin.key,
            "kubelet-preferred-address-types": "InternalIP",
        },
        "kube-controller-manager": {
            **client,
            "root-ca-file": ca.certificate,
            "service-account-private-key-file": tokens.key,
            # Its default is a folder of the host's, which it would create.
            "flex-volume-plugin-dir": folder / "volume-plugins",
        },
        "kube-scheduler": client,
    }
    lines = {
        name: [str(programs / name), *(f"--{flag}={value}" for flag, value in values.items())]
        for name, values in flags.items()
    }
    lines["etcd"][0] = os.environ.get(ETCD_VARIABLE) or lines["etcd"][0]
    # etcd 3.4 starts on Arm only when told that this is meant.
    lines["etcd"][:0] = ["env", "ETCD_UNSUPPORTED_ARCH=arm64"]
    return lines
