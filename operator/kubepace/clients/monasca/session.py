"""Calls one Monasca in its connection's threads, with the present Keystone credentials."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from kubepace.clients.connections import Server
from kubepace.clients.http import CircuitBreaker
from kubepace.clients.login import KeystoneLogin
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TransientError

if TYPE_CHECKING:
    from kubepace.clients.monasca.library import Library
T = TypeVar("T")
# Each try after a refused login or token costs a login, and Keystone may lock the user.
LOGIN_BACKOFF = Backoff(first=1, longest=60)


class RefusedError(TransientError):
    """Monasca or Keystone refused a call. It starts no back-off, since others may succeed."""


class BadRequestError(RefusedError):
    """Monasca will never take this query or batch."""


class UnauthorizedError(RefusedError):
    """Keystone refused the login, or Monasca refused a fresh token."""


class _CarriedError(Exception):
    """Takes a refusal out of `Server.run`, where a TransientError would start the back-off."""

    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


class Session:
    """The logged-in library of one connection. It is built again when the credentials change."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._current: tuple[KeystoneLogin, Library] | None = None
        # Reading and writing back off apart, since a user's roles may allow only one of them.
        self._breakers: dict[tuple[str, KeystoneLogin], CircuitBreaker] = {}

    async def measurements(self, query: dict[str, Any]) -> tuple[Any, bool]:
        return await self._call("read", lambda library: library.measurements(query))

    async def post(self, batch: list[dict[str, Any]]) -> None:
        await self._call("write", lambda library: library.post(batch))

    async def _call(self, access: str, function: Callable[["Library"], T]) -> T:
        login = await self._server.keystone()
        breaker = self._breakers.setdefault((access, login), CircuitBreaker(LOGIN_BACKOFF))

        def check_breaker() -> None:
            if breaker.is_open:
                raise UnauthorizedError(breaker.cause)

        def call_now() -> T:
            try:
                # Calls may have been waiting for a thread when the first was refused.
                check_breaker()
                result = function(self._library(login))
            except RefusedError as refusal:
                if isinstance(refusal, UnauthorizedError):
                    breaker.failed(str(refusal))
                raise _CarriedError(refusal) from None
            breaker.succeeded()
            return result

        check_breaker()
        try:
            return await self._server.run(call_now)
        except _CarriedError as carried:
            raise carried.refusal from None

    def _library(self, login: KeystoneLogin) -> "Library":
        with self._lock:
            if self._current is None or self._current[0] != login:
                try:
                    from kubepace.clients.monasca.library import Library
                except ImportError:
                    raise TransientError(
                        f"connection {self._server.name} needs python-monascaclient; "
                        "install it with: pip install 'kubepace[monasca]'"
                    ) from None
                self._current = login, Library(self._server, login)
            return self._current[1]
