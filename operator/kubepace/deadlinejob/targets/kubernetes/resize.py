"""The in-place resize of a pod, and the reading of a refusal by the API server or the kubelet.

The API server refuses at once, and the kubelet later, in the pod's conditions. Either becomes an
`Obstacle`, which `deadlinejob.policy.resize` answers. Kubernetes says how much would fit only in
the text of its message. If that wording changes, the policy finds what fits by halving instead.
"""

import math
import re
from contextlib import closing
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION, WRITTEN_MEMORY_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy import pod_changes
from kubepace.deadlinejob.policy.original_size import CANNOT_ANNOTATE, RESTORE_REFUSED
from kubepace.deadlinejob.policy.pod_changes import PodGoal, PodView, format_memory
from kubepace.deadlinejob.policy.workload import LowerMemory, Obstacle, Resize, RiskReason
from kubepace.deadlinejob.targets.kubernetes import memory
from kubepace.deadlinejob.targets.kubernetes.containers import (
    annotated_size,
    container_named,
    size_of,
    status_of,
    will_restart,
)
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules, limit_gap
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import cached_limits
from kubepace.deadlinejob.targets.kubernetes.pod_level import PodShare
from kubepace.kube.client import PODS, STRATEGIC_PATCH, ApiError, KubeClient
from kubepace.kube.informer import DELETED, Informers
from kubepace.kube.objects import condition

_NODE = re.compile(r"cpu, requested: (\d+)(?:, used: (\d+))?, (?:capacity|allocatable): (\d+)")
_QUOTA = re.compile(r"requested: (\S+), used: (\S+), limited: (\S+)")
_QUOTA_CPU = re.compile(r"(?:^|,)((?:requests\.|limits\.)?cpu)=([^,]+)")


async def resize_pod(
    kube: KubeClient,
    informers: Informers,
    job: DeadlineJob,
    pod: Json,
    action: Resize,
    ceiling: float | None,
) -> Obstacle | None:
    """Record the pod's original size on it, and then resize it. See `api_refusal` for errors."""
    run, cpu = action.run, action.cpu
    with closing(Subscriber(lambda: None)) as reader:
        limits = await cached_limits(informers, reader, job.metadata.namespace)
    rules = CpuRules.for_pod(job, pod, limits)
    rules = replace(rules, original=run.original or rules.original)
    container, original = rules.container["name"], rules.original
    goal = PodGoal(original, protect=action.protects and min(cpu, run.allocated) < original.cpu)
    pod, refusal = await update_pod(kube, pod, view_of(pod, container, ceiling), goal)
    informers.written(PODS, pod)
    # Only a shrink needs the record, since without it the pod could be left too small for good.
    if refusal and cpu < min(run.requested, original.cpu):
        return Obstacle(RiskReason.RESIZE_REFUSED, f"The pod is not shrunk. {refusal.message}")
    generous, frugal = rules.resources(cpu), rules.resources(cpu, frugal=True)
    try:
        pod = await _patch_size(kube, pod, container, generous)
    except ApiError as error:
        if frugal == generous or "limits.cpu" not in str(error):
            raise
        pod = await _patch_size(kube, pod, container, frugal)
    informers.written(PODS, pod)
    return None


async def lower_memory(
    kube: KubeClient, informers: Informers, pod: Json, action: LowerMemory
) -> None:
    """Record the pod's written memory request on it, and then lower it."""
    run, meta = action.run, pod["metadata"]
    view = view_of(pod, run.view.container if run.view else None, None)
    if view.memory.requested <= action.request:
        return
    # A restore finds the pod, and the container, by the record of its CPU.
    annotations = pod_changes.size_annotations(view, run.original or view.requested)
    annotations[WRITTEN_MEMORY_ANNOTATION] = str(view.memory.written or view.memory.requested)
    patch = {"metadata": {"uid": meta["uid"], "annotations": annotations}}
    pod = await kube.patch(PODS.path(meta["namespace"], meta["name"]), patch)
    informers.written(PODS, await _patch_size(kube, pod, view.container, {}, action.request))


async def update_pod(
    kube: KubeClient, pod: Json, view: PodView, goal: PodGoal
) -> tuple[Json, Reason | None]:
    """Make the next change to a pod's annotations or restored size, as `pod_changes` decides.

    Return the pod as it is afterwards, and any refusal. Neither part waits for the other.
    """
    meta, change, refusal = pod["metadata"], pod_changes.next_pod_change(view, goal), None
    if change and change.annotations:
        # The version keeps an annotation that the user has just set from being overwritten.
        patch = {"resourceVersion": meta["resourceVersion"], "annotations": change.annotations}
        try:
            pod = await kube.patch(PODS.path(meta["namespace"], meta["name"]), {"metadata": patch})
        except ApiError as error:
            if not error.is_refusal:
                raise
            advice = "The operator needs the right to patch pods; upgrade its role and its policy"
            refusal = Reason(CANNOT_ANNOTATE, f"Cannot annotate the pod: {error}. {advice}")
    if change and (change.size or change.memory):
        sides = {"requests": change.size.cpu, "limits": change.size.limit} if change.size else {}
        resources = {side: {"cpu": format_cpu(cpu)} for side, cpu in sides.items() if cpu}
        try:
            pod = await _patch_size(kube, pod, view.container, resources, change.memory)
        except ApiError as error:
            if not error.is_refusal:
                raise
            message = pod_changes.not_restored_message(view, goal.original, str(error))
            refusal = Reason(RESTORE_REFUSED, message)
    return pod, refusal


async def _patch_size(
    kube: KubeClient, pod: Json, container: str, resources: Json, memory_request: int | None = None
) -> Json:
    own = container_named(container, pod)
    present, share = memory.view_of(pod, own), PodShare.of(pod["spec"], own)
    if memory_request is None and present.written and present.allocated < present.requested:
        # Memory that waits for room on the node would keep this CPU from being granted.
        memory_request = present.allocated
    if memory_request:
        requests = resources.get("requests", {}) | {"memory": format_memory(memory_request)}
        resources = resources | {"requests": requests}
    meta, change = pod["metadata"], {"name": container, "resources": resources}
    spec = share.patch(resources) if share else {"containers": [change]}
    patch = {"metadata": {"uid": meta["uid"]}, "spec": spec}
    path = PODS.path(meta["namespace"], meta["name"], "resize")
    return await kube.patch(path, patch, STRATEGIC_PATCH)


def view_of(pod: Json, paced: str | None, ceiling: float | None) -> PodView:
    """Describe the container that the pod's annotation names, or else the paced one."""
    meta, spec = pod["metadata"], pod["spec"]
    annotations = meta.get("annotations") or {}
    containers = {each["name"]: each for each in spec["containers"]}
    named = annotations.get(RESIZED_CONTAINER_ANNOTATION)
    name = next(each for each in (named, paced, *containers) if each and each in containers)
    status, is_terminating = status_of(pod, name), "deletionTimestamp" in meta
    state = status.get("state") or {}
    has_ended = DELETED in pod or pod["status"].get("phase") in ("Succeeded", "Failed")
    if (ended := state.get("terminated")) is not None:
        is_final = is_terminating or not will_restart(pod, name, ended.get("exitCode"))
        has_ended = has_ended or is_final
    sized = containers[name]
    if share := PodShare.of(spec, sized):
        sized, status = share.container, share.status(pod, status)
    kind, message = _unfinished_resize(pod)
    pending = Reason(RiskReason.RESIZE_REFUSED, message) if kind else None
    if kind == "Deferred":
        message = "its node is full, and the kubelet will grant the size once there is room"
        pending = Reason(RiskReason.NODE_FULL, message)
    is_reported = "running" in state and "resources" in status
    return PodView(
        name=meta["name"],
        container=name,
        requested=size_of(sized),
        allocated=size_of(status if is_reported else sized),
        annotations=annotations,
        recorded=annotated_size(annotations) if named == name else None,
        memory=memory.view_of(pod, containers[name]),
        limit_gap=limit_gap(pod["status"].get("qosClass", ""), name, spec) / 1000,
        ceiling=ceiling or math.inf,
        is_terminating=is_terminating,
        has_ended=has_ended,
        is_gone=DELETED in pod and is_terminating,
        pending=pending,
    )


def api_refusal(message: str, asked: float) -> Obstacle:
    """Read the API server's refusal of a resize to `asked` cores."""
    if "exceeded quota" in message:
        cause = message.partition("forbidden: ")[2] or message
        return Obstacle(RiskReason.QUOTA, cause, _fits_in_quota(message, asked))
    if "maximum cpu usage per" in message:
        return Obstacle(RiskReason.LIMIT_TOO_LOW, message)
    if re.search("didn't have enough|NodeCapacity", message):
        return node_refusal(message, asked)
    return Obstacle(RiskReason.RESIZE_REFUSED, message)


def kubelet_refusal(pod: Json, asked: float) -> Obstacle | None:
    """Read the kubelet's refusal of a resize to `asked` cores, if it has refused or deferred it."""
    kind, message = _unfinished_resize(pod)
    if kind in (None, "Error"):
        return Obstacle(RiskReason.RESIZE_REFUSED, message) if kind else None
    if kind == "Infeasible" and "enough" not in message:
        return Obstacle(RiskReason.RESIZE_REFUSED, f"{kind}: {message}")
    return replace(node_refusal(f"{kind}: {message}", asked), is_queued=kind == "Deferred")


def node_refusal(message: str, asked: float) -> Obstacle:
    fits = None
    if match := _NODE.search(message):
        # The figures are for the whole pod, so only the excess says anything of one container.
        requested, used, capacity = (int(figure or 0) for figure in match.groups())
        fits = asked - (requested + used - capacity) / 1000
    return Obstacle(RiskReason.NODE_FULL, message, fits)


def _unfinished_resize(pod: Json) -> tuple[str | None, str]:
    """Return the kubelet's reason (Deferred, Infeasible or Error) and message, if it gave any."""
    generation = pod["metadata"].get("generation", 0)
    pending, applying = condition(pod, "PodResizePending"), condition(pod, "PodResizeInProgress")
    if pending and pending.get("observedGeneration", generation) >= generation:
        return pending.get("reason") or "Pending", pending.get("message", "")
    return "Error" if applying.get("reason") == "Error" else None, applying.get("message", "")


def _fits_in_quota(message: str, asked: float) -> float | None:
    if not (match := _QUOTA.search(message)):
        return None
    added, used, hard = (
        {name: millicores(amount) for name, amount in _QUOTA_CPU.findall(part)}
        for part in match.groups()
    )
    excesses = [added[name] + used.get(name, 0) - hard[name] for name in added if name in hard]
    return asked - max(excesses) / 1000 if excesses else None
