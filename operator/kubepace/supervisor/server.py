"""Serves the Supervisor's five REST routes, with the replies that the Supervisor gave."""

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
from kubepace.common.errors import TransientError
from kubepace.common.listener import HttpError, listening, plain_text
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.supervisor import bodies
from kubepace.supervisor.deadline_jobs import RouteConfig
from kubepace.supervisor.store import Store

Parsed = TypeVar("Parsed")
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
        _warn_of_misconfiguration(config, settings.namespaces, settings.selector)
        sweeping = asyncio.create_task(_sweep(store, config))
        try:
            yield
        finally:
            sweeping.cancel()


def routes(store: Store) -> list[web.RouteDef]:
    return [
        web.get("/", _welcome),
        _post("initTask", bodies.read_task, store.init_task),
        _post("updateTask", partial(bodies.read_call, bodies.RunEnded), store.run_ended),
        _post("initMarathonApp", partial(bodies.read_call, bodies.AppStarted), store.app_reported),
        _post("endMarathonApp", partial(bodies.read_call, bodies.AppEnded), store.app_reported),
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
        body = bodies.read_json(raw)
        await store(read(body, time.time()))
        return plain_text(f"JSON Message: {json.dumps(body)}\n")

    # A launcher that was given a URL with a final slash sends two.
    return web.post(f"/{{slashes:/*}}{name}", answer)


def _warn_of_misconfiguration(config: RouteConfig, served: list[str], selector: str | None) -> None:
    if selector:
        logger.warning(
            "DeadlineJobs from /initTask have none of your labels, so this operator serves them"
            " only if its selector %r matches them anyway, as shard!=a would",
            selector,
        )
    if served and config.namespace not in served:
        logger.warning(
            "This operator does not serve namespace %s, so it will ignore the DeadlineJobs from"
            " /initTask. Add it with --namespace, or set supervisor.namespace",
            config.namespace,
        )
    if not config.connection_names.keys() & {"chronos", "marathon"}:
        logger.warning(
            "No Chronos or Marathon connection is granted to namespace %s, so /initTask will"
            " refuse every job",
            config.namespace,
        )


async def _sweep(store: Store, config: RouteConfig) -> None:
    # Without Marathon there are no early callbacks, and their ConfigMap may be forbidden.
    while "marathon" in config.connection_names:
        try:
            await store.sweep()
        except TransientError as error:
            logger.warning("Cannot deliver or expire early callbacks: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
