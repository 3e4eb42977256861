"""The DeadlineJob controller: observe, decide, act, report."""

import time
from collections.abc import Callable, Hashable

from pydantic import ValidationError

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.kube.client import ApiError, Kube
from kubepace.adapters.kube.events import Events
from kubepace.adapters.target import Target
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.resource import Finding, Status
from kubepace.controllers.reporter import Reporter
from kubepace.controllers.stored import Stored
from kubepace.policy.deadlinejob.decide import IDLE_SECONDS, Verdict, decide, decide_finished
from kubepace.policy.deadlinejob.results import after_refusal, after_success
from kubepace.policy.deadlinejob.workload import Resize

_ESSENTIAL = ("phase", "cpu", "deadlineAt", "resizes", "iterationsDone", "workload", "toRelease")


def essence(status: Json) -> Hashable:
    runs = [(run["id"], run.get("requestedAt")) for run in status.get("runs", ())]
    return repr(([status.get(field) for field in _ESSENTIAL], runs, status.get("ledger")))


class DeadlineJobController:
    kind = DEADLINE_JOB

    def __init__(
        self, kube: Kube, events: Events, target_for: Callable[[DeadlineJobSpec], Target]
    ) -> None:
        self._target_for = target_for
        self._reporter = Reporter(kube, events, self.kind, essence)

    async def reconcile(self, stored: Stored) -> float | None:
        try:
            job = DeadlineJob.model_validate(stored.current())
        except ValidationError as error:
            first = error.errors()[0]
            message = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            await self._stall(stored, Finding("InvalidSpec", message))
            return None
        if job.metadata.deletion_timestamp:
            stored.subscriber.close()
            return None
        seen = stored.body
        try:
            verdict = await self._observe_and_decide(job, stored)
        except MistakeError as mistake:
            await self._stall(stored, mistake.finding)
            return IDLE_SECONDS
        except ApiError as error:
            if error.code != 403:
                raise
            await self._stall(stored, Finding("Forbidden", str(error)))
            return IDLE_SECONDS
        if stored.body is not seen and stored.differs_from(seen):
            return 0.0
        status = await self._act(job, stored, verdict)
        await self._reporter.report(stored, status, time.time())
        return 0.0 if verdict.actions else verdict.wake_in

    async def _observe_and_decide(self, job: DeadlineJob, stored: Stored) -> Verdict:
        if job.status.finished:
            stored.subscriber.close()
            return decide_finished(job, time.time())
        workload = await self._target_for(job.spec).observe(job, stored.subscriber, time.time())
        stored.subscriber.drop_unread()
        return decide(job, workload, time.time())

    async def _act(self, job: DeadlineJob, stored: Stored, verdict: Verdict) -> DeadlineJobStatus:
        status = verdict.status
        if not all(isinstance(action, Resize) for action in verdict.actions):
            # What cannot be undone waits for this write, which fails if our view was out of date.
            await self._reporter.write(stored, status.to_json())
        for action in verdict.actions:
            now = time.time()
            obstacle = await self._target_for(job.spec).perform(job, action, now)
            status = (
                after_refusal(status, action, obstacle, now)
                if obstacle
                else after_success(status, action, now)
            )
            stored.draft = status.to_json()
        return status

    async def _stall(self, stored: Stored, why: Finding) -> None:
        """Leaves every other field of the status as it is, understood or not."""
        current = stored.current()
        status = Status.model_validate(current["status"])
        status.observed_generation = current["metadata"]["generation"]
        status.set_stalled(why, time.time())
        if (stalled := current["status"] | status.to_json()) != stored.body["status"]:
            await self._reporter.write(stored, stalled)
