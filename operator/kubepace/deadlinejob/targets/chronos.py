"""The target for Chronos jobs. It starts their runs in turn, and sets `cpus` between them.

Chronos takes only whole jobs and has no versions. So a job is read just before each change, and
stored with its counters and all its other fields. No run is started while one is alive, and a
start is in the status before it is asked for, so that a lost reply does not start a second.
"""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from functools import cache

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
from kubepace.common.state_codec import StateCodec
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.pacing.model import BetweenRuns
from kubepace.deadlinejob.policy import workload as actions
from kubepace.deadlinejob.policy.decide import definition_hash
from kubepace.deadlinejob.policy.workload import Action, Obstacle, RiskReason, RunState, Workload
from kubepace.deadlinejob.targets import chronos_state, mesos
from kubepace.deadlinejob.targets.chronos_state import ChronosRunState, why_not_startable
from kubepace.deadlinejob.targets.mesos import OWNER, FrameworkAccess, TaskReadings
from kubepace.reconcile.polled_targets import OUTAGE_SECONDS, current_view

STATE_CODEC = StateCodec(ChronosRunState)
DEFAULT_CPUS = 0.1
# A task reports just before it exits, so its result is looked for this long, at short intervals.
PROMPT_SECONDS = 10.0
# A run that is still queued after this many polls is taken to fit no offer.
QUEUED_POLLS = 12
# A job with no schedule runs once by itself and never by hand. This one runs only by hand.
MANUAL_ONLY = "R/2100-01-01T00:00:00Z/P1D"
# Chronos 3 takes a moment to show a new job.
VISIBILITY_WAITS = (0.0, 0.3, 0.7)


class ChronosTarget:
    """The `Target` for `spec.chronos`. One poll of a server serves all the jobs on it."""

    def __init__(self, access: FrameworkAccess, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._client = cache(ChronosClient)
        self._unreadable_since: dict[str, float] = {}

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec, server, state = self._load(job)
        await self._access.require_no_conflict(job)
        chronos, period, report = self._client(server), server.settings.period, _report(job)
        feed: Feed[JobListing] = self._poller.follow(
            subscriber, chronos, lambda _: chronos.listing(), period
        )
        if report and state.attempt and state.attempt.asked_at <= report[1] > now - PROMPT_SECONDS:
            feed.poll_soon()
        listing, seen_at = current_view(feed, now, newer_than=mesos.last_acted(job))
        if (found := self._find(listing, state.name, job.metadata.uid, now)) is None:
            state, workload = _without_job(spec, state, seen_at)
        else:
            state = _taken_over(job, spec, state, found)
            state = chronos_state.with_launch(state, job.status.launched_at, now)
            state = chronos_state.with_observation(state, found, seen_at, server.settings, report)
            queue_timeout = QUEUED_POLLS * period
            workload = chronos_state.workload_of(job, spec, found, state, queue_timeout, now)
            workload = self._with_readings(job, spec, subscriber, workload, state)
        acts_at_end = spec.on_finish != "Keep" and job.spec.mode is Mode.ENFORCE
        needs_undo = spec.definition is not None or (acts_at_end and state.original_cpu)
        stall = workload.stall or mesos.why_renamed(spec, state.name)
        return replace(
            workload,
            notes=STATE_CODEC.dump(state) if state.original_cpu else None,
            to_undo=WorkloadRef(name=state.name, uid=job.metadata.uid) if needs_undo else None,
            resizing=BetweenRuns(
                window_start=job.metadata.creation_timestamp,
                original_cpu=state.original_cpu or _defined_cpus(spec),
                declared_seconds=spec.duration or None,
                timings=state.timings,
            ),
            wrap_up=period,
            stall=stall or self._readings.connection_error(job, spec),
        )

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        spec, server, state = self._load(job)
        chronos, owner = self._client(server), job.metadata.uid
        async with self._access.limit.take(server):
            match action:
                case actions.Launch():
                    return await _launch(chronos, spec, state, owner, action.cpu)
                case actions.Resize():
                    return await _resize_queued(chronos, state.name, action.cpu)
                case actions.Stop():
                    await _stop(chronos, state.name)
                case actions.Release():
                    await _release(chronos, spec, state.name, owner, action.abandoned)
        return None

    def _load(self, job: DeadlineJob) -> tuple[ChronosSpec, Server, ChronosRunState]:
        assert job.spec.chronos is not None
        server, name = self._access.grant(job, job.spec.chronos)
        return job.spec.chronos, server, replace(STATE_CODEC.load(job.status.target), name=name)

    def _find(self, listing: JobListing, name: str, uid: str, now: float) -> ChronosJob | None:
        since = self._unreadable_since.pop(uid, now)
        try:
            return listing.find(name)
        except TransientError as error:
            self._unreadable_since[uid] = since
            raise UnobservedError(str(error) if now - since > OUTAGE_SECONDS else None) from None

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: ChronosSpec,
        subscriber: Subscriber,
        workload: Workload,
        state: ChronosRunState,
    ) -> Workload:
        if not workload.runs or (run := workload.runs[0]).state is not RunState.RUNNING:
            return workload
        readings = self._readings.usage(
            job,
            spec,
            subscriber,
            since=run.created_at,
            agent=None,
            is_ours=lambda task: task.startswith("ct:") and task.split(":")[3:4] == [state.name],
            cpu_by_task=state.cpu_by_task,
        )
        names = {"job": state.name}
        readings = self._readings.progress.add_to(readings, job, subscriber, run.created_at, names)
        # Sizes follow from wall time, so readings are only for the record and are never missed.
        readings = replace(readings, is_waiting=False, usage_error=None, stale_after=math.inf)
        return replace(workload, runs=(replace(run, readings=readings),))


def _report(job: DeadlineJob) -> chronos_state.Report:
    text = job.metadata.annotations.get(LAST_RUN_ANNOTATION, "")
    with suppress(ValueError):
        start, end = map(parse_time, text.split("/"))
        return (start, end) if start <= end else None
    return None


def _taken_over(
    job: DeadlineJob, spec: ChronosSpec, state: ChronosRunState, found: ChronosJob
) -> ChronosRunState:
    """Check that a defined job is this DeadlineJob's, and fill the state when it is first seen."""
    if spec.definition is not None and found.variable(OWNER) != job.metadata.uid:
        message = f"Chronos has a job {found.name} already. To pace that one, give no definition"
        raise TerminalError("NameTaken", message)
    if state.original_cpu is not None:
        return state
    count_earlier = spec.definition is not None or spec.count_earlier_runs
    state = chronos_state.with_first_observation(state, found, count_earlier=count_earlier)
    if spec.definition is None:
        return state
    spec_hash = definition_hash(spec.definition)
    return replace(state, original_cpu=_defined_cpus(spec), spec_hash=spec_hash)


def _without_job(
    spec: ChronosSpec, state: ChronosRunState, seen_at: float
) -> tuple[ChronosRunState, Workload]:
    missing = Reason("JobNotFound", f"Chronos has no job {state.name}")
    if state.original_cpu is None:
        stall = missing if spec.definition is None else _why_not_creatable(spec.definition)
        return state, Workload(state=RunState.ABSENT, stall=stall)
    since, workload = mesos.wait_for_missing(
        state.missing_since,
        seen_at,
        meanwhile=Workload(state=RunState.ABSENT, stall=missing),
        why_lost=f"Job {state.name} was deleted from Chronos. It is not created again",
    )
    return replace(state, missing_since=since), workload


def _why_not_creatable(definition: Json) -> Reason | None:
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


async def _launch(
    chronos: ChronosClient, spec: ChronosSpec, state: ChronosRunState, owner: str, cpu: float | None
) -> Obstacle | None:
    try:
        stored = await _store_for_launch(chronos, spec, state, owner, cpu)
    except TransientError as error:
        # Whatever became of storing the job, no start has been asked for.
        raise NotSentError(str(error)) from error
    if isinstance(stored, Obstacle):
        return stored
    # Storing a job whose schedule has no start makes it due at once.
    if not stored.is_alive and (await chronos.start(state.name)).status == 400:
        raise NotSentError(f"Chronos does not know job {state.name} yet")
    return None


async def _store_for_launch(
    chronos: ChronosClient, spec: ChronosSpec, state: ChronosRunState, owner: str, cpu: float | None
) -> ChronosJob | Obstacle:
    name, listing = state.name, await chronos.listing()
    found = listing.find(name)
    if found is None and spec.definition is not None and state.original_cpu is None:
        body = _new_job(spec.definition, name, owner)
    elif found is None or not _is_as_seen(found, state) or found.is_alive:
        raise TransientError(f"job {name} has changed since it was last seen")
    elif cpu in (None, found.cpus):
        return found
    else:
        body = listing.whole[name]
    reply = await chronos.store(body | ({"cpus": cpu} if cpu else {}))
    if reply.status == 400:
        return Obstacle("JobRefused", f"Chronos refuses job {name}: {reply.message}")
    for wait in VISIBILITY_WAITS:
        await asyncio.sleep(wait)
        stored = (await chronos.listing()).find(name)
        if stored and cpu in (None, stored.cpus) and not why_not_startable(stored):
            return stored
    raise TransientError(f"Chronos does not show job {name} as it was stored")


def _is_as_seen(found: ChronosJob, state: ChronosRunState) -> bool:
    counted = (found.success_count, found.error_count) == (state.success_count, state.error_count)
    return counted and state.original_cpu is not None and not why_not_startable(found)


def _new_job(definition: Json, name: str, owner: str) -> Json:
    variables = [*(definition.get("environmentVariables") or ()), {"name": OWNER, "value": owner}]
    unrun = {"successCount": 0, "errorCount": 0, "lastSuccess": "", "lastError": ""}
    identity = {"name": name, "environmentVariables": variables}
    return {"schedule": MANUAL_ONLY} | definition | unrun | identity


async def _resize_queued(chronos: ChronosClient, name: str, cpu: float) -> Obstacle | None:
    listing = await chronos.listing()
    if (found := listing.find(name)) is None or found.activity != "queued":
        raise NotSentError(f"job {name} is no longer queued")
    reply = await chronos.store(listing.whole[name] | {"cpus": cpu})
    return Obstacle(RiskReason.RESIZE_REFUSED, reply.message) if reply.status == 400 else None


async def _stop(chronos: ChronosClient, name: str) -> None:
    listing = await chronos.listing()
    # A kill does not reach a run that is still queued, but a disabled job is never launched.
    if (found := listing.find(name)) and found.activity == "queued":
        await chronos.store(listing.whole[name] | {"disabled": True})
    await chronos.kill(name)


async def _release(
    chronos: ChronosClient, spec: ChronosSpec, name: str, owner: str, is_abandoned: bool
) -> None:
    listing, is_defined = await chronos.listing(), spec.definition is not None
    if (found := listing.find(name)) is None or (is_defined and found.variable(OWNER) != owner):
        return
    if spec.on_finish == "Delete" or (is_abandoned and is_defined):
        await chronos.delete(name)
    elif spec.on_finish == "Disable" and not found.disabled:
        reply = await chronos.store(listing.whole[name] | {"disabled": True})
        if reply.status == 400:
            raise TransientError(f"Chronos refuses to disable job {name}: {reply.message}")
