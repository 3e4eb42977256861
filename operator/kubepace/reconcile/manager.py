"""The manager, which caches our own resources and runs the workers that reconcile them.

kopf only delivers watch events, into this cache and one work queue. Its timers, daemons and change
handlers are not used, since they add finalizers and annotations and cost far more for each object.
Every replica keeps the cache, but only the leader reconciles.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from kubepace.api.base import API_VERSION, Json
from kubepace.api.resource import Reason, condition_of
from kubepace.api.settings import Settings
from kubepace.api.units import QuantityError
from kubepace.common.errors import TransientError
from kubepace.common.metrics import RECONCILES, UNREADABLE
from kubepace.kube.client import SHORTEST_WATCH, ApiError, KubeClient, Resource, retry_after_of
from kubepace.kube.informer import UNREADABLE_REASON, cause_of
from kubepace.kube.objects import NOT_READ
from kubepace.reconcile.cached_object import CachedObject, GoneError
from kubepace.reconcile.controller import INVALID_SPEC, Reconciler
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.queue import WorkQueue

logger = logging.getLogger(__name__)

PRUNE_SECONDS = 120.0
# A write to a resource that is beyond the limits can cost the API server many seconds.
OVERSIZED_RETRY_SECONDS = 300.0

UntilLeading = Callable[[], Awaitable[None]]
"""A function that waits until this replica is the leader."""


class Key(NamedTuple):
    """A resource's key in the queue. It has the UID, since a recreated resource is a new one."""

    plural: str
    namespace: str
    name: str
    uid: str


class Manager:
    """The cache, the work queue and the workers of all kinds."""

    def __init__(
        self, kube: KubeClient, controllers: Sequence[Reconciler], settings: Settings
    ) -> None:
        self._stale_reason, self._stale_until = "", 0.0
        self.controllers = {controller.kind.plural: controller for controller in controllers}
        self._kube, self._namespaces = kube, settings.namespaces
        self.selection = {"labelSelector": settings.selector or ""}
        self._cache: dict[Key, CachedObject] = {}
        self.queue: WorkQueue[Key] = WorkQueue(lambda key: key.namespace, settings.workers)
        self.on_gone: dict[str, Callable[[Json], None]] = {}
        """By plural, a callback for the last state of a deleted or no longer served resource."""
        self.on_evicted: list[Callable[[str, Json], None]] = []
        """Callbacks for the plural and the last state of anything that leaves the cache."""

    def statuses(self, plural: str) -> Iterator[Json]:
        return (body["status"] for body in self.bodies(plural))

    def bodies(self, plural: str) -> list[Json]:
        return [each.current() for key, each in self._cache.items() if key.plural == plural]

    async def has_caught_up(self) -> bool:
        """Says whether the cache has synced. kopf does not tell, so the API server is asked."""
        listed: set[str] = set()
        for plural, namespace in itertools.product(self.controllers, self._namespaces or [""]):
            path = Resource(API_VERSION, plural).path(namespace)
            listed |= await self._kube.uids(path, self.selection)
        return listed <= {key.uid for key in self._cache}

    def on_watch_failed(self, error: TransientError, pause: float) -> None:
        """Marks the cache as stale until the next watch has had the time to fail in its turn."""
        self._stale_reason = f"the operator cannot watch its resources: {error}"
        until = time.monotonic() + pause + 2 * SHORTEST_WATCH
        self._stale_until = max(self._stale_until, until)

    def stale_reason(self) -> str | None:
        return self._stale_reason if time.monotonic() < self._stale_until else None

    def stand_down(self) -> None:
        """Forgets the pending statuses and stops all polls, since another replica leads now."""
        for key, cached in self._cache.items():
            cached.pending_status = None
            cached.subscriber.close()
            self.queue.add(key)

    def on_event(self, plural: str, event_type: str | None, body: Json) -> None:
        meta, key = body["metadata"], _key_of(plural, body)
        if event_type == "DELETED":
            self._evict(key)
        elif key not in self._cache:
            self._cache[key] = CachedObject(body, lambda: self._wake(key))
            observed = body.get("status", {}).get("observedGeneration")
            self.queue.add(key, urgent=observed != meta["generation"])
        elif self._cache[key].update(body):
            self.queue.add(key, urgent=True)
        # Somebody else's finalizer can keep a deleted resource for any length of time.
        is_terminating = "deletionTimestamp" in meta and key in self._cache
        if is_terminating and (on_gone := self.on_gone.get(plural)):
            on_gone(body)

    def on_modified(self, plural: str, body: Json) -> bool:
        """Takes the change of a resource if that is cached already, and says whether it was."""
        is_cached = _key_of(plural, body) in self._cache
        if is_cached:
            self.on_event(plural, "MODIFIED", body)
        return is_cached

    def _wake(self, key: Key) -> None:
        self.queue.wake(key, urgent=self._is_urgent(key))

    def _is_urgent(self, key: Key) -> bool:
        return key in self._cache and self._cache[key].is_urgent

    async def work(self, leadership: Leadership) -> None:
        """Runs one worker for ever."""
        while True:
            await leadership.wait_until_leading()
            key = await self.queue.take()
            if leadership.is_leading():
                await self._reconcile(key)
            else:
                self.queue.done(key, 0)

    async def _reconcile(self, key: Key) -> None:
        cached, controller = self._cache.get(key), self.controllers[key.plural]
        began, result = time.monotonic(), "ok"
        was_unreadable = _is_unreadable(cached)
        try:
            requeue_after = await controller.reconcile(cached) if cached else None
        except GoneError:
            self._evict(key)
            self.queue.done(key, None)
        except Exception as error:
            # Its condition already says so, and a tenant must not be able to fill the log.
            if not was_unreadable or isinstance(error, TransientError):
                log_failure(f"{key.plural} {key.namespace}/{key.name}", error)
            if cached and not isinstance(error, TransientError):
                await self._stall(controller, cached, error)
            pause = max(retry_after_of(error), _least_pause(cached))
            self.queue.failed(key, pause, urgent=self._is_urgent(key))
            result = "error"
        else:
            self.queue.done(key, requeue_after, urgent=self._is_urgent(key))
        if not was_unreadable and _is_unreadable(cached):
            UNREADABLE.labels(key.plural).inc()
        RECONCILES.labels(controller.kind.name, result).observe(time.monotonic() - began)
        if cached and key not in self._cache:
            cached.subscriber.close()
            self.queue.forget(key)

    async def _stall(self, controller: Reconciler, cached: CachedObject, error: Exception) -> None:
        """Reports a failed reconcile, or the resource would go on showing its last good status."""
        message = f"The resource, or an object that it needs, cannot be read: {cause_of(error)}"
        try:
            await controller.status_writer.stall(cached, Reason(UNREADABLE_REASON, message))
        except Exception as failure:
            logger.debug("The failure of %s was not reported: %s", cached.uid, failure)

    async def prune(self) -> None:
        """Evicts deleted resources, since kopf misses a deletion while its watch is down."""
        while True:
            await asyncio.sleep(PRUNE_SECONDS)
            for plural, namespace in itertools.product(self.controllers, self._namespaces or [""]):
                try:
                    await self._prune(plural, namespace)
                except TransientError as error:
                    logger.warning("Cannot list the resources: %s", error)

    async def _prune(self, plural: str, namespace: str) -> None:
        # The keys are taken first, since a list cannot show what is created while it is read.
        known = [k for k in self._cache if k.plural == plural and namespace in ("", k.namespace)]
        path = Resource(API_VERSION, plural).path(namespace)
        listed = await self._kube.uids(path, self.selection)
        for key in known:
            if key.uid not in listed:
                self._evict(key)

    async def finish(self, seconds: float) -> None:
        """Lets the reconciles that are under way end, then stops every watch and poll."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.queue.close(), seconds)
        while self._cache:
            self._cache.popitem()[1].subscriber.close()

    def _evict(self, key: Key) -> None:
        if cached := self._cache.pop(key, None):
            cached.subscriber.close()
            self.queue.forget(key)
            if on_gone := self.on_gone.get(key.plural):
                on_gone(cached.current())
            for on_evicted in self.on_evicted:
                on_evicted(key.plural, cached.current())


def _key_of(plural: str, body: Json) -> Key:
    meta = body["metadata"]
    return Key(plural, meta.get("namespace", ""), meta["name"], meta["uid"])


def _least_pause(cached: CachedObject | None) -> float:
    fields = cached.body["spec"].values() if cached and not cached.is_deleted else ()
    return OVERSIZED_RETRY_SECONDS if any(each in NOT_READ for each in fields) else 0.0


def _is_unreadable(cached: CachedObject | None) -> bool:
    stalled = condition_of(cached.body["status"], "Stalled") if cached else {}
    reason = stalled["reason"] if stalled.get("status") == "True" else None
    return reason in (INVALID_SPEC, UNREADABLE_REASON)


async def run_worker(
    queue: WorkQueue[str],
    until_leading: UntilLeading,
    reconcile: Callable[[str], Awaitable[float | None]],
) -> None:
    """Reconciles the keys of a controller's own queue for ever, as for labelled Jobs and pods."""
    while True:
        key = await queue.take()
        await until_leading()
        try:
            queue.done(key, await reconcile(key))
        except Exception as error:
            log_failure(key, error)
            queue.failed(key, retry_after_of(error))


def log_failure(name: str, error: Exception) -> None:
    """Logs a failed reconcile, with a traceback only if the error was not expected."""
    if isinstance(error, ApiError) and error.code in (404, 409):
        logger.debug("%s: the cached copy was out of date: %s", name, error)
    elif isinstance(error, TransientError | QuantityError):
        logger.warning("%s: trying again: %s", name, error)
    else:
        logger.error("%s: reconcile failed", name, exc_info=error)
