"""Serves the status page over HTTP, and checks who may see it.

All readers share at most one snapshot a second, and none is taken while no page is open. Pages are
rendered in a thread, one at a time, so that they do not hold up the reconciles.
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
from kubepace.common import listener
from kubepace.status.web.pages import TEMPLATES, Query, render
from kubepace.status.web.reports import Report, ReportCache
from kubepace.status.web.snapshot import Index, SnapshotSource

logger = logging.getLogger(__name__)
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
Handler = Callable[[web.Request], Awaitable[web.Response]]


class StatusPage:
    """The page's routes, which its own listener and that of CLUES's interface both serve."""

    def __init__(self, source: SnapshotSource) -> None:
        self._source = source
        self._index: Index | None = None
        self._indexed_at = -math.inf
        self._rendering = asyncio.Lock()
        self._reports = ReportCache()

    def routes(self, token_file: Path | None) -> list[web.RouteDef]:
        """Return routes that check the token themselves, since it need not come in a header."""
        handlers: dict[str, Handler] = {route: partial(self._page, route) for route in TEMPLATES}
        handlers |= {f"/assets/{name}": partial(_asset, name) for name in _ASSETS}
        slashed = (f"{route}/" for route in TEMPLATES if not route.endswith("/"))
        handlers |= {path: _without_slash for path in slashed if path not in TEMPLATES}
        handlers |= {"/status": partial(_redirect, "./"), "/status/": partial(_redirect, "../")}
        return [web.get(path, partial(_guarded, token_file, h)) for path, h in handlers.items()]

    async def _page(self, route: str, request: web.Request) -> web.Response:
        query, names = Query(request.query), request.match_info
        report = await self._report(TEMPLATES[route], request)
        async with self._rendering:
            index = await self._current_index()
            status, html = await asyncio.to_thread(
                render, route, names, query, index, time.time(), report
            )
        return web.Response(status=status, text=html, content_type="text/html")

    async def _report(self, template: str, request: web.Request) -> Report | None:
        """Wait for the savings that a page shows, without holding up the other pages."""
        if template not in ("reports.html", "overview.html"):
            return None
        async with self._rendering:
            lister = (await self._current_index()).snapshot.reports
        chosen = dict(request.query) if template == "reports.html" else {}
        return await self._reports.read(lister, chosen, time.time())

    async def _current_index(self) -> Index:
        if self._index is None or time.monotonic() - self._indexed_at > SNAPSHOT_MAX_AGE_SECONDS:
            snapshot = await self._source.read()
            self._index = await asyncio.to_thread(Index, snapshot, time.time(), self._index)
            self._indexed_at = time.monotonic()
        return self._index


@asynccontextmanager
async def status_page(settings: StatusPageSettings | None, page: StatusPage) -> AsyncIterator[None]:
    if settings is None:
        yield
        return
    if settings.token_file:
        listener.read_tokens(settings.token_file)
    tokenless = settings.model_copy(update={"token_file": None})
    async with listener.listening(tokenless, page.routes(settings.token_file)) as url:
        logger.info("The status page is at %s/", url)
        yield


async def _guarded(token_file: Path | None, handler: Handler, request: web.Request) -> web.Response:
    cookie = await _authenticate(request, token_file)
    response = await handler(request)
    response.headers.update(_HEADERS | cookie)
    return response


async def _without_slash(request: web.Request) -> web.Response:
    return await _redirect(f"../{request.rel_url.raw_parts[-2]}", request)


async def _redirect(path: str, request: web.Request) -> web.Response:
    """Redirect by a relative path, so that it works under any prefix."""
    # A secret has just been exchanged for a cookie, and must go no further.
    query = request.rel_url.without_query_params("secret").raw_query_string
    return web.Response(status=302, headers={"Location": f"{path}?{query}" if query else path})


async def _asset(name: str, _: web.Request) -> web.Response:
    body = await asyncio.to_thread((files(__package__) / "assets" / name).read_bytes)
    return web.Response(body=body, content_type=_ASSETS[name], charset="utf-8")


async def _authenticate(request: web.Request, token_file: Path | None) -> dict[str, str]:
    """Check the token. One that came as `?secret=` is exchanged for a `Set-Cookie` header."""
    host = request.headers.get("Host", "localhost")
    if not token_file:
        listener.require_loopback(host)
        return {}
    tokens = await asyncio.to_thread(listener.read_tokens, token_file)
    # Browsers share cookies between the ports of a host, which may be different operators.
    cookie = f"kubepace-{hashlib.sha256(_encoded(host)).hexdigest()[:8]}"
    if listener.matches_token(secret := _encoded(request.query.get("secret", "")), tokens):
        options = "Path=/; HttpOnly; SameSite=Lax"
        options += "; Secure" if request.headers.get("X-Forwarded-Proto") == "https" else ""
        return {"Set-Cookie": f"{cookie}={_cookie_value(secret)}; {options}"}
    valid_cookies = [_cookie_value(each).encode() for each in tokens]
    has_cookie = listener.matches_token(_encoded(request.cookies.get(cookie, "")), valid_cookies)
    in_header = listener.token_in_header(request.headers.get("Authorization", ""))
    if has_cookie or listener.matches_token(in_header, tokens):
        return {}
    raise listener.unauthorized_error()


def _cookie_value(token: bytes) -> str:
    """Derive a read-only value from the token, which on CLUES's port also switches machines."""
    return hmac.new(token, b"kubepace status page", hashlib.sha256).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
