"""Records how an iteration ended. A finished DeadlineJob is final."""

import math

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase
from kubepace.api.resource import Finding
from kubepace.api.units import format_duration
from kubepace.policy.deadlinejob.slowdown import blame
from kubepace.policy.deadlinejob.timeline import close_timeline
from kubepace.policy.deadlinejob.workload import State, Workload

_FAILURES = {State.FAILED: "JobFailed", State.LOST: "JobDeleted", State.STOPPED: "Stopped"}


def end_iteration(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, now: float
) -> None:
    ended_at = workload.ended_at or now
    status.to_release = workload.ref if workload.needs_release else status.to_release
    if workload.state is not State.SUCCEEDED:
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
        Finding("OnTime", f"Finished {format_duration(spare)} before the deadline")
        if spare >= 0
        else Finding("Late", f"Finished {format_duration(-spare)} after the deadline")
    )
    if spare < 0:
        outcome = _with_blame(outcome, status, -spare)
    status.progress, status.progress_summary = 1.0, "100%"
    _close(status, Phase.SUCCEEDED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", spare >= 0, outcome, now)


def _fail(status: DeadlineJobStatus, workload: Workload, ended_at: float, now: float) -> None:
    outcome = Finding(_FAILURES[workload.state], workload.message)
    if workload.state is not State.LOST and ended_at >= (status.deadline_at or math.inf):
        outcome = _with_blame(outcome, status, 0.0)
    is_unknown = workload.state is State.LOST and not _ran_past_deadline(status, workload, now)
    _close(status, Phase.FAILED, outcome, ended_at, now)
    status.set_condition("DeadlineMet", None if is_unknown else False, outcome, now)
    # Stopping is what the spec asked for, and must not hold up a GitOps sync as a failure would.
    if workload.state is not State.STOPPED:
        status.set_stalled(outcome, now)


def _with_blame(outcome: Finding, status: DeadlineJobStatus, seconds_late: float) -> Finding:
    admission = blame(status, seconds_late)
    return Finding(outcome.reason, f"{outcome.message}. {admission}") if admission else outcome


def _ran_past_deadline(status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    if (verdict := status.condition("DeadlineMet")) and verdict.status == "False":
        return True
    seen_until = (now if run.active else run.ended_at or 0.0 for run in workload.runs)
    return status.deadline_at is not None and max(seen_until, default=0.0) >= status.deadline_at


def _close(
    status: DeadlineJobStatus, phase: Phase, outcome: Finding, ended_at: float, now: float
) -> None:
    status.phase, status.finished_at = phase, ended_at
    status.pace = status.predicted_finish = status.refusal = status.advice = None
    close_timeline(status, ended_at)
    status.runs = []
    status.to_release = status.to_undo or status.to_release
    status.record(outcome, now)
    status.set_ready(outcome, now)
    status.set_condition("AtRisk", False, Finding("Finished", ""), now)
