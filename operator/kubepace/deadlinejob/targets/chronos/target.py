"""MERGED: Observes and steers Chronos jobs.

Changes a Chronos job. Each change is made from a fresh look, since Chronos has no versions.
"""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import LAST_RUN_ANNOTATION
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import parse_time
from kubepace.clients.chronos import ChronosClient, ChronosJob, JobListing
from kubepace.clients.connections import Server
from kubepace.common.errors import NotSentError, TerminalError, TransientError, UnobservedError
from kubepace.common.poller import Feed, Poller
from kubepace.common.state_codec import StateCodec
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.pacing.model import BetweenRuns
from kubepace.deadlinejob.policy.decide import definition_hash
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Obstacle,
    Release,
    Resize,
    RiskReason,
    RunState,
    Stop,
    Workload,
)
from kubepace.deadlinejob.targets.chronos.run_state import (
    ChronosRunState,
    Timeouts,
    why_not_startable,
    with_first_observation,
    with_launch,
    with_observation,
    workload_of,
)
from kubepace.deadlinejob.targets.mesos import TaskReadings, wait_for_missing
from kubepace.reconcile.polled_targets import (
    OUTAGE_SECONDS,
    OWNER,
    FrameworkAccess,
    current_view,
    last_acted,
)

# A job with no schedule runs once by itself and never by hand. This one runs only by hand.
MANUAL_ONLY = "R/2100-01-01T00:00:00Z/P1D"
# Chronos 3 takes a moment to show a new job.
VISIBILITY_WAITS = (0.0, 0.3, 0.7)


def is_owned(found: ChronosJob, owner: str) -> bool:
    return found.variable(OWNER) == owner


async def launch(
    chronos: ChronosClient, spec: ChronosSpec, tally: ChronosRunState, owner: str, cpu: float | None
) -> Obstacle | None:
    try:
        prepared = await _prepare(chronos, spec, tally, owner, cpu)
    except TransientError as error:
        # Whatever became of storing the job, no start has been asked for.
        raise NotSentError(str(error)) from error
    if isinstance(prepared, Obstacle):
        return prepared
    # Storing a job whose schedule has no start makes it due at once.
    if not prepared.is_alive and (await chronos.start(tally.name)).status == 400:
        raise NotSentError(f"Chronos does not know job {tally.name} yet")
    return None


async def _prepare(
    chronos: ChronosClient, spec: ChronosSpec, tally: ChronosRunState, owner: str, cpu: float | None
) -> ChronosJob | Obstacle:
    listing = await chronos.listing()
    found = listing.find(tally.name)
    if found is None and spec.definition is not None and tally.written_cpu is None:
        body = _new_job(spec.definition, tally.name, owner)
    elif found is None or not _is_as_seen(found, tally) or found.is_alive:
        raise TransientError(f"job {tally.name} has changed since it was last seen")
    elif cpu in (None, found.cpus):
        return found
    else:
        body = listing.whole[tally.name]
    reply = await chronos.store(body | ({"cpus": cpu} if cpu else {}))
    if reply.status == 400:
        return Obstacle("JobRefused", f"Chronos refuses job {tally.name}: {reply.message}")
    for wait in VISIBILITY_WAITS:
        await asyncio.sleep(wait)
        stored = (await chronos.listing()).find(tally.name)
        if stored and cpu in (None, stored.cpus) and not why_not_startable(stored):
            return stored
    raise TransientError(f"Chronos does not show job {tally.name} as it was stored")


def _is_as_seen(found: ChronosJob, tally: ChronosRunState) -> bool:
    counted = (found.success_count, found.error_count) == (tally.success_count, tally.error_count)
    return counted and tally.written_cpu is not None and not why_not_startable(found)


def _new_job(definition: Json, name: str, owner: str) -> Json:
    variables = [*(definition.get("environmentVariables") or ()), {"name": OWNER, "value": owner}]
    fresh = {"successCount": 0, "errorCount": 0, "lastSuccess": "", "lastError": ""}
    return (
        {"schedule": MANUAL_ONLY}
        | definition
        | fresh
        | {"name": name, "environmentVariables": variables}
    )


async def resize_queued(chronos: ChronosClient, name: str, cpu: float) -> Obstacle | None:
    listing = await chronos.listing()
    found = listing.find(name)
    if found is None or found.activity != "queued":
        raise NotSentError(f"job {name} is no longer queued")
    reply = await chronos.store(listing.whole[name] | {"cpus": cpu})
    return Obstacle(RiskReason.RESIZE_REFUSED, reply.message) if reply.status == 400 else None


async def stop(chronos: ChronosClient, name: str) -> None:
    listing = await chronos.listing()
    # A kill does not reach a run that is still queued, but a disabled job is never launched.
    if (found := listing.find(name)) and found.activity == "queued":
        await chronos.store(listing.whole[name] | {"disabled": True})
    await chronos.kill(name)


async def release(
    chronos: ChronosClient, spec: ChronosSpec, name: str, owner: str, *, abandoned: bool
) -> None:
    listing = await chronos.listing()
    found = listing.find(name)
    if found is None or (spec.definition is not None and not is_owned(found, owner)):
        return
    if spec.on_finish == "Delete" or (abandoned and spec.definition is not None):
        await chronos.delete(name)
    elif spec.on_finish == "Disable" and not found.disabled:
        reply = await chronos.store(listing.whole[name] | {"disabled": True})
        if reply.status == 400:
            raise TransientError(f"Chronos refuses to disable job {name}: {reply.message}")


STATE_CODEC = StateCodec(ChronosRunState)
# A task reports just before it exits, so its result is looked for this long, at short intervals.
PROMPT_SECONDS = 10.0
DEFAULT_CPUS = 0.1
# A run that is still queued after this many polls is taken to fit no offer.
QUEUED_POLLS = 12


class ChronosTarget:
    def __init__(self, access: FrameworkAccess, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._clients: dict[str, ChronosClient] = {}
        self._unreadable_since: dict[str, float] = {}

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec = _spec(job)
        server, name = self._access.grant(job, spec)
        await self._access.require_no_rival(job)
        tally, report = replace(STATE_CODEC.load(job.status.target), name=name), _report(job)
        chronos = self._client(server)
        feed: Feed[JobListing] = self._poller.follow(
            subscriber, chronos, lambda _: chronos.listing(), server.settings.period
        )
        if report and tally.attempt and tally.attempt.asked_at <= report[1] > now - PROMPT_SECONDS:
            feed.poll_soon()
        listing, seen_at = current_view(feed, now, newer_than=last_acted(job))
        found = self._find(listing, name, job.metadata.uid, now)
        if found is None:
            tally, workload = _without_job(spec, tally, seen_at)
        else:
            tally = _updated(job, spec, tally, found, server, seen_at, report, now)
            workload = workload_of(
                job, spec, found, tally, QUEUED_POLLS * server.settings.period, now
            )
            workload = self._with_readings(job, spec, subscriber, workload, tally)
        is_ours = spec.definition is not None
        has_an_end = (
            spec.on_finish != "Keep" and job.spec.mode is Mode.ENFORCE and tally.written_cpu
        )
        return replace(
            workload,
            notes=STATE_CODEC.dump(tally) if tally.written_cpu else None,
            to_undo=WorkloadRef(name=name, uid=job.metadata.uid) if is_ours or has_an_end else None,
            resizing=_resizing(job, spec, tally),
            wrap_up=server.settings.period,
            stall=workload.stall
            or self._access.renaming(spec, name)
            or self._readings.mistake(job, spec),
        )

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        spec, owner = _spec(job), job.metadata.uid
        server, name = self._access.grant(job, spec)
        chronos = self._client(server)
        async with self._access.turn(server):
            match action:
                case Launch():
                    tally = replace(STATE_CODEC.load(job.status.target), name=name)
                    return await launch(chronos, spec, tally, owner, action.cpu)
                case Resize():
                    return await resize_queued(chronos, name, action.cpu)
                case Stop():
                    await stop(chronos, name)
                case Release():
                    await release(chronos, spec, name, owner, abandoned=action.abandoned)
        return None

    def _find(self, listing: JobListing, name: str, asker: str, now: float) -> ChronosJob | None:
        since = self._unreadable_since.pop(asker, now)
        try:
            return listing.find(name)
        except TransientError as error:
            self._unreadable_since[asker] = since
            raise UnobservedError(str(error) if now - since > OUTAGE_SECONDS else None) from None

    def _client(self, server: Server) -> ChronosClient:
        return self._clients.setdefault(server.name, ChronosClient(server))

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: ChronosSpec,
        subscriber: Subscriber,
        workload: Workload,
        tally: ChronosRunState,
    ) -> Workload:
        if not workload.runs or (run := workload.runs[0]).state is not RunState.RUNNING:
            return workload
        readings = self._readings.usage(
            job,
            spec,
            subscriber,
            since=run.created_at,
            agent=None,
            is_ours=lambda task: task.startswith("ct:") and task.split(":")[3:4] == [tally.name],
            bank=tally.bank,
        )
        readings = self._readings.progress.add_to(
            readings, job, subscriber, run.created_at, {"job": tally.name}
        )
        # Sizes follow from wall time, so readings are only for the record and are never missed.
        readings = replace(readings, is_waiting=False, usage_error=None, stale_after=math.inf)
        return replace(workload, runs=(replace(run, readings=readings),))


def _spec(job: DeadlineJob) -> ChronosSpec:
    assert job.spec.chronos is not None
    return job.spec.chronos


def _report(job: DeadlineJob) -> tuple[float, float] | None:
    with suppress(ValueError):
        start, end = map(
            parse_time, job.metadata.annotations.get(LAST_RUN_ANNOTATION, "").split("/")
        )
        return (start, end) if start <= end else None
    return None


def _updated(
    job: DeadlineJob,
    spec: ChronosSpec,
    tally: ChronosRunState,
    found: ChronosJob,
    server: Server,
    seen_at: float,
    report: tuple[float, float] | None,
    now: float,
) -> ChronosRunState:
    is_ours = spec.definition is not None
    if is_ours and not is_owned(found, job.metadata.uid):
        message = f"Chronos has a job {found.name} already. To steer it, give no definition"
        raise TerminalError("NameTaken", message)
    if tally.written_cpu is None:
        tally = with_first_observation(
            tally, found, count_earlier=is_ours or spec.count_earlier_runs
        )
        if spec.definition is not None:
            written = definition_hash(spec.definition)
            tally = replace(tally, written_cpu=_defined_cpus(spec), spec_hash=written)
    settings = server.settings
    waits = Timeouts(
        between_views=3 * settings.period,
        for_a_start=settings.timeout + 2 * settings.period,
        for_a_retry=settings.retry_delay,
    )
    return with_observation(
        with_launch(tally, job.status.launched_at, now), found, seen_at, waits, report
    )


def _without_job(
    spec: ChronosSpec, tally: ChronosRunState, seen_at: float
) -> tuple[ChronosRunState, Workload]:
    missing = Reason("JobNotFound", f"Chronos has no job {tally.name}")
    if tally.written_cpu is None:
        return tally, Workload(
            state=RunState.ABSENT,
            stall=_why_not_creatable(spec) if spec.definition is not None else missing,
        )
    since, workload = wait_for_missing(
        tally.missing_since,
        seen_at,
        meanwhile=Workload(state=RunState.ABSENT, stall=missing),
        why_lost=f"Job {tally.name} was deleted from Chronos. It is not created again",
    )
    return replace(tally, missing_since=since), workload


def _why_not_creatable(spec: ChronosSpec) -> Reason | None:
    definition = spec.definition or {}
    if definition.get("parents"):
        return Reason("DependentJob", "spec.chronos.definition.parents: such a job cannot be paced")
    if not isinstance(definition.get("environmentVariables") or [], list):
        return Reason("JobRefused", "spec.chronos.definition.environmentVariables must be a list")
    return None


def _defined_cpus(spec: ChronosSpec) -> float:
    with suppress(TypeError, ValueError):
        if 0 < (cpus := float((spec.definition or {}).get("cpus", 0))) < math.inf:
            return cpus
    return DEFAULT_CPUS


def _resizing(job: DeadlineJob, spec: ChronosSpec, tally: ChronosRunState) -> BetweenRuns:
    return BetweenRuns(
        window_start=job.metadata.creation_timestamp,
        original_cpu=tally.written_cpu or _defined_cpus(spec),
        declared_seconds=spec.duration or None,
        timings=tally.timings,
    )
