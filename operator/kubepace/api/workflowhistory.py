"""The WorkflowHistory kind, which holds a workflow's recent runs and what is learnt from them."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.resource import Metadata
from kubepace.api.units import Time

MAX_RUNS = 100
MAX_ENDED_RUNS = 20
MAX_STEPS = 500
"""Of one run."""
MAX_JOBS = 5000
"""Of one run."""
MAX_TAILS = 4

RUNNING, FAILED, LOST = -1, -2, -3
"""The values of `StepJob.seconds` for a job that has not succeeded."""


class StepJob(NamedTuple):
    """One entry of `steps[].jobs`. Its times are seconds from the start of the run."""

    id: int
    start: int
    end: int
    seconds: int
    """How long it would have taken without pacing, or else `RUNNING`, `FAILED` or `LOST`."""


class RunPhase(StrEnum):
    """The stage of a workflow's run, or of one of its steps."""

    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


class StepRecord(Model):
    """One step of a run, with all its parallel pods and retries."""

    name: str
    """The name of the step."""
    phase: RunPhase
    """`Failed` if its last attempt failed, and `Unknown` if the end of that was not seen."""
    predicted_finish: Time | None = None
    """While it runs, when its last pod is likely to end."""
    jobs: list[Annotated[list[int], Field(min_length=4, max_length=4)]] = []
    """Four numbers for each of its DeadlineJobs, oldest first: an ID, the start and the end in
    seconds from the start of the run, and the seconds that it would have taken without pacing.
    The last is -1 while it runs, -2 if it failed, and -3 if its end was not seen."""

    @property
    def attempts(self) -> list[StepJob]:
        return [StepJob(*each) for each in self.jobs]


class RunRisk(Model):
    """Why a run may be late."""

    step: str
    """The step that is the cause."""
    reason: str
    """The cause, as one token."""
    message: str
    """The cause in plain words, with the name of the step."""
    job: str | None = None
    """The DeadlineJob of that step, if one is running."""


class WorkflowRun(Model):
    """One run of a workflow."""

    run: str
    """The `workflow.run` of its DeadlineJobs."""
    phase: RunPhase = RunPhase.RUNNING
    """No engine says when a run is over, so a run that gains a pod is `Running` again."""
    started_at: Time
    """When its first pod was created."""
    scheduled_at: Time | None = None
    """The time that it was scheduled for, if that is known."""
    deadline_at: Time | None = None
    """When it must be done."""
    predicted_finish: Time | None = None
    """Its likeliest end. Absent until an earlier run has succeeded."""
    finished_at: Time | None = None
    """When its last pod ended."""
    risk: RunRisk | None = None
    """Why it may be late or, once it has ended late, why it was."""
    is_truncated: bool | None = None
    """It has over 500 steps or 5,000 jobs. The rest are left out, and nothing is learnt from it."""
    steps: Annotated[list[StepRecord], Field(max_length=MAX_STEPS)] = []
    """Its steps, in the order in which they started."""

    @property
    def is_late(self) -> bool:
        """Whether it has ended after its deadline."""
        return (self.finished_at or 0.0) > (self.deadline_at or float("inf"))


class LearntStep(Model):
    """What the earlier runs have shown of one step. Times are seconds without pacing."""

    name: str
    """The name of the step."""
    seconds: int
    """How long its longest pod usually takes."""
    pods: int
    """How many pods it usually has."""
    tails: Annotated[list[int], Field(min_length=1, max_length=MAX_TAILS)]
    """The longest time that has followed one of its pods until the run's end, gaps included. There
    is one for each part of its pods, in the order in which they start."""
    usual_tail: int
    """The time that usually follows its last pods."""
    is_critical: bool = False
    """Whether a later step has been seen to wait for it."""
    is_optional: bool = False
    """Whether some runs have gone without it."""


class WorkflowHistorySpec(Model):
    """The workflow that a WorkflowHistory belongs to."""

    workflow: Annotated[str, Field(max_length=253)]
    """The `workflow.name` of the jobs that are recorded here."""


class WorkflowHistoryStatus(Model):
    """The runs of a workflow, and what is learnt from them."""

    learnt_from: int = 0
    """How many runs `steps` is learnt from: the last ten that succeeded."""
    run_seconds: int | None = None
    """How long a whole run usually takes without pacing."""
    steps: Annotated[list[LearntStep], Field(max_length=MAX_STEPS)] = []
    """What those runs have shown of each step."""
    runs: Annotated[list[WorkflowRun], Field(max_length=MAX_RUNS)] = []
    """The runs that are under way and up to 20 that have ended, newest first."""


class WorkflowHistory(Model):
    """The runs of a workflow with one deadline each. The operator writes it; delete it to reset."""

    metadata: Metadata
    spec: WorkflowHistorySpec
    """The workflow that this history belongs to."""
    status: WorkflowHistoryStatus = WorkflowHistoryStatus()
    """The runs, and what is learnt from them."""


WORKFLOW_HISTORY = Kind(
    model=WorkflowHistory,
    plural="workflowhistories",
    short_name="wfh",
    has_status_subresource=False,
    columns=(
        Column("Workflow", ".spec.workflow"),
        Column("Learnt from", ".status.learntFrom", type="integer"),
        Column("Last run", ".status.runs[0].run"),
        Column("Phase", ".status.runs[0].phase"),
        Column("Predicted finish", ".status.runs[0].predictedFinish"),
        Column("Deadline", ".status.runs[0].deadlineAt"),
        Column("At risk in", ".status.runs[0].risk.step"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
    ),
)
