"""Network namespaces that have no name, so that they end with the last process that uses them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNET = 0x40000000

# Where this process lived before any of its threads entered a sandbox.
_host: int | None = None


class NetworkNamespace:
    """A new, empty network namespace."""

    def __init__(self) -> None:
        with _coming_back():
            _call_libc("unshare", CLONE_NEWNET)
            self._descriptor = _open_current()

    @property
    def path(self) -> str:
        """A file by which other programs can refer to this namespace."""
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move the calling thread here. Threads, children and sockets made inside stay here."""
        with _coming_back():
            _call_libc("setns", self._descriptor, CLONE_NEWNET)
            yield

    def close(self) -> None:
        os.close(self._descriptor)
        self._descriptor = -1


@contextmanager
def host_network() -> Iterator[None]:
    """Move the calling thread back to the machine's own network, for a download."""
    if _host is None:
        yield
        return
    with _coming_back():
        _call_libc("setns", _host, CLONE_NEWNET)
        yield


@contextmanager
def network_of(process: int) -> Iterator[None]:
    """Move the calling thread into the network namespace of a process."""
    with Path(f"/proc/{process}/ns/net").open() as namespace, _coming_back():
        _call_libc("setns", namespace.fileno(), CLONE_NEWNET)
        yield


@contextmanager
def _coming_back() -> Iterator[None]:
    global _host
    if _host is None:
        _host = _open_current()
    origin = _open_current()
    try:
        yield
    finally:
        _call_libc("setns", origin, CLONE_NEWNET)
        os.close(origin)


def _open_current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _call_libc(function: str, *arguments: int) -> None:
    # os.setns and os.unshare need Python 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
