"""The DeadlineJob controller, which connects a job's target to the pure policy.

A target observes the workload, `policy.decide` returns the next status and the actions, and the
target performs them. The actions run within the reconcile, since the next decision needs their
results.
"""

import asyncio
import random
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
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.adoption.policy.annotations import in_annotations
from kubepace.deadlinejob.cpu_ceiling import CpuCeilings
from kubepace.deadlinejob.history.controller import HistoryController
from kubepace.deadlinejob.metrics import collect_metrics, count_status_change
from kubepace.deadlinejob.policy import action_results
from kubepace.deadlinejob.policy.completion import deletion_due
from kubepace.deadlinejob.policy.decide import (
    Result,
    decide,
    decide_deleted,
    decide_finished,
    decide_unobserved,
    with_cpu_ceiling,
)
from kubepace.deadlinejob.policy.original_size import as_released, erases_original
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import (
    Action,
    HoldPod,
    Obstacle,
    Resize,
    UpdatePod,
    paced_pods,
    starts_something,
)
from kubepace.deadlinejob.targets import Target
from kubepace.deadlinejob.workflow.controller import WorkflowController
from kubepace.kube.client import DEADLINE_JOBS, ApiError
from kubepace.planner.index import PlanIndex
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller, invalid_spec
from kubepace.reconcile.lease import ReleaseSwitch
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.status_writer import ControllerContext

# Every poll of every pod requeues a Job, so a wide one would keep the event loop to itself.
WIDE_RUNS = 20
PAUSE_PER_RUN = 0.005
# For this long at most, a job's final status and its clean-up wait until its savings are counted.
STATUS_AWAITS_COUNT_SECONDS = 30.0
DELETION_AWAITS_COUNT_SECONDS = 3600.0

_SIGNIFICANT = (
    *("phase", "cpu", "deadlineAt", "resizes", "iterationsDone", "ledger"),
    *("workload", "toRelease", "toUndo", "launchedAt", "stoppedAt", "hold", "nodes"),
)
_SIGNIFICANT_OF_RUN = ("id", "requestedAt", "original", "resized")


def significant_fields(status: Json) -> object:
    """Returns the part of a status whose change is written at once."""
    runs = [[run.get(field) for field in _SIGNIFICANT_OF_RUN] for run in status.get("runs", ())]
    return [status.get(field) for field in _SIGNIFICANT], runs


class DeadlineJobController(Controller[DeadlineJob, Result]):
    """The controller of DeadlineJobs, whatever their target."""

    kind, model = DEADLINE_JOB, DeadlineJob
    collect_metrics = staticmethod(collect_metrics)
    significant_fields = staticmethod(significant_fields)
    on_status_written = staticmethod(count_status_change)

    def __init__(
        self,
        context: ControllerContext,
        target_for: Callable[[DeadlineJobSpec], Target],
        publish: Callable[[DeadlineJob, float], None],
        paced_pod_index: PacedPodIndex,
        plans: PlanIndex,
        histories: HistoryController,
        workflows: WorkflowController,
        switch: ReleaseSwitch,
        ceilings: CpuCeilings,
        count_run: Callable[[DeadlineJob, Subscriber], float | None],
    ) -> None:
        super().__init__(context)
        self._target_for, self._publish = target_for, publish
        self._paced_pods, self._plans = paced_pod_index, plans
        self._histories, self._workflows, self._switch = histories, workflows, switch
        self._ceilings = ceilings
        self._count_run = count_run
        self._thread = ThreadPoolExecutor(1, "wide-jobs")

    async def reconcile(self, cached: CachedObject) -> float | None:
        if not cached.is_deleted and (pause := cached.not_before - time.monotonic()) > 0:
            return pause
        return await super().reconcile(cached)

    async def observe_and_decide(self, job: DeadlineJob, cached: CachedObject) -> Result:
        cached.subscriber.is_resting = False
        try:
            result = await self._decide(job, cached)
        except TerminalError as error:
            if not job.is_adopted:
                raise
            raise TerminalError(error.why.reason, in_annotations(error.why.message)) from error
        return await self._histories.record(job, result)

    async def act(self, job: DeadlineJob, result: Result, cached: CachedObject) -> float | None:
        had_finished, job.status = job.status.finished, result.status
        waited = self._count_run(job, cached.subscriber) if job.status.finished else None
        is_stored = "finishedAt" in cached.body["status"]
        if waited is not None and waited < STATUS_AWAITS_COUNT_SECONDS and not is_stored:
            # A user may delete the job as soon as its end is stored, so it is counted first.
            status = job.status if had_finished else await self._perform_all(job, result, cached)
            cached.pending_status = status.to_json()
            return STATUS_AWAITS_COUNT_SECONDS - waited
        job.status = await self._perform_all(job, result, cached)
        await self.write_status(cached, job.status, acting=False)
        await self.status_writer.set_finalizer(cached, wanted=job.status.to_undo is not None)
        self._publish(job, time.time())
        if (due := deletion_due(job)) is not None:
            if waited is not None and waited < DELETION_AWAITS_COUNT_SECONDS:
                return DELETION_AWAITS_COUNT_SECONDS - waited
            return await self._delete_when_due(job, cached, due)
        return 0.0 if result.actions else _rest(cached.subscriber, result.requeue_after)

    async def finalize(self, cached: CachedObject) -> None:
        await super().finalize(cached)
        if not cached.has_finalizer:
            return
        body = cached.current()
        failure = await self._undo(body)
        if failure is not None and (to_undo := body["status"].get("toUndo")):
            self.warn_left_behind(cached, f"{to_undo['name']} is left as it is: {failure}")
        await self.status_writer.set_finalizer(cached, wanted=False)

    async def _decide(self, job: DeadlineJob, cached: CachedObject) -> Result:
        subscriber = cached.subscriber
        if job.status.finished:
            subscriber.close()
            return decide_finished(job, time.time())
        # The first look at a new job can fail on a watch that is behind, while its pod is gated.
        cached.is_urgent |= job.status.started_at is None
        try:
            workload = await self._target_for(job.spec).observe(job, subscriber, time.time())
        except UnobservedError as error:
            return decide_unobserved(job, error.cause, time.time())
        except ApiError as error:
            if error.code == 403:
                raise TerminalError("Forbidden", str(error)) from error
            raise
        # A gated pod cannot start without its job, and a job's first pod may come with a gate.
        cached.is_urgent = not workload.runs or any(run.gate for run in workload.runs)
        workload = await self._workflows.add_workflow(workload, job, subscriber)
        released = None if job.spec.mesos else self._switch.read(subscriber)
        job = as_released(job) if released else job
        run_at_max = self._paced_pods.pace(subscriber, paced_pods(job.spec, workload))
        workload = self._histories.add_history(workload, job, subscriber)
        planner, now = self._plans.read(subscriber), time.time()
        subscriber.drop_unread()
        deciding = partial(
            decide, job, workload, now, run_at_max, planner=planner, released=released
        )
        is_wide = len(workload.runs) > WIDE_RUNS
        loop = asyncio.get_running_loop()
        result = await loop.run_in_executor(self._thread, deciding) if is_wide else deciding()
        if is_wide:
            pause = min(len(workload.runs), MAX_RUNS) * PAUSE_PER_RUN
            cached.not_before = time.monotonic() + pause
        if planning := result.planning:
            self._plans.post(subscriber, planning.demands, urgent=planning.needs_plan)
        if result.remedy:
            ceiling = await self._ceilings.read(job.spec, workload, subscriber)
            result = with_cpu_ceiling(job, result, ceiling, now)
        return result

    async def _perform_all(
        self, job: DeadlineJob, result: Result, cached: CachedObject
    ) -> DeadlineJobStatus:
        """Performs the actions in order, and returns the status with their results in it."""
        status = job.status = result.status
        if any(_must_be_stored_first(each, cached.body["status"]) for each in result.actions):
            await self._write_before_acting(cached, status, result.actions[0])
        try:
            for action in result.actions:
                try:
                    obstacle = await self._perform(job, action)
                except NotSentError:
                    status = action_results.after_no_attempt(status, action)
                    raise
                RESIZES.labels("requested").inc(isinstance(action, Resize))
                now = time.time()
                if obstacle:
                    status = action_results.after_refusal(status, action, obstacle, now)
                else:
                    status = action_results.after_success(status, action, now)
        finally:
            # It is serialized only once, since a wide Job has a large status and many actions.
            if status is not result.status:
                cached.pending_status = status.to_json()
        return status

    async def _write_before_acting(
        self, cached: CachedObject, status: DeadlineJobStatus, action: Action
    ) -> None:
        try:
            await self.write_status(cached, status, acting=True)
            if status.to_undo:
                await self.status_writer.set_finalizer(cached, wanted=True)
        except TransientError:
            if cached.pending_status is not None:
                cached.pending_status = action_results.after_no_attempt(status, action).to_json()
            raise

    async def _perform(self, job: DeadlineJob, action: Action) -> Obstacle | None:
        try:
            return await self._target_for(job.spec).perform(job, action, time.time())
        except TerminalError as error:
            return Obstacle(error.why.reason, error.why.message)

    async def _delete_when_due(
        self, job: DeadlineJob, cached: CachedObject, due: float
    ) -> float | None:
        if (left := due - time.time()) > 0:
            return left
        # The write fails if `deleteAfter` has been edited meanwhile.
        await self.write_status(cached, job.status, acting=True)
        meta = job.metadata
        await self.context.kube.delete(DEADLINE_JOBS.path(meta.namespace, meta.name), meta.uid)
        return None

    async def _undo(self, body: Json) -> str | None:
        """Releases the target of a deleted job. Returns the cause if that could not be done."""
        try:
            job = self.parse(body)
        except ValidationError as error:
            return invalid_spec(error).message
        if (release := decide_deleted(job, time.time())) is None:
            return "its server did not answer in time"
        obstacle = await self._perform(job, release)
        return obstacle.message if obstacle else None


def _rest(subscriber: Subscriber, wait: float | None) -> float | None:
    """Lets a job rest if its wait is long, and returns when to requeue it."""
    if wait is None or wait <= PARAMETERS.idle_seconds:
        return wait
    is_first, subscriber.is_resting, subscriber.has_rested = not subscriber.has_rested, True, True
    # A new leader meets all jobs at once, and they would go on being reconciled in one wave.
    return random.uniform(PARAMETERS.idle_seconds, wait) if is_first else wait


def _must_be_stored_first(action: Action, stored_status: Json) -> bool:
    """Says whether an action cannot be undone, or would lose what only the status holds."""
    if isinstance(action, Resize):
        return starts_something(action) or erases_original(action, stored_status)
    return not isinstance(action, UpdatePod | HoldPod)
