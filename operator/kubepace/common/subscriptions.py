"""Subscriptions and background polls: they wake a resource when something that it read changes.

Each informer group and each poll is a `Topic`, and each resource is a `Subscriber`. A resource is
subscribed to whatever it read in its last reconcile. A topic with no subscribers stops its watch or
its poll. A steady resource can rest: a cheap test then decides whether a change wakes it.

A reconcile never waits for a poll. It reads the last answer from the `Poller`, so a slow server
holds up only those who need it.
"""

from collections.abc import Callable

WakeTest = Callable[[], bool]


class Topic:
    """Something that can change, and the resources to wake when it does."""

    __slots__ = ("_on_unused", "subscribers")

    def __init__(self, on_unused: Callable[[], None]) -> None:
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

    __slots__ = ("_current", "_previous", "is_resting", "wake")

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.is_resting = False
        """While this is set, a topic that has tests wakes the resource only if one passes."""
        self._previous: dict[Topic, tuple[WakeTest, ...]] = {}
        self._current: dict[Topic, tuple[WakeTest, ...]] = {}

    def read(self, topic: Topic) -> None:
        topic.subscribers.add(self)
        self._current.setdefault(topic, ())

    def filter(self, topic: Topic, should_wake: WakeTest) -> None:
        """Add a test for a topic that was read, which applies while the resource rests."""
        self._current[topic] += (should_wake,)

    def wakes_for(self, topic: Topic) -> bool:
        return not (self.is_resting and self._previous.get(topic)) or self.passes_wake_test(topic)

    def passes_wake_test(self, topic: Topic) -> bool:
        return self.is_resting and any(
            should_wake() for should_wake in self._previous.get(topic, ())
        )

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
