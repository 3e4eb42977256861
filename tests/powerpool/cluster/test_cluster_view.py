"""Which pods are work, which wait for a node, and which nodes are protected."""

import pytest

from kubepace.api.units import format_time
from kubepace.powerpool.cluster.nodes import OperatorLocation
from kubepace.powerpool.policy.snapshot import OwnTaints
from kubepace.scheduling.fit import NodeCapacity, PodRole, Taint, node_allows
from kubepace.scheduling.pods import Storage, read_claim, read_volume
from tests.support.cluster_objects import (
    BORN,
    UNSCHEDULABLE,
    container,
    metadata,
    node,
    owned_by,
    pod,
    view_of,
    waiting,
)

MIRROR = {"annotations": {"kubernetes.io/config.mirror": "hash"}}
GOING = {"deletionTimestamp": format_time(BORN)}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.mark.parametrize(
    ("meta", "role"),
    [
        (owned_by("DaemonSet"), PodRole.DAEMON),
        (MIRROR, PodRole.MIRROR),
        (owned_by("DaemonSet", "apps.kruise.io/v1alpha1"), PodRole.WORK),
        ({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet"}]}, PodRole.WORK),
        ({"namespace": "kube-system"}, PodRole.WORK),
        (GOING, PodRole.WORK),
    ],
)
def test_roles(meta, role):
    assert view_of(pod(meta=meta)).pods["n1"][0].role is role


def test_a_pod_that_cannot_be_read_keeps_its_node_busy_and_wakes_none():
    odd = [container(cpu="1e999")]
    view = view_of(pod(meta=owned_by("DaemonSet"), containers=odd), waiting(containers=odd))
    [seen] = view.pods["n1"]
    assert (seen.role, view.pending) == (PodRole.WORK, ())
    assert "'1e999' is not a quantity" in seen.eviction_blocker


def test_pending_pods_come_by_priority_and_then_by_age():
    later = {"creationTimestamp": format_time(BORN + 1)}
    view = view_of(waiting("a", later), waiting("b"), waiting("c", later, priority=5))
    assert [each.name for each in view.pending] == ["team/c", "team/b", "team/a"]


@pytest.mark.parametrize(
    "parts",
    [
        {"status": {"conditions": []}},
        {"status": {"conditions": [UNSCHEDULABLE | {"reason": "SchedulerError"}]}},
        {"schedulingGates": [{"name": "queue"}]},
        {"meta": GOING},
        {"meta": owned_by("DaemonSet")},
        {"meta": MIRROR},
    ],
)
def test_other_unbound_pods_are_not_pending(parts):
    assert view_of(waiting(**parts)).pending == ()


def test_a_nominated_pod_counts_on_that_node():
    view = view_of(waiting(status={"nominatedNodeName": "n1"}))
    assert (view.pending, len(view.pods["n1"])) == ((), 1)


def storage(name="data", phase="Pending", **spec):
    claim = read_claim({"metadata": metadata(name), "spec": spec, "status": {"phase": phase}})
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    volume = read_volume({"metadata": {"name": "disk"}, "spec": affinity})
    return Storage({claim.name: claim}, {volume.name: volume})


@pytest.mark.parametrize(
    ("claim", "volumes"), [("data", DATA), ("pod-own", [{"name": "own", "ephemeral": {}}])]
)
def test_a_bound_volume_confines_its_pod(claim, volumes):
    bound = storage(claim, "Bound", volumeName="disk")
    [seen] = view_of(waiting(volumes=volumes), storage=bound).pending
    assert [
        node_allows(seen.requirements, "n", NodeCapacity({}, {"rack": rack})) for rack in "ab"
    ] == [
        True,
        False,
    ]


def test_only_a_claim_that_waits_for_its_pod_leaves_that_pod_pending():
    def is_pending(claims, message=""):
        status = {"conditions": [UNSCHEDULABLE | {"message": message}]}
        return bool(view_of(waiting(volumes=DATA, status=status), storage=claims).pending)

    immediate = "pod has unbound immediate PersistentVolumeClaims"
    assert is_pending(storage(storageClassName="local"))
    assert not is_pending(storage(storageClassName="nfs"), immediate)
    assert not is_pending(storage())
    assert not is_pending(storage("another", storageClassName="local"))
    assert is_pending(None)


def test_a_capacity_has_only_the_lasting_taints():
    keys = {
        "kubepace.io/power-off": "NoSchedule",
        "kubepace.io/idle": "PreferNoSchedule",
        "node.kubernetes.io/unreachable": "NoExecute",
        "node.cloudprovider.kubernetes.io/shutdown": "NoSchedule",
        "gpu": "NoSchedule",
    }
    taints = [{"key": key, "effect": effect} for key, effect in keys.items()]
    item = node(allocatable={"cpu": "3920m", "memory": "8Ki"}, taints=taints, unschedulable=True)
    seen = view_of(nodes=[item]).nodes["n1"]
    assert seen.capacity == NodeCapacity(
        {"cpu": 3920, "memory": 8192}, {}, (Taint("gpu", "", "NoSchedule"),)
    )
    assert (seen.own_taints, seen.is_cordoned, seen.protection) == (
        OwnTaints(True, True),
        True,
        None,
    )


MASTER = {"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}
KEPT = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        (node(meta={"labels": {"node-role.kubernetes.io/control-plane": ""}}), "ControlPlane"),
        (node(taints=[MASTER]), "ControlPlane"),
        (node(meta={"annotations": KEPT}), "ScaleDownDisabled"),
        (node(meta={"annotations": {"karpenter.sh/do-not-disrupt": "true"}}), "ScaleDownDisabled"),
        (node(allocatable={"cpu": "1e999"}), "Unreadable"),
    ],
)
def test_a_node_protects_itself(item, reason):
    assert view_of(nodes=[item]).nodes["n1"].protection.reason == reason


@pytest.mark.parametrize(
    ("item", "home", "reason"),
    [
        (pod("etcd-n1", MIRROR), None, "ControlPlane"),
        (pod("api", MIRROR | {"labels": {"component": "kube-apiserver"}}), None, "ControlPlane"),
        (pod("etcd-0"), None, None),
        (pod(), OperatorLocation(node="n1"), "OwnNode"),
        (pod(), OperatorLocation(pod="team/pod"), "OwnNode"),
        (pod(), OperatorLocation("n2", "other/pod"), None),
    ],
)
def test_what_runs_on_a_node_protects_it(item, home, reason):
    protection = view_of(item, home=home).nodes["n1"].protection
    assert (protection and protection.reason) == reason
