"""One node of the sandbox: its configuration and its power switch. `boot` runs inside it."""

import json
import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from kubepace.sandbox import tools
from kubepace.sandbox.cluster import BUSYBOX_IMAGE, reserved_cpu
from kubepace.sandbox.commands import ClusterError, run, wait_until
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.machine import Boot, Machine
from kubepace.sandbox.network import API_SERVER_URL, Port, Switch
from kubepace.sandbox.pki import Authority

# The usual path would lead to the host's socket, until a booting node has its own /run.
_SOCKET = "run/node-containerd/containerd.sock"


class Node:
    """A kubelet and its containerd, in namespaces of their own."""

    def __init__(
        self,
        name: str,
        port: Port,
        switch: Switch,
        cluster: Path,
        authority: Authority,
        cpu: float | None,
    ) -> None:
        self.name = name
        self.port = port
        self._cpu = cpu
        self._switch = switch
        self._cluster = cluster
        self._home = cluster / name
        self._cgroup = f"{cluster.name}-{name}"
        self._running: Daemon | None = None
        (self._home / "cni").mkdir(parents=True)
        self._configure_runtime()
        self._configure_kubelet(authority)

    @property
    def is_on(self) -> bool:
        return self._running is not None

    def power_on(self, kubelet: Path, machine: Machine) -> None:
        if self._running:
            return
        command = [sys.executable, "-m", "kubepace.sandbox.boot", str(self._home)]
        command += [self.port.address, f"/{_SOCKET}", str(kubelet), str(machine.boot_seconds)]
        log = self._cluster / "logs" / f"{self.name}.log"
        boot = Boot(command, log, self.port, self._cgroup, self._cpu)
        self._running = machine.start(boot, self._switch)

    def power_off(self) -> None:
        if self._running:
            # The cable goes first: a machine that loses power closes no connections.
            self._switch.unplug(self.port)
            self.kill()

    def kill(self) -> None:
        if self._running:
            self._running.kill()
            self._running = None

    def network(self) -> AbstractContextManager[None]:
        if not self._running:
            raise ClusterError(f"{self.name} is off")
        return self._running.network()

    def check_alive(self) -> None:
        if self._running:
            self._running.check_alive()

    def import_image(self, archive: Path) -> None:
        if self._running:
            socket = self._running.root / _SOCKET
            wait_until(socket.exists, f"containerd on {self.name}")
            ctr = ("ctr", f"--address={socket}", "--namespace=k8s.io")
            run(*ctr, "images", "import", archive, timeout=300)

    def _configure_runtime(self) -> None:
        addresses = {"type": "host-local", "subnet": self.port.pod_range}
        bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "ipam": addresses}
        cni = {"cniVersion": "0.4.0", "name": "sandbox", "plugins": [bridge]}
        (self._home / "cni" / "sandbox.conflist").write_text(json.dumps(cni))
        (self._home / "containerd.toml").write_text(f"""
version = 2
root = "{self._home}/containerd"
# This one would create a folder on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "/{_SOCKET}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
disable_apparmor = true
# Inside a container, root may lack the right to lower an OOM score.
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{tools.cni_folder()}"
conf_dir = "{self._home}/cni"
""")

    def _configure_kubelet(self, authority: Authority) -> None:
        identity = authority.issue(
            f"system:node:{self.name}", "system:nodes", [self.name], [self.port.address]
        )
        authority.write_kubeconfig(self._home / "kubeconfig", API_SERVER_URL, identity)
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix:///{_SOCKET}",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{self._cgroup}",
            "tlsCertFile": str(identity.certificate),
            "tlsPrivateKeyFile": str(identity.key),
            "authentication": {
                "anonymous": {"enabled": False},
                "webhook": {"enabled": True},
                "x509": {"clientCAFile": str(authority.own.certificate)},
            },
            "authorization": {"mode": "Webhook"},
            # The machine is not ours: change none of its settings, and put up with what it has.
            "protectKernelDefaults": True,
            "makeIPTablesUtilChains": False,
            "volumePluginDir": str(self._home / "volume-plugins"),
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "resolvConf": "",
            # A full disk must not evict pods, or delete images that cannot be pulled again.
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
        }
        if self._cpu is not None:
            config["systemReserved"] = {"cpu": reserved_cpu(os.cpu_count() or 1, self._cpu)}
        (self._home / "kubelet.json").write_text(json.dumps(config, indent=2))
