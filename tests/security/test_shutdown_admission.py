"""The scheduler binds no pod to a machine that is shutting down, whatever the pod tolerates."""

import shlex
from functools import partial

import pytest

from tests.security.users import refusal, rendered
from tests.support.waiting import wait_for

HOME, OPERATOR = "kubepace-system", "kubepace-shutdown-1"
PODS = [("default", "late"), ("default", OPERATOR), (HOME, "late"), (HOME, OPERATOR)]
MERGE = {"Content-Type": "application/merge-patch+json"}
POOL = {"apiVersion": "kubepace.io/v1alpha1", "kind": "PowerPool", "spec": {"nodes": []}}


@pytest.mark.e2e
def test_a_binding_is_refused_only_while_a_pool_lists_its_node(cluster, api):
    def bind(node, namespace="default", pod="late"):
        body = {"metadata": {"name": pod}, "target": {"name": node}}
        options = {"json": body, "params": {"dryRun": "All"}}
        return refusal(api.request("POST", "pods", namespace, f"{pod}/binding", **options))

    def is_created(namespace, pod):
        return not refusal(api.request("POST", "pods", namespace, json=pod))

    def list_machines(names):
        status = {"status": {"shuttingDown": names}}
        api.call("PATCH", "powerpools", name="going/status", json=status, headers=MERGE)

    def hold_pool(finalizers):
        patch = {"metadata": {"finalizers": finalizers}}
        api.request("PATCH", "powerpools", name="going", json=patch, headers=MERGE)

    text = rendered("kubepace-shutdown", "admission-shutdown")
    cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
    try:
        spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "none"}]}
        api.request("POST", "namespaces", json={"metadata": {"name": HOME}})
        for namespace, name in PODS:
            pod = {"metadata": {"name": name}, "spec": spec}
            wait_for(partial(is_created, namespace, pod), "the namespace's account")
        for name in ("going", "without-status"):
            api.call("POST", "powerpools", json=POOL | {"metadata": {"name": name}})
        list_machines(["n1"])
        wait_for(lambda: "PowerPool going" in bind("n1"), "the policy", 90, lambda: bind("n1"))
        assert bind("n2") == ""
        assert [each for each in PODS if not bind("n1", *each)] == [(HOME, OPERATOR)]
        cluster.kubectl(*shlex.split(bind("n1").partition("with: kubectl ")[2]))
        wait_for(lambda: not bind("n1"), "the machine to take pods again")
        list_machines(["n1"])
        wait_for(lambda: bind("n1"), "the machine to be listed again")
        hold_pool(["kubepace.io/test"])
        cluster.kubectl("delete", "--wait=false", "powerpool/going")
        wait_for(lambda: not bind("n1"), "a deleted pool to let go")
    finally:
        hold_pool(None)
        cluster.kubectl("delete", "-f", "-", input=text)
        cluster.kubectl(
            "delete", "--ignore-not-found", "powerpool/going", "powerpool/without-status"
        )
        for namespace, name in PODS:
            api.request("DELETE", "pods", namespace, name)
