"""A work queue that holds each key once, and never hands one key to two workers.

Namespaces take turns, and none gets all the workers, so a crowded or slow one delays only itself.
"""

import asyncio
import math
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from kubepace.common.backoff import Backoff

K = TypeVar("K", bound=Hashable)

BACKOFF = Backoff(first=0.2, longest=15.0)
# Requeues that were planned together drift apart, and are never later than planned.
JITTER = 0.1
JITTER_ABOVE = 10.0
# A requeue that is further away than this is routine, even that of an urgent key.
URGENT_WITHIN = 5.0
# The part of the workers that one namespace must leave to the others.
SPARE_WORKERS = 0.25


def _age(since: Mapping[K, float]) -> float:
    """Returns the age of the first entry, which is the oldest."""
    now = time.monotonic()
    return now - next(iter(since.values()), now)


class WorkQueue(Generic[K]):
    """A rate-limited work queue, like client-go's, that is fair between namespaces."""

    def __init__(self, namespace_of: Callable[[K], str] = lambda _: "", workers: int = 0) -> None:
        self._namespace_of = namespace_of
        self._share = max(workers - math.ceil(workers * SPARE_WORKERS), 1) if workers else math.inf
        self._by_namespace: dict[str, tuple[deque[K], deque[K]]] = {}
        """The urgent and the routine keys of each namespace. The first namespace is next."""
        self._busy_in: Counter[str] = Counter()
        self._wanted: dict[K, bool] = {}
        """The keys that need a reconcile, and whether urgently."""
        self._waiting_since: dict[K, float] = {}
        self._busy: dict[K, float] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._available = asyncio.Semaphore(0)
        self._turn = asyncio.Lock()
        self._closed = False
        self._drained = asyncio.Event()

    def __len__(self) -> int:
        return len(self._wanted)

    def longest_wait(self) -> float:
        return _age(self._waiting_since)

    def longest_running(self) -> float:
        return _age(self._busy)

    def add(self, key: K, *, urgent: bool = False) -> None:
        """Queues a key. Urgent keys, as of new or edited resources, go first in their namespace."""
        was_urgent = self._wanted.get(key)
        if was_urgent or (was_urgent is not None and not urgent):
            return
        self._wanted[key] = urgent
        self._waiting_since.setdefault(key, time.monotonic())
        if key not in self._busy:
            self._enqueue(key)

    def wake(self, key: K, *, urgent: bool = False) -> None:
        """Queues a key, unless it is backing off after a failure."""
        if key not in self._failures or key in self._busy:
            self.add(key, urgent=urgent)

    async def take(self) -> K:
        # Most reconciles never wait, so a long queue would keep the webhook and the watches from
        # the event loop. The workers therefore start one at a time, with the loop's I/O between.
        async with self._turn:
            await asyncio.sleep(0)
            return await self._take()

    async def _take(self) -> K:
        while True:
            await self._available.acquire()
            if not self._closed and (key := self._next()) is not None:
                del self._wanted[key], self._waiting_since[key]
                self._busy[key] = time.monotonic()
                if timer := self._timers.pop(key, None):
                    timer.cancel()
                return key

    def _next(self) -> K | None:
        while True:
            eligible = (each for each in self._by_namespace if self._busy_in[each] < self._share)
            if (namespace := next(eligible, None)) is None:
                return None
            urgent, routine = keys = self._by_namespace.pop(namespace)
            key = (urgent or routine).popleft()
            if urgent or routine:
                self._by_namespace[namespace] = keys
            # A key that became urgent has left its old place behind.
            if key in self._wanted and key not in self._busy:
                self._busy_in[namespace] += 1
                return key

    def done(self, key: K, requeue_after: float | None, *, urgent: bool = False) -> None:
        self._failures.pop(key, None)
        if requeue_after == 0:
            self.add(key, urgent=True)
        elif requeue_after is not None:
            jitter = random.uniform(0, JITTER) if requeue_after > JITTER_ABOVE else 0.0
            self._add_after(key, requeue_after * (1 - jitter), urgent=urgent)
        self._release(key)

    def failed(self, key: K, at_least: float = 0.0, *, urgent: bool = False) -> None:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        self._add_after(key, max(BACKOFF.jittered(failures), at_least), urgent=urgent)
        if self._wanted.get(key) is False:
            del self._wanted[key], self._waiting_since[key]
        self._release(key)

    def forget(self, key: K) -> None:
        """Drops a deleted resource, whose timer may be hours away, and which no standby takes."""
        self._failures.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if self._wanted.pop(key, None) is None:
            return
        del self._waiting_since[key]
        namespace = self._namespace_of(key)
        for keys in (both := self._by_namespace.get(namespace, ())):
            with suppress(ValueError):
                keys.remove(key)
        if not any(both):
            self._by_namespace.pop(namespace, None)

    async def close(self) -> None:
        """Hands out no more keys, and waits for those that are out."""
        self._closed = True
        if self._busy:
            await self._drained.wait()

    def _release(self, key: K) -> None:
        del self._busy[key]
        self._busy_in[namespace := self._namespace_of(key)] -= 1
        if not self._busy_in[namespace]:
            del self._busy_in[namespace]
        if namespace in self._by_namespace:
            self._available.release()
        if self._closed and not self._busy:
            self._drained.set()
        if key in self._wanted:
            self._enqueue(key)

    def _enqueue(self, key: K) -> None:
        urgent, routine = self._by_namespace.setdefault(self._namespace_of(key), (deque(), deque()))
        (urgent if self._wanted[key] else routine).append(key)
        self._available.release()

    def _add_after(self, key: K, delay: float, *, urgent: bool) -> None:
        add: Callable[[K], None] = self.add
        if urgent and delay <= URGENT_WITHIN:
            add = partial(self.add, urgent=True)
        self._timers[key] = asyncio.get_running_loop().call_later(delay, add, key)
