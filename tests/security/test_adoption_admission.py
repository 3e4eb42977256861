"""Annotating a Job or a pod gains nothing that writing its DeadlineJob would be refused."""

import json
import re

import pytest

from kubepace.deadlinejob.adoption.policy.annotations import FIELDS, PREFIX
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

ANNOTATE = [allow("batch", "jobs", "patch"), allow("", "pods", "patch")]
SUBMIT = allow("kubepace.io", "deadlinejobs", "create", "patch", "delete")
RIGHTS = {
    "submitter": [SUBMIT, allow("batch", "jobs/status", "patch")],
    "annotator": [*ANNOTATE, allow("batch", "jobs", "create")],
    "pacer": [*ANNOTATE, SUBMIT],
}
OPERATOR = "system:serviceaccount:{}:adopting"
DRY = {"dryRun": "All"}


class Guarded(UserSpace):
    plural = "deadlinejobs"

    def create_as(self, user, **spec):
        body = deadline_job("new", **spec)
        if "podRef" in spec:
            body["spec"].pop("job", None)
        return self.send(user.format(self.name), "POST", json=body, params=DRY)

    def mark_as(self, user, path, **metadata):
        plural, _, name = path.partition("/")
        options = {"headers": MERGE | {"Impersonate-User": user.format(self.name)}, "params": DRY}
        body = {"metadata": metadata}
        return self.api.request("PATCH", plural, self.name, name, json=body, **options)


@pytest.fixture(scope="module")
def guarded(cluster, api):
    space, idle = Guarded(api), job_spec(sleeper(), suspend=True)
    post(space, "jobs", paced_job("paced", idle))
    plain = paced_job("plain", idle, progress="log")
    del plain["metadata"]["labels"]
    post(space, "jobs", plain)
    post(space, "pods", paced_pod("paced", pod_spec(sleeper(), schedulerName="none")))
    # Without scalableKinds, the operator has no right to patch pods.
    values = {"namespaces": [space.name], "scalableKinds": [], "fullnameOverride": "adopting"}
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
        ("annotator", "jobs/plain", {"annotations": ours(cpu_max="8")}, None),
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
    listed = re.search(r'\["deadline".*?]', policy["spec"]["matchConditions"][0]["expression"])
    assert {PREFIX + name for name in json.loads(listed[0])} == FIELDS.keys()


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
    to_read_schedules = "resources: [cronjobs], verbs: [get]"
    assert (to_read_schedules in rendered("adopting", "rbac", **values)) == is_on
