"""MERGED: Times how long the load has been high or low, by the samples' own clocks.

What the scaling rule carries from one look at the samples to the next.

Remembers the load of `scaleDown.lookBack`, so that a burst that recurs finds its replicas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.loadscaler.policy.snapshot import Sample
from kubepace.loadscaler.policy.utilization import MAX_SKEW, Utilization, thresholds


@dataclass(frozen=True, slots=True)
class Streak:
    """A stretch of load beyond a threshold. Its times are the samples' own."""

    since: float
    until: float
    """Time up to here has been credited or passed over, and is never counted again."""
    newest: float
    """The time of the newest sample that it has seen."""
    held: float = 0.0
    """The seconds between `since` and `until` that samples vouch for."""
    most_needed: int = 0
    """Of a low streak: the replicas that its highest load called for."""


@dataclass(frozen=True, slots=True)
class Peak:
    at: float
    replicas: int
    """The fewest that would have kept the load from passing a `scaleUp` threshold."""


@dataclass(frozen=True, slots=True)
class ScalingState:
    high: Streak | None = None
    low: Streak | None = None
    acted_at: float | None = None
    """Samples up to this time start no streak."""
    peaks: tuple[Peak, ...] = ()


def after_scaling(memory: ScalingState, at: float) -> ScalingState:
    # By a clock that runs ahead, the samples that caused this change seem to come after it.
    seen = [streak.newest for streak in (memory.high, memory.low) if streak]
    return ScalingState(acted_at=max([at, *seen]), peaks=memory.peaks)


FORGET_AFTER = 300.0
SLACK = 2.0
"""A replica's samples seldom join exactly. A gap up to this long is no gap."""
_ROUNDING = 0.001


def has_lasted(streak: Streak | None, seconds: float) -> bool:
    return streak is not None and streak.held + _ROUNDING >= seconds


def still_relevant(memory: ScalingState, now: float, stale_after: float) -> ScalingState:
    """Without what is long past, or lies in the future since a clock was set back."""
    # A slow source must be able to deliver its next sample.
    earliest, latest = now - max(FORGET_AFTER, 2 * stale_after), now + MAX_SKEW
    high, low = (
        streak if streak and earliest <= streak.until <= latest else None
        for streak in (memory.high, memory.low)
    )
    acted_at = memory.acted_at
    if acted_at is not None and acted_at > latest:
        acted_at = now
    return ScalingState(high, low, acted_at, memory.peaks)


def extend_by_any(
    streak: Streak | None, samples: Sequence[Sample], acted_at: float | None
) -> Streak | None:
    """Credits the time that any replica vouches for, so that a silent one delays nothing."""
    newest = max(sample.at for sample in samples)
    if streak is None:
        return _begin(newest) if acted_at is None or newest > acted_at else None
    until, held = streak.until, streak.held
    for sample in sorted(samples, key=lambda each: each.since):
        if sample.at > until:
            held += max(0.0, sample.at - max(sample.since, until))
            until = sample.at
    return Streak(streak.since, until, until, held)


def extend_by_all(
    streak: Streak | None, samples: Sequence[Sample], acted_at: float | None
) -> Streak | None:
    """Credits time only once every replica has reported on it."""
    oldest, newest = min(each.at for each in samples), max(each.at for each in samples)
    if streak is None:
        return _begin(newest) if acted_at is None or oldest > acted_at else None
    # Replicas sample at different moments, so their newest samples need not overlap at all. One
    # that begins within what was seen before follows on from its predecessor; a later one shows
    # a gap.
    beginnings = [sample.since for sample in samples]
    has_gap = max(beginnings) > streak.newest + SLACK
    start = max(beginnings) if has_gap else min(beginnings)
    if start <= streak.until + SLACK:
        start = streak.until
    return Streak(
        since=streak.since,
        until=max(start, oldest),
        newest=max(streak.newest, newest),
        held=streak.held + max(0.0, oldest - start),
        most_needed=streak.most_needed,
    )


def _begin(at: float) -> Streak:
    return Streak(since=at, until=at, newest=at)


MOST_PEAKS = 32
"""They are kept in the status."""


def recent_peaks(
    spec: LoadScalerSpec, known: tuple[Peak, ...], usage: Utilization, now: float
) -> tuple[Peak, ...]:
    """Oldest first, and each higher than all that came after it."""
    look_back, levels = spec.scale_down.look_back, thresholds(spec.scale_up)
    if not look_back or not levels:
        return ()
    peaks = [peak for peak in known if now - look_back <= peak.at <= now + MAX_SKEW]
    if usage.samples:
        ratio = max(usage.percent(resource) / level for resource, level in levels.items())
        needed = math.ceil(round(len(usage.samples) * ratio, 4))
        peaks = [*(peak for peak in peaks if peak.replicas > needed), Peak(now, needed)]
    if len(peaks) > MOST_PEAKS:
        # Joined to the safe side: the higher count, until the later time.
        peaks[-3:-1] = [Peak(peaks[-2].at, peaks[-3].replicas)]
    return tuple(peaks)
