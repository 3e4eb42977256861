"""The collector that finds the troubles of all kinds in the operator's caches, at each scrape."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from kubepace.api.bandwidthpool import BANDWIDTH_POOL
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.workflowhistory import WorkflowRun
from kubepace.bandwidthpool.metrics import bandwidth_pool_troubles
from kubepace.common.troubles import Trouble, TroubleMetrics
from kubepace.deadlinejob.troubles import deleted_job_troubles, job_troubles, run_troubles
from kubepace.kube.objects import pick
from kubepace.loadscaler.metrics import scaler_troubles
from kubepace.powerpool.metrics import power_pool_troubles
from kubepace.reconcile.instances import is_served_by
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager

logger = logging.getLogger(__name__)

MAX_DELETED_JOBS = 2000
_END_FIELDS = ("finishedAt", "conditions", "advice", "servedBy")

Runs = Callable[[], Iterable[tuple[str, str, WorkflowRun]]]
"""A function that lists the runs of workflows, each after its namespace and its workflow."""


class TroubleCollector(Collector):
    """The series of resources in trouble. Only the leader exports them."""

    def __init__(self, manager: Manager, leadership: Leadership, runs: Runs) -> None:
        self._manager, self._leadership, self._runs = manager, leadership, runs
        self._metrics = TroubleMetrics()
        self._deleted_jobs: deque[Json] = deque(maxlen=MAX_DELETED_JOBS)
        manager.on_evicted.append(self._remember)

    def collect(self) -> Iterator[Metric]:
        if self._leadership.is_leading():
            now = time.time()
            yield from self._metrics.collect(self._troubles(now), now)

    def _troubles(self, now: float) -> Iterator[Trouble]:
        bodies = self._manager.bodies
        yield from self._found(self._deleted_jobs, lambda job: deleted_job_troubles(job, now))
        yield from self._found(bodies(DEADLINE_JOB.plural), lambda job: job_troubles(job, now))
        yield from self._found(bodies(BANDWIDTH_POOL.plural), bandwidth_pool_troubles)
        yield from self._found(bodies(LOAD_SCALER.plural), scaler_troubles)
        yield from self._found(bodies(POWER_POOL.plural), power_pool_troubles)
        for namespace, workflow, run in self._runs():
            yield from run_troubles(namespace, workflow, run)

    def _found(
        self, bodies: Iterable[Json], find: Callable[[Json], Iterator[Trouble]]
    ) -> Iterator[Trouble]:
        lease = self._leadership.scope.lease
        for body in bodies:
            # One status that cannot be read must not end the alerts of all the others.
            try:
                if is_served_by(body["status"], lease):
                    yield from find(body)
            except (KeyError, ValueError) as error:
                logger.debug("No alert can name %s: %r", body["metadata"]["name"], error)

    def _remember(self, plural: str, body: Json) -> None:
        """Keep the end of a job that went badly, since `deleteAfter` can beat the next scrape."""
        with suppress(KeyError, ValueError):
            if plural == DEADLINE_JOB.plural and any(deleted_job_troubles(body, time.time())):
                spec, status = pick(body["spec"], "workflow"), pick(body["status"], *_END_FIELDS)
                self._deleted_jobs.append(body | {"spec": spec, "status": status})
