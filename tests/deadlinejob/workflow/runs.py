"""Plays runs into a WorkflowHistory. A pod is its step, start and end, and any unpaced seconds."""

from itertools import count

from kubepace.api.workflowhistory import RUNNING, WorkflowHistoryStatus, WorkflowRun
from kubepace.deadlinejob.workflow.policy.report import StepReport
from kubepace.deadlinejob.workflow.policy.runs import notices, update_runs, with_run
from tests.support.snapshots import START

DAY = 86400
CHAIN = ("extract", 0, 100), ("transform", 110, 410), ("load", 420, 520)


class Workflow:
    def __init__(self, *past_runs, allowed=3600):
        self.status, self.allowed, self.events = WorkflowHistoryStatus(), allowed, []
        self._days = count(-len(past_runs))
        for pods in past_runs:
            self.start()
            self.see(DAY / 2, *pods)

    def start(self, at=None):
        self.origin = START + (next(self._days) * DAY if at is None else at)
        self.name = f"run-{self.origin}"
        self.status = with_run(self.status, WorkflowRun(run=self.name, started_at=self.origin))
        return self

    def report(self, number, step, start, end=None, seconds=None, **more):
        return StepReport(
            run=self.name,
            step=step,
            job=f"{step}-{number}",
            id=number,
            start=self.origin + start,
            end=end and self.origin + end,
            seconds=RUNNING if end is None else seconds or end - start,
            deadline_at=self.origin + self.allowed,
            **more,
        )

    def see(self, at, *pods):
        """Returns the run, once the status has been stored and read again."""
        reports = [
            pod if isinstance(pod, StepReport) else self.report(number, *pod)
            for number, pod in enumerate(pods)
        ]
        before, stored = self.status, self.status.to_json()
        after = update_runs(before, reports, self.origin + at)
        assert before.to_json() == stored, "a decision changed its snapshot"
        self.events += [each.why for each in notices(before, after)]
        self.status = WorkflowHistoryStatus.model_validate(after.to_json())
        return next(run for run in self.status.runs if run.run == self.name)

    def step(self, name):
        return next(step for step in self.status.steps if step.name == name)

    @property
    def tails(self):
        return {step.name: step.tails[0] for step in self.status.steps}
