"""The readers of unfinished pods, and of the volumes that tie a pod to some nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.api.names import OWN_MARKS_ANNOTATION, PLAN_GATE
from kubepace.api.pod_resources import POD_SLOTS
from kubepace.api.units import parse_time
from kubepace.kube.objects import condition, controller_of, full_name, name_of
from kubepace.scheduling.eviction import (
    Budgets,
    EvictionBlocker,
    read_eviction_blockers,
)
from kubepace.scheduling.fit import Pod, PodRequirements, PodRole, Term
from kubepace.scheduling.requirements import (
    if_unreadable,
    interned,
    read_node_selector,
    read_preferences,
    read_requirements,
)
from kubepace.scheduling.spread import Labels, Preferences

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_NO_PREFERENCES = Preferences()
_CONTROL_PLANE = ("kube-apiserver", "etcd")


@dataclass(frozen=True, slots=True)
class DaemonPod:
    """What a rollout needs to know of a DaemonSet's pod."""

    owner_uid: str
    template_generation: str | None
    has_started: bool


@dataclass(frozen=True, slots=True)
class SeenPod:
    """What the informer keeps of a pod."""

    pod: Pod
    """The pod without what depends on the time or on other objects."""
    namespace: str
    node: str
    """The node that it is bound or nominated to, or an empty string."""
    labels: Labels = ()
    blockers: tuple[EvictionBlocker, ...] = ()
    claims: tuple[str, ...] = ()
    priority: int = 0
    is_unschedulable: bool = False
    awaits_binding: bool = False
    """Whether the scheduler waits for a claim that is bound without regard to nodes."""
    is_control_plane: bool = False
    daemon: DaemonPod | None = None
    is_gated: bool = False
    """Whether it waits for the planner."""
    is_service: bool = False
    """Whether it runs until it is deleted."""
    is_marked: bool = False
    """Whether it has kubepace's eviction marks."""
    preferences: Preferences = _NO_PREFERENCES
    """These are read only while it is gated."""

    def pod_at(self, now: float, budgets: Budgets, operator_pod: str | None) -> Pod:
        """Returns the pod with its budgets, and with the first eviction blocker that holds."""
        pod, covering = self.pod, budgets.covering(self.namespace, self.labels)
        holding = (
            b for b in self.blockers if now < b.until and not (b.unless_budgeted and covering)
        )
        why = next((each.why for each in holding), None)
        if pod.name == operator_pod:
            why = "it is the operator's own pod"
        elif len(covering) > 1:
            why = why or "the API server evicts no pod that has several disruption budgets"
        if why == pod.eviction_blocker and not covering:
            return pod
        return replace(pod, eviction_blocker=why, budgets=covering)


def _unreadable(item: Json, cause: str) -> SeenPod:
    """Returns a stand-in that keeps its node busy, and wakes none."""
    meta, why = item["metadata"], f"it cannot be read: {cause}"
    one_slot = PodRequirements(((POD_SLOTS, 1),))
    pod = Pod(meta["uid"], full_name(item), one_slot, eviction_blocker=why)
    node = item.get("spec", {}).get("nodeName", "")
    return SeenPod(pod, meta["namespace"], node, blockers=(EvictionBlocker(why),))


@if_unreadable(_unreadable)
def read_pod(item: Json) -> SeenPod:
    meta, spec, status = item["metadata"], item["spec"], item.get("status", {})
    role, labels, scheduled = _role(item), meta.get("labels", {}), condition(item, "PodScheduled")
    blockers = read_eviction_blockers(item) if role is PodRole.WORK else ()
    pod = Pod(
        uid=meta["uid"],
        name=full_name(item),
        requirements=read_requirements(item),
        created_at=parse_time(meta["creationTimestamp"]),
        role=role,
        is_terminating="deletionTimestamp" in meta,
        eviction_blocker=blockers[0].why if blockers else None,
    )
    node = spec.get("nodeName") or status.get("nominatedNodeName", "")
    was_refused = (scheduled.get("status"), scheduled.get("reason")) == ("False", "Unschedulable")
    wants_node = not (node or spec.get("schedulingGates") or pod.is_terminating)
    is_gated = {"name": PLAN_GATE} in spec.get("schedulingGates", ()) and not pod.is_terminating
    return SeenPod(
        pod=pod,
        namespace=interned(meta["namespace"]),
        node=interned(node),
        labels=interned(tuple(interned(pair) for pair in sorted(labels.items()))),
        blockers=blockers,
        claims=_claims(item),
        priority=spec.get("priority", 0),
        is_unschedulable=was_refused and role is PodRole.WORK and wants_node,
        awaits_binding="unbound immediate" in scheduled.get("message", ""),
        is_control_plane=role is PodRole.MIRROR and _is_control_plane(meta),
        daemon=_daemon(item) if role is PodRole.DAEMON else None,
        is_gated=is_gated,
        is_service=spec.get("restartPolicy", "Always") == "Always",
        is_marked=OWN_MARKS_ANNOTATION in meta.get("annotations", ()),
        preferences=read_preferences(item) if is_gated else _NO_PREFERENCES,
    )


def _role(item: Json) -> PodRole:
    if _MIRROR_ANNOTATION in item["metadata"].get("annotations", ()):
        return PodRole.MIRROR
    owner = controller_of(item)
    is_daemon = owner.get("kind") == "DaemonSet" and owner["apiVersion"].startswith("apps/")
    return PodRole.DAEMON if is_daemon else PodRole.WORK


def _is_control_plane(meta: Json) -> bool:
    is_named_so = meta["name"].startswith(tuple(f"{name}-" for name in _CONTROL_PLANE))
    return is_named_so or meta.get("labels", {}).get("component") in _CONTROL_PLANE


def _daemon(item: Json) -> DaemonPod:
    generation = item["metadata"].get("labels", {}).get("pod-template-generation")
    has_started = item.get("status", {}).get("phase", "Pending") != "Pending"
    return interned(DaemonPod(controller_of(item)["uid"], generation, has_started))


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
    """A PersistentVolumeClaim, with its volume once it is bound."""

    name: str
    volume: str | None
    may_await_pod: bool
    """Whether it has a storage class, which may put off the binding until a pod has a node."""


@dataclass(frozen=True, slots=True)
class SeenVolume:
    """A PersistentVolume, with its node affinity if it has one."""

    name: str
    nodes: tuple[Term, ...] | None


@if_unreadable()
def read_claim(item: Json) -> SeenClaim | None:
    spec, is_bound = item["spec"], item.get("status", {}).get("phase") == "Bound"
    may_await_pod = bool(spec.get("storageClassName")) and not spec.get("volumeName")
    return SeenClaim(full_name(item), spec["volumeName"] if is_bound else None, may_await_pod)


@if_unreadable()
def read_volume(item: Json) -> SeenVolume | None:
    required = item["spec"].get("nodeAffinity", {}).get("required")
    nodes = None if required is None else interned(read_node_selector(required))
    return SeenVolume(name_of(item), nodes)


@dataclass(frozen=True, slots=True)
class Storage:
    """The cluster's claims and volumes, by name."""

    claims: Mapping[str, SeenClaim]
    volumes: Mapping[str, SeenVolume]

    def blocks(self, seen: SeenPod) -> bool:
        """Tells whether no node would help this pod, or it is not yet known which would."""

        def is_usable(claim: SeenClaim) -> bool:
            if claim.volume:
                # Claims and volumes come from two watches, and either may be ahead.
                return claim.volume in self.volumes
            return claim.may_await_pod and not seen.awaits_binding

        return not all(claim and is_usable(claim) for claim in map(self.claims.get, seen.claims))

    def with_volume_affinity(self, pod: Pod, claims: tuple[str, ...]) -> Pod:
        selectors, blocker = pod.requirements.node_selectors, pod.eviction_blocker
        for name in claims:
            claim = self.claims.get(name)
            volume = self.volumes.get(claim.volume or "") if claim else None
            if volume is None:
                blocker = blocker or f"the volume of its claim {name} is not known"
            elif volume.nodes is not None:
                selectors += (volume.nodes,)
        requirements = interned(replace(pod.requirements, node_selectors=selectors))
        return replace(pod, requirements=requirements, eviction_blocker=blocker)
