"""MERGED: Reads the cluster for a PowerPool, from watches and polls that all pools share.

What is watched for the sake of node power. A pool looks by itself, so none of it wakes one.

Puts what was read of each object together into one view of the cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubepace.api.base import Json
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.poller import Poller
from kubepace.common.subscriptions import Subscriber
from kubepace.kube import client
from kubepace.kube.client import KubeClient, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import with_view
from kubepace.powerpool.cluster import nodes
from kubepace.powerpool.cluster.daemon_sets import SeenDaemonSet, read_daemon_set, rollouts
from kubepace.powerpool.cluster.nodes import OperatorLocation, SeenNode, protected, read_node
from kubepace.powerpool.cluster.pods import (
    UNFINISHED,
    Budgets,
    SeenBudget,
    SeenPod,
    Storage,
    pinned_now,
    read_budget,
    read_claim,
    read_pod,
    read_volume,
)
from kubepace.powerpool.policy.autoscaler.model import Pod, PodRole
from kubepace.powerpool.policy.snapshot import ClusterView, Heartbeat

ALL = ""


def _everywhere(resource: Resource, read: Callable[[Json], object], fields: str = "") -> WatchSpec:
    def trim(item: Json) -> Json:
        return with_view(item, read(item))

    return WatchSpec(
        resource, None, "", trim, lambda _item: ALL, fields, wakes=False, needs_all=True
    )


NODES = _everywhere(client.NODES, read_node)
PODS = _everywhere(client.PODS, read_pod, UNFINISHED)
DAEMON_SETS = _everywhere(Resource("apps/v1", "daemonsets"), read_daemon_set)
CLAIMS = _everywhere(Resource("v1", "persistentvolumeclaims"), read_claim)
VOLUMES = _everywhere(Resource("v1", "persistentvolumes"), read_volume)
BUDGETS = _everywhere(Resource("policy/v1", "poddisruptionbudgets"), read_budget)


@dataclass(frozen=True, slots=True)
class ClusterObjects:
    nodes: Sequence[SeenNode]
    pods: Sequence[SeenPod]
    daemon_sets: Sequence[SeenDaemonSet] = ()
    budgets: Sequence[SeenBudget] = ()
    storage: Storage | None = None
    """None where it is not needed, or cannot be read."""
    blind_spot: str | None = None


def assemble(seen: ClusterObjects, home: OperatorLocation, now: float) -> ClusterView:
    budgets, storage = Budgets(seen.budgets), seen.storage

    def complete(each: SeenPod) -> Pod:
        if each.pod.role is not PodRole.WORK:
            return each.pod
        pod = pinned_now(each, budgets.covering(each), home.pod, now)
        return storage.confine(pod, each.claims) if storage and each.claims else pod

    placed: dict[str, list[SeenPod]] = defaultdict(list)
    pending = []
    for each in seen.pods:
        if each.node:
            placed[each.node].append(each)
        elif each.is_unschedulable and not (storage and storage.holds_back(each)):
            pending.append(each)
    pending.sort(key=lambda each: (-each.priority, each.pod.created_at, each.pod.name))
    return ClusterView(
        nodes={node.name: protected(node, placed.get(node.name, ()), home) for node in seen.nodes},
        pods={node: tuple(map(complete, pods)) for node, pods in placed.items()},
        pending=tuple(map(complete, pending)),
        daemons=tuple(each.needs for each in seen.daemon_sets),
        rollouts=rollouts(seen.daemon_sets, seen.pods, seen.nodes),
        budgets=budgets.allowed,
        blind_spot=seen.blind_spot,
    )


class ClusterObserver:
    def __init__(
        self, kube: KubeClient, informers: Informers, poller: Poller, own_node: str | None
    ) -> None:
        self._kube, self._informers, self._poller = kube, informers, poller
        self._own_node = own_node

    @property
    def _home(self) -> OperatorLocation:
        return OperatorLocation(self._own_node, self._kube.credentials.own_pod)

    async def observe(self, subscriber: Subscriber, *, draining: bool, now: float) -> ClusterView:
        """Raises until nodes and pods have been listed. Any other gap is a blind spot."""
        used: dict[WatchSpec, None] = {}

        async def read(source: WatchSpec) -> list[Any]:
            used[source] = None
            return await self._informers.views(subscriber, source, ALL)

        async def attempt(source: WatchSpec) -> list[Any] | None:
            try:
                return await read(source)
            except (TransientError, TerminalError):
                return None

        await read(NODES)
        daemon_sets = await attempt(DAEMON_SETS)
        budgets = await attempt(BUDGETS) if draining else None
        storage = None
        if any(p.claims and (draining or p.is_unschedulable) for p in await read(PODS)):
            claims, volumes = await attempt(CLAIMS), await attempt(VOLUMES)
            if claims is not None and volumes is not None:
                storage = Storage({c.name: c for c in claims}, {v.name: v for v in volumes})
        # These are read again, since a first list above may have taken seconds.
        nodes, pods = await read(NODES), await read(PODS)
        blind_spot = next(filter(None, map(self._informers.stale_reason, used)), None)
        seen = ClusterObjects(nodes, pods, daemon_sets or (), budgets or (), storage, blind_spot)
        return assemble(seen, self._home, now)

    def heartbeat(self, subscriber: Subscriber, node: str, now: float) -> Heartbeat:
        fetch = partial(nodes.sample_lease, self._kube, node)
        pulse = self._poller.follow(subscriber, ("heartbeat", node), fetch, nodes.PERIOD).value
        return pulse.heartbeat(now) if pulse else Heartbeat()
