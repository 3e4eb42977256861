"""Stand-ins for the images on Docker Hub: Python, busybox and kind's node.

Python's is Debian with its own Python. The node has a real systemd, containerd, kubeadm, kubelet
and control plane, which `node/` starts. kindnet, kube-proxy and CoreDNS only sleep there, but
request the CPU that the real ones do. So the API server's is the only Service that answers.
"""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from kubepace.sandbox import images, kind, tools
from kubepace.sandbox.boot import KERNEL_SETTINGS
from kubepace.sandbox.commands import run
from tests.support.docker import programs
from tests.support.image import base_files
from tests.support.tool_cache import cached

NODE_FILES = Path(__file__).with_name("node")
PYTHON_BASE = "python:3.11-slim-bookworm"
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"


def add_python_base(engine):
    """Adds the base of the real Dockerfile. Its pip finds the packages in the image itself."""
    layer = _debian_with(engine.folder / "python.tar", {"wheels": programs.wheels()})
    _import(engine, layer, PYTHON_BASE, "ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels")


def add_python_for_pods(engine):
    """Adds an image in which `pip install tqdm` works."""
    [wheel] = programs.wheels().glob("tqdm-*.whl")
    files = {f"wheels/{wheel.name}": wheel, "usr/local/bin/pip": NODE_FILES / "pip"}
    _import(engine, _debian_with(engine.folder / "python.tar", files), kind.PYTHON_SOURCE)


def add_busybox(engine):
    archive = engine.folder / "busybox.tar"
    images.write_program_archive(archive, kind.BUSYBOX_SOURCE, {})
    engine.docker("load", f"--input={archive}")


def add_node(engine):
    sources = [Path(__file__), *sorted(NODE_FILES.iterdir())]
    content = b"".join(file.read_bytes() for file in sources) + bytes(programs.kubernetes())
    name = f"layer-{hashlib.sha256(content).hexdigest()[:12]}"
    layer = cached("kind-node-image", name, _write_node) / "node.tar"
    entrypoint = 'ENTRYPOINT ["/kind/entrypoint"]'
    _import(engine, layer, kind.NODE_IMAGE, entrypoint, "ENV container=docker")


def _import(engine, layer, name, *changes):
    flags = [f"--change={change}" for change in (f"ENV PATH={_PATH}", *changes)]
    engine.docker("import", *flags, layer, name)


def _debian_with(layer, files):
    """Writes Debian's files and then these, by their paths in the image."""
    folder = tools.cache_folder("operator-image")
    with tools.locked(folder):
        shutil.copyfile(base_files(folder), layer)
    with tarfile.open(layer, "a") as archive:
        for path, source in files.items():
            archive.add(source.resolve(), path)
    return layer


def _write_node(folder):
    for older in folder.parent.glob("layer-*"):
        shutil.rmtree(older)
    folder.mkdir()
    binaries, forky, bookworm = (
        programs.kubernetes(),
        programs.from_forky(),
        programs.from_bookworm(),
    )
    on_path = [
        *(binaries / name for name in ("kubeadm", "kubelet", "kubectl")),
        *(forky / "usr/bin" / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")),
        *(Path(shutil.which(name)) for name in ("runc", "busybox")),
        bookworm / "bin/systemctl",
    ]
    files = {f"usr/local/bin/{program.name}": program for program in on_path}
    # Debian's units stay out, because they would set up a whole machine.
    for name in ("systemd", "systemd-socket-proxyd"):
        files[f"usr/lib/systemd/{name}"] = bookworm / "lib/systemd" / name
    for libraries in (*bookworm.glob("lib/*-gnu"), *bookworm.glob("usr/lib/*-gnu")):
        files |= {f"usr/lib/{libraries.name}/{each.name}": each for each in libraries.iterdir()}
    for name in ("bridge", "host-local", "loopback"):
        files[f"opt/cni/bin/{name}"] = tools.cni_folder() / name
    with TemporaryDirectory(dir=folder) as scratch:
        files["kind"] = _kind_folder(Path(scratch))
        _debian_with(folder / "node.tar", files)


def _kind_folder(scratch):
    """Returns the node's /kind, in which kind looks for its version and its manifests."""
    folder, binaries = shutil.copytree(NODE_FILES, scratch / "kind"), programs.kubernetes()
    version = run(binaries / "kubeadm", "version", "--output=short").stdout.strip()
    listing = ("config", "images", "list", f"--kubernetes-version={version}")
    (folder / "version").write_text(version)
    (folder / "image-names").write_text(run(binaries / "kubeadm", *listing).stdout)
    settings = (f"{name} {value}\n" for name, value in KERNEL_SETTINGS.items())
    (folder / "kernel-settings").write_text("".join(settings))

    (folder / "manifests").mkdir()
    storage = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "local-path-storage"}}
    (folder / "manifests/default-storage.yaml").write_text(json.dumps(storage))
    (folder / "manifests/default-cni.yaml").write_text(json.dumps(_kindnet()))

    sleeper = scratch / "sleeper"
    sleeper.write_text("#!/bin/sh\nexec sleep inf\n")
    proxy = {"/usr/local/bin/kube-proxy": sleeper}
    images.write_program_archive(folder / "sleeper.tar", "localhost/sleeper:1", proxy)

    parts = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
    files = {f"usr/local/bin/{name}": binaries / name for name in parts}
    files["usr/local/bin/etcd"] = NODE_FILES / "etcd"
    files["usr/bin/etcd"] = programs.from_forky() / "usr/bin/etcd"
    with _debian_with(scratch / "plane.tar", files).open("rb") as layer:
        images.write_layer_archive(folder / "plane.tar", "localhost/plane:1", ["sh"], layer)
    return folder


def _kindnet():
    labels, cpu = {"app": "kindnet"}, {"cpu": "100m"}
    container = {
        "name": "kindnet-cni",
        "image": "localhost/sleeper:1",
        "resources": {"requests": cpu, "limits": cpu},
    }
    pod = {
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "kindnet", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
