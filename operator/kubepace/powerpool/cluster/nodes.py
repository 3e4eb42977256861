"""MERGED: What is kept of each node, and why one must never be stopped.

Whether a kubelet renews its Lease. Its clock may be wrong, so only changes count.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kubepace.api.base import Json
from kubepace.api.names import IDLE_TAINT, POWER_OFF_TAINT
from kubepace.api.pod_resources import parse_resources
from kubepace.api.resource import Reason
from kubepace.kube.client import KubeClient, Resource
from kubepace.kube.objects import condition, name_of
from kubepace.powerpool.cluster.eviction_blockers import DO_NOT_DISRUPT
from kubepace.powerpool.cluster.pods import SeenPod
from kubepace.powerpool.cluster.requirements import or_else
from kubepace.powerpool.policy.autoscaler.model import NodeCapacity, Taint
from kubepace.powerpool.policy.snapshot import Heartbeat, NodeView, OwnTaints

FENCE = Taint(POWER_OFF_TAINT, "", "NoSchedule")
SHUN = Taint(IDLE_TAINT, "", "PreferNoSchedule")
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_LIFECYCLE = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_CONTROL_PLANE = Reason("ControlPlane", "it is a control-plane node")
_OWN = Reason("OwnNode", "the operator runs on it")


@dataclass(frozen=True, slots=True)
class SeenNode:
    name: str
    view: NodeView
    """Without the protection that its pods give it."""
    taints: tuple[Taint, ...] = ()
    """All of them."""


@dataclass(frozen=True, slots=True)
class OperatorLocation:
    """Where the operator runs."""

    node: str | None = None
    pod: str | None = None
    """As `namespace/name`."""


def _unreadable(item: Json, cause: str) -> SeenNode:
    why = Reason("Unreadable", f"its Node cannot be read: {cause}")
    return _seen(item, {}, why)


@or_else(_unreadable)
def read_node(item: Json) -> SeenNode:
    return _seen(item, parse_resources(item.get("status", {}).get("allocatable", {})), None)


def protected(node: SeenNode, pods: Iterable[SeenPod], home: OperatorLocation) -> NodeView:
    why = node.view.protection or (_OWN if node.name == home.node else None)
    for seen in pods:
        if seen.is_control_plane:
            why = why or _CONTROL_PLANE
        elif seen.pod.name == home.pod:
            why = why or _OWN
    return node.view if why is node.view.protection else replace(node.view, protection=why)


def _seen(item: Json, allocatable: dict[str, int], protection: Reason | None) -> SeenNode:
    spec = item.get("spec", {})
    taints = tuple(
        Taint(each["key"], each.get("value", ""), each["effect"]) for each in spec.get("taints", ())
    )
    lasting = tuple(
        each
        for each in taints
        if each.key not in (FENCE.key, SHUN.key) and not each.key.startswith(_LIFECYCLE)
    )
    present = {(each.key, each.effect) for each in taints}
    view = NodeView(
        shape=NodeCapacity(allocatable, item["metadata"].get("labels", {}), lasting),
        is_ready=condition(item, "Ready").get("status") == "True",
        marks=OwnTaints((FENCE.key, FENCE.effect) in present, (SHUN.key, SHUN.effect) in present),
        is_cordoned=bool(spec.get("unschedulable")),
        protection=protection or _protection(item["metadata"], taints),
        system_uuid=_system_uuid(item.get("status", {}).get("nodeInfo", {})),
    )
    return SeenNode(name_of(item), view, taints)


def _system_uuid(info: Json) -> str | None:
    """Where the firmware has none, the kubelet reports the machine ID, which no BMC knows."""
    uuid: str | None = info.get("systemUUID")
    return uuid if uuid and uuid != info.get("machineID") else None


def _protection(meta: Json, taints: tuple[Taint, ...]) -> Reason | None:
    labels = meta.get("labels", {})
    if not _ROLES.isdisjoint((*labels, *(each.key for each in taints))):
        return _CONTROL_PLANE
    for key in (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if "true" in (meta.get("annotations", {}).get(key), labels.get(key)):
            return Reason("ScaleDownDisabled", f"it is marked {key}")
    return None


LEASES = Resource("coordination.k8s.io/v1", "leases")
NODE_LEASES = "kube-node-lease"
PERIOD = 2.0
# A longer gap holds a poll that failed, and then the kubelet may have failed for the same cause.
LONGEST_GAP = 1.75 * PERIOD
STALE_SECONDS = 5 * PERIOD


@dataclass(frozen=True, slots=True)
class LeaseSample:
    """Only a renewal makes it differ, so that nothing else wakes the pool."""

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
        covered = gap if 0 < gap <= LONGEST_GAP else 0.0
        return replace(self, alive_after=last.alive_after, silent_for=last.silent_for + covered)

    def heartbeat(self, now: float) -> Heartbeat:
        """A silence that is no longer being listened to may have ended."""
        is_stale = now - self.ended > STALE_SECONDS
        return Heartbeat(self.alive_after, 0.0 if is_stale else self.silent_for)


async def sample_lease(kube: KubeClient, node: str, last: LeaseSample | None) -> LeaseSample:
    began = time.time()
    lease = await kube.find(LEASES.path(NODE_LEASES, node)) or {}
    return LeaseSample(lease.get("spec", {}).get("renewTime"), began, time.time()).following(last)
