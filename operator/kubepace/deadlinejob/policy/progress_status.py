"""The progress in a job's status: each run's report, their sum, and the timeline for the charts.

Recognising progress in a log or a reply is the work of the `progress` package. This module keeps
that reader's state in each run's record.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import DeadlineJobSpec, ProgressSpec
from kubepace.api.deadlinejob.status import MAX_TIMELINE, DeadlineJobStatus, RunStatus
from kubepace.api.resource import Reason
from kubepace.common.samples import Progress, Rate, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.policy.accounting import newest_usage, samples_with_reading, usage_history
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Readings, Run, RunState, Workload
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import parse_log
from kubepace.deadlinejob.progress.reader import LogRule, check_rule, read_log, read_value

READER_CODEC = StateCodec(ReaderState)

_Timeline = list[list[float]]


@dataclass(frozen=True, slots=True)
class ProgressReport:
    """What one run has said of its progress."""

    reader: Json
    """The reader's state, for the run's record."""
    progress: Progress | None = None
    line: str | None = None
    note: str | None = None


@dataclass(frozen=True, slots=True)
class LogReading:
    """All that a background poll needs to read a run's log between two decisions."""

    progress: ProgressSpec
    run: Run
    record: RunStatus

    def latest(self, polled: ReaderState | None) -> ReaderState:
        return _latest_state(self.progress, self.record, polled)

    def read(self, state: ReaderState, newest: Usage | Rate | None, tail: bytes) -> ReaderState:
        log, run = self.progress.log, replace(self.run, readings=Readings(usage=newest))
        assert log is not None
        record = self.record.model_copy(update={"samples": samples_with_reading(run, self.record)})
        rule = LogRule(log.pattern, log.total)
        return read_log(state, parse_log(tail), rule, usage_history(run, record))


def progress_spec_error(spec: DeadlineJobSpec) -> Reason | None:
    log = spec.progress and spec.progress.log
    problem = check_rule(LogRule(log.pattern, log.total)) if log and log.pattern else None
    return Reason("InvalidPattern", f"spec.progress.log.pattern: {problem}") if problem else None


def read_progress(
    spec: DeadlineJobSpec, workload: Workload, run: Run, record: RunStatus
) -> ProgressReport:
    """Feed the run's newest readings to its progress reader."""
    if spec.progress is None or run.state is not RunState.RUNNING or progress_spec_error(spec):
        return ProgressReport(record.reader)
    state = _latest_state(spec.progress, record, run.readings.log)
    # CPU time used since the source was last read would look like progress that has stalled.
    read_at = run.readings.progress_read_at or math.inf
    start, *samples = usage_history(run, record)
    usage = [start, *(sample for sample in samples if sample.at <= read_at)]
    if log := spec.progress.log:
        state = read_log(state, (), LogRule(log.pattern, log.total), usage)
    elif value := run.readings.value:
        own = _share_of_whole(workload, value) if run.readings.of_whole else value
        state = read_value(state, own, usage)
    reader = READER_CODEC.dump(state) | {"source": _source(spec.progress)}
    note = run.readings.progress_error or state.note
    return ProgressReport(reader, state.progress, state.line, note)


def with_progress(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    reports: Sequence[ProgressReport],
) -> DeadlineJobStatus:
    """Set the job's progress from reports and finished runs, or else guess it from CPU time."""

    def share(of_running: float) -> float:
        iteration = min(1.0, (workload.succeeded + of_running) / workload.completions)
        return min(1.0, (status.iterations_done + iteration) / spec.work.iterations)

    known = [report.progress.fraction for report in reports if report.progress]
    guessed = [
        min(0.99, usage.cpu_seconds / record.expected_work)
        for record in status.runs
        if record.expected_work and (usage := newest_usage(record))
    ]
    new = status.model_copy()
    new.progress = new.progress_guess = new.progress_summary = None
    if known or workload.completions > 1 or spec.work.iterations > 1:
        new.progress = round(share(sum(known)), 4)
        new.progress_summary = f"{int(new.progress * 100 + 1e-6)}%"
    elif guessed:
        percent = int(share(sum(guessed)) * 100)
        new.progress_guess, new.progress_summary = percent / 100, f"~{percent}%"
    if spec.progress is None:
        new.progress_line = new.progress_note = None
    elif noted := [report for report in reports if report.note]:
        best = max(noted, key=lambda report: report.progress is not None)
        new.progress_line, new.progress_note = best.line, best.note
    return new


def extend_timeline(status: DeadlineJobStatus, now: float) -> _Timeline:
    """Return the timeline with a new point, if the CPU has changed or enough time has passed."""
    points, cpu = status.timeline, status.allocated_cpu
    if not points:
        return _appended(points, now, cpu, status.share_done) if cpu else points
    allowed = max(status.deadline_at or now, now) - points[0][0]
    gap = max(PARAMETERS.timeline_gap_seconds, allowed * PARAMETERS.timeline_gap_share)
    is_due = cpu != points[-1][1] or (cpu and now - points[-1][0] >= gap)
    return _appended(points, now, cpu, status.share_done) if is_due else points


def close_timeline(status: DeadlineJobStatus, ended_at: float) -> _Timeline:
    """Return the timeline cut off at the job's end, which is noticed some time after it happens."""
    points = [point for point in status.timeline if point[0] < int(ended_at)]
    return points and _appended(points, ended_at, 0.0, status.share_done)


def _source(progress: ProgressSpec) -> str:
    return progress.model_dump_json(exclude_none=True)


def _latest_state(spec: ProgressSpec, record: RunStatus, polled: ReaderState | None) -> ReaderState:
    """Return the state in the record, unless a poll has read further."""
    # What one source said is no guide to another, so an edit starts afresh.
    is_same = record.reader.get("source") == _source(spec)
    kept = READER_CODEC.load(record.reader) if is_same else ReaderState()
    return polled if polled and (polled.read_until or 0.0) > (kept.read_until or 0.0) else kept


def _share_of_whole(workload: Workload, whole: Progress) -> Progress:
    """Return what a report on the whole iteration implies for each running pod."""
    running = sum(run.state is RunState.RUNNING for run in workload.runs)
    done = whole.fraction * workload.completions - workload.succeeded
    return Progress(whole.at, min(1.0, max(0.0, done / running)))


def _appended(points: _Timeline, at: float, cpu: float, done: float | None) -> _Timeline:
    """Add a point. A full timeline drops the one that tells least, so it spans the job's life."""
    point = [float(int(at)), cpu] + ([] if done is None else [round(done, 3)])
    points = [each for each in points if each[0] < point[0]] + [point]
    if len(points) > MAX_TIMELINE:
        del points[min(range(1, len(points) - 1), key=lambda index: _loss(points, index))]
    return points


def _loss(points: _Timeline, index: int) -> float:
    """Weigh the loss of one point. A resize counts for more than the passing of time."""
    before, point, after = points[index - 1 : index + 2]
    change = abs(point[1] - before[1]) / (max(point[1], before[1]) or 1.0)
    return (after[0] - before[0]) * (0.1 + change)
