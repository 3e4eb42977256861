"""The scheduler binds no pod to a machine that is shutting down, whatever the pod tolerates."""

import pytest

from tests.security.users import refusal, rendered
from tests.support.waiting import wait_for

MERGE = {"Content-Type": "application/merge-patch+json"}
POOL = {"apiVersion": "kubepace.io/v1alpha1", "kind": "PowerPool", "spec": {"nodes": []}}


@pytest.mark.e2e
def test_a_binding_is_refused_only_while_a_pool_lists_its_node(cluster, api):
    def bind(node):
        body = {"metadata": {"name": "late"}, "target": {"name": node}}
        options = {"json": body, "params": {"dryRun": "All"}}
        return refusal(api.request("POST", "pods", "default", "late/binding", **options))

    def list_machines(names):
        status = {"status": {"shuttingDown": names}}
        api.call("PATCH", "powerpools", name="going/status", json=status, headers=MERGE)

    text = rendered("kubepace-shutdown", "admission-shutdown")
    cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
    try:
        spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "none"}]}
        api.call("POST", "pods", "default", json={"metadata": {"name": "late"}, "spec": spec})
        for name in ("going", "without-status"):
            api.call("POST", "powerpools", json=POOL | {"metadata": {"name": name}})
        list_machines(["n1"])
        wait_for(lambda: "PowerPool going" in bind("n1"), "the policy", 90, lambda: bind("n1"))
        assert bind("n2") == ""
        list_machines(None)
        wait_for(lambda: not bind("n1"), "the machine to take pods again")
    finally:
        cluster.kubectl("delete", "-f", "-", input=text)
        cluster.kubectl("delete", "powerpool/going", "powerpool/without-status")
        cluster.kubectl("delete", "--namespace=default", "pod/late")
