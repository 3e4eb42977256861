"""A nightly batch job, and what the Job controller and a kubelet would make of it."""

import random
import time

from benchmarks.scale.client import Json
from benchmarks.scale.container import stamp

DEADLINE_MINUTES = (120, 360)
MEAN_CORES = 0.5
LARGEST_ESTIMATE = DEADLINE_MINUTES[1] * 60 * MEAN_CORES
IMAGE = "registry.example/batch/report:1"


def deadline_job(name: str, *, suspend: bool = False) -> Json:
    minutes = random.Random(name).randint(*DEADLINE_MINUTES)
    container = {"name": "main", "image": IMAGE, "resources": {"requests": {"memory": "256Mi"}}}
    return {
        "apiVersion": "kubepace.io/v1alpha1",
        "kind": "DeadlineJob",
        "metadata": {"name": name},
        "spec": {
            "suspend": suspend,
            "deadline": f"{minutes}m",
            "cpu": {"max": "2"},
            "work": {"cpuSeconds": minutes * 60 * MEAN_CORES},
            "job": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
        },
    }


def bound_pod(job: Json, node: str) -> Json:
    meta, template = job["metadata"], job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
    return {
        "metadata": {
            "name": f"{meta['name']}-0",
            "labels": template["metadata"]["labels"],
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": template["spec"] | {"nodeName": node},
    }


def pod_status(pod: Json, *, finished: bool) -> Json:
    now, resources = stamp(time.time()), pod["spec"]["containers"][0]["resources"]
    ended = {"terminated": {"exitCode": 0, "startedAt": now, "finishedAt": now}}
    container = {
        "name": "main",
        "image": IMAGE,
        "imageID": IMAGE,
        "ready": not finished,
        "restartCount": 0,
        "state": ended if finished else {"running": {"startedAt": now}},
        "resources": resources,
        "allocatedResources": resources["requests"],
    }
    return {
        "phase": "Succeeded" if finished else "Running",
        "observedGeneration": 1,
        "startTime": now,
        "conditions": _conditions(now, "PodScheduled", "Initialized", "ContainersReady", "Ready"),
        "containerStatuses": [container],
    }


def complete_job_status() -> Json:
    now = stamp(time.time())
    conditions = _conditions(now, "SuccessCriteriaMet", "Complete")
    return {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}


def _conditions(at: str, *types: str) -> list[Json]:
    return [{"type": each, "status": "True", "lastTransitionTime": at} for each in types]
