"""Estimates how much work a run has in all, how much of it is done, and how sure that is.

The work is a median and a spread. Each of these sources refines those before it:

1. The user's `work.cpuSeconds`, with `work.uncertainty`.
2. Earlier jobs (`history_estimate`), which outweigh that guess as they agree with each other.
3. This job's finished runs. They overrule what they contradict, but one odd run hardly counts.
4. Progress, as CPU time per percent, so far and lately. It outweighs the rest as it grows.
5. The fact that the run has not ended: the longer it goes on, the more work is likely.

CPU that is used above the request counts as work done, but is never planned on.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean, median

from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing import run_profile
from kubepace.deadlinejob.pacing.history_estimate import HistoryEstimate, estimate_from_history
from kubepace.deadlinejob.pacing.model import Forecast, Goal, InPlace, PacingState, ProgressSample
from kubepace.deadlinejob.pacing.observe import cpu_seconds_since_sample, is_starved
from kubepace.deadlinejob.pacing.parameters import PARAMETERS

EVEN_ODDS = 0.5
# This keeps logarithms finite for a run that has used no measurable CPU.
_LEAST_WORK = 1e-3
_NORMAL = NormalDist()


@dataclass(frozen=True, slots=True)
class WorkEstimate:
    """A log-normal distribution of CPU-seconds, since the errors of estimates are factors."""

    median: float
    spread: float

    def z_score(self, done: float) -> float:
        """Return by how many deviations that much work exceeds the median."""
        return math.log(max(done, _LEAST_WORK) / self.median) / self.spread

    def left(self, done: float, risk: float) -> float:
        """Return the work left that is exceeded with this chance, given that the run goes on."""
        z_score = self.z_score(done)
        if z_score > 5:
            # The tail's chance would underflow. Out there it is close to exponential.
            return done * math.expm1(-math.log(risk) * self.spread / 5)
        tail = risk * 0.5 * math.erfc(z_score / math.sqrt(2))
        return max(self.median * math.exp(-self.spread * _NORMAL.inv_cdf(tail)) - done, 0.0)

    def combined(self, evidence: "WorkEstimate") -> "WorkEstimate":
        """Weigh in better evidence. An estimate that it contradicts is first widened to fit."""
        gap = math.log(evidence.median / self.median)
        noise = evidence.spread**2
        variance = max(self.spread**2, gap**2 - noise)
        weight = variance / (variance + noise)
        return WorkEstimate(self.median * math.exp(weight * gap), math.sqrt(weight * noise))


@dataclass(slots=True, kw_only=True)
class RunEstimate:
    """The work and the idle time that lie ahead of a run and the runs that follow it."""

    run: WorkEstimate
    later_run: WorkEstimate
    later_runs: int
    usual: WorkEstimate | None
    """The work that was expected before the run started."""
    outlier: WorkEstimate | None
    """The larger work that the run may turn out to have, once it has passed the usual amount."""
    done: float
    """The CPU-seconds used until now, counting none that a stale sample leaves in doubt."""
    no_more_reports: bool
    idle_seconds: float
    start_seconds: float
    wait_seconds: float | None
    """The time for which a whole run is not runnable. It is None until one has been timed."""
    cpu_efficiency: float
    efficiency_of: float | None
    """The cores that were allocated while `cpu_efficiency` was measured."""
    is_starved: bool
    """Whether the efficiency is poor because the node gives the run less than it requests."""
    slowed_for: float
    """The seconds for which the efficiency has been poor."""
    ceiling: float | None
    usable_before: float | None
    """The most cores that the program could use in earlier jobs."""

    @property
    def leaves_cpu_idle(self) -> bool:
        return self.cpu_efficiency < PARAMETERS.idle_at_max and not self.is_starved

    def work_left(self, risk: float) -> float:
        """Return the work of this run and the later ones that is exceeded with this chance."""
        left = self.run.left(self.done, risk)
        if self.later_runs:
            left += self.later_runs * self.later_run.left(0.0, risk)
        return left

    def forecast(self, goal: Goal, allocated: float | None) -> Forecast:
        efficiency, usable = self.cpu_efficiency, self.ceiling
        is_idle = self.leaves_cpu_idle and allocated == self.efficiency_of
        if is_idle and allocated and allocated >= goal.max_cpu:
            efficiency, usable = 1.0, allocated * efficiency
        if usable is None and self.usable_before:
            usable = self.usable_before
            # The cores above that were idle, which must not count as a slowdown as well.
            efficiency = min(efficiency * max((self.efficiency_of or 0.0) / usable, 1.0), 1.0)
        left = self.run.left(self.done, EVEN_ODDS)
        return Forecast(
            work_left=left + self.later_runs * self.later_run.median,
            run_work=self.done + left,
            idle_seconds=self.idle_seconds,
            cpu_efficiency=efficiency,
            usable_cpu=usable,
        )


def metrics_stale(goal: Goal, state: PacingState, now: float) -> bool:
    return state.meter is None or now - state.meter.at > goal.stale_after


def estimate_run(
    goal: Goal, state: PacingState, now: float, read_at: float | None = None
) -> RunEstimate | None:
    """Estimate the run, if anything tells its work. `read_at` is when progress was last read."""
    done, meter, allocation = _work_done(goal, state, now), state.meter, state.allocation
    run = usual = expected_work(goal)
    no_more_reports, outlier = False, outlier_work(goal)
    if state.progress and state.has_progress:
        sample = run_profile.linearise_progress(state.progress, goal.history)
        no_more_reports = _is_last_report(sample)
        done_when_read = done if read_at is None else _done_by(goal, state, read_at)
        reported = _reported_work(sample, done_when_read)
        run = usual.combined(reported) if usual else reported
    # Waiting to see whether this run is the outlier pays only where a raise is free.
    elif run and outlier and not _may_wait_and_see(goal, run, done):
        run, outlier = outlier, None
    if run is None:
        return None

    if (gap := goal.run_gap) is None:
        gap = run_profile.usual_start(goal.history) or PARAMETERS.usual_start
    idle_seconds = goal.later_runs * gap
    if allocation is None:
        idle_seconds += gap
    elif allocation.resumes_at is not None:
        idle_seconds += max(allocation.resumes_at - now, 0.0)
    waits = _waits(goal, run.median)
    waited = state.activity.seconds_waited if state.activity else 0.0
    if waits:
        idle_seconds += waits.left(done / run.median, waited) + goal.later_runs * waits.seconds
    efficiency, ceiling = 1.0, None
    # The usual waiting is in `idle_seconds`, and must not count again as a slowdown.
    if meter and not (waits and 0 < waited < PARAMETERS.usual_waiting * waits.seconds):
        ceiling = meter.ceiling
        if ceiling is None and meter.use is not None and meter.use_of:
            efficiency = min(max(meter.use / meter.use_of, PARAMETERS.least_efficiency), 1.0)
    slow_since = meter.slow_since if meter else None
    return RunEstimate(
        run=run,
        later_run=_later_run(goal, usual, run, done) if goal.later_runs else run,
        later_runs=goal.later_runs,
        usual=usual,
        outlier=outlier,
        done=done,
        no_more_reports=no_more_reports,
        idle_seconds=idle_seconds,
        start_seconds=gap,
        wait_seconds=waits.seconds if waits else None,
        cpu_efficiency=efficiency,
        efficiency_of=meter.use_of if meter else None,
        is_starved=is_starved(state.activity, meter),
        slowed_for=0.0 if slow_since is None else max(now - slow_since, 0.0),
        ceiling=ceiling,
        usable_before=run_profile.top_speed(goal.history, meter),
    )


def expected_work(goal: Goal) -> WorkEstimate | None:
    """Return what is known of a run's work before it starts."""
    guess = None
    if goal.estimate is not None and goal.estimate > 0:
        guess = WorkEstimate(goal.estimate, _stated_spread(goal, PARAMETERS.guess_spread))
    if learnt := _from_history(goal):
        # Earlier jobs make a better guess, which this job's own runs overrule like any other.
        typical = WorkEstimate(learnt.work, learnt.error)
        typical = guess.combined(typical) if guess else typical
        guess = WorkEstimate(typical.median, max(learnt.spread, PARAMETERS.job_spread))
    runs = goal.past_runs[-PARAMETERS.runs_considered :]
    return _with_own_runs(guess, runs) if runs else guess


def outlier_work(goal: Goal) -> WorkEstimate | None:
    """Return a larger amount that earlier jobs make likely too, until a run of this job ends."""
    learnt = None if goal.past_runs else _from_history(goal)
    if learnt is None or not learnt.outlier:
        return None
    spread = max(learnt.spread, PARAMETERS.run_spread)
    return WorkEstimate(learnt.work * math.exp(learnt.outlier), spread)


def describe_work(work: float) -> str:
    return "under 1 CPU-second" if work < 1 else f"about {plural(round(work), 'CPU-second')}"


def describe_work_left(goal: Goal, work: float, seconds: float) -> str:
    """Return a sentence with the figures behind a plan, and what earlier jobs had to do with it."""
    when = f"in {format_duration(seconds)}" if seconds > 0 else "after its deadline"
    source = f" (learnt from {learnt.description})" if (learnt := _from_history(goal)) else ""
    return f"The job has {describe_work(work)} of work to do {when}{source}"


def _stated_spread(goal: Goal, default: float) -> float:
    return default if goal.uncertainty is None else max(goal.uncertainty, PARAMETERS.least_spread)


def _from_history(goal: Goal) -> HistoryEstimate | None:
    if not goal.history.runs:
        return None
    spread = min(_stated_spread(goal, PARAMETERS.job_spread), PARAMETERS.job_spread)
    return estimate_from_history(goal.history, spread)


@lru_cache(maxsize=1024)
def _with_own_runs(guess: WorkEstimate | None, runs: tuple[float, ...]) -> WorkEstimate | None:
    if not (logs := [math.log(run) for run in runs if run > 0]):
        return guess
    count, middle, least = len(logs), median(logs), PARAMETERS.least_spread
    reach = PARAMETERS.odd_run_deviations * max(median(abs(log - middle) for log in logs), least)
    clipped = [min(max(log, middle - reach), middle + reach) for log in logs]
    mean = fmean(clipped)
    # The assumed spread counts as one more deviation seen.
    assumed = min(PARAMETERS.run_spread, guess.spread) if guess else PARAMETERS.run_spread
    variance = (assumed**2 + sum((log - mean) ** 2 for log in clipped)) / count
    typical, spread = math.exp(mean), max(math.sqrt(variance * (1 + 1 / count)), least)
    if guess:
        # The guess helps to place the typical run, but cannot make runs scatter less.
        typical = guess.combined(WorkEstimate(typical, spread / math.sqrt(count + 1))).median
    return WorkEstimate(typical, spread)


def _may_wait_and_see(goal: Goal, usual: WorkEstimate, done: float) -> bool:
    is_usual_so_far = usual.z_score(done) <= PARAMETERS.outlier_confirmed
    return is_usual_so_far and isinstance(goal.resizing, InPlace)


def _is_last_report(sample: ProgressSample) -> bool:
    """Tell whether a sizeable part of the run is left, of which no report will tell."""
    # There is half a stride of slack, since strides are seldom exactly alike.
    return sample.stride > PARAMETERS.sparse_reports and sample.fraction + 1.5 * sample.stride > 1


def _reported_work(sample: ProgressSample, done: float) -> WorkEstimate:
    """Estimate the whole run from its progress alone."""
    fraction, spent = sample.fraction, max(sample.cpu_seconds, _LEAST_WORK)
    # While the next report is overdue, the run is at best just short of it.
    upcoming = fraction + max(sample.stride, PARAMETERS.finest_report)
    if upcoming < 1 and done * fraction > spent * upcoming:
        fraction, spent = upcoming, done
    rest, cost, phase = 1 - fraction, spent / fraction, PARAMETERS.phase_share
    stretch = fraction - sample.trailing_fraction
    if stretch > 0 and spent > sample.trailing_cpu_seconds:
        recent_cost = (spent - sample.trailing_cpu_seconds) / stretch
        # The less is left, the more of it belongs to the present phase.
        cost *= (recent_cost / cost) ** (phase / (phase + rest))
    total = spent + rest * cost
    # Phases average out, both in the part that was seen and in the part to come.
    phases = phase / (phase + fraction) + phase / (phase + rest)
    spread = math.hypot(
        PARAMETERS.phase_spread * math.sqrt(phases) * rest * cost / total,
        min(PARAMETERS.report_error / fraction, 1.0),
        PARAMETERS.hidden_spread * rest if _is_last_report(sample) else 0.0,
    )
    return WorkEstimate(total, spread)


def _later_run(
    goal: Goal, usual: WorkEstimate | None, run: WorkEstimate, done: float
) -> WorkEstimate:
    """Estimate the average later run. This one counts as one more among those measured."""
    this_run = done + run.left(done, EVEN_ODDS)
    if usual is None or not goal.past_runs:
        return WorkEstimate(this_run, run.spread)
    seen = len(goal.past_runs) + 1
    averaging = math.sqrt(min(1 / seen + 1 / goal.later_runs, 1.0))
    return WorkEstimate(usual.median + (this_run - usual.median) / seen, usual.spread * averaging)


def _waits(goal: Goal, work: float) -> run_profile.Waits | None:
    if not isinstance(goal.resizing, InPlace):
        return None
    earlier = run_profile.expected_waits(goal.history, work)
    if goal.run_wait is None or (earlier and earlier.seconds >= goal.run_wait):
        return earlier
    return run_profile.Waits(goal.run_wait)


def _work_done(goal: Goal, state: PacingState, now: float) -> float:
    """Extrapolate the CPU time used. Once its newest sample is stale, a run counts as stalled."""
    allocation, meter, sample = state.allocation, state.meter, state.progress
    reported = sample.cpu_seconds if sample else 0.0
    if allocation is None:
        return meter.cpu_seconds if meter else reported
    if meter:
        until = min(max(now, meter.at), meter.at + goal.stale_after)
        since = cpu_seconds_since_sample(allocation, meter, until, bursts=False)
        return max(meter.cpu_seconds + since, reported)
    if sample and reported:
        until = min(max(now, sample.at), sample.at + goal.stale_after)
        since = allocation.core_seconds_until(until) - allocation.core_seconds_until(sample.at)
        return reported + since
    # The first sample takes a while. Beyond that, the run may not even have started.
    unsampled = min(allocation.cores, allocation.before) * goal.stale_after
    return min(allocation.core_seconds_until(now), unsampled)


def _done_by(goal: Goal, state: PacingState, at: float) -> float:
    """Return the CPU time used by a moment that may be before the newest sample."""
    meter, sample = state.meter, state.progress
    if meter is None or sample is None or at >= meter.at:
        return _work_done(goal, state, at)
    if at <= sample.at:
        return sample.cpu_seconds
    share = (at - sample.at) / (meter.at - sample.at)
    return sample.cpu_seconds + share * (meter.cpu_seconds - sample.cpu_seconds)
