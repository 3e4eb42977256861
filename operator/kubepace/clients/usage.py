"""The sources of containers' CPU time and memory: kubelets, metrics-server or Prometheus.

Each implements `UsageSource`, and `usage_source` picks the one that `usage.source` names. The
default is the kubelets, with metrics-server standing in for any whose certificate is not trusted.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Protocol, TypeVar

from msgspec import Struct

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.api.units import parse_amount, parse_duration, parse_time
from kubepace.clients.connections import Connections, Server
from kubepace.clients.prometheus import fill_in, query
from kubepace.common.errors import TransientError
from kubepace.common.samples import MemoryPeak, Rate, Usage
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.kube.kubelet import KubeletClient, UntrustedKubeletError
from kubepace.kube.kubelet_summary import CPU_AND_MEMORY, Memory

logger = logging.getLogger(__name__)

ContainerKey = tuple[str, str, str]
"""A container's namespace, pod and name."""
Samples = dict[ContainerKey, Usage | Rate]

POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods")
# A range keeps each sample's own time, where an instant query would stamp it with the present.
_QUERY = '$metric{namespace="$namespace",container!=""}[2m]'
_CPU_METRIC = "container_cpu_usage_seconds_total"
_MEMORY_METRIC = "container_memory_working_set_bytes"
# How long a kubelet that is not trusted, or a metrics-server that failed, is left alone.
KUBELET_REST_SECONDS = 60.0
SERVER_REST_SECONDS = 15.0
# This marks a batch of metrics-server. No node's name can begin so.
_BY_NAMESPACE = "namespace/"
T = TypeVar("T")


class CpuAndMemory(Struct, frozen=True, gc=False):
    """A container's CPU use, and its working set at about the same time."""

    cpu: Usage | Rate
    memory_bytes: float | None


CpuAndMemorySamples = dict[ContainerKey, CpuAndMemory]


class UsageSource(Protocol):
    """A source of CPU time and memory, which is polled in batches of pods."""

    @property
    def stale_after(self) -> float:
        """The age at which a sample is overdue."""

    @property
    def sample_period(self) -> float:
        """The usual seconds between two samples."""

    def batch(self, namespace: str, node: str) -> str:
        """Name the one call that covers a pod, and as many others as possible."""

    async def fetch(self, batch: str) -> Samples: ...

    async def fetch_with_memory(self, batch: str) -> CpuAndMemorySamples:
        """Fetch memory too. It is a separate call, so that only those who need it pay for it."""


class KubeletUsage:
    """Reads the counters in the kubelets' summaries, with one call for each node."""

    stale_after = 50.0
    sample_period = 15.0

    def __init__(self, kubelets: KubeletClient) -> None:
        self._kubelets = kubelets

    def batch(self, namespace: str, node: str) -> str:
        return node

    async def fetch(self, batch: str) -> Samples:
        return {key: usage for key, usage, _ in await self._containers(batch)}

    async def fetch_with_memory(self, batch: str) -> CpuAndMemorySamples:
        return {
            key: CpuAndMemory(usage, memory.working_set_bytes if memory else None)
            for key, usage, memory in await self._containers(batch)
        }

    async def _containers(self, node: str) -> Iterator[tuple[ContainerKey, Usage, Memory | None]]:
        summary = await self._kubelets.summary(node, CPU_AND_MEMORY, only_cpu_and_memory=True)
        return (
            (
                (pod.pod_ref.namespace, pod.pod_ref.name, container.name),
                Usage(cpu.time.timestamp(), cpu.usage_core_nano_seconds / 1e9, cpu.stalled_seconds),
                container.memory,
            )
            for pod in summary.pods or ()
            for container in pod.containers or ()
            if (cpu := container.cpu) and cpu.time and cpu.usage_core_nano_seconds is not None
        )


class MetricsServerUsage:
    """Reads metrics-server, which has rates but no counters, with one call for each namespace."""

    # Its default resolution is 60 s, and a rate takes two samples.
    stale_after = 150.0
    sample_period = 40.0

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube

    def batch(self, namespace: str, node: str) -> str:
        return namespace

    async def fetch(self, batch: str) -> Samples:
        return {
            key: Rate(parse_time(pod["timestamp"]), float(parse_amount(used["cpu"])))
            for key, pod, used in await self._containers(batch)
        }

    async def fetch_with_memory(self, batch: str) -> CpuAndMemorySamples:
        return {key: _cpu_and_memory(pod, used) for key, pod, used in await self._containers(batch)}

    async def _containers(self, namespace: str) -> Iterator[tuple[ContainerKey, Json, Json]]:
        try:
            listing = await self._kube.get(POD_METRICS.path(namespace))
        except ApiError as error:
            cause = "it is not installed; set usage.source" if error.code == 404 else error
            raise TransientError(f"metrics-server did not answer: {cause}") from error
        return (
            ((namespace, pod["metadata"]["name"], container["name"]), pod, container["usage"])
            for pod in listing.get("items") or ()
            for container in pod.get("containers") or ()
            if "cpu" in container.get("usage", ())
        )


def _cpu_and_memory(pod: Json, used: Json) -> CpuAndMemory:
    cores = float(parse_amount(used["cpu"]))
    # Go writes a duration to the nanosecond, and ours end at the millisecond.
    window = parse_duration(re.sub(r"(\.\d{3})\d+", r"\1", pod["window"]))
    rate = Rate(parse_time(pod["timestamp"]), cores, window)
    return CpuAndMemory(rate, float(parse_amount(used["memory"])) if "memory" in used else None)


class PrometheusUsage:
    """Reads cAdvisor's metrics from a Prometheus, with one query for each namespace."""

    stale_after = 120.0
    sample_period = 30.0

    def __init__(self, server: Server) -> None:
        self._server = server

    def batch(self, namespace: str, node: str) -> str:
        return namespace

    async def fetch(self, batch: str) -> Samples:
        cpu = await self._newest(_CPU_METRIC, batch)
        return {key: Usage(*sample) for key, sample in cpu.items()}

    async def fetch_with_memory(self, batch: str) -> CpuAndMemorySamples:
        cpu = await self._newest(_CPU_METRIC, batch)
        memory = await self._newest(_MEMORY_METRIC, batch)
        samples = {}
        for key, (at, cpu_seconds) in cpu.items():
            memory_at, size = memory.get(key, (at, None))
            # A series that has ended must not borrow the freshness of the other.
            is_current = at - memory_at <= self.sample_period
            samples[key] = CpuAndMemory(Usage(at, cpu_seconds), size if is_current else None)
        return samples

    async def _newest(self, metric: str, namespace: str) -> dict[ContainerKey, tuple[float, float]]:
        """Return each container's last time and value."""
        _, matrix = await query(self._server, fill_in(_QUERY, metric=metric, namespace=namespace))
        samples = {}
        # A restarted container has several series, of which the newest must win.
        for series in sorted(matrix, key=lambda each: each["values"][-1][0]):
            labels, (at, value) = series["metric"], series["values"][-1]
            if math.isfinite(float(value)):
                samples[namespace, labels.get("pod"), labels["container"]] = at, float(value)
        return samples


class KubeletsOrMetricsServer:
    """Reads the kubelets, and metrics-server for each node whose kubelet is not trusted.

    Meanwhile every sample is overdue only after metrics-server's longer time, and such a kubelet is
    tried again at most once a minute.
    """

    def __init__(self, kubelets: UsageSource, server: UsageSource) -> None:
        self._kubelets, self._server = kubelets, server
        self._untrusted: dict[str, float] = {}
        """When each kubelet that metrics-server stands in for was last tried."""
        self._namespaces: dict[str, str] = {}
        """For each node, a namespace in which to try metrics-server."""
        self._server_failure: tuple[float, str] | None = None

    @property
    def stale_after(self) -> float:
        return (self._server if self._untrusted else self._kubelets).stale_after

    @property
    def sample_period(self) -> float:
        return (self._server if self._untrusted else self._kubelets).sample_period

    def batch(self, namespace: str, node: str) -> str:
        self._namespaces[node] = namespace
        return _BY_NAMESPACE + namespace if node in self._untrusted else node

    async def fetch(self, batch: str) -> Samples:
        return await self._read(batch, lambda source, each: source.fetch(each))

    async def fetch_with_memory(self, batch: str) -> CpuAndMemorySamples:
        return await self._read(batch, lambda source, each: source.fetch_with_memory(each))

    async def _read(self, batch: str, read: Callable[[UsageSource, str], Awaitable[T]]) -> T:
        if batch.startswith(_BY_NAMESPACE):
            reading = read(self._server, batch.removeprefix(_BY_NAMESPACE))
            return (await asyncio.gather(reading, self._try_a_kubelet_again()))[0]
        try:
            return await read(self._kubelets, batch)
        except UntrustedKubeletError as error:
            untrusted = error
        failed_at, failure = self._server_failure or (0.0, None)
        if failure is None or time.monotonic() - failed_at >= SERVER_REST_SECONDS:
            try:
                # This poll's subscribers are then woken, and are given the other batch.
                found = await read(self._server, self._namespaces[batch])
            except TransientError as error:
                self._server_failure = time.monotonic(), (failure := str(error))
            else:
                self._fall_back(batch, untrusted)
                return found
        raise TransientError(f"{untrusted}. As a fall-back, {failure}") from untrusted

    def _fall_back(self, node: str, cause: UntrustedKubeletError) -> None:
        if node not in self._untrusted:
            level = logging.INFO if self._untrusted else logging.WARNING
            logger.log(level, "CPU time on %s now comes from metrics-server: %s", node, cause.brief)
        self._untrusted[node], self._server_failure = time.monotonic(), None

    async def _try_a_kubelet_again(self) -> None:
        """Retry one untrusted kubelet, since its certificate or `caFile` may have changed."""
        node = min(self._untrusted, key=self._untrusted.__getitem__, default=None)
        if node is None or time.monotonic() - self._untrusted[node] < KUBELET_REST_SECONDS:
            return
        self._untrusted[node] = time.monotonic()
        try:
            await self._kubelets.fetch(node)
            logger.info("CPU time on %s comes from its kubelet again", node)
        except UntrustedKubeletError:
            return
        except TransientError:
            pass  # The node may be gone. If it is not, its next poll finds out afresh.
        self._untrusted.pop(node, None)


async def fetch_with_peaks(source: UsageSource, batch: str, before: Samples | None) -> Samples:
    """Fetch the next samples of a poll, each with its container's peak memory over all of them."""
    samples: Samples = {}
    for key, reading in (await source.fetch_with_memory(batch)).items():
        cpu, size, last = reading.cpu, reading.memory_bytes, (before or {}).get(key)
        peak = last.memory if last else None
        if last and peak and last.at == cpu.at and (size or 0.0) <= peak.size:
            # Most polls show a sample that the one before had too.
            samples[key] = last
            continue
        # No running program has a working set of zero.
        if size and peak:
            since = peak.since if cpu.at - peak.until <= source.stale_after else cpu.at
            peak = MemoryPeak(max(size, peak.size), since, max(cpu.at, peak.until))
        elif size:
            peak = MemoryPeak(size, cpu.at, cpu.at)
        if isinstance(cpu, Usage):
            samples[key] = Usage(cpu.at, cpu.cpu_seconds, cpu.stalled_seconds, peak)
        else:
            # As in `fetch`, a rate stands for the whole time between two scrapes.
            samples[key] = Rate(cpu.at, cpu.cores, memory=peak)
    return samples


def usage_source(
    settings: Settings, kube: KubeClient, kubelets: KubeletClient, connections: Connections
) -> UsageSource:
    match settings.usage.source:
        case "kubelet":
            return KubeletsOrMetricsServer(KubeletUsage(kubelets), MetricsServerUsage(kube))
        case "metrics-server":
            return MetricsServerUsage(kube)
        case "prometheus":
            return PrometheusUsage(connections.for_operator(settings.usage.connection or ""))
