"""The controller of opted-in workloads, whose watches and queue run only on the leader."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial

from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError
from kubepace.common.metrics import RECONCILES
from kubepace.deadlinejob.adoption.cluster import AdoptionScope, RefusedError, namespace_in
from kubepace.deadlinejob.adoption.namespaces import NamespaceObserver
from kubepace.deadlinejob.adoption.policy import notices
from kubepace.deadlinejob.adoption.policy.decide import Match, beyond_history_limit, decide
from kubepace.deadlinejob.adoption.policy.snapshot import POD, Adopter
from kubepace.deadlinejob.adoption.policy_status import STATUS_SECONDS, write_statuses
from kubepace.kube.client import ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import Informers
from kubepace.reconcile.manager import UntilLeading, run_worker
from kubepace.reconcile.queue import WorkQueue

logger = logging.getLogger(__name__)

# There are few, so that a burst of new pods does not crowd out the calls for running jobs.
WORKERS = 4
# No watch tells when a right is granted, a quota freed or the ceiling raised.
REFUSED_RETRY_SECONDS = 60.0
# No watch tells when a cache has caught up either, so the namespaces are compared this often.
REVIEW_SECONDS = 1.0
# A status waits this long for the queue to empty, so that it does not show half of a change.
SETTLE_SECONDS = 20.0


class AdoptionController:
    """The controller that creates, updates and deletes the DeadlineJobs of opted-in workloads."""

    def __init__(
        self,
        kube: KubeClient,
        informers: Informers,
        events: EventRecorder,
        settings: Settings,
        own_lease: str,
    ) -> None:
        self._kube, self._events = kube, events
        self._settings, self._own_lease = settings, own_lease
        self._namespaces = NamespaceObserver(informers, settings)
        self._posted: dict[str, set[str]] = {}
        """For each key, the occasions that have had their Event."""
        self._matches: dict[str, Match] = {}
        self._history: dict[str, Adopter] = {}
        """The DeadlineJobs that have ended well, and whose workload is gone."""
        self._lost_lease = asyncio.Event()

    def stand_down(self) -> None:
        self._lost_lease.set()

    async def run(self, until_leading: UntilLeading) -> None:
        while self._settings.adoption.enabled:
            await until_leading()
            self._lost_lease.clear()
            with ExitStack() as cleanup:
                cleanup.callback(self._namespaces.close)
                for remembered in (self._posted, self._matches, self._history):
                    cleanup.callback(remembered.clear)
                await self._serve(until_leading, cleanup)

    async def _serve(self, until_leading: UntilLeading, cleanup: ExitStack) -> None:
        queue, selector = WorkQueue(namespace_in, WORKERS), self._settings.selector
        self._namespaces.start()
        scopes = {
            each: AdoptionScope(
                self._kube, self._events, self._namespaces, each or None, selector, queue.wake
            )
            for each in self._settings.namespaces or [""]
        }
        for scope in scopes.values():
            cleanup.callback(scope.close)
        await self._namespaces.wait_for_lists()
        reconcile = partial(self._timed_reconcile, scopes)
        async with asyncio.TaskGroup() as group:
            checks = (scope.warn_of_missing_rights() for scope in scopes.values())
            workers = (run_worker(queue, until_leading, reconcile) for _ in range(WORKERS))
            review = self._review(scopes.values(), queue, until_leading)
            tasks = [group.create_task(each) for each in (*checks, *workers, review)]
            await self._lost_lease.wait()
            for task in tasks:
                task.cancel()

    async def _review(
        self, scopes: Collection[AdoptionScope], queue: WorkQueue[str], until_leading: UntilLeading
    ) -> None:
        """Pass each change of a policy on to its workloads, and their counts back to its status."""
        due = time.monotonic()
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            await until_leading()
            for scope in scopes:
                scope.wake_outdated()
            is_busy = len(queue) or any(scope.is_starting() for scope in scopes)
            if time.monotonic() < due + (SETTLE_SECONDS if is_busy else 0.0):
                continue
            troubles = self._namespaces.trouble(), *(scope.stale_reason() for scope in scopes)
            trouble, matches = next(filter(None, troubles), None), list(self._matches.values())
            await write_statuses(
                self._kube, self._events, self._namespaces, matches, trouble, self._settings
            )
            due = time.monotonic() + STATUS_SECONDS

    async def _timed_reconcile(self, scopes: dict[str, AdoptionScope], key: str) -> float | None:
        began, outcome = time.monotonic(), "error"
        try:
            requeue_after = await self._reconcile(scopes.get("") or scopes[namespace_in(key)], key)
            outcome = "ok"
        except RefusedError as error:
            self._report(key, error)
            requeue_after, outcome = REFUSED_RETRY_SECONDS, "ok"
        except TerminalError as error:
            logger.debug("%s waits for a right: %s", key, error)
            requeue_after = REFUSED_RETRY_SECONDS
        finally:
            RECONCILES.labels("Adoption", outcome).observe(time.monotonic() - began)
        return requeue_after

    async def _reconcile(self, scope: AdoptionScope, key: str) -> float | None:
        snapshot = await scope.observe(key)
        candidate, adopter = snapshot.candidate, snapshot.adopter
        self._matches.pop(key, None)
        self._history.pop(key, None)
        # Instances with other settings would undo each other's edits without end.
        if adopter and adopter.served_by not in (None, self._own_lease):
            self._posted.pop(key, None)
            return None
        result = decide(snapshot, self._settings, time.time())
        if result.match:
            self._matches[key] = result.match
        self._post(key, result.notices)
        try:
            if result.write and adopter:
                await scope.update(adopter, result.write)
            elif result.write:
                await scope.create(result.write)
            elif result.delete and adopter:
                await scope.delete(adopter)
        except ApiError as error:
            if not error.is_refusal or candidate is None:
                raise
            raise RefusedError(candidate, adopter, str(error)) from error
        if candidate is None:
            self._posted.pop(key, None)
            if adopter and adopter.has_ended_well:
                self._history[key] = adopter
                await self._limit_history(scope)
        return result.requeue_after

    async def _limit_history(self, scope: AdoptionScope) -> None:
        keys = beyond_history_limit(self._history, self._settings)
        # They are taken out first, so that no other worker deletes them too.
        for adopter in [self._history.pop(key) for key in keys]:
            await scope.delete(adopter)

    def _report(self, key: str, error: RefusedError) -> None:
        why = notices.refusal_in(str(error))
        notice = notices.not_paced(error.candidate.ref, why, error.adopter)
        self._post(key, notices.with_repeats([notice], error.candidate))
        if key in self._matches:
            self._matches[key] = replace(self._matches[key], skip=why)

    def _post(self, key: str, told: Iterable[notices.Notice]) -> None:
        for notice in told:
            posted, about = self._posted.setdefault(key, set()), notice.about
            if notice.occasion not in posted:
                posted.add(notice.occasion)
                version = "v1" if about.kind == POD else "batch/v1"
                subject = {"apiVersion": version, **asdict(about)}
                self._events.post_once(subject, notice.why, notice.occasion, warning=notice.warning)
