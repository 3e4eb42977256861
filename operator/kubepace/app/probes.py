"""Serves the probes and the metrics."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from kubepace.api.settings import MonitoringSettings
from kubepace.common import metrics
from kubepace.common.access_control import plain_text
from kubepace.common.listener import listening
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager

# Every outside call has a timeout, so a reconcile that takes this long will never end.
STUCK_SECONDS = 300.0


def trouble(loop: Manager, tasks: Sequence[asyncio.Task[None]]) -> str | None:
    """What only a restart can mend. An API server that is away is not such a thing."""
    for task in tasks:
        if task.done() and not task.cancelled() and task.exception():
            return f"a task has died of {type(task.exception()).__name__}"
    if loop.queue.longest_out() > STUCK_SECONDS:
        return "a reconcile is stuck"
    return None


class _Resources(Collector):
    """Only the leader counts them, so that a sum over the replicas is right."""

    def __init__(self, loop: Manager, leadership: Leadership) -> None:
        self._loop, self._leadership = loop, leadership

    def collect(self) -> Iterator[Metric]:
        if self._leadership.is_leading():
            for plural, controller in self._loop.controllers.items():
                yield from controller.collect_metrics(self._loop.statuses(plural))


@asynccontextmanager
async def monitoring(
    settings: MonitoringSettings | None,
    loop: Manager,
    leadership: Leadership,
    tasks: Sequence[asyncio.Task[None]],
) -> AsyncIterator[None]:
    if settings is None:
        yield
        return
    REGISTRY.register(_Resources(loop, leadership))
    metrics.LEADER.set_function(leadership.is_leading)
    metrics.QUEUE_DEPTH.set_function(lambda: len(loop.queue) * leadership.is_leading())
    metrics.QUEUE_OLDEST.set_function(lambda: loop.queue.longest_wait() * leadership.is_leading())

    async def alive(_: web.Request) -> web.Response:
        cause = trouble(loop, tasks)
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
