"""MERGED: Follows one run, for what its last few samples cannot tell at its end.

Sums up the successful runs of a job in the one record that it leaves.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.units import MAX_CORES
from kubepace.api.workhistory import (
    LEAST_WORK,
    MAX_CURVE_POINTS,
    MOST_START_SECONDS,
    MOST_WALL_SECONDS,
    MOST_WORK,
    Outcome,
    Record,
)
from kubepace.common.samples import Progress, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.observe import waits_until
from kubepace.deadlinejob.policy.accounting import activity_of, usage_history
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload
from kubepace.deadlinejob.progress.series import cpu_at

# Over less time, the jitter of the samples' clocks would pass for a burst.
SHORTEST_SPAN = 5.0
# A run that is held to its size still leaves a little of it unused.
BUSY_SHARE = 0.75
# Container times are cut to whole seconds.
ROUNDING_SECONDS = 1.0
# A sample may be this old when a run ends, with nothing amiss.
LONGEST_GAP = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Measures:
    held: float = 0.0
    held_since: float = 0.0
    most_cores: float = 0.0
    most_with_spare: float = 0.0
    """The most that it used while it held clearly more."""
    curve: tuple[tuple[float, float], ...] = ()
    """Progress, and the CPU-seconds by then."""
    pending: Progress | None = None
    """A report that waits for a later sample to tell its CPU time."""


MEASURES = StateCodec(Measures)


def measure(run: Run, record: RunStatus, progress: Progress | None, now: float) -> None:
    """Updates the notes in `record`."""
    if run.started_at is None:
        return
    seen, usage = MEASURES.load(record.measures or {}), usage_history(run, record)
    if seen.held != run.allocated:
        is_first_size = not seen.held and record.requested_at is None
        seen = replace(
            seen, held=run.allocated, held_since=run.started_at if is_first_size else now
        )
    record.measures = MEASURES.dump(_with_progress(_with_use(seen, run, usage), progress, usage))


def _last_span(usage: list[Usage]) -> tuple[float, float] | None:
    """When it began, and the cores in use since."""
    last = usage[-1]
    first = next((each for each in reversed(usage) if last.at - each.at >= SHORTEST_SPAN), None)
    if first is None:
        return None
    return first.at, (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)


def _with_use(seen: Measures, run: Run, usage: list[Usage]) -> Measures:
    if (span := _last_span(usage)) is None:
        return seen
    since, cores = span[0], round(span[1], 3)
    # A program that is still starting says nothing of what it can use.
    is_telling = since > usage[0].at and since >= seen.held_since and run.requested == run.allocated
    if is_telling and cores < BUSY_SHARE * run.allocated:
        seen = replace(seen, most_with_spare=max(seen.most_with_spare, cores))
    return replace(seen, most_cores=max(seen.most_cores, cores))


def _with_progress(seen: Measures, progress: Progress | None, usage: list[Usage]) -> Measures:
    curve, pending = seen.curve, seen.pending
    reached = curve[-1][0] if curve else 0.0
    if progress is None or progress.fraction < reached:
        # What was taken for progress may never have been.
        return replace(seen, curve=(), pending=None)
    if pending and (cpu_seconds := cpu_at(usage, pending.at)) is not None:
        reached = min(pending.fraction, progress.fraction)
        curve, pending = (*curve, (reached, round(cpu_seconds, 3))), None
    if pending is None and _step_of(progress.fraction) > _step_of(reached):
        pending = progress
    return replace(seen, curve=curve[-MAX_CURVE_POINTS:], pending=pending)


def _step_of(fraction: float) -> int:
    return int(fraction * MAX_CURVE_POINTS)


def whole_work(run: Run, record: RunStatus, ended_at: float, cpu_max: float) -> float | None:
    """None for a run that was not measured. A counter goes with its container, so the last
    seconds are a guess, and it errs upward: too little would make the next job late."""
    if run.started_at is None or not record.samples:
        return None
    usage = usage_history(run, record)
    last, span = usage[-1], _last_span(usage)
    watched, unseen = last.at - run.started_at, max(ended_at + ROUNDING_SECONDS - last.at, 0.0)
    if unseen > max(watched, LONGEST_GAP):
        return None
    held = max(run.allocated, record.cpu or 0.0)
    if span is None or unseen > watched:
        # It may have done little but start so far.
        cores = max(held if run.capped else max(held, cpu_max), span[1] if span else 0.0)
        return last.cpu_seconds + cores * unseen
    since, cores = span[0], max(span[1], last.cpu_seconds / watched)
    seen = MEASURES.load(record.measures or {})
    least = last.cpu_seconds + min(cores, run.allocated) * unseen
    if max(record.requested_at or 0.0, seen.held_since) > since and not had_spare_cores(seen):
        # Use follows a raise that the samples do not show yet.
        cores = max(cores, held)
    # One rate overstates a span in which the size changed, and a limit bounds by how much.
    most = _held_in_all(run, record, ended_at) if run.capped else math.inf
    return max(min(last.cpu_seconds + cores * unseen, most), least)


def _held_in_all(run: Run, record: RunStatus, ended_at: float) -> float:
    if record.cpu_seconds_held is None or record.held_until is None:
        return math.inf
    uncounted = max(ended_at + ROUNDING_SECONDS - record.held_until, 0.0)
    return record.cpu_seconds_held + max(run.allocated, record.cpu or 0.0) * uncounted


def had_spare_cores(seen: Measures) -> bool:
    """Two spans at the program's own limit never agree exactly."""
    return seen.most_with_spare > 0.9 * seen.most_cores


@dataclass(frozen=True, slots=True, kw_only=True)
class Totals:
    runs: int = 0
    cpu_seconds: float = 0.0
    heaviest: float = 0.0
    start_seconds: float = 0.0
    completions: int = 1
    most_cores: float = 0.0
    most_with_spare: float = 0.0
    curve: tuple[tuple[float, float], ...] = ()
    """Of the last run that had one, in shares of its CPU time."""
    timed_runs: int = 0
    """The runs whose wall time and waiting are in the next two sums."""
    wall_seconds: float = 0.0
    wait_seconds: float = 0.0
    waits: tuple[tuple[float, float], ...] = ()
    """Of the last timed run, in shares of its CPU time and of its waiting."""
    missing: RunStatus | None = None
    """A task on Mesos can go out of sight a while before it is known to have succeeded."""


TOTALS = StateCodec(Totals)


def with_ended_runs(totals: Totals, job: DeadlineJob, workload: Workload) -> Totals:
    """A run's notes leave the status in the write that stores this sum, so it counts once."""
    records = {record.id: record for record in (totals.missing, *job.status.runs) if record}
    for run in _succeeded(workload):
        record, ended_at = records.get(run.id), run.ended_at or workload.ended_at
        if record and ended_at and (work := whole_work(run, record, ended_at, job.spec.cpu.max)):
            totals = replace(_add(totals, run, record, work), completions=workload.completions)
            totals = _add_times(totals, run, record, work, ended_at)
    if job.spec.mesos is None:
        return totals
    in_sight = {run.id for run in workload.runs}
    gone = [each for each in records.values() if each.samples and each.id not in in_sight]
    return replace(totals, missing=gone[-1] if gone else None)


def _succeeded(workload: Workload) -> list[Run]:
    done = [run for run in workload.runs if run.state is RunState.SUCCEEDED]
    running = [run for run in workload.runs if run.state is RunState.RUNNING]
    # The news that a Job is complete can overtake that of its last pods.
    if workload.state is RunState.SUCCEEDED and len(done + running) <= workload.succeeded:
        return done + running
    return done


def _add(totals: Totals, run: Run, record: RunStatus, work: float) -> Totals:
    seen, work = MEASURES.load(record.measures or {}), min(max(work, LEAST_WORK), MOST_WORK)
    curve = tuple((round(done, 3), round(min(used / work, 1.0), 3)) for done, used in seen.curve)
    start = max(0.0, (run.started_at or 0.0) - run.created_at)
    return replace(
        totals,
        runs=totals.runs + 1,
        cpu_seconds=round(totals.cpu_seconds + work, 3),
        heaviest=round(max(totals.heaviest, work), 3),
        start_seconds=round(totals.start_seconds + min(start, MOST_START_SECONDS), 1),
        most_cores=max(totals.most_cores, seen.most_cores),
        most_with_spare=max(totals.most_with_spare, seen.most_with_spare),
        curve=curve or totals.curve,
    )


def _add_times(totals: Totals, run: Run, record: RunStatus, work: float, ended_at: float) -> Totals:
    if run.started_at is None or (activity := activity_of(record)) is None:
        return totals
    waits = waits_until(activity, ended_at)
    wall = min(max(ended_at - run.started_at, 0.0), MOST_WALL_SECONDS)
    waited = sum(seconds for _, seconds in waits)
    return replace(
        totals,
        timed_runs=totals.timed_runs + 1,
        wall_seconds=round(totals.wall_seconds + wall, 1),
        wait_seconds=round(totals.wait_seconds + min(waited, wall), 1),
        waits=tuple((round(min(at / work, 1), 3), round(part / waited, 3)) for at, part in waits),
    )


def record_of(
    job: DeadlineJob, totals: Totals, finished_at: float, outcome: Outcome
) -> Record | None:
    if not totals.runs:
        return None
    timed = totals.timed_runs
    peaks = Measures(most_cores=totals.most_cores, most_with_spare=totals.most_with_spare)
    return Record(
        job=job.metadata.name,
        uid=job.metadata.uid,
        finished_at=finished_at,
        cpu_seconds=round(totals.cpu_seconds / totals.runs, 3),
        heaviest_cpu_seconds=totals.heaviest if totals.runs > 1 else None,
        completions=totals.completions,
        size=job.spec.work.size,
        most_cores=min(totals.most_cores, MAX_CORES) or None,
        had_spare_cores=had_spare_cores(peaks),
        # An app is first seen when it runs already.
        start_seconds=None if job.spec.marathon else round(totals.start_seconds / totals.runs, 1),
        curve=[list(point) for point in totals.curve],
        wall_seconds=round(totals.wall_seconds / timed, 1) if timed else None,
        wait_seconds=round(totals.wait_seconds / timed, 1) if timed else None,
        waits=[list(point) for point in totals.waits] or None,
        outcome=outcome,
    )
