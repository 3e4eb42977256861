"""Background tasks, in which slow actions run so that they hold up no reconcile."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from kubepace.common.subscriptions import Topic
from kubepace.reconcile.cached_object import CachedObject

T = TypeVar("T")


class BackgroundTasks(Generic[T]):
    """The tasks of one resource, at most one for each key. The end of one requeues it."""

    def __init__(self, on_unused: Callable[[], object]) -> None:
        self.topic = Topic(self._cancel)
        self._on_unused = on_unused
        self._tasks: dict[str, asyncio.Task[T]] = {}

    @property
    def running(self) -> frozenset[str]:
        """The keys of the tasks that have not been collected yet."""
        return frozenset(self._tasks)

    def start(self, key: str, work: Coroutine[Any, Any, T]) -> None:
        self._tasks[key] = asyncio.create_task(work)
        self._tasks[key].add_done_callback(lambda _: self.topic.publish())

    def collect(self) -> list[T]:
        """Returns the results of the tasks that have ended, and frees their keys."""
        ended = [key for key, task in self._tasks.items() if task.done()]
        return [self._tasks.pop(key).result() for key in ended]

    def _cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._on_unused()


class BackgroundTaskIndex(Generic[T]):
    """The background tasks of all resources of one kind."""

    def __init__(self) -> None:
        self._by_uid: dict[str, BackgroundTasks[T]] = {}

    def of(self, cached: CachedObject) -> BackgroundTasks[T]:
        """Returns a resource's tasks, which are cancelled when it goes or another replica leads."""
        uid = cached.uid
        if uid not in self._by_uid:
            self._by_uid[uid] = BackgroundTasks(lambda: self._by_uid.pop(uid))
        cached.subscriber.read(self._by_uid[uid].topic)
        return self._by_uid[uid]
