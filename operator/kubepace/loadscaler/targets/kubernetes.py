"""Scales a Deployment, a StatefulSet or any other workload with a `/scale` subresource.

The count is read again just before it is changed, and written under that resource version. Before
a Deployment or ReplicaSet shrinks, its idlest pods are given a deletion cost of -1, so that they
go first. A cost that the owner has set is never changed. Other kinds choose for themselves.
"""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from kubepace.api.base import Json
from kubepace.api.loadscaler import LoadScaler
from kubepace.api.names import DELETION_COST_ANNOTATION, IDLEST_ANNOTATION
from kubepace.api.settings import Settings
from kubepace.clients.usage import UsageSource
from kubepace.common.errors import NotSentError, TransientError, UnobservedError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.client import PODS, ApiError, KubeClient, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import name_of, namespace_of, with_view
from kubepace.loadscaler.policy.snapshot import Fleet, Replica, Rescale, TargetView
from kubepace.loadscaler.targets.pods import (
    OUR_COST,
    PodSamples,
    allocation,
    expendable,
    is_member,
    owners_cost,
    read_pod,
    require_requests,
    watched_pods,
)
from kubepace.loadscaler.targets.scale_subresource import (
    Scale,
    ScalePoller,
    Workload,
    qualified_kind,
    read_scale,
    workload_of,
)

HPAS = Resource("autoscaling/v2", "horizontalpodautoscalers")
ATTEMPTS = 4
# The ReplicaSet controller has separate watches on pods and counts, and must see the costs first.
SPREAD_SECONDS = 1.0


class WorkloadTarget:
    """The `ScaledTarget` for Kubernetes workloads."""

    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        poller: Poller,
        usage: UsageSource,
        settings: Settings,
    ) -> None:
        self._kube, self._informers, self._kinds = kube, informers, settings.scalable_kinds
        self._scales = ScalePoller(kube, poller, settings.usage.period)
        self._samples = PodSamples(poller, usage, settings.usage.period)

    async def observe(self, scaler: LoadScaler, subscriber: Subscriber, now: float) -> TargetView:
        workload = workload_of(scaler, self._kinds)
        namespace, container = workload.namespace, workload.reference.container
        scale, details, read_at = self._scales.read(subscriber, workload, now)
        try:
            pods = await watched_pods(self._informers, subscriber, namespace, scale.selector)
            watch = WatchSpec(HPAS, self._informers.widest(namespace), "", _trim_hpa, namespace_of)
            hpas = await self._informers.views(subscriber, watch, namespace)
        except TransientError as error:
            raise UnobservedError(str(error)) from error

        members = [pod for pod in pods if is_member(pod, workload, scale.uid)]
        members.sort(key=lambda pod: pod.name)
        if scale.count:
            for pod in members:
                require_requests(pod, container, scaler.spec)
        ready = [pod for pod in members if pod.ready_since is not None]
        samples, metrics_error = self._samples.read(subscriber, namespace, ready, container)
        replicas = tuple(
            Replica(pod.name, allocation(pod, container), samples[pod.name], pod.deletion_cost)
            for pod in ready
        )
        spare = expendable(workload, scale.count, details.first_ordinal, {p.name for p in ready})
        ours = (workload.kind, workload.reference.name)
        return TargetView(
            uid=scale.uid,
            fleet=Fleet(scale.count, replicas, self._samples.stale_after, spare),
            read_at=read_at,
            chooses_replica=workload.heeds_deletion_cost,
            writer=details.writer,
            autoscalers=tuple(sorted(name for name, target in hpas if target == ours)),
            metrics_error=metrics_error,
        )

    async def rescale(self, scaler: LoadScaler, change: Rescale) -> None:
        workload = workload_of(scaler, self._kinds)
        try:
            await _rescale(self._kube, workload, change)
        finally:
            self._scales.read_again_soon(workload)


def _trim_hpa(hpa: Json) -> Json:
    target = hpa["spec"]["scaleTargetRef"]
    kind = qualified_kind(target.get("apiVersion", ""), target["kind"])
    return with_view(hpa, (f"HorizontalPodAutoscaler {name_of(hpa)}", (kind, target["name"])))


async def _rescale(kube: KubeClient, workload: Workload, change: Rescale) -> None:
    fresh = await _read_unchanged(kube, workload, change)
    if change.count >= change.previous or not workload.heeds_deletion_cost:
        await _write_count(kube, workload, change, fresh)
        return
    scale = read_scale(fresh)
    try:
        with _before_sending():
            if await _mark_only(kube, workload, scale, change.remove):
                await asyncio.sleep(SPREAD_SECONDS)
        await _write_count(kube, workload, change, fresh)
    except NotSentError:
        with suppress(TransientError):
            await _mark_only(kube, workload, scale, ())
        raise


async def _write_count(kube: KubeClient, workload: Workload, change: Rescale, fresh: Json) -> None:
    """Write the count. The version also moves with the status, so a conflict is tried again."""
    for attempt in range(ATTEMPTS):
        fresh = await _read_unchanged(kube, workload, change) if attempt else fresh
        patch = {
            "metadata": {"resourceVersion": fresh["metadata"]["resourceVersion"]},
            "spec": {"replicas": change.count},
        }
        try:
            await kube.patch(workload.scale_path, patch)
        except ApiError as error:
            if error.code >= 500:
                raise
            if error.code != 409:
                raise NotSentError(f"{workload} cannot be scaled: {error}") from error
        else:
            return
    raise NotSentError(f"{workload} cannot be scaled: it keeps changing")


async def _read_unchanged(kube: KubeClient, workload: Workload, change: Rescale) -> Json:
    with _before_sending():
        fresh = await kube.get(workload.scale_path)
    scale = read_scale(fresh)
    if scale.uid != change.uid:
        raise NotSentError(f"{workload} has been replaced")
    if scale.count != change.previous:
        raise NotSentError(f"{workload} now asks for {scale.count}, not {change.previous}")
    return fresh


@contextmanager
def _before_sending() -> Iterator[None]:
    """Wrap calls that leave the count unchanged, however they fail."""
    try:
        yield
    except TransientError as error:
        raise NotSentError(str(error)) from error


async def _mark_only(
    kube: KubeClient, workload: Workload, scale: Scale, names: Collection[str]
) -> bool:
    """Leave our deletion cost on these pods and no other, and tell whether any was changed."""
    path, query = PODS.path(workload.namespace), {"labelSelector": scale.selector}
    members = [
        pod
        async for page in kube.pages(path, query)
        for pod in page["items"]
        if is_member(read_pod(pod), workload, scale.uid)
    ]
    return any([await _set_mark(kube, pod, pod["metadata"]["name"] in names) for pod in members])


async def _set_mark(kube: KubeClient, pod: Json, is_wanted: bool) -> bool:
    name = pod["metadata"]["name"]
    path = PODS.path(pod["metadata"]["namespace"], name)
    for attempt in range(ATTEMPTS):
        try:
            pod = await kube.get(path) if attempt else pod
            if not (edits := _edits(pod, is_wanted)):
                return False
            # With the version, a cost that the owner has set meanwhile is not overwritten.
            metadata = {"resourceVersion": pod["metadata"]["resourceVersion"], "annotations": edits}
            await kube.patch(path, {"metadata": metadata})
        except ApiError as error:
            if error.code == 404:
                return False
            if error.code != 409:
                hint = "; the operator needs get and patch on pods" if error.code == 403 else ""
                raise NotSentError(f"pod {name} cannot be annotated: {error}{hint}") from error
        else:
            return True
    raise NotSentError(f"pod {name} cannot be annotated: it keeps changing")


def _edits(pod: Json, is_wanted: bool) -> dict[str, str | None]:
    wanted: dict[str, str | None]
    if owners_cost(pod) is not None:
        wanted = {IDLEST_ANNOTATION: None}
    elif is_wanted:
        wanted = {IDLEST_ANNOTATION: "true", DELETION_COST_ANNOTATION: OUR_COST}
    else:
        wanted = {IDLEST_ANNOTATION: None, DELETION_COST_ANNOTATION: None}
    present = pod["metadata"].get("annotations", {})
    return {key: value for key, value in wanted.items() if present.get(key) != value}
