"""Writes the node's BandwidthReport."""

import asyncio
import logging
import math
import time

from kubepace.api.bandwidthreport import (
    BANDWIDTH_REPORT,
    HEARTBEAT_SECONDS,
    MAX_PODS,
    BandwidthReport,
    BandwidthReportStatus,
    PodReport,
)
from kubepace.api.base import API_VERSION, Json
from kubepace.bandwidthpool.agent.policy.plan import keeping_since
from kubepace.common.errors import TransientError
from kubepace.kube.client import BANDWIDTH_REPORTS, NODES, ApiError, KubeClient

logger = logging.getLogger(__name__)

# A heartbeat follows a check of the kernel, so it needs time in hand to wait for one.
DUE_SECONDS = HEARTBEAT_SECONDS / 2
RETRY_SECONDS = 2.0


class ReportWriter:
    def __init__(self, kube: KubeClient, node: str) -> None:
        self._kube, self._node, self._path = kube, node, BANDWIDTH_REPORTS.path(None, node)
        self._pods: list[PodReport] = []
        self._checked_at, self._can_wake = 0.0, False
        self._offered = asyncio.Event()
        self._written: list[PodReport] | None = None
        self._written_at, self._wrote_can_wake = -math.inf, False

    def offer(self, pods: list[PodReport], *, can_wake: bool) -> None:
        """Takes what a check of the kernel has just found."""
        known = {(pod.uid, pod.message) for pod in self._pods}
        for pod in pods:
            if pod.reason and (pod.uid, pod.message) not in known:
                logger.warning("%s/%s is not shaped. %s", pod.namespace, pod.name, pod.message)
        self._pods, self._checked_at = keeping_since(pods[:MAX_PODS], self._pods), time.time()
        self._can_wake = can_wake
        self._offered.set()

    async def run(self) -> None:
        complaint = ""
        while await self._offered.wait():
            self._offered.clear()
            is_known = (self._pods, self._can_wake) == (self._written, self._wrote_can_wake)
            if is_known and time.monotonic() - self._written_at < DUE_SECONDS:
                continue
            try:
                await self._write()
                complaint = ""
            except TransientError as error:
                if complaint != (complaint := str(error)):
                    logger.warning("Cannot write the report: %s", complaint)
                # The write may have landed all the same.
                self._written_at = -math.inf
                await asyncio.sleep(RETRY_SECONDS)
                self._offered.set()

    async def _write(self) -> None:
        if self._written is None:
            self._written = await self._earlier()
            self._pods = keeping_since(self._pods, self._written)
        pods, shaped = self._pods, sum(pod.rate is not None for pod in self._pods)
        status = BandwidthReportStatus(
            heartbeat_at=self._checked_at, shaped=shaped, can_wake=self._can_wake, pods=pods
        )
        try:
            await self._kube.patch(self._path, {"status": status.to_json()})
        except ApiError as error:
            if error.code != 404:
                raise
            await self._create(status.to_json())
        self._written, self._written_at = pods, time.monotonic()
        self._wrote_can_wake = status.can_wake

    async def _earlier(self) -> list[PodReport]:
        found = await self._kube.find(self._path)
        try:
            return BandwidthReport.model_validate(found).status.pods if found else []
        except ValueError:
            return []

    async def _create(self, status: Json) -> None:
        node = await self._kube.get(NODES.path(None, self._node))
        uid = node["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": uid}
        report = {
            "apiVersion": API_VERSION,
            "kind": BANDWIDTH_REPORT.name,
            "metadata": {"name": self._node, "ownerReferences": [owner]},
            "status": status,
        }
        await self._kube.create(BANDWIDTH_REPORTS.path(), report)
