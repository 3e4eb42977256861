"""The BandwidthPool controller: observe, decide, act, report."""

import asyncio
import time
from dataclasses import replace

from pydantic import ValidationError

from kubepace.api.bandwidthpool import BANDWIDTH_POOL, BandwidthPool
from kubepace.api.base import Json
from kubepace.api.resource import Metadata
from kubepace.bandwidthpool.actuator import PoolActuator
from kubepace.bandwidthpool.metrics import collect_metrics, count_written
from kubepace.bandwidthpool.observer import PoolObserver
from kubepace.bandwidthpool.policy.actions import Outcome, announce_end, record_outcome
from kubepace.bandwidthpool.policy.decide import (
    Result,
    decide,
    decide_stalled,
    has_something_to_undo,
)
from kubepace.bandwidthpool.policy.enforcement import remove_annotations
from kubepace.bandwidthpool.policy.snapshot import Action, task_key
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import invalid_spec, parse_or_stall, warn_left_behind
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

# A deletion waits this long for its clean-up, or from the start of this process.
LET_GO_SECONDS = 120.0

_FIGURES = {"load", "saturated", "memory", "blindSince", "cause"}


def significant_fields(status: Json) -> object:
    groups = [
        {key: value for key, value in group.items() if key not in _FIGURES}
        for group in status.get("groups", ())
    ]
    return status | {"groups": groups, "conditions": None}


class BandwidthPoolController:
    kind = BANDWIDTH_POOL
    collect_metrics = staticmethod(collect_metrics)

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        observer: PoolObserver,
        actor: PoolActuator,
    ) -> None:
        self._events, self._observer, self._actor = events, observer, actor
        self._reporter = StatusWriter(
            kube, events, refreshes, selector, self.kind, significant_fields, count_written
        )
        self._errands: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()
        self._began = time.time()

    async def reconcile(self, stored: CachedObject) -> float | None:
        errands = self._errands.of(stored)
        if stored.is_deleted:
            errands.collect()
            if not errands.lanes:
                await self._let_go(stored)
            return None
        pool = await parse_or_stall(BandwidthPool.model_validate, stored, self._reporter)
        if pool is None:
            return None
        for outcome in errands.collect():
            record_outcome(pool.status, outcome)
            stored.pending_status = pool.status.to_json()
        seen = stored.body
        verdict = await self._observe_and_decide(pool, stored, errands.lanes)
        if stored.differs_from(seen):
            return 0.0
        if verdict.actions:
            # Nothing is done from a view that was out of date, or with no way to undo it.
            await self._reporter.write(stored, verdict.status.to_json())
        else:
            await self._reporter.report(stored, verdict.status, time.time())
        wanted = has_something_to_undo(pool.spec, verdict.status)
        await self._reporter.set_finalizer(stored, wanted=wanted)
        for action in verdict.actions:
            errands.start(task_key(action), self._perform(pool, action))
        return verdict.requeue_after

    async def _observe_and_decide(
        self, pool: BandwidthPool, stored: CachedObject, busy: frozenset[str]
    ) -> Result:
        # Samples never wake a pool, which looks for itself every few seconds.
        stored.subscriber.is_resting = True
        try:
            snapshot = await self._observer.observe(pool, stored.subscriber, time.time())
        except TerminalError as mistake:
            return decide_stalled(pool, mistake.why, time.time())
        stored.subscriber.drop_unread()
        return decide(pool, replace(snapshot, busy=busy), time.time())

    async def _perform(self, pool: BandwidthPool, action: Action) -> Outcome:
        try:
            await self._actor.perform(pool.metadata, action)
        except (TransientError, TerminalError) as error:
            return Outcome(action, time.time(), describe(error))
        return Outcome(action, time.time())

    async def _let_go(self, stored: CachedObject) -> None:
        if stored.has_finalizer:
            meta = Metadata.model_validate(stored.body["metadata"])
            give_up_at = max(meta.deletion_timestamp or 0, self._began) + LET_GO_SECONDS
            try:
                await asyncio.wait_for(self._undo(meta, stored), LET_GO_SECONDS)
            except (TransientError, TerminalError, TimeoutError) as error:
                if isinstance(error, TransientError) and time.time() < give_up_at:
                    raise
                left = f"It ends without its clean-up: {describe(error)}"
                warn_left_behind(self._events, self.kind, stored, left)
            await self._reporter.set_finalizer(stored, wanted=False)
        stored.subscriber.close()

    async def _undo(self, meta: Metadata, stored: CachedObject) -> None:
        """The annotations go first, which needs no valid spec, and the end hook comes last."""
        body = stored.current()
        if body["status"].get("annotates"):
            while edits := remove_annotations(await self._actor.marked_pods(meta)):
                await self._actor.perform(meta, edits)
        if "onEnd" not in body["spec"]:
            return
        try:
            pool = BandwidthPool.model_validate(body)
        except ValidationError as error:
            raise TerminalError("InvalidSpec", invalid_spec(error).message) from None
        snapshot = await self._observer.observe(pool, stored.subscriber, time.time())
        if call := announce_end(pool, snapshot):
            await self._actor.perform(meta, call)
