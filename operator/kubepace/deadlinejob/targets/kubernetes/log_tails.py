"""Fetches the tails of pods' logs, and reads them in a thread that the namespaces share."""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from kubepace.api.base import Json
from kubepace.api.units import format_time
from kubepace.common.errors import TransientError
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.kube.client import PODS, KubeClient

LOG_LINES = 500
LOG_BYTES = 512 * 1024
# These bound the tails in memory, and leave connections to the API server for other calls.
TAILS_PER_NAMESPACE = 32
# Fewer, so that a dead node cannot take all those of a namespace.
TAILS_PER_NODE = 8
# Shares of one core. A Python thread that never rests would slow the event loop too.
NAMESPACE_SHARE = 0.2
TOTAL_SHARE = 0.5
SHORTEST_REST = 0.05


class _Share:
    """A share of the reader's time, which its users take in turn."""

    def __init__(self, share: float) -> None:
        self._share, self._free_at, self._turn = share, 0.0, asyncio.Lock()

    async def __aenter__(self) -> None:
        await self._turn.acquire()
        try:
            if (rest := self._free_at - time.monotonic()) > SHORTEST_REST:
                await asyncio.sleep(rest)
        except asyncio.CancelledError:
            self._turn.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._turn.release()

    def charge(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() - seconds) + seconds / self._share

    @property
    def is_unused(self) -> bool:
        return not self._turn.locked() and self._free_at < time.monotonic()


class LogTails:
    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._thread = ThreadPoolExecutor(1, "log-reader")
        self._total = _Share(TOTAL_SHARE)
        self._shares: dict[str, _Share] = {}
        self._places: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def read(
        self, pod: Json, container: str, since: float | None, reader: Callable[[bytes], ReaderState]
    ) -> ReaderState:
        """A namespace that logs more than its share can read is only polled less often."""
        namespace, node = pod["metadata"]["namespace"], pod["spec"]["nodeName"]
        async with (
            self._places.setdefault((namespace, node), asyncio.Semaphore(TAILS_PER_NODE)),
            self._places.setdefault(namespace, asyncio.Semaphore(TAILS_PER_NAMESPACE)),
        ):
            tail = await self._fetch(namespace, pod["metadata"]["name"], container, since)
            share = self._share_of(namespace)

            def charged() -> ReaderState:
                began = time.thread_time()
                try:
                    return reader(tail)
                finally:
                    for each in (share, self._total):
                        each.charge(time.thread_time() - began)

            async with share, self._total:
                return await asyncio.get_running_loop().run_in_executor(self._thread, charged)

    def _share_of(self, namespace: str) -> _Share:
        if namespace not in self._shares:
            self._shares = {
                name: each
                for name, each in self._shares.items()
                if name in self._places or not each.is_unused
            }
            self._shares[namespace] = _Share(NAMESPACE_SHARE)
        return self._shares[namespace]

    async def _fetch(self, namespace: str, pod: str, container: str, since: float | None) -> bytes:
        query = {
            "container": container,
            "timestamps": "true",
            "tailLines": str(LOG_LINES),
            "limitBytes": str(LOG_BYTES),
        }
        if since is not None:
            query["sinceTime"] = format_time(since)
        try:
            return await self._kube.read(PODS.path(namespace, pod, "log"), query)
        except TransientError as error:
            raise TransientError(f"The log cannot be read: {error}") from error
