"""What each DaemonSet puts on a node, and which nodes its update waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.powerpool.cluster.nodes import SeenNode
from kubepace.powerpool.cluster.pods import SeenPod
from kubepace.powerpool.cluster.requirements import full_name, nothing, or_else, read_requirements
from kubepace.powerpool.policy.autoscaler.model import PodRequirements, Toleration
from kubepace.powerpool.policy.scheduling.fit import node_allows

TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _tolerating(effect: str, *troubles: str) -> tuple[Toleration, ...]:
    return tuple(Toleration(f"node.kubernetes.io/{each}", None, effect) for each in troubles)


# The controller adds these to every pod.
_ADDED = _tolerating("NoExecute", "not-ready", "unreachable") + _tolerating(
    "NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"
)
_ADDED_ON_HOST_NETWORK = _tolerating("NoSchedule", "network-unavailable")


@dataclass(frozen=True, slots=True)
class SeenDaemonSet:
    uid: str
    needs: PodRequirements
    template_generation: str | None
    rollout: str | None
    """As `namespace/name@generation`, while some node lacks the newest pod."""


@or_else(nothing)
def read_daemon_set(item: Json) -> SeenDaemonSet | None:
    meta, spec, status = item["metadata"], item["spec"], item.get("status", {})
    template = spec["template"]
    pod_meta = template.get("metadata", {}) | {"namespace": meta["namespace"]}
    needs = read_requirements({"metadata": pod_meta, "spec": template["spec"]})
    added = _ADDED + (_ADDED_ON_HOST_NETWORK if template["spec"].get("hostNetwork") else ())
    is_rolling = (
        spec.get("updateStrategy", {}).get("type") != "OnDelete"
        and "deletionTimestamp" not in meta
        and status.get("observedGeneration") == meta["generation"]
        and status.get("updatedNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
    )
    return SeenDaemonSet(
        uid=meta["uid"],
        needs=replace(needs, tolerations=needs.tolerations + added),
        template_generation=meta.get("annotations", {}).get(TEMPLATE_GENERATION),
        rollout=f"{full_name(item)}@{meta['generation']}" if is_rolling else None,
    )


def rollouts(
    daemon_sets: Iterable[SeenDaemonSet], pods: Sequence[SeenPod], nodes: Sequence[SeenNode]
) -> dict[str, tuple[str, ...]]:
    waiting: dict[str, list[str]] = defaultdict(list)
    for daemon_set in daemon_sets:
        if daemon_set.rollout:
            for node in _awaited(daemon_set, pods, nodes):
                waiting[node].append(daemon_set.rollout)
    return {node: tuple(sorted(names)) for node, names in waiting.items()}


def _awaited(
    daemon_set: SeenDaemonSet, pods: Sequence[SeenPod], nodes: Sequence[SeenNode]
) -> set[str]:
    old, unsettled, present = set(), set(), set()
    for seen in pods:
        if seen.daemon and seen.daemon.owner == daemon_set.uid and seen.node:
            present.add(seen.node)
            if seen.daemon.template_generation != daemon_set.template_generation:
                old.add(seen.node)
            elif seen.pod.is_terminating or not seen.daemon.has_started:
                unsettled.add(seen.node)
    # The counts of a steady DaemonSet also lag, whenever a node joins or wakes.
    if not old:
        return set()
    # The controller wants no new pod on a node whose taints, ours too, the pod does not tolerate.
    missing = {
        node.name
        for node in nodes
        if node.name not in present
        and node_allows(daemon_set.needs, node.name, replace(node.view.shape, taints=node.taints))
    }
    return old | unsettled | missing
