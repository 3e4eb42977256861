"""Which pods may not be evicted, and the budgets of those that may."""

import pytest

from kubepace.powerpool.cluster.nodes import OperatorLocation
from kubepace.scheduling.pods import Storage
from tests.support.cluster_objects import REQUIRED, metadata, owned_by, pod, view_of

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
KARPENTER = "karpenter.sh/do-not-disrupt"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]
IN_ZONE = {"topologyKey": "zone", "labelSelector": {}}
SYSTEM = {"namespace": "kube-system"}


def blocker(item, **more):
    return view_of(item, **more).pods["n1"][0].eviction_blocker


def annotated(annotations, **spec):
    return pod(meta={"annotations": annotations}, **spec)


def budget(name, selector, allowed=1, observed=2, namespace="team"):
    return {
        "metadata": metadata(name, generation=2, namespace=namespace),
        "spec": {} if selector is None else {"selector": selector},
        "status": {"disruptionsAllowed": allowed, "observedGeneration": observed},
    }


@pytest.mark.parametrize(
    ("parts", "cause", "can_be_waived"),
    [
        ({"meta": {"ownerReferences": []}}, "no controller", True),
        ({"meta": owned_by("Workflow", "example.com/v1")}, "its Workflow", True),
        ({"meta": SYSTEM}, "kube-system", True),
        ({"volumes": SCRATCH}, "scratch is local storage", True),
        ({"volumes": [{"name": "logs", "hostPath": {"path": "/x"}}]}, "logs is local", True),
        ({"affinity": {"podAffinity": {REQUIRED: [IN_ZONE]}}}, "pod affinity", False),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [IN_ZONE]}}}, "anti-affinity", False),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}, "spread", False),
        ({"resourceClaims": [{"name": "gpu"}]}, "resource claims", False),
    ],
)
def test_what_blocks_a_pod_and_what_safe_to_evict_waives(parts, cause, can_be_waived):
    item = pod(**parts)
    assert cause in blocker(item)
    item["metadata"]["annotations"] = {SAFE: "true"}
    assert (blocker(item) is None) == can_be_waived


@pytest.mark.parametrize(
    "item",
    [
        pod(),
        pod(meta=owned_by("Job", "batch/v1")),
        pod(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]),
        annotated({f"{SAFE}-local-volumes": "cache, scratch"}, volumes=SCRATCH),
        annotated({KARPENTER: "false"}),
    ],
)
def test_an_ordinary_pod_may_go(item):
    assert blocker(item) is None


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (SAFE, "false"),
        (KARPENTER, "true"),
        (KARPENTER, "yes"),
        ("karpenter.sh/do-not-evict", "true"),
    ],
)
def test_an_annotation_blocks_for_good(key, value):
    assert key in blocker(annotated({SAFE: "true"} | {key: value}), age=10**7)


def test_a_duration_blocks_from_the_start_of_the_pod():
    item = annotated({KARPENTER: "1h30m"})
    assert blocker(item, age=5399)
    assert blocker(item, age=5400) is None
    assert "local storage" in blocker(annotated({KARPENTER: "1m"}, volumes=SCRATCH), age=60)


def test_a_system_pod_is_freed_by_a_budget_or_by_an_hour():
    assert blocker(pod(meta=SYSTEM), budgets=[budget("dns", {}, **SYSTEM)]) is None
    assert blocker(pod(meta=SYSTEM), age=3600) is None


def test_the_operators_own_pod_is_not_evicted():
    assert "own pod" in blocker(annotated({SAFE: "true"}), home=OperatorLocation(pod="team/pod"))


def test_a_pod_whose_volume_is_not_known_is_not_evicted():
    item = pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert "team/data is not known" in blocker(item, storage=Storage({}, {}))


def test_budgets_cover_the_pods_that_they_select_and_a_stale_one_allows_nothing():
    tests = [{"key": "app", "operator": "NotIn", "values": ["web"]}]
    budgets = [
        budget("web", {"matchLabels": {"app": "web"}}, allowed=3),
        budget("rest", {"matchExpressions": tests}, observed=1),
        budget("none", None),
        budget("all", {}, namespace="other"),
    ]
    view = view_of(pod(meta={"labels": {"app": "web"}}), pod("plain"), budgets=budgets)
    assert [each.budgets for each in view.pods["n1"]] == [("team/web",), ("team/rest",)]
    assert (view.budgets["team/web"], view.budgets["team/rest"]) == (3, 0)


def test_a_budget_that_cannot_be_read_holds_its_whole_namespace():
    view = view_of(pod(), budgets=[budget("odd", {"matchExpressions": [{}]})])
    assert (view.pods["n1"][0].budgets, view.budgets) == (("team/odd",), {"team/odd": 0})


def test_two_budgets_block_a_pod():
    assert "several" in blocker(pod(), budgets=[budget("a", {}), budget("b", {})])
