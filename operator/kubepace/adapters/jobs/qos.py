"""A pod's quality-of-service class, which no resize may change."""

from kubepace.api.base import Json
from kubepace.api.units import parse_amount


def qos_class(pod_spec: Json) -> str:
    """The class that these resources give a pod, once the API server has filled in defaults."""
    pairs = [(each, resource) for each in _all(pod_spec) for resource in ("cpu", "memory")]
    if not any(any(_amounts(*pair)) for pair in pairs):
        return "BestEffort"
    return "Guaranteed" if all(_is_pinned(*pair) for pair in pairs) else "Burstable"


def limit_gap(qos: str, paced: str, pod_spec: Json) -> int:
    """The millicores by which the paced container's limit must exceed its request.

    That is 1 if a limit equal to the request would make a Burstable pod Guaranteed.
    """
    only_cpu_differs = all(
        _is_pinned(each, "memory") and (each["name"] == paced or _is_pinned(each, "cpu"))
        for each in _all(pod_spec)
    )
    return int(qos == "Burstable" and only_cpu_differs)


def _all(pod_spec: Json) -> list[Json]:
    return [*pod_spec["containers"], *(pod_spec.get("initContainers") or ())]


def _amounts(container: Json, resource: str) -> tuple[object, object]:
    resources = container.get("resources") or {}
    request, limit = (
        parse_amount((resources.get(side) or {}).get(resource, 0))
        for side in ("requests", "limits")
    )
    return request, limit


def _is_pinned(container: Json, resource: str) -> bool:
    request, limit = _amounts(container, resource)
    return bool(limit) and request == limit
