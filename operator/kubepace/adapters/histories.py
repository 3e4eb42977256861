"""Reads, extends and expires WorkHistories."""

import asyncio
import logging
from weakref import WeakValueDictionary

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import DEADLINE_JOBS, ApiError, Kube, Resource
from kubepace.adapters.kube.informers import DELETED, Informers, Source
from kubepace.adapters.kube.objects import name_of, namespace_of, pick
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import API_VERSION, Json
from kubepace.api.workhistory import WORK_HISTORY, Failure, Record, history_name
from kubepace.policy.workhistory.recall import Recall
from kubepace.policy.workhistory.records import (
    failure_in,
    keys_in_use,
    last_written,
    records_in,
    with_entry,
)

logger = logging.getLogger(__name__)

HISTORIES = Resource(API_VERSION, WORK_HISTORY.plural)
FIRST_LIST_SECONDS = 5.0
# The status of a job that has ended waits for this write.
WRITE_SECONDS = 3.0
TRIES = 3


class Histories:
    def __init__(self, kube: Kube, informers: Informers) -> None:
        self._kube, self._informers = kube, informers
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def follow(self, subscriber: Subscriber, namespace: str, key: str) -> list[Json]:
        """Never waits. While one job follows, the next to start needs no list of its own."""
        group = f"{namespace}/{history_name(key)}"
        return self._informers.peek(subscriber, self._source(namespace), group)

    def recall(self, subscriber: Subscriber, namespace: str, key: str, now: float) -> Recall:
        for item in self.follow(subscriber, namespace, key):
            if DELETED not in item and "deletionTimestamp" not in item["metadata"]:
                return Recall(tuple(records_in(item, now)), failure_in(item, now))
        source = self._source(namespace)
        if self._informers.is_starting(source, FIRST_LIST_SECONDS):
            return Recall(is_waiting=True)
        return Recall(trouble=self._informers.doubt(source))

    def _source(self, namespace: str) -> Source:
        return Source(HISTORIES, self._informers.widest(namespace), "", _trim, _place, wakes=False)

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
            raise OutsideError("the API server did not answer in time") from None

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
