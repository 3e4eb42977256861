"""Gives a DeadlineJob its history, takes its record, and expires the histories that nobody uses."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.histories import Histories
from kubepace.adapters.topics import Subscriber
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.policy.deadlinejob.decide import Verdict
from kubepace.policy.deadlinejob.workload import Workload
from kubepace.policy.workhistory.learning import after_writing, conclude, needs_recall

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 3600.0


class HistoryKeeper:
    def __init__(self, histories: Histories, namespaces: Sequence[str], unused_for: float) -> None:
        self._histories, self._namespaces, self._unused_for = histories, namespaces, unused_for

    def add_recall(self, workload: Workload, job: DeadlineJob, subscriber: Subscriber) -> Workload:
        key, namespace = job.spec.work.history_key, job.metadata.namespace
        if key is None:
            return workload
        if not needs_recall(job):
            self._histories.follow(subscriber, namespace, key)
            return workload
        recall = self._histories.recall(subscriber, namespace, key, time.time())
        return replace(workload, recall=recall)

    async def record(self, job: DeadlineJob, verdict: Verdict) -> Verdict:
        """Goes before the status is written, so whoever sees the job end may delete it at once."""
        if verdict.status.history is None or not verdict.status.finished:
            return verdict
        status, failure = verdict.status.model_copy(), None
        if not job.status.finished:
            conclude(job, status, time.time())
        if not (status.history and (owed := status.history.entry_owed)):
            return replace(verdict, status=status)
        try:
            await self._histories.add(job.metadata.namespace, status.history.key, owed, time.time())
        except OutsideError as error:
            failure = str(error)
        waits = verdict.wake_in, after_writing(status, failure, time.time())
        wake_in = min((each for each in waits if each is not None), default=None)
        return replace(verdict, status=status, wake_in=wake_in)

    async def expire(self, wait_until_leading: Callable[[], Awaitable[None]]) -> None:
        scopes: Sequence[str | None] = self._namespaces or [None]
        while True:
            await wait_until_leading()
            for scope in scopes:
                try:
                    await self._histories.expire(scope, self._unused_for, time.time())
                except OutsideError as error:
                    # Those who use no history need neither its CRD nor the rights to it.
                    logger.debug("Cannot expire WorkHistories: %s", error)
                except Exception:
                    logger.exception("Expiring WorkHistories failed")
            await asyncio.sleep(min(SWEEP_SECONDS, self._unused_for / 4))
