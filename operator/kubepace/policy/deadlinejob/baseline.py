"""How long a run would have taken as it was written, worked out from sample to sample."""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.gain import Size
from kubepace.policy.readings import Usage

# A program that uses this share of its limit, or of its request on a busy node, may be held back.
THROTTLED = 0.8
# Two rates this close are the same.
AGREEING = 0.15
# A rate this close to one that the program reaches unhindered is not the neighbours' doing.
STEADY = 0.08


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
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


def at_size(baseline: Baseline, size: Size) -> Baseline:
    """Notes a size that the run has had since the last sample."""
    limits = [each for each in (baseline.limit, size.limit) if each]
    request = min(size.cpu, baseline.request or math.inf)
    return replace(baseline, limit=min(limits, default=None), request=request)


def advance(baseline: Baseline, written: Size, size: Size, before: Usage, after: Usage) -> Baseline:
    """The baseline after one more sample. `size` is in force now.

    Doubt is resolved against pacing.
    """
    seconds, work = after.at - before.at, after.cpu_seconds - before.cpu_seconds
    if seconds <= 0:
        return baseline
    rate, usable = work / seconds, baseline.usable
    lowest, allowed = baseline.limit or math.inf, written.limit or math.inf
    is_throttled = rate >= THROTTLED * lowest
    stalled = _seconds_stalled(baseline, after)
    is_crowded = _may_be_crowded_out(baseline, written, rate)
    is_free = not (is_throttled or is_crowded)
    if usable and rate > usable * (1 + AGREEING):
        usable = None
    if is_free and math.isclose(rate, baseline.free_rate or 0.0, rel_tol=AGREEING):
        usable = max(usable or 0.0, rate) or None

    if is_throttled and lowest < allowed:
        wanted = max(usable or written.limit or written.cpu, rate)
        as_written = work / min(wanted, allowed)
    elif is_crowded:
        # Beside the same neighbours, the written request would have been honoured.
        as_written = work / min(max(min(usable or math.inf, written.cpu), rate), allowed)
        as_written = as_written if stalled is None else max(as_written, seconds - stalled)
    elif baseline.limit == size.limit == written.limit:
        as_written = seconds
    else:
        as_written = max(seconds, work / allowed)
    return Baseline(
        delay=round(baseline.delay + seconds - as_written, 3),
        limit=size.limit,
        request=size.cpu,
        stalled=after.stalled_seconds,
        free_rate=round(rate, 3) if is_free else None,
        usable=usable and round(usable, 3),
    )


def _may_be_crowded_out(baseline: Baseline, written: Size, rate: float) -> bool:
    """Whether busy neighbours may have held a shrunk run below what its written request assures.

    They cannot hold it below its present request. A run that keeps a whole number of threads
    busy, or goes as fast as when it was last free, is taken to have all that it wants.
    """
    request = baseline.request or math.inf
    if request >= written.cpu or not THROTTLED * request <= rate < written.cpu:
        return False
    free_rates = (round(rate), baseline.free_rate or 0.0, baseline.usable or 0.0)
    return not any(math.isclose(rate, each, rel_tol=STEADY) for each in free_rates)


def _seconds_stalled(baseline: Baseline, after: Usage) -> float | None:
    """For how long it waited for a CPU since the last sample, where the kubelet reports that."""
    if baseline.stalled is None or after.stalled_seconds is None:
        return None
    return max(after.stalled_seconds - baseline.stalled, 0.0)
