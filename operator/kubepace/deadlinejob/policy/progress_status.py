"""MERGED: Follows what the runs say of their own progress, and sums it up for the status.

Keeps a few points of a job's CPU and progress, spread over its whole life.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec, ProgressSpec
from kubepace.api.deadlinejob.status import MAX_TIMELINE, DeadlineJobStatus, RunStatus
from kubepace.api.resource import Reason
from kubepace.common.samples import Progress, Rate, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.policy.accounting import Tracked, add_sample, newest_usage, usage_history
from kubepace.deadlinejob.policy.workload import Readings, Run, RunState, Workload
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import parse_log
from kubepace.deadlinejob.progress.reader import read_log, read_value
from kubepace.deadlinejob.progress.rule import LogRule, check_rule

READER_CODEC = StateCodec(ReaderState)


@dataclass(frozen=True, slots=True)
class Report:
    progress: Progress | None = None
    line: str | None = None
    note: str | None = None


@dataclass(frozen=True, slots=True)
class LogReading:
    """All that it takes to read a run's log between two decisions."""

    progress: ProgressSpec
    run: Run
    record: RunStatus

    def latest(self, polled: ReaderState | None) -> ReaderState:
        return _latest(self.progress, self.record, polled)

    def read(self, memory: ReaderState, newest: Usage | Rate | None, tail: bytes) -> ReaderState:
        log, record = self.progress.log, self.record.model_copy()
        assert log is not None
        run = replace(self.run, readings=Readings(usage=newest))
        add_sample(run, record)
        rule = LogRule(log.pattern, log.total)
        return read_log(memory, parse_log(tail), rule, usage_history(run, record))


def _source(progress: ProgressSpec) -> str:
    return progress.model_dump_json(exclude_none=True)


def _latest(progress: ProgressSpec, record: RunStatus, polled: ReaderState | None) -> ReaderState:
    """The notes on record, unless a poll has read further."""
    # What one source said is no guide to another, so an edit starts afresh.
    is_same = record.reader.get("source") == _source(progress)
    noted = READER_CODEC.load(record.reader) if is_same else ReaderState()
    return polled if polled and (polled.read_until or 0.0) > (noted.read_until or 0.0) else noted


def progress_spec_error(spec: DeadlineJobSpec) -> Reason | None:
    log = spec.progress and spec.progress.log
    problem = check_rule(LogRule(log.pattern, log.total)) if log and log.pattern else None
    return Reason("InvalidPattern", f"spec.progress.log.pattern: {problem}") if problem else None


def read_report(spec: DeadlineJobSpec, workload: Workload, run: Run, record: RunStatus) -> Report:
    """Also updates the reader's notes in `record`."""
    if spec.progress is None or run.state is not RunState.RUNNING or progress_spec_error(spec):
        return Report()
    memory = _latest(spec.progress, record, run.readings.log)
    # CPU time used since the source was last read would look like progress that has stalled.
    read_at = run.readings.progress_read_at or math.inf
    start, *samples = usage_history(run, record)
    usage = [start, *(sample for sample in samples if sample.at <= read_at)]
    if log := spec.progress.log:
        memory = read_log(memory, (), LogRule(log.pattern, log.total), usage)
    elif value := run.readings.value:
        own = _share_of_whole(workload, value) if run.readings.of_whole else value
        memory = read_value(memory, own, usage)
    record.reader = READER_CODEC.dump(memory) | {"source": _source(spec.progress)}
    return Report(memory.progress, memory.line, run.readings.progress_error or memory.note)


def _share_of_whole(workload: Workload, whole: Progress) -> Progress:
    """What a report on the whole iteration implies for each running pod."""
    running = sum(run.state is RunState.RUNNING for run in workload.runs)
    done = whole.fraction * workload.completions - workload.succeeded
    return Progress(whole.at, min(1.0, max(0.0, done / running)))


def summarise_progress(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    tracked: Tracked,
    reports: list[Report],
) -> None:
    def share(of_running: float) -> float:
        iteration = min(1.0, (workload.succeeded + of_running) / workload.completions)
        return min(1.0, (status.iterations_done + iteration) / spec.work.iterations)

    known = [report.progress.fraction for report in reports if report.progress]
    guessed = [
        min(0.99, usage.cpu_seconds / record.expected_work)
        for _, record in tracked
        if record.expected_work and (usage := newest_usage(record))
    ]
    status.progress = status.progress_summary = None
    if known or workload.completions > 1 or spec.work.iterations > 1:
        status.progress = round(share(sum(known)), 4)
        status.progress_summary = f"{int(status.progress * 100 + 1e-6)}%"
    elif guessed:
        status.progress_summary = f"~{int(share(sum(guessed)) * 100)}%"

    if spec.progress is None:
        status.progress_line = status.progress_note = None
    elif spoken := [report for report in reports if report.note]:
        best = max(spoken, key=lambda report: report.progress is not None)
        status.progress_line, status.progress_note = best.line, best.note


SHORTEST_GAP = 10.0
# Of the time allowed. The rest of the points are left for resizes.
GAP_SHARE = 1 / 20


def extend_timeline(status: DeadlineJobStatus, cpu: float, now: float) -> None:
    points = status.timeline
    if points:
        allowed = max(status.deadline_at or now, now) - points[0][0]
        is_due = now - points[-1][0] >= max(SHORTEST_GAP, allowed * GAP_SHARE)
        if cpu == points[-1][1] and not (cpu and is_due):
            return
    elif not cpu:
        return
    _append(status, cpu, now)


def close_timeline(status: DeadlineJobStatus, ended_at: float) -> None:
    # The end is noticed some time after it happens.
    status.timeline = [point for point in status.timeline if point[0] < int(ended_at)]
    if status.timeline:
        _append(status, 0.0, ended_at)


def _append(status: DeadlineJobStatus, cpu: float, at: float) -> None:
    done = status.share_done
    point = [float(int(at)), cpu] + ([] if done is None else [round(done, 3)])
    points = [each for each in status.timeline if each[0] < point[0]] + [point]
    if len(points) > MAX_TIMELINE:
        del points[min(range(1, len(points) - 1), key=lambda index: _loss(points, index))]
    status.timeline = points


def _loss(points: list[list[float]], index: int) -> float:
    """Of leaving that point out: a resize counts for more than the passing of time."""
    before, point, after = points[index - 1 : index + 2]
    change = abs(point[1] - before[1]) / (max(point[1], before[1]) or 1.0)
    return (after[0] - before[0]) * (0.1 + change)
