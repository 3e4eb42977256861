"""Starts and stops Kubernetes Jobs, and resizes, marks and restores their pods and bare pods."""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import STOPPED_ANNOTATION, TTL_ANNOTATION, UID_LABEL
from kubepace.api.resource import Reason
from kubepace.api.units import format_time
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.pod_changes import PodGoal, next_pod_change
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Obstacle,
    Release,
    Resize,
    RiskReason,
    Run,
    Stop,
    UpdatePod,
    Workload,
)
from kubepace.deadlinejob.targets.kubernetes import watches
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.manifest import build_job, validated_job_spec
from kubepace.deadlinejob.targets.kubernetes.observer import WorkloadObserver, spec_for
from kubepace.deadlinejob.targets.kubernetes.resize import (
    api_refusal,
    apply_change,
    resize_container,
    view_of,
)
from kubepace.deadlinejob.targets.kubernetes.stop import way_to_stop
from kubepace.kube.client import JOBS, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers


class KubernetesTarget:
    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        observer: WorkloadObserver,
        ceiling: float | None = None,
    ) -> None:
        """`ceiling` is the most CPU that a restore gives a container."""
        self._kube, self._informers, self._observer = kube, informers, observer
        self._ceiling = ceiling

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        workload = await self._observer.observe(job, subscriber, now)
        pods = await self._watched_pods(job, workload, subscriber)
        paced, runs = (workload.notes or {}).get("container"), list(workload.runs)
        newest = {pod_uid_of(run.id): index for index, run in enumerate(runs)}
        for pod in pods:
            if (index := newest.get(pod["metadata"]["uid"])) is not None:
                runs[index] = replace(runs[index], view=view_of(pod, paced, self._ceiling))
        return replace(workload, runs=tuple(runs))

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        namespace = job.metadata.namespace
        try:
            match action:
                case Launch():
                    await self._launch(job, action)
                case Resize():
                    return await self._resize(job, action)
                case UpdatePod():
                    pod = await self._pod_of(job, action.run)
                    why = await self._amend(pod, job.status.target.get("container"), action.goal)
                    return Obstacle(why.reason, why.message) if why else None
                case Stop():
                    await self._stop(namespace, action.workload, now)
                case Release():
                    await self._release(namespace, action.workload)
        except ApiError as error:
            if not error.is_refusal:
                raise
            if isinstance(action, Resize):
                return api_refusal(str(error), action.cpu)
            return Obstacle("JobRefused", str(error))
        return None

    async def _watched_pods(
        self, job: DeadlineJob, workload: Workload, subscriber: Subscriber
    ) -> list[Json]:
        """The workload's pods, from the caches that the observer has just read."""
        if workload.ref is None or not workload.runs:
            return []
        read, namespace = self._informers.read, job.metadata.namespace
        widest, name = self._informers.widest(namespace), f"{namespace}/{workload.ref.name}"
        if job.spec.pod_ref and (workload.notes or {}).get("ownWatch"):
            return await read(subscriber, watches.named_pod(namespace, workload.ref.name), name)
        if job.spec.pod_ref:
            return await read(subscriber, watches.labelled_pods(widest), name)
        source = watches.pods(widest, UID_LABEL)
        if job.spec.job_ref:
            for found in await read(subscriber, watches.jobs(namespace, ""), name):
                if found["metadata"]["uid"] == workload.ref.uid:
                    source = watches.pods(namespace, watches.pod_selector(found))
        return await read(subscriber, source, workload.ref.uid)

    async def _launch(self, job: DeadlineJob, launch: Launch) -> None:
        namespace, template = job.metadata.namespace, validated_job_spec(job.spec)["template"]
        limits = await self._observer.surroundings.fresh_limits(namespace)
        manifest = build_job(job, CpuRules.for_template(job.spec, template, limits), launch.cpu)
        try:
            await self._kube.create(JOBS.path(namespace), manifest)
        except ApiError as error:
            if error.code != 409:
                raise
            there = await self._kube.get(JOBS.path(namespace, manifest["metadata"]["name"]))
            if watches.controller_uid(there) != job.metadata.uid:
                raise ApiError(403, f"{error}, and is not this DeadlineJob's") from error

    async def _resize(self, job: DeadlineJob, resize: Resize) -> Obstacle | None:
        run, pod = resize.run, await self._pod_of(job, resize.run)
        limits = await self._observer.surroundings.fresh_limits(job.metadata.namespace)
        rules = CpuRules.for_pod(spec_for(job, pod), pod, limits, run.original)
        container = rules.container["name"]
        protect = resize.protects and min(resize.cpu, run.allocated) < rules.original.cpu
        refusal = await self._amend(pod, container, PodGoal(rules.original, protect=protect))
        # Only a shrink needs the record, since without it the pod could be left too small for good.
        if refusal and resize.cpu < min(run.requested, rules.original.cpu):
            return Obstacle(RiskReason.RESIZE_REFUSED, f"It is not shrunk. {refusal.message}")
        generous, frugal = rules.resources(resize.cpu), rules.resources(resize.cpu, frugal=True)
        try:
            pod = await resize_container(self._kube, pod, container, generous)
        except ApiError as error:
            if frugal == generous or "limits.cpu" not in str(error):
                raise
            pod = await resize_container(self._kube, pod, container, frugal)
        self._informers.written(PODS, pod)
        return None

    async def _pod_of(self, job: DeadlineJob, run: Run) -> Json:
        pod = await self._kube.get(PODS.path(job.metadata.namespace, run.name))
        if pod["metadata"]["uid"] != pod_uid_of(run.id):
            raise TransientError(f"pod {run.name} has been replaced")
        return pod

    async def _amend(self, pod: Json, container: str | None, goal: PodGoal) -> Reason | None:
        """Works out the change again from a fresh pod, since the decision saw only a cache."""
        view, refusal = view_of(pod, container, self._ceiling), None
        if change := next_pod_change(view, goal):
            pod, refusal = await apply_change(self._kube, pod, view, goal, change)
        self._informers.written(PODS, pod)
        return refusal

    async def _stop(self, namespace: str, ref: WorkloadRef, now: float) -> None:
        """Deleting the Job would make a GitOps tool start it again."""
        found = await self._fresh(namespace, ref)
        if found is None or "completionTime" in found["status"]:
            return
        # After a lost reply, our own activeDeadlineSeconds would be taken for the user's.
        if STOPPED_ANNOTATION in found["metadata"].get("annotations", ()):
            return
        await self._change(found, way_to_stop(found), {STOPPED_ANNOTATION: format_time(now)})

    async def _release(self, namespace: str, ref: WorkloadRef) -> None:
        found = await self._fresh(namespace, ref)
        if found and (ttl := found["metadata"].get("annotations", {}).get(TTL_ANNOTATION)):
            await self._change(found, {"ttlSecondsAfterFinished": int(ttl)}, {TTL_ANNOTATION: None})

    async def _fresh(self, namespace: str, ref: WorkloadRef) -> Json | None:
        found = await self._kube.find(JOBS.path(namespace, ref.name))
        return found if found and found["metadata"]["uid"] == ref.uid else None

    async def _change(self, found: Json, spec: Json, annotations: Json) -> None:
        meta = found["metadata"]
        unchanged = {"resourceVersion": meta["resourceVersion"]}
        patch = {"metadata": unchanged | {"annotations": annotations}, "spec": spec}
        changed = await self._kube.patch(JOBS.path(meta["namespace"], meta["name"]), patch)
        self._informers.written(JOBS, changed)
