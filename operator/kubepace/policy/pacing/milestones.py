"""Pairs progress reports with the CPU time that they took."""

import math
from dataclasses import replace

from kubepace.policy.pacing.extrapolate import core_seconds_held, cpu_seconds_between
from kubepace.policy.pacing.model import Grant, Meter, Milestone
from kubepace.policy.readings import Progress

# The recent cost of progress is taken over about this share of the run.
RECENT_SHARE = 0.03


class CpuClock:
    """Tells the CPU time at the moment of a progress report, which no sample shares."""

    def __init__(
        self, start: float, grant: Grant | None, earlier: Meter | None, latest: Meter
    ) -> None:
        self._grant, self._latest = grant, latest
        self._start, self._earlier = start, earlier

    def knows_better(self, at: float) -> bool:
        """Whether a new sample replaces what was only extrapolated for that time."""
        earlier = self._earlier
        return self._latest is not earlier and (earlier is None or at > earlier.at)

    def read(self, at: float) -> float:
        grant, earlier, latest = self._grant, self._earlier, self._latest
        if at >= latest.at:
            since = cpu_seconds_between(grant, latest, at, bursts=True) if grant else 0.0
            return latest.cpu_seconds + since
        if earlier is None or at < earlier.at:
            earlier, latest = Meter(self._start, 0.0), earlier or latest
        if at <= earlier.at:
            return earlier.cpu_seconds
        share = (at - earlier.at) / (latest.at - earlier.at)
        return earlier.cpu_seconds + share * (latest.cpu_seconds - earlier.cpu_seconds)


def track_unsampled_progress(
    last: Milestone | None, progress: Progress, grant: Grant | None
) -> Milestone | None:
    """Take the cores held for cores used, but only between reports: the start took time too."""
    if grant is None:
        return None
    fraction = min(progress.fraction, 1.0)
    if last and fraction == last.fraction:
        return last
    held = core_seconds_held(grant, progress.at)
    if last is None or last.first_report is None or fraction < last.fraction:
        return Milestone(progress.at, fraction, 0.0, fraction, first_report=(fraction, held))
    first_fraction, first_held = last.first_report
    cost = max(held - first_held, 0.0) / (fraction - first_fraction)
    stride = fraction - last.fraction
    return Milestone(progress.at, fraction, cost * fraction, stride, first_report=last.first_report)


def track_progress(last: Milestone | None, progress: Progress, clock: CpuClock) -> Milestone:
    fraction = min(progress.fraction, 1.0)
    if last is None or fraction < last.fraction:
        return Milestone(progress.at, fraction, clock.read(progress.at), stride=fraction)
    if fraction == last.fraction:
        # The first report of a fraction is the closest to the moment it was reached.
        if clock.knows_better(last.at):
            return replace(last, cpu_seconds=clock.read(last.at), first_report=None)
        return last
    passed = clock.read(last.at) if clock.knows_better(last.at) else last.cpu_seconds
    stride = fraction - last.fraction
    if last.first_report:
        # No sample is as old as that report, so its CPU time stays a guess.
        return Milestone(progress.at, fraction, clock.read(progress.at), stride)
    pull = 1 - math.exp(-stride / RECENT_SHARE)
    return Milestone(
        progress.at,
        fraction,
        clock.read(progress.at),
        stride,
        last.trailing_fraction + pull * (last.fraction - last.trailing_fraction),
        last.trailing_cpu_seconds + pull * (passed - last.trailing_cpu_seconds),
    )
