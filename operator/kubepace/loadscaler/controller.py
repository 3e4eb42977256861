"""The LoadScaler controller: observe, decide, act, report."""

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
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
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
from kubepace.loadscaler.targets.base import ScaledTarget
from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import parse_or_stall
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

_FIGURES = {"cpuPercent", "memoryPercent", "measuredReplicas", "blindSince", "memory", "conditions"}


def significant_fields(status: Json) -> object:
    return {key: value for key, value in status.items() if key not in _FIGURES}


class LoadScalerController:
    kind = LOAD_SCALER
    collect_metrics = staticmethod(collect_metrics)

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        target_for: Callable[[LoadScalerSpec], ScaledTarget],
        rivals: ScalerConflicts,
    ) -> None:
        self._target_for, self._rivals = target_for, rivals
        self._reporter = StatusWriter(
            kube, events, refreshes, selector, self.kind, significant_fields, count_written
        )
        self._errands: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()

    async def reconcile(self, stored: CachedObject) -> float | None:
        if stored.is_deleted:
            stored.subscriber.close()
            return None
        errands = self._errands.of(stored)
        scaler = await parse_or_stall(LoadScaler.model_validate, stored, self._reporter)
        if scaler is None:
            return None
        for outcome in errands.collect():
            record_outcome(scaler.status, outcome)
            stored.pending_status = scaler.status.to_json()
        seen = stored.body
        verdict = await self._observe_and_decide(scaler, stored.subscriber, bool(errands.lanes))
        if stored.differs_from(seen):
            return 0.0
        if verdict.action:
            # The order is stored first, so that a successor knows the new count for ours.
            await self._reporter.write(stored, verdict.status.to_json())
            errands.start("scale", self._perform(scaler, verdict.action))
        else:
            await self._reporter.report(stored, verdict.status, time.time())
        return verdict.requeue_after

    async def _observe_and_decide(
        self, scaler: LoadScaler, subscriber: Subscriber, is_acting: bool
    ) -> Result:
        # Samples never wake a scaler, which looks for itself every few seconds.
        subscriber.is_resting = True
        try:
            older = await self._rivals.older_than(scaler, subscriber)
            view = await self._target_for(scaler.spec).observe(scaler, subscriber, time.time())
        except TerminalError as mistake:
            subscriber.drop_unread()
            return decide_stalled(scaler, mistake.why, time.time())
        except UnobservedError as error:
            subscriber.keep_all()
            return decide_unobserved(scaler, error.cause, time.time())
        subscriber.drop_unread()
        return decide(scaler, Snapshot(view, older, is_acting), time.time())

    async def _perform(self, scaler: LoadScaler, change: Rescale) -> Outcome:
        try:
            await self._target_for(scaler.spec).rescale(scaler, change)
        except (NotSentError, TerminalError) as error:
            return Outcome(time.time(), describe(error))
        except TransientError as error:
            return Outcome(time.time(), describe(error), is_in_doubt=True)
        return Outcome(time.time())
