"""`kubepace agent`, as a root process in the network of a sandbox node."""

import json
import sys

from kubepace.sandbox.commands import run
from tests.support.service import Service


class Agent(Service):
    """One for a node at a time. As a context manager it starts, and leaves the node clean."""

    def __init__(self, cluster, folder, node, *arguments, env=None, prefix=()):
        command = [*prefix, sys.executable, "-m", "kubepace", "agent", "--node", node, *arguments]
        super().__init__(command, cluster.env | (env or {}), folder / f"agent-{node}.log")
        self._cluster, self._node = cluster, node

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.clean_up()

    def start(self):
        with self._cluster.node_network(self._node):
            return super().start()

    def clean_up(self):
        if qdiscs(self._cluster, self._node):
            with self._cluster.node_network(self._node):
                run(*self._command, "--clean-up", env=self._env)


def qdiscs(cluster, node):
    """Every qdisc that is not a default one, and every ifb device, in words."""
    with cluster.node_network(node):
        return qdiscs_here()


def qdiscs_here():
    found = json.loads(run("tc", "-json", "qdisc", "show").stdout)
    ifbs = json.loads(run("ip", "-json", "link", "show", "type", "ifb").stdout)
    return sorted(
        [f"{q['kind']} {q['handle']} on {q['dev']}" for q in found if q["handle"] != "0:"]
        + [f"ifb {link['ifname']}" for link in ifbs if link]
    )
