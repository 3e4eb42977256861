"""The decision for one DeadlineJob: its next status, its actions, and when to look again."""

import hashlib
import json
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase, RunStatus
from kubepace.api.names import ADOPTED_UID_LABEL
from kubepace.api.resource import Mode, Reason
from kubepace.deadlinejob.history.policy import learning
from kubepace.deadlinejob.lending.policy.claims import CpuClaim
from kubepace.deadlinejob.lending.policy.lend import ALONE, Lending, Neighbours
from kubepace.deadlinejob.policy import conditions
from kubepace.deadlinejob.policy.accounting import Tracked, update_ledger
from kubepace.deadlinejob.policy.advice import advise
from kubepace.deadlinejob.policy.completion import end_iteration, succeed
from kubepace.deadlinejob.policy.desired_cpu import Course, steer
from kubepace.deadlinejob.policy.gain import update_gain
from kubepace.deadlinejob.policy.goals import pin_deadline
from kubepace.deadlinejob.policy.original_size import note_written, with_written, within_admitted
from kubepace.deadlinejob.policy.progress_status import extend_timeline, progress_spec_error
from kubepace.deadlinejob.policy.requeue import IDLE_SECONDS, next_reconcile_in
from kubepace.deadlinejob.policy.resize import ANSWER_SECONDS, within
from kubepace.deadlinejob.policy.restore import with_pod_changes
from kubepace.deadlinejob.policy.risk import report_deadline
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Release,
    RiskReason,
    RunState,
    Stop,
    Workload,
    starts_something,
)

# A job whose work is done is not stopped, unless something keeps it from completing for this long.
COMPLETION_SECONDS = 30.0
# A deletion waits no longer than this for a server that is away.
RELEASE_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class Result:
    status: DeadlineJobStatus
    actions: tuple[Action, ...] = ()
    requeue_after: float | None = None
    claims: tuple[CpuClaim, ...] | None = None
    """For its neighbours to see. None leaves those that it made before."""


def definition_hash(definition: Json) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


def decide_finished(job: DeadlineJob, now: float) -> Result:
    """Needs no view of the workload, which may be long gone."""
    status = job.status.model_copy()
    if status.observed_generation != job.metadata.generation:
        status.observed_generation = job.metadata.generation
        conditions.note_edit_after_the_end(status, now)
    if status.to_release and status.refusal and now < status.refusal.retry_at:
        return Result(status, requeue_after=status.refusal.retry_at - now)
    return Result(status, _releases(job.spec, status))


def decide(
    job: DeadlineJob,
    workload: Workload,
    now: float,
    hurried: frozenset[str] = frozenset(),
    *,
    neighbours: Neighbours = ALONE,
    released: Reason | None = None,
) -> Result:
    """`hurried` names the nodes that paced jobs alone keep awake.

    `released` goes with a job from `as_released`, and is what its status says of that.
    """
    if _awaits_first_poll(job.status, workload, now):
        return decide_unobserved(job, None, now)
    if learning.awaits_history(workload):
        return Result(job.status, requeue_after=learning.LIST_POLL_SECONDS)
    spec, status = job.spec, job.status.model_copy()
    status.observed_generation = job.metadata.generation
    status.phase = status.phase or Phase.PENDING
    mistake = _settle_deadline(job, status, workload, now)
    _note_workload(status, workload)
    workload, resized = with_written(job, workload)
    workload = within_admitted(status, workload)
    tracked = update_ledger(spec, status, workload, now)
    for run, record in tracked:
        note_written(run, record, resized)
    update_gain(job, status, workload, tracked, now)
    learning.update_history(job, status, workload, now)
    if job.status.observed_generation != job.metadata.generation:
        _retry_now(status, now)
    conditions.report_definition(status, definition_hash(spec.definition or {}), now)

    if workload.ended_at is not None:
        end_iteration(spec, status, workload, now)
        return Result(status, with_pod_changes(spec, status, workload, (), now), requeue_after=0.0)
    if workload.state is RunState.ABSENT and status.iterations_done >= spec.work.iterations:
        succeed(status, now, now)
        return Result(status, requeue_after=0.0)
    if status.pinned_deadline is None:
        conditions.report_readiness(spec, status, workload, mistake, now)
        return Result(status)

    lending = Lending(spec, status, job.metadata.namespace, job.metadata.name, neighbours)
    deadline = status.pinned_deadline.at
    course = steer(spec, status, workload, tracked, deadline, now, hurried, lending)
    stall = mistake or workload.stall
    actions = _actions(job, status, workload, course, now, may_start=stall is None)
    if actions is None:
        message = "The deadline passed before the next iteration could start, and onMiss is Stop"
        end_iteration(spec, status, Workload(state=RunState.STOPPED, message=message), now)
        return Result(status, requeue_after=0.0)

    actions = with_pod_changes(spec, status, workload, actions, now)
    if any(map(starts_something, actions)):
        status.launched_at = now
    _report_size(spec, status, tracked, course)
    # With nothing running and nothing to start it, a forecast would only follow the clock.
    finish = course.outlook.finish if tracked or not (spec.suspend or stall) else None
    status.predicted_finish = None if finish is None else int(finish)
    mistake = stall or progress_spec_error(spec)
    conditions.report_readiness(spec, status, workload, mistake, now, released)
    report_deadline(status, workload, course.outlook, now)
    status.advice = advise(spec, status, course.outlook.remedy, now)
    extend_timeline(status, round(sum(record.cpu or 0.0 for _, record in tracked), 3), now)
    rest = next_reconcile_in(spec, status, workload, tracked, now)
    rest = learning.limit_requeue(status, workload, rest, now)
    rest = min(rest, IDLE_SECONDS) if status.pod_refusal else rest
    return Result(status, actions, rest, lending.claims)


def decide_unobserved(job: DeadlineJob, cause: str | None, now: float) -> Result:
    """With no view of the workload, nothing is done and nothing is forgotten."""
    if cause is None:
        return Result(job.status, requeue_after=ANSWER_SECONDS)
    status = job.status.model_copy()
    status.observed_generation = job.metadata.generation
    why = Reason(RiskReason.UNREACHABLE, cause)
    status.set_ready(why, now, ready=False)
    status.set_condition("AtRisk", True, why, now)
    status.advice = advise(job.spec, status, None, now)
    return Result(status, requeue_after=IDLE_SECONDS)


def decide_deleted(job: DeadlineJob, now: float) -> Release | None:
    """What is still to be undone, unless that has been tried for long enough."""
    status, deleted_at = job.status, job.metadata.deletion_timestamp or now
    if status.to_undo is None or now - deleted_at > RELEASE_SECONDS:
        return None
    return Release(status.to_undo, abandoned=not status.finished)


def _awaits_first_poll(status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    """A healthy run would look stuck just after a restart, or when it is met late in its life."""
    measured = {record.id for record in status.runs if record.samples}
    return any(
        run.id in measured or now - (run.started_at or now) > run.readings.stale_after
        for run in workload.runs
        if run.readings.is_waiting
    )


def _note_workload(status: DeadlineJobStatus, workload: Workload) -> None:
    status.to_undo = workload.to_undo
    if workload.notes is not None:
        status.target = workload.notes
    if workload.ref:
        status.workload, status.spec_hash = workload.ref, workload.spec_hash or status.spec_hash
        status.started_at = status.started_at or workload.created_at


def _retry_now(status: DeadlineJobStatus, now: float) -> None:
    """An edit may have mended what was refused, or made it urgent."""
    status.pod_refusal = None
    holders: list[DeadlineJobStatus | RunStatus] = [status, *status.runs]
    for holder in holders:
        if holder.refusal:
            holder.refusal = holder.refusal.model_copy(update={"retry_at": int(now)})


def _settle_deadline(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> Reason | None:
    """A deadline that cannot be read leaves the last good one in force."""
    mistake = None
    try:
        status.pinned_deadline = pin_deadline(job, workload.clock_start, now)
    except UnknownTimeZoneError as error:
        mistake = Reason("UnknownTimeZone", str(error))
    if status.pinned_deadline:
        status.deadline_at = status.pinned_deadline.at
        is_last = status.iterations_done + 1 >= job.spec.work.iterations
        if workload.ref and workload.kill_at and is_last:
            status.deadline_at = min(status.deadline_at, workload.kill_at)
    return mistake


def _actions(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    course: Course,
    now: float,
    *,
    may_start: bool,
) -> tuple[Action, ...] | None:
    """None when the job is to end with nothing running that could be stopped."""
    spec = job.spec
    if spec.suspend:
        return ()
    enforcing = spec.mode is Mode.ENFORCE
    missed = status.pinned_deadline is not None and now > status.pinned_deadline.at
    stopping = enforcing and missed and spec.on_miss == "Stop" and not _is_left_alone(job, workload)
    refused = status.refusal is not None and now < status.refusal.retry_at
    if workload.state is RunState.ABSENT and stopping and may_start:
        return None
    if status.to_release:
        return () if refused else _releases(spec, status)
    if workload.state is RunState.ABSENT:
        if not may_start or refused:
            return ()
        plan = course.plans[0]
        cpu = within(workload.bounds, plan.desired) if enforcing else None
        return (Launch(cpu, Reason(plan.reason, plan.message)),)
    if stopping and workload.ref and not _is_about_to_complete(workload, now):
        return () if refused else (Stop(workload.ref),)
    status.refusal = None
    return tuple(course.resizes) if enforcing else ()


def _is_left_alone(job: DeadlineJob, workload: Workload) -> bool:
    """An adopted job that cannot be paced runs untouched."""
    is_adopted = ADOPTED_UID_LABEL in job.metadata.labels
    return is_adopted and any(run.bounds.why_fixed for run in workload.runs)


def _is_about_to_complete(workload: Workload, now: float) -> bool:
    ended_at = max((run.ended_at or 0.0 for run in workload.runs), default=now)
    return workload.is_wrapping_up and now < ended_at + workload.wrap_up + COMPLETION_SECONDS


def _releases(spec: DeadlineJobSpec, status: DeadlineJobStatus) -> tuple[Action, ...]:
    return (Release(status.to_release),) if status.to_release and not spec.suspend else ()


def _report_size(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, tracked: Tracked, course: Course
) -> None:
    if any(run.state is RunState.RUNNING for run, _ in tracked) or status.iterations_done:
        status.phase = Phase.RUNNING
    if held := [record.cpu for _, record in tracked if record.cpu]:
        status.cpu = round(sum(held), 3)
    wished = round(sum(plan.desired for plan in course.plans), 3)
    status.recommended_cpu = wished if spec.mode is Mode.RECOMMEND else None
    status.pace = course.outlook.pace
