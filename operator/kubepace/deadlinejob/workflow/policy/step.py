"""One step's share of its run's time, and `status.step`, from which its pacing goal is made.

The run's reserve is kept once, at its end. What is then left beyond the time that the step and its
tail need is slack, of which the step gets its part by length. A step that nothing has been seen to
wait for also gets half of the rest. That shows in the next run whether its tail was real. It takes
a reserve, since a pod that runs beside a gap can hide the gap.

Nothing is slowed in a workflow that has not been seen, or in a run that has a step which is new.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import StepStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, format_time
from kubepace.api.workflowhistory import FAILED, LearntStep, WorkflowHistoryStatus, WorkflowRun
from kubepace.api.workhistory import history_name
from kubepace.deadlinejob.workflow.policy.learning import part_of

SHARING_SLACK, NO_SLACK = "SharingSlack", "NoSlack"
OFF_PATH_SHARE = 0.5


class StepTimes(NamedTuple):
    """The seconds that a step, what follows it and its whole run take without pacing."""

    seconds: float
    tail: float
    run_seconds: float
    is_critical: bool = True
    rarely_needed: float = 0.0
    """The part of `tail` that usually does not follow. It must fit, but gets none of the slack."""

    def paced_end(self, deadline: float, reserve: float) -> float:
        return deadline - reserve * self.run_seconds

    def finish_by(self, start: float, deadline: float, reserve: float) -> float | None:
        """Return the time until which the step may be slowed, or None if there is no slack."""
        needed = self.seconds + self.tail
        if (slack := self.paced_end(deadline, reserve) - start - needed) <= 0:
            return None
        share = self.seconds / (needed - self.rarely_needed) if self.tail else 1.0
        share += 0.0 if self.is_critical else OFF_PATH_SHARE * min(reserve, 1.0) * (1 - share)
        return start + self.seconds + share * slack


@dataclass(frozen=True, slots=True)
class RunView:
    """What a step needs to know of its run."""

    started_at: float
    scheduled_at: float | None = None
    starts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For each step, the starts of its pods that have not failed, in order."""

    @classmethod
    def of(cls, run: WorkflowRun) -> "RunView":
        starts = {
            step.name: [
                run.started_at + job.start for job in step.attempts if job.seconds != FAILED
            ]
            for step in run.steps
        }
        return cls(run.started_at, run.scheduled_at, starts)


@dataclass(frozen=True, slots=True)
class WorkflowSnapshot:
    """A WorkflowHistory, indexed for its steps."""

    status: WorkflowHistoryStatus = field(default_factory=WorkflowHistoryStatus)
    runs: Mapping[str, RunView] = field(default_factory=dict)
    steps: Mapping[str, LearntStep] = field(default_factory=dict)
    error: str | None = None
    """Why the run is not in it."""

    @classmethod
    def of(cls, status: WorkflowHistoryStatus) -> "WorkflowSnapshot":
        runs = {run.run: RunView.of(run) for run in status.runs}
        return cls(status, runs, {step.name: step for step in status.steps})

    def times_of(self, run: RunView, name: str, start: float) -> StepTimes | Reason:
        """Return what is learnt of a pod of that step, or why it may not be slowed."""
        if self.status.run_seconds is None:
            message = "No run of the workflow has been seen to succeed, so nothing in it is slowed"
            return Reason("NewWorkflow", message)
        if new := next((each for each in (name, *run.starts) if each not in self.steps), None):
            message = f"Step {new} is new to the workflow, so the rest of this run is not slowed"
            return Reason("NewStep", message)
        step, rank = self.steps[name], bisect_left(run.starts.get(name, ()), start)
        tail = step.tails[part_of(rank, step.pods, len(step.tails))]
        rare = max(step.tails[-1] - step.usual_tail, 0)
        return StepTimes(step.seconds, tail, self.status.run_seconds, step.is_critical, rare)


def start_of(job: DeadlineJob, created_at: float | None) -> float:
    """Return when a step began. `created_at` is the creation of its Job or pod, if it has one."""
    return job.status.started_at or created_at or job.metadata.creation_timestamp


def run_of(job: DeadlineJob, snapshot: WorkflowSnapshot, created_at: float | None) -> RunView:
    """Return the job's run or, while that cannot be read, what the job itself knows of it."""
    assert job.spec.workflow is not None
    known, scheduled_at = job.status.step, job.spec.workflow.scheduled_at
    if run := snapshot.runs.get(job.spec.workflow.run):
        return run
    if known and known.run_started_at:
        return RunView(known.run_started_at, known.scheduled_at)
    return RunView(start_of(job, created_at), scheduled_at)


def step_status(
    job: DeadlineJob,
    snapshot: WorkflowSnapshot,
    created_at: float | None,
    deadline: float,
) -> StepStatus:
    place = job.spec.workflow
    assert place is not None
    run, start = run_of(job, snapshot, created_at), start_of(job, created_at)
    status = StepStatus(
        history=history_name(place.name),
        reason="WorkflowUnavailable",
        message=f"It is not slowed, since its run cannot be recorded: {snapshot.error}",
        run_started_at=run.started_at,
        scheduled_at=run.scheduled_at,
    )
    if snapshot.error:
        return status
    if learnt := snapshot.steps.get(place.step):
        status.tail_seconds = learnt.usual_tail
    times = snapshot.times_of(run, place.step, start)
    if isinstance(times, Reason):
        return status.model_copy(update={"reason": times.reason, "message": times.message})
    deadline, reserve = deadline - (job.spec.margin or 0.0), job.spec.reserve
    whole = format_duration(times.run_seconds)
    if (finish_by := times.finish_by(start, deadline, reserve)) is None:
        status.reason = NO_SLACK
        status.message = f"A run takes {whole}, which with the reserve leaves no time to slow it"
        return status
    status.reason, status.finish_by = SHARING_SLACK, int(finish_by)
    status.paced_end = int(times.paced_end(deadline, reserve))
    follows = f"up to {format_duration(times.tail)}" if times.tail else "nothing"
    status.message = (
        f"It is paced to end by {format_time(status.finish_by)}, since a run takes {whole},"
        f" of which {follows} follows this step"
    )
    return status
