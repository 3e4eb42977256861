"""When to reconcile a job again.

New samples and changes in the cluster wake a job, so the timer mostly covers their absence. A
steady job with long to go waits for a fiftieth of its time left, and at most five minutes.
So does one whose pods have long waited for a node.
Meanwhile the target gives each of its samples only the cheap checks at the end of this module.
"""

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.common.samples import Progress, Rate, Usage
from kubepace.deadlinejob.policy.accounting import active_runs
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload


def next_reconcile_in(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, now: float
) -> float:
    """Return the seconds until the deadline, a retry or the routine reconcile, if that is first."""
    runs = active_runs(workload, status.runs)
    times = [status.deadline_at, status.refusal and status.refusal.retry_at]
    for run, record in runs:
        times.append(record.refusal and record.refusal.retry_at)
        if run.gate and status.hold:
            times.append(status.hold.latest_start - PARAMETERS.release_lead_seconds)
        elif _awaits_node(run):
            waited = now - max(run.created_at, record.requested_at or 0.0)
            times.append(now + max(PARAMETERS.answer_seconds, PARAMETERS.pending_share * waited))
        elif not run.gate and (run.obstacle or run.state is RunState.WAITING):
            times.append(now + PARAMETERS.answer_seconds)
    wait = PARAMETERS.idle_seconds
    is_held_back = spec.suspend and workload.state is RunState.ABSENT and not workload.stall
    # After a burst, thousands of Jobs wait for the Job controller. Each is woken by its pod.
    is_blocked = workload.obstacle or workload.stall
    awaits_pod = workload.ref and not (spec.mesos or workload.runs or is_blocked)
    # The Step policy compares on a period of its own, so it is never left to wait.
    is_steady = runs and spec.policy.type == "Predictive" and all(_is_steady(*r, now) for r in runs)
    if (is_held_back or awaits_pod or is_steady) and not status.pod_refusal:
        ends = [status.deadline_at or now, workload.kill_at, *(run.kill_at for run, _ in runs)]
        ends.append(status.step.finish_by if status.step else None)
        left = min(filter(None, ends)) - (spec.margin or 0.0) - now
        iterations_left = spec.work.iterations - status.iterations_done
        runs_left = iterations_left * workload.completions / max(len(runs), 1)
        steady_wait = PARAMETERS.steady_wait_share * left / max(runs_left, 1)
        wait = max(wait, min(steady_wait, PARAMETERS.steady_wait_seconds))
    return min([wait, *(at - now + 0.05 for at in times if at and at >= now)])


def _awaits_node(run: Run) -> bool:
    """Tell whether the run is a pod that the scheduler has yet to bind, which will wake its job."""
    is_released_pod = run.view is not None and run.gate is None
    return is_released_pod and run.state is RunState.WAITING and run.placed_at is None


def _is_steady(run: Run, record: RunStatus, now: float) -> bool:
    if (run.gate and run.gate.is_held) or _awaits_node(run):
        return True
    readings = run.readings
    return (
        isinstance(readings.usage, Usage)
        and readings.usage_error is None
        and now - readings.usage.at < readings.stale_after
        and len(record.samples) >= PARAMETERS.steady_samples
        and run.requested == run.allocated
        and now - (record.requested_at or 0.0) > PARAMETERS.settling_seconds
        and record.refusal is None
        and record.late_since is None
    )


def has_overrun(expected_work: float | None, sample: Usage) -> bool:
    """Tell whether a run has used more CPU time than its whole work was expected to take."""
    return expected_work is not None and sample.cpu_seconds > expected_work


def has_new_peak(seen: Usage | Rate | None, sample: Usage | Rate | None) -> bool:
    """Tell whether a run's peak memory has grown clearly since the sample that was last seen."""
    before = seen.memory.size if seen and seen.memory else 0.0
    now = sample.memory.size if sample and sample.memory else 0.0
    return now > before * (1 + PARAMETERS.peak_change_share)


def usage_has_changed(expected: float, allocated: float, before: Usage, sample: Usage) -> bool:
    """Tell whether the cores in use between two samples are far from the `expected` cores."""
    cores = (sample.cpu_seconds - before.cpu_seconds) / (sample.at - before.at)
    # CPU above the request is luck, and its coming and going changes no plan at once.
    change = abs(min(cores, allocated) - min(expected, allocated))
    return change > PARAMETERS.usage_change_share * allocated


def progress_has_strayed(seen: Progress, report: Progress, expected_gain: float) -> bool:
    """Tell whether a run has gained clearly more or less progress than expected since `seen`."""
    gain = report.fraction - seen.fraction
    return gain < 0 or abs(gain - expected_gain) > PARAMETERS.progress_change_share
