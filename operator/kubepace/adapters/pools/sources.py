"""What is watched for the sake of pools. Each object is read once, as it arrives."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from kubepace.adapters.kube.client import JOBS, PODS, REPORTS, Resource
from kubepace.adapters.kube.informers import Informers, Source
from kubepace.adapters.kube.objects import controller_of, name_of, namespace_of, pick, with_view
from kubepace.adapters.topics import Subscriber
from kubepace.api.bandwidthpool import BANDWIDTH_POOL, BandwidthPool
from kubepace.api.bandwidthreport import BandwidthReport
from kubepace.api.base import API_VERSION, Json
from kubepace.api.names import PHASE_DONE_ANNOTATION, PHASE_TOTAL_ANNOTATION, POOL_UID_LABEL
from kubepace.api.units import parse_time
from kubepace.policy.bandwidthpool.by_annotations import ANNOTATIONS
from kubepace.policy.bandwidthpool.membership import is_worker
from kubepace.policy.bandwidthpool.phases import Batch, Task
from kubepace.policy.bandwidthpool.snapshot import NodeReport, Pod

POOLS = Resource(API_VERSION, BANDWIDTH_POOL.plural)


@dataclass(frozen=True, slots=True)
class SeenPod:
    pod: Pod
    labels: dict[str, str]
    address: str | None
    """Set while it is a worker."""
    started_at: float
    has_succeeded: bool
    task: Task


class Watched:
    """One pool's view of the cluster."""

    def __init__(self, informers: Informers, subscriber: Subscriber, namespace: str) -> None:
        self._informers, self._subscriber, self._namespace = informers, subscriber, namespace

    async def pools(self) -> list[BandwidthPool]:
        scope = self._informers.widest(self._namespace)
        return await self._read(Source(POOLS, scope, "", _trim_pool, namespace_of), self._namespace)

    async def pods(self, selector: str) -> list[SeenPod]:
        source = Source(PODS, self._namespace, selector, _trim_pod, namespace_of, needs_all=True)
        return await self._read(source, self._namespace)

    async def job(self, uid: str) -> list[Batch]:
        return await self._read(Source(JOBS, self._namespace, "", _trim_job, _uid), uid)

    async def report(self, node: str) -> list[NodeReport]:
        return await self._read(Source(REPORTS, None, "", _trim_report, name_of), node)

    async def _read(self, source: Source, group: str) -> list[Any]:
        return await self._informers.views(self._subscriber, source, group)


def marked_by(pool_uid: str) -> str:
    return f"{POOL_UID_LABEL}={pool_uid}"


def read_pod(pod: Json) -> Pod:
    meta = pod["metadata"]
    return Pod(
        meta["name"],
        meta["uid"],
        meta["resourceVersion"],
        pod["spec"].get("nodeName", ""),
        pod["spec"].get("hostNetwork", False),
        meta.get("labels", {}).get(POOL_UID_LABEL),
        pick(meta.get("annotations", {}), *ANNOTATIONS),
    )


def _uid(item: Json) -> str:
    return str(item["metadata"]["uid"])


def _count(item: Json, annotation: str) -> int | None:
    text = item["metadata"].get("annotations", {}).get(annotation, "").strip()
    return int(text) if re.fullmatch("[0-9]{1,15}", text) else None


def _trim_pod(pod: Json) -> Json:
    meta, status, owner = pod["metadata"], pod["status"], controller_of(pod)
    task = Task(
        job_uid=owner["uid"] if owner.get("kind") == "Job" else None,
        total=_count(pod, PHASE_TOTAL_ANNOTATION),
        done=_count(pod, PHASE_DONE_ANNOTATION),
    )
    seen = SeenPod(
        read_pod(pod),
        meta.get("labels", {}),
        status["podIP"] if is_worker(pod) else None,
        _networked_at(status) or parse_time(meta["creationTimestamp"]),
        status.get("phase") == "Succeeded",
        task,
    )
    return with_view(pod, seen)


def _networked_at(status: Json) -> float | None:
    """Its address shows only after the first image is pulled, so a container's start is nearest."""
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = [state for each in containers for state in each.get("state", {}).values()]
    times = [state["startedAt"] for state in states if state.get("startedAt")]
    first = min(times, default=status.get("startTime"))
    return parse_time(first) if first else None


def _trim_job(job: Json) -> Json:
    batch = Batch(
        job["metadata"]["uid"],
        controller_of(job).get("name") or job["metadata"]["name"],
        job["spec"].get("completions"),
        job["status"].get("succeeded", 0),
        _count(job, PHASE_TOTAL_ANNOTATION),
    )
    return with_view(job, batch)


def _trim_pool(pool: Json) -> Json:
    try:
        return with_view(pool, BandwidthPool.model_validate(pool))
    except ValidationError:
        # It says so in its own status, and must not stop the others.
        return with_view(pool, None)


def _trim_report(report: Json) -> Json:
    try:
        status = BandwidthReport.model_validate(report).status
    except ValidationError:
        return with_view(report, None)
    return with_view(report, NodeReport(status.heartbeat_at, {pod.uid: pod for pod in status.pods}))
