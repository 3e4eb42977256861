"""Puts Monasca and InfluxDB into the cache on first use. Neither needs root."""

import shutil
from pathlib import Path

from kubepace.sandbox.commands import run
from tests.support.tool_cache import TIMEOUT, cached, own_python

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def monasca_python():
    """Monasca needs old libraries, so it has a virtual environment of its own."""
    return own_python("monasca", REQUIREMENTS)


def influxd():
    if shutil.which("apt-get"):
        return cached("monasca", "influxdb", _unpack_influxdb) / "usr" / "bin" / "influxd"
    program = shutil.which("influxd")
    assert program, "the Monasca tests need apt-get, or InfluxDB 1.x on PATH"
    return program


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
