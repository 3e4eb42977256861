"""Reads a Marathon app, and its history, as a workload."""

from dataclasses import replace

from kubepace.adapters.marathon.client import App
from kubepace.adapters.marathon.history import History
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.mesos import MarathonSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu, format_duration
from kubepace.policy.deadlinejob.workload import Bounds, Cause, Obstacle, Run, State, Workload

# Room may come back, so a size that did not fit is ruled out only for a while.
TOO_BIG_SECONDS = 1800.0


def is_our_deployment(job: DeadlineJob, history: History, app: App) -> bool:
    asked_at = max((record.requested_at or 0.0 for record in job.status.runs), default=0.0)
    return bool(app.deployments) and app.cpus != history.held and asked_at > history.held_since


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
    job: DeadlineJob, spec: MarathonSpec, app: App, history: History, why_waiting: str, now: float
) -> Workload:
    workload, run = started(history), run_of(spec, history, now)
    run = replace(run, requested=app.cpus, locked=bool(app.deployments) or app.instances != 1)
    why = f": {why_waiting}" if why_waiting else ""
    if app.instances > 1:
        message = f"App {history.name} has {app.instances} instances, and only one can be paced"
        workload = replace(workload, stall=Finding("NotOneInstance", message))
    elif app.instances == 0:
        workload = replace(
            workload, obstacle=Obstacle(Cause.POD_PENDING, f"App {history.name} is suspended")
        )
    elif is_overdue(spec, history, now) and is_our_deployment(job, history, app):
        message = f"its deployment did not end in {format_duration(spec.deployment_timeout)}{why}"
        run = replace(run, locked=False, obstacle=Obstacle(Cause.NODE_FULL, message, run.held))
    elif is_without_a_task(spec, history, now):
        cause = why or (f": {app.last_task_failure.message[:200]}" if app.last_task_failure else "")
        workload = replace(
            workload,
            obstacle=Obstacle(Cause.POD_PENDING, f"App {history.name} has no running task{cause}"),
        )
    elif app.deployments and app.cpus == history.held and run.state is State.RUNNING:
        locked = Finding(Cause.APP_LOCKED, f"another deployment of {history.name} is under way")
        run = (
            replace(run, bounds=Bounds(highest=run.held, why_highest=locked))
            if is_overdue(spec, history, now)
            else run
        )
    return replace(workload, runs=(run,))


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
