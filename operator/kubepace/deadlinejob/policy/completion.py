"""How the end of an iteration or of the whole job is recorded, and when the job is deleted.

A finished DeadlineJob is final: no edit starts it again.
"""

import math

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.deadlinejob.policy.accounting import explain_slowdown
from kubepace.deadlinejob.policy.gain import final_gain
from kubepace.deadlinejob.policy.planning import node_uses
from kubepace.deadlinejob.policy.progress_status import close_timeline
from kubepace.deadlinejob.policy.workload import RunState, Workload

_FAILURES = {RunState.FAILED: "JobFailed", RunState.LOST: "JobDeleted", RunState.STOPPED: "Stopped"}


def with_iteration_ended(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Record the end of the workload. A failure or the last success also ends the job."""
    status, ended_at = status.model_copy(), workload.ended_at or now
    status.to_release = workload.ref if workload.needs_release else status.to_release
    if workload.state is not RunState.SUCCEEDED:
        return _with_failure(status, workload, ended_at, now)
    status.iterations_done += 1
    if status.iterations_done >= spec.work.iterations:
        return with_success(status, ended_at, now)
    status.workload = status.spec_hash = None
    return status


def with_success(status: DeadlineJobStatus, ended_at: float, now: float) -> DeadlineJobStatus:
    """Record that the whole job has succeeded, on time or late."""
    late = ended_at - (status.deadline_at or ended_at)
    outcome = Reason("OnTime", f"Finished {format_duration(-late)} before the deadline")
    if late > 0:
        outcome = Reason("Late", f"Finished {format_duration(max(late, 1))} after the deadline")
        outcome = _with_slowdown(outcome, status, late)
    status = status.model_copy()
    status.progress, status.progress_guess, status.progress_summary = 1.0, None, "100%"
    status = _finished(status, Phase.SUCCEEDED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", late <= 0, outcome, now)
    return status


def deletion_due(job: DeadlineJob) -> float | None:
    """Return when `deleteAfter` runs out. None while the job has anything left to do."""
    spec, status = job.spec, job.status
    if spec.delete_after is None or status.finished_at is None or spec.suspend:
        return None
    if status.to_release or status.to_undo or status.owes_record:
        return None
    return status.finished_at + spec.delete_after


def _with_failure(
    status: DeadlineJobStatus, workload: Workload, ended_at: float, now: float
) -> DeadlineJobStatus:
    outcome = Reason(_FAILURES[workload.state], workload.message)
    is_lost = workload.state is RunState.LOST
    if not is_lost and ended_at >= (status.deadline_at or math.inf):
        outcome = _with_slowdown(outcome, status, 0.0)
    is_unknown = is_lost and not _ran_past_deadline(status, workload, now)
    status = _finished(status, Phase.FAILED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", None if is_unknown else False, outcome, now)
    if workload.state is not RunState.STOPPED:
        status.set_stalled(outcome, now)
    return status


def _with_slowdown(outcome: Reason, status: DeadlineJobStatus, seconds_late: float) -> Reason:
    slowdown = explain_slowdown(status, seconds_late)
    return Reason(outcome.reason, f"{outcome.message}. {slowdown}") if slowdown else outcome


def _ran_past_deadline(status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    if (met := status.condition("DeadlineMet")) and met.status == "False":
        return True
    seen_until = (now if run.active else run.ended_at or 0.0 for run in workload.runs)
    return status.deadline_at is not None and max(seen_until, default=0.0) >= status.deadline_at


def _finished(
    status: DeadlineJobStatus, phase: Phase, outcome: Reason, ended_at: float, now: float
) -> DeadlineJobStatus:
    status = status.model_copy()
    status.phase, status.finished_at = phase, ended_at
    status.gain = final_gain(status)
    status.pace = status.predicted_finish = status.refusal = status.advice = None
    status.timeline, status.runs = close_timeline(status, ended_at), []
    status.hold, status.nodes = None, node_uses(status.nodes, (), ended_at)
    status.to_release = status.to_undo or status.to_release
    status.record(outcome, now)
    status.set_ready(outcome, now)
    status.set_condition("AtRisk", False, Reason("Finished", ""), now)
    return status
