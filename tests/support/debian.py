"""Debian packages in the cache, unpacked on first use. Installing them would start services."""

import shutil
from functools import cache
from pathlib import Path

from kubepace.sandbox import host_network
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

DOWNLOAD_TIMEOUT = 600
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@cache
def unpacked(name: str, *packages: str, suite: str | None = None) -> Path:
    """With a `suite`, such as forky, they come from that suite on this machine's Debian mirror."""
    folder = cache_folder(name) / "root"
    with locked(folder.parent):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with host_network():
                _unpack(folder, packages, suite)
            (folder / ".complete").touch()
    return folder


def _unpack(folder: Path, packages: tuple[str, ...], suite: str | None) -> None:
    work = folder / "apt"
    (work / "lists" / "partial").mkdir(parents=True)
    private = ("-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}")
    apt_get: tuple[str, ...] = ("env", f"--chdir={work}", "apt-get", *private)
    if suite:
        apt_get += _only_suite(suite, work)
    # One stale source must not stop the download.
    run(*apt_get, "update", timeout=DOWNLOAD_TIMEOUT, check=False)
    run(*apt_get, "download", *packages, timeout=DOWNLOAD_TIMEOUT)
    for package in work.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    shutil.rmtree(work)


def _only_suite(suite: str, work: Path) -> tuple[str, ...]:
    """Options for apt-get that put a suite of Debian in place of this machine's sources."""
    targets = ("indextargets", "--no-release-info", "--format=$(REPO_URI)")
    known = run("apt-get", *targets).stdout.split()
    mirrors = [uri for uri in known if uri.rstrip("/").endswith("/debian")]
    assert mirrors, f"packages of {suite} need a Debian mirror among apt's sources, not {known}"
    (work / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirrors[0]} {suite} main\n")
    return (
        f"--option=Dir::Etc::SourceList={work / 'sources.list'}",
        "--option=Dir::Etc::SourceParts=-",
        "--option=Dir::State::status=/dev/null",
        "--option=Acquire::Languages=none",
    )
