"""The observer that reads nodes, pods and quotas into the planner's `Snapshot`."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

from kubepace.api.base import Json
from kubepace.api.names import IDLE_TAINT, POWER_OFF_TAINT
from kubepace.api.pod_resources import parse_resources
from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube import client
from kubepace.kube.client import QUOTAS, KubeClient
from kubepace.kube.informer import Informers
from kubepace.kube.objects import condition, name_of, namespace_of
from kubepace.planner.policy.model import Demand, NodeSnapshot, PodSnapshot, Snapshot, Stage
from kubepace.scheduling.eviction import why_node_stays
from kubepace.scheduling.fit import NodeCapacity, Taint
from kubepace.scheduling.pods import SeenPod, Storage
from kubepace.scheduling.watches import ALL, CLAIMS, PODS, VOLUMES, watch_all

QUOTA_PERIOD = 15.0
# A held pod counts against quotas, so near a limit it could keep another pod from being created.
SHORT_OF_QUOTA = 0.8
_POD_QUOTAS = ("cpu", "memory", "ephemeral-storage", "pods", "count/pods", "count/jobs.batch")
# These mark a node that is being drained or is due for it, even for a pod that tolerates them.
_LEAVING = (
    POWER_OFF_TAINT,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "node.cluster.x-k8s.io/outdated-revision",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "weave.works/kured-node-reboot",
)


def read_node(item: Json) -> NodeSnapshot:
    meta, spec = item["metadata"], item.get("spec", {})
    taints = tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ()))
    is_leaving = any(each.key.startswith(_LEAVING) for each in taints)
    is_leaving = is_leaving or "deletionTimestamp" in meta or bool(spec.get("unschedulable"))
    allocatable = parse_resources(item.get("status", {}).get("allocatable", {}))
    lasting = tuple(each for each in taints if each.key != IDLE_TAINT)
    return NodeSnapshot(
        name=name_of(item),
        capacity=NodeCapacity(allocatable, meta.get("labels", {}), lasting),
        is_open=condition(item, "Ready").get("status") == "True" and not is_leaving,
        stays_on=why_node_stays(item) is not None,
        has_idle_taint=len(lasting) < len(taints),
    )


NODES = watch_all(client.NODES, read_node, needs_all=False)


def is_short(quota: Json, largest_held: Mapping[str, int]) -> bool:
    """Tell whether a quota is nearly used, or has no room for another pod like a held one."""
    counted = {
        name: size for name, size in quota["spec"].get("hard", {}).items() if _counts_pods(name)
    }
    used = quota.get("status", {}).get("used", {})
    for name, limit in counted.items():
        if name not in used:
            return True
        resource = name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
        hard, taken = (parse_resources({resource: each})[resource] for each in (limit, used[name]))
        # A limit of zero forbids something, and says nothing of room for pods.
        if hard and (
            taken >= SHORT_OF_QUOTA * hard or hard - taken < largest_held.get(resource, 0)
        ):
            return True
    return False


def _counts_pods(name: str) -> bool:
    is_compute = name.startswith(("requests.", "limits.", "hugepages-"))
    return (is_compute and name != "requests.storage") or name in _POD_QUOTAS


class ClusterObserver:
    """The reader of the cluster for the planner. Its watches start with the first snapshot."""

    def __init__(self, kube: KubeClient, informers: Informers, settings: Settings) -> None:
        self._kube, self._informers, self._settings = kube, informers, settings.planner
        self._subscriber = Subscriber(lambda: None)
        self._quotas: dict[str | None, tuple[float, list[Json] | None]] = {}
        """For each scope, when its quotas were listed, and those quotas unless that was refused."""
        self._last_seen: object = None
        self.is_quiet = False
        """Whether the last two snapshots had the same nodes and pods, and no pod awaits a node."""

    def close(self) -> None:
        self._subscriber.close()
        self._last_seen = None

    async def observe(self, demands: Mapping[str, Demand]) -> Callable[[], Snapshot]:
        """Return a function that builds the snapshot, which is work for another thread."""
        read = partial(self._informers.views, self._subscriber, group=ALL)
        nodes: list[NodeSnapshot] = await read(NODES)
        pods: list[SeenPod] = await read(PODS)
        seen = nodes, pods, list(demands)
        self.is_quiet = seen == self._last_seen and all(each.node for each in pods)
        self._last_seen = seen
        gated = [each for each in pods if each.is_gated and each.pod.uid in demands]
        may_wait = [each for each in gated if demands[each.pod.uid].latest_start]
        short = await self._short_of_quota(may_wait)
        storage = await self._storage() if any(each.claims for each in gated) else None
        if stale := self._informers.stale_reason(NODES) or self._informers.stale_reason(PODS):
            raise TransientError(stale)
        return partial(self._assemble, nodes, pods, demands, short, storage)

    def _assemble(
        self,
        nodes: Sequence[NodeSnapshot],
        pods: Iterable[SeenPod],
        demands: Mapping[str, Demand],
        short_of_quota: Set[str],
        storage: Storage | None,
    ) -> Snapshot:
        return Snapshot(
            nodes=nodes,
            pods=[pod_snapshot(each, storage) for each in pods],
            demands=demands,
            short_of_quota=short_of_quota,
            can_grow=not self._settings.fixed_cluster,
            node_start=self._settings.node_start,
        )

    async def _short_of_quota(self, may_wait: Iterable[SeenPod]) -> set[str]:
        largest: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for namespace, requests in {(p.namespace, p.pod.requirements.requests) for p in may_wait}:
            largest[namespace] |= Counter(dict(requests))
        scopes = {self._informers.widest(namespace) for namespace in largest}
        self._quotas = {scope: self._quotas.get(scope, (-math.inf, None)) for scope in scopes}
        short: set[str] = set()
        for scope in scopes:
            if time.monotonic() - self._quotas[scope][0] > QUOTA_PERIOD:
                self._quotas[scope] = time.monotonic(), await self._list_quotas(scope)
            if (quotas := self._quotas[scope][1]) is None:
                short |= {scope} if scope else largest.keys()
            for quota in quotas or ():
                if (namespace := namespace_of(quota)) in largest and is_short(
                    quota, largest[namespace]
                ):
                    short.add(namespace)
        return short

    async def _list_quotas(self, scope: str | None) -> list[Json] | None:
        try:
            return list((await self._kube.get(QUOTAS.path(scope)))["items"])
        except client.ApiError as error:
            if not error.is_refusal:
                raise
            return None

    async def _storage(self) -> Storage | None:
        try:
            claims = await self._informers.views(self._subscriber, CLAIMS, ALL)
            volumes = await self._informers.views(self._subscriber, VOLUMES, ALL)
        except (TransientError, TerminalError):
            return None
        return Storage({c.name: c for c in claims}, {v.name: v for v in volumes})


def pod_snapshot(seen: SeenPod, storage: Storage | None) -> PodSnapshot:
    pod, preferences = seen.pod, seen.preferences
    if seen.is_gated and seen.claims:
        if storage is None or storage.blocks(seen):
            preferences = replace(preferences, is_unknown=True)
        else:
            pod = storage.with_volume_affinity(pod, seen.claims)
    stage = Stage.UNSCHEDULABLE if seen.is_unschedulable else Stage.RELEASED
    stage = Stage.GATED if seen.is_gated else stage
    return PodSnapshot(
        pod,
        seen.namespace,
        seen.node,
        stage,
        seen.is_service,
        seen.is_marked,
        seen.labels,
        preferences,
    )
