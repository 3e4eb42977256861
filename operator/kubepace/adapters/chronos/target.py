"""Observes and steers Chronos jobs."""

import math
from contextlib import suppress
from dataclasses import replace

from kubepace.adapters.chronos import actions
from kubepace.adapters.chronos.client import Chronos, ChronosJob, Listing
from kubepace.adapters.chronos.tally import Tally, Waits, first_sight, note_launch, note_view
from kubepace.adapters.chronos.workloads import workload_of
from kubepace.adapters.connections import Server
from kubepace.adapters.errors import MistakeError, OutsideError, UnobservedError
from kubepace.adapters.frameworks.access import OUTAGE_SECONDS, Access, current_view, last_acted
from kubepace.adapters.frameworks.missing import wait_for_missing
from kubepace.adapters.frameworks.readings import TaskReadings
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.topics import Subscriber
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.mesos import ChronosSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import LAST_RUN_ANNOTATION
from kubepace.api.resource import Finding, Mode
from kubepace.api.units import parse_time
from kubepace.policy.deadlinejob.decide import definition_hash
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.workload import (
    Action,
    Launch,
    Obstacle,
    Release,
    Resize,
    State,
    Stop,
    Workload,
)
from kubepace.policy.pacing import BetweenRuns

_NOTES = Notes(Tally)
# A task reports just before it exits, so its result is looked for this long, at short intervals.
PROMPT_SECONDS = 10.0
DEFAULT_CPUS = 0.1
# A run that is still queued after this many polls is taken to fit no offer.
QUEUED_POLLS = 12


class ChronosTarget:
    def __init__(self, access: Access, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._clients: dict[str, Chronos] = {}
        self._unreadable_since: dict[str, float] = {}

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec = _spec(job)
        server, name = self._access.grant(job, spec)
        await self._access.require_no_rival(job)
        tally, report = replace(_NOTES.load(job.status.target), name=name), _report(job)
        chronos = self._client(server)
        feed: Feed[Listing] = self._poller.follow(
            subscriber, chronos, lambda _: chronos.listing(), server.settings.period
        )
        if report and tally.attempt and tally.attempt.asked_at <= report[1] > now - PROMPT_SECONDS:
            feed.hurry()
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
            notes=_NOTES.dump(tally) if tally.written_cpu else None,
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
                    tally = replace(_NOTES.load(job.status.target), name=name)
                    return await actions.launch(chronos, spec, tally, owner, action.cpu)
                case Resize():
                    return await actions.resize_queued(chronos, name, action.cpu)
                case Stop():
                    await actions.stop(chronos, name)
                case Release():
                    await actions.release(chronos, spec, name, owner, abandoned=action.abandoned)
        return None

    def _find(self, listing: Listing, name: str, asker: str, now: float) -> ChronosJob | None:
        since = self._unreadable_since.pop(asker, now)
        try:
            return listing.find(name)
        except OutsideError as error:
            self._unreadable_since[asker] = since
            raise UnobservedError(str(error) if now - since > OUTAGE_SECONDS else None) from None

    def _client(self, server: Server) -> Chronos:
        return self._clients.setdefault(server.name, Chronos(server))

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: ChronosSpec,
        subscriber: Subscriber,
        workload: Workload,
        tally: Tally,
    ) -> Workload:
        if not workload.runs or (run := workload.runs[0]).state is not State.RUNNING:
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
    tally: Tally,
    found: ChronosJob,
    server: Server,
    seen_at: float,
    report: tuple[float, float] | None,
    now: float,
) -> Tally:
    is_ours = spec.definition is not None
    if is_ours and not actions.is_owned(found, job.metadata.uid):
        message = f"Chronos has a job {found.name} already. To steer it, give no definition"
        raise MistakeError("NameTaken", message)
    if tally.written_cpu is None:
        tally = first_sight(tally, found, count_earlier=is_ours or spec.count_earlier_runs)
        if spec.definition is not None:
            written = definition_hash(spec.definition)
            tally = replace(tally, written_cpu=_defined_cpus(spec), spec_hash=written)
    settings = server.settings
    waits = Waits(
        between_views=3 * settings.period,
        for_a_start=settings.timeout + 2 * settings.period,
        for_a_retry=settings.retry_delay,
    )
    return note_view(note_launch(tally, job.status.launched_at, now), found, seen_at, waits, report)


def _without_job(spec: ChronosSpec, tally: Tally, seen_at: float) -> tuple[Tally, Workload]:
    missing = Finding("JobNotFound", f"Chronos has no job {tally.name}")
    if tally.written_cpu is None:
        return tally, Workload(
            state=State.ABSENT,
            stall=_why_not_creatable(spec) if spec.definition is not None else missing,
        )
    since, workload = wait_for_missing(
        tally.missing_since,
        seen_at,
        meanwhile=Workload(state=State.ABSENT, stall=missing),
        why_lost=f"Job {tally.name} was deleted from Chronos. It is not created again",
    )
    return replace(tally, missing_since=since), workload


def _why_not_creatable(spec: ChronosSpec) -> Finding | None:
    definition = spec.definition or {}
    if definition.get("parents"):
        return Finding(
            "DependentJob", "spec.chronos.definition.parents: such a job cannot be paced"
        )
    if not isinstance(definition.get("environmentVariables") or [], list):
        return Finding("JobRefused", "spec.chronos.definition.environmentVariables must be a list")
    return None


def _defined_cpus(spec: ChronosSpec) -> float:
    with suppress(TypeError, ValueError):
        if 0 < (cpus := float((spec.definition or {}).get("cpus", 0))) < math.inf:
            return cpus
    return DEFAULT_CPUS


def _resizing(job: DeadlineJob, spec: ChronosSpec, tally: Tally) -> BetweenRuns:
    return BetweenRuns(
        window_start=job.metadata.creation_timestamp,
        written_cpu=tally.written_cpu or _defined_cpus(spec),
        declared_seconds=spec.duration or None,
        timings=tally.timings,
    )
