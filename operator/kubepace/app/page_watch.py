"""The watch of WorkflowHistories and PacingPolicies for the status page, kept while it is read.

Their controllers' caches will not do, since a standby replica has none. What cannot be read, or may
be out of date, is left out, and the page then lists the steps of a run as single jobs.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.api.workflowhistory import WorkflowHistory
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import PACING_POLICIES, WORKFLOW_HISTORIES, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import pick
from kubepace.scheduling.watches import ALL, watch_all
from kubepace.status.runs import read_workflow

LINGER_SECONDS = 300.0
TIMEOUT_SECONDS = 2.0


class PageWatch:
    """The source of both kinds, whose watches end some minutes after the last read."""

    def __init__(self, informers: Informers, settings: Settings) -> None:
        self._informers, self._subscriber = informers, Subscriber(lambda: None)
        self._closing: asyncio.TimerHandle | None = None
        self.is_loading = False
        """Whether the last read had to do without a first list that is still on its way."""
        scopes: Sequence[str | None] = settings.namespaces or [None]
        self._workflows = [_watch(WORKFLOW_HISTORIES, read_workflow, each) for each in scopes]
        self._policies = [_watch(PACING_POLICIES, _read_policy)] if settings.serves_policies else []

    async def read(self) -> tuple[list[WorkflowHistory], list[Json]]:
        if self._closing:
            self._closing.cancel()
        self._closing = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.close)
        self.is_loading = False
        return await asyncio.gather(self._all(self._workflows), self._all(self._policies))

    def close(self) -> None:
        self._subscriber.close()

    async def _all(self, watches: Sequence[WatchSpec]) -> list[Any]:
        return [view for views in await asyncio.gather(*map(self._one, watches)) for view in views]

    async def _one(self, watch: WatchSpec) -> list[Any]:
        with suppress(TransientError, TerminalError):
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    views = await self._informers.views(self._subscriber, watch, ALL)
                return [] if self._informers.stale_reason(watch) else views
            except TimeoutError:
                self.is_loading = True
        return []


def _watch(kind: Resource, read: Callable[[Json], object], scope: str | None = None) -> WatchSpec:
    return replace(watch_all(kind, read, needs_all=False), namespace=scope)


def _read_policy(item: Json) -> Json:
    meta = pick(item["metadata"], "name", "uid", "creationTimestamp")
    return {"metadata": meta, "spec": item.get("spec", {}), "status": item.get("status", {})}
