"""Observes the Job and the pods of a DeadlineJob."""

from dataclasses import replace

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs import sources
from kubepace.adapters.jobs.cpu_rules import CpuRules, cpu_of
from kubepace.adapters.jobs.floors import first_bounds
from kubepace.adapters.jobs.managers import is_under_kueue
from kubepace.adapters.jobs.manifest import checked_definition, job_name
from kubepace.adapters.jobs.pod_observer import PodObserver, rules_for
from kubepace.adapters.jobs.quotas import within_quotas
from kubepace.adapters.jobs.readings import PodReadings
from kubepace.adapters.jobs.runs import runs_of
from kubepace.adapters.jobs.safeguards import with_safeguards
from kubepace.adapters.jobs.sizes import size_of
from kubepace.adapters.jobs.surroundings import Surroundings
from kubepace.adapters.jobs.workloads import lost, shape_of, workload_of, wrap_up_of
from kubepace.adapters.kube.client import JOBS, Kube
from kubepace.adapters.kube.informers import DELETED, Informers
from kubepace.adapters.kube.rivals import already_steered, require_no_rival
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import NAME_LABEL, UID_LABEL
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu
from kubepace.policy.deadlinejob.originals import for_admission
from kubepace.policy.deadlinejob.workload import Cause, Obstacle, Run, State, Workload

MISSING_POD_PERIOD = 10.0


class JobObserver:
    def __init__(
        self, kube: Kube, informers: Informers, poller: Poller, readings: PodReadings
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
        workload = Workload(state=State.ABSENT)
        try:
            if ref := job.spec.job_ref:
                await require_no_rival(self._informers, job)
            found = await self._find_job(job, subscriber)
            if found is None:
                return await self._observe_absent(job, subscriber, now)
            if ref and (owner := found["metadata"].get("labels", {}).get(NAME_LABEL)):
                raise already_steered(owner)
            pods = await self._pods_of(found, subscriber)
            workload = workload_of(found, now)
            if ref:
                # On another's Job, the operator's own annotations are not the operator's.
                workload = replace(workload, needs_release=False, written=None)
            workload = await self._with_runs(job, subscriber, workload, found, pods, now)
            if workload.ended_at is None:
                await self.surroundings.require_resize()
                self._readings.queried.server_for(job)
        except MistakeError as mistake:
            if workload.ref is None and job.status.workload:
                # Without a view of a Job that has started, there is nothing to decide.
                raise
            return replace(workload, stall=mistake.finding)
        return self._with_missing_pods(job, subscriber, workload)

    async def _find_job(self, job: DeadlineJob, subscriber: Subscriber) -> Json | None:
        namespace, known, ref = job.metadata.namespace, job.status.workload, job.spec.job_ref
        name = known.name if known else ref.name if ref else job_name(job)
        source = (
            sources.jobs(namespace, "")
            if ref
            else sources.jobs(self._informers.widest(namespace), UID_LABEL)
        )

        def is_ours(candidate: Json) -> bool:
            if known:
                return bool(candidate["metadata"]["uid"] == known.uid)
            return (
                DELETED not in candidate
                if ref
                else sources.controller_uid(candidate) == job.metadata.uid
            )

        cached = await self._informers.read(subscriber, source, f"{namespace}/{name}")
        if found := next(filter(is_ours, cached), None):
            return found
        # A cache may be behind, so only the API server is believed when it says that there is none.
        fresh = await self._kube.find(JOBS.path(namespace, name))
        return sources.trim_job(fresh) if fresh and is_ours(fresh) else None

    async def _observe_absent(
        self, job: DeadlineJob, subscriber: Subscriber, now: float
    ) -> Workload:
        namespace = job.metadata.namespace
        if known := job.status.workload:
            return lost(known.name, now)
        if ref := job.spec.job_ref:
            message = f"spec.jobRef: there is no Job {ref.name} in namespace {namespace}"
            raise MistakeError("JobNotFound", message)
        await self.surroundings.require_resize()
        self._readings.queried.server_for(job)
        definition = checked_definition(job.spec)
        template, shape = definition["template"], shape_of(definition, now)
        rules = CpuRules.for_template(
            job.spec, template, await self.surroundings.limits(namespace, subscriber)
        )
        pods = min(shape.parallelism, shape.completions)
        quotas = await self.surroundings.quotas(namespace)
        first = first_bounds(rules, template["spec"], has_later_pods=shape.completions > pods)
        bounds = within_quotas(first, quotas, template["spec"], rules, pods)
        if is_under_kueue(template) and (written := cpu_of(rules.container, "requests")):
            bounds = for_admission(bounds, min(written / 1000, job.spec.cpu.max))
        wrap_up = wrap_up_of(template["spec"])
        return replace(shape, written=rules.written, bounds=bounds, wrap_up=wrap_up)

    async def _pods_of(self, found: Json, subscriber: Subscriber) -> list[Json]:
        namespace, selector = found["metadata"]["namespace"], sources.pod_selector(found)
        scope = self._informers.widest(namespace) if selector == UID_LABEL else namespace
        source = sources.pods(scope, selector)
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
            if is_queued and workload.written:
                run = _within_template(run, found["spec"]["template"], container)
            if run.state is State.RUNNING:
                run = replace(
                    run, readings=self._readings.read(job, subscriber, run, pod, container, name)
                )
            runs += [*earlier, run]
        runs.sort(key=lambda run: (run.created_at, run.name))
        # The Job counts a pod only some time after its paced container has succeeded.
        succeeded = max(workload.succeeded, sum(run.state is State.SUCCEEDED for run in runs))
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
            return replace(workload, obstacle=Obstacle(Cause.QUOTA, message))
        obstacle = Obstacle(Cause.POD_PENDING, message)
        return replace(workload, obstacle=obstacle, stall=Finding("PodRefused", message))


def _within_template(run: Run, template: Json, container: str) -> Run:
    """Kueue admits a Job that the operator started at the size in its template, not as written."""
    sizes = {each["name"]: size_of(each).cpu for each in template["spec"]["containers"]}
    bounds, admitted = run.bounds, sizes.get(container, 0.0)
    if bounds.why_fixed or not bounds.lowest <= admitted < bounds.highest:
        return run
    why = Finding(Cause.KUEUE, f"Kueue has admitted the pod with {format_cpu(admitted)}")
    return replace(run, bounds=replace(bounds, highest=admitted, why_highest=why))
