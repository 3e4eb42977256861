"""The guards that DeadlineJobs and LoadScalers share for a target that is polled, not watched."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from kubepace.clients.connections import Server
from kubepace.common.errors import NotSentError, UnobservedError
from kubepace.common.subscriptions import Feed

T = TypeVar("T")

ACTIONS_AT_ONCE = 4
# A single failed poll is not worth a warning.
OUTAGE_SECONDS = 20.0


class ConcurrencyLimit:
    """A limit on the actions that wait for one server, so that it cannot take all the workers."""

    def __init__(self) -> None:
        self._acting: Counter[str] = Counter()

    @asynccontextmanager
    async def take(self, server: Server) -> AsyncIterator[None]:
        if self._acting[server.name] >= ACTIONS_AT_ONCE:
            raise NotSentError(f"connection {server.name} is busy")
        self._acting[server.name] += 1
        try:
            yield
        finally:
            self._acting[server.name] -= 1


def current_view(feed: Feed[T], now: float, *, newer_than: float = 0.0) -> tuple[T, float]:
    """Return the last poll's answer and its time. A failed poll says nothing, so that raises."""
    if feed.failing_since is not None:
        raise UnobservedError(feed.error if now - feed.failing_since > OUTAGE_SECONDS else None)
    if feed.value is None or feed.read_at is None:
        raise UnobservedError
    if feed.read_at < newer_than:
        feed.poll_soon()
        raise UnobservedError
    return feed.value, feed.read_at
