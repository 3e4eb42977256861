"""Programs from conda-forge, installed into the cache on first use."""

import hashlib
import logging
import shutil
import sys
from pathlib import Path

from kubepace.sandbox.cache import cache_folder, locked
from kubepace.sandbox.commands import run
from kubepace.sandbox.errors import ClusterError, ClusterUnavailableError
from kubepace.sandbox.namespaces import host_network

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
