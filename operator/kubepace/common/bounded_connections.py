"""The limits on a listener's connections, in number and in time.

A listener holds at most 512 connections, and 128 of one client; aiohttp leaves such limits to its
user.
"""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from aiohttp import web

MAX_CONNECTIONS = 512
MAX_PER_CLIENT = 128

TlsSource = Callable[[], ssl.SSLContext | None]
"""Gives the context for a new connection, or None while there is no certificate."""


def client_of(peer: str) -> bytes:
    """Identify a client by its IPv4 address, or by its IPv6 /64, all of which one host may own."""
    return ip_of(peer).packed[:8]


class OpenConnections:
    """The connections of one listener. Idle ones give way, so that they cannot keep a probe out."""

    def __init__(self) -> None:
        self._by_client: dict[bytes, list[BoundedConnection]] = {}

    def admit(self, client: bytes, connection: "BoundedConnection") -> bool:
        own = self._by_client.get(client, [])
        has_room = True
        if len(own) >= MAX_PER_CLIENT:
            has_room = _drop_an_idle_one([own])
        elif sum(map(len, self._by_client.values())) >= MAX_CONNECTIONS:
            has_room = _drop_an_idle_one(sorted(self._by_client.values(), key=len, reverse=True))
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
    """A connection that is handed to aiohttp, and is dropped when its time is up."""

    def __init__(self, http: asyncio.Protocol, open_now: OpenConnections, seconds: float) -> None:
        self._http, self._open_now, self._seconds = http, open_now, seconds
        self._timer: asyncio.TimerHandle | None = None
        self.is_being_served = False
        """Whether its whole request has arrived, and a route is working on it."""

    def allow(self, seconds: float) -> None:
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
        self._start(transport)

    def _start(self, transport: asyncio.Transport) -> None:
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


class TlsConnection(BoundedConnection):
    """A connection that is counted before its handshake, which asyncio's TLS server cannot do."""

    def __init__(
        self, http: asyncio.Protocol, open_now: OpenConnections, seconds: float, tls: TlsSource
    ) -> None:
        super().__init__(http, open_now, seconds)
        self._tls = tls
        self._early: list[bytes] | None = []
        """What has arrived with the end of the handshake, until aiohttp has the connection."""

    def _start(self, transport: asyncio.Transport) -> None:
        transport.pause_reading()
        self._handshake = asyncio.create_task(self._shake_hands(transport))

    async def _shake_hands(self, plain: asyncio.Transport) -> None:
        secured, loop = None, asyncio.get_running_loop()
        if (context := self._tls()) and not plain.is_closing():
            with suppress(OSError):
                secured = await loop.start_tls(plain, self, context, server_side=True)
        if secured is None or plain.is_closing():
            self.drop()
            return
        early, self._early = b"".join(self._early or ()), None
        self._http.connection_made(secured)
        if early:
            self._http.data_received(early)

    def data_received(self, data: bytes) -> None:
        if self._early is None:
            super().data_received(data)
        else:
            self._early.append(data)


def connection_of(request: web.Request) -> BoundedConnection | None:
    connection = request.transport and request.transport.get_protocol()
    return connection if isinstance(connection, BoundedConnection) else None


def ip_of(peer: str) -> IPv4Address | IPv6Address:
    address = ip_address(peer)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
