"""Calls the servers that the configuration names, for those namespaces that may use them."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import requests

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.api.connections import Connection

THREADS = 4
MAX_REPLY_BYTES = 32 * 2**20
LONGEST_BACK_OFF = 30.0


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise OutsideError(f"the reply (status {self.status}) is not JSON") from None


class _Threads:
    """A pool of daemons, since the standard pool would hold up the exit for a call that hangs."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Reply], Future[Reply]] | None] = SimpleQueue()
        for _ in range(THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    async def run(self, send: Callable[[], Reply]) -> Reply:
        outcome: Future[Reply] = Future()
        self._calls.put((send, outcome))
        return await asyncio.wrap_future(outcome)

    def close(self) -> None:
        for _ in range(THREADS):
            self._calls.put(None)

    def _work(self) -> None:
        for send, outcome in iter(self._calls.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(send())
                except Exception as error:
                    outcome.set_exception(error)


class Server:
    """Each server has its own few threads, so a dead one delays nobody else."""

    def __init__(self, name: str, settings: Connection) -> None:
        self.name, self.settings = name, settings
        self._threads = _Threads()
        self._session = requests.Session()
        self._back_off = self._resting_until = 0.0
        self._last_failure = ""

    async def call(self, method: str, path: str, **options: Any) -> Reply:
        return await self._threads.run(partial(self._send, method, path, **options))

    def close(self) -> None:
        self._threads.close()

    def _send(self, method: str, path: str, **options: Any) -> Reply:
        if time.monotonic() < self._resting_until:
            raise OutsideError(self._last_failure)
        try:
            reply = self._exchange(method, path, **options)
        except (OSError, UnicodeError) as error:
            self._last_failure = f"connection {self.name} {_failure(error)}"
            # Calls that fail together count once.
            if time.monotonic() >= self._resting_until:
                self._back_off = min(max(1.0, self._back_off * 2), LONGEST_BACK_OFF)
                self._resting_until = time.monotonic() + self._back_off
            raise OutsideError(self._last_failure) from None
        self._back_off = 0.0
        return reply

    def _exchange(self, method: str, path: str, **options: Any) -> Reply:
        settings = self.settings
        if settings.ca_file:
            settings.ca_file.stat()  # The error that requests raises does not carry the name.
        give_up_at = time.monotonic() + settings.timeout
        with self._session.request(
            method,
            str(settings.url).rstrip("/") + path,
            timeout=settings.timeout,
            verify=str(settings.ca_file) if settings.ca_file else True,
            allow_redirects=False,
            stream=True,
            **self._credentials(),
            **options,
        ) as response:
            body = bytearray()
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise OutsideError(f"connection {self.name} sent more than 32 MiB")
                if time.monotonic() > give_up_at:
                    raise requests.Timeout
            return Reply(response.status_code, bytes(body))

    def _credentials(self) -> dict[str, Any]:
        """Read for every call, so that they can be rotated without a restart."""
        if basic := self.settings.basic_auth:
            return {"auth": (basic.username.encode(), _secret(basic.password_file).encode())}
        if token_file := self.settings.bearer_token_file:
            return {"headers": {"Authorization": f"Bearer {_secret(token_file)}"}}
        return {}


def _secret(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig").strip()


def _failure(error: Exception) -> str:
    """In our own words, since the text of an exception may quote a header."""
    match error:
        case requests.Timeout():
            return "timed out"
        case requests.exceptions.SSLError():
            return "has a certificate that is not trusted; set its caFile"
        case requests.ConnectionError():
            return "cannot be reached"
        case UnicodeError() | requests.exceptions.InvalidHeader():
            return "needs a password or token file with one line of UTF-8 text"
        case OSError(filename=str(filename)):
            return f"cannot read {filename}"
    return f"failed ({type(error).__name__})"


class Connections:
    def __init__(self, settings: Mapping[str, Connection]) -> None:
        self._servers = {name: Server(name, each) for name, each in settings.items()}

    def for_operator(self, name: str) -> Server:
        return self._servers[name]

    def for_tenant(self, name: str, kind: str, namespace: str) -> Server:
        server = self._servers.get(name)
        # One answer for both, so that a tenant cannot list the connections of others.
        if not server or not any(g.namespace in ("*", namespace) for g in server.settings.grants):
            raise MistakeError(
                "ConnectionNotGranted",
                f"The operator has no connection {name!r} that namespace {namespace} may use",
            )
        if server.settings.type != kind:
            message = f"Connection {name!r} is of type {server.settings.type}, not {kind}"
            raise MistakeError("WrongConnectionType", message)
        return server

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
