"""Follows the pools and the node's pods."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import closing

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.base import Json
from kubepace.bandwidthpool.agent.policy.plan import ClusterView, networks, worker_from
from kubepace.bandwidthpool.observer import POOLS
from kubepace.bandwidthpool.policy.membership import groups_by_age, is_worker
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import PODS, KubeClient
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import pick

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
_ALL = ""


class ClusterWatcher:
    def __init__(
        self, kube: KubeClient, node: str, namespaces: Sequence[str], on_change: Callable[[], None]
    ) -> None:
        self.view: ClusterView | None = None
        """None until everything has been listed. It stands while the API server is away."""
        self._informers = Informers(kube, cluster_wide=not namespaces)
        self._on_change = on_change
        scopes: Sequence[str | None] = sorted(set(namespaces)) or [None]
        on_node = f"spec.nodeName={node}"
        self._pools = [WatchSpec(POOLS, each, "", _trim_pool, _one_group) for each in scopes]
        self._pods = [WatchSpec(PODS, each, "", _trim_pod, _one_group, on_node) for each in scopes]
        self._parsed: dict[str, tuple[Json, BandwidthPool | None]] = {}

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
                        logger.warning("Keeping the limits that stand: %s", complaint)
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                self._take(pools, pods)
                await changed.wait()

    async def _read(self, subscriber: Subscriber, sources: Sequence[WatchSpec]) -> list[Json]:
        lists = [await self._informers.read(subscriber, source, _ALL) for source in sources]
        return [item for items in lists for item in items if DELETED not in item]

    def _take(self, pools: list[Json], pods: list[Json]) -> None:
        self._parsed = {
            pool["metadata"]["uid"]: (pool, self._parse(pool))
            for pool in pools
            if not pool["metadata"].get("deletionTimestamp")
        }
        workers = [worker_from(pod) for pod in pods if is_worker(pod)]
        readable = [pool for _, pool in self._parsed.values() if pool]
        unreadable = frozenset(uid for uid, (_, pool) in self._parsed.items() if not pool)
        # Most changes, such as a pool's bill, are no reason to read the kernel.
        namespaces = {worker.namespace for worker in workers}
        nearby = [pool for pool in readable if pool.metadata.namespace in namespaces]
        view = ClusterView(workers, groups_by_age(nearby), unreadable)
        if view != self.view:
            self.view = view
            self._on_change()

    def _parse(self, raw: Json) -> BandwidthPool | None:
        metadata = raw["metadata"]
        known = self._parsed.get(metadata["uid"])
        if known and known[0] is raw:
            return known[1]
        try:
            pool = BandwidthPool.model_validate(raw)
            networks(pool.spec.enforcement.except_cidrs)
            if any(
                each.desired_rate is not None and each.desired_rate < 8
                for each in pool.status.groups
            ):
                raise ValueError("a desiredRate is under one byte a second")
        except (ValueError, ArithmeticError) as error:
            if not known or known[1]:
                logger.warning(
                    "The pool %s/%s cannot be read, so its pods keep the limits they have: %s",
                    metadata["namespace"],
                    metadata["name"],
                    " ".join(str(error).split()),
                )
            return None
        return pool


def _one_group(_: Json) -> str:
    return _ALL


def _identity(item: Json, *more: str) -> Json:
    keys = ("uid", "namespace", "name", "resourceVersion", "creationTimestamp", "deletionTimestamp")
    return pick(item["metadata"], *keys, *more)


def _trim_pool(pool: Json) -> Json:
    groups = pool.get("status", {}).get("groups") or ()
    return {
        "metadata": _identity(pool),
        "spec": pool.get("spec"),
        "status": {"groups": [pick(group, "name", "desiredRate") for group in groups]},
    }


def _trim_pod(pod: Json) -> Json:
    return {
        "metadata": _identity(pod, "labels"),
        "spec": pick(pod["spec"], "hostNetwork"),
        "status": pick(pod.get("status", {}), "phase", "podIP", "podIPs"),
    }
