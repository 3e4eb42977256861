"""Polls in the background, so that a slow server holds up only those who need its answer.

A reconcile never waits for a poll. It reads the last answer, and is woken when that changes.
"""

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

SHORTEST_PAUSE = 0.5


class Feed(Generic[T]):
    """One running poll: its last good answer, and the error if the last attempt failed."""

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
        self._poll_soon = asyncio.Event()

    @property
    def is_waiting(self) -> bool:
        return self.read_at is None and self.error is None

    def poll_soon(self) -> None:
        """Poll again soon, without waiting out the period."""
        self._poll_soon.set()

    def push(self, value: T) -> None:
        """Publish a value early, for a `fetch` that listens to a stream and seldom returns."""
        self.value = value
        self.topic.publish()

    async def pause(self) -> None:
        await asyncio.sleep(min(SHORTEST_PAUSE, self.period))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._poll_soon.wait(), self.period - SHORTEST_PAUSE)
        self._poll_soon.clear()


class Poller:
    """The running polls of a process. Each stops when its last subscriber leaves."""

    def __init__(self) -> None:
        self._feeds: dict[Hashable, tuple[Feed[Any], asyncio.Task[None]]] = {}

    def follow(
        self,
        subscriber: Subscriber,
        key: Hashable,
        fetch: Callable[[T | None], Awaitable[T]],
        period: float,
    ) -> Feed[T]:
        """Subscribe to the one poll of a key, and return at once. `fetch` gets its last value."""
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
        await feed.pause()
