"""The agent's process and its loop, which keeps the kernel in line with the pools' orders.

The loop runs whenever an order or the kernel changes, and every 8 s besides. Each pass reads all
devices, routes and qdiscs, makes the planned changes, and reads the kernel again, so a pod is
reported as shaped only by what was read back. A stopped agent leaves every limit in place.
"""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from aiohttp import web

from kubepace.api.bandwidthreport import PodReport
from kubepace.bandwidthpool.agent.cluster import ClusterWatcher, ReportWriter
from kubepace.bandwidthpool.agent.netlink import Netlink, monitor
from kubepace.bandwidthpool.agent.policy import plan
from kubepace.bandwidthpool.agent.policy.traffic_control import SetQdisc
from kubepace.bandwidthpool.agent.wake_on_lan import WakeOnLanSender
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient

logger = logging.getLogger(__name__)

CHECK_SECONDS = 8.0
RETRY_SECONDS = 1.0
SEARCH_SECONDS = 0.1
SHORTEST_REST = 0.02
STUCK_SECONDS = 120.0
# A device can change between a reading and a request, so one failure says little.
ATTEMPTS = 2


async def run_agent(
    node: str,
    namespaces: Sequence[str],
    kubeconfig: str | None,
    context: str | None,
    health_port: int | None,
    *,
    wakes: bool,
) -> None:
    """Run the agent until SIGTERM or SIGINT."""
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        with closing(Netlink()) as netlink:
            await netlink.require_net_admin()
        async with AsyncExitStack() as cleanup:
            kube = KubeClient(await Credentials.load(kubeconfig, context))
            cleanup.push_async_callback(kube.close)
            loop = AgentLoop(kube, node, namespaces, wakes=wakes)
            if health_port:
                await cleanup.enter_async_context(serving_health(health_port, loop.is_healthy))
            logger.info("Using %s", kube.credentials)
            logger.info("Serving %s on %s", ", ".join(namespaces) or "all namespaces", node)
            await loop.run()
    logger.info("Stopped. The limits stay in place")


async def run_clean_up() -> None:
    """Remove every qdisc and device that an agent has made."""
    with closing(Netlink()) as netlink:
        await netlink.require_net_admin()
        for _ in range(ATTEMPTS):
            await _apply(netlink, plan.plan_clean_up(await netlink.read()), {})
        if left := plan.plan_clean_up(await netlink.read()):
            raise TransientError(f"cannot clean up {', '.join(each.device for each in left)}")
    logger.info("None of the agent's qdiscs and devices is left")


class AgentLoop:
    """The loop that shapes the node's pods, beside the tasks that talk to the API server."""

    def __init__(
        self, kube: KubeClient, node: str, namespaces: Sequence[str], *, wakes: bool
    ) -> None:
        self._changed = asyncio.Event()
        self._watcher = ClusterWatcher(kube, node, namespaces, self._changed.set)
        self._reporter, self._shaper = ReportWriter(kube, node), Shaper()
        self._sender, self._wakes = WakeOnLanSender(kube, node, self._changed.set), wakes
        self._passed_at = time.monotonic()

    def is_healthy(self) -> bool:
        return time.monotonic() - self._passed_at < STUCK_SECONDS

    async def run(self) -> None:
        # These are separate tasks, so that the kernel never waits for the API server.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watcher.run())
            tasks.create_task(self._reporter.run())
            if self._wakes:
                tasks.create_task(self._sender.run())
            with monitor(self._changed.set):
                while True:
                    await self._pass()

    async def _pass(self) -> None:
        self._changed.clear()
        began, view = time.monotonic(), self._watcher.view
        try:
            pods = await self._shaper.shape(view)
        except TransientError as error:
            logger.warning("Cannot read the kernel: %s", error)
            pause = RETRY_SECONDS
        else:
            if view:
                self._reporter.submit(pods, can_wake=self._sender.can_wake)
            pause = SEARCH_SECONDS if self._shaper.is_searching else CHECK_SECONDS
        self._passed_at = time.monotonic()
        # A flood of changes, or a fight with another program, must not take a whole core.
        await asyncio.sleep(min(max(self._passed_at - began, SHORTEST_REST), RETRY_SECONDS))
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await self._changed.wait()


class Shaper:
    """The executor of plans, which changes the kernel and reads the result back."""

    def __init__(self) -> None:
        self.is_searching = False
        self._state = plan.ShapingState()
        self._failures: dict[str, str] = {}

    async def shape(self, view: plan.ClusterView | None) -> list[PodReport]:
        failures: dict[str, str] = {}
        # Each pass has a new socket, so that none carries the rest of an answer that timed out.
        with closing(Netlink()) as netlink:
            planned = await self._plan(netlink, view)
            for probe in planned.probes:
                try:
                    await netlink.probe(probe)
                except TransientError as error:
                    logger.debug("Cannot ask for %s: %s", probe.address, error)
            # A pod answers a probe within microseconds, so the kernel is read again at once.
            if planned.probes:
                planned = await self._plan(netlink, view)
            for _ in range(ATTEMPTS):
                if planned.updates:
                    failures = await _apply(netlink, planned.updates, self._failures | failures)
                    planned = await self._plan(netlink, view)
        self.is_searching, self._failures = planned.is_searching, failures
        return plan.pod_reports(planned, failures, time.time())

    async def _plan(self, netlink: Netlink, view: plan.ClusterView | None) -> plan.Plan:
        planned = plan.plan(await netlink.read(), view, self._state, time.monotonic())
        self._state = planned.state
        return planned


async def _apply(
    netlink: Netlink, updates: Iterable[plan.DeviceUpdate], known_failures: dict[str, str]
) -> dict[str, str]:
    """Make the changes and return the failures by device. A known one is not logged again."""
    failures = {}
    for update in updates:
        try:
            for change in update.changes:
                logger.debug("%s", change)
                await netlink.apply(change)
        except TransientError as error:
            what = change.qdisc.kind if isinstance(change, SetQdisc) else type(change).__name__
            failure = failures[update.device] = f"{what} on {change.device}: {error}"
            if failure != known_failures.get(update.device):
                logger.warning("%s (%s). That failed at %s", update.why, update.device, failure)
        else:
            logger.info("%s (%s)", update.why, update.device)
    return failures


@asynccontextmanager
async def serving_health(port: int, is_healthy: Callable[[], bool]) -> AsyncIterator[None]:
    """Serve /healthz on loopback."""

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
