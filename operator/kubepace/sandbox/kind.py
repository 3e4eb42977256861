"""A cluster made by kind, for machines that have a Docker engine."""

import json
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from kubepace.sandbox import docker, tools
from kubepace.sandbox.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE, Cluster, reserved_cpu
from kubepace.sandbox.commands import ClusterError, run, wait_until

log = logging.getLogger(__name__)

# Each release of kind has its own node images, so these two move together.
PACKAGES = ("kubernetes-kind 0.31.*", tools.KUBECTL)
NODE_IMAGE = f"kindest/node:v{tools.KUBERNETES_VERSION}.3"
BUSYBOX_SOURCE, PYTHON_SOURCE = "busybox:1.37", "python:3.12-slim"

_KUBELET_PORT = 10250
_CONFIG_FILE = "kind.json"
_TIMEOUT = 900
_HEARTBEAT_SECONDS = 20
# kind begins a line with this when it begins a step.
_STEP = " • "
# kind's kubelets keep their pods in this systemd unit.
_PODS_SLICE = "kubelet-kubepods.slice"


class KindCluster(Cluster):
    """A cluster whose nodes are Docker containers.

    The control plane would not fit on a capped node, so beside those it has one of its own, which
    takes no pods and is not among `nodes`.
    """

    def __init__(self, folder: Path, nodes: int, node_cpu: float | None) -> None:
        self._node_cpu = node_cpu
        self._workers = nodes - 1 if node_cpu is None else nodes
        workers = [f"worker{number + 1 if number else ''}" for number in range(self._workers)]
        names = [f"{folder.name}-{role}" for role in ("control-plane", *workers)]
        super().__init__(folder, tools.install(*PACKAGES) / "bin" / "kubectl", names[-nodes:])

    def start(self) -> None:
        reserved = None
        if self._node_cpu is not None:
            reserved = reserved_cpu(
                int(docker.docker("info", "--format={{.NCPU}}")), self._node_cpu
            )
        (self.folder / _CONFIG_FILE).write_text(json.dumps(cluster_config(self._workers, reserved)))
        with _heartbeat():
            docker.pull_if_missing(NODE_IMAGE)
            self._create()
            log.info("Waiting for the nodes")
            self._free_cpu_of_add_ons()
            if self._node_cpu is None and self._workers:  # kind does this itself for a single node
                taint = "node-role.kubernetes.io/control-plane-"
                self.kubectl("taint", "node", self.nodes[0], taint)
            self._wait_until_usable()
            if self._node_cpu is not None:
                self._cap_nodes(self._node_cpu)
            wait_until(self._approve_serving_certificates, "the kubelets' serving certificates")
            log.info("Loading busybox into the nodes")
            image = (BUSYBOX_IMAGE, BUSYBOX_SOURCE, "true", ["sleep", "inf"])
            self.load_image(docker.write_archive(self.folder, *image))
        # Under Docker Desktop the nodes' own addresses cannot be reached from the host.
        endpoints = {
            node: docker.docker("port", node, f"{_KUBELET_PORT}/tcp").split()[0]
            for node in self.nodes
        }
        self.operator_env["KUBEPACE_KUBELET__ENDPOINTS"] = json.dumps(endpoints)

    def network(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load_image(self, archive: Path) -> None:
        run(*self._kind("load", "image-archive", str(archive)), timeout=_TIMEOUT)

    def _kind(self, *args: str) -> list[str]:
        return [str(tools.install(*PACKAGES) / "bin" / "kind"), *args, f"--name={self.folder.name}"]

    def _create(self) -> None:
        """Run `kind create cluster`, and log each step as it begins."""
        flags = (f"--config={self.folder / _CONFIG_FILE}", f"--kubeconfig={self.kubeconfig}")
        output, steps = self.folder / "kind.log", list[str]()
        # kind's usual network is shared with the user's own clusters, so it could not be removed.
        env = os.environ | {"KIND_EXPERIMENTAL_DOCKER_NETWORK": self.folder.name}
        with output.open("wb") as file:
            process = subprocess.Popen(
                self._kind("create", "cluster", f"--image={NODE_IMAGE}", *flags),
                env=env | {"KIND_EXPERIMENTAL_PROVIDER": "docker"},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,  # Ctrl-C must reach only this process.
            )

        def has_ended() -> bool:
            status, lines = process.poll(), output.read_text("utf-8", "replace").split("\n")[:-1]
            for line in [line for line in lines if line.startswith(_STEP)][len(steps) :]:
                steps.append(line.encode("ascii", "ignore").decode().strip(" ."))
                log.info("kind: %s", steps[-1])
            return status is not None

        def is_creating_containers() -> bool:
            return not has_ended() and bool(steps) and steps[-1].startswith("Preparing nodes")

        try:
            wait_until(has_ended, "kind to create the cluster", _TIMEOUT)
        finally:
            # Docker lists a container only once it is made, so the clean-up would miss it.
            with suppress(ClusterError, KeyboardInterrupt):
                wait_until(lambda: not is_creating_containers(), "kind's containers")
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(timeout=30)
        if process.returncode != 0:
            said = output.read_text("utf-8", "replace").strip()
            raise ClusterError(f"kind could not create the cluster:\n{said}")

    def _free_cpu_of_add_ons(self) -> None:
        """Remove DNS and storage, which the sandbox lacks too, and kindnet's request for CPU.

        Of a Docker with two CPUs they would take 300m, and of a capped node a large part.
        """
        for namespace in ("kube-system", "local-path-storage"):
            self.kubectl("delete", "deployments", "--all", f"--namespace={namespace}")
        patch = [{"op": "add", "path": "/spec/template/spec/containers/0/resources", "value": {}}]
        kindnet = ("daemonset/kindnet", "--namespace=kube-system")
        self.kubectl("patch", *kindnet, "--type=json", f"--patch={json.dumps(patch)}")
        # A rolling update would replace them one by one.
        self.kubectl("delete", "pods", "--selector=app=kindnet", "--namespace=kube-system")

    def _cap_nodes(self, cpu: float) -> None:
        # A quota on the whole container would starve the kubelet and containerd too.
        quota = ("systemctl", "set-property", "--runtime", _PODS_SLICE, f"CPUQuota={cpu:.0%}")
        for node in self.nodes:
            docker.docker("exec", node, *quota)

    def _python_archive(self) -> Path:
        setup = "pip install --no-cache-dir tqdm"
        return docker.write_archive(self.folder, PYTHON_IMAGE, PYTHON_SOURCE, setup, ["python3"])

    def _approve_serving_certificates(self) -> bool:
        """Approve what the kubelets have asked for, and say whether they all serve TLS now."""
        serving = "--field-selector=spec.signerName=kubernetes.io/kubelet-serving"
        if requests := self.kubectl("get", "csr", serving, "--output=name").stdout.split():
            self.kubectl("certificate", "approve", *requests)
        return all(
            self._answers("get", f"--raw=/api/v1/nodes/{node}/proxy/healthz") for node in self.nodes
        )


def cluster_config(workers: int, reserved: str | None) -> dict[str, object]:
    """Return kind's configuration. `reserved` is the CPU that each worker keeps from its pods."""
    # With no host port given, kind picks a free one.
    kubelet = {"containerPort": _KUBELET_PORT, "listenAddress": "127.0.0.1"}
    node: dict[str, object] = {"extraPortMappings": [kubelet]}
    worker = node | {"role": "worker"}
    if reserved is not None:
        # A patch of the KubeletConfiguration would reach the control plane too.
        flags = {"kubeletExtraArgs": {"system-reserved": f"cpu={reserved}"}}
        join = {"kind": "JoinConfiguration", "nodeRegistration": flags}
        worker["kubeadmConfigPatches"] = [json.dumps(join)]
    return {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "nodes": [node | {"role": "control-plane"}, *[worker] * workers],
        # Otherwise each kubelet signs its own certificate, which nobody can check.
        "kubeadmConfigPatches": ["kind: KubeletConfiguration\nserverTLSBootstrap: true\n"],
    }


def delete_if_created(folder: Path) -> None:
    """Remove all that the cluster has in Docker. The last one to go removes the pulled images."""
    if (config := folder / _CONFIG_FILE).exists():
        log.info("Removing the cluster from Docker")
        docker.remove_cluster(folder.name)
        config.unlink()
        if not any(folder.parent.glob(f"*/{_CONFIG_FILE}")):
            docker.remove_pulled_images()


@contextmanager
def _heartbeat() -> Iterator[None]:
    """Log the time now and then, since one step can take minutes."""
    began, is_over = time.monotonic(), threading.Event()

    def beat() -> None:
        while not is_over.wait(_HEARTBEAT_SECONDS):
            log.info("  still working, after %.0f s", time.monotonic() - began)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
