"""Follows what the runs say of their own progress, and sums it up for the status."""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec, ProgressSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Finding
from kubepace.policy.deadlinejob.ledger import Tracked, add_sample, newest_usage, usage_history
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.workload import Rate, Readings, Run, State, Workload
from kubepace.policy.progress import LogRule, Memory, check_rule, parse_log, read_log, read_value
from kubepace.policy.readings import Progress, Usage

_NOTES = Notes(Memory)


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

    def latest(self, polled: Memory | None) -> Memory:
        return _latest(self.progress, self.record, polled)

    def read(self, memory: Memory, newest: Usage | Rate | None, tail: bytes) -> Memory:
        log, record = self.progress.log, self.record.model_copy()
        assert log is not None
        run = replace(self.run, readings=Readings(usage=newest))
        add_sample(run, record)
        rule = LogRule(log.pattern, log.total)
        return read_log(memory, parse_log(tail), rule, usage_history(run, record))


def _source(progress: ProgressSpec) -> str:
    return progress.model_dump_json(exclude_none=True)


def _latest(progress: ProgressSpec, record: RunStatus, polled: Memory | None) -> Memory:
    """The notes on record, unless a poll has read further."""
    # What one source said is no guide to another, so an edit starts afresh.
    is_same = record.reader.get("source") == _source(progress)
    noted = _NOTES.load(record.reader) if is_same else Memory()
    return polled if polled and (polled.read_until or 0.0) > (noted.read_until or 0.0) else noted


def progress_mistake(spec: DeadlineJobSpec) -> Finding | None:
    log = spec.progress and spec.progress.log
    problem = check_rule(LogRule(log.pattern, log.total)) if log and log.pattern else None
    return Finding("InvalidPattern", f"spec.progress.log.pattern: {problem}") if problem else None


def read_report(spec: DeadlineJobSpec, workload: Workload, run: Run, record: RunStatus) -> Report:
    """Also updates the reader's notes in `record`."""
    if spec.progress is None or run.state is not State.RUNNING or progress_mistake(spec):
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
    record.reader = _NOTES.dump(memory) | {"source": _source(spec.progress)}
    return Report(memory.progress, memory.line, run.readings.progress_error or memory.note)


def _share_of_whole(workload: Workload, whole: Progress) -> Progress:
    """What a report on the whole iteration implies for each running pod."""
    running = sum(run.state is State.RUNNING for run in workload.runs)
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
