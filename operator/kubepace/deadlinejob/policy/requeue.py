"""How long a job can be left alone. A steady job with hours to go needs few decisions."""

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.common.samples import Usage
from kubepace.deadlinejob.policy.accounting import Tracked
from kubepace.deadlinejob.policy.resize import ANSWER_SECONDS
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

# New samples and changes in the cluster wake a job; this only covers their absence.
IDLE_SECONDS = 15.0
# Time alone moves a plan by about this share of the time left, which its reserves absorb.
UNATTENDED_SHARE = 0.02
LONGEST_UNATTENDED = 300.0
# Until then, the samples do not show what a resize has done.
SETTLING_SECONDS = 60.0
STEADY_SAMPLES = 3
# A change in use beyond this share is news, and wakes a job that was left alone.
STRAYING = 0.2


def next_reconcile_in(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    tracked: Tracked,
    now: float,
) -> float:
    times = [status.deadline_at, status.refusal and status.refusal.retry_at]
    for run, record in tracked:
        times.append(record.refusal and record.refusal.retry_at)
        if run.obstacle or run.state is RunState.WAITING:
            times.append(now + ANSWER_SECONDS)
    idle = IDLE_SECONDS
    is_held_back = spec.suspend and workload.state is RunState.ABSENT and not workload.stall
    # Step compares on a period of its own.
    is_predictive = bool(tracked) and spec.policy.type == "Predictive"
    if is_held_back or (is_predictive and all(_is_steady(*each, now) for each in tracked)):
        ends = [status.deadline_at or now, workload.kill_at, *(run.kill_at for run, _ in tracked)]
        left = min(filter(None, ends)) - (spec.margin or 0.0) - now
        iterations_left = spec.work.iterations - status.iterations_done
        runs_left = iterations_left * workload.completions / max(len(tracked), 1)
        idle = max(idle, min(UNATTENDED_SHARE * left / max(runs_left, 1), LONGEST_UNATTENDED))
    return min([idle, *(at - now + 0.05 for at in times if at and at >= now)])


def _is_steady(run: Run, record: RunStatus, now: float) -> bool:
    readings = run.readings
    return (
        isinstance(readings.usage, Usage)
        and readings.usage_error is None
        and now - readings.usage.at < readings.stale_after
        and len(record.samples) >= STEADY_SAMPLES
        and run.requested == run.allocated
        and now - (record.requested_at or 0.0) > SETTLING_SECONDS
        and record.refusal is None
        and record.late_since is None
    )


def has_overrun(expected_work: float | None, sample: Usage) -> bool:
    return expected_work is not None and sample.cpu_seconds > expected_work


def usage_has_changed(
    expected_cores: float, allocated: float, before: Usage, sample: Usage
) -> bool:
    cores = (sample.cpu_seconds - before.cpu_seconds) / (sample.at - before.at)
    # CPU above the request is luck, and its coming and going changes no plan at once.
    return abs(min(cores, allocated) - min(expected_cores, allocated)) > STRAYING * allocated
