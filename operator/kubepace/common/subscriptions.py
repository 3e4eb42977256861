"""Subscriptions and background polls, which wake a resource when something that it read changes.

Each informer group and each poll is a `Topic`, and each resource is a `Subscriber`. A resource is
subscribed to whatever it read in its last reconcile. A topic with no subscribers stops its watch or
its poll. A steady resource can rest: a cheap test then decides whether a change wakes it.

A reconcile never waits for a poll. It reads the last answer from the `Poller`, so a slow server
holds up only those who need it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from operator import call
from typing import Any, Generic, TypeVar

from kubepace.common.errors import TransientError

logger = logging.getLogger(__name__)

SHORTEST_PAUSE = 0.5

T = TypeVar("T")
WakeTest = Callable[[], bool]


class Topic:
    """Something that can change, and the resources to wake when it does."""

    __slots__ = ("_on_unused", "subscribers")

    def __init__(self, on_unused: Callable[[], object]) -> None:
        self.subscribers: set[Subscriber] = set()
        self._on_unused = on_unused

    def publish(self) -> None:
        for subscriber in self.subscribers:
            if subscriber.wakes_for(self):
                subscriber.wake()

    def review(self) -> None:
        """Run the wake tests although nothing has changed, since samples may be overdue."""
        for subscriber in self.subscribers:
            if subscriber.passes_wake_test(self):
                subscriber.wake()

    def remove(self, subscriber: "Subscriber") -> None:
        self.subscribers.discard(subscriber)
        if not self.subscribers:
            self._on_unused()


class Subscriber:
    """One resource, with the topics that it read in its last reconcile and in this one."""

    __slots__ = ("_current", "_previous", "has_rested", "is_resting", "wake")

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.is_resting = False
        """While this is set, a topic that has tests wakes the resource only if one passes."""
        self.has_rested = False
        self._previous: dict[Topic, tuple[WakeTest, ...]] = {}
        self._current: dict[Topic, tuple[WakeTest, ...]] = {}

    def read(self, topic: Topic) -> None:
        topic.subscribers.add(self)
        self._current.setdefault(topic, ())

    def filter(self, topic: Topic, should_wake: WakeTest) -> None:
        """Add a test for a topic that was read, which applies while the resource rests."""
        self._current[topic] += (should_wake,)

    def wakes_for(self, topic: Topic) -> bool:
        tests = self._previous.get(topic) if self.is_resting else None
        return not tests or any(map(call, tests))

    def passes_wake_test(self, topic: Topic) -> bool:
        return self.is_resting and any(map(call, self._previous.get(topic, ())))

    def drop_unread(self) -> None:
        """End a reconcile, and unsubscribe from the topics that it did not read."""
        for topic in self._previous.keys() - self._current.keys():
            topic.remove(self)
        self._previous, self._current = self._current, {}

    def keep_all(self) -> None:
        """End a reconcile that was cut short, and so says nothing of what is still needed."""
        self._previous, self._current = self._previous | self._current, {}

    def close(self) -> None:
        self.keep_all()
        self.drop_unread()


class Feed(Generic[T]):
    """One running poll: its last good answer, and the error if the last attempt failed."""

    def __init__(
        self, fetch: Callable[[T | None], Awaitable[T]], on_unused: Callable[[], object]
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
        self._poll_soon.set()

    def push(self, value: T) -> None:
        """Publish a value early, for a `fetch` that listens to a stream and seldom returns."""
        self.value = value
        self.topic.publish()

    async def pause(self) -> None:
        await asyncio.sleep(min(SHORTEST_PAUSE, self.period))
        with suppress(TimeoutError):
            async with asyncio.timeout(self.period - SHORTEST_PAUSE):
                await self._poll_soon.wait()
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
