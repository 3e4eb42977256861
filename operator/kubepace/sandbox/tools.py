"""MERGED: Programs from conda-forge, installed into the cache on first use.

The user's cache folder, which several processes may fill at once.
"""

import fcntl
import hashlib
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubepace.sandbox.commands import ClusterError, ClusterUnavailableError, run, wait_until
from kubepace.sandbox.network import host_network

# Longer than any download that the holder of a lock may be busy with.
LOCK_TIMEOUT = 1200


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


log = logging.getLogger(__name__)

KUBERNETES_VERSION = "1.34"
KUBECTL = f"kubernetes-client {KUBERNETES_VERSION}.*"
DOWNLOAD_TIMEOUT = 900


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
