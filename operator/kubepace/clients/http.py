"""HTTP calls to one outside server, with limits on their time and size.

They use requests in threads, and not aiohttp, which repeats a PUT on a dropped connection; the
start of a Chronos job is a PUT. A server that cannot be reached or times out is left alone for 1 s,
doubling up to 30 s. One that answers, even with 5xx or 429, is not. Redirects are not followed.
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
from kubepace.clients import transport
from kubepace.clients.transport import CancellableSocket
from kubepace.common.backoff import Backoff
from kubepace.common.errors import NotSentError, TransientError
from kubepace.common.fencing import require_leader

MAX_MESSAGE_LENGTH = 200
# This bounds the work on a huge error page.
_EXAMINED_LENGTH = 8192
_STACK_TRACE = re.compile(r"\sat [\w$.<>/]+\(|Traceback \(most recent call last\)")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)
SERVER_BACKOFF = Backoff(first=1, longest=30)
MAX_REPLY_BYTES = 32 * 2**20
# A client library may log in, call, log in again and call again.
TIMEOUTS_PER_RUN = 4
STREAM_SILENCE = 60.0
MAX_LINE_BYTES = 2**20
BUFFERED_READS = 8

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reply:
    """A server's answer, whatever its status."""

    status: int
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The credentials that the server was sent, and might echo."""

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise TransientError(f"the reply (status {self.status}) is not JSON") from None

    @property
    def message(self) -> str:
        """The cause that the server gives, as one short line without secrets, fit for a status."""
        # Scrubbing comes before any cut, which could leave half a secret unrecognised.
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
        # The body is encoded again, so that a secret is escaped in a way that `scrub` knows.
        return json.dumps(body)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret with `***`, also where it is escaped for JSON, HTML or a URL."""
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    # The longest first, since one secret may hold another.
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, html.escape(secret), quote(secret), quote_plus(secret)}


class CircuitBreaker:
    """Makes calls fail at once, for a growing time, after a call has failed."""

    def __init__(self, backoff: Backoff = SERVER_BACKOFF) -> None:
        self._backoff, self._failures, self._open_until = backoff, 0, 0.0
        self.cause = ""

    @property
    def is_open(self) -> bool:
        return time.monotonic() < self._open_until

    def check(self) -> None:
        if self.is_open:
            raise NotSentError(self.cause)

    def failed(self, cause: str = "") -> None:
        self.cause = cause
        # Calls that fail together count once.
        if not self.is_open:
            self._failures += 1
            self._open_until = time.monotonic() + self._backoff.delay(self._failures)

    def succeeded(self) -> None:
        self._failures, self._open_until = 0, 0.0


class Endpoint:
    """One base URL, with its own threads and circuit breaker."""

    def __init__(self, label: str, url: str, settings: Connection) -> None:
        self.label, self.settings = label, settings
        # A web hook's URL is whole. Others are bases, to which paths are added.
        self.url = url if settings.type == "webhook" else url.rstrip("/")
        self.breaker = CircuitBreaker()
        self.session = transport.cancellable_session()
        self._pool = transport.ThreadPool(label)

    async def call(self, method: str, path: str, login: str | None, **options: Any) -> Reply:
        context = contextvars.copy_context()

        def exchange(cancellable: CancellableSocket) -> Reply:
            # The check is in the thread, since the wait for a thread can outlast a Lease.
            if method != "GET":
                context.run(require_leader)
            body = bytearray()
            with self.open(method, path, login, **options) as response:
                for chunk in response.iter_content(2**16):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise TransientError(f"{self.label} sent more than 32 MiB")
                # A reply without a length seems complete when it is cut.
                if cancellable.is_cut:
                    raise TimeoutError
            return Reply(response.status_code, bytes(body), response.headers)

        return await self._submit(exchange, self.settings.timeout, is_request=True)

    async def run(self, function: Callable[[], T]) -> T:
        limit = TIMEOUTS_PER_RUN * self.settings.timeout
        return await self._submit(lambda _: function(), limit, is_request=False)

    def open(self, method: str, path: str, login: str | None, **options: Any) -> requests.Response:
        """Block until the headers have come. `login` is the Authorization header."""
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
        self, function: Callable[[CancellableSocket], T], limit: float, *, is_request: bool
    ) -> T:
        def attempt() -> T:
            # The breaker may have opened while this call waited for a thread.
            self.breaker.check()
            cancellable = CancellableSocket()
            try:
                with cancellable.watching(limit):
                    result = function(cancellable)
            except transport.TRANSPORT_ERRORS as error:
                failure = cancellable.failure(self.label, error, is_only_request=is_request)
                self.breaker.failed(str(failure))
                raise failure from None
            except TransientError as error:
                # One tenant's oversized reply must not start the back-off for all.
                if not is_request:
                    self.breaker.failed(str(error))
                raise
            self.breaker.succeeded()
            return result

        self.breaker.check()
        return await self._pool.run(attempt, patience=limit + self.settings.timeout)


def _authorize(login: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = login
    return request


class Stream:
    """A long-lived reply that is read line by line, such as Marathon's event stream.

    It has a thread of its own, since it would keep one of the pool's for good. Its end is no sign
    that calls will fail, so it never starts a back-off.
    """

    def __init__(self, endpoint: Endpoint, path: str, login: str | None, **options: Any) -> None:
        self._endpoint = endpoint
        self._loop = asyncio.get_running_loop()
        self._socket = CancellableSocket()
        self._room = threading.Semaphore(BUFFERED_READS)
        # First comes the status, then lists of lines, and at last None or the failure.
        self._arrivals: asyncio.Queue[Any] = asyncio.Queue()
        threading.Thread(target=self._read, args=(path, login, options), daemon=True).start()

    async def status(self) -> int:
        return int(await self._next(self._endpoint.settings.timeout, "timed out"))

    async def lines(self) -> AsyncIterator[str]:
        while lines := await self._next(STREAM_SILENCE, f"was silent for {STREAM_SILENCE:g} s"):
            for line in lines:
                yield line.removesuffix(b"\r").decode(errors="replace")

    def close(self) -> None:
        self._socket.cut()
        self._room.release()

    async def _next(self, patience: float, problem: str) -> Any:
        try:
            async with asyncio.timeout(patience):
                arrival = await self._arrivals.get()
        except TimeoutError:
            raise TransientError(f"{self._endpoint.label} {problem}") from None
        self._room.release()
        if isinstance(arrival, TransientError):
            raise arrival
        return arrival

    def _read(self, path: str, login: str | None, options: dict[str, Any]) -> None:
        # A compressor would hold lines back.
        options["headers"] = {"Accept-Encoding": "identity", **(options.get("headers") or {})}
        options["timeout"] = (self._endpoint.settings.timeout, 2 * STREAM_SILENCE)
        end = None
        try:
            with (
                self._socket.watching(),
                self._endpoint.open("GET", path, login, **options) as reply,
            ):
                self._deliver(reply.status_code)
                self._split(reply)
        except TransientError as error:
            end = error
        except Exception as error:  # Otherwise it would be lost with this thread.
            end = self._socket.failure(self._endpoint.label, error)
        self._deliver(end)

    def _split(self, reply: requests.Response) -> None:
        rest = b""
        while not self._socket.is_cut and (chunk := reply.raw.read1(2**16, decode_content=True)):
            *lines, rest = (rest + chunk).split(b"\n")
            if max(map(len, (*lines, rest))) > MAX_LINE_BYTES:
                raise TransientError(f"{self._endpoint.label} sent a line of more than 1 MiB")
            if lines:
                self._deliver(lines)
        if rest:
            self._deliver([rest])

    def _deliver(self, arrival: object) -> None:
        if not self._socket.is_cut:
            self._room.acquire()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._arrivals.put_nowait, arrival)
