"""Follows one run, for what its last few samples cannot tell at its end."""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.workhistory import MAX_CURVE_POINTS
from kubepace.policy.deadlinejob.ledger import usage_history
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.deadlinejob.workload import Run
from kubepace.policy.progress.points import cpu_at
from kubepace.policy.readings import Progress, Usage

# Over less time, the jitter of the samples' clocks would pass for a burst.
SHORTEST_SPAN = 5.0
# A run that is held to its size still leaves a little of it unused.
BUSY_SHARE = 0.75
# Container times are cut to whole seconds.
ROUNDING_SECONDS = 1.0
# A sample may be this old when a run ends, with nothing amiss.
LONGEST_GAP = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Measures:
    held: float = 0.0
    held_since: float = 0.0
    most_cores: float = 0.0
    most_with_spare: float = 0.0
    """The most that it used while it held clearly more."""
    curve: tuple[tuple[float, float], ...] = ()
    """Progress, and the CPU-seconds by then."""
    pending: Progress | None = None
    """A report that waits for a later sample to tell its CPU time."""


MEASURES = Notes(Measures)


def measure(run: Run, record: RunStatus, progress: Progress | None, now: float) -> None:
    """Updates the notes in `record`."""
    if run.started_at is None:
        return
    seen, usage = MEASURES.load(record.measures or {}), usage_history(run, record)
    if seen.held != run.held:
        is_first_size = not seen.held and record.requested_at is None
        seen = replace(seen, held=run.held, held_since=run.started_at if is_first_size else now)
    record.measures = MEASURES.dump(_with_progress(_with_use(seen, run, usage), progress, usage))


def _last_span(usage: list[Usage]) -> tuple[float, float] | None:
    """When it began, and the cores in use since."""
    last = usage[-1]
    first = next((each for each in reversed(usage) if last.at - each.at >= SHORTEST_SPAN), None)
    if first is None:
        return None
    return first.at, (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)


def _with_use(seen: Measures, run: Run, usage: list[Usage]) -> Measures:
    if (span := _last_span(usage)) is None:
        return seen
    since, cores = span[0], round(span[1], 3)
    # A program that is still starting says nothing of what it can use.
    is_telling = since > usage[0].at and since >= seen.held_since and run.requested == run.held
    if is_telling and cores < BUSY_SHARE * run.held:
        seen = replace(seen, most_with_spare=max(seen.most_with_spare, cores))
    return replace(seen, most_cores=max(seen.most_cores, cores))


def _with_progress(seen: Measures, progress: Progress | None, usage: list[Usage]) -> Measures:
    curve, pending = seen.curve, seen.pending
    reached = curve[-1][0] if curve else 0.0
    if progress is None or progress.fraction < reached:
        # What was taken for progress may never have been.
        return replace(seen, curve=(), pending=None)
    if pending and (cpu_seconds := cpu_at(usage, pending.at)) is not None:
        reached = min(pending.fraction, progress.fraction)
        curve, pending = (*curve, (reached, round(cpu_seconds, 3))), None
    if pending is None and _step_of(progress.fraction) > _step_of(reached):
        pending = progress
    return replace(seen, curve=curve[-MAX_CURVE_POINTS:], pending=pending)


def _step_of(fraction: float) -> int:
    return int(fraction * MAX_CURVE_POINTS)


def whole_work(run: Run, record: RunStatus, ended_at: float, cpu_max: float) -> float | None:
    """None for a run that was not measured. A counter goes with its container, so the last
    seconds are a guess, and it errs upward: too little would make the next job late."""
    if run.started_at is None or not record.samples:
        return None
    usage = usage_history(run, record)
    last, span = usage[-1], _last_span(usage)
    watched, unseen = last.at - run.started_at, max(ended_at + ROUNDING_SECONDS - last.at, 0.0)
    if unseen > max(watched, LONGEST_GAP):
        return None
    held = max(run.held, record.cpu or 0.0)
    if span is None or unseen > watched:
        # It may have done little but start so far.
        cores = max(held if run.capped else max(held, cpu_max), span[1] if span else 0.0)
        return last.cpu_seconds + cores * unseen
    since, cores = span[0], max(span[1], last.cpu_seconds / watched)
    seen = MEASURES.load(record.measures or {})
    least = last.cpu_seconds + min(cores, run.held) * unseen
    if max(record.requested_at or 0.0, seen.held_since) > since and not had_spare_cores(seen):
        # Use follows a raise that the samples do not show yet.
        cores = max(cores, held)
    # One rate overstates a span in which the size changed, and a limit bounds by how much.
    most = _held_in_all(run, record, ended_at) if run.capped else math.inf
    return max(min(last.cpu_seconds + cores * unseen, most), least)


def _held_in_all(run: Run, record: RunStatus, ended_at: float) -> float:
    if record.cpu_seconds_held is None or record.held_until is None:
        return math.inf
    uncounted = max(ended_at + ROUNDING_SECONDS - record.held_until, 0.0)
    return record.cpu_seconds_held + max(run.held, record.cpu or 0.0) * uncounted


def had_spare_cores(seen: Measures) -> bool:
    """Two spans at the program's own limit never agree exactly."""
    return seen.most_with_spare > 0.9 * seen.most_cores
