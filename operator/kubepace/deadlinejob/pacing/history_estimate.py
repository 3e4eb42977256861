"""MERGED: What the work of earlier jobs, and their size hints, say about this one's.

Tells odd runs and lasting jumps from a job's usual scatter.

Whether a job's work is flat or grows, and what the next run will then be.

Work is in logarithms here, so a slope is a growth rate and a deviation is a factor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import geometric_mean, median, median_low
from typing import NamedTuple

from kubepace.deadlinejob.pacing.model import History

# Each run counts this much of the one after it, since growth itself changes.
FADING = 0.96
# The weight of each course before any run is seen. Data mostly grows, and to miss that is late.
FLAT, GROWING, SHRINKING = 0.44, 0.53, 0.03
# The usual slope of a trend, and how much trends differ.
USUAL_SLOPE, SLOPE_SPREAD = 0.085, 0.05
# Growth is uneven: the next step may differ from the slope by this share of it.
UNEVEN_STEP = 0.5
# Growth may also have begun only this many runs ago, each with this weight.
ONSETS, LATE_ONSET = (3, 5, 8, 12), 0.06
# One run is no trend, so such growth must show at least this slope without the last.
LEAST_SLOPE = 0.02
# Only after this many runs is there a flat course for growth to depart from.
SETTLED_AFTER = 4


class Point(NamedTuple):
    age: int
    """How many runs before the coming one."""
    log_work: float


@dataclass(frozen=True, slots=True)
class Fit:
    """One account of the runs, and what it expects of the next."""

    log_work: float
    doubt: float
    """The variance of `log_work` itself."""
    scatter: float
    """The variance of single runs around it."""
    slope: float
    support: float
    """The logarithm of how well it explains the runs. Only differences mean anything."""


def shares(fits: Sequence[Fit]) -> list[float]:
    best = max(fit.support for fit in fits)
    odds = [math.exp(fit.support - best) for fit in fits]
    total = sum(odds)
    return [each / total for each in odds]


def blend(fits: Sequence[Fit]) -> Fit:
    """Each counts by its support, and their disagreement is doubt."""
    weighted = list(zip(shares(fits), fits, strict=True))
    mean = sum(share * fit.log_work for share, fit in weighted)
    largest, best = max(weighted, key=lambda each: each[0])
    return Fit(
        log_work=mean,
        doubt=sum(share * (fit.doubt + (fit.log_work - mean) ** 2) for share, fit in weighted),
        scatter=sum(share * fit.scatter for share, fit in weighted),
        slope=sum(share * fit.slope for share, fit in weighted),
        support=best.support - math.log(largest),
    )


class _Sums:
    """Of a weighted regression with one slope, and a height of its own for each level."""

    def __init__(self, levels: Sequence[Sequence[Point]], onset: float = math.inf) -> None:
        self.xx = self.xy = self.yy = self.freedom = self.runs = 0.0
        # The last level is the present one, so its centre is the one that stays.
        for level in levels:
            weighted = [(FADING ** (age - 1), -min(age, onset), y) for age, y in level]
            self.weight = sum(w for w, _, _ in weighted)
            self.x = sum(w * x for w, x, _ in weighted) / self.weight
            self.y = sum(w * y for w, _, y in weighted) / self.weight
            for w, x, y in weighted:
                self.xx += w * (x - self.x) ** 2
                self.xy += w * (x - self.x) * (y - self.y)
                self.yy += w * (y - self.y) ** 2
                self.freedom += w * (1 - w / self.weight)
            self.runs += self.weight

    def misfit(self, slope: float) -> float:
        return max(self.yy - 2 * slope * self.xy + slope**2 * self.xx, 0.0)


def fit_trend(levels: Sequence[Sequence[Point]], assumed: float) -> Fit:
    """For the last of the levels. `assumed` is a squared deviation that counts as one more seen."""
    sums = _Sums(levels)
    growing = _sloped(sums, assumed, USUAL_SLOPE, GROWING)
    shrinking = _sloped(sums, assumed, -USUAL_SLOPE, SHRINKING)
    oldest = max(level[0].age for level in levels)
    lately = [
        _sloped(_Sums(levels, onset), assumed, USUAL_SLOPE, LATE_ONSET)
        for onset in ONSETS
        if onset + SETTLED_AFTER <= oldest and _grew_before_last(levels, onset)
    ]
    return blend([_flat(sums, assumed), growing, shrinking, *lately])


def _grew_before_last(levels: Sequence[Sequence[Point]], onset: int) -> bool:
    sums = _Sums([level for level in (*levels[:-1], levels[-1][:-1]) if level], onset)
    return sums.xy > LEAST_SLOPE * sums.xx > 0


def _flat(sums: _Sums, assumed: float) -> Fit:
    scatter = (assumed + sums.misfit(0.0)) / (sums.freedom + 1)
    support = math.log(FLAT) - sums.runs / 2 * math.log(scatter)
    return Fit(sums.y, scatter / sums.weight, scatter, 0.0, support)


def _sloped(sums: _Sums, assumed: float, usual: float, chance: float) -> Fit:
    steepest = sums.xy / sums.xx if sums.xx else 0.0
    noise = (assumed + sums.misfit(steepest)) / max(sums.freedom, 1.0)
    # Few or scattered runs leave the slope near the usual one.
    slope_doubt = 1 / (sums.xx / noise + 1 / SLOPE_SPREAD**2)
    slope = slope_doubt * (sums.xy / noise + usual / SLOPE_SPREAD**2)
    scatter = (assumed + sums.misfit(slope)) / (sums.freedom + 1)
    support = (
        math.log(chance * math.sqrt(slope_doubt) / SLOPE_SPREAD)
        - ((slope - usual) / SLOPE_SPREAD) ** 2 / 2
        - sums.runs / 2 * math.log(scatter)
    )
    doubt = scatter / sums.weight + slope_doubt * sums.x**2 + (UNEVEN_STEP * slope) ** 2
    return Fit(sums.y - slope * sums.x, doubt, scatter, slope, support)


# A run is on another level if it is this many typical steps away, and at least this far.
ODD_STEP, LEAST_JUMP = 6.0, 0.28
# A further level may be mere scatter, so it counts as a deviation of this share of the reach.
LEVEL_AS_SCATTER = 0.4
# The support that an account loses by each further level: about one run in fifty is odd.
LEVEL_COST = 4.0
# A run stands alone if it is this many of the others' largest step from them all, and this far.
LONE_STEP, LEAST_LONE = 3.0, math.log(1.6)
# A run that is this many times smaller than another had nothing to do.
EMPTY = 20.0
# A last run this many deviations above a settled course has left it.
SURPRISE = 3.0
# A level that the job dropped from is feared for this many runs, which outlasts a long weekend.
DROP_REMEMBERED = 5

Level = list[Point]


@dataclass(frozen=True, slots=True)
class Reading:
    fit: Fit
    """Of the level that the job is on."""
    feared: float = 0.0
    """How far above that the next run may well be, in logarithms."""


def read_runs(points: Sequence[Point], assumed_spread: float) -> Reading:
    """The points are oldest first."""
    step, reach = _usual_step(points)
    levels = _levels(points, step, reach)
    if _ends_in_a_leap(levels, assumed_spread):
        levels.append([levels[-1].pop()])
    if len(levels) == 1:
        return Reading(fit_trend(levels, assumed_spread**2))
    present = _present(levels)
    others = [level for level in levels if level is not present]
    assumed = assumed_spread**2 + (LEVEL_AS_SCATTER * reach) ** 2
    fit = fit_trend([*others, present], assumed)
    fit = replace(fit, support=fit.support - LEVEL_COST * len(others))

    def height(point: Point) -> float:
        return 0.0 if point in present else point.log_work + fit.slope * point.age - fit.log_work

    heights = [height(point) for point in points]
    left = [median(map(height, level)) for level in others if _may_return(level, present, points)]
    return Reading(fit, max(heights[-1], _recurring(heights, reach), *left, 0.0))


def _present(levels: list[Level]) -> Level:
    """It takes two runs to make a level the job's own."""
    if established := [level for level in levels if len(level) > 1]:
        return established[-1]
    # Any may be the odd one. A run that starts on the lower can still turn to the higher.
    empty_below = max(level[0].log_work for level in levels) - math.log(EMPTY)
    working = (level for level in levels if level[0].log_work > empty_below)
    return min(working, key=lambda level: level[0].log_work)


def _may_return(level: Level, present: Level, points: Sequence[Point]) -> bool:
    if len(level) > 1:
        return sum(point.age < level[-1].age for point in points) <= DROP_REMEMBERED
    # A job's first run was all that it had for a level, and a weekend may have followed.
    return len(present) == 1 or (level[0] == points[0] and len(points) <= 3)


def _ends_in_a_leap(levels: list[Level], assumed_spread: float) -> bool:
    """Whether the last run alone rose above a course, though by too little to be a jump."""
    *earlier, last = levels[-1]
    if len(earlier) < SETTLED_AFTER:
        return False
    fit = fit_trend([*levels[:-1], earlier], assumed_spread**2)
    before, now = (run.log_work + fit.slope * run.age - fit.log_work for run in (earlier[-1], last))
    spread = max(math.sqrt(fit.doubt + fit.scatter), assumed_spread)
    return now > SURPRISE * spread and before < now / SURPRISE


def _usual_step(points: Sequence[Point]) -> tuple[float, float]:
    """From one run to the next, and how far from it a step is still usual."""
    if len(points) == 1:
        return 0.0, LEAST_JUMP
    # One odd run makes two odd steps, which among few would be the median.
    middle = median(point.log_work for point in points)
    furthest = max(points, key=lambda point: abs(point.log_work - middle))
    rest = [point for point in points if point is not furthest]
    gap, steps = min(abs(furthest.log_work - point.log_work) for point in rest), _steps(rest)
    widest = max(map(abs, steps), default=0.0)
    is_lone = gap > max(LONE_STEP * widest, LEAST_LONE)
    steps = steps if is_lone else _steps(points)
    step = median([0.0, *steps])
    reach = ODD_STEP * median_low([abs(each - step) for each in steps] or [0.0])
    return step, max(min(reach, 2 * widest) if is_lone else reach, LEAST_JUMP)


def _steps(points: Sequence[Point]) -> list[float]:
    return [(new.log_work - old.log_work) / (old.age - new.age) for old, new in pairwise(points)]


def _levels(points: Sequence[Point], step: float, reach: float) -> list[Level]:
    """Runs of like work. The level that was visited last comes last."""
    levels: list[Level] = []
    for point in points:
        for level in reversed(levels):
            last = level[-1]
            if abs(point.log_work - last.log_work - step * (last.age - point.age)) <= reach:
                levels.remove(level)
                break
        else:
            level = []
        level.append(point)
        levels.append(level)
    return levels


def _recurring(heights: list[float], reach: float) -> float:
    """The height reached on two separate occasions, as by a weekly full run."""
    spells = groupby(heights, key=lambda height: height > reach / 2)
    peaks = sorted(max(spell) for is_high, spell in spells if is_high)
    return peaks[-2] if len(peaks) > 1 else 0.0


# Older runs say more about an older program or input than about this one.
RUNS_CONSIDERED = 20
# The share of a typical run that is the same for any input, and its chance before any is seen.
# With a share of 1 the hint says nothing.
FIXED_SHARES = {0.0: 0.4, 0.1: 0.2, 0.25: 0.14, 0.45: 0.1, 0.7: 0.06, 0.9: 0.03, 1.0: 0.07}
# Cost need not stay linear: the deviation added for each e-fold beyond the largest size seen.
BEYOND_SPREAD = 0.12
# The scatter of few runs is itself unsure, so it is widened by this over their number cubed.
FEW_RUNS = 3.0
# Even an empty input takes this share of a typical run.
LEAST_SHARE = 0.01
# Hints that are absurdly far apart must not overflow a plan: the most times that an input is
# taken to be another, the most CPU-seconds, and the widest deviation.
MOST_TIMES, MOST_WORK, WIDEST_SPREAD = 1e12, 1e15, 10.0
# If none of this many last runs had a hint, older hints are out of date.
HINT_MEMORY = 5
# A message names a slope from this size on, and the hint if it explains this share of a run.
NOTABLE_SLOPE, NOTABLE_SHARE = 0.025, 0.15
# One for each job that the operator can serve.
CACHED = 16_384


@dataclass(frozen=True, slots=True)
class HistoryEstimate:
    """Deviations are those of the logarithm."""

    work: float
    doubt: float
    """Of `work` as the typical amount."""
    spread: float
    """Of one run."""
    feared: float
    """The logarithm of how many times `work` the next run may well be."""
    basis: str
    """In plain words."""


def estimate_from_history(history: History, assumed_spread: float) -> HistoryEstimate | None:
    runs = [run for run in history.runs[-RUNS_CONSIDERED:] if run.cpu_seconds > 0]
    # An empty input shows nothing of what data costs, but is the best guide to the next empty one.
    alike = [run for run in runs if (run.size == 0) == (history.size == 0)]
    runs = alike or (runs if history.size == 0 else [])
    if not runs:
        return None
    # Plain numbers make a key that is quick to hash, and keeps no curve alive.
    works = tuple([run.cpu_seconds for run in runs])
    if history.size is None or all(run.size is None for run in runs[-HINT_MEMORY:]):
        return _without_hint(works, assumed_spread)
    return _with_hint(works, tuple([run.size for run in runs]), history.size, assumed_spread)


@lru_cache(maxsize=CACHED)
def _without_hint(works: tuple[float, ...], assumed_spread: float) -> HistoryEstimate:
    points = [Point(len(works) - index, math.log(work)) for index, work in enumerate(works)]
    return _lesson(read_runs(points, assumed_spread), len(points), scaled=False)


@lru_cache(maxsize=CACHED)
def _with_hint(
    works: tuple[float, ...], sizes: tuple[float | None, ...], size: float, assumed_spread: float
) -> HistoryEstimate:
    """From the runs that had a hint, each scaled to this job's size."""
    hinted = [
        (len(works) - index, work, its_size)
        for index, (work, its_size) in enumerate(zip(works, sizes, strict=True))
        if its_size is not None
    ]
    seen = [its_size for _, _, its_size in hinted if its_size > 0] or [size or 1.0]
    typical = geometric_mean(seen)

    def cost(of: float, fixed: float) -> float:
        return math.log(max(fixed + (1 - fixed) * min(of / typical, MOST_TIMES), LEAST_SHARE))

    readings = []
    for fixed, chance in FIXED_SHARES.items():
        points = [
            Point(age, math.log(work) + cost(size, fixed) - cost(its_size, fixed))
            for age, work, its_size in hinted
        ]
        reading = read_runs(points, assumed_spread)
        fit = replace(reading.fit, support=reading.fit.support + math.log(chance))
        readings.append(replace(reading, fit=fit))
    fits = [reading.fit for reading in readings]
    weights, fit = shares(fits), blend(fits)
    heeded = 1 - sum(weight * fixed for weight, fixed in zip(weights, FIXED_SHARES, strict=True))
    beyond = BEYOND_SPREAD * math.log(min(max(size / max(seen), 1.0), MOST_TIMES))
    feared = sum(weight * each.feared for weight, each in zip(weights, readings, strict=True))
    blended = Reading(replace(fit, doubt=fit.doubt + beyond**2), feared)
    return _lesson(blended, len(hinted), scaled=heeded > NOTABLE_SHARE)


def _lesson(reading: Reading, count: int, *, scaled: bool) -> HistoryEstimate:
    fit = reading.fit
    words = ["1 earlier run" if count == 1 else f"{count} earlier runs"]
    if scaled:
        words.append("scaled by size")
    if count > 2 and abs(fit.slope) >= NOTABLE_SLOPE:
        direction = "growing" if fit.slope > 0 else "shrinking"
        words.append(f"{direction} {abs(math.expm1(fit.slope)):.0%} a run")
    spread = math.sqrt(fit.doubt + fit.scatter) * (1 + FEW_RUNS / max(count, 2) ** 3)
    feared = reading.feared if reading.feared > spread else 0.0
    if feared:
        words.append("with room for a larger one")
    return HistoryEstimate(
        work=math.exp(min(fit.log_work, math.log(MOST_WORK))),
        doubt=math.sqrt(fit.doubt),
        spread=min(spread, WIDEST_SPREAD),
        feared=feared,
        basis=", ".join(words),
    )
