"""MERGED: Records how an iteration ended. A finished DeadlineJob is final.

When a finished DeadlineJob is deleted.
"""

import math

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.deadlinejob.policy.accounting import explain_slowdown
from kubepace.deadlinejob.policy.progress_status import close_timeline
from kubepace.deadlinejob.policy.workload import RunState, Workload

_FAILURES = {RunState.FAILED: "JobFailed", RunState.LOST: "JobDeleted", RunState.STOPPED: "Stopped"}


def end_iteration(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, now: float
) -> None:
    ended_at = workload.ended_at or now
    status.to_release = workload.ref if workload.needs_release else status.to_release
    if workload.state is not RunState.SUCCEEDED:
        _fail(status, workload, ended_at, now)
        return
    status.iterations_done += 1
    if status.iterations_done >= spec.work.iterations:
        succeed(status, ended_at, now)
    else:
        status.workload = status.spec_hash = None


def succeed(status: DeadlineJobStatus, ended_at: float, now: float) -> None:
    spare = (status.deadline_at or ended_at) - ended_at
    outcome = (
        Reason("OnTime", f"Finished {format_duration(spare)} before the deadline")
        if spare >= 0
        else Reason("Late", f"Finished {format_duration(-spare)} after the deadline")
    )
    if spare < 0:
        outcome = _with_blame(outcome, status, -spare)
    status.progress, status.progress_summary = 1.0, "100%"
    _close(status, Phase.SUCCEEDED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", spare >= 0, outcome, now)


def _fail(status: DeadlineJobStatus, workload: Workload, ended_at: float, now: float) -> None:
    outcome = Reason(_FAILURES[workload.state], workload.message)
    if workload.state is not RunState.LOST and ended_at >= (status.deadline_at or math.inf):
        outcome = _with_blame(outcome, status, 0.0)
    is_unknown = workload.state is RunState.LOST and not _ran_past_deadline(status, workload, now)
    _close(status, Phase.FAILED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", None if is_unknown else False, outcome, now)
    # Stopping is what the spec asked for, and must not hold up a GitOps sync as a failure would.
    if workload.state is not RunState.STOPPED:
        status.set_stalled(outcome, now)


def _with_blame(outcome: Reason, status: DeadlineJobStatus, seconds_late: float) -> Reason:
    admission = explain_slowdown(status, seconds_late)
    return Reason(outcome.reason, f"{outcome.message}. {admission}") if admission else outcome


def _ran_past_deadline(status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    if (verdict := status.condition("DeadlineMet")) and verdict.status == "False":
        return True
    seen_until = (now if run.active else run.ended_at or 0.0 for run in workload.runs)
    return status.deadline_at is not None and max(seen_until, default=0.0) >= status.deadline_at


def _close(
    status: DeadlineJobStatus, phase: Phase, outcome: Reason, ended_at: float, now: float
) -> None:
    status.phase, status.finished_at = phase, ended_at
    status.pace = status.predicted_finish = status.refusal = status.advice = None
    close_timeline(status, ended_at)
    status.runs = []
    status.to_release = status.to_undo or status.to_release
    status.record(outcome, now)
    status.set_ready(outcome, now)
    status.set_condition("AtRisk", False, Reason("Finished", ""), now)


def deletion_due(job: DeadlineJob) -> float | None:
    """None while it is to be kept, which it is for as long as it has anything left to do."""
    spec, status = job.spec, job.status
    if spec.delete_after is None or status.finished_at is None or spec.suspend:
        return None
    if status.to_release or status.to_undo or status.owes_record:
        return None
    return status.finished_at + spec.delete_after
