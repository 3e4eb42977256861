"""The decision for one WorkflowHistory: its runs, brought up to date from their DeadlineJobs.

Merging a job again changes nothing, and a job that has been deleted since its end keeps its entry.
A run is added only by `with_run`, before its first step works out its deadline. So a run that has
been dropped for room does not return with the finished jobs that outlive it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.api.workflowhistory import (
    FAILED,
    LOST,
    MAX_ENDED_RUNS,
    MAX_JOBS,
    MAX_RUNS,
    MAX_STEPS,
    RUNNING,
    RunPhase,
    StepJob,
    StepRecord,
    WorkflowHistoryStatus,
    WorkflowRun,
)
from kubepace.deadlinejob.workflow.policy.forecast import with_outlook
from kubepace.deadlinejob.workflow.policy.learning import CLOCK_SKEW, RUNS_LEARNT_FROM, learn
from kubepace.deadlinejob.workflow.policy.report import StepReport

# With the learnt steps, this keeps an object under etcd's limit of 1.5 MiB.
MAX_RUN_BYTES = 800_000
_BYTES_PER_JOB, _BYTES_PER_STEP, _BYTES_PER_RUN = 36, 100, 2000


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event about a run. Notices with the same occasion are posted once."""

    why: Reason
    is_warning: bool
    occasion: str


def with_run(status: WorkflowHistoryStatus, new: WorkflowRun) -> WorkflowHistoryStatus:
    """Add a run, unless it is known or too many are under way."""
    is_full = sum(run.phase is RunPhase.RUNNING for run in status.runs) >= MAX_RUNS
    if is_full or any(run.run == new.run for run in status.runs):
        return status
    runs = sorted([new, *status.runs], key=lambda run: -run.started_at)
    return status.model_copy(update={"runs": _within_limits(runs)})


def update_runs(
    status: WorkflowHistoryStatus, reports: Iterable[StepReport], now: float
) -> WorkflowHistoryStatus:
    """Merge the reports of all the workflow's DeadlineJobs, and learn from a run that has ended."""
    by_run: dict[str, list[StepReport]] = {}
    for report in reports:
        by_run.setdefault(report.run, []).append(report)
    runs = []
    for old in status.runs:
        own = by_run.get(old.run, [])
        run = _with_reports(old, own, now)
        if run != old or run.phase is RunPhase.RUNNING:
            run = with_outlook(run, own, status, now)
        runs.append(run)
    updated = status.model_copy(update={"runs": _within_limits(runs)})
    if (learnt_from := _to_learn_from(updated)) != _to_learn_from(status):
        updated.steps, updated.run_seconds = learn(learnt_from)
        updated.learnt_from = len(learnt_from)
    return updated


def notices(before: WorkflowHistoryStatus, after: WorkflowHistoryStatus) -> Iterator[Notice]:
    phases = {run.run: (run.phase, run.risk and run.risk.step) for run in before.runs}
    for run in after.runs:
        if phases.get(run.run) != (run.phase, run.risk and run.risk.step) and (
            why := _event_for(run)
        ):
            occasion = f"{run.run} {why.reason} {run.risk.step if run.risk else ''}"
            yield Notice(why, why.reason != "RunOnTime", occasion)


def _event_for(run: WorkflowRun) -> Reason | None:
    name, cause = f"Run {run.run}", f". {run.risk.message}" if run.risk else ""
    if run.phase is RunPhase.RUNNING:
        return Reason("RunAtRisk", f"{name} may be late{cause}") if run.risk else None
    if run.phase is RunPhase.FAILED:
        step = next(step.name for step in run.steps if step.phase is RunPhase.FAILED)
        return Reason("RunFailed", f"{name} has stopped, since step {step} failed")
    if run.phase is RunPhase.UNKNOWN or run.finished_at is None or run.deadline_at is None:
        return None
    by = format_duration(abs(run.finished_at - run.deadline_at))
    if run.is_late:
        return Reason("RunLate", f"{name} finished {by} after its deadline{cause}")
    return Reason("RunOnTime", f"{name} finished {by} before its deadline")


def _to_learn_from(status: WorkflowHistoryStatus) -> list[WorkflowRun]:
    whole = [run for run in status.runs if run.phase is RunPhase.SUCCEEDED and not run.is_truncated]
    return whole[:RUNS_LEARNT_FROM]


def _with_reports(run: WorkflowRun, reports: Sequence[StepReport], now: float) -> WorkflowRun:
    # After an outage, the step that has added the run may not have been its first.
    origin = int(min([run.started_at, *(each.start for each in reports)]))
    shift = int(run.started_at) - origin
    jobs = {
        step.name: {
            job.id: job._replace(start=job.start + shift, end=job.end + shift)
            for job in step.attempts
        }
        for step in run.steps
    }
    count, reported = sum(map(len, jobs.values())), set()
    is_truncated = run.is_truncated
    for report in sorted(reports, key=lambda each: (each.start, each.id)):
        if report.id not in jobs.get(report.step, ()):
            is_full = count >= MAX_JOBS or (report.step not in jobs and len(jobs) >= MAX_STEPS)
            if is_truncated := is_truncated or is_full or None:
                continue
            count += 1
        start = int(report.start) - origin
        end = start if report.end is None else max(int(report.end) - origin, start)
        jobs.setdefault(report.step, {})[report.id] = StepJob(report.id, start, end, report.seconds)
        reported.add(report.id)

    def unless_gone(job: StepJob) -> StepJob:
        is_gone = job.seconds == RUNNING and job.id not in reported
        return job._replace(end=max(int(now) - origin, job.start), seconds=LOST) if is_gone else job

    forecasts = {step.name: step.predicted_finish for step in run.steps}
    steps = []
    for name, by_id in jobs.items():
        attempts = sorted(map(unless_gone, by_id.values()), key=lambda job: (job.start, job.id))
        steps.append(
            StepRecord.model_construct(
                name=name,
                phase=_phase_of(attempts),
                predicted_finish=forecasts.get(name),
                jobs=list(map(list, attempts)),
            )
        )
    # An edit of the deadline reaches only the steps that start after it, or are still running.
    newest = max(reports, key=lambda each: (each.end is None, each.start), default=None)
    is_current = newest is not None and (newest.end is None or run.deadline_at is None)
    deadline = newest.deadline_at if newest and is_current else None
    changes = {"started_at": origin, "steps": steps, "is_truncated": is_truncated}
    return run.model_copy(update=changes | {"deadline_at": deadline or run.deadline_at})


def _phase_of(attempts: Sequence[StepJob]) -> RunPhase:
    if any(job.seconds == RUNNING for job in attempts):
        return RunPhase.RUNNING
    last = attempts[-1]
    not_retried = {
        job.seconds
        for job in attempts
        if job.start == last.start or job.end - CLOCK_SKEW > last.start
    }
    if FAILED in not_retried:
        return RunPhase.FAILED
    return RunPhase.UNKNOWN if LOST in not_retried else RunPhase.SUCCEEDED


def _within_limits(runs: list[WorkflowRun]) -> list[WorkflowRun]:
    """Drop the oldest ended runs for room. Failures do not push out those that are learnt from."""
    learnt_from = {
        run.run for run in _to_learn_from(WorkflowHistoryStatus.model_construct(runs=runs))
    }
    ended = [run for run in reversed(runs) if run.phase is not RunPhase.RUNNING]
    surplus = max(len(ended) - MAX_ENDED_RUNS, len(runs) - MAX_RUNS, 0)
    dropped = {run.run for run in sorted(ended, key=lambda run: run.run in learnt_from)[:surplus]}
    kept = {run.run: run for run in runs if run.run not in dropped}
    size = sum(map(_size, kept.values()))
    for run in ended:
        if size > MAX_RUN_BYTES and run.run in kept:
            size -= _size(kept.pop(run.run))
    for run in sorted(kept.values(), key=_size, reverse=True):
        if size <= MAX_RUN_BYTES:
            break
        # It keeps its start, and so its deadline.
        kept[run.run] = run.model_copy(update={"steps": [], "is_truncated": True})
        size -= _size(run) - _BYTES_PER_RUN
    return list(kept.values())


def _size(run: WorkflowRun) -> int:
    return _BYTES_PER_RUN + sum(
        _BYTES_PER_STEP + len(step.name.encode()) + _BYTES_PER_JOB * len(step.jobs)
        for step in run.steps
    )
