"""The BandwidthPool controller: observe, decide, act, report."""

import asyncio
import time

from pydantic import ValidationError

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.events import Events
from kubepace.adapters.pools.actor import PoolActor
from kubepace.adapters.pools.observer import PoolObserver
from kubepace.api.bandwidthpool import BANDWIDTH_POOL, BandwidthPool
from kubepace.api.base import Json
from kubepace.api.names import FINALIZER
from kubepace.api.resource import Finding
from kubepace.controllers.bandwidthpool_metrics import census, count_written
from kubepace.controllers.controller import invalid_spec
from kubepace.controllers.refreshes import RefreshBudget
from kubepace.controllers.reporter import Reporter
from kubepace.controllers.stored import Stored
from kubepace.policy.bandwidthpool.by_annotations import let_go
from kubepace.policy.bandwidthpool.decide import (
    IDLE_SECONDS,
    decide,
    decide_stalled,
    has_something_to_undo,
)
from kubepace.policy.bandwidthpool.hooks import announce_end
from kubepace.policy.bandwidthpool.results import after_failure, after_success
from kubepace.policy.bandwidthpool.snapshot import Action, Annotate

# A deletion waits this long for its clean-up, counted from when this process first tried.
LET_GO_SECONDS = 120.0
# After an edit of pods that met a conflict, their watch needs a moment to catch up.
AFTER_EDITS_SECONDS = 0.2

_FIGURES = {"load", "saturated", "memory", "blindSince", "cause"}


def essence(status: Json) -> object:
    groups = [
        {key: value for key, value in group.items() if key not in _FIGURES}
        for group in status.get("groups", ())
    ]
    return status | {"groups": groups, "conditions": None}


class BandwidthPoolController:
    kind = BANDWIDTH_POOL
    census = staticmethod(census)

    def __init__(
        self,
        kube: Kube,
        events: Events,
        refreshes: RefreshBudget,
        selector: str,
        observer: PoolObserver,
        actor: PoolActor,
    ) -> None:
        self._events, self._observer, self._actor = events, observer, actor
        self._reporter = Reporter(
            kube, events, refreshes, selector, self.kind, essence, count_written
        )
        self._began = time.time()

    async def reconcile(self, stored: Stored) -> float | None:
        try:
            pool = BandwidthPool.model_validate(stored.current())
        except ValidationError as error:
            await self._reporter.stall(stored, invalid_spec(error))
            return None
        if pool.metadata.deletion_timestamp:
            return await self._let_go(pool, stored)
        # Samples never wake a pool, which looks for itself every few seconds.
        seen, stored.subscriber.is_resting = stored.body, True
        try:
            snapshot = await self._observer.observe(pool, stored.subscriber, time.time())
        except MistakeError as mistake:
            stored.subscriber.drop_unread()
            stalled = decide_stalled(pool, mistake.finding, time.time())
            await self._reporter.report(stored, stalled, time.time())
            return IDLE_SECONDS
        stored.subscriber.drop_unread()
        if stored.body is not seen and stored.differs_from(seen):
            return 0.0
        verdict = decide(pool, snapshot, time.time())
        pool.status = verdict.status
        wanted = has_something_to_undo(pool.spec, pool.status)
        if verdict.actions:
            # Nothing is done from a view that was out of date, or with no way to undo it.
            await self._reporter.write(stored, pool.status.to_json())
            await self._reporter.set_finalizer(stored, wanted=wanted)
            await asyncio.gather(*(self._perform(pool, action) for action in verdict.actions))
        await self._reporter.report(stored, pool.status, time.time())
        await self._reporter.set_finalizer(stored, wanted=wanted)
        if any(isinstance(action, Annotate) for action in verdict.actions):
            return AFTER_EDITS_SECONDS
        return 0.0 if verdict.actions else verdict.wake_in

    async def _perform(self, pool: BandwidthPool, action: Action) -> None:
        try:
            await self._actor.perform(pool, action)
        except (OutsideError, MistakeError) as error:
            after_failure(pool.status, action, str(error), time.time())
        else:
            after_success(pool.status, action, time.time())

    async def _let_go(self, pool: BandwidthPool, stored: Stored) -> float | None:
        if FINALIZER in pool.metadata.finalizers:
            try:
                if not await self._undo(pool, stored):
                    return AFTER_EDITS_SECONDS
            except (OutsideError, MistakeError) as error:
                since = max(pool.metadata.deletion_timestamp or 0, self._began)
                if isinstance(error, OutsideError) and time.time() < since + LET_GO_SECONDS:
                    raise
                left = Finding("LeftBehind", f"The pool ends without its clean-up: {error}")
                self._events.post(self.kind.name, pool.metadata, left, warning=True)
            await self._reporter.set_finalizer(stored, wanted=False)
        stored.subscriber.close()
        return None

    async def _undo(self, pool: BandwidthPool, stored: Stored) -> bool:
        """Says whether it is done. The end hook comes last, when no limit is left."""
        if pool.status.annotates and (edits := let_go(await self._actor.marked_pods(pool))):
            await self._actor.perform(pool, edits)
            return False
        if pool.spec.on_end:
            snapshot = await self._observer.observe(pool, stored.subscriber, time.time())
            if call := announce_end(pool, snapshot):
                await self._actor.perform(pool, call)
        return True
