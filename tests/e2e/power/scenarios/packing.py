"""Work is moved or run at its maximum, so that its machine can go off."""

from tests.support.manifests import capped, job_spec, shell
from tests.support.rack import HOSTNAME, MERGE
from tests.support.space import condition, held_cpu

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SELECTOR = {"matchLabels": {"app": "app"}}


def deploy(rack, node, **template):
    """Returns the name of a pod on the node, which would also fit node1."""
    rack.admit(node)
    spec = {"selector": SELECTOR, "template": rack.template(**template)}
    rack.space.create("deployments", "app", spec=spec)
    pod = rack.wait(lambda: rack.running_pods().get(node), "the Deployment to run")
    rack.admit("node1")
    # Pods are moved only to machines that are in use.
    rack.start_pod("resident", only_on="node1")
    rack.wait_running("resident")
    return pod["metadata"]["name"]


def _stays(rack, node, pod):
    """Waits until the node has been lightly used for many times `idleAfter`."""
    rack.create_pool(drain={})
    rack.wait_state(node, "Used")
    rack.request("timer", resources={"cpu": "1000"}, deleteAfter="20s")
    rack.wait(lambda: not rack.space.find("capacityrequests", "timer"), "the request to be deleted")
    assert rack.running_pods()[node]["metadata"]["name"] == pod
    assert "Draining" not in rack.reasons(node)


def is_drained(rack, node):
    rack.wait_asleep(node)
    rack.wait(lambda: rack.running_pods().keys() == {"node1"}, "the pod to run on node1")
    assert rack.reasons(node) == ["Draining", "PoweredOff"]


def a_budget_holds_off_a_drain(rack, node):
    pod = deploy(rack, node)
    rack.space.create("poddisruptionbudgets", "app", spec={"selector": SELECTOR, "minAvailable": 1})
    _stays(rack, node, pod)
    rack.space.edit("app", "poddisruptionbudgets", minAvailable=0)
    is_drained(rack, node)


def a_mark_holds_off_a_drain(rack, node):
    pod = deploy(rack, node, annotations={DO_NOT_DISRUPT: "true"})
    _stays(rack, node, pod)
    unmarked = {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}}
    rack.api.call("PATCH", "pods", rack.space.name, pod, json=unmarked, headers=MERGE)
    is_drained(rack, node)


def a_lone_paced_job_is_hurried(rack, node):
    def cpu():
        return next(map(held_cpu, rack.space.pods("slow")), None)

    rack.start_pod("neighbour", only_on=node)
    rack.wait_running("neighbour")
    rack.create_pool()
    rack.wait_state(node, "Used")
    burner = shell("while true; do :; done", resources=capped("100m"))
    job = job_spec(burner, pod={"nodeSelector": {HOSTNAME: node}})
    work = {"cpuSeconds": 200, "uncertainty": 0.05}
    rack.space.submit("slow", deadline="1h", cpu={"max": "300m"}, work=work, job=job, reserve=0)
    rack.wait(
        lambda: condition(rack.space.status("slow"), "Ready").get("status") == "True", "a plan"
    )
    assert rack.wait(cpu, "the job to run") < 0.2

    rack.space.delete("pods", "neighbour")
    rack.wait(lambda: cpu() == 0.3, "the job to run at its maximum")
    assert "Hurried" in [each["reason"] for each in rack.space.status("slow")["decisions"]]
    rack.space.delete("deadlinejobs", "slow")
    rack.wait_asleep(node)
