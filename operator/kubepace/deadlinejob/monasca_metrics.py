"""The publisher of a Mesos job's metrics to Monasca, for `publish` in `spec.chronos` or `marathon`.

The metrics have the Supervisor's names, which dashboards rely on. They are queued for each
connection and sent in batches in the background, so an outage of Monasca holds up no reconcile.
"""

import asyncio
import logging
import math
from collections import deque
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import SUPERVISOR_UUID_LABEL
from kubepace.clients.connections import Connections
from kubepace.clients.monasca import BadRequestError, MonascaClient, check_dimensions, monasca_for
from kubepace.common.errors import TerminalError, TransientError

logger = logging.getLogger(__name__)

BATCH_SIZE = 500
MAX_BACKLOG = 50_000
"""The most measurements that wait for one Monasca. Beyond it, the oldest are dropped."""
SET_PERIOD = 5.0
"""The least time between two sets of one job's metrics, unless a run has ended."""
SEND_PERIOD = 1.0
RETRY_PERIOD = 5.0
JUST_FINISHED = 60.0
"""A job that is first seen later than this after its end was published before a restart."""
FORGET_AFTER = 3600.0

_Figures = dict[str, float | None]


@dataclass(frozen=True, slots=True)
class _LastSet:
    """What was last published of a job, and any reason why that failed."""

    at: float
    iterations_done: int
    final: bool
    problem: str | None


class MonascaPublisher:
    """The queue and the background task through which jobs publish their metrics."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._outboxes: dict[str, Outbox] = {}
        self._last: dict[str, _LastSet] = {}
        """The last set of metrics of each job, by UID, oldest first."""

    def publish(self, job: DeadlineJob, now: float) -> None:
        """Queue the job's figures if they are due. This neither waits nor raises."""
        target, status = job.spec.mesos, job.status
        last = self._last.get(job.metadata.uid)
        if not target or not target.publish or not _is_due(job, last, now):
            return
        problem = None
        try:
            self._queue(target.publish.connection, job, now)
        except (TerminalError, TransientError) as error:
            problem = str(error)
            if not last or last.problem != problem:
                name = f"{job.metadata.namespace}/{job.metadata.name}"
                logger.warning("The metrics of %s are not published: %s", name, problem)
        self._remember(job, _LastSet(now, status.iterations_done, status.finished, problem))

    async def run(self) -> None:
        """Send for ever, each connection by itself, so that a dead one delays no other."""
        senders: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                for name, outbox in self._outboxes.items():
                    if outbox.is_due and (name not in senders or senders[name].done()):
                        senders[name] = tasks.create_task(outbox.send_or_pause())
                await asyncio.sleep(SEND_PERIOD)

    async def flush(self) -> None:
        """Try once to send all that waits."""
        await asyncio.gather(*(outbox.send() for outbox in self._outboxes.values()))

    def _queue(self, connection: str, job: DeadlineJob, now: float) -> None:
        server = self._connections.for_tenant(connection, "monasca", job.metadata.namespace)
        dimensions = dimensions_of(job)
        check_dimensions(dimensions)
        if connection not in self._outboxes:
            self._outboxes[connection] = Outbox(monasca_for(server))
        shared = {"dimensions": dimensions, "timestamp": round(now * 1000)}
        figures = figures_of(job, now).items()
        self._outboxes[connection].add([{"name": n, "value": v, **shared} for n, v in figures])

    def _remember(self, job: DeadlineJob, newest: _LastSet) -> None:
        self._last.pop(job.metadata.uid, None)
        self._last[job.metadata.uid] = newest
        while self._last[oldest := next(iter(self._last))].at < newest.at - FORGET_AFTER:
            del self._last[oldest]


class Outbox:
    """The measurements that wait for one Monasca."""

    def __init__(self, monasca: MonascaClient) -> None:
        self._monasca = monasca
        self._waiting: deque[Json] = deque(maxlen=MAX_BACKLOG)
        self._sending = asyncio.Lock()
        self._failure: str | None = None

    @property
    def is_due(self) -> bool:
        return bool(self._waiting) and not self._sending.locked()

    def add(self, measurements: list[Json]) -> None:
        self._waiting.extend(measurements)

    async def send(self) -> bool:
        """Send until the first failure, keep the rest, and tell whether all went out."""
        async with self._sending:
            try:
                while self._waiting:
                    await self._send_oldest()
            except TransientError as error:
                if str(error) != self._failure:
                    logger.warning("Metrics for Monasca are held back: %s", error)
                self._failure = str(error)
                return False
            except Exception:
                # Whatever goes wrong here must not end the operator.
                logger.exception("A batch of metrics for Monasca was lost")
                return False
            if self._failure:
                logger.info("Metrics reach Monasca again")
            self._failure = None
            return True

    async def send_or_pause(self) -> None:
        if not await self.send():
            await asyncio.sleep(RETRY_PERIOD)

    async def _send_oldest(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(BATCH_SIZE, len(self._waiting)))]
        try:
            await self._post(batch)
        except (TransientError, asyncio.CancelledError):
            # Sending twice is harmless: the same series and time overwrites.
            self._waiting = deque([*batch, *self._waiting], maxlen=MAX_BACKLOG)
            raise

    async def _post(self, batch: list[Json]) -> None:
        """Monasca refuses a whole batch for one bad item, which halving singles out."""
        try:
            await self._monasca.post(batch)
        except BadRequestError as error:
            if len(batch) == 1:
                job = batch[0]["dimensions"]["jobname"]
                logger.warning("Dropped %s of %s: %s", batch[0]["name"], job, error)
                return
            await self._post(batch[: len(batch) // 2])
            await self._post(batch[len(batch) // 2 :])


def _is_due(job: DeadlineJob, last: _LastSet | None, now: float) -> bool:
    status = job.status
    if last is None:
        return not status.finished or now - (status.finished_at or 0.0) < JUST_FINISHED
    if last.final:
        return False
    has_changed = status.finished or status.iterations_done != last.iterations_done
    return has_changed or now - last.at >= SET_PERIOD


def dimensions_of(job: DeadlineJob) -> dict[str, str]:
    metadata, target = job.metadata, job.spec.mesos
    return {
        "jobname": target.job_name if target else metadata.name,
        "framework": "chronos" if job.spec.chronos else "marathon",
        "uuid": metadata.labels.get(SUPERVISOR_UUID_LABEL) or metadata.uid.replace("-", ""),
    }


def figures_of(job: DeadlineJob, now: float) -> dict[str, float]:
    """Return the known figures by name. A zero for an unknown one would look like a measurement."""
    figures = {
        "current_cpu": job.status.cpu,
        "last_job_duration": job.status.ledger.last_run_seconds,
        **(_of_chronos(job) if job.spec.chronos else _of_marathon(job, now)),
    }
    return {
        name: float(value)
        for name, value in figures.items()
        if value is not None and math.isfinite(value)
    }


def _of_chronos(job: DeadlineJob) -> _Figures:
    status = job.status
    finish = status.finished_at if status.finished else status.predicted_finish
    return {
        "remaining_iterations": max(0, job.spec.work.iterations - status.iterations_done),
        "prediction_vs_deadline": _difference(finish, status.deadline_at),
    }


def _of_marathon(job: DeadlineJob, now: float) -> _Figures:
    used, due = job.status.cpu_seconds_used, _cpu_seconds_due(job, job.status.finished_at or now)
    return {
        "current_cputime_accumulated": used,
        "desired_cputime_accumulated": due,
        "marathon_ratio_progress": used / due if used is not None and due else None,
        # Despite its name, the Supervisor's figure is desired minus current.
        "marathon_cputime_current_vs_desired": _difference(due, used),
    }


def _cpu_seconds_due(job: DeadlineJob, at: float) -> float | None:
    """Return the CPU time due by then, with the estimate spread evenly over the time allowed."""
    work, pinned = job.spec.work.cpu_seconds, job.status.pinned_deadline
    start, end = pinned.counted_from if pinned else None, job.status.deadline_at
    if work is None or start is None or end is None:
        return None
    if at >= end:
        return work
    return work * (at - start) / (end - start) if at > start else 0.0


def _difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
