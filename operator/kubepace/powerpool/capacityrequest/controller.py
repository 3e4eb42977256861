"""The CapacityRequest controller. It reports what the request's pool has decided."""

import time
from contextlib import suppress

from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.powerpool.capacityrequest.answers import AnswerIndex
from kubepace.powerpool.capacityrequest.policy import FINAL, Snapshot, decide
from kubepace.powerpool.metrics import collect_request_metrics
from kubepace.powerpool.store import ResourceStore
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import parse_or_stall
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter


class CapacityRequestController:
    kind = CAPACITY_REQUEST
    collect_metrics = staticmethod(collect_request_metrics)

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        records: ResourceStore,
        answers: AnswerIndex,
    ) -> None:
        self._records, self._answers = records, answers
        self._reporter = StatusWriter(
            kube,
            events,
            refreshes,
            selector,
            self.kind,
            significant_fields=lambda status: status | {"conditions": None},
        )

    async def reconcile(self, stored: CachedObject) -> float | None:
        if stored.is_deleted:
            stored.subscriber.close()
            return None
        request = await parse_or_stall(CapacityRequest.model_validate, stored, self._reporter)
        if request is None:
            return None
        seen = stored.body
        is_open = request.status.phase not in FINAL
        snapshot = await self._observe(request, stored) if is_open else Snapshot()
        if stored.differs_from(seen):
            return 0.0
        stored.subscriber.drop_unread()
        verdict = decide(request, snapshot, time.time())
        if verdict.delete:
            await self._records.delete_request(request)
        else:
            await self._reporter.report(stored, verdict.status, time.time())
        return verdict.requeue_after

    async def _observe(self, request: CapacityRequest, stored: CachedObject) -> Snapshot:
        pool, exists = request.spec.pool, None
        version = int(stored.body["metadata"]["resourceVersion"])
        with suppress(TransientError, TerminalError):
            exists = any(
                each.pool == pool for each in await self._records.memberships(stored.subscriber)
            )
        answer = self._answers.read(stored.subscriber, pool, request.metadata.uid)
        return Snapshot(answer, exists, version)
