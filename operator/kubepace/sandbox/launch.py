"""Choosing a kind of cluster, starting it, and making sure that it goes away."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from kubepace.sandbox import requirements
from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.errors import ClusterUnavailableError
from kubepace.sandbox.kind import KindCluster
from kubepace.sandbox.native import Sandbox
from kubepace.sandbox.network import MAX_NODES
from kubepace.sandbox.signals import interrupt_on_termination, uninterrupted
from kubepace.sandbox.workspace import workspace

log = logging.getLogger(__name__)

Backend = Literal["kind", "sandbox"]
BACKEND_VARIABLE = "KUBEPACE_CLUSTER"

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
            return "kind" if requirements.docker_answers() else "sandbox"
        case other:
            raise ClusterUnavailableError(
                f"{BACKEND_VARIABLE} is {other!r}. Set it to kind or sandbox, or unset it."
            )


@contextmanager
def throwaway_cluster(nodes: int = 1, backend: Backend | None = None) -> Iterator[Cluster]:
    """A real cluster that lasts as long as the `with` block.

    Meanwhile SIGTERM and SIGHUP raise KeyboardInterrupt, as Ctrl-C does.
    """
    if not 0 <= nodes <= MAX_NODES:
        raise ValueError(f"a cluster has 0 to {MAX_NODES} nodes, not {nodes}")
    backend = backend or chosen_backend()
    _check_requirements(backend, nodes)
    cleanup = ExitStack()
    with interrupt_on_termination():
        try:
            folder = cleanup.enter_context(workspace())
            cluster = (
                KindCluster(folder, nodes) if backend == "kind" else Sandbox(folder, nodes, cleanup)
            )
            log.info("Starting a throwaway cluster (%s)", backend)
            cluster.start()
            yield cluster
        finally:
            with uninterrupted():
                cleanup.close()


def _check_requirements(backend: Backend, nodes: int) -> None:
    if not requirements.has_sandbox_extra():
        raise ClusterUnavailableError(
            "A throwaway cluster needs kubepace's `sandbox` extra. "
            "In the checkout, run: pip install '.[sandbox]'"
        )
    if backend == "kind":
        if nodes == 0:
            raise ClusterUnavailableError(
                f"kind cannot start a cluster with no nodes. Set {BACKEND_VARIABLE}=sandbox."
            )
        if not requirements.docker_answers():
            raise ClusterUnavailableError(_NO_DOCKER)
    elif obstacles := requirements.sandbox_obstacles():
        lines = ["Cannot start a cluster. The sandbox needs:", *(f"  - {o}" for o in obstacles)]
        if not requirements.docker_answers():
            lines.append(f"Or use kind instead. {_NO_DOCKER}")
        raise ClusterUnavailableError("\n".join(lines))
