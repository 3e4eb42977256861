"""The DeadlineJob that a user would have written for each job, even if it had no deadline.

A workflow has one deadline, as with `deadlineScope: Run`. Its structure counts as learnt, and the
times of its steps are as far off as the estimates of their work.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.deadlinejob.workflow.policy.step import StepTimes
from kubepace.simulate.jobs.model import MILLI, Job, JobKind, JobOptions, Workload


@dataclass(frozen=True, slots=True)
class DeadlineSpec:
    """What a user would have written in the DeadlineJob."""

    due: float
    """The deadline of the job, or of its whole workflow."""
    least: float
    most: float
    estimate: float
    earlier_work: tuple[float, ...] = ()
    """The work of each earlier run in its history."""
    step: StepTimes | None = None
    """What is learnt of it, if it is a step of a workflow."""

    def bounded(self, cores: float) -> float:
        return min(max(cores, self.least), self.most)

    def step_due(self, ready_at: float) -> float:
        """Return a deadline of its own, for a rule that knows nothing of workflows."""
        return (self.step and self.step.finish_by(ready_at, self.due, 0.0)) or self.due


def deadline_specs(workload: Workload, options: JobOptions) -> Sequence[DeadlineSpec | None]:
    """Draw each job's spec once, so that every rule gets the same. An unpaced job has None."""
    draw, largest = random.Random(options.seed), max(host.size.cpu for host in workload.hosts)
    # Histories have their own generator, so that adding one does not change the estimates.
    draw_earlier, error = random.Random(f"earlier {options.seed}"), options.estimate_error

    def spec(job: Job, due: float, tail: float, whole: float | None) -> DeadlineSpec:
        estimate = job.work / math.exp(draw.gauss(0.0, error))
        most = options.cpu_max.amount * (job.limit if options.cpu_max.is_relative else 1)
        most = min(max(math.ceil(most * MILLI - 1e-6), 1), largest) / MILLI
        least = min(max(round(options.cpu_min, 3), 1 / MILLI), most)
        errors = (draw_earlier.gauss(0.0, error) for _ in range(options.runs_before(workload)))
        earlier = tuple(estimate * math.exp(each) for each in errors)
        # A single earlier run is the source of the estimate, so its error must not count twice.
        earlier = (estimate,) if len(earlier) == 1 else earlier
        seconds = estimate / job.use
        later = tail and tail * math.exp(draw.gauss(0.0, error))
        step = None if whole is None else StepTimes(seconds, later, whole)
        return DeadlineSpec(due, least, most, estimate, earlier, step)

    dues, tails = _deadlines(workload, options), seconds_after(workload)
    rows = zip(workload.jobs, dues, tails, _run_seconds(workload, tails), strict=True)
    return [spec(*row) if row[0].kind is JobKind.FINISHED else None for row in rows]


def _deadlines(workload: Workload, options: JobOptions) -> list[float]:
    rule, dues = options.deadline_rule(workload), [0.0] * len(workload.jobs)
    for numbers in workload.workflows():
        jobs = [workload.jobs[number] for number in numbers]
        submitted = min(job.submitted for job in jobs)
        seconds = max(job.ended for job in jobs) - submitted if jobs[1:] else jobs[0].run_time
        # A job that waits for one of another workflow cannot be due before that has ended.
        due = rule.due(jobs[0].released if jobs[0].after and not jobs[1:] else submitted, seconds)
        due = min((job.due for job in jobs if job.due is not None), default=due)
        for number in numbers:
            dues[number] = due
    return dues


def _run_seconds(workload: Workload, tails: Sequence[float]) -> list[float | None]:
    """Return, for each job, the length of its whole workflow, or None if it is alone."""
    seconds: list[float | None] = [None] * len(workload.jobs)
    for numbers in workload.workflows():
        longest = max(workload.jobs[number].run_time + tails[number] for number in numbers)
        for number in numbers:
            seconds[number] = longest if numbers[1:] or tails[number] else None
    return seconds


def seconds_after(workload: Workload) -> list[float]:
    """Return, for each job, the run time of the longest chain of steps that follows it."""
    jobs, seconds = workload.jobs, [0.0] * len(workload.jobs)
    for number in reversed(range(len(jobs))):
        for parent in jobs[number].after:
            seconds[parent] = max(seconds[parent], jobs[number].run_time + seconds[number])
    return seconds
