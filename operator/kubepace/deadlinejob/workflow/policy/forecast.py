"""The outlook of one run: whether it is over, when it will end, and which step puts it at risk.

No engine says that a run is over. So a run with no pod is over once no step is left that has
followed its last ones before, or once it has been idle for well longer than those would take. A
first run is also over once another starts. A run that gains a pod after all is running again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubepace.api.resource import MAX_MESSAGE, Reason
from kubepace.api.units import format_duration
from kubepace.api.workflowhistory import (
    FAILED,
    LearntStep,
    RunPhase,
    RunRisk,
    StepRecord,
    WorkflowHistoryStatus,
    WorkflowRun,
)
from kubepace.deadlinejob.workflow.policy.learning import CLOCK_SKEW, IDLE_SECONDS
from kubepace.deadlinejob.workflow.policy.report import StepReport

# An engine starts the next step within this long.
ENGINE_DELAY = 30


@dataclass(frozen=True, slots=True)
class _Path:
    """A way to the run's end that is still to go, and when that ends without any more pacing."""

    step: str
    end: float
    state: str
    """What the step is doing, for a message."""
    job: str | None = None
    risk: Reason | None = None


def with_outlook(
    run: WorkflowRun, reports: Sequence[StepReport], history: WorkflowHistoryStatus, now: float
) -> WorkflowRun:
    """Set the run's phase, its forecast and its risk."""
    learnt = {step.name: step for step in history.steps}
    active = [each for each in reports if each.end is None]
    run = run.model_copy(update={"steps": _with_forecasts(run.steps, active)})
    ends = [run.started_at + job.end for step in run.steps for job in step.attempts]
    idle_since = max([run.started_at, *ends, *(each.end or 0.0 for each in reports)])
    waiting = list(_waiting_paths(run, learnt, now))
    if not active and now >= _over_at(run, history, waiting, idle_since):
        return _ended(run, learnt, idle_since)

    paths = [_running_path(each, learnt.get(each.step), now) for each in active] + waiting
    longest = max(paths, key=lambda path: path.end, default=None)
    run.phase, run.finished_at, run.risk = RunPhase.RUNNING, None, _risk(run, paths, now)
    run.predicted_finish = None
    # A step that is at risk with no forecast, as when it cannot start, may take any time.
    if longest and learnt and not any(each.risk and not each.predicted_finish for each in active):
        run.predicted_finish = int(max(longest.end, _paced_finish(active, learnt)))
    return run


def _with_forecasts(steps: Sequence[StepRecord], active: Sequence[StepReport]) -> list[StepRecord]:
    finishes: dict[str, float] = {}
    for each in active:
        if each.predicted_finish:
            finishes[each.step] = max(finishes.get(each.step, 0.0), each.predicted_finish)
    return [step.model_copy(update={"predicted_finish": finishes.get(step.name)}) for step in steps]


def _running_path(report: StepReport, step: LearntStep | None, now: float) -> _Path:
    finish = report.predicted_finish or report.start + (step.seconds if step else 0)
    end = max(finish, now) + (step.usual_tail if step else 0)
    return _Path(report.step, end, "is still running", report.job, report.risk)


def _waiting_paths(run: WorkflowRun, learnt: dict[str, LearntStep], now: float) -> Iterator[_Path]:
    """Yield what should follow the pods that have ended since the last one started."""
    records = {step.name: step for step in run.steps}
    last_start = max((step.attempts[-1].start for step in run.steps), default=0)
    to_come = [
        step
        for name, step in learnt.items()
        if name not in records
        or sum(job.seconds >= 0 for job in records[name].attempts) < step.pods
    ]
    for name, record in records.items():
        step, ended = learnt.get(name), max(job.end for job in record.attempts)
        if record.phase is RunPhase.FAILED:
            again = step.seconds + step.usual_tail if step else 0
            yield _Path(name, now + again, "has failed, and has not been retried")
        elif step and record.phase is not RunPhase.RUNNING and ended + CLOCK_SKEW >= last_start:
            following = (each for each in to_come if _to_the_end(each) <= step.tails[0])
            # A step that is often skipped is waited for, but is no cause for alarm.
            if after := max(
                following, key=lambda s: (not s.is_optional, _to_the_end(s)), default=None
            ):
                usual = run.started_at + ended + step.usual_tail
                end = usual if after.is_optional else max(usual, now + _to_the_end(after))
                yield _Path(after.name, end, "has not started")


def _to_the_end(step: LearntStep) -> int:
    return step.seconds + step.usual_tail


def _over_at(
    run: WorkflowRun, history: WorkflowHistoryStatus, waiting: Sequence[_Path], idle_since: float
) -> float:
    known = {step.name: step for step in history.steps}
    if not known and any(
        each.started_at >= idle_since for each in history.runs if each.run != run.run
    ):
        return idle_since + ENGINE_DELAY
    names = [step.name for step in run.steps]
    if not waiting and names and all(name in known for name in names):
        return idle_since + ENGINE_DELAY
    tails = (
        run.started_at + max(job.end for job in step.attempts) + known[step.name].tails[0]
        for step in run.steps
        if step.name in known and step.phase is RunPhase.SUCCEEDED
    )
    return max([idle_since, *tails]) + IDLE_SECONDS


def _ended(run: WorkflowRun, learnt: dict[str, LearntStep], at: float) -> WorkflowRun:
    phases = {step.phase for step in run.steps} or {RunPhase.UNKNOWN}
    if any(_may_have_failed(step, run, learnt.get(step.name)) for step in run.steps):
        phases.add(RunPhase.UNKNOWN)
    order = RunPhase.FAILED, RunPhase.UNKNOWN
    run.phase = next((phase for phase in order if phase in phases), RunPhase.SUCCEEDED)
    run.finished_at, run.predicted_finish = at, None
    run.risk = run.risk if run.is_late else None
    return run


def _may_have_failed(step: StepRecord, run: WorkflowRun, usual: LearntStep | None) -> bool:
    """Tell whether the pod that came after a failed one may have been a sibling, and no retry."""
    attempts = step.attempts
    if not (failed := sum(job.seconds == FAILED for job in attempts)):
        return False
    ended = max(job.end for job in attempts) - CLOCK_SKEW
    is_followed = any(each.attempts[-1].start >= ended for each in run.steps if each is not step)
    is_whole = usual and not usual.usual_tail and len(attempts) - failed >= usual.pods
    return not (is_followed or is_whole)


def _paced_finish(active: Sequence[StepReport], learnt: dict[str, LearntStep]) -> float:
    """Return the run's end if later steps are slowed as much as those that run now."""
    ends = [0.0]
    for each in active:
        if (step := learnt.get(each.step)) and each.predicted_finish and each.paced_end:
            stretch = (each.predicted_finish - each.start) / max(step.seconds, 1)
            ends.append(min(each.predicted_finish + stretch * step.usual_tail, each.paced_end))
    return max(ends)


def _risk(run: WorkflowRun, paths: Sequence[_Path], now: float) -> RunRisk | None:
    if run.deadline_at is None:
        return None
    if path := max((each for each in paths if each.risk), key=lambda each: each.end, default=None):
        assert path.risk is not None
        message = path.risk.message
        if not message.startswith(f"Step {path.step} "):
            message = f"Step {path.step}: {message}"
        return RunRisk(
            step=path.step, reason=path.risk.reason, message=message[:MAX_MESSAGE], job=path.job
        )
    # A running step knows best whether more CPU can still save it, until the deadline has passed.
    judged = (each for each in paths if each.job is None or now > run.deadline_at)
    path = max(judged, key=lambda each: each.end, default=None)
    if path is None or path.end <= run.deadline_at:
        return run.risk if now > run.deadline_at else None
    late = format_duration(max(60 * round((path.end - run.deadline_at) / 60), 60))
    message = f"Step {path.step} {path.state}, and the run will be about {late} late"
    return RunRisk(step=path.step, reason="RunBehind", message=message, job=path.job)
