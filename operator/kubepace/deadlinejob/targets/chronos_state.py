"""The record of a Chronos job's runs, worked out from one poll to the next.

Chronos has no record of a run: only two counters, the time of each one's last move, and whether
anything is alive. So a run counts as done when, and only when, the success counter moves,
whoever started it. A run that ends with no result was killed, or waits for Chronos's own retry.
The two look alike, so the connection's `retryDelay` is waited out before another is started.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from kubepace.api.connections import Connection
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_cpu
from kubepace.clients.chronos import ChronosJob
from kubepace.deadlinejob.pacing.model import Timing
from kubepace.deadlinejob.policy import workload as model
from kubepace.deadlinejob.policy.workload import RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.mesos import TOO_BIG_SECONDS

KEPT_TIMINGS = 20
# A job's own report is of the run that Chronos just counted only if their ends are this close.
REPORT_TOLERANCE = 30.0
# A longer gap between polls leaves a run that began in it untimed.
TIMED_WITHIN_POLLS = 3

Report = tuple[float, float] | None
"""The start and the end of its last run, as the job itself has reported them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One run, from when it was asked for."""

    number: int
    asked_at: float
    alive_at: float
    """When it was last known to be queued or running, or to have been asked for."""
    cpu: float
    started_at: float | None = None
    is_timed: bool = True
    """Whether its start was seen closely enough to measure from."""
    has_vanished: bool = False
    """Whether it ran and ended with no result."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChronosRunState:
    """What `status.target` keeps of a Chronos job. The names, or their aliases, are stored."""

    name: str = ""
    original_cpu: Annotated[float | None, Field(alias="written_cpu")] = None
    """The job's own `cpus`. It is None until the job is first seen."""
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
    last_launch: Annotated[float | None, Field(alias="launch_taken")] = None
    """The last `status.launchedAt` that has been made an attempt."""
    cpu: float | None = None
    resizes: int = 0
    resized_at: float = 0.0
    fitted: float | None = None
    """The size that a run had to come down to while it was queued. Later runs are no larger."""
    fitted_at: float = 0.0
    timings: tuple[Timing, ...] = ()
    cpu_by_task: Annotated[dict[str, float], Field(alias="bank")] = field(default_factory=dict)


def with_first_observation(
    state: ChronosRunState, job: ChronosJob, *, count_earlier: bool
) -> ChronosRunState:
    state = _with_counters(replace(state, original_cpu=job.cpus, cpu=job.cpus), job)
    return replace(state, success_count=0, last_success=0.0) if count_earlier else state


def with_launch(state: ChronosRunState, launched_at: float | None, now: float) -> ChronosRunState:
    """Count a start that may have been asked for as a run, until there is proof that it is not."""
    if launched_at is None or launched_at == state.last_launch:
        return state
    return replace(_with_new_attempt(state, launched_at, now), last_launch=launched_at)


def with_observation(
    state: ChronosRunState, job: ChronosJob, at: float, server: Connection, report: Report
) -> ChronosRunState:
    """Take in what a poll showed at the time `at`."""
    if at <= state.seen_at:
        return state
    if state.attempt and not state.attempt.started_at:
        # Chronos reads `cpus` when the task is launched.
        state = replace(state, attempt=replace(state.attempt, cpu=job.cpus))
    successes = _rise(job.success_count, job.last_success, state.success_count, state.last_success)
    errors = _rise(job.error_count, job.last_error, state.error_count, state.last_error)
    # With a new result, the activity was read before it and may be of the run that gave it.
    if successes:
        state = _after_success(state, job, successes, at, report)
    elif errors:
        state = replace(state, attempt=None, failures_in_a_row=state.failures_in_a_row + errors)
    elif job.is_alive:
        state = _while_alive(state, job, at, server)
    elif attempt := state.attempt:
        # A run that failed between two polls looks just like one that was discarded.
        timeout = server.timeout + 2 * server.period + (server.retry_delay if job.retries else 0.0)
        attempt = replace(attempt, has_vanished=attempt.started_at is not None)
        state = replace(state, attempt=None if at - attempt.alive_at > timeout else attempt)
    if job.cpus != state.cpu:
        was_queued = state.attempt is not None and state.attempt.asked_at < state.seen_at
        if was_queued and job.cpus < (state.cpu or 0.0):
            state = replace(state, fitted=job.cpus, fitted_at=at)
        state = replace(state, cpu=job.cpus, resizes=state.resizes + 1, resized_at=at)
    return replace(_with_counters(state, job), seen_at=at, missing_since=None)


def _rise(count: int, last: float | None, known_count: int, known_last: float) -> int:
    # Whoever stores the job anew may reset a counter, or put an old value back.
    return 0 if last is None or last <= known_last else max(1, count - known_count)


def _with_counters(state: ChronosRunState, job: ChronosJob) -> ChronosRunState:
    return replace(
        state,
        success_count=job.success_count,
        last_success=max(state.last_success, job.last_success or 0.0),
        error_count=job.error_count,
        last_error=max(state.last_error, job.last_error or 0.0),
    )


def _with_new_attempt(
    state: ChronosRunState, asked_at: float, at: float, is_timed: bool = True
) -> ChronosRunState:
    number, cpu = state.attempts + 1, state.cpu or 0.0
    attempt = Attempt(number=number, asked_at=asked_at, alive_at=at, cpu=cpu, is_timed=is_timed)
    return replace(state, attempts=number, attempt=attempt, cpu_by_task={})


def _while_alive(
    state: ChronosRunState, job: ChronosJob, at: float, server: Connection
) -> ChronosRunState:
    if state.attempt is None or state.attempt.has_vanished:
        # Chronos has started it by itself, from its schedule or as a retry.
        is_timed = at - state.seen_at <= TIMED_WITHIN_POLLS * server.period
        state = _with_new_attempt(state, state.seen_at if is_timed else at, at, is_timed)
    assert state.attempt is not None
    attempt = replace(state.attempt, alive_at=at)
    if job.activity != "queued" and attempt.started_at is None:
        attempt = replace(attempt, started_at=max(attempt.asked_at, state.seen_at), cpu=job.cpus)
    return replace(state, attempt=attempt)


def _after_success(
    state: ChronosRunState, job: ChronosJob, count: int, at: float, report: Report
) -> ChronosRunState:
    attempt, timings, seconds = state.attempt, state.timings, None
    # Chronos's clock may differ from ours, but the run ended between the last two polls.
    ended_at = min(max(job.last_success or at, state.seen_at), at)
    if attempt:
        started_at = min(attempt.started_at or attempt.asked_at, ended_at)
        attempt = replace(attempt, started_at=started_at)
        seconds = ended_at - started_at if attempt.is_timed and count == 1 else None
    is_new = report and report[1] > (state.succeeded_at or 0.0)
    if report and is_new and abs(report[1] - ended_at) < REPORT_TOLERANCE:
        seconds = report[1] - report[0]
    if seconds is not None:
        timing = Timing(attempt.cpu if attempt else job.cpus, round(max(seconds, 1.0), 1))
        timings = (*timings, timing)[-KEPT_TIMINGS:]
    state = replace(state, done=state.done + count, failures_in_a_row=0, timings=timings)
    return replace(state, attempt=None, succeeded=attempt, succeeded_at=ended_at)


def why_not_startable(found: ChronosJob) -> Reason | None:
    if found.schedule is None:
        message = f"Job {found.name} runs after its parents, and cannot be paced"
        return Reason("DependentJob", message)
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
    state: ChronosRunState,
    queue_timeout: float,
    now: float,
) -> Workload:
    """Describe the current iteration, which is one successful run."""
    status, name = job.status, state.name
    workload = Workload(
        state=RunState.RUNNING,
        ref=WorkloadRef(name=name, uid=f"run-{status.iterations_done + 1}"),
        created_at=now,
        spec_hash=state.spec_hash,
        resizes=state.resizes,
    )
    if state.fitted and now - state.fitted_at < TOO_BIG_SECONDS:
        message = f"no offer had room for more than {format_cpu(state.fitted)}"
        why = Reason(RiskReason.NODE_FULL, message)
        workload = replace(workload, bounds=model.CpuBounds(highest=state.fitted, why_highest=why))
    if state.done > status.iterations_done:
        done, ended_at = RunState.SUCCEEDED, state.succeeded_at or now
        last = state.succeeded
        runs = (replace(_run(name, last), state=done, ended_at=ended_at),) if last else ()
        return replace(workload, state=done, succeeded=1, ended_at=ended_at, runs=runs)
    if stopped_at := status.stopped_at:
        message = f"The deadline passed and spec.onMiss is Stop, so the run of {name} was killed"
        return replace(workload, state=RunState.STOPPED, ended_at=stopped_at, message=message)
    if state.failures_in_a_row > spec.max_failures:
        message = f"{state.failures_in_a_row} runs of {name} failed in a row"
        return replace(workload, state=RunState.FAILED, ended_at=now, message=message)
    if attempt := state.attempt:
        run, no_offer = _run(name, attempt), "it is queued, and Chronos has no offer that fits it"
        is_queued = found.activity == "queued" and run.state is RunState.WAITING
        # Chronos reads `cpus` at the launch, so a run that waits for an offer can still shrink.
        if is_queued and now - run.created_at >= queue_timeout:
            run = replace(run, waiting_for=no_offer, locked=run.requested <= job.spec.cpu.max)
            if now - state.resized_at >= queue_timeout:
                obstacle = model.Obstacle(RiskReason.POD_PENDING, no_offer)
                run = replace(run, locked=False, obstacle=obstacle)
        return replace(workload, runs=() if attempt.has_vanished else (run,))
    if job.spec.mode is Mode.RECOMMEND and spec.definition is None:
        # Starting a run of somebody else's job would be a change.
        return workload
    return replace(workload, state=RunState.ABSENT, stall=why_not_startable(found))


def _run(name: str, attempt: Attempt) -> Run:
    return Run(
        id=f"{name}/{attempt.number}",
        name=name,
        state=RunState.RUNNING if attempt.started_at else RunState.WAITING,
        created_at=int(attempt.asked_at),
        placed_at=attempt.started_at,
        started_at=attempt.started_at,
        requested=attempt.cpu,
        allocated=attempt.cpu,
        capped=True,
        locked=True,
    )
