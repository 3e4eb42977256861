"""A folder for each cluster, locked while its owner lives, so that orphans can be told apart."""

import logging
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kubepace.sandbox import cgroups, kind
from kubepace.sandbox.cache import cache_folder, locked, try_lock
from kubepace.sandbox.errors import ClusterError

log = logging.getLogger(__name__)


@contextmanager
def workspace() -> Iterator[Path]:
    """A private folder. Its name is the cluster's, and starts the names of all else it owns."""
    clusters = cache_folder("clusters")
    folder = clusters / f"kubepace-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        # Nobody may sweep between the making of a folder and its locking.
        with locked(clusters):
            _sweep(clusters)
            folder.mkdir(mode=0o700)
            stack.enter_context(locked(folder))
        stack.callback(_remove, folder)
        yield folder


def _sweep(clusters: Path) -> None:
    for folder in clusters.glob("kubepace-*"):
        try:
            with try_lock(folder) as orphaned:
                if orphaned:
                    _remove(folder)
        except FileNotFoundError:
            continue  # its owner has just removed it
        except ClusterError as error:
            log.warning("Cannot remove what is left of %s: %s", folder.name, error)


def _remove(folder: Path) -> None:
    # The folder goes last: it is the record that the rest may exist.
    kind.delete_if_created(folder)
    cgroups.remove(folder.name)
    shutil.rmtree(folder, ignore_errors=True)
