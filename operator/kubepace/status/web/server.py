"""MERGED: The page's routes. Any number of readers share one survey, and none holds up the operator.

Starts and stops the status page's own listener.

Who may see the page: whoever shows the token, in a header or as CLUES's `?secret=`.
"""

import asyncio
import hashlib
import hmac
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

from aiohttp import web

from kubepace.api.settings import StatusPageSettings
from kubepace.common.access_control import (
    matches_token,
    read_tokens,
    require_loopback,
    token_in_header,
    unauthorized_error,
)
from kubepace.common.listener import listening
from kubepace.status.web.pages import PAGES, PageRequest, Query, render
from kubepace.status.web.snapshot import Index, Indexer, SnapshotSource


async def admit(request: web.Request, token_file: Path | None) -> dict[str, str]:
    """Returns the headers that keep a browser admitted once it has dropped `?secret=`."""
    host = request.headers.get("Host", "localhost")
    if not token_file:
        require_loopback(host)
        return {}
    tokens = await asyncio.to_thread(read_tokens, token_file)
    # Browsers share cookies between the ports of a host, which may be different operators.
    cookie = f"kubepace-{hashlib.sha256(_encoded(host)).hexdigest()[:8]}"
    if matches_token(secret := _encoded(request.query.get("secret", "")), tokens):
        secure = "; Secure" if request.headers.get("X-Forwarded-Proto") == "https" else ""
        return {"Set-Cookie": f"{cookie}={_pass(secret)}; Path=/; HttpOnly; SameSite=Lax{secure}"}
    has_pass = matches_token(
        _encoded(request.cookies.get(cookie, "")), [_pass(each).encode() for each in tokens]
    )
    if has_pass or matches_token(token_in_header(request.headers.get("Authorization", "")), tokens):
        return {}
    raise unauthorized_error()


def _pass(token: bytes) -> str:
    """Good for reading only, whereas CLUES's token also switches machines."""
    return hmac.new(token, b"kubepace status page", hashlib.sha256).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


SNAPSHOT_MAX_AGE_SECONDS = 1.0

_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "kubepace",
    "X-Content-Type-Options": "nosniff",
}

Answer = Callable[[web.Request], Awaitable[web.Response]]


class StatusPage:
    def __init__(self, board: SnapshotSource) -> None:
        self._board, self._surveyor = board, Indexer()
        self._survey: Index | None = None
        self._surveyed_at = -math.inf
        self._one_at_a_time = asyncio.Lock()

    def routes(self, token_file: Path | None) -> list[web.RouteDef]:
        """They check the token themselves, since it need not come in a header."""
        answers: dict[str, Answer] = {route: partial(self._page, route) for route in PAGES}
        answers |= {f"/assets/{name}": partial(_asset, name) for name in _ASSETS}
        return [web.get(path, partial(_guarded, token_file, a)) for path, a in answers.items()]

    async def _page(self, route: str, request: web.Request) -> web.Response:
        query = Query(request.query)
        async with self._one_at_a_time:
            visit = PageRequest(
                route, request.match_info, query, await self._current(), time.time()
            )
            status, page = await asyncio.to_thread(render, visit)
        return web.Response(status=status, text=page, content_type="text/html")

    async def _current(self) -> Index:
        if self._survey is None or time.monotonic() - self._surveyed_at > SNAPSHOT_MAX_AGE_SECONDS:
            reading = await self._board.read()
            self._survey = await asyncio.to_thread(self._surveyor.index, reading, time.time())
            self._surveyed_at = time.monotonic()
        return self._survey


async def _guarded(token_file: Path | None, answer: Answer, request: web.Request) -> web.Response:
    admission = await admit(request, token_file)
    response = await answer(request)
    response.headers.update(_HEADERS | admission)
    return response


async def _asset(name: str, _: web.Request) -> web.Response:
    body = await asyncio.to_thread((files(__package__) / "assets" / name).read_bytes)
    return web.Response(body=body, content_type=_ASSETS[name], charset="utf-8")


logger = logging.getLogger(__name__)


@asynccontextmanager
async def status_page(settings: StatusPageSettings | None, site: StatusPage) -> AsyncIterator[None]:
    if settings is None:
        yield
        return
    if settings.token_file:
        read_tokens(settings.token_file)
    listener = settings.model_copy(update={"token_file": None})
    async with listening(listener, site.routes(settings.token_file)) as url:
        logger.info("The status page is at %s/", url)
        yield
