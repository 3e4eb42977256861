"""The HTTP listener behind the probes, the status page, the webhook and all other routes.

`listening` serves a set of routes. Each request is first checked by network, rate and token. Its
body is limited in size and in time, and its route then has 20 s.
"""

import asyncio
import base64
import hashlib
import hmac
import logging
import math
import os
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable, Iterable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from yarl import URL

from kubepace.api.settings import ListenerSettings, is_loopback
from kubepace.common.bounded_connections import (
    BoundedConnection,
    OpenConnections,
    TlsConnection,
    TlsSource,
    client_of,
    connection_of,
    ip_of,
)
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.text import decode_text

logger = logging.getLogger(__name__)
_server_logger = logging.getLogger("aiohttp.server.kubepace")

MAX_CLIENTS = 10_000
WORK_SECONDS = 20.0
SHUTDOWN_SECONDS = 2.0
# The API server closes an idle connection after 90 s. Closing it sooner could cut off a call.
KEEP_ALIVE_SECONDS = 120.0
_work_limit: ContextVar[asyncio.Timeout] = ContextVar("work_limit")


@asynccontextmanager
async def listening(
    settings: ListenerSettings, routes: Iterable[web.RouteDef], tls: TlsSource | None = None
) -> AsyncIterator[str]:
    """Serve the routes, and yield the URL. A route finds the body already read.

    With `tls`, connections are kept alive, since a handshake costs more than a request.
    """
    if settings.token_file:
        read_tokens(settings.token_file)
    guard = _Guard(settings, keeps_alive=tls is not None)
    app = web.Application(middlewares=[guard.answer], client_max_size=settings.max_body_bytes)
    app.add_routes(routes)
    _server_logger.addFilter(_is_worth_logging)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_server_logger,
        auto_decompress=False,
        shutdown_timeout=SHUTDOWN_SECONDS,
    )
    await runner.setup()
    try:
        assert runner.server is not None
        with closing(await _bind(settings, runner.server, tls)):
            yield f"{'https' if tls else 'http'}://{_endpoint(settings)}"
    finally:
        await runner.cleanup()


def keep_open(request: web.Request) -> bool:
    """Renew the time of a route that waits on purpose. Return False if the client has gone."""
    if not (connection := connection_of(request)):
        return False
    _work_limit.get().reschedule(asyncio.get_running_loop().time() + WORK_SECONDS)
    connection.allow(2 * WORK_SECONDS)
    return True


def plain_text(
    text: str | bytes, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    """Make a reply in plain text, which is safe even if it quotes what the caller sent."""
    return web.Response(
        body=text.encode(errors="replace") if isinstance(text, str) else text,
        status=status,
        content_type="text/plain",
        charset="utf-8",
        headers={"X-Content-Type-Options": "nosniff", "Server": "kubepace", **(headers or {})},
    )


class HttpError(Exception):
    """A request is refused with this status. Its text becomes the reply."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


class RateLimiter:
    """A token bucket for each client. Only the most recent clients are remembered."""

    def __init__(self, per_second: float, burst: int, max_clients: int = MAX_CLIENTS) -> None:
        self._per_second, self._burst, self._max_clients = per_second, burst, max_clients
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def take(self, client: Hashable, now: float) -> float:
        """Return 0 if the client may go ahead, and else the seconds that it must wait."""
        tokens, then = self._buckets.pop(client, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        self._buckets[client] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > self._max_clients:
            self._buckets.popitem(last=False)
        return max(0.0, (1 - tokens) / self._per_second)


class _Guard:
    """The middleware that admits a request, reads its body, and turns failures into replies."""

    def __init__(self, settings: ListenerSettings, *, keeps_alive: bool) -> None:
        self._settings, self._keeps_alive = settings, keeps_alive
        self._rate = RateLimiter(settings.requests_per_second, settings.burst)
        self._log_rate = RateLimiter(per_second=1, burst=100)

    @web.middleware
    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await self._admit(request.remote or "::", request.headers.get("Authorization", ""))
            await self._receive(request)
            if connection := connection_of(request):
                connection.allow(WORK_SECONDS + self._settings.timeout)
                connection.is_being_served = True
            async with asyncio.timeout(WORK_SECONDS) as limit:
                _work_limit.set(limit)
                response = await handler(request)
        except HttpError as refusal:
            response = self._refuse(request, refusal)
        except web.HTTPException as error:
            allow = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            response = self._refuse(request, HttpError(error.status, "no such route", allow))
        except (TransientError, TerminalError, TimeoutError) as error:
            cause = "the call was not stored; send it again"
            unavailable = HttpError(503, cause, {"Retry-After": "5"})
            response = self._refuse(request, unavailable, f" ({describe(error)})")
        finally:
            if connection := connection_of(request):
                connection.is_being_served = False
        if self._keeps_alive and connection and response.status == 200:
            connection.allow(KEEP_ALIVE_SECONDS)
        else:
            # The connection serves one request, so that its time limit is the request's.
            response.force_close()
        return response

    async def _admit(self, peer: str, authorization: str) -> None:
        address, networks = ip_of(peer), self._settings.allowed_networks
        if networks and not any(address in network for network in networks):
            raise HttpError(403, f"{address} is not in an allowed network")
        # The rate comes before the token, so that guesses are limited too.
        if wait := self._rate.take(client_of(peer), time.monotonic()):
            headers = {"Retry-After": str(math.ceil(wait))}
            raise HttpError(429, "too many requests from this address", headers)
        file = self._settings.token_file
        if file and not await is_valid_token(token_in_header(authorization), file):
            raise unauthorized_error()

    async def _receive(self, request: web.Request) -> None:
        most = self._settings.max_body_bytes
        too_large = HttpError(413, f"the body may have at most {most} bytes")
        if (request.content_length or 0) > most:
            raise too_large
        try:
            await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise HttpError(400, "the body did not arrive whole and in time") from None

    def _refuse(self, request: web.Request, refusal: HttpError, detail: str = "") -> web.Response:
        text = f"{refusal.status} {HTTPStatus(refusal.status).phrase}: {refusal}"
        # Callers ignore replies, so the log is where a refusal gets noticed. It must not flood.
        if not self._log_rate.take(refusal.status, time.monotonic()):
            call = f"{request.method[:20]} {request.path[:100]}"
            logger.warning("%s from %s: %s%s", call, request.remote, text, detail)
        return plain_text(f"{text}\n", refusal.status, refusal.headers)


def unauthorized_error() -> HttpError:
    asking = {"WWW-Authenticate": 'Basic realm="kubepace"'}
    return HttpError(401, "the token is missing or wrong", asking)


def require_loopback(host: str) -> None:
    """Guard a listener with no token against DNS rebinding, by its Host header."""
    with suppress(ValueError):
        if is_loopback(URL(f"//{host}").host or ""):
            return
    raise HttpError(403, "Host: must be a loopback address while no token is set")


async def is_valid_token(presented: bytes, file: Path) -> bool:
    return matches_token(presented, await asyncio.to_thread(read_tokens, file))


def read_tokens(file: Path) -> list[bytes]:
    """Read one token a line. Running jobs still carry the old token after a rotation."""
    try:
        lines = decode_text(file.read_bytes(), "strict").splitlines()
    except OSError as error:
        raise TerminalError("BadSetting", f"Cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise TerminalError("BadSetting", f"{file} is not UTF-8 text") from None
    if not (tokens := [line.strip().encode() for line in lines if line.strip()]):
        raise TerminalError("BadSetting", f"{file} holds no token")
    return tokens


def token_in_header(authorization: str) -> bytes:
    """Take a bearer token, or the userinfo of a URL: `user:TOKEN@` or `TOKEN@`."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="replace")
    if scheme.lower() != "basic":
        return b""
    try:
        user, _, password = base64.b64decode(value).partition(b":")
    except ValueError:
        return b""
    return password or user


def matches_token(presented: bytes, tokens: list[bytes]) -> bool:
    # Digests are compared, so that the time taken does not tell a token's length either.
    digest = hashlib.sha256(presented).digest()
    return sum(hmac.compare_digest(digest, hashlib.sha256(each).digest()) for each in tokens) > 0


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Hide malformed requests, which aiohttp logs with a traceback that may quote a token."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


async def _bind(
    settings: ListenerSettings, http: web.Server, tls: TlsSource | None
) -> asyncio.Server:
    open_now = OpenConnections()

    def connection() -> BoundedConnection:
        if tls:
            return TlsConnection(http(), open_now, settings.timeout, tls)
        return BoundedConnection(http(), open_now, settings.timeout)

    try:
        loop = asyncio.get_running_loop()
        return await loop.create_server(connection, settings.address, settings.port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        message = f"cannot listen on {_endpoint(settings)}: {cause or error}"
        raise TerminalError("CannotListen", message) from None


def _endpoint(settings: ListenerSettings) -> str:
    host = f"[{settings.address}]" if ":" in settings.address else settings.address
    return f"{host}:{settings.port}"
