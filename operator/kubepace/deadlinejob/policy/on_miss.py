"""How `onMiss: Stop` acts: which jobs are stopped at their deadline, and when.

A job is stopped once `spec.deadline` has passed, unless it is suspended or in Recommend mode. If
a workload exists, `stop_action` returns a `Stop`, which the target carries out (for a Job, in
`targets/kubernetes/stop.py`). A later snapshot then shows the workload as `RunState.STOPPED`.
If none exists, `stopped_before_start` stands in for that snapshot, and nothing is started.

Either way `completion.py` ends the DeadlineJob as `Failed` with the reason `Stopped`. It is not
`Stalled`, since stopping is what the spec asked for and must not hold up a GitOps sync. A labelled
Job that was late from the outset is never stopped: `adoption` gives it `onMiss: Continue`.

`onMiss: Continue` needs no code here: past its deadline, pacing gives a run `cpu.max`.
"""

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import RunState, Stop, Workload


def stop_action(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> Stop | None:
    """Return the action that stops a late workload, unless it is about to complete anyway."""
    if workload.ref is None or not _must_stop(job, status, workload, now):
        return None
    ended_at = max((run.ended_at or 0.0 for run in workload.runs), default=now)
    spared_until = ended_at + workload.wrap_up + PARAMETERS.completion_seconds
    return None if workload.is_wrapping_up and now < spared_until else Stop(workload.ref)


def stopped_before_start(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> Workload | None:
    """Return the ended workload to record for a late job that has nothing running to stop."""
    if workload.state is not RunState.ABSENT or not _must_stop(job, status, workload, now):
        return None
    message = "The deadline passed before the next iteration could start, and spec.onMiss is Stop"
    return Workload(state=RunState.STOPPED, message=message)


def _must_stop(job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    has_missed = status.pinned_deadline is not None and now > status.pinned_deadline.at
    # A labelled Job that cannot be paced runs untouched, as if it had no label.
    is_left_alone = job.is_adopted and any(run.bounds.why_fixed for run in workload.runs)
    return job.spec.on_miss == "Stop" and job.spec.may_act and has_missed and not is_left_alone
