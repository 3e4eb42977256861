"""The server for CLUES's XML-RPC interface, with its methods and the checks of each call.

A web page must not be able to switch machines through its visitor's browser. So a call is refused
if it has an `Origin` header or is not XML. Without a token file, its `Host` must also be loopback.
"""

import inspect
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from importlib.metadata import version
from inspect import iscoroutinefunction
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat
from xmlrpc.client import INVALID_METHOD_PARAMS, METHOD_NOT_FOUND, Error, Fault, Unmarshaller, dumps

from aiohttp import web

from kubepace.api.capacityrequest import MAX_TASKS
from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.powernode import OnceAction
from kubepace.api.settings import Settings
from kubepace.api.units import MAX_CORES, parse_amount
from kubepace.clues import DeclinedError
from kubepace.clues.capacity_requests import RequestStore, RequestWaiters, request_line
from kubepace.clues.machines import Machines, node_description, status_table
from kubepace.common import listener
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import KubeClient
from kubepace.status.web.server import StatusPage

MAX_MEMORY_BYTES = 10**18
MAX_DEPTH = 16
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The parser and the standard library's converters raise these at text that they cannot use.
_MALFORMED = expat.ExpatError, Error, ArithmeticError, LookupError, TypeError, ValueError
logger = logging.getLogger(__name__)
_VERSION = f"2.3.0+kubepace.{version('kubepace')}"
# A browser that is shown the reply must not run what it quotes.
_HEADERS = {
    "Content-Security-Policy": "sandbox",
    "X-Content-Type-Options": "nosniff",
    "Server": "kubepace",
}


@dataclass(frozen=True)
class Methods:
    """Each public method is an XML-RPC method. The server has checked `token` before the call."""

    machines: Machines
    requests: RequestStore
    waiters: RequestWaiters
    memory_unit: int
    """The bytes in one unit of the callers' memory sizes."""
    keep_open: Callable[[], bool] = lambda: True
    """Extends the present call's time limit, and says whether its client is still there."""

    async def login(self, token: str) -> str:
        return token

    async def status(self, token: str, node: object) -> str:
        """Return the table of all machines. CLUES ignores `node` too."""
        return status_table(await self.machines.all(), self.memory_unit, time.time())

    async def get_node_description(self, token: str, node: object, xml: object = True) -> str:
        machine = await self.machines.get(_text("node", node))
        return node_description(machine, self.memory_unit, as_xml=_boolean("xml", xml))

    async def poweron(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.POWER_ON, "powered on")

    async def poweroff(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.POWER_OFF, "powered off")

    async def reset_node_state(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.RESET, "reset")

    async def enable_node(self, token: str, node: object, enable: object) -> str:
        await self.machines.enable(_text("node", node), _boolean("enable", enable))
        return f"node {node} is {'enabled' if enable else 'disabled'}"

    async def request_create(
        self,
        token: str,
        cpu: object,
        memory: object,
        tasks: object,
        per_node: object = -1,
        expression: object = "",
        job_id: object = -1,
        job_nodes: object = (),
    ) -> int:
        """Create a CapacityRequest, and return its ID. CLUES ignores `job_nodes` too."""
        cores, count = _number("cpu", cpu), _integer("tasks", tasks)
        # The wrappers pass a negative size for one that they could not read.
        size = math.ceil(Decimal(str(max(_number("memory", memory), 0))) * self.memory_unit)
        cap, job = _integer("per_node", per_node), _integer("job_id", job_id)
        if not 0 <= cores <= MAX_CORES:
            raise DeclinedError(f"cpu must be from 0 to {MAX_CORES} cores")
        if size >= MAX_MEMORY_BYTES:
            raise DeclinedError(f"memory must be under {MAX_MEMORY_BYTES:.0e} bytes")
        if not 1 <= count <= MAX_TASKS:
            raise DeclinedError(f"tasks must be from 1 to {MAX_TASKS}")
        resources = {CPU: f"{math.ceil(Decimal(str(cores)) * 1000)}m"} if cores else {}
        resources |= {MEMORY: str(size)} if size else {}
        spec = {"count": count, "resources": resources}
        spec |= {"maxPerNode": cap} if 0 < cap < count else {}
        return await self.requests.create(spec, _text("expression", expression).strip(), job)

    async def request_wait(self, token: str, request: object, timeout: object) -> bool:
        number, seconds = _integer("id", request), _number("timeout", timeout)
        return await self.waiters.wait(number, seconds, self.keep_open)

    async def request_pending(self, token: str, request: object) -> bool:
        return await self.requests.is_pending(_integer("id", request))

    async def get_requests(self, token: str) -> str:
        return "".join(request_line(each, self.memory_unit) for each in await self.requests.all())

    async def _order(self, node: object, action: OnceAction, done: str) -> str:
        if await self.machines.order(_text("node", node), action):
            return f"node {node} is being {done}"
        return f"node {node} is to be {done}, but its pool has not yet taken up the order"


METHODS: dict[str, Callable[..., Awaitable[bool | int | str]]] = {
    name: each
    for name, each in vars(Methods).items()
    if iscoroutinefunction(each) and name[0] != "_"
}


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise DeclinedError(f"{name} must be a string")
    return value


def _boolean(name: str, value: object) -> bool:
    if value not in (True, False):
        raise DeclinedError(f"{name} must be a boolean")
    return bool(value)


def _number(name: str, value: object) -> float:
    # Slurm's wrapper passes one of its numbers as a string.
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    raise DeclinedError(f"{name} must be a number")


def _integer(name: str, value: object) -> int:
    if not (number := _number(name, value)).is_integer() or abs(number) >= 2**63:
        raise DeclinedError(f"{name} must be a whole number of at most 64 bits")
    return int(number)


@asynccontextmanager
async def clues_interface(
    settings: Settings, kube: KubeClient, page: StatusPage
) -> AsyncIterator[None]:
    """Listen while the context lasts, if `clues` is set. The status page is served there too."""
    if (clues := settings.clues) is None:
        yield
        return
    if clues.token_file:
        listener.read_tokens(clues.token_file)
    machines = Machines(kube, clues.pool)
    with closing(RequestStore(kube, machines, clues, settings.selector)) as requests:
        waiters = RequestWaiters(requests.is_pending)
        memory_unit = int(parse_amount(f"1{clues.memory_unit.removesuffix('B')}"))
        methods = Methods(machines, requests, waiters, memory_unit)
        # The token is an argument, so the listener must not look for it in a header.
        tokenless = clues.model_copy(update={"token_file": None})
        served = [*routes(methods, clues.token_file), *page.routes(clues.token_file)]
        async with listener.listening(tokenless, served) as url:
            logger.info("CLUES's interface is at %s/RPC2, for PowerPool %s", url, clues.pool)
            with closing(waiters):
                yield


def routes(methods: Methods, token_file: Path | None) -> list[web.RouteDef]:
    answer = _Endpoint(methods, token_file).answer
    return [web.post("/RPC2", answer), web.post("/", answer)]


class _Endpoint:
    def __init__(self, methods: Methods, token_file: Path | None) -> None:
        self._methods, self._token_file = methods, token_file
        self._log_rate = listener.RateLimiter(per_second=1, burst=100)

    async def answer(self, request: web.Request) -> web.Response:
        self._check_headers(request)
        name, arguments = _read_call(await request.read())
        result = await self._dispatch(request, name, arguments)
        reply = dumps(result if isinstance(result, Fault) else (result,), methodresponse=True)
        body = _NOT_IN_XML.sub("\ufffd", reply).encode()
        return web.Response(body=body, content_type="text/xml", charset="utf-8", headers=_HEADERS)

    def _check_headers(self, request: web.Request) -> None:
        if "Origin" in request.headers:
            raise listener.HttpError(403, "Origin: web pages may not call")
        if not self._token_file:
            listener.require_loopback(request.headers.get("Host", "localhost"))
        if request.content_type not in ("text/xml", "application/xml"):
            raise listener.HttpError(415, "Content-Type: must be text/xml")
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise listener.HttpError(415, "Content-Encoding: the body must not be compressed")

    async def _dispatch(
        self, request: web.Request, name: str, arguments: tuple[object, ...]
    ) -> str | list[bool | int | str] | Fault:
        if name == "version":
            return Fault(INVALID_METHOD_PARAMS, "takes no arguments") if arguments else _VERSION
        if not (method := METHODS.get(name)):
            return Fault(METHOD_NOT_FOUND, f"there is no method {name[:40]!r}")
        call = replace(self._methods, keep_open=partial(listener.keep_open, request))
        try:
            inspect.signature(method).bind(call, *arguments)
        except TypeError as error:
            return Fault(INVALID_METHOD_PARAMS, f"{name}: {error}")
        if not await self._is_authorized(arguments[0]):
            return self._decline(request, name, "the token is wrong; see CLUES_SECRET_TOKEN")
        try:
            return [True, await method(call, *arguments)]
        except (DeclinedError, TransientError, TerminalError) as error:
            return self._decline(request, name, str(error))

    async def _is_authorized(self, token: object) -> bool:
        if not isinstance(token, str):
            return False
        return not self._token_file or await listener.is_valid_token(
            token.encode(), self._token_file
        )

    def _decline(self, request: web.Request, name: str, cause: str) -> list[bool | int | str]:
        if not self._log_rate.take(name, time.monotonic()):
            logger.warning("%s from %s: %s", name, request.remote, cause)
        return [False, cause]


def _read_call(body: bytes) -> tuple[str, tuple[object, ...]]:
    """Parse a method and its arguments. `xmlrpc` alone would expand entities and nest deeply."""
    values = Unmarshaller()
    values.xml(None, None)  # type: ignore[arg-type]  # The parser has decoded the text already.
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise listener.HttpError(400, f"elements may be nested at most {MAX_DEPTH} deep")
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
        # Only the parser's own messages are sure not to quote a token.
        detail = f" ({error})" if isinstance(error, expat.ExpatError) else ""
        raise listener.HttpError(400, f"the body is not an XML-RPC call{detail}") from None
    if not (method := values.getmethodname()):
        raise listener.HttpError(400, "the body names no method")
    return method, arguments


def _refuse_doctype(*_: object) -> NoReturn:
    """Refuse a DOCTYPE, in any encoding, since entities can be declared only there."""
    raise listener.HttpError(400, "the body must have no DOCTYPE and no entities")
