"""`status.gain`: the CPU and memory that a job's pods have reserved, beside the same unpaced.

Both are the whole pod's request, as the scheduler counts it, multiplied by the time from the pod's
scheduling to its container's end. So a pod at the gate holds nothing. The unpaced side has the
written requests, and the time that `baseline.py` gives.

A run that failed or was never sampled saves nothing, and neither does a job that failed or was
stopped. What they held beyond the unpaced side still counts as a loss. Jobs on Mesos have no gain.
"""

from dataclasses import dataclass, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase, RunStatus, Size
from kubepace.api.gain import Gain, ResourceHours
from kubepace.api.resource import Mode
from kubepace.api.workhistory import UnpacedRun
from kubepace.common.samples import Usage
from kubepace.deadlinejob.policy import baseline, recommend
from kubepace.deadlinejob.policy.accounting import (
    active_runs,
    byte_seconds_saved,
    cpu_seconds_unfreed,
    last_unpaced_run,
    usage_history,
)
from kubepace.deadlinejob.policy.baseline import BASELINE_CODEC, Baseline, UnpacedTime
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

HOUR = 3600
GIB = 2**30


@dataclass(frozen=True, slots=True)
class _Cost:
    """The core-seconds and the byte-seconds that a run's pod reserves."""

    cpu: float = 0.0
    memory: float = 0.0


def with_gain(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Add the runs that have just ended to the ledger's gain, and the active ones to the job's."""
    if job.spec.mesos:
        return status
    before, active = {each.id: each for each in job.status.runs}, {each.id for each in status.runs}
    status = status.model_copy(update={"ledger": status.ledger.model_copy()})
    for run in workload.runs:
        # A short run may start and end between two reconciles.
        is_new = not run.active and run.created_at > (job.status.ledger.seen_until or 0.0)
        if run.id not in active and (run.id in before or is_new) and run.placed_at is not None:
            record = before.get(run.id) or RunStatus(id=run.id, name=run.name)
            _add_ended_run(job, status, workload, run, record, now)
    gain, records = status.ledger.gain, []
    for run, record in active_runs(workload, status.runs):
        original = _original(workload, run, record)
        earlier, notes = _earlier(status, original), _notes(run, record, now)
        samples, old = usage_history(run, record), before.get(run.id)
        if len(samples) > 1 and not (old and old.samples == record.samples):
            # The samples on record leave out CPU pressure.
            reading = run.readings.usage
            stalled = reading.stalled_seconds if isinstance(reading, Usage) else None
            newest = Usage(samples[-1].at, samples[-1].cpu_seconds, stalled)
            notes = baseline.advance(notes, original, samples[-2], newest, earlier)
        records.append(record.model_copy(update={"baseline": BASELINE_CODEC.dump(notes)}))
        if len(samples) > 1:
            seconds, work = samples[-1].at - samples[0].at, samples[-1].cpu_seconds
            time = baseline.unpaced_time(notes, seconds, work, earlier, now)
            real, unpaced = _costs(run, record, original, seconds - time.seconds, now)
            gain = _add(gain, run, real, unpaced, real, is_estimated=time.is_estimated)
    if workload.state is RunState.LOST and not workload.runs:
        # Its pods went with it, so the last figures are all that is known of them.
        status.ledger.gain = gain = job.status.gain
    status.runs, status.gain = records, gain and _summarised(gain)
    return status


def final_gain(status: DeadlineJobStatus) -> Gain | None:
    """Return the gain of a job that has just finished, with any forecast for pacing."""
    if (gain := status.ledger.gain) is None:
        return None
    is_forecast = status.ledger.delay_if_paced is not None or status.recommended_cpu is not None
    return _summarised(gain, is_forecast=is_forecast, has_failed=status.phase is Phase.FAILED)


def _original(workload: Workload, run: Run, record: RunStatus) -> Size:
    size = workload.original or record.original or run.original
    return size or Size(cpu=run.requested, limit=run.limit)


def _earlier(status: DeadlineJobStatus, original: Size) -> UnpacedRun | None:
    """Return the last run that was not slowed, unless it was written with another size."""
    run = last_unpaced_run(status)
    return run if run and (run.cpu, run.limit) == (original.cpu, original.limit) else None


def _notes(run: Run, record: RunStatus, now: float) -> Baseline:
    # A limit that follows the request takes effect only when the kubelet grants that.
    is_pending = run.limit_follows and run.allocated != run.requested
    size = Size(cpu=run.allocated, limit=run.allocated if is_pending else run.limit)
    notes = BASELINE_CODEC.load(record.baseline or {})
    return baseline.at_size(replace(notes, placed_at=notes.placed_at or run.placed_at), size, now)


def _add_ended_run(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run,
    record: RunStatus,
    now: float,
) -> None:
    ledger, original = status.ledger, _original(workload, run, record)
    at, samples = run.ended_at or workload.ended_at or now, usage_history(run, record)
    # The news that a Job is complete can overtake that of its last pods.
    has_succeeded = (workload.state if run.active else run.state) is RunState.SUCCEEDED
    earlier, notes = _earlier(status, original), _notes(run, record, at)
    run = replace(run, placed_at=notes.placed_at)
    is_sampled, delay, end = len(samples) > 1, 0.0, None
    time = UnpacedTime(0.0, run.started_at is not None and run.allocated != original.cpu)
    if is_sampled:
        end = baseline.sample_at_end(notes, samples[-2], samples[-1], at)
        notes = baseline.advance(notes, original, samples[-1], end, earlier)
        seconds = end.at - samples[0].at
        time = baseline.unpaced_time(notes, seconds, end.cpu_seconds, earlier, at)
        delay = seconds - time.seconds
        if has_succeeded:
            newest = baseline.newest_unpaced_run(notes, original, seconds, end, earlier)
            ledger.unpaced_run = newest
    real, unpaced = _costs(run, record, original, delay, at)
    if not (has_succeeded and is_sampled):
        unpaced = _Cost(min(real.cpu, unpaced.cpu), min(real.memory, unpaced.memory))
    paced, later = real, 0.0
    if end and has_succeeded and recommend.has_shadow_run(job, run, record):
        shadow = recommend.replay_shadow_run(job, workload, run, end)
        later = shadow.at - end.at
        paced = _Cost(shadow.held, real.memory + (run.memory or 0.0) * later)
    if job.spec.mode is Mode.RECOMMEND:
        ledger.delay_if_paced = (ledger.delay_if_paced or 0.0) + later / workload.width
    ledger.gain = _add(ledger.gain, run, real, unpaced, paced, is_estimated=time.is_estimated)


def _costs(
    run: Run, record: RunStatus, original: Size, delay: float, until: float
) -> tuple[_Cost, _Cost]:
    """Return the run's real cost so far, and the cost of the same work unpaced."""
    seconds, memory = max(0.0, until - (run.placed_at or until)), run.memory or 0.0
    lately = until - (record.held_until or run.placed_at or until)
    cpu = run.allocated if record.cpu is None else record.cpu
    own = max(0.0, (record.cpu_seconds_held or 0.0) + cpu * lately)
    others = run.pod_cpu.beside * seconds + cpu_seconds_unfreed(run, record, until)
    unpaced = max(0.0, seconds - delay)
    return (
        _Cost(own + others, memory * seconds - byte_seconds_saved(run, record, until)),
        _Cost(run.pod_cpu.total(original.cpu) * unpaced, memory * unpaced),
    )


def _add(
    gain: Gain | None, run: Run, real: _Cost, unpaced: _Cost, paced: _Cost, *, is_estimated: bool
) -> Gain:
    gain, costs = gain or Gain(), (real, unpaced, paced)
    cores, memory = _sum(gain.core_hours, [cost.cpu for cost in costs]), gain.memory_gib_hours
    if run.memory:
        memory = _sum(memory or ResourceHours(), [cost.memory / GIB for cost in costs])
    is_estimated = bool(gain.is_estimated) or is_estimated
    return Gain(core_hours=cores, memory_gib_hours=memory, is_estimated=is_estimated or None)


def _sum(old: ResourceHours, seconds: list[float]) -> ResourceHours:
    held, as_written, if_paced = (
        round((before or 0.0) + more / HOUR, 8)
        for before, more in zip((old.held, old.as_written, old.if_paced), seconds, strict=True)
    )
    return ResourceHours(held=held, as_written=as_written, if_paced=if_paced)


def _summarised(gain: Gain, *, is_forecast: bool = False, has_failed: bool = False) -> Gain:
    """Add the summary. `ifPaced` is summed for every job in case its mode changes, but hidden."""

    def shown(hours: ResourceHours) -> ResourceHours:
        as_written = hours.as_written
        paced = hours.held if hours.if_paced is None else hours.if_paced
        if has_failed:
            as_written, paced = min(as_written, hours.held), hours.held
        if_paced = paced if is_forecast else None
        return ResourceHours(held=hours.held, as_written=as_written, if_paced=if_paced)

    cores, memory = shown(gain.core_hours), gain.memory_gib_hours and shown(gain.memory_gib_hours)
    changes = list(filter(None, (_change(cores, "CPU"), _change(memory, "memory"))))
    if has_failed:
        losses = [each for each in changes if "more" in each]
        changes = ["no saving, since it did not succeed", *losses]
    summary = ", ".join(changes) + (" if paced" if is_forecast and not has_failed else "")
    return Gain(
        summary=summary + (" (estimated)" if gain.is_estimated else "") if changes else None,
        core_hours=cores,
        memory_gib_hours=memory,
        is_estimated=gain.is_estimated,
    )


def _change(hours: ResourceHours | None, name: str) -> str | None:
    if hours is None:
        return None
    paced = hours.held if hours.if_paced is None else hours.if_paced
    if not hours.as_written:
        return f"more {name}" if paced else None
    percent = round(100 * (paced / hours.as_written - 1))
    change = f"{abs(percent)}% {'more' if percent > 0 else 'less'}" if percent else "same"
    return f"{change} {name}"
