"""The operator, run as a child process just as a user would run it."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubepace.demo.jobs import deadline_job
from kubepace.sandbox import Cluster, ClusterError
from kubepace.sandbox.commands import run, wait_until

_KUBEPACE = (sys.executable, "-m", "kubepace")


@contextmanager
def running_operator(cluster: Cluster, page_port: int) -> Iterator[Callable[[], None]]:
    """Yield, once the operator is serving, a check that raises if it has stopped."""
    cluster.kubectl("apply", "--filename=-", input=run(*_KUBEPACE, "crds").stdout)
    wait_until(lambda: _succeeds(cluster, "get", "deadlinejobs"), "the CRDs")
    log = cluster.folder / "operator.log"
    # Where it can, the kernel ends the operator if the demo is killed.
    tether = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []
    with cluster.network(), log.open("wb") as output:
        process = subprocess.Popen(
            [*tether, *_KUBEPACE, "run"],
            env=cluster.env | cluster.operator_env | {"KUBEPACE_STATUS_PAGE__PORT": str(page_port)},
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
    """The race must not include the operator's start, so first let it answer a suspended job."""
    probe = json.dumps(deadline_job("probe", suspend=True))
    cluster.kubectl("create", "--filename=-", input=probe)

    def answered() -> bool:
        check_alive()
        seen = "--for=jsonpath={.status.observedGeneration}=1"
        return _succeeds(cluster, "wait", "deadlinejob/probe", seen, "--timeout=2s")

    wait_until(answered, "the operator", timeout=60)
    cluster.kubectl("delete", "deadlinejob/probe")


def _succeeds(cluster: Cluster, *args: str) -> bool:
    return cluster.kubectl(*args, check=False).returncode == 0
