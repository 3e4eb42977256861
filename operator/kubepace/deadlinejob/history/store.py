"""The I/O that WorkHistories and WorkflowHistories share: short writes, and the sweep's loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from weakref import WeakValueDictionary

from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.kube.client import retry_on_conflict
from kubepace.reconcile.manager import UntilLeading

logger = logging.getLogger(__name__)

# A gated pod, or the status of a job that has ended, waits for the write, so it must be short.
WRITE_SECONDS = 3.0
TRIES = 3
SWEEP_SECONDS = 3600.0

T = TypeVar("T")


class SerialWriter:
    """A writer under which the jobs of one history take turns, so that they do not conflict."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def write(self, key: str, read_and_write: Callable[[], Awaitable[T]]) -> T:
        lock = self._locks.setdefault(key, asyncio.Lock())
        try:
            async with asyncio.timeout(WRITE_SECONDS), lock:
                return await retry_on_conflict(read_and_write, TRIES)
        except TimeoutError:
            raise TransientError("the API server did not answer in time") from None


async def keep_sweeping(
    kinds: str,
    sweep: Callable[[str | None], Awaitable[None]],
    settings: Settings,
    until_leading: UntilLeading,
) -> None:
    """Sweep each served namespace, or None for all of them, while this replica leads."""
    scopes: Sequence[str | None] = settings.namespaces or [None]
    while True:
        await until_leading()
        for scope in scopes:
            try:
                await sweep(scope)
            except TransientError as error:
                # Those who use no history need neither its CRD nor the rights to it.
                logger.debug("Cannot sweep %s: %s", kinds, error)
            except Exception:
                logger.exception("Sweeping %s failed", kinds)
        await asyncio.sleep(min(SWEEP_SECONDS, settings.history.expire_after / 4))
