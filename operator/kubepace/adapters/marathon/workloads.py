"""Reads a Marathon app, and its history, as a workload."""

from dataclasses import replace

from kubepace.adapters.frameworks.access import TOO_BIG_SECONDS
from kubepace.adapters.marathon.client import App
from kubepace.adapters.marathon.history import History
from kubepace.api.deadlinejob.mesos import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu, format_duration
from kubepace.policy.deadlinejob.workload import Bounds, Cause, Obstacle, Run, State, Workload


def is_overdue(spec: MarathonSpec, history: History, now: float) -> bool:
    return now - (history.locked_since or now) > spec.deployment_timeout


def is_without_a_task(spec: MarathonSpec, history: History, now: float) -> bool:
    """For longer than a restart explains."""
    return now - (history.idle_since or now) > 2 * spec.restart_time


def started(history: History) -> Workload:
    ref = WorkloadRef(name=history.name, uid=history.name)
    return Workload(
        state=State.RUNNING,
        ref=ref,
        created_at=history.first_seen_at,
        spec_hash=history.spec_hash,
        resizes=history.resizes,
    )


def workload_of(
    spec: MarathonSpec, app: App, history: History, why_waiting: str, now: float
) -> Workload:
    run = (
        _while_deploying(spec, app, history, why_waiting, now)
        if app.deployments
        else run_of(spec, history, now)
    )
    # A task that went away unasked may have finished, and a resize would only run the app again.
    is_in_doubt = run.state is State.WAITING and history.vanished is not None
    run = replace(run, requested=app.cpus, locked=run.locked or is_in_doubt or app.instances != 1)
    workload = replace(started(history), runs=(run,))
    if app.instances > 1:
        message = f"App {history.name} has {app.instances} instances, and only one can be paced"
        return replace(workload, stall=Finding("NotOneInstance", message))
    if app.instances == 0:
        return replace(
            workload, obstacle=Obstacle(Cause.POD_PENDING, f"App {history.name} is suspended")
        )
    if is_without_a_task(spec, history, now):
        cause = why_waiting or (
            app.last_task_failure.message[:200] if app.last_task_failure else ""
        )
        message = f"App {history.name} has no running task. {cause}".strip()
        return replace(workload, obstacle=Obstacle(Cause.POD_PENDING, message))
    return workload


def _while_deploying(
    spec: MarathonSpec, app: App, history: History, why_waiting: str, now: float
) -> Run:
    run = replace(run_of(spec, history, now), locked=True)
    if not is_overdue(spec, history, now):
        return run
    why = f": {why_waiting}" if why_waiting else ""
    message = f"its deployment did not end in {format_duration(spec.deployment_timeout)}{why}"
    if history.asked_at and history.began_at is None and spec.definition is not None:
        return replace(run, locked=False, obstacle=Obstacle(Cause.POD_PENDING, message))
    if history.asked_at and app.cpus != history.held:
        return replace(run, locked=False, obstacle=Obstacle(Cause.NODE_FULL, message, run.held))
    locked = Finding(Cause.APP_LOCKED, f"another deployment of {history.name} is under way")
    return replace(run, bounds=Bounds(highest=run.held, why_highest=locked))


def run_of(spec: MarathonSpec, history: History, now: float) -> Run:
    """An app that keeps its work is one run, over all its tasks. Otherwise each task is one."""
    held = history.held or 0.0
    began_at = history.began_at if spec.checkpoints else history.task_began_at
    run = Run(
        id=history.name if spec.checkpoints else history.task or history.name,
        name=history.name,
        state=State.RUNNING,
        created_at=int(began_at or history.first_seen_at),
        placed_at=began_at,
        started_at=began_at,
        requested=held,
        held=held,
        bounds=_bounds(history, held, now),
    )
    lost_its_task = history.idle_since and not spec.checkpoints and history.locked_since is None
    if began_at is None or lost_its_task:
        since = int(history.idle_since or history.first_seen_at)
        run_id = run.id if spec.checkpoints else f"{run.id}/next"
        return replace(
            run, state=State.WAITING, placed_at=None, started_at=None, id=run_id, created_at=since
        )
    return run


def _bounds(history: History, held: float, now: float) -> Bounds:
    if history.too_big is None or now - history.too_big_at > TOO_BIG_SECONDS:
        return Bounds()
    why = Finding(Cause.NODE_FULL, f"no agent had room for {format_cpu(history.too_big)}")
    return Bounds(highest=max(held, round((held + history.too_big) / 2, 3)), why_highest=why)
