"""Adds up what the runs have held, beside what they would have held as written."""

from dataclasses import dataclass, replace
from itertools import pairwise

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.gain import Gain, Holding, Size
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.policy.deadlinejob import advice
from kubepace.policy.deadlinejob.baseline import Baseline, advance, at_size
from kubepace.policy.deadlinejob.ledger import Tracked, usage_history, used_by_the_end
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.originals import original_of, original_sizes
from kubepace.policy.deadlinejob.workload import Run, State, Workload
from kubepace.policy.readings import Usage

HOUR = 3600
GIB = 2**30

_NOTES = Notes(Baseline)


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
    is_over = workload.ended_at is not None and (is_last or workload.state is not State.SUCCEEDED)
    status.gain = gain and _shown(gain, is_over and status.ledger.delay_if_paced is not None)
    advice.follow_twins(job, status, workload, tracked, now)


def _note_samples(
    workload: Workload, run: Run, record: RunStatus, old: RunStatus | None
) -> Baseline:
    written = workload.written or record.original
    size, reading = Size(cpu=run.held, limit=run.limit), run.readings.usage
    baseline = at_size(_NOTES.load(record.baseline or {}), size)
    if written and record.samples and not (old and old.samples == record.samples):
        for last, newest in pairwise(usage_history(run, record)[-2:]):
            # The samples on record leave out CPU pressure.
            stalled = reading.stalled_seconds if isinstance(reading, Usage) else None
            baseline = advance(
                baseline, written, size, last, replace(newest, stalled_seconds=stalled)
            )
    record.baseline = _NOTES.dump(baseline) or None
    return baseline


def _settle(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run,
    record: RunStatus,
    ended_at: float,
) -> None:
    if (written := workload.written or record.original) is None:
        return
    end, ledger = Usage(ended_at, used_by_the_end(run, record, ended_at)), status.ledger
    size = Size(cpu=run.held, limit=run.limit)
    baseline = at_size(_NOTES.load(record.baseline or {}), size)
    delay = advance(baseline, written, size, usage_history(run, record)[-1], end).delay
    real, as_written = _stays(workload, run, record, delay, ended_at)
    paced = real
    if advice.is_only_advised(job, run, record):
        twin = advice.if_paced(job, workload, run, end)
        paced = _Stay(twin.held, real.seconds + twin.at - ended_at)
        width = max(1, min(workload.parallelism, workload.completions))
        ledger.delay_if_paced = (ledger.delay_if_paced or 0.0) + (twin.at - ended_at) / width
    ledger.gain = _add(ledger.gain, run, real, as_written, paced)


def _stays(
    workload: Workload, run: Run, record: RunStatus, delay: float, until: float
) -> tuple[_Stay, _Stay]:
    """As it really went, and as written."""
    written = workload.written or record.original
    seconds = max(0.0, until - (run.placed_at or until))
    lately = (record.cpu or 0.0) * (until - (record.held_until or until))
    unpaced = max(0.0, seconds - delay)
    return (
        _Stay(max(0.0, (record.cpu_seconds_held or 0.0) + lately), seconds),
        _Stay((written.cpu if written else 0.0) * unpaced, unpaced),
    )


def _add(gain: Gain | None, run: Run, *stays: _Stay | None) -> Gain:
    gain = gain or Gain()
    cores = _sum(gain.core_hours, [stay.cpu if stay else 0.0 for stay in stays])
    memory = gain.memory_gib_hours
    if run.memory:
        gibs = run.memory / GIB
        memory = _sum(memory or Holding(), [gibs * stay.seconds if stay else 0.0 for stay in stays])
    return Gain(core_hours=cores, memory_gib_hours=memory)


def _sum(old: Holding, seconds: list[float]) -> Holding:
    held, as_written, if_paced = (
        round((before or 0.0) + more / HOUR, 8)
        for before, more in zip((old.held, old.as_written, old.if_paced), seconds, strict=True)
    )
    return Holding(held=held, as_written=as_written, if_paced=if_paced)


def _shown(gain: Gain, is_advice: bool) -> Gain:
    """`ifPaced` is added up for every job, in case its mode changes between runs."""
    cores, memory = gain.core_hours, gain.memory_gib_hours
    if not is_advice:
        cores = Holding(held=cores.held, as_written=cores.as_written)
        memory = memory and Holding(held=memory.held, as_written=memory.as_written)
    changes = [
        f"{'~' * is_advice}{round(100 * ((each.if_paced or each.held) / each.as_written - 1)):+}%"
        f" {name}"
        for name, each in (("CPU", cores), ("memory", memory))
        if each and each.as_written
    ]
    return Gain(summary=", ".join(changes) or None, core_hours=cores, memory_gib_hours=memory)
