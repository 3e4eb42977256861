"""The reading of a pod's memory: its request, how far that may fall, and whether it ran short."""

import math

from kubepace.api.base import Json
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION, WRITTEN_MEMORY_ANNOTATION
from kubepace.deadlinejob.policy.pod_changes import MemoryView
from kubepace.deadlinejob.policy.workload import MemoryBounds
from kubepace.deadlinejob.targets.kubernetes import containers, kueue_vpa, pod_level, watches
from kubepace.deadlinejob.targets.kubernetes.containers import cpu_of, memory_of, metadata_of
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import OtherContainers
from kubepace.kube.objects import condition

_EVICTIONS = ("TerminationByKubelet", "EvictionByEvictionAPI")
_KILLED = 137
_KIB = 1024


def view_of(pod: Json, container: Json) -> MemoryView:
    """Describe one container's memory request."""
    requested = memory_of(container, "requests")
    if (written := _written_request(pod, container)) is None:
        return MemoryView(requested, requested)
    status = containers.status_of(pod, container["name"])
    granted = {
        "resources": status.get("resources") or {"requests": status.get("allocatedResources")}
    }
    return MemoryView(requested, memory_of(granted, "requests") or requested, written)


def _written_request(pod: Json, container: Json) -> int | None:
    """Return the request in the pod's annotation, as far as a resize can go back to it."""
    annotations = metadata_of(pod, "annotations")
    text = annotations.get(WRITTEN_MEMORY_ANNOTATION, "")
    if not (text.isdecimal() and len(text) < 19 and int(text)) or kueue_vpa.is_under_kueue(pod):
        return None
    if annotations.get(RESIZED_CONTAINER_ANNOTATION) != container["name"]:
        return None
    if not (limit := memory_of(container, "limits")):
        return int(text)
    # Where the CPU limit has followed the request, equal memory could make the pod Guaranteed.
    everyone = (*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ()))
    is_otherwise_guaranteed = all(
        0 < cpu_of(each, "limits") == cpu_of(each, "requests")
        and (each is container or 0 < memory_of(each, "limits") == memory_of(each, "requests"))
        for each in everyone
    )
    return min(int(text), limit - _KIB * is_otherwise_guaranteed)


def bounds_of(pod: Json, rules: CpuRules) -> MemoryBounds:
    """Return the lowest request that the API server would accept, and that frees any memory."""
    if why := _why_fixed(pod, rules):
        return MemoryBounds(why_fixed=why)
    name, limit = rules.container["name"], memory_of(rules.container, "limits")
    requests = OtherContainers.of(pod["spec"], name, "requests", memory_of)
    limits = OtherContainers.of(pod["spec"], name, "limits", memory_of)
    own, whole = rules.limits.container_memory, rules.limits.pod_memory
    # The pod reserves what its largest init container asks for, however little the others do.
    for_pod = max(requests.init, whole.lowest, limits.total(limit) / whole.ratio)
    return MemoryBounds(math.ceil(max(own.lowest, limit / own.ratio, for_pod - requests.beside)))


def _why_fixed(pod: Json, rules: CpuRules) -> str | None:
    container = rules.container
    if kueue_vpa.vpa_sets(pod, container["name"], "memory"):
        return "a VerticalPodAutoscaler manages it"
    if pod_level.has_resources(pod["spec"]):
        return "the pod has its own spec.resources"
    if why := rules.left_alone or rules.unresizable:
        return f"the pod is not resized. {why.message}"
    if not memory_of(container, "requests"):
        return "the container has none"
    if rules.qos == "Guaranteed":
        return (
            "a Guaranteed pod's request must equal its limit, which never changes. Make its"
            " template Burstable, with a CPU request below the limit"
        )
    restarts = {"resourceName": "memory", "restartPolicy": "RestartContainer"}
    if restarts in (container.get("resizePolicy") or ()):
        return "giving it back would restart the container; set its resizePolicy to NotRequired"
    return None


def shortage_of(pod: Json, *, is_lowered: bool) -> str | None:
    """Say what shows that a pod ran short of memory. If its request was lowered, doubt counts."""
    status = pod["status"]
    ends = [
        end
        for each in (*status["containerStatuses"], *status["initContainerStatuses"])
        for state in ("state", "lastState")
        if (end := (each.get(state) or {}).get("terminated"))
    ]
    if any(end.get("reason") == "OOMKilled" for end in ends):
        return "was killed for lack of memory"
    if not is_lowered:
        return None
    disruption = condition(pod, watches.DISRUPTION)
    is_disrupted = disruption.get("status") == "True" and disruption.get("reason") in _EVICTIONS
    if is_disrupted or status.get("reason") == "Evicted":
        return "was evicted"
    # A runtime can miss the kernel's OOM event. A deletion, a timer or a restart has the same code.
    has_cause = "deletionTimestamp" in pod["metadata"] or "reason" in status
    paced = containers.status_of(pod, metadata_of(pod, "annotations")[RESIZED_CONTAINER_ANNOTATION])
    own_ends = ((paced.get(state) or {}).get("terminated", {}) for state in ("state", "lastState"))
    kills = (end for end in own_ends if end.get("exitCode") == _KILLED)
    if not has_cause and any(end.get("reason") != "RestartingAllContainers" for end in kills):
        return f"was killed with exit code {_KILLED}"
    return None
