"""The real controller paces a pod whose CPU is set in its own `spec.resources`."""

import pytest

from kubepace.api.names import WRITTEN_CPU_ANNOTATION
from tests.model.cluster import requested
from tests.model.world import World
from tests.support.manifests import deadline_job, job_spec
from tests.support.space import condition

WRITTEN = {"requests": {"cpu": "2"}, "limits": {"cpu": "3"}}


@pytest.fixture
def world():
    started = World()
    yield started
    started.kill()


def submit(world, work):
    main = {"name": "main", "image": "work", "command": [str(work)]}
    spec = {
        "deadline": f"{6 * work}s",
        "cpu": {"min": "50m", "max": "2"},
        "work": {"cpuSeconds": work, "iterations": 1},
        "onMiss": "Continue",
        "job": job_spec(main, pod={"resources": WRITTEN}),
    }
    world.api.create("deadlinejobs", deadline_job("a", **spec))


def status_of(world):
    return world.api.get("deadlinejobs", "a").get("status", {})


def finish(world):
    world.advance(900, until=lambda: "finishedAt" in status_of(world))
    assert condition(status_of(world), "DeadlineMet")["reason"] == "OnTime"


def stalls(world):
    statuses = (each.object.get("status", {}) for each in world.api.history)
    found = (condition(status, "Stalled") for status in statuses)
    return {each["reason"] for each in found if each.get("status") == "True"}


def test_it_is_shrunk_restored_and_on_time(world):
    submit(world, 150)
    world.advance(40)
    [pod] = world.api.items("pods")
    assert requested(pod) < 1
    assert pod["spec"]["resources"]["limits"] == WRITTEN["limits"]
    assert not pod["spec"]["containers"][0]["resources"]

    world.api.merge("deadlinejobs", "a", {"spec": {"suspend": True}})
    world.advance(10)
    [pod] = world.api.items("pods")
    assert pod["spec"]["resources"] == WRITTEN
    assert WRITTEN_CPU_ANNOTATION not in pod["metadata"]["annotations"]

    world.api.merge("deadlinejobs", "a", {"spec": {"suspend": None}})
    finish(world)
    # The model's pod uses all that it holds, so it held as many CPU-seconds as its work.
    assert status_of(world)["gain"]["coreHours"]["held"] * 3600 == pytest.approx(150, rel=0.1)
    assert not stalls(world)


def test_it_runs_untouched_where_the_kubelet_reports_no_pod_level_size(world):
    world.cluster.resizes_whole_pods, world.faults.resize_refusal = False, "unexpected"
    submit(world, 150)
    finish(world)
    assert (world.faults.refused_resizes, stalls(world)) == (0, {"PodLevelResources"})


@pytest.mark.parametrize(
    "refusal",
    [
        "Forbidden: pods with pod-level resources cannot be resized",
        "pod update requires features InPlacePodLevelResourcesVerticalScaling which are not",
    ],
)
def test_a_server_that_lacks_the_feature_is_asked_once(world, refusal):
    # With this much work, any other refusal is retried before the job ends.
    submit(world, 300)
    world.faults.resize_refusal = refusal
    finish(world)
    assert (world.faults.refused_resizes, stalls(world)) == (1, {"ResizeRefused"})
