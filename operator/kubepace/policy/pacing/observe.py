"""Folds readings into a run's memory. A reading counts once, however often it is shown."""

import math
from dataclasses import replace

from kubepace.policy.pacing.model import Grant, Memory, Meter, Milestone, Snapshot
from kubepace.policy.readings import Progress, Usage

# Over a shorter time, the scheduler's and the sampler's jitter drown the rate.
SHORTEST_INTERVAL = 5.0
# Use is averaged over this share of the time allowed, so that a pause for I/O is no slowdown.
SMOOTHING_SHARE = 0.01
# Below this share of the held cores, a program is slowed rather than just imperfectly busy.
FULL_USE = 0.9
# A smaller resize says nothing about whether use follows: noise would decide.
TELLING_RESIZE = 1.1
# Use follows a resize if it moves at least this share of the way that the cores did.
FOLLOWING = 0.25
# Use this far from a ceiling shows that the program has entered another phase.
CEILING_TOLERANCE = 1.1
# The recent cost of progress is taken over about this share of the run.
RECENT_SHARE = 0.03


def observe(snapshot: Snapshot, now: float) -> Memory:
    memory, goal = snapshot.memory, snapshot.goal
    grant = _track_grant(memory.grant, snapshot, now)
    meter, milestone = memory.meter, memory.milestone
    if meter and snapshot.usage and _restarted(meter, snapshot.usage):
        meter = milestone = None
    earlier = meter
    if snapshot.usage:
        smoothing = SMOOTHING_SHARE * (goal.deadline - goal.start)
        meter = _track_usage(meter, snapshot.usage, grant, smoothing)
    clock = _CpuClock(goal.start, grant, earlier, meter)
    milestone = _track_progress(milestone, snapshot.progress, clock)
    return Memory(
        grant=grant,
        meter=meter,
        milestone=milestone,
        planned_for=memory.planned_for,
        stepped_at=memory.stepped_at,
        stepped_to=memory.stepped_to,
    )


def cpu_seconds_between(grant: Grant, meter: Meter, until: float, *, bursts: bool) -> float:
    """The CPU time likely used from the last sample until a later time."""
    change = min(max(grant.since, meter.at), until)
    before, after = _use(grant.before, meter, bursts), _use(grant.cores, meter, bursts)
    return before * max(change - meter.at, 0.0) + after * (until - change)


def core_seconds_held(grant: Grant, until: float) -> float:
    cores = grant.cores if until >= grant.since else grant.before
    return max(grant.core_seconds + cores * (until - grant.since), 0.0)


def _use(cores: float, meter: Meter, bursts: bool) -> float:
    if meter.use is None or not meter.use_of:
        return cores
    if meter.ceiling is not None:
        return min(cores, meter.use)
    if bursts and meter.use * FULL_USE > meter.use_of:
        return max(cores, meter.use)
    return cores * min(meter.use / meter.use_of, 1.0)


def _restarted(meter: Meter, usage: Usage) -> bool:
    return usage.at > meter.at and usage.cpu_seconds < meter.cpu_seconds


def _track_grant(grant: Grant | None, snapshot: Snapshot, now: float) -> Grant | None:
    held = snapshot.held
    if held is None:
        return None
    if grant is None:
        return Grant(held, now, held, held * max(now - snapshot.goal.start, 0.0))
    if held == grant.cores:
        return grant
    return Grant(held, now, grant.cores, core_seconds_held(grant, now))


def _track_usage(meter: Meter | None, usage: Usage, grant: Grant | None, smoothing: float) -> Meter:
    if meter is None:
        return Meter(usage.at, usage.cpu_seconds)
    seconds = usage.at - meter.at
    if seconds < SHORTEST_INTERVAL:
        return meter
    if grant is None or not grant.cores or (meter.at < grant.since and grant.before != grant.cores):
        # The interval spans two sizes, so it describes neither.
        return replace(meter, at=usage.at, cpu_seconds=usage.cpu_seconds)

    use = (usage.cpu_seconds - meter.cpu_seconds) / seconds
    ceiling, ceiling_at = meter.ceiling, meter.ceiling_at
    if meter.use is not None and meter.use_of == grant.cores:
        use += (meter.use - use) * math.exp(-seconds / max(smoothing, SHORTEST_INTERVAL))
    elif _ignored_resize(meter, use, grant.cores):
        ceiling, ceiling_at = use, usage.at
    slow = use < FULL_USE * grant.cores
    if ceiling is not None and not (slow and _alike(use, ceiling)):
        ceiling = ceiling_at = None
    slow_since = (meter.at if meter.slow_since is None else meter.slow_since) if slow else None
    return Meter(usage.at, usage.cpu_seconds, use, grant.cores, slow_since, ceiling, ceiling_at)


def _ignored_resize(meter: Meter, use: float, cores: float) -> bool:
    if not (meter.use and meter.use_of and use):
        return False
    resize = math.log(cores / meter.use_of)
    if abs(resize) < math.log(TELLING_RESIZE):
        return False
    # Use that moved against the resize has another cause, and proves nothing.
    return abs(math.log(use / meter.use) / resize) < FOLLOWING


def _alike(one: float, other: float) -> bool:
    return other / CEILING_TOLERANCE <= one <= other * CEILING_TOLERANCE


class _CpuClock:
    """Tells the CPU time at the moment of a progress report, which no sample shares."""

    def __init__(
        self, start: float, grant: Grant | None, earlier: Meter | None, latest: Meter | None
    ) -> None:
        self._grant, self._latest = grant, latest
        self._start, self._earlier = start, earlier

    def knows_better(self, at: float) -> bool:
        """Whether a new sample replaces what was only extrapolated for that time."""
        earlier = self._earlier
        return self._latest is not earlier and (earlier is None or at > earlier.at)

    def read(self, at: float) -> float:
        grant, earlier, latest = self._grant, self._earlier, self._latest
        if latest is None:
            return core_seconds_held(grant, at) if grant else 0.0
        if at >= latest.at:
            since = cpu_seconds_between(grant, latest, at, bursts=True) if grant else 0.0
            return latest.cpu_seconds + since
        if earlier is None or at < earlier.at:
            earlier, latest = Meter(self._start, 0.0), earlier or latest
        if at <= earlier.at:
            return earlier.cpu_seconds
        share = (at - earlier.at) / (latest.at - earlier.at)
        return earlier.cpu_seconds + share * (latest.cpu_seconds - earlier.cpu_seconds)


def _track_progress(
    last: Milestone | None, progress: Progress | None, clock: _CpuClock
) -> Milestone | None:
    if progress is None or progress.fraction <= 0:
        return None
    fraction = min(progress.fraction, 1.0)
    if last is None or fraction < last.fraction:
        return Milestone(progress.at, fraction, clock.read(progress.at), stride=fraction)
    if fraction == last.fraction:
        # The first report of a fraction is the closest to the moment it was reached.
        if clock.knows_better(last.at):
            return replace(last, cpu_seconds=clock.read(last.at))
        return last
    passed = clock.read(last.at) if clock.knows_better(last.at) else last.cpu_seconds
    stride = fraction - last.fraction
    pull = 1 - math.exp(-stride / RECENT_SHARE)
    return Milestone(
        progress.at,
        fraction,
        clock.read(progress.at),
        stride,
        last.trailing_fraction + pull * (last.fraction - last.trailing_fraction),
        last.trailing_cpu_seconds + pull * (passed - last.trailing_cpu_seconds),
    )
