"""MERGED: Observes and steers Marathon apps.

Changes a Marathon app. Each change is made from a fresh look.

Finds out that an app has done its work, which Marathon itself has no word for.
"""

import time
from contextlib import suppress
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import FINISHED_ANNOTATION, STARTED_ANNOTATION, SUPERVISOR_UUID_LABEL
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import parse_time
from kubepace.clients.connections import Server
from kubepace.clients.http import Reply
from kubepace.clients.marathon import REFUSALS, App, AppLookup, MarathonClient
from kubepace.clients.mesos import MesosClient
from kubepace.common.errors import NotSentError, TerminalError, TransientError, UnobservedError
from kubepace.common.poller import Feed, Poller
from kubepace.common.state_codec import StateCodec
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.pacing.model import ByRestart
from kubepace.deadlinejob.policy.decide import definition_hash
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Obstacle,
    Readings,
    Release,
    Resize,
    RiskReason,
    RunState,
    Stop,
    Workload,
)
from kubepace.deadlinejob.targets.marathon import app_state
from kubepace.deadlinejob.targets.marathon.app_state import (
    MarathonAppState,
    with_observation,
    with_request,
    with_rollback,
)
from kubepace.deadlinejob.targets.mesos import TaskReadings, wait_for_missing
from kubepace.reconcile.polled_targets import OWNER, FrameworkAccess, current_view, last_acted


def is_owned(app: App, owner: str) -> bool:
    return app.labels.get(OWNER) == owner


async def launch(
    marathon: MarathonClient, definition: Json, name: str, owner: str, cpu: float | None
) -> Obstacle | None:
    labels = (definition.get("labels") or {}) | {OWNER: owner}
    app = {"instances": 1} | definition | {"id": f"/{name}", "labels": labels}
    reply = await marathon.create(app | ({"cpus": cpu} if cpu else {}))
    if reply.status == 409:
        # Whose it is, the next look will show.
        raise TransientError(f"Marathon has an app {name} already, or has locked that name")
    if reply.status in REFUSALS:
        return Obstacle("JobRefused", f"Marathon refuses app {name}: {reply.message}")
    return None


async def resize(marathon: MarathonClient, action: Resize) -> Obstacle | None:
    run = action.run
    app = (await marathon.find(run.name)).app
    if app is None or app.cpus != run.requested:
        raise NotSentError(f"app {run.name} has changed since it was last seen")
    # With no task yet there is nothing to roll back to, so the deployment is only cancelled.
    roll_back = run.obstacle is not None and run.obstacle.reason == RiskReason.NODE_FULL
    for deployment in app.deployments if run.obstacle else ():
        await marathon.undo(deployment, roll_back=roll_back)
    if roll_back:
        return None
    # A task that has ended may have finished, and a resize would only run the app again.
    if run.started_at and not any(task.is_running for task in app.tasks):
        raise NotSentError(f"app {run.name} has no running task")
    reply = await marathon.patch(run.name, {"cpus": action.cpu})
    if reply.status == 409:
        return Obstacle(
            RiskReason.APP_LOCKED, "another deployment has locked the app", run.allocated
        )
    if reply.status in REFUSALS:
        return Obstacle(
            RiskReason.RESIZE_REFUSED, f"Marathon answered {reply.status}: {reply.message}"
        )
    return None


async def end(
    marathon: MarathonClient,
    spec: MarathonSpec,
    name: str,
    owner: str,
    *,
    delete: bool,
    unlock: bool,
) -> None:
    """Keeps Marathon from running the app again."""
    app = (await marathon.find(name)).app
    if app is None or (spec.definition is not None and not is_owned(app, owner)):
        return
    if app.instances == 0 and not delete:
        return
    # A deployment of our own must not keep the app locked.
    if unlock:
        for deployment in app.deployments:
            await marathon.undo(deployment, roll_back=False)
    _require_accepted(
        name, await (marathon.delete(name) if delete else marathon.patch(name, {"instances": 0}))
    )


def _require_accepted(name: str, reply: Reply) -> None:
    if reply.status in REFUSALS:
        raise NotSentError(f"Marathon does not let app {name} be ended yet: {reply.message}")


FINISHED = "TASK_FINISHED"
RECONNECT_SECONDS = 1.0
KEPT_ENDINGS = 1000
STATE_SECONDS = 10.0

Endings = dict[str, tuple[str, float]]
"""For each task that was heard to finish, its app and the time."""


def announced(job: DeadlineJob, annotation: str, now: float) -> float | None:
    with suppress(KeyError, ValueError):
        return min(parse_time(job.metadata.annotations[annotation]), now)
    return None


def heard_to_finish(
    poller: Poller,
    subscriber: Subscriber,
    marathon: MarathonClient,
    history: MarathonAppState,
    since: float,
) -> float | None:
    """A finished task leaves no trace in its app, so only the event stream tells of it."""

    async def listen(_: Endings | None) -> Endings:
        async for update in marathon.task_updates():
            if update.get("taskStatus") == FINISHED:
                ending = str(update.get("taskId")), (str(update.get("appId")), time.time())
                feed.push(dict([*(feed.value or {}).items(), ending][-KEPT_ENDINGS:]))
        return feed.value or {}

    feed: Feed[Endings] = poller.follow(subscriber, (marathon, "events"), listen, RECONNECT_SECONDS)
    for task, (app, at) in (feed.value or {}).items():
        if app == f"/{history.name}" and at >= since and task not in history.replaced:
            return at
    return None


def known_to_have_finished(
    poller: Poller, subscriber: Subscriber, master: MesosClient, task: str
) -> bool:
    """Mesos remembers what the stream said while nobody was listening."""
    feed: Feed[str | None] = poller.follow(
        subscriber, (master, task), lambda _: master.task_state(task), STATE_SECONDS
    )
    if feed.is_waiting:
        raise UnobservedError
    return feed.value == FINISHED


STATE_CODEC = StateCodec(MarathonAppState)


class MarathonTarget:
    def __init__(self, access: FrameworkAccess, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._clients: dict[str, MarathonClient] = {}

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec = _spec(job)
        server, name = self._access.grant(job, spec)
        await self._access.require_no_rival(job)
        marathon, history = (
            self._client(server),
            replace(STATE_CODEC.load(job.status.target), name=name),
        )
        history = with_request(history, job.status.launched_at, now)
        created = job.metadata.creation_timestamp
        finished_at = heard_to_finish(self._poller, subscriber, marathon, history, created)
        finished_at = announced(job, FINISHED_ANNOTATION, now) or finished_at
        # Once the app is known, its end is taken without waiting for Marathon to answer.
        if history.held is None or not (finished_at or job.status.stopped_at):
            history, workload = await self._look(job, spec, subscriber, marathon, history, now)
            finished_at = (
                finished_at or workload.ended_at if workload.state is not RunState.LOST else None
            )
        else:
            workload = app_state.running_workload(history)
        if history.held is not None and (finished_at or job.status.stopped_at):
            workload = _ended(job, spec, history, finished_at, now)

        may_end_it = spec.definition is not None or (job.spec.mode is Mode.ENFORCE and history.held)
        return replace(
            workload,
            notes=None if history.held is None else STATE_CODEC.dump(history),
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
        marathon, unlock = (
            self._client(server),
            STATE_CODEC.load(job.status.target).asked_at is not None,
        )
        async with self._access.turn(server):
            match action:
                case Launch():
                    return await launch(marathon, spec.definition or {}, name, owner, action.cpu)
                case Resize():
                    return await resize(marathon, action)
                case Stop():
                    await end(marathon, spec, name, owner, delete=False, unlock=unlock)
                case Release() if not action.abandoned or spec.definition is not None:
                    delete = action.abandoned or spec.on_finish == "Delete"
                    await end(marathon, spec, name, owner, delete=delete, unlock=unlock)
        return None

    def _client(self, server: Server) -> MarathonClient:
        return self._clients.setdefault(server.name, MarathonClient(server))

    async def _look(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        marathon: MarathonClient,
        history: MarathonAppState,
        now: float,
    ) -> tuple[MarathonAppState, Workload]:
        name, period = history.name, marathon.server.settings.period
        feed: Feed[AppLookup] = self._poller.follow(
            subscriber, (marathon, name, "app"), lambda _: marathon.find(name), period
        )
        sighting, seen_at = current_view(feed, now, newer_than=last_acted(job))
        if (app := sighting.app) is None:
            return _without_app(spec, history, seen_at)
        if spec.definition is not None:
            if not is_owned(app, job.metadata.uid):
                message = f"Marathon has an app {name} already. To steer it, give no definition"
                raise TerminalError("NameTaken", message)
            history = replace(
                history, spec_hash=history.spec_hash or definition_hash(spec.definition)
            )
        history = with_observation(history, app, seen_at, keeps_work=spec.checkpoints)
        if history.began_at and (first := announced(job, STARTED_ANNOTATION, now)):
            # An app that is taken over has had tasks before the one that we found.
            history = replace(history, began_at=min(history.began_at, first))

        master, vanished = self._readings.master(job, spec), history.vanished
        if (
            master
            and vanished
            and known_to_have_finished(self._poller, subscriber, master, vanished)
        ):
            return history, replace(app_state.running_workload(history), ended_at=seen_at)
        why_waiting = None
        if app_state.is_overdue(spec, history, now) or app_state.is_without_a_task(
            spec, history, now
        ):
            key = marathon, name, "queue"
            why_waiting = self._poller.follow(
                subscriber, key, lambda _: marathon.why_waiting(name), period
            ).value
        workload = app_state.workload_of(spec, app, history, why_waiting or "", now)
        if workload.runs[0].obstacle:
            history = replace(with_rollback(history, app), too_big=app.cpus, too_big_at=now)
        return self._with_readings(job, spec, subscriber, app, history, workload)

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        app: App,
        history: MarathonAppState,
        workload: Workload,
    ) -> tuple[MarathonAppState, Workload]:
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


def _without_app(
    spec: MarathonSpec, history: MarathonAppState, seen_at: float
) -> tuple[MarathonAppState, Workload]:
    missing = Reason("JobNotFound", f"Marathon has no app {history.name}")
    if history.held is None:
        stall = missing if spec.definition is None else _why_not_creatable(spec)
        return history, Workload(state=RunState.ABSENT, stall=stall)
    run = replace(app_state.run_of(spec, history, seen_at), locked=True)
    message = (
        f"App {history.name} was deleted before it was seen to finish. It is not created again"
    )
    since, workload = wait_for_missing(
        history.missing_since,
        seen_at,
        meanwhile=replace(app_state.running_workload(history), runs=(run,), stall=missing),
        why_lost=message,
    )
    return replace(history, missing_since=since), workload


def _why_not_creatable(spec: MarathonSpec) -> Reason | None:
    definition = spec.definition or {}
    if definition.get("instances", 1) != 1:
        return Reason("NotOneInstance", "spec.marathon.definition.instances must be 1")
    if not isinstance(definition.get("labels") or {}, dict):
        return Reason("JobRefused", "spec.marathon.definition.labels must be a map")
    return None


def _ended(
    job: DeadlineJob,
    spec: MarathonSpec,
    history: MarathonAppState,
    finished_at: float | None,
    now: float,
) -> Workload:
    workload = app_state.running_workload(history)
    if job.status.stopped_at or finished_at is None:
        message = f"The deadline passed and onMiss is Stop, so app {history.name} was suspended"
        return replace(
            workload, state=RunState.STOPPED, ended_at=job.status.stopped_at, message=message
        )
    # The run that finished is the one on record, even if its successor has been seen by now.
    run = app_state.run_of(spec, replace(STATE_CODEC.load(job.status.target), idle_since=None), now)
    run = replace(run, state=RunState.SUCCEEDED, ended_at=finished_at)
    return replace(
        workload, state=RunState.SUCCEEDED, succeeded=1, ended_at=finished_at, runs=(run,)
    )


def _clock_start(job: DeadlineJob, history: MarathonAppState, now: float) -> float | None:
    if started_at := announced(job, STARTED_ANNOTATION, now):
        return started_at
    # An app that is taken over from the Supervisor has announced its start to that process.
    taken_over = SUPERVISOR_UUID_LABEL in job.metadata.labels and history.began_at
    return min(history.began_at or now, job.metadata.creation_timestamp) if taken_over else None
