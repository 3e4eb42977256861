"""The real API server calls the webhook, under the chart's configuration."""

import time
from base64 import b64decode, b64encode

import pytest
import yaml

from kubepace.api.base import API_VERSION
from kubepace.api.names import RELEASE_BY_ANNOTATION, RELEASED_AT_ANNOTATION
from kubepace.api.units import format_time
from kubepace.api.workhistory import history_name
from kubepace.deadlinejob.admission.certificates import issue
from tests.support.adoption import (
    LABEL,
    MERGE,
    ours,
    paced_job,
    paced_pod,
    pacing_policy,
    post,
    wait_told,
)
from tests.support.manifests import capped, job_spec, pod_spec, sleeper
from tests.support.space import held_cpu, seconds
from tests.support.supervisor import free_port
from tests.support.waiting import wait_for
from tests.support.webhook import GATE, WEBHOOKS, dry_run, gates_a_pod, hooked_space, is_gated

pytestmark = pytest.mark.sandbox

SMALL = sleeper(resources={"requests": {"cpu": "10m"}})
GUARANTEED = sleeper(resources=capped("200m", memory="32Mi"))
WRITTEN = "kubepace.io/written-cpu"


@pytest.fixture(scope="module")
def hooked(cluster, api, tmp_path_factory):
    with hooked_space(cluster, api, tmp_path_factory.mktemp("operator")) as space:
        yield space


def was_steered(pod):
    return RELEASED_AT_ANNOTATION in pod["metadata"]["annotations"] and "affinity" in pod["spec"]


def test_a_labelled_pod_gets_the_gate_and_a_fresh_time(hooked):
    other = {"name": "example.com/other"}
    body = paced_pod("copy", pod_spec(SMALL, schedulingGates=[other]))
    body["metadata"]["annotations"] |= ours(release_by="2999-01-01T00:00:00Z", hold_reason="old")
    body["metadata"]["generateName"] = body["metadata"].pop("name")
    began = time.time()
    pod = dry_run(hooked, body)
    annotations = pod["metadata"]["annotations"]
    assert pod["spec"]["schedulingGates"] == [other, GATE]
    assert began + 29 <= seconds(annotations.pop(RELEASE_BY_ANNOTATION)) <= time.time() + 30
    assert annotations == paced_pod("a")["metadata"]["annotations"]


def test_pods_that_others_place_are_left_alone(hooked):
    queued = paced_pod("queued", pod_spec(sleeper()))
    queued["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "team"
    for body in (
        queued,
        paced_pod("placed", pod_spec(sleeper(), nodeName="some")),
        paced_pod("scheduled", pod_spec(sleeper(), schedulerName="other")),
        paced_pod("watched", pod_spec(sleeper()), mode="Recommend"),
    ):
        pod = dry_run(hooked, body)
        assert (is_gated(pod), pod["status"]["qosClass"]) == (False, "BestEffort")
        assert pod["metadata"]["annotations"] == body["metadata"]["annotations"]


def test_a_best_effort_jobs_pod_gets_a_request_and_is_steered(hooked):
    job = post(hooked, "jobs", paced_job("bare", job_spec(sleeper())))
    hooked.create("jobs", "plain", spec=job_spec(sleeper()))
    pod = hooked.wait_cpu("bare", 0.05, label="job-name")
    assert was_steered(pod)
    assert pod["metadata"]["annotations"][WRITTEN] == "0m/0m"
    assert hooked.find("jobs", "bare")["spec"] == job["spec"]
    [plain] = hooked.wait("plain", lambda: hooked.pods("plain", "job-name"), "its pod")
    assert (plain["status"]["qosClass"], "affinity" in plain["spec"]) == ("BestEffort", False)


@pytest.mark.e2e
def test_the_pod_of_a_labelled_cron_job_is_steered(cluster, hooked):
    spec = {"schedule": "@yearly", "jobTemplate": {"spec": job_spec(SMALL)}}
    body = {"metadata": {"name": "yearly", "labels": LABEL}, "spec": spec}
    wait_told(hooked, post(hooked, "cronjobs", body), "Paced")
    cluster.kubectl("-n", hooked.name, "create", "job", "yearly", "--from=cronjob/yearly")
    assert was_steered(hooked.wait_cpu("yearly", label="job-name"))


@pytest.mark.e2e
def test_a_policy_gates_only_work_whose_last_run_was_long(hooked):
    def is_task_gated(task):
        labels = {"dag_id": "etl", "task_id": task}
        body = {"metadata": {"name": task, "labels": labels}, "spec": pod_spec(SMALL)}
        return is_gated(dry_run(hooked, body))

    for task, wall in (("short", 5), ("long", 600)):
        record = {"job": "a", "uid": "a", "finishedAt": format_time(time.time()), "cpuSeconds": 1}
        status, key = {"records": [record | {"wallSeconds": wall}]}, f"etl/{task}"
        body = {"apiVersion": API_VERSION, "kind": "WorkHistory", "spec": {"key": key}}
        hooked.create("workhistories", history_name(key), status=status, **body)
    with pacing_policy(hooked, mode="Enforce", defaults={"deadline": "1h"}) as policy:
        hooked.wait("long", lambda: is_task_gated("long"), "the gate")
        assert not is_task_gated("short")
        assert not is_task_gated("new")
        policy.edit(mode="Recommend")
        hooked.wait("long", lambda: not is_task_gated("long"), "no gate")


@pytest.mark.e2e
def test_the_pods_of_job_and_job_ref_are_steered_with_no_gate_in_a_template(hooked):
    hooked.submit("own", cpu={"max": "50m"})
    hooked.submit("theirs", cpu={"max": "50m"}, jobRef={"name": "theirs"})
    hooked.wait_condition("theirs", "Stalled", "JobNotFound")
    hooked.create("jobs", "theirs", spec=job_spec(SMALL))
    assert was_steered(hooked.wait_cpu("own"))
    assert was_steered(hooked.wait_cpu("theirs", label="job-name"))
    assert not is_gated(hooked.jobs("own")[0]["spec"]["template"])


@pytest.mark.e2e
@pytest.mark.parametrize(("mode", "limit"), [("Burst", 0.2), ("Keep", 0.2), ("None", None)])
def test_a_guaranteed_pod_is_shrunk_and_restored_if_its_owner_asks(hooked, mode, limit):
    name, spec = mode.lower(), job_spec(GUARANTEED)
    work = {"cpu_min": "20m", "cpu_max": "200m", "cpu_seconds": "1"}
    post(hooked, "jobs", paced_job(name, spec, cpu_limit=mode, **work))
    pod = hooked.wait_cpu(name, 0.02, label="job-name")
    assert (pod["status"]["qosClass"], held_cpu(pod, "limits")) == ("Burstable", limit)
    assert pod["metadata"]["annotations"][WRITTEN] == "200m/200m"

    opt_out = {"metadata": {"labels": None}}
    hooked.api.call("PATCH", "jobs", hooked.name, name, json=opt_out, headers=MERGE)
    hooked.wait_cpu(name, 0.199 if limit else 0.2, label="job-name")

    def is_restored():
        return WRITTEN not in hooked.pods(name, "job-name")[0]["metadata"]["annotations"]

    hooked.wait(name, is_restored, "the end of the restore")
    hooked.delete("jobs", name)


@pytest.mark.e2e
def test_quotas_and_limit_ranges_still_admit_the_pod(hooked):
    def admitted(container, **annotations):
        reply = hooked.api.request(
            "POST",
            "pods",
            hooked.name,
            json=paced_pod("a", pod_spec(container), **annotations),
            params={"dryRun": "All"},
        )
        return reply.ok and reply.json()["status"]["qosClass"]

    assert admitted(GUARANTEED) == "Guaranteed"
    hooked.create(
        "resourcequotas", "q", spec={"hard": {"limits.cpu": 9}, "scopes": ["NotBestEffort"]}
    )
    wait_for(lambda: not admitted(SMALL), "the quota")
    wait_for(lambda: admitted(sleeper()) == "BestEffort", "the quota to be seen")
    assert admitted(GUARANTEED, cpu_limit="None") == "Burstable"
    ratio = {"type": "Container", "maxLimitRequestRatio": {"cpu": 1}}
    hooked.create("limitranges", "r", spec={"limits": [ratio]})
    wait_for(lambda: admitted(GUARANTEED, cpu_limit="Burst") == "Guaranteed", "the LimitRange")
    hooked.delete("resourcequotas", "q")
    hooked.delete("limitranges", "r")


@pytest.mark.e2e
def test_replicas_share_a_certificate_that_rotates_with_no_gap(cluster, api, tmp_path):
    def newest():
        return api.call("GET", "secrets", "default", space.secret)["data"]["tls.crt"]

    with hooked_space(cluster, api, tmp_path, certificateLifetime="24s") as space:
        standby = space.replica(
            tmp_path / "standby", port := free_port(), certificateLifetime="24s"
        )
        try:
            standby.start()
            space.point_at(port)
            seen = set()

            def has_rotated_twice():
                assert gates_a_pod(space), standby.log
                seen.add(newest())
                return len(seen) == 3

            wait_for(has_rotated_twice, "two new certificates", every=0.2)
            standby.kill()
            assert not gates_a_pod(space)
        finally:
            standby.stop()
        flags = ("--server-side", "-f", "-")
        assert cluster.kubectl("diff", *flags, input=yaml.dump(space.manifest)).stdout == ""


@pytest.mark.e2e
def test_an_expired_certificate_is_replaced(cluster, api, tmp_path):
    with hooked_space(cluster, api, tmp_path) as space:
        space.operator.stop()
        expired = issue("127.0.0.1", time.time() - 7200, 3600)
        pem, key = (b64encode(each).decode() for each in (expired.pem, expired.key))
        data = {"data": {"tls.crt": pem, "tls.key": key}}
        api.call("PATCH", "secrets", "default", space.secret, json=data, headers=MERGE)
        space.operator.start()
        wait_for(lambda: gates_a_pod(space), "the webhook", explain=lambda: space.operator.log)
        [webhook] = api.call("GET", WEBHOOKS, name=space.configuration)["webhooks"]
        assert expired.pem not in b64decode(webhook["clientConfig"]["caBundle"])
