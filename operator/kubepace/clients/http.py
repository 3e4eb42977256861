"""MERGED: One address, with the threads and the back-off that keep its troubles from others.

A server's answer, and what of it may be shown.

Reads a reply that goes on for long, line by line.

Leaves alone what keeps failing.
"""

import asyncio
import contextvars
import html
import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import requests

from kubepace.api.connections import Connection
from kubepace.clients.transport import (
    TRANSPORT_ERRORS,
    CancellableSocket,
    ThreadPool,
    cancellable_session,
)
from kubepace.common.errors import NotSentError, TransientError
from kubepace.common.fencing import require_leader

MAX_MESSAGE_LENGTH = 200
# Bounds the work on a huge page.
_EXAMINED_LENGTH = 8192
_STACK_TRACE = re.compile(r"\sat [\w$.<>/]+\(|Traceback \(most recent call last\)")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What the server was told in confidence, and might echo."""

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise TransientError(f"the reply (status {self.status}) is not JSON") from None

    @property
    def message(self) -> str:
        """The cause that the server gives, as one short line that is fit for a status."""
        # Before any cut, which could leave half a secret unrecognised.
        text = scrub(self._cause(), self.secrets)[:_EXAMINED_LENGTH]
        if text.lstrip().startswith("<"):
            text = scrub(html.unescape(_MARKUP.sub(" ", text)), self.secrets)
        text = _STACK_TRACE.split(text, maxsplit=1)[0]
        line = one_line(text)
        return line if len(line) <= MAX_MESSAGE_LENGTH else line[: MAX_MESSAGE_LENGTH - 1] + "…"

    def _cause(self) -> str:
        try:
            body = self.json()
        except TransientError:
            return self.body.decode(errors="replace")
        match body:
            case {
                "message": str(cause),
                "details": [{"path": str(path), "errors": [str(why)]}, *_],
            }:
                return f"{cause}: {path} {why}"
            case (
                {"message": str(cause)}
                | {"error": str(cause) | {"message": str(cause)}}
                | {"description": str(cause)}
                | str(cause)
            ):
                return cause
        # Written anew, so that a secret is escaped in a way that `scrub` knows.
        return json.dumps(body)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def scrub(text: str, secrets: Iterable[str]) -> str:
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    # The longest first, since one secret may hold another.
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, html.escape(secret), quote(secret), quote_plus(secret)}


LONGEST_BACK_OFF = 30.0


class CircuitBreaker:
    def __init__(self) -> None:
        self._rest = self._until = 0.0
        self._cause = ""

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._until

    def check(self) -> None:
        if self.is_resting:
            raise NotSentError(self._cause)

    def failed(self, cause: str = "") -> None:
        self._cause = cause
        # Calls that fail together count once.
        if not self.is_resting:
            self._rest = min(max(1.0, self._rest * 2), LONGEST_BACK_OFF)
            self._until = time.monotonic() + self._rest

    def succeeded(self) -> None:
        self._rest = self._until = 0.0


MAX_REPLY_BYTES = 32 * 2**20
# A client library may log in, call, log in again and call again.
TIMEOUTS_PER_RUN = 4

T = TypeVar("T")


class Endpoint:
    def __init__(self, label: str, url: str, settings: Connection) -> None:
        self.label, self.settings = label, settings
        # A web hook's URL is whole. Others are bases, to which paths are added.
        self.url = url if settings.type == "webhook" else url.rstrip("/")
        self.back_off = CircuitBreaker()
        self.session = cancellable_session()
        self._pool = ThreadPool(label)

    async def call(self, method: str, path: str, login: str | None, **options: Any) -> Reply:
        context = contextvars.copy_context()

        def exchange(wire: CancellableSocket) -> Reply:
            # Checked in the thread, since a call may have waited for it longer than a Lease lasts.
            if method != "GET":
                context.run(require_leader)
            return self._exchange(method, path, login, wire, **options)

        return await self._submit(exchange, self.settings.timeout, is_ours=True)

    async def run(self, function: Callable[[], T]) -> T:
        limit = TIMEOUTS_PER_RUN * self.settings.timeout
        return await self._submit(lambda _: function(), limit, is_ours=False)

    def open(self, method: str, path: str, login: str | None, **options: Any) -> requests.Response:
        """Blocks until the headers have come. `login` is the Authorization header."""
        ca_file = self.settings.ca_file
        if ca_file:
            ca_file.stat()  # The error that requests raises does not carry the name.
        return self.session.request(
            method,
            self.url + path,
            timeout=options.pop("timeout", self.settings.timeout),
            verify=str(ca_file) if ca_file else True,
            allow_redirects=False,
            stream=True,
            # A plain header would lose against an entry in ~/.netrc.
            auth=partial(_authorize, login) if login else None,
            **options,
        )

    async def _submit(
        self, function: Callable[[CancellableSocket], T], limit: float, *, is_ours: bool
    ) -> T:
        self.back_off.check()
        attempt = partial(self._attempt, function, limit, is_ours=is_ours)
        return await self._pool.run(attempt, patience=limit + self.settings.timeout)

    def _attempt(
        self, function: Callable[[CancellableSocket], T], limit: float, *, is_ours: bool
    ) -> T:
        self.back_off.check()
        wire = CancellableSocket()
        try:
            with wire.watching(limit):
                result = function(wire)
        except TRANSPORT_ERRORS as error:
            failure = wire.failure(self.label, error, sees_all=is_ours)
            self.back_off.failed(str(failure))
            raise failure from None
        except TransientError as error:
            # One tenant's oversized reply must not rest the connection for all.
            if not is_ours:
                self.back_off.failed(str(error))
            raise
        self.back_off.succeeded()
        return result

    def _exchange(
        self, method: str, path: str, login: str | None, wire: CancellableSocket, **options: Any
    ) -> Reply:
        with self.open(method, path, login, **options) as response:
            body = bytearray()
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise TransientError(f"{self.label} sent more than 32 MiB")
            # A reply without a length seems complete when it is cut.
            if wire.is_cut:
                raise TimeoutError
            return Reply(response.status_code, bytes(body), response.headers)


def _authorize(login: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = login
    return request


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
        self._wire = CancellableSocket()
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
            raise TransientError(f"{self._endpoint.label} {complaint}") from None
        self._room.release()
        if isinstance(arrival, TransientError):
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
        except TransientError as error:
            end = error
        except Exception as error:  # Otherwise it would be lost with this thread.
            end = self._wire.failure(self._endpoint.label, error)
        self._deliver(end)

    def _split(self, reply: requests.Response) -> None:
        rest = b""
        while not self._wire.is_cut and (chunk := reply.raw.read1(2**16, decode_content=True)):
            *lines, rest = (rest + chunk).split(b"\n")
            if max(map(len, (*lines, rest))) > MAX_LINE_BYTES:
                raise TransientError(f"{self._endpoint.label} sent a line of more than 1 MiB")
            if lines:
                self._deliver(lines)
        if rest:
            self._deliver([rest])

    def _deliver(self, arrival: object) -> None:
        if not self._wire.is_cut:
            self._room.acquire()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._arrivals.put_nowait, arrival)
