"""Install the Debian packages that the sandbox lacks: python -m kubepace.sandbox.prepare.

This changes the machine, so only `make` calls it, never the cluster itself. It does nothing where
kind will be used, and never fails: a cluster that cannot start says why.
"""

import os
import shutil
import subprocess
import sys

from kubepace.sandbox.commands import ClusterError, run
from kubepace.sandbox.launch import chosen_backend
from kubepace.sandbox.tools import missing_debian_packages


def prepare() -> None:
    if not shutil.which("apt-get") or chosen_backend() == "kind":
        return
    packages = missing_debian_packages()
    if not packages:
        return
    print(f"No Docker engine is in use, so the sandbox needs: {' '.join(packages)}", flush=True)
    install(packages)


def install(packages: list[str]) -> None:
    as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if as_root and not _can_sudo():
        return
    apt_get = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes"]
    # One stale source must not stop the installation.
    run(*apt_get, "update", timeout=300, check=False)
    run(*apt_get, "install", "--no-install-recommends", *packages, timeout=900)


def _can_sudo() -> bool:
    """Ask for the password now, if there is somebody to ask."""
    if not shutil.which("sudo"):
        return False
    quietly = [] if sys.stdin.isatty() else ["--non-interactive"]
    return subprocess.run(["sudo", *quietly, "true"], timeout=300).returncode == 0


if __name__ == "__main__":
    try:
        prepare()
    except (ClusterError, subprocess.TimeoutExpired) as error:
        print(error, file=sys.stderr)
