"""The observer of the cluster's nodes, pods and DaemonSets, whose watches all pools share.

Disruption budgets are watched only for a pool that drains, and volumes only while a pod needs them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kubepace.api.base import Json
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube import client
from kubepace.kube.client import KubeClient, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import full_name
from kubepace.powerpool.cluster.nodes import (
    LEASE_PERIOD,
    OperatorLocation,
    SeenNode,
    read_node,
    sample_lease,
)
from kubepace.powerpool.policy.snapshot import ClusterView, Heartbeat
from kubepace.scheduling import eviction
from kubepace.scheduling.fit import (
    Pod,
    PodRequirements,
    PodRole,
    Toleration,
    node_allows,
)
from kubepace.scheduling.pods import (
    SeenPod,
    Storage,
)
from kubepace.scheduling.requirements import if_unreadable, read_requirements
from kubepace.scheduling.watches import ALL, CLAIMS, PODS, VOLUMES, watch_all

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _tolerating(effect: str, *troubles: str) -> tuple[Toleration, ...]:
    return tuple(Toleration(f"node.kubernetes.io/{each}", None, effect) for each in troubles)


# The DaemonSet controller adds these tolerations to every pod.
_ADDED = _tolerating("NoExecute", "not-ready", "unreachable") + _tolerating(
    "NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"
)
_ADDED_ON_HOST_NETWORK = _tolerating("NoSchedule", "network-unavailable")


@dataclass(frozen=True, slots=True)
class SeenDaemonSet:
    """What the informer keeps of a DaemonSet."""

    uid: str
    requirements: PodRequirements
    template_generation: str | None
    rollout: str | None
    """The update as `namespace/name@generation`, while some node lacks the newest pod."""


@if_unreadable()
def read_daemon_set(item: Json) -> SeenDaemonSet | None:
    meta, spec, status = item["metadata"], item["spec"], item.get("status", {})
    template = spec["template"]
    pod_meta = template.get("metadata", {}) | {"namespace": meta["namespace"]}
    pod = read_requirements({"metadata": pod_meta, "spec": template["spec"]})
    added = _ADDED + (_ADDED_ON_HOST_NETWORK if template["spec"].get("hostNetwork") else ())
    is_rolling = (
        spec.get("updateStrategy", {}).get("type") != "OnDelete"
        and "deletionTimestamp" not in meta
        and status.get("observedGeneration") == meta["generation"]
        and status.get("updatedNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
    )
    return SeenDaemonSet(
        uid=meta["uid"],
        requirements=replace(pod, tolerations=pod.tolerations + added),
        template_generation=meta.get("annotations", {}).get(_TEMPLATE_GENERATION),
        rollout=f"{full_name(item)}@{meta['generation']}" if is_rolling else None,
    )


def rollouts_by_node(
    daemon_sets: Iterable[SeenDaemonSet], pods: Sequence[SeenPod], nodes: Sequence[SeenNode]
) -> dict[str, tuple[str, ...]]:
    waiting: dict[str, list[str]] = defaultdict(list)
    for daemon_set in daemon_sets:
        if daemon_set.rollout:
            for node in _awaited_nodes(daemon_set, pods, nodes):
                waiting[node].append(daemon_set.rollout)
    return {node: tuple(sorted(names)) for node, names in waiting.items()}


def _awaited_nodes(
    daemon_set: SeenDaemonSet, pods: Sequence[SeenPod], nodes: Sequence[SeenNode]
) -> set[str]:
    old, unsettled, present = set(), set(), set()
    for seen in pods:
        if seen.daemon and seen.daemon.owner_uid == daemon_set.uid and seen.node:
            present.add(seen.node)
            if seen.daemon.template_generation != daemon_set.template_generation:
                old.add(seen.node)
            elif seen.pod.is_terminating or not seen.daemon.has_started:
                unsettled.add(seen.node)
    # Without an old pod there is no update. The counts also lag whenever a node joins or wakes.
    if not old:
        return set()
    # The controller wants no new pod on a node with any taint, ours too, that it does not tolerate.
    pod = daemon_set.requirements
    missing = {
        node.name
        for node in nodes
        if node.name not in present
        and node_allows(pod, node.name, replace(node.view.capacity, taints=node.all_taints))
    }
    return old | unsettled | missing


NODES = watch_all(client.NODES, read_node)
DAEMON_SETS = watch_all(Resource("apps/v1", "daemonsets"), read_daemon_set)
BUDGETS = watch_all(eviction.BUDGETS, eviction.read_budget)


@dataclass(frozen=True, slots=True)
class ClusterObjects:
    """The objects that a `ClusterView` is put together from."""

    nodes: Sequence[SeenNode]
    pods: Sequence[SeenPod]
    daemon_sets: Sequence[SeenDaemonSet] = ()
    budgets: Sequence[eviction.SeenBudget] = ()
    storage: Storage | None = None
    """This is None where it is not needed, or cannot be read."""
    stale_reason: str | None = None


class KubernetesCluster:
    """The source of the `ClusterView` and the heartbeats, for a pool with no resource manager."""

    def __init__(
        self, kube: KubeClient, informers: Informers, poller: Poller, own_node: str | None
    ) -> None:
        self._kube, self._informers, self._poller = kube, informers, poller
        self._own_node = own_node

    async def observe(self, subscriber: Subscriber, *, draining: bool, now: float) -> ClusterView:
        """Raises until nodes and pods have been listed. Any other gap makes the view stale."""
        used: dict[WatchSpec, None] = {}

        async def read(watch: WatchSpec) -> list[Any]:
            used[watch] = None
            return await self._informers.views(subscriber, watch, ALL)

        async def attempt(watch: WatchSpec) -> list[Any] | None:
            try:
                return await read(watch)
            except (TransientError, TerminalError):
                return None

        await read(NODES)
        daemon_sets = await attempt(DAEMON_SETS)
        budgets = await attempt(BUDGETS) if draining else None
        storage = None
        if any(pod.claims and (draining or pod.is_unschedulable) for pod in await read(PODS)):
            claims, volumes = await attempt(CLAIMS), await attempt(VOLUMES)
            if claims is not None and volumes is not None:
                storage = Storage({c.name: c for c in claims}, {v.name: v for v in volumes})
        # These are read again, since a first list above may have taken seconds.
        nodes, pods = await read(NODES), await read(PODS)
        stale = next(filter(None, map(self._informers.stale_reason, used)), None)
        objects = ClusterObjects(nodes, pods, daemon_sets or (), budgets or (), storage, stale)
        operator = OperatorLocation(self._own_node, self._kube.credentials.own_pod)
        return assemble(objects, operator, now)

    def heartbeat(self, subscriber: Subscriber, node: str, now: float) -> Heartbeat:
        fetch = partial(sample_lease, self._kube, node)
        sample = self._poller.follow(subscriber, ("heartbeat", node), fetch, LEASE_PERIOD).value
        return sample.heartbeat(now) if sample else Heartbeat()


def assemble(objects: ClusterObjects, operator: OperatorLocation, now: float) -> ClusterView:
    budgets, storage = eviction.Budgets(objects.budgets), objects.storage

    def complete(seen: SeenPod) -> Pod:
        if seen.pod.role is not PodRole.WORK:
            return seen.pod
        pod = seen.pod_at(now, budgets, operator.pod)
        return storage.with_volume_affinity(pod, seen.claims) if storage and seen.claims else pod

    placed: dict[str, list[SeenPod]] = defaultdict(list)
    pending = []
    for each in objects.pods:
        if each.node:
            placed[each.node].append(each)
        elif each.is_unschedulable and not (storage and storage.blocks(each)):
            pending.append(each)
    pending.sort(key=lambda each: (-each.priority, each.pod.created_at, each.pod.name))
    return ClusterView(
        nodes={n.name: n.view_with(placed.get(n.name, ()), operator) for n in objects.nodes},
        pods={node: tuple(map(complete, pods)) for node, pods in placed.items()},
        pending=tuple(map(complete, pending)),
        daemons=tuple(each.requirements for each in objects.daemon_sets),
        rollouts=rollouts_by_node(objects.daemon_sets, objects.pods, objects.nodes),
        budgets=budgets.allowed,
        stale_reason=objects.stale_reason,
    )
