"""Takes the snapshot of a BandwidthPool: its workers, their loads and phase, and agents' reports.

Everything comes from watches and background polls. Each object is parsed once, as it arrives.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import ValidationError

from kubepace.api.bandwidthpool import BANDWIDTH_POOL, BandwidthPool, Enforcer
from kubepace.api.bandwidthreport import BandwidthReport
from kubepace.api.base import API_VERSION, Json
from kubepace.api.names import PHASE_DONE_ANNOTATION, PHASE_TOTAL_ANNOTATION, POOL_UID_LABEL
from kubepace.api.resource import Mode
from kubepace.api.units import parse_time
from kubepace.bandwidthpool.policy.enforcement import ANNOTATIONS
from kubepace.bandwidthpool.policy.groups import (
    JobProgress,
    PodProgress,
    PoolGroup,
    groups_by_age,
    groups_of,
    is_worker,
    owner_of_pod,
    owners_of_hosts,
    phase_of,
)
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
class _WatchedPod:
    pod: Pod
    labels: dict[str, str]
    address: str | None
    """Its address, while it is a worker."""
    started_at: float
    has_succeeded: bool
    progress: PodProgress


class PoolObserver:
    """The source of all pools' snapshots."""

    def __init__(
        self, informers: Informers, pods: PodTraffic, hosts: HostTraffic, hooks: HookClient
    ) -> None:
        self._informers, self._pods, self._hosts, self._hooks = informers, pods, hosts, hooks

    async def observe(self, pool: BandwidthPool, subscriber: Subscriber, now: float) -> Snapshot:
        self._check_connections(pool)
        namespace, uid = pool.metadata.namespace, pool.metadata.uid
        watch = WatchSpec(POOLS, self._informers.widest(namespace), "", _trim_pool, namespace_of)
        neighbours = await self._informers.views(subscriber, watch, namespace)
        others = [each for each in neighbours if each.metadata.uid != uid]
        # A pool that takes no worker from others still sees those that nobody else has.
        owners = [*groups_by_age([pool, *others]), *groups_of(pool)]
        groups = {}
        for each in groups_of(pool):
            if each.group.selector:
                groups[each.group.name] = await self._pod_group(each, owners, subscriber, now)
            else:
                groups[each.group.name] = self._host_group(each, owners, subscriber, now)
        has_orders = any(group.desired_rate for group in pool.status.groups)
        reports: dict[str, NodeReport] = {}
        if pool.spec.enforcement.type == Enforcer.AGENT and (has_orders or pool.spec.may_act):
            for node in {w.pod.node for view in groups.values() for w in view.workers if w.pod}:
                for report in await self._informers.views(subscriber, _REPORTS, node):
                    reports[node] = report
        marked = []
        if pool.status.annotates:
            marked = await self._watched_pods(subscriber, namespace, marked_by(uid))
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
            self._hooks.check(name, namespace, hosts)

    async def _watched_pods(
        self, subscriber: Subscriber, namespace: str, selector: str
    ) -> list[_WatchedPod]:
        watch = WatchSpec(PODS, namespace, selector, _trim_pod, namespace_of, needs_all=True)
        return await self._informers.views(subscriber, watch, namespace)

    async def _pod_group(
        self, this: PoolGroup, owners: Sequence[PoolGroup], subscriber: Subscriber, now: float
    ) -> GroupView:
        assert this.group.selector
        namespace, ours, lost = this.pool.metadata.namespace, [], []
        pods = await self._watched_pods(subscriber, namespace, this.group.selector.to_text())
        for seen in sorted(pods, key=lambda each: each.pod.name):
            owner = owner_of_pod(owners, namespace, seen.labels)
            if owner and owner.group is this.group:
                ours.append(seen)
            elif owner and seen.address:
                lost.append(_lost_to(f"pod {seen.pod.name}", owner, this.pool))
        # On the host's network a pod has no counters of its own.
        nodes = {s.pod.uid: s.pod.node for s in ours if s.address and not s.pod.is_on_host_network}
        traffic = self._pods.read(subscriber, nodes, now)
        workers = tuple(
            Worker(seen.address, traffic.loads.get(seen.pod.uid), seen.pod, seen.started_at)
            for seen in ours
            if seen.address
        )
        phase = await self._phase(this.pool, ours, subscriber)
        return GroupView(workers, phase, tuple(lost), traffic.error)

    async def _phase(
        self, pool: BandwidthPool, pods: Sequence[_WatchedPod], subscriber: Subscriber
    ) -> Phase | None:
        def progress(seen: _WatchedPod) -> PodProgress:
            return replace(seen.progress, label=seen.labels.get(pool.spec.phase_label))

        working = [progress(seen) for seen in pods if seen.address]
        watch = WatchSpec(JOBS, pool.metadata.namespace, "", _trim_job, _uid)
        uids = {each.job_uid for each in working if each.job_uid}
        jobs = {u: job for u in uids for job in await self._informers.views(subscriber, watch, u)}
        return phase_of(working, (progress(seen) for seen in pods if seen.has_succeeded), jobs)

    def _host_group(
        self, this: PoolGroup, owners: Sequence[PoolGroup], subscriber: Subscriber, now: float
    ) -> GroupView:
        pool, owner, hosts = this.pool, owners_of_hosts(owners), this.group.hosts or ()
        assert pool.spec.metrics
        ours = [host for host in hosts if owner[host].group is this.group]
        lost = tuple(_lost_to(f"host {h}", owner[h], pool) for h in sorted({*hosts} - {*ours}))
        if not ours:
            return GroupView(lost=lost)
        namespace = pool.metadata.namespace
        traffic = self._hosts.read(subscriber, namespace, pool.spec.metrics, ours, now)
        workers = tuple(Worker(host, traffic.loads.get(host)) for host in ours)
        return GroupView(workers, None, lost, traffic.error)


def _lost_to(worker: str, owner: PoolGroup, pool: BandwidthPool) -> str:
    where = "" if owner.pool is pool else f" of the pool {owner.pool.metadata.name}"
    return f"{worker} belongs to the older group {owner.group.name}{where}"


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
    progress = PodProgress(
        job_uid=owner["uid"] if owner.get("kind") == "Job" else None,
        total=_count(pod, PHASE_TOTAL_ANNOTATION),
        done=_count(pod, PHASE_DONE_ANNOTATION),
    )
    seen = _WatchedPod(
        read_pod(pod),
        meta.get("labels", {}),
        status["podIP"] if is_worker(pod) else None,
        _networked_at(status) or parse_time(meta["creationTimestamp"]),
        status.get("phase") == "Succeeded",
        progress,
    )
    return with_view(pod, seen)


def _networked_at(status: Json) -> float | None:
    """Estimate when a pod's address appeared, which is after its first image was pulled."""
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = [state for each in containers for state in each.get("state", {}).values()]
    times = [state["startedAt"] for state in states if state.get("startedAt")]
    first = min(times, default=status.get("startTime"))
    return parse_time(first) if first else None


def _trim_job(job: Json) -> Json:
    progress = JobProgress(
        job["metadata"]["uid"],
        controller_of(job).get("name") or job["metadata"]["name"],
        job["spec"].get("completions"),
        job["status"].get("succeeded", 0),
        _count(job, PHASE_TOTAL_ANNOTATION),
    )
    return with_view(job, progress)


def _trim_pool(pool: Json) -> Json:
    try:
        return with_view(pool, BandwidthPool.model_validate(pool))
    except ValidationError:
        # That pool reports it in its own status, and must not stop the others.
        return with_view(pool, None)


def _trim_report(report: Json) -> Json:
    try:
        status = BandwidthReport.model_validate(report).status
    except ValidationError:
        return with_view(report, None)
    return with_view(report, NodeReport(status.heartbeat_at, {pod.uid: pod for pod in status.pods}))


_REPORTS = WatchSpec(BANDWIDTH_REPORTS, None, "", _trim_report, name_of)
