"""A namespace's LimitRanges and ResourceQuotas, as they bear on one container's size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from kubepace.api.base import Json
from kubepace.api.pod_resources import CPU, MEMORY, is_sidecar, parse_resources, sum_containers
from kubepace.api.units import parse_amount
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.targets.kubernetes import watches
from kubepace.deadlinejob.targets.kubernetes.containers import cpu_of
from kubepace.kube.client import LIMIT_RANGES, KubeClient
from kubepace.kube.informer import DELETED, Informers
from kubepace.scheduling.fit import PREFERRED


@dataclass(frozen=True, slots=True)
class OtherContainers:
    """The requests, or the limits, of all containers but the paced one, in millicores or bytes."""

    beside: int = 0
    """The sum over those that run at the same time as the paced one."""
    init: int = 0
    """The peak before it starts: the largest init container, with the sidecars before that."""

    @classmethod
    def of(
        cls, pod_spec: Json, paced: str, side: str, read: Callable[[Json, str], int] = cpu_of
    ) -> Self:
        others = (read(each, side) for each in pod_spec["containers"] if each["name"] != paced)
        inits = ((read(c, side), is_sidecar(c)) for c in pod_spec.get("initContainers") or ())
        return cls(*sum_containers(others, inits))

    def total(self, paced: float) -> float:
        """Return the pod's figure, as the scheduler and quotas count it, for this paced size."""
        return max(self.beside + paced, self.init)


@dataclass(frozen=True, slots=True)
class _Range:
    """A LimitRange's bounds on one resource of one type of object, in millicores or bytes."""

    lowest: int = 1
    highest: float = math.inf
    ratio: float = math.inf


@dataclass(frozen=True, slots=True)
class LimitRanges:
    """The combined LimitRanges of a namespace. Those of type `Pod` count the other containers."""

    container: _Range = _Range()
    pod: _Range = _Range()
    default_requests: Json = field(default_factory=dict)
    default_limits: Json = field(default_factory=dict)
    container_memory: _Range = _Range()
    pod_memory: _Range = _Range()
    other_requests: OtherContainers = OtherContainers()
    other_limits: OtherContainers = OtherContainers()

    def in_pod(self, pod_spec: Json, paced: str) -> Self:
        requests, limits = (OtherContainers.of(pod_spec, paced, s) for s in ("requests", "limits"))
        return replace(self, other_requests=requests, other_limits=limits)

    @property
    def lowest(self) -> int:
        """The lowest request of the paced container."""
        others = self.other_requests
        for_pod = 0 if others.total(0) >= self.pod.lowest else self.pod.lowest - others.beside
        return max(self.container.lowest, for_pod)

    @property
    def highest(self) -> float:
        """The highest request or limit of the paced container."""
        others = max(self.other_limits.beside, self.other_requests.beside)
        return min(self.container.highest, self.pod.highest - others)

    @property
    def has_ratio(self) -> bool:
        return math.isfinite(min(self.container.ratio, self.pod.ratio))

    @property
    def requires_limit(self) -> bool:
        """Whether a container that is created with no CPU limit would get one, or be refused."""
        return "cpu" in self.default_limits or self.has_ratio or math.isfinite(self.highest)

    def limit_by_ratio(self, request: int) -> float:
        """Return the highest limit that the ratios allow with this request, or else zero."""
        for_pod = self.pod.ratio * self.other_requests.total(request)
        if for_pod < self.other_limits.init:
            return 0.0
        return min(request * self.container.ratio, for_pod - self.other_limits.beside)

    def with_defaults(self, pod_spec: Json) -> Json:
        """Return a template's pod spec with the resources that the API server will fill in."""

        def filled(container: Json) -> Json:
            given = container.get("resources") or {}
            limits = given.get("limits") or {}
            requests = self.default_requests | limits | (given.get("requests") or {})
            resources = {"requests": requests, "limits": self.default_limits | limits}
            return container | {"resources": resources}

        parts = ("containers", "initContainers")
        return pod_spec | {part: list(map(filled, pod_spec.get(part) or ())) for part in parts}


async def cached_limits(informers: Informers, subscriber: Subscriber, ns: str) -> LimitRanges:
    found = await informers.read(subscriber, watches.limit_ranges(informers.widest(ns)), ns)
    return parse_limit_ranges([each for each in found if DELETED not in each])


async def fresh_limits(kube: KubeClient, namespace: str) -> LimitRanges:
    return parse_limit_ranges((await kube.get(LIMIT_RANGES.path(namespace)))["items"])


def parse_limit_ranges(limit_ranges: list[Json]) -> LimitRanges:
    items = [item for each in limit_ranges for item in each["spec"].get("limits") or ()]
    containers = [item for item in items if item.get("type") == "Container"]
    pods = [item for item in items if item.get("type") == "Pod"]

    def defaults(key: str) -> Json:
        return {name: value for item in containers for name, value in item.get(key, {}).items()}

    requests, limits = defaults("defaultRequest"), defaults("default")
    memory = _range(containers, MEMORY), _range(pods, MEMORY)
    return LimitRanges(_range(containers, CPU), _range(pods, CPU), requests, limits, *memory)


def _range(items: list[Json], name: str) -> _Range:
    def given(bound: str) -> list[str]:
        return [item[bound][name] for item in items if name in item.get(bound, ())]

    def amounts(bound: str) -> list[int]:
        return [parse_resources({name: each})[name] for each in given(bound)]

    return _Range(
        lowest=max([1, *amounts("min")]),
        highest=min(amounts("max"), default=math.inf),
        ratio=float(min(map(parse_amount, given("maxLimitRequestRatio")), default=math.inf)),
    )


def quota_applies(quota: Json, pod_spec: Json) -> bool:
    """Tell whether a pod with a CPU request is in all the scopes of a ResourceQuota."""
    spec = quota["spec"]
    scopes = [{"scopeName": name, "operator": "Exists"} for name in spec.get("scopes") or ()]
    scopes += (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    return all(_is_in_scope(scope, pod_spec) for scope in scopes)


def _is_in_scope(scope: Json, pod_spec: Json) -> bool:
    name, operator = str(scope["scopeName"]), str(scope["operator"])
    priority = pod_spec.get("priorityClassName")
    match name, operator:
        case ("Terminating" | "NotTerminating", _):
            return (pod_spec.get("activeDeadlineSeconds") is None) == (name == "NotTerminating")
        case ("PriorityClass", "In" | "NotIn"):
            return (priority in (scope.get("values") or ())) == (operator == "In")
        case ("PriorityClass", _):
            return bool(priority) == (operator == "Exists")
        case ("CrossNamespacePodAffinity", _):
            terms = _pod_affinity_terms(pod_spec.get("affinity") or {})
            return any(t.get("namespaces") or t.get("namespaceSelector") is not None for t in terms)
    # The remaining scopes are BestEffort and those of volume claims.
    return name == "NotBestEffort"


def _pod_affinity_terms(affinity: Json) -> list[Json]:
    terms: list[Json] = []
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(kind) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        preferred = rules.get(PREFERRED) or ()
        terms += (each.get("podAffinityTerm") or {} for each in preferred)
    return terms
