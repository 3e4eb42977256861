"""The BandwidthPool controller, which connects the observer and the actuator to the pure policy.

For the node agents, the stored status is the order. Annotations, commands and hooks run as
background tasks, so that a slow one holds up no decision.
"""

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
from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller, invalid_spec
from kubepace.reconcile.status_writer import ControllerContext

# A deletion waits this long for its clean-up, counted from the start of this process at the latest.
FINALIZE_SECONDS = 120.0

_FIGURES = {"load", "saturated", "memory", "blindSince", "cause"}


class BandwidthPoolController(Controller[BandwidthPool, Result]):
    """The controller of BandwidthPools."""

    kind, model = BANDWIDTH_POOL, BandwidthPool
    collect_metrics = staticmethod(collect_metrics)
    on_status_written = staticmethod(count_written)

    def __init__(
        self, context: ControllerContext, observer: PoolObserver, actuator: PoolActuator
    ) -> None:
        super().__init__(context)
        self._observer, self._actuator = observer, actuator
        self._tasks: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()
        self._started_at = time.time()

    def significant_fields(self, status: Json) -> object:
        groups = [
            {key: value for key, value in group.items() if key not in _FIGURES}
            for group in status.get("groups", ())
        ]
        return status | {"groups": groups, "conditions": None}

    async def observe_and_decide(self, pool: BandwidthPool, cached: CachedObject) -> Result:
        tasks = self._tasks.of(cached)
        for outcome in tasks.collect():
            record_outcome(pool.status, outcome)
            cached.pending_status = pool.status.to_json()
        # A pool may span hundreds of nodes, so it is requeued by time and not for each sample.
        cached.subscriber.is_resting = True
        try:
            snapshot = await self._observer.observe(pool, cached.subscriber, time.time())
        except TerminalError as error:
            return decide_stalled(pool, error.why, time.time())
        cached.subscriber.drop_unread()
        return decide(pool, replace(snapshot, busy=tasks.running), time.time())

    async def act(self, pool: BandwidthPool, result: Result, cached: CachedObject) -> float | None:
        await self.write_status(cached, result.status, acting=bool(result.actions))
        wanted = has_something_to_undo(pool.spec, result.status)
        await self.status_writer.set_finalizer(cached, wanted=wanted)
        for action in result.actions:
            self._tasks.of(cached).start(task_key(action), self._perform(pool, action))
        return result.requeue_after

    async def finalize(self, cached: CachedObject) -> None:
        tasks = self._tasks.of(cached)
        tasks.collect()
        if tasks.running:
            return
        if cached.has_finalizer:
            meta = Metadata.model_validate(cached.body["metadata"])
            give_up_at = max(meta.deletion_timestamp or 0, self._started_at) + FINALIZE_SECONDS
            try:
                await asyncio.wait_for(self._undo(meta, cached), FINALIZE_SECONDS)
            except (TransientError, TerminalError, TimeoutError) as error:
                if isinstance(error, TransientError) and time.time() < give_up_at:
                    raise
                self.warn_left_behind(cached, f"It ends without its clean-up: {describe(error)}")
            await self.status_writer.set_finalizer(cached, wanted=False)
        await super().finalize(cached)

    async def _perform(self, pool: BandwidthPool, action: Action) -> Outcome:
        try:
            await self._actuator.perform(pool.metadata, action)
        except (TransientError, TerminalError) as error:
            return Outcome(action, time.time(), describe(error))
        return Outcome(action, time.time())

    async def _undo(self, meta: Metadata, cached: CachedObject) -> None:
        """Removes the pods' annotations, which needs no valid spec, and then calls `onEnd`."""
        body = cached.current()
        if body["status"].get("annotates"):
            while edits := remove_annotations(await self._actuator.marked_pods(meta)):
                await self._actuator.perform(meta, edits)
        if "onEnd" not in body["spec"]:
            return
        try:
            pool = self.parse(body)
        except ValidationError as error:
            raise TerminalError("InvalidSpec", invalid_spec(error).message) from None
        snapshot = await self._observer.observe(pool, cached.subscriber, time.time())
        if call := announce_end(pool, snapshot):
            await self._actuator.perform(meta, call)
