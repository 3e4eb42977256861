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
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, cast

import aiohttp
import kopf

from kubepace.api.base import API_VERSION
from kubepace.api.names import GROUP, VERSION
from kubepace.api.resource import Mode
from kubepace.api.settings import Settings
from kubepace.app.kopf_session import KopfSession
from kubepace.app.probes import serve_probes_and_metrics
from kubepace.app.status_source import LiveStatusSource
from kubepace.app.wiring import Wiring
from kubepace.clues.server import clues_interface
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import leader_check
from kubepace.deadlinejob.admission.server import serve_webhook
from kubepace.deadlinejob.gate_releaser import GateReleaser
from kubepace.deadlinejob.release_on_stop import release_on_stop
from kubepace.deadlinejob.restorer import Restorer
from kubepace.kube.auth import Credentials
from kubepace.kube.client import (
    DEADLINE_JOBS,
    PAGE_SIZE,
    ApiBackoff,
    ApiError,
    KubeClient,
    Resource,
)
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager
from kubepace.reconcile.operator_mode import OVERRIDE
from kubepace.reconcile.unserved import SWITCHES, UnservedReporter
from kubepace.status.web.server import StatusPage, status_page
from kubepace.supervisor.server import supervisor_routes

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 2.0
CANCEL_ATTEMPTS = 5
# At Python's default, the samples of each poll set off collections that walk the whole cache.
COLLECT_AFTER_OBJECTS = 50_000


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
    settings: Settings, kubeconfig: str | None, context: str | None, own: Collection[str]
) -> None:
    async with AsyncExitStack() as cleanup:
        kube = KubeClient(await Credentials.load(kubeconfig, context))
        cleanup.push_async_callback(kube.close)
        settings = settings.granting(own, kube.credentials.namespace)
        events = EventRecorder(kube)
        wiring = Wiring(settings, kube, events, cleanup)
        leadership = Leadership(kube, settings, wiring.switch)
        manager = Manager(kube, wiring.exclusive_controllers(leadership.scope), settings)
        await patiently(lambda: _check_access(kube, manager, settings.namespaces))
        runner = _TaskRunner(kube, events, settings, wiring, manager, leadership)
        listeners = await cleanup.enter_async_context(AsyncExitStack())
        await listeners.enter_async_context(supervisor_routes(settings, kube, events))
        status_source = LiveStatusSource(
            kube, manager, leadership, wiring.power_watch, wiring.page_watch, settings
        )
        cleanup.callback(status_source.close)
        page = StatusPage(status_source)
        await listeners.enter_async_context(clues_interface(settings, kube, page))
        await listeners.enter_async_context(status_page(settings.status_page, page))
        await listeners.enter_async_context(
            serve_probes_and_metrics(
                settings.monitoring, manager, leadership, runner.tasks, wiring.workflows.runs
            )
        )
        await patiently(leadership.check_access)
        await wiring.planner.check_rights()
        await listeners.enter_async_context(
            serve_webhook(settings.planner.webhook, kube, wiring.webhook(leadership.scope))
        )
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
            await _check_access(kube, manager, settings.namespaces)
            raise


class _TaskRunner:
    """The operator's background tasks, from their start to a clean stop."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        settings: Settings,
        wiring: Wiring,
        manager: Manager,
        leadership: Leadership,
    ) -> None:
        self._manager, self._leadership, self._workers = manager, leadership, settings.workers
        self._events, self._publisher, self._histories = events, wiring.publisher, wiring.histories
        self._adoption = wiring.adoption(leadership.scope)
        self._restorer = Restorer(kube, events, settings, manager, leadership.is_leading)
        self._planner, self._workflows = wiring.planner, wiring.workflows
        self._gates = GateReleaser(kube, events, settings, manager, wiring.plans, wiring.switch)
        self._gates.export_metrics(leadership.is_leading)
        self._release_pods = partial(
            release_on_stop, kube, events, settings, leadership.scope.lease
        )
        self._unserved = UnservedReporter(
            kube, events, settings, leadership.scope.lease, leadership.is_leading
        )
        self._reports, self._sampler = wiring.reports, wiring.sampler(manager, leadership)
        jobs = partial(manager.bodies, DEADLINE_JOBS.plural)
        self._count_runs = partial(wiring.run_counter.run, jobs=jobs)
        self._has_webhook = settings.planner.webhook is not None
        self.tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        manager, leadership = self._manager, self._leadership
        on_every_replica = [leadership.run(self._stand_down), manager.prune()]
        on_every_replica += [
            self._events.run(),
            self._publisher.run(),
            self._planner.follow_rights(),
        ]
        on_the_leader = [manager.work(leadership) for _ in range(self._workers)]
        for run in (
            self._histories.expire,
            self._workflows.run,
            self._adoption.run,
            self._restorer.run,
            self._planner.run,
            self._gates.run,
            self._unserved.run,
            self._count_runs,
            self._reports.sweep,
            self._sampler.run,
        ):
            on_the_leader.append(run(leadership.wait_until_leading))
        fenced = contextvars.copy_context()
        fenced.run(leader_check.set, leadership.is_leading)
        self.tasks += map(asyncio.create_task, on_every_replica)
        self.tasks += (asyncio.create_task(each, context=fenced.copy()) for each in on_the_leader)

    def _stand_down(self) -> None:
        self._manager.stand_down()
        self._adoption.stand_down()
        self._restorer.stand_down()
        self._planner.stand_down()
        self._workflows.stand_down()
        self._gates.stand_down()
        self._reports.stand_down()
        self._sampler.stand_down()

    async def stop(self) -> None:
        await self._manager.finish(FLUSH_SECONDS)
        with suppress(TimeoutError):
            flushing = asyncio.gather(self._events.flush(), self._publisher.flush())
            await asyncio.wait_for(flushing, FLUSH_SECONDS)
        # A cancellation that meets a timeout can be lost, and its task would then run for ever.
        for _ in range(CANCEL_ATTEMPTS):
            if running := [task for task in self.tasks if task.cancel()]:
                await asyncio.wait(running, timeout=1.0)
        was_leading = self._leadership.is_leading()
        await self._leadership.release()
        # An installed operator comes back by itself, and its safeguard covers for it meanwhile.
        if was_leading and not self._has_webhook:
            await self._release_pods()


async def patiently(check: Callable[[], Awaitable[None]]) -> None:
    """Repeats a check at start-up for as long as the API server is too busy to answer it."""
    backoff = ApiBackoff()
    while True:
        try:
            return await check()
        except ApiError as error:
            if error.code != 429:
                raise
            pause = backoff.after(error)
            logger.warning("The API server is busy; trying again in %.0f s: %s", pause, error)
            await asyncio.sleep(pause)


async def _check_access(kube: KubeClient, manager: Manager, namespaces: Sequence[str]) -> None:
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
        if switch := next((each for kind, each in SWITCHES.items() if kind.plural in message), ""):
            message += f", or set {switch} to false"
        raise TerminalError("Forbidden", message)
    for namespace, refusal in refusals.items():
        message = "Namespace %s is not served, since the operator is refused there: %s"
        logger.warning(message, namespace, refusal)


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
    runner: _TaskRunner,
    settings: Settings,
    listeners: AsyncExitStack,
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        server = kube.credentials.server
        ours = KopfSession(kube, manager.on_watch_failed, manager.on_modified)
        session = cast("aiohttp.ClientSession", ours)
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        runner.start()
        logger.info("Using %s", kube.credentials)
        logger.info("Serving %s", ", ".join(settings.namespaces) or "all namespaces")
        if settings.mode is Mode.RECOMMEND:
            logger.info("%s, so every resource is in that mode", OVERRIDE.message)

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
