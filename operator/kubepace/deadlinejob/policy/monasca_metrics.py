"""A Mesos job's metrics for Monasca, under the Supervisor's names, which dashboards rely on."""

import math

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import SUPERVISOR_UUID_LABEL

_Figures = dict[str, float | None]


def dimensions_of(job: DeadlineJob) -> dict[str, str]:
    metadata, target = job.metadata, job.spec.mesos
    return {
        "jobname": target.job_name if target else metadata.name,
        "framework": "chronos" if job.spec.chronos else "marathon",
        "uuid": metadata.labels.get(SUPERVISOR_UUID_LABEL) or metadata.uid.replace("-", ""),
    }


def figures_of(job: DeadlineJob, now: float) -> dict[str, float]:
    """Return the known figures by name. A zero for an unknown one would look like a measurement."""
    figures = {
        "current_cpu": job.status.cpu,
        "last_job_duration": job.status.ledger.last_run_seconds,
        **(_of_chronos(job) if job.spec.chronos else _of_marathon(job, now)),
    }
    return {
        name: float(value)
        for name, value in figures.items()
        if value is not None and math.isfinite(value)
    }


def _of_chronos(job: DeadlineJob) -> _Figures:
    status = job.status
    finish = status.finished_at if status.finished else status.predicted_finish
    return {
        "remaining_iterations": max(0, job.spec.work.iterations - status.iterations_done),
        "prediction_vs_deadline": _difference(finish, status.deadline_at),
    }


def _of_marathon(job: DeadlineJob, now: float) -> _Figures:
    used, due = job.status.cpu_seconds_used, _cpu_seconds_due(job, job.status.finished_at or now)
    return {
        "current_cputime_accumulated": used,
        "desired_cputime_accumulated": due,
        "marathon_ratio_progress": used / due if used is not None and due else None,
        # Despite its name, the Supervisor's figure is desired minus current.
        "marathon_cputime_current_vs_desired": _difference(due, used),
    }


def _cpu_seconds_due(job: DeadlineJob, at: float) -> float | None:
    """Return the CPU time due by then, with the estimate spread evenly over the time allowed."""
    work, pinned = job.spec.work.cpu_seconds, job.status.pinned_deadline
    start, end = pinned.counted_from if pinned else None, job.status.deadline_at
    if work is None or start is None or end is None:
        return None
    if at >= end:
        return work
    return work * (at - start) / (end - start) if at > start else 0.0


def _difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
