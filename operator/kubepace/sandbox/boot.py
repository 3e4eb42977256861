"""The child process that boots a node, in its namespaces: HOME ADDRESS RUNTIME KUBELET SECONDS."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from kubepace.sandbox.commands import run, succeeds, wait_until

# The kubelet insists on these machine-wide settings. It is shown copies, so the real ones stay.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def boot(home: Path, address: str, runtime_socket: str, kubelet: str, timeout: float) -> None:
    if os.getppid() != 1 or Path("/proc/1/comm").read_text().strip() != "sh":
        sys.exit("A node boots only inside the namespaces that the sandbox makes for it.")
    socket.sethostname(home.name)
    _shield_host_folders()
    _shield_kernel_settings()
    # In a container the disk is an overlay already, and containerd cannot lay its own on that.
    if run("stat", "--file-system", "--format=%T", home).stdout.startswith("overlay"):
        _mount_tmpfs(home / "containerd")
    subprocess.Popen(["containerd", "--config", home / "containerd.toml"])
    ctr = ("ctr", f"--address={runtime_socket}", "--connect-timeout=60s", "--namespace=k8s.io")
    # ctr waits for the socket to exist, but gives up if it is not yet listening.
    wait_until(lambda: succeeds(*ctr, "version", timeout=timeout), "containerd", timeout)
    for archive in sorted((home.parent / "images").glob("*.tar")):
        run(*ctr, "images", "import", archive, timeout=max(timeout, 300))
    flags = [f"--config={home}/kubelet.json", f"--kubeconfig={home}/kubeconfig"]
    # cAdvisor names the containers in its metrics only if it finds the runtime.
    flags.append(f"--containerd={runtime_socket}")
    os.execv(kubelet, [kubelet, *flags, f"--node-ip={address}"])


def _shield_host_folders() -> None:
    """Keep what the kubelet and containerd write at fixed paths in memory, and to this node."""
    # Volumes need shared mounts. These were made private first, so nothing reaches the host.
    run("mount", "--make-rshared", "/")
    _mount_tmpfs(Path("/run"))
    _mount_tmpfs(Path("/var/log"))
    # An overlay, because a home folder may live in /var/lib and must stay readable.
    upper, work = Path("/run/var-lib/upper"), Path("/run/var-lib/work")
    upper.mkdir(parents=True)
    work.mkdir()
    layers = f"lowerdir=/var/lib,upperdir={upper},workdir={work}"
    run("mount", "-t", "overlay", "-o", layers, "overlay", "/var/lib")
    _mount_tmpfs(Path("/var/lib/kubelet"))
    _mount_tmpfs(Path("/var/lib/cni"))


def _mount_tmpfs(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    run("mount", "-t", "tmpfs", "tmpfs", folder)


def _shield_kernel_settings() -> None:
    for name, value in KERNEL_SETTINGS.items():
        real, copy = Path("/proc/sys", name), Path("/run/kernel-settings", name)
        if real.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(f"{value}\n")
            run("mount", "--bind", copy, real)


if __name__ == "__main__":
    boot(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4], float(sys.argv[5]))
