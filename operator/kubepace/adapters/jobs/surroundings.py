"""What the cluster and the namespace allow a Job's pods."""

import math
import time
from dataclasses import replace

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs import sources
from kubepace.adapters.jobs.cpu_rules import CpuRules, cpu_of
from kubepace.adapters.jobs.limit_ranges import ContainerLimits, as_admitted, container_limits
from kubepace.adapters.jobs.workloads import sidecars_of
from kubepace.adapters.kube.client import EVENTS, LIMIT_RANGES, QUOTAS, Kube
from kubepace.adapters.kube.informers import DELETED, Informers
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu, millicores
from kubepace.policy.deadlinejob.workload import Bounds, Cause

DISCOVERY_SECONDS = 30.0


class Surroundings:
    def __init__(self, kube: Kube, informers: Informers) -> None:
        self._kube, self._informers = kube, informers
        self._can_resize, self._discovered_at = False, -math.inf

    async def require_resize(self) -> None:
        if not self._can_resize and time.monotonic() - self._discovered_at > DISCOVERY_SECONDS:
            served = (await self._kube.get("/api/v1"))["resources"]
            self._can_resize = any(resource["name"] == "pods/resize" for resource in served)
            self._discovered_at = time.monotonic()
        if not self._can_resize:
            raise MistakeError(
                "ResizeUnsupported",
                "This cluster cannot resize pods in place. That needs Kubernetes 1.33 or later,"
                " with the feature gate InPlacePodVerticalScaling on",
            )

    async def limits(self, namespace: str, subscriber: Subscriber) -> ContainerLimits:
        source = sources.limit_ranges(self._informers.widest(namespace))
        found = await self._informers.read(subscriber, source, namespace)
        return container_limits([each for each in found if DELETED not in each])

    async def fresh_limits(self, namespace: str) -> ContainerLimits:
        return container_limits((await self._kube.get(LIMIT_RANGES.path(namespace)))["items"])

    async def first_bounds(
        self, namespace: str, template: Json, rules: CpuRules, pods: int
    ) -> Bounds:
        """A pod over quota is never created, and so could never be brought down to size."""
        bounds = rules.bounds()
        others = [
            as_admitted(container, rules.limits)
            for container in template["spec"]["containers"] + sidecars_of(template["spec"])
            if container["name"] != rules.container["name"]
        ]
        sides = {"cpu": "requests", "requests.cpu": "requests"}
        if rules.mode in (LimitMode.FOLLOW, LimitMode.BURST):
            sides["limits.cpu"] = "limits"
        for quota in (await self._kube.get(QUOTAS.path(namespace)))["items"]:
            hard, used = quota["spec"].get("hard", {}), quota["status"].get("used", {})
            for name in hard.keys() & sides:
                free = millicores(hard[name]) - millicores(used.get(name, 0))
                share = free // pods - sum(cpu_of(each, sides[name]) or 0 for each in others)
                if sides[name] == "limits":
                    # Under Burst, no smaller request would lower the limit.
                    kept = rules.written_limit if rules.mode is LimitMode.BURST else 0
                    share = max(share, kept) - rules.gap
                most = max(share / 1000, rules.cpu.least, bounds.lowest)
                if most < bounds.highest and not bounds.why_fixed:
                    left = format_cpu(max(free, 0) / 1000)
                    message = f"quota {quota['metadata']['name']} has {left} of {name} left"
                    bounds = replace(
                        bounds, highest=most, why_highest=Finding(Cause.QUOTA, message)
                    )
        return bounds

    async def why_no_pod(self, namespace: str, job_uid: str) -> str:
        """The Job controller reports a refused pod only in an Event."""
        selector = {"fieldSelector": f"involvedObject.uid={job_uid}"}
        events = (await self._kube.get(EVENTS.path(namespace), selector))["items"]
        attempts = [e for e in events if e.get("reason") in ("FailedCreate", "SuccessfulCreate")]
        last: Json = max(
            attempts, key=lambda event: int(event["metadata"]["resourceVersion"]), default={}
        )
        if last.get("reason") != "FailedCreate":
            return ""
        # The name of the pod differs with every attempt, and would only make the status churn.
        return str(last["message"].partition("is forbidden: ")[2] or last["message"])
