"""Adds up what the runs have held, beside what they would have held as written."""

from dataclasses import dataclass, replace
from itertools import pairwise

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Gain, ResourceHours, RunStatus, Size
from kubepace.common.samples import Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.policy import recommend
from kubepace.deadlinejob.policy.accounting import Tracked, usage_history, used_by_the_end
from kubepace.deadlinejob.policy.baseline import Baseline, advance, at_size
from kubepace.deadlinejob.policy.original_size import original_of, original_sizes
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

HOUR = 3600
GIB = 2**30

BASELINE_CODEC = StateCodec(Baseline)


@dataclass(frozen=True, slots=True)
class _Stay:
    """One way for a run to go: the core-seconds that it holds, and for how long."""

    cpu: float
    seconds: float


def update_gain(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, tracked: Tracked, now: float
) -> None:
    """Follows the ledger's update of `status`. A run that was never measured is left out."""
    if job.spec.mesos:
        return
    known, before = original_sizes(job.status), {each.id: each for each in job.status.runs}
    olds = [before.pop(run.id, None) for run, _ in tracked]
    for run in workload.runs:
        if (ended := before.get(run.id)) and ended.samples and run.started_at is not None:
            _settle(job, status, workload, run, ended, run.ended_at or workload.ended_at or now)
    gain = status.ledger.gain
    for (run, record), old in zip(tracked, olds, strict=True):
        record.original = record.original or original_of(run, known)
        delay = _note_samples(workload, run, record, old).delay
        if record.samples:
            gain = _add(gain, run, *_stays(workload, run, record, delay, now), None)
    is_last = status.iterations_done + 1 >= job.spec.work.iterations
    is_over = workload.ended_at is not None and (
        is_last or workload.state is not RunState.SUCCEEDED
    )
    status.gain = gain and _shown(gain, is_over and status.ledger.delay_if_paced is not None)
    recommend.follow_twins(job, status, workload, tracked, now)


def _note_samples(
    workload: Workload, run: Run, record: RunStatus, old: RunStatus | None
) -> Baseline:
    original = workload.original or record.original
    size, reading = Size(cpu=run.allocated, limit=run.limit), run.readings.usage
    baseline = at_size(BASELINE_CODEC.load(record.baseline or {}), size)
    if original and record.samples and not (old and old.samples == record.samples):
        for last, newest in pairwise(usage_history(run, record)[-2:]):
            # The samples on record leave out CPU pressure.
            stalled = reading.stalled_seconds if isinstance(reading, Usage) else None
            baseline = advance(
                baseline, original, size, last, replace(newest, stalled_seconds=stalled)
            )
    record.baseline = BASELINE_CODEC.dump(baseline) or None
    return baseline


def _settle(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run,
    record: RunStatus,
    ended_at: float,
) -> None:
    if (original := workload.original or record.original) is None:
        return
    end, ledger = Usage(ended_at, used_by_the_end(run, record, ended_at)), status.ledger
    size = Size(cpu=run.allocated, limit=run.limit)
    baseline = at_size(BASELINE_CODEC.load(record.baseline or {}), size)
    delay = advance(baseline, original, size, usage_history(run, record)[-1], end).delay
    real, as_written = _stays(workload, run, record, delay, ended_at)
    paced = real
    if recommend.is_only_advised(job, run, record):
        twin = recommend.if_paced(job, workload, run, end)
        paced = _Stay(twin.held, real.seconds + twin.at - ended_at)
        width = max(1, min(workload.parallelism, workload.completions))
        ledger.delay_if_paced = (ledger.delay_if_paced or 0.0) + (twin.at - ended_at) / width
    ledger.gain = _add(ledger.gain, run, real, as_written, paced)


def _stays(
    workload: Workload, run: Run, record: RunStatus, delay: float, until: float
) -> tuple[_Stay, _Stay]:
    """As it really went, and as written."""
    original = workload.original or record.original
    seconds = max(0.0, until - (run.placed_at or until))
    lately = (record.cpu or 0.0) * (until - (record.held_until or until))
    unpaced = max(0.0, seconds - delay)
    return (
        _Stay(max(0.0, (record.cpu_seconds_held or 0.0) + lately), seconds),
        _Stay((original.cpu if original else 0.0) * unpaced, unpaced),
    )


def _add(gain: Gain | None, run: Run, *stays: _Stay | None) -> Gain:
    gain = gain or Gain()
    cores = _sum(gain.core_hours, [stay.cpu if stay else 0.0 for stay in stays])
    memory = gain.memory_gib_hours
    if run.memory:
        gibs = run.memory / GIB
        memory = _sum(
            memory or ResourceHours(), [gibs * stay.seconds if stay else 0.0 for stay in stays]
        )
    return Gain(core_hours=cores, memory_gib_hours=memory)


def _sum(old: ResourceHours, seconds: list[float]) -> ResourceHours:
    held, as_written, if_paced = (
        round((before or 0.0) + more / HOUR, 8)
        for before, more in zip((old.held, old.as_written, old.if_paced), seconds, strict=True)
    )
    return ResourceHours(held=held, as_written=as_written, if_paced=if_paced)


def _shown(gain: Gain, is_advice: bool) -> Gain:
    """`ifPaced` is added up for every job, in case its mode changes between runs."""
    cores, memory = gain.core_hours, gain.memory_gib_hours
    if not is_advice:
        cores = ResourceHours(held=cores.held, as_written=cores.as_written)
        memory = memory and ResourceHours(held=memory.held, as_written=memory.as_written)
    changes = [
        f"{'~' * is_advice}{round(100 * ((each.if_paced or each.held) / each.as_written - 1)):+}%"
        f" {name}"
        for name, each in (("CPU", cores), ("memory", memory))
        if each and each.as_written
    ]
    return Gain(summary=", ".join(changes) or None, core_hours=cores, memory_gib_hours=memory)
