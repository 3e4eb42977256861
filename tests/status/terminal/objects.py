"""Resources of every kind. No operator runs, so their statuses are written by hand."""

import time

from kubepace.api.crds import KINDS
from kubepace.api.units import format_time
from tests.support.manifests import deadline_job

KIND = {kind.name: kind for kind in KINDS}
LABEL = "test.kubepace.io/scene"
HOSTILE = "[bold red]x[/] \x1b[2J\x1b]0;title\x07 \u202e café"


def holds(kind, truth, reason, message=""):
    return {
        "type": kind,
        "status": truth,
        "reason": reason,
        "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


def resource(kind, name, spec=None, **status):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": kind, "metadata": {"name": name}}
    seen = {"observedGeneration": 1} if KIND[kind].has_status_subresource else {}
    return head | ({} if spec is None else {"spec": spec}) | {"status": seen | status}


def job(name, now, spec=None, **status):
    running = {
        "phase": "Running",
        "cpu": "1",
        "progress": 0.6,
        "progressSummary": "60%",
        "startedAt": format_time(now - 1800),
        "deadlineAt": format_time(now + 1800),
        "predictedFinish": format_time(now + 1500),
        "cpuSecondsHeld": 1350,
        "cpuSecondsUsed": 1290,
        "timeline": [[now - 1800, 0.5, 0], [now - 900, 1, 0.25]],
        "runs": [{"id": "a", "name": f"{name}-x7k2p", "cpu": "1"}],
        "conditions": [holds("Ready", "True", "Pacing", "It holds 1 CPU")],
    }
    written = deadline_job(name, cpu={"max": "2"}, **(spec or {}))["spec"]
    return resource("DeadlineJob", name, written, **running | status)


def job_at_risk(name, now, spec=None, **status):
    why = "At cpu.max it needs 39m more, and has 30m"
    risky = {
        "cpu": "2",
        "progress": 0.31,
        "progressSummary": "31%",
        "progressLine": HOSTILE,
        "predictedFinish": format_time(now + 2340),
        "timeline": [[now - 1800, 0.5, 0], [now - 1200, 1.2, 0.1], [now - 600, 2, 0.2]],
        "conditions": [holds("AtRisk", "True", "NeedsMoreCpu", why)],
        "advice": {
            "message": "Raise cpu.max to 2.6, or move the deadline to 06:25",
            "cpuMax": "2600m",
            "deadline": format_time(now + 2400),
        },
        "decisions": [
            {"at": format_time(now - 1200), "reason": "Behind", "message": "500m to 1200m"},
            {"at": format_time(now - 600), "reason": "AtMaximum", "message": HOSTILE},
        ],
    }
    return job(name, now, spec, **risky | status)


def job_on(node, name, now, since=-1800, **status):
    return job(name, now, nodes=[{"name": node, "since": format_time(now + since)}], **status)


def held_job(name, now, start=900, why="No node has room"):
    hold = {"reason": "Held", "message": why, "latestStart": format_time(now + start), "pods": 1}
    held = {"phase": "Pending", "hold": hold, "conditions": [holds("Ready", "True", "Held", why)]}
    body = job(name, now, {"start": "Planned"}, runs=[{"id": "a", "name": "pod"}], **held)
    for field in ("cpu", "progress", "progressSummary", "timeline"):
        del body["status"][field]
    return body


def policy(name="scene-batch", mode="Recommend", **status):
    skip = {"reason": "Hook", "count": 2, "message": "It is a hook", "example": "shop/job/migrate"}
    counts = {"matched": 300, "paced": 298, "skipped": 2, "skips": [skip]}
    spec = {"mode": mode, "defaults": {"deadline": "06:00"}}
    ready = [holds("Ready", "True", "Selecting")]
    return resource("PacingPolicy", name, spec, **{"conditions": ready} | counts | status)


def every_kind(now):
    def ago(seconds):
        return format_time(now - seconds)

    ready = [holds("Ready", "True", "Steady")]
    yield job("backup", now)
    yield job_at_risk("encode", now)
    met = [holds("DeadlineMet", "True", "Met", "Done with 5m to spare")]
    yield job("archive", now, phase="Succeeded", finishedAt=ago(60), conditions=met, runs=[])
    record = {"job": "archive", "uid": "u", "finishedAt": ago(60), "cpuSeconds": 1290.5}
    yield resource("WorkHistory", "nightly", {"key": "nightly"}, count=1, records=[record])
    steps = [{"name": "load", "seconds": 600, "pods": 4, "tails": [90], "usualTail": 90}]
    yield resource("WorkflowHistory", "etl", {"workflow": "etl"}, learntFrom=2, steps=steps)
    yield policy()
    pool = {
        "tiers": [{"rate": "10M", "price": 1}, {"rate": "50M", "price": 4}],
        "groups": [{"name": "servers", "selector": {"matchLabels": {"app": "web"}}}],
    }
    group = {"name": "servers", "rate": "50M", "load": "31234567", "workers": 3, "confirmed": 2}
    bill = {"cost": "12", "topTierCost": "40", "summary": "servers=50M"}
    yield resource("BandwidthPool", "web", pool, groups=[group], conditions=ready, **bill)
    pod = {"uid": "u", "namespace": "n", "name": "web-1", "poolUid": "p", "group": "servers"}
    pods = [pod | {"rate": "50M"}]
    yield resource("BandwidthReport", "scene-b", heartbeatAt=ago(5), shaped=1, pods=pods)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}
    scaler = {"target": target, "replicas": {"max": 5}}
    load = {"target": "Deployment/shop", "replicas": 3, "readyReplicas": 0, "cpuPercent": 61}
    yield resource("LoadScaler", "shop", scaler, conditions=ready, **load)
    rack = {"nodes": [{"name": "scene-a", "command": {"connection": "pdu"}}]}
    counts = {"machines": 1, "states": {"offError": 1}, "hoursOff": 30, "kwhSaved": 3.4}
    yield resource("PowerPool", "scene-rack", rack, conditions=ready, **counts)
    yield resource(
        "PowerNode",
        "scene-a",
        {},
        pool="scene-rack",
        state="OffError",
        since=ago(300),
        history=[{"state": "Off", "since": ago(4200)}, {"state": "PoweringOn", "since": ago(600)}],
        remembered={"allocatable": {"cpu": 8000, "memory": 2**34}},
        conditions=[holds("Ready", "False", "WouldNotStart", "It did not come up in 5m")],
    )
    booking = {"pool": "scene-rack", "count": 4, "resources": {"cpu": "2"}}
    booked = [{"node": "scene-a", "tasks": 4}]
    yield resource("CapacityRequest", "render", booking, phase="Attended", bookings=booked)


def as_stored(body):
    """With what the API server would have added."""
    added = {"namespace": "batch", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return body | {"metadata": added | body["metadata"]}


def store(space, body):
    kind, name = KIND[body["kind"]], body["metadata"]["name"]
    namespace = space.name if kind.is_namespaced else None
    body["metadata"]["labels"] = body["metadata"].get("labels", {}) | {LABEL: space.name}
    made = space.api.call("POST", kind.plural, namespace, json=body)
    if kind.has_status_subresource:
        made["status"] = body["status"]
        space.api.call("PUT", kind.plural, namespace, f"{name}/status", json=made)


def lease(renewed_at, holder="one", name="kubepace-scene"):
    spec = {"renewTime": format_time(renewed_at).replace("Z", ".000000Z"), "holderIdentity": holder}
    return {"metadata": {"name": name}, "spec": spec}


def pose_as_operator(space):
    """Without it, the Leases of other tests would make these statuses look stale."""
    space.api.call("POST", "leases", space.name, json=lease(time.time() + 3600))


def clear(space):
    space.api.call("DELETE", "leases", space.name)
    for kind in KINDS:
        namespace = space.name if kind.is_namespaced else None
        ours = {"labelSelector": f"{LABEL}={space.name}"}
        space.api.call("DELETE", kind.plural, namespace, params=ours)
    space.remove()
