"""The CapacityRequest controller, which reports what the request's pool has decided.

A pool posts its answers in the `AnswerIndex` and does not write the requests itself, so that each
status has one writer.
"""

import time
from collections.abc import Mapping
from contextlib import suppress

from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.powerpool.metrics import collect_request_metrics
from kubepace.powerpool.policy.autoscaler.fleet import Answer
from kubepace.powerpool.policy.capacityrequest import FINAL, Result, Snapshot, decide
from kubepace.powerpool.store import ResourceStore
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.status_writer import ControllerContext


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


class CapacityRequestController(Controller[CapacityRequest, Result]):
    """The controller of CapacityRequests, and the only writer of their statuses."""

    kind, model = CAPACITY_REQUEST, CapacityRequest
    collect_metrics = staticmethod(collect_request_metrics)

    def __init__(
        self, context: ControllerContext, store: ResourceStore, answers: AnswerIndex
    ) -> None:
        super().__init__(context)
        self._store, self._answers = store, answers

    async def observe_and_decide(self, request: CapacityRequest, cached: CachedObject) -> Result:
        is_open = request.status.phase not in FINAL
        snapshot = await self._observe(request, cached) if is_open else Snapshot()
        cached.subscriber.drop_unread()
        return decide(request, snapshot, time.time())

    async def act(
        self, request: CapacityRequest, result: Result, cached: CachedObject
    ) -> float | None:
        if result.delete:
            await self._store.delete_request(request)
        else:
            await self.write_status(cached, result.status, acting=False)
        return result.requeue_after

    async def _observe(self, request: CapacityRequest, cached: CachedObject) -> Snapshot:
        pool, exists = request.spec.pool, None
        version = int(cached.body["metadata"]["resourceVersion"])
        with suppress(TransientError, TerminalError):
            memberships = await self._store.memberships(cached.subscriber)
            exists = any(each.pool == pool for each in memberships)
        answer = self._answers.read(cached.subscriber, pool, request.metadata.uid)
        return Snapshot(answer, exists, version)
