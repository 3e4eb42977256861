"""Annotating a workload gains nothing that writing its DeadlineJob would be refused."""

import json
import re

import pytest

from kubepace.deadlinejob.adoption.policy.annotations import FIELDS
from tests.security.users import UserSpace, allow, assert_answer, guarding, refusal, rendered
from tests.support.adoption import (
    LABEL,
    MERGE,
    SMALL,
    adopters,
    asking,
    mark,
    ours,
    paced_job,
    paced_pod,
    post,
    wait_told,
)
from tests.support.api_proxy import write_kubeconfig
from tests.support.helm import objects, template
from tests.support.manifests import deadline_job, job_spec, pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.waiting import wait_for

ANNOTATE = [
    allow("batch", "jobs", "patch"),
    allow("batch", "cronjobs", "patch"),
    allow("", "pods", "patch"),
]
SUBMIT = allow("kubepace.io", "deadlinejobs", "create", "patch", "delete")
RIGHTS = {
    "submitter": [
        SUBMIT,
        *(allow("batch", f"{each}/status", "patch") for each in ("jobs", "cronjobs")),
    ],
    "reporter": [allow("", "pods/status", "patch")],
    "annotator": [*ANNOTATE, allow("batch", "jobs", "create")],
    "pacer": [*ANNOTATE, SUBMIT],
}
OPERATOR = "system:serviceaccount:{}:adopting"
CRON_JOB = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "talker", "uid": "1"}
DRY = {"dryRun": "All"}


class Guarded(UserSpace):
    plural = "deadlinejobs"

    def create_as(self, user, **spec):
        body = deadline_job("new", **spec)
        if "podRef" in spec:
            body["spec"].pop("job", None)
        return self.send(user.format(self.name), "POST", json=body, params=DRY)

    def mark_as(self, user, path, **metadata):
        return self.patch_as(user, path, {"metadata": metadata})

    def patch_as(self, user, path, body):
        plural, _, name = path.partition("/")
        options = {"headers": MERGE | {"Impersonate-User": user.format(self.name)}, "params": DRY}
        return self.api.request("PATCH", plural, self.name, name, json=body, **options)


@pytest.fixture(scope="module")
def guarded(cluster, api):
    space, idle = Guarded(api), job_spec(sleeper(), suspend=True)
    post(space, "jobs", paced_job("paced", idle))
    plain = paced_job("plain", idle, progress="log")
    del plain["metadata"]["labels"]
    post(space, "jobs", plain)
    post(space, "pods", paced_pod("paced", pod_spec(sleeper(), schedulerName="none")))
    space.create("pods", "plain", spec=pod_spec(sleeper(), schedulerName="none"))
    post(space, "jobs", {"metadata": {"name": "out", "labels": ours(paced="false")}, "spec": idle})
    for name, metadata in {"plain": {}, "talker": {"annotations": ours(progress="log")}}.items():
        runs = {"metadata": metadata, "spec": idle}
        space.create("cronjobs", name, spec={"schedule": "0 0 30 2 *", "jobTemplate": runs})
    values = {"namespaces": [space.name], "fullnameOverride": "adopting"}
    parts = ("rbac", "admission", "admission-adoption", "admission-pods", "user-roles")
    only = [f"--show-only=templates/{name}.yaml" for name in parts]
    text = template(values, *only, release="adopting", namespace=space.name)
    with guarding(cluster, space, RIGHTS, text, "spec.job"):
        wait_for(lambda: refusal(space.mark_as("annotator", "jobs/plain", labels=LABEL)), "it")
        yield space


@pytest.mark.parametrize(
    ("user", "path", "change", "cause"),
    [
        ("annotator", "jobs/plain", {"labels": LABEL}, "right to create DeadlineJobs"),
        ("annotator", "jobs/paced", {"annotations": ours(cpu_max="8")}, "to patch DeadlineJobs"),
        ("annotator", "pods/paced", {"annotations": ours(size="8")}, "to patch DeadlineJobs"),
        ("annotator", "pods/paced", {"labels": ours(paced=None)}, "to delete DeadlineJobs"),
        ("annotator", "pods/paced", {"labels": ours(paced="No")}, "to delete DeadlineJobs"),
        ("annotator", "pods/paced", {"annotations": ours(phase_done="8")}, None),
        ("annotator", "jobs/plain", {"annotations": ours(cpu_max="8")}, "to patch DeadlineJobs"),
        ("annotator", "pods/plain", {"annotations": ours(workflow="w")}, "to patch DeadlineJobs"),
        ("annotator", "pods/plain", {"annotations": ours(workflow_run="1")}, "to patch Deadline"),
        ("annotator", "pods/plain", {"labels": {"already_checked": "True"}}, None),
        ("annotator", "pods/paced", {"annotations": {"team": "data"}}, None),
        ("annotator", "jobs/out", {"labels": ours(paced=None)}, "to create DeadlineJobs"),
        ("annotator", "jobs/plain", {"ownerReferences": [CRON_JOB]}, "to create DeadlineJobs"),
        ("annotator", "jobs/plain", {"ownerReferences": [CRON_JOB | {"kind": "Other"}]}, None),
        ("annotator", "cronjobs/plain", {"labels": LABEL}, "to create DeadlineJobs"),
        ("annotator", "cronjobs/plain", {"annotations": ours(on_miss="Stop")}, "patch Deadline"),
        ("annotator", "cronjobs/talker", {"labels": {"team": "data"}}, None),
        ("submitter", "cronjobs/plain/status", {"labels": LABEL}, "to patch it"),
        ("reporter", "pods/plain/status", {"annotations": ours(deadline="1s")}, "patch Deadline"),
        ("pacer", "cronjobs/plain", {"labels": LABEL}, None),
        ("pacer", "cronjobs/talker", {"labels": LABEL}, "get pods/log"),
        ("pacer", "pods/plain", {"annotations": ours(progress_pattern="(.*)")}, "get pods/log"),
        ("pacer", "pods/plain", {"annotations": ours(progress_port="81")}, "get pods/proxy"),
        ("pacer", "jobs/plain", {"labels": ours(paced="false")}, None),
        ("submitter", "jobs/paced/status", {"annotations": ours(cpu_max="8")}, "to patch it"),
        ("pacer", "jobs/paced", {"annotations": ours(cpu_max="8")}, None),
        ("pacer", "jobs/plain", {"labels": LABEL}, "get pods/log"),
        ("pacer", "pods/paced", {"annotations": ours(progress=" 'L og'")}, "get pods/log"),
        ("pacer", "pods/paced", {"annotations": ours(progress="HTTP")}, "get pods/proxy"),
        ("edit", "jobs/plain", {"labels": LABEL}, None),
        (OPERATOR, "jobs/paced", {"annotations": ours(stopped_at="now")}, None),
    ],
)
def test_who_may_change_how_it_is_paced(guarded, user, path, change, cause):
    assert_answer(guarded.mark_as(user, path, **change), cause)


def in_template(**metadata):
    return {"spec": {"template": {"metadata": metadata}}}


@pytest.mark.parametrize(
    ("user", "path", "body", "cause"),
    [
        ("annotator", "jobs/plain", in_template(labels=LABEL), "to create DeadlineJobs"),
        ("annotator", "jobs/paced", in_template(annotations=ours(size="8")), "patch DeadlineJobs"),
        ("pacer", "jobs/paced", in_template(annotations=ours(progress="log")), "get pods/log"),
        ("annotator", "jobs/paced", in_template(labels={"queue": "a"}), None),
        ("annotator", "jobs/paced", {"spec": {"parallelism": 2}}, None),
        ("annotator", "cronjobs/talker", {"spec": {"schedule": "@daily"}}, None),
        ("annotator", "cronjobs/plain", {"spec": {"jobTemplate": {"metadata": asking("")}}}, None),
        ("reporter", "pods/paced/status", {"status": {"message": "well"}}, None),
    ],
)
def test_a_jobs_template_is_guarded_and_other_edits_pass(guarded, user, path, body, cause):
    assert_answer(guarded.patch_as(user, path, body), cause)


@pytest.mark.parametrize("user", ["view", "edit", "admin", "pacer"])
@pytest.mark.parametrize("plural", ["pacingpolicies", "workflowhistories"])
def test_no_tenant_may_write_a_policy_or_what_was_learnt(guarded, user, plural):
    namespace = guarded.name if plural == "workflowhistories" else None
    options = {"headers": MERGE | {"Impersonate-User": user}, "json": {}}
    writes = [("POST", None), ("PUT", "any"), ("PATCH", "any"), ("PATCH", "any/status")]
    writes += [] if namespace else [("DELETE", "any"), ("GET", None)]
    for method, name in writes:
        reply = guarded.api.request(method, plural, namespace, name, **options)
        assert_answer(reply, f'User "{user}" cannot')


def test_creating_a_labelled_job_is_never_held_up(guarded):
    options = {"headers": {"Impersonate-User": "annotator"}, "params": DRY}
    body = paced_job("new", progress="log")
    assert_answer(guarded.api.request("POST", "jobs", guarded.name, json=body, **options), None)


@pytest.mark.parametrize("target", [{"jobRef": {"name": "paced"}}, {"podRef": {"name": "paced"}}])
def test_the_operator_may_adopt_but_not_above_the_ceiling(guarded, target):
    for progress in ({"log": {}}, {"http": {"port": 80}}):
        assert_answer(guarded.create_as(OPERATOR, progress=progress, **target), None)
    assert_answer(guarded.create_as(OPERATOR, cpu={"max": 65}, **target), "allows at most 64")


@pytest.mark.e2e
def test_it_adopts_under_the_charts_account(cluster, api, guarded, tmp_path):
    space, small = guarded, job_spec(sleeper(resources=SMALL))
    token = cluster.kubectl("create", "token", "-n", space.name, "adopting").stdout.strip()
    server = api.settings.host, api.settings.ssl_ca_cert
    env = {"KUBECONFIG": write_kubeconfig(tmp_path / "kubeconfig", *server, token, space.name)}
    settings = {"namespaces": [space.name], "leaderElection": {"name": "adopting"}}
    settings |= {"pools": {"enabled": False}, "scalers": {"enabled": False}}
    space.operator = Operator(cluster, tmp_path, env=env, settings=settings).start()
    try:
        runs = {"metadata": asking(None, progress="log"), "spec": small}
        space.create("cronjobs", "yearly", spec={"schedule": "@yearly", "jobTemplate": runs})
        cluster.kubectl("-n", space.name, "create", "job", "run", "--from=cronjob/yearly")
        wait_told(space, space.find("jobs", "run"), "Paced")
        pod = post(space, "pods", paced_pod("task", progress="http", progress_port="80"))
        wait_told(space, pod, "Paced")
        mark(space, "pods", "task", annotations=ours(cpu_max="96"))
        assert "cpu-max is 96, but" in wait_told(space, pod, "AdoptionRefused")["message"]
        mark(space, "pods", "task", labels=ours(paced=None))
        space.wait("task", lambda: not adopters(space, pod), "it to be let go")
        assert "forbidden" not in space.operator.log.lower(), space.operator.log
    finally:
        space.operator.stop()


def test_the_policy_covers_every_annotation():
    policy, _ = objects(rendered("adopting", "admission-adoption"))
    condition = policy["spec"]["matchConditions"][0]["expression"]
    listed = re.search(r'\["kubepace.io/deadline".*?]', condition)
    assert set(json.loads(listed[0])) >= FIELDS.keys()


@pytest.mark.parametrize(
    ("values", "is_on"),
    [
        ({}, True),
        ({"admission": {"enabled": False}}, False),
        ({"admission": {"maxCpu": None}}, False),
        ({"admission": {"enabled": False}, "adoption": {"enabled": True}}, True),
        ({"adoption": {"enabled": False}}, False),
    ],
)
def test_by_default_it_is_on_only_under_a_ceiling(values, is_on):
    to_read_schedules = "resources: [cronjobs], verbs: [get, watch]"
    assert (to_read_schedules in rendered("adopting", "rbac", **values)) == is_on
