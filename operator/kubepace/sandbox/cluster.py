"""The interface of a throwaway cluster, whether kind or the sandbox made it."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from kubepace.sandbox.commands import ClusterUnavailableError, run, wait_until
from kubepace.sandbox.network import host_network

# The tag is not `latest`, for which the kubelet would always try to pull.
BUSYBOX_IMAGE = "localhost/kubepace-busybox:1"
PYTHON_IMAGE = "localhost/kubepace-python:1"


def reserved_cpu(machine_cores: int, node_cpu: float) -> str:
    """Return what a kubelet must reserve, so that it offers `node_cpu` of the machine's cores."""
    if node_cpu > machine_cores:
        raise ClusterUnavailableError(
            f"A node cannot have {node_cpu:g} cores on a machine that has {machine_cores}."
        )
    return f"{round((machine_cores - node_cpu) * 1000)}m"


class Cluster(ABC):
    """A throwaway cluster, with a kubectl that is set up for it."""

    def __init__(self, folder: Path, kubectl: Path, nodes: list[str]) -> None:
        self.folder = folder
        self.nodes = nodes
        self.kubeconfig = folder / "kubeconfig"
        """An administrator's credentials."""
        self.operator_env: dict[str, str] = {}
        """What `kubepace run` needs here, on top of `env`."""
        self._has_python_image = False
        self._boot_seconds: float = 120
        self._kubectl = folder / "bin" / "kubectl"
        self._kubectl.parent.mkdir()
        self._kubectl.symlink_to(kubectl)

    @property
    def env(self) -> dict[str, str]:
        """This process's environment, with KUBECONFIG and kubectl set for this cluster."""
        # A proxy is outside, and could not reach the cluster.
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        return env | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
            "PATH": f"{self._kubectl.parent}{os.pathsep}{env.get('PATH', os.defpath)}",
        }

    def kubectl(
        self,
        *args: str | Path,
        input: str | None = None,  # noqa: A002 - the name that subprocess uses
        check: bool = True,
        timeout: float = 180,
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl from any thread. With `check`, a failure raises ClusterError."""
        with self.network():
            return run(
                self._kubectl, *args, input=input, env=self.env, timeout=timeout, check=check
            )

    @abstractmethod
    def start(self) -> None:
        """Return when pods can be created, and every node is Ready and has BUSYBOX_IMAGE."""

    @abstractmethod
    def network(self) -> AbstractContextManager[None]:
        """Let the calling thread, and the threads and children it starts, reach the cluster."""

    def host_network(self) -> AbstractContextManager[None]:
        """Undo `network` for a while."""
        return host_network()

    @abstractmethod
    def load_image(self, archive: Path) -> None:
        """Put the images of a `docker save` or OCI archive on every node."""

    def load_python_image(self) -> str:
        """Put PYTHON_IMAGE (python3, tqdm, sh) on every node, and return its name."""
        if not self._has_python_image:
            self.load_image(self._python_archive())
            self._has_python_image = True
        return PYTHON_IMAGE

    @abstractmethod
    def _python_archive(self) -> Path: ...

    def _check_alive(self) -> None:  # noqa: B027 - optional
        """Raise if a part of the cluster has died, so that nobody waits for it."""

    def _answers(self, *args: str) -> bool:
        self._check_alive()
        return self.kubectl(*args, "--request-timeout=5s", check=False).returncode == 0

    def _wait_until_usable(self) -> None:
        # The API server refuses pods until their service account exists.
        wait_until(lambda: self._answers("get", "serviceaccount/default"), "the controllers")
        for name in self.nodes:
            self.wait_for_node(name)

    def wait_for_node(self, name: str) -> None:
        """Wait until a node is Ready and has lost the taints of one that is not."""

        def takes_pods() -> bool:
            self._check_alive()
            answer = self.kubectl("get", "node", name, "--output=json", check=False)
            if answer.returncode != 0:
                return False
            node = json.loads(answer.stdout)
            conditions = {c["type"]: c["status"] for c in node["status"].get("conditions", [])}
            taints = {taint["key"] for taint in node["spec"].get("taints", [])}
            not_ready = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
            return conditions.get("Ready") == "True" and not taints & not_ready

        wait_until(takes_pods, f"{name} to be Ready", self._boot_seconds)
