"""Shows the status page what this replica knows, and how far that can be trusted."""

import asyncio
import math
import time

from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.kube.client import KubeClient
from kubepace.powerpool.status_watch import PowerOverview, StatusWatch
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager
from kubepace.status.web.snapshot import Snapshot

CHECK_SECONDS = 3.0
PATIENCE_SECONDS = 2.0
# Decisions that wait for longer than this are made from figures that have moved on.
BACKLOG_SECONDS = 60.0


class LiveBoard:
    def __init__(
        self,
        kube: KubeClient,
        loop: Manager,
        leadership: Leadership,
        lookout: StatusWatch,
        settings: Settings,
    ) -> None:
        self._kube, self._loop, self._leadership, self._lookout = kube, loop, leadership, lookout
        self._settings = settings
        self._check: asyncio.Task[str | None] | None = None
        self._checked_at, self._has_caught_up = -math.inf, False

    async def read(self) -> Snapshot:
        contact = await self._contact()
        loop, is_leading = self._loop, self._leadership.is_leading()
        bodies = {each.kind.name: loop.bodies(plural) for plural, each in loop.controllers.items()}
        pools = {each["metadata"]["name"] for each in bodies.get(POWER_POOL.name, ())}
        sight = await self._lookout.read() if pools else PowerOverview()
        bodies[POWER_NODE.name] = [m for m in sight.machines if m["status"].get("pool") in pools]
        is_behind = is_leading and loop.queue.longest_wait() > BACKLOG_SECONDS
        backlog = "the operator is over a minute behind with its work" if is_behind else None
        return Snapshot(
            bodies=bodies,
            pods=sight.pods,
            stale_reason=contact or loop.stale_reason() or sight.stale_reason or backlog,
            is_standby=not is_leading,
            namespaces=self._settings.namespaces,
            selector=self._settings.selector,
        )

    def close(self) -> None:
        self._lookout.close()
        if self._check:
            self._check.cancel()

    async def _contact(self) -> str | None:
        is_due = time.monotonic() - self._checked_at > CHECK_SECONDS or not self._has_caught_up
        if self._check is None or (self._check.done() and is_due):
            self._check, self._checked_at = asyncio.create_task(self._ask()), time.monotonic()
        await asyncio.wait([self._check], timeout=PATIENCE_SECONDS)
        return self._check.result() if self._check.done() else "the API server is slow to answer"

    async def _ask(self) -> str | None:
        try:
            await self._kube.read("/version")
            self._has_caught_up = self._has_caught_up or await self._loop.has_caught_up()
        except TransientError as error:
            self._has_caught_up = False
            return f"the operator cannot reach the API server: {error}"
        return None if self._has_caught_up else "the operator is still listing its resources"
