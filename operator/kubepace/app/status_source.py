"""The status page's source of data: this replica's cache, and whether that is stale."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence

from kubepace.api.base import Json
from kubepace.api.pacingpolicy import PACING_POLICY
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.app.page_watch import PageWatch
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import KubeClient
from kubepace.powerpool.status_watch import PowerOverview, StatusWatch
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager
from kubepace.status.savings.reader import list_reports
from kubepace.status.savings.window import Window
from kubepace.status.web.snapshot import Snapshot

CHECK_SECONDS = 3.0
PATIENCE_SECONDS = 2.0
# Decisions that wait for longer than this are made from figures that have moved on.
BACKLOG_SECONDS = 60.0


class LiveStatusSource:
    """The reader that gives the status page a snapshot of the operator's cache."""

    def __init__(
        self,
        kube: KubeClient,
        manager: Manager,
        leadership: Leadership,
        power_watch: StatusWatch,
        page_watch: PageWatch,
        settings: Settings,
    ) -> None:
        self._kube, self._manager, self._leadership = kube, manager, leadership
        self._power_watch, self._settings = power_watch, settings
        self._page_watch = page_watch
        self._check: asyncio.Task[str | None] | None = None
        self._checked_at, self._has_caught_up = -math.inf, False

    async def read(self) -> Snapshot:
        outage = await self._api_server_problem()
        workflows, policies = await self._page_watch.read()
        manager, is_leading = self._manager, self._leadership.is_leading()
        bodies = {
            each.kind.name: manager.bodies(plural) for plural, each in manager.controllers.items()
        }
        pools = {each["metadata"]["name"] for each in bodies.get(POWER_POOL.name, ())}
        power = await self._power_watch.read() if pools else PowerOverview()
        bodies[POWER_NODE.name] = [m for m in power.machines if m["status"].get("pool") in pools]
        bodies[PACING_POLICY.name] = policies
        is_behind = is_leading and manager.queue.longest_wait() > BACKLOG_SECONDS
        backlog = "the operator is over a minute behind with its work" if is_behind else None
        return Snapshot(
            bodies=bodies,
            pods=power.pods,
            workflows=workflows,
            reports=self._reports,
            stale_reason=outage or manager.stale_reason() or power.stale_reason or backlog,
            is_loading=bool(outage or manager.stale_reason() or power.stale_reason)
            or self._page_watch.is_loading,
            is_standby=not is_leading,
            namespaces=self._settings.namespaces,
            selector=self._settings.selector,
        )

    def close(self) -> None:
        self._power_watch.close()
        self._page_watch.close()
        if self._check:
            self._check.cancel()

    async def _reports(self, window: Window, namespace: str | None) -> AsyncIterator[list[Json]]:
        """List the SavingsReports of one namespace, or of all that this operator serves."""
        served = self._settings.namespaces
        if namespace and served and namespace not in served:
            raise TerminalError("NotServed", f"This operator does not serve {namespace}")
        # Node-hours and power are stored in the operator's own namespace.
        all_served: Sequence[str | None] = (
            [*served, self._kube.credentials.namespace] if served else [None]
        )
        scopes = [namespace] if namespace else all_served
        for scope in dict.fromkeys(scopes):
            async for page in list_reports(self._kube, window, scope):
                yield page

    async def _api_server_problem(self) -> str | None:
        is_due = time.monotonic() - self._checked_at > CHECK_SECONDS or not self._has_caught_up
        if self._check is None or (self._check.done() and is_due):
            self._check, self._checked_at = asyncio.create_task(self._ask()), time.monotonic()
        await asyncio.wait([self._check], timeout=PATIENCE_SECONDS)
        return self._check.result() if self._check.done() else "the API server is slow to answer"

    async def _ask(self) -> str | None:
        try:
            await self._kube.read("/version")
            self._has_caught_up = self._has_caught_up or await self._manager.has_caught_up()
        except TransientError as error:
            self._has_caught_up = False
            return f"the operator cannot reach the API server: {error}"
        return None if self._has_caught_up else "the operator is still listing its resources"
