"""Debian packages in the cache, unpacked on first use. Installing them would start services."""

import shutil
from functools import cache

from kubepace.sandbox import host_network
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

DOWNLOAD_TIMEOUT = 600


@cache
def unpacked(name, *packages):
    folder = cache_folder(name) / "root"
    with locked(folder.parent):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with host_network():
                _unpack(folder, packages)
            (folder / ".complete").touch()
    return folder


def _unpack(folder, packages):
    work = folder / "apt"
    (work / "lists" / "partial").mkdir(parents=True)
    private = ("-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}")
    apt_get = ("env", f"--chdir={work}", "apt-get", *private)
    # One stale source must not stop the download.
    run(*apt_get, "update", timeout=DOWNLOAD_TIMEOUT, check=False)
    run(*apt_get, "download", *packages, timeout=DOWNLOAD_TIMEOUT)
    for package in work.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    shutil.rmtree(work)
