"""Readers for the containers of a pod or a pod template: which one is paced, and its size."""

import math

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Size
from kubepace.api.names import WRITTEN_CPU_ANNOTATION
from kubepace.api.pod_resources import is_sidecar
from kubepace.api.units import millicores, parse_amount, parse_time
from kubepace.common.errors import TerminalError
from kubepace.kube.objects import condition

ALL_RESTARTING = "AllContainersRestarting"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Airflow runs its task in `base`, and Argo Workflows in `main`.
_CUSTOMARY_NAMES = ("base", "main")
_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")


def metadata_of(item: Json, part: str) -> Json:
    """Return the `labels` or `annotations` of an object, or of a template without metadata."""
    return (item.get("metadata") or {}).get(part) or {}


def container_named(name: str | None, pod: Json) -> Json:
    """Return the container of that name. With no name, return the default or else the first."""
    containers: dict[str, Json] = {each["name"]: each for each in pod["spec"]["containers"]}
    if name and name not in containers:
        message = f"spec.container: the pod has no container {name!r}"
        raise TerminalError("ContainerNotFound", f"{message}, only {', '.join(containers)}")
    name = name or metadata_of(pod, "annotations").get(DEFAULT_CONTAINER)
    return containers.get(name or "") or pod["spec"]["containers"][0]


def main_container(pod: Json) -> str:
    """Name the container that does a bare pod's work, by the customs of workflow engines.

    Of Tekton's steps it is the one with the largest request, so ask before the pod is resized.
    """
    containers = {each["name"]: each for each in pod["spec"]["containers"]}
    for name in (metadata_of(pod, "annotations").get(DEFAULT_CONTAINER), *_CUSTOMARY_NAMES):
        if name in containers:
            return str(name)
    # The last of equal steps is chosen, since the first ones mostly fetch its input.
    candidates = tekton_steps(pod)[::-1] or list(containers)[:1]
    return max(candidates, key=lambda name: cpu_of(containers[name], "requests"))


def tekton_steps(pod: Json) -> list[str]:
    """Name a pod's Tekton steps. All start at once, and each waits for the one before it."""
    return [each["name"] for each in pod["spec"]["containers"] if each["name"].startswith("step-")]


def sidecars_of(pod_spec: Json) -> list[Json]:
    return [each for each in pod_spec.get("initContainers") or () if is_sidecar(each)]


def plain_init_containers(pod_spec: Json) -> list[Json]:
    """Return the init containers that must end before the containers start, unlike sidecars."""
    return [each for each in pod_spec.get("initContainers") or () if not is_sidecar(each)]


def cpu_of(container: Json, side: str) -> int:
    """Return the CPU `requests` or `limits` in millicores. As in Kubernetes, zero means none."""
    return millicores(((container.get("resources") or {}).get(side) or {}).get("cpu") or 0)


def memory_of(container: Json, side: str) -> int:
    """Return the memory `requests` or `limits` in bytes, or zero."""
    amounts = (container.get("resources") or {}).get(side) or {}
    return math.ceil(parse_amount(amounts.get("memory") or 0))


def size_of(container: Json) -> Size:
    request, limit = cpu_of(container, "requests"), cpu_of(container, "limits")
    return Size(cpu=request / 1000, limit=limit / 1000 or None)


def annotated_size(annotations: Json) -> Size | None:
    """Return the original size from its annotation, unless that is missing or impossible."""
    text = annotations.get(WRITTEN_CPU_ANNOTATION, "")
    sides = [each.removesuffix("m") for each in text.split("/")]
    if len(sides) != 2 or not all(side.isdecimal() and len(side) < 12 for side in sides):
        return None
    request, limit = map(int, sides)
    return None if 0 < limit < request else Size(cpu=request / 1000, limit=limit / 1000 or None)


def status_of(pod: Json, container: str) -> Json:
    statuses = pod["status"].get("containerStatuses") or ()
    return next((each for each in statuses if each["name"] == container), {})


def restart_policy(pod: Json, name: str) -> str | None:
    """Return the container's own restart policy, or else its pod's."""
    policy: str | None = container_named(name, pod).get("restartPolicy")
    return policy or pod["spec"].get("restartPolicy")


def will_restart(pod: Json, name: str, exit_code: int | None) -> bool:
    """Tell whether an exit leads to a restart, which the status does not show at first."""
    if pod["status"].get("phase") in ("Succeeded", "Failed"):
        return False
    if condition(pod, ALL_RESTARTING).get("status") == "True":
        return True
    # Every action that a rule can have restarts at least this container.
    for rule in container_named(name, pod).get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return True
    policy = restart_policy(pod, name)
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def time_in(holder: Json, key: str) -> float | None:
    """Return a time from a status. The epoch, which means that nothing happened, gives None."""
    return (parse_time(holder[key]) or None) if holder.get(key) else None


def is_for_windows(pod_spec: Json) -> bool:
    """Tell whether a pod's `os`, node selector or required node affinity asks for Windows."""
    selector = pod_spec.get("nodeSelector") or {}
    affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
    systems = [(pod_spec.get("os") or {}).get("name"), *map(selector.get, _OS_LABELS)]
    for term in required.get("nodeSelectorTerms") or ():
        for each in term.get("matchExpressions") or ():
            if each.get("key") in _OS_LABELS and each.get("operator") == "In":
                systems += each.get("values") or ()
    return "windows" in systems or "node.kubernetes.io/windows-build" in selector
