"""A labelled Job, its WorkHistory, and what the Job controller and a kubelet would write."""

import hashlib
import random
import uuid

from benchmarks.scale.client import Json
from benchmarks.scale.layout import ADDRESS, HOUR, Node, Program, stamp
from kubepace.api.base import API_VERSION
from kubepace.api.names import GROUP, PACED_LABEL
from kubepace.api.workhistory import MAX_CURVE_POINTS, MAX_RECORDS

IMAGE = "registry.example/batch/report:1"
CPU_REQUEST, PEAK_MEMORY = 1.5, 700 * 2**20


def labelled_job(program: Program, name: str) -> Json:
    annotations = {
        f"{GROUP}/deadline": f"{program.deadline_minutes}m",
        f"{GROUP}/history-key": program.key,
    } | ({f"{GROUP}/progress": "log"} if program.reports_progress else {})
    container = {
        "name": "main",
        "image": IMAGE,
        "args": ["--report", program.key, "--output", f"s3://reports/{program.key}"],
        "env": [{"name": "LOG_LEVEL", "value": "info"}],
        "resources": {"requests": {"cpu": CPU_REQUEST, "memory": "1Gi"}},
    }
    template = {
        "metadata": {"labels": {"app.kubernetes.io/name": program.key}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    return {
        "metadata": {"name": name, "labels": {PACED_LABEL: "true"}, "annotations": annotations},
        "spec": {"template": template},
    }


def running_job_status(started_at: float) -> Json:
    return {"startTime": stamp(started_at), "active": 1, "ready": 1, "terminating": 0}


def bound_pod(job: Json, name: str, node: str) -> Json:
    meta, template = job["metadata"], job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
    return {
        "metadata": {
            "name": name,
            "labels": template["metadata"]["labels"],
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
            "finalizers": ["batch.kubernetes.io/job-tracking"],
        },
        "spec": template["spec"] | {"nodeName": node},
    }


def running_pod_status(pod: Json, started_at: float) -> Json:
    since, resources = stamp(started_at), pod["spec"]["containers"][0]["resources"]
    container = {
        "name": "main",
        "image": IMAGE,
        "imageID": f"{IMAGE}@sha256:{_digest(IMAGE)}",
        "containerID": f"containerd://{_digest(pod['metadata']['name'])}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
        "resources": resources,
        "allocatedResources": resources["requests"],
    }
    types = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
    return {
        "phase": "Running",
        "observedGeneration": 1,
        "startTime": since,
        "hostIP": ADDRESS,
        "conditions": [{"type": t, "status": "True", "lastTransitionTime": since} for t in types],
        "containerStatuses": [container],
    }


def work_history(program: Program, now: float) -> Json:
    records = [_record(program, now - day * 24 * HOUR) for day in range(1, MAX_RECORDS + 1)]
    return {
        "apiVersion": API_VERSION,
        "kind": "WorkHistory",
        "metadata": {"name": program.key},
        "spec": {"key": program.key},
        "status": {"count": len(records), "records": records},
    }


def _record(program: Program, finished_at: float) -> Json:
    seconds, cores = program.seconds * random.gauss(1, 0.03), round(program.cores, 3)
    steps = range(1, MAX_CURVE_POINTS) if program.reports_progress else ()
    started_at, written = finished_at - seconds, round(CPU_REQUEST * seconds / HOUR, 8)
    unpaced = {"at": stamp(finished_at), "cpu": CPU_REQUEST, "meanCores": cores, "mostCores": cores}
    gain = {"held": round(0.8 * written, 8), "asWritten": written}
    return {
        "job": f"{program.key}-{int(started_at // 60)}-{uuid.uuid4().hex[:8]}",
        "uid": str(uuid.uuid4()),
        "finishedAt": stamp(finished_at),
        "cpuSeconds": round(seconds * cores, 3),
        "mostCores": round(cores * 1.04, 3),
        "hadSpareCores": True,
        "startSeconds": round(random.uniform(1, 5), 1),
        "curve": [[step / MAX_CURVE_POINTS] * 2 for step in steps],
        "wallSeconds": round(seconds, 1),
        "waitSeconds": round(random.uniform(5, 30), 1),
        "waits": [[0.001, 0.8], [0.999, 0.2]],
        "peakMemory": int(PEAK_MEMORY * random.gauss(1, 0.03)),
        "unpacedRun": unpaced,
        "outcome": "OnTime",
        "report": {
            "workload": f"job/{program.key}",
            "startedAt": stamp(started_at),
            "deadlineAt": stamp(started_at + 60 * program.deadline_minutes),
            "gain": {"summary": "20% less CPU, same memory", "coreHours": gain},
        },
    }


def ready_node(node: Node, since: float) -> Json:
    size = {"cpu": str(node.cores), "memory": f"{4 * node.cores}Gi", "pods": "110"}
    truths = dict.fromkeys(("MemoryPressure", "DiskPressure", "PIDPressure"), "False")
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), stamp(since))
    images = (f"registry.example/batch/image{number}" for number in range(20))
    labels = {"kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": node.name,
            "uid": str(uuid.uuid4()),
            "creationTimestamp": stamp(since),
            "labels": labels | {"topology.kubernetes.io/zone": f"zone{node.copy % 3}"},
        },
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [
                {"type": kind, "status": truth} | times
                for kind, truth in (truths | {"Ready": "True"}).items()
            ],
            "addresses": [{"type": "InternalIP", "address": ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": node.port}},
            "images": [
                {"names": [f"{image}@sha256:{_digest(image)}", f"{image}:1"], "sizeBytes": 2**27}
                for image in images
            ],
        },
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
