"""How much work a run is, and how sure that is."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean, median

from kubepace.deadlinejob.pacing.history_estimate import (
    RUNS_CONSIDERED,
    HistoryEstimate,
    estimate_from_history,
)
from kubepace.deadlinejob.pacing.model import Goal, ProgressSample

# People who guess a job's work are often a quarter out, and seldom by a factor of two.
GUESS_SPREAD = 0.25
# Nothing repeats exactly: caches, clock speeds and neighbours all move CPU time.
LEAST_SPREAD = 0.02
# Runs of one job are taken to scatter this much, until enough of them say otherwise.
RUN_SPREAD = 0.08
# The same for whole jobs with one key, apart from their trend and their size. Jobs are
# hours apart, on other nodes and inputs, so even a history of equal ones leaves this doubt.
JOB_SPREAD = 0.05
# A run this many typical deviations from the median is odd, and counts as if it were no further.
ODD_RUN = 4.0
# Programs pass through phases of about this share of the run...
PHASE_SHARE = 0.4
# ...whose CPU time per percent differs by about this much.
PHASE_SPREAD = 0.18
# Reports are rounded, and work before the first or after the last is not in them.
REPORT_ERROR = 0.007
# Most programs count in whole percents, so a finer stride promises no earlier report.
FINEST_REPORT = 0.01
# Reports further apart than this can hide a whole phase, whose cost may be this far off.
SPARSE_REPORTS, HIDDEN_SPREAD = 0.05, 0.35
# Keeps logarithms finite for a run that has used no measurable CPU.
LEAST_WORK = 1e-3

_NORMAL = NormalDist()


@dataclass(frozen=True, slots=True)
class WorkEstimate:
    """A log-normal belief about CPU-seconds, since errors of estimates are factors."""

    median: float
    spread: float

    def surprise(self, done: float) -> float:
        """By how many deviations a run that is still going has passed the median."""
        return math.log(max(done, LEAST_WORK) / self.median) / self.spread

    def left(self, done: float, risk: float) -> float:
        """The work left that is exceeded only with this chance, as the run has not ended."""
        surprise = self.surprise(done)
        if surprise > 5:
            # The tail's chance would underflow. Out there it is close to exponential.
            return done * math.expm1(-math.log(risk) * self.spread / 5)
        tail = risk * 0.5 * math.erfc(surprise / math.sqrt(2))
        return max(self.median * math.exp(-self.spread * _NORMAL.inv_cdf(tail)) - done, 0.0)

    def combined(self, evidence: "WorkEstimate") -> "WorkEstimate":
        """Weigh in better evidence. A belief that it contradicts was not as sure as it seemed."""
        gap = math.log(evidence.median / self.median)
        noise = evidence.spread**2
        variance = max(self.spread**2, gap**2 - noise)
        weight = variance / (variance + noise)
        return WorkEstimate(self.median * math.exp(weight * gap), math.sqrt(weight * noise))


def expected_work(goal: Goal) -> WorkEstimate | None:
    """What is known before the run starts."""
    estimate, uncertainty = goal.estimate, goal.uncertainty
    if lesson := _lesson(goal):
        # Earlier jobs make a better guess, which this job's own runs overrule like any other.
        learnt = _learnt_work(lesson, _guess(estimate, uncertainty))
        if not goal.past_runs:
            return learnt
        estimate, uncertainty = learnt.median, learnt.spread
    return _expected_work(estimate, uncertainty, goal.past_runs[-RUNS_CONSIDERED:])


def outlier_work(goal: Goal) -> WorkEstimate | None:
    """A larger amount that earlier jobs make likely too, until this job has a run of its own."""
    lesson = None if goal.past_runs else _lesson(goal)
    if lesson is None or not lesson.feared:
        return None
    return WorkEstimate(lesson.work * math.exp(lesson.feared), max(lesson.spread, RUN_SPREAD))


def basis(goal: Goal) -> str:
    """The end of a message, if earlier jobs had a say in the plan."""
    lesson = _lesson(goal)
    return f" (learnt from {lesson.basis})" if lesson else ""


def _lesson(goal: Goal) -> HistoryEstimate | None:
    if not goal.history.runs:
        return None
    stated = JOB_SPREAD if goal.uncertainty is None else max(goal.uncertainty, LEAST_SPREAD)
    return estimate_from_history(goal.history, min(stated, JOB_SPREAD))


def _guess(estimate: float | None, uncertainty: float | None) -> WorkEstimate | None:
    if estimate is None or estimate <= 0:
        return None
    return WorkEstimate(
        estimate, GUESS_SPREAD if uncertainty is None else max(uncertainty, LEAST_SPREAD)
    )


def _learnt_work(lesson: HistoryEstimate, guess: WorkEstimate | None) -> WorkEstimate:
    typical = (
        guess.combined(WorkEstimate(lesson.work, lesson.doubt)).median if guess else lesson.work
    )
    return WorkEstimate(typical, max(lesson.spread, JOB_SPREAD))


@lru_cache(maxsize=1024)
def _expected_work(
    estimate: float | None, uncertainty: float | None, past_runs: tuple[float, ...]
) -> WorkEstimate | None:
    guess = _guess(estimate, uncertainty)
    logs = [math.log(run) for run in past_runs if run > 0]
    if not logs:
        return guess
    measured = _from_runs(logs, min(RUN_SPREAD, guess.spread) if guess else RUN_SPREAD)
    if guess is None:
        return measured
    # The guess helps to place the typical run, but cannot make runs scatter less.
    typical = guess.combined(
        WorkEstimate(measured.median, measured.spread / math.sqrt(len(logs) + 1))
    )
    return WorkEstimate(typical.median, measured.spread)


def _from_runs(logs: list[float], assumed_spread: float) -> WorkEstimate:
    count, middle = len(logs), median(logs)
    reach = ODD_RUN * max(median(abs(log - middle) for log in logs), LEAST_SPREAD)
    tamed = [min(max(log, middle - reach), middle + reach) for log in logs]
    mean = fmean(tamed)
    # The assumed spread counts as one more deviation seen.
    variance = (assumed_spread**2 + sum((log - mean) ** 2 for log in tamed)) / count
    return WorkEstimate(math.exp(mean), max(math.sqrt(variance * (1 + 1 / count)), LEAST_SPREAD))


def is_last_report(milestone: ProgressSample) -> bool:
    """Whether a sizeable part of the run is left, of which no report will tell."""
    # Half a stride of slack, since strides are seldom exactly alike.
    return milestone.stride > SPARSE_REPORTS and milestone.fraction + 1.5 * milestone.stride > 1


def reported_work(milestone: ProgressSample, done: float) -> WorkEstimate:
    """What progress alone says about the whole run."""
    fraction, spent = milestone.fraction, max(milestone.cpu_seconds, LEAST_WORK)
    # While the next report is overdue, the run is at best just short of it.
    upcoming = fraction + max(milestone.stride, FINEST_REPORT)
    if upcoming < 1 and done * fraction > spent * upcoming:
        fraction, spent = upcoming, done
    rest = 1 - fraction
    cost = spent / fraction
    stretch = fraction - milestone.trailing_fraction
    if stretch > 0 and spent > milestone.trailing_cpu_seconds:
        recent_cost = (spent - milestone.trailing_cpu_seconds) / stretch
        # The less is left, the more of it belongs to the present phase.
        cost *= (recent_cost / cost) ** (PHASE_SHARE / (PHASE_SHARE + rest))
    total = spent + rest * cost
    # Phases average out, both in the part that was seen and in the part to come.
    phases = PHASE_SHARE / (PHASE_SHARE + fraction) + PHASE_SHARE / (PHASE_SHARE + rest)
    spread = math.hypot(
        PHASE_SPREAD * math.sqrt(phases) * rest * cost / total,
        min(REPORT_ERROR / fraction, 1.0),
        HIDDEN_SPREAD * rest if is_last_report(milestone) else 0.0,
    )
    return WorkEstimate(total, spread)
