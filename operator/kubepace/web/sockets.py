"""Bounds how many connections are open and for how long, which aiohttp leaves to its user."""

import asyncio

from kubepace.web.gate import client_of

MAX_CONNECTIONS = 512
MAX_PER_CLIENT = 128


class OpenConnections:
    """The connections of one listener. Idle ones give way, so that they cannot keep a probe out."""

    def __init__(self) -> None:
        self._by_client: dict[bytes, list[BoundedConnection]] = {}

    def admit(self, client: bytes, connection: "BoundedConnection") -> bool:
        own = self._by_client.get(client, [])
        if len(own) >= MAX_PER_CLIENT:
            has_room = _drop_an_idle_one([own])
        elif sum(map(len, self._by_client.values())) >= MAX_CONNECTIONS:
            has_room = _drop_an_idle_one(sorted(self._by_client.values(), key=len, reverse=True))
        else:
            has_room = True
        if has_room:
            # The client goes last, so that among equals the one that called longest ago gives way.
            self._by_client[client] = [*self._by_client.pop(client, ()), connection]
        return has_room

    def remove(self, client: bytes, connection: "BoundedConnection") -> None:
        if connection in (own := self._by_client.get(client, [])):
            own.remove(connection)
            if not own:
                del self._by_client[client]


def _drop_an_idle_one(clients: list[list["BoundedConnection"]]) -> bool:
    idle = next((each for own in clients for each in own if not each.is_being_served), None)
    if idle:
        idle.drop()
    return idle is not None


class BoundedConnection(asyncio.Protocol):
    """Hands a connection to `http`, and drops it when its time is up."""

    def __init__(self, http: asyncio.Protocol, open_now: OpenConnections, seconds: float) -> None:
        self._http, self._open_now, self._seconds = http, open_now, seconds
        self._timer: asyncio.TimerHandle | None = None
        self.is_being_served = False
        """Its whole request has arrived, and a route is working on it."""

    def allow(self, seconds: float) -> None:
        """Replaces the time that is left."""
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.drop)

    def drop(self) -> None:
        self._open_now.remove(self._client, self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        peer = transport.get_extra_info("peername")
        self._transport, self._client = transport, client_of(peer[0]) if peer else b""
        if not peer or not self._open_now.admit(self._client, self):
            transport.abort()
            return
        self.allow(self._seconds)
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
            self._open_now.remove(self._client, self)
            self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
