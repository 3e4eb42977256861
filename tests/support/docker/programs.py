"""The programs that the engine and its images are made of, which are fetched on first use."""

import hashlib
import sys
import tomllib

from kubepace.sandbox import tools
from kubepace.sandbox.commands import run
from tests.support.debian import unpacked
from tests.support.image import ROOT
from tests.support.tool_cache import TIMEOUT, cached


def from_forky():
    """Debian 12's own Docker has no buildx, and its etcd fails the probes that kubeadm writes."""
    packages = ("docker.io", "docker-cli", "docker-buildx", "containerd", "etcd-server")
    return unpacked("docker", *packages, suite="forky")


def from_bookworm():
    """A registry, and systemd with those of its libraries that the base image lacks."""
    systemd = ("systemd", "libsystemd-shared", "libapparmor1", "libip4tc2", "libkmod2")
    return unpacked("kind-node", *systemd, "docker-registry", suite="bookworm")


def kubernetes():
    return tools.install_kubernetes() / "bin"


def wheels():
    """Returns a folder of everything that the builds install with pip, for the base's Python."""
    settings, pins = ROOT / "pyproject.toml", ROOT / "constraints.txt"
    parsed = tomllib.loads(settings.read_text())
    extras = parsed["project"]["optional-dependencies"]
    wanted = [*parsed["build-system"]["requires"], *parsed["project"]["dependencies"], "tqdm"]
    wanted += [*extras["agent"], *extras["monasca"], *extras["power"]]

    def download(folder):
        pip = (sys.executable, "-m", "pip", "download", f"--constraint={pins}", f"--dest={folder}")
        run(*pip, "--python-version=3.11", "--only-binary=:all:", *wanted, timeout=TIMEOUT)

    digest = hashlib.sha256(pins.read_bytes() + repr(wanted).encode()).hexdigest()[:12]
    return cached("docker", f"wheels-{digest}", download)
