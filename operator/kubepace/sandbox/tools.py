"""The programs that a throwaway cluster needs: those on the machine, and those to download.

Kubernetes, etcd and kind come from conda-forge on first use. They go into ~/.cache/kubepace, which
several processes may fill at once. containerd, runc and busybox must be installed already, and the
first on PATH is used.
"""

import fcntl
import hashlib
import logging
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from kubepace.sandbox.commands import (
    ClusterError,
    ClusterUnavailableError,
    run,
    succeeds,
    wait_until,
)
from kubepace.sandbox.network import host_network

log = logging.getLogger(__name__)

# This is longer than any download that the holder of a lock may be busy with.
LOCK_TIMEOUT = 1200
KUBERNETES_VERSION = "1.34"
KUBECTL = f"kubernetes-client {KUBERNETES_VERSION}.*"
VERSION_VARIABLE = "KUBEPACE_SANDBOX_KUBERNETES"
DOWNLOAD_TIMEOUT = 900
_DEBIAN_PACKAGE_OF = {
    "containerd": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "mount": "mount",
    "unshare": "util-linux",
}
_CNI_FOLDERS = ("/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin")
_CNI_PLUGINS = ("bridge", "host-local", "loopback")


def cache_folder(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = base.absolute() / "kubepace" / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClusterUnavailableError(
            f"Cannot create {folder}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return folder


@contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
    """Lock a folder if nobody else has. The kernel unlocks it when its holder dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _acquire(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        wait_until(lambda: _acquire(descriptor), f"the lock on {folder}", LOCK_TIMEOUT)
        yield
    finally:
        os.close(descriptor)


def _acquire(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def install(*specs: str) -> Path:
    """Return a folder that holds these conda-forge packages; their programs are in `bin`."""
    digest = hashlib.sha256("\n".join(specs).encode()).hexdigest()[:12]
    tools = cache_folder("tools")
    prefix = tools / f"{specs[0].split()[0]}-{digest}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    with locked(tools):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _download(specs, prefix)
            complete.touch()
    return prefix


def install_kubernetes() -> Path:
    """Return a folder with etcd and the version of Kubernetes that the sandbox is to run."""
    version = os.environ.get(VERSION_VARIABLE) or KUBERNETES_VERSION
    if not re.fullmatch(r"1\.\d+", version):
        raise ClusterUnavailableError(
            f"{VERSION_VARIABLE} is {version!r}. Set it to a minor version, such as 1.33."
        )
    parts = (f"kubernetes-{part} {version}.*" for part in ("server", "node", "client"))
    return install(*parts, "etcd 3.4.*")


def _download(specs: tuple[str, ...], prefix: Path) -> None:
    names = ", ".join(specs)
    log.info("Installing %s from conda-forge (first use only)", names)
    # A child process can be timed out and interrupted; the installer's own threads cannot.
    installer = (sys.executable, "-m", "kubepace.sandbox.conda")
    try:
        with host_network():
            run(*installer, cache_folder("downloads"), prefix, *specs, timeout=DOWNLOAD_TIMEOUT)
    except ClusterError as error:
        cause = str(error).split("` failed: ")[-1]
        raise ClusterUnavailableError(
            f"Cannot install {names} from conda-forge: {cause}\n"
            "Check that this machine reaches conda-forge (HTTPS_PROXY and SSL_CERT_FILE apply) "
            f"and has 2 GB free in {prefix.parent}, then try again."
        ) from None


def docker_answers() -> bool:
    """Tell whether a Docker engine answers. The client alone is of no use."""
    return succeeds("docker", "version", "--format={{.Server.Version}}")


def cni_folder() -> Path | None:
    for folder in map(Path, _CNI_FOLDERS):
        if all((folder / plugin).exists() for plugin in _CNI_PLUGINS):
            return folder
    return None


def static_busybox() -> Path | None:
    found = shutil.which("busybox")
    # ldd fails on a static program, which is the only sort that runs alone in an image.
    return Path(found) if found and not succeeds("ldd", found) else None


def missing_debian_packages() -> list[str]:
    missing = {package for tool, package in _DEBIAN_PACKAGE_OF.items() if not shutil.which(tool)}
    if not cni_folder():
        missing.add("containernetworking-plugins")
    if not static_busybox():
        missing.add("busybox-static")
    return sorted(missing)


def has_sandbox_extra() -> bool:
    return all(find_spec(module) for module in ("rattler", "trustme"))


def unmet_requirements() -> list[str]:
    """List everything that keeps the sandbox from starting here, each with its remedy."""
    if platform.system() != "Linux":
        return [f"Linux, and this is {platform.system()}"]
    unmet = []
    if packages := missing_debian_packages():
        unmet.append(f"more programs: sudo apt-get install {' '.join(packages)}")
    if os.geteuid() != 0:
        unmet.append("root: run the same command with sudo")
    elif shutil.which("unshare") and not succeeds(
        "unshare", "--net", "--pid", "--fork", "--mount-proc", "true"
    ):
        unmet.append("the right to make namespaces: start this container with --privileged")
    return unmet
