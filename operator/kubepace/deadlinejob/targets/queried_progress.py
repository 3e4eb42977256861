"""Polls a job's progress from a Prometheus or Monasca connection, whatever runs the job."""

import re
import time
from dataclasses import replace
from functools import partial
from typing import Any

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import MonascaProgress
from kubepace.clients.connections import Connections, Server
from kubepace.clients.monasca import monasca_for
from kubepace.clients.prometheus import fill_in, query_one
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.samples import Progress
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.policy.workload import Readings
from kubepace.deadlinejob.progress.replies import parse_fraction

# A long job loses nothing by being asked less often, and the servers are spared.
POLLS_PER_JOB = 40
LONGEST_PERIOD = 60.0


def progress_period(job: DeadlineJob, shortest: float) -> float:
    """Return the seconds between two polls of any source of progress."""
    allowed = (job.status.deadline_at or 0.0) - job.metadata.creation_timestamp
    return max(shortest, min(allowed / job.spec.work.iterations / POLLS_PER_JOB, LONGEST_PERIOD))


def with_progress_feed(readings: Readings, feed: Feed[Any], **found: Any) -> Readings:
    return replace(
        readings,
        is_waiting=readings.is_waiting or feed.is_waiting,
        progress_read_at=feed.read_at,
        progress_error=feed.error,
        **found,
    )


class QueriedProgress:
    """The source of progress for `spec.progress.prometheus` and `spec.progress.monasca`."""

    def __init__(self, poller: Poller, connections: Connections) -> None:
        self._poller, self._connections = poller, connections

    def server_for(self, job: DeadlineJob) -> Server | None:
        """Return the job's connection, if any. Raise `TerminalError` if it may not use it."""
        progress = job.spec.progress
        source = (progress.prometheus or progress.monasca) if progress else None
        if source is None:
            return None
        kind = "monasca" if isinstance(source, MonascaProgress) else "prometheus"
        return self._connections.for_tenant(source.connection, kind, job.metadata.namespace)

    def add_to(
        self,
        readings: Readings,
        job: DeadlineJob,
        subscriber: Subscriber,
        since: float,
        names: dict[str, str],
    ) -> Readings:
        """Add the newest report after `since` to `readings`. `names` fill in `$job` and `$pod`."""
        try:
            server = self.server_for(job)
        except TerminalError as error:
            return replace(readings, progress_error=str(error))
        progress, names = job.spec.progress, names | {"namespace": job.metadata.namespace}
        if server is None or progress is None:
            return readings
        key: object = None
        if promql := progress.prometheus:
            query = fill_in(promql.query, **names)
            key = query, promql.total
            fetch = partial(_ask_prometheus, server, query, promql.total)
        elif metric := progress.monasca:
            templates = metric.dimensions or {}
            dimensions = {name: _filled_in(value, names) for name, value in templates.items()}
            key = metric.metric, metric.total, since, *dimensions.items()
            fetch = partial(_ask_monasca, server, metric, dimensions, since)
        period = progress_period(job, server.settings.period)
        feed: Feed[Progress] = self._poller.follow(subscriber, (server.name, key), fetch, period)
        of_whole = "$pod" not in progress.model_dump_json()
        return with_progress_feed(readings, feed, value=feed.value, of_whole=of_whole)


def _filled_in(text: str, names: dict[str, str]) -> str:
    return re.sub(r"\$(\w+)", lambda match: names.get(match[1], match[0]), text)


async def _ask_prometheus(server: Server, promql: str, total: float | None, _: object) -> Progress:
    sample = await query_one(server, promql)
    return Progress(time.time(), _fraction(sample, total))


async def _ask_monasca(
    server: Server,
    source: MonascaProgress,
    dimensions: dict[str, str],
    since: float,
    before: Progress | None,
) -> Progress:
    newest = await monasca_for(server).latest(
        source.metric, dimensions, before.at - 1 if before else since
    )
    if newest is None:
        raise TransientError(f"Monasca has no measurement of {source.metric} since the run began")
    at, value = newest
    return Progress(at, _fraction(f"{value:.9f}", source.total))


def _fraction(sample: str, total: float | None) -> float:
    try:
        return parse_fraction(sample.encode(), total)
    except ValueError as error:
        raise TransientError(f"The query's result cannot be read as progress: {error}") from error
