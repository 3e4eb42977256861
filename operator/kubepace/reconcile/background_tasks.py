"""Runs a resource's slow actions beside its reconciles, so that they hold up no decision."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from kubepace.common.subscriptions import Topic
from kubepace.reconcile.cached_object import CachedObject

T = TypeVar("T")


class BackgroundTasks(Generic[T]):
    """Those of one resource, at most one in each lane. The end of one wakes the resource."""

    def __init__(self, on_unused: Callable[[], object]) -> None:
        self.topic = Topic(self._cancel)
        self._on_unused = on_unused
        self._tasks: dict[str, asyncio.Task[T]] = {}

    @property
    def lanes(self) -> frozenset[str]:
        return frozenset(self._tasks)

    def start(self, lane: str, errand: Coroutine[Any, Any, T]) -> None:
        self._tasks[lane] = asyncio.create_task(errand)
        self._tasks[lane].add_done_callback(lambda _: self.topic.publish())

    def collect(self) -> list[T]:
        """Frees the lanes of those that have ended."""
        ended = [lane for lane, task in self._tasks.items() if task.done()]
        return [self._tasks.pop(lane).result() for lane in ended]

    def _cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._on_unused()


class BackgroundTaskIndex(Generic[T]):
    def __init__(self) -> None:
        self._by_uid: dict[str, BackgroundTasks[T]] = {}

    def of(self, stored: CachedObject) -> BackgroundTasks[T]:
        """They are cancelled when the resource goes, or this replica stops leading."""
        uid = stored.uid
        if uid not in self._by_uid:
            self._by_uid[uid] = BackgroundTasks(lambda: self._by_uid.pop(uid))
        stored.subscriber.read(self._by_uid[uid].topic)
        return self._by_uid[uid]
