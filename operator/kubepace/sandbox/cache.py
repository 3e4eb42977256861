"""The user's cache folder, which several processes may fill at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubepace.sandbox.commands import wait_until
from kubepace.sandbox.errors import ClusterUnavailableError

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
