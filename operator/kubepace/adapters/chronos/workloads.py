"""Reads a Chronos job, and the tally of its runs, as the workload of one iteration."""

import re
from dataclasses import replace

from kubepace.adapters.chronos.client import ChronosJob
from kubepace.adapters.chronos.tally import Attempt, Tally
from kubepace.adapters.frameworks.access import TOO_BIG_SECONDS
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.mesos import ChronosSpec
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Finding, Mode
from kubepace.api.units import format_cpu
from kubepace.policy.deadlinejob.workload import Bounds, Cause, Obstacle, Run, State, Workload


def why_not_startable(found: ChronosJob) -> Finding | None:
    if found.schedule is None:
        return Finding(
            "DependentJob", f"Job {found.name} runs after its parents, and cannot be paced"
        )
    # A start by hand would make such a schedule endless.
    if re.match(r"R0+/", found.schedule):
        message = f"The schedule of job {found.name} has no runs left; give it one that begins R/"
        return Finding("ScheduleExhausted", message)
    if found.disabled:
        return Finding("JobDisabled", f"Job {found.name} is disabled in Chronos")
    return None


def workload_of(
    job: DeadlineJob,
    spec: ChronosSpec,
    found: ChronosJob,
    tally: Tally,
    patience: float,
    now: float,
) -> Workload:
    status = job.status
    ref = WorkloadRef(name=tally.name, uid=f"run-{status.iterations_done + 1}")
    workload = Workload(
        state=State.RUNNING,
        ref=ref,
        created_at=now,
        spec_hash=tally.spec_hash,
        resizes=tally.resizes,
    )
    if tally.fitted and now - tally.fitted_at < TOO_BIG_SECONDS:
        why = Finding(
            Cause.NODE_FULL, f"no offer had room for more than {format_cpu(tally.fitted)}"
        )
        workload = replace(workload, bounds=Bounds(highest=tally.fitted, why_highest=why))
    if tally.done > status.iterations_done:
        ended_at, attempt = tally.succeeded_at or now, tally.succeeded
        runs = (
            (replace(_run(tally, attempt), state=State.SUCCEEDED, ended_at=ended_at),)
            if attempt
            else ()
        )
        return replace(workload, state=State.SUCCEEDED, succeeded=1, ended_at=ended_at, runs=runs)
    if status.stopped_at:
        message = f"The deadline passed and onMiss is Stop, so the run of {tally.name} was killed"
        return replace(workload, state=State.STOPPED, ended_at=status.stopped_at, message=message)
    if tally.failures_in_a_row > spec.max_failures:
        message = f"{tally.failures_in_a_row} runs of {tally.name} failed in a row"
        return replace(workload, state=State.FAILED, ended_at=now, message=message)
    if attempt := tally.attempt:
        run = _run(tally, attempt)
        if found.activity == "queued" and run.state is State.WAITING:
            run = _queued(run, job.spec.cpu.max, now - tally.resized_at, patience, now)
        return replace(workload, runs=() if attempt.has_vanished else (run,))
    if job.spec.mode is Mode.RECOMMEND and spec.definition is None:
        # Starting a run of somebody else's job would be a change.
        return workload
    return replace(workload, state=State.ABSENT, stall=why_not_startable(found))


def _queued(run: Run, most: float, since_resize: float, patience: float, now: float) -> Run:
    """Chronos reads `cpus` at the launch, so a run that waits for an offer can still shrink."""
    if now - run.created_at < patience:
        return run
    no_offer = "it is queued, and Chronos has no offer that fits it"
    if since_resize < patience:
        return replace(run, waiting_for=no_offer, locked=run.requested <= most)
    return replace(
        run, waiting_for=no_offer, locked=False, obstacle=Obstacle(Cause.POD_PENDING, no_offer)
    )


def _run(tally: Tally, attempt: Attempt) -> Run:
    return Run(
        id=f"{tally.name}/{attempt.number}",
        name=tally.name,
        state=State.RUNNING if attempt.started_at else State.WAITING,
        created_at=int(attempt.asked_at),
        placed_at=attempt.started_at,
        started_at=attempt.started_at,
        requested=attempt.cpu,
        held=attempt.cpu,
        capped=True,
        locked=True,
    )
