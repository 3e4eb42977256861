"""`kubepace agent`, as a root process in the network of a sandbox node."""

import json
import signal
import subprocess
import sys

from kubepace.sandbox.commands import run
from tests.support.waiting import wait_for


class Agent:
    """One for a node at a time. As a context manager it starts, and leaves the node clean."""

    def __init__(self, cluster, folder, node, *arguments, env=None, prefix=()):
        self.log_file = folder / f"agent-{node}.log"
        self._cluster, self._node = cluster, node
        self._command = [*prefix, sys.executable, "-m", "kubepace", "agent", "--node", node]
        self._command += arguments
        self._env = cluster.env | (env or {})
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.clean_up()

    @property
    def log(self):
        return self.log_file.read_text()

    def start(self):
        with self.log_file.open("a") as log, self._cluster.node_network(self._node):
            starts = self.log.count("Serving")
            self.process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

        def serving():
            assert self.process.poll() is None, self.log
            return self.log.count("Serving") > starts

        wait_for(serving, "the agent to start", explain=lambda: self.log)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns its exit status. The limits stay."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(20)
        finally:
            self.kill()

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
