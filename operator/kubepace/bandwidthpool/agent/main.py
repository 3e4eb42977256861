"""MERGED: Runs the agent until it is told to stop.

Checks the kernel whenever it or an order changes, and now and then besides.

Serves /healthz on loopback.
"""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from aiohttp import web

from kubepace.bandwidthpool.agent.netlink import Netlink, listening
from kubepace.bandwidthpool.agent.reporter import ReportWriter
from kubepace.bandwidthpool.agent.shaper import Shaper, clean_up
from kubepace.bandwidthpool.agent.wake_on_lan import WakeOnLanSender
from kubepace.bandwidthpool.agent.watcher import ClusterWatcher
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient

logger = logging.getLogger(__name__)

CHECK_SECONDS = 8.0
RETRY_SECONDS = 1.0
SEARCH_SECONDS = 0.1
SHORTEST_REST = 0.02
STUCK_SECONDS = 120.0


class AgentLoop:
    def __init__(
        self, kube: KubeClient, node: str, namespaces: Sequence[str], *, wakes: bool
    ) -> None:
        self._woken = asyncio.Event()
        self._lookout = ClusterWatcher(kube, node, namespaces, self._woken.set)
        self._reporter, self._shaper = ReportWriter(kube, node), Shaper()
        self._waker, self._wakes = WakeOnLanSender(kube, node, self._woken.set), wakes
        self._turned_at = time.monotonic()

    def is_turning(self) -> bool:
        return time.monotonic() - self._turned_at < STUCK_SECONDS

    async def run(self) -> None:
        # Apart, so that the kernel never waits for the API server.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._lookout.run())
            tasks.create_task(self._reporter.run())
            if self._wakes:
                tasks.create_task(self._waker.run())
            with listening(self._woken.set):
                while True:
                    await self._turn()

    async def _turn(self) -> None:
        self._woken.clear()
        began, view = time.monotonic(), self._lookout.view
        try:
            pods = await self._shaper.shape(view)
        except TransientError as error:
            logger.warning("Cannot read the kernel: %s", error)
            pause = RETRY_SECONDS
        else:
            if view:
                self._reporter.offer(pods, can_wake=self._waker.is_able)
            pause = SEARCH_SECONDS if self._shaper.is_searching else CHECK_SECONDS
        self._turned_at = time.monotonic()
        # A flood of news, or a fight with another program, must not take a whole core.
        await asyncio.sleep(min(max(self._turned_at - began, SHORTEST_REST), RETRY_SECONDS))
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await self._woken.wait()


@asynccontextmanager
async def serving_health(port: int, is_healthy: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(_: web.Request) -> web.Response:
        if is_healthy():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="the loop is stuck\n")

    app = web.Application()
    app.router.add_get("/healthz", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise TerminalError("CannotListen", f"--health-port: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()


async def run_agent(
    node: str,
    namespaces: Sequence[str],
    kubeconfig: str | None,
    context: str | None,
    health_port: int | None,
    *,
    wakes: bool,
) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await _require_net_admin()
        async with AsyncExitStack() as cleanup:
            kube = KubeClient(await Credentials.load(kubeconfig, context))
            cleanup.push_async_callback(kube.close)
            loop = AgentLoop(kube, node, namespaces, wakes=wakes)
            if health_port:
                await cleanup.enter_async_context(serving_health(health_port, loop.is_turning))
            logger.info("Using %s", kube.credentials)
            logger.info("Serving %s on %s", ", ".join(namespaces) or "all namespaces", node)
            await loop.run()
    logger.info("Stopped. The limits stay in place")


async def run_clean_up() -> None:
    await _require_net_admin()
    await clean_up()
    logger.info("None of the agent's qdiscs and devices is left")


async def _require_net_admin() -> None:
    with closing(Netlink()) as netlink:
        await netlink.require_net_admin()
