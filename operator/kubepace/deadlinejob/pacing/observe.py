"""MERGED: Folds readings into a run's memory. A reading counts once, however often it is shown.

CPU held and used at times for which there is no sample.

Pairs progress reports with the CPU time that they took.

Splits a run's wall time into working, waiting on something else, and being held back.
"""

import math
from dataclasses import replace
from statistics import median

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import (
    Activity,
    Allocation,
    ByRestart,
    Goal,
    InPlace,
    PacingState,
    ProgressSample,
    Snapshot,
    UsageMeter,
)
from kubepace.deadlinejob.pacing.run_profile import best_speed

# Below this share of the held cores, a program is slowed rather than just imperfectly busy.
FULL_USE = 0.9


def cpu_seconds_between(
    grant: Allocation, meter: UsageMeter, until: float, *, bursts: bool
) -> float:
    """The CPU time likely used from the last sample until a later time."""
    change = min(max(grant.since, meter.at), until)
    before, after = _use(grant.before, meter, bursts), _use(grant.cores, meter, bursts)
    resumed = change if grant.resumes_at is None else min(max(change, grant.resumes_at), until)
    return before * max(change - meter.at, 0.0) + after * (until - resumed)


def core_seconds_held(grant: Allocation, until: float) -> float:
    cores = grant.cores if until >= grant.since else grant.before
    return max(grant.core_seconds + cores * (until - grant.since), 0.0)


def _use(cores: float, meter: UsageMeter, bursts: bool) -> float:
    if meter.use is None or not meter.use_of:
        return cores
    if meter.ceiling is not None:
        return min(cores, meter.use)
    if bursts and meter.use * FULL_USE > meter.use_of:
        return max(cores, meter.use)
    return cores * min(meter.use / meter.use_of, 1.0)


# The recent cost of progress is taken over about this share of the run.
RECENT_SHARE = 0.03


class CpuClock:
    """Tells the CPU time at the moment of a progress report, which no sample shares."""

    def __init__(
        self, start: float, grant: Allocation | None, earlier: UsageMeter | None, latest: UsageMeter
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
            earlier, latest = UsageMeter(self._start, 0.0), earlier or latest
        if at <= earlier.at:
            return earlier.cpu_seconds
        share = (at - earlier.at) / (latest.at - earlier.at)
        return earlier.cpu_seconds + share * (latest.cpu_seconds - earlier.cpu_seconds)


def track_unsampled_progress(
    last: ProgressSample | None, progress: Progress, grant: Allocation | None
) -> ProgressSample | None:
    """Take the cores held for cores used, but only between reports: the start took time too."""
    if grant is None:
        return None
    fraction = min(progress.fraction, 1.0)
    if last and fraction == last.fraction:
        return last
    allocated = core_seconds_held(grant, progress.at)
    if last is None or last.first_report is None or fraction < last.fraction:
        return ProgressSample(
            progress.at, fraction, 0.0, fraction, first_report=(fraction, allocated)
        )
    first_fraction, first_held = last.first_report
    cost = max(allocated - first_held, 0.0) / (fraction - first_fraction)
    stride = fraction - last.fraction
    return ProgressSample(
        progress.at, fraction, cost * fraction, stride, first_report=last.first_report
    )


def track_progress(
    last: ProgressSample | None, progress: Progress, clock: CpuClock
) -> ProgressSample:
    fraction = min(progress.fraction, 1.0)
    if last is None or fraction < last.fraction:
        return ProgressSample(progress.at, fraction, clock.read(progress.at), stride=fraction)
    if fraction == last.fraction:
        # The first report of a fraction is the closest to the moment it was reached.
        if clock.knows_better(last.at):
            return replace(last, cpu_seconds=clock.read(last.at), first_report=None)
        return last
    passed = clock.read(last.at) if clock.knows_better(last.at) else last.cpu_seconds
    stride = fraction - last.fraction
    if last.first_report:
        # No sample is as old as that report, so its CPU time stays a guess.
        return ProgressSample(progress.at, fraction, clock.read(progress.at), stride)
    pull = 1 - math.exp(-stride / RECENT_SHARE)
    return ProgressSample(
        progress.at,
        fraction,
        clock.read(progress.at),
        stride,
        last.trailing_fraction + pull * (last.fraction - last.trailing_fraction),
        last.trailing_cpu_seconds + pull * (passed - last.trailing_cpu_seconds),
    )


# A program that is runnable at all can use this many cores.
ONE_THREAD = 1.0
# Over a shorter time, the scheduler's and the sampler's jitter drown the rate.
SHORTEST_INTERVAL = 5.0
# A run that uses this share of its request, or is stalled for this share of the time, wants more.
SATURATED_USE, SATURATED_PRESSURE = 0.85, 0.15
# Two rates or sizes this close are the same.
NEARLY = 0.9
MAX_WAITS = 10


def track_activity(snapshot: Snapshot, grant: Allocation | None) -> Activity | None:
    """The run's activity up to its newest sample. A sample counts once."""
    last, usage = snapshot.state.activity, snapshot.usage
    if usage is None or grant is None or not isinstance(snapshot.goal.resizing, InPlace):
        return last
    if last is None or usage.cpu_seconds < last.cpu_seconds:
        if snapshot.started_at is None:
            return Activity(at=usage.at, cpu_seconds=usage.cpu_seconds)
        last = Activity(at=snapshot.started_at, cpu_seconds=0.0, stalled_seconds=0.0)
    seconds = usage.at - last.at
    if seconds < SHORTEST_INTERVAL:
        return last
    work = usage.cpu_seconds - last.cpu_seconds
    allocated = (core_seconds_held(grant, usage.at) - core_seconds_held(grant, last.at)) / seconds
    allocated, rate = allocated or grant.cores, work / seconds
    is_saturated = rate >= SATURATED_USE * allocated
    if usage.stalled_seconds is None or last.stalled_seconds is None:
        # Whenever it was runnable, it got at least its request or one core.
        runnable = work / min(allocated, ONE_THREAD)
    else:
        stalled = max(usage.stalled_seconds - last.stalled_seconds, 0.0)
        runnable = work / ONE_THREAD + stalled
        is_saturated = is_saturated or stalled >= SATURATED_PRESSURE * seconds
    runnable, peak = min(runnable, seconds), max(last.peak, rate)
    as_written = _speed_as_written(snapshot.goal, peak)
    is_shrunk = allocated < NEARLY * (snapshot.goal.original_cpu or 0.0)
    lost, done = last.held_back
    if allocated < as_written or (is_shrunk and is_saturated):
        lost, done = lost + runnable, done + work
    has_fallen = is_shrunk and rate < NEARLY * (last.unshrunk_rate or 0.0)
    return replace(
        last,
        at=usage.at,
        cpu_seconds=usage.cpu_seconds,
        stalled_seconds=usage.stalled_seconds,
        rate=round(rate, 4),
        is_saturated=is_saturated,
        waiting_share=round(1 - runnable / seconds, 3),
        peak=round(peak, 4),
        peak_was_saturated=is_saturated if rate >= NEARLY * peak else last.peak_was_saturated,
        waits=_with_wait(last.waits, usage.cpu_seconds, seconds - runnable),
        unshrunk_rate=last.unshrunk_rate if is_shrunk else round(rate, 4),
        was_slowed=last.was_slowed or has_fallen,
        held_back=(round(lost, 1), round(done, 3)),
        # A later raise can show that it had more threads all along.
        seconds_slowed=round(max(lost - done / as_written, 0.0), 1) if done else 0.0,
    )


def waits_until(activity: Activity, ended_at: float) -> tuple[tuple[float, float], ...]:
    """The waits of a run that has ended. Its last seconds are never sampled, and go as before."""
    unseen = max(ended_at - activity.at, 0.0)
    return _with_wait(activity.waits, activity.cpu_seconds, unseen * activity.waiting_share)


def seconds_waited(activity: Activity, ended_at: float) -> float:
    return sum(seconds for _, seconds in waits_until(activity, ended_at))


def _speed_as_written(goal: Goal, peak: float) -> float:
    """The cores that the written request would surely have turned into work."""
    return min(goal.original_cpu or 0.0, max(ONE_THREAD, peak, best_speed(goal.history) or 0.0))


def _with_wait(
    waits: tuple[tuple[float, float], ...], cpu_seconds: float, seconds: float
) -> tuple[tuple[float, float], ...]:
    """Adds a wait. The two nearest merge into the later one, so none seems over too soon."""
    if round(seconds, 1) <= 0:
        return waits
    merged = [*waits, (round(cpu_seconds, 3), round(seconds, 1))]
    if len(merged) > MAX_WAITS:
        # The cost of a merge is how much waiting it moves, and how far.
        costs = [(merged[i + 1][0] - merged[i][0]) * merged[i][1] for i in range(MAX_WAITS)]
        index = costs.index(min(costs))
        (_, first), (position, second) = merged[index : index + 2]
        merged[index : index + 2] = [(position, round(first + second, 1))]
    return tuple(merged)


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


def observe(snapshot: Snapshot, now: float) -> PacingState:
    state, goal = snapshot.state, snapshot.goal
    grant = _track_grant(state.grant, snapshot, now)
    meter, milestone = state.meter, state.milestone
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
    return PacingState(
        grant=grant,
        meter=meter,
        activity=track_activity(snapshot, grant),
        milestone=milestone,
        planned_for=state.planned_for,
        stepped_at=state.stepped_at,
        stepped_to=state.stepped_to,
        restarting_until=restarting_until,
    )


def _restarting_until(snapshot: Snapshot, grant: Allocation | None) -> float | None:
    resizing, until = snapshot.goal.resizing, snapshot.state.restarting_until
    if isinstance(resizing, ByRestart) and grant and grant.resumes_at is not None:
        return max(until or 0.0, grant.since + SLOW_RESTART * resizing.seconds)
    return until


def _restarted(meter: UsageMeter, usage: Usage) -> bool:
    return usage.at > meter.at and usage.cpu_seconds < meter.cpu_seconds


def _track_grant(grant: Allocation | None, snapshot: Snapshot, now: float) -> Allocation | None:
    allocated = snapshot.allocated
    if allocated is None:
        return None
    if grant is None:
        return Allocation(
            allocated, now, allocated, allocated * max(now - snapshot.goal.start, 0.0)
        )
    if allocated == grant.cores:
        return grant
    total, before = core_seconds_held(grant, now), grant.cores
    if snapshot.usage and snapshot.usage.at < grant.since < now:
        # The second resize since the newest sample, which must be bridged by both sizes.
        before = (total - core_seconds_held(grant, snapshot.usage.at)) / (now - snapshot.usage.at)
    resizing = snapshot.goal.resizing
    resumes_at = now + resizing.seconds if isinstance(resizing, ByRestart) else None
    return Allocation(allocated, now, before, total, resumes_at)


def _track_usage(
    meter: UsageMeter | None, usage: Usage, grant: Allocation | None, smoothing: float
) -> UsageMeter:
    if meter is None:
        return UsageMeter(usage.at, usage.cpu_seconds)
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
    return UsageMeter(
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
