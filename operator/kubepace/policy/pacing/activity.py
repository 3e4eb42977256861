"""Splits a run's wall time into working, waiting on something else, and being held back."""

from dataclasses import replace

from kubepace.policy.pacing.extrapolate import core_seconds_held
from kubepace.policy.pacing.model import Activity, Goal, Grant, InPlace, Snapshot
from kubepace.policy.pacing.run_profile import best_speed

# A program that is runnable at all can use this many cores.
ONE_THREAD = 1.0
# Over a shorter time, the scheduler's and the sampler's jitter drown the rate.
SHORTEST_INTERVAL = 5.0
# A run that uses this share of its request, or is stalled for this share of the time, wants more.
SATURATED_USE, SATURATED_PRESSURE = 0.85, 0.15
# Two rates or sizes this close are the same.
NEARLY = 0.9
MAX_WAITS = 10


def track_activity(snapshot: Snapshot, grant: Grant | None) -> Activity | None:
    """The run's activity up to its newest sample. A sample counts once."""
    last, usage = snapshot.memory.activity, snapshot.usage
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
    held = (core_seconds_held(grant, usage.at) - core_seconds_held(grant, last.at)) / seconds
    held, rate = held or grant.cores, work / seconds
    is_saturated = rate >= SATURATED_USE * held
    if usage.stalled_seconds is None or last.stalled_seconds is None:
        # Whenever it was runnable, it got at least its request or one core.
        runnable = work / min(held, ONE_THREAD)
    else:
        stalled = max(usage.stalled_seconds - last.stalled_seconds, 0.0)
        runnable = work / ONE_THREAD + stalled
        is_saturated = is_saturated or stalled >= SATURATED_PRESSURE * seconds
    runnable, peak = min(runnable, seconds), max(last.peak, rate)
    as_written = _speed_as_written(snapshot.goal, peak)
    is_shrunk = held < NEARLY * (snapshot.goal.written_cpu or 0.0)
    lost, done = last.held_back
    if held < as_written or (is_shrunk and is_saturated):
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
    return min(goal.written_cpu or 0.0, max(ONE_THREAD, peak, best_speed(goal.history) or 0.0))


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
