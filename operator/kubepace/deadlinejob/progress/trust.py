"""When a series of reports deserves to be taken for the job's progress."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum

from kubepace.common.samples import Usage
from kubepace.deadlinejob.progress.series import Fall, Point, Series, cpu_at
from kubepace.deadlinejob.progress.wording import Form

JITTER = 0.01
"""Threads report slightly out of order. A dip this small is no fall."""
MAX_LAG = 0.2
"""Reports that are further below their peak on average have started again."""
FINISHED = 0.95
DWARFING = 6.0
"""A pass that is this many times longer than the one before is the job, and that was set-up."""
OVERRUN = 1.05
"""A total may be a little off. A number further beyond it counts something else."""
QUICK_PASS_SECONDS = 15.0
CHORE_SECONDS = 30.0
WRAP_UP_SECONDS = 10.0
IDLE_CORES = 0.005
PHASE_FACTOR = 3.5
"""How much more CPU a percent may cost than the percents before it did."""
TRUSTED_PHASE_FACTOR = 6.0
"""Wider, because a resize between two samples blurs the CPU time of the reports between them."""


class Doubt(StrEnum):
    NEW = "it has not risen often enough yet"
    FELL = "it fell, like a bar that starts again"
    QUICK = "it runs to 100% too quickly to be the whole job"
    CHORE = "it looks like a download or set-up"
    UNCHECKED = "it has yet to be compared with CPU time"
    OUT_OF_STEP = "it does not rise in step with CPU time"
    OVERRUN = "it is beyond the total"
    ONE_EPOCH = "it may cover one epoch only; set total to the number of epochs"
    ONE_STAGE = "it may cover one stage of the job only"
    OUTRAN = "a slower task is listed beside it"
    MEASUREMENT = "it measures something else"
    STALLED = "it stands still while the program uses CPU"
    OUTLIVED = "it reached 100% and the program goes on using CPU"


def begin(key: int, form: Form, point: Point, labels: tuple[int, ...]) -> Series:
    # Scores start high and progress starts low, so a high start must prove itself.
    if form is Form.BARE and point.fraction > 0.35:
        form = Form.SENTENCE
    return Series(
        key=key,
        form=form,
        since=point.at,
        first=point.fraction,
        anchor=point,
        peak=point,
        labels=labels,
    )


def advance(
    series: Series, point: Point, labels: tuple[int, ...], unordered: bool, usage: Sequence[Usage]
) -> Series:
    """The series after one more report."""
    series = measured(series, usage)
    dip = max(series.peak.fraction - point.fraction, 0.0)
    has_dipped = dip > (JITTER if series.form > Form.SENTENCE else 0.0)
    if has_dipped or series.lag is not None:
        lag = round(0.8 * (series.lag or 0.0) + 0.2 * dip, 4)
        is_back_at_start = point.fraction <= series.first and dip > 0.35 + series.burst
        may_lag = unordered and series.form > Form.SENTENCE and not series.labels
        if has_dipped and (not may_lag or is_back_at_start or lag > MAX_LAG):
            return _restart(series, point, labels, usage)
        series = replace(series, lag=lag or None)
    if point.fraction > series.peak.fraction:
        # A label that changes while the figure runs on does not name a stage.
        kept = tuple(label for label in series.labels if label in labels)
        series = replace(series, peak=point, rises=series.rises + 1, labels=kept)
        if unordered and series.fall is None and point.at - series.since <= 1:
            series = replace(series, burst=round(point.fraction - series.first, 4))
    return _compare_with_cpu(series, usage) if series.form <= Form.SENTENCE else series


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
    """Why the reports themselves do not convince."""
    if series.peak.fraction > OVERRUN:
        return Doubt.OVERRUN
    if series.outran:
        return Doubt.OUTRAN
    if series.labels:
        return Doubt.ONE_STAGE
    # A gauge wanders as far as it climbs.
    if series.lag and series.peak.fraction - series.first - series.burst < 3 * series.lag:
        return Doubt.FELL
    if series.form <= Form.SENTENCE and series.in_step is False:
        return Doubt.OUT_OF_STEP
    if series.trusted:
        return None
    if series.fall and not _has_recovered(series, series.fall):
        return Doubt.FELL
    return None if series.form is Form.NAMED else _missing_proof(series)


def doubt_since(series: Series, usage: Sequence[Usage], now: float) -> Doubt | None:
    """Why the CPU time used after the last rise speaks against the series."""
    peak = series.peak.measured(usage)
    if peak.cpu is None or not usage:
        return None
    now = min(now, usage[-1].at)
    seconds, burnt = now - peak.at, (cpu_at(usage, now) or 0.0) - peak.cpu
    if seconds <= WRAP_UP_SECONDS or burnt <= IDLE_CORES * seconds:
        return None
    if peak.fraction >= 1:
        # A job that seems done is shrunk and then burns slowly, so time alone counts too.
        is_long = seconds > max(2 * WRAP_UP_SECONDS, 0.05 * (peak.at - usage[0].at))
        return Doubt.OUTLIVED if is_long or burnt > 0.15 * peak.cpu else None
    allowance = peak.cpu * max(TRUSTED_PHASE_FACTOR / max(series.rises, 1), 0.3)
    return Doubt.STALLED if series.form is not Form.NAMED and burnt > allowance else None


def _missing_proof(series: Series) -> Doubt | None:
    pass_seconds, seconds = series.pass_seconds, series.peak.at - series.since
    if series.rises < 2 or pass_seconds is None:
        return Doubt.NEW
    if pass_seconds < QUICK_PASS_SECONDS or series.peak.fraction >= 1 or _is_small_part(series):
        return Doubt.QUICK
    if series.form is Form.CHORE and (seconds < CHORE_SECONDS or not series.in_step):
        return Doubt.CHORE
    if series.form is Form.SENTENCE and not series.in_step:
        return Doubt.UNCHECKED
    return None


def _is_small_part(series: Series) -> bool:
    """Whether far more CPU went before the series than all of it takes, as with an inner bar."""
    anchor, peak = series.anchor, series.peak
    end = peak if peak.cpu is not None else series.mark
    if anchor.cpu is None or end is None or end.cpu is None or end.fraction <= anchor.fraction:
        return False
    return anchor.cpu > 5 * (end.cpu - anchor.cpu) / (end.fraction - anchor.fraction)


def fall_of(series: Series, now: float, usage: Sequence[Usage]) -> Fall:
    """What a series leaves to the pass that follows it."""
    seconds = series.pass_seconds or now - (usage[0].at if usage else series.since)
    earlier = series.fall or Fall(0, 0.0, 0)
    return Fall(earlier.times + 1, series.peak.fraction, max(earlier.pass_seconds, round(seconds)))


def _restart(
    series: Series, point: Point, labels: tuple[int, ...], usage: Sequence[Usage]
) -> Series:
    fresh = begin(series.key, series.form, point, labels)
    return replace(fresh, fall=fall_of(series, point.at, usage), outran=series.outran)


def _has_recovered(series: Series, fall: Fall) -> bool:
    """Whether this pass is unlike the one that fell, so that it is no mere repeat."""
    seconds, pass_seconds = series.peak.at - series.since, series.pass_seconds or 0.0
    if series.rises < 2:
        return False
    before = max(fall.pass_seconds, QUICK_PASS_SECONDS)
    if fall.peak < FINISHED and seconds > 3 * before:
        return True
    if seconds > before and pass_seconds > DWARFING * before:
        return True
    if series.form <= Form.SENTENCE:
        return False
    was_set_up = fall.pass_seconds < min(QUICK_PASS_SECONDS, pass_seconds / 4)
    # After a slip the figure is soon back, while a new pass has to climb all the way.
    is_back = series.first > fall.peak / 2 or pass_seconds < max(before / 4, 2 * QUICK_PASS_SECONDS)
    was_slip = is_back and fall.peak < min(0.75, series.peak.fraction)
    return (was_set_up or was_slip) and (fall.times == 1 or series.form is Form.NAMED)


def _compare_with_cpu(series: Series, usage: Sequence[Usage]) -> Series:
    """Progress is about proportional to CPU time; a score leaps early and then creeps.

    So the CPU that a percent cost in the latest stretch must roughly account for all the
    percents before it. A costly start only adds CPU, and passes.
    """
    anchor, mark = series.anchor, series.mark or series.peak.measured(usage)
    if anchor.cpu is None or mark.cpu is None:
        return replace(series, mark=mark if mark.fraction > anchor.fraction else None)
    gained, burnt, seconds = (
        mark.fraction - anchor.fraction,
        mark.cpu - anchor.cpu,
        mark.at - anchor.at,
    )
    following = series.peak if series.peak.fraction > mark.fraction else None
    if gained <= 0 or seconds <= 0:
        return replace(series, mark=following)
    factor = TRUSTED_PHASE_FACTOR if series.trusted else PHASE_FACTOR
    least_cores = 0.05 if series.form is Form.CHORE else IDLE_CORES
    # Some programs count a step as they begin it.
    head_start = min(gained, 0.1) + 0.02
    in_step = (
        burnt > least_cores * seconds
        and anchor.fraction <= factor * anchor.cpu * gained / burnt + head_start
    )
    # A short stretch is mostly noise: it may not end trust, and it grows until it is long.
    if seconds < 10 or burnt < 0.25 * anchor.cpu:
        return replace(
            series, mark=following, in_step=series.in_step if series.trusted else in_step
        )
    # Kept after a failure, or any slow climb would pass once enough CPU had gone by.
    return replace(series, mark=following, in_step=in_step, anchor=mark if in_step else anchor)
