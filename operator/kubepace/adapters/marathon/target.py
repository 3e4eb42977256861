"""Observes and steers Marathon apps."""

from dataclasses import replace

from kubepace.adapters.connections import Server
from kubepace.adapters.errors import MistakeError
from kubepace.adapters.frameworks.access import Access, current_view, last_acted
from kubepace.adapters.frameworks.missing import wait_for_missing
from kubepace.adapters.frameworks.readings import TaskReadings
from kubepace.adapters.marathon import actions, workloads
from kubepace.adapters.marathon.client import App, Marathon, Sighting
from kubepace.adapters.marathon.endings import announced, heard_to_finish, known_to_have_finished
from kubepace.adapters.marathon.history import History, note_ask, note_rollback, note_view
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.topics import Subscriber
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.mesos import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import FINISHED_ANNOTATION, STARTED_ANNOTATION, SUPERVISOR_UUID_LABEL
from kubepace.api.resource import Finding, Mode
from kubepace.policy.deadlinejob.decide import definition_hash
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.workload import (
    Action,
    Launch,
    Obstacle,
    Readings,
    Release,
    Resize,
    State,
    Stop,
    Workload,
)
from kubepace.policy.pacing import ByRestart

_NOTES = Notes(History)


class MarathonTarget:
    def __init__(self, access: Access, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._clients: dict[str, Marathon] = {}

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec = _spec(job)
        server, name = self._access.grant(job, spec)
        await self._access.require_no_rival(job)
        marathon, history = self._client(server), replace(_NOTES.load(job.status.target), name=name)
        history = note_ask(history, job.status.launched_at, now)
        created = job.metadata.creation_timestamp
        finished_at = heard_to_finish(self._poller, subscriber, marathon, history, created)
        finished_at = announced(job, FINISHED_ANNOTATION, now) or finished_at
        # Once the app is known, its end is taken without waiting for Marathon to answer.
        if history.held is None or not (finished_at or job.status.stopped_at):
            history, workload = await self._look(job, spec, subscriber, marathon, history, now)
            finished_at = (
                finished_at or workload.ended_at if workload.state is not State.LOST else None
            )
        else:
            workload = workloads.started(history)
        if history.held is not None and (finished_at or job.status.stopped_at):
            workload = _ended(job, spec, history, finished_at, now)

        may_end_it = spec.definition is not None or (job.spec.mode is Mode.ENFORCE and history.held)
        return replace(
            workload,
            notes=None if history.held is None else _NOTES.dump(history),
            to_undo=WorkloadRef(name=name, uid=job.metadata.uid) if may_end_it else None,
            resizing=ByRestart(spec.restart_time, keeps_work=spec.checkpoints),
            clock_start=_clock_start(job, history, now),
            stall=workload.stall
            or self._access.renaming(spec, name)
            or self._readings.mistake(job, spec),
        )

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        spec, owner = _spec(job), job.metadata.uid
        server, name = self._access.grant(job, spec)
        marathon, unlock = self._client(server), _NOTES.load(job.status.target).asked_at is not None
        async with self._access.turn(server):
            match action:
                case Launch():
                    return await actions.launch(
                        marathon, spec.definition or {}, name, owner, action.cpu
                    )
                case Resize():
                    return await actions.resize(marathon, action)
                case Stop():
                    await actions.end(marathon, spec, name, owner, delete=False, unlock=unlock)
                case Release() if not action.abandoned or spec.definition is not None:
                    delete = action.abandoned or spec.on_finish == "Delete"
                    await actions.end(marathon, spec, name, owner, delete=delete, unlock=unlock)
        return None

    def _client(self, server: Server) -> Marathon:
        return self._clients.setdefault(server.name, Marathon(server))

    async def _look(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        marathon: Marathon,
        history: History,
        now: float,
    ) -> tuple[History, Workload]:
        name, period = history.name, marathon.server.settings.period
        feed: Feed[Sighting] = self._poller.follow(
            subscriber, (marathon, name, "app"), lambda _: marathon.find(name), period
        )
        sighting, seen_at = current_view(feed, now, newer_than=last_acted(job))
        if (app := sighting.app) is None:
            return _without_app(spec, history, seen_at)
        if spec.definition is not None:
            if not actions.is_owned(app, job.metadata.uid):
                message = f"Marathon has an app {name} already. To steer it, give no definition"
                raise MistakeError("NameTaken", message)
            history = replace(
                history, spec_hash=history.spec_hash or definition_hash(spec.definition)
            )
        history = note_view(history, app, seen_at, keeps_work=spec.checkpoints)
        if history.began_at and (first := announced(job, STARTED_ANNOTATION, now)):
            # An app that is taken over has had tasks before the one that we found.
            history = replace(history, began_at=min(history.began_at, first))

        master, vanished = self._readings.master(job, spec), history.vanished
        if (
            master
            and vanished
            and known_to_have_finished(self._poller, subscriber, master, vanished)
        ):
            return history, replace(workloads.started(history), ended_at=seen_at)
        why_waiting = None
        if workloads.is_overdue(spec, history, now) or workloads.is_without_a_task(
            spec, history, now
        ):
            key = marathon, name, "queue"
            why_waiting = self._poller.follow(
                subscriber, key, lambda _: marathon.why_waiting(name), period
            ).value
        workload = workloads.workload_of(spec, app, history, why_waiting or "", now)
        if workload.runs[0].obstacle:
            history = replace(note_rollback(history, app), too_big=app.cpus, too_big_at=now)
        return self._with_readings(job, spec, subscriber, app, history, workload)

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        app: App,
        history: History,
        workload: Workload,
    ) -> tuple[History, Workload]:
        [run] = workload.runs
        if history.began_at is None:
            return history, workload
        readings = Readings()
        if run.started_at is not None:
            tasks = {task.id for task in app.tasks} if spec.checkpoints else {history.task}
            readings = self._readings.usage(
                job,
                spec,
                subscriber,
                since=run.started_at,
                agent=history.agent,
                is_ours=tasks.__contains__,
                bank=history.bank,
            )
        # A 1 ends the app even if the task that reported it has gone.
        names = {"job": history.name}
        readings = self._readings.progress.add_to(
            readings, job, subscriber, history.began_at, names
        )
        progress = readings.value
        if progress and progress.at < (run.started_at or 0.0):
            readings = replace(readings, value=None)
        workload = replace(workload, runs=(replace(run, readings=readings),))
        if progress and progress.fraction < 1:
            history = replace(history, was_unfinished=True)
        elif progress and (
            history.was_unfinished or (job.spec.progress and job.spec.progress.monasca)
        ):
            workload = replace(workload, ended_at=progress.at)
        return history, workload


def _spec(job: DeadlineJob) -> MarathonSpec:
    assert job.spec.marathon is not None
    return job.spec.marathon


def _without_app(spec: MarathonSpec, history: History, seen_at: float) -> tuple[History, Workload]:
    missing = Finding("JobNotFound", f"Marathon has no app {history.name}")
    if history.held is None:
        stall = missing if spec.definition is None else _why_not_creatable(spec)
        return history, Workload(state=State.ABSENT, stall=stall)
    run = replace(workloads.run_of(spec, history, seen_at), locked=True)
    message = (
        f"App {history.name} was deleted before it was seen to finish. It is not created again"
    )
    since, workload = wait_for_missing(
        history.missing_since,
        seen_at,
        meanwhile=replace(workloads.started(history), runs=(run,), stall=missing),
        why_lost=message,
    )
    return replace(history, missing_since=since), workload


def _why_not_creatable(spec: MarathonSpec) -> Finding | None:
    definition = spec.definition or {}
    if definition.get("instances", 1) != 1:
        return Finding("NotOneInstance", "spec.marathon.definition.instances must be 1")
    if not isinstance(definition.get("labels") or {}, dict):
        return Finding("JobRefused", "spec.marathon.definition.labels must be a map")
    return None


def _ended(
    job: DeadlineJob, spec: MarathonSpec, history: History, finished_at: float | None, now: float
) -> Workload:
    workload = workloads.started(history)
    if job.status.stopped_at or finished_at is None:
        message = f"The deadline passed and onMiss is Stop, so app {history.name} was suspended"
        return replace(
            workload, state=State.STOPPED, ended_at=job.status.stopped_at, message=message
        )
    # The run that finished is the one on record, even if its successor has been seen by now.
    run = workloads.run_of(spec, replace(_NOTES.load(job.status.target), idle_since=None), now)
    run = replace(run, state=State.SUCCEEDED, ended_at=finished_at)
    return replace(workload, state=State.SUCCEEDED, succeeded=1, ended_at=finished_at, runs=(run,))


def _clock_start(job: DeadlineJob, history: History, now: float) -> float | None:
    if started_at := announced(job, STARTED_ANNOTATION, now):
        return started_at
    # An app that is taken over from the Supervisor has announced its start to that process.
    taken_over = SUPERVISOR_UUID_LABEL in job.metadata.labels and history.began_at
    return min(history.began_at or now, job.metadata.creation_timestamp) if taken_over else None
