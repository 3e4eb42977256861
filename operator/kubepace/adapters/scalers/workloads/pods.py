"""What is kept of a workload's pods. Each is read once, as it arrives."""

from dataclasses import dataclass

from kubepace.adapters.kube.client import PODS
from kubepace.adapters.kube.informers import DELETED, Informers, Source
from kubepace.adapters.kube.objects import controller_of, namespace_of, pick
from kubepace.adapters.scalers.workloads.kinds import qualified_kind
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.names import DELETION_COST_ANNOTATION, IDLEST_ANNOTATION
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_amount, parse_time
from kubepace.policy.scaling.model import Amounts

OUR_COST = "-1"


@dataclass(frozen=True, slots=True)
class Owner:
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    node: str
    owner: Owner | None
    template_hash: str | None
    is_live: bool
    """It has not ended, and is not being removed."""
    ready_since: float | None
    requests: dict[str, Amounts]
    """By container, of those that run for as long as the pod does."""
    pod_requests: Amounts
    keep_rank: int
    has_owners_cost: bool


async def watched_pods(
    informers: Informers, subscriber: Subscriber, namespace: str, selector: str
) -> list[Pod]:
    source = Source(PODS, namespace, selector, _trim, namespace_of, needs_all=True)
    items = await informers.read(subscriber, source, namespace)
    return [item["seen"] for item in items if DELETED not in item]


def read_pod(pod: Json) -> Pod:
    meta, spec, status = pod["metadata"], pod["spec"], pod["status"]
    sidecars = [c for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    statuses = {each["name"]: each for each in reported}
    hashes = (v for k, v in meta.get("labels", {}).items() if k.endswith("pod-template-hash"))
    return Pod(
        name=meta["name"],
        node=spec.get("nodeName", ""),
        owner=_owner(controller_of(pod)),
        template_hash=next(hashes, None),
        is_live=not (
            meta.get("deletionTimestamp") or status.get("phase") in ("Succeeded", "Failed")
        ),
        ready_since=_ready_since(pod),
        requests={
            each["name"]: _requests(each, statuses.get(each["name"], {}))
            for each in (*spec["containers"], *sidecars)
        },
        pod_requests=_requests(spec, status),
        keep_rank=_rank(owners_cost(pod)),
        has_owners_cost=owners_cost(pod) is not None,
    )


def owners_cost(pod: Json) -> str | None:
    """The deletion cost, unless it is ours. An owner may have replaced ours and left the mark."""
    annotations = pod["metadata"].get("annotations", {})
    cost: str | None = annotations.get(DELETION_COST_ANNOTATION)
    return None if IDLEST_ANNOTATION in annotations and cost == OUR_COST else cost


def _trim(pod: Json) -> Json:
    metadata = pick(pod["metadata"], "name", "namespace", "uid", "resourceVersion")
    return {"metadata": metadata, "seen": read_pod(pod)}


def _owner(reference: Json) -> Owner | None:
    if not reference:
        return None
    kind = qualified_kind(reference["apiVersion"], reference["kind"])
    return Owner(kind, reference["name"], reference["uid"])


def _rank(cost: str | None) -> int:
    try:
        return int(cost or 0)
    except ValueError:
        return 0


def _ready_since(pod: Json) -> float | None:
    status = pod["status"]
    ready = condition_of(status, "Ready")
    if status.get("phase") != "Running" or ready.get("status") != "True":
        return None
    # A container can restart so quickly that the pod is never reported as unready.
    containers = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    starts = (each.get("state", {}).get("running", {}).get("startedAt") for each in containers)
    times = (pod["metadata"]["creationTimestamp"], ready.get("lastTransitionTime"), *starts)
    return max(parse_time(at) for at in times if at)


def _requests(spec: Json, status: Json) -> Amounts:
    """After a resize the spec is only a wish, and the status says what has been applied."""
    wished, applied = (part.get("resources", {}).get("requests", {}) for part in (spec, status))

    def amount(resource: str) -> float | None:
        if not parse_amount(wished.get(resource, 0)):
            return None
        return float(parse_amount(applied.get(resource, 0)) or parse_amount(wished[resource]))

    return Amounts(amount("cpu"), amount("memory"))
