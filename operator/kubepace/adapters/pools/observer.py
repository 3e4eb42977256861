"""Takes the snapshot of a pool."""

from collections.abc import Sequence
from dataclasses import replace

from kubepace.adapters.callouts import Callouts
from kubepace.adapters.errors import MistakeError
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.pools.sources import SeenPod, Watched, marked_by
from kubepace.adapters.topics import Subscriber
from kubepace.adapters.traffic.hosts import HostTraffic
from kubepace.adapters.traffic.pods import PodTraffic
from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.spec import Enforcer, Group
from kubepace.api.resource import Mode
from kubepace.policy.bandwidthpool.membership import (
    Claim,
    claims_of,
    owner_of_pod,
    owners_of_hosts,
    ranked_claims,
)
from kubepace.policy.bandwidthpool.phases import Task, phase_of
from kubepace.policy.bandwidthpool.snapshot import GroupView, NodeReport, Snapshot, Worker
from kubepace.policy.tiering.model import Phase


class PoolObserver:
    def __init__(
        self, informers: Informers, pods: PodTraffic, hosts: HostTraffic, callouts: Callouts
    ) -> None:
        self._informers, self._pods, self._hosts, self._callouts = informers, pods, hosts, callouts

    async def observe(self, pool: BandwidthPool, subscriber: Subscriber, now: float) -> Snapshot:
        self._check_connections(pool)
        watched = Watched(self._informers, subscriber, pool.metadata.namespace)
        others = [each for each in await watched.pools() if each.metadata.uid != pool.metadata.uid]
        # A pool that takes nothing from others still sees what nobody else has.
        claims = [*ranked_claims([pool, *others]), *claims_of(pool)]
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
            raise MistakeError("NoMetricsSource", "A group of hosts needs spec.metrics.connection")
        if hosts and not spec.enforcement.connection and spec.mode == Mode.ENFORCE:
            raise MistakeError("NoEnforcer", "A group of hosts needs spec.enforcement.connection")
        names = [hook.connection for hook in (spec.on_start, spec.on_change, spec.on_end) if hook]
        for name in filter(None, [spec.enforcement.connection, *names]):
            self._callouts.check(name, namespace, hosts)

    async def _pod_group(
        self,
        pool: BandwidthPool,
        group: Group,
        claims: Sequence[Claim],
        watched: Watched,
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
        claims: Sequence[Claim],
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


def _whose(worker: str, owner: Claim, pool: BandwidthPool) -> str:
    where = "" if owner.pool is pool else f" of the pool {owner.pool.metadata.name}"
    return f"{worker} belongs to the older group {owner.group.name}{where}"


async def _phase(pods: Sequence[SeenPod], label: str, watched: Watched) -> Phase | None:
    def task(seen: SeenPod) -> Task:
        return replace(seen.task, label=seen.labels.get(label))

    working = [task(seen) for seen in pods if seen.address]
    uids = {each.job_uid for each in working if each.job_uid}
    jobs = {uid: job for uid in uids for job in await watched.job(uid)}
    return phase_of(working, (task(seen) for seen in pods if seen.has_succeeded), jobs)
