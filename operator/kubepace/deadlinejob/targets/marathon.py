"""The target for Marathon apps. A resize patches `cpus` alone, and Marathon replaces the task.

Marathon has no notion of an app that is done, and runs a finished task again. So the end is
learnt from its event stream, the Mesos master, a progress of 1 or an annotation, and the app is
then suspended or deleted. Each change is made from a fresh read, and none is forced.
"""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cache

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import FINISHED_ANNOTATION, STARTED_ANNOTATION, SUPERVISOR_UUID_LABEL
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import parse_time
from kubepace.clients.marathon import REFUSALS, App, AppLookup, MarathonClient
from kubepace.clients.mesos import MesosClient
from kubepace.common.errors import NotSentError, TerminalError, TransientError, UnobservedError
from kubepace.common.state_codec import StateCodec
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.pacing.model import ByRestart
from kubepace.deadlinejob.policy import workload as model
from kubepace.deadlinejob.policy.decide import definition_hash
from kubepace.deadlinejob.policy.workload import Action, Obstacle, RiskReason, RunState, Workload
from kubepace.deadlinejob.targets import marathon_state, mesos
from kubepace.deadlinejob.targets.marathon_state import MarathonAppState, running_workload
from kubepace.deadlinejob.targets.mesos import OWNER, FrameworkAccess, TaskReadings
from kubepace.reconcile.polled_targets import current_view

STATE_CODEC = StateCodec(MarathonAppState)
FINISHED = "TASK_FINISHED"
RECONNECT_SECONDS = 1.0
TASK_STATE_SECONDS = 10.0
KEPT_FINISHED_TASKS = 1000

FinishedTasks = dict[str, tuple[str, float]]
"""For each task that the event stream reported as finished, its app and the time."""


class MarathonTarget:
    """The `Target` for `spec.marathon`."""

    def __init__(self, access: FrameworkAccess, poller: Poller, readings: TaskReadings) -> None:
        self._access, self._poller, self._readings = access, poller, readings
        self._client = cache(MarathonClient)

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        spec, marathon, state = self._load(job)
        await self._access.require_no_conflict(job)
        state = marathon_state.with_request(state, job.status.launched_at, now)
        finished_at = self._finish_in_stream(job, subscriber, marathon, state)
        finished_at = _annotated_time(job, FINISHED_ANNOTATION, now) or finished_at
        workload = running_workload(state)
        # Once the app is known, its end is taken without waiting for Marathon to answer.
        if state.allocated is None or not (finished_at or job.status.stopped_at):
            state, workload = self._poll_app(job, spec, subscriber, marathon, state, now)
            is_lost = workload.state is RunState.LOST
            finished_at = None if is_lost else finished_at or workload.ended_at
        if state.allocated is not None and (finished_at or job.status.stopped_at):
            workload = _ended(job, spec, state, finished_at, now)
        is_paced = job.spec.mode is Mode.ENFORCE and state.allocated
        needs_undo = spec.definition is not None or is_paced
        stall = workload.stall or mesos.why_renamed(spec, state.name)
        return replace(
            workload,
            notes=None if state.allocated is None else STATE_CODEC.dump(state),
            to_undo=WorkloadRef(name=state.name, uid=job.metadata.uid) if needs_undo else None,
            resizing=ByRestart(spec.restart_time, keeps_work=spec.checkpoints),
            clock_start=_clock_start(job, state, now),
            stall=stall or self._readings.connection_error(job, spec),
        )

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        (spec, marathon, state), uid = self._load(job), job.metadata.uid
        async with self._access.limit.take(marathon.server):
            match action:
                case model.Launch():
                    return await _launch(marathon, spec, state.name, uid, action.cpu)
                case model.Resize():
                    return await _resize(marathon, action)
                case model.Stop():
                    await _end(marathon, spec, state, uid, delete=False)
                case model.Release() if not action.abandoned or spec.definition is not None:
                    delete = action.abandoned or spec.on_finish == "Delete"
                    await _end(marathon, spec, state, uid, delete=delete)
        return None

    def _load(self, job: DeadlineJob) -> tuple[MarathonSpec, MarathonClient, MarathonAppState]:
        assert job.spec.marathon is not None
        server, name = self._access.grant(job, job.spec.marathon)
        state = replace(STATE_CODEC.load(job.status.target), name=name)
        return job.spec.marathon, self._client(server), state

    def _finish_in_stream(
        self,
        job: DeadlineJob,
        subscriber: Subscriber,
        marathon: MarathonClient,
        state: MarathonAppState,
    ) -> float | None:
        """Return when the event stream reported a finished task, which the app forgets."""

        async def listen(_: FinishedTasks | None) -> FinishedTasks:
            async for update in marathon.task_updates():
                if update.get("taskStatus") == FINISHED:
                    entry = str(update.get("taskId")), (str(update.get("appId")), time.time())
                    feed.push(dict([*(feed.value or {}).items(), entry][-KEPT_FINISHED_TASKS:]))
            return feed.value or {}

        key, since = (marathon, "events"), job.metadata.creation_timestamp
        feed: Feed[FinishedTasks] = self._poller.follow(subscriber, key, listen, RECONNECT_SECONDS)
        for task, (app, at) in (feed.value or {}).items():
            if app == f"/{state.name}" and at >= since and task not in state.replaced:
                return at
        return None

    def _has_finished(self, subscriber: Subscriber, master: MesosClient, task: str) -> bool:
        """Ask the Mesos master, which remembers what the stream said while nobody listened."""
        feed: Feed[str | None] = self._poller.follow(
            subscriber, (master, task), lambda _: master.task_state(task), TASK_STATE_SECONDS
        )
        if feed.is_waiting:
            raise UnobservedError
        return feed.value == FINISHED

    def _poll_app(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        marathon: MarathonClient,
        state: MarathonAppState,
        now: float,
    ) -> tuple[MarathonAppState, Workload]:
        name, period = state.name, marathon.server.settings.period
        feed: Feed[AppLookup] = self._poller.follow(
            subscriber, (marathon, name, "app"), lambda _: marathon.find(name), period
        )
        lookup, seen_at = current_view(feed, now, newer_than=mesos.last_acted(job))
        if (app := lookup.app) is None:
            return _without_app(spec, state, seen_at)
        if spec.definition is not None:
            if app.labels.get(OWNER) != job.metadata.uid:
                advice = "To pace that one, give no definition"
                raise TerminalError("NameTaken", f"Marathon has an app {name} already. {advice}")
            state = replace(state, spec_hash=state.spec_hash or definition_hash(spec.definition))
        state = marathon_state.with_observation(state, app, seen_at, keeps_work=spec.checkpoints)
        if state.began_at and (first := _annotated_time(job, STARTED_ANNOTATION, now)):
            # An app that is taken over has had tasks before the one that we found.
            state = replace(state, began_at=min(state.began_at, first))
        master = self._readings.master(job, spec)
        if master and state.vanished and self._has_finished(subscriber, master, state.vanished):
            return state, replace(running_workload(state), ended_at=seen_at)
        why_waiting = None
        is_overdue = marathon_state.is_overdue(spec, state, now)
        if is_overdue or marathon_state.lacks_a_task(spec, state, now):
            why_waiting = self._poller.follow(
                subscriber, (marathon, name, "queue"), lambda _: marathon.why_waiting(name), period
            ).value
        workload = marathon_state.workload_of(spec, app, state, why_waiting or "", now)
        if workload.runs[0].obstacle:
            state = marathon_state.with_rollback(state, app, now)
        return self._with_readings(job, spec, subscriber, app, state, workload)

    def _with_readings(
        self,
        job: DeadlineJob,
        spec: MarathonSpec,
        subscriber: Subscriber,
        app: App,
        state: MarathonAppState,
        workload: Workload,
    ) -> tuple[MarathonAppState, Workload]:
        if state.began_at is None:
            return state, workload
        [run], readings, names = workload.runs, model.Readings(), {"job": state.name}
        if run.started_at is not None:
            tasks = {task.id for task in app.tasks} if spec.checkpoints else {state.task}
            readings = self._readings.usage(
                job,
                spec,
                subscriber,
                since=run.started_at,
                agent=state.agent,
                is_ours=tasks.__contains__,
                cpu_by_task=state.cpu_by_task,
            )
        # A progress of 1 ends the app even if the task that reported it has gone.
        readings = self._readings.progress.add_to(readings, job, subscriber, state.began_at, names)
        if (progress := readings.value) and progress.at < (run.started_at or 0.0):
            readings = replace(readings, value=None)
        workload = replace(workload, runs=(replace(run, readings=readings),))
        is_from_monasca = job.spec.progress and job.spec.progress.monasca
        if progress and progress.fraction < 1:
            state = replace(state, was_unfinished=True)
        elif progress and (state.was_unfinished or is_from_monasca):
            workload = replace(workload, ended_at=progress.at)
        return state, workload


def _annotated_time(job: DeadlineJob, annotation: str, now: float) -> float | None:
    with suppress(KeyError, ValueError):
        return min(parse_time(job.metadata.annotations[annotation]), now)
    return None


def _clock_start(job: DeadlineJob, state: MarathonAppState, now: float) -> float | None:
    if started_at := _annotated_time(job, STARTED_ANNOTATION, now):
        return started_at
    # An app that is taken over from the Supervisor has announced its start to that process.
    if SUPERVISOR_UUID_LABEL in job.metadata.labels and state.began_at:
        return min(state.began_at, job.metadata.creation_timestamp)
    return None


def _without_app(
    spec: MarathonSpec, state: MarathonAppState, seen_at: float
) -> tuple[MarathonAppState, Workload]:
    name, missing = state.name, Reason("JobNotFound", f"Marathon has no app {state.name}")
    if state.allocated is None:
        stall = missing if spec.definition is None else _why_not_creatable(spec.definition)
        return state, Workload(state=RunState.ABSENT, stall=stall)
    run = replace(marathon_state.run_of(spec, state, seen_at), locked=True)
    since, workload = mesos.wait_for_missing(
        state.missing_since,
        seen_at,
        meanwhile=replace(running_workload(state), runs=(run,), stall=missing),
        why_lost=f"App {name} was deleted before it was seen to finish. It is not created again",
    )
    return replace(state, missing_since=since), workload


def _why_not_creatable(definition: Json) -> Reason | None:
    if definition.get("instances", 1) != 1:
        return Reason("NotOneInstance", "spec.marathon.definition.instances must be 1")
    if not isinstance(definition.get("labels") or {}, dict):
        return Reason("JobRefused", "spec.marathon.definition.labels must be a map")
    return None


def _ended(
    job: DeadlineJob, spec: MarathonSpec, state: MarathonAppState, at: float | None, now: float
) -> Workload:
    workload, stopped_at = running_workload(state), job.status.stopped_at
    if stopped_at or at is None:
        message = f"The deadline passed and spec.onMiss is Stop, so app {state.name} was suspended"
        return replace(workload, state=RunState.STOPPED, ended_at=stopped_at, message=message)
    # The run that finished is the one on record, even if its successor has been seen by now.
    on_record = replace(STATE_CODEC.load(job.status.target), idle_since=None)
    run = marathon_state.run_of(spec, on_record, now)
    run = replace(run, state=RunState.SUCCEEDED, ended_at=at)
    return replace(workload, state=RunState.SUCCEEDED, succeeded=1, ended_at=at, runs=(run,))


async def _launch(
    marathon: MarathonClient, spec: MarathonSpec, name: str, owner: str, cpu: float | None
) -> Obstacle | None:
    definition = spec.definition or {}
    labels = (definition.get("labels") or {}) | {OWNER: owner}
    app = {"instances": 1} | definition | {"id": f"/{name}", "labels": labels}
    reply = await marathon.create(app | ({"cpus": cpu} if cpu else {}))
    if reply.status == 409:
        # The next poll shows whose app it is.
        raise TransientError(f"Marathon has an app {name} already, or has locked that name")
    if reply.status in REFUSALS:
        return Obstacle("JobRefused", f"Marathon refuses app {name}: {reply.message}")
    return None


async def _resize(marathon: MarathonClient, action: model.Resize) -> Obstacle | None:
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
        message = "another deployment has locked the app"
        return Obstacle(RiskReason.APP_LOCKED, message, run.allocated)
    message = f"Marathon answered {reply.status}: {reply.message}"
    return Obstacle(RiskReason.RESIZE_REFUSED, message) if reply.status in REFUSALS else None


async def _end(
    marathon: MarathonClient, spec: MarathonSpec, state: MarathonAppState, uid: str, *, delete: bool
) -> None:
    """Suspend or delete the app, so that Marathon does not run it again."""
    name, app = state.name, (await marathon.find(state.name)).app
    if app is None or (spec.definition is not None and app.labels.get(OWNER) != uid):
        return
    if app.instances == 0 and not delete:
        return
    # A deployment of our own must not keep the app locked.
    for deployment in app.deployments if state.asked_at is not None else ():
        await marathon.undo(deployment, roll_back=False)
    reply = await (marathon.delete(name) if delete else marathon.patch(name, {"instances": 0}))
    if reply.status in REFUSALS:
        raise NotSentError(f"Marathon does not let app {name} be ended yet: {reply.message}")
