"""Bounds how many connections are open and for how long, which aiohttp leaves to its user."""

import asyncio
from collections import Counter

from kubepace.web.gate import client_of

MAX_CONNECTIONS = 512
MAX_PER_CLIENT = 128


class BoundedConnection(asyncio.Protocol):
    """Hands a connection to `http`, and drops it when its time is up."""

    def __init__(self, http: asyncio.Protocol, open_now: Counter[bytes], seconds: float) -> None:
        self._http, self._open_now, self._seconds = http, open_now, seconds
        self._timer: asyncio.TimerHandle | None = None

    def allow(self, seconds: float) -> None:
        """Replaces the time that is left."""
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._transport.abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        peer = transport.get_extra_info("peername")
        self._transport, self._client = transport, client_of(peer[0]) if peer else b""
        is_full = self._open_now.total() >= MAX_CONNECTIONS
        if not peer or is_full or self._open_now[self._client] >= MAX_PER_CLIENT:
            transport.abort()
            return
        self._open_now[self._client] += 1
        self.allow(self._seconds)
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
            self._open_now -= Counter([self._client])  # In place, and it drops a count of zero.
            self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
