"""The reads and writes of adoption: its watches, their snapshots, and its DeadlineJobs.

A Job does not show whether its CronJob or a policy opts it in, so all Jobs and CronJobs are
watched. Pods without the label are watched only while there is a policy.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from kubepace.api.base import Json
from kubepace.api.names import ADOPTED_UID_LABEL, PACED_LABEL
from kubepace.common.errors import TerminalError, TransientError
from kubepace.deadlinejob.adoption.namespaces import NamespaceObserver
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of
from kubepace.deadlinejob.adoption.policy.manifest import OPTIONAL_ANNOTATIONS, selector_keys
from kubepace.deadlinejob.adoption.policy.snapshot import (
    CRON_JOB,
    JOB,
    POD,
    Adopter,
    Candidate,
    CronJob,
    Namespace,
    Ref,
    Snapshot,
)
from kubepace.deadlinejob.adoption.views import adopter_view, cron_job_view, job_view, pod_view
from kubepace.deadlinejob.targets.kubernetes.watches import BATCH_PODS, NOT_OF_A_JOB
from kubepace.kube import client
from kubepace.kube.client import CRON_JOBS, DEADLINE_JOBS, JSON_PATCH, ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import SYNC_SECONDS, CallbackInformer, WatchSpec
from kubepace.kube.objects import VIEW, full_name, name_of, with_view

logger = logging.getLogger(__name__)

_TARGET = "target"
"""The key under which a cached DeadlineJob that somebody wrote keeps what it names."""


class RefusedError(Exception):
    """The API server's refusal of a call that was made for a workload."""

    def __init__(self, candidate: Candidate, adopter: Adopter | None, answer: str) -> None:
        super().__init__(answer)
        self.candidate, self.adopter = candidate, adopter


class AdoptionScope:
    """The workloads of one namespace, or of all, and the DeadlineJobs made for them."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        namespaces: NamespaceObserver,
        namespace: str | None,
        selector: str | None,
        wake: Callable[[str], None],
    ) -> None:
        self._kube, self._events, self._namespaces = kube, events, namespaces
        self._namespace, self._selector, self._wake = namespace, selector, wake
        self._unfinished: dict[str, tuple[str, Namespace]] = {}
        """For each unfinished workload, its CronJob's key and its namespace as last seen."""
        self._seen: set[tuple[str, Namespace]] = set()
        """Each way in which those have seen a namespace, which spares most reviews their loop."""
        self._adopters = self._watch(
            DEADLINE_JOBS, self._and_selector(ADOPTED_UID_LABEL), adopter_view
        )
        self._pods = self._watch(client.PODS, self._and_selector(PACED_LABEL), pod_view)
        # The operator's selector may match labels of the CronJob or of the pod template.
        self._jobs = self._watch(client.JOBS, "", job_view, carry=_carry_running_since)
        self._cron_jobs = self._watch(CRON_JOBS, "", cron_job_view, on_change=self._wake_with_runs)
        self._batch_pods: CallbackInformer | None = None
        self._written: CallbackInformer | None = None
        """The DeadlineJobs that people have written, whose targets a policy leaves to them."""

    def _watch(
        self,
        resource: client.Resource,
        labels: str,
        view: Callable[[Json], object],
        fields: str = "",
        carry: Callable[[Json, Json], None] | None = None,
        on_change: Callable[[str], None] | None = None,
    ) -> CallbackInformer:
        def trim(item: Json) -> Json:
            return with_view(item, view(item))

        spec = WatchSpec(resource, self._namespace, labels, trim, _key, fields, carry=carry)
        return CallbackInformer(self._kube, spec, on_change or self._wake, self._events)

    def _and_selector(self, labels: str) -> str:
        return ",".join(filter(None, (labels, self._selector)))

    def _watches(self) -> list[CallbackInformer]:
        always = self._adopters, self._pods, self._jobs, self._cron_jobs
        return [each for each in (*always, self._batch_pods, self._written) if each]

    async def warn_of_missing_rights(self) -> None:
        where = self._namespace or "all namespaces"
        effects = {
            self._jobs: f"Adoption in {where} waits",
            self._pods: f"Adoption in {where} waits",
            self._cron_jobs: f"In {where}, only a label on its templates opts a CronJob in",
        }
        for watch, effect in effects.items():
            try:
                with suppress(TransientError):
                    await watch.view("")
            except TerminalError as error:
                logger.warning("%s until this is fixed: %s", effect, error)

    def close(self) -> None:
        for watch in self._watches():
            watch.close()

    def is_starting(self) -> bool:
        return any(each.is_starting(SYNC_SECONDS) for each in self._watches())

    def stale_reason(self) -> str | None:
        return next(filter(None, (each.stale_reason() for each in self._watches())), None)

    def wake_outdated(self) -> None:
        """Wake each workload whose policies or LimitRanges have changed since it was observed."""
        self._follow_policies()
        current = cache(self._namespaces.of)
        is_current = all(seen == current(name) for name, seen in self._seen)
        if is_current and len(self._seen) <= len(self._unfinished):
            return
        self._seen.clear()
        for key, (_, seen) in self._unfinished.items():
            self._seen.add((name := namespace_in(key), seen))
            if seen != current(name):
                self._wake(key)

    def _follow_policies(self) -> None:
        if self._namespaces.has_policies and not self._batch_pods:
            labels, others = self._and_selector(NOT_OF_A_JOB), f"!{ADOPTED_UID_LABEL}"
            self._batch_pods = self._watch(client.PODS, labels, pod_view, BATCH_PODS)
            spec = WatchSpec(DEADLINE_JOBS, self._namespace, others, _trim_written, _target)
            self._written = CallbackInformer(self._kube, spec, self._wake_under, self._events)
        elif self._batch_pods and self._written and not self._namespaces.has_policies:
            self._batch_pods.close()
            self._written.close()
            self._batch_pods = self._written = None
            self._wake_under(POD)

    def _wake_under(self, start: str) -> None:
        for key in self._unfinished:
            if key.startswith(f"{start}/"):
                self._wake(key)

    def _wake_with_runs(self, cron_job: str) -> None:
        self._wake(cron_job)
        for key, (owner, _) in self._unfinished.items():
            if owner == cron_job:
                self._wake(key)

    async def observe(self, key: str) -> Snapshot:
        self._follow_policies()
        adopter: Adopter | None = await self._adopters.view(key)
        candidate = await self._cached(key)
        if candidate is None and adopter and not adopter.finished_at:
            # To a watch, losing the label looks the same as being deleted.
            candidate = await self._fresh(adopter.target)
        seen = Snapshot(candidate, adopter)
        if candidate is None or candidate.has_ended:
            self._unfinished.pop(key, None)
            return seen
        owner = candidate.controller
        if owner and owner.kind == JOB and PACED_LABEL in candidate.labels:
            seen = replace(
                seen, parent=await self._jobs.view(key_of(owner)) or await self._fresh(owner)
            )
        if self._written:
            seen = replace(seen, named_by=await self._written.view(key.rpartition("/")[0]))
        if cron_job := cron_job_of(candidate):
            seen = replace(seen, cron_job=await self._cron_job(cron_job, candidate, adopter))
        seen = self._namespaces.completed(seen)
        self._unfinished[key] = key_of(cron_job) if cron_job else "", seen.namespace
        self._seen.add((candidate.ref.namespace, seen.namespace))
        return seen

    async def _cached(self, key: str) -> Candidate | None:
        kind = key.partition("/")[0]
        if kind == CRON_JOB:
            cron_job: CronJob | None = await self._cron_jobs.view(key)
            return cron_job.job_template if cron_job else None
        candidate: Candidate | None = await (self._jobs if kind == JOB else self._pods).view(key)
        if candidate is None and kind == POD and self._batch_pods:
            candidate = await self._batch_pods.view(key)
        return candidate

    async def _cron_job(self, ref: Ref, run: Candidate, adopter: Adopter | None) -> CronJob | None:
        """Return a CronJob. Only a run that is opted in for sure is worth a call to find it."""
        cached: CronJob | None = None
        with suppress(TerminalError, TransientError):
            cached = await self._cron_jobs.view(key_of(ref))
        if cached and not self._cron_jobs.stale_reason():
            return cached
        is_labelled = PACED_LABEL in run.labels or PACED_LABEL in run.template.labels
        if run.ref == ref or not (is_labelled or adopter):
            return cached
        try:
            found = await self._kube.find(CRON_JOBS.path(ref.namespace, ref.name), ref.uid)
        except ApiError as error:
            if error.is_refusal:
                raise RefusedError(run, adopter, str(error)) from error
            raise
        return cron_job_view(found) if found else None

    async def create(self, manifest: Json) -> None:
        meta = manifest["metadata"]
        try:
            made = await self._kube.create(DEADLINE_JOBS.path(meta["namespace"]), manifest)
            self._adopters.put(made)
        except ApiError as error:
            if error.code != 409:
                raise
            # Our watch is behind, or it was another instance's until now.
            existing = await self._kube.get(DEADLINE_JOBS.path(meta["namespace"], meta["name"]))
            adopter = adopter_view(existing)
            if adopter is None or adopter.target.uid != meta["labels"][ADOPTED_UID_LABEL]:
                raise ApiError(403, f"{error}, and was not made for it") from error
            await self.update(adopter, manifest)

    async def update(self, adopter: Adopter, manifest: Json) -> None:
        meta, copied = manifest["metadata"], selector_keys(self._selector)
        labels = {key: value for key, value in adopter.labels.items() if key not in copied}
        kept = {k: v for k, v in adopter.annotations.items() if k not in OPTIONAL_ANNOTATIONS}
        parts = {
            "/metadata/labels": labels | meta["labels"],
            "/metadata/annotations": kept | meta["annotations"],
            "/spec": manifest["spec"],
        }
        patch = [{"op": "add", "path": path, "value": value} for path, value in parts.items()]
        path = DEADLINE_JOBS.path(meta["namespace"], adopter.name)
        await self._kube.patch(path, patch, JSON_PATCH)

    async def delete(self, adopter: Adopter) -> None:
        path = DEADLINE_JOBS.path(adopter.target.namespace, adopter.name)
        await self._kube.delete(path, adopter.uid)

    async def _fresh(self, ref: Ref) -> Candidate | None:
        resource, view = (client.JOBS, job_view) if ref.kind == JOB else (client.PODS, pod_view)
        found = await self._kube.find(resource.path(ref.namespace, ref.name), ref.uid)
        return view(found) if found else None


def key_of(ref: Ref) -> str:
    # It has the namespace, since the label of a DeadlineJob can name any UID.
    return f"{ref.kind}/{ref.namespace}/{ref.name}/{ref.uid}"


def namespace_in(key: str) -> str:
    return key.split("/")[1]


def _key(item: Json) -> str:
    match item[VIEW]:
        case Adopter(target=ref) | Candidate(ref=ref) | CronJob(job_template=Candidate(ref=ref)):
            return key_of(ref)
    return ""


def _carry_running_since(known: Json, job: Json) -> None:
    """Note when a Job's first pod began to run, since its `startTime` is when that was created."""
    before, view = known[VIEW], job[VIEW]
    if not view.has_ended and (before.running_since or view.running_since):
        job[VIEW] = replace(view, running_since=before.running_since or time.time())


def _trim_written(job: Json) -> Json:
    spec, namespace = job["spec"], job["metadata"]["namespace"]
    refs = ((kind, spec.get(field)) for kind, field in ((JOB, "jobRef"), (POD, "podRef")))
    targets = (f"{kind}/{namespace}/{ref['name']}" for kind, ref in refs if ref)
    is_over = "finishedAt" in job.get("status", {}) or "deletionTimestamp" in job["metadata"]
    target = next(targets, None)
    return with_view(job, name_of(job) if target and not is_over else None) | {
        _TARGET: target or full_name(job)
    }


def _target(job: Json) -> str:
    return str(job[_TARGET])
