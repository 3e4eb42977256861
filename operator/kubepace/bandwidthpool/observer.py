"""MERGED: Takes the snapshot of a pool.

What is watched for the sake of pools. Each object is read once, as it arrives.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from kubepace.api.bandwidthpool import BANDWIDTH_POOL, BandwidthPool, Enforcer, Group
from kubepace.api.bandwidthreport import BandwidthReport
from kubepace.api.base import API_VERSION, Json
from kubepace.api.names import PHASE_DONE_ANNOTATION, PHASE_TOTAL_ANNOTATION, POOL_UID_LABEL
from kubepace.api.resource import Mode
from kubepace.api.units import parse_time
from kubepace.bandwidthpool.policy.enforcement import ANNOTATIONS
from kubepace.bandwidthpool.policy.membership import (
    PoolGroup,
    groups_by_age,
    groups_of,
    is_worker,
    owner_of_pod,
    owners_of_hosts,
)
from kubepace.bandwidthpool.policy.phases import JobProgress, PodProgress, phase_of
from kubepace.bandwidthpool.policy.snapshot import GroupView, NodeReport, Pod, Snapshot, Worker
from kubepace.bandwidthpool.policy.tiering.model import Phase
from kubepace.bandwidthpool.traffic import HostTraffic, PodTraffic
from kubepace.clients.hooks import HookClient
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import BANDWIDTH_REPORTS, JOBS, PODS, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import controller_of, name_of, namespace_of, pick, with_view

POOLS = Resource(API_VERSION, BANDWIDTH_POOL.plural)


@dataclass(frozen=True, slots=True)
class SeenPod:
    pod: Pod
    labels: dict[str, str]
    address: str | None
    """Set while it is a worker."""
    started_at: float
    has_succeeded: bool
    task: PodProgress


class PoolWatches:
    """One pool's view of the cluster."""

    def __init__(self, informers: Informers, subscriber: Subscriber, namespace: str) -> None:
        self._informers, self._subscriber, self._namespace = informers, subscriber, namespace

    async def pools(self) -> list[BandwidthPool]:
        scope = self._informers.widest(self._namespace)
        return await self._read(
            WatchSpec(POOLS, scope, "", _trim_pool, namespace_of), self._namespace
        )

    async def pods(self, selector: str) -> list[SeenPod]:
        source = WatchSpec(PODS, self._namespace, selector, _trim_pod, namespace_of, needs_all=True)
        return await self._read(source, self._namespace)

    async def job(self, uid: str) -> list[JobProgress]:
        return await self._read(WatchSpec(JOBS, self._namespace, "", _trim_job, _uid), uid)

    async def report(self, node: str) -> list[NodeReport]:
        return await self._read(WatchSpec(BANDWIDTH_REPORTS, None, "", _trim_report, name_of), node)

    async def _read(self, source: WatchSpec, group: str) -> list[Any]:
        return await self._informers.views(self._subscriber, source, group)


def marked_by(pool_uid: str) -> str:
    return f"{POOL_UID_LABEL}={pool_uid}"


def read_pod(pod: Json) -> Pod:
    meta = pod["metadata"]
    return Pod(
        meta["name"],
        meta["uid"],
        meta["resourceVersion"],
        pod["spec"].get("nodeName", ""),
        pod["spec"].get("hostNetwork", False),
        meta.get("labels", {}).get(POOL_UID_LABEL),
        pick(meta.get("annotations", {}), *ANNOTATIONS),
    )


def _uid(item: Json) -> str:
    return str(item["metadata"]["uid"])


def _count(item: Json, annotation: str) -> int | None:
    text = item["metadata"].get("annotations", {}).get(annotation, "").strip()
    return int(text) if re.fullmatch("[0-9]{1,15}", text) else None


def _trim_pod(pod: Json) -> Json:
    meta, status, owner = pod["metadata"], pod["status"], controller_of(pod)
    task = PodProgress(
        job_uid=owner["uid"] if owner.get("kind") == "Job" else None,
        total=_count(pod, PHASE_TOTAL_ANNOTATION),
        done=_count(pod, PHASE_DONE_ANNOTATION),
    )
    seen = SeenPod(
        read_pod(pod),
        meta.get("labels", {}),
        status["podIP"] if is_worker(pod) else None,
        _networked_at(status) or parse_time(meta["creationTimestamp"]),
        status.get("phase") == "Succeeded",
        task,
    )
    return with_view(pod, seen)


def _networked_at(status: Json) -> float | None:
    """Its address shows only after the first image is pulled, so a container's start is nearest."""
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = [state for each in containers for state in each.get("state", {}).values()]
    times = [state["startedAt"] for state in states if state.get("startedAt")]
    first = min(times, default=status.get("startTime"))
    return parse_time(first) if first else None


def _trim_job(job: Json) -> Json:
    batch = JobProgress(
        job["metadata"]["uid"],
        controller_of(job).get("name") or job["metadata"]["name"],
        job["spec"].get("completions"),
        job["status"].get("succeeded", 0),
        _count(job, PHASE_TOTAL_ANNOTATION),
    )
    return with_view(job, batch)


def _trim_pool(pool: Json) -> Json:
    try:
        return with_view(pool, BandwidthPool.model_validate(pool))
    except ValidationError:
        # It says so in its own status, and must not stop the others.
        return with_view(pool, None)


def _trim_report(report: Json) -> Json:
    try:
        status = BandwidthReport.model_validate(report).status
    except ValidationError:
        return with_view(report, None)
    return with_view(report, NodeReport(status.heartbeat_at, {pod.uid: pod for pod in status.pods}))


class PoolObserver:
    def __init__(
        self, informers: Informers, pods: PodTraffic, hosts: HostTraffic, callouts: HookClient
    ) -> None:
        self._informers, self._pods, self._hosts, self._callouts = informers, pods, hosts, callouts

    async def observe(self, pool: BandwidthPool, subscriber: Subscriber, now: float) -> Snapshot:
        self._check_connections(pool)
        watched = PoolWatches(self._informers, subscriber, pool.metadata.namespace)
        others = [each for each in await watched.pools() if each.metadata.uid != pool.metadata.uid]
        # A pool that takes nothing from others still sees what nobody else has.
        claims = [*groups_by_age([pool, *others]), *groups_of(pool)]
        groups = {
            group.name: await self._pod_group(pool, group, claims, watched, subscriber, now)
            if group.selector
            else self._host_group(pool, group, claims, subscriber, now)
            for group in pool.spec.groups
        }
        has_orders = any(group.desired_rate for group in pool.status.groups)
        reports: dict[str, NodeReport] = {}
        if pool.spec.enforcement.type == Enforcer.AGENT and (has_orders or pool.spec.may_act):
            nodes = {w.pod.node for view in groups.values() for w in view.workers if w.pod}
            reports = {node: each for node in nodes for each in await watched.report(node)}
        marked = await watched.pods(marked_by(pool.metadata.uid)) if pool.status.annotates else []
        return Snapshot(groups, reports, tuple(each.pod for each in marked))

    def _check_connections(self, pool: BandwidthPool) -> None:
        spec, namespace = pool.spec, pool.metadata.namespace
        hosts = [host for group in spec.groups for host in group.hosts or ()]
        if hosts and not spec.metrics:
            raise TerminalError("NoMetricsSource", "A group of hosts needs spec.metrics.connection")
        if hosts and not spec.enforcement.connection and spec.mode == Mode.ENFORCE:
            raise TerminalError("NoEnforcer", "A group of hosts needs spec.enforcement.connection")
        names = [hook.connection for hook in (spec.on_start, spec.on_change, spec.on_end) if hook]
        for name in filter(None, [spec.enforcement.connection, *names]):
            self._callouts.check(name, namespace, hosts)

    async def _pod_group(
        self,
        pool: BandwidthPool,
        group: Group,
        claims: Sequence[PoolGroup],
        watched: PoolWatches,
        subscriber: Subscriber,
        now: float,
    ) -> GroupView:
        assert group.selector
        ours, lost = [], []
        for seen in sorted(await watched.pods(group.selector.to_text()), key=lambda s: s.pod.name):
            owner = owner_of_pod(claims, pool.metadata.namespace, seen.labels)
            if owner and owner.group is group:
                ours.append(seen)
            elif owner and seen.address:
                lost.append(_whose(f"pod {seen.pod.name}", owner, pool))
        # On the host's network a pod has no counters of its own.
        nodes = {s.pod.uid: s.pod.node for s in ours if s.address and not s.pod.is_on_host_network}
        traffic = self._pods.read(subscriber, nodes, now)
        workers = tuple(
            Worker(seen.address, traffic.loads.get(seen.pod.uid), seen.pod, seen.started_at)
            for seen in ours
            if seen.address
        )
        phase = await _phase(ours, pool.spec.phase_label, watched)
        return GroupView(workers, phase, tuple(lost), traffic.error)

    def _host_group(
        self,
        pool: BandwidthPool,
        group: Group,
        claims: Sequence[PoolGroup],
        subscriber: Subscriber,
        now: float,
    ) -> GroupView:
        assert pool.spec.metrics
        owners, hosts = owners_of_hosts(claims), group.hosts or ()
        ours = [host for host in hosts if owners[host].group is group]
        lost = [_whose(f"host {h}", owners[h], pool) for h in hosts if owners[h].group is not group]
        if not ours:
            return GroupView(lost=tuple(lost))
        traffic = self._hosts.read(
            subscriber, pool.metadata.namespace, pool.spec.metrics, ours, now
        )
        workers = tuple(Worker(host, traffic.loads.get(host)) for host in ours)
        return GroupView(workers, None, tuple(lost), traffic.error)


def _whose(worker: str, owner: PoolGroup, pool: BandwidthPool) -> str:
    where = "" if owner.pool is pool else f" of the pool {owner.pool.metadata.name}"
    return f"{worker} belongs to the older group {owner.group.name}{where}"


async def _phase(pods: Sequence[SeenPod], label: str, watched: PoolWatches) -> Phase | None:
    def task(seen: SeenPod) -> PodProgress:
        return replace(seen.task, label=seen.labels.get(label))

    working = [task(seen) for seen in pods if seen.address]
    uids = {each.job_uid for each in working if each.job_uid}
    jobs = {uid: job for uid in uids for job in await watched.job(uid)}
    return phase_of(working, (task(seen) for seen in pods if seen.has_succeeded), jobs)
