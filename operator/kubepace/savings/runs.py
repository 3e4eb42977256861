"""The queue through which each DeadlineJob that ends is counted in its SavingsReport.

A job's final status and its clean-up wait until it is counted, so that neither a crash nor a
deletion loses it. No worker waits meanwhile: the job is woken after the write. Jobs that end
together share a write, and each report gets at most one a second.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.prices import Prices
from kubepace.api.savingsreport import SavingsReportStatus
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.reconcile.manager import UntilLeading
from kubepace.reconcile.queue import WorkQueue
from kubepace.savings.policy.days import WEEK, has_expired, key_of, week_of
from kubepace.savings.policy.runs import Run, add_runs, keys_in, may_be_pruned, run_of, uncounted
from kubepace.savings.store import ReportId, ReportStore

logger = logging.getLogger(__name__)

WORKERS = 4
PAUSE_SECONDS = 1.0
REFUSED_RETRY_SECONDS = 60.0
FORGET_SECONDS = 600.0


@dataclass(slots=True)
class _Batch:
    """The runs that wait for one report, each with the monotonic time since when."""

    runs: dict[str, tuple[Run, float]] = field(default_factory=dict)
    written: Topic = field(default_factory=lambda: Topic(on_unused=lambda: None))
    is_refused: bool = False


class RunCounter:
    """The leader's batches of runs to count, and the workers that write them."""

    def __init__(self, store: ReportStore, prices: Prices) -> None:
        self._store, self._prices = store, prices
        self._batches: dict[ReportId, _Batch] = {}
        self._counted: set[str] = set()
        self._queue: WorkQueue[ReportId] = WorkQueue(lambda report: report.namespace, WORKERS)
        self._is_running = False

    def count(self, job: DeadlineJob, subscriber: Subscriber) -> float | None:
        """Has a finished job counted, and wakes the subscriber once it is.

        Returns for how long it has waited, or None if there is nothing to wait for.
        """
        if not self._is_running or key_of(job.metadata.uid) in self._counted:
            return None
        run = run_of(job, self._prices)
        report = ReportId(job.metadata.namespace, week_of(run.finished_at))
        if has_expired(report.week, time.time()):
            return None
        if report not in self._batches:
            self._batches[report] = _Batch()
            self._queue.add(report)
        batch = self._batches[report]
        _, since = batch.runs.setdefault(run.key, (run, time.monotonic()))
        if batch.is_refused:
            return None
        subscriber.read(batch.written)
        return time.monotonic() - since

    async def run(self, until_leading: UntilLeading, jobs: Callable[[], Iterable[Json]]) -> None:
        """Runs for ever. `jobs` gives the DeadlineJobs in the cache."""
        self._is_running = True
        await asyncio.gather(
            self._forget(jobs), *(self._work(until_leading) for _ in range(WORKERS))
        )

    async def _work(self, until_leading: UntilLeading) -> None:
        while True:
            report = await self._queue.take()
            await until_leading()
            if not (batch := self._batches[report]).runs:
                del self._batches[report]
                self._queue.done(report, None)
                continue
            runs = [run for run, _ in batch.runs.values()]
            try:
                await self._write(report, runs)
            except Exception as error:
                batch.is_refused = self._store.note_failure(error)
                pause = REFUSED_RETRY_SECONDS if batch.is_refused else PAUSE_SECONDS
                self._queue.failed(report, pause)
                if batch.is_refused:
                    batch.written.publish()
                continue
            for run in runs:
                batch.runs.pop(run.key, None)
                self._counted.add(run.key)
            batch.is_refused = False
            batch.written.publish()
            self._queue.done(report, PAUSE_SECONDS)

    async def _write(self, report: ReportId, runs: list[Run]) -> None:
        store, currency = self._store, self._prices.currency

        async def change(status: SavingsReportStatus) -> None:
            new = uncounted(status, runs)
            if any(may_be_pruned(status, run) for run in new):
                existing = await store.existing_jobs(report.namespace)
                new = [run for run in new if run.key in existing or not may_be_pruned(status, run)]
            # A job whose final status was lost in a crash may be given a later end the next time.
            if any(week_of(run.created_at) < report.week for run in new):
                last_week = ReportId(report.namespace, week_of(new[0].finished_at - WEEK))
                counted = keys_in(await store.read(last_week))
                new = [run for run in new if run.key not in counted]
            if new and status.currency not in ("", currency):
                message = "The week of %s in %s was in %s, so it is priced again in %s"
                logger.warning(message, report.week, report.namespace, status.currency, currency)
            add_runs(status, new, self._prices)

        await store.update(report, change)

    async def _forget(self, jobs: Callable[[], Iterable[Json]]) -> None:
        """Drops what is remembered of deleted jobs, unless their write may yet succeed."""
        while True:
            await asyncio.sleep(FORGET_SECONDS)
            present = {key_of(job["metadata"]["uid"]) for job in jobs()}
            self._counted &= present
            for batch in (each for each in self._batches.values() if each.is_refused):
                batch.runs = {key: each for key, each in batch.runs.items() if key in present}
