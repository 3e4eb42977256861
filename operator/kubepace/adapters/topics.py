"""Ties watches and polls to the resources that need them, so that each stops by itself."""

from collections.abc import Callable


class Topic:
    """Something that can change, and the resources to wake when it does."""

    __slots__ = ("_on_unused", "subscribers")

    def __init__(self, on_unused: Callable[[], None]) -> None:
        self.subscribers: set[Subscriber] = set()
        self._on_unused = on_unused

    def publish(self) -> None:
        for subscriber in self.subscribers:
            subscriber.wake()

    def remove(self, subscriber: "Subscriber") -> None:
        self.subscribers.discard(subscriber)
        if not self.subscribers:
            self._on_unused()


class Subscriber:
    """One resource. It stays subscribed to whatever it read when it last looked."""

    __slots__ = ("_held", "_read", "wake")

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self._held: set[Topic] = set()
        self._read: set[Topic] = set()

    def read(self, topic: Topic) -> None:
        topic.subscribers.add(self)
        self._read.add(topic)

    def drop_unread(self) -> None:
        for topic in self._held - self._read:
            topic.remove(self)
        self._held, self._read = self._read, set()

    def close(self) -> None:
        self._held, self._read = self._held | self._read, set()
        self.drop_unread()
