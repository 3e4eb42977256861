"""The Kubernetes target, which carries out a decision's actions on a Job or a pod."""

from collections.abc import Callable
from functools import partial

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.deadlinejob.policy import workload as actions
from kubepace.deadlinejob.policy.original_size import GATE_REFUSED, pod_uid_of
from kubepace.deadlinejob.policy.workload import Action, Obstacle, Run, Workload
from kubepace.deadlinejob.targets.kubernetes import manifest, resize, stop, watches
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import fresh_limits
from kubepace.deadlinejob.targets.kubernetes.observer import WorkloadObserver
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from kubepace.kube.client import JOBS, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers
from kubepace.planner.policy import gate


class KubernetesTarget:
    """The `Target` for `job`, `jobRef` and `podRef`. It reads each object again to act on it."""

    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        poller: Poller,
        readings: PodReadings,
        ceiling: float | None = None,
    ) -> None:
        """`ceiling` is the most CPU that a restore gives a container."""
        self._kube, self._informers, self._ceiling = kube, informers, ceiling
        self._observer = WorkloadObserver(kube, informers, poller, readings, ceiling)

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        return await self._observer.observe(job, subscriber, now)

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        kube, informers, ceiling = self._kube, self._informers, self._ceiling
        try:
            match action:
                case actions.Launch():
                    await self._create_job(job, action)
                case actions.Resize():
                    pod = await self._pod_of(job, action.run)
                    return await resize.resize_pod(kube, informers, job, pod, action, ceiling)
                case actions.UpdatePod():
                    pod = await self._pod_of(job, action.run)
                    view = resize.view_of(pod, job.status.target.get("container"), ceiling)
                    pod, why = await resize.update_pod(kube, pod, view, action.goal)
                    informers.written(PODS, pod)
                    return Obstacle(why.reason, why.message) if why else None
                case actions.LowerMemory():
                    return await self._lower_memory(job, action)
                case actions.HoldPod() | actions.ReleasePod():
                    await self._patch_gated(await self._pod_of(job, action.run), action, now)
                case actions.Stop():
                    await self._patch_job(job, action.workload, partial(stop.stop_patch, now=now))
                case actions.Release():
                    await self._patch_job(job, action.workload, manifest.ttl_patch)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return _obstacle(action, error)
        return None

    async def _create_job(self, job: DeadlineJob, launch: actions.Launch) -> None:
        namespace = job.metadata.namespace
        template = manifest.validated_job_spec(job.spec)["template"]
        rules = CpuRules.for_template(job.spec, template, await fresh_limits(self._kube, namespace))
        built = manifest.build_job(job, rules, launch.cpu, gated=launch.gated)
        try:
            await self._kube.create(JOBS.path(namespace), built)
        except ApiError as error:
            if error.code != 409:
                raise
            existing = await self._kube.get(JOBS.path(namespace, manifest.job_name(job)))
            if watches.controller_uid(existing) != job.metadata.uid:
                raise ApiError(403, f"{error}, and is not this DeadlineJob's") from error

    async def _lower_memory(self, job: DeadlineJob, action: actions.LowerMemory) -> Obstacle | None:
        try:
            pod = await self._pod_of(job, action.run)
            if gate.has_gate(pod["spec"]):
                await resize.lower_memory(self._kube, self._informers, pod, action)
        except TransientError as error:
            # The pod's release comes next, and must not wait for a retry.
            return Obstacle(actions.RiskReason.RESIZE_REFUSED, str(error))
        return None

    async def _patch_gated(
        self, pod: Json, action: actions.HoldPod | actions.ReleasePod, now: float
    ) -> None:
        if gate.has_gate(pod["spec"]):
            if isinstance(action, actions.HoldPod):
                patch = gate.hold_patch(pod, action.until, action.why.message)
            else:
                patch = gate.release_patch(pod, now, action.hostnames)
            meta = pod["metadata"]
            pod = await self._kube.patch(PODS.path(meta["namespace"], meta["name"]), patch)
        self._informers.written(PODS, pod)

    async def _pod_of(self, job: DeadlineJob, run: Run) -> Json:
        pod = await self._kube.get(PODS.path(job.metadata.namespace, run.name))
        if pod["metadata"]["uid"] != pod_uid_of(run.id):
            raise TransientError(f"pod {run.name} has been replaced")
        return pod

    async def _patch_job(
        self, job: DeadlineJob, ref: WorkloadRef, patch_for: Callable[[Json], Json | None]
    ) -> None:
        path = JOBS.path(job.metadata.namespace, ref.name)
        found = await self._kube.find(path, ref.uid)
        if found and (patch := patch_for(found)):
            patch["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"]
            self._informers.written(JOBS, await self._kube.patch(path, patch))


def _obstacle(action: Action, refusal: ApiError) -> Obstacle:
    if isinstance(action, actions.Resize):
        return resize.api_refusal(str(refusal), action.cpu)
    if isinstance(action, actions.HoldPod | actions.ReleasePod):
        return Obstacle(GATE_REFUSED, f"Cannot hold or release the pod: {refusal}")
    return Obstacle("JobRefused", str(refusal))
