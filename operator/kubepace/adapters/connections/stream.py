"""Reads a reply that goes on for long, line by line."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import requests

from kubepace.adapters.connections.endpoint import Endpoint
from kubepace.adapters.connections.wire import Wire
from kubepace.adapters.errors import OutsideError

SILENCE = 60.0
MAX_LINE_BYTES = 2**20
BUFFERED_READS = 8


class Stream:
    """It has a thread of its own, since it would keep one of the pool's for good.

    Its end is no sign that calls will fail, so it never starts a back-off.
    """

    def __init__(self, endpoint: Endpoint, path: str, login: str | None, **options: Any) -> None:
        self._endpoint = endpoint
        self._loop = asyncio.get_running_loop()
        self._wire = Wire()
        self._room = threading.Semaphore(BUFFERED_READS)
        # The status, then lists of lines, then None or the failure.
        self._arrivals: asyncio.Queue[Any] = asyncio.Queue()
        threading.Thread(target=self._read, args=(path, login, options), daemon=True).start()

    async def status(self) -> int:
        return int(await self._next(self._endpoint.settings.timeout, "timed out"))

    async def lines(self) -> AsyncIterator[str]:
        while lines := await self._next(SILENCE, f"was silent for {SILENCE:g} s"):
            for line in lines:
                yield line.removesuffix(b"\r").decode(errors="replace")

    def close(self) -> None:
        self._wire.cut()
        self._room.release()

    async def _next(self, patience: float, complaint: str) -> Any:
        try:
            async with asyncio.timeout(patience):
                arrival = await self._arrivals.get()
        except TimeoutError:
            raise OutsideError(f"{self._endpoint.label} {complaint}") from None
        self._room.release()
        if isinstance(arrival, OutsideError):
            raise arrival
        return arrival

    def _read(self, path: str, login: str | None, options: dict[str, Any]) -> None:
        # A compressor would hold lines back.
        options["headers"] = {"Accept-Encoding": "identity", **(options.get("headers") or {})}
        options["timeout"] = (self._endpoint.settings.timeout, 2 * SILENCE)
        end = None
        try:
            with self._wire.watching(), self._endpoint.open("GET", path, login, **options) as reply:
                self._deliver(reply.status_code)
                self._split(reply)
        except OutsideError as error:
            end = error
        except Exception as error:  # Otherwise it would be lost with this thread.
            end = self._wire.failure(self._endpoint.label, error)
        self._deliver(end)

    def _split(self, reply: requests.Response) -> None:
        rest = b""
        while not self._wire.is_cut and (chunk := reply.raw.read1(2**16, decode_content=True)):
            *lines, rest = (rest + chunk).split(b"\n")
            if max(map(len, (*lines, rest))) > MAX_LINE_BYTES:
                raise OutsideError(f"{self._endpoint.label} sent a line of more than 1 MiB")
            if lines:
                self._deliver(lines)
        if rest:
            self._deliver([rest])

    def _deliver(self, arrival: object) -> None:
        if not self._wire.is_cut:
            self._room.acquire()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._arrivals.put_nowait, arrival)
