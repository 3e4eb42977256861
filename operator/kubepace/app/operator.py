"""MERGED: Runs the operator until it is told to stop.

Checks that our own kinds can be listed, since kopf would wait for them in silence.
"""

import asyncio
import gc
import itertools
import logging
import signal
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

import aiohttp
import kopf

from kubepace.api.base import API_VERSION
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.names import GROUP, VERSION
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.app.kopf_session import KopfSession
from kubepace.app.probes import monitoring
from kubepace.app.status_source import LiveBoard
from kubepace.app.task_runner import TaskRunner
from kubepace.app.wiring import Wiring
from kubepace.clues.server import clues_interface
from kubepace.common.errors import TerminalError, TransientError
from kubepace.deadlinejob.adoption.controller import AdoptionController
from kubepace.deadlinejob.restorer import Restorer
from kubepace.kube.auth import Credentials
from kubepace.kube.client import PAGE_SIZE, ApiBackoff, ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager
from kubepace.status.web.server import StatusPage, status_page
from kubepace.supervisor.server import supervisor_routes

logger = logging.getLogger(__name__)


async def patiently(check: Callable[[], Awaitable[None]]) -> None:
    """Repeats a check at start-up for as long as the API server is too busy to answer it."""
    back_off = ApiBackoff()
    while True:
        try:
            return await check()
        except ApiError as error:
            if error.code != 429:
                raise
            pause = back_off.after(error)
            logger.warning("The API server is busy; trying again in %.0f s: %s", pause, error)
            await asyncio.sleep(pause)


async def check_access(kube: KubeClient, loop: Manager, namespaces: Sequence[str]) -> None:
    """A served namespace may have been deleted with its Role, which must not stop the others."""
    scopes = namespaces or [""]
    refusals: dict[str, ApiError] = {}
    for plural, namespace in itertools.product(loop.controllers, scopes):
        path = Resource(API_VERSION, plural).path(namespace)
        try:
            await kube.get(path, loop.selection | {"limit": "1"})
        except ApiError as error:
            if error.code == 429:
                raise
            if error.code != 403:
                raise _explained(error, plural) from error
            refusals.setdefault(namespace, error)
    if refusals.keys() == set(scopes):
        message = f"{refusals[scopes[0]]}. Grant the role in examples/rbac.yaml, or set --namespace"
        if any(kind.plural in message for kind in (POWER_POOL, CAPACITY_REQUEST)):
            message += ", or set power.enabled to false"
        raise TerminalError("Forbidden", message)
    for namespace, refusal in refusals.items():
        logger.warning("Namespace %s is not served until this is mended: %s", namespace, refusal)


def _explained(error: ApiError, plural: str) -> Exception:
    if error.code == 404:
        message = f"The CRD {plural}.{GROUP} is missing. Run: kubepace crds | kubectl apply -f -"
        return TerminalError("NoCrds", message)
    if error.code == 401:
        message = "The API server does not accept the credentials; they may have expired"
        return TerminalError("Unauthorized", message)
    return TransientError(f"the API server answered {error.code}: {error}")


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
        kube = KubeClient(await Credentials.load(kubeconfig, context))
        cleanup.push_async_callback(kube.close)
        settings = settings.granting(own_connections, kube.credentials.namespace)
        events = EventRecorder(kube)
        wiring = Wiring(settings, kube, events, cleanup)
        leadership = Leadership(kube, settings, wiring.switch)
        loop = Manager(
            kube, wiring.exclusive_controllers(leadership.scope), settings, wiring.reporter_for
        )
        await patiently(lambda: check_access(kube, loop, settings.namespaces))
        listeners = await cleanup.enter_async_context(AsyncExitStack())
        duties = [wiring.histories.expire]
        adoption = AdoptionController(kube, events, settings, leadership.scope.lease)
        senders = events, wiring.publisher
        restorer = Restorer(kube, events, settings, loop, leadership.is_leading)
        work = TaskRunner(loop, adoption, restorer, leadership, senders, settings.workers, duties)
        await listeners.enter_async_context(supervisor_routes(settings, kube, events))
        board = LiveBoard(kube, loop, leadership, wiring.lookout, settings)
        cleanup.callback(board.close)
        site = StatusPage(board)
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
    kube: KubeClient,
    loop: Manager,
    work: TaskRunner,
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


def _kopf_settings(loop: Manager) -> kopf.OperatorSettings:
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
