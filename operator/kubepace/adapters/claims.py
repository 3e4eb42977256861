"""Keeps two resources from steering the same thing: it goes to the older one."""

from collections.abc import Hashable

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.topics import Subscriber, Topic
from kubepace.api.resource import Metadata


class Claims:
    def __init__(self) -> None:
        self._claims: dict[Hashable, tuple[Topic, dict[Subscriber, Metadata]]] = {}

    def claim(self, subscriber: Subscriber, key: Hashable, claimant: Metadata) -> None:
        """A claim lasts for as long as it is made again in every reconcile."""
        if key not in self._claims:
            self._claims[key] = Topic(lambda: self._release(key)), {}
        topic, claimants = self._claims[key]
        subscriber.read(topic)
        claimants[subscriber] = claimant
        for gone in claimants.keys() - topic.subscribers:
            del claimants[gone]
        oldest = min(claimants.values(), key=lambda each: (each.creation_timestamp, each.name))
        if oldest is not claimant:
            whose = (
                oldest.name if oldest.namespace == claimant.namespace else "of another namespace"
            )
            raise MistakeError("AlreadySteered", f"DeadlineJob {whose} steers the same job")

    def _release(self, key: Hashable) -> None:
        del self._claims[key]
