"""The CapacityRequest controller, which reports what the request's pool has decided."""

import time
from contextlib import suppress

from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest
from kubepace.common.errors import TerminalError, TransientError
from kubepace.powerpool.capacityrequest.answers import AnswerIndex
from kubepace.powerpool.capacityrequest.policy import FINAL, Result, Snapshot, decide
from kubepace.powerpool.metrics import collect_request_metrics
from kubepace.powerpool.store import ResourceStore
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.status_writer import ControllerContext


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
