"""The controller of labelled Jobs and pods, whose watches and queue run only on the leader."""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial

from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError
from kubepace.common.metrics import RECONCILES
from kubepace.deadlinejob.adoption.cluster import AdoptionScope, namespace_in
from kubepace.deadlinejob.adoption.policy.decide import Notice, decide, needs_cron_job, refused
from kubepace.deadlinejob.adoption.policy.snapshot import JOB
from kubepace.kube.client import ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.manager import UntilLeading, run_worker
from kubepace.reconcile.queue import WorkQueue

logger = logging.getLogger(__name__)

# There are few, so that a burst of new pods does not crowd out the calls for running jobs.
WORKERS = 4
# No watch tells when a right is granted, a quota freed or the ceiling raised.
REFUSED_RETRY_SECONDS = 60.0


class AdoptionController:
    """The controller that creates, updates and deletes the DeadlineJobs of labelled objects."""

    def __init__(
        self, kube: KubeClient, events: EventRecorder, settings: Settings, own_lease: str
    ) -> None:
        self._kube, self._events = kube, events
        self._settings, self._own_lease = settings, own_lease
        self._posted: dict[str, set[str]] = {}
        """For each key, the occasions that have had their Event."""
        self._lost_lease = asyncio.Event()

    def stand_down(self) -> None:
        self._lost_lease.set()

    async def run(self, until_leading: UntilLeading) -> None:
        while self._settings.adoption.enabled:
            await until_leading()
            self._lost_lease.clear()
            await self._serve(until_leading)

    async def _serve(self, until_leading: UntilLeading) -> None:
        queue, selector = WorkQueue(namespace_in, WORKERS), self._settings.selector
        scopes = {
            each: AdoptionScope(self._kube, self._events, each or None, selector, queue.wake)
            for each in self._settings.namespaces or [""]
        }
        reconcile = partial(self._timed_reconcile, scopes)
        try:
            async with asyncio.TaskGroup() as group:
                checks = (scope.warn_of_missing_rights() for scope in scopes.values())
                workers = (run_worker(queue, until_leading, reconcile) for _ in range(WORKERS))
                tasks = [group.create_task(each) for each in (*checks, *workers)]
                await self._lost_lease.wait()
                for task in tasks:
                    task.cancel()
        finally:
            for scope in scopes.values():
                scope.close()
            self._posted.clear()

    async def _timed_reconcile(self, scopes: dict[str, AdoptionScope], key: str) -> float | None:
        began, outcome = time.monotonic(), "error"
        try:
            requeue_after = await self._reconcile(scopes.get("") or scopes[namespace_in(key)], key)
            outcome = "ok"
        except TerminalError as error:
            logger.debug("%s waits for a right: %s", key, error)
            requeue_after = REFUSED_RETRY_SECONDS
        finally:
            RECONCILES.labels("Adoption", outcome).observe(time.monotonic() - began)
        return requeue_after

    async def _reconcile(self, scope: AdoptionScope, key: str) -> float | None:
        snapshot = await scope.observe(key)
        candidate, adopter = snapshot.candidate, snapshot.adopter
        # Instances with other settings would undo each other's edits without end.
        if adopter and adopter.served_by not in (None, self._own_lease):
            self._posted.pop(key, None)
            return None
        try:
            if candidate and candidate.controller and needs_cron_job(candidate, adopter):
                snapshot = replace(snapshot, cron_job=await scope.cron_job(candidate.controller))
            result = decide(snapshot, self._settings, time.time())
            self._post(key, result.notices)
            if result.write and adopter:
                await scope.update(adopter, result.write)
            elif result.write:
                await scope.create(result.write)
            elif result.delete and adopter:
                await scope.delete(adopter)
        except ApiError as error:
            if not error.is_refusal or candidate is None:
                raise
            self._post(key, [refused(candidate.ref, str(error), adopter)])
            return REFUSED_RETRY_SECONDS
        if candidate is None:
            self._posted.pop(key, None)
        return result.requeue_after

    def _post(self, key: str, notices: Iterable[Notice]) -> None:
        for notice in notices:
            posted, about = self._posted.setdefault(key, set()), notice.about
            if notice.occasion not in posted:
                posted.add(notice.occasion)
                version = "batch/v1" if about.kind == JOB else "v1"
                subject = {"apiVersion": version, **asdict(about)}
                self._events.post_once(subject, notice.why, notice.occasion, warning=notice.warning)
