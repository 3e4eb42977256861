"""The requests and limits that a container may be given without changing its pod's QoS class."""

import math
from dataclasses import dataclass
from typing import Self

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs.limit_ranges import ContainerLimits, as_admitted
from kubepace.adapters.jobs.managers import why_left_alone
from kubepace.adapters.jobs.sizes import size_of, size_on_pod
from kubepace.api.base import Json
from kubepace.api.deadlinejob.gain import Size
from kubepace.api.deadlinejob.spec import CpuSpec, DeadlineJobSpec, LimitMode
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu, millicores, parse_amount
from kubepace.policy.deadlinejob.containers import DEFAULT_CONTAINER
from kubepace.policy.deadlinejob.workload import Bounds, Cause


def paced_container(spec: DeadlineJobSpec, pod: Json) -> Json:
    """`pod` may be a template."""
    return container_named(spec.container, pod)


def container_named(name: str | None, pod: Json) -> Json:
    containers: dict[str, Json] = {each["name"]: each for each in pod["spec"]["containers"]}
    if name and name not in containers:
        message = f"spec.container: the pod has no container {name!r}"
        raise MistakeError("ContainerNotFound", f"{message}, only {', '.join(containers)}")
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
    written: Size
    """In cores: what the container asked for before anybody paced it."""
    limits: ContainerLimits
    qos: str
    gap: int
    """1 if a limit equal to the request would make a Burstable pod Guaranteed."""
    limit_is_removable: bool = False
    left_alone: Finding | None = None

    @classmethod
    def for_pod(
        cls, spec: DeadlineJobSpec, pod: Json, limits: ContainerLimits, written: Size | None = None
    ) -> Self:
        """Pass `Run.written` where there is one. Without it, the pod's annotation is believed."""
        container, containers = paced_container(spec, pod), _all_containers(pod)
        qos = pod["status"].get("qosClass") or _qos(containers)
        gap, why = _gap(qos, container, containers), why_left_alone(pod, container["name"])
        written = written or size_on_pod(pod, container, spec.cpu.max)
        return cls(spec.cpu, container, written, limits, qos, gap, left_alone=why)

    @classmethod
    def for_template(cls, spec: DeadlineJobSpec, template: Json, limits: ContainerLimits) -> Self:
        container = as_admitted(paced_container(spec, template), limits)
        written = _all_containers(template)
        containers = [as_admitted(each, limits) for each in written]
        qos = "Burstable" if _qos(written) == "BestEffort" else _qos(containers)
        gap, removable = _gap(qos, container, containers), "cpu" not in limits.default_limits
        return cls(
            spec.cpu, container, size_of(container), limits, qos, gap, limit_is_removable=removable
        )

    @property
    def mode(self) -> LimitMode:
        if self.qos == "Guaranteed" and self.cpu.limit is not LimitMode.KEEP:
            return LimitMode.FOLLOW
        if self.cpu.limit not in (None, LimitMode.BURST):
            return LimitMode(self.cpu.limit)
        has_limit = self.written.limit and cpu_of(self.container, "limits")
        return LimitMode.BURST if has_limit else LimitMode.NONE

    @property
    def written_limit(self) -> int:
        """The limit that Burst keeps, as far as a LimitRange still allows it."""
        return int(min(round((self.written.limit or 0.0) * 1000), self.limits.most))

    @property
    def limit_follows(self) -> bool:
        return self.mode is LimitMode.FOLLOW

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
        allowed = min(wanted, self.limits.most, request * self.limits.ratio)
        return max(request + self.gap, int(allowed))

    def resources(self, cores: float, *, frugal: bool = False) -> dict[str, dict[str, str]]:
        request = round(cores * 1000)
        sides = {"requests": request, "limits": self.limit_for(request, frugal=frugal)}
        return {side: {"cpu": format_cpu(size / 1000)} for side, size in sides.items() if size}

    def bounds(self) -> Bounds:
        limit, least = cpu_of(self.container, "limits"), self.limits.least
        if why := self.left_alone or self._why_fixed():
            size = (cpu_of(self.container, "requests") or 0) / 1000
            # Without a limit, it may well get more than it asked for.
            most = limit / 1000 if limit else math.inf
            cause = self.left_alone or Finding(Cause.LIMIT_TOO_LOW, why.message)
            return Bounds(size, most, cause, why)
        if limit and self.mode is LimitMode.KEEP:
            message = f"cpu.limit is Keep, and the container's limit is {format_cpu(limit / 1000)}"
            least = max(least, math.ceil(limit / self.limits.ratio))
            why = Finding(Cause.LIMIT_TOO_LOW, message)
            return Bounds(least / 1000, (limit - self.gap) / 1000, why)
        if self.mode is LimitMode.BURST:
            least = max(least, math.ceil(self.written_limit / self.limits.ratio))
        if math.isfinite(most := self.limits.most):
            message = f"a LimitRange allows a container at most {format_cpu(most / 1000)}"
            return Bounds(
                least / 1000, (most - self.gap) / 1000, Finding(Cause.LIMIT_TOO_LOW, message)
            )
        return Bounds(least / 1000)

    def _why_fixed(self) -> Finding | None:
        if self.qos == "BestEffort":
            message = "A BestEffort pod can never be resized; give it a CPU request in its template"
            return Finding("BestEffortPod", message)
        if self.qos == "Guaranteed" and self.mode is LimitMode.KEEP:
            message = "A Guaranteed pod cannot be resized under cpu.limit Keep; use Follow"
            return Finding("GuaranteedPodKeepsLimit", message)
        for policy in self.container.get("resizePolicy") or ():
            if (policy.get("resourceName"), policy.get("restartPolicy")) == (
                "cpu",
                "RestartContainer",
            ):
                message = (
                    "A resize would restart the container; set its resizePolicy to NotRequired"
                )
                return Finding("ResizeWouldRestart", message)
        return None


def _all_containers(pod: Json) -> list[Json]:
    return [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]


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


def _qos(containers: list[Json]) -> str:
    pairs = [(container, resource) for container in containers for resource in ("cpu", "memory")]
    if not any(any(_amounts(*pair)) for pair in pairs):
        return "BestEffort"
    return "Guaranteed" if all(_is_pinned(*pair) for pair in pairs) else "Burstable"


def _gap(qos: str, paced: Json, containers: list[Json]) -> int:
    only_cpu_differs = all(
        _is_pinned(each, "memory") and (each["name"] == paced["name"] or _is_pinned(each, "cpu"))
        for each in containers
    )
    return int(qos == "Burstable" and only_cpu_differs)
