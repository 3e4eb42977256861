"""MERGED: Follows a Marathon app from one view to the next: its task, and the size that task really has.

Reads a Marathon app, and its history, as a workload.
"""

from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob.spec import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_duration
from kubepace.clients.marathon import App, Task
from kubepace.deadlinejob.policy.workload import (
    CpuBounds,
    Obstacle,
    RiskReason,
    Run,
    RunState,
    Workload,
)
from kubepace.reconcile.polled_targets import TOO_BIG_SECONDS

KEPT_REPLACED = 8
# A request whose answer was lost has taken effect by then, or never will.
ANSWER_SECONDS = 15.0


@dataclass(frozen=True, slots=True, kw_only=True)
class MarathonAppState:
    name: str = ""
    held: float | None = None
    """The `cpus` of the last deployment that ended. Set when the app is first seen."""
    held_since: float = 0.0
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
    ask_taken: float | None = None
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
    """Its progress has been seen below 1, so a 1 is not left over from an earlier run."""
    bank: dict[str, float] = field(default_factory=dict)


def with_request(
    history: MarathonAppState, launched_at: float | None, now: float
) -> MarathonAppState:
    """The task may be killed before any view shows why, so it is written off at once."""
    if launched_at is None or launched_at == history.ask_taken:
        return history
    replaced = _with(history.replaced, [history.task] if history.task else [])
    return replace(
        history, ask_taken=launched_at, asked_at=now, replaced=replaced, locked_since=None
    )


def with_rollback(history: MarathonAppState, app: App) -> MarathonAppState:
    newcomers = [task.id for task in app.tasks if task.id != history.task]
    return replace(history, replaced=_with(history.replaced, newcomers))


def _with(tasks: tuple[str, ...], more: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*tasks, *more)))[-KEPT_REPLACED:]


def _settled(history: MarathonAppState, app: App, at: float) -> MarathonAppState:
    if app.deployments:
        outdated = [task.id for task in app.tasks if not _is_current(task, app)]
        return replace(history, replaced=_with(history.replaced, outdated))
    is_confirmed = history.held_since > (history.asked_at or 0.0)
    if history.asked_at and not is_confirmed and at - history.asked_at < ANSWER_SECONDS:
        return history
    survivors = {task.id for task in app.tasks if task.is_running}
    return replace(
        history, asked_at=None, replaced=tuple(t for t in history.replaced if t not in survivors)
    )


def with_observation(
    history: MarathonAppState, app: App, at: float, *, keeps_work: bool
) -> MarathonAppState:
    return _settled(_follow_task(history, app, at, keeps_work=keeps_work), app, at)


def _follow_task(
    history: MarathonAppState, app: App, at: float, *, keeps_work: bool
) -> MarathonAppState:
    if history.held is None:
        history = replace(history, held=app.cpus, held_since=at, first_seen_at=at)
    newest = max(
        filter(_is_running, app.tasks), key=lambda task: task.started_at or 0.0, default=None
    )
    history = replace(
        history,
        missing_since=None,
        locked_since=(history.locked_since or at) if app.deployments else None,
        idle_since=None if newest else history.idle_since or at,
    )
    if history.task not in (None, *history.replaced, *(task.id for task in app.tasks)):
        history = replace(history, vanished=history.task)
    is_resizing = app.cpus != history.held
    if is_resizing and not app.deployments and newest and _is_current(newest, app):
        history = replace(history, held=app.cpus, held_since=at, resizes=history.resizes + 1)
    elif is_resizing and history.task:
        # Until its deployment has ended, a new task may yet be rolled back.
        return history
    if newest is None or newest.id == history.task:
        return history
    began_at = min(newest.started_at or at, at)
    return replace(
        history,
        began_at=history.began_at or began_at,
        task=newest.id,
        task_began_at=began_at,
        agent=newest.slave_id,
        bank=history.bank if keeps_work else {},
    )


def _is_running(task: Task) -> bool:
    return task.is_running


def _is_current(task: Task, app: App) -> bool:
    """A deployment that was cancelled leaves the old task under the new definition."""
    changed_at = app.version_info.last_config_change_at
    return changed_at is None or task.version is None or task.version >= changed_at


def is_overdue(spec: MarathonSpec, history: MarathonAppState, now: float) -> bool:
    return now - (history.locked_since or now) > spec.deployment_timeout


def is_without_a_task(spec: MarathonSpec, history: MarathonAppState, now: float) -> bool:
    """For longer than a restart explains."""
    return now - (history.idle_since or now) > 2 * spec.restart_time


def running_workload(history: MarathonAppState) -> Workload:
    ref = WorkloadRef(name=history.name, uid=history.name)
    return Workload(
        state=RunState.RUNNING,
        ref=ref,
        created_at=history.first_seen_at,
        spec_hash=history.spec_hash,
        resizes=history.resizes,
    )


def workload_of(
    spec: MarathonSpec, app: App, history: MarathonAppState, why_waiting: str, now: float
) -> Workload:
    run = (
        _while_deploying(spec, app, history, why_waiting, now)
        if app.deployments
        else run_of(spec, history, now)
    )
    # A task that went away unasked may have finished, and a resize would only run the app again.
    is_in_doubt = run.state is RunState.WAITING and history.vanished is not None
    run = replace(run, requested=app.cpus, locked=run.locked or is_in_doubt or app.instances != 1)
    workload = replace(running_workload(history), runs=(run,))
    if app.instances > 1:
        message = f"App {history.name} has {app.instances} instances, and only one can be paced"
        return replace(workload, stall=Reason("NotOneInstance", message))
    if app.instances == 0:
        return replace(
            workload, obstacle=Obstacle(RiskReason.POD_PENDING, f"App {history.name} is suspended")
        )
    if is_without_a_task(spec, history, now):
        cause = why_waiting or (
            app.last_task_failure.message[:200] if app.last_task_failure else ""
        )
        message = f"App {history.name} has no running task. {cause}".strip()
        return replace(workload, obstacle=Obstacle(RiskReason.POD_PENDING, message))
    return workload


def _while_deploying(
    spec: MarathonSpec, app: App, history: MarathonAppState, why_waiting: str, now: float
) -> Run:
    run = replace(run_of(spec, history, now), locked=True)
    if not is_overdue(spec, history, now):
        return run
    why = f": {why_waiting}" if why_waiting else ""
    message = f"its deployment did not end in {format_duration(spec.deployment_timeout)}{why}"
    if history.asked_at and history.began_at is None and spec.definition is not None:
        return replace(run, locked=False, obstacle=Obstacle(RiskReason.POD_PENDING, message))
    if history.asked_at and app.cpus != history.held:
        return replace(
            run, locked=False, obstacle=Obstacle(RiskReason.NODE_FULL, message, run.allocated)
        )
    locked = Reason(RiskReason.APP_LOCKED, f"another deployment of {history.name} is under way")
    return replace(run, bounds=CpuBounds(highest=run.allocated, why_highest=locked))


def run_of(spec: MarathonSpec, history: MarathonAppState, now: float) -> Run:
    """An app that keeps its work is one run, over all its tasks. Otherwise each task is one."""
    held = history.held or 0.0
    began_at = history.began_at if spec.checkpoints else history.task_began_at
    run = Run(
        id=history.name if spec.checkpoints else history.task or history.name,
        name=history.name,
        state=RunState.RUNNING,
        created_at=int(began_at or history.first_seen_at),
        placed_at=began_at,
        started_at=began_at,
        requested=held,
        allocated=held,
        bounds=_bounds(history, held, now),
    )
    lost_its_task = history.idle_since and not spec.checkpoints and history.locked_since is None
    if began_at is None or lost_its_task:
        since = int(history.idle_since or history.first_seen_at)
        run_id = run.id if spec.checkpoints else f"{run.id}/next"
        return replace(
            run,
            state=RunState.WAITING,
            placed_at=None,
            started_at=None,
            id=run_id,
            created_at=since,
        )
    return run


def _bounds(history: MarathonAppState, held: float, now: float) -> CpuBounds:
    if history.too_big is None or now - history.too_big_at > TOO_BIG_SECONDS:
        return CpuBounds()
    why = Reason(RiskReason.NODE_FULL, f"no agent had room for {format_cpu(history.too_big)}")
    return CpuBounds(highest=max(held, round((held + history.too_big) / 2, 3)), why_highest=why)
