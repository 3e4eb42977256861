"""Folds a run's newest CPU sample and progress report into its `PacingState`.

A sample counts once, however often it is shown. Three things are tracked:

- **Use.** If use does not follow a resize, the program has a *ceiling*: it cannot use more CPU.
  The ceiling is forgotten when use moves away from it, since programs have phases. It is also
  forgotten when CPU pressure shows that the run is *starved*, so that its node is the cause.
- **Activity.** A run *waits* while it is not runnable, as on a disk or a lock. CPU pressure, where
  the kubelet reports it, tells a run that waits from one that is held back. Without it, a run is
  taken to wait while it uses less than its request and less than one core.
- **Progress.** Reports and samples come at different times, so a report's CPU time is first
  extrapolated, and then corrected by the next sample.
"""

import math
from dataclasses import dataclass, replace
from statistics import median

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import (
    Activity,
    Allocation,
    ByRestart,
    InPlace,
    PacingState,
    Pairs,
    ProgressSample,
    Snapshot,
    UsageMeter,
)
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.pacing.run_profile import best_speed

# A program that is runnable at all can use this many cores.
ONE_THREAD = 1.0
# No more waits than this are kept, so that the status stays small.
MAX_WAITS = 10


def observe(snapshot: Snapshot, now: float) -> PacingState:
    state, goal, usage, progress = snapshot.state, snapshot.goal, snapshot.usage, snapshot.progress
    allocation = _track_allocation(snapshot, now)
    meter, sample, restart_end = state.meter, state.progress, state.restarting_until
    if meter and usage and usage.at > meter.at and usage.cpu_seconds < meter.cpu_seconds:
        # The counter has fallen, so the container has restarted.
        meter = sample = None
    earlier = meter
    if isinstance(goal.resizing, ByRestart) and allocation and allocation.resumes_at is not None:
        latest = allocation.since + PARAMETERS.slow_restart * goal.resizing.seconds
        restart_end = max(restart_end or 0.0, latest)
    if usage and meter and restart_end and meter.at < restart_end:
        if usage.at - meter.at >= PARAMETERS.shortest_interval:
            if usage.cpu_seconds == meter.cpu_seconds:
                # The run is still paused, so the next interval will hold the end of the pause.
                restart_end = max(restart_end, usage.at + PARAMETERS.shortest_interval)
            meter = replace(meter, at=usage.at, cpu_seconds=usage.cpu_seconds)
    elif usage:
        smoothing = PARAMETERS.smoothing_share * (goal.deadline - goal.start)
        meter = _track_usage(meter, usage, allocation, smoothing)
    activity = _track_activity(snapshot, allocation)
    if meter and meter.ceiling is not None and is_starved(activity, meter):
        meter = replace(meter, ceiling=None, ceiling_at=None, ceiling_cores=None)
    if progress is None or progress.fraction <= 0:
        sample = None
    elif meter is None:
        sample = _track_unsampled_progress(sample, progress, allocation) if allocation else None
    else:
        clock = _CpuClock(goal.start, allocation, earlier, meter)
        sample = _track_progress(sample, progress, clock)
    return replace(
        state,
        allocation=allocation,
        meter=meter,
        activity=activity,
        progress=sample,
        restarting_until=restart_end,
    )


def is_under_pressure(activity: Activity | None) -> bool:
    """Tell whether the run has lately spent much of its time in the queue for a CPU."""
    return activity is not None and activity.stalled_share >= PARAMETERS.saturated_pressure


def is_starved(activity: Activity | None, meter: UsageMeter | None) -> bool:
    """Tell whether the run used less than its request only because of its time in that queue."""
    if not (activity and meter and meter.use_of and is_under_pressure(activity)):
        return False
    full = PARAMETERS.full_use * meter.use_of
    return full * (1 - activity.stalled_share) <= (activity.rate or 0.0) < full


def cpu_seconds_since_sample(
    allocation: Allocation, meter: UsageMeter, until: float, *, bursts: bool
) -> float:
    """Extrapolate the CPU time used since the last sample. `bursts` counts use above a request."""

    def use(cores: float) -> float:
        if meter.use is None or not meter.use_of:
            return cores
        if meter.ceiling is not None:
            return min(cores, meter.use)
        if bursts and meter.use * PARAMETERS.full_use > meter.use_of:
            return max(cores, meter.use)
        return cores * min(meter.use / meter.use_of, 1.0)

    change = resumed = min(max(allocation.since, meter.at), until)
    if allocation.resumes_at is not None:
        resumed = min(max(change, allocation.resumes_at), until)
    before = use(allocation.before) * max(change - meter.at, 0.0)
    return before + use(allocation.cores) * (until - resumed)


def waits_until(activity: Activity, ended_at: float) -> Pairs:
    """Return the waits of a run that has ended. Its unsampled last seconds go as those before."""
    unseen = max(ended_at - activity.at, 0.0)
    return _with_wait(activity.waits, activity.cpu_seconds, unseen * activity.waiting_share)


def seconds_waited(activity: Activity, ended_at: float) -> float:
    return sum(seconds for _, seconds in waits_until(activity, ended_at))


def _track_allocation(snapshot: Snapshot, now: float) -> Allocation | None:
    last, cores, usage = snapshot.state.allocation, snapshot.allocated, snapshot.usage
    if cores is None:
        return None
    if last is None:
        return Allocation(cores, now, cores, cores * max(now - snapshot.goal.start, 0.0))
    if cores == last.cores:
        return last
    total, before = last.core_seconds_until(now), last.cores
    if usage and usage.at < last.since < now:
        # This is the second resize since the newest sample, so both sizes must bridge the gap.
        before = (total - last.core_seconds_until(usage.at)) / (now - usage.at)
    resizing = snapshot.goal.resizing
    resumes_at = now + resizing.seconds if isinstance(resizing, ByRestart) else None
    return Allocation(cores, now, before, total, resumes_at)


def _track_usage(
    meter: UsageMeter | None, usage: Usage, allocation: Allocation | None, smoothing: float
) -> UsageMeter:
    if meter is None:
        return UsageMeter(usage.at, usage.cpu_seconds)
    seconds, cores = usage.at - meter.at, allocation.cores if allocation else 0.0
    if seconds < PARAMETERS.shortest_interval:
        return meter
    if not cores or (allocation and meter.at < allocation.since and allocation.before != cores):
        # The interval spans two sizes, so it describes neither.
        return replace(meter, at=usage.at, cpu_seconds=usage.cpu_seconds)

    use = (usage.cpu_seconds - meter.cpu_seconds) / seconds
    ceiling, ceiling_at, enough = meter.ceiling, meter.ceiling_at, meter.ceiling_cores
    steady = True
    if meter.use is not None and meter.use_of == cores:
        steady = _alike(use, meter.use)
        use += (meter.use - use) * math.exp(-seconds / max(smoothing, PARAMETERS.shortest_interval))
    elif meter.use and meter.use_of:
        resize, response = cores / meter.use_of, use / meter.use
        # A resize explains any response between none and a full one.
        steady = _alike(response, median((1.0, response, resize)))
        if meter.steady and _ignored_resize(resize, response):
            ceiling, ceiling_at = use, usage.at
            # Use above the allocated cores was luck, and does not show that so few are enough.
            earned = min(meter.use, meter.use_of)
            enough = min(meter.use_of * use / earned, cores, enough or math.inf)
    slow = use < PARAMETERS.full_use * cores
    if ceiling is not None and not (slow and _alike(use, ceiling)):
        ceiling = ceiling_at = enough = None
    slow_since = (meter.at if meter.slow_since is None else meter.slow_since) if slow else None
    return UsageMeter(
        usage.at, usage.cpu_seconds, use, cores, slow_since, ceiling, ceiling_at, enough, steady
    )


def _ignored_resize(resize: float, response: float) -> bool:
    """Tell whether use stayed put. Both arguments are the new value over the old."""
    if not response or abs(math.log(resize)) < math.log(PARAMETERS.significant_resize):
        return False
    # Use that moved against the resize has another cause, and proves nothing.
    return abs(math.log(response, resize)) < PARAMETERS.following_share


def _alike(one: float, other: float) -> bool:
    return other / PARAMETERS.ceiling_tolerance <= one <= other * PARAMETERS.ceiling_tolerance


def _track_activity(snapshot: Snapshot, allocation: Allocation | None) -> Activity | None:
    last, usage, goal = snapshot.state.activity, snapshot.usage, snapshot.goal
    if usage is None or allocation is None or not isinstance(goal.resizing, InPlace):
        return last
    if last is None or usage.cpu_seconds < last.cpu_seconds:
        if snapshot.started_at is None:
            return Activity(at=usage.at, cpu_seconds=usage.cpu_seconds)
        last = Activity(at=snapshot.started_at, cpu_seconds=0.0, stalled_seconds=0.0)
    seconds, work = usage.at - last.at, usage.cpu_seconds - last.cpu_seconds
    if seconds < PARAMETERS.shortest_interval:
        return last
    core_seconds = allocation.core_seconds_until(usage.at) - allocation.core_seconds_until(last.at)
    allocated, rate = core_seconds / seconds or allocation.cores, work / seconds
    is_saturated = rate >= PARAMETERS.saturated_use * allocated
    if (stalled := _seconds_stalled(last, usage, snapshot.started_at)) is None:
        # Whenever it was runnable, it got at least its request or one core.
        runnable, stalled = work / min(allocated, ONE_THREAD), 0.0
    else:
        runnable = work / ONE_THREAD + stalled
        is_saturated = is_saturated or stalled >= PARAMETERS.saturated_pressure * seconds
    runnable, peak = min(runnable, seconds), max(last.peak, rate)
    original, nearly = goal.original_cpu or 0.0, PARAMETERS.nearly_equal
    # The original request would surely have turned this many cores into work.
    original_speed = min(original, max(ONE_THREAD, peak, best_speed(goal.history.runs) or 0.0))
    is_shrunk = allocated < nearly * original
    lost, done = last.held_back
    if allocated < original_speed or (is_shrunk and is_saturated):
        lost, done = lost + runnable, done + work
    return Activity(
        at=usage.at,
        cpu_seconds=usage.cpu_seconds,
        stalled_seconds=usage.stalled_seconds,
        rate=round(rate, 4),
        is_saturated=is_saturated,
        waiting_share=round(1 - runnable / seconds, 3),
        stalled_share=round(min(stalled / seconds, 1.0), 2),
        peak=round(peak, 4),
        peak_was_saturated=is_saturated if rate >= nearly * peak else last.peak_was_saturated,
        waits=_with_wait(last.waits, usage.cpu_seconds, seconds - runnable),
        unshrunk_rate=last.unshrunk_rate if is_shrunk else round(rate, 4),
        was_slowed=last.was_slowed or (is_shrunk and rate < nearly * (last.unshrunk_rate or 0.0)),
        held_back=(round(lost, 1), round(done, 3)),
        # This is worked out afresh, since a later raise can show that it had more threads.
        seconds_slowed=round(max(lost - done / original_speed, 0.0), 1) if done else 0.0,
    )


def _seconds_stalled(last: Activity, usage: Usage, started_at: float | None) -> float | None:
    """Return the CPU pressure between two samples, or None if neither of them has any.

    A kubelet may leave it out of one sample, such as a container's first. That is no sign of
    waiting, so the gap is bridged by the interval before, or by the mean since the start.
    """
    seconds, before, after = usage.at - last.at, last.stalled_seconds, usage.stalled_seconds
    if after is None:
        return None if before is None or last.rate is None else last.stalled_share * seconds
    if before is not None:
        return max(after - before, 0.0)
    return None if started_at is None else after * seconds / max(usage.at - started_at, seconds)


def _with_wait(waits: Pairs, cpu_seconds: float, seconds: float) -> Pairs:
    """Add a wait. The two nearest merge into the later one, so that none seems over too soon."""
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


@dataclass(frozen=True, slots=True)
class _CpuClock:
    """The run's CPU time at any moment, from the meters before and after this observation."""

    start: float
    allocation: Allocation | None
    earlier: UsageMeter | None
    latest: UsageMeter

    def can_correct(self, at: float) -> bool:
        """Tell whether a new sample replaces what was only extrapolated for that time."""
        return self.latest is not self.earlier and (self.earlier is None or at > self.earlier.at)

    def read(self, at: float) -> float:
        allocation, earlier, latest = self.allocation, self.earlier, self.latest
        if at >= latest.at:
            since = allocation and cpu_seconds_since_sample(allocation, latest, at, bursts=True)
            return latest.cpu_seconds + (since or 0.0)
        if earlier is None or at < earlier.at:
            earlier, latest = UsageMeter(self.start, 0.0), earlier or latest
        if at <= earlier.at:
            return earlier.cpu_seconds
        share = (at - earlier.at) / (latest.at - earlier.at)
        return earlier.cpu_seconds + share * (latest.cpu_seconds - earlier.cpu_seconds)


def _track_progress(
    last: ProgressSample | None, progress: Progress, clock: _CpuClock
) -> ProgressSample:
    at, fraction = progress.at, min(progress.fraction, 1.0)
    if last is None or fraction < last.fraction:
        return ProgressSample(at, fraction, clock.read(at), stride=fraction)
    can_correct, stride = clock.can_correct(last.at), fraction - last.fraction
    passed = clock.read(last.at) if can_correct else last.cpu_seconds
    if not stride:
        # The first report of a fraction is the closest to the moment it was reached.
        return replace(last, cpu_seconds=passed, first_report=None) if can_correct else last
    if last.first_report:
        # No sample is as old as that report, so its CPU time stays a guess.
        return ProgressSample(at, fraction, clock.read(at), stride)
    pull = 1 - math.exp(-stride / PARAMETERS.recent_share)
    trailing = last.trailing_fraction + pull * (last.fraction - last.trailing_fraction)
    trailing_cpu = last.trailing_cpu_seconds + pull * (passed - last.trailing_cpu_seconds)
    return ProgressSample(at, fraction, clock.read(at), stride, trailing, trailing_cpu)


def _track_unsampled_progress(
    last: ProgressSample | None, progress: Progress, allocation: Allocation
) -> ProgressSample:
    """Take the allocated cores as used, but only between reports, since the start took time too."""
    at, fraction = progress.at, min(progress.fraction, 1.0)
    if last and fraction == last.fraction:
        return last
    core_seconds = allocation.core_seconds_until(at)
    if last is None or (first := last.first_report) is None or fraction < last.fraction:
        return ProgressSample(at, fraction, 0.0, fraction, first_report=(fraction, core_seconds))
    first_fraction, first_core_seconds = first
    cost = max(core_seconds - first_core_seconds, 0.0) / (fraction - first_fraction)
    stride = fraction - last.fraction
    return ProgressSample(at, fraction, cost * fraction, stride, first_report=first)
