"""What a LoadScaler refuses, reports and leaves alone, through a running operator."""

import pytest

from tests.support.scalers import Scaler, Web, load_scaler
from tests.support.space import condition

APP = {"connection": "marathon", "id": "/web", "usage": {"connection": "mesos"}}


@pytest.fixture(scope="module")
def space(open_space):
    with open_space({"usage": {"period": 1}}) as opened:
        yield opened


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"replicas": {"min": 4, "max": 3}}, "min must not be above max"),
        ({"replicas": {"min": 0, "max": 3}}, "spec.replicas.min"),
        ({"scaleDown": {"cpuPercent": 75}}, "scaleDown.cpuPercent must be below"),
        ({"scaleUp": {"memoryPercent": 4}}, "scaleDown.memoryPercent must be below"),
        ({"targetCpuPercent": 76}, "targetCpuPercent must not be above scaleUp"),
        ({"targetCpuPercent": 4}, "targetCpuPercent must not be below scaleDown"),
        ({"scaleUp": {"after": "10s"}}, "set cpuPercent or memoryPercent"),
        ({"scaleUp": {"cpuPercent": 80, "after": "soon"}}, "must be a duration"),
        ({"marathon": APP}, "set exactly one of target or marathon"),
        ({"target": None}, "set exactly one of target or marathon"),
    ],
)
def test_the_api_server_refuses(api, spec, words):
    reply = api.request("POST", "loadscalers", "default", json=load_scaler("bad", **spec))
    assert reply.status_code == 422
    assert words in reply.text


def test_a_direction_is_whole_by_default_and_else_only_what_is_given(api):
    def stored(**spec):
        options = {"json": load_scaler("web", **spec), "params": {"dryRun": "All"}}
        return api.call("POST", "loadscalers", "default", **options)["spec"]

    spec = stored(scaleDown={"cpuPercent": 20})
    assert spec["scaleUp"] == {
        "enabled": True,
        "cpuPercent": 75,
        "memoryPercent": 75,
        "after": "1m",
    }
    assert spec["scaleDown"] == {"enabled": True, "cpuPercent": 20, "after": "2m"}
    assert stored(scaleUp={"enabled": False})["scaleDown"]["memoryPercent"] == 5


def test_a_missing_target_stalls_it_until_it_appears(space):
    scaler = Scaler(space, "late", replicas={"min": 2, "max": 3})
    assert "late" in scaler.wait_condition("Stalled", reason="TargetNotFound")["message"]
    web = Web(space, "late")
    scaler.wait(scaler.steps, "a step to the minimum")
    assert web.count() == 2
    assert condition(scaler.status(), "Stalled")["status"] == "False"
    assert condition(scaler.status(), "Contested")["status"] == "False"
    scaler.wait(lambda: "ScaledUp" in [each["reason"] for each in scaler.events()], "its Event")


def test_pods_without_requests_stall_it(space):
    Web(space, "bare", resources={"requests": {"cpu": "10m"}})
    scaler = Scaler(space, "bare")
    assert "memory" in scaler.wait_condition("Stalled", reason="NoRequests")["message"]
    scaler.edit(scaleUp={"memoryPercent": None}, scaleDown={"memoryPercent": None})
    scaler.wait_condition("Ready", reason="Scaling")


def test_a_target_at_zero_is_left_alone(space):
    web = Web(space, "off", replicas=0, plural="statefulsets")
    scaler = Scaler(space, "off", target={"kind": "StatefulSet", "name": "off"})
    scaler.wait_condition("Ready", reason="ScaledToZero")
    assert web.count() == 0


def test_it_leaves_the_count_to_an_hpa_for_as_long_as_that_exists(space):
    web, target = Web(space, "shared"), load_scaler("shared")["spec"]["target"]
    space.create(
        "horizontalpodautoscalers", "rival", spec={"scaleTargetRef": target, "maxReplicas": 5}
    )
    scaler = Scaler(space, "shared", replicas={"min": 2, "max": 3})
    assert "HorizontalPodAutoscaler rival" in scaler.wait_condition("Contested")["message"]
    assert (web.count(), scaler.status()["recommendedReplicas"]) == (1, 2)
    space.delete("horizontalpodautoscalers", "rival")
    scaler.wait(lambda: web.count() == 2, "its own count")


def test_the_older_of_two_sets_the_count_unless_it_only_recommends(space):
    web, first = Web(space, "a-twin"), Scaler(space, "a-twin")
    target = first.find()["spec"]["target"]
    first.wait_condition("Ready", reason="Scaling")
    second = Scaler(space, "b-twin", target=target, replicas={"min": 2, "max": 3})
    assert "LoadScaler a-twin" in second.wait_condition("Contested")["message"]
    assert web.count() == 1
    first.edit(mode="Recommend")
    second.wait(lambda: web.count() == 2, "its own count")


def test_whoever_replaces_our_count_is_named_and_not_fought(space):
    web = Web(space, "synced")
    scaler = Scaler(space, "synced", replicas={"min": 2, "max": 3})
    scaler.wait(scaler.steps, "a step to the minimum")
    web.set_count(1, manager="argocd-controller")
    contest = scaler.wait_condition("Contested", reason="CountChanged")
    assert "argocd-controller" in contest["message"]
    assert (web.count(), scaler.status()["recommendedReplicas"]) == (1, 2)
    scaler.edit(replicas={"max": 4})
    scaler.wait(lambda: web.count() == 2, "its own count again")
