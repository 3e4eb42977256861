"""The demo's operator, which is `kubepace run` as a child process beside the cluster."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubepace.api.base import API_VERSION
from kubepace.sandbox import Cluster, ClusterError
from kubepace.sandbox.commands import run, wait_until

_KUBEPACE = (sys.executable, "-m", "kubepace")
# An empty node is on already here, so the default of minutes would only release pods early.
NODE_START_SECONDS = 5


@contextmanager
def running_operator(cluster: Cluster, page_port: int) -> Iterator[Callable[[], None]]:
    """Yield, once the operator is serving, a check that raises if it has stopped."""
    cluster.kubectl("apply", "--filename=-", input=run(*_KUBEPACE, "crds").stdout)
    wait_until(lambda: _succeeds(cluster, "get", "deadlinejobs"), "the CRDs")
    log = cluster.folder / "operator.log"
    # Where it can, the kernel ends the operator if the demo is killed.
    wrapper = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []
    settings = {
        "KUBEPACE_STATUS_PAGE__PORT": str(page_port),
        "KUBEPACE_PLANNER__NODE_START": f"{NODE_START_SECONDS}s",
    }
    with cluster.network(), log.open("wb") as output:
        process = subprocess.Popen(
            [*wrapper, *_KUBEPACE, "run"],
            env=cluster.env | cluster.operator_env | settings,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def check_alive() -> None:
        if process.poll() is not None:
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
            raise ClusterError(f"The operator stopped. Its log ends:\n{tail}")

    try:
        _wait_until_serving(cluster, check_alive)
        yield check_alive
    finally:
        # Its cluster is about to go, so there is nothing to stop cleanly for.
        process.kill()
        process.wait(timeout=30)


def _wait_until_serving(cluster: Cluster, check_alive: Callable[[], None]) -> None:
    """Wait for the operator to answer a suspended job, so that its start is not measured."""
    spec = {"suspend": True, "deadline": "1h", "cpu": {"max": 1}, "jobRef": {"name": "probe"}}
    probe = {"apiVersion": API_VERSION, "kind": "DeadlineJob", "metadata": {"name": "probe"}}
    cluster.kubectl("create", "--filename=-", input=json.dumps(probe | {"spec": spec}))

    def answered() -> bool:
        check_alive()
        seen = "--for=jsonpath={.status.observedGeneration}=1"
        return _succeeds(cluster, "wait", "deadlinejob/probe", seen, "--timeout=2s")

    wait_until(answered, "the operator", timeout=180)
    cluster.kubectl("delete", "deadlinejob/probe")


def _succeeds(cluster: Cluster, *args: str) -> bool:
    return cluster.kubectl(*args, check=False).returncode == 0
