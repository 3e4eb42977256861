"""Reads from the kubelets, and from metrics-server for each node whose kubelet is not trusted."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.kubelets import ClosedKubeletError
from kubepace.adapters.usage.source import Meters, Samples, UsageSource

logger = logging.getLogger(__name__)

# How long a kubelet that is not trusted, or a metrics-server that failed, is left alone.
KUBELET_REST_SECONDS = 60.0
SERVER_REST_SECONDS = 15.0
# No node's name begins so.
_BY_NAMESPACE = "namespace/"

T = TypeVar("T")


class KubeletsOrMetricsServer:
    def __init__(self, kubelets: UsageSource, server: UsageSource) -> None:
        self._kubelets, self._server = kubelets, server
        self._closed: dict[str, float] = {}
        """When each kubelet that metrics-server stands in for was last tried."""
        self._namespaces: dict[str, str] = {}
        """For each node, a namespace in which to try metrics-server."""
        self._server_failure: tuple[float, str] | None = None

    @property
    def stale_after(self) -> float:
        return (self._server if self._closed else self._kubelets).stale_after

    @property
    def sample_period(self) -> float:
        return (self._server if self._closed else self._kubelets).sample_period

    def batch(self, namespace: str, node: str) -> str:
        self._namespaces[node] = namespace
        return _BY_NAMESPACE + namespace if node in self._closed else node

    async def fetch(self, batch: str) -> Samples:
        return await self._read(batch, lambda source, each: source.fetch(each))

    async def fetch_with_memory(self, batch: str) -> Meters:
        return await self._read(batch, lambda source, each: source.fetch_with_memory(each))

    async def _read(self, batch: str, read: Callable[[UsageSource, str], Awaitable[T]]) -> T:
        if batch.startswith(_BY_NAMESPACE):
            reading = read(self._server, batch.removeprefix(_BY_NAMESPACE))
            return (await asyncio.gather(reading, self._try_a_kubelet_again()))[0]
        try:
            return await read(self._kubelets, batch)
        except ClosedKubeletError as error:
            closed = error
        failed_at, failure = self._server_failure or (0.0, None)
        if failure is None or time.monotonic() - failed_at >= SERVER_REST_SECONDS:
            try:
                # Those who wait for this poll then look again, and are given the other batch.
                found = await read(self._server, self._namespaces[batch])
            except OutsideError as error:
                self._server_failure = time.monotonic(), (failure := str(error))
            else:
                self._fall_back(batch, closed)
                return found
        raise OutsideError(f"{closed}. As a fall-back, {failure}") from closed

    def _fall_back(self, node: str, cause: ClosedKubeletError) -> None:
        if node not in self._closed:
            level = logging.INFO if self._closed else logging.WARNING
            logger.log(level, "CPU time on %s now comes from metrics-server: %s", node, cause.brief)
        self._closed[node], self._server_failure = time.monotonic(), None

    async def _try_a_kubelet_again(self) -> None:
        """Its certificate, or `caFile`, may have been replaced."""
        node = min(self._closed, key=self._closed.__getitem__, default=None)
        if node is None or time.monotonic() - self._closed[node] < KUBELET_REST_SECONDS:
            return
        self._closed[node] = time.monotonic()
        try:
            await self._kubelets.fetch(node)
            logger.info("CPU time on %s comes from its kubelet again", node)
        except ClosedKubeletError:
            return
        except OutsideError:
            pass  # The node may be gone. If it is not, its next poll finds out afresh.
        self._closed.pop(node, None)
