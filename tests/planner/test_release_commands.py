"""`kubepace release --overdue` and `--jobs` lift the gates of real pods, with no operator."""

import re
import time

import pytest
from typer.testing import CliRunner

from kubepace.api.names import (
    PLAN_GATE,
    RELEASE_BY_ANNOTATION,
    RELEASE_CAUSE_ANNOTATION,
    RELEASED_AT_ANNOTATION,
    RESIZED_CONTAINER_ANNOTATION,
    WRITTEN_CPU_ANNOTATION,
)
from kubepace.api.units import format_time, parse_time
from kubepace.cli import app
from kubepace.planner.policy.gate import release_by
from tests.support.adoption import mark
from tests.support.api_proxy import api_proxy
from tests.support.gated import GATED, cause_of, gated_pod, gates_of, only, release
from tests.support.loopback import Answer
from tests.support.manifests import job_spec, sleeper
from tests.support.space import Space
from tests.support.waiting import wait_for

RECORD = {WRITTEN_CPU_ANNOTATION: "30m/0m", RESIZED_CONTAINER_ANNOTATION: "main"}


@pytest.fixture
def space(api):
    made = Space(api)
    yield made
    made.remove()


def test_overdue_releases_those_pods_alone_with_the_least_rights(cluster, api, space, tmp_path):
    gated_pod(space, "late", -5)
    gated_pod(space, "shared", -5, gates=["example.com/other", PLAN_GATE])
    gated_pod(space, "theirs", -5, gates=["example.com/other"])
    gated_pod(space, "early", 3600)
    gated_pod(space, "new")
    gated_pod(space, "garbled", annotations={RELEASE_BY_ANNOTATION: "soon"})
    for name in ("refused", "relabelled", "extended"):
        gated_pod(space, name, -60)
    edits = {
        "relabelled": {"note": "edited"},
        "extended": {RELEASE_BY_ANNOTATION: format_time(time.time() + 3600)},
    }

    def interfere(request):
        name = request.path.rpartition("/")[2]
        if edit := edits.pop(name, None):
            with cluster.network():
                mark(space, "pods", name, annotations=edit)
        if name == "refused" or "/deleted/" in request.path:
            return Answer({"message": "not allowed"}, 403)
        return None

    with api_proxy(api, tmp_path, interfere) as proxy:
        code, said = release(cluster.env | proxy.env, "--overdue", "-ndeleted", "-n", space.name)

    pods = {pod["metadata"]["name"]: pod for pod in space.items("pods")}
    waiting = {name for name, pod in pods.items() if PLAN_GATE in gates_of(pod)}
    assert waiting == {"early", "new", "garbled", "refused", "extended"}, said
    assert gates_of(pods["shared"]) == gates_of(pods["theirs"]) == ["example.com/other"]
    assert pods["late"]["metadata"]["annotations"].keys() == {
        RELEASED_AT_ANNOTATION,
        RELEASE_CAUSE_ANNOTATION,
    }
    assert (cause_of(pods["late"]), cause_of(pods["theirs"])) == ("Safeguard", None)
    assert code == 1
    assert f"Pod {space.name}/late is released" in said
    assert "Pod refused is still gated: not allowed" in said
    assert "deleted is left out" in said
    used = {
        (each.method, each.path.split("/")[5:6][0], each.path.count("/")) for each in proxy.requests
    }
    assert used == {("GET", "pods", 5), ("PATCH", "pods", 6)}


@pytest.mark.e2e
def test_an_uninstall_that_restores_nothing_still_releases_every_pod(cluster, space):
    gated_pod(space, "shrunk", 3600, annotations=RECORD)

    code, said = release(cluster.env | only(space), "--overdue", "--uninstall")

    pod = space.find("pods", "shrunk")
    assert (code, gates_of(pod)) == (0, []), said
    assert pod["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "10m"}}


def test_jobs_releases_every_gated_pod_and_names_the_templates(cluster, space):
    gated_pod(space, "shrunk", 3600, annotations=RECORD)
    gated = job_spec(sleeper(), pod=GATED)
    space.create("jobs", "waiting", spec=gated)
    space.create("jobs", "plain", spec=job_spec(sleeper(), suspend=True))
    space.create(
        "cronjobs", "nightly", spec={"schedule": "0 0 29 2 *", "jobTemplate": {"spec": gated}}
    )
    space.create("podtemplates", "worker", template=gated["template"])
    space.submit("own", job=gated)
    space.submit("odd", job={"template": {"spec": {"schedulingGates": ["text"]}}})
    wait_for(lambda: space.pods("waiting", "job-name"), "the Job's pod")

    code, said = release(cluster.env | only(space), "--jobs")

    assert (code, "None is gated" in said) == (0, True), said
    assert [(gates_of(p), cause_of(p)) for p in space.items("pods")] == [([], "JobsReleased")] * 2
    [container] = space.find("pods", "shrunk")["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": "30m"}}
    assert "Pod shrunk is released" in said
    named = dict(re.findall(rf"(\w+) {space.name}/(\S+) has the gate", said))
    assert named == {
        "Job": "waiting",
        "CronJob": "nightly",
        "PodTemplate": "worker",
        "DeadlineJob": "own",
    }
    assert said.count("has the gate") == 4


@pytest.mark.parametrize("flags", ["--overdue --jobs", "--overdue -l a=b", "--jobs -n batch"])
def test_flags_that_do_not_go_together_are_refused(flags):
    result = CliRunner().invoke(app, ["release", "--kubeconfig=/absent", *flags.split()])
    assert result.exit_code == 2


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("2030-01-01T02:00:00+01:00", 3600),
        (None, 120),
        ("soon", 120),
        ("2030-01-01T01:00:00", 120),
        ("0001-01-01T00:00:00+14:00", 0),
    ],
)
def test_a_pod_with_no_readable_time_is_overdue_after_two_minutes(written, seconds):
    created = "2030-01-01T00:00:00Z"
    annotations = {RELEASE_BY_ANNOTATION: written} if written else None
    pod = {"metadata": {"creationTimestamp": created, "annotations": annotations}}
    assert release_by(pod) - parse_time(created) == seconds
