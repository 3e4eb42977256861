"""The controller of WorkflowHistories, and the part of a step's reconcile that joins its run.

A step adds its run itself, so that the run's start is stored before any deadline counts from it.
Everything else is written by this controller's own queue, on the leader, from a watch of the
DeadlineJobs that have a workflow. Both watches run only while some run is under way, so the
operator needs neither the CRD nor its rights until then.
"""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.api.workflowhistory import (
    MAX_RUNS,
    WORKFLOW_HISTORY,
    RunPhase,
    WorkflowHistoryStatus,
    WorkflowRun,
)
from kubepace.api.workhistory import history_name
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.history.store import SerialWriter, keep_sweeping
from kubepace.deadlinejob.policy.workload import Workload
from kubepace.deadlinejob.workflow.policy.report import report_of
from kubepace.deadlinejob.workflow.policy.runs import notices, update_runs, with_run
from kubepace.deadlinejob.workflow.policy.step import WorkflowSnapshot, run_of
from kubepace.kube.client import (
    DEADLINE_JOBS,
    JSON_PATCH,
    WORKFLOW_HISTORIES,
    KubeClient,
)
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import VIEW, full_name, namespace_of, pick, with_view
from kubepace.reconcile.manager import UntilLeading, run_worker
from kubepace.reconcile.queue import WorkQueue

logger = logging.getLogger(__name__)

WORKERS = 2
# Every status of every step wakes its workflow, so a wide one is reconciled less often.
PAUSE_SECONDS, PAUSE_PER_JOB = 0.5, 0.002
REFRESH_SECONDS = 10.0
_KEY, _IS_ACTIVE, _WORKFLOW = "key", "isActive", "workflow"
_FORECASTS: Json = {
    "runs": {"__all__": {"predicted_finish": True, "steps": {"__all__": {"predicted_finish"}}}}
}


@dataclass(slots=True)
class _Followed:
    """A workflow with a run under way. Its times are on the monotonic clock."""

    subscriber: Subscriber
    not_before: float = 0.0
    written_at: float = 0.0
    workflow: str = ""
    runs: Sequence[WorkflowRun] = ()


class WorkflowController:
    """The keeper of each workflow's runs. Its keys are those of the WorkflowHistories."""

    def __init__(
        self, kube: KubeClient, informers: Informers, events: EventRecorder, settings: Settings
    ) -> None:
        self._kube, self._informers, self._events = kube, informers, events
        self._settings, self._writer = settings, SerialWriter()
        self._queue: WorkQueue[str] = WorkQueue(_namespace_in, WORKERS)
        self._followed: dict[str, _Followed] = {}

    async def add_workflow(
        self, workload: Workload, job: DeadlineJob, subscriber: Subscriber
    ) -> Workload:
        """Return the workload with the snapshot of its workflow, which then has its run."""
        if (place := job.spec.run_step) is None:
            return workload
        key = f"{job.metadata.namespace}/{history_name(place.name)}"
        found = _live(self._informers.peek(subscriber, self._histories(key), key))
        snapshot: WorkflowSnapshot = found[VIEW] if found else WorkflowSnapshot()
        if place.run not in snapshot.runs:
            own = run_of(job, snapshot, workload.created_at)
            run = WorkflowRun(
                run=place.run, started_at=own.started_at, scheduled_at=own.scheduled_at
            )
            try:
                snapshot = await self._writer.write(key, partial(self._join, key, place.name, run))
            except TransientError as error:
                snapshot = replace(snapshot, error=str(error))
        if key not in self._followed and not snapshot.error:
            self._queue.wake(key)
        return replace(workload, workflow=snapshot)

    async def run(self, until_leading: UntilLeading) -> None:
        workers = (run_worker(self._queue, until_leading, self._reconcile) for _ in range(WORKERS))
        sweeps = keep_sweeping("WorkflowHistories", self._sweep, self._settings, until_leading)
        await asyncio.gather(sweeps, *workers)

    def runs(self) -> Iterator[tuple[str, str, WorkflowRun]]:
        """Yield the runs of the workflows that are under way, after their namespace and name."""
        for key, followed in self._followed.items():
            for run in followed.runs:
                yield _namespace_in(key), followed.workflow, run

    def stand_down(self) -> None:
        for key in list(self._followed):
            self._followed.pop(key).subscriber.close()
            self._queue.add(key)

    async def _join(self, key: str, workflow: str, run: WorkflowRun) -> WorkflowSnapshot:
        namespace, _, name = key.partition("/")
        found = await self._kube.find(WORKFLOW_HISTORIES.path(namespace, name))
        before = _status_of(found or {})
        status = with_run(before, run)
        if found is None:
            body = {"apiVersion": API_VERSION, "kind": WORKFLOW_HISTORY.name}
            parts = {"metadata": {"name": name}, "spec": {"workflow": workflow}}
            path = WORKFLOW_HISTORIES.path(namespace)
            await self._kube.create(path, body | parts | {"status": status.to_json()})
        elif status is not before:
            await self._write(found["metadata"], status)
        if run.run not in (snapshot := WorkflowSnapshot.of(status)).runs:
            raise TransientError(f"{MAX_RUNS} runs of the workflow are under way already")
        return snapshot

    async def _reconcile(self, key: str) -> float | None:
        if key not in self._followed:
            self._followed[key] = _Followed(Subscriber(partial(self._queue.wake, key)))
        followed = self._followed[key]
        if (pause := followed.not_before - time.monotonic()) > 0:
            return pause
        requeue_after = None
        try:
            requeue_after = await self._update(key, followed)
        except TerminalError as error:
            logger.debug("Workflow %s waits for a right: %s", key, error)
        if requeue_after is None:
            self._followed.pop(key, None)
            followed.subscriber.close()
        return requeue_after

    async def _update(self, key: str, followed: _Followed) -> float | None:
        """Bring a WorkflowHistory up to date. Return when to come back, if a run is under way."""
        histories, steps = self._histories(key), self._steps(key)
        # A job that has just been deleted still says how it ended.
        jobs = await self._informers.read(followed.subscriber, steps, key)
        found = _live(await self._informers.read(followed.subscriber, histories, key))
        reports = [job[VIEW] for job in jobs if job[VIEW] and (job[VIEW].end or DELETED not in job)]
        followed.subscriber.drop_unread()
        if stale := self._informers.stale_reason(steps) or self._informers.stale_reason(histories):
            logger.debug("Workflow %s waits: %s", key, stale)
            return REFRESH_SECONDS if found else None
        status = before = found[VIEW].status if found else WorkflowHistoryStatus()
        if found:
            status = await asyncio.to_thread(update_runs, before, reports, time.time())
        followed.workflow, followed.runs = found[_WORKFLOW] if found else "", status.runs
        followed.not_before = time.monotonic() + PAUSE_SECONDS + PAUSE_PER_JOB * len(jobs)
        is_due = time.monotonic() - followed.written_at >= REFRESH_SECONDS
        if found and status != before and (is_due or _significant(status) != _significant(before)):
            await self._write(found["metadata"], status)
            followed.written_at = time.monotonic()
            subject = {"apiVersion": API_VERSION, "kind": WORKFLOW_HISTORY.name}
            subject |= pick(found["metadata"], "namespace", "name", "uid")
            for each in notices(before, status):
                self._events.post_once(subject, each.why, each.occasion, warning=each.is_warning)
        # A run that has just been added, or a step's first status, may not be in the caches yet.
        is_awaited = any(job[_IS_ACTIVE] and DELETED not in job for job in jobs)
        has_work = is_awaited or _is_under_way(status)
        return REFRESH_SECONDS if has_work else None

    async def _write(self, meta: Json, status: WorkflowHistoryStatus) -> None:
        patch = [
            {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": meta["resourceVersion"],
            },
            {"op": "add", "path": "/status", "value": status.to_json()},
        ]
        path = WORKFLOW_HISTORIES.path(meta["namespace"], meta["name"])
        self._informers.written(WORKFLOW_HISTORIES, await self._kube.patch(path, patch, JSON_PATCH))

    async def _sweep(self, scope: str | None) -> None:
        """Take up the runs that an earlier leader left open, and delete unused histories."""
        async for page in self._kube.pages(WORKFLOW_HISTORIES.path(scope)):
            for item in page["items"]:
                meta, status = item["metadata"], _status_of(item)
                ends = [run.finished_at or 0.0 for run in status.runs]
                last_used = max([parse_time(meta["creationTimestamp"]), *ends])
                if _is_under_way(status):
                    self._queue.wake(full_name(item))
                elif last_used < time.time() - self._settings.history.expire_after:
                    path = WORKFLOW_HISTORIES.path(meta["namespace"], meta["name"])
                    await self._kube.delete(path, meta["uid"], meta["resourceVersion"])
                    logger.info("WorkflowHistory %s has expired", full_name(item))

    def _histories(self, key: str) -> WatchSpec:
        # A write would wake every step of a fan-out, and each is reconciled often enough anyway.
        scope = self._informers.widest(_namespace_in(key))
        return WatchSpec(WORKFLOW_HISTORIES, scope, "", _trim_history, full_name, wakes=False)

    def _steps(self, key: str) -> WatchSpec:
        # It has no label selector, so that instances which share a workflow agree on its runs.
        scope = self._informers.widest(_namespace_in(key))
        return WatchSpec(DEADLINE_JOBS, scope, "", _trim_job, _key_of, "spec.workflow.name!=")


def _namespace_in(key: str) -> str:
    return key.partition("/")[0]


def _live(items: list[Json]) -> Json | None:
    return next((each for each in items if DELETED not in each), None)


def _is_under_way(status: WorkflowHistoryStatus) -> bool:
    return any(run.phase is RunPhase.RUNNING for run in status.runs)


def _significant(status: WorkflowHistoryStatus) -> Json:
    return status.model_dump(exclude=_FORECASTS)


def _status_of(history: Json) -> WorkflowHistoryStatus:
    return WorkflowHistoryStatus.model_validate(history.get("status", {}))


def _trim_history(history: Json) -> Json:
    trimmed = with_view(history, WorkflowSnapshot.of(_status_of(history)))
    return trimmed | {_WORKFLOW: history["spec"]["workflow"]}


def _trim_job(job: Json) -> Json:
    key = f"{namespace_of(job)}/{history_name(job['spec']['workflow']['name'])}"
    has_ended = "finishedAt" in job.get("status", ())
    is_active = job["spec"].get("deadlineScope") != "Step" and not has_ended
    return with_view(job, report_of(job)) | {_KEY: key, _IS_ACTIVE: is_active}


def _key_of(job: Json) -> str:
    return str(job[_KEY])
