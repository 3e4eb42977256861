"""`memory: Learn` on real pods. The histories are seeded, so that no test waits for three jobs."""

import json
import time

import pytest

from kubepace.api.names import PLAN_GATE, WRITTEN_MEMORY_ANNOTATION
from kubepace.api.units import parse_amount
from tests.support.histories import record, work_history
from tests.support.manifests import job_spec, pod_spec, shell, sleeper
from tests.support.waiting import wait_for

MIB = 2**20
WRITTEN, LEARNT = "250Mi", "140Mi"
RESOURCES = {"requests": {"cpu": "50m", "memory": WRITTEN}, "limits": {"memory": WRITTEN}}
SMALL = {"max": "500m", "min": "20m"}
GATED = {"schedulingGates": [{"name": PLAN_GATE}]}


def seed(space, key):
    records = [record(1, ago=ago, now=time.time(), peak_memory=10 * MIB) for ago in (60, 120, 180)]
    space.api.call("POST", "workhistories", space.name, json=work_history(key, *records))


def submit(space, name, key=None, **spec):
    if key is None:
        seed(space, name)
    spec = {"cpu": SMALL} | (
        spec if "jobRef" in spec else {"job": job_spec(sleeper(resources=RESOURCES))} | spec
    )
    space.submit(name, memory="Learn", work={"historyKey": key or name}, **spec)


def wait_memory(space, name, request, label="kubepace.io/deadline-job"):
    """Returns the job's newest pod, once the kubelet runs it with that request."""

    def probe():
        for pod in space.pods(name, label):
            for status in pod["status"].get("containerStatuses", ()):
                granted = status.get("resources", {}).get("requests", {}).get("memory")
                if "running" in status["state"] and granted == request:
                    return pod
        return None

    return space.wait(name, probe, f"a pod with {request}", timeout=120)


def wait_reason(space, name, reason):
    status = space.wait_status(name, lambda s: s.get("memory", {}).get("reason") == reason, reason)
    return status["memory"]


def test_a_pod_starts_with_the_learnt_request_and_a_suspend_gives_it_back(module_space):
    space = module_space
    submit(space, "plain")
    pod = wait_memory(space, "plain", LEARNT)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": WRITTEN}
    assert pod["metadata"]["annotations"][WRITTEN_MEMORY_ANNOTATION] == str(250 * MIB)
    assert wait_reason(space, "plain", "MemoryLearnt")["request"] == LEARNT
    space.wait(
        "plain",
        lambda: any(e["reason"] == "MemoryLearnt" for e in space.events("plain")),
        "an Event",
    )

    space.edit("plain", suspend=True)

    assert (
        wait_memory(space, "plain", WRITTEN)["status"]["containerStatuses"][0]["restartCount"] == 0
    )
    space.delete("deadlinejobs", "plain")


@pytest.mark.e2e
def test_after_an_oom_kill_the_restarted_container_and_the_next_job_have_it_back(module_space):
    space = module_space
    script = "test -e /state/ran && exec sleep 3600; touch /state/ran; sleep 2; exec tail /dev/zero"
    mounts = [{"name": "state", "mountPath": "/state"}]
    pod = {"restartPolicy": "OnFailure", "volumes": [{"name": "state", "emptyDir": {}}]}
    submit(
        space,
        "greedy",
        job=job_spec(shell(script, resources=RESOURCES, volumeMounts=mounts), pod=pod),
    )

    assert "killed" in wait_reason(space, "greedy", "MemoryRanShort")["message"]
    wait_memory(space, "greedy", WRITTEN)
    assert "MemoryLearnt" in [each["reason"] for each in space.status("greedy")["decisions"]]
    shortage = space.find("workhistories", "greedy")["status"]["lastMemoryShortage"]
    assert (shortage["job"], shortage["peakMemory"] >= 140 * MIB) == ("greedy", True)

    submit(space, "later", key="greedy")
    wait_memory(space, "later", WRITTEN)
    wait_reason(space, "later", "MemoryRanShort")
    for name in ("greedy", "later"):
        space.delete("deadlinejobs", name)


@pytest.mark.e2e
def test_the_retry_of_an_evicted_pod_has_the_written_request(module_space):
    space = module_space
    submit(space, "evicted")
    name = wait_memory(space, "evicted", LEARNT)["metadata"]["name"]

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    space.api.call("POST", "pods", space.name, f"{name}/eviction", json=eviction)

    assert wait_memory(space, "evicted", WRITTEN)["metadata"]["name"] != name
    assert "was evicted" in wait_reason(space, "evicted", "MemoryRanShort")["message"]
    space.delete("deadlinejobs", "evicted")


@pytest.mark.e2e
def test_a_limit_range_is_kept_and_a_deleted_deadline_job_gives_it_back(module_space):
    space = module_space
    space.create(
        "limitranges", "least", spec={"limits": [{"type": "Container", "min": {"memory": "200Mi"}}]}
    )
    space.create("jobs", "theirs", spec=job_spec(sleeper(resources=RESOURCES), pod=GATED))
    submit(space, "theirs", jobRef={"name": "theirs"})
    wait_memory(space, "theirs", "200Mi", "job-name")

    space.delete("limitranges", "least")
    space.delete("deadlinejobs", "theirs")

    wait_memory(space, "theirs", WRITTEN, "job-name")

    def is_clean():
        return (
            WRITTEN_MEMORY_ANNOTATION
            not in space.pods("theirs", "job-name")[0]["metadata"]["annotations"]
        )

    space.wait("theirs", is_clean, "the annotation to go")
    space.delete("jobs", "theirs")


@pytest.mark.e2e
def test_memory_that_does_not_fit_does_not_hold_up_cpu(module_space):
    space = module_space
    [node] = space.api.call("GET", "nodes")["items"]
    large = f"{int(parse_amount(node['status']['allocatable']['memory'])) * 6 // 10 // MIB | 1}Mi"
    hog = sleeper(resources={"requests": {"cpu": "20m", "memory": large}})
    submit(space, "crowded", job=job_spec(hog), cpu={"min": "50m", "max": "50m"})
    wait_memory(space, "crowded", LEARNT)
    space.create("pods", "neighbour", spec=pod_spec(hog))
    space.wait(
        "crowded",
        lambda: space.find("pods", "neighbour")["status"]["phase"] == "Running",
        "the neighbour",
    )

    def is_deferred():
        [pod] = space.pods("crowded")
        return any(each.get("reason") == "Deferred" for each in pod["status"]["conditions"])

    space.edit("crowded", memory="Keep")
    space.wait("crowded", is_deferred, "the memory to wait for room")
    space.edit("crowded", cpu={"min": "200m", "max": "200m"})
    space.wait_cpu("crowded", 0.2)

    space.delete("pods", "neighbour")
    wait_memory(space, "crowded", large)
    space.delete("deadlinejobs", "crowded")


@pytest.mark.e2e
def test_a_real_peak_is_recorded_and_a_pod_that_outgrows_its_request_is_raised(module_space):
    space = module_space
    # The pipe holds back `dd`, which keeps its one block in memory meanwhile.
    script = "dd if=/dev/zero bs=170M count=1 | sleep 35; sleep 35"
    submit(space, "grown", job=job_spec(shell(script, resources=RESOURCES)))

    wait_reason(space, "grown", "MemoryOutgrown")
    wait_memory(space, "grown", WRITTEN)
    status = space.wait_finished("grown", timeout=180)

    newest = space.find("workhistories", "grown")["status"]["records"][0]
    assert 170 * MIB < newest["peakMemory"] < 190 * MIB
    hours = status["gain"]["memoryGibHours"]
    assert 140 / 250 < hours["held"] / hours["asWritten"] < 1


@pytest.mark.e2e
def test_a_pod_whose_request_may_not_be_lowered_starts_with_the_written_one(module_space, cluster):
    space = module_space
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods"],
    }
    own = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    check = f"!object.metadata.?annotations[?'{WRITTEN_MEMORY_ANNOTATION}'].hasValue()"
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": own},
            "validations": [{"expression": check, "message": "not here"}],
        },
        "ValidatingAdmissionPolicyBinding": {
            "policyName": space.name,
            "validationActions": ["Deny"],
        },
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": space.name}}
    policy = "".join(
        json.dumps(head | {"kind": kind, "spec": spec}) for kind, spec in specs.items()
    )
    cluster.kubectl("apply", "-f", "-", input=policy)
    metadata = {"name": "probe", "annotations": {WRITTEN_MEMORY_ANNOTATION: "1"}}
    probe = {
        "json": {"metadata": metadata, "spec": pod_spec(sleeper())},
        "params": {"dryRun": "All"},
    }
    wait_for(
        lambda: "not here" in space.api.request("POST", "pods", space.name, **probe).text,
        "the policy",
    )

    submit(space, "refused")

    wait_memory(space, "refused", WRITTEN)
    assert "not here" in wait_reason(space, "refused", "MemoryRefused")["message"]
    cluster.kubectl("delete", "-f", "-", input=policy)
    space.delete("deadlinejobs", "refused")
