"""Ties watches and polls to the resources that need them, so that each stops by itself."""

from collections.abc import Callable

IsNews = Callable[[], bool]


class Topic:
    """Something that can change, and the resources to wake when it does."""

    __slots__ = ("_on_unused", "subscribers")

    def __init__(self, on_unused: Callable[[], None]) -> None:
        self.subscribers: set[Subscriber] = set()
        self._on_unused = on_unused

    def publish(self) -> None:
        for subscriber in self.subscribers:
            if subscriber.cares_about(self):
                subscriber.wake()

    def review(self) -> None:
        """Nothing has changed, which is itself news to those whose samples have stopped."""
        for subscriber in self.subscribers:
            if subscriber.finds_news(self):
                subscriber.wake()

    def remove(self, subscriber: "Subscriber") -> None:
        self.subscribers.discard(subscriber)
        if not self.subscribers:
            self._on_unused()


class Subscriber:
    """One resource. It stays subscribed to whatever it read when it last looked."""

    __slots__ = ("_held", "_read", "is_resting", "wake")

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.is_resting = False
        """Then a topic that has tests wakes it only if one of them finds news."""
        self._held: dict[Topic, tuple[IsNews, ...]] = {}
        self._read: dict[Topic, tuple[IsNews, ...]] = {}

    def read(self, topic: Topic) -> None:
        topic.subscribers.add(self)
        self._read.setdefault(topic, ())

    def filter(self, topic: Topic, is_news: IsNews) -> None:
        self._read[topic] += (is_news,)

    def cares_about(self, topic: Topic) -> bool:
        return not (self.is_resting and self._held.get(topic)) or self.finds_news(topic)

    def finds_news(self, topic: Topic) -> bool:
        return self.is_resting and any(is_news() for is_news in self._held.get(topic, ()))

    def drop_unread(self) -> None:
        for topic in self._held.keys() - self._read.keys():
            topic.remove(self)
        self._held, self._read = self._read, {}

    def keep_all(self) -> None:
        """After a look that was cut short, and so says nothing of what is still needed."""
        self._held, self._read = self._held | self._read, {}

    def close(self) -> None:
        self.keep_all()
        self.drop_unread()
