"""Watches labelled Jobs and pods, and reconciles them, for as long as this replica leads."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from kubepace.adapters.adoption.cluster import AdoptionScope, namespace_in
from kubepace.adapters.errors import MistakeError
from kubepace.adapters.kube.client import Kube, asked_wait
from kubepace.adapters.kube.events import Events
from kubepace.adapters.metrics import RECONCILES
from kubepace.api.settings import Settings
from kubepace.controllers.adoption import REFUSED_RETRY_SECONDS, AdoptionController
from kubepace.runtime.loop import log_failure
from kubepace.runtime.queue import WorkQueue

logger = logging.getLogger(__name__)

# Few, so that a burst of new pods does not crowd out the calls for jobs that are running.
WORKERS = 4

UntilLeading = Callable[[], Awaitable[None]]


def _new_queue() -> WorkQueue[tuple[str, str]]:
    return WorkQueue(lambda entry: namespace_in(entry[1]), WORKERS)


class AdoptionLoop:
    def __init__(self, kube: Kube, events: Events, settings: Settings, own_lease: str) -> None:
        self._kube, self._events, self._settings = kube, events, settings
        self._controller = AdoptionController(settings, events, own_lease)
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
            except MistakeError as mistake:
                logger.debug("%s waits for a right: %s", key, mistake)
                self._queue.done(entry, REFUSED_RETRY_SECONDS)
            except Exception as error:
                log_failure(key, error)
                self._queue.failed(entry, asked_wait(error))
            else:
                self._queue.done(entry, again_in)
                result = "ok"
            RECONCILES.labels("Adoption", result).observe(time.monotonic() - began)
