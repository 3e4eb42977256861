"""Calls one Monasca off the event loop, with the present credentials."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from kubepace.adapters.connections import Server
from kubepace.adapters.errors import OutsideError
from kubepace.adapters.monasca.errors import UnauthorizedError

if TYPE_CHECKING:
    from kubepace.adapters.connections import KeystoneLogin
    from kubepace.adapters.monasca.library import Library

T = TypeVar("T")

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 60.0


@dataclass(frozen=True, slots=True)
class _Refused:
    login: KeystoneLogin
    message: str
    pause: float
    until: float


class Session:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._current: tuple[KeystoneLogin, Library] | None = None
        # Kept apart, since a user's roles may allow only one of reading and writing.
        self._refused: dict[str, _Refused] = {}

    async def measurements(self, query: dict[str, Any]) -> tuple[Any, bool]:
        return await self._call("read", lambda library: library.measurements(query))

    async def post(self, batch: list[dict[str, Any]]) -> None:
        await self._call("write", lambda library: library.post(batch))

    async def _call(self, access: str, function: Callable[[Library], T]) -> T:
        login = await self._server.keystone()
        return await self._server.run(lambda: self._call_now(access, login, function))

    def _call_now(self, access: str, login: KeystoneLogin, function: Callable[[Library], T]) -> T:
        """Pauses after a refusal: each try costs a login, and Keystone may lock the account."""
        refused = self._refused.get(access)
        if refused and refused.login != login:
            refused = None
        if refused and time.monotonic() < refused.until:
            raise UnauthorizedError(refused.message)
        try:
            result = function(self._library(login))
        except UnauthorizedError as error:
            pause = min(refused.pause * 2, LONGEST_PAUSE) if refused else SHORTEST_PAUSE
            self._refused[access] = _Refused(login, str(error), pause, time.monotonic() + pause)
            raise
        self._refused.pop(access, None)
        return result

    def _library(self, login: KeystoneLogin) -> Library:
        with self._lock:
            if self._current is None or self._current[0] != login:
                try:
                    from kubepace.adapters.monasca.library import Library
                except ImportError:
                    raise OutsideError(
                        f"connection {self._server.name} needs python-monascaclient; "
                        "install it with: pip install 'kubepace[monasca]'"
                    ) from None
                self._current = login, Library(self._server.name, self._server.settings, login)
            return self._current[1]
