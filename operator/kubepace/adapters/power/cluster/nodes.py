"""What is kept of each node, and why one must never be stopped."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from kubepace.adapters.kube.objects import condition, name_of
from kubepace.adapters.power.cluster.pins import DO_NOT_DISRUPT
from kubepace.adapters.power.cluster.pods import SeenPod
from kubepace.adapters.power.cluster.reading import or_else
from kubepace.api.base import Json
from kubepace.api.names import IDLE_TAINT, POWER_OFF_TAINT
from kubepace.api.resource import Finding
from kubepace.api.resources import parse_resources
from kubepace.policy.power.model import Shape, Taint
from kubepace.policy.powerpool.snapshot import Marks, NodeView

FENCE = Taint(POWER_OFF_TAINT, "", "NoSchedule")
SHUN = Taint(IDLE_TAINT, "", "PreferNoSchedule")
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_LIFECYCLE = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_CONTROL_PLANE = Finding("ControlPlane", "it is a control-plane node")
_OWN = Finding("OwnNode", "the operator runs on it")


@dataclass(frozen=True, slots=True)
class SeenNode:
    name: str
    view: NodeView
    """Without the protection that its pods give it."""
    taints: tuple[Taint, ...] = ()
    """All of them."""


@dataclass(frozen=True, slots=True)
class Home:
    """Where the operator runs."""

    node: str | None = None
    pod: str | None = None
    """As `namespace/name`."""


def _unreadable(item: Json, cause: str) -> SeenNode:
    why = Finding("Unreadable", f"its Node cannot be read: {cause}")
    return _seen(item, {}, why)


@or_else(_unreadable)
def read_node(item: Json) -> SeenNode:
    return _seen(item, parse_resources(item.get("status", {}).get("allocatable", {})), None)


def protected(node: SeenNode, pods: Iterable[SeenPod], home: Home) -> NodeView:
    why = node.view.protection or (_OWN if node.name == home.node else None)
    for seen in pods:
        if seen.is_control_plane:
            why = why or _CONTROL_PLANE
        elif seen.pod.name == home.pod:
            why = why or _OWN
    return node.view if why is node.view.protection else replace(node.view, protection=why)


def _seen(item: Json, allocatable: dict[str, int], protection: Finding | None) -> SeenNode:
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
        shape=Shape(allocatable, item["metadata"].get("labels", {}), lasting),
        is_ready=condition(item, "Ready").get("status") == "True",
        marks=Marks((FENCE.key, FENCE.effect) in present, (SHUN.key, SHUN.effect) in present),
        is_cordoned=bool(spec.get("unschedulable")),
        protection=protection or _protection(item["metadata"], taints),
        system_uuid=_system_uuid(item.get("status", {}).get("nodeInfo", {})),
    )
    return SeenNode(name_of(item), view, taints)


def _system_uuid(info: Json) -> str | None:
    """Where the firmware has none, the kubelet reports the machine ID, which no BMC knows."""
    uuid: str | None = info.get("systemUUID")
    return uuid if uuid and uuid != info.get("machineID") else None


def _protection(meta: Json, taints: tuple[Taint, ...]) -> Finding | None:
    labels = meta.get("labels", {})
    if not _ROLES.isdisjoint((*labels, *(each.key for each in taints))):
        return _CONTROL_PLANE
    for key in (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if "true" in (meta.get("annotations", {}).get(key), labels.get(key)):
            return Finding("ScaleDownDisabled", f"it is marked {key}")
    return None
