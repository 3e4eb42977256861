"""MERGED: What a namespace's LimitRanges do to a container, directly and through its pod.

How a whole pod's CPU, which the scheduler and quotas count, follows from one container's.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from kubepace.api.base import Json
from kubepace.api.units import millicores, parse_amount
from kubepace.deadlinejob.targets.kubernetes.containers import size_of
from kubepace.deadlinejob.targets.kubernetes.workloads import sidecars_of


@dataclass(frozen=True, slots=True)
class Others:
    """The CPU requests, or the limits, of a pod's other containers, in millicores."""

    beside: int = 0
    """The sum of those that run at the same time as the paced one."""
    init: int = 0
    """The most at any moment before it starts: an init container and the sidecars before that."""

    def total(self, paced: float) -> float:
        """The pod's figure, for its whole life, if the paced container has this much."""
        return max(self.beside + paced, self.init)

    @property
    def covered(self) -> int:
        """How much the paced container can have without adding to the pod's figure."""
        return max(self.init - self.beside, 0)


@dataclass(frozen=True, slots=True)
class RestOfPod:
    """Everything in a pod but its paced container."""

    requests: Others = Others()
    limits: Others = Others()

    @classmethod
    def of(cls, pod_spec: Json, paced: str) -> Self:
        if len(pod_spec["containers"]) == 1 and not pod_spec.get("initContainers"):
            return cls()
        return cls(_others(pod_spec, paced, "cpu"), _others(pod_spec, paced, "limit"))


def plain_init_containers(pod_spec: Json) -> list[Json]:
    """Those that must end before the pod's containers start, which sidecars need not."""
    sidecars = sidecars_of(pod_spec)
    return [each for each in pod_spec.get("initContainers") or () if each not in sidecars]


def _others(pod_spec: Json, paced: str, side: str) -> Others:
    def amount(container: Json) -> int:
        return round(1000 * float(getattr(size_of(container), side) or 0))

    plain, sidecars, peak = plain_init_containers(pod_spec), 0, 0
    for container in pod_spec.get("initContainers") or ():
        if container in plain:
            peak = max(peak, sidecars + amount(container))
        else:
            sidecars += amount(container)
    beside = sum(amount(each) for each in pod_spec["containers"] if each["name"] != paced)
    return Others(sidecars + beside, peak)


@dataclass(frozen=True, slots=True)
class CpuRange:
    """The `min`, `max` and `maxLimitRequestRatio` for one type of object, in millicores."""

    least: int = 1
    most: float = math.inf
    ratio: float = math.inf


@dataclass(frozen=True, slots=True)
class LimitRanges:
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


def parse_limit_ranges(limit_ranges: list[Json]) -> LimitRanges:
    items = [item for each in limit_ranges for item in each["spec"].get("limits") or ()]
    containers, pods = (
        [item for item in items if item.get("type") == kind] for kind in ("Container", "Pod")
    )

    def defaults(key: str) -> Json:
        return {name: value for item in containers for name, value in item.get(key, {}).items()}

    return LimitRanges(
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


def as_admitted(pod_spec: Json, limits: LimitRanges) -> Json:
    """A template's pod spec, with the resources that the API server will fill in."""

    def filled(container: Json) -> Json:
        written = container.get("resources") or {}
        written_limits = written.get("limits") or {}
        requests = limits.default_requests | written_limits | (written.get("requests") or {})
        resources = {"requests": requests, "limits": limits.default_limits | written_limits}
        return container | {"resources": resources}

    parts = ("containers", "initContainers")
    return pod_spec | {part: list(map(filled, pod_spec.get(part) or ())) for part in parts}
