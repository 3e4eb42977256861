"""Enters the result of an action in the status."""

from kubepace.api.deadlinejob.status import DeadlineJobStatus, Refusal, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.resize import refuse
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Obstacle,
    Release,
    Resize,
    Stop,
    UpdatePod,
    starts_something,
)

RETRY_SECONDS = 15


def after_success(status: DeadlineJobStatus, action: Action, now: float) -> DeadlineJobStatus:
    status = status.model_copy()
    match action:
        case Launch(cpu, why):
            size = "as written" if cpu is None else f"with {format_cpu(cpu)} CPU: {why.message}"
            status.record(
                Reason("Started", f"Started run {status.iterations_done + 1} {size}"), now
            )
            status.refusal = None
        case Resize(run, cpu, why):
            record = _own_record(status, run.id)
            record.requested_at, record.resized = now, True if run.original else None
            if why:
                change = f"{run.name}: {format_cpu(run.allocated)} to {format_cpu(cpu)} CPU"
                status.record(Reason(why.reason, f"{change}: {why.message}"), now)
        case Stop():
            status.stopped_at, status.refusal = now, None
        case Release():
            status.to_release = status.to_undo = status.refusal = None
    return status


def after_no_attempt(status: DeadlineJobStatus, action: Action) -> DeadlineJobStatus:
    """A start that surely never happened need not be waited for."""
    return status.model_copy(update={"launched_at": None}) if starts_something(action) else status


def after_refusal(
    status: DeadlineJobStatus, action: Action, obstacle: Obstacle, now: float
) -> DeadlineJobStatus:
    status = after_no_attempt(status, action).model_copy()
    if isinstance(action, Resize):
        record = _own_record(status, action.run.id)
        time_left = (status.deadline_at or now) - now
        if news := refuse(action.run, record, obstacle, action.cpu, time_left, now):
            status.record(news, now)
        return status
    retry_at = int(now) + RETRY_SECONDS
    refusal = Refusal(reason=obstacle.reason, message=obstacle.message, retry_at=retry_at)
    if isinstance(action, UpdatePod):
        status.pod_refusal = refusal
    else:
        status.refusal = refusal
    return status


def _own_record(status: DeadlineJobStatus, run_id: str) -> RunStatus:
    """Copies this one alone, since a wide Job has a result to enter for each of its runs."""
    status.runs = [
        each.model_copy(deep=True) if each.id == run_id else each for each in status.runs
    ]
    return next(each for each in status.runs if each.id == run_id)
