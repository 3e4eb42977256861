"""A run's baseline: how long it would have run at its original size.

Between two CPU samples, a run works and waits. A resize changes only the speed of the work, so the
*delay* is the CPU time at the speed that the run had, less the same at its original size. That
speed is set by the limit on an idle node, by the request on a busy one, and by the program's
threads. The samples show neither the neighbours nor the threads, so each span gives a least and a
most delay. CPU pressure, where the kubelet reports it, bounds the delay too.

Within those bounds, the run is taken to go as the last one that was not slowed, whose `UnpacedRun`
the WorkHistory hands on. With no such run, the most delay counts, which makes the gain smallest.
The baseline is then marked as estimated, unless the bounds are close.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.status import Size
from kubepace.api.units import MAX_CORES
from kubepace.api.workhistory import UnpacedRun
from kubepace.common.samples import Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.observe import ONE_THREAD
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.policy.parameters import PARAMETERS

# No more sizes than this are kept between samples, so that the status stays small.
MAX_SIZES = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    """What a run's samples have shown of the seconds that resizing has added. It is stored."""

    delay: float = 0.0
    """The most that it has added. Negative if it has sped the run up."""
    leeway: float = 0.0
    """By how much the delay may be less."""
    doubt: float = 0.0
    """The same, with nothing assumed and no earlier run to go by."""
    slowed: float = 0.0
    """The most that smaller sizes have added, with no earlier run to go by."""
    placed_at: float | None = None
    """From when it held its node. A pod's status forgets that for a start that it has repeated."""
    sizes: tuple[tuple[float, float, float | None], ...] = ()
    """Its latest sizes, each with the time from which it held, the request and the limit."""
    stalled: float | None = None
    """The counter of CPU pressure at the last sample."""
    free_rate: float | None = None
    """The cores used between the last two samples, if nothing seemed to be in the way."""
    usable: float | None = None
    """The most cores that it has used in two such spans in a row."""
    peak: float = 0.0
    """The most cores that it has used in any span."""


BASELINE_CODEC = StateCodec(Baseline)


@dataclass(frozen=True, slots=True)
class UnpacedTime:
    """The seconds for which a run's container would have run."""

    seconds: float
    is_estimated: bool


def at_size(baseline: Baseline, size: Size, now: float) -> Baseline:
    """Note the size that the run has now."""
    if baseline.sizes and baseline.sizes[-1][1:] == (size.cpu, size.limit):
        return baseline
    sizes = (*baseline.sizes, (round(now, 1), size.cpu, size.limit))
    return replace(baseline, sizes=sizes[-MAX_SIZES:])


def advance(
    baseline: Baseline, original: Size, before: Usage, after: Usage, earlier: UnpacedRun | None
) -> Baseline:
    """Return the baseline after one more sample."""
    seconds, work = after.at - before.at, after.cpu_seconds - before.cpu_seconds
    if seconds <= 0 or work <= 0:
        return replace(baseline, stalled=after.stalled_seconds, free_rate=None)
    rate, allowed = work / seconds, original.limit or math.inf
    request, limit = _mean_size(baseline, before.at, after.at)
    threads = max(ONE_THREAD, rate, baseline.peak, earlier.most_cores if earlier else 0.0)

    def delays(has: float, had: float) -> list[float]:
        """Return the delay for a program with the fewest threads, and for one with any number."""
        return [work / min(max(has, rate), n) - work / min(had, n) for n in (threads, math.inf)]

    on_idle_node = on_busy_node = delays(limit, allowed)
    if request and original.cpu:
        # Beside the same neighbours, each core of the original request would have got as much.
        share = max(rate / request, 1.0)
        on_busy_node = delays(share * request, min(share * original.cpu, allowed))
    least, most = min(*on_idle_node, *on_busy_node), max(*on_idle_node, *on_busy_node)
    stalled = baseline.stalled if before.cpu_seconds else 0.0
    if stalled is not None and after.stalled_seconds is not None:
        most = min(most, max(after.stalled_seconds - stalled, 0.0))
    doubt = max(most - least, 0.0)

    def at_most(cores: float | None) -> float:
        """Return the delay of a program that unpaced never uses more than these cores."""
        return min(most, seconds - work / min(max(cores, rate), allowed)) if cores else most

    # Use that equals the request is what busy neighbours leave it.
    is_held = request < original.cpu and _is_same(rate, request)
    is_usual = _is_same(rate, round(rate)) or _is_same(rate, baseline.free_rate or 0.0)
    is_free = most <= PARAMETERS.free_delay_share * seconds or (is_usual and not is_held)
    usable = baseline.usable if rate <= (baseline.usable or 0.0) or is_free else None
    if is_free and _is_same(rate, baseline.free_rate or 0.0):
        usable = round(max(usable or 0.0, rate), 3)
    unaided = at_most(rate if is_free else usable)
    delay = at_most(earlier.most_cores) if earlier else unaided
    least = max(least, min(on_busy_node)) if is_held else least
    is_long = seconds >= PACING.shortest_interval
    return replace(
        baseline,
        delay=round(baseline.delay + delay, 3),
        leeway=round(baseline.leeway + max(delay - least, 0.0), 3),
        doubt=round(baseline.doubt + doubt, 3),
        slowed=round(baseline.slowed + max(unaided, 0.0), 3),
        stalled=after.stalled_seconds,
        free_rate=round(rate, 3) if is_free else None,
        usable=usable,
        peak=round(max(baseline.peak, rate), 3) if is_long else baseline.peak,
    )


def sample_at_end(baseline: Baseline, before: Usage, last: Usage, ended_at: float) -> Usage:
    """Extrapolate the CPU time to the run's end, with as much waiting for each CPU-second."""
    rate = (last.cpu_seconds - before.cpu_seconds) / (last.at - before.at)
    if ended_at <= last.at or rate <= 0:
        return Usage(max(ended_at, last.at), last.cpu_seconds)
    request, limit = _mean_size(baseline, before.at, last.at)
    new_request, new_limit = _mean_size(baseline, last.at, ended_at)
    was, is_now = (request, new_request) if _is_same(rate, request) else (limit, new_limit)
    threads = max(ONE_THREAD, rate, baseline.peak)
    waiting = max(1 / rate - 1 / min(was, threads), 0.0)
    rate = 1 / (waiting + 1 / min(is_now or rate, threads))
    return Usage(ended_at, last.cpu_seconds + rate * (ended_at - last.at))


def unpaced_time(
    baseline: Baseline, seconds: float, work: float, earlier: UnpacedRun | None, now: float
) -> UnpacedTime:
    """Return how long a run would have taken for the work that it did in these seconds."""
    unpaced, is_known = max(seconds - baseline.delay, 0.0), False
    if earlier:
        unpaced = min(max(work / earlier.mean_cores, unpaced), unpaced + baseline.leeway)
        is_known = _is_reliable(earlier, now)
    return UnpacedTime(unpaced, not is_known and _is_doubtful(baseline, unpaced))


def newest_unpaced_run(
    baseline: Baseline, original: Size, seconds: float, end: Usage, earlier: UnpacedRun | None
) -> UnpacedRun | None:
    """Return what later runs go by, once this one has succeeded after these seconds."""
    unpaced = seconds - baseline.delay
    if not baseline.peak or unpaced <= 0 or baseline.slowed > PARAMETERS.free_delay_share * seconds:
        return earlier
    is_estimated = _is_doubtful(baseline, unpaced)
    if is_estimated and earlier and _is_reliable(earlier, end.at):
        return earlier
    mean = min(max(end.cpu_seconds / unpaced, 0.0001), MAX_CORES)
    return UnpacedRun(
        at=int(end.at),
        cpu=original.cpu,
        limit=original.limit,
        mean_cores=round(mean, 4),
        most_cores=round(max(min(baseline.peak, original.limit or math.inf, MAX_CORES), mean), 4),
        is_estimated=is_estimated or None,
    )


def _is_reliable(earlier: UnpacedRun, now: float) -> bool:
    return not earlier.is_estimated and now - earlier.at <= PARAMETERS.unpaced_run_seconds


def _is_doubtful(baseline: Baseline, unpaced: float) -> bool:
    return baseline.doubt > PARAMETERS.baseline_tolerance * unpaced


def _is_same(rate: float, other: float) -> bool:
    return math.isclose(rate, other, rel_tol=PARAMETERS.same_rate_tolerance)


def _mean_size(baseline: Baseline, since: float, until: float) -> tuple[float, float]:
    """Return the mean request and limit. The oldest size on record held from the start."""
    changes = [min(max(at, since), until) for at, _, _ in baseline.sizes[1:]]
    request = limit = 0.0
    for start, end, size in zip([since, *changes], [*changes, until], baseline.sizes, strict=True):
        if share := (end - start) / (until - since):
            request, limit = request + share * size[1], limit + share * (size[2] or math.inf)
    return round(request, 6), round(limit, 6)
