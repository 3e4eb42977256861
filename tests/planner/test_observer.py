"""What the planner reads from nodes, pods and quotas."""

import pytest

from kubepace.api.names import IDLE_TAINT, PLAN_GATE, POWER_OFF_TAINT
from kubepace.planner.observer import is_short, pod_snapshot, read_node
from kubepace.planner.policy.model import Stage
from kubepace.scheduling.pods import read_pod
from tests.support.cluster_objects import REQUIRED, pod

GATE = {"name": PLAN_GATE}
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}


def node(ready="True", metadata=None, **spec):
    status = {"allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": ready}]}
    return read_node({"metadata": {"name": "n"} | (metadata or {}), "spec": spec, "status": status})


def tainted(key):
    return node(taints=[{"key": key, "effect": "PreferNoSchedule"}])


def gated(labels=None, **spec):
    item = pod()
    item["metadata"]["labels"] = labels or {}
    item["spec"] = {"containers": item["spec"]["containers"], "schedulingGates": [GATE]} | spec
    return pod_snapshot(read_pod(item), None)


@pytest.mark.parametrize(
    "closed",
    [
        node(ready="Unknown"),
        node(unschedulable=True),
        node(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        tainted(POWER_OFF_TAINT),
        tainted("ToBeDeletedByClusterAutoscaler"),
        tainted("DeletionCandidateOfClusterAutoscaler"),
        tainted("karpenter.sh/disrupted"),
        tainted("karpenter.sh/disruption"),
        tainted("node.cluster.x-k8s.io/outdated-revision"),
        tainted("node.kubernetes.io/memory-pressure"),
    ],
)
def test_a_node_that_is_cordoned_draining_or_due_for_replacement_is_not_open(closed):
    assert not closed.is_open


def test_an_idle_or_protected_node_is_open():
    idle = tainted(IDLE_TAINT)
    assert (idle.is_open, idle.has_idle_taint, idle.stays_on) == (True, True, False)
    kept = node(metadata={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    assert (kept.is_open, kept.stays_on) == (True, True)


@pytest.mark.parametrize(
    "unknown",
    [
        {"schedulerName": "volcano"},
        {"schedulingGroup": {"podGroupName": "gang"}},
        {"schedulingGates": [GATE, {"name": "example.com/other"}]},
        {"labels": {"kueue.x-k8s.io/queue-name": "q"}},
        {"resourceClaims": [{"name": "gpu"}]},
        {"affinity": {"podAffinity": {REQUIRED: [WEB]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [WEB]}}},
        {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "unread"}}]},
    ],
)
def test_what_the_planner_cannot_model_is_left_to_the_scheduler(unknown):
    assert gated(**unknown).preferences.is_unknown


def test_preferences_are_read_heaviest_first_and_spreads_with_their_label_keys():
    def term(weight, key):
        return {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]},
        }

    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [term(1, "a"), term(9, "b")]}
    spread = WEB | {"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["run"]}
    seen = gated(
        {"run": "7"}, affinity={"nodeAffinity": preferred}, topologySpreadConstraints=[spread]
    )

    assert (seen.stage, seen.preferences.is_unknown) == (Stage.GATED, False)
    assert [test.key for [test] in seen.preferences.preferred] == ["b", "a"]
    [read] = seen.preferences.spreads
    assert ([test.key for test in read.selector], read.max_skew) == (["app", "run"], 2)


@pytest.mark.parametrize(
    ("hard", "used", "expected"),
    [
        ({"requests.cpu": "10"}, {"requests.cpu": "7900m"}, False),
        ({"requests.cpu": "10"}, {"requests.cpu": "8"}, True),
        ({"limits.memory": "10Gi"}, {"limits.memory": "9Gi"}, True),
        ({"pods": "5"}, {"pods": "4"}, True),
        ({"pods": "5"}, {}, True),
        ({"requests.cpu": "3"}, {"requests.cpu": "2"}, True),
        ({"requests.nvidia.com/gpu": "0"}, {"requests.nvidia.com/gpu": "0"}, False),
        (
            {"secrets": "5", "requests.storage": "1"},
            {"secrets": "5", "requests.storage": "1"},
            False,
        ),
    ],
)
def test_a_quota_is_short_if_pods_have_nearly_used_it_or_that_is_unknown(hard, used, expected):
    quota = {"spec": {"hard": hard}, "status": {"used": used}}
    assert is_short(quota, {"cpu": 2000, "pods": 1}) == expected
