"""Sums up the successful runs of a job in the one record that it leaves."""

from dataclasses import dataclass, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.units import MAX_CORES
from kubepace.api.workhistory import (
    LEAST_WORK,
    MOST_START_SECONDS,
    MOST_WALL_SECONDS,
    MOST_WORK,
    Outcome,
    Record,
)
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.slowdown import activity_of
from kubepace.policy.deadlinejob.workload import Run, State, Workload
from kubepace.policy.pacing.activity import waits_until
from kubepace.policy.workhistory.measuring import MEASURES, Measures, had_spare_cores, whole_work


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


TOTALS = Notes(Totals)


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
    done = [run for run in workload.runs if run.state is State.SUCCEEDED]
    running = [run for run in workload.runs if run.state is State.RUNNING]
    # The news that a Job is complete can overtake that of its last pods.
    if workload.state is State.SUCCEEDED and len(done + running) <= workload.succeeded:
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
