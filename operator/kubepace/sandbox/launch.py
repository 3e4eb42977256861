"""Starts a throwaway cluster, with kind or the sandbox, and makes sure that it goes away.

A cluster is removed on exit, Ctrl-C, SIGTERM and SIGHUP. Its folder is locked while its owner
lives, so the next start can tell what a killed process left behind, and removes that.
"""

import logging
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Literal

from kubepace.sandbox import cgroups, kind, tools
from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.commands import ClusterError, ClusterUnavailableError
from kubepace.sandbox.kind import KindCluster
from kubepace.sandbox.machine import Machine
from kubepace.sandbox.native import Sandbox
from kubepace.sandbox.network import MAX_NODES
from kubepace.sandbox.tools import cache_folder, locked, try_lock

log = logging.getLogger(__name__)

Backend = Literal["kind", "sandbox"]
BACKEND_VARIABLE = "KUBEPACE_CLUSTER"
# The kernel takes no quota under a millisecond in each period.
LEAST_NODE_CPU = 0.01
_NO_DOCKER = (
    "kind needs a Docker engine, and none answers. Install or start Docker, "
    "and check that `docker version` works for this user."
)


def chosen_backend() -> Backend:
    match os.environ.get(BACKEND_VARIABLE, ""):
        case "kind":
            return "kind"
        case "sandbox":
            return "sandbox"
        case "":
            return "kind" if tools.docker_answers() else "sandbox"
        case other:
            raise ClusterUnavailableError(
                f"{BACKEND_VARIABLE} is {other!r}. Set it to kind or sandbox, or unset it."
            )


@contextmanager
def throwaway_cluster(
    nodes: int = 1,
    backend: Backend | None = None,
    node_cpu: float | None = None,
    machine: Machine | None = None,
) -> Iterator[Cluster]:
    """A real cluster that lasts as long as the `with` block.

    With `node_cpu`, each node offers that many cores, and a cgroup quota holds its pods to them.
    Under cgroup v1, a pod whose CPU limit is higher than that cannot start. `machine` is what
    the sandbox's nodes run on.

    Meanwhile SIGTERM and SIGHUP raise KeyboardInterrupt, as Ctrl-C does.
    """
    if not 0 <= nodes <= MAX_NODES:
        raise ValueError(f"a cluster has 0 to {MAX_NODES} nodes, not {nodes}")
    if node_cpu is not None and not node_cpu >= LEAST_NODE_CPU:
        raise ValueError(f"a node has at least {LEAST_NODE_CPU} cores, not {node_cpu}")
    backend = backend or chosen_backend()
    _check_requirements(backend, nodes)
    cleanup = ExitStack()
    with _interrupt_on_termination():
        try:
            folder = cleanup.enter_context(workspace())
            cluster = (
                KindCluster(folder, nodes, node_cpu)
                if backend == "kind"
                else Sandbox(folder, nodes, node_cpu, cleanup, machine or Machine())
            )
            log.info("Starting a throwaway cluster (%s)", backend)
            cluster.start()
            yield cluster
        finally:
            with _uninterrupted():
                cleanup.close()


def _check_requirements(backend: Backend, nodes: int) -> None:
    if not tools.has_sandbox_extra():
        raise ClusterUnavailableError(
            "A throwaway cluster needs kubepace's `sandbox` extra. "
            "In the checkout, run: pip install '.[sandbox]'"
        )
    if backend == "kind":
        if nodes == 0:
            raise ClusterUnavailableError(
                f"kind cannot start a cluster with no nodes. Set {BACKEND_VARIABLE}=sandbox."
            )
        if not tools.docker_answers():
            raise ClusterUnavailableError(_NO_DOCKER)
    elif unmet := tools.unmet_requirements():
        lines = ["Cannot start a cluster. The sandbox needs:", *(f"  - {o}" for o in unmet)]
        if not tools.docker_answers():
            lines.append(f"Or use kind instead. {_NO_DOCKER}")
        raise ClusterUnavailableError("\n".join(lines))


@contextmanager
def workspace() -> Iterator[Path]:
    """Make a private folder. Its name is the cluster's, and begins the names of all it owns."""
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


def _interrupt_on_termination() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, unless the program has its own plan for them."""
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    return _handling(fatal, signal.default_int_handler)


def _uninterrupted() -> AbstractContextManager[None]:
    """Ignore a second, impatient Ctrl-C, so that the clean-up runs to its end."""
    return _handling([signal.SIGINT, signal.SIGTERM, signal.SIGHUP], signal.SIG_IGN)


@contextmanager
def _handling(
    numbers: list[signal.Signals],
    handler: Callable[[int, FrameType | None], object] | signal.Handlers,
) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # only the main thread has handlers
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
