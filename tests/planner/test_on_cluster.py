"""`kubepace run` gates, steers, holds and releases real pods, with no webhook."""

import pytest
import yaml

from kubepace.api.names import (
    HOLD_REASON_ANNOTATION,
    PACED_LABEL,
    PLAN_GATE,
    RELEASE_BY_ANNOTATION,
    RELEASED_AT_ANNOTATION,
)
from tests.support.manifests import job_spec, pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, condition, held_cpu, seconds

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GATED = {"schedulingGates": [{"name": PLAN_GATE}]}


def asking(cpu):
    return sleeper(resources={"requests": {"cpu": cpu}})


def preferences(pod):
    terms = pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, [])
    return [term["preference"]["matchExpressions"][0] for term in terms]


def labelled_job(space, name, container, pod=GATED, **annotations):
    metadata = {
        "name": name,
        "labels": {PACED_LABEL: "true"},
        "annotations": {f"kubepace.io/{k.replace('_', '-')}": v for k, v in annotations.items()},
    }
    space.create("jobs", name, metadata=metadata, spec=job_spec(container, pod=pod))


def pod_of(space, job):
    return next(iter(space.pods(job, "job-name")), None)


def test_a_deadline_jobs_own_pod_is_steered_beside_its_own_preference(module_space):
    space = module_space
    own = {"key": "disk", "operator": "In", "values": ["fast"]}
    affinity = {
        "nodeAffinity": {PREFERRED: [{"weight": 5, "preference": {"matchExpressions": [own]}}]}
    }
    space.submit("own", job=job_spec(asking("100m"), pod={"affinity": affinity}))

    pod = space.wait_cpu("own")

    steering = {
        "key": "kubernetes.io/hostname",
        "operator": "In",
        "values": [pod["spec"]["nodeName"]],
    }
    assert preferences(pod) == [own, steering]
    assert "schedulingGates" not in pod["spec"]
    status = space.wait_status("own", lambda status: "nodes" in status)
    assert [use["name"] for use in status["nodes"]] == [pod["spec"]["nodeName"]]
    assert "Steered" in [each["reason"] for each in status["decisions"]]
    space.delete("deadlinejobs", "own")


def test_a_recommended_pod_that_carries_the_gate_is_released_unchanged(module_space):
    space = module_space
    labelled_job(space, "watched", asking("90m"), deadline="1h", cpu_max="1", mode="Recommend")

    pod = space.wait_cpu("watched", label="job-name")

    assert (held_cpu(pod), preferences(pod)) == (0.09, [])
    space.delete("jobs", "watched")


@pytest.mark.sandbox  # On kind, the control plane's pods keep the node on, so no pod is held.
def test_a_held_pod_says_why_it_waits_and_starts_early_once_a_node_stays_on(space):
    work = {"cpu_seconds": "600", "cpu_max": "500m", "start": "Planned"}
    labelled_job(space, "patient", asking("500m"), deadline="8h", **work)

    def held():
        pod = pod_of(space, "patient")
        return pod and HOLD_REASON_ANNOTATION in pod["metadata"].get("annotations", {}) and pod

    pod = space.wait("patient", held, "the hold")
    [job] = space.items("deadlinejobs")
    name = job["metadata"]["name"]
    status = space.wait_status(name, lambda status: "hold" in status)
    latest_start = status["hold"]["latestStart"]
    assert pod["metadata"]["annotations"][RELEASE_BY_ANNOTATION] == latest_start
    assert 3600 < seconds(status["deadlineAt"]) - seconds(latest_start) < 3 * 3600
    assert condition(status, "Ready")["reason"] == "Held"
    assert condition(status, "AtRisk")["status"] == "False"
    assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "500m"

    space.create("pods", "service", spec=pod_spec(asking("10m"), restartPolicy="Always"))

    pod = space.wait_cpu("patient", label="job-name")
    assert held_cpu(pod) < 0.5
    assert pod["metadata"]["annotations"].keys() & {
        RELEASE_BY_ANNOTATION,
        RELEASED_AT_ANNOTATION,
    } == {RELEASED_AT_ANNOTATION}
    space.wait_status(name, lambda status: "hold" not in status)


def test_without_the_right_to_list_all_pods_it_paces_gates_nothing_and_says_so(
    cluster, api, tmp_path
):
    space = Space(api)
    bind = ("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
    cluster.kubectl(*bind, "-n", space.name)
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "tenant"
    config["contexts"][0]["context"]["namespace"] = space.name
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    space.operator = Operator(cluster, tmp_path, "-n", space.name, "--kubeconfig", kubeconfig)
    try:
        space.operator.start()
        work = {"start": "Planned", "deadline": "8h", "work": {"cpuSeconds": 600}}
        space.submit("alone", job=job_spec(asking("400m")), **work)
        pod = space.wait_cpu("alone", 0.1)

        assert RELEASED_AT_ANNOTATION not in pod["metadata"]["annotations"]
        assert "NotPlanned" in [each["reason"] for each in space.status("alone")["decisions"]]
        assert "may not list and watch all pods and nodes" in space.operator.log
    finally:
        space.operator.stop()
        space.remove()
