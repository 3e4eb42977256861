"""The parts that the Chronos and Marathon targets share: access, readings and missing jobs."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID, ChronosSpec, MarathonSpec
from kubepace.api.resource import Reason
from kubepace.clients.connections import Connections, Server
from kubepace.clients.mesos import USAGE_TYPES, MesosClient, MesosClients, stale_after
from kubepace.clients.monasca import CpuCounters, monasca_for
from kubepace.common.errors import TerminalError
from kubepace.common.samples import Usage
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.policy.workload import Readings, RunState, Workload
from kubepace.deadlinejob.targets.conflicts import require_no_conflict
from kubepace.deadlinejob.targets.queried_progress import QueriedProgress
from kubepace.kube.informer import Informers
from kubepace.reconcile.polled_targets import ConcurrencyLimit

OWNER = "KUBEPACE_OWNER"
"""The variable or label that holds the UID of the DeadlineJob that created a job or an app."""
# Room may come back, so a size that did not fit is ruled out only for a while.
TOO_BIG_SECONDS = 1800.0
# A framework that is changing its leader may know of no jobs for a while.
MISSING_SECONDS = 120.0
_NAME_PATTERNS = {"chronos": CHRONOS_NAME, "marathon": MARATHON_ID}

FrameworkSpec = ChronosSpec | MarathonSpec


class FrameworkAccess:
    """The check of whether a DeadlineJob may touch a job on Chronos or an app on Marathon."""

    def __init__(self, informers: Informers, connections: Connections, served: list[str]) -> None:
        self._informers, self._connections, self._namespaces = informers, connections, served
        self.limit = ConcurrencyLimit()

    def grant(self, job: DeadlineJob, spec: FrameworkSpec) -> tuple[Server, str]:
        """Return the server and the job's name there. Ask for every reconcile and every action."""
        name, namespace = job.status.target.get("name") or spec.job_name, job.metadata.namespace
        kind, create = _kind_of(spec), spec.definition is not None
        # A name inside a definition has not been checked by the API server.
        if len(name) > 255 or not re.fullmatch(_NAME_PATTERNS[kind], name):
            raise TerminalError("JobRefused", f"spec.{kind}: {name[:80]!r} is not a valid name")
        server = self._connections.for_job(spec.connection, kind, namespace, name, create=create)
        return server, name

    async def require_no_conflict(self, job: DeadlineJob) -> None:
        await require_no_conflict(self._informers, job, self._namespaces)


def why_renamed(spec: FrameworkSpec, name: str) -> Reason | None:
    message = f"spec.{_kind_of(spec)} named {name} when it started, and cannot move to another job"
    return None if spec.job_name == name else Reason("TargetChanged", message)


def _kind_of(spec: FrameworkSpec) -> str:
    return "chronos" if isinstance(spec, ChronosSpec) else "marathon"


class TaskReadings:
    """The source of the CPU time of tasks, from Mesos agents or Monasca, and of their progress."""

    def __init__(
        self,
        poller: Poller,
        connections: Connections,
        progress: QueriedProgress,
        masters: MesosClients,
    ) -> None:
        self._poller, self._connections, self.progress = poller, connections, progress
        self._masters = masters

    def connection_error(self, job: DeadlineJob, spec: FrameworkSpec) -> Reason | None:
        """Say why the job may not use its connection for usage, progress or publishing."""
        try:
            self._usage_server(job, spec)
            self.progress.server_for(job)
            if publish := spec.publish:
                self._connections.for_tenant(publish.connection, "monasca", job.metadata.namespace)
        except TerminalError as error:
            return error.why
        return None

    def master(self, job: DeadlineJob, spec: FrameworkSpec) -> MesosClient | None:
        server = None if self.connection_error(job, spec) else self._usage_server(job, spec)
        return self._masters.of(server) if server and server.settings.type == "mesos" else None

    def usage(
        self,
        job: DeadlineJob,
        spec: FrameworkSpec,
        subscriber: Subscriber,
        *,
        since: float,
        agent: str | None,
        is_ours: Callable[[str], bool],
        cpu_by_task: dict[str, float],
    ) -> Readings:
        """Return the CPU time of the tasks that began at `since` or later.

        An agent forgets a task when it ends, so this keeps each one's last figure in `cpu_by_task`.
        """
        try:
            server = self._usage_server(job, spec)
        except TerminalError as error:
            return Readings(usage_error=str(error))
        if server is None or spec.usage is None:
            return Readings(usage_error="no usage connection is named in its spec")
        period = server.settings.period
        if master := self.master(job, spec):
            agents: Feed[dict[str, Usage]] = self._poller.follow(
                subscriber, (server.name, agent), lambda _: master.statistics(agent), period
            )
            ours = {task: usage for task, usage in (agents.value or {}).items() if is_ours(task)}
            for task, sample in ours.items():
                cpu_by_task[task] = max(sample.cpu_seconds, cpu_by_task.get(task, 0.0))
            newest = max((usage.at for usage in ours.values()), default=None)
            usage = None if newest is None else Usage(newest, sum(cpu_by_task.values()))
            return replace(_readings(usage, agents.error, period), is_waiting=agents.is_waiting)
        dimensions = spec.usage.dimensions or {"name": spec.job_name}
        fetch = partial(monasca_for(server).cpu_time, dimensions, since)
        key = server.name, since, *dimensions.items()
        counters: Feed[CpuCounters] = self._poller.follow(subscriber, key, fetch, period)
        usage = counters.value.usage if counters.value else None
        # Nothing waits for a first answer here, since an outage of Monasca must not hold up pacing.
        return _readings(usage, counters.error, max(period, server.settings.sample_period))

    def _usage_server(self, job: DeadlineJob, spec: FrameworkSpec) -> Server | None:
        if not (usage := spec.usage):
            return None
        return self._connections.for_tenant(usage.connection, USAGE_TYPES, job.metadata.namespace)


def _readings(usage: Usage | None, error: str | None, period: float) -> Readings:
    overdue = stale_after(period)
    return Readings(usage=usage, usage_error=error, sample_period=period, stale_after=overdue)


def last_acted(job: DeadlineJob) -> float:
    """Return when the operator last changed the job. An older poll would not show that change."""
    times = (job.status.launched_at, *(record.requested_at for record in job.status.runs))
    return max(at or 0.0 for at in times)


def wait_for_missing(
    since: float | None, seen_at: float, *, meanwhile: Workload, why_lost: str
) -> tuple[float, Workload]:
    """Return since when a job has been missing from its framework, and what to report of it."""
    since = since or seen_at
    if seen_at - since < MISSING_SECONDS:
        return since, meanwhile
    return since, Workload(state=RunState.LOST, ended_at=seen_at, message=why_lost)
