"""The observer that finds a DeadlineJob's Job or bare pod, and takes its snapshot."""

import math
import time
from dataclasses import replace
from functools import partial

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import PodRef
from kubepace.api.names import NAME_LABEL, PACED_LABEL, POLICY_ANNOTATION, UID_LABEL
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.policy.original_size import bounds_for_kueue
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.conflicts import conflict_error, require_no_conflict
from kubepace.deadlinejob.targets.kubernetes import (
    kueue_vpa,
    memory,
    safeguards,
    watches,
    workloads,
)
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.manifest import job_name, validated_job_spec
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import cached_limits
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from kubepace.deadlinejob.targets.kubernetes.resize import view_of
from kubepace.kube.client import EVENTS, JOBS, PODS, QUOTAS, KubeClient
from kubepace.kube.informer import DELETED, SYNC_SECONDS, Informers, WatchSpec

DISCOVERY_SECONDS = 30.0
NO_POD_PERIOD = 10.0


class WorkloadObserver:
    """The reader of Jobs and pods. Only the API server is believed when an object is missing."""

    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        poller: Poller,
        readings: PodReadings,
        ceiling: float | None,
    ) -> None:
        self._kube, self._informers, self._ceiling = kube, informers, ceiling
        self._poller, self._readings = poller, readings
        self._can_resize, self._discovered_at = False, -math.inf

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        workload = Workload(state=RunState.ABSENT)
        try:
            if ref := job.spec.pod_ref:
                workload = await self._observe_pod(job, ref, subscriber, now)
            elif found := await self._find_job(job, subscriber):
                pods = await self._pods_of(found, subscriber)
                workload = workloads.workload_of_job(found, now)
                if job.spec.job_ref:
                    # On the user's own Job, the operator's annotations could have been forged.
                    workload = replace(workload, needs_release=False, original=None)
                workload = await self._with_runs(job, subscriber, workload, found, pods, now)
            else:
                return await self._observe_absent_job(job, subscriber, now)
            if workload.ended_at is None:
                await self._require_support(job)
        except TerminalError as error:
            # Without a snapshot of a Job that has started, there is nothing to decide.
            if workload.ref is None and job.status.workload:
                raise
            return replace(workload, stall=error.why)
        return workload if job.spec.pod_ref else self._with_missing_pods(job, subscriber, workload)

    async def _require_support(self, job: DeadlineJob) -> None:
        """Raise unless the cluster resizes in place, and the job may use its progress source."""
        if not self._can_resize and time.monotonic() - self._discovered_at > DISCOVERY_SECONDS:
            served = (await self._kube.get("/api/v1"))["resources"]
            self._can_resize = any(resource["name"] == "pods/resize" for resource in served)
            self._discovered_at = time.monotonic()
        if not self._can_resize:
            raise TerminalError(
                "ResizeUnsupported",
                "This cluster cannot resize pods in place. That needs Kubernetes 1.33 or later,"
                " with the feature gate InPlacePodVerticalScaling on",
            )
        self._readings.queried.server_for(job)

    async def _find_job(self, job: DeadlineJob, subscriber: Subscriber) -> Json | None:
        namespace, known, ref = job.metadata.namespace, job.status.workload, job.spec.job_ref
        name = known.name if known else ref.name if ref else job_name(job)
        watch = watches.jobs(self._informers.widest(namespace), UID_LABEL)
        if ref:
            await require_no_conflict(self._informers, job)
            watch = watches.jobs(namespace, "")

        def is_ours(item: Json) -> bool:
            if known:
                return bool(item["metadata"]["uid"] == known.uid)
            return DELETED not in item if ref else watches.controller_uid(item) == job.metadata.uid

        cached = await self._informers.read(subscriber, watch, f"{namespace}/{name}")
        if (found := next(filter(is_ours, cached), None)) is None:
            fresh = await self._kube.find(JOBS.path(namespace, name))
            found = watches.trim_job(fresh) if fresh and is_ours(fresh) else None
        if found and ref and (owner := found["metadata"].get("labels", {}).get(NAME_LABEL)):
            raise conflict_error(owner)
        return found

    async def _observe_absent_job(
        self, job: DeadlineJob, subscriber: Subscriber, now: float
    ) -> Workload:
        """Describe a Job that is gone, or one that is yet to be created."""
        namespace = job.metadata.namespace
        if known := job.status.workload:
            message = workloads.JOB_DELETED.format(known.name)
            return Workload(state=RunState.LOST, ended_at=now, message=message)
        if ref := job.spec.job_ref:
            message = f"spec.jobRef: there is no Job {ref.name} in namespace {namespace}"
            raise TerminalError("JobNotFound", message)
        await self._require_support(job)
        job_spec = validated_job_spec(job.spec)
        template, workload = job_spec["template"], workloads.workload_of_spec(job_spec, now)
        limits = await cached_limits(self._informers, subscriber, namespace)
        rules = CpuRules.for_template(job.spec, template, limits)
        pod_spec, pods = template["spec"], min(workload.parallelism, workload.completions)
        quotas = (await self._kube.get(QUOTAS.path(namespace)))["items"]
        has_later_pods = workload.completions > pods
        bounds = safeguards.first_bounds(rules, pod_spec, has_later_pods=has_later_pods)
        bounds = safeguards.within_quotas(bounds, quotas, pod_spec, rules, pods)
        if kueue_vpa.is_under_kueue(template) and rules.original.cpu:
            bounds = bounds_for_kueue(bounds, min(rules.original.cpu, job.spec.cpu.max))
        wrap_up = workloads.wrap_up_of(pod_spec)
        return replace(workload, original=rules.original, bounds=bounds, wrap_up=wrap_up)

    async def _pods_of(self, batch_job: Json, subscriber: Subscriber) -> list[Json]:
        namespace, selector = batch_job["metadata"]["namespace"], watches.pod_selector(batch_job)
        scope = self._informers.widest(namespace) if selector == UID_LABEL else namespace
        watch = watches.pods(scope, selector)
        pods = await self._informers.read(subscriber, watch, batch_job["metadata"]["uid"])
        # An owner reference can name any UID, but a pod in another namespace is not the Job's.
        return [pod for pod in pods if pod["metadata"]["namespace"] == namespace]

    async def _with_runs(
        self,
        job: DeadlineJob,
        subscriber: Subscriber,
        workload: Workload,
        batch_job: Json,
        pods: list[Json],
        now: float,
    ) -> Workload:
        limits = await cached_limits(self._informers, subscriber, job.metadata.namespace)
        paced = [(pod, CpuRules.for_pod(job, pod, limits, batch_job)) for pod in pods]
        last_container = paced[-1][1].container["name"] if paced else None
        is_under_kueue = workload.is_under_kueue or any(map(kueue_vpa.is_under_kueue, pods))
        name, runs = batch_job["metadata"]["name"], list[Run]()
        for pod, rules in paced:
            container = rules.container["name"]
            *earlier, run = workloads.runs_of(pod, rules, now)
            if is_under_kueue and workload.original:
                run = kueue_vpa.within_template(run, batch_job["spec"]["template"], container)
            run = self._readings.add_to(run, job, subscriber, pod, container, name)
            runs += [*earlier, self._with_view(job, run, pod, rules, last_container)]
        workload = replace(
            workload,
            runs=tuple(sorted(runs, key=lambda run: (run.created_at, run.name))),
            notes={"container": last_container} if last_container else {},
            # The Job counts a pod only some time after its paced container has succeeded.
            succeeded=max(workload.succeeded, sum(run.state is RunState.SUCCEEDED for run in runs)),
            wrap_up=max((workloads.wrap_up_of(pod["spec"]) for pod in pods), default=0.0),
            is_under_kueue=is_under_kueue,
        )
        informers = self._informers
        return await safeguards.with_safeguards(informers, subscriber, job, workload, paced, now)

    def _with_view(
        self, job: DeadlineJob, run: Run, pod: Json, rules: CpuRules, container: str | None
    ) -> Run:
        learns = job.spec.memory == "Learn" and run.active
        bounds = memory.bounds_of(pod, rules) if learns else run.memory_bounds
        return replace(run, view=view_of(pod, container, self._ceiling), memory_bounds=bounds)

    def _with_missing_pods(
        self, job: DeadlineJob, subscriber: Subscriber, workload: Workload
    ) -> Workload:
        """Say why a Job has fewer pods than it should, if the API server refuses to create them."""
        wanted = min(workload.parallelism, workload.completions - workload.succeeded)
        has_all = sum(run.active for run in workload.runs) >= wanted
        if has_all or workload.ended_at or workload.obstacle or workload.ref is None:
            return workload
        uid, namespace = workload.ref.uid, job.metadata.namespace
        if not self._may_be_refused(subscriber, namespace, uid):
            return workload
        fetch = partial(self._why_no_pod, namespace, uid)
        feed: Feed[str] = self._poller.follow(subscriber, ("no pod", uid), fetch, NO_POD_PERIOD)
        if not feed.value:
            return workload
        message = f"A pod cannot be created: {feed.value}"
        if "exceeded quota" in message:
            return replace(workload, obstacle=Obstacle(RiskReason.QUOTA, message))
        obstacle = Obstacle(RiskReason.POD_PENDING, message)
        return replace(workload, obstacle=obstacle, stall=Reason("PodRefused", message))

    def _may_be_refused(self, subscriber: Subscriber, namespace: str, job_uid: str) -> bool:
        """Spare the poll for a Job that only awaits its turn, as thousands do after a burst."""
        informers = self._informers
        watch = watches.refused_pods(informers.widest(namespace))
        if informers.peek(subscriber, watch, job_uid):
            return True
        return bool(informers.stale_reason(watch)) and not informers.is_starting(
            watch, SYNC_SECONDS
        )

    async def _why_no_pod(self, namespace: str, job_uid: str, _: str | None) -> str:
        # The Job controller reports a refused pod only in an Event.
        selector = {"fieldSelector": f"involvedObject.uid={job_uid}"}
        events = (await self._kube.get(EVENTS.path(namespace), selector))["items"]
        attempts = [e for e in events if e.get("reason") in ("FailedCreate", "SuccessfulCreate")]
        last: Json = max(attempts, key=lambda e: int(e["metadata"]["resourceVersion"]), default={})
        if last.get("reason") != "FailedCreate":
            return ""
        # The name of the pod differs with every attempt, and would only make the status churn.
        return str(last["message"].partition("is forbidden: ")[2] or last["message"])

    async def _observe_pod(
        self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber, now: float
    ) -> Workload:
        informers, namespace = self._informers, job.metadata.namespace
        if (pod := await self._find_pod(job, ref, subscriber)) is None:
            if job.status.workload or ref.uid:
                message = workloads.POD_DELETED.format(ref.name)
                return Workload(state=RunState.LOST, ended_at=now, message=message)
            message = f"spec.podRef: there is no pod {ref.name} in namespace {namespace}"
            raise TerminalError("PodNotFound", message)
        rules = CpuRules.for_pod(job, pod, await cached_limits(informers, subscriber, namespace))
        container = rules.container["name"]
        workloads.require_bare(pod, container)
        await require_no_conflict(informers, job, pod_uid=pod["metadata"]["uid"])
        workload = workloads.workload_of_pod(pod, rules, now)
        *earlier, run = workload.runs
        run = self._readings.add_to(run, job, subscriber, pod, container, run.name)
        run = self._with_view(job, run, pod, rules, container)
        own_watch = job.status.target.get("ownWatch") or not _is_labelled(pod)
        notes = {"container": container, "ownWatch": own_watch}
        workload, paced = replace(workload, runs=(*earlier, run), notes=notes), [(pod, rules)]
        return await safeguards.with_safeguards(informers, subscriber, job, workload, paced, now)

    async def _find_pod(self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber) -> Json | None:
        """Find a bare pod. A deleted one is returned in its last state, if a watch saw that.

        One watch serves all labelled pods, and one all that policies opt in. Any other pod costs
        a watch of its own.
        """
        namespace = job.metadata.namespace
        uid = job.status.workload.uid if job.status.workload else ref.uid

        def is_ours(pod: Json) -> bool:
            return bool(pod["metadata"]["uid"] == uid) if uid else DELETED not in pod

        async def cached_in(watch: WatchSpec) -> Json | None:
            cached = await self._informers.read(subscriber, watch, f"{namespace}/{ref.name}")
            return next(filter(is_ours, cached), None)

        scope, by_policy = (
            self._informers.widest(namespace),
            POLICY_ANNOTATION in job.metadata.annotations,
        )
        own = watches.batch_pods(scope) if by_policy else watches.named_pod(namespace, ref.name)
        shared = watches.labelled_pods(scope)
        seen = await cached_in(own if job.status.target.get("ownWatch") else shared)
        if seen and DELETED not in seen:
            return seen
        # A cache may be behind, and a pod that loses the label looks deleted to the shared watch.
        fresh = await self._kube.find(PODS.path(namespace, ref.name))
        pod = watches.trim_bare_pod(fresh) if fresh and is_ours(fresh) else None
        if pod is None and uid:
            return seen
        return pod if pod and _is_labelled(pod) else await cached_in(own) or pod


def _is_labelled(pod: Json) -> bool:
    return bool(pod["metadata"].get("labels", {}).get(PACED_LABEL) == "true")
