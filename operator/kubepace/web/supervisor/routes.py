"""The five routes, with the replies that the Supervisor gave."""

import json
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from aiohttp import web

from kubepace.api.base import Json
from kubepace.web.replies import RefusedError, plain_text
from kubepace.web.supervisor.bodies import (
    AppEnded,
    AppStarted,
    RunEnded,
    read_call,
    read_json,
    read_task,
)
from kubepace.web.supervisor.store import Store

Parsed = TypeVar("Parsed")


def routes(store: Store) -> list[web.RouteDef]:
    return [
        web.get("/", _welcome),
        _post("initTask", read_task, store.init_task),
        _post("updateTask", partial(read_call, RunEnded), store.run_ended),
        _post("initMarathonApp", partial(read_call, AppStarted), store.app_reported),
        _post("endMarathonApp", partial(read_call, AppEnded), store.app_reported),
    ]


async def _welcome(_: web.Request) -> web.Response:
    return plain_text("Welcome\n")


def _post(
    name: str, read: Callable[[Json, float], Parsed], store: Callable[[Parsed], Awaitable[None]]
) -> web.RouteDef:
    async def answer(request: web.Request) -> web.Response:
        raw = await request.read()
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RefusedError(415, "Content-Encoding: the body must not be compressed")
        kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if kind == "text/plain":
            return plain_text(b"Text Message: " + raw)
        if kind != "application/json":
            raise RefusedError(415, "Content-Type: must be application/json")
        body = read_json(raw)
        await store(read(body, time.time()))
        return plain_text(f"JSON Message: {json.dumps(body)}\n")

    # A launcher that was given a URL with a final slash sends two.
    return web.post(f"/{{slashes:/*}}{name}", answer)
