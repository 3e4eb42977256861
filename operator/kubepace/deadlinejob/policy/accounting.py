"""MERGED: Adds up CPU time across runs, and keeps a record of each run that has not ended.

The time that a job has lost to holding less CPU than was written, and the blame for a miss.
"""

from dataclasses import replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import MAX_PAST_RUNS, MAX_RUNS, DeadlineJobStatus, RunStatus
from kubepace.api.units import format_duration
from kubepace.common.samples import Rate, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Activity, PacingState
from kubepace.deadlinejob.pacing.observe import seconds_waited
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

PACING_CODEC = StateCodec(PacingState)
# Samples are too coarse to tell a smaller loss from none.
LEAST_NOTICED = 5.0
# The last seconds of a run are never sampled, and lost time is measured from below.
ALLOWANCE = 1.1


def activity_of(record: RunStatus) -> Activity | None:
    """How the run has spent its time, as of the last decision."""
    return PACING_CODEC.load(record.pacing).activity


def seconds_slowed(status: DeadlineJobStatus) -> float:
    """The time lost by the runs that have ended, and by the worst off of the others."""
    activities = filter(None, map(activity_of, status.runs))
    running = max((each.seconds_slowed for each in activities), default=0.0)
    return (status.ledger.seconds_slowed or 0.0) + running


def explain_slowdown(status: DeadlineJobStatus, seconds_late: float) -> str | None:
    """A sentence that owns up, if the job would not be that late as written."""
    slowed = seconds_slowed(status)
    if slowed < LEAST_NOTICED or seconds_late > ALLOWANCE * slowed + LEAST_NOTICED:
        return None
    return f"Holding less CPU than it asked for has cost it about {format_duration(slowed)}"


KEPT_SAMPLES = 5
# Container times are whole seconds, so a run that seems to have taken no time took up to one.
SHORTEST_RUN = 1.0

Tracked = list[tuple[Run, RunStatus]]


def update_ledger(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, now: float
) -> Tracked:
    """Brings `status` up to date, and returns each active run with its own copy of its record."""
    ledger = status.ledger = status.ledger.model_copy()
    if ledger.estimate != spec.work.cpu_seconds:
        ledger.estimate, ledger.lost_work = spec.work.cpu_seconds, None
    records = {record.id: record.model_copy() for record in status.runs}
    seen_until = ledger.seen_until or 0.0
    tracked: Tracked = []
    for run in workload.runs:
        record = records.pop(run.id, None)
        if run.active and len(tracked) < MAX_RUNS:
            record = record or RunStatus(id=run.id, name=run.name)
            _count(status, run, record, now)
            if workload.ended_at is None:
                tracked.append((run, record))
            else:
                _settle(spec, status, replace(run, ended_at=workload.ended_at), record)
        elif not run.active and (record or run.created_at > seen_until):
            # An ended run stays in view for long after it was settled and its record dropped.
            record = record or RunStatus(id=run.id, name=run.name)
            _count(status, run, record, run.ended_at or now)
            _settle(spec, status, run, record)
        ledger.seen_until = max(ledger.seen_until or 0.0, run.created_at)
    for vanished in records.values():
        _settle_lost(status, vanished, used=_counted(vanished))

    _note_slowdown(status, workload, {record.id for _, record in tracked})
    status.resizes = status.resizes if workload.resizes is None else workload.resizes
    status.runs = [record for _, record in tracked]
    if ledger.cpu_seconds_ended or any(record.samples for record in status.runs):
        running = sum(_counted(record) for record in status.runs)
        status.cpu_seconds_used = round(ledger.cpu_seconds_ended + running, 2)
    return tracked


def _note_slowdown(status: DeadlineJobStatus, workload: Workload, active: set[str]) -> None:
    """Adds the time lost by the runs that have just ended. Parallel runs lose it together."""
    ended = (activity_of(record) for record in status.runs if record.id not in active)
    if slowed := sum(each.seconds_slowed for each in ended if each):
        width = max(1, min(workload.parallelism, workload.completions))
        status.ledger.seconds_slowed = round(
            (status.ledger.seconds_slowed or 0.0) + slowed / width, 1
        )


def usage_history(run: Run, record: RunStatus) -> list[Usage]:
    """From the start of the container, where its counter stood at zero."""
    start = [] if run.started_at is None else [Usage(run.started_at, 0.0)]
    return start + [Usage(at, cpu_seconds) for at, cpu_seconds in record.samples]


def newest_usage(record: RunStatus) -> Usage | None:
    return Usage(*record.samples[-1]) if record.samples else None


def _counted(record: RunStatus) -> float:
    return record.samples[-1][1] if record.samples else 0.0


def _count(status: DeadlineJobStatus, run: Run, record: RunStatus, until: float) -> None:
    if run.placed_at is None:
        return
    since = record.held_until or run.placed_at
    # This is negative when a run is found to have ended before it was last counted.
    allocated = (run.allocated if record.cpu is None else record.cpu) * (until - since)
    status.cpu_seconds_held = round(max(0.0, status.cpu_seconds_held + allocated), 4)
    record.cpu_seconds_held = round((record.cpu_seconds_held or 0.0) + allocated, 4)
    record.held_until = until
    if run.active and record.requested_at and record.cpu not in (None, run.allocated):
        # A pod that is resized before its container starts shows the new size, then the old again.
        was_premature = record.cpu == run.requested and not record.samples
        status.resizes = max(0, status.resizes + (-1 if was_premature else 1))
    record.cpu = run.allocated
    add_sample(run, record)


def add_sample(run: Run, record: RunStatus) -> None:
    sample, history = run.readings.usage, usage_history(run, record)
    if sample is None or not history:
        return
    last = history[-1]
    if isinstance(sample, Rate):
        sample = Usage(sample.at, last.cpu_seconds + _used_since(history, sample, run.allocated))
    at, cpu_seconds = round(sample.at, 2), round(sample.cpu_seconds, 3)
    # An older or lower reading belongs to another start of this container.
    if at > last.at and cpu_seconds >= last.cpu_seconds:
        record.samples = [*record.samples, [at, cpu_seconds]][-KEPT_SAMPLES:]


def _used_since(history: list[Usage], rate: Rate, allocated: float) -> float:
    """Time that no rate covers is credited with the least that is plausible."""
    elapsed = rate.at - history[-1].at
    covered = min(elapsed, rate.window)
    before = _last_rate(history)
    least = min(rate.cores, allocated, allocated if before is None else before)
    return rate.cores * covered + least * (elapsed - covered)


def _last_rate(history: list[Usage]) -> float | None:
    if len(history) < 2:
        return None
    before, last = history[-2:]
    return (last.cpu_seconds - before.cpu_seconds) / (last.at - before.at)


def _settle(spec: DeadlineJobSpec, status: DeadlineJobStatus, run: Run, record: RunStatus) -> None:
    if run.started_at is None:
        return
    ended_at = max(run.ended_at or record.held_until or 0.0, run.started_at + SHORTEST_RUN)
    used = used_by_the_end(run, record, ended_at)
    if run.state is not RunState.SUCCEEDED:
        _settle_lost(status, record, used=used)
        return
    ledger = status.ledger
    ledger.cpu_seconds_ended = round(ledger.cpu_seconds_ended + used, 3)
    if not record.samples and not run.capped:
        # Nothing was measured, so later runs are sized for the most that this one may have used.
        used = max(used, spec.cpu.max * (ended_at - run.started_at))
    ledger.past_runs = [*ledger.past_runs, round(max(used, 0.001), 3)][-MAX_PAST_RUNS:]
    ledger.lost_work = None
    ledger.last_run_seconds = round(ended_at - run.started_at, 1)
    activity = activity_of(record)
    ledger.last_wait_seconds = round(seconds_waited(activity, ended_at), 1) if activity else None
    ledger.start_seconds = max(0.0, run.started_at - run.created_at)


def _settle_lost(status: DeadlineJobStatus, record: RunStatus, *, used: float) -> None:
    """Its CPU time was spent, but is no progress: the next run starts from nothing."""
    status.ledger.cpu_seconds_ended = round(status.ledger.cpu_seconds_ended + used, 3)
    status.ledger.lost_work = record.expected_work or status.ledger.lost_work


def used_by_the_end(run: Run, record: RunStatus, ended_at: float) -> float:
    """A counter goes with its container, so the last seconds are extrapolated."""
    history = usage_history(run, record)
    last, rate = history[-1], _last_rate(history)
    if rate is None:
        return run.allocated * (ended_at - last.at)
    resized_at = record.requested_at or 0.0
    # Under a limit, use follows a resize that the last rate does not show yet.
    after = run.allocated if run.capped and resized_at > history[-2].at else rate
    end = max(ended_at, last.at)
    turn = min(max(resized_at, last.at), end)
    return last.cpu_seconds + rate * (turn - last.at) + after * (end - turn)
