"""Observes the bare pod of a DeadlineJob with `podRef`."""

from dataclasses import replace

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs import probes, sources
from kubepace.adapters.jobs.bare_pods import lost_pod, require_bare, workload_of_pod
from kubepace.adapters.jobs.cpu_rules import CpuRules, container_named, paced_container
from kubepace.adapters.jobs.limit_ranges import ContainerLimits
from kubepace.adapters.jobs.readings import PodReadings
from kubepace.adapters.jobs.safeguards import with_safeguards
from kubepace.adapters.jobs.sizes import recorded_size
from kubepace.adapters.jobs.surroundings import Surroundings
from kubepace.adapters.kube.client import PODS, Kube
from kubepace.adapters.kube.informers import DELETED, Informers, Source
from kubepace.adapters.kube.rivals import require_no_rival
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec, LimitMode, PodRef
from kubepace.api.names import PACED_LABEL, RESIZED_CONTAINER_ANNOTATION
from kubepace.policy.deadlinejob.containers import main_container
from kubepace.policy.deadlinejob.workload import State, Workload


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
    job: DeadlineJob, pod: Json, limits: ContainerLimits, batch_job: Json | None = None
) -> CpuRules:
    """The rules for one of the job's pods. `batch_job` is the Job that controls it."""
    spec = spec_for(job, pod, batch_job["spec"]["template"] if batch_job else None)
    started_by_us = batch_job if job.spec.job else None
    written = recorded_size(job, pod, paced_container(spec, pod), started_by_us)
    return CpuRules.for_pod(spec, pod, limits, written)


class PodObserver:
    def __init__(
        self, kube: Kube, informers: Informers, readings: PodReadings, surroundings: Surroundings
    ) -> None:
        self._kube, self._informers = kube, informers
        self._readings, self._surroundings = readings, surroundings

    async def observe(
        self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber, now: float
    ) -> Workload:
        workload, namespace = Workload(state=State.ABSENT), job.metadata.namespace
        try:
            pod = await self._find(job, ref, subscriber)
            if pod is None:
                if job.status.workload or ref.uid:
                    return lost_pod(ref.name, now)
                message = f"spec.podRef: there is no pod {ref.name} in namespace {namespace}"
                raise MistakeError("PodNotFound", message)
            limits = await self._surroundings.limits(namespace, subscriber)
            rules = rules_for(job, pod, limits)
            require_bare(pod, rules.container["name"])
            await require_no_rival(self._informers, job, pod_uid=pod["metadata"]["uid"])
            workload = self._with_readings(job, subscriber, pod, rules, now)
            workload = await with_safeguards(
                self._informers, subscriber, job, workload, [(pod, rules)], now
            )
            if workload.ended_at is None:
                await self._surroundings.require_resize()
                self._readings.queried.server_for(job)
        except MistakeError as mistake:
            if workload.ref is None and job.status.workload:
                raise
            return replace(workload, stall=mistake.finding)
        return workload

    async def _find(self, job: DeadlineJob, ref: PodRef, subscriber: Subscriber) -> Json | None:
        """A deleted pod is returned in its last state, if a watch saw that."""
        namespace = job.metadata.namespace
        uid = job.status.workload.uid if job.status.workload else ref.uid

        def is_ours(pod: Json) -> bool:
            return bool(pod["metadata"]["uid"] == uid) if uid else DELETED not in pod

        async def watched(source: Source) -> Json | None:
            cached = await self._informers.read(subscriber, source, f"{namespace}/{ref.name}")
            return next(filter(is_ours, cached), None)

        own = sources.named_pod(namespace, ref.name)
        shared = sources.labelled_pods(self._informers.widest(namespace))
        seen = await watched(own if job.status.target.get("ownWatch") else shared)
        if seen and DELETED not in seen:
            return seen
        # A cache may be behind, and a pod that loses the label looks deleted to the shared watch.
        fresh = await self._kube.find(PODS.path(namespace, ref.name))
        pod = sources.trim_bare_pod(fresh) if fresh and is_ours(fresh) else None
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
        if run.state is State.RUNNING:
            readings = self._readings.read(job, subscriber, run, pod, container, run.name)
            run = replace(run, readings=readings)
        own_watch = job.status.target.get("ownWatch") or not _is_labelled(pod)
        notes = {"container": container, "ownWatch": own_watch}
        return replace(workload, runs=(*earlier, run), notes=notes)


def _is_labelled(pod: Json) -> bool:
    return bool(pod["metadata"].get("labels", {}).get(PACED_LABEL) == "true")
