"""What a namespace's LimitRanges do to a container, directly and through its pod."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from kubepace.adapters.jobs.reservation import RestOfPod
from kubepace.api.base import Json
from kubepace.api.units import millicores, parse_amount


@dataclass(frozen=True, slots=True)
class CpuRange:
    """The `min`, `max` and `maxLimitRequestRatio` for one type of object, in millicores."""

    least: int = 1
    most: float = math.inf
    ratio: float = math.inf


@dataclass(frozen=True, slots=True)
class ContainerLimits:
    """The bounds on the paced container's CPU, in millicores, and the defaults for all."""

    container: CpuRange = CpuRange()
    pod: CpuRange = CpuRange()
    default_requests: Json = field(default_factory=dict)
    default_limits: Json = field(default_factory=dict)
    rest: RestOfPod = RestOfPod()
    """What else counts towards the bounds on the pod."""

    def in_pod(self, pod_spec: Json, paced: str) -> Self:
        return replace(self, rest=RestOfPod.of(pod_spec, paced))

    @property
    def least(self) -> int:
        """The lowest request."""
        others = self.rest.requests
        for_pod = 0 if others.total(0) >= self.pod.least else self.pod.least - others.beside
        return max(self.container.least, for_pod)

    @property
    def most(self) -> float:
        """The highest request or limit."""
        others = max(self.rest.limits.beside, self.rest.requests.beside)
        return min(self.container.most, self.pod.most - others)

    @property
    def has_ratio(self) -> bool:
        return math.isfinite(min(self.container.ratio, self.pod.ratio))

    @property
    def requires_limit(self) -> bool:
        """A container that is created without a CPU limit would be given one, or be refused."""
        return "cpu" in self.default_limits or self.has_ratio or math.isfinite(self.most)

    def limit_by_ratio(self, request: int) -> float:
        """The highest limit that the ratios allow with this request. Zero if none is allowed."""
        for_pod = self.pod.ratio * self.rest.requests.total(request)
        if for_pod < self.rest.limits.init:
            return 0.0
        return min(request * self.container.ratio, for_pod - self.rest.limits.beside)


def container_limits(limit_ranges: list[Json]) -> ContainerLimits:
    items = [item for each in limit_ranges for item in each["spec"].get("limits") or ()]
    containers, pods = (
        [item for item in items if item.get("type") == kind] for kind in ("Container", "Pod")
    )

    def defaults(key: str) -> Json:
        return {name: value for item in containers for name, value in item.get(key, {}).items()}

    return ContainerLimits(
        container=_cpu_range(containers),
        pod=_cpu_range(pods),
        default_requests=defaults("defaultRequest"),
        default_limits=defaults("default"),
    )


def _cpu_range(items: list[Json]) -> CpuRange:
    def cpu(bound: str) -> list[str]:
        return [item[bound]["cpu"] for item in items if "cpu" in item.get(bound, ())]

    return CpuRange(
        least=max([1, *map(millicores, cpu("min"))]),
        most=min(map(millicores, cpu("max")), default=math.inf),
        ratio=float(min(map(parse_amount, cpu("maxLimitRequestRatio")), default=math.inf)),
    )


def as_admitted(pod_spec: Json, limits: ContainerLimits) -> Json:
    """A template's pod spec, with the resources that the API server will fill in."""

    def filled(container: Json) -> Json:
        written = container.get("resources") or {}
        written_limits = written.get("limits") or {}
        requests = limits.default_requests | written_limits | (written.get("requests") or {})
        resources = {"requests": requests, "limits": limits.default_limits | written_limits}
        return container | {"resources": resources}

    parts = ("containers", "initContainers")
    return pod_spec | {part: list(map(filled, pod_spec.get(part) or ())) for part in parts}
