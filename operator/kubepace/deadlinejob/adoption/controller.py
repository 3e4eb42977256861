"""MERGED: Watches labelled Jobs and pods, and reconciles them, for as long as this replica leads.

The controller of labelled Jobs and pods: observe, decide, act, report.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial

from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError
from kubepace.common.metrics import RECONCILES
from kubepace.deadlinejob.adoption.cluster import AdoptionScope, namespace_in
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of
from kubepace.deadlinejob.adoption.policy.decide import (
    Notice,
    Result,
    decide,
    needs_cron_job,
    refused,
)
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, Snapshot
from kubepace.kube.client import ApiError, KubeClient, retry_after_of
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.manager import log_failure
from kubepace.reconcile.queue import WorkQueue

# No watch tells when a right is granted, a quota freed or the ceiling raised.
REFUSED_RETRY_SECONDS = 60.0


class _Reconciler:
    def __init__(self, settings: Settings, events: EventRecorder, own_lease: str) -> None:
        self._settings, self._events, self._own_lease = settings, events, own_lease
        self._told: dict[str, set[str]] = {}

    async def reconcile(self, scope: AdoptionScope, key: str) -> float | None:
        seen = await scope.observe(key)
        # Instances with other settings would undo each other's edits without end.
        if seen.adopter and seen.adopter.served_by not in (None, self._own_lease):
            self._told.pop(key, None)
            return None
        try:
            verdict = decide(await _with_cron_job(scope, seen), self._settings, time.time())
            self._report(key, verdict.notices)
            await _act(scope, seen, verdict)
        except ApiError as error:
            if not error.is_refusal or seen.candidate is None:
                raise
            self._report(key, [refused(seen.candidate.ref, str(error), seen.adopter)])
            return REFUSED_RETRY_SECONDS
        if seen.candidate is None:
            self._told.pop(key, None)
        return verdict.requeue_after

    def forget(self) -> None:
        self._told.clear()

    def _report(self, key: str, notices: Iterable[Notice]) -> None:
        for notice in notices:
            told, about = self._told.setdefault(key, set()), notice.about
            if notice.occasion not in told:
                told.add(notice.occasion)
                version = "batch/v1" if about.kind == JOB else "v1"
                subject = {"apiVersion": version, "kind": about.kind, "uid": about.uid}
                subject |= {"namespace": about.namespace, "name": about.name}
                self._events.post_once(subject, notice.why, notice.occasion, warning=notice.warning)


async def _with_cron_job(scope: AdoptionScope, seen: Snapshot) -> Snapshot:
    candidate = seen.candidate
    if candidate and needs_cron_job(candidate, seen.adopter) and (owner := cron_job_of(candidate)):
        return replace(seen, cron_job=await scope.cron_job(owner))
    return seen


async def _act(scope: AdoptionScope, seen: Snapshot, verdict: Result) -> None:
    if verdict.write and seen.adopter:
        await scope.update(seen.adopter, verdict.write)
    elif verdict.write:
        await scope.create(verdict.write)
    elif verdict.delete and seen.adopter:
        await scope.delete(seen.adopter)


logger = logging.getLogger(__name__)

# Few, so that a burst of new pods does not crowd out the calls for jobs that are running.
WORKERS = 4

UntilLeading = Callable[[], Awaitable[None]]


def _new_queue() -> WorkQueue[tuple[str, str]]:
    return WorkQueue(lambda entry: namespace_in(entry[1]), WORKERS)


class AdoptionController:
    def __init__(
        self, kube: KubeClient, events: EventRecorder, settings: Settings, own_lease: str
    ) -> None:
        self._kube, self._events, self._settings = kube, events, settings
        self._controller = _Reconciler(settings, events, own_lease)
        self._scopes: dict[str, AdoptionScope] = {}
        self._queue = _new_queue()
        self._deposed = asyncio.Event()

    def stand_down(self) -> None:
        self._deposed.set()

    async def run(self, until_leading: UntilLeading) -> None:
        while self._settings.adoption.enabled:
            await until_leading()
            self._deposed.clear()
            self._queue = _new_queue()
            self._scopes = {each: self._open(each) for each in self._settings.namespaces or [""]}
            try:
                await self._serve(until_leading)
            finally:
                for scope in self._scopes.values():
                    scope.close()
                self._controller.forget()

    def _open(self, namespace: str) -> AdoptionScope:
        wake = partial(self._wake, namespace)
        return AdoptionScope(
            self._kube, self._events, namespace or None, self._settings.selector, wake
        )

    def _wake(self, namespace: str, key: str) -> None:
        self._queue.wake((namespace, key))

    async def _serve(self, until_leading: UntilLeading) -> None:
        chores = [each.warn_of_missing_rights() for each in self._scopes.values()]
        async with asyncio.TaskGroup() as group:
            workers = (self._work(until_leading) for _ in range(WORKERS))
            tasks = [group.create_task(each) for each in (*chores, *workers)]
            await self._deposed.wait()
            for task in tasks:
                task.cancel()

    async def _work(self, until_leading: UntilLeading) -> None:
        while True:
            await until_leading()
            namespace, key = entry = await self._queue.take()
            began, result = time.monotonic(), "error"
            try:
                again_in = await self._controller.reconcile(self._scopes[namespace], key)
            except TerminalError as mistake:
                logger.debug("%s waits for a right: %s", key, mistake)
                self._queue.done(entry, REFUSED_RETRY_SECONDS)
            except Exception as error:
                log_failure(key, error)
                self._queue.failed(entry, retry_after_of(error))
            else:
                self._queue.done(entry, again_in)
                result = "ok"
            RECONCILES.labels("Adoption", result).observe(time.monotonic() - began)
