"""MERGED: Works out, from what Chronos shows now and then, which runs there were and how they ended.

Chronos has no record of a run: only two counters, the time of each one's last move, and whether
anything is alive. So a run counts as done when, and only when, the success counter moves.

Reads a Chronos job, and the tally of its runs, as the workload of one iteration.
"""

import re
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_cpu
from kubepace.clients.chronos import ChronosJob
from kubepace.deadlinejob.pacing.model import Timing
from kubepace.deadlinejob.policy.workload import (
    CpuBounds,
    Obstacle,
    RiskReason,
    Run,
    RunState,
    Workload,
)
from kubepace.reconcile.polled_targets import TOO_BIG_SECONDS

KEPT_TIMINGS = 20
# A job's own report is of the run that Chronos just counted only if their ends are this close.
REPORT_TOLERANCE = 30.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    number: int
    asked_at: float
    alive_at: float
    """When it was last known to be queued or running, or to have been asked for."""
    cpu: float
    started_at: float | None = None
    is_timed: bool = True
    """Its start was seen closely enough to measure from."""
    has_vanished: bool = False
    """It ran and ended with no result: it was killed, or failed and will be retried."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChronosRunState:
    name: str = ""
    written_cpu: float | None = None
    """Set when the job is first seen."""
    spec_hash: str | None = None
    seen_at: float = 0.0
    missing_since: float | None = None
    success_count: int = 0
    last_success: float = 0.0
    error_count: int = 0
    last_error: float = 0.0
    done: int = 0
    failures_in_a_row: int = 0
    attempts: int = 0
    attempt: Attempt | None = None
    """The run that is alive, or that may yet turn out to be."""
    succeeded: Attempt | None = None
    succeeded_at: float | None = None
    launch_taken: float | None = None
    """The last `status.launchedAt` that has been made an attempt."""
    cpu: float | None = None
    resizes: int = 0
    resized_at: float = 0.0
    fitted: float | None = None
    """The size that a run had to come down to while it was queued."""
    fitted_at: float = 0.0
    timings: tuple[Timing, ...] = ()
    bank: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeouts:
    between_views: float
    """Views further apart than this leave a gap in which a run cannot be timed."""
    for_a_start: float
    for_a_retry: float


def with_first_observation(
    tally: ChronosRunState, job: ChronosJob, *, count_earlier: bool
) -> ChronosRunState:
    if count_earlier:
        return replace(
            tally,
            written_cpu=job.cpus,
            cpu=job.cpus,
            error_count=job.error_count,
            last_error=job.last_error or 0.0,
        )
    return _with_counters(replace(tally, written_cpu=job.cpus, cpu=job.cpus), job)


def with_launch(tally: ChronosRunState, launched_at: float | None, now: float) -> ChronosRunState:
    """A start that may have been asked for is a run, until there is proof that it is not."""
    if launched_at is None or launched_at == tally.launch_taken:
        return tally
    tally = _begin(tally, asked_at=launched_at, alive_at=now)
    return replace(tally, launch_taken=launched_at)


def with_observation(
    tally: ChronosRunState,
    job: ChronosJob,
    at: float,
    waits: Timeouts,
    report: tuple[float, float] | None,
) -> ChronosRunState:
    if at <= tally.seen_at:
        return tally
    if tally.attempt and not tally.attempt.started_at:
        # Chronos reads `cpus` when the task is launched.
        tally = replace(tally, attempt=replace(tally.attempt, cpu=job.cpus))
    successes = _moves(job.success_count, job.last_success, tally.success_count, tally.last_success)
    errors = _moves(job.error_count, job.last_error, tally.error_count, tally.last_error)
    # With a new result, the activity was read before it and may be of the run that gave it.
    if successes:
        tally = _succeed(tally, job, successes, at, report)
    elif errors:
        tally = replace(tally, attempt=None, failures_in_a_row=tally.failures_in_a_row + errors)
    elif job.is_alive:
        tally = _alive(tally, job, at, waits)
    elif tally.attempt:
        tally = _idle(tally, tally.attempt, job, at, waits)
    tally = _note_size(tally, job, at)
    return replace(_with_counters(tally, job), seen_at=at, missing_since=None)


def _note_size(tally: ChronosRunState, job: ChronosJob, at: float) -> ChronosRunState:
    if job.cpus == tally.cpu:
        return tally
    was_queued = tally.attempt is not None and tally.attempt.asked_at < tally.seen_at
    if was_queued and job.cpus < (tally.cpu or 0.0):
        tally = replace(tally, fitted=job.cpus, fitted_at=at)
    return replace(tally, cpu=job.cpus, resizes=tally.resizes + 1, resized_at=at)


def _moves(count: int, last: float | None, known_count: int, known_last: float) -> int:
    """Whoever stores the job anew may reset a counter, or put an old value back."""
    if last is None or last <= known_last:
        return 0
    return max(1, count - known_count)


def _with_counters(tally: ChronosRunState, job: ChronosJob) -> ChronosRunState:
    return replace(
        tally,
        success_count=job.success_count,
        last_success=max(tally.last_success, job.last_success or 0.0),
        error_count=job.error_count,
        last_error=max(tally.last_error, job.last_error or 0.0),
    )


def _begin(
    tally: ChronosRunState, *, asked_at: float, alive_at: float, is_timed: bool = True
) -> ChronosRunState:
    number = tally.attempts + 1
    attempt = Attempt(
        number=number, asked_at=asked_at, alive_at=alive_at, cpu=tally.cpu or 0.0, is_timed=is_timed
    )
    return replace(tally, attempts=number, attempt=attempt, bank={})


def _alive(tally: ChronosRunState, job: ChronosJob, at: float, waits: Timeouts) -> ChronosRunState:
    watched = at - tally.seen_at <= waits.between_views
    if tally.attempt is None or tally.attempt.has_vanished:
        # Chronos has started it by itself, from its schedule or as a retry.
        tally = _begin(
            tally, asked_at=tally.seen_at if watched else at, alive_at=at, is_timed=watched
        )
    assert tally.attempt is not None
    attempt = replace(tally.attempt, alive_at=at)
    if job.activity != "queued" and attempt.started_at is None:
        attempt = replace(attempt, started_at=max(attempt.asked_at, tally.seen_at), cpu=job.cpus)
    return replace(tally, attempt=attempt)


def _idle(
    tally: ChronosRunState, attempt: Attempt, job: ChronosJob, at: float, waits: Timeouts
) -> ChronosRunState:
    # A run that failed between two views looks just like one that was discarded.
    patience = waits.for_a_start + (waits.for_a_retry if job.retries else 0.0)
    if at - attempt.alive_at > patience:
        return replace(tally, attempt=None)
    return replace(tally, attempt=replace(attempt, has_vanished=attempt.started_at is not None))


def _succeed(
    tally: ChronosRunState,
    job: ChronosJob,
    count: int,
    at: float,
    report: tuple[float, float] | None,
) -> ChronosRunState:
    attempt, timings = tally.attempt, tally.timings
    # Chronos's clock may differ from ours, but the run ended between the last two views.
    ended_at = min(max(job.last_success or at, tally.seen_at), at)
    seconds = None
    if attempt:
        attempt = replace(attempt, started_at=min(attempt.started_at or attempt.asked_at, ended_at))
        seconds = (
            ended_at - (attempt.started_at or 0.0) if attempt.is_timed and count == 1 else None
        )
    if (
        report
        and abs(report[1] - ended_at) < REPORT_TOLERANCE
        and report[1] > (tally.succeeded_at or 0.0)
    ):
        seconds = report[1] - report[0]
    if seconds is not None:
        timing = Timing(attempt.cpu if attempt else job.cpus, round(max(seconds, 1.0), 1))
        timings = (*timings, timing)[-KEPT_TIMINGS:]
    return replace(
        tally,
        done=tally.done + count,
        failures_in_a_row=0,
        attempt=None,
        succeeded=attempt,
        succeeded_at=ended_at,
        timings=timings,
    )


def why_not_startable(found: ChronosJob) -> Reason | None:
    if found.schedule is None:
        return Reason(
            "DependentJob", f"Job {found.name} runs after its parents, and cannot be paced"
        )
    # A start by hand would make such a schedule endless.
    if re.match(r"R0+/", found.schedule):
        message = f"The schedule of job {found.name} has no runs left; give it one that begins R/"
        return Reason("ScheduleExhausted", message)
    if found.disabled:
        return Reason("JobDisabled", f"Job {found.name} is disabled in Chronos")
    return None


def workload_of(
    job: DeadlineJob,
    spec: ChronosSpec,
    found: ChronosJob,
    tally: ChronosRunState,
    patience: float,
    now: float,
) -> Workload:
    status = job.status
    ref = WorkloadRef(name=tally.name, uid=f"run-{status.iterations_done + 1}")
    workload = Workload(
        state=RunState.RUNNING,
        ref=ref,
        created_at=now,
        spec_hash=tally.spec_hash,
        resizes=tally.resizes,
    )
    if tally.fitted and now - tally.fitted_at < TOO_BIG_SECONDS:
        why = Reason(
            RiskReason.NODE_FULL, f"no offer had room for more than {format_cpu(tally.fitted)}"
        )
        workload = replace(workload, bounds=CpuBounds(highest=tally.fitted, why_highest=why))
    if tally.done > status.iterations_done:
        ended_at, attempt = tally.succeeded_at or now, tally.succeeded
        runs = (
            (replace(_run(tally, attempt), state=RunState.SUCCEEDED, ended_at=ended_at),)
            if attempt
            else ()
        )
        return replace(
            workload, state=RunState.SUCCEEDED, succeeded=1, ended_at=ended_at, runs=runs
        )
    if status.stopped_at:
        message = f"The deadline passed and onMiss is Stop, so the run of {tally.name} was killed"
        return replace(
            workload, state=RunState.STOPPED, ended_at=status.stopped_at, message=message
        )
    if tally.failures_in_a_row > spec.max_failures:
        message = f"{tally.failures_in_a_row} runs of {tally.name} failed in a row"
        return replace(workload, state=RunState.FAILED, ended_at=now, message=message)
    if attempt := tally.attempt:
        run = _run(tally, attempt)
        if found.activity == "queued" and run.state is RunState.WAITING:
            run = _queued(run, job.spec.cpu.max, now - tally.resized_at, patience, now)
        return replace(workload, runs=() if attempt.has_vanished else (run,))
    if job.spec.mode is Mode.RECOMMEND and spec.definition is None:
        # Starting a run of somebody else's job would be a change.
        return workload
    return replace(workload, state=RunState.ABSENT, stall=why_not_startable(found))


def _queued(run: Run, most: float, since_resize: float, patience: float, now: float) -> Run:
    """Chronos reads `cpus` at the launch, so a run that waits for an offer can still shrink."""
    if now - run.created_at < patience:
        return run
    no_offer = "it is queued, and Chronos has no offer that fits it"
    if since_resize < patience:
        return replace(run, waiting_for=no_offer, locked=run.requested <= most)
    return replace(
        run, waiting_for=no_offer, locked=False, obstacle=Obstacle(RiskReason.POD_PENDING, no_offer)
    )


def _run(tally: ChronosRunState, attempt: Attempt) -> Run:
    return Run(
        id=f"{tally.name}/{attempt.number}",
        name=tally.name,
        state=RunState.RUNNING if attempt.started_at else RunState.WAITING,
        created_at=int(attempt.asked_at),
        placed_at=attempt.started_at,
        started_at=attempt.started_at,
        requested=attempt.cpu,
        allocated=attempt.cpu,
        capped=True,
        locked=True,
    )
