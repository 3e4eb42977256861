"""MERGED: What is kept of a workload's pods. Each is read once, as it arrives.

Which containers of a pod are measured, and what they request together.

Which pods are a workload's own, and which of them its controller removes first.

Turns the usage source's readings of containers into one sample for each ready pod.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from kubepace.api.base import Json
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.names import DELETION_COST_ANNOTATION, IDLEST_ANNOTATION
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_amount, parse_time
from kubepace.clients.usage import CpuAndMemory, UsageSource
from kubepace.common.errors import TerminalError
from kubepace.common.poller import Feed, Poller
from kubepace.common.samples import Rate, Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import PODS
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import controller_of, namespace_of, pick
from kubepace.loadscaler.policy.snapshot import Amounts, Sample
from kubepace.loadscaler.targets.base import latest_span
from kubepace.loadscaler.targets.scale_subresource import (
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    Workload,
    qualified_kind,
)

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
    source = WatchSpec(PODS, namespace, selector, _trim, namespace_of, needs_all=True)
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


def measured_containers(pod: Pod, container: str | None) -> list[str]:
    return [container] if container else list(pod.requests)


def total(parts: Iterable[float | None]) -> float | None:
    """Unknown as soon as one part is."""
    whole = 0.0
    for part in parts:
        if part is None:
            return None
        whole += part
    return whole


def allocation(pod: Pod, container: str | None) -> Amounts:
    if container:
        return pod.requests.get(container, Amounts())
    parts, shared = pod.requests.values(), pod.pod_requests
    return Amounts(
        shared.cores or total(each.cores for each in parts),
        shared.memory_bytes or total(each.memory_bytes for each in parts),
    )


def require_requests(pod: Pod, container: str | None, spec: LoadScalerSpec) -> None:
    if container and container not in pod.requests:
        raise TerminalError(
            "NoSuchContainer",
            f"Pod {pod.name} has no container {container}."
            f" Set spec.target.container to one of: {', '.join(pod.requests)}",
        )
    whole = allocation(pod, container)
    for name in measured_containers(pod, container):
        own = pod.requests[name]
        if spec.uses_cpu and not (whole.cores or own.cores):
            raise _no_request(pod, name, "cpu")
        if spec.uses_memory and not (whole.memory_bytes or own.memory_bytes):
            raise _no_request(pod, name, "memory")


def _no_request(pod: Pod, container: str, resource: str) -> TerminalError:
    return TerminalError(
        "NoRequests",
        f"Container {container} of pod {pod.name} requests no {resource}, so its use has no"
        f" percentage. Set its resources.requests.{resource}, or name another container in"
        f" spec.target.container, or give scaleUp and scaleDown without {resource}Percent",
    )


def is_member(pod: Pod, workload: Workload, uid: str) -> bool:
    """For a pod that matches the selector, which several workloads may share."""
    if not pod.is_live:
        return False
    if workload.kind in (REPLICA_SET, STATEFUL_SET):
        return pod.owner is not None and pod.owner.uid == uid
    if workload.kind != DEPLOYMENT:
        return True
    if pod.owner is None or pod.owner.kind != REPLICA_SET:
        return False
    # A Deployment adopts a ReplicaSet that was written by hand, and names its own after itself.
    own_name = f"{workload.reference.name}-{pod.template_hash}"
    return pod.template_hash is None or pod.owner.name == own_name


def expendable(workload: Workload, count: int, first_ordinal: int, ready: Collection[str]) -> int:
    """How many can be removed before one of the `ready` pods goes."""
    if workload.heeds_deletion_cost:
        return max(count - len(ready), 0)
    if workload.kind != STATEFUL_SET:
        return 0
    ordinals = reversed(range(first_ordinal, first_ordinal + count))
    last_first = [f"{workload.reference.name}-{ordinal}" for ordinal in ordinals]
    # A pod outside the range shows that the range is moving, or is not the one that was read.
    if not set(ready) <= set(last_first):
        return 0
    return next((place for place, name in enumerate(last_first) if name in ready), count)


@dataclass(frozen=True, slots=True)
class Track:
    """A container's newest readings of its CPU time, and the sample that they make."""

    readings: Sequence[Usage]
    sample: Sample | None


Tracks = dict[tuple[str, str, str], Track]


class PodSamples:
    def __init__(self, poller: Poller, usage: UsageSource, period: float) -> None:
        self._poller, self._usage, self._period = poller, usage, period

    @property
    def stale_after(self) -> float:
        # A reading is seen up to one poll late.
        return self._usage.stale_after + self._period

    def read(
        self, subscriber: Subscriber, namespace: str, ready: Sequence[Pod], container: str | None
    ) -> tuple[dict[str, Sample | None], str | None]:
        """The samples by pod, and why a poll fails. It never waits."""
        batches = {pod.name: self._usage.batch(namespace, pod.node) for pod in ready}
        feeds = {batch: self._follow(subscriber, batch) for batch in sorted(set(batches.values()))}
        samples = {}
        for pod in ready:
            tracks = feeds[batches[pod.name]].value or {}
            keys = ((namespace, pod.name, name) for name in measured_containers(pod, container))
            parts = [tracks[key].sample if key in tracks else None for key in keys]
            samples[pod.name] = _combined(parts, pod.ready_since)
        return samples, next((feed.error for feed in feeds.values() if feed.error), None)

    def _follow(self, subscriber: Subscriber, batch: str) -> Feed[Tracks]:
        fetch = partial(self._fetch, batch)
        feed = self._poller.follow(subscriber, ("load", batch), fetch, self._period)
        # A LoadScaler looks every few seconds anyway, and may span hundreds of nodes.
        subscriber.filter(feed.topic, lambda: False)
        return feed

    async def _fetch(self, batch: str, last: Tracks | None) -> Tracks:
        meters, known = await self._usage.fetch_with_memory(batch), last or {}
        return {
            key: _advanced(known.get(key), meter, self.stale_after) for key, meter in meters.items()
        }


def _advanced(track: Track | None, meter: CpuAndMemory, stale_after: float) -> Track:
    new = meter.cpu
    if isinstance(new, Rate):
        used = Amounts(new.cores, meter.memory_bytes)
        return Track((), Sample(new.at - new.window, new.at, used))
    if track is None or not track.readings:
        return Track((new,), None)
    last = track.readings[-1]
    if new.at == last.at:
        return track
    if new.at < last.at or new.cpu_seconds < last.cpu_seconds:
        return Track((new,), None)
    span = latest_span([*track.readings, new], stale_after)
    if len(span) < 2:
        return Track(span, None)
    old = span[0]
    cores = (new.cpu_seconds - old.cpu_seconds) / (new.at - old.at)
    return Track(span, Sample(old.at, new.at, Amounts(cores, meter.memory_bytes)))


def _combined(parts: Sequence[Sample | None], ready_since: float | None) -> Sample | None:
    """Containers are sampled at different moments, and their sum is as old as its oldest part."""
    known = [part for part in parts if part]
    if len(known) < len(parts) or ready_since is None:
        return None
    since = min(part.since for part in known)
    # That would be the burn of its start, or the use of an earlier pod of the same name.
    if since < ready_since:
        return None
    used = Amounts(
        total(part.used.cores for part in known), total(part.used.memory_bytes for part in known)
    )
    return Sample(since, min(part.at for part in known), used)
