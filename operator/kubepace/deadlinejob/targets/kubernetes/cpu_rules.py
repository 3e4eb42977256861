"""MERGED: The requests and limits that a container may be given without changing its pod's QoS class.

A pod's quality-of-service class, which no resize may change.

The kinds of pod that Kubernetes cannot resize in place, or only at a cost to the job.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import CpuSpec, DeadlineJobSpec, LimitMode
from kubepace.api.deadlinejob.status import Size
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores, parse_amount
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.main_container import DEFAULT_CONTAINER
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason
from kubepace.deadlinejob.targets.kubernetes.containers import size_of, size_on_pod
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import why_left_alone
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges, as_admitted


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


_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
_WINDOWS_BUILD = "node.kubernetes.io/windows-build"


def why_unresizable(pod_spec: Json, container: Json, qos: str) -> Reason | None:
    """Why the pod can never be resized. `pod_spec` may be a template's."""
    if any((pod_spec.get("resources") or {}).values()):
        message = (
            "The pod's own spec.resources sets what it reserves, so resizing a container would"
            " free nothing; set the resources on its containers instead"
        )
        return Reason("PodLevelResources", message)
    if is_for_windows(pod_spec):
        return Reason("WindowsPod", "A Windows pod cannot be resized in place")
    if qos == "BestEffort":
        message = "A BestEffort pod can never be resized; give it a CPU request in its template"
        return Reason("BestEffortPod", message)
    for policy in container.get("resizePolicy") or ():
        if (
            policy.get("resourceName") == "cpu"
            and policy.get("restartPolicy") == "RestartContainer"
        ):
            message = "A resize would restart the container; set its resizePolicy to NotRequired"
            return Reason("ResizeWouldRestart", message)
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


def paced_container(spec: DeadlineJobSpec, pod: Json) -> Json:
    """`pod` may be a template."""
    return container_named(spec.container, pod)


def container_named(name: str | None, pod: Json) -> Json:
    containers: dict[str, Json] = {each["name"]: each for each in pod["spec"]["containers"]}
    if name and name not in containers:
        message = f"spec.container: the pod has no container {name!r}"
        raise TerminalError("ContainerNotFound", f"{message}, only {', '.join(containers)}")
    annotations = (pod.get("metadata") or {}).get("annotations") or {}
    name = name or annotations.get(DEFAULT_CONTAINER)
    return containers.get(name or "") or pod["spec"]["containers"][0]


def cpu_of(container: Json, side: str) -> int | None:
    """Its CPU `requests` or `limits` in millicores. Kubernetes takes zero to mean none."""
    quantity = ((container.get("resources") or {}).get(side) or {}).get("cpu")
    return (millicores(quantity) or None) if quantity is not None else None


@dataclass(frozen=True, slots=True)
class CpuRules:
    """Sizes are in millicores, since the classes turn on exact equality."""

    cpu: CpuSpec
    container: Json
    original: Size
    """In cores: what the container asked for before anybody paced it."""
    limits: LimitRanges
    qos: str
    gap: int
    """1 if a limit equal to the request would make a Burstable pod Guaranteed."""
    limit_is_removable: bool = False
    unresizable: Reason | None = None
    left_alone: Reason | None = None

    @classmethod
    def for_pod(
        cls, spec: DeadlineJobSpec, pod: Json, limits: LimitRanges, original: Size | None = None
    ) -> Self:
        """Pass `Run.written` where there is one. Without it, the pod's annotation is believed."""
        container, pod_spec = paced_container(spec, pod), pod["spec"]
        name, qos = container["name"], pod["status"].get("qosClass") or qos_class(pod_spec)
        limits = limits.in_pod(pod_spec, name)
        return cls(
            cpu=spec.cpu,
            container=container,
            original=original or size_on_pod(pod, container, spec.cpu.max),
            limits=limits,
            qos=qos,
            gap=limit_gap(qos, name, pod_spec),
            unresizable=why_unresizable(pod_spec, container, qos)
            or _why_one_way(container, limits),
            left_alone=why_left_alone(pod, name),
        )

    @classmethod
    def for_template(cls, spec: DeadlineJobSpec, template: Json, limits: LimitRanges) -> Self:
        pod_spec = as_admitted(template["spec"], limits)
        container = paced_container(spec, template | {"spec": pod_spec})
        # The request that it is started with makes a template with no resources Burstable.
        is_bare = qos_class(template["spec"]) == "BestEffort"
        name, qos = container["name"], "Burstable" if is_bare else qos_class(pod_spec)
        return cls(
            cpu=spec.cpu,
            container=container,
            original=size_of(container),
            limits=limits.in_pod(pod_spec, name),
            qos=qos,
            gap=limit_gap(qos, name, pod_spec),
            limit_is_removable=not limits.requires_limit,
            unresizable=why_unresizable(pod_spec, container, qos),
        )

    @property
    def mode(self) -> LimitMode:
        if self.qos == "Guaranteed" and self.cpu.limit is not LimitMode.KEEP:
            return LimitMode.FOLLOW
        if self.cpu.limit not in (None, LimitMode.BURST):
            return LimitMode(self.cpu.limit)
        has_limit = self.original.limit and cpu_of(self.container, "limits")
        return LimitMode.BURST if has_limit else LimitMode.NONE

    @property
    def written_limit(self) -> int:
        """The limit that Burst keeps, as far as a LimitRange still allows it."""
        return int(min(round((self.original.limit or 0.0) * 1000), self.limits.most))

    @property
    def limit_follows(self) -> bool:
        return self.mode is LimitMode.FOLLOW

    @property
    def limit_is_low(self) -> bool:
        """The limit was lowered earlier, and Burst would now have it as written."""
        present = cpu_of(self.container, "limits") or 0
        return self.mode is LimitMode.BURST and present < self.written_limit

    def limit_for(self, request: int, *, frugal: bool = False) -> int | None:
        present = cpu_of(self.container, "limits")
        if self.limit_follows:
            return request + self.gap
        if self.mode is LimitMode.KEEP:
            return present
        if self.mode is LimitMode.BURST:
            # A limit that was lowered earlier stays there while a quota has no room for more.
            kept = min(self.written_limit, present or 0) if frugal else self.written_limit
            return max(request + self.gap, kept)
        if present is None or self.limit_is_removable:
            return None
        # A limit that cannot be removed is put out of the way, unless a quota forbids that.
        wanted = present if frugal else max(present, round(self.cpu.max * 1000) + self.gap)
        allowed = min(wanted, self.limits.most, self.limits.limit_by_ratio(request))
        return max(request + self.gap, int(allowed))

    def resources(self, cores: float, *, frugal: bool = False) -> dict[str, dict[str, str]]:
        request = round(cores * 1000)
        sides = {"requests": request, "limits": self.limit_for(request, frugal=frugal)}
        return {side: {"cpu": format_cpu(size / 1000)} for side, size in sides.items() if size}

    def bounds(self) -> CpuBounds:
        """The requests that the API server and the kubelet would accept."""
        limit = cpu_of(self.container, "limits")
        if why := self.left_alone or self.unresizable or self._why_limit_cannot_follow():
            size = (cpu_of(self.container, "requests") or 0) / 1000
            # Without a limit, it may well get more than it asked for.
            most = limit / 1000 if limit else math.inf
            cause = self.left_alone or Reason(RiskReason.LIMIT_TOO_LOW, why.message)
            return CpuBounds(size, most, cause, why)
        least = self._least_request() / 1000
        if limit and self.mode is LimitMode.KEEP:
            message = f"cpu.limit is Keep, and the container's limit is {format_cpu(limit / 1000)}"
            return CpuBounds(
                least, (limit - self.gap) / 1000, Reason(RiskReason.LIMIT_TOO_LOW, message)
            )
        if math.isfinite(most := self.limits.most):
            most = max(most, 1 + self.gap)
            message = f"a LimitRange allows the container at most {format_cpu(most / 1000)}"
            return CpuBounds(
                least, (most - self.gap) / 1000, Reason(RiskReason.LIMIT_TOO_LOW, message)
            )
        return CpuBounds(least)

    def _least_request(self) -> int:
        """The lowest that a LimitRange allows, given the limit that would go with it."""
        least = self.limits.least
        if not self.limits.has_ratio:
            return least

        def is_allowed(request: int) -> bool:
            return (self.limit_for(request) or 0) <= self.limits.limit_by_ratio(request)

        most = max(self.original.limit or self.original.cpu, self.cpu.max)
        requests = range(least, round(most * 1000))
        return least + bisect_left(requests, True, key=is_allowed)

    def _why_limit_cannot_follow(self) -> Reason | None:
        if self.qos == "Guaranteed" and self.mode is LimitMode.KEEP:
            message = "A Guaranteed pod cannot be resized under cpu.limit Keep; use Follow"
            return Reason("GuaranteedPodKeepsLimit", message)
        return None


def _why_one_way(container: Json, limits: LimitRanges) -> Reason | None:
    """A LimitRange that is newer than the pod may allow it to shrink, but not to grow back."""
    if max(cpu_of(container, side) or 0 for side in ("requests", "limits")) <= limits.most:
        return None
    message = "The pod is larger than a LimitRange now allows, so it could never grow back"
    return Reason("AboveLimitRange", message)
