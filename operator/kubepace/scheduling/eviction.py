"""The readers of what blocks a pod's eviction or a node's removal, disruption budgets included.

The rules and the annotations are those of Cluster Autoscaler and Karpenter.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.selector import matches_labels, requirements_of
from kubepace.api.units import parse_duration, parse_time
from kubepace.kube.client import Resource
from kubepace.kube.objects import controller_of, full_name, namespace_of
from kubepace.scheduling.fit import Term
from kubepace.scheduling.requirements import (
    anti_affinity_key,
    if_unreadable,
    interned,
    required_terms,
)
from kubepace.scheduling.spread import Labels

BUDGETS = Resource("policy/v1", "poddisruptionbudgets")
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_DO_NOT_EVICT = "karpenter.sh/do-not-evict"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = f"{_SAFE_TO_EVICT}-local-volumes"
_SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
CONTROL_PLANE = Reason("ControlPlane", "it is a control-plane node")
_SYSTEM_POD_SECONDS = 3600.0
_REPLACE_THEIR_PODS = {
    ("v1", "ReplicationController"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
}


@dataclass(frozen=True, slots=True)
class EvictionBlocker:
    """A reason not to evict a pod, which may end at a time or be lifted by a disruption budget."""

    why: str
    until: float = math.inf
    unless_budgeted: bool = False


def why_node_stays(node: Json) -> Reason | None:
    """Says why no autoscaler removes a node, whatever runs on it."""
    meta, taints = node["metadata"], node.get("spec", {}).get("taints", ())
    labels = meta.get("labels", {})
    if not _ROLES.isdisjoint((*labels, *(each["key"] for each in taints))):
        return CONTROL_PLANE
    for key in (_SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if "true" in (meta.get("annotations", {}).get(key), labels.get(key)):
            return Reason("ScaleDownDisabled", f"it is marked {key}")
    return None


def read_eviction_blockers(pod: Json) -> tuple[EvictionBlocker, ...]:
    annotations = pod["metadata"].get("annotations", {})
    blockers = [*_annotated(pod, annotations), *_unknown_fit(pod)]
    if annotations.get(_SAFE_TO_EVICT) != "true":
        blockers += _unsafe(pod, annotations)
    return interned(tuple(blockers))


def _annotated(pod: Json, annotations: Json) -> Iterable[EvictionBlocker]:
    for key, value in ((_SAFE_TO_EVICT, "false"), (_DO_NOT_EVICT, "true")):
        if annotations.get(key) == value:
            yield EvictionBlocker(f"it is marked {key}={value}")
    if (value := annotations.get(DO_NOT_DISRUPT, "false")) != "false":
        try:
            until = parse_time(pod["status"]["startTime"]) + parse_duration(value)
        except (KeyError, ValueError):
            until = math.inf
        yield EvictionBlocker(f"it is marked {DO_NOT_DISRUPT}", until)


def _unknown_fit(pod: Json) -> Iterable[EvictionBlocker]:
    """Finds the constraints with which `fit` cannot tell whether another node takes the pod."""
    spec = pod["spec"]
    spreads = spec.get("topologySpreadConstraints", ())
    terms = required_terms(spec, "podAntiAffinity")
    present = {
        "a required pod affinity": required_terms(spec, "podAffinity"),
        "a required anti-affinity": not all(anti_affinity_key(pod, term) for term in terms),
        "a required spread": any(each["whenUnsatisfiable"] == "DoNotSchedule" for each in spreads),
        "resource claims": spec.get("resourceClaims"),
    }
    for what in filter(present.get, present):
        yield EvictionBlocker(f"with {what}, it may fit nowhere else")


def _unsafe(pod: Json, annotations: Json) -> Iterable[EvictionBlocker]:
    meta, owner = pod["metadata"], controller_of(pod)
    if not owner:
        yield EvictionBlocker("no controller would replace it")
    elif (owner["apiVersion"], owner["kind"]) not in _REPLACE_THEIR_PODS:
        yield EvictionBlocker(f"its {owner['kind']} might not replace it")
    expendable = {name.strip() for name in annotations.get(_SAFE_VOLUMES, "").split(",")}
    for volume in pod["spec"].get("volumes", ()):
        on_disk = "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
        if (on_disk or "hostPath" in volume) and volume["name"] not in expendable:
            yield EvictionBlocker(f"its volume {volume['name']} is local storage")
    if meta["namespace"] == "kube-system":
        until = parse_time(meta["creationTimestamp"]) + _SYSTEM_POD_SECONDS
        why = "it is in kube-system, has no disruption budget and is under an hour old"
        yield EvictionBlocker(why, until, unless_budgeted=True)


@dataclass(frozen=True, slots=True)
class SeenBudget:
    """A PodDisruptionBudget. No selector covers no pod, and an empty one the whole namespace."""

    name: str
    namespace: str
    selector: Term | None
    allowed: int


@if_unreadable(lambda item, _cause: SeenBudget(full_name(item), namespace_of(item), (), 0))
def read_budget(item: Json) -> SeenBudget:
    selector, status = item["spec"].get("selector"), item.get("status", {})
    is_current = status.get("observedGeneration", 0) >= item["metadata"]["generation"]
    return SeenBudget(
        name=full_name(item),
        namespace=namespace_of(item),
        selector=None if selector is None else requirements_of(selector),
        allowed=status.get("disruptionsAllowed", 0) if is_current else 0,
    )


class Budgets:
    """An index of disruption budgets by the pods that they cover."""

    def __init__(self, budgets: Iterable[SeenBudget]) -> None:
        self.allowed: dict[str, int] = {}
        self._by_namespace: dict[str, list[tuple[str, Term]]] = defaultdict(list)
        self._covering: dict[tuple[str, Labels], tuple[str, ...]] = {}
        for budget in budgets:
            self.allowed[budget.name] = budget.allowed
            if budget.selector is not None:
                self._by_namespace[budget.namespace].append((budget.name, budget.selector))

    def covering(self, namespace: str, labels: Labels) -> tuple[str, ...]:
        if not (candidates := self._by_namespace.get(namespace)):
            return ()
        if (names := self._covering.get((namespace, labels))) is None:
            by_key = dict(labels)
            names = tuple(sorted(name for name, term in candidates if matches_labels(term, by_key)))
            self._covering[namespace, labels] = names
        return names
