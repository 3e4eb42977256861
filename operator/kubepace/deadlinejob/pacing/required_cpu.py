"""MERGED: How many cores the work ahead calls for.

The shares and risks here were settled by simulation: docs/figures.md says how to check a change.

Keeps room for a larger run than usual, without paying for it until it comes.
"""

import math
from dataclasses import dataclass, replace

from kubepace.deadlinejob.pacing.estimate import EVEN_ODDS, FEAR_CONFIRMED, RunEstimate
from kubepace.deadlinejob.pacing.model import Goal, PacingState
from kubepace.deadlinejob.pacing.parameters import BLIND_SPOT, REACTION, STALE_AFTER, scaled
from kubepace.deadlinejob.pacing.work import GUESS_SPREAD

# A larger run with this chance of being exceeded must still fit.
FEARED_RISK = 0.15
# A long sprint is likely to meet a slowdown or the program's own limit.
LONG_SPRINT_YIELD = 0.6
# No room is kept for a larger run that is this many times what the maximum could do.
HOPELESS = 1.2


def outlier_reserve(goal: Goal, outlook: RunEstimate, seconds: float) -> float:
    """The cores that end the usual work early enough for the rest to fit in a sprint."""
    feared, usual, runs = outlook.feared, outlook.run, 1 + goal.later_runs
    possible = goal.max_cpu * (goal.deadline - goal.start)
    if feared is None or runs * feared.median > HOPELESS * possible:
        return 0.0
    work = runs * feared.left(0.0, FEARED_RISK) - outlook.done
    until_known = usual.median * math.exp(FEAR_CONFIRMED * usual.spread) - outlook.done
    sprint = scaled(REACTION, goal) + (work - until_known) / (LONG_SPRINT_YIELD * goal.max_cpu)
    steady = work / seconds
    return min(steady, until_known / (seconds - sprint)) if sprint < seconds else steady


# Reserves never take more of the time left, so they are spent as the deadline nears
# instead of forcing a sprint towards an earlier one.
MOST_RESERVED = 0.4
# Room above a steady need, so that the next sample does not undo a resize.
STEADY_RAISE, STEADY_SETTLE, STEADY_TOO_MUCH = 1.2, 1.1, 1.6


@dataclass(frozen=True, slots=True)
class RequiredCpu:
    cores: float
    """Holding less than this calls for a raise."""
    floor: float
    """The least that is still on time."""
    raise_to: float
    settle_at: float
    """The size to start with, or to come down to."""
    too_much: float
    """Holding more than this calls for giving some back."""

    def at_least(self, cores: float) -> "RequiredCpu":
        """The larger of this need and a steady one of that many cores."""
        return RequiredCpu(
            cores=max(self.cores, cores),
            floor=max(self.floor, cores),
            raise_to=max(self.raise_to, cores * STEADY_RAISE),
            settle_at=max(self.settle_at, cores * STEADY_SETTLE),
            too_much=max(self.too_much, cores * STEADY_TOO_MUCH),
        )


def required_cpu(goal: Goal, state: PacingState, outlook: RunEstimate, now: float) -> RequiredCpu:
    plain, usable = _need(goal, state, outlook, now), outlook.usable_before
    if usable is None or usable >= goal.max_cpu:
        return plain
    # A late sprint gets no further than the usable cores, so more must be done before it.
    early = _need(replace(goal, max_cpu=usable), state, outlook, now)
    return RequiredCpu(
        cores=max(plain.cores, min(early.cores, usable)),
        floor=max(plain.floor, min(early.floor, usable)),
        raise_to=max(plain.raise_to, min(early.raise_to, usable)),
        settle_at=max(plain.settle_at, min(early.settle_at, usable)),
        too_much=max(plain.too_much, early.too_much),
    )


def _need(goal: Goal, state: PacingState, outlook: RunEstimate, now: float) -> RequiredCpu:
    seconds = goal.deadline - now - outlook.idle_seconds
    if seconds <= 0:
        return _exactly(goal.max_cpu)
    if state.milestone and state.milestone.cpu_seconds > 0:
        risk = LAST_REPORT_RISK if outlook.no_more_reports else EVEN_ODDS
        return _with_progress(goal, outlook, seconds, risk)
    if goal.expects_progress and _too_early_for_progress(goal, now):
        # The first report will size the run. Padding now would only be taken back.
        return _exactly(outlook.work_left(EVEN_ODDS) / seconds)
    return _without_progress(goal, outlook, seconds)


def _exactly(cores: float) -> RequiredCpu:
    return RequiredCpu(cores, cores, cores, cores, too_much=float("inf"))


def _too_early_for_progress(goal: Goal, now: float) -> bool:
    return now - goal.start < min(scaled(STALE_AFTER, goal), (goal.deadline - goal.start) / 4)


def _less(seconds: float, reserve: float, most: float = MOST_RESERVED) -> float:
    return max(seconds - reserve, (1 - most) * seconds)


def _recoverable(rate: float, steady_share: float, max_cpu: float) -> float:
    """The least cores for the first share of the time, if the maximum for the rest is to
    bring the average up to this rate."""
    return (rate - (1 - steady_share) * max_cpu) / steady_share


def _delivery(outlook: RunEstimate, slowed_share: float) -> float:
    """The average delivery, if the present one lasts for this share of the time left."""
    return 1 - (1 - outlook.cpu_efficiency) * min(slowed_share, 1.0)


# With progress, errors show early and can be made up. What is left to fear is a late slowdown
# or a full node, so the run works ahead while it can and eases off near the end.

# The lead that a run builds, as a share of the time allowed and at most of the time left.
LEAD, MOST_LEAD = 0.14, 0.28
# Work with this chance of being exceeded must still fit at the maximum in half the time left.
PROGRESS_RISK, PROGRESS_STEADY_SHARE = 0.2, 0.5
# A sprint may itself be slowed, so only this share of it is counted on.
SPRINT_YIELD = 0.8
# The delivery beside a busy neighbour on a shared core, or on a throttled machine.
DEEP_SLOWDOWN = 0.4
# After the last report no error shows any more, so the rest is paced for bad luck.
LAST_REPORT_RISK = 0.05
# Room above the need, so that the next sample does not undo a resize.
PROGRESS_RAISE, PROGRESS_SETTLE = 1.08, 1.12
# A run that leaves cores idle is raised by more: only a clear step shows whether use follows.
RAISE_PER_IDLE_SHARE = 0.25
# CPU given back may not return, so it goes only when more than half of it is spare.
PROGRESS_TOO_MUCH = 2.2


def _with_progress(goal: Goal, outlook: RunEstimate, seconds: float, risk: float) -> RequiredCpu:
    blind_spot = scaled(BLIND_SPOT, goal)
    seconds = _less(seconds, blind_spot)
    lead = max(LEAD * (goal.deadline - goal.start) - blind_spot, 0.0)
    early = _less(seconds, lead, MOST_LEAD)
    # A slowdown is as likely to be in its first half as in its second.
    cpu_efficiency = _delivery(outlook, outlook.slowed_for / early)
    likely = outlook.work_left(risk) / cpu_efficiency
    bad_rate = outlook.work_left(PROGRESS_RISK) / outlook.cpu_efficiency / seconds
    recoverable = _recoverable(bad_rate, PROGRESS_STEADY_SHARE, SPRINT_YIELD * goal.max_cpu)
    # A run that needs most of the maximum could not outrun a lasting slowdown once it began.
    rate = outlook.work_left(risk) / seconds
    cushioned = _recoverable(rate, PROGRESS_STEADY_SHARE, DEEP_SLOWDOWN * goal.max_cpu)
    cores = max(likely / early, recoverable, cushioned)
    settle_at = cores * PROGRESS_SETTLE
    return RequiredCpu(
        cores=cores,
        floor=max(likely / seconds, recoverable),
        raise_to=cores * (PROGRESS_RAISE + RAISE_PER_IDLE_SHARE * (1 - outlook.cpu_efficiency)),
        settle_at=settle_at,
        too_much=settle_at * PROGRESS_TOO_MUCH,
    )


# Without progress, the only news is that the run has not ended yet. Padding a narrow estimate
# is cheap; a wide one is better met by speeding up as the run goes on. So these go by spread.

# Per unit of spread: the chance of more work than is paced for, and the share of time kept back.
RISK_PER_SPREAD, RESERVE_PER_SPREAD = 2.4, 0.34
# However wide the estimate, the pace stays close to its median.
MOST_RISK = 0.53
# Work with this chance of being exceeded must still fit with a sprint in the last fifth.
UNSEEN_RISK, UNSEEN_STEADY_SHARE = 0.15, 0.79
# The same chance where a few earlier jobs tell the spread: it may be wider, or hide a trend.
LEARNT_RISK = 0.06
# Work that would fill more of the time allowed even at the maximum is not worth insuring.
MOST_INSURED = 0.73
# A raise covers the next stretch of doubt as well, or raises would follow each other.
UNSEEN_RAISE, RAISE_PER_SPREAD = 1.035, 0.87
UNSEEN_SETTLE, UNSEEN_TOO_MUCH = 1.09, 1.18
# Without progress a slowdown weighs less: the padding absorbs a passing one.
SLOWDOWN_WEIGHT = 0.5
# In the last seconds there is no time to watch a guess fail, so one this far off must still fit.
LAST_CALL, WILD_GUESS = 90.0, 3.0


def _without_progress(goal: Goal, outlook: RunEstimate, seconds_left: float) -> RequiredCpu:
    span, spread = goal.deadline - goal.start, outlook.run.spread
    reserve = max(scaled(BLIND_SPOT, goal), RESERVE_PER_SPREAD * spread * span)
    seconds = _less(seconds_left, reserve)
    # The more of the run a slowdown has covered, the likelier that it is the program's nature.
    lasting = SLOWDOWN_WEIGHT * outlook.slowed_for**2 / max(span, seconds_left)
    paced = outlook.work_left(min(RISK_PER_SPREAD * spread, MOST_RISK))
    insurable = max(MOST_INSURED * goal.max_cpu * span - outlook.done, paced)
    risk = LEARNT_RISK if goal.history.runs else UNSEEN_RISK
    bad_rate = min(outlook.work_left(risk), insurable) / seconds
    cores = max(
        paced / seconds / _delivery(outlook, lasting / seconds),
        _recoverable(bad_rate, UNSEEN_STEADY_SHARE, goal.max_cpu),
        _last_call(goal, outlook, seconds_left),
        outlier_reserve(goal, outlook, seconds),
        _cushioned(paced / seconds, outlook.usable_before),
    )
    settle_at = cores * UNSEEN_SETTLE
    return RequiredCpu(
        cores=cores,
        floor=cores,
        raise_to=cores * (UNSEEN_RAISE + RAISE_PER_SPREAD * spread),
        settle_at=settle_at,
        too_much=settle_at * UNSEEN_TOO_MUCH,
    )


def _cushioned(rate: float, usable: float | None) -> float:
    """A run that needs most of what it can use could not outrun a late slowdown."""
    if usable is None:
        return 0.0
    return min(_recoverable(rate, UNSEEN_STEADY_SHARE, DEEP_SLOWDOWN * usable), usable)


def _last_call(goal: Goal, outlook: RunEstimate, seconds: float) -> float:
    measured = goal.past_runs or goal.history.runs
    if seconds >= scaled(LAST_CALL, goal) or measured or outlook.run.spread < GUESS_SPREAD:
        return 0.0
    work = WILD_GUESS * outlook.run.median * (1 + goal.later_runs) - outlook.done
    reaction = scaled(REACTION, goal)
    sprint = goal.max_cpu * max(seconds - reaction - scaled(BLIND_SPOT, goal), 0.0)
    return (work - sprint) / min(seconds, reaction)
