"""The operator's process: its start-up checks, its background tasks, and kopf.

`run_operator` builds everything with `Wiring`, opens the listeners, and hands over to kopf, which
feeds watch events to the manager until a signal stops it.
"""

import asyncio
import contextvars
import gc
import itertools
import logging
import signal
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, Protocol, cast

import aiohttp
import kopf

from kubepace.api.base import API_VERSION
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.names import GROUP, VERSION
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.app.kopf_session import KopfSession
from kubepace.app.probes import serve_probes_and_metrics
from kubepace.app.status_source import LiveStatusSource
from kubepace.app.wiring import Wiring
from kubepace.clues.server import clues_interface
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import leader_check
from kubepace.deadlinejob.adoption.controller import AdoptionController
from kubepace.deadlinejob.restorer import Restorer
from kubepace.kube.auth import Credentials
from kubepace.kube.client import PAGE_SIZE, ApiBackoff, ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager, UntilLeading
from kubepace.status.web.server import StatusPage, status_page
from kubepace.supervisor.server import supervisor_routes

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 2.0
# At Python's default, the samples of each poll set off collections that walk the whole cache.
COLLECT_AFTER_OBJECTS = 50_000

LeaderRunnable = Callable[[UntilLeading], Coroutine[Any, Any, None]]
"""A task that only the leader runs."""


async def run_operator(
    settings: Settings,
    kubeconfig: str | None,
    context: str | None,
    own_connections: Collection[str] = (),
) -> None:
    """Runs until SIGTERM or SIGINT. `own_connections` are granted to the operator's namespace."""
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
        manager = Manager(kube, wiring.exclusive_controllers(leadership.scope), settings)
        await patiently(lambda: check_access(kube, manager, settings.namespaces))
        listeners = await cleanup.enter_async_context(AsyncExitStack())
        leader_runnables = [wiring.histories.expire]
        adoption = AdoptionController(kube, events, settings, leadership.scope.lease)
        senders = events, wiring.publisher
        restorer = Restorer(kube, events, settings, manager, leadership.is_leading)
        runner = TaskRunner(
            manager, adoption, restorer, leadership, senders, settings.workers, leader_runnables
        )
        await listeners.enter_async_context(supervisor_routes(settings, kube, events))
        status_source = LiveStatusSource(kube, manager, leadership, wiring.power_watch, settings)
        cleanup.callback(status_source.close)
        page = StatusPage(status_source)
        await listeners.enter_async_context(clues_interface(settings, kube, page))
        await listeners.enter_async_context(status_page(settings.status_page, page))
        await listeners.enter_async_context(
            serve_probes_and_metrics(settings.monitoring, manager, leadership, runner.tasks)
        )
        await patiently(leadership.check_access)
        try:
            await kopf.operator(
                registry=_registry(kube, manager, runner, settings, listeners),
                settings=_kopf_settings(manager),
                clusterwide=not settings.namespaces,
                namespaces=settings.namespaces,
                standalone=True,
            )
        except Exception:
            # kopf gives up when a CRD is deleted, and does not say so in plain words.
            await check_access(kube, manager, settings.namespaces)
            raise


class Sender(Protocol):
    """Something that sends queued items in the background, such as Events."""

    async def run(self) -> None: ...

    async def flush(self) -> None: ...


class TaskRunner:
    """The operator's background tasks, from their start to a clean stop."""

    def __init__(
        self,
        manager: Manager,
        adoption: AdoptionController,
        restorer: Restorer,
        leadership: Leadership,
        senders: Sequence[Sender],
        workers: int,
        leader_runnables: Sequence[LeaderRunnable] = (),
    ) -> None:
        self._manager, self._leadership = manager, leadership
        self._senders, self._workers = senders, workers
        self._adoption, self._restorer = adoption, restorer
        self._leader_runnables = [*leader_runnables, adoption.run, restorer.run]
        self.tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        manager, leadership = self._manager, self._leadership
        on_every_replica = [
            leadership.run(self._stand_down),
            manager.prune(),
            *(each.run() for each in self._senders),
        ]
        self.tasks += map(asyncio.create_task, on_every_replica)
        fenced = contextvars.copy_context()
        fenced.run(leader_check.set, leadership.is_leading)
        for _ in range(self._workers):
            self.tasks.append(asyncio.create_task(manager.work(leadership), context=fenced.copy()))
        for runnable in self._leader_runnables:
            endless = runnable(leadership.wait_until_leading)
            self.tasks.append(asyncio.create_task(endless, context=fenced.copy()))

    def _stand_down(self) -> None:
        self._manager.stand_down()
        self._adoption.stand_down()
        self._restorer.stand_down()

    async def stop(self) -> None:
        await self._manager.finish(FLUSH_SECONDS)
        with suppress(TimeoutError):
            flushing = asyncio.gather(*(sender.flush() for sender in self._senders))
            await asyncio.wait_for(flushing, FLUSH_SECONDS)
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        await self._leadership.release()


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


async def check_access(kube: KubeClient, manager: Manager, namespaces: Sequence[str]) -> None:
    """Checks that our own kinds can be listed, since kopf would wait for them in silence.

    A served namespace may have been deleted with its Role, which must not stop the others.
    """
    scopes = namespaces or [""]
    refusals: dict[str, ApiError] = {}
    for plural, namespace in itertools.product(manager.controllers, scopes):
        path = Resource(API_VERSION, plural).path(namespace)
        try:
            await kube.get(path, manager.selection | {"limit": "1"})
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
        logger.warning(
            "Namespace %s is not served, since the operator is refused there: %s",
            namespace,
            refusal,
        )


def _explained(error: ApiError, plural: str) -> Exception:
    if error.code == 404:
        message = f"The CRD {plural}.{GROUP} is missing. Run: kubepace crds | kubectl apply -f -"
        return TerminalError("NoCrds", message)
    if error.code == 401:
        message = "The API server does not accept the credentials; they may have expired"
        return TerminalError("Unauthorized", message)
    return TransientError(f"the API server answered {error.code}: {error}")


def _registry(
    kube: KubeClient,
    manager: Manager,
    runner: TaskRunner,
    settings: Settings,
    listeners: AsyncExitStack,
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        server = kube.credentials.server
        session = cast("aiohttp.ClientSession", KopfSession(kube, manager.on_watch_failed))
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        runner.start()
        logger.info("Using %s", kube.credentials)
        logger.info("Serving %s", ", ".join(settings.namespaces) or "all namespaces")

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        # The listeners close first, or kopf would wait for their requests and then cancel them.
        await listeners.aclose()
        await runner.stop()

    async def on_event(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        manager.on_event(resource.plural, event["type"], dict(event["object"]))

    for plural in manager.controllers:
        kopf.on.event(GROUP, VERSION, plural, registry=registry, id=plural)(on_event)
    return registry


class _EndlessBackoff:
    """kopf's pauses between retries. They never end, since the API server may come back."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((1, 1, 2, 3), itertools.repeat(5))


class _NoDiffs(kopf.DiffBaseStorage):
    """A storage that keeps nothing. kopf copies objects to diff them, and no handler needs that."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _kopf_settings(manager: Manager) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    # Scanning would need the right to watch every CRD and namespace.
    settings.scanning.disabled = True
    if selector := manager.selection["labelSelector"]:
        for plural in manager.controllers:
            settings.watching.label_selectors[GROUP, VERSION, plural] = selector
    settings.watching.chunk_size = PAGE_SIZE
    settings.networking.connect_timeout = 5
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = _EndlessBackoff()
    settings.process.ultimate_exiting_timeout = 20
    return settings
