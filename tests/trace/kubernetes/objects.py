"""Pods, Jobs and nodes in the shapes that the API server sends. Times are seconds after T0."""

import json

from kubepace.api.units import format_time
from kubepace.cli.trace import trace_kubernetes

T0 = 1_750_000_000


def at(offset):
    return format_time(T0 + offset)


def meta(name, version=1, **more):
    basics = {"name": name, "namespace": "batch", "uid": f"uid-{name}", "creationTimestamp": at(0)}
    return basics | {"resourceVersion": str(version)} | more


def owned_by(kind, name):
    owner = {"kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}
    return {"ownerReferences": [owner]}


def container(name="main", cpu="500m", limit=None, **more):
    limits = {"limits": {"cpu": limit}} if limit else {}
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}} | limits} | more


def state(start, end=None):
    if end is None:
        return {"running": {"startedAt": at(start)}}
    return {"terminated": {"startedAt": at(start), "finishedAt": at(end), "exitCode": 0}}


def pod(name="one", start=10, end=None, *, cpu="500m", limit=None, spec=(), status=(), **more):
    main = container(cpu=cpu, limit=limit)
    told = {"name": "main", "state": state(start, end), "resources": main["resources"]}
    phase = "Running" if end is None else "Succeeded"
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": meta(name, **more),
        "spec": {"containers": [main], "restartPolicy": "Never", "nodeName": "n1"} | dict(spec),
        "status": {"phase": phase, "containerStatuses": [told]} | dict(status),
    }


def job(name="nightly", parallelism=1, **status):
    done = {"startTime": at(1), "completionTime": at(61), "succeeded": 1}
    done["conditions"] = [{"type": "Complete", "status": "True"}]
    main = {"name": "main", "resources": {"limits": {"cpu": "2", "memory": "64Mi"}}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": meta(name),
        "spec": {"parallelism": parallelism, "template": {"spec": {"containers": [main]}}},
        "status": done | status,
    }


def node(name="n1", ready="True", since=0, **more):
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": at(since)}
    status = {"allocatable": {"cpu": "3920m", "memory": "2097152Ki"}, "conditions": [condition]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": meta(name, **more), "status": status}


def listing(*items, version=1):
    head = {"apiVersion": "v1", "items": list(items), "kind": "List"}
    return head | {"metadata": {"resourceVersion": str(version)}}


def traced(folder, *files, **options):
    unset = {"kubeconfig": None, "context": None, "namespaces": [], "selector": None}
    output = folder / "trace.json"
    trace_kubernetes([*map(str, files)], str(output), **(unset | {"duration": None} | options))
    return json.loads(output.read_text())
