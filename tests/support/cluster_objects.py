"""Objects as the API server gives them, and the view that node power makes of them."""

from kubepace.api.units import format_time
from kubepace.powerpool.cluster.nodes import OperatorLocation, read_node
from kubepace.powerpool.cluster.observer import ClusterObjects, assemble, read_daemon_set
from kubepace.scheduling.eviction import read_budget
from kubepace.scheduling.pods import read_pod

BORN = 1_800_000_000
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def metadata(name, **more):
    born = format_time(BORN)
    return {"name": name, "namespace": "team", "uid": name, "creationTimestamp": born} | more


def owned_by(kind, api_version="apps/v1", uid="owner"):
    owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": uid}
    return {"ownerReferences": [owner | {"controller": True}]}


def container(name="main", **requests):
    return {"name": name, "resources": {"requests": requests}}


def pod(name="pod", meta=None, status=None, **spec):
    """By default of a ReplicaSet, and running on `n1`."""
    spec = {"nodeName": "n1", "containers": [container()]} | spec
    return {
        "metadata": metadata(name, **owned_by("ReplicaSet") | (meta or {})),
        "spec": {key: value for key, value in spec.items() if value is not None},
        "status": {"phase": "Running", "startTime": format_time(BORN)} | (status or {}),
    }


def waiting(name="pod", meta=None, status=None, **spec):
    status = {"phase": "Pending", "conditions": [UNSCHEDULABLE]} | (status or {})
    return pod(name, meta, status, nodeName=None, **spec)


def node(name="n1", meta=None, allocatable=None, **spec):
    ready = {"type": "Ready", "status": "True"}
    status = {"allocatable": allocatable or {"cpu": "4"}, "conditions": [ready]}
    return {"metadata": {"name": name, "uid": name} | (meta or {}), "spec": spec, "status": status}


def view_of(*pods, nodes=None, daemon_sets=(), budgets=(), storage=None, home=None, age=0):
    seen = ClusterObjects(
        nodes=[read_node(each) for each in nodes or [node()]],
        pods=[read_pod(each) for each in pods],
        daemon_sets=[read_daemon_set(each) for each in daemon_sets],
        budgets=[read_budget(each) for each in budgets],
        storage=storage,
    )
    return assemble(seen, home or OperatorLocation(), BORN + age)
