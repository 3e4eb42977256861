"""The machines, pool and namespace of one scenario, on a rack that it shares with others."""

import uuid
from itertools import groupby

import yaml

from kubepace.api.names import POWER_OFF_TAINT
from tests.e2e.power.switchboard import CONNECTION
from tests.support.api import Api
from tests.support.manifests import pod_spec, sleeper
from tests.support.rack import MERGE, Rack
from tests.support.space import Space, condition

NEVER = "1h"
PATIENCE = 180


class ScenarioRack(Rack):
    """One scenario's part of the shared rack."""

    def __init__(self, shared, name, nodes):
        self.cluster, self.api = shared.cluster, Api(shared.cluster.kubeconfig)
        self.operator, self.board, self.folder = shared.operator, shared.board, shared.folder
        self.name, self.space = name, Space(self.api)
        self.chassis = {node: shared.chassis[node] for node in nodes}
        self.bmcs = {node: shared.bmcs[node] for node in nodes}

    def create_pool(self, name=None, **spec):
        super().create_pool(name or self.name, **{"idleAfter": "2s"} | spec)

    def edit_pool(self, **spec):
        self.edit("powerpools", self.name, **spec)

    def request(self, name, **spec):
        super().request(name, **{"pool": self.name} | spec)

    def by_web_hook(self, node):
        """An entry whose calls, unlike a BMC's, can be held up without timing out."""
        return {"name": node, "command": {"connection": CONNECTION, "reportsPower": True}}

    def commands(self, node):
        """Without repeats: IPMI sends again what is answered late, and `ipmi_sim` obeys each."""
        return [command for command, _ in groupby(self.chassis[node].commands)]

    def patch_node(self, node, **patch):
        self.api.call("PATCH", "nodes", name=node, json=patch, headers=MERGE)

    def admit(self, node):
        """Lets the pods of `template` run there."""
        self.patch_node(node, metadata={"labels": {self.name: "yes"}})

    def template(self, seconds=3600, annotations=None, **spec):
        container = sleeper(seconds, resources={"requests": {"cpu": "10m"}})
        spec = pod_spec(container, restartPolicy="Always", nodeSelector={self.name: "yes"}) | spec
        return {
            "metadata": {"labels": {"app": "app"}, "annotations": annotations or {}},
            "spec": spec | {"terminationGracePeriodSeconds": 1},
        }

    def running_pods(self):
        """Those of `template`, by node."""
        pods = self.space.pods("app", label="app")
        return {
            pod["spec"]["nodeName"]: pod
            for pod in pods
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        }

    def order(self, node, action):
        """Returns the condition OrderRefused, once the order has been dealt with."""
        once = {"action": action, "id": uuid.uuid4().hex}
        self.edit("powernodes", node, once=once)

        def handled():
            status = self.status("powernodes", node)
            return status.get("handled") == once and status

        return condition(self.wait(handled, f"{action} of {node} to be handled"), "OrderRefused")

    def wait(self, probe, what, timeout=0):
        return super().wait(probe, what, max(timeout, PATIENCE))

    def wait_decision(self, node, reason):
        def probe():
            decisions = self.status("powernodes", node).get("decisions", ())
            return next((each for each in decisions if each["reason"] == reason), None)

        return self.wait(probe, f"the decision {reason} about {node}")

    def wait_call(self, node, kind):
        self.wait(lambda: self.board.calls(node=node, kind=kind), f"the call {kind} for {node}")

    def wait_asleep(self, *nodes):
        for node in nodes:
            self.wait_state(node, "Off")
            assert not self.cluster.is_powered(node)
            assert POWER_OFF_TAINT in self.taints(node)

    def wait_untainted(self, node):
        self.wait(lambda: POWER_OFF_TAINT not in self.taints(node), f"{node} to be untainted")
        assert self.cluster.is_powered(node)

    def prove_usable(self, node):
        """A pod gets there through the scheduler, whether or not the machine must be woken."""
        self.start_pod("proof", only_on=node)
        self.wait_running("proof")
        self.wait_state(node, "Used")
        self.wait_untainted(node)

    def explain(self):
        statuses = {node: self.status("powernodes", node) for node in self.chassis}
        statuses["pool"] = self.status("powerpools", self.name)
        statuses["requests"] = [each.get("status") for each in self.space.items("capacityrequests")]
        statuses["commands"] = {node: each.commands for node, each in self.chassis.items()}
        return f"{yaml.safe_dump(statuses)}\nThe operator's log is {self.operator.log_file}"
