"""The readers of Nodes, of what protects one from being stopped, and of their kubelets' Leases."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kubepace.api.base import Json
from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.pod_resources import parse_resources
from kubepace.api.resource import Reason
from kubepace.kube.client import KubeClient
from kubepace.kube.objects import condition, name_of
from kubepace.powerpool.policy.autoscaler.idle_taint import IDLE
from kubepace.powerpool.policy.snapshot import Heartbeat, NodeView, OwnTaints
from kubepace.reconcile.instances import LEASES
from kubepace.scheduling.eviction import CONTROL_PLANE, why_node_stays
from kubepace.scheduling.fit import NodeCapacity, Taint
from kubepace.scheduling.pods import SeenPod
from kubepace.scheduling.requirements import if_unreadable

POWER_OFF = Taint(POWER_OFF_TAINT, "", "NoSchedule")
_LIFECYCLE_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
OWN_NODE = Reason("OwnNode", "the operator runs on it")

LEASE_PERIOD = 2.0
# A longer gap holds a poll that failed, and then the kubelet may have failed for the same cause.
_LONGEST_GAP = 1.75 * LEASE_PERIOD
_STALE_SECONDS = 5 * LEASE_PERIOD


@dataclass(frozen=True, slots=True)
class OperatorLocation:
    """The node that the operator runs on, and its pod as `namespace/name`."""

    node: str | None = None
    pod: str | None = None


@dataclass(frozen=True, slots=True)
class SeenNode:
    """What the informer keeps of a Node."""

    name: str
    view: NodeView
    all_taints: tuple[Taint, ...] = ()

    def view_with(self, pods: Iterable[SeenPod], operator: OperatorLocation) -> NodeView:
        """Returns the view, with the protection that the node gets from what runs on it."""
        why = self.view.protection or (OWN_NODE if self.name == operator.node else None)
        for seen in pods:
            if seen.is_control_plane:
                why = why or CONTROL_PLANE
            elif seen.pod.name == operator.pod:
                why = why or OWN_NODE
        return self.view if why is self.view.protection else replace(self.view, protection=why)


def _unreadable(item: Json, cause: str) -> SeenNode:
    return _seen(item, {}, Reason("Unreadable", f"its Node cannot be read: {cause}"))


@if_unreadable(_unreadable)
def read_node(item: Json) -> SeenNode:
    return _seen(item, parse_resources(item.get("status", {}).get("allocatable", {})), None)


def _seen(item: Json, allocatable: dict[str, int], protection: Reason | None) -> SeenNode:
    spec, info = item.get("spec", {}), item.get("status", {}).get("nodeInfo", {})
    taints = tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ()))
    lasting = tuple(
        each
        for each in taints
        if each.key not in (POWER_OFF.key, IDLE.key) and not each.key.startswith(_LIFECYCLE_TAINTS)
    )
    present = {Taint(each.key, "", each.effect) for each in taints}
    # Where the firmware has no UUID, the kubelet reports the machine ID, which no BMC knows.
    uuid = info.get("systemUUID")
    view = NodeView(
        capacity=NodeCapacity(allocatable, item["metadata"].get("labels", {}), lasting),
        is_ready=condition(item, "Ready").get("status") == "True",
        own_taints=OwnTaints(POWER_OFF in present, IDLE in present),
        is_cordoned=bool(spec.get("unschedulable")),
        protection=protection or why_node_stays(item),
        system_uuid=uuid if uuid and uuid != info.get("machineID") else None,
    )
    return SeenNode(name_of(item), view, taints)


@dataclass(frozen=True, slots=True)
class LeaseSample:
    """One poll of a node's Lease. The kubelet's clock may be wrong, so only changes count.

    Two samples differ only after a renewal, so that nothing else triggers a reconcile.
    """

    renewal: str | None
    began: float = field(compare=False)
    ended: float = field(compare=False)
    alive_after: float | None = None
    silent_for: float = field(default=0.0, compare=False)

    def following(self, last: "LeaseSample | None") -> "LeaseSample":
        if last is None:
            return self
        if self.renewal is not None and self.renewal != last.renewal:
            return replace(self, alive_after=last.began)
        gap = self.began - last.ended
        covered = gap if 0 < gap <= _LONGEST_GAP else 0.0
        return replace(self, alive_after=last.alive_after, silent_for=last.silent_for + covered)

    def heartbeat(self, now: float) -> Heartbeat:
        # A silence may have ended while the polls were failing.
        is_stale = now - self.ended > _STALE_SECONDS
        return Heartbeat(self.alive_after, 0.0 if is_stale else self.silent_for)


async def sample_lease(kube: KubeClient, node: str, last: LeaseSample | None) -> LeaseSample:
    began = time.time()
    lease = await kube.find(LEASES.path("kube-node-lease", node)) or {}
    return LeaseSample(lease.get("spec", {}).get("renewTime"), began, time.time()).following(last)
