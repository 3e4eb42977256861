"""The observer that reads a new pod, and what surrounds it, for admission's policy.

It reads only caches, so that creating a pod costs the API server no further call. A Job's pod
does not show whether its Job or CronJob opts in, so all are watched, and little is kept of each.
"""

from bisect import bisect_left
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.names import ADOPTED_UID_LABEL, NAME_LABEL, UID_LABEL
from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.admission.policy.snapshot import Pacer, Pacing, Sizes, Target
from kubepace.deadlinejob.adoption.namespaces import NamespaceObserver
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of
from kubepace.deadlinejob.adoption.policy.snapshot import Candidate, Snapshot
from kubepace.deadlinejob.adoption.views import cron_job_view, job_view, pod_view
from kubepace.deadlinejob.targets.kubernetes import containers, cpu_rules, kueue_vpa, watches
from kubepace.deadlinejob.targets.kubernetes.containers import container_named, cpu_of, metadata_of
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import (
    parse_limit_ranges,
    quota_applies,
)
from kubepace.kube.client import CRON_JOBS, DEADLINE_JOBS, JOBS, QUOTAS
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import (
    VIEW,
    condition,
    controller_of,
    full_name,
    namespace_of,
    pick,
    with_view,
)

_LINK = "link"
"""The key under which a cached Job and its DeadlineJobs keep the name that joins them."""


class AdmissionObserver:
    """The reader of the caches that every replica keeps, such as those of Jobs and quotas."""

    def __init__(self, informers: Informers, settings: Settings) -> None:
        self._informers, self._settings = informers, settings
        self._namespaces = NamespaceObserver(informers, settings)
        self._subscriber = Subscriber(lambda: None)

    def start(self) -> None:
        """Start the watches, so that the first pod does not wait for their lists."""
        for scope in map(self._informers.widest, self._settings.namespaces or [""]):
            for watch in (_jobs, _deadline_jobs, watches.limit_ranges, _quotas):
                self._informers.peek(self._subscriber, watch(scope), "")
            if self._settings.adoption.enabled:
                self._informers.peek(self._subscriber, _cron_jobs(scope), "")
        self._namespaces.start()

    def close(self) -> None:
        self._namespaces.close()
        self._subscriber.close()

    async def target_of(self, pod: Json, now: float) -> tuple[Target, list[Pacer]]:
        """Return the pod's Job or the pod itself, with the DeadlineJobs that may be about it."""
        namespace, owner = namespace_of(pod), controller_of(pod)
        scope = self._informers.widest(namespace)
        if (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job"):
            job = await self._job(scope, f"{namespace}/{owner['name']}", owner["uid"])
            target, group = job[VIEW], job[_LINK]
        else:
            target, group = _bare_target(pod, now), f"podRef/{namespace}/{_name_of(pod)}"
        if self._settings.adoption.enabled and target.adoption and target.adoption.candidate:
            target = replace(target, adoption=self._for_adoption(scope, target.adoption.candidate))
        if kueue_vpa.is_under_kueue(pod):
            target = replace(target, is_under_kueue=True)
        return target, [each[VIEW] for each in await self._current(_deadline_jobs(scope), group)]

    async def sizes_of(self, pod: Json, target: Target, pacing: Pacing) -> Sizes:
        namespace = namespace_of(pod)
        scope = self._informers.widest(namespace)
        limit_ranges = await self._current(watches.limit_ranges(scope), namespace)
        quotas = await self._current(_quotas(scope), namespace)
        return read_sizes(pod, pacing.container or target.container, limit_ranges, quotas)

    def _for_adoption(self, scope: str | None, candidate: Candidate) -> Snapshot:
        cron_job = None
        if owner := cron_job_of(candidate):
            group = f"{owner.namespace}/{owner.name}"
            found = self._namespaces.cached(_cron_jobs(scope), group) or ()
            cron_job = next((e[VIEW] for e in found if e["metadata"]["uid"] == owner.uid), None)
        return self._namespaces.completed(Snapshot(candidate, cron_job=cron_job))

    async def _job(self, scope: str | None, name: str, uid: str) -> Json:
        # The Job controller may have heard of a new Job a moment before this watch.
        await self._informers.group_of(_jobs(scope), uid, bool)
        for job in await self._current(_jobs(scope), name):
            if job["metadata"]["uid"] == uid:
                return job
        raise TransientError("the pod's Job has been deleted")

    async def _current(self, watch: WatchSpec, group: str) -> list[Json]:
        found = await self._informers.look_up(watch, group)
        if stale := self._informers.stale_reason(watch):
            raise TransientError(stale)
        return [each for each in found if DELETED not in each]


def read_sizes(pod: Json, name: str, limit_ranges: list[Json], quotas: list[Json]) -> Sizes:
    """Read a pod that has its defaults already, since LimitRanges come before any webhook."""
    spec, container = pod["spec"], container_named(name, pod)
    limits = parse_limit_ranges(limit_ranges).in_pod(spec, name)
    request, limit = cpu_of(container, "requests"), cpu_of(container, "limits")
    counting = [each["spec"] for each in quotas if quota_applies(each, spec)]
    by_ratio = bisect_left(range(request), float(limit), key=limits.limit_by_ratio) if limit else 0
    obstacle = cpu_rules.why_unresizable(spec, container, "Burstable")
    return Sizes(
        index=spec["containers"].index(container),
        name=name,
        qos=cpu_rules.qos_class(spec),
        request=request,
        limit=limit,
        lowest=max(limits.lowest, by_ratio),
        is_resizable=not (obstacle or kueue_vpa.why_left_alone(pod, name)),
        needs_limit=limits.requires_limit
        or any("limits.cpu" in (each.get("hard") or ()) for each in counting),
        must_stay_best_effort=any("NotBestEffort" in _scopes(each) for each in counting),
    )


def _scopes(quota_spec: Json) -> list[str]:
    terms = (quota_spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    return [*(quota_spec.get("scopes") or ()), *(each["scopeName"] for each in terms)]


def _name_of(pod: Json) -> str:
    return str(pod["metadata"].get("name") or pod["metadata"].get("generateName", "") + "0")


def _bare_target(pod: Json, now: float) -> Target:
    # The API server fills these in after admission.
    identity = {"name": _name_of(pod), "uid": "0", "creationTimestamp": format_time(now)}
    stored: Json = pod | {"metadata": pod["metadata"] | identity, "status": {}}
    return Target("", containers.main_container(pod), Snapshot(pod_view(stored)))


def _jobs(scope: str | None) -> WatchSpec:
    return WatchSpec(JOBS, scope, "", _trim_job, full_name, wakes=False)


def _cron_jobs(scope: str | None) -> WatchSpec:
    return WatchSpec(CRON_JOBS, scope, "", _trim_cron_job, full_name, wakes=False)


def _deadline_jobs(scope: str | None) -> WatchSpec:
    # It has no selector, since another instance's DeadlineJob may pace a Job that ours selects.
    return WatchSpec(DEADLINE_JOBS, scope, "", _trim_deadline_job, _group, wakes=False)


def _quotas(scope: str | None) -> WatchSpec:
    return WatchSpec(QUOTAS, scope, "", _trim_quota, namespace_of, wakes=False, needs_all=True)


def _trim_job(job: Json) -> Json:
    labels = metadata_of(job, "labels")
    target = Target(
        uid=job["metadata"]["uid"],
        container=container_named(None, job["spec"]["template"])["name"],
        adoption=Snapshot(job_view(job)),
        owner_uid=watches.controller_uid(job) if UID_LABEL in labels else None,
        is_under_kueue=kueue_vpa.is_under_kueue(job),
    )
    owned = f"job/{namespace_of(job)}/{labels.get(NAME_LABEL)}"
    group = owned if target.owner_uid else f"jobRef/{full_name(job)}"
    return with_view(job, target) | {_LINK: group}


def _trim_cron_job(cron_job: Json) -> Json:
    return with_view(cron_job, cron_job_view(cron_job))


def _trim_deadline_job(job: Json) -> Json:
    meta, spec, status = job["metadata"], job["spec"], job.get("status", {})
    labels, stalled = meta.get("labels", {}), condition(job, "Stalled")
    pinned = labels.get(ADOPTED_UID_LABEL) or spec.get("podRef", {}).get("uid")
    pacer = Pacer(
        uid=meta["uid"],
        spec=pick(spec, *Pacing.model_fields),
        labels=labels,
        rank=("startedAt" not in status, meta["creationTimestamp"], meta["name"]),
        target_uid=status.get("workload", {}).get("uid") or pinned,
        served_by=status.get("servedBy", {}).get("lease"),
        stalled_for=stalled["reason"] if stalled.get("status") == "True" else None,
        is_over="finishedAt" in status or "deletionTimestamp" in meta,
    )
    field = next((each for each in ("jobRef", "podRef") if each in spec), None)
    group = f"{field}/{meta['namespace']}/{spec[field]['name']}" if field else None
    return with_view(job, pacer) | {_LINK: group or f"job/{full_name(job)}"}


def _group(job: Json) -> str:
    return str(job[_LINK])


def _trim_quota(quota: Json) -> Json:
    return with_view(quota, None) | pick(quota, "spec")
