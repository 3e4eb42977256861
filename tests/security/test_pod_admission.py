"""What the operator's account may change on a pod, on the real API server."""

import pytest

from kubepace.api.names import (
    EVICTION_MARKS,
    LIMITED_AT_ANNOTATION,
    OWN_MARKS_ANNOTATION,
    PLAN_GATE,
    POOL_UID_LABEL,
)
from kubepace.planner.policy.gate import Cause, hold_patch, release_patch
from tests.security.users import UserSpace, assert_answer, refusal, rendered
from tests.support.helm import NAMESPACE
from tests.support.manifests import pod_spec, sleeper
from tests.support.waiting import wait_for

COST = "controller.kubernetes.io/pod-deletion-cost"
SCALING = {"annotations": {COST: "-1", "kubepace.io/idlest": "web"}}
RATES = [
    key.format(direction)
    for direction in ("ingress", "egress")
    for key in (
        "kubernetes.io/{}-bandwidth",
        "qos.projectcalico.org/{}Bandwidth",
        "qos.projectcalico.org/{}Burst",
    )
]
POOLING = {
    "annotations": dict.fromkeys([*RATES, LIMITED_AT_ANNOTATION], "10M"),
    "labels": {POOL_UID_LABEL: "1"},
}
MARKS = EVICTION_MARKS | {OWN_MARKS_ANNOTATION: ",".join(EVICTION_MARKS)}
RECORD = {"kubepace.io/written-cpu": "400m/0m", "kubepace.io/resized-container": "main"}
RECORD["kubepace.io/written-memory"] = "1024"
RELEASES = {
    "kubepace-scales": {"scalers": {"enabled": True}},
    "kubepace-pools": {"scalableKinds": [], "pools": {"annotatePods": True}},
}
SCALES, POOLS = (f"system:serviceaccount:{NAMESPACE}:{name}" for name in RELEASES)
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "1"}
FIXED, FOREIGN = "the spec, the finalizers or the owners", "may not change team on a pod"
PREFERRED, APPEND = "preferredDuringSchedulingIgnoredDuringExecution", "may only append"
FAST = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["fast"]}]}
OWN_TERM, OTHER_GATE = {"weight": 5, "preference": FAST}, {"name": "example.com/other"}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [FAST]}}


class Guarded(UserSpace):
    plural = "pods"

    def patch_as(self, user, name, **body):
        return self.send(user, "PATCH", name, json=body, params={"dryRun": "All"})


@pytest.fixture(scope="module")
def guarded(cluster, api):
    space = Guarded(api)
    spec = pod_spec(sleeper(resources={"requests": {"cpu": "10m"}}), schedulerName="none")
    theirs = {"labels": {"team": "a"}, "annotations": {"team": "a", COST: "5"}}
    space.create("pods", "bare", spec=spec)
    space.create("pods", "marked", metadata={"name": "marked"} | theirs, spec=spec)
    for name, marks in {"ours": MARKS, "users": EVICTION_MARKS}.items():
        space.create("pods", name, metadata={"name": name, "annotations": marks}, spec=spec)
    space.create("pods", "gated", spec=spec | {"schedulingGates": [{"name": PLAN_GATE}]})
    choosy = {"schedulingGates": [OTHER_GATE, {"name": PLAN_GATE}]}
    choosy["affinity"] = {"nodeAffinity": {PREFERRED: [OWN_TERM]}}
    space.create("pods", "choosy", spec=spec | choosy)
    text = "".join(
        rendered(release, "admission-pods", namespaces=[space.name], **values)
        for release, values in RELEASES.items()
    )
    inside = ("--namespace", space.name, "create")
    cluster.kubectl(*inside, "role", "patch", "--verb=patch", "--resource=pods,pods/resize")
    users = [f"--user={each}" for each in (SCALES, POOLS, "somebody")]
    cluster.kubectl(*inside, "rolebinding", "patch", "--role=patch", *users)
    cluster.kubectl("apply", "--server-side", "-f", "-", input=text)

    def held(user):
        return FOREIGN in refusal(space.patch_as(user, "bare", metadata={"labels": {"team": "b"}}))

    try:
        wait_for(lambda: held(SCALES) and held(POOLS), "the policies")
        yield space
    finally:
        cluster.kubectl("delete", "-f", "-", input=text)
        space.remove()


@pytest.mark.parametrize("pod", ["bare", "marked"])
@pytest.mark.parametrize(
    ("user", "metadata", "cause"),
    [
        (SCALES, SCALING, None),
        (SCALES, {"annotations": {COST: None}}, None),
        (SCALES, {"annotations": RECORD | MARKS}, None),
        (POOLS, {"annotations": RECORD | MARKS}, None),
        (SCALES, {"annotations": {"kubepace.io/deadline": "1h"}}, "kubepace.io/deadline"),
        (SCALES, POOLING, "pools.annotatePods"),
        (POOLS, POOLING, None),
        (POOLS, SCALING, "scalableKinds"),
        (SCALES, {"annotations": {"team": "b"}}, FOREIGN),
        (POOLS, {"labels": {"team": "b"}}, FOREIGN),
        (SCALES, {"finalizers": ["example.com/hold"]}, FIXED),
        (SCALES, {"ownerReferences": [OWNER]}, FIXED),
        ("somebody", {"labels": {"team": "b"}}, None),
    ],
)
def test_it_writes_only_the_marks_that_the_values_call_for(guarded, pod, user, metadata, cause):
    assert_answer(guarded.patch_as(user, pod, metadata=metadata), cause)


@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_it_removes_nobody_elses(guarded, field):
    assert_answer(guarded.patch_as(SCALES, "marked", metadata={field: None}), FOREIGN)


@pytest.mark.parametrize("mark", EVICTION_MARKS)
def test_it_removes_only_its_own_eviction_marks_and_never_invites_an_eviction(guarded, mark):
    def write(pod, value):
        return guarded.patch_as(SCALES, pod, metadata={"annotations": {mark: value}})

    opposite = {"true": "false", "false": "true"}[EVICTION_MARKS[mark]]
    assert_answer(write("ours", None), None)
    assert_answer(write("users", None), "where it has added it")
    for pod in ("bare", "ours", "users"):
        assert_answer(write(pod, opposite), "may only add")


def test_it_resizes_but_changes_no_image(guarded):
    [container] = guarded.find("pods", "bare")["spec"]["containers"]
    larger = {"containers": [container | {"resources": {"requests": {"cpu": "20m"}}}]}
    assert_answer(guarded.patch_as(SCALES, "bare/resize", spec=larger), None)
    other = {"containers": [container | {"image": "other"}]}
    assert_answer(guarded.patch_as(SCALES, "bare", spec=other), FIXED)


@pytest.mark.parametrize("name", ["gated", "choosy"])
def test_it_holds_steers_and_releases(guarded, name):
    pod = guarded.find("pods", name)
    for patch in (
        hold_patch(pod, 1e9, "It can wait"),
        release_patch(pod, 1e9, (), Cause.OVERDUE),
        release_patch(pod, 1e9, ["a", "b"]),
    ):
        del patch["metadata"]["resourceVersion"]
        assert_answer(guarded.patch_as(SCALES, name, **patch), None)


@pytest.mark.parametrize(
    ("gates", "spec", "cause"),
    [
        (None, {}, FIXED),
        ([{"name": PLAN_GATE}], {}, FIXED),
        ([OTHER_GATE], {"nodeSelector": {"disk": "fast"}}, FIXED),
        ([OTHER_GATE], {"activeDeadlineSeconds": 1}, FIXED),
        ([OTHER_GATE], {"affinity": {"nodeAffinity": REQUIRED}}, APPEND),
        ([OTHER_GATE], {"affinity": None}, APPEND),
        (
            [OTHER_GATE],
            {"affinity": {"nodeAffinity": {PREFERRED: [OWN_TERM | {"weight": 9}]}}},
            APPEND,
        ),
        ([OTHER_GATE], {"affinity": {"nodeAffinity": {PREFERRED: [OWN_TERM] * 2}}}, None),
        (
            [OTHER_GATE, {"name": PLAN_GATE}],
            {"affinity": {"nodeAffinity": {PREFERRED: [OWN_TERM] * 2}}},
            FIXED,
        ),
    ],
)
def test_it_lifts_no_other_gate_and_only_adds_preferences(guarded, gates, spec, cause):
    assert_answer(guarded.patch_as(SCALES, "choosy", spec=spec | {"schedulingGates": gates}), cause)
