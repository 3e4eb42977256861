"""The restorer, which gives pods their original CPU back once their DeadlineJob has gone.

It needs no finalizer, so no deletion ever waits for the operator. A deletion that the leader saw
is acted on at once, and a periodic search for the pods' annotations finds any other.
`kubepace release --jobs` takes the same steps, through the functions at the end of this module.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.status import Phase, Size
from kubepace.api.names import NAME_LABEL, UID_LABEL, WRITTEN_CPU_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.deadlinejob.policy import pod_changes
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.targets.kubernetes.resize import update_pod, view_of
from kubepace.kube.client import DEADLINE_JOBS, JOBS, PODS, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import controller_of, pick
from kubepace.reconcile.manager import Manager, UntilLeading, log_failure, run_worker
from kubepace.reconcile.queue import WorkQueue
from kubepace.reconcile.status_writer import REMIND_SECONDS

WORKERS = 4
SEARCH_SECONDS, SEARCH_RETRY_SECONDS = 600.0, 30.0
FEW_PODS, MOST_WAITS = 20, 10
# The kubelet grants a resize within a second or two, or else only once its node has room.
CONFIRM_SECONDS, BLOCKED_SECONDS = 2.0, 10.0
# A gated pod has no kubelet to wait for. It takes a step for its CPU, and one for its memory.
STEPS_WHILE_GATED = 2
# Only a pod that can end is ever paced, which leaves out most of a cluster's pods.
_LIVE_BATCH_PODS = "spec.restartPolicy!=Always,status.phase!=Succeeded,status.phase!=Failed"


@dataclass(frozen=True, slots=True)
class ResizedPod:
    """A pod that may need its original size back."""

    namespace: str
    name: str
    uid: str
    container: str | None = None
    original: Size | None = None
    """The size in a DeadlineJob's status. It outranks the annotation, which a tenant can edit."""

    @property
    def key(self) -> str:
        return f"Pod/{self.namespace}/{self.name}/{self.uid}"


@dataclass(frozen=True, slots=True)
class Outcome:
    """The state of a restore after one step, with the message of a success or of an obstacle."""

    is_done: bool
    restored: str | None = None
    obstacle: str | None = None


class Restorer:
    """The leader's work queue of pods to restore."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        settings: Settings,
        manager: Manager,
        is_leading: Callable[[], bool],
    ) -> None:
        self._kube, self._events, self._settings = kube, events, settings
        self._manager, self._is_leading = manager, is_leading
        self._pods: dict[str, ResizedPod] = {}
        self._last_event: dict[str, str] = {}
        self._queue: WorkQueue[str] = WorkQueue(lambda key: key.split("/")[1], WORKERS)
        self._search_is_due = asyncio.Event()
        manager.on_gone[DEADLINE_JOB.plural] = self._on_gone

    def stand_down(self) -> None:
        self._search_is_due.set()

    async def run(self, until_leading: UntilLeading) -> None:
        workers = (run_worker(self._queue, until_leading, self._reconcile) for _ in range(WORKERS))
        await asyncio.gather(self._search(until_leading), *workers)

    def _on_gone(self, job: Json) -> None:
        """Take the last state of a DeadlineJob that was deleted, or is no longer served here."""
        if not self._is_leading():
            self._search_is_due.set()
            return
        for pod in resized_by(job):
            self._pods[pod.key] = pod
            self._queue.add(pod.key, urgent=True)

    async def _search(self, until_leading: UntilLeading) -> None:
        while True:
            await until_leading()
            self._search_is_due.clear()
            pause = SEARCH_SECONDS
            for namespace in self._settings.namespaces or [""]:
                try:
                    for pod in await self._unclaimed_pods(namespace):
                        self._pods.setdefault(pod.key, pod)
                        self._queue.add(pod.key)
                except Exception as error:
                    log_failure("The search for pods to restore", error)
                    pause = SEARCH_RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._search_is_due.wait()

    async def _unclaimed_pods(self, namespace: str) -> list[ResizedPod]:
        """Find the annotated pods that no cached DeadlineJob has resized."""
        pods = self._without_paced([pod async for pod in annotated_pods(self._kube, namespace)])
        # To ask about one pod, the API server reads all DeadlineJobs of its namespace. Just after
        # a start, that would be done for every pod, so the cache is first given time to fill.
        for _ in range(MOST_WAITS):
            if len(pods) <= FEW_PODS:
                break
            await asyncio.sleep(SEARCH_RETRY_SECONDS)
            pods = self._without_paced(pods)
            # A namespace that is refused, or constant deletions, can keep this from ever being so.
            with suppress(TransientError):
                if len(pods) > FEW_PODS and await self._manager.has_caught_up():
                    return self._without_paced(pods)
        return pods

    def _without_paced(self, pods: list[ResizedPod]) -> list[ResizedPod]:
        jobs = self._manager.bodies(DEADLINE_JOB.plural) if pods else ()
        present = (job for job in jobs if "deletionTimestamp" not in job["metadata"])
        paced = {pod.key for job in present for pod in resized_by(job)}
        return [pod for pod in pods if pod.key not in paced]

    async def _reconcile(self, key: str) -> float | None:
        if (resized := self._pods.get(key)) is None:
            return None
        pod = await self._kube.find(PODS.path(resized.namespace, resized.name), resized.uid)
        if pod and not await is_paced(self._kube, pod):
            outcome = await restore_step(self._kube, pod, resized, self._settings.max_cpu)
            if outcome.restored:
                await self._post(key, pod, Reason("Restored", outcome.restored), warning=False)
            elif outcome.obstacle:
                await self._post(key, pod, Reason("NotRestored", outcome.obstacle), warning=True)
            if not outcome.is_done:
                return BLOCKED_SECONDS if outcome.obstacle else CONFIRM_SECONDS
        if self._pods.get(key) is resized:
            del self._pods[key]
            self._last_event.pop(key, None)
        return None

    async def _post(self, key: str, pod: Json, what: Reason, *, warning: bool) -> None:
        """Post an Event on a bare pod or on the pod's Job, and a warning on its CronJob too."""
        meta, period, job = pod["metadata"], time.time() // REMIND_SECONDS, _job_of(pod)
        occasion = f"{meta['uid']} {meta.get('generation')} {what.reason} {period}"
        if self._last_event.get(key) == occasion:
            return
        self._last_event[key] = occasion
        told = [(job or meta | {"apiVersion": "v1", "kind": "Pod"}, what)]
        if warning and job and (cron_job := await self._cron_job_of(meta["namespace"], job)):
            told.append((cron_job, Reason(what.reason, f"Job {job['name']}: {what.message}")))
        for about, why in told:
            subject = pick(about, "apiVersion", "kind", "name", "uid") | pick(meta, "namespace")
            self._events.post_once(subject, why, occasion, warning=warning)

    async def _cron_job_of(self, namespace: str, job: Json) -> Json | None:
        with suppress(TransientError):
            found = await self._kube.find(JOBS.path(namespace, job["name"]), job["uid"])
            owner = controller_of(found) if found else {}
            if (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "CronJob"):
                return owner
        return None


def resized_by(job: Json) -> Iterator[ResizedPod]:
    """Yield the pods that a DeadlineJob has resized, as its status tells them."""
    spec, status = job["spec"], job.get("status", {})
    container = status.get("target", {}).get("container") or spec.get("container")
    for run in status.get("runs", ()):
        # A status that an earlier version wrote has no `resized`, and tells it only by these.
        was_resized = bool(status.get("resizes")) or "requestedAt" in run
        if "original" in run and run.get("resized", was_resized):
            pod = job["metadata"]["namespace"], run["name"], pod_uid_of(run["id"])
            yield ResizedPod(*pod, container, Size(**run["original"]))


async def annotated_pods(kube: KubeClient, namespace: str | None) -> AsyncIterator[ResizedPod]:
    """Yield the pods that have not ended, and that are annotated with an original size."""
    async for page in kube.pages(PODS.path(namespace), {"fieldSelector": _LIVE_BATCH_PODS}):
        for meta in (pod["metadata"] for pod in page["items"]):
            if WRITTEN_CPU_ANNOTATION in meta.get("annotations", ()):
                yield ResizedPod(meta["namespace"], meta["name"], meta["uid"])


class PodOwners:
    """An index of unfinished DeadlineJobs, by the pods that they pace."""

    def __init__(self, jobs: Iterable[Json]) -> None:
        self._jobs: dict[tuple[str, str], Json] = {}
        for job in filter(_is_unfinished, jobs):
            meta, spec = job["metadata"], job["spec"]
            fields = [f"metadata.name={meta['name']}"]
            # A field that was too large to read is a text.
            refs = (ref for ref in ("jobRef", "podRef") if isinstance(spec.get(ref), dict))
            fields += [f"spec.{ref}.name={spec[ref].get('name')}" for ref in refs]
            self._jobs |= {(meta["namespace"], field): job for field in fields}

    def of(self, pod: Json) -> Json | None:
        meta = pod["metadata"]
        uid = meta.get("labels", {}).get(UID_LABEL)
        found = (self._jobs.get((meta["namespace"], field)) for field in _owner_fields(pod))
        return next((job for job in found if job and uid in (None, job["metadata"]["uid"])), None)


async def is_paced(kube: KubeClient, pod: Json, selector: str | None = None) -> bool:
    """Tell whether the pod belongs to an unfinished DeadlineJob that matches the selector."""
    for field in _owner_fields(pod):
        query = {"fieldSelector": field, "labelSelector": selector or ""}
        found = await kube.get(DEADLINE_JOBS.path(pod["metadata"]["namespace"]), query)
        if PodOwners(found["items"]).of(pod):
            return True
    return False


def _owner_fields(pod: Json) -> list[str]:
    """Return the field selectors that could find a pod's DeadlineJob."""
    meta, owner = pod["metadata"], _job_of(pod)
    if UID_LABEL in (labels := meta.get("labels", {})):
        return [f"metadata.name={labels.get(NAME_LABEL, '')}"]
    of_its_job = [f"spec.jobRef.name={owner['name']}"] if owner else []
    return [*of_its_job, f"spec.podRef.name={meta['name']}"]


def _is_unfinished(job: Json) -> bool:
    has_ended = job.get("status", {}).get("phase") in (Phase.SUCCEEDED, Phase.FAILED)
    return not has_ended and "deletionTimestamp" not in job["metadata"]


async def restore_step(
    kube: KubeClient, pod: Json, resized: ResizedPod, ceiling: float | None
) -> Outcome:
    """Make the next change of a restore. Call it again until the outcome is done."""
    view = view_of(pod, resized.container, ceiling)
    from_status = resized.original if resized.container in (None, view.container) else None
    # A pod with no readable record only loses its annotations.
    original = from_status or view.recorded or view.requested
    _, refusal = await update_pod(kube, pod, view, pod_changes.PodGoal(original, restore=True))
    if view.has_ended or view.is_terminating:
        return Outcome(is_done=True)
    if pod_changes.is_restored(view, original):
        return Outcome(is_done=True, restored=pod_changes.restored_message(view, original))
    obstacle = refusal or pod_changes.restore_obstacle(view, original)
    return Outcome(is_done=False, obstacle=obstacle.message if obstacle else None)


def _job_of(pod: Json) -> Json | None:
    owner = controller_of(pod)
    return owner if (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job") else None
