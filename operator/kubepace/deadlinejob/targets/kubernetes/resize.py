"""MERGED: Reads a pod's size, record and eviction marks, and writes the changes decided for them.

Reads the cause, and the size that would fit, from the words of a refusal.

Kubernetes gives these figures only as text. Where its wording changes they are simply not found,
and what fits is searched for by halving instead.
"""

import math
import re

from kubepace.api.base import Json
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores
from kubepace.deadlinejob.policy.pod_changes import (
    PodChange,
    PodGoal,
    PodView,
    not_restored_message,
)
from kubepace.deadlinejob.policy.restore import CANNOT_ANNOTATE, RESTORE_REFUSED
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason
from kubepace.deadlinejob.targets.kubernetes.containers import size_of, written_size
from kubepace.kube.client import PODS, STRATEGIC_PATCH, ApiError, KubeClient
from kubepace.kube.informer import DELETED
from kubepace.kube.objects import condition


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
        allocated=size_of(
            status if "running" in state and "resources" in status else containers[name]
        ),
        annotations=annotations,
        recorded=written_size(annotations) if named == name else None,
        ceiling=ceiling or math.inf,
        is_terminating=is_terminating,
        has_ended=is_over,
        pending=_pending(pod),
    )


async def apply_change(
    kube: KubeClient, pod: Json, view: PodView, goal: PodGoal, change: PodChange
) -> tuple[Json, Reason | None]:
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
            refusal = Reason(CANNOT_ANNOTATE, f"Cannot annotate the pod: {error}. {advice}")
    if size := change.size:
        sides = {"requests": size.cpu, "limits": size.limit}
        resources = {side: {"cpu": format_cpu(cpu)} for side, cpu in sides.items() if cpu}
        try:
            pod = await resize_container(kube, pod, view.container, resources)
        except ApiError as error:
            if not error.is_refusal:
                raise
            refusal = Reason(RESTORE_REFUSED, not_restored_message(view, goal.original, str(error)))
    return pod, refusal


async def resize_container(kube: KubeClient, pod: Json, container: str, resources: Json) -> Json:
    meta, change = pod["metadata"], {"name": container, "resources": resources}
    patch = {"metadata": {"uid": meta["uid"]}, "spec": {"containers": [change]}}
    path = PODS.path(meta["namespace"], meta["name"], "resize")
    return await kube.patch(path, patch, STRATEGIC_PATCH)


def _pending(pod: Json) -> Reason | None:
    generation = pod["metadata"].get("generation", 0)
    pending, applying = condition(pod, "PodResizePending"), condition(pod, "PodResizeInProgress")
    if pending and pending.get("observedGeneration", generation) >= generation:
        if pending.get("reason") == "Deferred":
            return Reason(
                RiskReason.NODE_FULL, "its node is full, and grants it once there is room"
            )
        return Reason(RiskReason.RESIZE_REFUSED, pending.get("message", ""))
    if applying.get("reason") == "Error":
        return Reason(RiskReason.RESIZE_REFUSED, applying.get("message", ""))
    return None


_NODE = re.compile(r"cpu, requested: (\d+)(?:, used: (\d+))?, (?:capacity|allocatable): (\d+)")
_QUOTA = re.compile(r"requested: (\S+), used: (\S+), limited: (\S+)")
_QUOTA_CPU = re.compile(r"(?:^|,)((?:requests\.|limits\.)?cpu)=([^,]+)")


def node_refusal(message: str, asked: float) -> Obstacle:
    """The figures are for the whole pod, so only the excess says anything of one container."""
    fits = None
    if match := _NODE.search(message):
        requested, used, capacity = (int(figure or 0) for figure in match.groups())
        fits = asked - (requested + used - capacity) / 1000
    return Obstacle(RiskReason.NODE_FULL, message, fits)


def api_refusal(message: str, asked: float) -> Obstacle:
    if "exceeded quota" in message:
        return Obstacle(
            RiskReason.QUOTA,
            message.partition("forbidden: ")[2] or message,
            _in_quota(message, asked),
        )
    if "maximum cpu usage per" in message:
        return Obstacle(RiskReason.LIMIT_TOO_LOW, message)
    if re.search("didn't have enough|NodeCapacity", message):
        return node_refusal(message, asked)
    return Obstacle(RiskReason.RESIZE_REFUSED, message)


def _in_quota(message: str, asked: float) -> float | None:
    match = _QUOTA.search(message)
    if not match:
        return None
    added, used, hard = (
        {name: millicores(amount) for name, amount in _QUOTA_CPU.findall(part)}
        for part in match.groups()
    )
    excesses = [added[name] + used.get(name, 0) - hard[name] for name in added if name in hard]
    return asked - max(excesses) / 1000 if excesses else None
