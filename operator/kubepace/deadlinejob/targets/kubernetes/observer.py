"""MERGED: Observes the Job and the pods of a DeadlineJob.

Observes the bare pod of a DeadlineJob with `podRef`.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec, LimitMode, PodRef
from kubepace.api.names import NAME_LABEL, PACED_LABEL, RESIZED_CONTAINER_ANNOTATION, UID_LABEL
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.common.errors import TerminalError
from kubepace.common.poller import Feed, Poller
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.main_container import main_container
from kubepace.deadlinejob.policy.original_size import bounds_for_kueue
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.conflicts import already_steered, require_no_conflict
from kubepace.deadlinejob.targets.kubernetes import probes, watches
from kubepace.deadlinejob.targets.kubernetes.bare_pods import (
    lost_pod,
    require_bare,
    workload_of_pod,
)
from kubepace.deadlinejob.targets.kubernetes.containers import recorded_size, size_of
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import (
    CpuRules,
    container_named,
    cpu_of,
    paced_container,
)
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import is_under_kueue
from kubepace.deadlinejob.targets.kubernetes.manifest import job_name, validated_job_spec
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from kubepace.deadlinejob.targets.kubernetes.runs import runs_of
from kubepace.deadlinejob.targets.kubernetes.safeguards import (
    first_bounds,
    with_safeguards,
    within_quotas,
)
from kubepace.deadlinejob.targets.kubernetes.surroundings import Surroundings
from kubepace.deadlinejob.targets.kubernetes.workloads import (
    lost,
    shape_of,
    workload_of,
    wrap_up_of,
)
from kubepace.kube.client import JOBS, PODS, KubeClient
from kubepace.kube.informer import DELETED, Informers, WatchSpec


def spec_for(job: DeadlineJob, pod: Json, template: Json | None = None) -> DeadlineJobSpec:
    """The job's spec, with the container to pace in this pod named.

    `template` is that of the pod's Job, which has no injected sidecars. The first choice is kept
    in the notes, since a resize could change it and a later caller may have no template.
    """
    spec = _unthrottled(job, pod)
    if spec.container:
        return spec
    status, annotations = job.status, pod["metadata"].get("annotations") or {}
    choices = [status.target.get("container") if status.workload or not template else None]
    # A status with runs and no such note is from a release that went by the pod's own order.
    if template and not status.runs:
        choices.append(container_named(None, template)["name"])
    choices.append(annotations.get(RESIZED_CONTAINER_ANNOTATION))
    choices.append(main_container(pod) if job.spec.pod_ref else container_named(None, pod)["name"])
    names = {each["name"] for each in pod["spec"]["containers"]}
    chosen = next(name for name in choices if name in names)
    return spec.model_copy(update={"container": chosen})


def _unthrottled(job: DeadlineJob, pod: Json) -> DeadlineJobSpec:
    """After a failed probe, Follow gives way to Burst: a limit can rise even on a full node."""
    spec, has_failed = job.spec, job.status.target.get(probes.FAILED_NOTE)
    is_guaranteed = pod["status"].get("qosClass") == "Guaranteed"
    if spec.cpu.limit is not LimitMode.FOLLOW or not has_failed or is_guaranteed:
        return spec
    return spec.model_copy(update={"cpu": spec.cpu.model_copy(update={"limit": LimitMode.BURST})})


def rules_for(
    job: DeadlineJob, pod: Json, limits: LimitRanges, batch_job: Json | None = None
) -> CpuRules:
    """The rules for one of the job's pods. `batch_job` is the Job that controls it."""
    spec = spec_for(job, pod, batch_job["spec"]["template"] if batch_job else None)
    started_by_us = batch_job if job.spec.job else None
    written = recorded_size(job, pod, paced_container(spec, pod), started_by_us)
    return CpuRules.for_pod(spec, pod, limits, written)


class PodObserver:
    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        readings: PodReadings,
        surroundings: Surroundings,
    ) -> None:
        self._kube, self._informers = kube, informers
        self._readings, self._surroundings = readings, surroundings

    async def observe(
        self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber, now: float
    ) -> Workload:
        workload, namespace = Workload(state=RunState.ABSENT), job.metadata.namespace
        try:
            pod = await self._find(job, ref, subscriber)
            if pod is None:
                if job.status.workload or ref.uid:
                    return lost_pod(ref.name, now)
                message = f"spec.podRef: there is no pod {ref.name} in namespace {namespace}"
                raise TerminalError("PodNotFound", message)
            limits = await self._surroundings.limits(namespace, subscriber)
            rules = rules_for(job, pod, limits)
            require_bare(pod, rules.container["name"])
            await require_no_conflict(self._informers, job, pod_uid=pod["metadata"]["uid"])
            workload = self._with_readings(job, subscriber, pod, rules, now)
            workload = await with_safeguards(
                self._informers, subscriber, job, workload, [(pod, rules)], now
            )
            if workload.ended_at is None:
                await self._surroundings.require_resize()
                self._readings.queried.server_for(job)
        except TerminalError as mistake:
            if workload.ref is None and job.status.workload:
                raise
            return replace(workload, stall=mistake.why)
        return workload

    async def _find(self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber) -> Json | None:
        """A deleted pod is returned in its last state, if a watch saw that."""
        namespace = job.metadata.namespace
        uid = job.status.workload.uid if job.status.workload else ref.uid

        def is_ours(pod: Json) -> bool:
            return bool(pod["metadata"]["uid"] == uid) if uid else DELETED not in pod

        async def watched(source: WatchSpec) -> Json | None:
            cached = await self._informers.read(subscriber, source, f"{namespace}/{ref.name}")
            return next(filter(is_ours, cached), None)

        own = watches.named_pod(namespace, ref.name)
        shared = watches.labelled_pods(self._informers.widest(namespace))
        seen = await watched(own if job.status.target.get("ownWatch") else shared)
        if seen and DELETED not in seen:
            return seen
        # A cache may be behind, and a pod that loses the label looks deleted to the shared watch.
        fresh = await self._kube.find(PODS.path(namespace, ref.name))
        pod = watches.trim_bare_pod(fresh) if fresh and is_ours(fresh) else None
        if pod is None and uid:
            return seen
        if pod and _is_labelled(pod):
            return pod
        return await watched(own) or pod

    def _with_readings(
        self, job: DeadlineJob, subscriber: Subscriber, pod: Json, rules: CpuRules, now: float
    ) -> Workload:
        workload, container = workload_of_pod(pod, rules, now), rules.container["name"]
        *earlier, run = workload.runs
        if run.state is RunState.RUNNING:
            readings = self._readings.read(job, subscriber, run, pod, container, run.name)
            run = replace(run, readings=readings)
        own_watch = job.status.target.get("ownWatch") or not _is_labelled(pod)
        notes = {"container": container, "ownWatch": own_watch}
        return replace(workload, runs=(*earlier, run), notes=notes)


def _is_labelled(pod: Json) -> bool:
    return bool(pod["metadata"].get("labels", {}).get(PACED_LABEL) == "true")


MISSING_POD_PERIOD = 10.0


class WorkloadObserver:
    def __init__(
        self, kube: KubeClient, informers: Informers, poller: Poller, readings: PodReadings
    ) -> None:
        self._kube, self._informers, self._poller, self._readings = (
            kube,
            informers,
            poller,
            readings,
        )
        self.surroundings = Surroundings(kube, informers)
        self._bare_pods = PodObserver(kube, informers, readings, self.surroundings)

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        if job.spec.pod_ref:
            return await self._bare_pods.observe(job, job.spec.pod_ref, subscriber, now)
        workload = Workload(state=RunState.ABSENT)
        try:
            if ref := job.spec.job_ref:
                await require_no_conflict(self._informers, job)
            found = await self._find_job(job, subscriber)
            if found is None:
                return await self._observe_absent(job, subscriber, now)
            if ref and (owner := found["metadata"].get("labels", {}).get(NAME_LABEL)):
                raise already_steered(owner)
            pods = await self._pods_of(found, subscriber)
            workload = workload_of(found, now)
            if ref:
                # On another's Job, the operator's own annotations are not the operator's.
                workload = replace(workload, needs_release=False, original=None)
            workload = await self._with_runs(job, subscriber, workload, found, pods, now)
            if workload.ended_at is None:
                await self.surroundings.require_resize()
                self._readings.queried.server_for(job)
        except TerminalError as mistake:
            if workload.ref is None and job.status.workload:
                # Without a view of a Job that has started, there is nothing to decide.
                raise
            return replace(workload, stall=mistake.why)
        return self._with_missing_pods(job, subscriber, workload)

    async def _find_job(self, job: DeadlineJob, subscriber: Subscriber) -> Json | None:
        namespace, known, ref = job.metadata.namespace, job.status.workload, job.spec.job_ref
        name = known.name if known else ref.name if ref else job_name(job)
        source = (
            watches.jobs(namespace, "")
            if ref
            else watches.jobs(self._informers.widest(namespace), UID_LABEL)
        )

        def is_ours(candidate: Json) -> bool:
            if known:
                return bool(candidate["metadata"]["uid"] == known.uid)
            return (
                DELETED not in candidate
                if ref
                else watches.controller_uid(candidate) == job.metadata.uid
            )

        cached = await self._informers.read(subscriber, source, f"{namespace}/{name}")
        if found := next(filter(is_ours, cached), None):
            return found
        # A cache may be behind, so only the API server is believed when it says that there is none.
        fresh = await self._kube.find(JOBS.path(namespace, name))
        return watches.trim_job(fresh) if fresh and is_ours(fresh) else None

    async def _observe_absent(
        self, job: DeadlineJob, subscriber: Subscriber, now: float
    ) -> Workload:
        namespace = job.metadata.namespace
        if known := job.status.workload:
            return lost(known.name, now)
        if ref := job.spec.job_ref:
            message = f"spec.jobRef: there is no Job {ref.name} in namespace {namespace}"
            raise TerminalError("JobNotFound", message)
        await self.surroundings.require_resize()
        self._readings.queried.server_for(job)
        definition = validated_job_spec(job.spec)
        template, shape = definition["template"], shape_of(definition, now)
        rules = CpuRules.for_template(
            job.spec, template, await self.surroundings.limits(namespace, subscriber)
        )
        pods = min(shape.parallelism, shape.completions)
        quotas = await self.surroundings.quotas(namespace)
        first = first_bounds(rules, template["spec"], has_later_pods=shape.completions > pods)
        bounds = within_quotas(first, quotas, template["spec"], rules, pods)
        if is_under_kueue(template) and (original := cpu_of(rules.container, "requests")):
            bounds = bounds_for_kueue(bounds, min(original / 1000, job.spec.cpu.max))
        wrap_up = wrap_up_of(template["spec"])
        return replace(shape, original=rules.original, bounds=bounds, wrap_up=wrap_up)

    async def _pods_of(self, found: Json, subscriber: Subscriber) -> list[Json]:
        namespace, selector = found["metadata"]["namespace"], watches.pod_selector(found)
        scope = self._informers.widest(namespace) if selector == UID_LABEL else namespace
        source = watches.pods(scope, selector)
        pods = await self._informers.read(subscriber, source, found["metadata"]["uid"])
        # An owner reference can name any UID, but a pod in another namespace is not the Job's.
        return [pod for pod in pods if pod["metadata"]["namespace"] == namespace]

    async def _with_runs(
        self,
        job: DeadlineJob,
        subscriber: Subscriber,
        workload: Workload,
        found: Json,
        pods: list[Json],
        now: float,
    ) -> Workload:
        limits = await self.surroundings.limits(job.metadata.namespace, subscriber)
        name = workload.ref.name if workload.ref else ""
        runs: list[Run] = []
        paced = [(pod, rules_for(job, pod, limits, found)) for pod in pods]
        is_queued = workload.is_under_kueue or any(map(is_under_kueue, pods))
        container = None
        for pod, rules in paced:
            container = rules.container["name"]
            *earlier, run = runs_of(pod, rules, now)
            if is_queued and workload.original:
                run = _within_template(run, found["spec"]["template"], container)
            if run.state is RunState.RUNNING:
                run = replace(
                    run, readings=self._readings.read(job, subscriber, run, pod, container, name)
                )
            runs += [*earlier, run]
        runs.sort(key=lambda run: (run.created_at, run.name))
        # The Job counts a pod only some time after its paced container has succeeded.
        succeeded = max(workload.succeeded, sum(run.state is RunState.SUCCEEDED for run in runs))
        wrap_up = max((wrap_up_of(pod["spec"]) for pod in pods), default=0.0)
        workload = replace(
            workload,
            runs=tuple(runs),
            notes={"container": container} if container else {},
            succeeded=succeeded,
            wrap_up=wrap_up,
            is_under_kueue=is_queued,
        )
        return await with_safeguards(self._informers, subscriber, job, workload, paced, now)

    def _with_missing_pods(
        self, job: DeadlineJob, subscriber: Subscriber, workload: Workload
    ) -> Workload:
        wanted = min(workload.parallelism, workload.completions - workload.succeeded)
        complete = sum(run.active for run in workload.runs) >= wanted
        if complete or workload.ended_at or workload.obstacle or workload.ref is None:
            return workload
        uid, namespace = workload.ref.uid, job.metadata.namespace
        feed: Feed[str] = self._poller.follow(
            subscriber,
            ("no pod", uid),
            lambda _: self.surroundings.why_no_pod(namespace, uid),
            MISSING_POD_PERIOD,
        )
        if not feed.value:
            return workload
        message = f"A pod cannot be created: {feed.value}"
        if "exceeded quota" in message:
            return replace(workload, obstacle=Obstacle(RiskReason.QUOTA, message))
        obstacle = Obstacle(RiskReason.POD_PENDING, message)
        return replace(workload, obstacle=obstacle, stall=Reason("PodRefused", message))


def _within_template(run: Run, template: Json, container: str) -> Run:
    """Kueue admits a Job that the operator started at the size in its template, not as written."""
    sizes = {each["name"]: size_of(each).cpu for each in template["spec"]["containers"]}
    bounds, admitted = run.bounds, sizes.get(container, 0.0)
    if bounds.why_fixed or not bounds.lowest <= admitted < bounds.highest:
        return run
    why = Reason(RiskReason.KUEUE, f"Kueue has admitted the pod with {format_cpu(admitted)}")
    return replace(run, bounds=replace(bounds, highest=admitted, why_highest=why))
