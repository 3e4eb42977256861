"""Bare pods, and pods with the marks of Kueue and VPA. The tests play those tools' parts."""

import pytest

from kubepace.api.workhistory import history_name
from tests.support.manifests import capped, job_spec, pod_spec, shell, sleeper, worker
from tests.support.space import condition, held_cpu
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

# The pods are Guaranteed, and so are shrunk only with `Follow`.
SMALL = {"min": "20m", "max": "200m", "limit": "Follow"}
LITTLE, FAR_TOO_MUCH = {"cpuSeconds": 1}, {"cpuSeconds": 100_000}
SIZED = {"resources": capped("100m", memory="64Mi")}
QUEUED = {"kueue.x-k8s.io/queue-name": "team"}
VPA = {"vpaUpdates": "Pod resources updated by sizer: container 0: cpu request, memory request"}
POLITE = "trap 'exit 0' TERM; sleep 3600 & wait"


def start(space, name, *containers, meta=None, grace=0, **spec):
    """Makes a pod, and a DeadlineJob of the same name for it."""
    body = {"metadata": {"name": name} | (meta or {})}
    body["spec"] = pod_spec(*containers, terminationGracePeriodSeconds=grace)
    uid = space.create("pods", name, **body)["metadata"]["uid"]
    space.submit(name, **{"podRef": {"name": name, "uid": uid}, "cpu": SMALL} | spec)


def wait_held(space, name, cpu):
    space.wait(name, lambda: held_cpu(space.find("pods", name)) == cpu, f"{cpu} CPU")


def delete_as_it_ends(space, name):
    """As Airflow does, on seeing that its first container has ended."""

    def has_ended():
        statuses = space.find("pods", name)["status"].get("containerStatuses", ())
        return any(each["name"] == "base" and "terminated" in each["state"] for each in statuses)

    space.wait(name, has_ended, "its container to end", timeout=120)
    space.delete("pods", name)


@pytest.mark.usefixtures("python_image")
def test_a_pod_that_is_deleted_as_it_ends_leaves_its_outcome_and_its_history(module_space):
    space = module_space
    containers = sleeper(name="xcom", **SIZED), worker(7, name="base", reports=False, **SIZED)
    start(space, "task", *containers, grace=1, work={"historyKey": "dag.task"})
    delete_as_it_ends(space, "task")
    status = space.wait_finished("task")
    assert condition(status, "DeadlineMet")["reason"] == "OnTime"
    assert status["resizes"] == 1
    [record] = space.find("workhistories", history_name("dag.task"))["status"]["records"]
    assert 5.5 < record["cpuSeconds"] < 9
    memory = status["gain"]["memoryGibHours"]
    assert memory["held"] < 0.8 * memory["asWritten"]

    space.edit("task", deleteAfter="1s")
    wait_for(lambda: space.find("deadlinejobs", "task") is None, "its deletion")
    assert space.find("workhistories", history_name("dag.task"))


def test_an_end_outlives_the_deletion_of_a_pod_or_a_job(module_space):
    space = module_space
    start(space, "brief", sleeper(name="xcom", **SIZED), sleeper(4, name="base", **SIZED), grace=1)
    space.create("jobs", "ttl", spec=job_spec(sleeper(4, **SIZED), ttlSecondsAfterFinished=0))
    space.submit("ttl", jobRef={"name": "ttl"}, cpu=SMALL)
    delete_as_it_ends(space, "brief")
    for name, plural in (("brief", "pods"), ("ttl", "jobs")):
        space.wait(name, lambda: not space.find(plural, name), "it to go")  # noqa: B023
        status = space.wait_finished(name)
        assert (status["phase"], len(status["ledger"]["pastRuns"])) == ("Succeeded", 1)


def test_a_pod_that_is_deleted_in_mid_run_has_not_succeeded(module_space):
    space = module_space
    start(space, "cut", shell(POLITE, **SIZED), grace=10)
    wait_held(space, "cut", 0.2)
    space.submit("rival", podRef={"name": "cut"}, cpu=SMALL)
    space.wait_condition("rival", "Stalled", "AlreadySteered")
    space.delete("deadlinejobs", "rival")
    space.delete("pods", "cut")
    assert condition(space.wait_finished("cut"), "Stalled")["reason"] == "JobDeleted"


def test_a_pod_is_still_followed_once_it_loses_the_label(module_space):
    space, label = module_space, "kubepace.io/paced"
    start(space, "freed", sleeper(**SIZED), meta={"labels": {label: "true"}})
    wait_held(space, "freed", 0.2)
    assert not space.status("freed")["target"]["ownWatch"]
    patch = {"json": {"metadata": {"labels": {label: None}}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    space.api.call("PATCH", "pods", space.name, "freed", headers=headers, **patch)
    status = space.wait_status("freed", lambda status: status["target"]["ownWatch"])
    assert status["phase"] == "Running"
    space.delete("pods", "freed")
    assert space.wait_finished("freed")["phase"] == "Failed"


def test_kueues_cap_outlives_a_shrink_and_a_restart_that_loses_a_pod(module_space):
    space, label = module_space, "batch.kubernetes.io/job-name"
    meta = {"name": "queued", "labels": QUEUED}
    space.create("jobs", "queued", metadata=meta, spec=job_spec(sleeper(**SIZED)))
    space.submit("queued", jobRef={"name": "queued"}, cpu=SMALL, work=LITTLE)
    start(space, "lost", sleeper(**SIZED))
    pod = space.wait_cpu("queued", 0.02, label)["metadata"]["name"]
    wait_held(space, "lost", 0.2)
    space.submit("thief", podRef={"name": pod}, cpu=SMALL)
    space.wait_condition("thief", "Stalled", "PodOfAJob")

    space.operator.kill()
    space.delete("pods", "lost")
    space.edit("queued", work=FAR_TOO_MUCH, deadline="10m")
    space.operator.start()
    space.wait_cpu("queued", 0.1, label)
    assert "100m" in space.wait_condition("queued", "AtRisk", "ManagedByKueue")["message"]
    assert condition(space.wait_finished("lost"), "DeadlineMet")["status"] == "Unknown"
    space.delete("jobs", "queued")


def test_a_job_for_kueue_starts_as_written(module_space):
    space, job = module_space, job_spec(sleeper(**SIZED))
    job["template"]["metadata"] = {"labels": QUEUED}
    space.submit("own", job=job, cpu=SMALL, work=FAR_TOO_MUCH)
    space.wait_condition("own", "AtRisk", "ManagedByKueue")
    assert space.wait_cpu("own", 0.1)["metadata"]["generation"] == 1
    space.delete("deadlinejobs", "own")


def test_a_vpas_pod_and_a_pod_in_recommend_mode_are_not_touched(module_space):
    space, program = module_space, sleeper(35, **SIZED)
    start(space, "vpa", program, meta={"annotations": VPA}, work=FAR_TOO_MUCH)
    start(space, "advised", program, mode="Recommend", work=LITTLE)
    space.wait_condition("vpa", "Stalled", "ManagedByVpa")
    space.wait_status("advised", lambda status: status.get("cpuIfPaced") == "20m")
    for name in ("vpa", "advised"):
        assert space.wait_finished(name)["phase"] == "Succeeded"
        assert space.find("pods", name)["metadata"]["generation"] == 1
    cores = space.status("advised")["gain"]["coreHours"]
    assert cores["held"] == pytest.approx(cores["asWritten"], rel=0.01)
    assert cores["ifPaced"] < 0.5 * cores["held"]
