"""MERGED: What is kept of each pod that has not finished.

Which nodes a pod's volumes can be reached from.

Disruption budgets, and the pods that each covers.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.api.pod_resources import POD_SLOTS
from kubepace.api.units import parse_time
from kubepace.kube.objects import condition, controller_of, name_of, namespace_of
from kubepace.powerpool.cluster.eviction_blockers import EvictionBlocker, read_eviction_blockers
from kubepace.powerpool.cluster.requirements import (
    full_name,
    label_selector,
    node_selector,
    nothing,
    or_else,
    read_requirements,
    selects,
    shared,
)
from kubepace.powerpool.policy.autoscaler.model import Pod, PodRequirements, PodRole, Term

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
TEMPLATE_GENERATION_LABEL = "pod-template-generation"
_CONTROL_PLANE = ("kube-apiserver", "etcd")

Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Daemon:
    owner: str
    """The UID of its DaemonSet."""
    template_generation: str | None
    has_started: bool


@dataclass(frozen=True, slots=True)
class SeenPod:
    pod: Pod
    """Without what depends on the time or on other objects."""
    namespace: str
    node: str
    """The one it is bound or nominated to, or empty."""
    labels: Labels = ()
    pins: tuple[EvictionBlocker, ...] = ()
    claims: tuple[str, ...] = ()
    """As `namespace/name`."""
    priority: int = 0
    is_unschedulable: bool = False
    awaits_binding: bool = False
    """The scheduler waits for a claim that is bound without regard to nodes."""
    is_control_plane: bool = False
    daemon: Daemon | None = None


def _unreadable(item: Json, cause: str) -> SeenPod:
    """It keeps its node busy, and wakes none."""
    meta, pin = item["metadata"], EvictionBlocker(f"it cannot be read: {cause}")
    pod = Pod(meta["uid"], full_name(item), PodRequirements(((POD_SLOTS, 1),)), pinned=pin.why)
    return SeenPod(pod, meta["namespace"], item.get("spec", {}).get("nodeName", ""), pins=(pin,))


@or_else(_unreadable)
def read_pod(item: Json) -> SeenPod:
    meta, spec, status = item["metadata"], item["spec"], item.get("status", {})
    role, labels, scheduled = _role(item), meta.get("labels", {}), condition(item, "PodScheduled")
    pins = read_eviction_blockers(item) if role is PodRole.WORK else ()
    pod = Pod(
        uid=meta["uid"],
        name=full_name(item),
        needs=read_requirements(item),
        created_at=parse_time(meta["creationTimestamp"]),
        role=role,
        is_terminating="deletionTimestamp" in meta,
        pinned=pins[0].why if pins else None,
    )
    node = spec.get("nodeName") or status.get("nominatedNodeName", "")
    was_refused = (scheduled.get("status"), scheduled.get("reason")) == ("False", "Unschedulable")
    is_held = node or spec.get("schedulingGates") or pod.is_terminating
    return SeenPod(
        pod=pod,
        namespace=shared(meta["namespace"]),
        node=shared(node),
        labels=shared(tuple(shared(pair) for pair in sorted(labels.items()))),
        pins=pins,
        claims=_claims(item),
        priority=spec.get("priority", 0),
        is_unschedulable=was_refused and role is PodRole.WORK and not is_held,
        awaits_binding="unbound immediate" in scheduled.get("message", ""),
        is_control_plane=role is PodRole.MIRROR and _is_control_plane(meta),
        daemon=_daemon(item) if role is PodRole.DAEMON else None,
    )


def pinned_now(seen: SeenPod, budgets: tuple[str, ...], own_pod: str | None, now: float) -> Pod:
    """The pod, with its budgets and the first of its pins that still holds."""
    pod = seen.pod
    holding = (p.why for p in seen.pins if now < p.until and not (p.unless_budgeted and budgets))
    why = next(holding, None)
    if pod.name == own_pod:
        why = "it is the operator's own pod"
    elif len(budgets) > 1:
        why = why or "the API server evicts no pod that has several disruption budgets"
    return pod if why == pod.pinned and not budgets else replace(pod, pinned=why, budgets=budgets)


def _role(item: Json) -> PodRole:
    if MIRROR_ANNOTATION in item["metadata"].get("annotations", ()):
        return PodRole.MIRROR
    owner = controller_of(item)
    is_daemon = owner.get("kind") == "DaemonSet" and owner["apiVersion"].startswith("apps/")
    return PodRole.DAEMON if is_daemon else PodRole.WORK


def _is_control_plane(meta: Json) -> bool:
    is_named_so = meta["name"].startswith(tuple(f"{name}-" for name in _CONTROL_PLANE))
    return is_named_so or meta.get("labels", {}).get("component") in _CONTROL_PLANE


def _daemon(item: Json) -> Daemon:
    generation = item["metadata"].get("labels", {}).get(TEMPLATE_GENERATION_LABEL)
    has_started = item.get("status", {}).get("phase", "Pending") != "Pending"
    return shared(Daemon(controller_of(item)["uid"], generation, has_started))


def _claims(item: Json) -> tuple[str, ...]:
    return tuple(
        f"{full_name(item)}-{volume['name']}"
        if "ephemeral" in volume
        else f"{item['metadata']['namespace']}/{volume['persistentVolumeClaim']['claimName']}"
        for volume in item["spec"].get("volumes", ())
        if "ephemeral" in volume or "persistentVolumeClaim" in volume
    )


@dataclass(frozen=True, slots=True)
class SeenClaim:
    name: str
    volume: str | None
    """None until it is bound."""
    may_await_pod: bool
    """Only a storage class can put off the binding until a pod has a node."""


@dataclass(frozen=True, slots=True)
class SeenVolume:
    name: str
    nodes: tuple[Term, ...] | None
    """None for any."""


@or_else(nothing)
def read_claim(item: Json) -> SeenClaim | None:
    spec, is_bound = item["spec"], item.get("status", {}).get("phase") == "Bound"
    may_await_pod = bool(spec.get("storageClassName")) and not spec.get("volumeName")
    return SeenClaim(full_name(item), spec["volumeName"] if is_bound else None, may_await_pod)


@or_else(nothing)
def read_volume(item: Json) -> SeenVolume | None:
    required = item["spec"].get("nodeAffinity", {}).get("required")
    return SeenVolume(name_of(item), None if required is None else shared(node_selector(required)))


@dataclass(frozen=True, slots=True)
class Storage:
    claims: Mapping[str, SeenClaim]
    volumes: Mapping[str, SeenVolume]

    def holds_back(self, seen: SeenPod) -> bool:
        """No node would help this pod, or it is not yet known which would."""

        def is_usable(claim: SeenClaim) -> bool:
            if claim.volume:
                # Claims and volumes come from two watches, and either may be ahead.
                return claim.volume in self.volumes
            return claim.may_await_pod and not seen.awaits_binding

        return not all(claim and is_usable(claim) for claim in map(self.claims.get, seen.claims))

    def confine(self, pod: Pod, claims: tuple[str, ...]) -> Pod:
        choices, pinned = pod.needs.choices, pod.pinned
        for name in claims:
            claim = self.claims.get(name)
            volume = self.volumes.get(claim.volume or "") if claim else None
            if volume is None:
                pinned = pinned or f"the volume of its claim {name} is not known"
            elif volume.nodes is not None:
                choices += (volume.nodes,)
        return replace(pod, needs=shared(replace(pod.needs, choices=choices)), pinned=pinned)


@dataclass(frozen=True, slots=True)
class SeenBudget:
    name: str
    namespace: str
    selector: Term | None
    """None covers no pod, and an empty one all in the namespace."""
    allowed: int


@or_else(lambda item, _cause: SeenBudget(full_name(item), namespace_of(item), (), 0))
def read_budget(item: Json) -> SeenBudget:
    selector, status = item["spec"].get("selector"), item.get("status", {})
    is_current = status.get("observedGeneration", 0) >= item["metadata"]["generation"]
    return SeenBudget(
        name=full_name(item),
        namespace=namespace_of(item),
        selector=None if selector is None else label_selector(selector),
        allowed=status.get("disruptionsAllowed", 0) if is_current else 0,
    )


class Budgets:
    def __init__(self, budgets: Iterable[SeenBudget]) -> None:
        self.allowed: dict[str, int] = {}
        self._by_namespace: dict[str, list[tuple[str, Term]]] = defaultdict(list)
        self._covering: dict[tuple[str, Labels], tuple[str, ...]] = {}
        for budget in budgets:
            self.allowed[budget.name] = budget.allowed
            if budget.selector is not None:
                self._by_namespace[budget.namespace].append((budget.name, budget.selector))

    def covering(self, seen: SeenPod) -> tuple[str, ...]:
        if not (candidates := self._by_namespace.get(seen.namespace)):
            return ()
        key = seen.namespace, seen.labels
        if (names := self._covering.get(key)) is None:
            labels = dict(seen.labels)
            names = tuple(sorted(name for name, term in candidates if selects(term, labels)))
            self._covering[key] = names
        return names
