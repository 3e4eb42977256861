"""The LoadScaler controller, which connects a scaler's target to the pure policy."""

import time
from collections.abc import Callable

from kubepace.api.base import Json
from kubepace.api.loadscaler import LOAD_SCALER, LoadScaler, LoadScalerSpec
from kubepace.common.errors import (
    NotSentError,
    TerminalError,
    TransientError,
    UnobservedError,
    describe,
)
from kubepace.loadscaler.conflicts import ScalerConflicts
from kubepace.loadscaler.metrics import collect_metrics, count_written
from kubepace.loadscaler.policy.decide import (
    Outcome,
    Result,
    decide,
    decide_stalled,
    decide_unobserved,
    record_outcome,
)
from kubepace.loadscaler.policy.snapshot import Rescale, Snapshot
from kubepace.loadscaler.targets import ScaledTarget
from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.status_writer import ControllerContext

_FIGURES = {"cpuPercent", "memoryPercent", "measuredReplicas", "blindSince", "memory", "conditions"}


class LoadScalerController(Controller[LoadScaler, Result]):
    """The controller of LoadScalers, whatever their target."""

    kind, model = LOAD_SCALER, LoadScaler
    collect_metrics = staticmethod(collect_metrics)
    on_status_written = staticmethod(count_written)

    def __init__(
        self,
        context: ControllerContext,
        target_for: Callable[[LoadScalerSpec], ScaledTarget],
        conflicts: ScalerConflicts,
    ) -> None:
        super().__init__(context)
        self._target_for, self._conflicts = target_for, conflicts
        self._tasks: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()

    def significant_fields(self, status: Json) -> object:
        return {key: value for key, value in status.items() if key not in _FIGURES}

    async def observe_and_decide(self, scaler: LoadScaler, cached: CachedObject) -> Result:
        tasks, subscriber = self._tasks.of(cached), cached.subscriber
        for outcome in tasks.collect():
            record_outcome(scaler.status, outcome)
            cached.pending_status = scaler.status.to_json()
        # A scaler is requeued every few seconds, and not for each sample.
        subscriber.is_resting = True
        try:
            older = await self._conflicts.older_than(scaler, subscriber)
            view = await self._target_for(scaler.spec).observe(scaler, subscriber, time.time())
        except TerminalError as error:
            subscriber.drop_unread()
            return decide_stalled(scaler, error.why, time.time())
        except UnobservedError as error:
            subscriber.keep_all()
            return decide_unobserved(scaler, error.cause, time.time())
        subscriber.drop_unread()
        return decide(scaler, Snapshot(view, older, bool(tasks.running)), time.time())

    async def act(self, scaler: LoadScaler, result: Result, cached: CachedObject) -> float | None:
        # The new count is stored first, so that a successor does not take it for somebody else's.
        await self.write_status(cached, result.status, acting=result.action is not None)
        if result.action:
            self._tasks.of(cached).start("scale", self._perform(scaler, result.action))
        return result.requeue_after

    async def _perform(self, scaler: LoadScaler, change: Rescale) -> Outcome:
        try:
            await self._target_for(scaler.spec).rescale(scaler, change)
        except (NotSentError, TerminalError) as error:
            return Outcome(time.time(), describe(error))
        except TransientError as error:
            return Outcome(time.time(), describe(error), is_in_doubt=True)
        return Outcome(time.time())
