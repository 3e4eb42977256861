"""What each kind of cluster needs from the machine, and how to get what is missing."""

import os
import platform
import shutil
from importlib.util import find_spec
from pathlib import Path

from kubepace.sandbox.commands import succeeds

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


def docker_answers() -> bool:
    """Whether there is an engine. The client alone is of no use."""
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
    return all(find_spec(module) for module in ("rattler", "cryptography"))


def sandbox_obstacles() -> list[str]:
    """Everything that keeps the sandbox from starting here, each with its remedy."""
    if platform.system() != "Linux":
        return [f"Linux, and this is {platform.system()}"]
    obstacles = []
    if packages := missing_debian_packages():
        obstacles.append(f"more programs: sudo apt-get install {' '.join(packages)}")
    if os.geteuid() != 0:
        obstacles.append("root: run the same command with sudo")
    elif shutil.which("unshare") and not succeeds(
        "unshare", "--net", "--pid", "--fork", "--mount-proc", "true"
    ):
        obstacles.append("the right to make namespaces: start this container with --privileged")
    return obstacles
