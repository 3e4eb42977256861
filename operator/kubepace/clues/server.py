"""MERGED: Starts and stops CLUES's interface.

Admits an XML-RPC call, and hands it to its method.

XML-RPC as it travels. The standard reader would expand entities, and nest without limit.
"""

import inspect
import logging
import re
import time
import xmlrpc.client
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat
from xmlrpc.client import INVALID_METHOD_PARAMS, METHOD_NOT_FOUND, Fault

from aiohttp import web

from kubepace.api.settings import Settings
from kubepace.clues.arguments import DeclinedError
from kubepace.clues.capacity_requests import RequestStore, RequestWaiters, memory_unit
from kubepace.clues.machines import Machines
from kubepace.clues.methods import METHODS, Backend, Call
from kubepace.common.access_control import (
    HttpError,
    RateLimiter,
    is_valid_token,
    read_tokens,
    require_loopback,
)
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.listener import keep_open, listening
from kubepace.kube.client import KubeClient
from kubepace.status.web.server import StatusPage

MAX_DEPTH = 16

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# What the parser and the standard library's converters raise at text that they cannot use.
_MALFORMED = (
    expat.ExpatError,
    xmlrpc.client.Error,
    ArithmeticError,
    LookupError,
    TypeError,
    ValueError,
)


def read_call(body: bytes) -> tuple[str, tuple[object, ...]]:
    """The method's name, and its arguments."""
    values = xmlrpc.client.Unmarshaller()
    values.xml(None, None)  # type: ignore[arg-type]  # The parser has decoded the text already.
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise HttpError(400, f"elements may be nested at most {MAX_DEPTH} deep")
        values.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        values.end(tag)

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = values.data
    try:
        parser.Parse(body, True)
        arguments = values.close()
    except _MALFORMED as error:
        # Only the parser's own words are sure not to quote a token.
        detail = f" ({error})" if isinstance(error, expat.ExpatError) else ""
        raise HttpError(400, f"the body is not an XML-RPC call{detail}") from None
    if not (method := values.getmethodname()):
        raise HttpError(400, "the body names no method")
    return method, arguments


def write_reply(value: str | list[bool | int | str] | xmlrpc.client.Fault) -> bytes:
    reply = value if isinstance(value, xmlrpc.client.Fault) else (value,)
    return _NOT_IN_XML.sub("\ufffd", xmlrpc.client.dumps(reply, methodresponse=True)).encode()


def _refuse_doctype(*_: object) -> NoReturn:
    """Entities can be declared only there. The parser finds it in any encoding."""
    raise HttpError(400, "the body must have no DOCTYPE and no entities")


logger = logging.getLogger(__name__)

CLUES_VERSION = "2.3.0"

# A browser that is shown the reply must not run what it quotes.
_HEADERS = {
    "Content-Security-Policy": "sandbox",
    "X-Content-Type-Options": "nosniff",
    "Server": "kubepace",
}


def routes(backend: Backend, token_file: Path | None) -> list[web.RouteDef]:
    answer = _Endpoint(backend, token_file).answer
    return [web.post("/RPC2", answer), web.post("/", answer)]


class _Endpoint:
    def __init__(self, backend: Backend, token_file: Path | None) -> None:
        self._backing, self._token_file = backend, token_file
        self._version = f"{CLUES_VERSION}+kubepace.{version('kubepace')}"
        self._log_rate = RateLimiter(per_second=1, burst=100)

    async def answer(self, request: web.Request) -> web.Response:
        self._check_headers(request)
        name, arguments = read_call(await request.read())
        body = write_reply(await self._dispatch(request, name, arguments))
        return web.Response(body=body, content_type="text/xml", charset="utf-8", headers=_HEADERS)

    def _check_headers(self, request: web.Request) -> None:
        # A page can post a form to loopback.
        if "Origin" in request.headers:
            raise HttpError(403, "Origin: web pages may not call")
        if not self._token_file:
            require_loopback(request.headers.get("Host", "localhost"))
        if request.content_type not in ("text/xml", "application/xml"):
            raise HttpError(415, "Content-Type: must be text/xml")
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise HttpError(415, "Content-Encoding: the body must not be compressed")

    async def _dispatch(
        self, request: web.Request, name: str, arguments: tuple[object, ...]
    ) -> str | list[bool | int | str] | Fault:
        if name == "version":
            return (
                Fault(INVALID_METHOD_PARAMS, "takes no arguments") if arguments else self._version
            )
        if not (method := METHODS.get(name)):
            return Fault(METHOD_NOT_FOUND, f"there is no method {name[:40]!r}")
        call = Call(self._backing, partial(keep_open, request))
        try:
            inspect.signature(method).bind(call, *arguments)
        except TypeError as error:
            return Fault(INVALID_METHOD_PARAMS, f"{name}: {error}")
        if not await self._admits(arguments[0]):
            return self._decline(request, name, "the token is wrong; see CLUES_SECRET_TOKEN")
        try:
            return [True, await method(call, *arguments)]
        except (DeclinedError, TransientError, TerminalError) as error:
            return self._decline(request, name, str(error))

    async def _admits(self, token: object) -> bool:
        if not isinstance(token, str):
            return False
        return not self._token_file or await is_valid_token(token.encode(), self._token_file)

    def _decline(self, request: web.Request, name: str, cause: str) -> list[bool | int | str]:
        if not self._log_rate.take(name, time.monotonic()):
            logger.warning("%s from %s: %s", name, request.remote, cause)
        return [False, cause]


@asynccontextmanager
async def clues_interface(
    settings: Settings, kube: KubeClient, site: StatusPage
) -> AsyncIterator[None]:
    if (clues := settings.clues) is None:
        yield
        return
    if clues.token_file:
        read_tokens(clues.token_file)
    machines = Machines(kube, clues.pool)
    with closing(RequestStore(kube, machines, clues, settings.selector)) as queue:
        room = RequestWaiters(queue.is_pending)
        backend = Backend(machines, queue, room, memory_unit(clues))
        # The token is an argument, so the listener must not look for it in a header.
        listener = clues.model_copy(update={"token_file": None})
        served = [*routes(backend, clues.token_file), *site.routes(clues.token_file)]
        async with listening(listener, served) as url:
            logger.info("CLUES's interface is at %s/RPC2, for PowerPool %s", url, clues.pool)
            with closing(room):
                yield
