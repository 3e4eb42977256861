"""Words the conditions of a DeadlineJob that is not finished."""

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.resource import Mode, Reason
from kubepace.deadlinejob.policy.workload import RiskReason, RunState, Workload


def report_readiness(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    mistake: Reason | None,
    now: float,
    released: Reason | None = None,
) -> None:
    """Ready means that the job is being looked after, not that it will be on time."""
    if stall := mistake or _stall(status, workload):
        status.set_stalled(stall, now)
    elif released:
        status.set_ready(released, now)
    elif spec.suspend:
        status.set_ready(Reason("Suspended", "Nothing is started, paced or stopped"), now)
    elif workload.state is RunState.ABSENT and not status.iterations_done:
        status.set_ready(Reason("Starting", "The job is being started"), now, ready=False)
    elif spec.mode is Mode.RECOMMEND:
        status.set_ready(Reason("Recommending", "The job is watched, but not resized"), now)
    else:
        status.set_ready(Reason("Steering", "The job is being paced"), now)


def _stall(status: DeadlineJobStatus, workload: Workload) -> Reason | None:
    if refusal := status.refusal or status.pod_refusal:
        return Reason(refusal.reason, refusal.message)
    for record in status.runs:
        if record.refusal and record.refusal.reason == RiskReason.RESIZE_REFUSED:
            return Reason(record.refusal.reason, f"{record.name}: {record.refusal.message}")
    return next(
        (why for run in workload.runs if run.active and (why := run.bounds.why_fixed)), None
    )


def report_definition(status: DeadlineJobStatus, spec_hash: str | None, now: float) -> None:
    if status.spec_hash and status.workload and spec_hash != status.spec_hash:
        message = (
            f"The definition was edited after {status.workload.name} started, which runs on"
            " unchanged. Only Jobs that start later use the edit. To start again with it now,"
            " delete this DeadlineJob and apply it anew"
        )
        status.set_condition("EditIgnored", True, Reason("AlreadyStarted", message), now)
    elif status.condition("EditIgnored"):
        status.set_condition("EditIgnored", False, Reason("InEffect", ""), now)


def note_edit_after_the_end(status: DeadlineJobStatus, now: float) -> None:
    message = (
        "The job has finished and never runs again, so the edit has no effect."
        " To run it again, delete this DeadlineJob and apply it anew"
    )
    status.set_condition("EditIgnored", True, Reason("AlreadyFinished", message), now)
    generation = {"observed_generation": status.observed_generation}
    status.conditions = [condition.model_copy(update=generation) for condition in status.conditions]
