"""The leader's loop that adds the pools' totals and the cluster's node-hours to SavingsReports.

It samples every 15 seconds and writes once a minute. A crash loses nothing of a pool that still
exists, since its counters are cumulative. Node-hours that were not written count as unobserved.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import groupby

from kubepace.api.bandwidthpool import BANDWIDTH_POOL
from kubepace.api.base import Json
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.savingsreport import SavingsReportStatus
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import NODES
from kubepace.kube.informer import Informers
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager, UntilLeading
from kubepace.savings.policy import nodes, pools
from kubepace.savings.policy.days import DAY, week_of
from kubepace.savings.store import ReportId, ReportStore
from kubepace.scheduling.watches import ALL, watch_all

SAMPLE_SECONDS = 15.0
WRITE_SECONDS = 60.0
# Samples that are further apart say nothing of the time between them.
LONGEST_SPAN = 4 * SAMPLE_SECONDS

_NODES = watch_all(NODES, nodes.read_node, needs_all=False)
_READERS = {
    BANDWIDTH_POOL.plural: pools.read_bandwidth_pool,
    POWER_POOL.plural: pools.read_power_pool,
}


class Sampler:
    """The readings of pools and nodes that are still to be written, and the loop that does so."""

    def __init__(
        self, store: ReportStore, informers: Informers, manager: Manager, leadership: Leadership
    ) -> None:
        self._store, self._informers = store, informers
        self._manager, self._leadership = manager, leadership
        self._own_namespace = leadership.scope.lease.partition("/")[0]
        self._subscriber = Subscriber(lambda: None)
        self._readings: dict[str, dict[str, pools.Reading]] = {}
        """By the namespace of their report, and then by their key."""
        self._written: dict[str, pools.Reading] = {}
        self._spans: list[nodes.Span] = []
        self._sampled_at: int | None = None
        for plural in _READERS:
            manager.on_gone[plural] = partial(self._read_pool, plural)

    def stand_down(self) -> None:
        self._subscriber.close()
        self._readings, self._spans, self._sampled_at = {}, [], None

    async def run(self, until_leading: UntilLeading) -> None:
        written_at = time.monotonic()
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            await until_leading()
            await self._attempt(self._sample_nodes)
            if time.monotonic() - written_at >= WRITE_SECONDS:
                written_at = time.monotonic()
                await self._attempt(self._write_pools)
                await self._attempt(self._write_nodes)

    async def _attempt(self, step: Callable[[], Awaitable[None]]) -> bool:
        """Takes a step. Returns False if it has failed in a way that may pass."""
        try:
            await step()
        except Exception as error:
            return self._store.note_failure(error)
        return True

    def _read_pool(self, plural: str, pool: Json) -> None:
        own = self._leadership.scope.lease
        served_by = pool.get("status", {}).get("servedBy", {}).get("lease", own)
        if self._leadership.is_leading() and served_by == own:
            reading = _READERS[plural](pool)
            namespace = pool["metadata"].get("namespace") or self._own_namespace
            self._readings.setdefault(namespace, {})[reading.key] = reading

    async def _write_pools(self) -> None:
        for plural in _READERS:
            for pool in self._manager.bodies(plural):
                self._read_pool(plural, pool)
        readings, self._readings, written = self._readings, {}, dict[str, pools.Reading]()
        for namespace, by_key in readings.items():
            changed = [each for key, each in by_key.items() if each != self._written.get(key)]
            write = partial(self._add_readings, namespace, changed, written)
            written |= {key: self._written[key] for key in by_key.keys() & self._written.keys()}
            if changed and not await self._attempt(write):
                self._readings[namespace] = by_key | self._readings.get(namespace, {})
        self._written = written

    async def _add_readings(
        self, namespace: str, readings: list[pools.Reading], written: dict[str, pools.Reading]
    ) -> None:
        now = time.time()
        report = ReportId(namespace, week_of(now))

        async def change(status: SavingsReportStatus) -> None:
            new = (each for each in readings if each.key not in status.counters)
            is_older = any(week_of(each.created_at) < report.week for each in new)
            earlier = await self._store.counters_before(report) if is_older else {}
            pools.add_readings(status, readings, earlier, now)

        await self._store.update(report, change)
        written |= {each.key: each for each in readings}

    async def _sample_nodes(self) -> None:
        since, self._sampled_at = self._sampled_at, None
        try:
            found = await self._informers.views(self._subscriber, _NODES, ALL)
        except (TerminalError, TransientError):
            # The right to watch nodes is optional, and a refused watch would be retried for ever.
            self._subscriber.close()
            return
        if self._informers.stale_reason(_NODES):
            return
        self._sampled_at = now = int(time.time())
        if since is not None and now - since <= LONGEST_SPAN:
            kept = [each for each in self._spans if each.end > now - DAY]
            self._spans = [*kept, *nodes.spans_between(since, now, found)]

    async def _write_nodes(self) -> None:
        for week, spans in groupby(self._spans, lambda span: week_of(span.start)):
            change = partial(self._add_spans, week, list(spans))
            await self._store.update(ReportId(self._own_namespace, week), change)
        self._spans = []

    async def _add_spans(
        self, week: str, spans: list[nodes.Span], status: SavingsReportStatus
    ) -> None:
        nodes.add_spans(status, spans)
        if (saved := self._store.saved_in(week)) is not None:
            nodes.estimate(status, saved)
