"""How a whole pod's CPU, which the scheduler and quotas count, follows from one container's."""

from dataclasses import dataclass
from typing import Self

from kubepace.adapters.jobs.sizes import size_of
from kubepace.adapters.jobs.workloads import sidecars_of
from kubepace.api.base import Json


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
