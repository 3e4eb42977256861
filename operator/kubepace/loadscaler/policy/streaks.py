"""Times how long the load has been high or low, and remembers its recent peaks.

A streak is measured by the samples' own clocks, and time that no sample covers is not counted. A
high streak grows once any replica has reported on a stretch of time, so a silent replica does not
delay a scale-up. A low streak grows only once every ready replica has. One sample on the other
side of the threshold ends a streak, and so does a change of the count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.loadscaler.policy.parameters import PARAMETERS
from kubepace.loadscaler.policy.snapshot import Sample
from kubepace.loadscaler.policy.utilization import Utilization, thresholds

_ROUNDING = 0.001


@dataclass(frozen=True, slots=True)
class Streak:
    """A stretch of load beyond a threshold. Its times are the samples' own."""

    since: float
    until: float
    """Time up to here has been credited or passed over, and is never counted again."""
    newest: float
    """The time of the newest sample that it has seen."""
    held: float = 0.0
    """The seconds between `since` and `until` that samples cover."""
    most_needed: int = 0
    """For a low streak, the replicas that its highest load called for."""

    def has_lasted(self, seconds: float) -> bool:
        return self.held + _ROUNDING >= seconds


@dataclass(frozen=True, slots=True)
class Peak:
    """A past load, as the fewest replicas that would have kept it under `scaleUp`."""

    at: float
    replicas: int


@dataclass(frozen=True, slots=True)
class ScalingState:
    """The policy's state, in `status.memory`. Samples up to `acted_at` start no streak."""

    high: Streak | None = None
    low: Streak | None = None
    acted_at: float | None = None
    peaks: tuple[Peak, ...] = ()


def after_scaling(state: ScalingState, at: float) -> ScalingState:
    """End both streaks, because the count or the spec has changed."""
    # By a clock that runs ahead, the samples that caused this change seem to come after it.
    seen = [streak.newest for streak in (state.high, state.low) if streak]
    return ScalingState(acted_at=max([at, *seen]), peaks=state.peaks)


def still_relevant(state: ScalingState, now: float, stale_after: float) -> ScalingState:
    """Drop what is long past, or lies in the future because a clock was set back."""
    # A slow source must be able to deliver its next sample.
    earliest = now - max(PARAMETERS.forget_after, 2 * stale_after)
    latest = now + PARAMETERS.max_skew
    high, low = (
        streak if streak and earliest <= streak.until <= latest else None
        for streak in (state.high, state.low)
    )
    acted_at = state.acted_at
    if acted_at is not None and acted_at > latest:
        acted_at = now
    return ScalingState(high, low, acted_at, state.peaks)


def extend_by_any(
    streak: Streak | None, samples: Sequence[Sample], acted_at: float | None
) -> Streak | None:
    """Add the time that any replica's sample covers."""
    newest = max(sample.at for sample in samples)
    if streak is None:
        return Streak(newest, newest, newest) if acted_at is None or newest > acted_at else None
    until, held = streak.until, streak.held
    for sample in sorted(samples, key=lambda each: each.since):
        if sample.at > until:
            held += max(0.0, sample.at - max(sample.since, until))
            until = sample.at
    return Streak(streak.since, until, until, held)


def extend_by_all(
    streak: Streak | None, samples: Sequence[Sample], acted_at: float | None
) -> Streak | None:
    """Add the time that every replica's samples cover."""
    oldest, newest = min(each.at for each in samples), max(each.at for each in samples)
    if streak is None:
        return Streak(newest, newest, newest) if acted_at is None or oldest > acted_at else None
    # Replicas sample at different moments, so their newest samples need not overlap at all. One
    # that begins within what was seen before follows on from its predecessor; a later one shows
    # a gap.
    beginnings = [sample.since for sample in samples]
    has_gap = max(beginnings) > streak.newest + PARAMETERS.max_gap
    start = max(beginnings) if has_gap else min(beginnings)
    if start <= streak.until + PARAMETERS.max_gap:
        start = streak.until
    return Streak(
        since=streak.since,
        until=max(start, oldest),
        newest=max(streak.newest, newest),
        held=streak.held + max(0.0, oldest - start),
        most_needed=streak.most_needed,
    )


def recent_peaks(
    spec: LoadScalerSpec, known: tuple[Peak, ...], usage: Utilization, now: float
) -> tuple[Peak, ...]:
    """Keep the peaks within `lookBack`, oldest first, each higher than all later ones."""
    look_back, levels = spec.scale_down.look_back, thresholds(spec.scale_up)
    if not look_back or not levels:
        return ()
    peaks = [peak for peak in known if now - look_back <= peak.at <= now + PARAMETERS.max_skew]
    if usage.samples:
        needed = usage.replicas_for(levels)
        peaks = [*(peak for peak in peaks if peak.replicas > needed), Peak(now, needed)]
    if len(peaks) > PARAMETERS.max_peaks:
        # Two peaks are joined to the safe side: the higher count, until the later time.
        peaks[-3:-1] = [Peak(peaks[-2].at, peaks[-3].replicas)]
    return tuple(peaks)
