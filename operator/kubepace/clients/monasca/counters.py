"""Adds up the CPU counters of containers, which Monasca knows only as series of samples.

A series is one set of dimensions, so one name on one host. Containers that follow each other
there share it, and each counts from zero.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kubepace.common.samples import Usage

TICKS_PER_SECOND = 100
CLOCK_SLACK = 3.0
"""How much earlier than `since` a container may seem to have begun, and still count."""
SAME_ROUND = 1.0
"""An agent stamps the two counters of one round up to this far apart."""

SeriesKey = tuple[tuple[str, str], ...]
Point = tuple[float, float]
Series = Mapping[SeriesKey, Sequence[Point]]


@dataclass(frozen=True, slots=True)
class _SeriesTotal:
    """The running total of one series up to some sample, in ticks."""

    at: float
    user: float
    system: float
    began_in_time: bool
    samples_since: int
    """How many samples the present container has at or after `since`."""
    ended: float = 0.0
    """What the earlier containers that count have used."""
    ended_at: float | None = None

    @property
    def counted(self) -> tuple[float | None, float]:
        """The time of the newest sample that counts, and the total by then."""
        if self.began_in_time and self.samples_since:
            return self.at, self.ended + self.user + self.system
        return self.ended_at, self.ended


@dataclass(frozen=True, slots=True)
class CpuCounters:
    """The CPU time of the containers that began at or after `since`, and where to read on."""

    dimensions: SeriesKey
    since: float
    read_from: float
    """Samples before this are settled. Later ones are read again, since some arrive late."""
    settled: tuple[tuple[SeriesKey, _SeriesTotal], ...] = ()
    usage: Usage | None = None

    def advanced(self, user: Series, system: Series, settle_before: float) -> "CpuCounters":
        """Add all samples from `read_from` on, which must come oldest first."""
        read_from = max(self.read_from, settle_before)
        settled, totals = dict(self.settled), dict(self.settled)
        for key, points in user.items():
            for at, ticks in points:
                system_ticks = value_in_same_round(system.get(key, ()), at)
                totals[key] = _add(totals.get(key), at, ticks, system_ticks, self.since)
                if at < read_from:
                    settled[key] = totals[key]
        counted = [totals[key].counted for key in sorted(totals)]
        times = [at for at, _ in counted if at is not None]
        seconds = sum(ticks for _, ticks in counted) / TICKS_PER_SECOND
        return replace(
            self,
            read_from=read_from,
            settled=tuple(sorted(settled.items())),
            usage=Usage(max(times), seconds) if times else None,
        )


def value_in_same_round(points: Sequence[Point], at: float) -> float | None:
    """Return the sample that the agent took together with another metric's at `at`."""
    after = bisect_left(points, at, key=lambda point: point[0])
    near = [(abs(time - at), value) for time, value in points[max(0, after - 1) : after + 1]]
    distance, value = min(near, default=(SAME_ROUND, 0.0))
    return value if distance < SAME_ROUND else None


def _add(
    last: _SeriesTotal | None, at: float, user: float, system: float | None, since: float
) -> _SeriesTotal:
    earliest, is_since = since - CLOCK_SLACK, int(at >= since)
    if last is None or user < last.user or (system is not None and system < last.system):
        ended_at, ended = last.counted if last else (None, 0.0)
        return _SeriesTotal(at, user, system or 0.0, at >= earliest, is_since, ended, ended_at)
    # A fast container can pass a slow one's last value before it is first sampled, so that no
    # drop is seen. Its first two samples then point back to a start that is late enough.
    overtook = last.samples_since == 1 and _extrapolated_start(last, at, user) >= earliest
    return replace(
        last,
        at=at,
        user=user,
        system=last.system if system is None else system,
        began_in_time=last.began_in_time or overtook,
        samples_since=last.samples_since + is_since,
    )


def _extrapolated_start(last: _SeriesTotal, at: float, user: float) -> float:
    """Return when the counter was zero, had it always risen as it did since the last sample."""
    if user == last.user:
        return float("-inf")
    return last.at - last.user * (at - last.at) / (user - last.user)
