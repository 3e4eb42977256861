"""The accounts of a job: the CPU time that it has used and held, and a record of each active run.

A run that ends moves from `status.runs` into `status.ledger`. If it succeeded, it tells later runs
how much work to expect. If it failed, its CPU time was spent but is no progress. The accounts also
hold the time that the job has lost by having less than its original CPU, which a miss is blamed on.
"""

from collections.abc import Iterable
from dataclasses import replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import (
    MAX_PAST_RUNS,
    MAX_RUNS,
    DeadlineJobStatus,
    Ledger,
    RunStatus,
)
from kubepace.api.units import format_duration
from kubepace.api.workhistory import UnpacedRun
from kubepace.common.samples import Rate, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Activity, PacingState
from kubepace.deadlinejob.pacing.observe import seconds_waited
from kubepace.deadlinejob.policy.original_size import original_of, original_sizes
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

PACING_CODEC = StateCodec(PacingState)
# Container times are whole seconds, so a run that seems to have taken no time took up to one.
_SHORTEST_RUN = 1.0

ActiveRuns = list[tuple[Run, RunStatus]]


def update_accounts(job: DeadlineJob, workload: Workload, now: float) -> DeadlineJobStatus:
    """Return the job's status, with all that its runs have used and held since."""
    old, ledger = job.status, job.status.ledger.model_copy()
    new = old.model_copy(update={"runs": [], "ledger": ledger})
    if ledger.estimate != job.spec.work.cpu_seconds:
        ledger.estimate, ledger.lost_work = job.spec.work.cpu_seconds, None
    records, originals = {each.id: each.model_copy() for each in old.runs}, original_sizes(old)
    for run in workload.runs:
        record = records.pop(run.id, None)
        if run.active and len(new.runs) < MAX_RUNS:
            record = record or RunStatus(id=run.id, name=run.name)
            _count(new, run, record, now)
            if workload.ended_at is None:
                record.original = run.original or record.original
                if not job.spec.mesos:
                    record.original = record.original or original_of(run, originals)
                record.resized = run.is_resized if run.view else record.resized
                new.runs.append(record)
            else:
                _count_ended(job, ledger, replace(run, ended_at=workload.ended_at), record)
        elif not run.active and (record or run.created_at > (old.ledger.seen_until or 0.0)):
            # An ended run stays in the snapshot long after it was counted and its record dropped.
            record = record or RunStatus(id=run.id, name=run.name)
            _count(new, run, record, run.ended_at or now)
            _count_ended(job, ledger, run, record)
        ledger.seen_until = max(ledger.seen_until or 0.0, run.created_at)
    for vanished in records.values():
        _count_lost(ledger, vanished, _counted(vanished))

    active = {record.id for record in new.runs}
    if slowed := sum(_seconds_slowed(each for each in old.runs if each.id not in active)):
        # Parallel runs lose their time together.
        ledger.seconds_slowed = round((ledger.seconds_slowed or 0.0) + slowed / workload.width, 1)
    new.resizes = new.resizes if workload.resizes is None else workload.resizes
    if ledger.cpu_seconds_ended or any(record.samples for record in new.runs):
        new.cpu_seconds_used = round(ledger.cpu_seconds_ended + sum(map(_counted, new.runs)), 2)
    return new


def active_runs(workload: Workload, records: Iterable[RunStatus]) -> ActiveRuns:
    """Pair each record with its run in the snapshot."""
    runs = {run.id: run for run in workload.runs}
    return [(runs[record.id], record) for record in records]


def usage_history(run: Run, record: RunStatus) -> list[Usage]:
    """Return the run's samples, beginning with its start, when its counter stood at zero."""
    start = [] if run.started_at is None else [Usage(run.started_at, 0.0)]
    return start + [Usage(at, cpu_seconds) for at, cpu_seconds in record.samples]


def newest_usage(record: RunStatus) -> Usage | None:
    return Usage(record.samples[-1][0], record.samples[-1][1]) if record.samples else None


def samples_with_reading(run: Run, record: RunStatus) -> list[list[float]]:
    """Return the record's samples, with the run's present reading if that is a new one."""
    sample, history = run.readings.usage, usage_history(run, record)
    if sample is None or not history:
        return record.samples
    last = history[-1]
    if isinstance(sample, Rate):
        sample = Usage(sample.at, last.cpu_seconds + _used_since(history, sample, run.allocated))
    at, cpu_seconds = round(sample.at, 2), round(sample.cpu_seconds, 3)
    # An older or lower reading belongs to another start of this container.
    if at <= last.at or cpu_seconds < last.cpu_seconds:
        return record.samples
    return [*record.samples, [at, cpu_seconds]][-PARAMETERS.kept_samples :]


def used_by_the_end(run: Run, record: RunStatus, ended_at: float) -> float:
    """Extrapolate the run's CPU time to its end, since its counter vanishes with the container."""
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


def byte_seconds_saved(run: Run, record: RunStatus, until: float) -> float:
    """Return the memory that a lowered request has freed, multiplied by the time that it did."""
    seconds = until - (record.held_until or run.placed_at or until)
    return max((record.byte_seconds_saved or 0.0) + run.memory_saved * seconds, 0.0)


def cpu_seconds_unfreed(run: Run, record: RunStatus, until: float) -> float:
    """Return the core-seconds that the pod has reserved beyond the sum of its containers."""
    seconds = until - (record.held_until or run.placed_at or until)
    cpu = run.allocated if record.cpu is None else record.cpu
    unfreed = max(run.pod_cpu.least - run.pod_cpu.beside - cpu, 0.0)
    return max((record.cpu_seconds_unfreed or 0.0) + unfreed * seconds, 0.0)


def last_unpaced_run(status: DeadlineJobStatus) -> UnpacedRun | None:
    """Return the newest run of this job or an earlier one that pacing did not slow."""
    records = status.history.records if status.history else ()
    runs = filter(None, (status.ledger.unpaced_run, *(each.unpaced_run for each in records)))
    return max(runs, key=lambda run: run.at, default=None)


def activity_of(record: RunStatus) -> Activity | None:
    """Return how the run has spent its time, as of the last decision."""
    return PACING_CODEC.load(record.pacing).activity


def explain_slowdown(status: DeadlineJobStatus, seconds_late: float) -> str | None:
    """Return a sentence that blames pacing, if the job would not be this late without it."""
    slowed = (status.ledger.seconds_slowed or 0.0) + max(_seconds_slowed(status.runs), default=0.0)
    least = PARAMETERS.least_slowdown_seconds
    if slowed < least or seconds_late > PARAMETERS.slowdown_allowance * slowed + least:
        return None
    return f"Holding less CPU than it asked for has cost it about {format_duration(slowed)}"


def _seconds_slowed(records: Iterable[RunStatus]) -> list[float]:
    return [each.seconds_slowed for each in map(activity_of, records) if each]


def _counted(record: RunStatus) -> float:
    return record.samples[-1][1] if record.samples else 0.0


def _count(status: DeadlineJobStatus, run: Run, record: RunStatus, until: float) -> None:
    """Add the run's held CPU, any confirmed resize and its newest sample."""
    if run.placed_at is None:
        return
    since = record.held_until or run.placed_at
    # This is negative when a run is found to have ended before it was last counted.
    held = (run.allocated if record.cpu is None else record.cpu) * (until - since)
    status.cpu_seconds_held = round(max(0.0, status.cpu_seconds_held + held), 4)
    record.cpu_seconds_held = round((record.cpu_seconds_held or 0.0) + held, 4)
    record.cpu_seconds_unfreed = round(cpu_seconds_unfreed(run, record, until), 4) or None
    record.byte_seconds_saved = round(byte_seconds_saved(run, record, until)) or None
    if run.active and record.requested_at and record.cpu not in (None, run.allocated):
        # A pod that is resized before its container starts shows the new size, then the old again.
        was_premature = record.cpu == run.requested and not record.samples
        status.resizes = max(0, status.resizes + (-1 if was_premature else 1))
    record.held_until, record.cpu = until, run.allocated
    record.samples = samples_with_reading(run, record)


def _used_since(history: list[Usage], rate: Rate, allocated: float) -> float:
    """Turn a rate into CPU time. Time that it does not cover gets the least that is plausible."""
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


def _count_ended(job: DeadlineJob, ledger: Ledger, run: Run, record: RunStatus) -> None:
    if run.started_at is None:
        return
    ended_at = max(run.ended_at or record.held_until or 0.0, run.started_at + _SHORTEST_RUN)
    used = used_by_the_end(run, record, ended_at)
    if run.state is not RunState.SUCCEEDED:
        _count_lost(ledger, record, used)
        return
    ledger.cpu_seconds_ended = round(ledger.cpu_seconds_ended + used, 3)
    if not record.samples and not run.capped:
        # Nothing was measured, so later runs are sized for the most that this one may have used.
        used = max(used, job.spec.cpu.max * (ended_at - run.started_at))
    ledger.past_runs = [*ledger.past_runs, round(max(used, 0.001), 3)][-MAX_PAST_RUNS:]
    ledger.lost_work = None
    ledger.last_run_seconds = round(ended_at - run.started_at, 1)
    activity = activity_of(record)
    ledger.last_wait_seconds = round(seconds_waited(activity, ended_at), 1) if activity else None
    ledger.start_seconds = max(0.0, run.started_at - run.created_at)


def _count_lost(ledger: Ledger, record: RunStatus, used: float) -> None:
    ledger.cpu_seconds_ended = round(ledger.cpu_seconds_ended + used, 3)
    ledger.lost_work = record.expected_work or ledger.lost_work
