"""How long a run would have taken as it was written, worked out from sample to sample."""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.status import Size
from kubepace.common.samples import Usage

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


def advance(
    baseline: Baseline, original: Size, size: Size, before: Usage, after: Usage
) -> Baseline:
    """The baseline after one more sample. `size` is in force now.

    Doubt is resolved against pacing.
    """
    seconds, work = after.at - before.at, after.cpu_seconds - before.cpu_seconds
    if seconds <= 0:
        return baseline
    rate, usable = work / seconds, baseline.usable
    lowest, allowed = baseline.limit or math.inf, original.limit or math.inf
    is_at_limit, is_unhindered = rate >= THROTTLED * lowest, _is_unhindered(baseline, rate)
    # A program that computes and waits in turn is throttled even if its average is low.
    is_throttled = lowest < allowed and (is_at_limit or not is_unhindered)
    # Busy neighbours cannot hold a run below its present request.
    request = baseline.request or math.inf
    is_crowded = request < original.cpu and THROTTLED * request <= rate < original.cpu
    is_crowded = is_crowded and not is_unhindered
    is_free = not (is_at_limit or is_throttled or is_crowded)
    if usable and rate > usable * (1 + AGREEING):
        usable = None
    if is_free and math.isclose(rate, baseline.free_rate or 0.0, rel_tol=AGREEING):
        usable = max(usable or 0.0, rate) or None

    if is_throttled and is_at_limit and usable:
        as_written = work / min(max(usable, rate), allowed)
    elif is_throttled:
        waited = max(seconds - work / lowest, 0.0)
        as_written = waited + work / min(max(original.limit or original.cpu, lowest, rate), allowed)
    elif is_crowded:
        # Beside the same neighbours, the written request would have been honoured.
        as_written = work / min(max(min(usable or math.inf, original.cpu), rate), allowed)
    elif baseline.limit == size.limit == original.limit:
        as_written = seconds
    else:
        as_written = max(seconds, work / allowed)
    if (stalled := _seconds_stalled(baseline, after)) is not None:
        as_written = max(as_written, seconds - stalled)
    return Baseline(
        delay=round(baseline.delay + seconds - as_written, 3),
        limit=size.limit,
        request=size.cpu,
        stalled=after.stalled_seconds,
        free_rate=round(rate, 3) if is_free else None,
        usable=usable and round(usable, 3),
    )


def _is_unhindered(baseline: Baseline, rate: float) -> bool:
    """Whether it keeps a whole number of threads busy, or goes as fast as when it was last free."""
    free_rates = (round(rate), baseline.free_rate or 0.0, baseline.usable or 0.0)
    return any(math.isclose(rate, each, rel_tol=STEADY) for each in free_rates)


def _seconds_stalled(baseline: Baseline, after: Usage) -> float | None:
    """For how long it waited for a CPU since the last sample, where the kubelet reports that."""
    if baseline.stalled is None or after.stalled_seconds is None:
        return None
    return max(after.stalled_seconds - baseline.stalled, 0.0)
