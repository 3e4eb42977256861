"""The agent's process and its loop, which keeps the kernel in line with the pools' orders.

The loop runs whenever an order or the kernel changes, and every 8 s besides. Each pass reads all
devices, routes and qdiscs, makes the planned changes, and reads the kernel again, so a pod is
reported as shaped only by what was read back. A stopped agent leaves every limit in place.

The operator and the agents never call each other. Orders arrive in each pool's status, and answers
go into the node's BandwidthReport, so each object has one writer.
"""

import asyncio
import logging
import math
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Any

from aiohttp import web

from kubepace.api import bandwidthreport
from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthreport import BandwidthReport, BandwidthReportStatus, PodReport
from kubepace.api.base import API_VERSION, Json
from kubepace.bandwidthpool.agent.netlink import Netlink, monitor
from kubepace.bandwidthpool.agent.policy import plan
from kubepace.bandwidthpool.agent.policy.traffic_control import SetQdisc
from kubepace.bandwidthpool.agent.wake_on_lan import WakeOnLanSender
from kubepace.bandwidthpool.observer import POOLS
from kubepace.bandwidthpool.policy.groups import groups_by_age, is_worker
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import BANDWIDTH_REPORTS, NODES, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import pick, with_view

logger = logging.getLogger(__name__)

LIST_RETRY_SECONDS, WRITE_RETRY_SECONDS = 1.0, 2.0
# A heartbeat follows a check of the kernel, so it falls due early enough to wait for one.
DUE_SECONDS = bandwidthreport.HEARTBEAT_SECONDS / 2
_ALL = ""
CHECK_SECONDS = 8.0
RETRY_SECONDS = 1.0
SEARCH_SECONDS = 0.1
SHORTEST_REST = 0.02
STUCK_SECONDS = 120.0
# A device can change between a reading and a request, so one failure says little.
ATTEMPTS = 2


class ClusterWatcher:
    """The watches on the pools and on the node's pods."""

    def __init__(
        self, kube: KubeClient, node: str, namespaces: Sequence[str], on_change: Callable[[], None]
    ) -> None:
        self.view: plan.ClusterView | None = None
        """None until everything has been listed. It is kept while the API server is away."""
        self._informers = Informers(kube, cluster_wide=not namespaces)
        self._on_change = on_change
        scopes: Sequence[str | None] = sorted(set(namespaces)) or [None]
        on_node = f"spec.nodeName={node}"
        self._pools = [WatchSpec(POOLS, ns, "", _trim_pool, lambda _: _ALL) for ns in scopes]
        self._pods = [WatchSpec(PODS, ns, "", _trim_pod, lambda _: _ALL, on_node) for ns in scopes]

    async def run(self) -> None:
        changed, complaint = asyncio.Event(), ""
        with closing(Subscriber(changed.set)) as subscriber:
            while True:
                changed.clear()
                try:
                    pools = await self._read(subscriber, self._pools)
                    pods = await self._read(subscriber, self._pods)
                except (TerminalError, TransientError) as error:
                    if complaint != (complaint := str(error)):
                        logger.warning("Keeping the limits as they are: %s", complaint)
                    await asyncio.sleep(LIST_RETRY_SECONDS)
                    continue
                self._update(dict(pools), pods)
                await changed.wait()

    async def _read(self, subscriber: Subscriber, watches: Sequence[WatchSpec]) -> list[Any]:
        lists = [await self._informers.views(subscriber, watch, _ALL) for watch in watches]
        return [item for items in lists for item in items]

    def _update(self, pools: dict[str, BandwidthPool | str], pods: list[plan.NodePod]) -> None:
        unreadable = frozenset(uid for uid, pool in pools.items() if isinstance(pool, str))
        for uid in unreadable - (self.view.unreadable_pools if self.view else frozenset()):
            logger.warning("%s", pools[uid])
        # A change to a pool that has no pod here is no reason to read the kernel.
        namespaces = {pod.namespace for pod in pods}
        readable = (pool for pool in pools.values() if isinstance(pool, BandwidthPool))
        groups = groups_by_age(pool for pool in readable if pool.metadata.namespace in namespaces)
        view = plan.ClusterView(pods, groups, unreadable)
        if view != self.view:
            self.view = view
            self._on_change()


def _trim_pod(pod: Json) -> Json:
    return with_view(pod, plan.read_pod(pod) if is_worker(pod) else None)


def _trim_pool(raw: Json) -> Json:
    """Keep the pool's UID with either its orders, or the warning that it cannot be read."""
    meta = raw["metadata"]
    if meta.get("deletionTimestamp"):
        return with_view(raw, None)
    # The rest of the status, such as the bill, changes often and concerns no agent.
    groups = [pick(g, "name", "desiredRate") for g in raw.get("status", {}).get("groups") or ()]
    metadata = pick(meta, "uid", "namespace", "name", "creationTimestamp")
    try:
        trimmed = {"metadata": metadata, "spec": raw.get("spec"), "status": {"groups": groups}}
        pool = BandwidthPool.model_validate(trimmed)
        plan.parse_networks(pool.spec.enforcement.except_cidrs)
        if any(g.desired_rate is not None and g.desired_rate < 8 for g in pool.status.groups):
            raise ValueError("a desiredRate is under one byte a second")
    except (ValueError, ArithmeticError) as error:
        name, cause = f"{meta['namespace']}/{meta['name']}", " ".join(str(error).split())
        warning = f"The pool {name} cannot be read, so its pods keep the limits they have: {cause}"
        return with_view(raw, (meta["uid"], warning))
    return with_view(raw, (meta["uid"], pool))


class ReportWriter:
    """The writer of the node's BandwidthReport, on each change and as a heartbeat."""

    def __init__(self, kube: KubeClient, node: str) -> None:
        self._kube, self._node, self._path = kube, node, BANDWIDTH_REPORTS.path(None, node)
        self._pods: list[PodReport] = []
        self._checked_at, self._can_wake = 0.0, False
        self._submitted = asyncio.Event()
        self._written: tuple[list[PodReport], bool] | None = None
        self._written_at = -math.inf

    def submit(self, pods: list[PodReport], *, can_wake: bool) -> None:
        """Take what a check of the kernel has just found."""
        known = {(pod.uid, pod.message) for pod in self._pods}
        for pod in pods:
            if pod.reason and (pod.uid, pod.message) not in known:
                logger.warning("%s/%s is not shaped. %s", pod.namespace, pod.name, pod.message)
        self._pods = plan.keeping_since(pods[: bandwidthreport.MAX_PODS], self._pods)
        self._checked_at, self._can_wake = time.time(), can_wake
        self._submitted.set()

    async def run(self) -> None:
        complaint = ""
        while await self._submitted.wait():
            self._submitted.clear()
            is_known = (self._pods, self._can_wake) == self._written
            if is_known and time.monotonic() - self._written_at < DUE_SECONDS:
                continue
            try:
                await self._write()
                complaint = ""
            except TransientError as error:
                if complaint != (complaint := str(error)):
                    logger.warning("Cannot write the report: %s", complaint)
                # The write may have been stored all the same, so the next one is never skipped.
                self._written_at = -math.inf
                await asyncio.sleep(WRITE_RETRY_SECONDS)
                self._submitted.set()

    async def _write(self) -> None:
        if self._written is None:
            earlier = await self._reported_pods()
            self._pods = plan.keeping_since(self._pods, earlier)
        pods, shaped = self._pods, sum(pod.rate is not None for pod in self._pods)
        status = BandwidthReportStatus(
            heartbeat_at=self._checked_at, shaped=shaped, can_wake=self._can_wake, pods=pods
        )
        try:
            await self._kube.patch(self._path, {"status": status.to_json()})
        except ApiError as error:
            if error.code != 404:
                raise
            await self._create(status.to_json())
        self._written, self._written_at = (pods, status.can_wake), time.monotonic()

    async def _reported_pods(self) -> list[PodReport]:
        found = await self._kube.find(self._path)
        try:
            return BandwidthReport.model_validate(found).status.pods if found else []
        except ValueError:
            return []

    async def _create(self, status: Json) -> None:
        """Create the report with its node as the owner, so that both are deleted together."""
        uid = (await self._kube.get(NODES.path(None, self._node)))["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": uid}
        report = {
            "apiVersion": API_VERSION,
            "kind": bandwidthreport.BANDWIDTH_REPORT.name,
            "metadata": {"name": self._node, "ownerReferences": [owner]},
            "status": status,
        }
        await self._kube.create(BANDWIDTH_REPORTS.path(), report)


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
