"""MERGED: Calls one Monasca off the event loop, with the present credentials.

The failures in which Monasca or Keystone did answer, and which start no back-off.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from kubepace.clients.connections import Server
from kubepace.clients.login import KeystoneLogin
from kubepace.common.errors import TransientError


class RefusedError(TransientError):
    """The answer may hold only for one tenant's query, or only for writing."""


class BadRequestError(RefusedError):
    """Monasca will never take this query or batch."""


class UnauthorizedError(RefusedError):
    """Keystone refused the login, or Monasca refused a fresh token."""


if TYPE_CHECKING:
    from kubepace.clients.monasca.library import Library

T = TypeVar("T")

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 60.0


@dataclass(frozen=True, slots=True)
class _Pause:
    """Follows a refused login or token: each try costs a login, and Keystone may lock the user."""

    login: KeystoneLogin
    cause: str
    seconds: float
    until: float


class _CarriedError(Exception):
    """Takes a refusal out of `Server.run`, where an OutsideError would start the back-off."""

    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


class Session:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._current: tuple[KeystoneLogin, Library] | None = None
        # Kept apart, since a user's roles may allow only one of reading and writing.
        self._pauses: dict[str, _Pause] = {}

    async def measurements(self, query: dict[str, Any]) -> tuple[Any, bool]:
        return await self._call("read", lambda library: library.measurements(query))

    async def post(self, batch: list[dict[str, Any]]) -> None:
        await self._call("write", lambda library: library.post(batch))

    async def _call(self, access: str, function: Callable[["Library"], T]) -> T:
        login = await self._server.keystone()
        self._check_pause(access, login)
        try:
            return await self._server.run(lambda: self._call_now(access, login, function))
        except _CarriedError as carried:
            raise carried.refusal from None

    def _call_now(self, access: str, login: KeystoneLogin, function: Callable[["Library"], T]) -> T:
        try:
            # Again, for the calls that were already waiting when the first was refused.
            self._check_pause(access, login)
            with self._pausing_if_unauthorized(access, login):
                return function(self._library(login))
        except RefusedError as refusal:
            raise _CarriedError(refusal) from None

    def _check_pause(self, access: str, login: KeystoneLogin) -> None:
        pause = self._pauses.get(access)
        if pause and pause.login == login and time.monotonic() < pause.until:
            raise UnauthorizedError(pause.cause)

    @contextmanager
    def _pausing_if_unauthorized(self, access: str, login: KeystoneLogin) -> Iterator[None]:
        last = self._pauses.get(access)
        seconds = min(last.seconds * 2, LONGEST_PAUSE) if last else SHORTEST_PAUSE
        try:
            yield
        except UnauthorizedError as error:
            self._pauses[access] = _Pause(login, str(error), seconds, time.monotonic() + seconds)
            raise
        self._pauses.pop(access, None)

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
