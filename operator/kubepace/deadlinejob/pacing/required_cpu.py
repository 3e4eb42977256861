"""Turns the work left into the cores that it requires, for a run that is resized in place.

The size is the work left over the time left, less the time for starting runs and waiting. It is
always large enough that more work than expected would still fit by a sprint at `cpu.max`.

- **With progress**, errors show early and can be made up. What remains is a late slowdown or a
  full node, so the run works ahead, and eases off near the end. It gives CPU back only when more
  than half is spare, since that CPU may not return.
- **Without progress**, the only news is that the run has not ended. A narrow estimate is cheap to
  pad from the start. A wide one starts near the even rate, and speeds up as the run goes on. A job
  with only a guess sprints at the end, so a short one ends early.
"""

import math
from dataclasses import dataclass, replace

from kubepace.deadlinejob.pacing.estimate import EVEN_ODDS, RunEstimate
from kubepace.deadlinejob.pacing.model import Goal, PacingState
from kubepace.deadlinejob.pacing.parameters import PARAMETERS


@dataclass(frozen=True, slots=True)
class RequiredCpu:
    """The cores that a run requires, with the thresholds for resizing it."""

    cores: float
    """The size below which the run is raised."""
    floor: float
    """The least size that is still on time."""
    raise_to: float
    settle_at: float
    """The size to start with, or to come down to."""
    shrink_above: float

    def at_least(self, cores: float) -> "RequiredCpu":
        return RequiredCpu(
            cores=max(self.cores, cores),
            floor=max(self.floor, cores),
            raise_to=max(self.raise_to, cores * PARAMETERS.steady_raise),
            settle_at=max(self.settle_at, cores * PARAMETERS.steady_settle),
            shrink_above=max(self.shrink_above, cores * PARAMETERS.steady_surplus),
        )


def required_cpu(goal: Goal, state: PacingState, estimate: RunEstimate, now: float) -> RequiredCpu:
    plain, usable = _required(goal, state, estimate, now), estimate.usable_before
    if usable is None or usable >= goal.max_cpu:
        return plain
    # A late sprint gets no further than the usable cores, so more must be done before it.
    early = _required(replace(goal, max_cpu=usable), state, estimate, now)
    return RequiredCpu(
        cores=max(plain.cores, min(early.cores, usable)),
        floor=max(plain.floor, min(early.floor, usable)),
        raise_to=max(plain.raise_to, min(early.raise_to, usable)),
        settle_at=max(plain.settle_at, min(early.settle_at, usable)),
        shrink_above=max(plain.shrink_above, early.shrink_above),
    )


def _required(goal: Goal, state: PacingState, estimate: RunEstimate, now: float) -> RequiredCpu:
    seconds = goal.deadline - now - estimate.idle_seconds
    first_report_due = min(goal.stale_after, (goal.deadline - goal.start) / 4)
    if seconds <= 0:
        cores = goal.max_cpu
    elif state.has_progress:
        return _with_progress(goal, estimate, seconds)
    elif goal.expects_progress and now - goal.start < first_report_due:
        # The first report will size the run, so any padding would only be taken back.
        cores = estimate.work_left(EVEN_ODDS) / seconds
    else:
        return _without_progress(goal, estimate, seconds)
    return RequiredCpu(cores, cores, cores, cores, shrink_above=math.inf)


def _with_progress(goal: Goal, estimate: RunEstimate, seconds_left: float) -> RequiredCpu:
    seconds, efficiency = _keep_back(seconds_left, goal.blind_spot), estimate.cpu_efficiency
    lead = max(PARAMETERS.lead * (goal.deadline - goal.start) - goal.blind_spot, 0.0)
    early = _keep_back(seconds, lead, PARAMETERS.most_lead)
    risk = PARAMETERS.last_report_risk if estimate.no_more_reports else EVEN_ODDS
    # A slowdown is as likely to be in its first half as in its second.
    likely = estimate.work_left(risk) / _mean_efficiency(estimate, estimate.slowed_for / early)
    bad_rate = estimate.work_left(PARAMETERS.progress_risk) / efficiency / seconds
    steady_share = PARAMETERS.progress_steady_share
    recoverable = _before_sprint(bad_rate, steady_share, PARAMETERS.sprint_yield * goal.max_cpu)
    cores = max(likely / early, recoverable)
    factor = PARAMETERS.progress_raise + PARAMETERS.raise_per_idle_share * (1 - efficiency)
    raise_to = cores * factor
    floor, settle_at = max(likely / seconds, recoverable), cores * PARAMETERS.progress_settle
    return RequiredCpu(cores, floor, raise_to, settle_at, settle_at * PARAMETERS.progress_surplus)


def _without_progress(goal: Goal, estimate: RunEstimate, seconds_left: float) -> RequiredCpu:
    span, spread = goal.deadline - goal.start, estimate.run.spread
    padding = max(goal.blind_spot, PARAMETERS.kept_back_per_spread * spread * span)
    seconds = _keep_back(seconds_left, padding)
    # The more of the run a slowdown has covered, the likelier that it is the program's nature.
    lasting = PARAMETERS.slowdown_weight * estimate.slowed_for**2 / max(span, seconds_left)
    paced = estimate.work_left(min(PARAMETERS.risk_per_spread * spread, PARAMETERS.most_risk))
    insurable = max(PARAMETERS.most_insured * goal.max_cpu * span - estimate.done, paced)
    risk = PARAMETERS.history_risk if goal.history.runs else PARAMETERS.no_progress_risk
    bad_rate = min(estimate.work_left(risk), insurable) / seconds
    cores = max(
        paced / seconds / _mean_efficiency(estimate, lasting / seconds),
        _before_sprint(bad_rate, PARAMETERS.no_progress_steady_share, goal.max_cpu),
        _last_call(goal, estimate, seconds_left),
        _outlier_reserve(goal, estimate, seconds),
    )
    raise_to = cores * (PARAMETERS.no_progress_raise + PARAMETERS.raise_per_spread * spread)
    settle_at = cores * PARAMETERS.no_progress_settle
    shrink_above = settle_at * PARAMETERS.no_progress_surplus
    return RequiredCpu(cores, cores, raise_to, settle_at, shrink_above)


def _last_call(goal: Goal, estimate: RunEstimate, seconds: float) -> float:
    """Return the cores with which a wildly wrong guess still fits in the last seconds."""
    is_measured = goal.past_runs or goal.history.runs
    is_guess = not is_measured and estimate.run.spread >= PARAMETERS.guess_spread
    if seconds >= goal.scaled(PARAMETERS.last_call) or not is_guess:
        return 0.0
    work = PARAMETERS.wild_guess * estimate.run.median * (1 + goal.later_runs) - estimate.done
    sprint = goal.max_cpu * max(seconds - goal.reaction_delay - goal.blind_spot, 0.0)
    return (work - sprint) / min(seconds, goal.reaction_delay)


def _outlier_reserve(goal: Goal, estimate: RunEstimate, seconds: float) -> float:
    """Return the cores that end the usual work early enough for an outlier to fit in a sprint.

    This keeps room for a larger run than usual, without paying for it until it comes.
    """
    outlier, usual, runs = estimate.outlier, estimate.run, 1 + goal.later_runs
    possible = goal.max_cpu * (goal.deadline - goal.start)
    if outlier is None or runs * outlier.median > PARAMETERS.hopeless_outlier * possible:
        return 0.0
    work = runs * outlier.left(0.0, PARAMETERS.outlier_risk) - estimate.done
    known_at = usual.median * math.exp(PARAMETERS.outlier_confirmed * usual.spread)
    until_known, sprint_cpu = known_at - estimate.done, PARAMETERS.long_sprint_yield * goal.max_cpu
    sprint = goal.reaction_delay + (work - until_known) / sprint_cpu
    steady = work / seconds
    return min(steady, until_known / (seconds - sprint)) if sprint < seconds else steady


def _keep_back(seconds: float, kept: float, most_share: float = PARAMETERS.most_kept_back) -> float:
    return max(seconds - kept, (1 - most_share) * seconds)


def _before_sprint(rate: float, steady_share: float, sprint_cpu: float) -> float:
    """Return the cores for the first share of the time, if a sprint then makes up that rate."""
    return (rate - (1 - steady_share) * sprint_cpu) / steady_share


def _mean_efficiency(estimate: RunEstimate, slowed_share: float) -> float:
    """Return the mean efficiency, if the present one lasts for this share of the time left."""
    return 1 - (1 - estimate.cpu_efficiency) * min(slowed_share, 1.0)
