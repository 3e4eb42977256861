"""MERGED: Starts and stops the Supervisor's routes.

The five routes, with the replies that the Supervisor gave.
"""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

from aiohttp import web

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.common.access_control import HttpError, plain_text
from kubepace.common.errors import TransientError
from kubepace.common.listener import listening
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.supervisor.bodies import (
    AppEnded,
    AppStarted,
    RunEnded,
    read_call,
    read_json,
    read_task,
)
from kubepace.supervisor.deadline_jobs import RouteConfig
from kubepace.supervisor.store import Store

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
            raise HttpError(415, "Content-Encoding: the body must not be compressed")
        kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if kind == "text/plain":
            return plain_text(b"Text Message: " + raw)
        if kind != "application/json":
            raise HttpError(415, "Content-Type: must be application/json")
        body = read_json(raw)
        await store(read(body, time.time()))
        return plain_text(f"JSON Message: {json.dumps(body)}\n")

    # A launcher that was given a URL with a final slash sends two.
    return web.post(f"/{{slashes:/*}}{name}", answer)


logger = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0


@asynccontextmanager
async def supervisor_routes(
    settings: Settings, kube: KubeClient, events: EventRecorder
) -> AsyncIterator[None]:
    if settings.supervisor is None:
        yield
        return
    config = RouteConfig.of(settings.supervisor, settings.connections, kube.credentials.namespace)
    store = Store(kube, events, config)
    async with listening(config.settings, routes(store)) as url:
        logger.info("The Supervisor's routes are at %s, for namespace %s", url, config.namespace)
        _warn_of_gaps(config, settings.namespaces, settings.selector)
        sweeping = asyncio.create_task(_sweep(store, config))
        try:
            yield
        finally:
            sweeping.cancel()


def _warn_of_gaps(config: RouteConfig, served: list[str], selector: str | None) -> None:
    if selector:
        logger.warning(
            "What /initTask creates has none of your labels, so this operator steers it only if"
            " the selector %r matches that, as shard!=a does",
            selector,
        )
    if served and config.namespace not in served:
        logger.warning(
            "This operator does not serve namespace %s, so it will not steer what /initTask"
            " creates. Add it with --namespace, or set supervisor.namespace",
            config.namespace,
        )
    if not config.names.keys() & {"chronos", "marathon"}:
        logger.warning(
            "No Chronos or Marathon connection is granted to namespace %s, so /initTask will"
            " refuse every job",
            config.namespace,
        )


async def _sweep(store: Store, config: RouteConfig) -> None:
    # A site with only Chronos has no early callbacks, and needs no right to their ConfigMap.
    while "marathon" in config.names:
        try:
            await store.sweep()
        except TransientError as error:
            logger.warning("Cannot look after early callbacks: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
