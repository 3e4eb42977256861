"""Reads a pod's size, record and eviction marks, and writes the changes decided for them."""

import math

from kubepace.adapters.jobs.sizes import size_of, written_size
from kubepace.adapters.kube.client import PODS, STRATEGIC_PATCH, ApiError, Kube
from kubepace.adapters.kube.informers import DELETED
from kubepace.adapters.kube.objects import condition
from kubepace.api.base import Json
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu
from kubepace.policy.deadlinejob.pod_changes import PodChange, PodGoal, PodView, not_back
from kubepace.policy.deadlinejob.restoring import CANNOT_ANNOTATE, RESTORE_REFUSED
from kubepace.policy.deadlinejob.workload import Cause


def view_of(pod: Json, paced: str | None, ceiling: float | None) -> PodView:
    """The view of the container that the pod's record names, or else of the paced one."""
    meta, spec = pod["metadata"], pod["spec"]
    annotations = meta.get("annotations") or {}
    containers = {each["name"]: each for each in spec["containers"]}
    named = annotations.get(RESIZED_CONTAINER_ANNOTATION)
    name = next(each for each in (named, paced, *containers) if each and each in containers)
    statuses = pod["status"].get("containerStatuses") or ()
    status: Json = next((each for each in statuses if each["name"] == name), {})
    state, is_terminating = status.get("state") or {}, "deletionTimestamp" in meta
    is_over = DELETED in pod or pod["status"].get("phase") in ("Succeeded", "Failed")
    if (ended := state.get("terminated")) is not None:
        is_final = is_terminating or spec.get("restartPolicy") == "Never"
        is_over = is_over or is_final or ended.get("exitCode") == 0
    return PodView(
        name=meta["name"],
        container=name,
        requested=size_of(containers[name]),
        held=size_of(status if "running" in state and "resources" in status else containers[name]),
        annotations=annotations,
        recorded=written_size(annotations) if named == name else None,
        ceiling=ceiling or math.inf,
        is_terminating=is_terminating,
        has_ended=is_over,
        pending=_pending(pod),
    )


async def apply_change(
    kube: Kube, pod: Json, view: PodView, goal: PodGoal, change: PodChange
) -> tuple[Json, Finding | None]:
    """Returns the pod as it is afterwards, and any refusal. Neither part waits for the other."""
    meta, refusal = pod["metadata"], None
    path = PODS.path(meta["namespace"], meta["name"])
    if change.annotations:
        # The version keeps a mark that the user has just set from being overwritten.
        patch = {"resourceVersion": meta["resourceVersion"], "annotations": change.annotations}
        try:
            pod = await kube.patch(path, {"metadata": patch})
        except ApiError as error:
            if not error.is_refusal:
                raise
            advice = "The operator needs the right to patch pods; upgrade its role and its policy"
            refusal = Finding(CANNOT_ANNOTATE, f"Cannot annotate the pod: {error}. {advice}")
    if size := change.size:
        sides = {"requests": size.cpu, "limits": size.limit}
        resources = {side: {"cpu": format_cpu(cpu)} for side, cpu in sides.items() if cpu}
        try:
            pod = await resize_container(kube, pod, view.container, resources)
        except ApiError as error:
            if not error.is_refusal:
                raise
            refusal = Finding(RESTORE_REFUSED, not_back(view, goal.written, str(error)))
    return pod, refusal


async def resize_container(kube: Kube, pod: Json, container: str, resources: Json) -> Json:
    meta, change = pod["metadata"], {"name": container, "resources": resources}
    patch = {"metadata": {"uid": meta["uid"]}, "spec": {"containers": [change]}}
    path = PODS.path(meta["namespace"], meta["name"], "resize")
    return await kube.patch(path, patch, STRATEGIC_PATCH)


def _pending(pod: Json) -> Finding | None:
    generation = pod["metadata"].get("generation", 0)
    pending, applying = condition(pod, "PodResizePending"), condition(pod, "PodResizeInProgress")
    if pending and pending.get("observedGeneration", generation) >= generation:
        if pending.get("reason") == "Deferred":
            return Finding(Cause.NODE_FULL, "its node is full, and grants it once there is room")
        return Finding(Cause.RESIZE_REFUSED, pending.get("message", ""))
    if applying.get("reason") == "Error":
        return Finding(Cause.RESIZE_REFUSED, applying.get("message", ""))
    return None
