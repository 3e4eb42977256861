"""The chart's admission policy and user roles, met by unprivileged users on the real API server."""

import uuid
from functools import partial

import pytest
import yaml

from tests.security.users import (
    RBAC,
    UserSpace,
    allow,
    assert_answer,
    guarding,
    rendered,
)
from tests.support.manifests import deadline_job, job_spec, sleeper

CHRONOS = {"chronos": {"connection": "chronos", "name": "report"}}
MARATHON = {"marathon": {"connection": "marathon", "definition": {"id": "/app", "cmd": "true"}}}
MINE, THEIRS = {"jobRef": {"name": "mine"}}, {"jobRef": {"name": "theirs"}}
MY_POD, THEIR_POD = {"podRef": {"name": "mine"}}, {"podRef": {"name": "theirs"}}


SUBMIT = allow("kubepace.io", "deadlinejobs", "get", "create", "patch", "delete")
PATCH_MINE = allow("batch", "jobs", "patch", resourceNames=["mine"])
RIGHTS = {
    "submitter": [SUBMIT],
    "creator": [SUBMIT, allow("batch", "jobs", "create")],
    "patcher": [SUBMIT, PATCH_MINE],
    "pod-patcher": [SUBMIT, allow("", "pods", "patch", resourceNames=["mine"])],
    "log-reader": [SUBMIT, PATCH_MINE, allow("", "pods/log", "get")],
}


render = partial(rendered, "guarded")


class Guarded(UserSpace):
    plural = "deadlinejobs"

    def create_as(self, user, **spec):
        return self.send(user, "POST", json=deadline_job("new", **spec), params={"dryRun": "All"})

    def existing(self, **spec):
        return self.submit(f"job-{uuid.uuid4().hex[:8]}", **spec)["metadata"]["name"]


@pytest.fixture(scope="module")
def guarded(cluster, api):
    space = Guarded(api)
    space.submit("from-before", cpu={"max": 8})
    values = {"namespaces": [space.name], "admission": {"maxCpu": "2500m"}}
    text = render("admission", "user-roles", **values)
    with guarding(cluster, space, RIGHTS, text, "spec.job"):
        yield space


@pytest.mark.parametrize(
    ("user", "spec", "cause"),
    [
        ("submitter", {}, "right to create Jobs"),
        ("submitter", {"mode": "Recommend"}, "right to create Jobs"),
        ("submitter", MINE, "right to patch the Job mine"),
        ("submitter", CHRONOS, None),
        ("submitter", MARATHON, None),
        ("creator", {}, None),
        ("creator", {"progress": {"log": {}}}, None),
        ("creator", MINE, "right to patch the Job mine"),
        ("patcher", {}, "right to create Jobs"),
        ("patcher", MINE, None),
        ("patcher", THEIRS, "right to patch the Job theirs"),
        ("patcher", MINE | {"progress": {"log": {}}}, "pods/log"),
        ("log-reader", MINE | {"progress": {"log": {}}}, None),
        ("log-reader", MINE | {"progress": {"http": {"port": 80}}}, "pods/proxy"),
        ("patcher", MY_POD, "right to patch the pod mine"),
        ("pod-patcher", MY_POD, None),
        ("pod-patcher", THEIR_POD, "right to patch the pod theirs"),
        ("pod-patcher", MY_POD | {"progress": {"log": {}}}, "pods/log"),
        ("pod-patcher", MY_POD | {"progress": {"http": {"port": 80}}}, "pods/proxy"),
        ("edit", {}, None),
        ("edit", THEIRS | {"progress": {"http": {"port": 80}}}, None),
        ("view", {}, 'cannot create resource "deadlinejobs"'),
    ],
)
def test_creating_needs_the_right_to_do_it_by_hand(guarded, user, spec, cause):
    assert_answer(guarded.create_as(user, **spec), cause)


@pytest.mark.parametrize(
    ("user", "spec", "edit", "cause"),
    [
        ("submitter", {}, {"onMiss": "Stop"}, "right to create Jobs"),
        ("submitter", {}, {"job": job_spec(sleeper(1))}, "right to create Jobs"),
        ("submitter", {}, CHRONOS | {"job": None}, "right to create Jobs"),
        ("submitter", CHRONOS, {"chronos": None, "job": job_spec(sleeper())}, "create Jobs"),
        ("creator", {}, {"deadline": "2h"}, "right to patch Jobs"),
        ("edit", {}, {"deadline": "2h"}, None),
        ("patcher", MINE, {"deadline": "2h"}, None),
        ("patcher", MINE, THEIRS, "right to patch the Job theirs"),
        ("patcher", THEIRS, MINE, "right to patch the Job theirs"),
        ("pod-patcher", MY_POD, {"deadline": "2h"}, None),
        ("pod-patcher", THEIR_POD, MY_POD, "right to patch the pod theirs"),
        ("edit", {}, {"cpu": {"max": 3}}, "at most 2500m"),
    ],
)
def test_an_edit_needs_the_rights_for_the_old_and_the_new_target(guarded, user, spec, edit, cause):
    assert_answer(guarded.send(user, "PATCH", guarded.existing(**spec), json={"spec": edit}), cause)


@pytest.mark.parametrize("target", [{}, MINE, CHRONOS], ids=["job", "jobRef", "chronos"])
def test_the_ceiling_holds_however_the_amount_is_written(guarded, target):
    for most in (2, "2", "2.5", "2500m"):
        assert_answer(guarded.create_as("edit", cpu={"max": most}, **target), None)
    for most in (3, "+3", "2.5001", "2501m"):
        cause = f"spec.cpu.max is {most}, but the administrator allows at most 2500m"
        assert_answer(guarded.create_as("edit", cpu={"max": most}, **target), cause)


@pytest.mark.parametrize("job", [{"x": {}}, job_spec(sleeper(), x=[[]])])
def test_what_cannot_be_a_job_spec_is_refused(guarded, job):
    assert "must be a JobSpec" in guarded.create_as("edit", job=job).text


def test_metadata_and_deletion_stay_free_above_a_lowered_ceiling(guarded):
    def patch(user, **body):
        return guarded.send(user, "PATCH", "from-before", json=body)

    assert_answer(patch("edit", spec={"deadline": "2h"}), "at most 2500m")
    held = {"labels": {"team": "a"}, "finalizers": ["kubepace.io/release"]}
    assert_answer(patch("submitter", metadata=held), None)
    assert_answer(guarded.send("submitter", "DELETE", "from-before"), None)
    assert_answer(patch("submitter", metadata={"finalizers": None}), None)
    assert guarded.find("deadlinejobs", "from-before") is None


@pytest.mark.parametrize("user", ["view", "edit", "admin"])
def test_no_stock_role_writes_a_status(guarded, user):
    name, forged = guarded.existing(), {"status": {"iterationsDone": 1}}
    assert_answer(guarded.send(user, "GET", name), None)
    assert_answer(guarded.send(user, "PATCH", f"{name}/status", json=forged), "deadlinejobs/status")


def test_a_namespace_that_is_not_served_is_left_alone(guarded, api):
    big = deadline_job("big", cpu={"max": 8})
    assert api.request("POST", "deadlinejobs", "default", json=big, params={"dryRun": "All"}).ok


def test_applying_the_policy_again_shows_no_diff(guarded, cluster):
    values = {"namespaces": [guarded.name], "admission": {"maxCpu": "2500m"}}
    text = render("admission", "user-roles", **values)
    assert cluster.kubectl("diff", "--server-side", "-f", "-", input=text, check=False).stdout == ""


@pytest.mark.parametrize(
    ("admission", "aggregated"),
    [({}, True), ({"enabled": False}, False), ({"maxCpu": None}, False)],
)
def test_editors_get_deadline_jobs_only_under_a_ceiling(admission, aggregated):
    _, edit, *_ = yaml.safe_load_all(render("user-roles", admission=admission))
    assert (f"{RBAC}/aggregate-to-edit" in edit["metadata"]["labels"]) == aggregated
