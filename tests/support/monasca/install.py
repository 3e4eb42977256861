"""Puts Monasca and InfluxDB into the cache on first use. Neither needs root."""

import hashlib
import shutil
import sys
from pathlib import Path

from kubepace.sandbox import host_network
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
TIMEOUT = 900


def monasca_python():
    """Monasca needs old libraries, so it has a virtual environment of its own."""
    digest = hashlib.sha256(REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()[:12]
    return _cached(f"venv-{digest}", _make_environment) / "bin" / "python"


def influxd():
    if shutil.which("apt-get"):
        return _cached("influxdb", _unpack_influxdb) / "usr" / "bin" / "influxd"
    program = shutil.which("influxd")
    assert program, "the Monasca tests need apt-get, or InfluxDB 1.x on PATH"
    return program


def _cached(name, make):
    parent = cache_folder("monasca")
    folder = parent / name
    with locked(parent):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with host_network():
                make(folder)
            (folder / ".complete").touch()
    return folder


def _make_environment(folder):
    run(sys.executable, "-m", "venv", folder, timeout=TIMEOUT)
    pip = (folder / "bin" / "python", "-m", "pip")
    run(*pip, "install", "--no-compile", "--requirement", REQUIREMENTS, timeout=TIMEOUT)


def _unpack_influxdb(folder):
    """Installing the package would start a service that listens on every interface."""
    work = folder / "apt"
    (work / "lists" / "partial").mkdir(parents=True)
    private = ("-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}")
    apt_get = ("env", f"--chdir={work}", "apt-get", *private)
    # One stale source must not stop the download.
    run(*apt_get, "update", timeout=TIMEOUT, check=False)
    run(*apt_get, "download", "influxdb", timeout=TIMEOUT)
    run("dpkg-deb", "--extract", *work.glob("influxdb_*.deb"), folder)
    shutil.rmtree(work)
