"""How a program behaved in earlier jobs, apart from the amount of its work."""

from bisect import bisect_left
from dataclasses import replace
from statistics import median, median_low

from kubepace.deadlinejob.pacing.model import History, PastRun, ProgressSample, UsageMeter
from kubepace.deadlinejob.pacing.observe import CEILING_TOLERANCE
from kubepace.deadlinejob.pacing.run_profile import best_speed
from kubepace.deadlinejob.pacing.work import FINEST_REPORT

# Enough for a median to pass over one odd run, and few enough to follow a new release.
RECENT_RUNS = 3
# Keeps the cost of a report finite where earlier runs had used nothing by then.
LEAST_SHARE = 0.001
# A run with less than this share of a full one's work does not show how the program works.
LIGHT_RUN = 0.25

Curve = tuple[tuple[float, float], ...]


def usual_start(history: History) -> float | None:
    """The lower of two, since a first run also pulls the image."""
    starts = [run.start_seconds for run in history.runs if run.start_seconds is not None]
    return median_low(starts[-RECENT_RUNS:]) if starts else None


def usable_cores(history: History, meter: UsageMeter | None) -> float | None:
    """All that the program could use, unless it has been seen to use more lately or since."""
    seen = [(run.most_cores, run.had_spare_cores) for run in _full_runs(history) if run.most_cores]
    most = (meter.use or 0.0) if meter else 0.0
    most = max([most, *(cores for cores, _ in seen[-RECENT_RUNS:])])
    for cores, had_spare_cores in reversed(seen):
        if had_spare_cores and most <= cores * CEILING_TOLERANCE:
            return max(cores, most)
        most = max(most, cores)
    return None


def top_speed(history: History, meter: UsageMeter | None) -> float | None:
    """The most that the program can use while it is runnable, if it has shown such a limit."""
    if (usable := usable_cores(history, meter)) is None:
        return None
    # A run that works and waits in turn is faster between its waits than any sample shows.
    return max(usable, best_speed(History(history.runs[-RECENT_RUNS:])) or 0.0)


def _full_runs(history: History) -> list[PastRun]:
    works = sorted(run.cpu_seconds for run in history.runs)
    # The heaviest may be odd itself, so it sets the standard only where no other could.
    full = max(works[:-1] if len(works) > RECENT_RUNS else works, default=0.0)
    return [run for run in history.runs if run.cpu_seconds >= LIGHT_RUN * full]


def linearise_progress(milestone: ProgressSample, history: History) -> ProgressSample:
    """The milestone as a program would report it whose progress is linear in its work."""
    curves = [run.curve for run in _full_runs(history) if run.curve][-RECENT_RUNS:]
    # Without a CPU sample, the milestone's CPU time itself assumes linear progress.
    if not curves or milestone.first_report:
        return milestone

    def share(fraction: float) -> float:
        return median(_share_at(curve, fraction) for curve in curves)

    fraction, trailing = milestone.fraction, milestone.trailing_fraction
    reached = max(share(fraction), LEAST_SHARE)
    # After the report of 100%, the next news is the end.
    upcoming = share(min(fraction + max(milestone.stride, FINEST_REPORT), 1)) if fraction < 1 else 1
    return replace(
        milestone,
        fraction=reached,
        stride=max(upcoming - reached, 0.0),
        trailing_fraction=share(trailing) if trailing else 0.0,
    )


def _share_at(curve: Curve, fraction: float) -> float:
    index = bisect_left(curve, (fraction,))
    low, low_share = curve[index - 1] if index else (0.0, 0.0)
    high, high_share = curve[index] if index < len(curve) else (1.0, 1.0)
    if high <= low:
        return min(high_share, 1.0)
    return min(low_share + (high_share - low_share) * (fraction - low) / (high - low), 1.0)
