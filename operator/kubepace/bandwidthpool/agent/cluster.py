"""The agent's two exchanges with the API server: it watches pools and pods, and writes its report.

The operator and the agents never call each other. Orders arrive in each pool's status, and answers
go into the node's BandwidthReport, so each object has one writer.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from kubepace.api import bandwidthreport
from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthreport import BandwidthReport, BandwidthReportStatus, PodReport
from kubepace.api.base import API_VERSION, Json
from kubepace.bandwidthpool.agent.policy import plan
from kubepace.bandwidthpool.observer import POOLS
from kubepace.bandwidthpool.policy.groups import groups_by_age, is_worker
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import BANDWIDTH_REPORTS, NODES, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import pick, with_view

logger = logging.getLogger(__name__)

LIST_RETRY_SECONDS, WRITE_RETRY_SECONDS = 1.0, 2.0
# A heartbeat follows a check of the kernel, so it falls due early enough to wait for one.
DUE_SECONDS = bandwidthreport.HEARTBEAT_SECONDS / 2
_ALL = ""


class ClusterWatcher:
    """The watches on the pools and on the node's pods."""

    def __init__(
        self, kube: KubeClient, node: str, namespaces: Sequence[str], on_change: Callable[[], None]
    ) -> None:
        self.view: plan.ClusterView | None = None
        """None until everything has been listed. It is kept while the API server is away."""
        self._informers = Informers(kube, cluster_wide=not namespaces)
        self._on_change = on_change
        scopes: Sequence[str | None] = sorted(set(namespaces)) or [None]
        on_node = f"spec.nodeName={node}"
        self._pools = [WatchSpec(POOLS, ns, "", _trim_pool, lambda _: _ALL) for ns in scopes]
        self._pods = [WatchSpec(PODS, ns, "", _trim_pod, lambda _: _ALL, on_node) for ns in scopes]

    async def run(self) -> None:
        changed, complaint = asyncio.Event(), ""
        with closing(Subscriber(changed.set)) as subscriber:
            while True:
                changed.clear()
                try:
                    pools = await self._read(subscriber, self._pools)
                    pods = await self._read(subscriber, self._pods)
                except (TerminalError, TransientError) as error:
                    if complaint != (complaint := str(error)):
                        logger.warning("Keeping the limits as they are: %s", complaint)
                    await asyncio.sleep(LIST_RETRY_SECONDS)
                    continue
                self._update(dict(pools), pods)
                await changed.wait()

    async def _read(self, subscriber: Subscriber, watches: Sequence[WatchSpec]) -> list[Any]:
        lists = [await self._informers.views(subscriber, watch, _ALL) for watch in watches]
        return [item for items in lists for item in items]

    def _update(self, pools: dict[str, BandwidthPool | str], pods: list[plan.NodePod]) -> None:
        unreadable = frozenset(uid for uid, pool in pools.items() if isinstance(pool, str))
        for uid in unreadable - (self.view.unreadable_pools if self.view else frozenset()):
            logger.warning("%s", pools[uid])
        # A change to a pool that has no pod here is no reason to read the kernel.
        namespaces = {pod.namespace for pod in pods}
        readable = (pool for pool in pools.values() if isinstance(pool, BandwidthPool))
        groups = groups_by_age(pool for pool in readable if pool.metadata.namespace in namespaces)
        view = plan.ClusterView(pods, groups, unreadable)
        if view != self.view:
            self.view = view
            self._on_change()


def _trim_pod(pod: Json) -> Json:
    return with_view(pod, plan.read_pod(pod) if is_worker(pod) else None)


def _trim_pool(raw: Json) -> Json:
    """Keep the pool's UID with either its orders, or the warning that it cannot be read."""
    meta = raw["metadata"]
    if meta.get("deletionTimestamp"):
        return with_view(raw, None)
    # The rest of the status, such as the bill, changes often and concerns no agent.
    groups = [pick(g, "name", "desiredRate") for g in raw.get("status", {}).get("groups") or ()]
    metadata = pick(meta, "uid", "namespace", "name", "creationTimestamp")
    try:
        trimmed = {"metadata": metadata, "spec": raw.get("spec"), "status": {"groups": groups}}
        pool = BandwidthPool.model_validate(trimmed)
        plan.parse_networks(pool.spec.enforcement.except_cidrs)
        if any(g.desired_rate is not None and g.desired_rate < 8 for g in pool.status.groups):
            raise ValueError("a desiredRate is under one byte a second")
    except (ValueError, ArithmeticError) as error:
        name, cause = f"{meta['namespace']}/{meta['name']}", " ".join(str(error).split())
        warning = f"The pool {name} cannot be read, so its pods keep the limits they have: {cause}"
        return with_view(raw, (meta["uid"], warning))
    return with_view(raw, (meta["uid"], pool))


class ReportWriter:
    """The writer of the node's BandwidthReport, on each change and as a heartbeat."""

    def __init__(self, kube: KubeClient, node: str) -> None:
        self._kube, self._node, self._path = kube, node, BANDWIDTH_REPORTS.path(None, node)
        self._pods: list[PodReport] = []
        self._checked_at, self._can_wake = 0.0, False
        self._submitted = asyncio.Event()
        self._written: tuple[list[PodReport], bool] | None = None
        self._written_at = -math.inf

    def submit(self, pods: list[PodReport], *, can_wake: bool) -> None:
        """Take what a check of the kernel has just found."""
        known = {(pod.uid, pod.message) for pod in self._pods}
        for pod in pods:
            if pod.reason and (pod.uid, pod.message) not in known:
                logger.warning("%s/%s is not shaped. %s", pod.namespace, pod.name, pod.message)
        self._pods = plan.keeping_since(pods[: bandwidthreport.MAX_PODS], self._pods)
        self._checked_at, self._can_wake = time.time(), can_wake
        self._submitted.set()

    async def run(self) -> None:
        complaint = ""
        while await self._submitted.wait():
            self._submitted.clear()
            is_known = (self._pods, self._can_wake) == self._written
            if is_known and time.monotonic() - self._written_at < DUE_SECONDS:
                continue
            try:
                await self._write()
                complaint = ""
            except TransientError as error:
                if complaint != (complaint := str(error)):
                    logger.warning("Cannot write the report: %s", complaint)
                # The write may have been stored all the same, so the next one is never skipped.
                self._written_at = -math.inf
                await asyncio.sleep(WRITE_RETRY_SECONDS)
                self._submitted.set()

    async def _write(self) -> None:
        if self._written is None:
            earlier = await self._reported_pods()
            self._pods = plan.keeping_since(self._pods, earlier)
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
        self._written, self._written_at = (pods, status.can_wake), time.monotonic()

    async def _reported_pods(self) -> list[PodReport]:
        found = await self._kube.find(self._path)
        try:
            return BandwidthReport.model_validate(found).status.pods if found else []
        except ValueError:
            return []

    async def _create(self, status: Json) -> None:
        """Create the report with its node as the owner, so that both are deleted together."""
        uid = (await self._kube.get(NODES.path(None, self._node)))["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": uid}
        report = {
            "apiVersion": API_VERSION,
            "kind": bandwidthreport.BANDWIDTH_REPORT.name,
            "metadata": {"name": self._node, "ownerReferences": [owner]},
            "status": status,
        }
        await self._kube.create(BANDWIDTH_REPORTS.path(), report)
