"""Follows one series of reports, and decides whether it can be trusted as the job's progress.

The proof that a series needs depends on its `Clarity`. The user's own pattern, endpoint or query is
trusted at once, and a bar, a count or a lone percentage after two rises. A number in any other
sentence must also rise in step with CPU time, and one worded like set-up must last as well.

`Doubt` lists what withholds or ends trust. A series that fell recovers after a single slip, or when
its new pass is far longer than the old. A job's stages are weighed by their CPU time, since the
second may cost ten times the first.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from kubepace.common.samples import Usage
from kubepace.deadlinejob.progress.figures import Clarity
from kubepace.deadlinejob.progress.parameters import PARAMETERS


class Doubt(StrEnum):
    """A reason not to trust a series. The name is stored, and the user is shown the value."""

    NEW = "it has not risen often enough yet"
    FELL = "it fell, like a bar that starts again"
    QUICK = "it runs to 100% too quickly to be the whole job"
    CHORE = "it looks like a download or set-up"
    UNCHECKED = "it has yet to be compared with CPU time"
    OUT_OF_STEP = "it does not rise in step with CPU time"
    OVERRUN = "it is more than the total"
    ONE_EPOCH = "it may cover one epoch only; set total to the number of epochs"
    ONE_STAGE = "it may cover one stage of the job only"
    OUTRAN = "a slower task is listed beside it"
    MEASUREMENT = "it measures something else"
    STALLED = "it stands still while the program uses CPU"
    OUTLIVED = "it reached 100% and the program goes on using CPU"


class Point(NamedTuple):
    """One report of a series. Its CPU time is filled in when a later sample arrives."""

    at: float
    fraction: float
    cpu: float | None = None

    def measured(self, usage: Sequence[Usage]) -> "Point":
        if self.cpu is not None or (cpu := cpu_at(usage, self.at)) is None:
            return self
        return self._replace(cpu=round(cpu, 2))


class Costs(NamedTuple):
    """The CPU time of a job's stages. Its points count every stage as an equal share."""

    anchor: Point
    """The first point of the stretch whose cost is being measured."""
    mark: Point | None = None
    """A later point, which waits here for a CPU sample."""
    costliest: float = 0.0
    """The CPU time of the costliest stage that has ended."""
    discount: float | None = None
    """The factor that turns equal shares into shares of the job's CPU time, once it is known."""

    def measured(self, usage: Sequence[Usage]) -> "Costs":
        mark = self.mark and self.mark.measured(usage)
        return self._replace(anchor=self.anchor.measured(usage), mark=mark)


class Fall(NamedTuple):
    """What a series had reached before it last fell."""

    times: int
    peak: float
    pass_seconds: int
    """How long a whole pass from 0 to 100% took, or would have taken."""


class LoopPosition(NamedTuple):
    """The last report as it was printed, inside an outer loop."""

    round: int
    fraction: float
    overall: bool
    """Whether it ran on from one round into the next, and so counts the whole job."""


class Row(NamedTuple):
    """The last report as a row of a table. Rows have one layout and different names."""

    layout: int
    name: int
    at: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """The reports of one shape, such as every `n/1000` in a log, summed up."""

    key: int
    clarity: Clarity
    anchor: Point
    """Where the stretch begins that is next compared with CPU time."""
    mark: Point | None = None
    """Where that stretch ends. It waits here for a CPU sample."""
    peak: Point
    """The last rise."""
    rises: int = 0
    in_step: bool | None = None
    """The outcome of the last comparison with CPU time."""
    trusted: bool = False
    fall: Fall | None = None
    step: LoopPosition | None = None
    since: float
    first: float
    """The fraction at `since`, when this pass was first seen."""
    burst: float = 0.0
    """How far it rose in its first second, as when each thread begins an item."""
    lag: float | None = None
    """How far the recent reports were below the peak, on average, if they are out of order."""
    labels: tuple[int, ...] = ()
    """The labels that have stood beside every report of this pass."""
    row: Row | None = None
    outran: bool = False
    """Whether another row of its table was slower."""
    costs: Costs | None = None
    backlog: float | None = None
    """What a countdown with no total began at."""

    @property
    def fraction(self) -> float:
        """The peak, less the items that were begun or overtaken and have not ended."""
        unfinished = 0.0 if self.lag is None else max(self.lag, self.burst) + self.lag / 2
        return max(min(self.peak.fraction, 1.0) - unfinished, 0.0)

    @property
    def pass_seconds(self) -> float | None:
        """The time from 0 to 100% at the pace seen so far."""
        gained = self.peak.fraction - self.first
        return (self.peak.at - self.since) / gained if gained > 0 else None

    def pack(self) -> str:
        """Return one short string, since a few series with field names would crowd a status."""
        flags = [None if self.in_step is None else int(self.in_step), int(self.trusted)]
        start = [self.key, self.clarity, self.since, self.first, self.rises]
        points = [self.anchor, self.mark, self.peak, self.fall, self.step]
        rest = [self.row, self.labels, self.burst, self.lag, self.outran, self.costs, self.backlog]
        while rest and rest[-1] in (None, (), 0):
            rest.pop()
        return json.dumps([*start, *flags, *points, *rest], separators=(",", ":"))

    @classmethod
    def unpack(cls, packed: str) -> "Series | None":
        """Return None for what another version wrote. The series is then learnt again."""
        try:
            key, clarity, since, first, rises, in_step, trusted, *points = json.loads(packed)
            anchor, mark, peak, fall, step, *rest = points
            row, labels, burst, lag, outran, costs, backlog = rest + [None] * (7 - len(rest))
            return cls(
                key=key,
                clarity=Clarity(clarity),
                since=since,
                first=first,
                rises=rises,
                in_step=None if in_step is None else bool(in_step),
                trusted=bool(trusted),
                anchor=Point(*anchor),
                mark=mark and Point(*mark),
                peak=Point(*peak),
                fall=fall and Fall(*fall),
                step=step and LoopPosition(*step),
                row=row and Row(*row),
                labels=tuple(labels or ()),
                burst=burst or 0.0,
                lag=lag,
                outran=bool(outran),
                costs=costs and Costs(Point(*costs[0]), costs[1] and Point(*costs[1]), *costs[2:]),
                backlog=backlog,
            )
        except (ValueError, TypeError, LookupError):
            return None


def cpu_at(usage: Sequence[Usage], at: float) -> float | None:
    """Interpolate the CPU time. It is unknown after the newest sample, as the size may change."""
    for earlier, later in pairwise(usage):
        if at <= later.at and earlier.at < later.at:
            share = max(at - earlier.at, 0.0) / (later.at - earlier.at)
            return earlier.cpu_seconds + share * (later.cpu_seconds - earlier.cpu_seconds)
    return None


def begin(key: int, clarity: Clarity, point: Point, labels: tuple[int, ...]) -> Series:
    if clarity is Clarity.BARE and point.fraction > PARAMETERS.high_start:
        clarity = Clarity.SENTENCE
    at, first, _ = point
    return Series(
        key=key, clarity=clarity, since=at, first=first, anchor=point, peak=point, labels=labels
    )


def advance(
    series: Series, point: Point, labels: tuple[int, ...], unordered: bool, usage: Sequence[Usage]
) -> Series:
    """Return the series after one more report."""
    series = measured(series, usage)
    dip = max(series.peak.fraction - point.fraction, 0.0)
    has_dipped = dip > (PARAMETERS.jitter if series.clarity > Clarity.SENTENCE else 0.0)
    if has_dipped or series.lag is not None:
        lag = round(0.8 * (series.lag or 0.0) + 0.2 * dip, 4)
        is_deep = dip > PARAMETERS.high_start + series.burst
        is_back_at_start = is_deep and point.fraction <= series.first
        may_lag = unordered and series.clarity > Clarity.SENTENCE and not series.labels
        if has_dipped and (not may_lag or is_back_at_start or lag > PARAMETERS.max_lag):
            return _restart(series, point, labels, usage)
        series = replace(series, lag=lag or None)
    if point.fraction > series.peak.fraction:
        # A label that changes while the figure runs on does not name a stage.
        kept = tuple(label for label in series.labels if label in labels)
        series = replace(series, peak=point, rises=series.rises + 1, labels=kept)
        if unordered and series.fall is None and point.at - series.since <= 1:
            series = replace(series, burst=round(point.fraction - series.first, 4))
    return _compare_with_cpu(series, usage) if series.clarity <= Clarity.SENTENCE else series


def _restart(
    series: Series, point: Point, labels: tuple[int, ...], usage: Sequence[Usage]
) -> Series:
    fresh = begin(series.key, series.clarity, point, labels)
    return replace(fresh, fall=fall_of(series, point.at, usage), outran=series.outran)


def fall_of(series: Series, now: float, usage: Sequence[Usage]) -> Fall:
    """Sum up a series for the pass that follows it."""
    seconds = series.pass_seconds or now - (usage[0].at if usage else series.since)
    earlier = series.fall or Fall(0, 0.0, 0)
    return Fall(earlier.times + 1, series.peak.fraction, max(earlier.pass_seconds, round(seconds)))


def measured(series: Series, usage: Sequence[Usage]) -> Series:
    """Note CPU times while the samples around them are still at hand."""
    return replace(
        series,
        anchor=series.anchor.measured(usage),
        mark=series.mark and series.mark.measured(usage),
        peak=series.peak.measured(usage),
        costs=series.costs and series.costs.measured(usage),
    )


def doubt_in(series: Series) -> Doubt | None:
    """Return what the reports themselves show against the series, if anything."""
    if series.peak.fraction > PARAMETERS.overrun:
        return Doubt.OVERRUN
    if series.outran:
        return Doubt.OUTRAN
    if series.labels:
        return Doubt.ONE_STAGE
    # A gauge wanders as far as it climbs.
    if series.lag and series.peak.fraction - series.first - series.burst < 3 * series.lag:
        return Doubt.FELL
    if series.clarity <= Clarity.SENTENCE and series.in_step is False:
        return Doubt.OUT_OF_STEP
    if series.trusted:
        return None
    if series.fall and not _has_recovered(series, series.fall):
        return Doubt.FELL
    return None if series.clarity is Clarity.CONFIGURED else _missing_proof(series)


def doubt_since(series: Series, usage: Sequence[Usage], now: float) -> Doubt | None:
    """Return what the CPU time used after the last rise shows against the series, if anything."""
    peak = series.peak.measured(usage)
    if peak.cpu is None or not usage:
        return None
    now = min(now, usage[-1].at)
    seconds, used = now - peak.at, (cpu_at(usage, now) or 0.0) - peak.cpu
    if seconds <= PARAMETERS.wrap_up_seconds or used <= PARAMETERS.idle_cores * seconds:
        return None
    if peak.fraction >= 1:
        # A job that seems done is shrunk and then works slowly, so time alone counts too.
        is_long = seconds > max(2 * PARAMETERS.wrap_up_seconds, 0.05 * (peak.at - usage[0].at))
        return Doubt.OUTLIVED if is_long or used > 0.15 * peak.cpu else None
    allowance = peak.cpu * max(
        PARAMETERS.trusted_phase_factor / max(series.rises, 1), PARAMETERS.stall_share
    )
    return Doubt.STALLED if series.clarity is not Clarity.CONFIGURED and used > allowance else None


def _missing_proof(series: Series) -> Doubt | None:
    pass_seconds, seconds = series.pass_seconds, series.peak.at - series.since
    if series.rises < 2 or pass_seconds is None:
        return Doubt.NEW
    is_quick = pass_seconds < PARAMETERS.quick_pass_seconds or series.peak.fraction >= 1
    if is_quick or _is_small_part(series):
        return Doubt.QUICK
    is_proven = series.in_step and seconds >= PARAMETERS.setup_seconds
    if series.clarity is Clarity.SETUP and not is_proven:
        return Doubt.CHORE
    if series.clarity is Clarity.SENTENCE and not series.in_step:
        return Doubt.UNCHECKED
    return None


def _is_small_part(series: Series) -> bool:
    """Tell whether far more CPU went before the series than it takes, as with an inner bar."""
    anchor, peak = series.anchor, series.peak
    end = peak if peak.cpu is not None else series.mark
    if anchor.cpu is None or end is None or end.cpu is None or end.fraction <= anchor.fraction:
        return False
    return anchor.cpu > 5 * (end.cpu - anchor.cpu) / (end.fraction - anchor.fraction)


def _has_recovered(series: Series, fall: Fall) -> bool:
    """Tell whether this pass is unlike the one that fell, so that it is no mere repeat."""
    seconds, pass_seconds = series.peak.at - series.since, series.pass_seconds or 0.0
    if series.rises < 2:
        return False
    before = max(fall.pass_seconds, PARAMETERS.quick_pass_seconds)
    if fall.peak < PARAMETERS.finished and seconds > 3 * before:
        return True
    if seconds > before and pass_seconds > PARAMETERS.longer_pass * before:
        return True
    if series.clarity <= Clarity.SENTENCE:
        return False
    was_set_up = fall.pass_seconds < min(PARAMETERS.quick_pass_seconds, pass_seconds / 4)
    # After a slip the figure is soon back, while a new pass has to climb all the way.
    is_back = series.first > fall.peak / 2 or pass_seconds < max(
        before / 4, 2 * PARAMETERS.quick_pass_seconds
    )
    was_slip = is_back and fall.peak < min(0.75, series.peak.fraction)
    return (was_set_up or was_slip) and (fall.times == 1 or series.clarity is Clarity.CONFIGURED)


def _compare_with_cpu(series: Series, usage: Sequence[Usage]) -> Series:
    """Check that the series rises in step with CPU time. A score leaps early and then creeps.

    The CPU that a percent cost in the latest stretch must roughly account for all the percents
    before it. A costly start only adds CPU, and passes.
    """
    anchor, mark = series.anchor, series.mark or series.peak.measured(usage)
    if anchor.cpu is None or mark.cpu is None:
        return replace(series, mark=mark if mark.fraction > anchor.fraction else None)
    gained, used = mark.fraction - anchor.fraction, mark.cpu - anchor.cpu
    seconds = mark.at - anchor.at
    following = series.peak if series.peak.fraction > mark.fraction else None
    if gained <= 0 or seconds <= 0:
        return replace(series, mark=following)
    factor = PARAMETERS.trusted_phase_factor if series.trusted else PARAMETERS.phase_factor
    is_setup = series.clarity is Clarity.SETUP
    least_cores = PARAMETERS.setup_idle_cores if is_setup else PARAMETERS.idle_cores
    # Some programs count a step as they begin it.
    head_start = min(gained, 0.1) + 0.02
    in_step = (
        used > least_cores * seconds
        and anchor.fraction <= factor * anchor.cpu * gained / used + head_start
    )
    # A short stretch is mostly noise: it may not end trust, and it grows until it is long.
    if seconds < 10 or used < 0.25 * anchor.cpu:
        return replace(
            series, mark=following, in_step=series.in_step if series.trusted else in_step
        )
    # The anchor stays after a failure, or any slow climb would pass once enough CPU had gone by.
    return replace(series, mark=following, in_step=in_step, anchor=mark if in_step else anchor)


def weigh_stages(
    costs: Costs | None, point: Point, stages: int, is_foreseeable: bool, usage: Sequence[Usage]
) -> Costs:
    """Add one report to the costs. Each stage to come is taken to cost as much as the costliest."""
    if costs is None:
        return Costs(point)
    anchor, waiting, costliest, discount = costs.measured(usage)
    mark = waiting or point
    if anchor.cpu is None or mark.cpu is None:
        return Costs(anchor, mark, costliest, discount)
    following = None if mark is point else point
    begin, end = anchor.fraction * stages, mark.fraction * stages
    first, current = (min(int(position + 1e-4), stages - 1) for position in (begin, end))
    if end - begin >= PARAMETERS.least_stretch and mark.cpu > anchor.cpu:
        cost = (mark.cpu - anchor.cpu) / (end - begin)
        if current > first and end - begin >= 0.5:
            costliest = round(max(costliest, cost), 2)
        if is_foreseeable or first == stages - 1:
            highest = max(cost, costliest)
            left = (current + 1 - end) * (cost if current == first else highest)
            left += (stages - current - 1) * highest
            discount = round(min(mark.cpu / (mark.cpu + left) / mark.fraction, 1.0), 4)
    return Costs(mark if current > first else anchor, following, costliest, discount)
