"""The I/O for WorkHistories: it reads a job's history, writes its record, and expires unused ones.

WorkHistories have no reconcile of their own, and are watched only while some job has a key, so the
operator runs without their CRD. The leader's sweep deletes one that has had no new record for
`history.expireAfter`, unless a job with its key is unfinished or ended within that time.
"""

import logging
import time
from dataclasses import replace
from functools import partial

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.settings import Settings
from kubepace.api.workhistory import WORK_HISTORY, Entry, history_name
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.history.policy import learning, records
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.history.store import SerialWriter, keep_sweeping
from kubepace.deadlinejob.policy.decide import Result
from kubepace.deadlinejob.policy.workload import Workload
from kubepace.kube.client import DEADLINE_JOBS, KubeClient, Resource
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import full_name, namespace_of, pick
from kubepace.reconcile.manager import UntilLeading

logger = logging.getLogger(__name__)

HISTORIES = Resource(API_VERSION, WORK_HISTORY.plural)
# The first job with a key waits this long for the list of WorkHistories.
FIRST_LIST_SECONDS = 5.0


class HistoryController:
    """The history steps of a DeadlineJob's reconcile, and the sweep for unused histories."""

    def __init__(self, kube: KubeClient, informers: Informers, settings: Settings) -> None:
        self._kube, self._informers = kube, informers
        self._settings, self._writer = settings, SerialWriter()

    def add_history(self, workload: Workload, job: DeadlineJob, subscriber: Subscriber) -> Workload:
        key, namespace = job.spec.work.history_key, job.metadata.namespace
        if key is None:
            return workload
        found, now = self._follow(subscriber, namespace, key), time.time()
        snapshot = self._snapshot(found, namespace, now) if learning.needs_history(job) else None
        # A pod may be released long after its job has copied the records.
        shortage = records.shortage_in(found or {}, now)
        return replace(workload, history_snapshot=snapshot, recorded_shortage=shortage)

    async def record(self, job: DeadlineJob, result: Result) -> Result:
        """Write what a job owes before its status, so that it can be deleted once it ends."""
        if result.status.history is None:
            return result
        status, failure = result.status.model_copy(), None
        if status.finished and not job.status.finished:
            learning.prepare_record(job, status, time.time())
        if not (status.history and (owed := status.history.entries_owed)):
            return replace(result, status=status)
        try:
            for entry in owed:
                await self._add(job.metadata.namespace, status.history.key, entry, time.time())
        except TransientError as error:
            failure = str(error)
        waits = result.requeue_after, learning.after_writing(status, failure, time.time())
        requeue_after = min((each for each in waits if each is not None), default=None)
        return replace(result, status=status, requeue_after=requeue_after)

    async def expire(self, wait_until_leading: UntilLeading) -> None:
        await keep_sweeping("WorkHistories", self._expire, self._settings, wait_until_leading)

    def _follow(self, subscriber: Subscriber, namespace: str, key: str) -> Json | None:
        """Return the cached WorkHistory, and keep its informer running. This never waits."""
        group = f"{namespace}/{history_name(key)}"
        for item in self._informers.peek(subscriber, self._watch(namespace), group):
            if DELETED not in item and "deletionTimestamp" not in item["metadata"]:
                return item
        return None

    def _snapshot(self, found: Json | None, namespace: str, now: float) -> HistorySnapshot:
        if found:
            valid = tuple(records.records_in(found, now))
            return HistorySnapshot(valid, records.failure_in(found, now))
        watch = self._watch(namespace)
        if self._informers.is_starting(watch, FIRST_LIST_SECONDS):
            return HistorySnapshot(is_waiting=True)
        return HistorySnapshot(error=self._informers.stale_reason(watch))

    def _watch(self, namespace: str) -> WatchSpec:
        scope = self._informers.widest(namespace)
        return WatchSpec(HISTORIES, scope, "", _trim, full_name, wakes=False)

    async def _add(self, namespace: str, key: str, entry: Entry, now: float) -> None:
        """Add a job's entry, creating the WorkHistory if need be. This is safe to repeat."""
        add_once = partial(self._add_once, namespace, key, entry, now)
        await self._writer.write(f"{namespace}/{key}", add_once)

    async def _add_once(self, namespace: str, key: str, entry: Entry, now: float) -> None:
        name = history_name(key)
        found = await self._kube.find(HISTORIES.path(namespace, name))
        if (status := records.with_entry(found or {}, entry, now)) is None:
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

    async def _expire(self, scope: str | None) -> None:
        now = time.time()
        since = now - self._settings.history.expire_after
        old: dict[str, list[Json]] = {}
        async for page in self._kube.pages(HISTORIES.path(scope)):
            for item in page["items"]:
                if records.last_written(item, now) < since:
                    old.setdefault(namespace_of(item), []).append(_trim(item)["metadata"])
        for namespace, candidates in old.items():
            in_use = await self._names_in_use(namespace, since)
            for meta in (each for each in candidates if each["name"] not in in_use):
                path = HISTORIES.path(namespace, meta["name"])
                # The precondition spares a history that has gained a record since the list.
                await self._kube.delete(path, meta["uid"], meta["resourceVersion"])
                logger.info("WorkHistory %s/%s has expired", namespace, meta["name"])

    async def _names_in_use(self, namespace: str, since: float) -> set[str]:
        """Ask the API server, since our cache lacks the jobs that other instances serve."""
        return {
            history_name(key)
            async for page in self._kube.pages(DEADLINE_JOBS.path(namespace))
            for job in page["items"]
            for key in records.keys_in_use(job, since)
        }


def _trim(item: Json) -> Json:
    kept = "name", "namespace", "uid", "resourceVersion", "deletionTimestamp"
    return {"metadata": pick(item["metadata"], *kept)} | pick(item, "status")
