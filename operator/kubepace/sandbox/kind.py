"""A cluster made by kind, for machines that have a Docker engine."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kubepace.sandbox import tools
from kubepace.sandbox.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE, Cluster, reserved_cpu
from kubepace.sandbox.commands import run, wait_until

# Each release of kind has its own node images, so these two move together.
PACKAGES = ("kubernetes-kind 0.31.*", tools.KUBECTL)
NODE_IMAGE = f"kindest/node:v{tools.KUBERNETES_VERSION}.3"

_KUBELET_PORT = 10250
_CONFIG_FILE = "kind.json"
_PULL_TIMEOUT = 900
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
        config = self.folder / _CONFIG_FILE
        reserved = None
        if self._node_cpu is not None:
            cores = int(run("docker", "info", "--format={{.NCPU}}").stdout)
            reserved = reserved_cpu(cores, self._node_cpu)
        config.write_text(json.dumps(cluster_config(self._workers, reserved)))
        flags = (f"--config={config}", f"--image={NODE_IMAGE}", f"--kubeconfig={self.kubeconfig}")
        _kind(self.folder, "create", "cluster", *flags)
        if self._node_cpu is None and self._workers:  # kind does this itself for a single node
            self.kubectl("taint", "node", self.nodes[0], "node-role.kubernetes.io/control-plane-")
        self._wait_until_usable()
        if self._node_cpu is not None:
            self._cap_nodes(self._node_cpu)
        wait_until(self._approve_serving_certificates, "the kubelets' serving certificates")
        self.load_image(self._build(BUSYBOX_IMAGE, 'FROM busybox:1.37\nCMD ["sleep", "inf"]'))
        # Under Docker Desktop the nodes' own addresses cannot be reached from the host.
        endpoints = {
            node: run("docker", "port", node, f"{_KUBELET_PORT}/tcp").stdout.split()[0]
            for node in self.nodes
        }
        self.operator_env["KUBEPACE_KUBELET__ENDPOINTS"] = json.dumps(endpoints)

    def network(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load_image(self, archive: Path) -> None:
        _kind(self.folder, "load", "image-archive", str(archive))

    def _cap_nodes(self, cpu: float) -> None:
        """Give each node's pods a quota, and keep kind's add-ons from requesting any of it."""
        for namespace in ("kube-system", "local-path-storage"):
            self.kubectl("delete", "deployments", "--all", f"--namespace={namespace}")
        patch = [{"op": "add", "path": "/spec/template/spec/containers/0/resources", "value": {}}]
        kindnet = ("daemonset/kindnet", "--namespace=kube-system")
        self.kubectl("patch", *kindnet, "--type=json", f"--patch={json.dumps(patch)}")
        # A rolling update would replace them one by one.
        self.kubectl("delete", "pods", "--selector=app=kindnet", "--namespace=kube-system")
        # A quota on the whole container would starve the kubelet and containerd too.
        quota = ("systemctl", "set-property", "--runtime", _PODS_SLICE, f"CPUQuota={cpu:.0%}")
        for node in self.nodes:
            run("docker", "exec", node, *quota)

    def _python_archive(self) -> Path:
        recipe = "FROM python:3.12-slim\nRUN pip install --no-cache-dir tqdm"
        return self._build(PYTHON_IMAGE, recipe)

    def _build(self, name: str, dockerfile: str) -> Path:
        archive = self.folder / "image.tar"
        run("docker", "build", f"--tag={name}", "-", input=dockerfile, timeout=_PULL_TIMEOUT)
        run("docker", "save", f"--output={archive}", name, timeout=300)
        return archive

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
    if (folder / _CONFIG_FILE).exists():
        _kind(folder, "delete", "cluster", f"--kubeconfig={folder / 'kubeconfig'}")


def _kind(folder: Path, *args: str) -> None:
    program = tools.install(*PACKAGES) / "bin" / "kind"
    run(program, *args, f"--name={folder.name}", timeout=_PULL_TIMEOUT)
