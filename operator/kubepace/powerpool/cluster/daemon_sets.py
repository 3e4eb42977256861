"""The reader of DaemonSets: what each puts on a node, and which nodes its update waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.powerpool.cluster.nodes import SeenNode
from kubepace.powerpool.cluster.pods import SeenPod
from kubepace.powerpool.cluster.requirements import full_name, if_unreadable, read_requirements
from kubepace.powerpool.policy.scheduling.fit import PodRequirements, Toleration, node_allows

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
