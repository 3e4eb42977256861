"""Finds and restores resized pods without the help of their DeadlineJob, which may be gone."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Phase, Size
from kubepace.api.names import NAME_LABEL, UID_LABEL, WRITTEN_CPU_ANNOTATION
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.pod_changes import (
    PodGoal,
    is_restored,
    next_pod_change,
    restore_obstacle,
    restored_message,
)
from kubepace.deadlinejob.targets.kubernetes.resize import apply_change, view_of
from kubepace.kube.client import DEADLINE_JOBS, PODS, KubeClient
from kubepace.kube.objects import controller_of

# Only a pod that can end is ever paced, which leaves out most of a cluster's pods.
_LIVE_BATCH_PODS = "spec.restartPolicy!=Always,status.phase!=Succeeded,status.phase!=Failed"


@dataclass(frozen=True, slots=True)
class ResizedPod:
    namespace: str
    name: str
    uid: str
    container: str | None = None
    original: Size | None = None
    """From a DeadlineJob's status, which outranks the annotation since no tenant can edit it."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """Where a restore stands after one step."""

    is_done: bool
    restored: str | None = None
    """What to say of a pod that is confirmed to be back."""
    obstacle: str | None = None


def resized_by(job: Json) -> Iterator[ResizedPod]:
    """The pods that a DeadlineJob has resized, as its status tells them."""
    spec, status = job["spec"], job.get("status", {})
    container = status.get("target", {}).get("container") or spec.get("container")
    for run in status.get("runs", ()):
        # A status from before `resized` was kept tells it only by these.
        was_resized = bool(status.get("resizes")) or "requestedAt" in run
        if "original" in run and run.get("resized", was_resized):
            pod = job["metadata"]["namespace"], run["name"], pod_uid_of(run["id"])
            yield ResizedPod(*pod, container, Size(**run["original"]))


async def recorded_pods(kube: KubeClient, namespace: str | None) -> AsyncIterator[Json]:
    """The pods that have not ended, and that carry a written size."""
    async for page in kube.pages(PODS.path(namespace), {"fieldSelector": _LIVE_BATCH_PODS}):
        for pod in page["items"]:
            if WRITTEN_CPU_ANNOTATION in pod["metadata"].get("annotations", ()):
                yield pod


def identity_of(pod: Json) -> ResizedPod:
    return ResizedPod(*(pod["metadata"][key] for key in ("namespace", "name", "uid")))


async def find_pod(kube: KubeClient, resized: ResizedPod) -> Json | None:
    pod = await kube.find(PODS.path(resized.namespace, resized.name))
    return pod if pod and pod["metadata"]["uid"] == resized.uid else None


async def is_steered(kube: KubeClient, pod: Json, selector: str | None = None) -> bool:
    """Whether an unfinished DeadlineJob answers for the pod, with any labels or with these."""
    meta, owner = pod["metadata"], controller_of(pod)
    labels = meta.get("labels", {})
    if UID_LABEL in labels:
        field = f"metadata.name={labels.get(NAME_LABEL, '')}"
    elif (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job"):
        field = f"spec.jobRef.name={owner['name']}"
    else:
        field = f"spec.podRef.name={meta['name']}"
    query = {"fieldSelector": field, "labelSelector": selector or ""}
    found = await kube.get(DEADLINE_JOBS.path(meta["namespace"]), query)
    return any(
        labels.get(UID_LABEL) in (None, job["metadata"]["uid"])
        and "deletionTimestamp" not in job["metadata"]
        and job.get("status", {}).get("phase") not in (Phase.SUCCEEDED, Phase.FAILED)
        for job in found["items"]
    )


async def restore_step(
    kube: KubeClient, pod: Json, resized: ResizedPod, ceiling: float | None
) -> Outcome:
    """Makes the next change of a restore. Call it again until the outcome says that it is done."""
    view = view_of(pod, resized.container, ceiling)
    is_known = resized.container in (None, view.container)
    # A pod with no readable record only loses its annotations.
    original = (resized.original if is_known else None) or view.recorded or view.requested
    goal, refusal = PodGoal(original, restore=True), None
    if change := next_pod_change(view, goal):
        _, refusal = await apply_change(kube, pod, view, goal, change)
    if view.has_ended or view.is_terminating:
        return Outcome(is_done=True)
    if is_restored(view, original):
        return Outcome(is_done=True, restored=restored_message(view, original))
    obstacle = refusal or restore_obstacle(view, original)
    return Outcome(is_done=False, obstacle=obstacle.message if obstacle else None)
