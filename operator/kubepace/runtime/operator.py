"""Runs the operator until it is told to stop."""

import asyncio
import gc
import itertools
import logging
import signal
from collections.abc import Collection, Iterator
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

import aiohttp
import kopf

from kubepace.adapters.kube.client import PAGE_SIZE, Kube
from kubepace.adapters.kube.credentials import Credentials
from kubepace.adapters.kube.events import Events
from kubepace.api.names import GROUP, VERSION
from kubepace.api.settings import Settings
from kubepace.runtime.access import check_access, patiently
from kubepace.runtime.adoption import AdoptionLoop
from kubepace.runtime.board import LiveBoard
from kubepace.runtime.kopf_session import KopfSession
from kubepace.runtime.lease import Leadership
from kubepace.runtime.loop import Loop
from kubepace.runtime.monitoring import monitoring
from kubepace.runtime.restorer import Restorer
from kubepace.runtime.wiring import Wiring
from kubepace.runtime.work import Work
from kubepace.web.clues.service import clues_interface
from kubepace.web.status.service import status_page
from kubepace.web.status.site import Site
from kubepace.web.supervisor.service import supervisor_routes

logger = logging.getLogger(__name__)

# At Python's default, the samples of each poll set off collections that walk the whole cache.
COLLECT_AFTER_OBJECTS = 50_000


async def run_operator(
    settings: Settings,
    kubeconfig: str | None,
    context: str | None,
    own_connections: Collection[str] = (),
) -> None:
    """`own_connections` are granted to the operator's namespace, once that is known."""
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    # kopf takes these signals over once it runs. Until then they must end a slow start.
    serving = asyncio.create_task(_serve(settings, kubeconfig, context, own_connections))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with suppress(asyncio.CancelledError):
        await serving
    logger.info("Stopped")


async def _serve(
    settings: Settings,
    kubeconfig: str | None,
    context: str | None,
    own_connections: Collection[str],
) -> None:
    async with AsyncExitStack() as cleanup:
        kube = Kube(await Credentials.load(kubeconfig, context))
        cleanup.push_async_callback(kube.close)
        settings = settings.granting(own_connections, kube.credentials.namespace)
        events = Events(kube)
        wiring = Wiring(settings, kube, events, cleanup)
        leadership = Leadership(kube, settings, wiring.switch)
        loop = Loop(
            kube, wiring.exclusive_controllers(leadership.scope), settings, wiring.reporter_for
        )
        await patiently(lambda: check_access(kube, loop, settings.namespaces))
        listeners = await cleanup.enter_async_context(AsyncExitStack())
        duties = [wiring.histories.expire]
        adoption = AdoptionLoop(kube, events, settings, leadership.scope.lease)
        senders = events, wiring.publisher
        restorer = Restorer(kube, events, settings, loop, leadership.is_leading)
        work = Work(loop, adoption, restorer, leadership, senders, settings.workers, duties)
        await listeners.enter_async_context(supervisor_routes(settings, kube, events))
        board = LiveBoard(kube, loop, leadership, wiring.lookout, settings)
        cleanup.callback(board.close)
        site = Site(board)
        await listeners.enter_async_context(clues_interface(settings, kube, site))
        await listeners.enter_async_context(status_page(settings.status_page, site))
        await listeners.enter_async_context(
            monitoring(settings.monitoring, loop, leadership, work.tasks)
        )
        await patiently(leadership.check_access)
        try:
            await kopf.operator(
                registry=_registry(kube, loop, work, settings, listeners),
                settings=_kopf_settings(loop),
                clusterwide=not settings.namespaces,
                namespaces=settings.namespaces,
                standalone=True,
            )
        except Exception:
            # kopf gives up when a CRD is deleted, and does not say so in plain words.
            await check_access(kube, loop, settings.namespaces)
            raise


def _registry(
    kube: Kube,
    loop: Loop,
    work: Work,
    settings: Settings,
    listeners: AsyncExitStack,
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        server = kube.credentials.server
        session = cast("aiohttp.ClientSession", KopfSession(kube, loop.on_watch_failed))
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        work.start()
        logger.info("Using %s", kube.credentials)
        logger.info("Serving %s", ", ".join(settings.namespaces) or "all namespaces")

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        # First, or kopf would wait for their open requests and then cancel them.
        await listeners.aclose()
        await work.stop()

    async def on_event(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        loop.on_event(resource.plural, event["type"], dict(event["object"]))

    for plural in loop.controllers:
        kopf.on.event(GROUP, VERSION, plural, registry=registry, id=plural)(on_event)
    return registry


class _Patience:
    """Retries without end, since an API server that is away is no reason to exit."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((1, 1, 2, 3), itertools.repeat(5))


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf copies each object to tell what changed, which only handlers that we lack would ask."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _kopf_settings(loop: Loop) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    # Scanning would need the right to watch every CRD and namespace.
    settings.scanning.disabled = True
    if selector := loop.selection["labelSelector"]:
        for plural in loop.controllers:
            settings.watching.label_selectors[GROUP, VERSION, plural] = selector
    settings.watching.chunk_size = PAGE_SIZE
    settings.networking.connect_timeout = 5
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = _Patience()
    settings.process.ultimate_exiting_timeout = 20
    return settings
