"""A program's profile from earlier jobs: its start-up, its speed, its waits and its progress curve.

The amount of its work is the subject of `history_estimate`. A run that had little to do says
nothing of how many cores the program can use or how its progress goes, so it is left out of those.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low

from kubepace.deadlinejob.pacing.model import History, Pairs, PastRun, ProgressSample, UsageMeter
from kubepace.deadlinejob.pacing.parameters import PARAMETERS

_RECENT = slice(-PARAMETERS.recent_runs, None)
# This keeps the cost of a report finite where earlier runs had used nothing by then.
_LEAST_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class Waits:
    """The time for which one run is expected not to be runnable."""

    seconds: float
    positions: Pairs = ()
    """Pairs of the share of the work done and the share of `seconds` that falls there."""

    def left(self, share_done: float, waited: float) -> float:
        """Return the waiting to come. A long wait at the start does not cancel one at the end."""
        begun = share_done + PARAMETERS.wait_tolerance
        ahead = sum(part for at, part in self.positions if at > begun)
        return max(self.seconds - waited, self.seconds * ahead)


def expected_waits(history: History, work: float) -> Waits | None:
    """Return the longest recent waits, scaled to that much work, if any were measured."""
    if not (timed := _timed(history.runs)):
        return None

    def scaled(run: PastRun) -> float:
        # A load phase grows with the input, but a wait for a lock does not shrink with it.
        return (run.wait_seconds or 0.0) * min(max(work / run.cpu_seconds, 1.0), 2.0)

    # Short waits hide in a run that bursts above its request, so the fastest run counts too.
    longest = max([*timed[_RECENT], max(timed, key=_speed)], key=scaled)
    return Waits(scaled(longest), longest.waits)


def usual_start(history: History) -> float | None:
    """Return the median start-up time. Of two it is the lower: a first run pulls the image."""
    starts = [run.start_seconds for run in history.runs if run.start_seconds is not None]
    return median_low(starts[_RECENT]) if starts else None


def best_speed(runs: Sequence[PastRun]) -> float | None:
    """Return the most cores that any of the runs used on average while it was runnable.

    A paced run may have been held back, so the fastest one is nearest to the truth. Once only
    slowed runs are on record, this is low, and the next run goes fast enough to measure it anew.
    """
    return max(map(_speed, _timed(runs)), default=None) if runs else None


def usable_cores(history: History, meter: UsageMeter | None) -> float | None:
    """Return what the program used beside idle cores, unless a recent or later run used more."""
    if not history.runs:
        return None
    seen = [(run.most_cores, run.had_spare_cores) for run in _full_runs(history) if run.most_cores]
    most = max([(meter and meter.use) or 0.0, *(cores for cores, _ in seen[_RECENT])])
    for cores, had_spare_cores in reversed(seen):
        if had_spare_cores and most <= cores * PARAMETERS.ceiling_tolerance:
            return max(cores, most)
        most = max(most, cores)
    return None


def top_speed(history: History, meter: UsageMeter | None) -> float | None:
    """Return the most that the program can use while runnable, if it has shown such a limit."""
    if (usable := usable_cores(history, meter)) is None:
        return None
    # A run that works and waits in turn is faster between its waits than any sample shows.
    return max(usable, best_speed(history.runs[_RECENT]) or 0.0)


def linearise_progress(sample: ProgressSample, history: History) -> ProgressSample:
    """Turn reported progress into a share of the work, by the median of the recent curves."""
    curves = [run.curve for run in _full_runs(history) if run.curve][_RECENT]
    # Without a CPU sample, the report's CPU time itself assumes linear progress.
    if not curves or sample.first_report:
        return sample

    def share(fraction: float) -> float:
        return median(_share_at(curve, fraction) for curve in curves)

    fraction, trailing = sample.fraction, sample.trailing_fraction
    reached = max(share(fraction), _LEAST_SHARE)
    stride = max(sample.stride, PARAMETERS.finest_report)
    # After the report of 100%, the next news is the end.
    upcoming = share(min(fraction + stride, 1)) if fraction < 1 else 1
    stride, trailing = max(upcoming - reached, 0.0), share(trailing) if trailing else 0.0
    return replace(sample, fraction=reached, stride=stride, trailing_fraction=trailing)


def _share_at(curve: Pairs, fraction: float) -> float:
    index = bisect_left(curve, (fraction,))
    low, low_share = curve[index - 1] if index else (0.0, 0.0)
    high, high_share = curve[index] if index < len(curve) else (1.0, 1.0)
    if high <= low:
        return min(high_share, 1.0)
    return min(low_share + (high_share - low_share) * (fraction - low) / (high - low), 1.0)


def _full_runs(history: History) -> list[PastRun]:
    works = sorted(run.cpu_seconds for run in history.runs)
    # The heaviest may be odd itself, so it sets the standard only where no other could.
    full = max(works[:-1] if len(works) > PARAMETERS.recent_runs else works, default=0.0)
    return [run for run in history.runs if run.cpu_seconds >= PARAMETERS.light_run * full]


def _timed(runs: Sequence[PastRun]) -> list[PastRun]:
    return [r for r in runs if r.cpu_seconds > 0 and r.wall_seconds and r.wait_seconds is not None]


def _speed(run: PastRun) -> float:
    return run.cpu_seconds / max((run.wall_seconds or 0.0) - (run.wait_seconds or 0.0), 1.0)
