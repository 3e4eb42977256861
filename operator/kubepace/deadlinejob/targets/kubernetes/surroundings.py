"""What the cluster and the namespace allow a Job's pods."""

import math
import time

from kubepace.api.base import Json
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.targets.kubernetes import watches
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges, parse_limit_ranges
from kubepace.kube.client import EVENTS, LIMIT_RANGES, QUOTAS, KubeClient
from kubepace.kube.informer import DELETED, Informers

DISCOVERY_SECONDS = 30.0


class Surroundings:
    def __init__(self, kube: KubeClient, informers: Informers) -> None:
        self._kube, self._informers = kube, informers
        self._can_resize, self._discovered_at = False, -math.inf

    async def require_resize(self) -> None:
        if not self._can_resize and time.monotonic() - self._discovered_at > DISCOVERY_SECONDS:
            served = (await self._kube.get("/api/v1"))["resources"]
            self._can_resize = any(resource["name"] == "pods/resize" for resource in served)
            self._discovered_at = time.monotonic()
        if not self._can_resize:
            raise TerminalError(
                "ResizeUnsupported",
                "This cluster cannot resize pods in place. That needs Kubernetes 1.33 or later,"
                " with the feature gate InPlacePodVerticalScaling on",
            )

    async def limits(self, namespace: str, subscriber: Subscriber) -> LimitRanges:
        source = watches.limit_ranges(self._informers.widest(namespace))
        found = await self._informers.read(subscriber, source, namespace)
        return parse_limit_ranges([each for each in found if DELETED not in each])

    async def fresh_limits(self, namespace: str) -> LimitRanges:
        return parse_limit_ranges((await self._kube.get(LIMIT_RANGES.path(namespace)))["items"])

    async def quotas(self, namespace: str) -> list[Json]:
        return list((await self._kube.get(QUOTAS.path(namespace)))["items"])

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
