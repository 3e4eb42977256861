"""Reads a workload's pods: which are its own, what they request, and what they use.

A pod's use is the sum of its containers' and sidecars'. CPU use is the rate between two readings
that both follow the pod's becoming ready, so its start-up never counts. Memory is the working set.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from kubepace.api.base import Json
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.names import DELETION_COST_ANNOTATION, IDLEST_ANNOTATION
from kubepace.api.pod_resources import is_sidecar
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_amount, parse_time
from kubepace.clients.usage import CpuAndMemory, UsageSource
from kubepace.common.errors import TerminalError
from kubepace.common.samples import Rate, Usage
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.kube.client import PODS
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import controller_of, namespace_of, with_view
from kubepace.loadscaler.policy.snapshot import Amounts, Sample
from kubepace.loadscaler.policy.utilization import resources_in_use
from kubepace.loadscaler.targets import latest_span
from kubepace.loadscaler.targets.scale_subresource import (
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    Workload,
    qualified_kind,
)

OUR_COST = "-1"


@dataclass(frozen=True, slots=True)
class Pod:
    """What is kept of a pod. It is live unless it has ended or is being deleted."""

    name: str
    node: str
    owner: Json
    template_hash: str | None
    is_live: bool
    ready_since: float | None
    requests: dict[str, Amounts]
    """The requests of each container and sidecar."""
    pod_requests: Amounts
    deletion_cost: int | None

    def measured(self, container: str | None) -> list[str]:
        return [container] if container else list(self.requests)


async def watched_pods(
    informers: Informers, subscriber: Subscriber, namespace: str, selector: str
) -> list[Pod]:
    watch = WatchSpec(PODS, namespace, selector, _trim, namespace_of, needs_all=True)
    return await informers.views(subscriber, watch, namespace)


def read_pod(pod: Json) -> Pod:
    meta, spec, status = pod["metadata"], pod["spec"], pod["status"]
    sidecars = filter(is_sidecar, spec.get("initContainers", ()))
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    statuses = {each["name"]: each for each in reported}
    hashes = (v for k, v in meta.get("labels", {}).items() if k.endswith("pod-template-hash"))
    has_ended = status.get("phase") in ("Succeeded", "Failed")
    return Pod(
        name=meta["name"],
        node=spec.get("nodeName", ""),
        owner=controller_of(pod),
        template_hash=next(hashes, None),
        is_live=not (has_ended or meta.get("deletionTimestamp")),
        ready_since=_ready_since(pod, reported),
        requests={
            each["name"]: _requests(each, statuses.get(each["name"], {}))
            for each in (*spec["containers"], *sidecars)
        },
        pod_requests=_requests(spec, status),
        deletion_cost=owners_cost(pod),
    )


def owners_cost(pod: Json) -> int | None:
    """Return the deletion cost, unless it is ours. An owner may replace ours and leave our mark."""
    annotations = pod["metadata"].get("annotations", {})
    cost = annotations.get(DELETION_COST_ANNOTATION)
    if cost is None or (IDLEST_ANNOTATION in annotations and cost == OUR_COST):
        return None
    try:
        return int(cost)
    except ValueError:
        return 0


def is_member(pod: Pod, workload: Workload, uid: str) -> bool:
    """Tell whether a pod is the workload's own, since several workloads may share a selector."""
    if not pod.is_live:
        return False
    if workload.kind in (REPLICA_SET, STATEFUL_SET):
        return pod.owner.get("uid") == uid
    if workload.kind != DEPLOYMENT:
        return True
    if not pod.owner or qualified_kind(pod.owner["apiVersion"], pod.owner["kind"]) != REPLICA_SET:
        return False
    # A Deployment adopts a ReplicaSet that was written by hand, and names its own after itself.
    own_name = f"{workload.reference.name}-{pod.template_hash}"
    return pod.template_hash is None or pod.owner["name"] == own_name


def expendable(workload: Workload, count: int, first_ordinal: int, ready: Collection[str]) -> int:
    """Count the replicas that the controller removes before one of the `ready` pods."""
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


def allocation(pod: Pod, container: str | None) -> Amounts:
    """Return what the named container requests, or else the whole pod."""
    if container:
        return pod.requests.get(container, Amounts())
    parts, shared = pod.requests.values(), pod.pod_requests
    return Amounts(
        shared.cores or _total(each.cores for each in parts),
        shared.memory_bytes or _total(each.memory_bytes for each in parts),
    )


def require_requests(pod: Pod, container: str | None, spec: LoadScalerSpec) -> None:
    """Raise unless each measured container requests every resource that a threshold names."""
    if container and container not in pod.requests:
        raise TerminalError(
            "NoSuchContainer",
            f"Pod {pod.name} has no container {container}."
            f" Set spec.target.container to one of: {', '.join(pod.requests)}",
        )
    whole = allocation(pod, container)
    for name, resource in product(pod.measured(container), resources_in_use(spec)):
        if not (resource.of(whole) or resource.of(pod.requests[name])):
            key = resource.lower()
            raise TerminalError(
                "NoRequests",
                f"Container {name} of pod {pod.name} requests no {key}, so its use has no"
                f" percentage. Set its resources.requests.{key}, or name another container in"
                f" spec.target.container, or give scaleUp and scaleDown without {key}Percent",
            )


@dataclass(frozen=True, slots=True)
class _History:
    """A container's newest readings of its CPU time, and the sample that they make."""

    readings: Sequence[Usage]
    sample: Sample | None


_Histories = dict[tuple[str, str, str], _History]


class PodSamples:
    """The polls of the usage source, which give one sample for each ready pod."""

    def __init__(self, poller: Poller, usage: UsageSource, period: float) -> None:
        self._poller, self._usage, self._period = poller, usage, period

    @property
    def stale_after(self) -> float:
        # A reading is seen up to one poll late.
        return self._usage.stale_after + self._period

    def read(
        self, subscriber: Subscriber, namespace: str, ready: Sequence[Pod], container: str | None
    ) -> tuple[dict[str, Sample | None], str | None]:
        """Return the samples by pod, and the error of a failing poll, without waiting."""
        batches = {pod.name: self._usage.batch(namespace, pod.node) for pod in ready}
        feeds = {batch: self._follow(subscriber, batch) for batch in sorted(set(batches.values()))}
        samples = {}
        for pod in ready:
            histories = feeds[batches[pod.name]].value or {}
            keys = ((namespace, pod.name, name) for name in pod.measured(container))
            parts = [histories[key].sample if key in histories else None for key in keys]
            samples[pod.name] = _combined(parts, pod.ready_since)
        return samples, next((feed.error for feed in feeds.values() if feed.error), None)

    def _follow(self, subscriber: Subscriber, batch: str) -> Feed[_Histories]:
        fetch = partial(self._fetch, batch)
        feed = self._poller.follow(subscriber, ("load", batch), fetch, self._period)
        # A LoadScaler is reconciled every few seconds anyway, and may span hundreds of nodes.
        subscriber.filter(feed.topic, lambda: False)
        return feed

    async def _fetch(self, batch: str, last: _Histories | None) -> _Histories:
        readings, known = await self._usage.fetch_with_memory(batch), last or {}
        return {
            key: _add_reading(known.get(key), reading, self.stale_after)
            for key, reading in readings.items()
        }


def _trim(pod: Json) -> Json:
    return with_view(pod, read_pod(pod))


def _ready_since(pod: Json, containers: Iterable[Json]) -> float | None:
    status = pod["status"]
    ready = condition_of(status, "Ready")
    if status.get("phase") != "Running" or ready.get("status") != "True":
        return None
    # A container can restart so quickly that the pod is never reported as unready.
    starts = (each.get("state", {}).get("running", {}).get("startedAt") for each in containers)
    times = (pod["metadata"]["creationTimestamp"], ready.get("lastTransitionTime"), *starts)
    return max(parse_time(at) for at in times if at)


def _requests(spec: Json, status: Json) -> Amounts:
    """Read the requests. After a resize, only the status says what has been applied."""
    desired, applied = (part.get("resources", {}).get("requests", {}) for part in (spec, status))

    def amount(resource: str) -> float | None:
        if not parse_amount(desired.get(resource, 0)):
            return None
        return float(parse_amount(applied.get(resource, 0)) or parse_amount(desired[resource]))

    return Amounts(amount("cpu"), amount("memory"))


def _total(parts: Iterable[float | None]) -> float | None:
    """Add up amounts. The sum is unknown as soon as one part is."""
    amounts = list(parts)
    return None if None in amounts else sum(filter(None, amounts))


def _add_reading(history: _History | None, reading: CpuAndMemory, stale_after: float) -> _History:
    new = reading.cpu
    if isinstance(new, Rate):
        used = Amounts(new.cores, reading.memory_bytes)
        return _History((), Sample(new.at - new.window, new.at, used))
    if history is None or not history.readings:
        return _History((new,), None)
    last = history.readings[-1]
    if new.at == last.at:
        return history
    if new.at < last.at or new.cpu_seconds < last.cpu_seconds:
        return _History((new,), None)
    span = latest_span([*history.readings, new], stale_after)
    if len(span) < 2:
        return _History(span, None)
    old = span[0]
    cores = (new.cpu_seconds - old.cpu_seconds) / (new.at - old.at)
    return _History(span, Sample(old.at, new.at, Amounts(cores, reading.memory_bytes)))


def _combined(parts: Sequence[Sample | None], ready_since: float | None) -> Sample | None:
    """Add up the containers' samples. Their sum is as old as its oldest part."""
    known = [part for part in parts if part]
    if len(known) < len(parts) or ready_since is None:
        return None
    since = min(part.since for part in known)
    # An older sample shows the pod's start-up, or an earlier pod of the same name.
    if since < ready_since:
        return None
    used = Amounts(
        _total(part.used.cores for part in known), _total(part.used.memory_bytes for part in known)
    )
    return Sample(since, min(part.at for part in known), used)
