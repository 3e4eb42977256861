"""The paced container's share of a pod's own `spec.resources`, and the resize that changes it.

The share is the pod-level CPU request or limit, less what the other containers request. Pacing
takes it for the container's size, so one original size is enough to store and to restore. A figure
of the container's own moves with the share if the two are equal, and otherwise never changes.

Only the pod's status tells whether it can be resized. A kubelet reports `allocatedResources` for
the whole pod only under the feature gate InPlacePodLevelResourcesVerticalScaling, and an API server
without that gate drops the field. So a pod keeps its size until its kubelet has reported.
"""

import re
from dataclasses import dataclass
from typing import Self

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.targets.kubernetes.containers import cpu_of
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import OtherContainers
from kubepace.kube.objects import condition

UNSUPPORTED = Reason(
    "PodLevelResources",
    "The pod has its own spec.resources, which Kubernetes resizes only from 1.36 on, with the"
    " feature gate InPlacePodLevelResourcesVerticalScaling on the API server and the pod's node;"
    " set the resources on its containers instead",
)
NO_SHARE = Reason(
    UNSUPPORTED.reason,
    "The pod's spec.resources leaves the container no CPU, or differs from the container's own CPU"
    " limit; set the CPU either on the pod or on its containers",
)
FLOOR = Reason(
    "PodLevelFloor",
    "The pod's spec.resources must cover what its containers request. If another container has no"
    " CPU request, it may need all of it; give that container a request",
)
_SIDES = ("requests", "limits")
# The API server's validation and its check of the node's declared features each name the feature.
_REFUSAL = re.compile("pods with pod-level resources|InPlacePodLevelResourcesVerticalScaling")


def has_resources(pod_spec: Json) -> bool:
    return any((pod_spec.get("resources") or {}).values())


@dataclass(frozen=True, slots=True)
class PodShare:
    """One container's share of the pod-level CPU, in millicores."""

    pod_spec: Json
    own: Json
    """The container as it is written."""
    others: OtherContainers

    @classmethod
    def of(cls, pod_spec: Json, container: Json) -> Self | None:
        """Return None if the pod sets no CPU, or if no one size describes pod and container."""
        if not (has_resources(pod_spec) and _sets_cpu(pod_spec)):
            return None
        share = cls(
            pod_spec, container, OtherContainers.of(pod_spec, container["name"], "requests")
        )
        if any(cpu_of(pod_spec, side) and share.size(side) <= 0 for side in _SIDES):
            return None
        limit = cpu_of(container, "limits")
        is_consistent = not limit or share.size("requests") <= limit == share.size("limits")
        return share if is_consistent else None

    def size(self, side: str) -> int:
        whole = cpu_of(self.pod_spec, side)
        return whole - self.others.beside if whole else cpu_of(self.own, side)

    @property
    def container(self) -> Json:
        """The container, with the share in place of its own CPU."""
        return self.own | {"resources": self._resources(*map(self.size, _SIDES))}

    def status(self, pod: Json, own: Json) -> Json:
        """Return the container's status, with the share that the kubelet has granted."""
        status, (request, limit) = pod["status"], map(self.size, _SIDES)
        overhead = millicores((self.pod_spec.get("overhead") or {}).get("cpu", 0))
        # The request in `status.resources` is read back from a cgroup's weight, which is coarse.
        granted = millicores(status.get("allocatedResources", {}).get("cpu", 0))
        if condition(pod, "PodResizeInProgress").get("reason") == "Error":
            granted = cpu_of(status, "requests") or granted
        if granted:
            request = max(granted - overhead - self.others.beside, 1)
        if not cpu_of(self.pod_spec, "limits"):
            limit = limit and (cpu_of(own, "limits") or limit)
        elif applied := cpu_of(status, "limits"):
            limit = max(applied - overhead - self.others.beside, 1)
        return own | {"resources": self._resources(request, limit)}

    def floor(self, original: float, *, limit_follows: bool) -> float:
        """Return the fewest cores that the API server accepts, and that starve no container."""
        others = [each for each in self.pod_spec["containers"] if each["name"] != self.own["name"]]
        if not all(cpu_of(each, "requests") for each in others):
            return original
        needs = [self.others.init]
        if limit_follows:
            needs += (cpu_of(each, "limits") for each in others)
        # A request that came to equal the share would move with it, and never be restored.
        own = cpu_of(self.own, "requests")
        above_own = own + 1 if 0 < own < self.size("requests") else 0
        return min(max(max(needs) - self.others.beside, above_own) / 1000, original)

    def patch(self, resources: Json) -> Json:
        """Return the part of a pod's spec that gives the container these `resources`."""
        whole: Json = {}
        own: Json = {}
        for side, amounts in resources.items():
            present, kept = cpu_of(self.own, side), dict(amounts)
            if "cpu" in amounts and (cpu_of(self.pod_spec, side) or not present):
                total = millicores(amounts["cpu"]) + self.others.beside
                whole[side] = {"cpu": format_cpu(total / 1000)}
                if not present or present != self.size(side):
                    del kept["cpu"]
            own |= {side: kept} if kept else {}
        return {"resources": whole, "containers": [{"name": self.own["name"], "resources": own}]}

    def _resources(self, request: int, limit: int) -> Json:
        written = self.own.get("resources") or {}
        return {
            side: (written.get(side) or {}) | ({"cpu": f"{cpu}m"} if cpu else {})
            for side, cpu in zip(_SIDES, (request, limit), strict=True)
        }


def as_paced(pod_spec: Json, container: Json) -> Json:
    """Return a container with the size that pacing takes it to have."""
    share = PodShare.of(pod_spec, container)
    return share.container if share else container


def awaits_kubelet(pod: Json) -> bool:
    """Tell whether it is too early to know if a pod's `spec.resources` can be resized."""
    return has_resources(pod["spec"]) and not pod["status"].get("containerStatuses")


def why_fixed(pod: Json, share: PodShare | None, status: DeadlineJobStatus) -> Reason | None:
    """Say why a pod that has `spec.resources` cannot be resized."""
    if "allocatedResources" not in pod["status"] or _was_refused(pod["metadata"]["uid"], status):
        return UNSUPPORTED
    return NO_SHARE if share is None and _sets_cpu(pod["spec"]) else None


def _was_refused(uid: str, status: DeadlineJobStatus) -> bool:
    """Tell whether the API server lacks the feature after all. A shrunk pod goes on asking."""
    return any(
        _REFUSAL.search(run.refusal.message) and (run.cpu or 0.0) >= run.original.cpu
        for run in status.runs
        if run.refusal and run.original and pod_uid_of(run.id) == uid
    )


def _sets_cpu(pod_spec: Json) -> bool:
    return any(cpu_of(pod_spec, side) for side in _SIDES)
