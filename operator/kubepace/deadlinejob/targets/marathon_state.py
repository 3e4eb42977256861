"""The record of a Marathon app from one poll to the next: its task, and the size that it has.

A resize counts once its deployment has ended. One of ours that outlasts `deploymentTimeout` is
rolled back, and for a while the app is kept to halfway between its size and the one that failed.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from kubepace.api.deadlinejob.spec import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_duration
from kubepace.clients.marathon import App, Task
from kubepace.deadlinejob.policy import workload as model
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.mesos import TOO_BIG_SECONDS

KEPT_REPLACED = 8
# A request whose answer was lost has taken effect by then, or never will.
ANSWER_SECONDS = 15.0


@dataclass(frozen=True, slots=True, kw_only=True)
class MarathonAppState:
    """What `status.target` keeps of a Marathon app. The names, or their aliases, are stored."""

    name: str = ""
    allocated: Annotated[float | None, Field(alias="held")] = None
    """The `cpus` of the last deployment that ended. It is None until the app is first seen."""
    allocated_since: Annotated[float, Field(alias="held_since")] = 0.0
    spec_hash: str | None = None
    resizes: int = 0
    first_seen_at: float = 0.0
    missing_since: float | None = None
    locked_since: float | None = None
    began_at: float | None = None
    """When its first task started."""
    task: str | None = None
    task_began_at: float | None = None
    agent: str | None = None
    idle_since: float | None = None
    """Since when it has had no running task."""
    last_launch: Annotated[float | None, Field(alias="ask_taken")] = None
    """The last `status.launchedAt` that has been noted."""
    asked_at: float | None = None
    """Since when a change of ours may be under way."""
    replaced: tuple[str, ...] = ()
    """Tasks that a deployment kills. Before Mesos 1.5, one that exits with 0 shows as finished."""
    vanished: str | None = None
    """A task that went away unasked, and may have finished."""
    too_big: float | None = None
    """A size that no agent had room for."""
    too_big_at: float = 0.0
    was_unfinished: bool = False
    """Whether its progress has been seen below 1, so that a 1 is not from an earlier run."""
    cpu_by_task: Annotated[dict[str, float], Field(alias="bank")] = field(default_factory=dict)


def with_request(state: MarathonAppState, at: float | None, now: float) -> MarathonAppState:
    """Note a change that was asked for at `at`. It may kill the task before any poll shows why."""
    if at is None or at == state.last_launch:
        return state
    state = _with_replaced(state, [state.task] if state.task else [])
    return replace(state, last_launch=at, asked_at=now, locked_since=None)


def with_rollback(state: MarathonAppState, app: App, now: float) -> MarathonAppState:
    state = _with_replaced(state, [task.id for task in app.tasks if task.id != state.task])
    return replace(state, too_big=app.cpus, too_big_at=now)


def with_observation(
    state: MarathonAppState, app: App, at: float, *, keeps_work: bool
) -> MarathonAppState:
    """Take in what a poll showed at the time `at`."""
    state = _with_newest_task(state, app, at, keeps_work)
    if app.deployments:
        return _with_replaced(state, [task.id for task in app.tasks if not _is_current(task, app)])
    is_confirmed = state.allocated_since > (state.asked_at or 0.0)
    if state.asked_at and not is_confirmed and at - state.asked_at < ANSWER_SECONDS:
        return state
    survivors = {task.id for task in app.tasks if task.is_running}
    replaced = tuple(task for task in state.replaced if task not in survivors)
    return replace(state, asked_at=None, replaced=replaced)


def _with_replaced(state: MarathonAppState, tasks: list[str]) -> MarathonAppState:
    return replace(state, replaced=tuple(dict.fromkeys((*state.replaced, *tasks)))[-KEPT_REPLACED:])


def _with_newest_task(
    state: MarathonAppState, app: App, at: float, keeps_work: bool
) -> MarathonAppState:
    if state.allocated is None:
        state = replace(state, allocated=app.cpus, allocated_since=at, first_seen_at=at)
    running = (task for task in app.tasks if task.is_running)
    newest = max(running, key=lambda task: task.started_at or 0.0, default=None)
    locked_since = (state.locked_since or at) if app.deployments else None
    idle_since = None if newest else state.idle_since or at
    state = replace(state, missing_since=None, locked_since=locked_since, idle_since=idle_since)
    if state.task not in (None, *state.replaced, *(task.id for task in app.tasks)):
        state = replace(state, vanished=state.task)
    is_resizing = app.cpus != state.allocated
    if is_resizing and not app.deployments and newest and _is_current(newest, app):
        state = replace(state, allocated=app.cpus, allocated_since=at, resizes=state.resizes + 1)
    elif is_resizing and state.task:
        # Until its deployment has ended, a new task may yet be rolled back.
        return state
    if newest is None or newest.id == state.task:
        return state
    began_at, kept = min(newest.started_at or at, at), state.cpu_by_task if keeps_work else {}
    state = replace(state, began_at=state.began_at or began_at, cpu_by_task=kept)
    return replace(state, task=newest.id, task_began_at=began_at, agent=newest.slave_id)


def _is_current(task: Task, app: App) -> bool:
    # A deployment that was cancelled leaves the old task under the new definition.
    changed_at = app.version_info.last_config_change_at
    return changed_at is None or task.version is None or task.version >= changed_at


def is_overdue(spec: MarathonSpec, state: MarathonAppState, now: float) -> bool:
    return now - (state.locked_since or now) > spec.deployment_timeout


def lacks_a_task(spec: MarathonSpec, state: MarathonAppState, now: float) -> bool:
    """Tell whether the app has had no running task for longer than a restart explains."""
    return now - (state.idle_since or now) > 2 * spec.restart_time


def running_workload(state: MarathonAppState) -> Workload:
    return Workload(
        state=RunState.RUNNING,
        ref=WorkloadRef(name=state.name, uid=state.name),
        created_at=state.first_seen_at,
        spec_hash=state.spec_hash,
        resizes=state.resizes,
    )


def workload_of(
    spec: MarathonSpec, app: App, state: MarathonAppState, why_waiting: str, now: float
) -> Workload:
    run, name = run_of(spec, state, now), state.name
    if app.deployments and is_overdue(spec, state, now):
        run = _after_deployment_timeout(run, spec, app, state, why_waiting)
    elif app.deployments:
        run = replace(run, locked=True)
    # A task that went away unasked may have finished, and a resize would only run the app again.
    is_in_doubt = run.state is RunState.WAITING and state.vanished is not None
    run = replace(run, requested=app.cpus, locked=run.locked or is_in_doubt or app.instances != 1)
    workload = replace(running_workload(state), runs=(run,))
    if app.instances > 1:
        message = f"App {name} has {app.instances} instances, and only one can be paced"
        return replace(workload, stall=Reason("NotOneInstance", message))
    if app.instances == 0:
        message = f"App {name} is suspended"
    elif lacks_a_task(spec, state, now):
        failure = app.last_task_failure.message[:200] if app.last_task_failure else ""
        message = f"App {name} has no running task. {why_waiting or failure}".strip()
    else:
        return workload
    return replace(workload, obstacle=Obstacle(RiskReason.POD_PENDING, message))


def _after_deployment_timeout(
    run: Run, spec: MarathonSpec, app: App, state: MarathonAppState, why_waiting: str
) -> Run:
    cause = f": {why_waiting}" if why_waiting else ""
    message = f"its deployment did not end in {format_duration(spec.deployment_timeout)}{cause}"
    if state.asked_at and state.began_at is None and spec.definition is not None:
        return replace(run, obstacle=Obstacle(RiskReason.POD_PENDING, message))
    if state.asked_at and app.cpus != state.allocated:
        return replace(run, obstacle=Obstacle(RiskReason.NODE_FULL, message, run.allocated))
    why = Reason(RiskReason.APP_LOCKED, f"another deployment of {state.name} is under way")
    return replace(run, locked=True, bounds=model.CpuBounds(highest=run.allocated, why_highest=why))


def run_of(spec: MarathonSpec, state: MarathonAppState, now: float) -> Run:
    """Return the app's run. With checkpoints that spans all its tasks, and else it is one task."""
    allocated, bounds = state.allocated or 0.0, model.CpuBounds()
    if state.too_big is not None and now - state.too_big_at <= TOO_BIG_SECONDS:
        why = Reason(RiskReason.NODE_FULL, f"no agent had room for {format_cpu(state.too_big)}")
        halfway = round((allocated + state.too_big) / 2, 3)
        bounds = model.CpuBounds(highest=max(allocated, halfway), why_highest=why)
    began_at = state.began_at if spec.checkpoints else state.task_began_at
    if state.idle_since and not spec.checkpoints and state.locked_since is None:
        began_at = None
    task = (state.task or state.name) + ("/next" if began_at is None else "")
    return Run(
        id=state.name if spec.checkpoints else task,
        name=state.name,
        state=RunState.WAITING if began_at is None else RunState.RUNNING,
        created_at=int(began_at or state.idle_since or state.first_seen_at),
        placed_at=began_at,
        started_at=began_at,
        requested=allocated,
        allocated=allocated,
        bounds=bounds,
    )
