"""Measures a job's runs, and sums up the successful ones in the one record that the job leaves.

A failed attempt is left out, so a retry that resumes from a checkpoint is recorded too low. So is
a run with no CPU sample, or whose samples stop before half of its time and a minute before its end.

A container's CPU counter goes with it, so its last seconds are a guess. The guess errs upward,
since too little would make the next job late. Those seconds count at the run's last rate or its
average, whichever is higher. If they are most of the run, they count at all that it could use.

A job's peak memory is the highest of any run, failed or not. It is recorded only if most of the
successful runs were watched for most of their time.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, with_config

from kubepace.api import workhistory as api
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.units import MAX_CORES
from kubepace.common.samples import Progress, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Pairs
from kubepace.deadlinejob.pacing.observe import is_under_pressure, waits_until
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.policy.accounting import activity_of, usage_history
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload
from kubepace.deadlinejob.progress.trust import cpu_at

# Container times are cut to whole seconds.
ROUNDING_SECONDS = 1.0
# A sample may be this old when a run ends, with nothing amiss.
LONGEST_GAP = 60.0
# A run's peak memory counts with this many samples over this long, if they cover that share of it.
LEAST_MEMORY_SAMPLES, LEAST_MEMORY_SECONDS, LEAST_MEMORY_SHARE = 3, 20.0, 0.75


@with_config(serialize_by_alias=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class RunMeasures:
    """What one run has shown so far that its last few samples cannot tell. It is stored."""

    allocated: Annotated[float, Field(alias="held")] = 0.0
    allocated_since: Annotated[float, Field(alias="held_since")] = 0.0
    most_cores: float = 0.0
    most_with_spare: float = 0.0
    """The most that it used while it had clearly more."""
    curve: Pairs = ()
    """Pairs of progress and the CPU-seconds used by then."""
    pending: Progress | None = None
    """A report that waits for a later sample to tell its CPU time."""
    peak_memory: int = 0
    memory_until: float = 0.0
    """The time of its last sample of memory."""
    memory_seconds: float = 0.0
    """The time that those samples cover."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Totals:
    """The sums and peaks over a job's successful runs. They are stored."""

    runs: int = 0
    cpu_seconds: float = 0.0
    heaviest: float = 0.0
    start_seconds: float = 0.0
    completions: int = 1
    most_cores: float = 0.0
    most_with_spare: float = 0.0
    curve: Pairs = ()
    """The curve of the last run that had one, in shares of its CPU time."""
    timed_runs: int = 0
    """The runs whose wall time and waiting are in the next two sums."""
    wall_seconds: float = 0.0
    wait_seconds: float = 0.0
    waits: Pairs = ()
    """The waits of the last timed run, in shares of its CPU time and of its waiting."""
    peak_memory: int = 0
    watched_runs: int = 0
    """The runs whose memory was sampled well enough."""
    unwatched_runs: int = 0
    missing: RunStatus | None = None
    """A task on Mesos that has gone out of sight, and may yet prove to have succeeded."""


MEASURES, TOTALS = StateCodec(RunMeasures), StateCodec(Totals)


def measure(run: Run, record: RunStatus, progress: Progress | None, now: float) -> Json | None:
    """Return the run's `RunMeasures`, brought up to date, as they are stored in `record`."""
    if run.started_at is None:
        return record.measures
    seen, usage = MEASURES.load(record.measures or {}), usage_history(run, record)
    if seen.allocated != run.allocated:
        is_first_size = not seen.allocated and record.requested_at is None
        since = run.started_at if is_first_size else now
        seen = replace(seen, allocated=run.allocated, allocated_since=since)
    if span := _last_span(usage):
        since, cores = span[0], round(span[1], 3)
        # A program that is starting or being resized says nothing of what it can use.
        is_settled = since > usage[0].at and since >= seen.allocated_since
        has_spare = cores < PARAMETERS.busy_share * run.allocated
        is_new_peak = cores > seen.most_with_spare and is_settled and run.requested == run.allocated
        if has_spare and is_new_peak and not is_under_pressure(activity_of(record)):
            seen = replace(seen, most_with_spare=cores)
        seen = replace(seen, most_cores=max(seen.most_cores, cores))
    return MEASURES.dump(_with_progress(_with_memory(seen, run), progress, usage))


def _with_memory(seen: RunMeasures, run: Run) -> RunMeasures:
    if (peak := run.peak_memory) is None:
        return seen
    since = max(peak.since, seen.memory_until, run.started_at or 0.0)
    return replace(
        seen,
        peak_memory=min(max(seen.peak_memory, math.ceil(peak.size)), api.MOST_BYTES),
        memory_until=round(max(peak.until, seen.memory_until), 1),
        memory_seconds=round(seen.memory_seconds + max(peak.until - since, 0.0), 1),
    )


def _was_watched(record: RunStatus, seconds: float) -> bool:
    """Tell whether a run that took that long had enough samples of its memory."""
    covered = MEASURES.load(record.measures or {}).memory_seconds
    # Its first and its last sample may each be a gap away from its ends.
    least = max(min(LEAST_MEMORY_SHARE * seconds, seconds - 2 * LONGEST_GAP), LEAST_MEMORY_SECONDS)
    return len(record.samples) >= LEAST_MEMORY_SAMPLES and covered >= least


def highest_peak(records: Iterable[RunStatus]) -> int:
    """Return the most memory that any of these runs was seen to use, or zero."""
    return max((MEASURES.load(each.measures or {}).peak_memory for each in records), default=0)


def _last_span(usage: list[Usage]) -> tuple[float, float] | None:
    """Return the start of the newest span that is long enough for a rate, and its cores in use."""
    last = usage[-1]
    for first in reversed(usage):
        if last.at - first.at >= PARAMETERS.shortest_interval:
            return first.at, (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
    return None


def _with_progress(seen: RunMeasures, progress: Progress | None, usage: list[Usage]) -> RunMeasures:
    curve, pending, points = seen.curve, seen.pending, api.MAX_CURVE_POINTS
    reached = curve[-1][0] if curve else 0.0
    if progress is None or progress.fraction < reached:
        # What was taken for progress may never have been.
        return replace(seen, curve=(), pending=None)
    if pending and (cpu_seconds := cpu_at(usage, pending.at)) is not None:
        reached = min(pending.fraction, progress.fraction)
        curve, pending = (*curve, (reached, round(cpu_seconds, 3))), None
    if pending is None and int(progress.fraction * points) > int(reached * points):
        pending = progress
    return replace(seen, curve=curve[-points:], pending=pending)


def with_ended_runs(totals: Totals, job: DeadlineJob, workload: Workload) -> Totals:
    """Add the runs that have succeeded. Each leaves the status in the write that stores the sum."""
    records = {record.id: record for record in (totals.missing, *job.status.runs) if record}
    succeeded = [run for run in workload.runs if run.state is RunState.SUCCEEDED]
    running = [run for run in workload.runs if run.state is RunState.RUNNING]
    # The news that a Job is complete can overtake that of its last pods.
    if workload.state is RunState.SUCCEEDED and len(succeeded + running) <= workload.succeeded:
        succeeded += running
    for run in succeeded:
        record, ended_at = records.get(run.id), run.ended_at or workload.ended_at
        if record and ended_at and (work := _whole_work(run, record, ended_at, job.spec.cpu.max)):
            totals = replace(_add_work(totals, run, record, work), completions=workload.completions)
            totals = _add_times(totals, run, record, work, ended_at)
        if record and ended_at and not job.spec.mesos:
            is_watched = _was_watched(record, ended_at - (run.started_at or ended_at))
            totals = replace(
                totals,
                watched_runs=totals.watched_runs + is_watched,
                unwatched_runs=totals.unwatched_runs + (not is_watched),
            )
    if job.spec.mesos is None:
        going_on = {run.id for run in workload.runs if run.active and workload.ended_at is None}
        peak = highest_peak(each for each in records.values() if each.id not in going_on)
        return replace(totals, peak_memory=max(totals.peak_memory, peak))
    in_sight = {run.id for run in workload.runs}
    gone = [each for each in records.values() if each.samples and each.id not in in_sight]
    return replace(totals, missing=gone[-1] if gone else None)


def _whole_work(run: Run, record: RunStatus, ended_at: float, cpu_max: float) -> float | None:
    """Return the CPU time of a run that has ended, or None if too little of it was measured."""
    if run.started_at is None or not record.samples:
        return None
    usage = usage_history(run, record)
    last, span = usage[-1], _last_span(usage)
    watched, unseen = last.at - run.started_at, max(ended_at + ROUNDING_SECONDS - last.at, 0.0)
    if unseen > max(watched, LONGEST_GAP):
        return None
    allocated = max(run.allocated, record.cpu or 0.0)
    if span is None or unseen > watched:
        # It may have done little but start so far.
        cores = max(allocated if run.capped else max(allocated, cpu_max), span[1] if span else 0.0)
        return last.cpu_seconds + cores * unseen
    since, cores = span[0], max(span[1], last.cpu_seconds / watched)
    seen = MEASURES.load(record.measures or {})
    least, most = last.cpu_seconds + min(cores, run.allocated) * unseen, math.inf
    if max(record.requested_at or 0.0, seen.allocated_since) > since and not _had_spare_cores(seen):
        # Use follows a raise that the samples do not show yet.
        cores = max(cores, allocated)
    if run.capped and record.cpu_seconds_held is not None and record.held_until is not None:
        # One rate overstates a span in which the size changed, and a limit bounds by how much.
        uncounted = max(ended_at + ROUNDING_SECONDS - record.held_until, 0.0)
        most = record.cpu_seconds_held + allocated * uncounted
    return max(min(last.cpu_seconds + cores * unseen, most), least)


def _had_spare_cores(seen: RunMeasures | Totals) -> bool:
    # Two spans at the program's own limit never agree exactly.
    return seen.most_with_spare > 0.9 * seen.most_cores


def _add_work(totals: Totals, run: Run, record: RunStatus, work: float) -> Totals:
    seen, work = MEASURES.load(record.measures or {}), min(max(work, api.LEAST_WORK), api.MOST_WORK)
    curve = tuple((round(done, 3), round(min(used / work, 1.0), 3)) for done, used in seen.curve)
    start = max(0.0, (run.started_at or 0.0) - run.created_at)
    return replace(
        totals,
        runs=totals.runs + 1,
        cpu_seconds=round(totals.cpu_seconds + work, 3),
        heaviest=round(max(totals.heaviest, work), 3),
        start_seconds=round(totals.start_seconds + min(start, api.MOST_START_SECONDS), 1),
        most_cores=max(totals.most_cores, seen.most_cores),
        most_with_spare=max(totals.most_with_spare, seen.most_with_spare),
        curve=curve or totals.curve,
    )


def _add_times(totals: Totals, run: Run, record: RunStatus, work: float, ended_at: float) -> Totals:
    if run.started_at is None or (activity := activity_of(record)) is None:
        return totals
    waits = waits_until(activity, ended_at)
    wall = min(max(ended_at - run.started_at, 0.0), api.MOST_WALL_SECONDS)
    waited = sum(seconds for _, seconds in waits)
    return replace(
        totals,
        timed_runs=totals.timed_runs + 1,
        wall_seconds=round(totals.wall_seconds + wall, 1),
        wait_seconds=round(totals.wait_seconds + min(waited, wall), 1),
        waits=tuple((round(min(at / work, 1), 3), round(part / waited, 3)) for at, part in waits),
    )


def record_of(
    job: DeadlineJob, totals: Totals, finished_at: float, outcome: api.Outcome
) -> api.Record | None:
    runs, timed = totals.runs, totals.timed_runs
    if not runs:
        return None
    return api.Record(
        job=job.metadata.name,
        uid=job.metadata.uid,
        finished_at=finished_at,
        cpu_seconds=round(totals.cpu_seconds / runs, 3),
        heaviest_cpu_seconds=totals.heaviest if runs > 1 else None,
        completions=totals.completions,
        size=job.spec.work.size,
        most_cores=min(totals.most_cores, MAX_CORES) or None,
        had_spare_cores=_had_spare_cores(totals),
        # A Marathon app is first seen when it runs already.
        start_seconds=None if job.spec.marathon else round(totals.start_seconds / runs, 1),
        curve=[list(point) for point in totals.curve],
        wall_seconds=round(totals.wall_seconds / timed, 1) if timed else None,
        wait_seconds=round(totals.wait_seconds / timed, 1) if timed else None,
        waits=[list(point) for point in totals.waits] or None,
        peak_memory=totals.peak_memory if totals.watched_runs > totals.unwatched_runs else None,
        outcome=outcome,
    )
