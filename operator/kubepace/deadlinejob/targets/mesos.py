"""MERGED: Gathers the CPU time and the progress of tasks on Mesos.

Decides when a job that its framework no longer shows is lost.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec, MarathonSpec
from kubepace.api.resource import Reason
from kubepace.clients.connections import Connections, Server
from kubepace.clients.mesos import USAGE_TYPES, MesosClient, MesosClients, stale_after
from kubepace.clients.monasca.client import monasca_for
from kubepace.clients.monasca.counters import CpuCounters
from kubepace.common.errors import TerminalError
from kubepace.common.poller import Feed, Poller
from kubepace.common.samples import Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.workload import Readings, RunState, Workload
from kubepace.deadlinejob.targets.queried_progress import QueriedProgress

# An agent forgets a task when it ends, so the last reading of each one is kept.
Bank = dict[str, float]


class TaskReadings:
    def __init__(
        self,
        poller: Poller,
        connections: Connections,
        progress: QueriedProgress,
        masters: MesosClients,
    ) -> None:
        self._poller, self._connections, self.progress = poller, connections, progress
        self._masters = masters

    def mistake(self, job: DeadlineJob, spec: ChronosSpec | MarathonSpec) -> Reason | None:
        try:
            self._usage_server(job, spec)
            self.progress.server_for(job)
            if spec.publish:
                self._connections.for_tenant(
                    spec.publish.connection, "monasca", job.metadata.namespace
                )
        except TerminalError as mistake:
            return mistake.why
        return None

    def master(self, job: DeadlineJob, spec: ChronosSpec | MarathonSpec) -> MesosClient | None:
        server = None if self.mistake(job, spec) else self._usage_server(job, spec)
        if server is None or server.settings.type != "mesos":
            return None
        return self._masters.of(server)

    def usage(
        self,
        job: DeadlineJob,
        spec: ChronosSpec | MarathonSpec,
        subscriber: Subscriber,
        *,
        since: float,
        agent: str | None,
        is_ours: Callable[[str], bool],
        bank: Bank,
    ) -> Readings:
        """The CPU time of the tasks that began at `since` or later. Also updates `bank`."""
        try:
            server = self._usage_server(job, spec)
        except TerminalError as mistake:
            return Readings(usage_error=str(mistake))
        if server is None or spec.usage is None:
            return Readings(usage_error="no usage connection is named in its spec")
        period = server.settings.period
        if master := self.master(job, spec):
            agents: Feed[dict[str, Usage]] = self._poller.follow(
                subscriber, (server.name, agent), lambda _: master.statistics(agent), period
            )
            ours = {task: usage for task, usage in (agents.value or {}).items() if is_ours(task)}
            bank |= {
                task: max(usage.cpu_seconds, bank.get(task, 0.0)) for task, usage in ours.items()
            }
            newest = max((usage.at for usage in ours.values()), default=None)
            usage = None if newest is None else Usage(newest, sum(bank.values()))
            return replace(_readings(usage, agents.error, period), is_waiting=agents.is_waiting)
        dimensions = spec.usage.dimensions or {"name": spec.job_name}
        counters: Feed[CpuCounters] = self._poller.follow(
            subscriber,
            (server.name, since, *dimensions.items()),
            partial(monasca_for(server).cpu_time, dimensions, since),
            period,
        )
        usage = counters.value.usage if counters.value else None
        # Nothing waits for a first answer here: an outage of Monasca must not hold up steering.
        return _readings(usage, counters.error, max(period, server.settings.sample_period))

    def _usage_server(self, job: DeadlineJob, spec: ChronosSpec | MarathonSpec) -> Server | None:
        if spec.usage is None:
            return None
        return self._connections.for_tenant(
            spec.usage.connection, USAGE_TYPES, job.metadata.namespace
        )


def _readings(usage: Usage | None, error: str | None, period: float) -> Readings:
    overdue = stale_after(period)
    return Readings(usage=usage, usage_error=error, sample_period=period, stale_after=overdue)


# A framework that is changing its leader may know of no jobs for a while.
MISSING_SECONDS = 120.0


def wait_for_missing(
    since: float | None, seen_at: float, *, meanwhile: Workload, why_lost: str
) -> tuple[float, Workload]:
    """Since when the job has been missing, and what to report of it."""
    since = since or seen_at
    if seen_at - since < MISSING_SECONDS:
        return since, meanwhile
    return since, Workload(state=RunState.LOST, ended_at=seen_at, message=why_lost)
