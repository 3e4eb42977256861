"""Reads CPU use from metrics-server, which has rates but no counters."""

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import ApiError, Kube, Resource
from kubepace.adapters.usage.source import Samples
from kubepace.api.units import parse_amount, parse_time
from kubepace.policy.deadlinejob.workload import Rate

POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods")


class MetricsServerUsage:
    # Its default resolution is 60 s, and a rate takes two samples.
    stale_after = 150.0
    sample_period = 40.0

    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def batch(self, namespace: str, node: str) -> str:
        return namespace

    async def fetch(self, batch: str) -> Samples:
        try:
            listing = await self._kube.get(POD_METRICS.path(batch))
        except ApiError as error:
            cause = "it is not installed; set usage.source" if error.code == 404 else error
            raise OutsideError(f"metrics-server did not answer: {cause}") from error
        return {
            (batch, pod["metadata"]["name"], container["name"]): Rate(
                parse_time(pod["timestamp"]), float(parse_amount(container["usage"]["cpu"]))
            )
            for pod in listing.get("items") or ()
            for container in pod.get("containers") or ()
            if "cpu" in container.get("usage", ())
        }
