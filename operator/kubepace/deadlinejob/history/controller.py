"""MERGED: Gives a DeadlineJob its history, takes its record, and expires the histories that nobody uses.

Reads, extends and expires WorkHistories.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.workhistory import WORK_HISTORY, Failure, Record, history_name
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.history.policy.learning import (
    after_writing,
    needs_history,
    prepare_record,
)
from kubepace.deadlinejob.history.policy.records import (
    HistorySnapshot,
    failure_in,
    keys_in_use,
    last_written,
    records_in,
    with_entry,
)
from kubepace.deadlinejob.policy.decide import Result
from kubepace.deadlinejob.policy.workload import Workload
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient, Resource
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import name_of, namespace_of, pick

logger = logging.getLogger(__name__)

HISTORIES = Resource(API_VERSION, WORK_HISTORY.plural)
FIRST_LIST_SECONDS = 5.0
# The status of a job that has ended waits for this write.
WRITE_SECONDS = 3.0
TRIES = 3


class WorkHistoryStore:
    def __init__(self, kube: KubeClient, informers: Informers) -> None:
        self._kube, self._informers = kube, informers
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def follow(self, subscriber: Subscriber, namespace: str, key: str) -> list[Json]:
        """Never waits. While one job follows, the next to start needs no list of its own."""
        group = f"{namespace}/{history_name(key)}"
        return self._informers.peek(subscriber, self._source(namespace), group)

    def history_snapshot(
        self, subscriber: Subscriber, namespace: str, key: str, now: float
    ) -> HistorySnapshot:
        for item in self.follow(subscriber, namespace, key):
            if DELETED not in item and "deletionTimestamp" not in item["metadata"]:
                return HistorySnapshot(tuple(records_in(item, now)), failure_in(item, now))
        source = self._source(namespace)
        if self._informers.is_starting(source, FIRST_LIST_SECONDS):
            return HistorySnapshot(is_waiting=True)
        return HistorySnapshot(trouble=self._informers.stale_reason(source))

    def _source(self, namespace: str) -> WatchSpec:
        return WatchSpec(
            HISTORIES, self._informers.widest(namespace), "", _trim, _place, wakes=False
        )

    async def add(self, namespace: str, key: str, record: Record | Failure, now: float) -> None:
        """Safe to repeat."""
        # Jobs that end together take turns, and so conflict only with other processes.
        turn = self._turns.setdefault(f"{namespace}/{key}", asyncio.Lock())
        try:
            async with asyncio.timeout(WRITE_SECONDS), turn:
                for tries_left in reversed(range(TRIES)):
                    try:
                        return await self._add_once(namespace, key, record, now)
                    except ApiError as error:
                        if error.code != 409 or not tries_left:
                            raise
        except TimeoutError:
            raise TransientError("the API server did not answer in time") from None

    async def _add_once(
        self, namespace: str, key: str, record: Record | Failure, now: float
    ) -> None:
        name = history_name(key)
        found = await self._kube.find(HISTORIES.path(namespace, name))
        if (status := with_entry(found or {}, record, now)) is None:
            return
        body = {
            "apiVersion": API_VERSION,
            "kind": WORK_HISTORY.name,
            "metadata": found["metadata"] if found else {"name": name},
            "spec": {"key": key},
            "status": status.to_json(),
        }
        if found:
            written = await self._kube.replace(HISTORIES.path(namespace, name), body)
            self._informers.written(HISTORIES, written)
        else:
            await self._kube.create(HISTORIES.path(namespace), body)

    async def expire(self, scope: str | None, unused_for: float, now: float) -> None:
        since = now - unused_for
        old: dict[str, list[Json]] = {}
        async for page in self._kube.pages(HISTORIES.path(scope)):
            for item in page["items"]:
                if last_written(item, now) < since:
                    old.setdefault(namespace_of(item), []).append(_trim(item)["metadata"])
        for namespace, candidates in old.items():
            in_use = await self._names_in_use(namespace, since)
            for meta in (each for each in candidates if each["name"] not in in_use):
                path = HISTORIES.path(namespace, meta["name"])
                # A record that has been added since the list saves it.
                await self._kube.delete(path, meta["uid"], meta["resourceVersion"])
                logger.info("WorkHistory %s/%s has expired", namespace, meta["name"])

    async def _names_in_use(self, namespace: str, since: float) -> set[str]:
        """Asks the API server, since our cache lacks the jobs that other instances serve."""
        return {
            history_name(key)
            async for page in self._kube.pages(DEADLINE_JOBS.path(namespace))
            for job in page["items"]
            for key in keys_in_use(job, since)
        }


def _trim(item: Json) -> Json:
    kept = "name", "namespace", "uid", "resourceVersion", "deletionTimestamp"
    return {"metadata": pick(item["metadata"], *kept)} | pick(item, "status")


def _place(item: Json) -> str:
    return f"{namespace_of(item)}/{name_of(item)}"


SWEEP_SECONDS = 3600.0


class HistoryController:
    def __init__(
        self, histories: WorkHistoryStore, namespaces: Sequence[str], unused_for: float
    ) -> None:
        self._histories, self._namespaces, self._unused_for = histories, namespaces, unused_for

    def add_history(self, workload: Workload, job: DeadlineJob, subscriber: Subscriber) -> Workload:
        key, namespace = job.spec.work.history_key, job.metadata.namespace
        if key is None:
            return workload
        if not needs_history(job):
            self._histories.follow(subscriber, namespace, key)
            return workload
        history_snapshot = self._histories.history_snapshot(subscriber, namespace, key, time.time())
        return replace(workload, history_snapshot=history_snapshot)

    async def record(self, job: DeadlineJob, verdict: Result) -> Result:
        """Goes before the status is written, so whoever sees the job end may delete it at once."""
        if verdict.status.history is None or not verdict.status.finished:
            return verdict
        status, failure = verdict.status.model_copy(), None
        if not job.status.finished:
            prepare_record(job, status, time.time())
        if not (status.history and (owed := status.history.entry_owed)):
            return replace(verdict, status=status)
        try:
            await self._histories.add(job.metadata.namespace, status.history.key, owed, time.time())
        except TransientError as error:
            failure = str(error)
        waits = verdict.requeue_after, after_writing(status, failure, time.time())
        requeue_after = min((each for each in waits if each is not None), default=None)
        return replace(verdict, status=status, requeue_after=requeue_after)

    async def expire(self, wait_until_leading: Callable[[], Awaitable[None]]) -> None:
        scopes: Sequence[str | None] = self._namespaces or [None]
        while True:
            await wait_until_leading()
            for scope in scopes:
                try:
                    await self._histories.expire(scope, self._unused_for, time.time())
                except TransientError as error:
                    # Those who use no history need neither its CRD nor the rights to it.
                    logger.debug("Cannot expire WorkHistories: %s", error)
                except Exception:
                    logger.exception("Expiring WorkHistories failed")
            await asyncio.sleep(min(SWEEP_SECONDS, self._unused_for / 4))
