"""The index that carries a pool's answers to its CapacityRequests, so that each has one writer."""

from collections.abc import Mapping

from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.powerpool.policy.autoscaler.model import Answer


class AnswerIndex:
    """The pools' answers in memory. They last as long as a pool posts them in each reconcile."""

    def __init__(self) -> None:
        self._posted: dict[str, tuple[Topic, Mapping[str, Answer]]] = {}
        self._waiting: dict[str, Topic] = {}

    def of(self, pool: str) -> Mapping[str, Answer]:
        return self._posted[pool][1] if pool in self._posted else {}

    def post(self, subscriber: Subscriber, pool: str, answers: Mapping[str, Answer]) -> None:
        topic, old = self._posted.get(pool) or (Topic(lambda: self._withdraw(pool)), {})
        self._posted[pool] = topic, answers
        subscriber.read(topic)
        for uid, answer in answers.items():
            if answer != old.get(uid) and uid in self._waiting:
                self._waiting[uid].publish()

    def read(self, subscriber: Subscriber, pool: str, uid: str) -> Answer | None:
        if uid not in self._waiting:
            self._waiting[uid] = Topic(lambda: self._forget(uid))
        subscriber.read(self._waiting[uid])
        return self.of(pool).get(uid)

    def _withdraw(self, pool: str) -> None:
        del self._posted[pool]

    def _forget(self, uid: str) -> None:
        del self._waiting[uid]
