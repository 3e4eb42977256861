"""A cluster of its own, whose real kubelets are switched by real `ipmi_sim` BMCs.

    with open_rack(tmp_path) as rack:       # node1, node2 and node3; the operator is running
        rack.create_pool(idleAfter="2s")    # of all but node1
        rack.wait_state("node2", "Off")

Use it inside a test, not from a fixture of wider scope, since it enters the cluster's network.
"""

from contextlib import ExitStack, contextmanager

import yaml

from kubepace.sandbox import throwaway_cluster
from tests.support.bmc import PASSWORD, USERNAME, ipmi_sim
from tests.support.fixtures import install_crds
from tests.support.manifests import pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, condition
from tests.support.waiting import wait_for

MERGE = {"Content-Type": "application/merge-patch+json"}
HOSTNAME = "kubernetes.io/hostname"


class Chassis:
    """What a BMC switches. `commands` keeps what it was told."""

    def __init__(self, cluster, node):
        self._cluster, self._node = cluster, node
        self.commands, self.ignores = [], set()

    @property
    def is_on(self):
        return self._cluster.is_powered(self._node)

    def power_on(self):
        self._obey("on", self._cluster.power_on)

    def shut_down(self):
        self._obey("soft", self._cluster.power_off)

    def power_off(self):
        self._obey("off", self._cluster.power_off)

    def _obey(self, command, switch):
        self.commands.append(command)
        if command not in self.ignores:
            switch(self._node)


class Rack:
    def __init__(self, cluster, cleanup):
        self.cluster, self.api = cluster, install_crds(cluster)
        self.space, self.operator = Space(self.api), None
        self.chassis = {name: Chassis(cluster, name) for name in cluster.nodes[1:]}
        self.bmcs = {n: cleanup.enter_context(ipmi_sim(each)) for n, each in self.chassis.items()}
        self.create_secret("bmc", PASSWORD)

    def create_secret(self, name, password):
        keys = {"username": USERNAME, "password": password}
        body = {
            "metadata": {"name": name, "labels": {"kubepace.io/bmc": "true"}},
            "stringData": keys,
        }
        self.api.call("POST", "secrets", "default", json=body)

    def entry(self, node, secret="bmc"):
        return {"name": node, "ipmi": {"address": self.bmcs[node].address, "secretName": secret}}

    def create_pool(self, name="rack", **spec):
        spec = {"nodes": [self.entry(each) for each in self.bmcs]} | spec
        spec["timeouts"] = {"settle": "2s"} | spec.get("timeouts", {})
        self.api.call("POST", "powerpools", json=manifest("PowerPool", name, spec))

    def request(self, name, **spec):
        body = manifest("CapacityRequest", name, {"pool": "rack"} | spec)
        self.api.call("POST", "capacityrequests", self.space.name, json=body)

    def edit(self, plural, name, **spec):
        self.api.call("PATCH", plural, name=name, json={"spec": spec}, headers=MERGE)

    def find(self, plural, name, namespace=None):
        reply = self.api.request("GET", plural, namespace, name)
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.ok else None

    def status(self, plural, name):
        namespace = self.space.name if plural == "capacityrequests" else None
        return (self.find(plural, name, namespace) or {}).get("status", {})

    def taints(self, node):
        """The keys of ours."""
        taints = self.find("nodes", node)["spec"].get("taints", ())
        return {each["key"] for each in taints if each["key"].startswith("kubepace.io/")}

    def reasons(self, node):
        return [each["reason"] for each in self.status("powernodes", node).get("decisions", ())]

    def start_pod(self, name, only_on=None, **spec):
        """Through the scheduler, unless `nodeName` is given."""
        selector = {"nodeSelector": {HOSTNAME: only_on}} if only_on else {}
        self.space.create("pods", name, spec=pod_spec(sleeper(), **selector) | spec)

    def wait(self, probe, what, timeout=90):
        return wait_for(probe, what, timeout, self.explain)

    def wait_state(self, node, *states, step=None, timeout=90):
        def probe():
            status = self.status("powernodes", node)
            return status.get("state") in states and step in (None, status.get("step")) and status

        return self.wait(probe, f"{node} to be {states} {step}", timeout)

    def wait_condition(self, plural, name, kind, reason=None, truth="True", timeout=90):
        def probe():
            found = condition(self.status(plural, name), kind)
            return found.get("status") == truth and reason in (None, found["reason"]) and found

        return self.wait(probe, f"{name} to have {kind} {truth} {reason}", timeout)

    def wait_running(self, pod, timeout=90):
        def probe():
            found = self.space.find("pods", pod)
            return found["status"]["phase"] == "Running" and found

        return self.wait(probe, f"pod {pod} to run", timeout)

    def explain(self):
        plurals = ("powerpools", "powernodes", "capacityrequests")
        items = [item for each in plurals for item in self.api.call("GET", each)["items"]]
        statuses = {f"{each['kind']} {each['metadata']['name']}": each["status"] for each in items}
        return f"{yaml.safe_dump(statuses)}\n{self.operator.log[-6000:] if self.operator else ''}"


def manifest(kind, name, spec):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


@contextmanager
def open_rack(folder, nodes=3, settings=None):
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(nodes=nodes))
        cleanup.enter_context(cluster.network())
        rack = Rack(cluster, cleanup)
        settings = {"power": {"period": 3}} | (settings or {})
        rack.operator = rack.space.operator = Operator(cluster, folder, settings=settings)
        cleanup.callback(rack.operator.stop)
        rack.operator.start()
        yield rack
    assert "Traceback" not in rack.operator.log, rack.operator.log
