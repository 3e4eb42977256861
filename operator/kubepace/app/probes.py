"""The listener for the liveness and readiness probes, and for Prometheus."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from kubepace.api.settings import MonitoringSettings
from kubepace.app.trouble_collector import Runs, TroubleCollector
from kubepace.common import metrics
from kubepace.common.listener import listening, plain_text
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager

# Every outside call has a timeout, so a reconcile that takes this long will never end.
STUCK_SECONDS = 300.0


def liveness_failure(manager: Manager, tasks: Sequence[asyncio.Task[None]]) -> str | None:
    """Returns a fault that only a restart can fix. An absent API server is not one."""
    for task in tasks:
        if task.done() and not task.cancelled() and task.exception():
            return f"a task has died of {type(task.exception()).__name__}"
    if manager.queue.longest_running() > STUCK_SECONDS:
        return "a reconcile is stuck"
    return None


class _ResourceCollector(Collector):
    """The gauges of all resources. Only the leader has them, so a sum over replicas is right."""

    def __init__(self, manager: Manager, leadership: Leadership) -> None:
        self._manager, self._leadership = manager, leadership

    def collect(self) -> Iterator[Metric]:
        if self._leadership.is_leading():
            for plural, controller in self._manager.controllers.items():
                yield from controller.collect_metrics(self._manager.statuses(plural))


@asynccontextmanager
async def serve_probes_and_metrics(
    settings: MonitoringSettings | None,
    manager: Manager,
    leadership: Leadership,
    tasks: Sequence[asyncio.Task[None]],
    runs: Runs,
) -> AsyncIterator[None]:
    if settings is None:
        yield
        return
    REGISTRY.register(_ResourceCollector(manager, leadership))
    REGISTRY.register(TroubleCollector(manager, leadership, runs))
    metrics.LEADER.set_function(leadership.is_leading)
    metrics.QUEUE_DEPTH.set_function(lambda: len(manager.queue) * leadership.is_leading())
    metrics.QUEUE_OLDEST.set_function(
        lambda: manager.queue.longest_wait() * leadership.is_leading()
    )

    async def alive(_: web.Request) -> web.Response:
        cause = liveness_failure(manager, tasks)
        return plain_text(f"{cause or 'ok'}\n", 500 if cause else 200)

    async def ready(_: web.Request) -> web.Response:
        # A standby is ready too: it takes callbacks, and a rollout must be able to go on.
        return plain_text("ok\n") if tasks else plain_text("starting\n", 503)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    routes = [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", scrape)]
    async with listening(settings, routes):
        yield
