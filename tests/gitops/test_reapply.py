"""Applying the same manifests again, as a GitOps tool does, shows no diff and changes nothing."""

import yaml

from kubepace.api.names import FIELD_MANAGER, FINALIZER, POOL_UID_LABEL
from tests.support.manifests import deadline_job, job_spec, pod_spec, sleeper
from tests.support.pools import bandwidth_pool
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
    return [
        item
        for plural in ("deadlinejobs", "jobs", "bandwidthpools")
        for item in space.items(plural)
    ]


def written(space):
    """Everything but statuses, which move on by themselves."""
    kept = ("generation", "labels", "annotations", "finalizers")
    return {
        item["metadata"]["uid"]: [item["spec"], *map(item["metadata"].get, kept)]
        for item in stored(space)
    }


def versions(space):
    return [item["metadata"]["resourceVersion"] for item in space.items("deadlinejobs")]


class Synced:
    def __init__(self, cluster, space, manifests):
        self.cluster, self.space, self.manifests = cluster, space, manifests

    def kubectl(self, verb, **options):
        # With no --force-conflicts, so a field that the operator had changed would be an error.
        flags = "--server-side", "--field-manager=gitops", "-n", self.space.name
        text = yaml.safe_dump_all(self.manifests)
        return self.cluster.kubectl(verb, *flags, "-f", "-", input=text, **options)

    def assert_nothing_changes(self):
        # A diff is two reads, and a status write between them would show.
        wait_for(
            lambda: self.kubectl("diff", check=False).returncode == 0,
            "an empty diff",
            timeout=20,
            explain=lambda: self.kubectl("diff", check=False),
        )
        before = written(self.space)
        self.kubectl("apply")
        assert written(self.space) == before


def test_during_and_after_a_run(cluster, space):
    manifests = [
        deadline_job("own", cpu=SMALL, job=job_spec(sleeper(5))),
        deadline_job("own-stopped", cpu=SMALL, onMiss="Stop"),
        *steered_job("theirs", 5),
        *steered_job("stopped", 3600, "Stop", suspend=False),
        *steered_job("suspended", 3600, "Stop", activeDeadlineSeconds=7200),
    ]
    stopping = ["own-stopped", "stopped", "suspended"]
    synced = Synced(cluster, space, manifests)

    synced.kubectl("apply")
    space.wait_cpu("own-stopped", 0.03)
    for name in ("stopped", "suspended"):
        space.wait_cpu(name, 0.03, label="job-name")
    space.wait("own", lambda: space.jobs("own"), "its Job")
    synced.assert_nothing_changes()
    pods = space.items("pods")

    for manifest in manifests:
        if manifest["spec"].get("onMiss") == "Stop":
            manifest["spec"]["deadline"] = "1s"
    synced.kubectl("apply")
    for name in ("own", "theirs", *stopping):
        phase = "Failed" if name in stopping else "Succeeded"
        assert space.wait_finished(name)["phase"] == phase
    before = versions(space)
    synced.assert_nothing_changes()
    assert versions(space) == before
    assert space.find("jobs", "suspended")["spec"]["suspend"]
    assert space.find("jobs", "stopped")["spec"]["activeDeadlineSeconds"] == 1

    everything = [*stored(space), *pods, *space.events("own")]
    managers = {
        each["manager"] for item in everything for each in item["metadata"]["managedFields"]
    }
    assert managers - OTHERS == {FIELD_MANAGER}


def test_a_pool_and_the_pod_that_it_annotates(cluster, space):
    metadata = {"name": "web", "labels": {"app": "web"}, "annotations": {"team": "a"}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(sleeper())}
    pool = bandwidth_pool("web", enforcement={"type": "Annotations", "cni": "Cilium"})
    synced = Synced(cluster, space, [pool, pod])
    synced.kubectl("apply")
    annotated = '--for=jsonpath={.status.conditions[?(@.type=="Enforced")].reason}=Annotated'
    cluster.kubectl("wait", "-n", space.name, "bandwidthpool/web", annotated)
    limited = space.find("pods", "web")["metadata"]
    assert POOL_UID_LABEL in limited["labels"]

    synced.assert_nothing_changes()
    after = space.find("pods", "web")["metadata"]
    assert (after["labels"], after["annotations"]) == (limited["labels"], limited["annotations"])
    held = space.find("bandwidthpools", "web")["metadata"]
    assert (held["generation"], held["finalizers"]) == (1, [FINALIZER])
    managers = {each["manager"] for each in held["managedFields"] + after["managedFields"]}
    assert managers - OTHERS == {FIELD_MANAGER}
    cluster.kubectl("delete", "-n", space.name, "bandwidthpool/web")
