"""The kinds of pod that Kubernetes cannot resize in place, or only at a cost to the job."""

from kubepace.api.base import Json
from kubepace.api.resource import Finding

_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
_WINDOWS_BUILD = "node.kubernetes.io/windows-build"


def why_unresizable(pod_spec: Json, container: Json, qos: str) -> Finding | None:
    """Why the pod can never be resized. `pod_spec` may be a template's."""
    if any((pod_spec.get("resources") or {}).values()):
        message = (
            "The pod's own spec.resources sets what it reserves, so resizing a container would"
            " free nothing; set the resources on its containers instead"
        )
        return Finding("PodLevelResources", message)
    if is_for_windows(pod_spec):
        return Finding("WindowsPod", "A Windows pod cannot be resized in place")
    if qos == "BestEffort":
        message = "A BestEffort pod can never be resized; give it a CPU request in its template"
        return Finding("BestEffortPod", message)
    for policy in container.get("resizePolicy") or ():
        if (
            policy.get("resourceName") == "cpu"
            and policy.get("restartPolicy") == "RestartContainer"
        ):
            message = "A resize would restart the container; set its resizePolicy to NotRequired"
            return Finding("ResizeWouldRestart", message)
    return None


def is_for_windows(pod_spec: Json) -> bool:
    """Whether its `os`, its node selector or its required node affinity asks for Windows."""
    selector = pod_spec.get("nodeSelector") or {}
    affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
    systems = [(pod_spec.get("os") or {}).get("name"), *map(selector.get, _OS_LABELS)]
    for term in required.get("nodeSelectorTerms") or ():
        for each in term.get("matchExpressions") or ():
            if each.get("key") in _OS_LABELS and each.get("operator") == "In":
                systems += each.get("values") or ()
    return "windows" in systems or _WINDOWS_BUILD in selector
