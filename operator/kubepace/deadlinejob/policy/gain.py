"""`status.gain`: the CPU and memory that a job has held, beside what it would have held unpaced.

Both are a request multiplied by the time from the pod's scheduling to its container's end. For the
unpaced side that time is estimated, between each two CPU samples, in the run's `Baseline`:

- Under a lowered limit, it is the CPU time at the cores that the program can use, up to the
  original limit, plus any time that the lowered limit does not explain.
- If the run used most of a lowered request, its neighbours may have held it back. It is then the
  CPU time at the cores that the program can use, up to the original request.
- Otherwise it is the same time, or longer if the original limit would have held the run back.

The cores that the program can use are known once two spans in a row show the same use with
nothing in the way. Until then they are taken to be the whole original limit or, with none, the
original request. Where the kubelet reports CPU pressure, no more time is taken off than the run
spent waiting for a CPU. Doubt thus makes the gain smaller: a raised request is taken to add no
speed, and without CPU pressure a run that computes and waits in turn looks held back.

The unpaced side has the written memory request, even where `memory: Learn` has lowered it.
Runs that were never sampled, the CPU of sidecars, and jobs on Mesos are left out.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import (
    DeadlineJobStatus,
    Gain,
    Ledger,
    ResourceHours,
    RunStatus,
    Size,
)
from kubepace.common.samples import Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.policy import recommend
from kubepace.deadlinejob.policy.accounting import (
    active_runs,
    byte_seconds_saved,
    usage_history,
    used_by_the_end,
)
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload

HOUR = 3600
GIB = 2**30


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    """The running estimate of how much longer a run has taken than it would have unpaced."""

    delay: float = 0.0
    """The seconds that resizing has added so far. Negative if it has sped the run up."""
    limit: float | None = None
    """The lowest limit since the last sample."""
    request: float | None = None
    """The lowest request since the last sample."""
    stalled: float | None = None
    """The counter of CPU pressure at the last sample."""
    free_rate: float | None = None
    """The cores used between the last two samples, if nothing was in the way."""
    usable: float | None = None
    """The cores that the program has shown to be all that it wants."""


BASELINE_CODEC = StateCodec(Baseline)


@dataclass(frozen=True, slots=True)
class _Cost:
    """The core-seconds that a run holds, and the seconds for which it holds its memory."""

    core_seconds: float = 0.0
    seconds: float = 0.0
    byte_seconds_saved: float = 0.0


def with_gain(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Add the runs that have just ended to the ledger's gain, and the active ones to the job's."""
    if job.spec.mesos:
        return status
    ledger, before = status.ledger, {each.id: each for each in job.status.runs}
    active = {record.id for record in status.runs}
    for run in workload.runs:
        ended = None if run.id in active else before.get(run.id)
        if ended and ended.samples and run.started_at is not None:
            ended_at = run.ended_at or workload.ended_at or now
            ledger = _with_ended_run(job, ledger, workload, run, ended, ended_at)
    gain, records = ledger.gain, []
    for run, record in active_runs(workload, status.runs):
        baseline = _baseline_now(workload, run, record, before.get(run.id))
        state = BASELINE_CODEC.dump(baseline) or None
        records.append(record.model_copy(update={"baseline": state}))
        if record.samples:
            gain = _add(gain, run, *_costs(workload, run, record, baseline.delay, now), _Cost())
    is_last = job.status.iterations_done + 1 >= job.spec.work.iterations
    has_next = workload.state is RunState.SUCCEEDED and not is_last
    is_over = workload.ended_at is not None and not has_next
    gain = gain and _summarised(gain, is_estimate=is_over and ledger.delay_if_paced is not None)
    return status.model_copy(update={"runs": records, "ledger": ledger, "gain": gain})


def at_size(baseline: Baseline, size: Size) -> Baseline:
    """Note a size that the run has had since the last sample."""
    limits = [each for each in (baseline.limit, size.limit) if each]
    request = min(size.cpu, baseline.request or math.inf)
    return replace(baseline, limit=min(limits, default=None), request=request)


def advance(
    baseline: Baseline, original: Size, size: Size, before: Usage, after: Usage
) -> Baseline:
    """Return the baseline after one more sample. `size` is the one in force now."""
    seconds, work = after.at - before.at, after.cpu_seconds - before.cpu_seconds
    if seconds <= 0:
        return baseline
    rate, usable, same = work / seconds, baseline.usable, PARAMETERS.same_rate_tolerance
    lowest, allowed = baseline.limit or math.inf, original.limit or math.inf
    is_at_limit = rate >= PARAMETERS.throttled_share * lowest
    is_unhindered = _is_unhindered(baseline, rate)
    # A program that computes and waits in turn is throttled even if its average is low.
    is_throttled = lowest < allowed and (is_at_limit or not is_unhindered)
    # Busy neighbours cannot hold a run below its present request.
    request = baseline.request or math.inf
    fills_request = PARAMETERS.throttled_share * request <= rate < original.cpu
    is_crowded = request < original.cpu and fills_request and not is_unhindered
    is_free = not (is_at_limit or is_throttled or is_crowded)
    if usable and rate > usable * (1 + same):
        usable = None
    if is_free and math.isclose(rate, baseline.free_rate or 0.0, rel_tol=same):
        usable = max(usable or 0.0, rate) or None

    if is_throttled and is_at_limit and usable:
        unpaced = work / min(max(usable, rate), allowed)
    elif is_throttled:
        waited = max(seconds - work / lowest, 0.0)
        unpaced = waited + work / min(max(original.limit or original.cpu, lowest, rate), allowed)
    elif is_crowded:
        # Beside the same neighbours, the original request would have been honoured.
        unpaced = work / min(max(min(usable or math.inf, original.cpu), rate), allowed)
    elif baseline.limit == size.limit == original.limit:
        unpaced = seconds
    else:
        unpaced = max(seconds, work / allowed)
    if baseline.stalled is not None and after.stalled_seconds is not None:
        unpaced = max(unpaced, seconds - max(after.stalled_seconds - baseline.stalled, 0.0))
    return Baseline(
        delay=round(baseline.delay + seconds - unpaced, 3),
        limit=size.limit,
        request=size.cpu,
        stalled=after.stalled_seconds,
        free_rate=round(rate, 3) if is_free else None,
        usable=usable and round(usable, 3),
    )


def _is_unhindered(baseline: Baseline, rate: float) -> bool:
    """Tell whether a whole number of threads is busy, or the run is as fast as when last free."""
    free = (round(rate), baseline.free_rate or 0.0, baseline.usable or 0.0)
    return any(math.isclose(rate, each, rel_tol=PARAMETERS.unhindered_tolerance) for each in free)


def _baseline_now(
    workload: Workload, run: Run, record: RunStatus, old: RunStatus | None
) -> Baseline:
    original, size = workload.original or record.original, Size(cpu=run.allocated, limit=run.limit)
    baseline = at_size(BASELINE_CODEC.load(record.baseline or {}), size)
    samples, reading = usage_history(run, record), run.readings.usage
    if original is None or len(samples) < 2 or (old and old.samples == record.samples):
        return baseline
    # The samples on record leave out CPU pressure.
    stalled = reading.stalled_seconds if isinstance(reading, Usage) else None
    newest = replace(samples[-1], stalled_seconds=stalled)
    return advance(baseline, original, size, samples[-2], newest)


def _with_ended_run(
    job: DeadlineJob, ledger: Ledger, workload: Workload, run: Run, record: RunStatus, at: float
) -> Ledger:
    if (original := workload.original or record.original) is None:
        return ledger
    end, ledger = Usage(at, used_by_the_end(run, record, at)), ledger.model_copy()
    size = Size(cpu=run.allocated, limit=run.limit)
    baseline = at_size(BASELINE_CODEC.load(record.baseline or {}), size)
    delay = advance(baseline, original, size, usage_history(run, record)[-1], end).delay
    real, unpaced = _costs(workload, run, record, delay, at)
    paced = real
    if recommend.has_shadow_run(job, run, record):
        shadow = recommend.replay_shadow_run(job, workload, run, end)
        paced = replace(real, core_seconds=shadow.held, seconds=real.seconds + shadow.at - at)
        ledger.delay_if_paced = (ledger.delay_if_paced or 0.0) + (shadow.at - at) / workload.width
    ledger.gain = _add(ledger.gain, run, real, unpaced, paced)
    return ledger


def _costs(
    workload: Workload, run: Run, record: RunStatus, delay: float, until: float
) -> tuple[_Cost, _Cost]:
    """Return the run's real cost so far, and the cost of the same work unpaced."""
    original = workload.original or record.original
    seconds = max(0.0, until - (run.placed_at or until))
    lately = (record.cpu or 0.0) * (until - (record.held_until or until))
    unpaced = max(0.0, seconds - delay)
    saved = byte_seconds_saved(run, record, until)
    return (
        _Cost(max(0.0, (record.cpu_seconds_held or 0.0) + lately), seconds, saved),
        _Cost((original.cpu if original else 0.0) * unpaced, unpaced),
    )


def _add(gain: Gain | None, run: Run, real: _Cost, unpaced: _Cost, paced: _Cost) -> Gain:
    gain, costs = gain or Gain(), (real, unpaced, paced)
    cores = _sum(gain.core_hours, [cost.core_seconds for cost in costs])
    memory = gain.memory_gib_hours
    if run.memory:
        held = [(run.memory * cost.seconds - cost.byte_seconds_saved) / GIB for cost in costs]
        memory = _sum(memory or ResourceHours(), held)
    return Gain(core_hours=cores, memory_gib_hours=memory)


def _sum(old: ResourceHours, seconds: list[float]) -> ResourceHours:
    held, as_written, if_paced = (
        round((before or 0.0) + more / HOUR, 8)
        for before, more in zip((old.held, old.as_written, old.if_paced), seconds, strict=True)
    )
    return ResourceHours(held=held, as_written=as_written, if_paced=if_paced)


def _summarised(gain: Gain, *, is_estimate: bool) -> Gain:
    """Add the summary. `ifPaced` is summed for every job in case its mode changes, but hidden."""
    cores, memory = gain.core_hours, gain.memory_gib_hours
    if not is_estimate:
        cores = ResourceHours(held=cores.held, as_written=cores.as_written)
        memory = memory and ResourceHours(held=memory.held, as_written=memory.as_written)
    changes = []
    for name, hours in (("CPU", cores), ("memory", memory)):
        if hours and hours.as_written:
            percent = round(100 * ((hours.if_paced or hours.held) / hours.as_written - 1))
            change = f"{abs(percent)}% {'more' if percent > 0 else 'less'}" if percent else "same"
            changes.append(f"{change} {name}")
    summary = ", ".join(changes) + (" if paced" if is_estimate else "")
    return Gain(summary=summary if changes else None, core_hours=cores, memory_gib_hours=memory)
