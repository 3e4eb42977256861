"""Applying the same manifests again, as a GitOps tool does, shows no diff and changes nothing."""

import yaml

from kubepace.api.names import FIELD_MANAGER
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.waiting import wait_for

SMALL = {"max": "30m"}
OTHERS = {"gitops", "kube-controller-manager", "kube-scheduler", "kubelet"}


def steered_job(name, seconds, on_miss="Continue", **more):
    container = sleeper(seconds, resources={"requests": {"cpu": "10m"}})
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
    return [
        job | {"spec": job_spec(container, **more)},
        deadline_job(name, cpu=SMALL, jobRef={"name": name}, onMiss=on_miss),
    ]


def stored(space):
    return [item for plural in ("deadlinejobs", "jobs") for item in space.items(plural)]


def written(space):
    """Everything but statuses, which move on by themselves."""
    kept = ("generation", "labels", "annotations", "finalizers")
    return {
        item["metadata"]["uid"]: [item["spec"], *map(item["metadata"].get, kept)]
        for item in stored(space)
    }


def versions(space):
    return [item["metadata"]["resourceVersion"] for item in space.items("deadlinejobs")]


def test_during_and_after_a_run(cluster, space):
    manifests = [
        deadline_job("own", cpu=SMALL, job=job_spec(sleeper(5))),
        deadline_job("own-stopped", cpu=SMALL, onMiss="Stop"),
        *steered_job("theirs", 5),
        *steered_job("stopped", 3600, "Stop", suspend=False),
        *steered_job("suspended", 3600, "Stop", activeDeadlineSeconds=7200),
    ]
    stopping = ["own-stopped", "stopped", "suspended"]

    def kubectl(verb, **options):
        # With no --force-conflicts, so a field that the operator had changed would be an error.
        flags = "--server-side", "--field-manager=gitops", "-n", space.name
        text = yaml.safe_dump_all(manifests)
        return cluster.kubectl(verb, *flags, "-f", "-", input=text, **options)

    def assert_nothing_changes():
        # A diff is two reads, and a status write between them would show.
        wait_for(
            lambda: kubectl("diff", check=False).returncode == 0,
            "an empty diff",
            timeout=20,
            explain=lambda: kubectl("diff", check=False),
        )
        before = written(space)
        kubectl("apply")
        assert written(space) == before

    kubectl("apply")
    space.wait_cpu("own-stopped", 0.03)
    for name in ("stopped", "suspended"):
        space.wait_cpu(name, 0.03, label="job-name")
    space.wait("own", lambda: space.jobs("own"), "its Job")
    assert_nothing_changes()
    pods = space.items("pods")

    for manifest in manifests:
        if manifest["spec"].get("onMiss") == "Stop":
            manifest["spec"]["deadline"] = "1s"
    kubectl("apply")
    for name in ("own", "theirs", *stopping):
        phase = "Failed" if name in stopping else "Succeeded"
        assert space.wait_finished(name)["phase"] == phase
    before = versions(space)
    assert_nothing_changes()
    assert versions(space) == before
    assert space.find("jobs", "suspended")["spec"]["suspend"]
    assert space.find("jobs", "stopped")["spec"]["activeDeadlineSeconds"] == 1

    everything = [*stored(space), *pods, *space.events("own")]
    managers = {
        each["manager"] for item in everything for each in item["metadata"]["managedFields"]
    }
    assert managers - OTHERS == {FIELD_MANAGER}
