"""Folds readings into a run's memory. A reading counts once, however often it is shown."""

import math
from dataclasses import replace
from statistics import median

from kubepace.policy.pacing.activity import SHORTEST_INTERVAL, track_activity
from kubepace.policy.pacing.extrapolate import FULL_USE, core_seconds_held
from kubepace.policy.pacing.milestones import CpuClock, track_progress, track_unsampled_progress
from kubepace.policy.pacing.model import ByRestart, Grant, Memory, Meter, Snapshot
from kubepace.policy.readings import Usage

# Use is averaged over this share of the time allowed, so that a pause for I/O is no slowdown.
SMOOTHING_SHARE = 0.01
# A smaller resize says nothing about whether use follows: noise would decide.
TELLING_RESIZE = 1.1
# Use follows a resize if it moves at least this share of the way that the cores did.
FOLLOWING = 0.25
# Use this far from a ceiling shows that the program has entered another phase.
CEILING_TOLERANCE = 1.1
# A restart may take this many times as long as it is said to.
SLOW_RESTART = 1.5


def observe(snapshot: Snapshot, now: float) -> Memory:
    memory, goal = snapshot.memory, snapshot.goal
    grant = _track_grant(memory.grant, snapshot, now)
    meter, milestone = memory.meter, memory.milestone
    if meter and snapshot.usage and _restarted(meter, snapshot.usage):
        meter = milestone = None
    earlier = meter
    restarting_until = _restarting_until(snapshot, grant)
    if snapshot.usage and meter and restarting_until and meter.at < restarting_until:
        if snapshot.usage.at - meter.at >= SHORTEST_INTERVAL:
            if snapshot.usage.cpu_seconds == meter.cpu_seconds:
                # Still paused, so the next interval will hold the end of the pause.
                restarting_until = max(restarting_until, snapshot.usage.at + SHORTEST_INTERVAL)
            meter = replace(meter, at=snapshot.usage.at, cpu_seconds=snapshot.usage.cpu_seconds)
    elif snapshot.usage:
        smoothing = SMOOTHING_SHARE * (goal.deadline - goal.start)
        meter = _track_usage(meter, snapshot.usage, grant, smoothing)
    progress = snapshot.progress
    if progress is None or progress.fraction <= 0:
        milestone = None
    elif meter is None:
        milestone = track_unsampled_progress(milestone, progress, grant)
    else:
        clock = CpuClock(goal.start, grant, earlier, meter)
        milestone = track_progress(milestone, progress, clock)
    return Memory(
        grant=grant,
        meter=meter,
        activity=track_activity(snapshot, grant),
        milestone=milestone,
        planned_for=memory.planned_for,
        stepped_at=memory.stepped_at,
        stepped_to=memory.stepped_to,
        restarting_until=restarting_until,
    )


def _restarting_until(snapshot: Snapshot, grant: Grant | None) -> float | None:
    resizing, until = snapshot.goal.resizing, snapshot.memory.restarting_until
    if isinstance(resizing, ByRestart) and grant and grant.resumes_at is not None:
        return max(until or 0.0, grant.since + SLOW_RESTART * resizing.seconds)
    return until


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
    total, before = core_seconds_held(grant, now), grant.cores
    if snapshot.usage and snapshot.usage.at < grant.since < now:
        # The second resize since the newest sample, which must be bridged by both sizes.
        before = (total - core_seconds_held(grant, snapshot.usage.at)) / (now - snapshot.usage.at)
    resizing = snapshot.goal.resizing
    resumes_at = now + resizing.seconds if isinstance(resizing, ByRestart) else None
    return Grant(held, now, before, total, resumes_at)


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
    ceiling, ceiling_at, enough = meter.ceiling, meter.ceiling_at, meter.ceiling_cores
    steady = True
    if meter.use is not None and meter.use_of == grant.cores:
        steady = _alike(use, meter.use)
        use += (meter.use - use) * math.exp(-seconds / max(smoothing, SHORTEST_INTERVAL))
    elif meter.use and meter.use_of:
        resize, response = grant.cores / meter.use_of, use / meter.use
        # A resize explains any response between none and a full one.
        steady = _alike(response, median((1.0, response, resize)))
        if meter.steady and _ignored(resize, response):
            ceiling, ceiling_at = use, usage.at
            # Use above the held cores was luck, and does not show that so few are enough.
            earned = min(meter.use, meter.use_of)
            enough = min(meter.use_of * use / earned, grant.cores, enough or math.inf)
    slow = use < FULL_USE * grant.cores
    if ceiling is not None and not (slow and _alike(use, ceiling)):
        ceiling = ceiling_at = enough = None
    slow_since = (meter.at if meter.slow_since is None else meter.slow_since) if slow else None
    return Meter(
        usage.at,
        usage.cpu_seconds,
        use,
        grant.cores,
        slow_since,
        ceiling,
        ceiling_at,
        enough,
        steady,
    )


def _ignored(resize: float, response: float) -> bool:
    """Whether use stayed put. Both arguments are the new value over the old."""
    if not response or abs(math.log(resize)) < math.log(TELLING_RESIZE):
        return False
    # Use that moved against the resize has another cause, and proves nothing.
    return abs(math.log(response, resize)) < FOLLOWING


def _alike(one: float, other: float) -> bool:
    return other / CEILING_TOLERANCE <= one <= other * CEILING_TOLERANCE
