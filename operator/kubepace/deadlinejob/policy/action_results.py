"""The status after an action has succeeded, has been refused, or was never sent."""

from kubepace.api.deadlinejob.status import DeadlineJobStatus, Refusal, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.memory import after_memory_refusal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.resize import with_refusal
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    LowerMemory,
    Obstacle,
    PodAction,
    Release,
    ReleasePod,
    Resize,
    Stop,
    starts_something,
)


def after_success(status: DeadlineJobStatus, action: Action, now: float) -> DeadlineJobStatus:
    status = status.model_copy()
    match action:
        case Launch(cpu, why):
            size = "its original CPU" if cpu is None else f"{format_cpu(cpu)} CPU: {why.message}"
            message = f"Started run {status.iterations_done + 1} with {size}"
            status.record(Reason("Started", message), now)
            status.refusal = None
        case Resize(run, cpu, why):
            asked = {"requested_at": now, "resized": True if run.original else None}
            status.runs = _replaced(status, _record_of(status, action).model_copy(update=asked))
            if why:
                change = f"{run.name}: {format_cpu(run.allocated)} to {format_cpu(cpu)} CPU"
                status.record(Reason(why.reason, f"{change}: {why.message}"), now)
        case ReleasePod(run, _, why):
            if run.gate and run.gate.is_held:
                # If the job ends late, the wait counts as pacing's doing.
                waited = (now - run.created_at) / max(len(status.runs), 1)
                slowed = round((status.ledger.seconds_slowed or 0.0) + waited, 1)
                status.ledger = status.ledger.model_copy(update={"seconds_slowed": slowed})
            if why:
                status.record(Reason(why.reason, f"{run.name} is released: {why.message}"), now)
        case Stop():
            status.stopped_at, status.refusal = now, None
        case Release():
            status.to_release = status.to_undo = status.refusal = None
    return status


def after_no_attempt(status: DeadlineJobStatus, action: Action) -> DeadlineJobStatus:
    """Forget a start that surely never happened, so that it is not waited for."""
    return status.model_copy(update={"launched_at": None}) if starts_something(action) else status


def after_refusal(
    status: DeadlineJobStatus, action: Action, obstacle: Obstacle, now: float
) -> DeadlineJobStatus:
    status = after_no_attempt(status, action).model_copy()
    if isinstance(action, Resize):
        record, time_left = _record_of(status, action), (status.deadline_at or now) - now
        record, news = with_refusal(action.run, record, obstacle, action.cpu, time_left, now)
        status.runs = _replaced(status, record)
        if news:
            status.record(news, now)
        return status
    if isinstance(action, LowerMemory):
        return after_memory_refusal(status, obstacle.message, now)
    retry_at = int(now) + PARAMETERS.action_retry_seconds
    refusal = Refusal(reason=obstacle.reason, message=obstacle.message, retry_at=retry_at)
    if isinstance(action, PodAction):
        status.pod_refusal = refusal
    else:
        status.refusal = refusal
    return status


def _record_of(status: DeadlineJobStatus, resize: Resize) -> RunStatus:
    return next(each for each in status.runs if each.id == resize.run.id)


def _replaced(status: DeadlineJobStatus, record: RunStatus) -> list[RunStatus]:
    return [record if each.id == record.id else each for each in status.runs]
