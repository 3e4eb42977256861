"""Estimates a run's work from the work of earlier jobs and their size hints.

Work is in logarithms here, so a slope is a growth rate and a deviation is a factor.

- **Size hints.** Work is a fixed part and a part in proportion to the hint. Each fixed share is
  tried, and counts by how well it fits, so a hint that explains nothing is ignored.
- **Levels.** The runs are split at change points into levels of like work. One run far from the
  rest is set aside, and two in a row are the new level. Of just two unlike runs, the smaller is
  expected, unless it was nearly empty.
- **Outliers.** A higher level may well come next if the last run was on it, if the job dropped
  from it lately, as at a weekend, or if it recurs, as a weekly full run does.
- **Trends.** A flat trend, a steady one and one that began lately each count by how well they
  fit. Few runs, scattered runs and trends that disagree all widen the uncertainty.

Nothing but a size hint or progress foretells the first run after a jump. The `reserve` covers it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import geometric_mean, median, median_low
from typing import NamedTuple

from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.model import History
from kubepace.deadlinejob.pacing.parameters import PARAMETERS

# Hints that are absurdly far apart must not overflow a plan. These bound the ratio of two inputs,
# the CPU-seconds, and the spread.
_MOST_TIMES, _MOST_WORK, _WIDEST_SPREAD = 1e12, 1e15, 10.0
# A message names a slope from this size on, and the hint if it explains this share of a run.
_NOTABLE_SLOPE, _NOTABLE_SHARE = 0.025, 0.15
# The caches have an entry for each job that the operator can serve.
_CACHED = 16_384


@dataclass(frozen=True, slots=True)
class HistoryEstimate:
    """The work that earlier jobs predict for the next run."""

    work: float
    error: float
    """The standard error of `work` as the typical amount."""
    spread: float
    """The standard deviation of one run."""
    outlier: float
    """The logarithm of how many times `work` the next run may well be, or 0."""
    description: str


class _Run(NamedTuple):
    age: int
    """How many runs it was before the coming one."""
    log_work: float


_Level = list[_Run]


@dataclass(frozen=True, slots=True)
class _Fit:
    """One model of the runs, and the work that it expects of the next."""

    log_work: float
    variance: float
    """The variance of `log_work` itself."""
    scatter: float
    """The variance of single runs around it."""
    slope: float
    log_likelihood: float
    """How well it explains the runs. Only differences between fits mean anything."""
    outlier: float = 0.0

    def residual(self, run: _Run) -> float:
        return run.log_work + self.slope * run.age - self.log_work


def estimate_from_history(history: History, assumed_spread: float) -> HistoryEstimate | None:
    runs = [run for run in history.runs[-PARAMETERS.runs_considered :] if run.cpu_seconds > 0]
    # An empty input shows nothing of what data costs, but is the best guide to the next empty one.
    alike = [run for run in runs if (run.size == 0) == (history.size == 0)]
    runs = alike or (runs if history.size == 0 else [])
    if not runs:
        return None
    # Plain numbers make a cache key that is quick to hash, and keeps no curve alive.
    works = tuple([run.cpu_seconds for run in runs])
    if history.size is None or all(run.size is None for run in runs[-PARAMETERS.hint_lifetime :]):
        return _without_hint(works, assumed_spread)
    return _with_hint(works, tuple([run.size for run in runs]), history.size, assumed_spread)


@lru_cache(maxsize=_CACHED)
def _without_hint(works: tuple[float, ...], assumed_spread: float) -> HistoryEstimate:
    runs = [_Run(len(works) - index, math.log(work)) for index, work in enumerate(works)]
    return _summarise(_fit_levels(runs, assumed_spread), len(runs), scaled=False)


@lru_cache(maxsize=_CACHED)
def _with_hint(
    works: tuple[float, ...], sizes: tuple[float | None, ...], size: float, assumed_spread: float
) -> HistoryEstimate:
    """Estimate from the runs that had a hint, each scaled to this job's size."""
    hinted = [
        (len(works) - index, work, its_size)
        for index, (work, its_size) in enumerate(zip(works, sizes, strict=True))
        if its_size is not None
    ]
    seen = [its_size for _, _, its_size in hinted if its_size > 0] or [size or 1.0]
    typical = geometric_mean(seen)

    def cost(of: float, fixed: float) -> float:
        share = fixed + (1 - fixed) * min(of / typical, _MOST_TIMES)
        return math.log(max(share, PARAMETERS.empty_input_share))

    fits = []
    for fixed, prior in zip(PARAMETERS.fixed_shares, PARAMETERS.fixed_share_priors, strict=True):
        runs = [
            _Run(age, math.log(work) + cost(size, fixed) - cost(its_size, fixed))
            for age, work, its_size in hinted
        ]
        fit = _fit_levels(runs, assumed_spread)
        fits.append(replace(fit, log_likelihood=fit.log_likelihood + math.log(prior)))
    fit, shares = _blend(fits), zip(_weights(fits), PARAMETERS.fixed_shares, strict=True)
    explained = 1 - sum(weight * fixed for weight, fixed in shares)
    beyond = PARAMETERS.beyond_spread * math.log(min(max(size / max(seen), 1.0), _MOST_TIMES))
    fit = replace(fit, variance=fit.variance + beyond**2)
    return _summarise(fit, len(hinted), scaled=explained > _NOTABLE_SHARE)


def _summarise(fit: _Fit, count: int, *, scaled: bool) -> HistoryEstimate:
    words = [plural(count, "earlier run")]
    if scaled:
        words.append("scaled by size")
    if count > 2 and abs(fit.slope) >= _NOTABLE_SLOPE:
        direction = "growing" if fit.slope > 0 else "shrinking"
        words.append(f"{direction} {abs(math.expm1(fit.slope)):.0%} a run")
    widening = 1 + PARAMETERS.few_runs_widening / max(count, 2) ** 3
    spread = math.sqrt(fit.variance + fit.scatter) * widening
    if outlier := fit.outlier if fit.outlier > spread else 0.0:
        words.append("with room for a larger one")
    work, error = math.exp(min(fit.log_work, math.log(_MOST_WORK))), math.sqrt(fit.variance)
    return HistoryEstimate(work, error, min(spread, _WIDEST_SPREAD), outlier, ", ".join(words))


def _fit_levels(runs: Sequence[_Run], assumed_spread: float) -> _Fit:
    """Fit the level that the job is on, and find any outlier above it. Runs are oldest first."""
    step, jump = _usual_step(runs)
    levels = _split_at_change_points(runs, step, jump)
    if _ends_in_a_leap(levels, assumed_spread):
        levels.append([levels[-1].pop()])
    if len(levels) == 1:
        return _fit_trend(levels, assumed_spread**2)
    present = _present_level(levels)
    others = [level for level in levels if level is not present]
    assumed = assumed_spread**2 + (PARAMETERS.level_as_scatter * jump) ** 2
    fit = _fit_trend([*others, present], assumed)

    def height(run: _Run) -> float:
        return 0.0 if run in present else fit.residual(run)

    heights = [height(run) for run in runs]
    left = [median(map(height, level)) for level in others if _may_return(level, present, runs)]
    outlier = max(heights[-1], _recurring_height(heights, jump), *left, 0.0)
    log_likelihood = fit.log_likelihood - PARAMETERS.level_cost * len(others)
    return replace(fit, log_likelihood=log_likelihood, outlier=outlier)


def _usual_step(runs: Sequence[_Run]) -> tuple[float, float]:
    """Return the usual step from one run to the next, and the departure from it that is a jump."""
    if len(runs) == 1:
        return 0.0, PARAMETERS.least_jump
    # One odd run makes two odd steps, which among few would be the median.
    middle = median(run.log_work for run in runs)
    furthest = max(runs, key=lambda run: abs(run.log_work - middle))
    rest = [run for run in runs if run is not furthest]
    gap, steps = min(abs(furthest.log_work - run.log_work) for run in rest), _steps(rest)
    widest = max(map(abs, steps), default=0.0)
    is_lone = gap > max(PARAMETERS.lone_steps * widest, math.log(PARAMETERS.lone_factor))
    steps = steps if is_lone else _steps(runs)
    step = median([0.0, *steps])
    jump = PARAMETERS.jump_steps * median_low([abs(each - step) for each in steps] or [0.0])
    return step, max(min(jump, 2 * widest) if is_lone else jump, PARAMETERS.least_jump)


def _steps(runs: Sequence[_Run]) -> list[float]:
    return [(new.log_work - old.log_work) / (old.age - new.age) for old, new in pairwise(runs)]


def _split_at_change_points(runs: Sequence[_Run], step: float, jump: float) -> list[_Level]:
    """Group the runs into levels of like work. The level that was visited last comes last."""
    levels: list[_Level] = []
    for run in runs:
        for level in reversed(levels):
            last = level[-1]
            if abs(run.log_work - last.log_work - step * (last.age - run.age)) <= jump:
                levels.remove(level)
                break
        else:
            level = []
        levels.append([*level, run])
    return levels


def _ends_in_a_leap(levels: list[_Level], assumed_spread: float) -> bool:
    """Tell whether the last run alone rose above its trend, though by too little to be a jump."""
    *earlier, last = levels[-1]
    if len(earlier) < PARAMETERS.settled_after:
        return False
    fit, leap = _fit_trend([*levels[:-1], earlier], assumed_spread**2), PARAMETERS.leap_deviations
    before, now = fit.residual(earlier[-1]), fit.residual(last)
    spread = max(math.sqrt(fit.variance + fit.scatter), assumed_spread)
    return now > leap * spread and before < now / leap


def _present_level(levels: list[_Level]) -> _Level:
    if established := [level for level in levels if len(level) > 1]:
        return established[-1]
    # Any run may be the odd one. A run that is planned for the lower can still be raised.
    empty_below = max(level[0].log_work for level in levels) - math.log(PARAMETERS.empty_factor)
    working = (level for level in levels if level[0].log_work > empty_below)
    return min(working, key=lambda level: level[0].log_work)


def _may_return(level: _Level, present: _Level, runs: Sequence[_Run]) -> bool:
    if len(level) > 1:
        return sum(run.age < level[-1].age for run in runs) <= PARAMETERS.drop_remembered
    # A job's very first run may have been its usual level, with a weekend after it.
    return len(present) == 1 or (level[0] == runs[0] and len(runs) <= 3)


def _recurring_height(heights: list[float], jump: float) -> float:
    """Return the height that was reached on two separate occasions."""
    spells = groupby(heights, key=lambda height: height > jump / 2)
    peaks = sorted(max(spell) for is_high, spell in spells if is_high)
    return peaks[-2] if len(peaks) > 1 else 0.0


class _Regression:
    """The sums of a weighted regression with one slope, and an intercept for each level."""

    def __init__(self, levels: Sequence[_Level], onset: float = math.inf) -> None:
        self.xx = self.xy = self.yy = self.freedom = self.runs = 0.0
        # The last level is the present one, so its centre is the one that stays in `x` and `y`.
        for level in levels:
            fading = PARAMETERS.history_fading
            rows = [(fading ** (age - 1), -min(age, onset), y) for age, y in level]
            self.weight = sum(w for w, _, _ in rows)
            self.x = sum(w * x for w, x, _ in rows) / self.weight
            self.y = sum(w * y for w, _, y in rows) / self.weight
            for w, x, y in rows:
                self.xx += w * (x - self.x) ** 2
                self.xy += w * (x - self.x) * (y - self.y)
                self.yy += w * (y - self.y) ** 2
                self.freedom += w * (1 - w / self.weight)
            self.runs += self.weight

    def flat(self, assumed: float) -> _Fit:
        scatter = (assumed + self._misfit(0.0)) / (self.freedom + 1)
        log_likelihood = math.log(PARAMETERS.flat_prior) - self.runs / 2 * math.log(scatter)
        return _Fit(self.y, scatter / self.weight, scatter, 0.0, log_likelihood)

    def sloped(self, assumed: float, usual: float, prior: float) -> _Fit:
        steepest, spread = self.xy / self.xx if self.xx else 0.0, PARAMETERS.slope_spread
        noise = (assumed + self._misfit(steepest)) / max(self.freedom, 1.0)
        # Few or scattered runs leave the slope near the usual one.
        slope_variance = 1 / (self.xx / noise + 1 / spread**2)
        slope = slope_variance * (self.xy / noise + usual / spread**2)
        scatter = (assumed + self._misfit(slope)) / (self.freedom + 1)
        log_likelihood = (
            math.log(prior * math.sqrt(slope_variance) / spread)
            - ((slope - usual) / spread) ** 2 / 2
            - self.runs / 2 * math.log(scatter)
        )
        uneven = PARAMETERS.uneven_step * slope
        variance = scatter / self.weight + slope_variance * self.x**2 + uneven**2
        return _Fit(self.y - slope * self.x, variance, scatter, slope, log_likelihood)

    def _misfit(self, slope: float) -> float:
        return max(self.yy - 2 * slope * self.xy + slope**2 * self.xx, 0.0)


def _fit_trend(levels: Sequence[_Level], assumed: float) -> _Fit:
    """Fit the last of the levels. `assumed` is a squared deviation that counts as one more run."""
    whole, oldest = _Regression(levels), max(level[0].age for level in levels)
    growing = whole.sloped(assumed, PARAMETERS.usual_slope, PARAMETERS.growing_prior)
    shrinking = whole.sloped(assumed, -PARAMETERS.usual_slope, PARAMETERS.shrinking_prior)
    lately = [
        _Regression(levels, onset).sloped(assumed, PARAMETERS.usual_slope, PARAMETERS.onset_prior)
        for onset in PARAMETERS.onsets
        if onset + PARAMETERS.settled_after <= oldest and _grew_before_last(levels, onset)
    ]
    return _blend([whole.flat(assumed), growing, shrinking, *lately])


def _grew_before_last(levels: Sequence[_Level], onset: int) -> bool:
    sums = _Regression([level for level in (*levels[:-1], levels[-1][:-1]) if level], onset)
    return sums.xy > PARAMETERS.least_slope * sums.xx > 0


def _weights(fits: Sequence[_Fit]) -> list[float]:
    best = max(fit.log_likelihood for fit in fits)
    odds = [math.exp(fit.log_likelihood - best) for fit in fits]
    total = sum(odds)
    return [each / total for each in odds]


def _blend(fits: Sequence[_Fit]) -> _Fit:
    """Average the fits by their likelihood. Their disagreement adds to the variance."""
    weighted = list(zip(_weights(fits), fits, strict=True))
    mean = sum(w * fit.log_work for w, fit in weighted)
    largest, best = max(weighted, key=lambda each: each[0])
    return _Fit(
        log_work=mean,
        variance=sum(w * (fit.variance + (fit.log_work - mean) ** 2) for w, fit in weighted),
        scatter=sum(w * fit.scatter for w, fit in weighted),
        slope=sum(w * fit.slope for w, fit in weighted),
        log_likelihood=best.log_likelihood - math.log(largest),
        outlier=sum(w * fit.outlier for w, fit in weighted),
    )
