"""`kubepace release --overdue` and `--jobs` lift the gates of real pods, with no operator."""

import time

import pytest

from kubepace.api.names import (
    PLAN_GATE,
    RELEASE_BY_ANNOTATION,
    RELEASE_CAUSE_ANNOTATION,
    RELEASED_AT_ANNOTATION,
)
from kubepace.api.units import format_time
from tests.support.adoption import mark
from tests.support.api_proxy import api_proxy
from tests.support.gated import cause_of, gated_pod, gates_of, release
from tests.support.loopback import Answer
from tests.support.space import Space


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
