"""Measures how long a new pod runs unshaped. As root: python -m benchmarks.agent_delay [PODS]"""

import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime

from kubepace.api.base import API_VERSION
from kubepace.api.crds import crd_files
from kubepace.sandbox import BUSYBOX_IMAGE, Sandbox, throwaway_cluster

POOL = {
    "apiVersion": API_VERSION,
    "kind": "BandwidthPool",
    "metadata": {"name": "pool"},
    "spec": {
        "tiers": [{"rate": "20M", "price": 1}],
        "groups": [{"name": "workers", "selector": {"matchLabels": {"app": "worker"}}}],
    },
}
ORDER = {"status": {"groups": [{"name": "workers", "desiredRate": "20M"}]}}


def order_a_rate(cluster: Sandbox) -> None:
    cluster.kubectl("apply", "-f", "-", input="".join(crd_files().values()))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.kubectl("create", "-f", "-", input=json.dumps(POOL))
    patch = ("--subresource=status", "--type=merge", f"--patch={json.dumps(ORDER)}")
    cluster.kubectl("patch", "bandwidthpool/pool", *patch)


def start(cluster: Sandbox, cleanup: ExitStack, *command: str) -> subprocess.Popen[str]:
    # `timeout` ends the reading of an output that never comes.
    process = subprocess.Popen(
        ["timeout", "1800", *command],
        env=cluster.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    cleanup.callback(process.wait)
    cleanup.callback(process.terminate)
    return process


def line_with(process: subprocess.Popen[str], text: str) -> str:
    for line in process.stdout or ():
        if text in line:
            return line
    sys.exit(f"{process.args!r} ended without saying {text!r}")


def main(pods: int) -> None:
    with throwaway_cluster() as cluster, cluster.network(), ExitStack() as cleanup:
        if not isinstance(cluster, Sandbox):
            sys.exit("This needs the sandbox: set KUBEPACE_CLUSTER=sandbox")
        order_a_rate(cluster)
        [node] = cluster.nodes
        with cluster.node_network(node):
            command = (sys.executable, "-m", "kubepace", "agent", "--log-format=json")
            agent = start(cluster, cleanup, *command, f"--node={node}")
        line_with(agent, "Serving")
        columns = "--output=jsonpath={.metadata.name}={.status.podIP}{'\\n'}"
        watch = start(cluster, cleanup, "kubectl", "get", "pods", "--watch", columns)
        unshaped, reaction = [], []
        for name in (f"pod{number}" for number in range(pods)):
            program = ("--command", "--", "sh", "-c", "echo started; exec sleep inf")
            cluster.kubectl("run", name, f"--image={BUSYBOX_IMAGE}", "-l=app=worker", *program)
            line_with(watch, f"{name}=10.")
            published = time.time()
            logged = json.loads(line_with(agent, f"Limiting default/{name} "))
            shaped = datetime.fromisoformat(logged["time"]).timestamp()
            cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}")
            first_line = cluster.kubectl("logs", "--timestamps", name).stdout
            unshaped.append(shaped - datetime.fromisoformat(first_line.split()[0]).timestamp())
            reaction.append(shaped - published)
    print(f"{pods} pods. Seconds until the limit is in place: least, median, most")
    for since, delays in (("its first output", unshaped), ("its published address", reaction)):
        figures = (min(delays), statistics.median(delays), max(delays))
        print(f"from {since:22}", *(f"{each:6.2f}" for each in figures))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
