"""The CPU requests and limits that Kubernetes accepts for a paced container.

A resize may not change a pod's QoS class. So a Guaranteed pod's limit always moves with its
request, and a limit stays 1m above the request where equality would make a pod Guaranteed.
A LimitRange outranks `spec.cpu.min` and `spec.cpu.max`.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import CpuSpec, DeadlineJobSpec, LimitMode
from kubepace.api.deadlinejob.status import Size
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, parse_amount
from kubepace.deadlinejob.policy.original_size import original_sizes
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason
from kubepace.deadlinejob.targets.kubernetes import containers, kueue_vpa, pod_level, probes
from kubepace.deadlinejob.targets.kubernetes.containers import container_named, cpu_of, size_of
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges


@dataclass(frozen=True, slots=True)
class CpuRules:
    """The sizes that one container may have, in millicores, since QoS turns on exact equality."""

    cpu: CpuSpec
    container: Json
    original: Size
    """What the container asked for before it was paced, in cores."""
    limits: LimitRanges
    qos: str
    gap: int
    """1 if a limit equal to the request would make a Burstable pod Guaranteed, and else 0."""
    limit_is_removable: bool = False
    unresizable: Reason | None = None
    left_alone: Reason | None = None
    """Why the pod's size is for Kueue or a VerticalPodAutoscaler to set."""
    share: pod_level.PodShare | None = None
    """Its part of the pod's own `spec.resources`, which `container` then has for its size."""

    @classmethod
    def for_pod(
        cls, job: DeadlineJob, pod: Json, limits: LimitRanges, batch_job: Json | None = None
    ) -> Self:
        """Return the rules for one of the job's pods. `batch_job` is the Job that controls it."""
        container, pod_spec = paced_container(job, pod, batch_job), pod["spec"]
        name, qos = container["name"], pod["status"].get("qosClass") or qos_class(pod_spec)
        limits, cpu = limits.in_pod(pod_spec, name), job.spec.cpu
        share, unresizable = None, None
        if pod_level.has_resources(pod_spec):
            share = pod_level.PodShare.of(pod_spec, container)
            container = share.container if share else container
            unresizable = pod_level.why_fixed(pod, share, job.status)
        # A failed probe needs its limit back, and under Burst that can rise even on a full node.
        has_failed = job.status.target.get(probes.FAILED_NOTE)
        if has_failed and cpu.limit is LimitMode.FOLLOW and qos != "Guaranteed":
            cpu = cpu.model_copy(update={"limit": LimitMode.BURST})
        return cls(
            cpu=cpu,
            container=container,
            original=_original_size(job, pod, container, batch_job),
            limits=limits,
            qos=qos,
            gap=limit_gap(qos, name, pod_spec),
            unresizable=unresizable or _why_unsafe(pod_spec, container, qos, limits.highest),
            left_alone=kueue_vpa.why_left_alone(pod, name),
            share=share,
        )

    @classmethod
    def for_template(cls, spec: DeadlineJobSpec, template: Json, limits: LimitRanges) -> Self:
        pod_spec = limits.with_defaults(template["spec"])
        container = container_named(spec.container, template | {"spec": pod_spec})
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
        """The mode in force, which the pod's class and original limit may decide."""
        if self.qos == "Guaranteed" and self.cpu.limit is not LimitMode.KEEP:
            return LimitMode.FOLLOW
        if self.cpu.limit not in (None, LimitMode.BURST):
            return LimitMode(self.cpu.limit)
        has_limit = self.original.limit and cpu_of(self.container, "limits")
        return LimitMode.BURST if has_limit else LimitMode.NONE

    @property
    def burst_limit(self) -> int:
        """The limit that Burst keeps: the original one, as far as a LimitRange still allows."""
        return int(min(round((self.original.limit or 0.0) * 1000), self.limits.highest))

    def limit_for(self, request: int, *, frugal: bool = False) -> int | None:
        """Return the limit for a request. A `frugal` one spares a quota any avoidable raise."""
        present = cpu_of(self.container, "limits")
        if self.mode is LimitMode.FOLLOW:
            return request + self.gap
        if self.mode is LimitMode.KEEP:
            return present or None
        if self.mode is LimitMode.BURST:
            kept = min(self.burst_limit, present) if frugal else self.burst_limit
            return max(request + self.gap, kept)
        if not present or self.limit_is_removable:
            return None
        # A limit that cannot be removed is raised to `cpu.max`, where it does not throttle.
        wanted = present if frugal else max(present, round(self.cpu.max * 1000) + self.gap)
        allowed = min(wanted, self.limits.highest, self.limits.limit_by_ratio(request))
        return max(request + self.gap, int(allowed))

    def resources(self, cores: float, *, frugal: bool = False) -> dict[str, dict[str, str]]:
        request = round(cores * 1000)
        sides = {"requests": request, "limits": self.limit_for(request, frugal=frugal)}
        return {side: {"cpu": format_cpu(size / 1000)} for side, size in sides.items() if size}

    def bounds(self) -> CpuBounds:
        """Return the requests that the API server and the kubelet would accept."""
        size, why = size_of(self.container), self.left_alone or self.unresizable
        if not why and self.qos == "Guaranteed" and self.mode is LimitMode.KEEP:
            message = "A Guaranteed pod cannot be resized while spec.cpu.limit is Keep; use Follow"
            why = Reason("GuaranteedPodKeepsLimit", message)
        if why:
            cause = self.left_alone or Reason(RiskReason.LIMIT_TOO_LOW, why.message)
            # Without a limit, it may well get more than it asked for.
            return CpuBounds(size.cpu, size.limit or math.inf, cause, why)
        if size.limit and self.mode is LimitMode.KEEP:
            highest: float = cpu_of(self.container, "limits")
            message = "spec.cpu.limit is Keep, and the container's limit is"
        elif math.isfinite(self.limits.highest):
            highest = max(self.limits.highest, 1 + self.gap)
            message = "a LimitRange allows the container at most"
        else:
            return CpuBounds(self._lowest_request() / 1000)
        cause = Reason(RiskReason.LIMIT_TOO_LOW, f"{message} {format_cpu(highest / 1000)}")
        return CpuBounds(self._lowest_request() / 1000, (highest - self.gap) / 1000, cause)

    def _lowest_request(self) -> int:
        """Return the lowest request that a LimitRange allows with the limit that goes with it."""
        lowest = self.limits.lowest
        if not self.limits.has_ratio:
            return lowest

        def is_allowed(request: int) -> bool:
            return (self.limit_for(request) or 0) <= self.limits.limit_by_ratio(request)

        highest = max(self.original.limit or self.original.cpu, self.cpu.max)
        return lowest + bisect_left(range(lowest, round(highest * 1000)), True, key=is_allowed)


def paced_container(job: DeadlineJob, pod: Json, batch_job: Json | None = None) -> Json:
    """Choose the container to pace. The Job's template goes first, as it has no injected sidecar.

    The status keeps the first choice, since a resize could change it.
    """
    if job.spec.container:
        return container_named(job.spec.container, pod)
    status = job.status
    choices = [status.target.get("container") if status.workload or not batch_job else None]
    # A status with runs and no container is from a version that went by the pod's own order.
    if batch_job and not status.runs:
        choices.append(container_named(None, batch_job["spec"]["template"])["name"])
    choices.append(containers.metadata_of(pod, "annotations").get(RESIZED_CONTAINER_ANNOTATION))
    choices.append(containers.main_container(pod) if job.spec.pod_ref else None)
    names = {each["name"] for each in pod["spec"]["containers"]}
    return container_named(next((name for name in choices if name in names), None), pod)


def _original_size(job: DeadlineJob, pod: Json, container: Json, batch_job: Json | None) -> Size:
    """Return a container's original size, from the record that a tenant can least easily edit."""

    def annotated(item: Json) -> Size | None:
        annotations = containers.metadata_of(item, "annotations")
        is_about_it = annotations.get(RESIZED_CONTAINER_ANNOTATION) in (None, container["name"])
        return containers.annotated_size(annotations) if is_about_it else None

    claimed, present = None, size_of(container)
    if batch_job and job.spec.job:
        # A Job's template can change only while it is suspended, unlike its own annotations.
        if size := annotated(batch_job["spec"]["template"]):
            return size
        claimed = annotated(batch_job)
    is_in_status = job.status.target.get("container", container["name"]) == container["name"]
    stored = original_sizes(job.status).get(pod["metadata"]["uid"]) if is_in_status else None
    if stored and not claimed:
        return stored
    if not (claimed := claimed or annotated(pod)):
        return present
    # A size that a tenant could have edited is cut to what they could ask for anyway: the
    # administrator's ceiling bounds `cpu.max`, and the present size has passed admission.
    request = max(job.spec.cpu.max, present.cpu)
    limit = max(request, present.limit or 0.0)
    return Size(cpu=min(claimed.cpu, request), limit=claimed.limit and min(claimed.limit, limit))


def why_unresizable(pod_spec: Json, container: Json, qos: str) -> Reason | None:
    """Say why a pod cannot be counted on to be resized, as far as its spec alone tells."""
    if pod_level.has_resources(pod_spec):
        return pod_level.UNSUPPORTED
    return _why_unsafe(pod_spec, container, qos, math.inf)


def _why_unsafe(pod_spec: Json, container: Json, qos: str, highest: float) -> Reason | None:
    """Say why a pod cannot be resized in place, or only at a cost to the job."""
    if containers.is_for_windows(pod_spec):
        return Reason("WindowsPod", "A Windows pod cannot be resized in place")
    if qos == "BestEffort":
        message = "A BestEffort pod can never be resized; give it a CPU request in its template"
        return Reason("BestEffortPod", message)
    # A container with no limit of its own has the pod's, so a change of that could restart it too.
    touched = _all_containers(pod_spec) if pod_level.has_resources(pod_spec) else (container,)
    for policy in (policy for each in touched for policy in each.get("resizePolicy") or ()):
        if (policy.get("resourceName"), policy.get("restartPolicy")) == ("cpu", "RestartContainer"):
            message = "A resize would restart the container; set its resizePolicy to NotRequired"
            return Reason("ResizeWouldRestart", message)
    if max(cpu_of(container, "requests"), cpu_of(container, "limits")) > highest:
        message = "The pod is larger than a LimitRange now allows, so it could never grow back"
        return Reason("AboveLimitRange", message)
    return None


def qos_class(pod_spec: Json) -> str:
    """Return the class that these resources give a pod, once its defaults are filled in."""
    pairs = [(each, name) for each in _class_holders(pod_spec) for name in ("cpu", "memory")]
    if not any(any(_request_and_limit(*pair)) for pair in pairs):
        return "BestEffort"
    return "Guaranteed" if all(_is_pinned(*pair) for pair in pairs) else "Burstable"


def limit_gap(qos: str, paced: str, pod_spec: Json) -> int:
    only_cpu_differs = all(
        _is_pinned(each, "memory") and (each.get("name", paced) == paced or _is_pinned(each, "cpu"))
        for each in _class_holders(pod_spec)
    )
    return int(qos == "Burstable" and only_cpu_differs)


def _class_holders(pod_spec: Json) -> list[Json]:
    """Return those whose resources decide the QoS class: the pod itself, or else its containers."""
    return [pod_spec] if pod_level.has_resources(pod_spec) else _all_containers(pod_spec)


def _all_containers(pod_spec: Json) -> list[Json]:
    return [*pod_spec["containers"], *(pod_spec.get("initContainers") or ())]


def _request_and_limit(container: Json, resource: str) -> list[object]:
    sides = ((container.get("resources") or {}).get(side) for side in ("requests", "limits"))
    return [parse_amount((side or {}).get(resource, 0)) for side in sides]


def _is_pinned(container: Json, resource: str) -> bool:
    request, limit = _request_and_limit(container, resource)
    return bool(limit) and request == limit
