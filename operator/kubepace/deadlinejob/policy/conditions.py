"""The conditions of a DeadlineJob: Ready, Stalled, DeadlineMet, AtRisk and EditIgnored.

`completion.py` sets their final values. Messages name a setting in full, as `spec.cpu.max`, and
`with_annotation_names` turns that into `kubepace.io/cpu-max` for a labelled Job or pod.
"""

from typing import TypeVar

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import Advice, DeadlineJobStatus
from kubepace.api.resource import Condition, Decision, Mode, Reason
from kubepace.api.units import format_time
from kubepace.deadlinejob.adoption.policy.annotations import in_annotations
from kubepace.deadlinejob.pacing.model import InPlace
from kubepace.deadlinejob.policy.resize import outright_refusal
from kubepace.deadlinejob.policy.risk import Outlook
from kubepace.deadlinejob.policy.workload import RiskReason, RunState, Workload

_Worded = TypeVar("_Worded", Condition, Decision, Advice)


def with_readiness(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    error: Reason | None,
    now: float,
    released: Reason | None = None,
) -> DeadlineJobStatus:
    """Set Ready and Stalled. Ready means that the job is looked after, not that it is on time."""
    status, refusal = status.model_copy(), status.refusal or status.pod_refusal
    refused = Reason(refusal.reason, refusal.message) if refusal else outright_refusal(status)
    settled = (run for run in workload.runs if run.active and not run.locked)
    fixed = (why for run in settled if (why := run.bounds.why_fixed))
    if stall := error or refused or next(fixed, None):
        status.set_stalled(stall, now)
    elif released:
        status.set_ready(released, now)
    elif spec.suspend:
        status.set_ready(Reason("Suspended", "Nothing is started, paced or stopped"), now)
    elif workload.state is RunState.ABSENT and not status.iterations_done:
        status.set_ready(Reason("Starting", "The job is being started"), now, ready=False)
    elif spec.mode is Mode.RECOMMEND:
        status.set_ready(Reason("Recommending", "The job is watched, but not resized"), now)
    elif (hold := status.hold) and hold.pods == len(status.runs):
        message = f"{hold.message}. It starts by {format_time(hold.latest_start)} at the latest"
        status.set_ready(Reason(hold.reason, message), now)
    else:
        status.set_ready(Reason("Steering", "The job is being paced"), now)
    return status


def with_deadline_conditions(
    status: DeadlineJobStatus, workload: Workload, outlook: Outlook, now: float
) -> DeadlineJobStatus:
    """Set DeadlineMet and AtRisk."""
    status, deadline = status.model_copy(), status.deadline_at or now
    has_missed, when = now > deadline, format_time(deadline)
    if has_missed:
        status.set_condition("DeadlineMet", False, Reason("Missed", f"Not done by {when}"), now)
    else:
        status.set_condition("DeadlineMet", None, Reason("NotYetDue", f"Due at {when}"), now)

    earlier = status.trouble("AtRisk")
    if has_missed and earlier and earlier.reason != RiskReason.RESERVE_SPENT:
        # The cause that was found before the miss is the one worth keeping.
        return status
    is_first_in_place = not status.iterations_done and isinstance(workload.resizing, InPlace)
    if obstacle := workload.obstacle:
        status.set_condition("AtRisk", True, Reason(obstacle.reason, obstacle.message), now)
    elif (workload.created_at or 0.0) >= deadline and is_first_in_place:
        late = Reason(RiskReason.STARTED_LATE, f"It was created after its deadline of {when}")
        status.set_condition("AtRisk", True, late, now)
    elif outlook.risk:
        status.set_condition("AtRisk", True, outlook.risk, now)
    elif outlook.finish is None:
        unknown = Reason("WorkUnknown", "With no estimate and no progress, there is no forecast")
        status.set_condition("AtRisk", None, unknown, now)
    else:
        status.set_condition("AtRisk", False, Reason("OnTrack", "It can finish in time"), now)
    return status


def with_edit_ignored(status: DeadlineJobStatus, spec_hash: str, now: float) -> DeadlineJobStatus:
    """Set EditIgnored while the workload runs from another definition than the spec's."""
    status = status.model_copy()
    if status.spec_hash and status.workload and spec_hash != status.spec_hash:
        message = (
            f"The definition was edited after {status.workload.name} started, which runs on"
            " unchanged. Only Jobs that start later use the edit. To start again with it now,"
            " delete this DeadlineJob and apply it anew"
        )
        status.set_condition("EditIgnored", True, Reason("AlreadyStarted", message), now)
    elif status.condition("EditIgnored"):
        status.set_condition("EditIgnored", False, Reason("InEffect", ""), now)
    return status


def with_edit_after_finish(
    status: DeadlineJobStatus, generation: int, now: float
) -> DeadlineJobStatus:
    """Set EditIgnored on a finished job, and carry its other conditions to the new generation."""
    observed = {"observed_generation": generation}
    status = status.model_copy(update=observed)
    status.conditions = [condition.model_copy(update=observed) for condition in status.conditions]
    message = (
        "The job has finished and never runs again, so the edit has no effect."
        " To run it again, delete this DeadlineJob and apply it anew"
    )
    status.set_condition("EditIgnored", True, Reason("AlreadyFinished", message), now)
    return status


def with_annotation_names(status: DeadlineJobStatus) -> DeadlineJobStatus:
    """Name the annotation wherever a message in the status names a field of the spec."""
    status = status.model_copy()
    status.conditions = [_reworded(each) for each in status.conditions]
    status.decisions = [_reworded(each) for each in status.decisions]
    status.advice = status.advice and _reworded(status.advice)
    status.progress_note = status.progress_note and in_annotations(status.progress_note)
    return status


def _reworded(item: _Worded) -> _Worded:
    # Most messages name no setting, and this runs for all of them in every reconcile.
    if "spec." not in item.message:
        return item
    return item.model_copy(update={"message": in_annotations(item.message)})
