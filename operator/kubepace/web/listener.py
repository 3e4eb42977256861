"""Serves routes behind the limits of a listener's settings."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from http import HTTPStatus

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from kubepace.adapters.errors import MistakeError, OutsideError, describe
from kubepace.api.settings import ListenerSettings
from kubepace.web.gate import Gate, read_tokens
from kubepace.web.rate_limit import RateLimit
from kubepace.web.replies import RefusedError, plain_text
from kubepace.web.sockets import BoundedConnection, OpenConnections

logger = logging.getLogger(__name__)

WORK_SECONDS = 20.0
SHUTDOWN_SECONDS = 2.0

_work_limit: ContextVar[asyncio.Timeout] = ContextVar("work_limit")


def keep_open(request: web.Request) -> bool:
    """Gives a route that waits on purpose its time afresh. False once the client has gone."""
    connection = request.transport and request.transport.get_protocol()
    if not isinstance(connection, BoundedConnection):
        return False
    _work_limit.get().reschedule(asyncio.get_running_loop().time() + WORK_SECONDS)
    connection.allow(2 * WORK_SECONDS)
    return True


@contextmanager
def _being_served(request: web.Request) -> Iterator[None]:
    connection = request.transport and request.transport.get_protocol()
    if not isinstance(connection, BoundedConnection):
        yield
        return
    connection.is_being_served = True
    try:
        yield
    finally:
        connection.is_being_served = False


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with a traceback that may quote a token."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


_server_logger = logging.getLogger("aiohttp.server.kubepace")
_server_logger.addFilter(_is_our_fault)


class _Guard:
    """Admits a request, reads its body, and turns every failure into a plain reply."""

    def __init__(self, settings: ListenerSettings) -> None:
        self._settings, self._gate = settings, Gate(settings)
        self._log_rate = RateLimit(per_second=1, burst=100)

    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await self._gate.admit(request.remote or "::", request.headers.get("Authorization", ""))
            await self._receive(request)
            async with asyncio.timeout(WORK_SECONDS) as limit:
                _work_limit.set(limit)
                with _being_served(request):
                    response = await handler(request)
        except RefusedError as refusal:
            response = self._refuse(request, refusal)
        except web.HTTPException as error:
            allow = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            response = self._refuse(request, RefusedError(error.status, "no such route", allow))
        except (OutsideError, MistakeError, TimeoutError) as error:
            cause = "the call was not stored; send it again"
            unavailable = RefusedError(503, cause, {"Retry-After": "5"})
            response = self._refuse(request, unavailable, f" ({describe(error)})")
        # One request for each connection, so that the connection's time limit is the request's.
        response.force_close()
        return response

    async def _receive(self, request: web.Request) -> None:
        most = self._settings.max_body_bytes
        too_large = RefusedError(413, f"the body may have at most {most} bytes")
        if (request.content_length or 0) > most:
            raise too_large
        try:
            await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise RefusedError(400, "the body did not arrive whole and in time") from None
        connection = request.transport and request.transport.get_protocol()
        if isinstance(connection, BoundedConnection):
            connection.allow(WORK_SECONDS + self._settings.timeout)

    def _refuse(
        self, request: web.Request, refusal: RefusedError, detail: str = ""
    ) -> web.Response:
        text = f"{refusal.status} {HTTPStatus(refusal.status).phrase}: {refusal}"
        # Callers ignore replies, so the log is where a refusal gets noticed. It must not flood.
        if not self._log_rate.take(refusal.status, time.monotonic()):
            call = f"{request.method[:20]} {request.path[:100]}"
            logger.warning("%s from %s: %s%s", call, request.remote, text, detail)
        return plain_text(f"{text}\n", refusal.status, refusal.headers)


@asynccontextmanager
async def listening(
    settings: ListenerSettings, routes: Iterable[web.RouteDef]
) -> AsyncIterator[str]:
    """Yields its URL. A route finds the body already read."""
    if settings.token_file:
        read_tokens(settings.token_file)
    guard = _Guard(settings)

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        return await guard.answer(request, handler)

    app = web.Application(middlewares=[guarded], client_max_size=settings.max_body_bytes)
    app.add_routes(routes)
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
        server = await _bind(settings, runner.server)
        try:
            yield f"http://{_endpoint(settings)}"
        finally:
            server.close()
    finally:
        await runner.cleanup()


async def _bind(settings: ListenerSettings, http: web.Server) -> asyncio.Server:
    open_now = OpenConnections()
    try:
        return await asyncio.get_running_loop().create_server(
            lambda: BoundedConnection(http(), open_now, settings.timeout),
            settings.address,
            settings.port,
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        message = f"cannot listen on {_endpoint(settings)}: {cause or error}"
        raise MistakeError("CannotListen", message) from None


def _endpoint(settings: ListenerSettings) -> str:
    host = f"[{settings.address}]" if ":" in settings.address else settings.address
    return f"{host}:{settings.port}"
