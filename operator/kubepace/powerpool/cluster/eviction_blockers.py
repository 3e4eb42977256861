"""Why a pod may not be evicted. The marks are those of Cluster Autoscaler and Karpenter."""

import math
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.units import parse_duration, parse_time
from kubepace.kube.objects import controller_of
from kubepace.powerpool.cluster.requirements import anti_affinity_key, required, shared

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_EVICT = "karpenter.sh/do-not-evict"
SYSTEM_POD_SECONDS = 3600.0

_REPLACE_THEIR_PODS = {
    ("v1", "ReplicationController"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
}


@dataclass(frozen=True, slots=True)
class EvictionBlocker:
    why: str
    until: float = math.inf
    unless_budgeted: bool = False


def read_eviction_blockers(pod: Json) -> tuple[EvictionBlocker, ...]:
    marks = pod["metadata"].get("annotations", {})
    pins = [*_marked(pod, marks), *_unforeseeable(pod)]
    if marks.get(SAFE_TO_EVICT) != "true":
        pins += _unsafe(pod, marks)
    return shared(tuple(pins))


def _marked(pod: Json, marks: Json) -> list[EvictionBlocker]:
    pins = [
        EvictionBlocker(f"it is marked {key}={value}")
        for key, value in ((SAFE_TO_EVICT, "false"), (DO_NOT_EVICT, "true"))
        if marks.get(key) == value
    ]
    if (value := marks.get(DO_NOT_DISRUPT, "false")) != "false":
        try:
            until = parse_time(pod["status"]["startTime"]) + parse_duration(value)
        except (KeyError, ValueError):
            until = math.inf
        pins.append(EvictionBlocker(f"it is marked {DO_NOT_DISRUPT}", until))
    return pins


def _unforeseeable(pod: Json) -> list[EvictionBlocker]:
    """With these, the planner cannot tell whether another node would take it."""
    spec = pod["spec"]
    spreads = spec.get("topologySpreadConstraints", ())
    present = {
        "a required pod affinity": required(spec, "podAffinity"),
        "a required anti-affinity": any(
            not anti_affinity_key(pod, term) for term in required(spec, "podAntiAffinity") or ()
        ),
        "a required spread": any(each["whenUnsatisfiable"] == "DoNotSchedule" for each in spreads),
        "resource claims": spec.get("resourceClaims"),
    }
    return [
        EvictionBlocker(f"with {what}, it may fit nowhere else")
        for what, has in present.items()
        if has
    ]


def _unsafe(pod: Json, marks: Json) -> list[EvictionBlocker]:
    meta, owner, pins = pod["metadata"], controller_of(pod), []
    if not owner:
        pins.append(EvictionBlocker("no controller would replace it"))
    elif (owner["apiVersion"], owner["kind"]) not in _REPLACE_THEIR_PODS:
        pins.append(EvictionBlocker(f"its {owner['kind']} may not replace it"))
    expendable = {name.strip() for name in marks.get(SAFE_VOLUMES, "").split(",")}
    pins += [
        EvictionBlocker(f"its volume {volume['name']} is local storage")
        for volume in pod["spec"].get("volumes", ())
        if _is_local(volume) and volume["name"] not in expendable
    ]
    if meta["namespace"] == "kube-system":
        until = parse_time(meta["creationTimestamp"]) + SYSTEM_POD_SECONDS
        why = "it is in kube-system, has no disruption budget and is under an hour old"
        pins.append(EvictionBlocker(why, until, unless_budgeted=True))
    return pins


def _is_local(volume: Json) -> bool:
    on_disk = "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
    return on_disk or "hostPath" in volume
