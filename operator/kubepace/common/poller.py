"""Polls in the background, so that a slow server holds up only those who need its answer."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber, Topic

logger = logging.getLogger(__name__)

T = TypeVar("T")

SHORTEST_REST = 0.5


class Feed(Generic[T]):
    """The last good answer, and the error if the last poll failed."""

    def __init__(
        self, fetch: Callable[[T | None], Awaitable[T]], on_unused: Callable[[], None]
    ) -> None:
        self.fetch = fetch
        self.value: T | None = None
        self.read_at: float | None = None
        """When the poll that brought `value` began."""
        self.error: str | None = None
        self.topic = Topic(on_unused)
        self.failing_since: float | None = None
        self.period = 0.0
        self._hurried = asyncio.Event()

    @property
    def is_waiting(self) -> bool:
        return self.read_at is None and self.error is None

    def poll_soon(self) -> None:
        """Polls again soon, without waiting out the period."""
        self._hurried.set()

    def push(self, value: T) -> None:
        """For a `fetch` that listens, and has news before it returns."""
        self.value = value
        self.topic.publish()

    async def rest(self) -> None:
        await asyncio.sleep(min(SHORTEST_REST, self.period))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hurried.wait(), self.period - SHORTEST_REST)
        self._hurried.clear()


class Poller:
    def __init__(self) -> None:
        self._feeds: dict[Hashable, tuple[Feed[Any], asyncio.Task[None]]] = {}

    def follow(
        self,
        subscriber: Subscriber,
        key: Hashable,
        fetch: Callable[[T | None], Awaitable[T]],
        period: float,
    ) -> Feed[T]:
        """Answers at once. All who follow a key share one poll, which is given its last value."""
        if key not in self._feeds:
            new: Feed[T] = Feed(fetch, lambda: self._stop(key))
            self._feeds[key] = new, asyncio.create_task(_poll(new))
        feed, _ = self._feeds[key]
        feed.fetch, feed.period = fetch, period
        subscriber.read(feed.topic)
        return feed

    def _stop(self, key: Hashable) -> None:
        _, task = self._feeds.pop(key)
        task.cancel()


async def _poll(feed: Feed[T]) -> None:
    while True:
        before = feed.value, feed.error, feed.is_waiting
        began = time.time()
        try:
            feed.value, feed.error = await feed.fetch(feed.value), None
            feed.read_at = began
        except TransientError as error:
            feed.error = str(error)
        except Exception as error:
            feed.error = f"the reply was not understood ({type(error).__name__})"
            if feed.error != before[1]:
                logger.exception("A poll failed")
        feed.failing_since = None if feed.error is None else feed.failing_since or began
        if (feed.value, feed.error, feed.is_waiting) != before:
            feed.topic.publish()
        else:
            feed.topic.review()
        await feed.rest()
