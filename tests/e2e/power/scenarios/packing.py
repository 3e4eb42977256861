"""Work is moved or run at its maximum, so that its machine can go off."""

from tests.support.manifests import capped, job_spec, shell
from tests.support.rack import HOSTNAME, MERGE
from tests.support.space import condition, held_cpu

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SELECTOR = {"matchLabels": {"app": "app"}}


def _deploy(bay, node, **template):
    """Returns the name of a pod on the node, which would also fit node1."""
    bay.admit(node)
    spec = {"selector": SELECTOR, "template": bay.template(**template)}
    bay.space.create("deployments", "app", spec=spec)
    pod = bay.wait(lambda: bay.running_pods().get(node), "the Deployment to run")
    bay.admit("node1")
    # Pods are moved only to machines that are in use.
    bay.start_pod("resident", only_on="node1")
    bay.wait_running("resident")
    return pod["metadata"]["name"]


def _stays(bay, node, pod):
    """Waits until the node has been lightly used for many times `idleAfter`."""
    bay.create_pool(drain={})
    bay.wait_state(node, "Used")
    bay.request("timer", resources={"cpu": "1000"}, deleteAfter="20s")
    bay.wait(lambda: not bay.space.find("capacityrequests", "timer"), "the request to be deleted")
    assert bay.running_pods()[node]["metadata"]["name"] == pod
    assert "Draining" not in bay.reasons(node)


def _is_drained(bay, node):
    bay.wait_asleep(node)
    bay.wait(lambda: bay.running_pods().keys() == {"node1"}, "the pod to run on node1")
    assert bay.reasons(node) == ["Draining", "PoweredOff"]


def a_budget_holds_off_a_drain(bay, node):
    pod = _deploy(bay, node)
    bay.space.create("poddisruptionbudgets", "app", spec={"selector": SELECTOR, "minAvailable": 1})
    _stays(bay, node, pod)
    bay.space.edit("app", "poddisruptionbudgets", minAvailable=0)
    _is_drained(bay, node)


def a_mark_holds_off_a_drain(bay, node):
    pod = _deploy(bay, node, annotations={DO_NOT_DISRUPT: "true"})
    _stays(bay, node, pod)
    unmarked = {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}}
    bay.api.call("PATCH", "pods", bay.space.name, pod, json=unmarked, headers=MERGE)
    _is_drained(bay, node)


def a_lone_paced_job_is_hurried(bay, node):
    def cpu():
        return next(map(held_cpu, bay.space.pods("slow")), None)

    bay.start_pod("neighbour", only_on=node)
    bay.wait_running("neighbour")
    bay.create_pool()
    bay.wait_state(node, "Used")
    burner = shell("while true; do :; done", resources=capped("100m"))
    job = job_spec(burner, pod={"nodeSelector": {HOSTNAME: node}})
    work = {"cpuSeconds": 200, "uncertainty": 0.05}
    bay.space.submit("slow", deadline="1h", cpu={"max": "300m"}, work=work, job=job, reserve=0)
    bay.wait(lambda: condition(bay.space.status("slow"), "Ready").get("status") == "True", "a plan")
    assert bay.wait(cpu, "the job to run") < 0.2

    bay.space.delete("pods", "neighbour")
    bay.wait(lambda: cpu() == 0.3, "the job to run at its maximum")
    assert "Hurried" in [each["reason"] for each in bay.space.status("slow")["decisions"]]
    bay.space.delete("deadlinejobs", "slow")
    bay.wait_asleep(node)
