"""A workflow's runs as rows of a list, in which each run takes the place of its DeadlineJobs.

A run comes from its WorkflowHistory, so it outlives its jobs. A job whose run is in no history that
can be read keeps a row of its own, unless it has ended and its history has moved on to later runs.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_duration
from kubepace.api.workflowhistory import LearntStep, RunPhase, WorkflowHistory, WorkflowRun
from kubepace.common.text import joined, plural
from kubepace.status.kinds import FAILED, HELD, LATE, OVERDUE
from kubepace.status.summary import Health, RunKey, Summary, as_of, trouble_first

WORKFLOW = "Workflow"
"""The kind in the summary of a run."""
ENDED = ("Succeeded", LATE, FAILED)


def read_workflow(body: Json) -> WorkflowHistory | None:
    """Return None for a WorkflowHistory that this version cannot parse."""
    try:
        return WorkflowHistory.model_validate(body)
    except ValidationError:
        return None


class Run:
    """One run of a workflow, with those of its DeadlineJobs that still exist."""

    def __init__(
        self, history: WorkflowHistory, record: WorkflowRun, jobs: Sequence[Summary], now: float
    ) -> None:
        self.history, self.record, self.jobs, self.now = history, record, jobs, now
        self.active = [job for job in jobs if job.state not in ENDED]
        # The history is written after the job that a run has just gained.
        self.is_over = record.phase is not RunPhase.RUNNING and not self.active
        self.cpu = sum(job.cpu for job in self.active)
        self.is_watched = bool(self.active) and all(job.is_watched for job in self.active)
        self.finish = record.finished_at if self.is_over else record.predicted_finish
        self.failed_steps = [step.name for step in record.steps if step.phase is RunPhase.FAILED]
        self.steps_done = sum(step.phase is RunPhase.SUCCEEDED for step in record.steps)

    @cached_property
    def unstarted(self) -> list[LearntStep]:
        """The steps that earlier runs had and this one has not, in their usual order."""
        started = {step.name for step in self.record.steps} | {job.step for job in self.jobs}
        missing = (step for step in self.history.status.steps if step.name not in started)
        return sorted(missing, key=lambda step: -step.usual_tail - step.seconds)

    @property
    def steps_expected(self) -> int | None:
        """How many steps it is likely to have in all. None until a run has been learnt from."""
        if self.is_over:
            return len(self.record.steps)
        if not self.history.status.learnt_from:
            return None
        usual = {step.name for step in self.history.status.steps if not step.is_optional}
        return len(usual | {step.name for step in self.record.steps})

    @property
    def progress(self) -> str:
        if (expected := self.steps_expected) is None:
            return f"{plural(self.steps_done, 'step')} done"
        return f"{self.steps_done:,} of {plural(expected, 'step')} done"

    @property
    def spare(self) -> float | None:
        """The seconds from its end or its forecast to its deadline, unless it has failed."""
        has_failed = self.is_over and self.record.phase is not RunPhase.SUCCEEDED
        deadline = self.record.deadline_at
        return deadline - self.finish if deadline and self.finish and not has_failed else None

    @cached_property
    def summary(self) -> Summary:
        meta, record = self.history.metadata, self.record
        state, health, trouble = self._outcome() if self.is_over else self._outlook()
        summary = Summary(
            kind=WORKFLOW,
            namespace=meta.namespace,
            name=self.history.spec.workflow,
            uid=f"{meta.uid}/{record.run}",
            created_at=record.started_at,
            state=state,
            health=health,
            trouble=trouble,
            details=f"run {record.run}: {self._figures()}",
            due_at=None if self.is_over and health is not Health.TROUBLE else record.deadline_at,
            ended_at=record.finished_at if self.is_over else None,
            is_past_due=not self.is_over and health is Health.TROUBLE and self._has_deadline_passed,
            has_advice=bool(self.failed_steps) or any(job.has_advice for job in self.active),
            run=RunKey(self.history.spec.workflow, record.run),
        )
        # A run with no job may be complete, which its operator can tell only after a while.
        return as_of(summary, self.now) if self.active else summary

    @property
    def _has_deadline_passed(self) -> bool:
        return self.now > (self.record.deadline_at or self.now)

    def _outlook(self) -> tuple[str, Health, Reason | None]:
        in_trouble = OVERDUE if self._has_deadline_passed else "AtRisk"
        if risk := self.record.risk:
            why = Reason(risk.reason, risk.message)
            return in_trouble, Health.TROUBLE, why
        # The row must not hide what is wrong with a job that it stands for.
        worst = min(self.active, key=trouble_first, default=None)
        if worst and worst.trouble and (worst.health is Health.TROUBLE or not self.failed_steps):
            why = Reason(worst.trouble.reason, f"Step {worst.step}: {worst.trouble.message}")
            return worst.state if worst.health is Health.TROUBLE else "Running", worst.health, why
        if failed := self.failed_steps:
            why = Reason("StepFailed", f"Step {failed[0]} has failed, and has not been retried")
            return in_trouble, Health.TROUBLE, why
        is_held = self.active and all(job.state == HELD for job in self.active)
        return HELD if is_held else "Running", Health.FINE, None

    def _outcome(self) -> tuple[str, Health, Reason | None]:
        record, why = self.record, None
        step = next((each.name for each in record.steps if each.phase is record.phase), None)
        if record.phase is RunPhase.FAILED:
            why = Reason("StepFailed", f"Step {step} failed" if step else "The run failed")
            if record.deadline_at and not self._has_deadline_passed:
                return FAILED, Health.TROUBLE, why
        elif record.phase is RunPhase.UNKNOWN:
            why = Reason("EndNotSeen", f"The end of {f'step {step}' if step else 'it'} is unknown")
        elif record.is_late:
            why = Reason("Late", record.risk.message if record.risk else "It missed its deadline")
            return LATE, Health.WARNING, why
        return record.phase.value, Health.WARNING if why else Health.DONE, why

    def _figures(self) -> str:
        deadline, spare = self.record.deadline_at, self.spare
        end = "" if self.is_over else "no forecast"
        if self.finish:
            end = f"{'ended ' if self.is_over else 'ends ~'}{_clock(self.finish)}"
        if spare is not None:
            end += f" ({format_duration(abs(spare))} {'early' if spare >= 0 else 'late'})"
        cpu = self.cpu and f"{format_cpu(self.cpu)} CPU"
        due = deadline and f"due {_clock(deadline)} UTC"
        return joined(self.progress, cpu, end, due, self.is_watched and "in Recommend mode")


def _clock(at: float) -> str:
    return time.strftime("%H:%M", time.gmtime(at))


class Workflows:
    """The runs of all workflows, and the rows that belong to none of them."""

    def __init__(
        self, histories: Iterable[WorkflowHistory], rows: Iterable[Summary], now: float
    ) -> None:
        records = {
            (history.metadata.namespace, RunKey(history.spec.workflow, each.run)): (history, each)
            for history in histories
            for each in history.status.runs
        }
        newest: dict[tuple[str, str], float] = defaultdict(float)
        for (namespace, key), (_, record) in records.items():
            place = namespace, key.workflow
            newest[place] = max(newest[place], record.started_at)
        jobs: dict[tuple[str, RunKey], list[Summary]] = defaultdict(list)
        self.others: list[Summary] = []
        for row in rows:
            moved_on_at = newest[row.namespace, row.run.workflow] if row.run else 0.0
            is_passed = row.state in ENDED and row.created_at < moved_on_at
            if row.run and (row.namespace, row.run) in records:
                jobs[row.namespace, row.run].append(row)
            elif not is_passed:
                self.others.append(row)
        self.runs = [Run(*found, jobs[key], now) for key, found in records.items()]
        """The runs of each workflow, newest first."""

    @property
    def listed(self) -> list[Run]:
        """The runs that get a row: those under way or with a job left, and the newest."""
        return [
            run
            for run in self.runs
            if run.jobs or not run.is_over or run.record is run.history.status.runs[0]
        ]

    def rows(self) -> list[Summary]:
        shown = {run.history.metadata.uid for run in self.runs}
        others = [row for row in self.others if row.uid not in shown]
        return sorted([*others, *(run.summary for run in self.listed)], key=trouble_first)

    def runs_of(self, namespace: str, workflow: str) -> list[Run]:
        named = (run for run in self.runs if run.history.spec.workflow == workflow)
        return [run for run in named if run.history.metadata.namespace == namespace]


def run_named(runs: Sequence[Run], name: str | None) -> Run | None:
    """Return that run of one workflow or, with no name, its newest."""
    return next((run for run in runs if not name or run.record.run == name), None)
