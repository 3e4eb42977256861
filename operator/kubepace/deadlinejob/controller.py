"""The DeadlineJob controller: observe, decide, act, report."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import MAX_RUNS, DeadlineJobStatus
from kubepace.common.errors import NotSentError, TerminalError, TransientError, UnobservedError
from kubepace.common.metrics import RESIZES
from kubepace.deadlinejob.history.controller import HistoryController
from kubepace.deadlinejob.lending.claim_index import ClaimIndex
from kubepace.deadlinejob.metrics import collect_metrics, count_status_change
from kubepace.deadlinejob.policy.action_results import (
    after_no_attempt,
    after_refusal,
    after_success,
)
from kubepace.deadlinejob.policy.completion import deletion_due
from kubepace.deadlinejob.policy.decide import (
    Result,
    decide,
    decide_deleted,
    decide_finished,
    decide_unobserved,
)
from kubepace.deadlinejob.policy.original_size import erases_original
from kubepace.deadlinejob.policy.requeue import IDLE_SECONDS
from kubepace.deadlinejob.policy.restore import as_released
from kubepace.deadlinejob.policy.workload import (
    Action,
    Obstacle,
    Resize,
    UpdatePod,
    paced_pods,
    starts_something,
)
from kubepace.deadlinejob.targets import Target
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import invalid_spec, parse_or_stall, warn_left_behind
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.release_switch import ReleaseSwitch
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

# Every poll of every pod wakes a Job, so a wide one would keep the event loop to itself.
WIDE_RUNS = 20
PAUSE_PER_RUN = 0.005

_ESSENTIAL = (
    *("phase", "cpu", "deadlineAt", "resizes", "iterationsDone", "ledger"),
    *("workload", "toRelease", "toUndo", "launchedAt", "stoppedAt"),
)


def significant_fields(status: Json) -> object:
    kept = ("id", "requestedAt", "original", "resized")
    runs = [[run.get(field) for field in kept] for run in status.get("runs", ())]
    return [status.get(field) for field in _ESSENTIAL], runs


def _must_be_stored_first(action: Action, stored: Json) -> bool:
    if isinstance(action, Resize):
        return starts_something(action) or erases_original(action, stored)
    return not isinstance(action, UpdatePod)


class DeadlineJobController:
    kind = DEADLINE_JOB
    collect_metrics = staticmethod(collect_metrics)

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        target_for: Callable[[DeadlineJobSpec], Target],
        publish: Callable[[DeadlineJob, float], None],
        pacers: PacedPodIndex,
        histories: HistoryController,
        switch: ReleaseSwitch,
    ) -> None:
        self._events, self._target_for, self._publish = events, target_for, publish
        self._pacers, self._claims = pacers, ClaimIndex()
        self._histories, self._kube, self._switch = histories, kube, switch
        self._thread = ThreadPoolExecutor(1, "wide-jobs")
        self._reporter = StatusWriter(
            kube, events, refreshes, selector, self.kind, significant_fields, count_status_change
        )

    async def reconcile(self, stored: CachedObject) -> float | None:
        if stored.is_deleted:
            await self._let_go(stored)
            return None
        if (pause := stored.not_before - time.monotonic()) > 0:
            return pause
        job = await parse_or_stall(DeadlineJob.model_validate, stored, self._reporter)
        if job is None:
            return None
        seen, stored.subscriber.is_resting = stored.body, False
        try:
            verdict = await self._observe_and_decide(job, stored)
        except TerminalError as mistake:
            await self._reporter.stall(stored, mistake.why)
            return IDLE_SECONDS
        verdict = await self._histories.record(job, verdict)
        if stored.differs_from(seen):
            return 0.0
        job.status = await self._act(job, stored, verdict)
        await self._reporter.report(stored, job.status, time.time())
        await self._reporter.set_finalizer(stored, wanted=job.status.to_undo is not None)
        self._publish(job, time.time())
        if (due := deletion_due(job)) is not None:
            return await self._expire(job, stored, due)
        stored.subscriber.is_resting = (
            not verdict.actions and (verdict.requeue_after or 0.0) > IDLE_SECONDS
        )
        return 0.0 if verdict.actions else verdict.requeue_after

    async def _observe_and_decide(self, job: DeadlineJob, stored: CachedObject) -> Result:
        if job.status.finished:
            stored.subscriber.close()
            return decide_finished(job, time.time())
        try:
            workload = await self._target_for(job.spec).observe(job, stored.subscriber, time.time())
        except UnobservedError as gap:
            return decide_unobserved(job, gap.cause, time.time())
        except ApiError as error:
            if error.code == 403:
                raise TerminalError("Forbidden", str(error)) from error
            raise
        released = None if job.spec.mesos else self._switch.read(stored.subscriber)
        job = as_released(job) if released else job
        hurried = self._pacers.pace(stored.subscriber, paced_pods(job.spec, workload))
        workload = self._histories.add_history(workload, job, stored.subscriber)
        nodes, now = {run.pod.node for run in workload.runs if run.pod and run.active}, time.time()
        neighbours = self._claims.read(stored.subscriber, job.metadata.namespace, nodes, now)
        stored.subscriber.drop_unread()
        deciding = partial(
            decide, job, workload, now, hurried, neighbours=neighbours, released=released
        )
        is_wide = len(workload.runs) > WIDE_RUNS
        # On a contended node, no other job may decide between reading the claims and posting ours.
        is_aside = is_wide and not neighbours.contended
        loop = asyncio.get_running_loop()
        verdict = await loop.run_in_executor(self._thread, deciding) if is_aside else deciding()
        if is_wide:
            pause = min(len(workload.runs), MAX_RUNS) * PAUSE_PER_RUN
            stored.not_before = time.monotonic() + pause
        if verdict.claims is not None:
            self._claims.post(stored.subscriber, verdict.claims, now)
        return verdict

    async def _act(
        self, job: DeadlineJob, stored: CachedObject, verdict: Result
    ) -> DeadlineJobStatus:
        status = job.status = verdict.status
        if any(_must_be_stored_first(each, stored.body["status"]) for each in verdict.actions):
            await self._commit(stored, status, verdict.actions[0])
        try:
            for action in verdict.actions:
                try:
                    obstacle = await self._perform(job, action)
                except NotSentError:
                    status = after_no_attempt(status, action)
                    raise
                RESIZES.labels("requested").inc(isinstance(action, Resize))
                now = time.time()
                status = (
                    after_refusal(status, action, obstacle, now)
                    if obstacle
                    else after_success(status, action, now)
                )
        finally:
            # Once, since a wide Job has both a large status and many actions.
            if status is not verdict.status:
                stored.pending_status = status.to_json()
        return status

    async def _commit(
        self, stored: CachedObject, status: DeadlineJobStatus, action: Action
    ) -> None:
        """What cannot be undone waits for this write, which fails if our view was out of date."""
        try:
            await self._reporter.write(stored, status.to_json())
            if status.to_undo:
                await self._reporter.set_finalizer(stored, wanted=True)
        except TransientError:
            if stored.pending_status is not None:
                stored.pending_status = after_no_attempt(status, action).to_json()
            raise

    async def _perform(self, job: DeadlineJob, action: Action) -> Obstacle | None:
        try:
            return await self._target_for(job.spec).perform(job, action, time.time())
        except TerminalError as mistake:
            return Obstacle(mistake.why.reason, mistake.why.message)

    async def _expire(self, job: DeadlineJob, stored: CachedObject, due: float) -> float | None:
        if (left := due - time.time()) > 0:
            return left
        # The write fails if `deleteAfter` has been edited meanwhile.
        await self._reporter.write(stored, job.status.to_json())
        meta = job.metadata
        await self._kube.delete(DEADLINE_JOBS.path(meta.namespace, meta.name), meta.uid)
        return None

    async def _let_go(self, stored: CachedObject) -> None:
        stored.subscriber.close()
        if not stored.has_finalizer:
            return
        body = stored.current()
        cause = await self._undo(body)
        if cause is not None and (to_undo := body["status"].get("toUndo")):
            left = f"{to_undo['name']} is left as it is: {cause}"
            warn_left_behind(self._events, self.kind, stored, left)
        await self._reporter.set_finalizer(stored, wanted=False)

    async def _undo(self, body: Json) -> str | None:
        """Returns why it was not done."""
        try:
            job = DeadlineJob.model_validate(body)
        except ValidationError as error:
            return invalid_spec(error).message
        if (release := decide_deleted(job, time.time())) is None:
            return "its server did not answer in time"
        obstacle = await self._perform(job, release)
        return obstacle.message if obstacle else None
